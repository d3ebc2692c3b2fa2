"""Local normalised correlation, which ignores gain, offset and slow shading.

Its absolute value and its square also ignore which side of an edge is the brighter one. The square
pulls least where the images have least in common. Windows are triangular. Neighbouring ones nearly
agree, so they are formed on a coarser lattice.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing, inline
from morphora.numerics.lanes import LANES, Lanes, fill, first, load, sqrt, store, total, where
from morphora.numerics.sampling import Warp
from morphora.numerics.slabs import share
from morphora.registration.lattice import smoothing
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.similarities.similarity import Cost, Evaluation, Similarity

_SLAB = 2**13
_BLANK = 1e-6  # A variance this small is only rounding.
_SIGNED, _ABSOLUTE, _SQUARED = range(3)
_NOTHING = np.empty((0, 0, 0), np.float32)


def correlation(pairs: Pairs, form: int, **options: float) -> Cost:
    """`Σ (1 - r)`, `Σ (1 - |r|)` or `Σ (1 - r²)`, for the correlation r about each voxel."""
    windows = Windows(pairs.fixed, form, **options)

    def cost(warp: Warp, which: Array) -> Evaluation:
        return windows.compare(*warp.sample_with_slopes(pairs.moving.pixels), pairs.targets[which])

    return cost


class Windows:
    """The local statistics of some fixed images.

    Windows have this `radius` and `stride` in voxels. In a volume, where each voxel has many more
    neighbours, both are multiplied by `in_volumes`. A floor is added to both variances and to the
    covariance, so that flat windows agree. It is `flat`, on a scale of 0-1, plus the share `faint`
    of the image's typical variance in a window.
    """

    def __init__(
        self,
        fixed: Stack,
        form: int,
        radius: float,
        stride: float,
        flat: float,
        faint: float = 0.0,
        in_volumes: float = 1.0,
    ) -> None:
        lattice = fixed.lattice
        unit = lattice.pitch * (in_volumes if lattice.ndim == 3 else 1)
        centres = lattice.coarser(stride * unit)
        self._window = smoothing(lattice, centres, radius * unit)
        self._voxels = lattice.size / centres.size
        self._fixed = (
            _rows(fixed.pixels),
            _NOTHING if fixed.weights is None else _rows(fixed.weights),
        )
        coverage = np.ones((len(fixed.pixels), 1, *centres.shape), np.float32)
        if fixed.weights is not None:
            # Weights of one give the same bits as none, so a pair's batch does not matter.
            coverage = np.maximum(1 - self._window(1 - fixed.weights), 0)
        mean, square, _ = self._sums(fixed.pixels, np.arange(len(coverage))) / (coverage + 1e-6)
        variances = np.maximum(square - mean**2, 0)
        floors = np.full(len(variances), flat, np.float32)
        if faint:
            floors += [faint * _typical(each) for each in variances]
        self._rule = form, floors
        self._own = _rows(coverage), mean, variances + floors.reshape(-1, *[1] * (mean.ndim - 1))

    def compare(self, warped: Array, slopes: Array, rows: Array) -> Evaluation:
        """Compare with these rows. `slopes` are as `Warp` gives them, and are used up."""
        sums = self._sums(warped, rows)
        costs = np.empty((len(rows), _units(sums[0]) // len(rows)))
        _run(_correlate, sums[0], rows, *self._own, self._rule, sums.ravel(), costs.ravel())

        def gradient() -> Array:
            factors = self._window.adjoint(sums).ravel()
            _run(_chain, warped, rows, *self._fixed, factors, slopes.ravel(), self._voxels)
            return np.asarray(slopes[:, 0] if slopes.shape[1] == 1 else slopes.sum(axis=1))

        return np.maximum(costs.sum(axis=1) * self._voxels, 0), gradient

    def _sums(self, warped: Array, rows: Array) -> Array:
        """Return the windows' sums of `warped`, its square, and its product with the fixed."""
        products = np.empty((3, *warped.shape), np.float32)
        _run(_multiply, warped, rows, *self._fixed, products.ravel())
        return self._window(products)


def _typical(variances: Array) -> float:
    """Return the median variance of the windows that show anything."""
    shown = variances[variances > _BLANK]
    return float(np.median(shown[:: 1 + len(shown) // _SLAB])) if len(shown) else 0.0


def _rows(images: Array) -> Array:
    return images.reshape(*images.shape[:2], -1)


def _units(images: Array) -> int:
    return int(len(images) * images.shape[1] * -(-images[0, 0].size // _SLAB))


def _run(loop: Callable[..., None], images: Array, *arguments: object) -> None:
    share(loop, _units(images), 3 * images.size, _rows(images), *arguments)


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
    start: int, stop: int, warped: Array, rows: Array, fixed: Array, weights: Array, out: Array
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
def _correlate(
    start: int,
    stop: int,
    like: Array,
    rows: Array,
    coverage: Array,
    means: Array,
    variances: Array,
    rule: tuple[int, Array],
    sums: Array,
    costs: Array,
) -> None:
    """Find each unit's cost, and replace the three sums by the factors that `_chain` needs."""
    form, floors = rule
    for unit in range(start, stop):
        length, own, theirs, weight = _slab(unit, like, rows)
        summed, flat = fill(0.0), floors[weight // like.shape[2]]
        for step in range(0, length, LANES):
            mask, place = first(length - step), own + step
            covered, their_mean = (
                load(coverage, weight + step, mask),
                load(means, theirs + step, mask),
            )
            per_weight = 1.0 / (covered + 1e-6)
            mean = load(sums, place, mask) * per_weight
            variance = (
                max(load(sums, like.size + place, mask) * per_weight - mean * mean, 0.0) + flat
            )
            covariance = load(sums, 2 * like.size + place, mask) * per_weight - mean * their_mean
            shared, slope = covariance + flat, fill(1.0)
            if form == _ABSOLUTE:
                shared = sqrt(covariance * covariance + flat * flat)
                slope = covariance / shared
            elif form == _SQUARED:
                shared, slope = abs(covariance) + flat, where(covariance < 0.0, -slope, slope)
            scale = covered / sqrt(variance * max(load(variances, theirs + step, mask), flat))
            if form == _SQUARED:
                scale *= 2.0 * shared * scale * per_weight
            summed += covered - shared * scale * (0.5 if form == _SQUARED else 1.0)
            by_product = store(sums, 2 * like.size + place, -scale * per_weight * slope, mask)
            by_square = store(sums, like.size + place, scale * per_weight * shared / variance, mask)
            store(sums, place, -by_product * their_mean - by_square * mean, mask)
        costs[unit] = total(summed)


@borrowing
def _chain(
    start: int,
    stop: int,
    warped: Array,
    rows: Array,
    fixed: Array,
    weights: Array,
    factors: Array,
    slopes: Array,
    scale: float,
) -> None:
    """Multiply the slopes by `scale · weights · (first + second · warped + third · fixed)`."""
    voxels, ndim = warped.shape[2], slopes.size // warped.size
    for unit in range(start, stop):
        length, own, theirs, weight = _slab(unit, warped, rows)
        ahead = own // voxels * voxels * (ndim - 1)
        for step in range(0, length, LANES):
            mask, place = first(length - step), own + step
            value = load(factors, place, mask)
            value += load(factors, warped.size + place, mask) * load(warped, place, mask)
            value += load(factors, 2 * warped.size + place, mask) * load(fixed, theirs + step, mask)
            value *= _weight(weights, weight + step, mask) * scale
            for axis in range(ndim):
                along = ahead + axis * voxels + place
                store(slopes, along, load(slopes, along, mask) * value, mask)


CORRELATION = Similarity(
    partial(correlation, form=_SIGNED),
    stiffness=0.5,
    needs_like_shading=True,
    figure=lambda cost, _: 1 - cost,
    options={"radius": 3.75, "stride": 2.25, "flat": 2e-3},
)
ABSOLUTE_CORRELATION = replace(CORRELATION, cost=partial(correlation, form=_ABSOLUTE))
SQUARED_CORRELATION = replace(
    CORRELATION,
    cost=partial(correlation, form=_SQUARED),
    options={"radius": 3.75, "stride": 2.5, "flat": 1e-4, "faint": 0.15, "in_volumes": 0.68},
)
