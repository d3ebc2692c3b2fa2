"""The convex hull of a structure, in whole numbers, so that no rounding can break it.

Most points of a grid are coplanar with others. Qhull spends most of its time on merging their
facets, which made the hull as costly as all other measures together.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled, inline


def convex_hull(inside: Array) -> tuple[float, Array]:
    """Return the size and the corners of the hull of the boundary faces' middles, in pixels.

    `inside` is C-ordered, has a true pixel, and its rim is false. The corners may include some
    other points of the hull's surface.
    """
    ndim = inside.ndim
    points = _outermost_faces(inside.reshape(-1, *inside.shape[-2:]), ndim)
    if ndim == 2:  # A picture's hull is the end of a prism, one pixel long.
        points = np.vstack([points, points + np.array([2, 0, 0])])
    # In a random order, most points are inside already or replace few triangles.
    points = points[np.argsort(np.arange(len(points)) * 0.618034 % 1)]
    triangles = _triangles(points)
    volume = np.abs(triangles[:, 6] - triangles[:, 3:6] @ points[0]).sum(dtype=float) / 6 / 2**3
    return float(volume), points[np.unique(triangles[:, :3]), -ndim:] / 2


@compiled
def _outermost_faces(inside: Array, ndim: int) -> Array:
    """Return the middles of the faces that can be corners, in half pixels. A picture is one slice.

    A corner lies furthest in some direction, and its face looks along that direction's main axis.
    So no pixel lies ahead of it, either straight or one step to a side. Nor does its own pixel lie
    between two others.
    """
    flat, (_, height, width) = inside.ravel(), inside.shape
    strides, found = (height * width, width, 1), []
    for at in range(len(flat)):
        is_end = flat[at]
        for axis in range(3 - ndim, 3):
            is_end = is_end and not (flat[at - strides[axis]] and flat[at + strides[axis]])
        for axis in range(3 - ndim, 3 * is_end):
            for sign in (-1, 1):
                ahead = at + sign * strides[axis]
                is_hidden = flat[ahead]
                for side in range(3 - ndim, 3):
                    if side != axis:
                        is_hidden |= flat[ahead - strides[side]] or flat[ahead + strides[side]]
                if not is_hidden:
                    found.append((at, ahead))
    faces = np.empty((len(found), 3), np.int64)
    for row, (at, ahead) in enumerate(found):
        faces[row, 0] = at // strides[0] + ahead // strides[0]
        faces[row, 1] = at // width % height + ahead // width % height
        faces[row, 2] = at % width + ahead % width
    return faces


@compiled
def _triangles(points: Array) -> Array:
    """Add one point at a time, and join it to the rim of the triangles that face it.

    Returns a row for each triangle: its three points, its outward normal n, and `n · point`. The
    points must not all lie in one plane.
    """
    rows, third = np.empty((2 * len(points), 7), np.int64), 2
    _set(rows[0], points, 0, 1, third)
    while rows[0, 3] == 0 and rows[0, 4] == 0 and rows[0, 5] == 0:
        third += 1
        _set(rows[0], points, 0, 1, third)
    # The two sides of one triangle are a closed surface. The first point off it gives it a volume.
    _set(rows[1], points, 1, 0, third)
    count, first = 2, 0
    while _height(rows, 0, points, first) == 0:
        first += 1
    edges = np.empty((3 * len(rows), 2), np.int64)
    for turn in range(len(points)):
        point, cut, row = (first + turn) % len(points), 0, 0
        while row < count:
            if _height(rows, row, points, point) > 0:
                for side in range(3):
                    edges[cut + side, 0] = rows[row, side]
                    edges[cut + side, 1] = rows[row, (side + 1) % 3]
                cut, count = cut + 3, count - 1
                for column in range(7):
                    rows[row, column] = rows[count, column]
            else:
                row += 1
        for edge in range(cut):
            start, end, is_rim = edges[edge, 0], edges[edge, 1], True
            for other in range(cut):
                is_rim &= edges[other, 0] != end or edges[other, 1] != start
            if is_rim:
                _set(rows[count], points, start, end, point)
                count += 1
    return rows[:count]


@inline
def _set(row: Array, points: Array, a: int, b: int, c: int) -> None:
    row[0], row[1], row[2], row[6] = a, b, c, 0
    for axis in range(3):
        i, j = (axis + 1) % 3, (axis + 2) % 3
        row[3 + axis] = (points[b, i] - points[a, i]) * (points[c, j] - points[a, j])
        row[3 + axis] -= (points[b, j] - points[a, j]) * (points[c, i] - points[a, i])
        row[6] += row[3 + axis] * points[a, axis]


@inline
def _height(rows: Array, row: int, points: Array, point: int) -> int:
    """Return a number that is positive if the point lies outside a triangle's plane."""
    height = -rows[row, 6]
    for axis in range(3):
        height += rows[row, 3 + axis] * points[point, axis]
    return int(height)
