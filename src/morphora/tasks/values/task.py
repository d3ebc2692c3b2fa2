"""Regression as a task."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import column_or_1d

from morphora.datasets.arguments import one_each
from morphora.datasets.dataset import Dataset
from morphora.learning.blend import Blend
from morphora.learning.intervals import Bounds, Intervals
from morphora.learning.targets import Values
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.wording import Table, counted, number, percent
from morphora.numerics.arrays import Array
from morphora.scores.metrics import SCORES, Metrics
from morphora.scores.predictions import Predictions
from morphora.scores.values import ValuePredictions
from morphora.tasks.settings import check_share
from morphora.tasks.shuffling import shuffled_values
from morphora.tasks.task import FOREST, Answer, Task, Wording, refuse_records
from morphora.tasks.values.head import Estimates, ValueHead

# Folds are stratified by at most this many quantiles.
_QUANTILES = 10
# Values are taken for shares or percentages if none passes one of these, and some come near it.
_WHOLES, _NEAR = (1.0, 100.0), 3


@dataclass(frozen=True)
class Regression(Task):
    """Predict a number, with an interval that holds the truth for a share `coverage` of samples."""

    coverage: float = 0.95
    bounds: Any = "auto"

    wording = Wording(
        models="regressors",
        varied_truth="values that differ",
        sureness="Predicted range",
        mistakes="Largest errors",
        worst_mistakes="The predictions that were furthest from the truth",
        scores_hint=(
            "R² is the fraction of the variance of the true values that the predictions explain. "
            "Chance is the score of predicting the same value for all."
        ),
    )

    def checked(self, y: ArrayLike, count: int) -> Array:
        refuse_records(y)
        check_share("coverage", self.coverage)
        try:
            numbers = column_or_1d(y, dtype=np.float64, warn=True)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Expected one number for each sample; for labels, use AutoClassifier. {error}"
            ) from error
        if not np.isfinite(numbers).all():
            raise InputError(
                f"The value of sample {np.isfinite(numbers).argmin()} is NaN or infinity; expected "
                "a number for each. Leave out the samples whose value is unknown."
            )
        return one_each(numbers, count, "Values")

    def target(self, y: Array, weights: Array) -> tuple[Values, Array]:
        if np.ptp(y) == 0:
            raise InputError(
                f"The only value is {y[0]:g}, for {counted(len(y), 'sample')}; expected values "
                "that differ."
            )
        low, high = self._bounds(y)
        if (low is not None and y.min() < low) or (high is not None and y.max() > high):
            raise InputError(
                f"The values range from {y.min():g} to {y.max():g}; expected them to lie within "
                f"bounds={self.bounds!r}. Fix the values, or widen the bounds."
            )
        return Values.of(y, weights), weights

    def head(self, blended: Blend, tested: Training, training: Training) -> ValueHead:
        bounds = self._bounds(cast(Values, training.target).values)
        target = cast(Values, tested.target)
        return ValueHead(Intervals.fit(blended, target, tested, self.coverage, bounds))

    def _bounds(self, y: Array) -> Bounds:
        """Return the user's bounds, or else those that the values keep to and come near."""
        if isinstance(self.bounds, str) and self.bounds == "auto":
            wholes = [top for top in _WHOLES if y.max() <= top and (y > 0.9 * top).sum() >= _NEAR]
            return (0.0, min(wholes, default=None)) if y.min() >= 0 else (None, None)
        try:
            given = (None, None) if self.bounds is None else self.bounds
            low, high = (None if end is None or np.isinf(end) else float(end) for end in given)
        except (TypeError, ValueError):
            raise InputError(
                f"bounds={self.bounds!r} is not valid; expected 'auto', None, or the least and "
                "the greatest possible value, such as (0, 30) or (0, None)."
            ) from None
        return low, high

    def is_for(self, model: Any) -> bool:
        return isinstance(model, BaseEstimator) and bool(is_regressor(model))

    def selected(self, data: Dataset) -> Dataset:
        refuse_records(data.y)
        if data.y.dtype.kind not in "biuf" or not np.isfinite(data.y).all():
            raise InputError(
                f"The labels include {data.y[0].item()!r}, but a regressor needs numbers. Name "
                "the column of numbers with target=, or use a classifier."
            )
        return self.with_truth(data, data.y.astype(float))

    def with_truth(self, data: Dataset, y: Array) -> Dataset:
        return replace(data, labels=None, targets=y)

    def strata(self, y: Array, n_splits: int) -> Array:
        count = np.clip(len(y) // max(n_splits, 1), 1, _QUANTILES)
        return np.asarray(np.searchsorted(np.sort(y), y) * count // len(y))

    def shuffled(self, y: Array, units: Array, rng: np.random.Generator) -> Array:
        return shuffled_values(y, units, rng)

    def as_numbers(self, y: Array) -> Array:
        return y[:, None]

    def site_difference(self, y: Array, column: int, means: dict[str, float]) -> str:
        values = " and ".join(f"{number(mean)} at {site}" for site, mean in means.items())
        return f"the target: its mean is {values}"

    def constant_model(self) -> Any:
        from sklearn.dummy import DummyRegressor

        return DummyRegressor()

    def kernel_model(self, gamma: float) -> Any:
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVR

        return TransformedTargetRegressor(SVR(C=10, gamma=gamma), transformer=StandardScaler())

    def table_model(self) -> Any:
        from sklearn.ensemble import RandomForestRegressor, VotingRegressor
        from sklearn.linear_model import RidgeCV

        linear, forest = RidgeCV(np.logspace(-2, 3, 6)), RandomForestRegressor(**FOREST)
        return VotingRegressor([("linear", linear), ("forest", forest)])

    def answer(self, assessed: Estimates, classes: Array) -> Answer:
        ends = np.column_stack([assessed.low, assessed.high])
        return {"predicted": np.asarray(assessed.values, float), "scores": ends}

    def ask(self, model: Any, samples: Any, classes: Array) -> Answer:
        values = np.ravel(model.predict(samples)).astype(float)
        if not np.isfinite(values).all():
            raise InputError(f"{type(model).__name__} predicted NaN or infinity; expected numbers.")
        ends = model.predict_interval(samples) if hasattr(model, "predict_interval") else []
        return {"predicted": values, "scores": np.reshape(ends, (len(ends), len(samples))).T}

    def predictions(
        self, pooled: Predictions, answers: list[Answer], classes: Array, unlearned: list[Any]
    ) -> ValuePredictions:
        return ValuePredictions(**vars(pooled))

    def statistics(self, predictions: ValuePredictions) -> list[str]:
        return [
            "Predictions were scored by the mean absolute error, the root mean square error and "
            "R², and agreement by Bland and Altman's 95% limits."
        ]

    def findings(self, metrics: Metrics, method: str, tested: str) -> list[str]:
        details = metrics.predictions.details()
        low, high = map(number, details["limits_of_agreement"])
        said = [
            f"{method} predicted {tested} with {metrics.against_chance('mae')}.",
            f"Its R² is {SCORES['r2'].ranged(metrics.r2)}. The bias (predicted minus true) is "
            f"{number(details['bias'])}, with 95% limits of agreement of {low} to {high}.",
        ]
        if len(parts := cast(ValuePredictions, metrics.predictions).along("truth")) > 1:
            first, last = (SCORES["mae"].changed(parts[end].bias) for end in (0, -1))
            said.append(
                f"That bias is {first} for the lowest true values, up to {number(parts[0].high)}, "
                f"and {last} for the highest, from {number(parts[-1].low)}."
            )
        if metrics.coverage:
            width = number(float(np.ptp(metrics.predictions.scores, axis=1).mean()))
            said.append(
                f"The prediction intervals, on average {width} wide, contained "
                f"{SCORES['coverage'].ranged(metrics.coverage)} of the true values."
            )
        return said

    def tables(self, predictions: ValuePredictions, noun: str) -> dict[str, Table]:
        def table(by: str, title: str) -> Table:
            parts = predictions.along(by)
            header = [title, f"{noun.title()}s", "Predicted − true", SCORES["mae"].title]
            header += [SCORES["coverage"].title] * bool(predictions.scores.size)
            rows = [
                [
                    " to ".join(dict.fromkeys(map(number, (each.low, each.high)))),
                    f"{each.count:,}",
                    SCORES["mae"].changed(each.bias),
                    number(each.mae),
                    percent(each.coverage),
                ][: len(header)]
                for each in parts
            ]
            return header, rows * (len(parts) > 1)

        return {
            "Bias by true value": table("truth", "True value"),
            "Bias by predicted value": table("predicted", "Predicted value"),
        }
