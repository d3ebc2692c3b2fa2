"""Local normalised correlation, which ignores gain, offset and slow shading.

Windows are triangular. Neighbouring ones nearly agree, so they are formed on a coarser lattice.
"""

from collections.abc import Callable

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import LANES, Lanes, fill, first, load, store
from morphora.numerics.sampling import Warp
from morphora.numerics.slabs import share
from morphora.registration.lattice import smoothing
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.similarities.similarity import Cost, Evaluation, Similarity

_SLAB = 2**13
_NOTHING = np.empty((0, 0, 0), np.float32)


def correlation(pairs: Pairs, **options: float) -> Cost:
    """`Σ (1 - r)`, where r is the correlation in a window about each voxel."""
    windows = Windows(pairs.fixed, **options)

    def cost(warp: Warp, which: Array) -> Evaluation:
        values, by_warped = windows.compare(warp.sample(pairs.moving.pixels), pairs.targets[which])
        return values, lambda: warp.slope(pairs.moving.pixels, by_warped())

    return cost


class Windows:
    """The local statistics of some fixed images."""

    def __init__(self, fixed: Stack, radius: float, stride: float, flat: float) -> None:
        lattice, self._flat = fixed.lattice, flat
        centres = lattice.coarser(stride * lattice.pitch)
        self._window = smoothing(lattice, centres, radius * lattice.pitch)
        self._fixed = (
            _flat(fixed.pixels),
            _NOTHING if fixed.weights is None else _flat(fixed.weights),
        )
        coverage = np.ones((len(fixed.pixels), 1, *centres.shape), np.float32)
        if fixed.weights is not None:
            # Weights of one give the same bits as none, so a pair's batch does not matter.
            coverage = np.maximum(1 - self._window(1 - fixed.weights), 0)
        self._per_weight = 1 / (coverage + 1e-6)
        self._voxels = coverage * (lattice.size / centres.size)
        self._mean, square, _ = self._moments(fixed.pixels, np.arange(len(coverage)))
        self._variance = np.maximum(square - self._mean**2, 0) + self._flat

    def compare(self, warped: Array, rows: Array) -> tuple[Array, Callable[[], Array]]:
        """Return `Σ (1 - r)` against these rows, and a function for its gradient by `warped`."""
        mean, square, product = self._moments(warped, rows)
        their_mean, voxels = self._mean[rows], self._voxels[rows]
        variance = np.maximum(square - mean**2, 0) + self._flat
        covariance = product - mean * their_mean + self._flat
        inverse_norm = 1 / np.sqrt(variance * self._variance[rows])
        costs = (voxels * (1 - covariance * inverse_norm)).reshape(len(rows), -1)

        def gradient() -> Array:
            by_product = -voxels * self._per_weight[rows] * inverse_norm
            by_square = -by_product * covariance / variance
            by_mean = -by_product * their_mean - by_square * mean
            factors = self._window.adjoint(np.stack([by_mean, by_square, by_product]))
            self._run(_combine, warped, rows, factors)
            return np.asarray(factors[0])

        return np.maximum(costs.sum(axis=1, dtype=np.float64), 0), gradient

    def _moments(self, warped: Array, rows: Array) -> Array:
        """Return the local means of `warped`, of its square, and of its product with the fixed."""
        products = np.empty((3, *warped.shape), np.float32)
        self._run(_multiply, warped, rows, products)
        return np.asarray(self._window(products) * self._per_weight[rows])

    def _run(self, loop: Callable[..., None], warped: Array, rows: Array, three: Array) -> None:
        flat = _flat(warped)
        units = len(flat) * flat.shape[1] * -(-flat.shape[2] // _SLAB)
        share(loop, units, three.size, flat, *self._fixed, rows, three.ravel())


def _flat(images: Array) -> Array:
    return images.reshape(*images.shape[:2], -1)


@inline
def _slab(unit: int, warped: Array, rows: Array) -> tuple[int, int, int, int]:
    """Return a unit's length, and its start in the warped images, the fixed and the weights."""
    _, channels, voxels = warped.shape
    plane, slab = divmod(unit, (voxels + _SLAB - 1) // _SLAB)
    row, begin = rows[plane // channels], slab * _SLAB
    in_fixed = (row * channels + plane % channels) * voxels + begin
    return min(_SLAB, voxels - begin), plane * voxels + begin, in_fixed, row * voxels + begin


@inline
def _weight(weights: Array, start: int, mask: Lanes) -> Lanes:
    return load(weights, start, mask) if len(weights) else fill(1.0)


@borrowing
def _multiply(
    start: int, stop: int, warped: Array, fixed: Array, weights: Array, rows: Array, out: Array
) -> None:
    for unit in range(start, stop):
        length, own, theirs, weight = _slab(unit, warped, rows)
        for step in range(0, length, LANES):
            mask, place = first(length - step), own + step
            value = load(warped, place, mask)
            counted = store(out, place, value * _weight(weights, weight + step, mask), mask)
            store(out, warped.size + place, counted * value, mask)
            store(out, 2 * warped.size + place, counted * load(fixed, theirs + step, mask), mask)


@borrowing
def _combine(
    start: int, stop: int, warped: Array, fixed: Array, weights: Array, rows: Array, factors: Array
) -> None:
    """Replace the first factor by `weights · (first + second · warped + third · fixed)`."""
    for unit in range(start, stop):
        length, own, theirs, weight = _slab(unit, warped, rows)
        for step in range(0, length, LANES):
            mask, place = first(length - step), own + step
            value = load(factors, place, mask)
            value += load(factors, warped.size + place, mask) * load(warped, place, mask)
            value += load(factors, 2 * warped.size + place, mask) * load(fixed, theirs + step, mask)
            store(factors, place, value * _weight(weights, weight + step, mask), mask)


CORRELATION = Similarity(
    correlation,
    stiffness=0.15,
    figure=lambda cost, _: 1 - cost,
    # Windows have this radius and stride in voxels. `flat` is added to both variances and to the
    # covariance, on a scale of 0-1, so that flat windows agree.
    options={"radius": 5.0, "stride": 3.0, "flat": 3e-3},
)
