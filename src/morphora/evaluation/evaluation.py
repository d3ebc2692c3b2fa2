"""The result of `evaluate`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from morphora.datasets.duplicates import Duplicates
from morphora.evaluation import summary
from morphora.evaluation.metrics import Estimate, Metrics, Predictions, gain
from morphora.evaluation.trial import Method, Trial
from morphora.learning.folds import Fold
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError
from morphora.runtime.provenance import plain, versions
from morphora.runtime.wording import Table

BASELINE = "pixel baseline"


@dataclass(frozen=True)
class Protocol:
    """The data and its folds, which all methods share. A given test set is the only fold."""

    trial: Trial
    folds: list[Fold]
    copies: Duplicates

    @property
    def has_test_set(self) -> bool:
        return len(self.folds) == 1

    @cached_property
    def tested(self) -> Array:
        """The indices of the tested images, in the order given."""
        return self.pooled([test for _, test in self.folds])

    @cached_property
    def fold_of(self) -> Array:
        """The fold of each tested image."""
        return self.pooled([np.full(len(test), k) for k, (_, test) in enumerate(self.folds)])

    @cached_property
    def overlap(self) -> Array:
        """True for the tested images that share a group, or a copy, with their training part."""
        units = self.trial.units
        return self.pooled([np.isin(units[test], units[train]) for train, test in self.folds])

    @cached_property
    def conflicts(self) -> list[Array]:
        """The sets of copies whose labels differ."""
        labels = self.trial.cohort.labels
        return [each for each in self.copies.sets() if (labels[each] != labels[each[0]]).any()]

    @cached_property
    def unlearned(self) -> list[Any]:
        """The classes that were tested by a model that had never seen them."""
        labels = self.trial.cohort.labels
        missing = [np.setdiff1d(labels[test], labels[train]) for train, test in self.folds]
        return list(np.unique(np.concatenate(missing)).tolist())

    def pooled(self, by_fold: list[Array]) -> Array:
        """Join values for the test parts, in the order of the images."""
        order = np.argsort(np.concatenate([test for _, test in self.folds]))
        return np.concatenate(by_fold)[order]

    def name(self, index: int) -> str:
        """Return an image's name, with its part where the two parts could share names."""
        name = self.trial.cohort.names[index]
        if not self.has_test_set:
            return name
        return f"{name} ({'test' if index >= self.tested[0] else 'training'})"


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
    answers: list[dict[str, Any]]
    null_scores: list[float]
    _models: dict[int, Any]

    @cached_property
    def predictions(self) -> Predictions:
        trial, tested = self.protocol.trial, self.protocol.tested
        truth = np.searchsorted(trial.classes, trial.cohort.labels[tested])
        predicted, scores = self._pooled("predicted"), self._pooled("scores")
        unlearned = np.flatnonzero(np.isin(trial.classes, self.protocol.unlearned)).tolist()
        return Predictions(truth, predicted, scores, trial.units[tested], tuple(unlearned))

    @property
    def has_probabilities(self) -> bool:
        """Whether the scores are probabilities."""
        return all(answer["has_probabilities"] for answer in self.answers)

    @cached_property
    def unfamiliar(self) -> Array:
        return self._pooled("unfamiliar")

    @cached_property
    def metrics(self) -> Metrics:
        return Metrics.of(self.predictions)

    @cached_property
    def per_group(self) -> Metrics | None:
        """The scores with one vote for each group (patient), if there are groups."""
        groups = self.protocol.trial.cohort.groups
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
            self._models[fold] = self.protocol.trial.fit(self.method, choice, train)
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

    def _pooled(self, key: str) -> Array:
        return self.protocol.pooled([answer[key] for answer in self.answers])


@dataclass(frozen=True)
class Evaluation:
    """The scores of one or more methods on the same folds. `evaluation[name]` is one method's."""

    protocol: Protocol
    outcomes: dict[str, Outcome]
    settings: dict[str, Any]
    notes: list[str]

    def __getitem__(self, method: str | None) -> Outcome:
        """Return the outcome of a method. None stands for the first."""
        if method is not None and method not in self.outcomes:
            raise InputError(f"No method is named {method!r}; expected one of {[*self.outcomes]}.")
        return self.outcomes[self.method if method is None else method]

    @property
    def method(self) -> str:
        """The name of the first method, whose scores are the headline."""
        return next(iter(self.outcomes))

    @property
    def classes(self) -> list[Any]:
        return list(self.protocol.trial.classes.tolist())

    @property
    def accuracy(self) -> float:
        return self[None].metrics.accuracy.value

    @property
    def balanced_accuracy(self) -> float:
        return self[None].metrics.balanced_accuracy.value

    @property
    def auc(self) -> float | None:
        auc = self[None].metrics.auc
        return None if auc is None else auc.value

    @cached_property
    def gains(self) -> dict[str, Estimate]:
        """Each method's lead in balanced accuracy over the pixel baseline."""
        if BASELINE not in self.outcomes or not len(self[BASELINE].predictions.learnable.truth):
            return {}
        return {
            name: gain(outcome.predictions, self[BASELINE].predictions)
            for name, outcome in self.outcomes.items()
            if name != BASELINE
        }

    def predictions(self, method: str | None = None) -> list[dict[str, Any]]:
        """Return a row for each tested image, as predicted by the model that had not seen it."""
        outcome, protocol, classes = self[method], self.protocol, self.classes
        cohort, found = protocol.trial.cohort, outcome.predictions
        kind = "probability" if outcome.has_probabilities else "score"
        columns = [f"{kind}_{label}" for label in classes]
        return [
            {
                "name": cohort.names[index],
                "label": classes[found.truth[row]],
                "predicted": classes[found.predicted[row]],
                **dict(zip(columns, found.scores[row].tolist(), strict=True)),
                "unfamiliar": bool(outcome.unfamiliar[row]),
                "fold": int(protocol.fold_of[row]),
                **({} if cohort.groups is None else {"group": cohort.groups[index].item()}),
                **({"overlap": bool(protocol.overlap[row])} if protocol.has_test_set else {}),
            }
            for row, index in enumerate(protocol.tested)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values: the first method's scores, then all of them under `methods`."""
        protocol, labels = self.protocol, self.protocol.trial.cohort.labels
        methods = {name: self._method_dict(name) for name in self.outcomes}
        return methods[self.method] | {
            "method": self.method,
            "classes": self.classes,
            "protocol": "test set" if protocol.has_test_set else "cross-validation",
            "overlap": int(protocol.overlap.sum()),
            "methods": methods,
            "copies": [[protocol.name(index) for index in each] for each in protocol.copies.sets()],
            "conflicts": [
                [{"name": protocol.name(index), "label": labels[index].item()} for index in each]
                for each in protocol.conflicts
            ],
            "predictions": self.predictions(),
            "summary": self.summary(),
            "settings": self.settings,
            "versions": versions(),
        }

    def summary(self) -> list[str]:
        """Say in plain sentences what was done and found."""
        return summary.sentences(self)

    def tables(self) -> dict[str, Table]:
        """Return the header and rows of each table of scores, as text, by title."""
        return summary.tables(self)

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _method_dict(self, name: str) -> dict[str, Any]:
        outcome, classes, lead = self[name], self.classes, self.gains.get(name)
        per_group, unseen = outcome.per_group, outcome.without_overlap
        return outcome.metrics.to_dict(classes) | {
            "per_group": per_group and per_group.to_dict(classes),
            "without_overlap": unseen and unseen.to_dict(classes),
            "gain_over_baseline": lead and {"value": lead.value, "interval": [lead.low, lead.high]},
            "p_value": outcome.p_value,
            "chosen": plain(outcome.chosen) if outcome.method.sweep else None,
        }
