"""How well two label maps on one grid agree."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.border import box_around
from morphora.images.handles import as_handle
from morphora.images.image import Image, ImageLike
from morphora.images.numbering import match_structures
from morphora.images.outline import Outline, structure_name
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.maps.grid import Grid

LabelMap = ImageLike | Outline


@dataclass(frozen=True)
class Overlap:
    """One structure in two maps. Distances are NaN if either lacks it.

    Attributes
    ----------
    mean_distance, hausdorff_95
        The mean and the 95th percentile, over the surface voxels of both, of the distance to the
        other surface.
    name
        The structure's name in either map, or else "structure" and its number.
    surface_dice
        The share of the surface voxels of both that lie within the tolerance of the other surface.
    """

    dice: float
    mean_distance: float
    hausdorff_95: float
    name: str
    surface_dice: float = 0.0


def dice(found: LabelMap, truth: LabelMap) -> dict[int, float]:
    """Return the Dice coefficient of each non-zero label in either map, as `overlap` does."""
    return _Pair(found, truth).dice()


def overlap(
    found: LabelMap, truth: LabelMap, spacing: ArrayLike | None = None, tolerance: float = 2.0
) -> dict[int, Overlap]:
    """Return Dice and surface distances for each non-zero label in either map.

    A map is an array or an `Image`. Distances are in the units of `spacing`: by default those of
    `truth` if it is an `Image`, and otherwise pixels. Structures that both maps name are matched
    by name, and have the numbers of `truth`. What either map marks as not outlined is left out.
    `tolerance` is the distance within which two surfaces count as matching, for the surface Dice.

    Examples
    --------
    A square of 4 by 4 pixels is found one pixel too low:

    >>> import numpy as np
    >>> import morphora as mo
    >>> truth = np.pad(np.ones((4, 4), int), 2)
    >>> mo.overlap(np.roll(truth, 1, axis=0), truth)[1].dice
    0.75
    """
    from scipy import ndimage

    pair = _Pair(found, truth)
    spacing = pair.spacing if spacing is None else spacing
    scores, results = pair.dice(), {}
    for number, insides in pair.extents():
        mean, worst, near = np.nan, np.nan, 0.0
        if insides:
            rims = [inside & ~ndimage.binary_erosion(inside) for inside in insides]
            gaps = np.concatenate(
                [ndimage.distance_transform_edt(~rims[k], spacing)[rims[1 - k]] for k in (0, 1)]
            )
            mean, worst = float(gaps.mean()), float(np.percentile(gaps, 95))
            near = float(np.mean(gaps <= tolerance * (1 + 1e-6)))
        results[number] = Overlap(
            scores[number], mean, worst, structure_name(number, pair.names), near
        )
    return results


class _Pair:
    """Two label maps with one numbering.

    `indices` holds both as places in `numbers`, counted from 1. `whole` has both extents of each
    structure that lies partly beneath another.
    """

    def __init__(self, found: LabelMap, truth: LabelMap) -> None:
        (first, first_image), (second, second_image) = read_label_map(found), read_label_map(truth)
        self.spacing = None if second_image is None else second_image.spacing
        shapes = first.labels.shape, second.labels.shape
        placed = [each for each in (first_image, second_image) if each and each.affine is not None]
        if shapes[0] != shapes[1] or (placed[1:] and not Grid.is_same(*map(Grid.of, placed))):
            raise InputError(
                f"The label maps lie on two grids, of shapes {shapes[0]} and {shapes[1]}; "
                "expected the same grid. Transform the first onto the grid of the second with "
                "apply()."
            )
        outlines = match_structures(first, second.names), second
        self.names = {**outlines[0].names, **second.names}
        ignored = [each.ignored for each in outlines if each.ignored is not None]
        counts = ~np.any(ignored, axis=0)
        self.unknown = {*outlines[0].unknown, *second.unknown}
        self.whole = {
            number: [each.extent(number) & counts for each in outlines]
            for number in {*outlines[0].overlaps, *second.overlaps}
        }
        self.numbers = sorted({*outlines[0].numbers(), *second.numbers()})
        self.indices = [np.zeros(shapes[0], np.min_scalar_type(len(self.numbers))) for _ in shapes]
        for indices, each in zip(self.indices, outlines, strict=True):
            inside = (each.labels != 0) & counts if ignored else each.labels != 0
            indices[inside] = np.searchsorted(self.numbers, each.labels[inside]) + 1

    def dice(self) -> dict[int, float]:
        first, second = self.indices
        length = len(self.numbers) + 1
        sizes = [np.bincount(each.ravel(), minlength=length) for each in self.indices]
        shared = np.bincount(first[first == second], minlength=length)
        scores = {}
        for index, number in enumerate(self.numbers, 1):
            both, total = shared[index], sizes[0][index] + sizes[1][index]
            if number in self.whole:
                one, other = self.whole[number]
                both, total = np.count_nonzero(one & other), one.sum() + other.sum()
            if total and number not in self.unknown:
                scores[number] = float(2 * both / total)
        return scores

    def extents(self) -> Iterator[tuple[int, list[Array]]]:
        """Yield each scored structure with both its extents, cropped, or none if one is empty."""
        from scipy import ndimage

        boxes = [ndimage.find_objects(each, len(self.numbers)) for each in self.indices]
        for index, (number, one, other) in enumerate(zip(self.numbers, *boxes, strict=True), 1):
            whole = self.whole.get(number)
            if whole:
                one, other = (box_around(each) if each.any() else None for each in whole)
            if number in self.unknown or not (one or other):
                continue
            if not (one and other):
                yield number, []
                continue
            ends = zip(one, other, strict=True)
            box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in ends)
            if whole:
                yield number, [each[box] for each in whole]
            else:
                yield number, [each[box] == index for each in self.indices]


def read_label_map(given: LabelMap) -> tuple[Outline, Image | None]:
    """Return a label map as an outline, and the image that it is, if it is one."""
    if isinstance(given, Outline):
        return given, None
    handle = as_handle(given)
    image = handle.load() if handle.bare is None else None
    if image is not None and image.is_label_map and image.outline is not None:
        return image.outline, image
    values = np.asarray(handle.bare) if image is None else image.numbers
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        raise InputError(
            "The values include fractions; expected label maps, which hold whole numbers. "
            "Transform label maps with labels=True."
        )
    if values.min(initial=0) >= 0:
        return Outline(values), image
    raise InputError("Some labels are negative; expected label maps, with whole numbers from 0 up.")
