"""A surface as a bounded number of small triangles, whatever its mesh.

The surface is put in a frame of its own, from integrals over its area. A grid in that frame cuts it
into cells, and each cell's part becomes one element with the same area, centre and mean direction.
So the elements do not depend on the pose or the order of the vertices, and hardly on their density.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled, inline

_CELLS_PER_AREA = 1.5  # The unit cells that a unit of area crosses, in a random pose.
_SAMPLES_PER_SIDE = 5  # Of a cell, where a triangle is too large to count as one sample.
_LEAST_SHARE = 0.01  # Of the mean area. A smaller element is dropped.
_BITS = 20  # For each axis, in a cell's number.
# Any direction will do that no flat side of a box is likely to face.
_ASKEW = np.array([0.4814, 0.6173, 0.6223])


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles in their own frame, in which a point x lies at `(x - centre) @ axes / size`.

    `size` is the root mean square distance from the centroid, over the area. `axes` is a rotation.
    """

    points: Array
    faces: Array
    area: float
    centre: Array
    axes: Array
    size: float
    _reduced: dict[int, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, points: Array, faces: Array) -> "Surface":
        """Centre a mesh, scale it to size 1, and turn it onto its principal axes."""
        faces = np.require(faces, np.int64, ["C", "W"])
        origin = points[faces[0, 0]].astype(np.float64)
        area, first, second, _ = _moments(np.ascontiguousarray(points - origin), faces)
        if not area > 0:
            raise InputError("The surface has no area; expected triangles with an area above zero.")
        centre = first / area
        spreads, axes = np.linalg.eigh(second / area - np.outer(centre, centre))
        size = math.sqrt(spreads.sum())
        placed = (points - (origin + centre)) @ (axes / size)
        signs = np.where(_moments(placed, faces)[3] < 0, -1.0, 1.0)
        signs[0] *= np.sign(np.linalg.det(axes * signs))
        placed *= signs
        return cls(placed, faces, area / size**2, origin + centre, axes * signs, size)

    @classmethod
    def in_place(cls, points: Array, faces: Array) -> "Surface":
        """Take a mesh whose frame is already chosen."""
        points = np.require(points, np.float64, ["C", "W"])
        faces = np.require(faces, np.int64, ["C", "W"])
        return cls(points, faces, _moments(points, faces)[0], np.zeros(3), np.eye(3), 1.0)

    @property
    def to_frame(self) -> Array:
        """The matrix `(4, 4)` from the mesh's coordinates into the frame."""
        matrix = np.eye(4)
        matrix[:3] = self.axes.T @ np.column_stack([np.eye(3), -self.centre]) / self.size
        return matrix

    def spacing(self, count: int) -> float:
        """Return the side of the cells that cut the surface into about `count` elements."""
        return math.sqrt(_CELLS_PER_AREA * self.area / count)

    def elements(self, count: int) -> Array:
        """Return about `count` triangles, and at most twice as many, as `(axis, corner, n)`."""
        if count not in self._reduced:
            side = self.spacing(count)
            # A surface of dust or of threads crosses more cells than its area suggests.
            while not len(sums := _sum_by_cell(self.points, self.faces, side, 2 * count)):
                side *= 1.3
            self._reduced[count] = _triangles(sums)
        return self._reduced[count]

    def reduced(self, counts: list[int]) -> "Surface":
        """Return a copy that knows these elements, and whose mesh is the finest of them."""
        known = {count: self.elements(count) for count in counts}
        corners = known[max(counts)].T.reshape(-1, 3).astype(np.float64, order="C")
        faces = np.arange(len(corners)).reshape(-1, 3)
        return replace(self, points=corners, faces=faces, _reduced=known)


def vertex_weights(points: Array, faces: Array) -> Array:
    """Return each vertex's share of the area."""
    first, second, third = points[faces.T]
    areas = np.linalg.norm(np.cross(second - first, third - first), axis=1)
    weights = np.bincount(faces.ravel(), np.repeat(areas, 3), len(points))
    return np.asarray(weights / weights.sum())


def _triangles(sums: Array) -> Array:
    """Turn each cell's sums into an equilateral triangle."""
    sums = sums[sums[:, 0] > _LEAST_SHARE * sums[:, 0].mean()]
    areas, centres = sums[:, :1], sums[:, 1:4] / sums[:, :1]
    normals = np.linalg.eigh(sums[:, 4:].reshape(-1, 3, 3))[1][:, :, -1]
    along = _ASKEW - normals * (normals @ _ASKEW)[:, None]
    along *= np.sqrt(areas * 4 / 27**0.5 / (np.square(along).sum(axis=1, keepdims=True) + 1e-30))
    across = np.cross(normals, along) * 0.75**0.5
    corners = [centres + along, centres - along / 2 + across, centres - along / 2 - across]
    return np.ascontiguousarray(np.transpose(corners, (2, 0, 1)), np.float32)


_Vector = tuple[float, float, float]


@inline
def _corner(points: Array, vertex: int) -> _Vector:
    return points[vertex, 0], points[vertex, 1], points[vertex, 2]


@inline
def _plus(left: _Vector, weight: float, right: _Vector) -> _Vector:
    return left[0] + weight * right[0], left[1] + weight * right[1], left[2] + weight * right[2]


@inline
def _length(vector: _Vector) -> float:
    return math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)


@inline
def _normal(a: _Vector, b: _Vector, c: _Vector) -> _Vector:
    """Return the normal whose length is twice the area."""
    u, v = _plus(b, -1.0, a), _plus(c, -1.0, a)
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@compiled
def _moments(points: Array, faces: Array) -> tuple[float, Array, Array, Array]:
    """Return the exact integrals of 1, of x, of `x xᵀ` and of each coordinate's cube."""
    total, first, second, third = 0.0, np.zeros(3), np.zeros((3, 3)), np.zeros(3)
    for face in range(len(faces)):
        a, b = _corner(points, faces[face, 0]), _corner(points, faces[face, 1])
        c = _corner(points, faces[face, 2])
        area, summed = _length(_normal(a, b, c)) / 2, _plus(_plus(a, 1.0, b), 1.0, c)
        total += area
        for i in range(3):
            first[i] += area * summed[i] / 3
            for j in range(3):
                products = a[i] * a[j] + b[i] * b[j] + c[i] * c[j]
                second[i, j] += area * (products + summed[i] * summed[j]) / 12
            squares, cubes = a[i] ** 2 + b[i] ** 2 + c[i] ** 2, a[i] ** 3 + b[i] ** 3 + c[i] ** 3
            third[i] += area * (summed[i] ** 3 + 3 * summed[i] * squares + 2 * cubes) / 60
    return total, first, second, third


@inline
def _cell(point: _Vector, side: float) -> int:
    """Return a number for the cell. The origin is a cell's middle, for the sake of flat shapes."""
    number = 0
    for axis in range(3):
        index = int(math.floor(point[axis] / side + 0.5)) + (1 << _BITS - 1)  # noqa: RUF046
        number = number << _BITS | min(max(index, 0), (1 << _BITS) - 1)
    return number


@inline
def _curve_order(number: int) -> int:
    """Interleave a cell's three indices, so that cells which follow each other lie close."""
    order = 0
    for bit in range(_BITS):
        for axis in range(3):
            order |= (number >> (axis * _BITS + bit) & 1) << (3 * bit + axis)
    return order


@compiled
def _sum_by_cell(points: Array, faces: Array, side: float, most: int) -> Array:
    """Return the integrals of 1, x and `n nᵀ` in each cell, or nothing beyond `most` cells."""
    slots, used, step = 4 * most + 1, 0, side / _SAMPLES_PER_SIDE
    cells, sums = np.full(slots, -1), np.zeros((slots, 13))
    for face in range(len(faces)):
        a, b = _corner(points, faces[face, 0]), _corner(points, faces[face, 1])
        c = _corner(points, faces[face, 2])
        normal = _normal(a, b, c)
        twice = _length(normal)
        if not twice > 0:
            continue
        # Rows run along the longest edge, from a to b, so that a sliver has only one.
        for _ in range(2):
            base = _length(_plus(b, -1.0, a))
            if base < max(_length(_plus(c, -1.0, a)), _length(_plus(c, -1.0, b))):
                a, b, c = b, c, a
        edge = _plus(b, -1.0, a)
        base = _length(edge)
        rows = int(twice / base / step) + 1
        for row in range(rows):
            upper, lower = row / rows, (row + 1) / rows
            depth = 2 / 3 * (lower**3 - upper**3) / (lower**2 - upper**2)
            start, count = _plus(c, depth, _plus(a, -1.0, c)), int(base * depth / step) + 1
            area = twice / 2 * (lower**2 - upper**2) / count
            for sample in range(count):
                point = _plus(start, depth * (sample + 0.5) / count, edge)
                cell = _cell(point, side)
                slot = (cell * 0x1E3779B97F4A7C15 >> 20 & 0xFFFFFFFF) * slots >> 32
                while cells[slot] != cell and cells[slot] >= 0:
                    slot = slot + 1 if slot + 1 < slots else 0
                if cells[slot] < 0:
                    cells[slot], used = cell, used + 1
                    if used > most:
                        return sums[:0]
                sums[slot, 0] += area
                for i in range(3):
                    sums[slot, 1 + i] += area * point[i]
                    for j in range(3):
                        sums[slot, 4 + 3 * i + j] += area / twice**2 * normal[i] * normal[j]
    filled = np.flatnonzero(cells >= 0)
    return sums[filled[np.argsort(np.array([_curve_order(cells[slot]) for slot in filled]))]]
