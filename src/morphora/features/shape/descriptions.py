"""Four descriptions of an image's shape, each blind to something else.

Each takes a `(n, channels, *shape)` stack, and returns its parts as `(n, ...)` arrays.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from morphora.features.shape.orientations import (
    bells,
    cell_grid,
    compass,
    fan,
    oriented,
    pool,
    sobel,
)
from morphora.features.shape.pose import posed
from morphora.numerics.arrays import Array

_RINGS = 8
# Keeps the slope of a root finite at zero, where it would magnify rounding.
_FLOOR = np.float32(1e-4)


def edges(stack: Array) -> list[Array]:
    """Which way edges run in each place, and how bright it is there."""
    shape = stack.shape[2:]
    cells = cell_grid(shape, 8 if len(shape) == 2 and max(shape) > 32 else 6)
    # Cells of four pixels or more, so that no feature is a pixel of a small image.
    brightness = pool(stack, cell_grid(shape, min(8, max(shape) // 4)), 0.5)
    return [_edge_maps(stack, cells), brightness]


def bends(stack: Array) -> list[Array]:
    """Where edges of each direction start and stop: the edges of the maps of edges."""
    return [_unit(_bend_maps(stack, 3 if stack.ndim == 4 else 2))]


def figure(stack: Array) -> list[Array]:
    """Edges and bends of the figure, whatever its position, size, slant and contrast."""
    upright = posed(stack, least_side=24, span=3.7)
    if stack.ndim == 5:
        return [_unit(_edge_maps(upright, (4, 4, 4))), _unit(_bend_maps(upright, 2))]
    return [_unit(_edge_maps(upright, (6, 6))), _unit(_bend_maps(upright, 4))]


def rings(stack: Array) -> list[Array]:
    """Edges and brightness at each distance from the middle, however it is turned or mirrored."""
    outward, windows = _ring_geometry(stack.shape[2:])
    pixels = stack.reshape(*stack.shape[:2], -1)
    gradients = sobel(stack).reshape(*stack.shape[:2], *outward.shape)
    radial = (gradients * outward).sum(axis=2, keepdims=True)
    around = np.sqrt(np.square(gradients - radial * outward).sum(axis=2, keepdims=True))
    strengths = oriented(np.concatenate([radial, around], axis=2), fan(np.linspace(0, np.pi, 5)))
    means = pixels @ windows
    variances = np.maximum(np.square(pixels) @ windows - np.square(means), 0)
    return [_compressed(strengths @ windows), means, np.sqrt(variances + _FLOOR)]


# Each block's function, and the share of each of its parts in the block's spread.
BLOCKS: dict[str, tuple[Callable[[Array], list[Array]], tuple[float, ...]]] = {
    "shape: edges": (edges, (1.0, 0.5)),
    "shape: figure": (figure, (1.0, 1.0)),
    "shape: bends": (bends, (1.0,)),
    "shape: rings": (rings, (1.0, 0.7, 0.5)),
}


def _edge_maps(stack: Array, cells: tuple[int, ...]) -> Array:
    directions = compass(2, 12) if stack.ndim == 4 else compass(3, 14)
    return _compressed(pool(oriented(sobel(stack), directions), cells))


def _bend_maps(stack: Array, most_cells: int) -> Array:
    shape = stack.shape[2:]
    first = compass(2, 8) if len(shape) == 2 else compass(3, 14)
    maps = pool(oriented(sobel(stack), first), cell_grid(shape, 12), 0.5)
    maps = _compressed(maps.reshape(*stack.shape[:2], -1, *maps.shape[2:]).mean(axis=1))
    second = oriented(sobel(maps), compass(len(shape), 6))
    return _compressed(pool(second, cell_grid(shape, most_cells), 0.5))


def _compressed(strengths: Array) -> Array:
    """Take a root, so that whether there is an edge counts for more than its contrast."""
    return np.asarray((strengths + _FLOOR) ** np.float32(0.35))


def _unit(features: Array) -> Array:
    rows = features.reshape(len(features), -1)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


@cache
def _ring_geometry(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return `(d, pixels)` unit vectors away from the middle, and `(pixels, rings)` weights."""
    offsets = np.indices(shape).reshape(len(shape), -1) - (np.array(shape)[:, None] - 1) / 2
    radii = np.linalg.norm(offsets, axis=0)
    # One ring more than reaches the sides takes in the corners.
    in_rings = radii * _RINGS / (max(shape) / 2) - np.arange(_RINGS + 1)[:, None] - 0.5
    return (offsets / np.maximum(radii, 1e-9)).astype(np.float32), bells(in_rings / 0.6).T
