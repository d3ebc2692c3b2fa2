"""Score classifiers on images that they have not seen, in any guise."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from morphora.datasets.cohort import Cohort, Labelled
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.evaluation.baseline import PixelBaseline
from morphora.evaluation.evaluation import BASELINE, Evaluation, Outcome, Protocol
from morphora.evaluation.metrics import balanced_accuracy
from morphora.evaluation.trial import Method, Sweep, Trial, shuffled_labels
from morphora.learning.folds import Fold, folds
from morphora.numerics.arrays import Array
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
    training = Cohort.of(data)
    classes = np.unique(training.labels)
    if len(classes) < 2:
        raise InputError(f"All images have the label {classes[0]}; expected at least two classes.")
    methods = _methods(models, sweep or {}, baseline and training.has_images)
    cohort = training if test is None else training.followed_by(Cohort.of(test))
    known, tested = np.split(cohort.labels, [len(training)])
    if len(tested) and not np.isin(tested, known).any():
        raise InputError(
            f"The test labels, such as {tested[0]}, are not among the training labels, "
            f"such as {classes[0]}; expected the same classes in both."
        )
    copies, units, notes = independent_units(
        find_duplicates(cohort.images, near_copies, n_jobs), cohort.labels, cohort.groups
    )
    trial = Trial(cohort, np.unique(cohort.labels), units, random_state, n_jobs)
    if test is None:
        parts = folds(cohort.labels, units, n_splits, random_state)
    else:
        parts = [(np.arange(len(training)), np.arange(len(training), len(cohort)))]
    settings = {
        "models": {name: plain(method.model) for name, method in methods.items()},
        "sweep": plain(sweep or {}),
        "n_splits": len(parts) if test is None else None,
        "permutations": permutations,
        "near_copies": near_copies,
        "random_state": random_state,
    }
    identity = fingerprint(copies.digest, cohort.labels, units, len(training), settings)
    progress = Checkpoint(checkpoint, identity)
    state = progress.load() or {name: {"folds": [], "null": []} for name in methods}
    fitted = _run_folds(trial, methods, parts, state, progress)
    protocol = Protocol(trial, parts, copies)
    outcomes = {}
    for name, method in methods.items():
        answers, null = state[name]["folds"], state[name]["null"]
        if name != BASELINE:
            repeat = partial(_relabelled_score, trial, method, parts, answers[0]["predicted"])
            for score in spread(repeat, range(len(null), permutations), n_jobs, "Relabelling"):
                null.append(score)
                if test is None:
                    progress.save(state)
        outcomes[name] = Outcome(protocol, method, answers, null, fitted[name])
    progress.clear()
    return Evaluation(protocol, outcomes, settings, notes)


def _methods(models: Any, sweep: Sweep, with_baseline: bool) -> dict[str, Method]:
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
        name: Method(model, {key: list(sweep[key]) for key in sweep if key in model.get_params()})
        for name, model in named.items()
    }
    if with_baseline:
        methods.setdefault(BASELINE, Method(PixelBaseline(), {}))
    return methods


def _run_folds(
    trial: Trial,
    methods: dict[str, Method],
    parts: list[Fold],
    state: dict[str, Any],
    progress: Checkpoint,
) -> dict[str, dict[int, Any]]:
    """Add the missing folds to `state`. Return the first method's models, to explain mistakes."""
    fitted: dict[str, dict[int, Any]] = {name: {} for name in methods}
    headline = next(iter(methods))
    for name, method in methods.items():
        answers = state[name]["folds"]
        run = partial(_run_fold, trial, method, name == headline)
        for model, answer in spread(run, parts[len(answers) :], trial.n_jobs, f"Testing {name}"):
            if model is not None:
                fitted[name][len(answers)] = model
            answers.append(answer)
            progress.save(state)
    return fitted


def _run_fold(trial: Trial, method: Method, keep: bool, fold: Fold) -> tuple[Any, dict[str, Any]]:
    model, answers = trial.run(method, fold)
    return model if keep else None, answers


def _relabelled_score(
    trial: Trial, method: Method, parts: list[Fold], predicted: Array, repeat: int
) -> float:
    """Score once under the hypothesis that labels have nothing to do with images."""
    rng = np.random.default_rng([trial.random_state or 0, repeat])
    labels, units = trial.cohort.labels, trial.units
    if len(parts) == 1:  # The model never saw the test labels, so it need not be fitted again.
        test = parts[0][1]
        shuffled = shuffled_labels(labels[test], units[test], rng)
        return balanced_accuracy(shuffled, trial.classes[predicted])
    relabelled = trial.relabelled(shuffled_labels(labels, units, rng))
    return relabelled.cross_validated(method, np.arange(len(labels)), len(parts))
