"""From the pixels of a mask's file to the region that counts, on its image's grid."""

import numpy as np

from morphora.images import resample
from morphora.images.image import Image
from morphora.io.formats.stored import Stored
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError


def mask_for(image: Image, stored: Stored, drawn: Stored) -> Array:
    """Return where `drawn` is not zero, within any mask that the image already has."""
    mask = _inside(drawn.decode(), drawn.is_lossy)
    if drawn.has_place and stored.has_place:
        mask = _on_grid_of(image, mask)
    elif drawn.has_place and not _is_in_array_order(image, mask):
        raise InputError(
            "A mask with axes of its own arrived for an image that has no place in space, so "
            "rows and columns could be swapped; expected both of one kind. Save the mask as PNG "
            "or TIFF, or the image as NIfTI."
        )
    if mask.shape != image.shape:
        raise InputError(
            f"A mask of shape {mask.shape} arrived; expected the image's {image.shape}. "
            "Save the mask on the image's grid."
        )
    inside: Array = (mask.pixels > 0.5) & (True if image.mask is None else image.mask)
    if not inside.any():
        raise InputError(
            "A mask that is empty or lies outside its image arrived; expected pixels that are "
            "neither zero, black nor transparent where the image counts. Check the mask and its "
            "affine."
        )
    return inside


def _is_in_array_order(image: Image, mask: Image) -> bool:
    """Tell a mask saved from an array from one by ITK, which puts columns before rows."""
    return any(
        image.ndim != mask.ndim or np.allclose(mask.to_world, affine)
        for affine in (np.eye(image.ndim + 1), image.to_world)
    )


def _inside(mask: Image, is_lossy: bool) -> Image:
    # JPEG leaves faint ripples around an outline.
    threshold = mask.pixels.max() / 2 if is_lossy else 0
    inside = (np.abs(mask.planes) > threshold).any(axis=0)
    if inside.all() and np.ptp(mask.pixels) > 0:
        raise InputError(
            "A mask without a zero pixel arrived; expected zero, or black, outside the region. "
            "Save it with a black background."
        )
    return Image(inside, mask.affine)


def _on_grid_of(image: Image, mask: Image) -> Image:
    """Move a mask that was saved cropped, or in an axis order of its own. Beyond it is outside."""
    if mask.ndim != image.ndim or _has_lost_its_affine(image, mask):
        return mask
    return Image(resample.carried(mask, image.shape, image.to_world))


def _has_lost_its_affine(image: Image, mask: Image) -> bool:
    """Recognise a mask saved from a bare array: unit steps from the origin, or about it."""
    middle = resample.centre(mask)
    return (
        mask.shape == image.shape
        and np.array_equal(np.abs(mask.to_world[:-1, :-1]), np.eye(mask.ndim))
        and not (mask.to_world[:-1, -1].any() and middle.any())
        and not (np.allclose(middle, resample.centre(image)) and np.allclose(image.spacing, 1))
    )
