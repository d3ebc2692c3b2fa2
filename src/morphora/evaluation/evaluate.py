"""Score classifiers on images that they have not seen, in any guise."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from morphora.datasets.arguments import Labelled, as_dataset
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.evaluation.baseline import PixelBaseline
from morphora.evaluation.held_out import Method, Sweep, held_out
from morphora.evaluation.outcome import BASELINE, Outcome
from morphora.evaluation.permutation import null_score
from morphora.evaluation.protocol import Protocol
from morphora.evaluation.result import Evaluation
from morphora.learning.folds import folds
from morphora.runtime.archive import PathLike
from morphora.runtime.checkpoint import Checkpoint, fingerprint
from morphora.runtime.errors import InputError
from morphora.runtime.parallel import spread
from morphora.runtime.provenance import plain


def evaluate(
    models: Any,
    data: Labelled,
    test: Labelled | None = None,
    *,
    sweep: Sweep | None = None,
    baseline: bool = True,
    n_splits: int = 5,
    permutations: int = 0,
    near_copies: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    checkpoint: PathLike | None = None,
) -> Evaluation:
    """Score classifiers by stratified cross-validation, or on a test set.

    Images of one group, copies and near-copies never straddle a fold, and each fold fits a fresh
    clone of each classifier.

    Parameters
    ----------
    models
        A scikit-learn classifier, a list of them, or a dict by name. The first gives the headline.
    data, test
        A `Dataset`, `(images, labels)` or `(images, labels, groups)`. Rows of features may stand
        for the images. With `test`, all of `data` is for training.
    sweep
        Values to try for each parameter, in the models that have it. Each training part chooses
        by its own cross-validation, so the score is nested.
    baseline
        Also score a support vector machine on plain pixels.
    permutations
        Relabellings for a p-value of the balanced accuracy. Each repeats the cross-validation.
    near_copies
        Treat near-copies as copies.
    checkpoint
        A file that keeps each finished fold, so that the same call resumes. Deleted at the end.
    """
    if permutations < 0:
        raise InputError(f"{permutations} permutations were asked for; expected 0 or more.")
    training = as_dataset(data)
    classes = np.unique(training.y)
    if len(classes) < 2:
        raise InputError(f"All images have the label {classes[0]}; expected at least two classes.")
    methods = _methods(models, sweep or {}, baseline and training.has_images, n_jobs)
    data = training if test is None else training.followed_by(as_dataset(test))
    known, tested = np.split(data.y, [len(training)])
    if len(tested) and not np.isin(tested, known).any():
        raise InputError(
            f"The test labels, such as {tested[0]}, are not among the training labels, "
            f"such as {classes[0]}; expected the same classes in both."
        )
    found = find_duplicates(data.images, near_copies, n_jobs)
    duplicates, units, notes = independent_units(found, data.y, data.groups)
    if test is None:
        parts = folds(data.y, units, n_splits, random_state)
    else:
        parts = [(np.arange(len(training)), np.arange(len(training), len(data)))]
    protocol = Protocol(data, duplicates, units, parts, random_state)
    settings = {
        "models": {name: plain(method.model) for name, method in methods.items()},
        "sweep": plain(sweep or {}),
        "n_splits": len(parts) if test is None else None,
        "permutations": permutations,
        "near_copies": near_copies,
        "random_state": random_state,
    }
    identity = fingerprint(duplicates.digest, data.y, units, len(training), settings)
    progress = Checkpoint(checkpoint, identity)
    state = progress.load() or {name: {"folds": [], "null": []} for name in methods}
    outcomes: dict[str, Outcome] = {}
    for name, method in methods.items():
        answers, null, fitted = state[name]["folds"], state[name]["null"], {}
        keep = not outcomes  # The first method's models explain its mistakes.
        for model, answer in held_out(method, protocol, len(answers), keep, f"Testing {name}"):
            if keep:
                fitted[len(answers)] = model
            answers.append(answer)
            progress.save(state)
        repeats = range(len(null), 0 if name == BASELINE else permutations)
        relabel = partial(null_score, method, protocol, answers)
        for score in spread(relabel, repeats, n_jobs, "Relabelling" if repeats else None):
            null.append(score)
            if test is None:
                progress.save(state)
        outcomes[name] = Outcome(protocol, method, answers, null, fitted)
    progress.clear()
    return Evaluation(protocol, outcomes, settings, notes)


def _methods(
    models: Any, sweep: Sweep, with_baseline: bool, n_jobs: int | None
) -> dict[str, Method]:
    named: dict[str, Any] = {}
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        for model in models if isinstance(models, list | tuple) else [models]:
            name = type(model).__name__
            named[f"{name} {len(named) + 1}" if name in named else name] = model
    for model in named.values() or [None]:
        if isinstance(model, type) or not all(hasattr(model, m) for m in ("get_params", "predict")):
            raise InputError(
                f"{model!r} arrived as a model; expected a classifier, such as AutoClassifier()."
            )
    for parameter, values in sweep.items():
        if not any(parameter in model.get_params() for model in named.values()):
            known = sorted({name for model in named.values() for name in model.get_params()})
            raise InputError(f"Cannot sweep {parameter!r}; expected one of {', '.join(known)}.")
        if (
            isinstance(values, str)
            or not isinstance(values, Sequence | np.ndarray)
            or not len(values)
        ):
            raise InputError(f"{values!r} arrived to sweep {parameter}; expected a list of values.")
    methods = {
        name: Method(
            model, {key: list(sweep[key]) for key in sweep if key in model.get_params()}, n_jobs
        )
        for name, model in named.items()
    }
    if with_baseline:
        methods.setdefault(BASELINE, Method(PixelBaseline(), {}, n_jobs))
    return methods
