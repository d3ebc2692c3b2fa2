"""Kernel ridge regression on class indicators, with scores for held-out groups.

It minimises `Σᵢ wᵢ |yᵢ - f(xᵢ)|² + ridge · |f|²`, where y is the class indicator less the priors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from morphora.features.view import Blocks
from morphora.learning.folds import folds
from morphora.learning.kernels import Kernels, compare, place, squared_distances, take
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime import progress
from morphora.runtime.parallel import chunks

EXACT_LIMIT = 8192
RANK = 4096
_ROWS = 512
_NEIGHBOURS = 512


@dataclass(frozen=True)
class KernelRidge:
    """`f(x) = priors + Σⱼ K(x, anchorⱼ) coefficientsⱼ`.

    Anchors are the features of training images, whose `rows`, `codes` and `weights` are kept.
    """

    kernels: Kernels
    ridge: float
    anchors: Blocks
    coefficients: Array
    priors: Array
    rows: Array
    codes: Array
    weights: Array

    def scores(self, blocks: Blocks) -> tuple[Array, Array]:
        """Return `(n, classes)` scores, and each image's distance from the nearest anchor."""
        anchors = place(self.kernels, self.anchors)
        count = len(next(iter(blocks.values())))
        scores, nearest = np.empty((count, len(self.priors))), np.empty(count)
        for part in chunks(count, _ROWS):
            points = place(self.kernels, blocks, part)
            similarity, separation = compare(self.kernels, points, anchors)
            scores[part] = similarity @ self.coefficients + self.priors
            nearest[part] = separation.min(axis=1)
        return scores, np.sqrt(nearest)

    def terms(self, blocks: Blocks, contrast: Array) -> tuple[dict[str, float], Blocks]:
        """Return each block's term and gradient in one image's `(scores - priors) @ contrast`."""
        pull = self.coefficients @ contrast
        terms, gradients = {}, {}
        for name, kernel in self.kernels.items():
            point, anchors = kernel.place(blocks[name]), kernel.place(self.anchors[name])
            squares = squared_distances(point, anchors)[0]
            terms[name] = float(kernel.values(squares) @ pull)
            slopes = kernel.slopes(squares) * pull
            gradients[name] = 2 * (slopes.sum() * point[0] - slopes @ anchors) / kernel.spread**0.5
        return terms, gradients

    def votes(self, blocks: Blocks) -> Array:
        """Return h for one image, with `f(x) = priors + Σⱼ hⱼ yⱼ`: the say of each anchor's label.

        Unlike the coefficients, which are large and cancel, h falls off with distance. So it is
        solved among the nearest anchors, and is exact if there are no others.
        """
        anchors = place(self.kernels, self.anchors)
        similarity = compare(self.kernels, place(self.kernels, blocks), anchors)[0][0]
        near = np.argsort(-similarity, kind="stable")[:_NEIGHBOURS]
        system = compare(self.kernels, take(anchors, near), take(anchors, near))[0]
        system += np.diag(self.ridge / self.weights[near])
        votes = np.zeros(len(similarity))
        votes[near] = np.linalg.solve(system, similarity[near])
        return votes


@dataclass(frozen=True)
class Trial:
    """A fit, and each training image's scores and nearest distance with its group held out."""

    model: KernelRidge
    scores: Array
    distances: Array

    def error(self, training: Training) -> float:
        """Return the weighted squared error of the held-out scores."""
        misses = self.scores - np.eye(training.n_classes)[training.codes]
        return float((training.weights * training.testable) @ np.square(misses).sum(axis=1))


def fit_ridge(
    kernels: Kernels, ridges: Sequence[float], blocks: Blocks, training: Training
) -> Trial:
    """Fit with each ridge in turn for as long as the held-out error falls.

    Beyond `EXACT_LIMIT` images only `RANK` of them are anchors, so memory grows linearly.
    """
    chosen = training.draw(RANK) if len(training) > EXACT_LIMIT else np.arange(len(training))
    anchors = {name: blocks[name][chosen] for name in kernels}
    described = training.rows[chosen], training.codes[chosen], training.weights[chosen]
    if len(chosen) == len(training):
        solutions = _exact(kernels, ridges, blocks, training)
    else:
        solutions = (_low_rank(kernels, ridge, blocks, training, chosen) for ridge in ridges)
    best = None
    for ridge, (coefficients, held_out, nearest) in zip(ridges, solutions, strict=True):
        model = KernelRidge(kernels, ridge, anchors, coefficients, training.priors, *described)
        trial = Trial(model, held_out + training.priors, np.sqrt(nearest))
        if best is not None and trial.error(training) >= best.error(training):
            break
        best = trial
    assert best is not None
    return best


def _targets(training: Training) -> Array:
    return np.asarray(np.eye(training.n_classes)[training.codes] - training.priors)


def _exact(
    kernels: Kernels, ridges: Sequence[float], blocks: Blocks, training: Training
) -> Iterator[tuple[Array, Array, Array]]:
    """Solve `Aα = y`. Were group g held out, its residuals would be `((A⁻¹)_gg)⁻¹ α_g`."""
    from scipy.linalg import cho_factor, cho_solve, lapack

    gram, nearest = _upper_gram(kernels, place(kernels, blocks), training.groups)
    targets = _targets(training)
    for ridge in ridges:
        system = gram if ridge == ridges[-1] else gram.copy()
        system[np.diag_indices_from(system)] += ridge / training.weights
        # Transposed, the upper triangle is LAPACK's lower one, and is factored in place.
        factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        coefficients = np.ascontiguousarray(cho_solve(factor, targets, check_finite=False))
        roots = lapack.dtrtri(factor[0], lower=True, overwrite_c=True)[0].T
        held_out = targets.copy()
        for members in _groups_of_one_size(training.groups):
            rows = roots[members]
            held_out[members] -= np.linalg.solve(rows @ rows.mT, coefficients[members])
        yield coefficients, held_out, nearest


def _upper_gram(kernels: Kernels, points: Blocks, groups: Array) -> tuple[Array, Array]:
    """Return the kernel's upper triangle, and each point's least separation from other groups."""
    count = len(groups)
    gram, nearest = np.zeros((count, count)), np.full(count, np.inf)
    for part in chunks(count, _ROWS // 2):
        later = slice(part.start, None)
        gram[part, later], separation = compare(kernels, take(points, part), take(points, later))
        gram[part, part] = np.triu(gram[part, part])
        separation[groups[part, None] == groups[later]] = np.inf
        nearest[part] = np.minimum(nearest[part], separation.min(axis=1))
        nearest[later] = np.minimum(nearest[later], separation.min(axis=0))
    return gram, nearest


def _groups_of_one_size(groups: Array) -> Iterator[Array]:
    """Yield the indices of every group's members, in batches of shape `(groups, size)`."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes):
        members = order[sizes == size].reshape(-1, size)
        yield from (members[part] for part in chunks(len(members), max(1, _ROWS // size)))


def _low_rank(
    kernels: Kernels, ridge: float, blocks: Blocks, training: Training, chosen: Array
) -> tuple[Array, Array, Array]:
    """Solve `(KᵀWK + ridge · K_anchors) α = KᵀWy`, with K from images to anchors (Nyström).

    Both sides are sums over images, so each fold's model comes from the other folds' sums.
    """
    from scipy.linalg import blas, cho_factor, cho_solve

    anchors, targets, rank = place(kernels, blocks, chosen), _targets(training), len(chosen)
    tests = [np.arange(len(training))]
    if np.ptp(training.groups):
        splits = folds(training.codes, training.groups, 5, training.random_state)
        tests = [test for _, test in splits]
    batches = [(k, test[part]) for k, test in enumerate(tests) for part in chunks(len(test), 1024)]
    lefts = [np.zeros((rank, rank), order="F") for _ in tests]
    rights = np.zeros((len(tests), rank, training.n_classes))
    nearest = np.empty(len(training))
    for fold, rows in progress.track(batches, "Comparing images", len(batches)):
        similarity, separation = compare(kernels, place(kernels, blocks, rows), anchors)
        separation[training.groups[rows, None] == training.groups[chosen]] = np.inf
        nearest[rows] = separation.min(axis=1)
        rights[fold] += similarity.T @ (training.weights[rows, None] * targets[rows])
        similarity *= np.sqrt(training.weights[rows, None])
        lefts[fold] = blas.dsyrk(1.0, similarity.T, 1.0, lefts[fold], overwrite_c=True)
    left = ridge * compare(kernels, anchors, anchors)[0] + sum(lefts)
    # Duplicate anchors make the system singular.
    left[np.diag_indices(rank)] *= 1 + 1e-10
    right = rights.sum(axis=0)
    without = [
        cho_solve(cho_factor(left - own_left, overwrite_a=True), right - own_right)
        for own_left, own_right in zip(lefts, rights, strict=True)
    ]
    held_out = np.empty_like(targets)
    for fold, rows in progress.track(batches, "Testing on held-out images", len(batches)):
        held_out[rows] = compare(kernels, place(kernels, blocks, rows), anchors)[0] @ without[fold]
    return np.ascontiguousarray(cho_solve(cho_factor(left), right)), held_out, nearest
