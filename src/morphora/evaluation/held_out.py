"""The held-out loop: fit a method on each training part, and ask it about the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from morphora.evaluation.baseline import for_images
from morphora.evaluation.metrics import Predictions
from morphora.evaluation.protocol import Protocol
from morphora.learning.folds import Fold
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import spread

Sweep = Mapping[str, Sequence[Any]]
# What one fold's model said of its test part, as a checkpoint holds it.
Answer = dict[str, Any]

_INNER_FOLDS = 3


@dataclass(frozen=True)
class Method:
    """An unfitted classifier, and the values of its parameters to choose among."""

    model: Any
    sweep: Sweep
    n_jobs: int | None

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(dict(self.sweep)))

    def candidate(self, choice: int) -> Any:
        return clone(self.model).set_params(**self.candidates[choice])


def held_out(
    method: Method, protocol: Protocol, start: int = 0, keep: bool = False, label: str | None = None
) -> Iterator[tuple[Any, Answer]]:
    """Yield each fold's answer from `start` on, with its fitted model if that is to be kept."""
    run = partial(_run_fold, method, protocol, keep)
    return spread(run, protocol.folds[start:], method.n_jobs, label)


def pooled_predictions(protocol: Protocol, answers: list[Answer]) -> Predictions:
    """Join the folds' answers, in the order of the samples."""
    classes, tested = protocol.classes, protocol.tested
    truth = np.searchsorted(classes, protocol.data.y[tested])
    predicted, scores = (protocol.pooled([a[k] for a in answers]) for k in ("predicted", "scores"))
    unlearned = np.flatnonzero(np.isin(classes, protocol.unlearned)).tolist()
    return Predictions(truth, predicted, scores, protocol.units[tested], tuple(unlearned))


def merit(method: Method, protocol: Protocol) -> float:
    """Return the one score by which sweeps choose and relabellings are compared."""
    answers = [answer for _, answer in held_out(method, protocol)]
    return pooled_predictions(protocol, answers).merit


def fit(method: Method, choice: int, protocol: Protocol, train: Array) -> Any:
    """Fit one of the method's candidates. Its own folds keep groups and duplicates together."""
    data, units = protocol.data[train], protocol.units[train]
    if len(np.unique(data.y)) == 1:
        return DummyClassifier().fit(train[:, None], data.y)
    model = method.candidate(choice)
    if type(model).__module__.startswith("morphora.") and getattr(model, "n_jobs", 1) is None:
        model.set_params(n_jobs=method.n_jobs)
    if data.has_images:
        model = for_images(model)
    has_groups = len(np.unique(units)) < len(units) and has_fit_parameter(model, "groups")
    model.fit(data.images, data.y, **({"groups": units} if has_groups else {}))
    return model


def _run_fold(method: Method, protocol: Protocol, keep: bool, fold: Fold) -> tuple[Any, Answer]:
    train, test = fold
    choice = _choose(method, protocol, train)
    model = fit(method, choice, protocol, train)
    answer = _answer(model, protocol.data[test].images, protocol.classes)
    description = model.describe() if hasattr(model, "describe") else []
    return model if keep else None, answer | {"choice": choice, "description": description}


def _choose(method: Method, protocol: Protocol, train: Array) -> int:
    """Return the index of the candidate that does best within the training part."""
    count = len(method.candidates)
    if count == 1 or np.ptp(protocol.units[train]) == 0:
        return 0
    inner = protocol.within(train, _INNER_FOLDS)
    rivals = (replace(method, model=method.candidate(each), sweep={}) for each in range(count))
    return int(np.argmax([merit(rival, inner) for rival in rivals]))


def _answer(model: Any, images: Any, classes: Array) -> Answer:
    unfamiliar = np.zeros(len(images), dtype=bool)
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
    scores = np.full((len(images), len(classes)), min(0.0, known.min()))
    scores[:, np.searchsorted(classes, model.classes_)] = known
    return {
        "predicted": np.searchsorted(classes, labels),
        "scores": scores,
        "has_probabilities": has_probabilities,
        "unfamiliar": unfamiliar,
    }
