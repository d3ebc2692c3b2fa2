"""How one method did on the samples that were held out from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from morphora.evaluation.held_out import Answer, Method, fit, pooled_predictions
from morphora.evaluation.metrics import Estimate, Metrics, Predictions, gain
from morphora.evaluation.protocol import Protocol
from morphora.numerics.arrays import Array

BASELINE = "pixel baseline"


@dataclass(frozen=True)
class Outcome:
    """How one method did.

    Attributes
    ----------
    answers
        What each fold's model said of its test part.
    null_scores
        The balanced accuracy after each relabelling.
    """

    protocol: Protocol
    method: Method
    answers: list[Answer]
    null_scores: list[float]
    _models: dict[int, Any]

    @cached_property
    def predictions(self) -> Predictions:
        return pooled_predictions(self.protocol, self.answers)

    @property
    def has_probabilities(self) -> bool:
        """Whether the scores are probabilities."""
        return all(answer["has_probabilities"] for answer in self.answers)

    @cached_property
    def unfamiliar(self) -> Array:
        return self.protocol.pooled([answer["unfamiliar"] for answer in self.answers])

    @cached_property
    def metrics(self) -> Metrics:
        return Metrics.of(self.predictions)

    @cached_property
    def per_group(self) -> Metrics | None:
        """The scores with one vote for each group (patient), if there are groups."""
        groups = self.protocol.data.groups
        if groups is None:
            return None
        return Metrics.of(self.predictions.by_group(groups[self.protocol.tested]))

    @cached_property
    def without_overlap(self) -> Metrics | None:
        """The scores on the test images that share nothing with training, if there are any."""
        overlap = self.protocol.overlap
        if not self.protocol.has_test_set or overlap.all():
            return None
        return Metrics.of(self.predictions[~overlap]) if overlap.any() else self.metrics

    @property
    def p_value(self) -> float | None:
        """The share of relabellings, the true one included, that did at least as well."""
        if not self.null_scores:
            return None
        found = self.metrics.balanced_accuracy.value
        as_good = sum(score >= found - 1e-12 for score in self.null_scores)
        return (1 + as_good) / (1 + len(self.null_scores))

    @property
    def chosen(self) -> list[dict[str, Any]]:
        """What the sweep chose in each fold."""
        return [self.method.candidates[answer["choice"]] for answer in self.answers]

    def model(self, fold: int = 0) -> Any:
        """Return a fold's fitted model. One that was not kept is fitted again."""
        if fold not in self._models:
            choice, train = self.answers[fold]["choice"], self.protocol.folds[fold][0]
            self._models[fold] = fit(self.method, choice, self.protocol, train)
        return self._models[fold]

    def worst_mistakes(self, count: int) -> Array:
        """Return positions among the tested images: the wrong answers given most firmly.

        Further mistakes in one group or set of copies, and those in a class that the model never
        saw, say little and come last.
        """
        found = self.predictions
        wrong = np.flatnonzero(found.predicted != found.truth)
        taken, due = (found.scores[wrong, each[wrong]] for each in (found.predicted, found.truth))
        wrong = wrong[np.argsort(due - taken, kind="stable")]
        is_repeat = np.ones(len(wrong), bool)
        is_repeat[np.unique(found.units[wrong], return_index=True)[1]] = False
        return wrong[np.lexsort((is_repeat, np.isin(found.truth[wrong], found.unlearned)))[:count]]


def gains(outcomes: dict[str, Outcome]) -> dict[str, Estimate]:
    """Return each method's lead in balanced accuracy over the pixel baseline."""
    if BASELINE not in outcomes or not len(outcomes[BASELINE].predictions.learnable.truth):
        return {}
    return {
        name: gain(outcome.predictions, outcomes[BASELINE].predictions)
        for name, outcome in outcomes.items()
        if name != BASELINE
    }
