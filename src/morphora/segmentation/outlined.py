"""Reading outlined images, and bringing them to one numbering and one kind of scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from morphora.images.channels import as_viewed, with_channels
from morphora.images.handles import about
from morphora.images.image import Image, ImageHandle
from morphora.images.outline import Outline
from morphora.images.resample import nearest
from morphora.messages.errors import InputError
from morphora.messages.wording import counted
from morphora.numerics.arrays import Array
from morphora.registration.overlap import LabelMap, read_label_map
from morphora.segmentation.overlaps import Overlaps

_MOST_LABELS = 2**16 - 2


@dataclass(frozen=True, eq=False)
class ScanKind:
    """The axes and channels of the outlined scans, and the grid of an image that states none."""

    ndim: int
    n_channels: int
    channel_names: tuple[str, ...]
    is_colour: bool
    affine: Array | None
    in_millimetres: bool

    @classmethod
    def of(cls, image: Image) -> Self:
        channels = image.n_channels, image.channel_names, image.is_colour
        return cls(image.ndim, *channels, image.affine, image.in_millimetres)

    def matched(self, image: Image) -> Image:
        """Give an image these channels and this kind of space. A mask plays no part."""
        if image.ndim != self.ndim:
            raise InputError(
                f"The image has the shape {image.shape}; expected a {self.ndim}-D image, like the "
                "outlined images."
            )
        image = with_channels(image, self.n_channels, self.channel_names, self.is_colour)
        source = self if self.affine is None or image.affine is None else image
        return Image(
            image.pixels,
            source.affine,
            channel_axis=image.channel_axis,
            channel_names=image.channel_names,
            is_colour=image.is_colour,
            in_millimetres=source.in_millimetres,
        )

    def read(self, given: ImageHandle) -> Image:
        try:
            return self.matched(as_viewed(given))
        except InputError as error:
            raise about(given, error) from None


@dataclass(frozen=True, eq=False)
class Numbering:
    """Methods label voxels with indices into `numbers`, which may stand for overlaps."""

    numbers: Array
    overlaps: Overlaps

    @classmethod
    def of(cls, outlines: Sequence[Outline]) -> Self:
        overlaps = Overlaps.of(outlines)
        numbers = sorted({0}.union(*(overlaps.flattened(each).numbers() for each in outlines)))
        if not 1 < len(numbers) <= _MOST_LABELS + 1:
            raise InputError(
                f"The outlines have {counted(len(numbers) - 1, 'structure')}; expected label "
                f"maps, with 0 for the background and from 1 to {_MOST_LABELS:,} structures."
            )
        return cls(np.array(numbers), overlaps)

    def indexed(self, outline: Outline) -> Outline:
        flat = self.overlaps.flattened(outline)
        unknown = tuple(np.flatnonzero(np.isin(self.numbers, flat.unknown)).tolist())
        labels = np.searchsorted(self.numbers, flat.labels)
        return Outline(labels, ignored=flat.ignored, unknown=unknown)

    def restored(self, indices: Array) -> Outline:
        return self.overlaps.restored(self.numbers[indices])

    def structures(self) -> list[int]:
        """List the user's own numbers."""
        parts = self.overlaps.parts
        return sorted({part for k in self.numbers[1:].tolist() for part in parts.get(k, (k,))})


def pair_up(
    images: list[ImageHandle], y: Sequence[LabelMap] | Array | None
) -> list[tuple[ImageHandle, LabelMap | None]]:
    if y is not None and len(y) != len(images):
        raise InputError(
            f"The segmenter was given {counted(len(y), 'label map')} for "
            f"{counted(len(images), 'image')}; expected one for each."
        )
    return list(zip(images, [None] * len(images) if y is None else y, strict=True))


def load_outlined(pair: tuple[ImageHandle, LabelMap | None]) -> Image:
    """Return an image with the label map that was given for it, or else with its own."""
    handle, given = pair
    image = as_viewed(handle)
    try:
        outline = image.drawn if given is None else _on_grid(given, image)
        if outline is None or not (outline.labels.any() or outline.absent):
            raise InputError(
                "An image has no outline; expected a label map with at least one structure for "
                "each image. Give the label maps to fit, with --masks, or in a table's mask "
                "column."
            )
        if outline.labels.shape != image.shape:
            raise InputError(
                f"The label map has the shape {outline.labels.shape}; expected the image's shape, "
                f"{image.shape}."
            )
    except InputError as error:
        raise about(handle, error) from None
    return image.replaced(region=None, outline=outline)


def outline_of(scan: Image) -> Outline:
    """Return the outline of a scan that is known to have one."""
    assert scan.outline is not None
    return scan.outline


def _on_grid(given: LabelMap, image: Image) -> Outline:
    outline, drawn = read_label_map(given)
    if drawn is None or drawn.affine is None or image.affine is None or drawn.ndim != image.ndim:
        return outline
    to_source = np.linalg.solve(drawn.affine, image.affine)
    parts = {k: nearest(part, image.shape, to_source) for k, part in outline.arrays().items()}
    return outline.with_arrays(parts)
