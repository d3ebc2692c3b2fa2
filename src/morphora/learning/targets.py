"""What is to be learnt, in the one form that learners see: a row of numbers for each sample."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from morphora.numerics.arrays import Array


class Target(Protocol):
    @property
    def matrix(self) -> Array:
        """`(n, outputs)`: what the scores should be. Its entries are of the order of 1."""

    @property
    def codes(self) -> Array:
        """Each sample's stratum. Folds and draws are even over the strata."""

    def take(self, indices: Array) -> Self: ...

    def deciding(self, scores: Array) -> Array:
        """Return `(..., outputs)` scores less any part that cannot change an answer."""


@dataclass(frozen=True)
class Classes:
    """The sorted `labels`, and each sample's index into them. Scores aim at class indicators."""

    labels: Array
    codes: Array

    @property
    def matrix(self) -> Array:
        return np.asarray(np.eye(len(self.labels))[self.codes])

    def take(self, indices: Array) -> "Classes":
        return Classes(self.labels, self.codes[indices])

    def deciding(self, scores: Array) -> Array:
        return np.asarray(scores - scores.mean(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Values:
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

    def take(self, indices: Array) -> "Values":
        return Values(self.values[indices], self.centre, self.scale)

    def deciding(self, scores: Array) -> Array:
        return scores
