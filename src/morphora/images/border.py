"""The outermost pixels of an image, which tell what its background is, and of a figure."""

from functools import lru_cache
from typing import Any

import numpy as np

from morphora.numerics.arrays import Array


def border(values: Array, ndim: int) -> Array:
    """Return the values on the faces of the last `ndim` axes, along one last axis."""
    return np.ascontiguousarray(values[..., *_places(values.shape[-ndim:])])


def border_median(values: Array, ndim: int) -> Array:
    """Return the level of the background, for each index before the last `ndim` axes."""
    return np.asarray(np.median(border(values, ndim), axis=-1))


def box_around(inside: Array) -> tuple[slice, ...]:
    """Return the smallest box that holds the true pixels, of which there must be one."""
    box = []
    for _ in inside.shape:
        # Along short rows, NumPy's `any` is slow. So it only ever runs over whole slices.
        hits = np.flatnonzero(inside.reshape(len(inside), -1).any(axis=1))
        box.append(slice(hits[0], hits[-1] + 1))
        inside = np.asarray(inside[box[-1]].any(axis=0))
    return tuple(box)


@lru_cache(maxsize=4)
def _places(shape: tuple[int, ...]) -> Any:
    is_border = np.ones(shape, bool)
    is_border[(slice(1, -1),) * len(shape)] = False
    return np.unravel_index(np.flatnonzero(is_border), shape)
