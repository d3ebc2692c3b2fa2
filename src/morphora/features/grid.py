"""The common grid on which the shape classifiers compare images."""

import numpy as np

from morphora.features.close_up import CloseUp
from morphora.features.explanation import EvidenceMap, summing_to
from morphora.images.image import Image, ImageHandle
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks

_RESOLUTIONS = {2: 64, 3: 56}
_BATCH_VALUES = 2**15
_HELD_VALUES = 2**25


def common_grid(
    images: list[ImageHandle], intensity: Intensity, resolution: int | None, n_jobs: int | None
) -> Preparation:
    """Fit the preparation. By default, the longest side is at most 64 pixels or 56 voxels."""
    sides = _RESOLUTIONS if resolution is None else resolution
    return Preparation.fit(
        images, intensity=intensity, resolution=sides, common_grid=True, n_jobs=n_jobs
    )


def shape_grid(
    images: list[ImageHandle], intensity: Intensity, resolution: int | None, n_jobs: int | None
) -> Preparation:
    """Fit a common grid, which is a close-up if only a small structure of each image counts."""
    whole = common_grid(images, intensity, resolution, n_jobs)
    return CloseUp.of(whole, images) or whole


def evidence_map(
    view: str, image: ImageHandle, preparation: Preparation, parts: list[tuple[float, Array]]
) -> EvidenceMap:
    """Add up patterns on the common grid, each scaled to its share of the margin.

    Where nothing counts but a structure, the evidence is confined to that. A close-up lies where
    its box does in the subject's own image.
    """
    picture = as_picture(preparation.stack([image])[0], preparation)
    inside = np.ones(picture.shape, bool)
    if isinstance(preparation, CloseUp):
        placed = preparation.placed(image)
        inside = preparation.inside(placed)
        picture = picture.replaced(
            affine=placed.affine, in_millimetres=placed.in_millimetres, region=inside
        )
    elif preparation.masked and (mask := preparation.placed(image).mask) is not None and mask.any():
        inside, picture = mask, picture.replaced(region=mask)
    values = np.zeros(picture.shape)
    for share, pattern in parts:
        values[inside] += summing_to(share, pattern[inside])
    return EvidenceMap(view, picture, values)


def batch_size(preparation: Preparation) -> int:
    """Return how many prepared images make a piece of work that fits the processor's cache."""
    return max(1, _BATCH_VALUES // (preparation.n_channels * int(np.prod(preparation.shape))))


def fitting_in_memory(preparation: Preparation) -> int:
    """Return how many prepared images may be held at once."""
    return max(100, _HELD_VALUES // (preparation.n_channels * int(np.prod(preparation.shape))))


def batches(images: list[ImageHandle], preparation: Preparation) -> list[list[ImageHandle]]:
    """Cut images into pieces of work."""
    return [images[part] for part in chunks(len(images), batch_size(preparation))]


def as_picture(planes: Array, preparation: Preparation) -> Image:
    """Wrap `(channels, *shape)` planes that lie on the common grid."""
    if len(planes) == 1:
        return Image(planes[0], preparation.affine)
    names, is_colour = preparation.channel_names, preparation.is_colour
    return Image(
        planes, preparation.affine, channel_axis=0, channel_names=names, is_colour=is_colour
    )
