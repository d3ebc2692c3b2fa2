"""The same image on another grid.

Interpolation is linear, and is widened when pixels grow so that fine detail does not alias.
Samples outside an image take the nearest edge value. Masks and structures follow their
images, and no value from outside a mask is mixed into one inside it.
"""

from functools import lru_cache
from itertools import permutations

import numpy as np

from morphora.images.image import Image
from morphora.numerics.arrays import Array

# Rows of a resampling matrix that are multiplied at once: few enough that most of it is skipped.
_BAND = 32


def reorient(image: Image) -> Image:
    """Reorder and flip axes to lie as near as they can to the world's. No value changes."""
    if image.affine is None:
        return image
    axes = list(range(image.ndim))
    cosines = image.affine[:-1, :-1] / image.spacing
    order = list(max(permutations(axes), key=lambda order: np.abs(cosines[axes, order]).sum()))
    flipped = tuple(axis for axis in axes if cosines[axis, order[axis]] < 0)
    if order == axes and not flipped:
        return image
    affine = image.affine[:, [*order, image.ndim]]
    for axis in flipped:
        affine[:, -1] += affine[:, axis] * (image.shape[order[axis]] - 1)
        affine[:, axis] *= -1

    def turned(values: Array) -> Array:
        return np.flip(values.transpose(*order, *range(image.ndim, values.ndim)), flipped)

    arrays = {name: turned(values) for name, values in image.arrays().items()}
    return image.with_arrays(arrays, affine=affine, itk_affine=None, itk_indices=None)


def has_place(image: Image) -> bool:
    """Tell whether an image's affine places it in the world, and does not only scale it."""
    return bool(image.to_world[:-1, -1].any())


def is_oblique(image: Image, tolerance: float) -> bool:
    """Say whether its tilt moves a corner of a reoriented image by over `tolerance` pixels."""
    if image.affine is None:
        return False
    linear = image.affine[:-1, :-1]
    drift = np.abs(linear - np.diag(np.diag(linear))) @ np.array(image.shape) / 2
    return bool((drift > tolerance * image.spacing).any())


def upright(image: Image, spacing: Array, longest_side: int | None = None) -> Image:
    """Resample onto the world-aligned box around an image, with the added corners not valid.

    `longest_side` trims the box, and so at most the tips of the tilted grid.
    """
    shape = covering_shape(np.abs(image.to_world[:-1, :-1]) @ np.array(image.shape), spacing)
    shape = tuple(min(side, longest_side or side) for side in shape)
    to_world = centred_affine(centre(image), shape, spacing)
    result = resample(image, shape, to_world)
    to_source = np.linalg.solve(image.to_world, to_world)
    indices = np.indices(shape, dtype=np.float32, sparse=True)
    inside = np.ones(shape, bool) if result.valid is None else result.valid
    for row, size in zip(to_source.astype(np.float32), image.shape, strict=False):
        position = sum(step * index for step, index in zip(row, indices, strict=False)) + row[-1]
        inside &= np.abs(position - (size - 1) / 2) <= size / 2
    result.valid = inside
    return result


def centre(image: Image) -> Array:
    """Return the world position of the middle of the grid."""
    return np.asarray(image.to_world[:-1] @ np.append((np.array(image.shape) - 1) / 2, 1))


def centred_affine(middle: Array, shape: tuple[int, ...], spacing: Array) -> Array:
    """Return the affine of a world-aligned grid with the given middle."""
    affine = np.diag(np.append(spacing, 1.0))
    affine[:-1, -1] = middle - spacing * (np.array(shape) - 1) / 2
    return affine


def covering_shape(extent: Array, spacing: Array | float) -> tuple[int, ...]:
    """Return the number of pixels of a given size along each side of a box."""
    # The nudge keeps exact halves from rounding either way with the last bit of an affine.
    return tuple(max(1, int(count + 0.501)) for count in extent / spacing)


def resize(image: Image, shape: tuple[int, ...]) -> Image:
    """Cover the same field of view with `shape` pixels. An image without an affine gets none."""
    if tuple(shape) == image.shape:
        return image
    steps = np.array(image.shape) / np.array(shape)
    to_source = np.diag(np.append(steps, 1.0))
    to_source[:-1, -1] = (steps - 1) / 2
    affine = None if image.affine is None else image.affine @ to_source
    return _sample_image(image, tuple(shape), to_source, affine)


def resample(image: Image, shape: tuple[int, ...], to_world: Array) -> Image:
    """Sample an image on the grid of `shape` pixels that the affine `to_world` places."""
    to_source = np.linalg.solve(image.to_world, to_world)
    if not _is_separable(to_source, shape):
        steps = np.linalg.norm(to_source[:-1, :-1], axis=1)
        reduced = covering_shape(np.array(image.shape), np.maximum(steps / 1.4, 1))
        image = resize(image.placed(image.to_world), reduced)
        to_source = np.linalg.solve(image.to_world, to_world)
    return _sample_image(image, tuple(shape), to_source, to_world)


def carried(mask: Image, shape: tuple[int, ...], to_world: Array) -> Array:
    """Return the pixels of another grid that lie at least half in a mask of zeros and ones."""
    # A rim of zeros, since samples outside an image take its edge values.
    affine = mask.to_world.copy()
    affine[:-1, -1] -= affine[:-1, :-1].sum(axis=1)
    return np.asarray(
        resample(Image(np.pad(mask.pixels, 1), affine), shape, to_world).pixels >= 0.5
    )


def _is_separable(to_source: Array, shape: tuple[int, ...]) -> bool:
    linear = to_source[:-1, :-1]
    return bool((np.abs(linear - np.diag(np.diag(linear))) @ np.array(shape)).max() < 1e-3)


def _sample_image(
    image: Image, shape: tuple[int, ...], to_source: Array, affine: Array | None
) -> Image:
    sample = _axis_by_axis if _is_separable(to_source, shape) else _point_by_point
    pixels = sample(image.pixels, shape, to_source)
    arrays = {}
    if (counted := image.mask) is not None:
        share = sample(counted.astype(np.float32), shape, to_source)
        # Relative to the peak, so that a region smaller than the new pixels does not vanish.
        mask = arrays["valid" if image.region is None else "region"] = share > 0.499 * share.max()
        if image.valid is not None and image.region is not None:
            measured = sample(image.valid.astype(np.float32), shape, to_source)
            arrays["valid"] = mask | (measured > 0.499)
        channels = (1,) * (pixels.ndim - len(shape))
        inside = sample(image.pixels * counted.reshape(image.shape + channels), shape, to_source)
        share = share.reshape(shape + channels)
        pixels = np.divide(inside, share, out=pixels.copy(), where=share > 0)
    if image.outline is not None:
        arrays |= {k: nearest(v, shape, to_source) for k, v in image.outline.arrays().items()}
    arrays["pixels"] = arrays["labels"].astype(np.float32) if image.is_label_map else pixels
    return image.with_arrays(arrays, affine=affine, itk_affine=None, itk_indices=None)


def nearest(labels: Array, shape: tuple[int, ...], to_source: Array) -> Array:
    """Give each pixel of a grid the nearest label, or 0 if it lies beyond the labels' grid."""
    from scipy.ndimage import affine_transform

    if _is_separable(to_source, shape):
        for axis, count in enumerate(shape):
            at = np.floor(to_source[axis, axis] * np.arange(count) + to_source[axis, -1] + 0.5001)
            is_beyond = (at < 0) | (at >= labels.shape[axis])
            labels = labels.take(at.astype(np.intp), axis, mode="clip")
            np.moveaxis(labels, axis, 0)[is_beyond] = 0
        return labels
    linear, offset = to_source[:-1, :-1], to_source[:-1, -1]
    return np.asarray(
        affine_transform(labels, linear, offset, shape, order=0, mode="grid-constant")
    )


def _point_by_point(values: Array, shape: tuple[int, ...], to_source: Array) -> Array:
    from morphora.numerics.sampling import affine_warp  # Numba is slow to import.

    planes = np.moveaxis(values.reshape(*values.shape[: len(shape)], -1), -1, 0)
    warped: Array = affine_warp(planes[None], to_source[None], shape)[0]
    return np.reshape(np.moveaxis(warped, 0, -1), shape + values.shape[len(shape) :])


def _axis_by_axis(values: Array, shape: tuple[int, ...], to_source: Array) -> Array:
    if values.ndim > len(shape):
        # Channels are set apart after the first axis, when there are fewer values to move.
        planes = np.moveaxis(_along(values, 0, shape[0], to_source[0]), -1, 0)
        planes = np.ascontiguousarray(planes)
        for axis in range(1, len(shape)):
            planes = _along(planes, axis + 1, shape[axis], to_source[axis, [axis, -1]])
        return np.moveaxis(planes, 0, -1)
    for axis, count in enumerate(shape):
        values = _along(values, axis, count, to_source[axis, [axis, -1]])
    return values


def _along(values: Array, axis: int, count: int, line: Array) -> Array:
    """Sample one axis at `count` positions, with the step `line[0]` from the start `line[-1]`."""
    size = values.shape[axis]
    step, start = round(float(line[0]), 7), round(float(line[-1]), 4)
    if abs(step - 1) * count < 1e-3 and abs(start - round(start)) < 1e-3:
        if count == size and round(start) == 0:
            return values
        return values.take(np.arange(count) + round(start), axis, mode="clip")
    shape = (*values.shape[:axis], count, *values.shape[axis + 1 :])
    source = values.reshape(int(np.prod(shape[:axis])), size, -1)
    result = np.empty((len(source), count, source.shape[2]), np.float32)
    for rows, columns, weights in _bands(size, count, step, start):
        if source.shape[2] == 1:
            result[:, rows, 0] = source[:, columns, 0] @ weights.T
        else:
            np.matmul(weights, source[:, columns], out=result[:, rows])
    return result.reshape(shape)


@lru_cache(maxsize=256)
def _bands(size: int, count: int, step: float, start: float) -> list[tuple[slice, slice, Array]]:
    """Return the non-zero blocks of the matrix that applies a triangle filter along an axis."""
    width = max(1.0, abs(step))
    positions = np.clip(start + step * np.arange(count), 0, size - 1)
    bands = []
    for first in range(0, count, _BAND):
        block = positions[first : first + _BAND]
        low = max(0, int(np.floor(block.min() - width)) + 1)
        high = min(size, int(np.ceil(block.max() + width)))
        weights = np.maximum(0, width - np.abs(np.arange(low, high) - block[:, None]))
        weights /= weights.sum(axis=1, keepdims=True)
        bands.append((slice(first, first + _BAND), slice(low, high), weights.astype(np.float32)))
    return bands
