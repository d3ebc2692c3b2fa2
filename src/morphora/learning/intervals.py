"""From scores to values with prediction intervals, by a fit to scores of held-out samples."""

from dataclasses import dataclass

import numpy as np

from morphora.learning.blend import Blend
from morphora.learning.targets import Values
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

# Blended ridge scores are shrunk toward the mean, but never to less than half their due.
_MOST_GAIN = 2.0


@dataclass(frozen=True)
class Intervals:
    """`value = mean + Σₛ weights[s] · scores[s] + offset`.

    A share `coverage` of values lie within `half_width` of the truth.
    `error` is the held-out mean absolute error.
    """

    weights: dict[str, float]
    mean: float
    offset: float
    half_width: float
    coverage: float
    error: float

    @classmethod
    def fit(
        cls, blended: Blend, target: Values, training: Training, coverage: float
    ) -> "Intervals":
        """Fit a line to the held-out scores, and take the conformal quantile of its errors."""
        from scipy.stats import t

        scores, truth, weights = blended.held_out[:, 0], target.matrix[:, 0], training.weights
        middle = float(np.average(scores, weights=weights))
        spread = weights @ (scores - middle) ** 2 + training.recipe.blend_penalty
        gain = float(np.clip(weights @ ((scores - middle) * truth) / spread, 1e-3, _MOST_GAIN))
        errors = np.abs(gain * (scores - middle) - truth) * target.scale
        count = len(np.unique(training.groups))
        # The line has seen the errors, and took two degrees of freedom from them.
        freedom = max(count - 2, 1)
        widened, level = errors * np.sqrt(count / freedom), coverage * (count + 1) / count
        half_width = np.quantile(widened, min(level, 1), method="inverted_cdf", weights=weights)
        if level > 1:  # Too few errors reach that far, so they are taken to be normal.
            normal = t.ppf((1 + coverage) / 2, freedom) * np.sqrt(np.mean(widened**2))
            half_width = max(half_width, normal)
        gain *= target.scale
        shares = {name: gain * share for name, share in blended.shares.items()}
        error = float(np.average(errors, weights=weights))
        return cls(shares, target.centre, -gain * middle, float(half_width), coverage, error)

    def values(self, scores: dict[str, Array]) -> Array:
        terms = (weight * scores[name][:, 0] for name, weight in self.weights.items())
        return np.asarray(self.mean + self.offset + sum(terms))
