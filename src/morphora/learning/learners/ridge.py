"""Ridge regression, with scores for held-out groups.

It minimises `Σᵢ wᵢ |yᵢ - f(xᵢ)|² + ridge · |f|²`, where y is the target less its mean.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from morphora.learning.training import Training
from morphora.messages import progress
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks

# Samples that are worked on at once, which bounds the memory.
_ROWS = 1024


class Solution(NamedTuple):
    """`held_out` has each sample's scores under the fit that lacks the sample's group."""

    ridge: float
    coefficients: Array
    held_out: Array


def solve_exact(gram: Array, ridges: Sequence[float], training: Training) -> Solution:
    """Solve `Aα = y` with each ridge in turn, for as long as the held-out error falls.

    `gram` is an upper triangle, and is overwritten. Were group g held out, its residuals would be
    `((A⁻¹)_gg)⁻¹ α_g`.
    """
    from scipy.linalg import cho_factor, cho_solve, lapack

    solutions: list[Solution] = []
    means, least = training.means, np.inf
    targets = training.target.matrix - means
    is_alone = np.bincount(training.groups)[training.groups] == 1
    larger = [each for each in _groups_of_one_size(training.groups) if each.shape[1] > 1]
    for ridge in ridges:
        system = gram if ridge == ridges[-1] else gram.copy()
        system[np.diag_indices_from(system)] += ridge / training.weights
        # Transposed, the upper triangle is LAPACK's lower one, and is factored in place.
        factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        coefficients = np.ascontiguousarray(cho_solve(factor, targets, check_finite=False))
        roots = lapack.dtrtri(factor[0], lower=True, overwrite_c=True)[0].T
        held_out = targets + means
        diagonal = np.einsum("ij,ij->i", roots, roots)
        held_out[is_alone] -= coefficients[is_alone] / diagonal[is_alone, None]
        for members in larger:
            rows = roots[members]
            held_out[members] -= np.linalg.solve(rows @ rows.mT, coefficients[members])
        error = training.error(held_out)
        if solutions and error >= least:
            break
        least = error
        solutions.append(Solution(ridge, coefficients, held_out))
    return solutions[-1]


def solve_low_rank(
    features: Callable[[Array], Array], norm: Array, ridge: float, training: Training
) -> Solution:
    """Solve `(ΦᵀWΦ + ridge · norm) α = ΦᵀWy`, where `features(rows)` gives some rows of Φ.

    Both sides are sums over samples, so each fold's model comes from the other folds' sums.
    """
    from scipy.linalg import blas, cho_factor, cho_solve

    targets, rank = training.target.matrix - training.means, len(norm)
    tests = [test for _, test in training.folds()] or [np.arange(len(training))]
    batches = [(k, test[part]) for k, test in enumerate(tests) for part in chunks(len(test), _ROWS)]
    lefts = [np.zeros((rank, rank), order="F") for _ in tests]
    rights = np.zeros((len(tests), rank, targets.shape[1]))
    for fold, rows in progress.track(batches, "Comparing images", len(batches)):
        roots = np.sqrt(training.weights[rows, None])
        weighted = features(rows) * roots
        rights[fold] += weighted.T @ (roots * targets[rows])
        lefts[fold] = blas.dsyrk(1.0, weighted.T, 1.0, lefts[fold], overwrite_c=True)
    left, right = ridge * norm + sum(lefts), rights.sum(axis=0)
    # Duplicate anchors make the system singular.
    left[np.diag_indices(rank)] *= 1 + 1e-10
    without = [
        cho_solve(cho_factor(left - own_left, overwrite_a=True), right - own_right)
        for own_left, own_right in zip(lefts, rights, strict=True)
    ]
    held_out = np.tile(training.means, (len(training), 1))
    for fold, rows in progress.track(batches, "Testing on held-out images", len(batches)):
        held_out[rows] += features(rows) @ without[fold]
    return Solution(ridge, np.ascontiguousarray(cho_solve(cho_factor(left), right)), held_out)


def _groups_of_one_size(groups: Array) -> Iterator[Array]:
    """Yield the indices of every group's members, in batches of shape `(groups, size)`."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes):
        members = order[sizes == size].reshape(-1, size)
        yield from (members[part] for part in chunks(len(members), max(1, _ROWS // size)))
