"""Where the training samples lie, without any of them: their classes' centres, and main axes."""

from dataclasses import dataclass

import numpy as np

from morphora.learning.folds import out_of_fold
from morphora.learning.kernels import squared_distances
from morphora.learning.learners.projection import normals
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED, coarse

# An axis with this variance counts half. Placed points have 1/2 in all.
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Spread:
    """A Mahalanobis distance from the nearest centre, among random projections of the features.

    Each row of `axes` is a direction in which the samples vary, and its squared length is the share
    of a squared step along it that is forgiven. A usual held-out sample has the distance 1.
    """

    seed: str
    centres: Array
    axes: Array
    unit: float = 1.0

    @classmethod
    def fit(cls, sketches: Array, seed: str, training: Training) -> tuple["Spread", Array]:
        """Return the spread, and each sample's distance under that of the other folds."""

        def fitted(rows: Array, unit: float = 1.0) -> Spread:
            some = training.take(rows)
            centres, steps = _centred(sketches[rows], some)
            return cls(seed, centres, _main_axes(steps, some), unit)

        def held_out(train: Array, test: Array) -> Array:
            return fitted(train).distances(sketches[test])

        blank = np.full(len(training), np.inf)
        distances = out_of_fold(
            training.folds(training.recipe.spread_folds(training.people.sum())), held_out, blank
        )
        known = distances[np.isfinite(distances)]
        # Where most samples are alike, the median is mere rounding.
        unit = max(float(np.median(known)), _LEAST_VARIANCE**0.5) if len(known) else 1.0
        return fitted(np.arange(len(training)), unit), distances / unit

    def distances(self, sketches: Array) -> Array:
        squares = squared_distances(sketches, self.centres)
        squares -= squared_distances(sketches @ self.axes.T, self.centres @ self.axes.T)
        return np.asarray(np.sqrt(np.maximum(squares.min(axis=1), 0)) / self.unit)


def sketch(points: list[Array], seed: str, width: int) -> Array:
    """Project the placed points of some blocks together, keeping their mean squared distance."""
    parts = (
        each @ normals(f"{seed} sketch {index}", each.shape[1], width)
        for index, each in enumerate(points)
    )
    return np.asarray(sum(parts) / np.sqrt(width * len(points)), np.float64)


def _centred(points: Array, training: Training) -> tuple[Array, Array]:
    """Return the centres, and each point's step from its own. Rare classes share the origin."""
    centres = np.zeros((training.n_classes, points.shape[1]))
    for code, people in enumerate(training.people.tolist()):
        if people >= LEAST_AVERAGED:
            own = points[training.codes == code]
            centres[code] = coarse(own.mean(axis=0), own.std(axis=0), people)
    return centres, points - centres[training.codes]


def _main_axes(steps: Array, training: Training) -> Array:
    """Each subject's steps weigh the same, or an unusual or a frequent one would get an axis."""
    from scipy.linalg import eigh

    _, own, counts = np.unique(training.subjects, return_inverse=True, return_counts=True)
    lengths = np.linalg.norm(steps, axis=1)
    even = steps * (np.median(lengths) / (lengths + 1e-12) / np.sqrt(counts[own]))[:, None]
    count = min(len(counts) // training.recipe.subjects_an_axis, steps.shape[1] // 2)
    even, is_wide = (even / np.sqrt(len(counts))).astype(np.float32), len(steps) < steps.shape[1]
    # The smaller of the two products has the same eigenvalues.
    product = even @ even.T if is_wide else even.T @ even
    variances, vectors = eigh(product, driver="evd", check_finite=False)
    variances, axes = np.abs(variances[::-1][:count, None], dtype=float), vectors.T[::-1][:count]
    at_full_length = axes @ even if is_wide else axes * np.sqrt(variances)
    return np.asarray(at_full_length / np.sqrt(variances + _LEAST_VARIANCE))
