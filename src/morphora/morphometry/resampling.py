"""Tests of many measurements at once, whose level holds when rows differ in spread.

The statistic is the effect over its sandwich standard error (HC2), which for two classes alone is
Welch's t. Its null distribution comes from flipping the signs of the residuals of the model without
the effect (Winkler et al. 2014), so each row keeps its own spread. All flips of a batch are one
matrix product.

Residuals are not quite errors: the fit takes a part of them away. Flipped as they are, they gave
11% false positives for 12 quiet rows against 4 noisy ones. So the null model is fitted with each
variance group weighted by its precision, and the part that the fit took is drawn afresh.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from morphora.morphometry.design import Design
from morphora.morphometry.enhancement import enhance_clusters
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks, one_blas_thread, spread

_PRODUCT_CELLS = 2**22
# A batch shares one draw of what the fit took, so a run has at least this many.
_LEAST_BATCHES = 10
# Statistics this close are a tie, so that rounding cannot make one beat itself.
_TIE = 1e-3
# A group's variance is estimated from few rows, so its weight is bounded.
_MOST_WEIGHT = 30


@dataclass(frozen=True)
class Flips:
    """`(resamples, units)` signs, which all tests of a comparison share, and a seed."""

    signs: Array
    seed: int

    @classmethod
    def draw(cls, count: int, units: int, random_state: int | None) -> Self:
        rng = np.random.default_rng(random_state)
        return cls(
            2 * rng.integers(2, size=(count, units), dtype="i1") - 1, int(rng.integers(2**62))
        )


@dataclass(frozen=True)
class Family:
    """Tests of one kind, such as one for each voxel.

    Attributes
    ----------
    effects
        `(tests, d)`: the adjusted effect of one unit of the variable.
    t_values
        `(tests, d)`. Those of vectors lie along the principal axes of their residuals.
    scores
        `(tests,)`: the sum of t², or for a map its enhancement.
    maxima
        The largest score of the data, and then of each resample.
    """

    effects: Array
    t_values: Array
    scores: Array
    maxima: Array

    @classmethod
    def test(
        cls,
        values: Array,
        design: Design,
        flips: Flips,
        neighbours: Array | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Test `(images, tests, d)` values. Given `neighbours`, they are a map to be enhanced."""
        with one_blas_thread():
            null = _NullModel.fit(values, design, neighbours)
            effects = np.tensordot(design.contrast, values, 1)
            t_values = null.t_values(np.ones((1, len(design.units)), "i1"), 0 * null.fitted.T)
        scores, count = null.scores(t_values)[0], len(flips.signs)
        size = _PRODUCT_CELLS // (2 * design.basis.shape[1] * max(null.residuals.shape))
        batches = [
            (flips.signs[part, design.units], [flips.seed, part.start])
            for part in chunks(count, max(min(size, count // _LEAST_BATCHES), 1))
        ]
        maxima = spread(partial(_maxima, null), batches, n_jobs, "Resampling")
        return cls(effects, t_values[0], scores, np.concatenate([[scores.max()], *maxima]))


@dataclass(frozen=True)
class Correction:
    """Turns scores into p-values that are corrected over several kinds of test together.

    Within a kind, the largest score of each resample counts. Kinds have scales of their own, so
    among them the least p-value does.
    """

    maxima: list[Array]

    @classmethod
    def over(cls, *kinds: Sequence[Family]) -> Self:
        return cls([np.max([family.maxima for family in kind], axis=0) for kind in kinds])

    def p_values(self, scores: Array, kind: int = 0) -> Array:
        least = np.sort(np.min([_count_as_large(each, each) for each in self.maxima], axis=0))
        ranks = np.searchsorted(least, _count_as_large(scores, self.maxima[kind]), "right")
        return np.asarray(np.maximum(ranks, 1) / len(least))


def _count_as_large(scores: Array, maxima: Array) -> Array:
    """Count the maxima that are as large as each score."""
    return np.asarray(len(maxima) - np.searchsorted(np.sort(maxima), scores * (1 - _TIE)))


@dataclass(frozen=True)
class _NullModel:
    """`residuals` is `(rows, tests · d)`, and `fitted` spans what the fit took from them.

    `weights` are the sandwich's, and `totals` are the squared residuals summed under them.
    """

    residuals: Array
    fitted: Array
    deviations: Array
    basis: Array
    weights: Array
    totals: Array
    components: int
    neighbours: Array | None

    @classmethod
    def fit(cls, values: Array, design: Design, neighbours: Array | None) -> Self:
        _, count, components = values.shape
        basis, spare = design.basis.astype(np.float32), np.maximum(1 - design.leverages, 1e-6)
        rows = design.mixing.astype(np.float32) @ values.reshape(len(values), -1).astype("f4")
        rounding = 1e-5 * np.abs(rows).max(axis=0).reshape(count, components).max(axis=1)
        deviations = _deviations(rows - basis @ (basis.T @ rows), spare, design.variance_groups)
        fitted = np.linalg.qr(basis[:, 1:] / deviations)[0]
        rows -= (fitted * deviations) @ ((fitted / deviations).T @ rows)
        vectors = rows.reshape(-1, count, components)
        if components > 1:  # No flip changes the scatter, so each test is turned once.
            axes = np.linalg.eigh(vectors.transpose(1, 2, 0) @ vectors.swapaxes(0, 1))[1]
            vectors = np.ascontiguousarray((vectors.swapaxes(0, 1) @ axes).swapaxes(0, 1))
        vectors *= np.abs(vectors).max(axis=0) > rounding[:, None]
        rows = vectors.reshape(len(rows), -1)
        weights = design.weights.astype(np.float32)
        totals = np.einsum("r,rt,rt->t", weights, rows, rows)
        fitted *= deviations
        return cls(rows, fitted, deviations, basis, weights, totals, components, neighbours)

    def t_values(self, signs: Array, lost: Array) -> Array:
        """Return `(flips, tests, d)` for the errors `residuals + fitted @ lost @ residuals`."""
        lost_twin = _twin(self.fitted, self.weights, lost, 1)
        totals = self.totals + ((lost @ self.residuals) * (lost_twin @ self.residuals)).sum(axis=0)
        both = np.concatenate([self.basis.T, _twin(self.basis, self.weights, self.basis.T, -1)])
        stacked = (signs[:, None] * both).reshape(-1, both.shape[1])
        stacked += stacked @ self.fitted @ lost
        products = (stacked @ self.residuals).reshape(len(signs), 2, self.basis.shape[1], -1)
        variances = totals - np.einsum("fkt,fkt->ft", products[:, 0], products[:, 1])
        np.maximum(variances, 1e-6 * self.totals + 1e-30, out=variances)
        t_values = products[:, 0, 0] / np.sqrt(variances, out=variances)
        return np.asarray(t_values.reshape(len(signs), -1, self.components))

    def scores(self, t_values: Array) -> Array:
        if self.neighbours is None:
            return np.asarray(np.einsum("ftd,ftd->ft", t_values, t_values))
        return enhance_clusters(t_values[..., 0], self.neighbours)


def _twin(columns: Array, weights: Array, rows: Array, sign: int) -> Array:
    """Return T such that `Σ w (r ± columns @ rows @ r)² = Σ w r² ± (rows @ r) · (T @ r)`."""
    weighted = columns.T * weights
    return np.asarray(2 * weighted + sign * (weighted @ columns) @ rows)


def _deviations(residuals: Array, spare: Array, groups: Array) -> Array:
    """Return `(rows, 1)`: the relative spread of each row's group, pooled over all tests."""
    squares = np.square(residuals, out=residuals)
    by_row = squares @ (1 / (squares.sum(axis=0) + 1e-30)) + 1e-30
    variances = np.bincount(groups, by_row)[groups] / np.bincount(groups, spare)[groups]
    relative = np.maximum(variances / variances.max(), 1 / _MOST_WEIGHT)
    return np.asarray(np.sqrt(relative), np.float32)[:, None]


def _maxima(null: _NullModel, batch: tuple[Array, list[int]]) -> Array:
    signs, seed = batch
    rows, columns = null.fitted.shape
    # Flipped residuals have the errors' covariance over the tests, which fresh noise would lack.
    flips = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (columns, rows))
    lost = flips / null.deviations.T / np.float32(np.sqrt(rows - columns))
    return np.asarray(null.scores(null.t_values(signs, lost)).max(axis=1))
