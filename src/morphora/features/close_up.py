"""A common grid that follows each subject's own structure, so that a small one fills it too."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from morphora.features.measures.structures import Origin, figure_of, shared_origin
from morphora.images import resample
from morphora.images.border import box_around
from morphora.images.decoded import measure_once, recall
from morphora.images.handles import about
from morphora.images.image import Image, ImageHandle
from morphora.images.preparation import Preparation
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import shared
from morphora.numerics.golden import golden_steps

_SURVEYED = 64
# Structures are small if this share of them span less than this share of their images.
_SOME, _SMALL = 0.2, 0.5
# Shape is pooled in up to 12 cells a side, and a cell needs at least two pixels.
_LEAST_SIDES = {2: 32, 3: 24}
# Sides are rounded to these steps, so that similar training sets get the same grid.
_LONG_STEP, _SHORT_STEP = 8, 4
# The grid has room, along each axis, for the proportions of this share of the structures.
_COVERED = 0.75


@dataclass(frozen=True, eq=False, kw_only=True)
class CloseUp(Preparation):
    """Prepares an image as a box around its structure, enlarged or reduced to fit the grid.

    It is for small structures, where nothing else in the image counts: masks, label maps and binary
    images. All axes are scaled alike, so only the structure's size and position are taken out, and
    `frame` returns those. The inherited `spacing` and `affine` are those of a typical structure.

    Attributes
    ----------
    origin
        Where the structure comes from. "given" stands for the mask.
    field
        The longest side of a typical whole image, by which a wrong unit is noticed.
    margin
        The grid is this many times as wide as the structure, so that its edges have two sides.
    """

    origin: Origin
    field: float
    margin: float = 1.2

    @classmethod
    def of(cls, whole: Preparation, images: list[ImageHandle]) -> Self | None:
        """Narrow a common grid of whole images, if only a small structure counts in them."""
        origin = "given" if whole.masked else shared_origin(images)
        if origin is None or (origin == "given" and not whole.masked):
            return None
        field = float(max(np.multiply(whole.spacing, whole.shape)))
        draft = cls(**vars(whole), origin=origin, field=field)
        boxes = [draft._measured(image) for image in _surveyed(images)]
        if not _are_small([box.span for box in boxes]):
            return None
        extents = np.array([box.extent for box in boxes])
        longest = draft.margin * extents.max(axis=1)
        side = np.median(longest / [box.pixel for box in boxes]) // _LONG_STEP * _LONG_STEP
        side = min(max(side, _LEAST_SIDES[whole.ndim]), max(whole.shape))
        proportions = np.quantile(extents / extents.max(axis=1, keepdims=True), _COVERED, axis=0)
        sides = np.minimum(np.ceil(side * proportions / _SHORT_STEP) * _SHORT_STEP, side)
        shape = tuple(map(int, sides))
        if whole.affine is None:
            return replace(draft, shape=shape, spacing=(1.0,) * whole.ndim)
        spacing = np.full(whole.ndim, shared(float(np.median(longest)), longest) / side)
        middle = whole.affine[:-1] @ np.append((np.array(whole.shape) - 1) / 2, 1)
        affine = resample.centred_affine(middle, shape, spacing)
        return replace(draft, shape=shape, spacing=tuple(spacing.tolist()), affine=affine)

    def frame(self, image: ImageHandle) -> tuple[float, Array]:
        """Return the longest side of an image's box, and its offset from the image's middle.

        Lengths are millimetres if there is an `affine`, and otherwise shares of the whole image.
        """
        box = self._measured(image)
        unit = box.field if self.affine is None else 1.0
        return self._pixel(box.extent) * max(self.shape) / unit, box.offset / unit

    def inside(self, image: Image) -> Array:
        """Return where the structure lies in an image, whole or prepared, or else all of it."""
        found = _structure(image, self.origin)
        return found if found.any() else ~found

    def describe(self) -> list[str]:
        resolution, *others = super().describe()
        return [
            f"{resolution} The grid is a box around each subject's own structure"
            + ("." if self.affine is None else ", so that is the size in a typical subject."),
            *others,
        ]

    def _measured(self, image: ImageHandle) -> "_Box":
        key = _Box, self.origin, self.trained_masks, self.affine is None, self.resolution
        try:
            return recall(image, key, partial(self._box_of, image))
        except InputError as error:
            raise about(image, error) from None

    def _box_of(self, image: ImageHandle) -> "_Box":
        checked = self._checked(image)
        return _Box.around(self.inside(checked), checked)

    def _pixel(self, extent: Array) -> float:
        return self.margin * float((extent / self.shape).max())

    def _plain_batch(self, images: object) -> None:
        return None

    def _placing(self) -> str:
        """A prepared image depends on its own structure, and not on the typical one's size."""
        return Preparation._placing(replace(self, spacing=()))

    def _on_grid(self, image: Image) -> Image:
        if image.affine is not None and self.affine is not None:
            self._check_unit(image, self.field)
        inside = self.inside(image)
        box = _Box.around(inside, image)
        spacing = np.full(self.ndim, self._pixel(box.extent))
        to_world = resample.centred_affine(resample.centre(image) + box.offset, self.shape, spacing)
        nearby = _cut(image, inside, self.shape, to_world, self.origin != "given")
        return resample.resample(nearby, self.shape, to_world)


@dataclass(frozen=True)
class Silhouette(ImageHandle):
    """A lazy close-up of a structure's outline alone, at the typical size and position."""

    image: ImageHandle
    close_up: CloseUp

    def load(self) -> Image:
        inside = self.close_up.inside(self.close_up.placed(self.image))
        return Image(inside.astype(np.float32), self.close_up.affine, structures=inside)

    @property
    def path(self) -> Path | None:
        return self.image.path

    @property
    def is_outlined(self) -> bool:
        return True


def has_small_outlines(images: list[ImageHandle]) -> bool:
    """Tell whether the label maps that came with some images call for close-ups."""
    return _are_small([measure_once(_outline_span, image) for image in _surveyed(images)])


@dataclass(frozen=True)
class _Box:
    """The box around a structure, along the world's axes and in the image's own unit.

    `offset` leads from the image's middle to the box's. `pixel` is the side of a square pixel as
    large as the image's, and `field` is the image's longest side.
    """

    offset: Array
    extent: Array
    pixel: float
    field: float

    @classmethod
    def around(cls, inside: Array, image: Image) -> Self:
        box, linear = box_around(inside), image.to_world[:-1, :-1]
        first, last = np.transpose([(part.start, part.stop - 1) for part in box])
        is_oblique = resample.is_oblique(image, 0.5)
        points = np.argwhere(inside[box]) + first if is_oblique else np.array([first, last])
        places = (points - (np.array(image.shape) - 1) / 2) @ linear.T
        low, high = places.min(axis=0), places.max(axis=0)
        return cls(
            offset=(low + high) / 2,
            extent=high - low + np.abs(linear).sum(axis=1),
            pixel=float(np.exp(np.log(image.spacing).mean())),
            field=float(max(image.spacing * image.shape)),
        )

    @property
    def span(self) -> float:
        return float(self.extent.max()) / self.field


def _surveyed(images: list[ImageHandle]) -> list[ImageHandle]:
    rows = {int(place * len(images)) for place in golden_steps(_SURVEYED)}
    return [images[row] for row in sorted(rows)]


def _are_small(spans: list[float]) -> bool:
    return bool(np.quantile(spans, _SOME) < _SMALL)


def _outline_span(image: Image) -> float:
    if image.outline is None or not (inside := image.outline.labels > 0).any():
        return 1.0
    if image.region is not None and inside[image.region].all():  # The mask has that close-up.
        return 1.0
    return _Box.around(inside, image).span


def _structure(image: Image, origin: Origin) -> Array:
    if origin == "figure":
        return figure_of(image)
    if origin == "labels":
        return np.asarray((image.planes[0] if image.outline is None else image.outline.labels) > 0)
    return np.ones(image.shape, bool) if image.mask is None else image.mask


def _cut(
    image: Image, inside: Array, shape: tuple[int, ...], to_world: Array, is_drawing: bool
) -> Image:
    """Cut out the part of an image that a grid covers, and add background where it reaches beyond.

    Resampling alone would repeat the image's edge, and so lengthen a structure that touches it.
    `is_drawing` says that the pixels themselves show the structure, on a plain background.
    """
    to_source = np.linalg.solve(image.to_world, to_world)[:-1]
    middle = to_source @ np.append((np.array(shape) - 1) / 2, 1)
    reach = np.abs(to_source[:, :-1]) @ (np.array(shape) + 1) / 2 + 1
    low, high = np.floor(middle - reach).astype(int), np.ceil(middle + reach).astype(int)
    box = tuple(map(slice, np.maximum(low, 0), high))
    widths = np.transpose([np.maximum(-low, 0), np.maximum(high - image.shape, 0)]).tolist()
    is_added = np.pad(np.zeros(inside[box].shape, bool), widths, constant_values=True)
    arrays = {}
    for name, values in image.arrays().items():
        sides = widths + [[0, 0]] * (values.ndim - image.ndim)
        is_repeated = name in ("pixels", "exact", "valid")
        arrays[name] = np.pad(values[box], sides, "edge" if is_repeated else "constant")
    if is_drawing:
        outside = np.unravel_index(inside.argmin(), inside.shape)
        arrays["pixels"][is_added] = 0 if inside.all() else image.pixels[outside]
    affine = image.to_world.copy()
    affine[:-1, -1] += affine[:-1, :-1] @ low
    return image.with_arrays(arrays, affine=affine, itk_affine=None, itk_indices=None)
