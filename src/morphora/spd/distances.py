"""Geodesic distances between SPD matrices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from morphora.numerics.arrays import Array
from morphora.numerics.lanes import LANES
from morphora.spd import spectra
from morphora.spd.checks import (
    Metric,
    check_broadcast,
    factored,
    factored_stack,
    is_affine_invariant,
)
from morphora.spd.eigensolver import side_by_side, squared_log_norms
from morphora.workers import parallel

_PAIRS_A_CHUNK = 8192


def distance(a: ArrayLike, b: ArrayLike, *, metric: Metric = "affine-invariant") -> Array:
    """Return the distance between SPD matrices `(..., d, d)`, whose leading axes broadcast.

    The affine-invariant distance is `sqrt(Σ log² λᵢ)` over the eigenvalues of `A^-½ B A^-½`
    (Cirujeda and Binefa 2015, eq. 8). The log-Euclidean is the Frobenius norm of `log A - log B`.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> print(mo.spd.distance(np.eye(2), np.diag([np.exp(3), np.exp(4)])).round(6))
    5.0
    """
    first, second = factored(a, "a"), factored(b, "b")
    check_broadcast(first.shape, second.shape)
    if not is_affine_invariant(metric):
        gaps = spectra.logarithm(first) - spectra.logarithm(second)
        return np.asarray(np.linalg.norm(gaps, axis=(-2, -1)))[()]
    ratios = spectra.inverse_factors(first) @ second
    size = ratios.shape[-1]
    targets = Targets.of(ratios.reshape(-1, size, size))
    return targets.distances(np.eye(size)[None]).reshape(ratios.shape[:-2])[()]


def pairwise_distances(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    metric: Metric = "affine-invariant",
    n_jobs: int | None = None,
) -> Array:
    """Return the distances `(n, m)` between SPD matrices `(n, d, d)` and `(m, d, d)`.

    Without `b`, they are those within `a`: exactly symmetric, at half the cost.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> matrices = [np.diag([np.exp(k), 1]) for k in (0, 1, 3)]
    >>> mo.spd.pairwise_distances(matrices).round(6).tolist()
    [[0.0, 1.0, 3.0], [1.0, 0.0, 2.0], [3.0, 2.0, 0.0]]
    """
    first = factored_stack(a, "a")
    second = first if b is None else factored_stack(b, "b")
    check_broadcast(first.shape[1:], second.shape[1:])
    if not is_affine_invariant(metric):
        from scipy.spatial.distance import cdist

        logs = [spectra.logarithm(side).reshape(len(side), -1) for side in (first, second)]
        return np.asarray(cdist(*logs))
    rows = parallel.chunks(len(first), max(4, _PAIRS_A_CHUNK // len(second)))
    parts = [(first[chunk], chunk.start if b is None else 0) for chunk in rows]
    results = parallel.spread(Targets.of(second).distances_from, parts, n_jobs)
    distances = np.zeros((len(first), len(second)))
    for chunk, (_, start), result in zip(rows, parts, results, strict=True):
        distances[chunk, start:] = result
        if b is None:
            within = np.triu(distances[chunk, chunk], 1)
            distances[chunk, chunk] = within + within.T
            distances[chunk.stop :, chunk] = distances[chunk, chunk.stop :].T
    return distances


@dataclass(frozen=True)
class Targets:
    """SPD matrices laid out so that affine-invariant distances to all of them are quick.

    A squared distance is the sum of a part for size, from the determinants, and a part for the
    matrices scaled to determinant 1. So the kernel never meets a very large or small number.
    """

    unit_factors: Array
    log_sizes: Array
    packed: Array

    @classmethod
    def of(cls, factors: Array) -> "Targets":
        """Lay out lower Cholesky factors `(m, d, d)`."""
        unit_factors, log_sizes = _split_size(factors)
        return cls(unit_factors, log_sizes, side_by_side(unit_factors))

    def distances(self, factors: Array) -> Array:
        """Return the distances `(n, m)` from the matrices with these Cholesky factors."""
        return self.distances_from((factors, 0))

    def distances_from(self, part: tuple[Array, int]) -> Array:
        """Given factors and an index, return the distances to the targets from that index on."""
        factors, start = part
        unit_factors, log_sizes = _split_size(factors)
        inverses, targets = spectra.inverse_factors(unit_factors), self.unit_factors[start:]
        size = factors.shape[-1]
        squares = np.full((len(factors), len(targets)), np.nan)
        if size <= spectra.LARGEST_IN_LANES:
            block, lane = divmod(start, LANES)
            squares = squared_log_norms(inverses, self.packed[block:])
            squares = squares[:, lane : lane + len(targets)]
        rows, columns = np.nonzero(np.isnan(squares))
        for chunk in parallel.chunks(len(rows), 256):
            logs = 2 * np.log(np.linalg.svdvals(inverses[rows[chunk]] @ targets[columns[chunk]]))
            squares[rows[chunk], columns[chunk]] = (logs**2).sum(axis=1)
        size_gaps = log_sizes[:, None] - self.log_sizes[start:]
        return np.asarray(np.sqrt(squares + size * size_gaps**2))


def _split_size(factors: Array) -> tuple[Array, Array]:
    """Return factors of determinant 1, and the mean log eigenvalue that each matrix had."""
    halves = np.log(np.linalg.diagonal(factors)).mean(axis=1)
    return factors * np.exp(-halves)[:, None, None], 2 * halves
