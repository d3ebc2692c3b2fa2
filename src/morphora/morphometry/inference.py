"""The statistics of a comparison. Nothing here knows whether places are pixels or vertices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy import stats

from morphora.morphometry.question import Question
from morphora.morphometry.resampling import Correction, Family, Flips
from morphora.numerics.arrays import Array

Key = TypeVar("Key")
Classes = tuple[Any, ...]


@dataclass(frozen=True)
class Mean:
    """The mean over the subjects of one class, not adjusted, with its confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Size:
    """The effect on the log of one size.

    Attributes
    ----------
    interval
        The confidence interval of `change`, at the level 1 - alpha, for this size alone.
    means
        For the reference and then the other class, or for all subjects under a target: the mean
        size. Over time it is the mean rate of change, as a fraction for one unit of time.
    """

    effect: float
    p_value: float
    interval: tuple[float, float]
    means: tuple[Mean, ...]

    @property
    def change(self) -> float:
        """The effect as a fraction."""
        return float(np.expm1(self.effect))

    @classmethod
    def of(cls, logs: Array, question: Question, classes: Classes) -> Self:
        """Estimate the effect on one log size of each image. Its p-value is not corrected."""
        design = question.designs[classes]
        rows = design.mixing @ (logs - logs.mean())
        projections = design.basis.T @ rows
        effect = float(projections[0] / design.norm)
        error = np.sqrt(design.weights @ np.square(rows - design.basis @ projections)) / design.norm
        p_value = 2 * stats.t.sf(abs(effect) / max(error, 1e-9), design.freedom)
        reach = error * stats.t.isf(question.alpha / 2, design.freedom)
        low, high = np.expm1(np.minimum([effect - reach, effect + reach], 50)).tolist()
        members = [question.labels == label for label in classes] or [np.ones(len(logs), bool)]
        means = tuple(_mean(logs, question, classes, each) for each in members)
        return cls(effect, float(p_value), (low, high), means)


@dataclass(frozen=True)
class Tests:
    """Every test of a question. One set of sign flips serves them all, to correct them as one.

    `maps` and `vectors` hold the tests of each pair of classes, or of the target. `wholes` has
    one test each, of the whole shape, if that was asked for.
    """

    question: Question
    flips: Flips
    maps: dict[Classes, Family]
    vectors: dict[Classes, Family]
    wholes: dict[Classes, Family]
    correction: Correction

    @classmethod
    def run(
        cls,
        question: Question,
        values: Array,
        neighbours: Array | None,
        vectors: Array,
        n_jobs: int | None = None,
        whole: Array | None = None,
    ) -> Self:
        """Test a map `(images, places)` and vectors `(images, points, d)`.

        `neighbours` lists the places beside each place, as `enhance_clusters` takes them. Without
        them each place stands alone. `whole` is `(images, k)`, and is tested as one vector.
        """
        flips = Flips.draw(question.permutations, question.units.max() + 1, question.random_state)

        def test(measured: Array, beside: Array | None = None) -> dict[Classes, Family]:
            return {
                classes: Family.test(measured, design, flips, beside, n_jobs)
                for classes, design in question.designs.items()
            }

        wholes = {} if whole is None else test(whole[:, None])
        kinds = test(values[..., None], neighbours), test(vectors), wholes
        correction = Correction.over(*(list(kind.values()) for kind in kinds if kind))
        return cls(question, flips, *kinds, correction)

    def map_p_values(self, classes: Classes, scores: Array) -> Array:
        """Return the corrected p-values of a map's scores, which may have been interpolated."""
        return self._possible(classes, self.maps, self.correction.p_values(scores, 0))

    def vector_p_values(self, classes: Classes) -> Array:
        p_values = self.correction.p_values(self.vectors[classes].scores, 1)
        return self._possible(classes, self.vectors, p_values)

    def whole_p_value(self, classes: Classes) -> float:
        p_values = self.correction.p_values(self.wholes[classes].scores, 2)
        return float(self._possible(classes, self.wholes, p_values)[0])

    def sizes(self, logs: Mapping[Key, Array]) -> dict[Classes, dict[Key, Size]]:
        """Test some log sizes, corrected together. Each must also pass its own t-test."""
        designs = self.question.designs
        results: dict[Classes, dict[Key, Size]] = {classes: {} for classes in designs}
        if not logs:
            return results
        values = np.column_stack(list(logs.values()))
        values -= values.mean(axis=0)
        tests = {k: Family.test(values[..., None], each, self.flips) for k, each in designs.items()}
        correction = Correction.over(list(tests.values()))
        for classes, family in tests.items():
            flipped = self._possible(classes, tests, correction.p_values(family.scores))
            for key, p_value in zip(logs, flipped.tolist(), strict=True):
                size = Size.of(logs[key], self.question, classes)
                results[classes][key] = replace(size, p_value=max(size.p_value, p_value))
        return results

    def _possible(self, classes: Classes, kind: Mapping[Classes, Family], p_values: Array) -> Array:
        """Raise p-values to what the flips can show, and to the t-test of the strongest place.

        Measurements that all vary together cannot show how a small class's spread differs from the
        other's, and flipping alone then finds too much.
        """
        design, strongest = self.question.designs[classes], kind[classes].t_values
        alone = 2 * stats.t.sf(np.linalg.norm(strongest, axis=1).max(), design.freedom)
        return p_values.clip(max(1 / design.ways, alone))


def _mean(logs: Array, question: Question, classes: Classes, members: Array) -> Mean:
    """Average some images' sizes, or their subjects' rates, so that each subject counts once."""
    if question.rate:
        mixing = question.designs[classes].mixing
        values = np.expm1(mixing @ (logs - logs.mean()))[abs(mixing) @ members > 0]
    else:
        units = np.unique(question.units[members], return_inverse=True)[1]
        values = np.bincount(units, np.exp(logs[members])) / np.bincount(units)
    spare, mean = max(len(values) - 1, 1), values.mean()
    reach = stats.t.isf(question.alpha / 2, spare) * values.std() / np.sqrt(spare)
    return Mean(float(mean), float(mean - reach), float(mean + reach))
