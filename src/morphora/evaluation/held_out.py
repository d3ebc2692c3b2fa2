"""The held-out loop: fit a method on each training part, and ask it about the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from morphora.datasets.dataset import Dataset
from morphora.datasets.noted import Noted
from morphora.estimators.base import Estimator
from morphora.estimators.images import ImageEstimator
from morphora.evaluation.baselines import PixelBaseline, for_images
from morphora.evaluation.protocol import Protocol
from morphora.learning.folds import Fold
from morphora.messages.notes import Note, warn
from morphora.numerics.arrays import Array
from morphora.scores.predictions import Predictions
from morphora.tasks.task import Answer
from morphora.workers.parallel import spread

Sweep = Mapping[str, Sequence[Any]]

_INNER_FOLDS = 3


@dataclass(frozen=True)
class Method:
    """An unfitted model, and the values of its parameters to choose among.

    A baseline may have `rows` of its own, one for each sample, which it sees in their place. A
    model with a segmenter takes its training part from `outlined`, which still has the masks.
    """

    model: Any
    sweep: Sweep
    n_jobs: int | None
    is_baseline: bool = False
    rows: Array | None = None
    outlined: Dataset | None = None

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(dict(self.sweep)))

    def candidate(self, choice: int) -> Any:
        return clone(self.model).set_params(**self.candidates[choice])

    def samples(self, protocol: Protocol, indices: Array) -> Any:
        if self.rows is not None:
            return self.rows[indices]
        is_ours = isinstance(self.model, ImageEstimator | PixelBaseline)
        data = protocol.shared if is_ours and protocol.shared is not None else protocol.data
        return data[indices].images


def held_out(
    method: Method, protocol: Protocol, start: int = 0, keep: bool = False, label: str | None = None
) -> Iterator[tuple[Any, Answer]]:
    """Yield each fold's answer from `start` on, with its fitted model if that is to be kept."""
    run = partial(_run_fold, method, protocol, keep)
    return spread(run, protocol.folds[start:], method.n_jobs, label)


def pooled_predictions(protocol: Protocol, answers: list[Answer]) -> Predictions:
    """Join the folds' answers, in the order of the samples."""
    truth, units = protocol.data.y[protocol.tested], protocol.units[protocol.tested]
    predicted, scores = (protocol.pooled([a[k] for a in answers]) for k in ("predicted", "scores"))
    pooled = Predictions(truth, predicted, scores, units, protocol.fold_of)
    return protocol.task.predictions(pooled, answers, protocol.classes, protocol.unlearned)


def merit(method: Method, protocol: Protocol) -> float:
    """Return the one score by which sweeps choose and relabellings are compared."""
    answers = [answer for _, answer in held_out(method, protocol)]
    return pooled_predictions(protocol, answers).merit


def fit(method: Method, choice: int, protocol: Protocol, train: Array) -> Any:
    """Fit one of the method's candidates. Its own folds keep groups and duplicates together."""
    truth, units = protocol.data.y[train], protocol.units[train]
    if len(np.unique(truth)) == 1:
        return protocol.task.constant_model().fit(train[:, None], truth)
    model = method.candidate(choice)
    if isinstance(model, Estimator) and model.n_jobs is None:
        model.set_params(n_jobs=method.n_jobs)
    if method.rows is None and protocol.data.has_images:
        model = for_images(model)
    samples, has_groups = method.samples(protocol, train), len(np.unique(units)) < len(units)
    if method.outlined is not None:
        samples = method.outlined[train].images
    if has_groups and has_fit_parameter(model, "groups"):
        model.fit(samples, truth, groups=units)
    elif (has_groups or "cv" in model.get_params()) and _routes_groups(model):
        with config_context(enable_metadata_routing=True):
            model.fit(samples, truth, groups=units)
    else:
        model.fit(samples, truth)
    return model


def _routes_groups(model: Any) -> bool:
    """Make every part of a pipeline, search or ensemble ask for groups. Say if any is reached."""
    with config_context(enable_metadata_routing=True), suppress(NotImplementedError):
        for part in model.get_params().values():
            if isinstance(part, BaseEstimator) and has_fit_parameter(part, "groups"):
                part.set_fit_request(groups=True)
        return bool(get_routing_for_object(model).consumes("fit", ["groups"]))
    return False


def _run_fold(method: Method, protocol: Protocol, keep: bool, fold: Fold) -> tuple[Any, Answer]:
    train, test = fold
    choice = _choose(method, protocol, train)
    model = fit(method, choice, protocol, train)
    samples = method.samples(protocol, test)
    answer = answer_of(model, samples, protocol, test) | {"choice": choice}
    return model if keep else None, answer


def answer_of(model: Any, samples: Any, protocol: Protocol, test: Array) -> Answer:
    """Ask a fitted model. Our own estimators also flag samples, and describe themselves."""
    task, classes = protocol.task, protocol.classes
    if not isinstance(model, Estimator):
        found = task.ask(model, samples, classes) | {"unfamiliar": np.zeros(len(samples), bool)}
        said = "cautions", "doubts", "description", "resolution", "views"
        return found | {key: [] for key in said}
    assessed, remarks = model.assess_each(samples), []
    if protocol.has_test_set:  # A fold is no cohort of its own.
        warn(remarks := model.reference_.remarks(assessed.traits, protocol.units[test]))
    known = Noted((), protocol.data.notes, protocol.data.private).anonymous_notes()
    return task.answer(assessed, classes) | {
        "unfamiliar": assessed.unfamiliar,
        "cautions": sorted({str(each) for each in chain(*assessed.cautions, remarks)}),
        "doubts": [
            str(note) for note in model.notes_ if note.kind == "doubt" and note not in known
        ],
        # The evaluation has the data's notes itself.
        "description": [each for each in model.describe() if not isinstance(each, Note)],
        "resolution": model.describe_resolution(),
        "views": model.describe_views(),
    }


def _choose(method: Method, protocol: Protocol, train: Array) -> int:
    """Return the index of the candidate that does best within the training part."""
    count = len(method.candidates)
    if count == 1 or np.ptp(protocol.units[train]) == 0:
        return 0
    inner = protocol.within(train, _INNER_FOLDS)
    rivals = (replace(method, model=method.candidate(each), sweep={}) for each in range(count))
    return int(np.argmax([merit(rival, inner) for rival in rivals]))
