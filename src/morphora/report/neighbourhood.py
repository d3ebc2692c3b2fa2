"""The part of an image around a structure, so that a small one is shown at a useful size."""

from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from morphora.features.explanation import EvidenceMap, Explanation, Match, ShapeMap
from morphora.images.border import box_around
from morphora.images.image import Image
from morphora.images.resample import has_place
from morphora.numerics.arrays import Array

Part = TypeVar("Part", bound=EvidenceMap | ShapeMap | Match)

# A neighbourhood is this many times as wide as its structure, and has at least so many pixels.
_WIDER, _LEAST_PIXELS = 2, 12


def neighbourhood(image: Image, inside: Array | None) -> tuple[slice, ...]:
    """Return a square or a cube around the pixels `inside`, as far as the image reaches."""
    if inside is None or not inside.any():
        return tuple(slice(0, size) for size in image.shape)
    starts, stops = np.transpose([(part.start, part.stop) for part in box_around(inside)])
    side = max(_WIDER * max((stops - starts) * image.spacing), _LEAST_PIXELS * min(image.spacing))
    counts = np.minimum(np.round(side / image.spacing).astype(int), image.shape)
    starts = np.clip((starts + stops - counts) // 2, 0, image.shape - counts)
    return tuple(map(slice, starts.tolist(), (starts + counts).tolist()))


def cropped(image: Image, box: tuple[slice, ...]) -> Image:
    """Cut out a box, which keeps its place in the world if the image has one."""
    affine = None if image.affine is None else image.affine.copy()
    if affine is not None and has_place(image):
        affine[:-1, -1] += affine[:-1, :-1] @ [part.start for part in box]
    arrays = {name: values[box] for name, values in image.arrays().items()}
    return image.with_arrays(arrays, affine=affine, itk_affine=None, itk_indices=None)


def as_shown(explanation: Explanation) -> Explanation:
    """If the subject has no orientation, drop the origins that resampling gave to its pictures.

    They would name sides, such as right and anterior, that nobody knows.
    """
    if explanation.is_oriented:
        return explanation
    maps = [_without_places(each) for each in explanation.maps]
    return replace(explanation, maps=maps, matches=list(map(_without_places, explanation.matches)))


def _without_places(part: Part) -> Part:
    images = {}
    for name, image in vars(part).items():
        if isinstance(image, Image) and image.affine is not None:
            affine = image.affine.copy()
            affine[:-1, -1] = 0
            images[name] = image.replaced(affine=affine, itk_affine=None, itk_indices=None)
    return replace(part, **cast(dict[str, Any], images))


def near_its_region(evidence: EvidenceMap) -> EvidenceMap:
    """Cut a map down to the neighbourhood of the structure that holds all of its evidence."""
    box = neighbourhood(evidence.image, evidence.image.region)
    return replace(evidence, image=cropped(evidence.image, box), values=evidence.values[box])
