"""The default regressor."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from morphora.datasets.arguments import Labelled
from morphora.estimators.arguments import check_share, checked_regression
from morphora.estimators.base import Evidence
from morphora.estimators.by_views import ViewEstimator
from morphora.features.explanation import Explanation
from morphora.features.table import VIEWS
from morphora.images.decoded import decoded_once
from morphora.images.image import ImageLike
from morphora.images.intensity import Intensity
from morphora.images.subject import Subject
from morphora.learning.intervals import Intervals
from morphora.learning.targets import Values
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Estimates:
    """For each subject: its value, that value's interval, and whether it is unfamiliar."""

    values: Array
    low: Array
    high: Array
    unfamiliar: Array


@dataclass(kw_only=True, eq=False, repr=False)
class AutoRegressor(RegressorMixin, ViewEstimator):
    """Predict a number from images, volumes or subjects, with the views of `AutoClassifier`.

    Parameters
    ----------
    coverage
        The share of new subjects, like those in training, whose interval should hold the truth.
        Intervals come from held-out errors, and all have one width.
    keep_examples
        Use the exact kernel, which holds each training subject's features.
    pretrained, intensity, resolution, n_jobs, random_state
        As in `AutoClassifier`.
    """

    _views = tuple(VIEWS)

    coverage: float = 0.95
    pretrained: str | None = None
    keep_examples: bool = False
    intensity: Intensity = "auto"
    resolution: int | None = None
    n_jobs: int | None = None
    random_state: int | None = 0

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from samples and their values. Groups and copies are held out together."""
        check_share("coverage", self.coverage)
        with self._training_samples(X) as samples:
            training = checked_regression(
                samples,
                y,
                sample_weight,
                groups,
                n_jobs=self.n_jobs,
                random_state=self.random_state,
            )
            blended, tested = self._learn(training)
        self.intervals_ = Intervals.fit(blended, cast(Values, tested.target), tested, self.coverage)
        return self

    def assess(self, X: Any) -> Estimates:
        """Return values, intervals and the `unfamiliar` flags, from one pass over `X`."""
        values, unfamiliar = self._judge(X, self._values)
        reach = self.intervals_.half_width
        return Estimates(values, values - reach, values + reach, unfamiliar)

    def predict(self, X: Any) -> Array:
        """Return each sample's value."""
        return self.assess(X).values

    def predict_interval(self, X: Any) -> tuple[Array, Array]:
        """Return the low and the high end of each sample's prediction interval."""
        found = self.assess(X)
        return found.low, found.high

    def explain(self, image: ImageLike | Subject, training: Labelled | None = None) -> Explanation:
        """Take apart how far one value lies from the training mean, in the target's unit.

        The weightiest examples are found among `training`, a `Dataset` or `(images, values)`.
        """
        check_is_fitted(self, "intervals_")
        with decoded_once(self._samples([image])) as [sample]:
            found, gains = self.assess([sample]), self.intervals_.weights
            reasons = self._view_reasons(sample, np.ones(1), gains, None, training)
        margin = float(found.values[0]) - self.intervals_.mean
        return Explanation(
            label=None,
            runner_up=None,
            classes=np.zeros(0),
            probabilities=np.zeros(0),
            unfamiliar=bool(found.unfamiliar[0]),
            margin=margin,
            contributions=reasons.parts | {"prior": margin - sum(reasons.parts.values())},
            matches=[],
            examples=self._with_checksums(reasons.examples),
            maps=reasons.maps,
            findings=reasons.findings,
            value=float(found.values[0]),
            low=float(found.low[0]),
            high=float(found.high[0]),
        )

    def describe(self) -> list[str]:
        """Say in sentences what the fit chose, how well it did and what the model holds."""
        check_is_fitted(self, "intervals_")
        fitted = self.intervals_
        return [
            *self._describe_views(fitted.weights, {}),
            f"Held-out training subjects were missed by {fitted.error:.3g} on average. Intervals "
            f"of ±{fitted.half_width:.3g} are meant to hold {fitted.coverage:.0%} of new ones.",
        ]

    def _values(self, evidence: Evidence) -> Array:
        return self.intervals_.values(evidence.scores)

    def _as_in_training(self, y: Array) -> tuple[Array, Array]:
        weights = np.ones(len(y))
        return Values.of(y.astype(np.float64), weights).matrix, weights
