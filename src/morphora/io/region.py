"""Putting a mask on its image's grid."""

import numpy as np

from morphora.images import resample
from morphora.images.image import Image
from morphora.io.formats import geometry
from morphora.io.formats.drawing import Drawing
from morphora.io.formats.stored import Grid, Stored
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# Micrometres or metres that were taken for millimetres.
_LOST_UNITS = (1e3, 1e-3)
# The share of a mask that lies in its image is judged from about this many of its pixels.
_TESTED_PIXELS = 2**14


def volume_grid(image: Image, stored: Stored) -> Grid | None:
    """Return the grid of an image that has a place among three axes."""
    if stored.slice_affine is not None:
        return Grid((1, *image.shape), stored.slice_affine, stored.series, stored.space)
    is_placed = stored.has_place and image.ndim == 3
    return Grid(image.shape, image.to_world, stored.series, stored.space) if is_placed else None


def placed_on(image: Image, stored: Stored, drawn: Stored, drawing: Drawing) -> list[Array]:
    """Return the layers of the file `drawn` on the grid of the image that came from `stored`."""
    layers = drawing.layers
    if drawn.has_place:
        layers = _by_affines(image, stored, drawing)
    elif drawing.shape != image.shape and stored.full_shape == (drawn.full_shape or drawn.shape):
        steps = np.divide(drawing.shape, image.shape)
        to_source = np.diag([*steps, 1.0])
        to_source[:-1, -1] = (steps - 1) / 2
        layers = [resample.nearest(layer, image.shape, to_source) for layer in layers]
    if layers[0].shape != image.shape:
        raise InputError(
            f"The mask has the shape {layers[0].shape}; expected the image's shape, "
            f"{image.shape}. Save the mask on the image's grid."
        )
    return list(layers)


def _by_affines(image: Image, stored: Stored, mask: Drawing) -> list[Array]:
    """Move a mask that was saved cropped, or in an axis order of its own. Beyond it is outside."""
    if stored.slice_affine is not None and len(mask.shape) == 3:
        return _carried(mask, (1, *image.shape), stored.slice_affine, image.shape)
    if len(mask.shape) != image.ndim:
        return mask.layers
    to_world = image.to_world
    if not stored.has_place:
        # A mask saved from an array has our order of axes, and one by ITK has columns first.
        ours = (np.eye(image.ndim + 1), to_world, geometry.written_affine(image))
        if any(np.allclose(mask.to_world, affine) for affine in ours):
            return mask.layers
        if stored.slice_affine is None:
            raise InputError(
                "The mask has its own orientation in space but the image has none, so rows and "
                "columns could be swapped. Save both in the same kind of format: the mask as PNG "
                "or TIFF, or the image as NIfTI."
            )
        to_world = geometry.in_plane(stored.slice_affine[:, [1, 2, 0, 3]])
    elif (
        mask.shape == image.shape and np.array_equal(mask.to_world, to_world)
    ) or _has_lost_its_affine(image, mask):
        return mask.layers
    for unit in _LOST_UNITS:
        if np.allclose(np.sort(mask.spacing) * unit / np.sort(image.spacing), 1, atol=0.01):
            mask = mask._replace(affine=np.diag([unit] * image.ndim + [1]) @ mask.to_world)
    _check_overlap(mask, image.shape, to_world)
    return _carried(mask, image.shape, to_world, image.shape)


def _carried(
    mask: Drawing, grid: tuple[int, ...], to_world: Array, shape: tuple[int, ...]
) -> list[Array]:
    to_source = np.linalg.solve(mask.to_world, to_world)
    is_on_voxels = np.allclose(to_source, np.rint(to_source), atol=1e-3)

    def carried(layer: Array) -> Array:
        if is_on_voxels or not ((layer == 0) | (layer == layer.max())).all():
            return resample.nearest(layer, grid, to_source)
        # A lone structure can be interpolated, which follows its surface more closely.
        inside = resample.carried(Image(layer != 0, mask.to_world), grid, to_world)
        return np.asarray(inside * layer.max())

    return [carried(layer).reshape(shape) for layer in mask.layers]


def _check_overlap(mask: Drawing, shape: tuple[int, ...], to_world: Array) -> None:
    to_image = np.linalg.solve(to_world, mask.to_world)
    flat = np.flatnonzero(np.any(mask.layers, axis=0))
    indices = np.unravel_index(flat[:: len(flat) // _TESTED_PIXELS | 1], mask.shape)
    places = np.column_stack(indices) @ to_image[:-1, :-1].T + to_image[:-1, -1]
    is_within = (np.abs(places - np.subtract(shape, 1) / 2) <= np.divide(shape, 2)).all(axis=1)
    if len(flat) and is_within.mean() < 0.5:
        raise InputError(
            f"{1 - is_within.mean():.0%} of the mask lies outside its image; expected most of it "
            "inside. Check that the mask belongs to this image, and check its origin and unit."
        )


def _has_lost_its_affine(image: Image, mask: Drawing) -> bool:
    """Recognise a mask saved from a bare array: plain steps from the origin, or about it."""
    steps = np.abs(mask.to_world[:-1, :-1])
    middle = mask.to_world[:-1] @ np.append(np.subtract(mask.shape, 1) / 2, 1)
    is_spaced = np.allclose(steps, np.diag(image.spacing)) and not mask.to_world[:-1, -1].any()
    return (
        mask.shape == image.shape
        and (np.array_equal(steps, np.eye(image.ndim)) or is_spaced)
        and not (mask.to_world[:-1, -1].any() and middle.any())
        and not (
            np.allclose(middle, resample.centre(image)) and np.allclose(image.spacing, mask.spacing)
        )
    )
