"""Jacobian determinants at the corners of the cells between voxels.

A field is linear along each edge of a cell, so up to eight Jacobians meet at a voxel. Central
differences give their mean, which can be well above zero where one of them has folded.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import LANES, Lanes, fill, first, lane_numbers, load, store, where
from morphora.numerics.slabs import share

_Vector = tuple[Lanes, Lanes, Lanes]


def least_determinants(displacement: Array, spacing: tuple[float, ...]) -> Array:
    """Return at each voxel the least determinant of `x + displacement(x)` by one-sided slopes."""
    out = np.empty((len(displacement), *displacement.shape[2:]), np.float32)
    field = displacement if displacement.ndim == 5 else displacement[:, :, None]
    steps = 1 / np.array((1.0, *spacing)[-3:])
    share(_least, out.size // out.shape[-1], 3 * field.size, field, steps, out.ravel())
    return out


@inline
def _read(field: Array, start: int, mask: Lanes) -> _Vector:
    """Read vectors by their last component's place. In a picture, the first is zero."""
    voxels = field.shape[2] * field.shape[3] * field.shape[4]
    z = load(field, start - 2 * voxels, mask) if field.shape[1] == 3 else fill(0.0)
    return z, load(field, start - voxels, mask), load(field, start, mask)


@inline
def _edge(
    field: Array, start: int, mask: Lanes, index: Lanes, axis: int, way: int, steps: Array
) -> _Vector:
    """Return the Jacobian's column toward a neighbour, or the identity's if there is none."""
    stride = (field.shape[3] * field.shape[4], field.shape[4], 1)[axis]
    exists = mask & (index + way > -1) & (index + way < field.shape[2 + axis])
    own, other = _read(field, start, exists), _read(field, start + way * stride, exists)
    scale = way * steps[axis]
    return (
        (other[0] - own[0]) * scale + 1.0 * (axis == 0),
        (other[1] - own[1]) * scale + 1.0 * (axis == 1),
        (other[2] - own[2]) * scale + 1.0 * (axis == 2),
    )


@inline
def _edges(
    field: Array, start: int, mask: Lanes, index: Lanes, axis: int, steps: Array
) -> tuple[_Vector, _Vector]:
    """Return the columns toward both neighbours. At the border, the inner one stands for both."""
    a = _edge(field, start, mask, index, axis, -1, steps)
    b = _edge(field, start, mask, index, axis, 1, steps)
    return _either(index > 0, a, b), _either(index < field.shape[2 + axis] - 1, b, a)


@inline
def _either(mask: Lanes, a: _Vector, b: _Vector) -> _Vector:
    return where(mask, a[0], b[0]), where(mask, a[1], b[1]), where(mask, a[2], b[2])


@inline
def _lesser(a: _Vector, b: _Vector, thirds: tuple[_Vector, _Vector]) -> Lanes:
    z, y, x = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    c, d = thirds
    return min(z * c[0] + y * c[1] + x * c[2], z * d[0] + y * d[1] + x * d[2])


@borrowing
def _least(start: int, stop: int, field: Array, steps: Array, out: Array) -> None:
    _, ndim, depth, height, width = field.shape
    for row in range(start, stop):
        pair, plane, y = row // (depth * height), row // height % depth, row % height
        last = (((pair * ndim + ndim - 1) * depth + plane) * height + y) * width
        for x in range(0, width, LANES):
            mask = first(width - x)
            zs = _edges(field, last + x, mask, fill(plane), 0, steps)
            ys = _edges(field, last + x, mask, fill(y), 1, steps)
            xs = _edges(field, last + x, mask, lane_numbers() + x, 2, steps)
            one = min(_lesser(zs[0], ys[0], xs), _lesser(zs[0], ys[1], xs))
            other = min(_lesser(zs[1], ys[0], xs), _lesser(zs[1], ys[1], xs))
            store(out, row * width + x, min(one, other), mask)
