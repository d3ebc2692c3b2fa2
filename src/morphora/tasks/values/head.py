"""From scores to a value and its prediction interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morphora.features.explanation import Explanation, Reasons
from morphora.learning.intervals import Intervals
from morphora.learning.targets import Values
from morphora.messages.wording import listed, number
from morphora.numerics.arrays import Array
from morphora.tasks.head import Answers, Head, Scores

_COLUMNS = ("value", "low", "high", "unfamiliar")


@dataclass(frozen=True)
class Estimates(Answers):
    """For each subject: its value, and that value's interval."""

    values: Array
    low: Array
    high: Array

    def columns(self) -> dict[str, list[Any]]:
        columns = self.values, self.low, self.high, self.unfamiliar
        return {name: each.tolist() for name, each in zip(_COLUMNS, columns, strict=True)}


@dataclass(frozen=True)
class ValueHead(Head):
    intervals: Intervals

    @property
    def gains(self) -> dict[str, float]:
        return self.intervals.weights

    def assess(self, scores: Scores, unfamiliar: Array) -> Estimates:
        values = self.intervals.values(scores)
        return Estimates(values, *self.intervals.around(values), unfamiliar=unfamiliar)

    def contrast(self, scores: Scores) -> Array:
        return np.ones(1)

    def explanation(self, scores: Scores, reasons: Reasons, unfamiliar: bool) -> Explanation:
        found = self.assess(scores, np.array([unfamiliar]))
        value, low, high = (float(each[0]) for each in (found.values, found.low, found.high))
        margin = value - self.intervals.mean
        return Explanation.of_number(reasons, value, margin, unfamiliar, low=low, high=high)

    def as_in_training(self, y: Array) -> tuple[Array, Array]:
        weights = np.ones(len(y))
        return Values.of(y.astype(np.float64), weights).matrix, weights

    def describe(self) -> list[str]:
        fitted, ends = (
            self.intervals,
            np.unique(self.intervals.knots[:1] + self.intervals.knots[-1:]),
        )
        examples = listed(
            f"{number(low)} to {number(high)} for a prediction of {number(value)}"
            for value, low, high in zip(ends, *fitted.around(ends), strict=True)
        )
        said = [
            f"The mean error on held-out training subjects was {fitted.error:.3g}. Intervals are "
            f"meant to contain the true value for {fitted.coverage:.0%} of new subjects. Examples "
            f"are {examples}."
        ]
        sides = zip(("below", "above"), fitted.bounds, strict=True)
        if limits := [f"{side} {bound:g}" for side, bound in sides if bound is not None]:
            said.append(f"No value or interval goes {' or '.join(limits)}; `bounds` changes that.")
        return said
