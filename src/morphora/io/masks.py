"""From the files of an image's masks to its outline, in the numbering of its study."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from morphora.images.image import Image
from morphora.images.numbering import name_key
from morphora.images.outline import numbers_in
from morphora.io.formats.drawing import Drawing, Segment, outline_of, renumbered
from morphora.io.formats.stored import Stored
from morphora.io.outline import labels_of
from morphora.io.region import placed_on
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_MOST_LISTED = 20
# The name, as in nnU-Net, of a label that marks where nobody outlined anything.
IGNORE = "ignore"


class Mask(NamedTuple):
    """One file's layers on the image's grid, and the structures that it could have held.

    A plain label map is not `deliberate`: a structure that it lacks may only have been left out.
    """

    layers: list[Array]
    segments: list[Segment]
    ignored: Array | None = None
    deliberate: bool = True


def read_mask(
    image: Image,
    stored: Stored,
    drawn: Stored,
    study: Mapping[int, str],
    label: int | str | None = None,
    ignore_label: int | None = None,
) -> Mask:
    """Read the file `drawn` for an image that came from `stored`. `study` has the study's names."""
    segments = _with_names_of(study, drawn)
    wanted = _number_of(label, segments) if isinstance(label, str) else label
    if drawn.draw is not None:
        if wanted is not None and wanted not in (each.number for each in drawn.segments):
            raise _without(label, drawn.segments)
        drawing = drawn.draw(wanted)
    else:
        drawing = _of_label_map(drawn, segments, wanted, ignore_label, isinstance(label, int))
    layers, ignored = placed_on(image, stored, drawn, drawing), None
    if drawn.draw is None and ignore_label is not None:
        ignored = layers.pop()
    segments = [each for each in segments if wanted in (None, each.number)]
    if study and any(each.name for each in drawn.segments):
        layers, segments = _matched(layers, segments, study)
    ignored = ignored if ignored is not None and ignored.any() else None
    return Mask(layers, segments, ignored, drawn.draw is not None)


def _with_names_of(study: Mapping[int, str], drawn: Stored) -> list[Segment]:
    """A file that names nothing is taken to follow the study's numbering."""
    if any(each.name for each in drawn.segments):
        return list(drawn.segments)
    own = drawn.segments or [Segment(number) for number in study]
    return [each._replace(name=study.get(each.number, "")) for each in own]


def _number_of(name: str, segments: list[Segment]) -> int:
    for each in segments:
        if name_key(each.name) == name_key(name):
            return each.number
    if name.strip().isdecimal():
        return int(name)
    raise _without(name, segments)


def _without(label: int | str | None, segments: Iterable[Segment]) -> InputError:
    listed = [f"{n} ({name})" if name else str(n) for n, name, _ in segments][:_MOST_LISTED]
    return InputError(
        f"The mask has no label {label!r}; it has {', '.join(listed) or 'no such structures'}. "
        "Check the label."
    )


def _of_label_map(
    drawn: Stored, segments: list[Segment], wanted: int | None, ignore: int | None, is_strict: bool
) -> Drawing:
    """The last layer is what nobody outlined, if a label stands for that."""
    decoded, extra = drawn.decode(), []
    known = {each.number for each in segments}
    if ignore is not None:
        numbers = decoded.numbers.reshape(*decoded.shape, -1)
        extra = [(numbers == ignore).all(axis=-1)]
        kept = np.where(extra[0][..., None], 0, numbers).reshape(decoded.pixels.shape)
        decoded = decoded.replaced(pixels=kept, bit_range=None)
    labels = labels_of(decoded, drawn.is_lossy, known | {wanted} if wanted else known)
    if wanted is not None:
        if is_strict and not (wanted and wanted in labels):
            raise _without(wanted, map(Segment, numbers_in(labels)))
        labels = labels * (labels == wanted)
    return Drawing([labels, *extra], decoded.affine)


def _matched(
    layers: list[Array], segments: list[Segment], study: Mapping[int, str]
) -> tuple[list[Array], list[Segment]]:
    """Renumber by name. A structure that the study lacks keeps its number if that is free."""
    by_name = {name_key(name): number for number, name in study.items()}
    own = dict.fromkeys(itertools.chain(*map(numbers_in, layers)), "")
    own |= {each.number: name_key(each.name) for each in segments}
    free = itertools.count(max([*study, *own]) + 1)
    new = {n: by_name.get(key) or (next(free) if n in study else n) for n, key in own.items()}
    if any(old != number for old, number in new.items()):
        layers = [renumbered(layer, new) for layer in layers]
    return layers, [
        Segment(new[n], study.get(new[n], name), colour) for n, name, colour in segments
    ]


def as_structure(mask: Mask, number: int, name: str) -> Mask:
    """Take all that a file outlines for one structure."""
    colour = mask.segments[0].colour if len(mask.segments) == 1 else None
    inside = np.any(mask.layers, axis=0).astype(np.min_scalar_type(number))
    return Mask([inside * number], [Segment(number, name, colour)], mask.ignored)


def with_masks(
    image: Image, masks: Iterable[Mask], study: Mapping[int, str], absent: Iterable[int] = ()
) -> Image:
    """Give an image the outline of its masks, and as its region all that they outline."""
    segments: dict[int, Segment] = {}
    ignored, stated = [], set(absent)

    def layers() -> Iterable[Array]:  # One file at a time, as there may be a hundred.
        for mask in masks:
            segments.update({each.number: each for each in mask.segments})
            ignored.extend([] if mask.ignored is None else [mask.ignored])
            stated.update(each.number for each in mask.segments if mask.deliberate)
            yield from mask.layers

    outline = outline_of(layers(), segments.values())
    if skipped := [k for k, name in {**study, **outline.names}.items() if name_key(name) == IGNORE]:
        ignored += [outline.extent(number) for number in skipped]
        outline = outline.renumbered(dict.fromkeys(skipped, 0))
        study = {number: name for number, name in study.items() if number not in skipped}
    region = outline.labels != 0
    lacking = stated - {*outline.numbers(), *skipped} if stated else stated
    is_seen = (region if image.valid is None else region & image.valid).any()
    # An empty mask is more often a failed export than a finding, so the user has to say so.
    if not is_seen and (region.any() or not set(absent)):
        raise InputError(
            "The mask is empty or lies outside its image; expected some pixels that are not zero, "
            "black or transparent in the part of the image that is analysed. Check the mask and "
            "its affine. If the image truly has no structure, state that as absent."
        )
    is_plain = not (study or outline.names or outline.overlaps or ignored or lacking)
    if is_plain and outline.labels.max() == 1:
        return image.replaced(region=region)
    outline = replace(
        outline,
        names={**study, **outline.names},
        ignored=np.any(ignored, axis=0) & ~region if ignored else None,
        absent=tuple(lacking),
        unknown=tuple(study.keys() - segments.keys() - lacking),
    )
    return image.replaced(region=region if is_seen else ~region, outline=outline)
