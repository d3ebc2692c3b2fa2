"""Linear interpolation at displaced positions, with its derivatives.

Arrays are C-ordered float32, `(pairs, channels, *shape)`. Samples outside an image take the
nearest edge value. The loops see every grid as three-dimensional: a picture has one plane.
They locate each block of voxels one turn ahead, so that its loads need not wait for its addresses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import (
    LANES,
    Lanes,
    clip,
    fill,
    first,
    floor,
    item,
    lane_numbers,
    load,
    store,
    to_index,
    total,
    where,
)
from morphora.numerics.primitives import add_pair, gather_pair
from morphora.numerics.slabs import share

_SLAB = 4096  # Voxels in a unit of work.
_NOTHING = np.empty((0, 0, 0, 0, 0), np.float32)
_Vector = tuple[Lanes, Lanes, Lanes]


def placement(of_index: Array, of_displacement: Array) -> Array:
    """Pack the map from a grid's index and displacement to an index of the sampled image.

    `of_index` is `(n, d, d + 1)`, an affine map, and `of_displacement` is `(n, d, d)`. With n = 1
    the map serves every pair.
    """
    count, ndim, _ = of_displacement.shape
    packed = np.zeros((count, 3, 7), np.float32)
    packed[:, -ndim:, 3 - ndim : 4] = of_index
    packed[:, -ndim:, -ndim:] = of_displacement
    return packed


@dataclass(frozen=True, slots=True)
class Warp:
    """Where each pair samples: `displacement` `(n, d, *shape)`, through a `placement`.

    Pair `i` reads `images[sources[i]]`.
    """

    displacement: Array
    placement: Array
    sources: Array

    def sample(self, images: Array, plus: Array = _NOTHING) -> Array:
        """Return the warped images, added to `plus`."""
        out = np.empty((len(self.sources), images.shape[1], *self.displacement.shape[2:]), "f4")
        self._run(_sample, images, _volumes(plus), _volumes(out))
        return out

    def sample_with_slopes(self, images: Array) -> tuple[Array, Array]:
        """Return the warped images, and gradients by displacement `(n, channels, d, *shape)`."""
        count, ndim, *shape = self.displacement.shape
        out = np.empty((count, images.shape[1], *shape), np.float32)
        slopes = np.empty((count * images.shape[1], ndim, *shape), np.float32)
        self._run(_sample_with_slopes, images, _volumes(out), _volumes(slopes))
        return out, slopes.reshape(count, -1, ndim, *shape)

    def slope(self, images: Array, cotangent: Array, plus: Array = _NOTHING) -> Array:
        """Return `plus` and the gradient of `Σ cotangent · sample(images)` by displacement."""
        out = np.empty_like(self.displacement)
        self._run(_slope, images, _volumes(cotangent), _volumes(plus), _volumes(out))
        return out

    def squared_difference(
        self, images: Array, fixed: Array, targets: Array, weights: Array | None
    ) -> tuple[Array, Array]:
        """Return `Σ weights (sample(images) - fixed)²` and its gradient, in one pass.

        Pair `i` uses `fixed[targets[i]]`, and the same row of `weights`, which has one channel.
        """
        out = np.empty_like(self.displacement)
        sums = np.empty((len(out), self._slabs))
        target = _volumes(fixed), targets, _NOTHING if weights is None else _volumes(weights)
        self._run(_squared_difference, images, target, sums, _volumes(out))
        return sums.sum(axis=1), out

    def splat(self, cotangent: Array, images: Array) -> None:
        """Add the transpose of `sample`, applied to `cotangent`, into `images`."""
        warp = _volumes(self.displacement), self.placement, self.sources
        arguments = warp, _volumes(images), _volumes(cotangent)
        share(_splat, images.shape[1], cotangent.size * 8, *arguments)

    @property
    def _slabs(self) -> int:
        return -(-math.prod(self.displacement.shape[2:]) // _SLAB)

    def _run(self, function: Callable[..., None], images: Array, *arguments: object) -> None:
        warp = _volumes(self.displacement), self.placement, self.sources
        units = len(self.sources) * self._slabs
        share(function, units, self.displacement.size * 4, warp, _volumes(images), *arguments)


def affine_warp(stack: Array, matrices: Array, shape: tuple[int, ...]) -> Array:
    """Sample `(count, channels, *any)` on a grid, at `matrices @ index`. Gives float32.

    `matrices` is `(count or 1, d, d + 1)`, and may also have an affine matrix's last row.
    """
    if 1 in stack.shape[2:]:  # A cell needs two corners along each axis.
        stack = np.pad(stack, [(0, 0)] * 2 + [(0, int(n == 1)) for n in stack.shape[2:]], "edge")
    rows = matrices[:, : len(shape)]
    still = np.zeros((len(stack), len(shape), *shape), np.float32)
    warp = Warp(still, placement(rows, rows[:, :, :-1]), np.arange(len(stack)))
    return warp.sample(np.require(stack, np.float32, ["C", "W"]))


def determinants(displacement: Array, spacing: tuple[float, ...]) -> Array:
    """Return the Jacobian determinant of `x + displacement(x)`, by `np.gradient`'s differences."""
    out = np.empty((len(displacement), *displacement.shape[2:]), np.float32)
    steps = 1 / np.array((1.0, *spacing)[-3:])
    units = len(out) * -(-out[0].size // _SLAB)
    share(_determinants, units, displacement.size * 2, _volumes(displacement), steps, out.ravel())
    return out


def _volumes(array: Array) -> Array:
    return array if array.ndim == 5 else array[:, :, None]


@inline
def _voxels(array: Array) -> int:
    return int(array.shape[2] * array.shape[3] * array.shape[4])


@inline
def _slab(unit: int, array: Array) -> tuple[int, int, int]:
    """Return a unit's pair, and its range of voxels."""
    pair, slab = divmod(unit, (_voxels(array) + _SLAB - 1) // _SLAB)
    return pair, slab * _SLAB, min((slab + 1) * _SLAB, _voxels(array))


@inline
def _onward(at: _Vector, count: Lanes, array: Array) -> _Vector:
    """Move indices on by `count` voxels in storage order."""
    _, _, _, height, width = array.shape
    x = at[2] + count
    rows = floor((x + 0.5) * (1 / width))
    y = at[1] + rows
    planes = floor((y + 0.5) * (1 / height))
    return at[0] + planes, y - planes * height, x - rows * width


@inline
def _indices(voxel: int, array: Array) -> _Vector:
    row, x = divmod(voxel, array.shape[4])
    z, y = divmod(row, array.shape[3])
    return _onward((fill(z), fill(y), fill(x)), lane_numbers(), array)


@inline
def _read(field: Array, pair: int, voxel: int, mask: Lanes) -> _Vector:
    """Read a vector field, with a zero first component in a picture."""
    ndim, voxels = field.shape[1], _voxels(field)
    last = (pair * ndim + ndim - 1) * voxels + voxel
    z = load(field, last - 2 * voxels, mask) if ndim == 3 else fill(0.0)
    return z, load(field, last - voxels, mask), load(field, last, mask)


@inline
def _dot(matrix: Array, start: int, stride: int, vector: _Vector, plus: Lanes) -> Lanes:
    plus += item(matrix, start) * vector[0]
    plus += item(matrix, start + stride) * vector[1]
    return plus + item(matrix, start + 2 * stride) * vector[2]


@inline
def _axis(matrix: Array, row: int, at: _Vector, shift: _Vector, size: int) -> _Vector:
    """Along one axis: the lower neighbour, the way to the next, and whether inside the image."""
    position = _dot(matrix, row + 4, 1, shift, _dot(matrix, row, 1, at, item(matrix, row + 3)))
    clamped = clip(position, 0.0, size - 1)
    lower = clip(floor(clamped), 0.0, size - 2)
    return to_index(lower), clamped - lower, clamped == position


@inline
def _locate(warp: tuple[Array, ...], images: Array, pair: int, voxel: int, at: _Vector) -> Lanes:
    """Return the flat index of each cell's first corner, the fractions, and what is inside."""
    displacement, matrix, _ = warp
    _, _, depth, height, width = images.shape
    shift = _read(displacement, pair, voxel, first(_voxels(displacement) - voxel))
    start = 21 * min(pair, len(matrix) - 1)
    y, along_y, inside_y = _axis(matrix, start + 7, at, shift, height)
    x, along_x, inside_x = _axis(matrix, start + 14, at, shift, width)
    corner, along_z, inside_z = y * width + x, fill(0.0), inside_y
    if depth > 1:
        z, along_z, inside_z = _axis(matrix, start, at, shift, depth)
        corner += z * (height * width)
    return corner, (along_z, along_y, along_x), (inside_z, inside_y, inside_x)


@inline
def _bilinear(images: Array, start: int, corner: Lanes, along: _Vector) -> _Vector:
    upper, upper_right = gather_pair(images, start, corner)
    lower, lower_right = gather_pair(images, start + images.shape[4], corner)
    upper_slope, lower_slope = upper_right - upper, lower_right - lower
    upper += upper_slope * along[2]
    down = lower + lower_slope * along[2] - upper
    return upper + down * along[1], down, upper_slope + (lower_slope - upper_slope) * along[1]


@inline
def _interpolate(images: Array, image: int, channel: int, cell: Lanes) -> tuple[Lanes, _Vector]:
    """Return the value, and its slope along each axis."""
    corner, along, _ = cell
    start = (image * images.shape[1] + channel) * _voxels(images)
    value, down, across = _bilinear(images, start, corner, along)
    deep = fill(0.0)
    if images.shape[2] > 1:
        behind = _bilinear(images, start + images.shape[3] * images.shape[4], corner, along)
        deep = behind[0] - value
        value += deep * along[0]
        down += (behind[1] - down) * along[0]
        across += (behind[2] - across) * along[0]
    return value, (deep, down, across)


@inline
def _plus(vector: _Vector, weight: Lanes, other: _Vector) -> _Vector:
    z, y, x = vector
    return z + weight * other[0], y + weight * other[1], x + weight * other[2]


@inline
def _by_displacement(
    matrix: Array, pair: int, slope: _Vector, inside: _Vector, plus: _Vector
) -> _Vector:
    """Turn a slope by image index into a gradient by displacement."""
    z, y, x = slope
    kept = where(inside[0], z, 0.0), where(inside[1], y, 0.0), where(inside[2], x, 0.0)
    start = 21 * min(pair, len(matrix) - 1) + 4
    return (
        _dot(matrix, start, 7, kept, plus[0]),
        _dot(matrix, start + 1, 7, kept, plus[1]),
        _dot(matrix, start + 2, 7, kept, plus[2]),
    )


@inline
def _write(field: Array, pair: int, voxel: int, vector: _Vector) -> None:
    ndim, voxels = field.shape[1], _voxels(field)
    last, mask = (pair * ndim + ndim - 1) * voxels + voxel, first(voxels - voxel)
    store(field, last, vector[2], mask)
    store(field, last - voxels, vector[1], mask)
    if ndim == 3:
        store(field, last - 2 * voxels, vector[0], mask)


@borrowing
def _sample(
    start: int, stop: int, warp: tuple[Array, ...], images: Array, plus: Array, out: Array
) -> None:
    channels, voxels = out.shape[1], _voxels(out)
    for unit in range(start, stop):
        pair, begin, end = _slab(unit, out)
        at = _indices(begin, out)
        coming = _locate(warp, images, pair, begin, at)
        for voxel in range(begin, end, LANES):
            mask = first(end - voxel)
            at = _onward(at, LANES, out)
            cell, coming = coming, _locate(warp, images, pair, voxel + LANES, at)
            for channel in range(channels):
                value, _ = _interpolate(images, warp[2][pair], channel, cell)
                place = (pair * channels + channel) * voxels + voxel
                if len(plus):
                    value += load(plus, place, mask)
                store(out, place, value, mask)


@borrowing
def _sample_with_slopes(
    start: int, stop: int, warp: tuple[Array, ...], images: Array, out: Array, slopes: Array
) -> None:
    channels, voxels = out.shape[1], _voxels(out)
    zero = fill(0.0), fill(0.0), fill(0.0)
    for unit in range(start, stop):
        pair, begin, end = _slab(unit, out)
        at = _indices(begin, out)
        coming = _locate(warp, images, pair, begin, at)
        for voxel in range(begin, end, LANES):
            at = _onward(at, LANES, out)
            cell, coming = coming, _locate(warp, images, pair, voxel + LANES, at)
            for plane in range(pair * channels, (pair + 1) * channels):
                value, slope = _interpolate(images, warp[2][pair], plane - pair * channels, cell)
                store(out, plane * voxels + voxel, value, first(end - voxel))
                _write(slopes, plane, voxel, _by_displacement(warp[1], pair, slope, cell[2], zero))


@borrowing
def _slope(
    start: int,
    stop: int,
    warp: tuple[Array, ...],
    images: Array,
    cotangent: Array,
    plus: Array,
    out: Array,
) -> None:
    channels, voxels = images.shape[1], _voxels(out)
    zero = fill(0.0), fill(0.0), fill(0.0)
    for unit in range(start, stop):
        pair, begin, end = _slab(unit, out)
        at = _indices(begin, out)
        coming = _locate(warp, images, pair, begin, at)
        for voxel in range(begin, end, LANES):
            mask = first(end - voxel)
            at = _onward(at, LANES, out)
            cell, coming = coming, _locate(warp, images, pair, voxel + LANES, at)
            summed = zero
            for channel in range(channels):
                _, slope = _interpolate(images, warp[2][pair], channel, cell)
                weight = load(cotangent, (pair * channels + channel) * voxels + voxel, mask)
                summed = _plus(summed, weight, slope)
            base = _read(plus, pair, voxel, mask) if len(plus) else zero
            _write(out, pair, voxel, _by_displacement(warp[1], pair, summed, cell[2], base))


@borrowing
def _squared_difference(
    start: int,
    stop: int,
    warp: tuple[Array, ...],
    images: Array,
    target: tuple[Array, ...],
    sums: Array,
    out: Array,
) -> None:
    fixed, targets, weights = target
    channels, voxels = images.shape[1], _voxels(out)
    zero = fill(0.0), fill(0.0), fill(0.0)
    for unit in range(start, stop):
        pair, begin, end = _slab(unit, out)
        at = _indices(begin, out)
        coming = _locate(warp, images, pair, begin, at)
        squares = fill(0.0)
        for voxel in range(begin, end, LANES):
            mask = first(end - voxel)
            at = _onward(at, LANES, out)
            cell, coming = coming, _locate(warp, images, pair, voxel + LANES, at)
            weight = where(mask, fill(2.0), 0.0)
            if len(weights):
                weight *= load(weights, targets[pair] * voxels + voxel, mask)
            summed = zero
            for channel in range(channels):
                value, slope = _interpolate(images, warp[2][pair], channel, cell)
                value -= load(fixed, (targets[pair] * channels + channel) * voxels + voxel, mask)
                squares += weight * value * value
                summed = _plus(summed, weight * value, slope)
            _write(out, pair, voxel, _by_displacement(warp[1], pair, summed, cell[2], zero))
        sums[pair, begin // _SLAB] = total(squares) / 2


@borrowing
def _splat(start: int, stop: int, warp: tuple[Array, ...], images: Array, cotangent: Array) -> None:
    """A unit is a channel, since any voxel of any pair may write to the same place."""
    _, channels, depth, height, width = images.shape
    voxels = _voxels(cotangent)
    for channel in range(start, stop):
        for pair in range(len(cotangent)):
            image = (warp[2][pair] * channels + channel) * _voxels(images)
            at = _indices(0, cotangent)
            for voxel in range(0, voxels, LANES):
                corner, along, _ = _locate(warp, images, pair, voxel, at)
                place = (pair * channels + channel) * voxels + voxel
                value = load(cotangent, place, first(voxels - voxel))
                for row in range(4 if depth > 1 else 2):
                    z, y = row >> 1, row & 1
                    share_z = along[0] if z else 1.0 - along[0]
                    part = value * share_z * (along[1] if y else 1.0 - along[1])
                    right = part * along[2]
                    add_pair(images, image + (z * height + y) * width, corner, part - right, right)
                at = _onward(at, LANES, cotangent)


@inline
def _difference(
    field: Array, pair: int, voxel: int, mask: Lanes, index: Lanes, axis: int, step: float
) -> _Vector:
    """Differentiate along an axis: centrally, or to one side at an edge."""
    size = field.shape[2 + axis]
    stride = (field.shape[3] * field.shape[4], field.shape[4], 1)[axis]
    has_next, has_previous = mask & (index < size - 1), mask & (index > 0)
    ahead = _read(field, pair, voxel + stride, has_next)
    behind = _read(field, pair, voxel - stride, has_previous)
    own = where(has_next, fill(0.0), 1.0) - where(has_previous, fill(0.0), 1.0)
    z, y, x = _plus(_plus(ahead, fill(-1.0), behind), own, _read(field, pair, voxel, mask))
    scale = where(has_next & has_previous, fill(step / 2), step)
    return z * scale, y * scale, x * scale


@borrowing
def _determinants(start: int, stop: int, field: Array, steps: Array, out: Array) -> None:
    for unit in range(start, stop):
        pair, begin, end = _slab(unit, field)
        at = _indices(begin, field)
        for voxel in range(begin, end, LANES):
            mask = first(end - voxel)
            zz, yz, xz = _difference(field, pair, voxel, mask, at[0], 0, steps[0])
            zy, yy, xy = _difference(field, pair, voxel, mask, at[1], 1, steps[1])
            zx, yx, xx = _difference(field, pair, voxel, mask, at[2], 2, steps[2])
            zz, yy, xx = zz + 1.0, yy + 1.0, xx + 1.0
            value = zz * (yy * xx - yx * xy) - zy * (yz * xx - yx * xz) + zx * (yz * xy - yy * xz)
            store(out, pair * _voxels(field) + voxel, value, mask)
            at = _onward(at, LANES, field)
