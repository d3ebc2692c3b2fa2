"""What a set of outlines says, and where it says nothing.

People outline some slices, or some structures. A 0 in their label map is then no background.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from morphora.images.image import Image
from morphora.images.numbering import StructureList, match_structures
from morphora.images.outline import Outline, structure_name
from morphora.messages.notes import Note
from morphora.messages.wording import listed, some
from morphora.segmentation.layout import Layout, exchanged_structures, expected_centre
from morphora.segmentation.slices import undrawn_slices


def settle_outlines(
    outlined: Sequence[Image], names: Sequence[str] | None = None
) -> tuple[list[Image], list[Note]]:
    """Give outlined images one numbering, and work out what each outline leaves open.

    In the outlines that come back, `ignored` is where 0 does not mean background. Each structure
    of the set that an outline lacks is either `absent` or `unknown`. The notes say what was found,
    and call the images by their `names`.
    """
    names = names or outline_names([None] * len(outlined))
    drawn = [image.drawn or Outline(np.zeros(image.shape, int)) for image in outlined]
    structures = StructureList.of(drawn)
    drawn = [match_structures(outline, structures.names) for outline in drawn]
    colours = {k: colour for outline in drawn[::-1] for k, colour in outline.colours.items()}
    images = [
        image.replaced(outline=replace(outline, colours=colours))
        for image, outline in zip(outlined, drawn, strict=True)
    ]
    layouts, undrawn = list(map(Layout.of, images)), undrawn_slices(images)
    settled = []
    for image, layout, slices in zip(images, layouts, undrawn, strict=True):
        outline = image.outline
        assert outline is not None
        parts = [outline.ignored, slices, None if image.valid is None else ~image.valid]
        ignored = np.zeros(image.shape, bool)
        for part in parts:
            ignored |= False if part is None else part
        ignored &= outline.labels == 0
        missing = set(structures.numbers) - layout.centres.keys()
        absent = {k for k in missing if k in outline.absent or _lies_outside(k, layout, layouts)}
        outline = replace(
            outline,
            ignored=ignored if ignored.any() else None,
            absent=tuple(absent),
            unknown=tuple(missing - absent),
        )
        settled.append(image.replaced(outline=outline))
    notes = [
        *_on_slices([name for name, own in zip(names, undrawn, strict=True) if own is not None]),
        *_on_unknown(settled, names, structures),
        *_on_exchanged(layouts, names, structures),
    ]
    return settled, notes


def outline_names(paths: Sequence[Path | None]) -> list[str]:
    """Call each image by its file, with as many folders as tell the files apart."""
    files = {path for path in paths if path}
    depths = range(1, max((len(path.parts) for path in files), default=1) + 1)
    depth = next(k for k in depths if len({path.parts[-k:] for path in files}) == len(files))
    return [
        Path(*path.parts[-depth:]).as_posix() if path else f"outline {row + 1}"
        for row, path in enumerate(paths)
    ]


def _lies_outside(number: int, layout: Layout, layouts: list[Layout]) -> bool:
    centre = expected_centre(number, layout, layouts)
    return centre is not None and not layout.contains(centre)


def _on_slices(names: list[str]) -> Iterator[Note]:
    if names:
        yield Note(
            f"Only some slices are outlined in {some(names)}. The slices between and beside them "
            "are taken as not outlined, and not as background."
        )


def _on_unknown(
    images: list[Image], names: Sequence[str], structures: StructureList
) -> Iterator[Note]:
    lacking: dict[int, list[str]] = {}
    for image, name in zip(images, names, strict=True):
        for number in image.outline.unknown if image.outline else ():
            lacking.setdefault(number, []).append(name)
    if lacking:
        cases = [
            f"{structure_name(number, structures.names)} is missing from {some(own, 3)}"
            for number, own in sorted(lacking.items())
        ]
        more = f"; and so are {len(cases) - 4} more" if len(cases) > 4 else ""
        yield Note(
            f"Some outlines lack a structure that others have: {'; '.join(cases[:4])}{more}. It "
            "is taken as not outlined there, and not as background. If it is truly absent, say so "
            "with --absent, in the table's column absent, or with Outline(absent=...).",
            "doubt",
        )


def _on_exchanged(
    layouts: list[Layout], names: Sequence[str], structures: StructureList
) -> Iterator[Note]:
    for row, numbers in exchanged_structures(layouts).items():
        which = listed(structure_name(number, structures.names) for number in numbers)
        yield Note(
            f"The outline of {names[row]} disagrees with the others: the numbers of {which} seem "
            "to be swapped. Check that outline.",
            "doubt",
        )
