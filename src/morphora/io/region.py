"""From the pixels of a mask's file to the region that counts, on its image's grid."""

import numpy as np

from morphora.images import resample
from morphora.images.image import Image
from morphora.io.formats.stored import Stored
from morphora.io.outline import labels_of
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError


def with_mask(image: Image, stored: Stored, drawn: Stored, label: int | None) -> Image:
    """Count only where `drawn` is not zero, or is `label`, within any mask that the image has."""
    decoded = drawn.decode()
    labels = labels_of(decoded, drawn.is_lossy)
    if label is not None:
        labels = _only(label, labels, decoded)
    mask = Image(labels != 0, decoded.affine, structures=labels if labels.max() > 1 else None)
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
    return image.replaced(mask=inside, structures=mask.structures)


def _only(label: int, labels: Array, drawn: Image) -> Array:
    is_white = labels.max() == 1 and label == round(drawn.pixels.max() * (drawn.bit_range or 1))
    if not is_white and label not in labels:
        present = ", ".join(map(str, np.unique(labels[labels > 0])[:20])) or "none"
        raise InputError(
            f"A mask without the label {label} arrived; it has {present}. Check the table's row."
        )
    return labels if is_white else labels * (labels == label)


def _is_in_array_order(image: Image, mask: Image) -> bool:
    """Tell a mask saved from an array from one by ITK, which puts columns before rows."""
    return any(
        image.ndim != mask.ndim or np.allclose(mask.to_world, affine)
        for affine in (np.eye(image.ndim + 1), image.to_world)
    )


def _on_grid_of(image: Image, mask: Image) -> Image:
    """Move a mask that was saved cropped, or in an axis order of its own. Beyond it is outside."""
    if mask.ndim != image.ndim or _has_lost_its_affine(image, mask):
        return mask
    inside = resample.carried(mask, image.shape, image.to_world)
    if mask.structures is None:
        return Image(inside)
    to_source = np.linalg.solve(mask.to_world, image.to_world)
    return Image(inside, structures=resample.nearest(mask.structures, image.shape, to_source))


def _has_lost_its_affine(image: Image, mask: Image) -> bool:
    """Recognise a mask saved from a bare array: unit steps from the origin, or about it."""
    middle = resample.centre(mask)
    return (
        mask.shape == image.shape
        and np.array_equal(np.abs(mask.to_world[:-1, :-1]), np.eye(mask.ndim))
        and not (mask.to_world[:-1, -1].any() and middle.any())
        and not (np.allclose(middle, resample.centre(image)) and np.allclose(image.spacing, 1))
    )
