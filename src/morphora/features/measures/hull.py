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
    corners, planes = _triangles(points.astype(np.float64))
    volume = np.abs(planes[3] - points[0] @ planes[:3]).sum() / 6 / 2**3
    return float(volume), points[np.unique(corners), -ndim:] / 2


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
def _triangles(points: Array) -> tuple[Array, Array]:
    """Add one point at a time, and join it to the rim of the triangles that face it.

    Returns each triangle's three points, and its plane as a column: the outward normal n, and
    `n · point`. The points are whole numbers, as floats, and must not all lie in one plane.
    """
    room, third = 2 * len(points), 2
    corners, planes = np.empty((room, 3), np.int64), np.empty((4, room))
    heights, edges = np.empty(room), np.empty((2, 3 * room), np.int64)
    _set(corners, planes, 0, points, 0, 1, third)
    while not planes[:3, 0].any():
        third += 1
        _set(corners, planes, 0, points, 0, 1, third)
    # The two sides of one triangle are a closed surface. The first point off it gives it a volume.
    _set(corners, planes, 1, points, 1, 0, third)
    count, first = 2, 0
    while (planes[:3, 0] * points[first]).sum() == planes[3, 0]:
        first += 1
    for turn in range(len(points)):
        point, cut = (first + turn) % len(points), 0
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        for row in range(count):
            heights[row] = (
                x * planes[0, row] + y * planes[1, row] + z * planes[2, row] - planes[3, row]
            )
        for row in range(count - 1, -1, -1):
            if heights[row] > 0:
                count -= 1
                for side in range(3):
                    edges[0, cut + side] = corners[row, side]
                    edges[1, cut + side] = corners[row, (side + 1) % 3]
                for side in range(3):
                    corners[row, side] = corners[count, side]
                for term in range(4):
                    planes[term, row] = planes[term, count]
                cut += 3
        for edge in range(cut):
            start, end, twins = edges[0, edge], edges[1, edge], 0
            for other in range(cut):
                twins += (edges[0, other] == end) & (edges[1, other] == start)
            if not twins:
                _set(corners, planes, count, points, start, end, point)
                count += 1
    return corners[:count], planes[:, :count]


@inline
def _set(corners: Array, planes: Array, row: int, points: Array, a: int, b: int, c: int) -> None:
    corners[row, 0], corners[row, 1], corners[row, 2], planes[3, row] = a, b, c, 0
    for axis in range(3):
        i, j = (axis + 1) % 3, (axis + 2) % 3
        normal = (points[b, i] - points[a, i]) * (points[c, j] - points[a, j])
        normal -= (points[b, j] - points[a, j]) * (points[c, i] - points[a, i])
        planes[axis, row] = normal
        planes[3, row] += normal * points[a, axis]
