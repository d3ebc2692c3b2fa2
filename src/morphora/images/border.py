"""The outermost pixels of an image, which tell what its background is."""

import numpy as np

from morphora.numerics.arrays import Array


def border(values: Array, ndim: int) -> Array:
    """Return the values on the faces of the last `ndim` axes, along one last axis."""
    is_border = np.ones(values.shape[-ndim:], bool)
    is_border[(slice(1, -1),) * ndim] = False
    return np.ascontiguousarray(values[..., is_border])


def border_median(values: Array, ndim: int) -> Array:
    """Return the level of the background, for each index before the last `ndim` axes."""
    return np.asarray(np.median(border(values, ndim), axis=-1))
