"""How deep each pixel lies in a structure, and the ridge of that depth: the skeleton."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, compiled

# Pixels whose depths are found together: they fill vectors, and most runs end early.
_RUN = 256


def padded(values: Array, widths: Sequence[int]) -> Array:
    """Return a C-ordered copy, with so many zeros at both ends of each axis."""
    sides = list(zip(widths, values.shape, strict=True))
    result = np.zeros([side + 2 * width for width, side in sides], values.dtype)
    result[tuple(slice(width, width + side) for width, side in sides)] = values
    return result


def depths(inside: Array, spacing: Array) -> Array:
    """Return each pixel's exact distance to the nearest one outside. The rim must be outside."""
    squares = np.where(inside, np.float32(np.inf), np.float32(0)).ravel()
    for axis, step in enumerate(spacing):
        lowered = squares.copy()
        _lower(squares, math.prod(inside.shape[axis + 1 :]), np.float32(step), lowered)
        squares = lowered
    return np.sqrt(squares).reshape(inside.shape)


def skeleton(depth: Array, spacing: Array, steepest: float) -> Array:
    """Return the flat indices of the pixels from which depth rises no faster than `steepest`.

    Away from the medial axis, depth rises with slope 1. On it, the slope is the cosine of half the
    angle between the nearest boundary points, so a limit under 1 prunes the twigs of small dents.
    """
    reach = tuple(np.minimum(np.rint(spacing.max() / spacing), depth.shape).astype(int).tolist())
    steps, wider = _steps(reach), padded(depth, [each - 1 for each in reach])
    offsets = steps @ (np.array(wider.strides) // wider.itemsize)
    rises = (steepest * np.linalg.norm(steps * spacing, axis=1)).astype(np.float32)
    on_ridge = _on_ridge(wider.ravel(), offsets, rises).reshape(wider.shape)
    own = tuple(
        slice(each - 1, each - 1 + side) for each, side in zip(reach, depth.shape, strict=True)
    )
    return np.flatnonzero(on_ridge[own])


@lru_cache(maxsize=64)
def _steps(reach: tuple[int, ...]) -> Array:
    """Return the steps to a pixel's neighbours, the shortest first."""
    units = np.array([step for step in product((-1, 0, 1), repeat=len(reach)) if any(step)])
    # Between thick slices, a step to the next voxel is never diagonal in space. These are.
    far = np.array(reach)
    steps = np.unique(np.vstack([units, units * far, units * -(-far // 2)]), axis=0)
    return np.asarray(steps[np.argsort(np.square(steps / far).sum(axis=1), kind="stable")])


def largest_balls(points: Array, centres: Array, radii: Array) -> Array:
    """Return the radius of the largest ball that holds each point, or 0 if none does.

    The points must be in the order of their first coordinate.
    """
    rows = [np.zeros((3, len(each)), np.float32) for each in (points, centres)]
    for own, given in zip(rows, (points, centres), strict=True):
        own[: given.shape[1]] = given.T
    spans = np.searchsorted(rows[0][0], [rows[1][0] - radii, rows[1][0] + radii])
    return _largest_balls(rows[0], rows[1], radii, spans)


@compiled
def _largest_balls(points: Array, centres: Array, radii: Array, spans: Array) -> Array:
    result = np.zeros(points.shape[1], np.float32)
    for ball, radius in enumerate(radii):
        x, y, z = centres[0, ball], centres[1, ball], centres[2, ball]
        # A pixel on the sphere is not left to rounding.
        reach = radius * radius * np.float32(0.999)
        near = slice(spans[0, ball], spans[1, ball])
        xs, ys, zs, found = points[0, near], points[1, near], points[2, near], result[near]
        for at in range(len(found)):
            square = (xs[at] - x) ** 2 + (ys[at] - y) ** 2 + (zs[at] - z) ** 2
            found[at] = max(found[at], radius if square < reach else np.float32(0))
    return result


@borrowing
def _lower(squares: Array, stride: int, step: np.float32, lowered: Array) -> None:
    """Lower flat squared distances by those of other pixels along one axis, nearest first.

    A way that leaves its line has crossed the rim, which was nearer, so it does no harm.
    """
    size = len(squares)
    for start in range(0, size, _RUN):
        for away in range(1, size // stride):
            way, gap = np.float32(away) * step, away * stride
            low, high = max(start, gap), min(start + _RUN, size - gap)
            extra, own = way * way, lowered[low:high]
            before, after = squares[low - gap :], squares[low + gap :]
            is_deeper = False
            for at in range(len(own)):
                is_deeper |= own[at] > extra
                own[at] = min(own[at], min(before[at], after[at]) + extra)
            if not is_deeper:
                break


@compiled
def _on_ridge(depth: Array, offsets: Array, rises: Array) -> Array:
    result = depth > 0
    for at in range(len(depth)):
        if result[at]:
            for k in range(len(offsets)):
                if depth[at + offsets[k]] > depth[at] + rises[k]:
                    result[at] = False
                    break
    return result
