"""The contract of a task. Estimators and `evaluate` ask it, and never test which one it is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.dataset import Dataset
from morphora.datasets.events import are_records
from morphora.learning.blend import Blend
from morphora.learning.targets import Target
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.wording import Table
from morphora.numerics.arrays import Array
from morphora.scores.metrics import Metrics
from morphora.scores.predictions import Predictions
from morphora.tasks.head import Head

# What one fold's model said of its test part, as a checkpoint holds it. It has at least
# `predicted`, with one entry for each sample, and `scores`, with one row for each.
Answer = dict[str, Any]

FOREST = {"n_estimators": 50, "min_samples_leaf": 2, "random_state": 0}


def refuse_records(y: Any) -> None:
    """Keep a task that knows nothing of censoring from taking a censored time for an event."""
    if isinstance(y, np.ndarray) and are_records(y):
        raise InputError(
            "The targets are durations with events, but a classifier or a regressor needs one "
            "label or value for each sample. Use AutoSurvival, or --duration with --event."
        )


@dataclass(frozen=True)
class Wording:
    """How messages and reports speak of a task."""

    models: str
    varied_truth: str
    sureness: str
    mistakes: str
    worst_mistakes: str
    scores_hint: str
    table_model: str = "the mean of a linear model and a random forest"


class Task(ABC):
    """What is predicted: its target and loss, its head, and its scores.

    A task is a frozen dataclass of the user's settings, each of which has a default.
    """

    wording: ClassVar[Wording]

    # Fitting

    @abstractmethod
    def checked(self, y: ArrayLike, count: int) -> Array:
        """Return the truth that `fit` was given as an array, with one entry for each sample."""

    @abstractmethod
    def target(self, y: Array, weights: Array) -> tuple[Target, Array]:
        """Return what the learners aim at, which knows its loss, and the samples' final weights."""

    @abstractmethod
    def head(self, blended: Blend, tested: Training, training: Training) -> Head:
        """Fit the head to the blended scores of `tested`, the held-out part of `training`."""

    # The truth of a data set

    @abstractmethod
    def is_for(self, model: Any) -> bool:
        """Tell whether an unfitted scikit-learn model solves this task."""

    def set_by(self, models: list[Any]) -> "Task":
        """Return the task with those settings of the models by which all are to be scored."""
        return self

    @abstractmethod
    def selected(self, data: Dataset) -> Dataset:
        """Check that the data suit the task, and return them with only its truth as `y`."""

    @abstractmethod
    def with_truth(self, data: Dataset, y: Array) -> Dataset: ...

    def classes(self, y: Array) -> Array:
        """Return the sorted classes, if the truth has any."""
        return np.array([])

    @abstractmethod
    def strata(self, y: Array, n_splits: int) -> Array:
        """Return integers over which the folds are to be even."""

    def for_splitter(self, y: Array) -> Array:
        """Return the truth in a form that scikit-learn's splitters take."""
        return y

    @abstractmethod
    def shuffled(self, y: Array, units: Array, rng: np.random.Generator) -> Array:
        """Return the truth as it might be if it had nothing to do with the samples."""

    @abstractmethod
    def as_numbers(self, y: Array) -> Array:
        """Return `(n, k)` numbers whose means tell how the truth differs between sites."""

    @abstractmethod
    def site_difference(self, y: Array, column: int, means: dict[str, float]) -> str:
        """Say how one of those columns differs between sites, to follow "the site goes with"."""

    # Baselines

    @abstractmethod
    def constant_model(self) -> Any:
        """Return a model for a training part whose truth does not vary."""

    @abstractmethod
    def kernel_model(self, gamma: float) -> Any:
        """Return a model for rows of pixels, with a Gaussian kernel."""

    @abstractmethod
    def table_model(self) -> Any:
        """Return a model for a few standardised columns."""

    # Scores

    @abstractmethod
    def answer(self, assessed: Any, classes: Array) -> Answer:
        """Take the answer from what the `assess` of one of our estimators returned."""

    @abstractmethod
    def ask(self, model: Any, samples: Any, classes: Array) -> Answer:
        """Take the answer from any other fitted model, by scikit-learn's methods."""

    @abstractmethod
    def predictions(
        self, pooled: Predictions, answers: list[Answer], classes: Array, unlearned: list[Any]
    ) -> Predictions:
        """Give the pooled answers of all folds the type that scores them."""

    @abstractmethod
    def findings(self, metrics: Metrics, method: str, tested: str) -> list[str]:
        """Say how a method did. `method` starts a sentence, and `tested` counts the samples."""

    def doubts(self, metrics: Metrics) -> list[str]:
        """Say where the model fell short of what it promised. These lead a report."""
        return []

    def question(self, data: Dataset, predictions: Any) -> str:
        """Say what the model was asked to do, to follow "to", as in "predict age"."""
        return f"predict {data.target_column or 'the outcome'}"

    def statistics(self, predictions: Any) -> list[str]:
        """Say for a paper's methods how the scores of this task are defined."""
        return []

    def cautions(self, predictions: Any) -> list[str]:
        """Say which scores are missing or incomplete, and why."""
        return []

    def tables(self, predictions: Any, noun: str) -> dict[str, Table]:
        """Return the tables that only this task has, by title."""
        return {}

    def json_names(self, classes: Array) -> dict[str, str]:
        """Return the columns of predictions whose keys differ in JSON, with those keys."""
        return {}
