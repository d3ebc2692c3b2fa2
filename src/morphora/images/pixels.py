"""The arrays that an image is made of: their types, their limits and their checks."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

BIT_RANGES: dict[type, int] = {np.uint8: 255, np.uint16: 65535}
# Far above what is brought to be classified, and within a workstation's memory as float32.
MAX_PICTURE_PIXELS = 2**27
MAX_VALUES = 2**29
# From here on, float32 no longer holds every whole number.
_FIRST_INEXACT = 2**24


def check_size(shape: tuple[int, ...], n_channels: int) -> None:
    """Refuse a grid that is past the limits, before it is allocated."""
    pixels = math.prod(map(int, shape))
    is_picture = sum(side > 1 for side in shape) <= 2
    if pixels * n_channels > MAX_VALUES or (is_picture and pixels > MAX_PICTURE_PIXELS):
        raise InputError(
            f"The header claims {'×'.join(map(str, shape))} pixels; the limit is "
            f"{MAX_PICTURE_PIXELS:,} for a picture, and {MAX_VALUES:,} for a volume or over all "
            "channels. If the file is sound, crop or tile it."
        )


def has_channels(shape: tuple[int, ...]) -> bool:
    """Say whether the last axis of a bare array of this shape holds channels."""
    return len(shape) == 4 or (len(shape) == 3 and shape[-1] in (3, 4))


def as_floats(values: Array) -> Array:
    """Return C-ordered float32, without a copy if it is that already."""
    if (
        values.ndim < 3
        or values.flags.c_contiguous
        or abs(values.strides[0]) > abs(values.strides[2])
    ):
        return np.ascontiguousarray(values, dtype=np.float32)
    # NIfTI's first axis is its fastest. Transposed a slice at a time, a volume stays in the cache.
    ordered = np.empty(values.shape, np.float32)
    for index in range(values.shape[1]):
        ordered[:, index] = values[:, index].copy(order="K")
    return ordered


def exact_numbers(given: Array, pixels: Array) -> Array | None:
    """Return whole numbers as int64, if float32 may have rounded them."""
    if given.dtype.itemsize < 4 or given.dtype == np.float32:
        return None
    if not _FIRST_INEXACT <= pixels.max() < 2**63 or pixels.min() <= -(2**63):
        return None
    whole = np.ascontiguousarray(given, np.int64)
    return whole if np.array_equal(whole, given) else None


def check_affine(affine: ArrayLike, ndim: int) -> Array:
    matrix = np.array(affine, dtype=np.float64)
    if matrix.shape != (ndim + 1, ndim + 1):
        raise InputError(
            f"The affine has the shape {matrix.shape}; expected {(ndim + 1, ndim + 1)} for a "
            f"{ndim}-D image."
        )
    if not np.isfinite(matrix).all() or _is_singular(matrix[:-1, :-1].tobytes(), ndim):
        raise InputError("The affine is singular or not finite; expected a size for each axis.")
    return matrix


@lru_cache(maxsize=4096)
def _is_singular(linear: bytes, ndim: int) -> bool:
    """Every step that an image goes through checks its affine again."""
    return bool(np.linalg.matrix_rank(np.frombuffer(linear).reshape(ndim, ndim)) < ndim)
