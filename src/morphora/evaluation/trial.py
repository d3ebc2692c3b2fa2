"""Fit a method on one part of the data, and test it on another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from morphora.datasets.cohort import Cohort
from morphora.evaluation.baseline import for_images
from morphora.evaluation.metrics import balanced_accuracy
from morphora.learning.folds import Fold, folds
from morphora.numerics.arrays import Array

Sweep = Mapping[str, Sequence[Any]]

_INNER_FOLDS = 3


@dataclass(frozen=True)
class Method:
    """An unfitted classifier, and the values of its parameters to choose among."""

    model: Any
    sweep: Sweep

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(dict(self.sweep)))


@dataclass(frozen=True)
class Trial:
    """The data as every fold sees it. Nothing is learned from images outside a training part."""

    cohort: Cohort
    classes: Array
    units: Array
    random_state: int | None
    n_jobs: int | None

    def run(self, method: Method, fold: Fold) -> tuple[Any, dict[str, Any]]:
        """Return the fitted model, and its answers on the test part as a checkpoint holds them."""
        train, test = fold
        choice = self._choose(method, train)
        model = self.fit(method, choice, train)
        description = model.describe() if hasattr(model, "describe") else []
        return model, self._answers(model, test) | {"choice": choice, "description": description}

    def fit(self, method: Method, choice: int, train: Array) -> Any:
        """Fit one of the method's candidates. Its own folds keep groups and copies together."""
        labels = self.cohort.labels[train]
        if len(np.unique(labels)) == 1:
            return DummyClassifier().fit(train[:, None], labels)
        model = clone(method.model).set_params(**method.candidates[choice])
        if type(model).__module__.startswith("morphora.") and getattr(model, "n_jobs", 1) is None:
            model.set_params(n_jobs=self.n_jobs)
        if self.cohort.has_images:
            model = for_images(model)
        units = self.units[train]
        has_groups = len(np.unique(units)) < len(units) and has_fit_parameter(model, "groups")
        model.fit(self.cohort.take(train), labels, **({"groups": units} if has_groups else {}))
        return model

    def cross_validated(self, method: Method, indices: Array, n_splits: int) -> float:
        """Return the balanced accuracy of the pooled out-of-fold predictions on some images."""
        labels = self.cohort.labels[indices]
        predicted = np.empty_like(labels)
        for train, test in folds(labels, self.units[indices], n_splits, self.random_state):
            model = self.fit(method, self._choose(method, indices[train]), indices[train])
            predicted[test] = model.predict(self.cohort.take(indices[test]))
        return balanced_accuracy(labels, predicted)

    def relabelled(self, labels: Array) -> "Trial":
        return replace(self, cohort=replace(self.cohort, labels=labels))

    def _choose(self, method: Method, train: Array) -> int:
        """Return the index of the candidate that does best within the training part."""
        if len(method.candidates) == 1 or np.ptp(self.units[train]) == 0:
            return 0
        rivals = [Method(clone(method.model).set_params(**each), {}) for each in method.candidates]
        return int(np.argmax([self.cross_validated(each, train, _INNER_FOLDS) for each in rivals]))

    def _answers(self, model: Any, test: Array) -> dict[str, Any]:
        images = self.cohort.take(test)
        unfamiliar = np.zeros(len(test), dtype=bool)
        has_probabilities = hasattr(model, "predict_proba")
        if hasattr(model, "assess"):
            assessment = model.assess(images)
            labels, known = assessment.labels, assessment.probabilities
            unfamiliar = assessment.unfamiliar
        else:
            labels = np.asarray(model.predict(images))
            if has_probabilities:
                known = model.predict_proba(images)
            elif hasattr(model, "decision_function"):
                known = np.asarray(model.decision_function(images))
                known = np.column_stack([-known, known]) if known.ndim == 1 else known
            else:
                known = labels[:, None] == np.asarray(model.classes_)
        known = np.nan_to_num(np.asarray(known, dtype=np.float64), posinf=1e30, neginf=-1e30)
        # A class that the training part lacked ranks last.
        scores = np.full((len(test), len(self.classes)), min(0.0, known.min()))
        scores[:, np.searchsorted(self.classes, model.classes_)] = known
        return {
            "predicted": np.searchsorted(self.classes, labels),
            "scores": scores,
            "has_probabilities": has_probabilities,
            "unfamiliar": unfamiliar,
        }


def shuffled_labels(labels: Array, units: Array, rng: np.random.Generator) -> Array:
    """Relabel at random. Units of one class trade labels whole; the others shuffle within."""
    _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
    is_mixed = np.bincount(units, labels != labels[firsts][units]) > 0
    unit_labels = labels[firsts]
    unit_labels[~is_mixed] = rng.permutation(unit_labels[~is_mixed])
    within = np.empty_like(labels)
    within[np.argsort(units, kind="stable")] = labels[np.lexsort((rng.random(len(units)), units))]
    return np.where(is_mixed[units], within, unit_labels[units])
