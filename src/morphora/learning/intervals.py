"""From scores to values with prediction intervals, by a fit to scores of held-out samples."""

from dataclasses import dataclass

import numpy as np

from morphora.learning.blend import Blend
from morphora.learning.targets import Values
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED

Bounds = tuple[float | None, float | None]

# Blended ridge scores are shrunk toward the mean, but never to less than half their due.
_MOST_GAIN = 2.0
# An error is at most doubled for the pull of its own sample on the line.
_MOST_LEVERAGE = 0.5
# The size of the errors is estimated at the mean prediction of each of these parts of the range.
_PARTS = (0, 0.2, 0.5, 0.8, 1)
# The penalty on each step in the log of that size, so that few errors leave it even.
_STEP_PENALTY = 1.0
# The two sides are drawn together as if so many more errors had been as large on both.
_EVEN_ERRORS = 8.0
# The sizes, and their split between the two sides, take about so many degrees of freedom.
_SHAPE_FREEDOM = 5


@dataclass(frozen=True)
class Intervals:
    """`value = mean + Σₛ weights[s] · scores[s] + offset`, held within `bounds`.

    Attributes
    ----------
    knots, sizes
        Some values, and the usual error of a prediction of each. See `_sizes_at`.
    below, above
        How many times that size an interval reaches each way, to hold a share `coverage`.
    bounds
        The least and the greatest value that there can be; None where there is no such limit.
    error
        The held-out mean absolute error.
    """

    weights: dict[str, float]
    mean: float
    offset: float
    knots: tuple[float, ...]
    sizes: tuple[float, ...]
    below: float
    above: float
    bounds: Bounds
    coverage: float
    error: float

    @classmethod
    def fit(
        cls, blended: Blend, target: Values, training: Training, coverage: float, bounds: Bounds
    ) -> "Intervals":
        """Fit a line to the held-out scores, and take the conformal quantile of its errors.

        Each error is first divided by the size that is usual for its prediction and its sign, so
        that intervals hold for small and large values alike (Lei et al. 2018, section 5.2).
        """
        scores, truth, weights = blended.held_out[:, 0], target.matrix[:, 0], training.weights
        middle = float(np.average(scores, weights=weights))
        spread = weights @ (scores - middle) ** 2 + training.recipe.blend_penalty
        gain = float(np.clip(weights @ ((scores - middle) * truth) / spread, 1e-3, _MOST_GAIN))
        gain *= target.scale
        values = _within(target.centre + gain * (scores - middle), bounds)
        misses, count = target.values - values, len(np.unique(training.groups))
        # The line leans toward the extreme samples. These are its errors had it not seen each one.
        leverages = weights * (1 / weights.sum() + (scores - middle) ** 2 / spread)
        errors = misses / (1 - np.minimum(leverages, _MOST_LEVERAGE))
        # Errors of one group count as one.
        say = weights * count / weights.sum()
        knots = _knots(values, training.subjects)
        sizes = _error_sizes(values, np.abs(errors) + 1e-12 * target.scale, say, knots)
        scaled = errors / _sizes_at(values, knots, sizes)
        below, above = _sides(scaled, say)
        reach = _conformal(np.maximum(-scaled / below, scaled / above), weights, count, coverage)
        return cls(
            {name: gain * share for name, share in blended.shares.items()},
            target.centre,
            -gain * middle,
            tuple(knots.tolist()),
            tuple(sizes.tolist()),
            reach * below,
            reach * above,
            bounds,
            coverage,
            float(np.average(np.abs(misses), weights=weights)),
        )

    def values(self, scores: dict[str, Array]) -> Array:
        terms = (weight * scores[name][:, 0] for name, weight in self.weights.items())
        return _within(np.asarray(self.mean + self.offset + sum(terms)), self.bounds)

    def around(self, values: Array) -> tuple[Array, Array]:
        """Return the low and the high end of the interval of each predicted value."""
        sizes = _sizes_at(values, np.array(self.knots), np.array(self.sizes))
        low, high = values - self.below * sizes, values + self.above * sizes
        return _within(low, self.bounds), _within(high, self.bounds)


def _within(values: Array, bounds: Bounds) -> Array:
    low, high = bounds
    return values.clip(-np.inf if low is None else low, np.inf if high is None else high)


def _sizes_at(values: Array, knots: Array, sizes: Array) -> Array:
    """Interpolate. Beyond an end, sizes go on rising if they rose from the middle to that end."""
    found = np.interp(values, knots, sizes)
    if len(knots) > 1:
        middle = np.median(knots)
        for end in (0, -1):
            rise = max(sizes[end] - np.interp(middle, knots, sizes), 0)
            found += rise * np.maximum((values - knots[end]) / (knots[end] - middle), 0)
    return np.asarray(found)


def _knots(values: Array, people: Array) -> Array:
    """Return the mean of each part of the range in which enough people hide each other."""
    parts = np.split(np.argsort(values), (np.array(_PARTS[1:-1]) * len(values)).astype(int))
    means = [values[own].mean() for own in parts if len(np.unique(people[own])) >= LEAST_AVERAGED]
    return np.unique(means or [values.mean()])


def _error_sizes(values: Array, errors: Array, say: Array, knots: Array) -> Array:
    """Fit the scale of Laplace's distribution at some knots, with a prior that it is even."""
    from scipy.optimize import minimize

    usual = np.average(errors, weights=say)

    def loss(logs: Array) -> float:
        sizes = _sizes_at(values, knots, usual * np.exp(logs))
        unevenness = _STEP_PENALTY * np.sum(np.sqrt(np.diff(logs) ** 2 + 0.01))
        return float(say @ (np.log(sizes / usual) + errors / sizes) + unevenness)

    limits = [(-5.0, 5.0)] * len(knots)
    return np.asarray(usual * np.exp(minimize(loss, np.zeros(len(knots)), bounds=limits).x))


def _sides(errors: Array, say: Array) -> tuple[float, float]:
    """Return how far errors reach below and above: a root mean square, drawn toward that of all."""
    usual, prior = np.average(errors**2, weights=say) + 1e-12, _EVEN_ERRORS
    below, above = (
        float((say @ np.maximum(own, 0) ** 2 + prior * usual) / (say.sum() / 2 + prior)) ** 0.5
        for own in (-errors, errors)
    )
    return below, above


def _conformal(errors: Array, weights: Array, count: int, coverage: float) -> float:
    """Return the size that a new error stays within, from those of `count` independent units."""
    from scipy.stats import t

    # The line and the sizes have seen the errors. With few units the prior holds the sizes even.
    freedom = max(count - 2 - _SHAPE_FREEDOM * count / (count + 10), 1)
    widened, level = errors * np.sqrt(count / freedom), coverage * (count + 1) / count
    reach = np.quantile(widened, min(level, 1), method="inverted_cdf", weights=weights)
    if level > 1:  # Too few errors reach that far, so they are taken to be normal.
        reach = max(reach, t.ppf((1 + coverage) / 2, freedom) * np.sqrt(np.mean(widened**2)))
    return float(reach)
