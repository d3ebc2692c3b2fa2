"""From pixel features to one vector an image, through the SPD manifold, and back to the pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from morphora import spd
from morphora.covariance.influence import influences
from morphora.numerics.arrays import Array
from morphora.spd.maps import TangentMap
from morphora.workers.parallel import chunks

# These shape only the fit, whose results the chart holds.
_RIDGE = 0.05  # Directions with less than this share of the usual variance are mostly noise.
_LEAST_VARIANCE = 1e-5
_MOST_FOR_MEAN = 32  # Any point near the mean serves as well as the mean.


def moments_of(features: Array, shares: Array) -> Array:
    """Return the covariance of `(f, n)` features, then their mean. The n `shares` add up to 1."""
    mean = features @ shares
    centred = features - mean[:, None]
    centred *= np.sqrt(shares)
    return np.vstack([centred @ centred.T, mean])


@dataclass(frozen=True, eq=False)
class Chart:
    """Coordinates for the moments of one bank, in the tangent space at their Riemannian mean.

    A covariance C and a mean m become `S = [[C + R + m mᵀ, m], [mᵀ, 1]]` (the embedding of Calvo
    and Oller), and that becomes the entries of `log(W S Wᵀ)`.

    Attributes
    ----------
    centre
        What is first taken from m.
    ridge
        The diagonal of R: a small share of each feature's typical variance.
    whitener
        W, which takes the training images' Riemannian mean to the identity.
    """

    centre: Array
    ridge: Array
    whitener: Array

    @classmethod
    def fit(cls, stack: Array) -> Self:
        """Fit to the `(n, f + 1, f)` that `moments_of` gives for training images."""
        means = stack[:, -1].astype(np.float64)
        within = np.diagonal(stack, axis1=1, axis2=2).mean(axis=0, dtype=np.float64)
        # The variance between images stands in for a feature that is constant within each.
        ridge = _RIDGE * (within + 0.01 * means.var(axis=0) + _LEAST_VARIANCE)
        centre = means.mean(axis=0)
        some = stack[np.random.default_rng(0).permutation(len(stack))[:_MOST_FOR_MEAN]]
        reference = spd.mean(_embed(some, centre, ridge), tolerance=0.5)
        return cls(centre, ridge, TangentMap.at(np.linalg.cholesky(reference)).whitener)

    def vectors(self, stack: Array) -> Array:
        """Return `(n, (f + 1) (f + 2) / 2)` float32 coordinates."""
        return spd.vectorize(TangentMap(self.whitener)(self._factors(stack))).astype(np.float32)

    def influences(self, features: Array, shares: Array, gradient: Array) -> Array:
        """Return the derivative of a score in the log of each point's weight.

        `gradient` is that of the score in the coordinates. S is the ridge plus the weighted mean
        of `z zᵀ`, with `z = (features - centre, 1)`.
        """
        factors = self._factors(moments_of(features, shares)[None])[0]
        slope = TangentMap(self.whitener).pulled_back(factors, spd.unvectorize(gradient))
        points = np.vstack([features - self.centre[:, None], features[:1] ** 0])
        return influences(points, shares, slope)

    def _factors(self, stack: Array) -> Array:
        return np.linalg.cholesky(_embed(stack, self.centre, self.ridge))


def fit_chart(stack: Array) -> tuple[Chart, Array]:
    """Fit a chart to training moments, and return their vectors too."""
    chart = Chart.fit(stack)
    return chart, np.concatenate([chart.vectors(stack[part]) for part in chunks(len(stack), 64)])


def _embed(stack: Array, centre: Array, ridge: Array) -> Array:
    points = np.pad(stack[:, -1] - centre, ((0, 0), (0, 1)), constant_values=1)
    matrices = points[:, :, None] * points[:, None, :]
    matrices[:, :-1, :-1] += stack[:, :-1]
    # Rounding to float32 can make a large covariance indefinite by more than the ridge.
    diagonal = np.arange(len(ridge))
    matrices[:, diagonal, diagonal] += ridge + 1e-5 * stack[:, diagonal, diagonal]
    return np.asarray(matrices)
