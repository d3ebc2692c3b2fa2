"""The part of an image around a structure, so that a small one is shown at a useful size."""

from dataclasses import replace

import numpy as np

from morphora.features.explanation import EvidenceMap
from morphora.images.border import box_around
from morphora.images.image import Image
from morphora.numerics.arrays import Array
from morphora.report.parts.slices import has_place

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


def without_place(evidence: EvidenceMap) -> EvidenceMap:
    """Drop the origin of a close-up, so that it names no sides that its subject does not have."""
    image = evidence.image
    if image.affine is None:
        return evidence
    affine = image.affine.copy()
    affine[:-1, -1] = 0
    moved = image.with_arrays(image.arrays(), affine=affine, itk_affine=None, itk_indices=None)
    return replace(evidence, image=moved)


def near_its_region(evidence: EvidenceMap) -> EvidenceMap:
    """Cut a map down to the neighbourhood of the structure that holds all of its evidence."""
    box = neighbourhood(evidence.image, evidence.image.region)
    return replace(evidence, image=cropped(evidence.image, box), values=evidence.values[box])
