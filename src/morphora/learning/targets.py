"""What is to be learnt, in the one form that learners see: a row of numbers for each sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from morphora.learning.hazards import RiskSets, cox_slopes
from morphora.learning.softmax import softmax_fits
from morphora.numerics.arrays import Array


class Target(Protocol):
    @property
    def matrix(self) -> Array:
        """`(n, outputs)`: what the scores should be. Its entries are of the order of 1."""

    @property
    def codes(self) -> Array:
        """Each sample's stratum. Folds and draws are even over the strata."""

    @property
    def class_codes(self) -> Array | None:
        """Each sample's class, if the outputs are classes and the highest score is the answer."""

    def take(self, indices: Array) -> Self: ...

    def linear_fits(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        """Minimise its own loss under each row of `(fits, n)` weights, where 0 leaves a sample out.

        Returns the `(fits, features, outputs)` slopes and the `(fits, outputs)` intercepts.
        """

    def deciding(self, scores: Array) -> Array:
        """Return `(..., outputs)` scores less any part that cannot change an answer."""


class FittedInTurn(ABC):
    """A target whose linear fits have no work in common."""

    @abstractmethod
    def take(self, indices: Array) -> "FittedInTurn": ...

    @abstractmethod
    def linear_fit(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        """Return the `(features, outputs)` slopes and the intercepts, for positive weights."""

    def linear_fits(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        fits = [
            self.take(rows).linear_fit(points[rows], own[rows], penalty)
            for own, rows in zip(weights, map(np.flatnonzero, weights), strict=True)
        ]
        slopes, intercepts = zip(*fits, strict=True)
        return np.stack(slopes), np.stack(intercepts)


@dataclass(frozen=True)
class Classes:
    """The sorted `labels`, and each sample's index into them. Scores aim at class indicators."""

    labels: Array
    codes: Array

    @property
    def matrix(self) -> Array:
        return np.asarray(np.eye(len(self.labels))[self.codes])

    @property
    def class_codes(self) -> Array:
        return self.codes

    def linear_fits(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        """Minimise the log-loss of a softmax. An absent class gets no chance."""
        return softmax_fits(points, self.matrix, weights, penalty)

    def take(self, indices: Array) -> "Classes":
        return Classes(self.labels, self.codes[indices])

    def deciding(self, scores: Array) -> Array:
        return np.asarray(scores - scores.mean(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Values(FittedInTurn):
    """A continuous target. Scores aim at `(values - centre) / scale`."""

    values: Array
    centre: float
    scale: float

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Values":
        centre = float(np.average(values, weights=weights))
        return cls(
            values, centre, float(np.average((values - centre) ** 2, weights=weights)) ** 0.5
        )

    @property
    def matrix(self) -> Array:
        return np.asarray((self.values[:, None] - self.centre) / self.scale)

    @property
    def codes(self) -> Array:
        return np.zeros(len(self.values), np.intp)

    @property
    def class_codes(self) -> None:
        return None

    def linear_fit(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        """Minimise the squared error."""
        from sklearn.linear_model import Ridge

        model: Any = Ridge(penalty).fit(points, self.matrix[:, 0], weights)
        return model.coef_[:, None], np.array([model.intercept_])

    def take(self, indices: Array) -> "Values":
        return Values(self.values[indices], self.centre, self.scale)

    def deciding(self, scores: Array) -> Array:
        return scores


@dataclass(frozen=True)
class Durations(FittedInTurn):
    """Times to an event, some of them censored.

    Scores aim at each sample's events less those expected by its time, scaled to a variance of 1.
    Least squares on those residuals is, for a weak signal, the first step of Cox's regression, and
    keeps the kernels' closed form for held-out scores. `slope` is how much a residual is expected
    to rise with the log of the hazard.
    """

    events: Array
    durations: Array
    residuals: Array
    slope: float

    @classmethod
    def of(cls, events: Array, durations: Array, weights: Array) -> "Durations":
        sets = RiskSets(events, durations, weights)
        # As in Peto's test, late times count less: they decide the order of few pairs.
        emphasis = np.append(1, sets.survival()[:-1])
        residuals = sets.residuals(emphasis)
        scale = float(np.average(residuals**2, weights=weights)) ** 0.5 or 1.0
        slope = float(emphasis @ sets.ended / weights.sum())
        return cls(events, durations, residuals / scale, slope / scale)

    @property
    def matrix(self) -> Array:
        return self.residuals[:, None]

    @property
    def codes(self) -> Array:
        return np.zeros(len(self.events), np.intp)

    @property
    def class_codes(self) -> None:
        return None

    def linear_fit(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        """Maximise Cox's partial likelihood."""
        sets = RiskSets(self.events, self.durations, weights)
        return self.slope * cox_slopes(points, sets, penalty)[:, None], np.zeros(1)

    def take(self, indices: Array) -> "Durations":
        rows = self.events[indices], self.durations[indices], self.residuals[indices]
        return Durations(*rows, self.slope)

    def deciding(self, scores: Array) -> Array:
        return scores
