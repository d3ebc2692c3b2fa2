"""Score models on samples that they have not seen, in any guise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from morphora.datasets.arguments import Labelled, as_dataset
from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.estimators.outlining.memory import remembering
from morphora.evaluation.baselines import baselines
from morphora.evaluation.held_out import Method, Sweep, held_out
from morphora.evaluation.masks import draws_outlines, mask_digests, withhold_masks
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.permutation import null_score
from morphora.evaluation.protocol import Protocol
from morphora.evaluation.result import Evaluation
from morphora.evaluation.splitting import splitting_for, without_leaks
from morphora.evaluation.subgroups import Subgroups, subgroups_of
from morphora.images.decoded import shared_work
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import counted, listed
from morphora.persistence.archive import PathLike
from morphora.persistence.checkpoint import Checkpoint, fingerprint
from morphora.persistence.provenance import plain
from morphora.tasks.classes.task import Classification
from morphora.tasks.table import task_of
from morphora.tasks.task import Task
from morphora.workers.parallel import spread

# The most memory for large results that the folds share.
SHARED_BYTES = 2**28


def evaluate(
    models: Any,
    data: Labelled,
    test: Labelled | None = None,
    *,
    cv: Any = None,
    positive: Any = None,
    subgroups: Subgroups = None,
    sweep: Sweep | None = None,
    baseline: bool = True,
    n_splits: int = 5,
    permutations: int = 0,
    near_copies: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    checkpoint: PathLike | None = None,
) -> Evaluation:
    """Score classifiers or regressors by cross-validation, or on a test set.

    Each fold fits a fresh clone of each model. It never learns from the group, the copies or the
    neighbouring slices of a sample that it is tested on.

    Parameters
    ----------
    models
        A scikit-learn classifier or regressor, a list of them, or a dict by name. The scores of the
        first are the main result. A model made only of scikit-learn's own estimators is given each
        image as a row of pixels.
    data, test
        A `Dataset`, a pandas table, `(images, labels)` or `(images, labels, groups)`. Subjects or
        rows of features may be given in place of the images. With `test`, all of `data` is for
        training. `data.test_split()` gives the test set that the source has itself, or None.
    cv
        "site" to test each site by a model of the others, a number of folds, a scikit-learn
        splitter, or pairs of training and test rows. By default, `n_splits` stratified folds.
    positive
        The positive class for sensitivity and specificity. All other classes are negative. By
        default it is the models' own `positive`, or else the label that means true, such as 1 or
        "yes".
    subgroups
        Columns of the tested data by which to score separately, or `{name: values}`.
    sweep
        Values to try for each parameter, in the models that have it. This is nested
        cross-validation: in each training set, three inner folds choose the values by balanced
        accuracy or mean absolute error.
    baseline
        Also score models of plain pixels, and of the variables, sizes and acquisition alone.
    permutations
        The number of permutations of the labels, for a p-value. Each repeats the cross-validation;
        on a test set it only shuffles the test labels.
    near_copies
        Look for nearly identical images as well as exact copies.
    random_state
        The seed of the folds and the permutations.
    checkpoint
        A file that keeps each finished fold, so that the same call resumes. Deleted at the end.

    Examples
    --------
    Cross-validate a classifier in five folds:

    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, baseline=False)
    >>> result.accuracy > 0.8
    True

    Train at one site, and test at the other:

    >>> north, south = mo.load_dataset("study/north.csv"), mo.load_dataset("study/south.csv")
    >>> model = mo.AutoClassifier(views=["measures"], positive="thick")
    >>> mo.evaluate(model, north, south, baseline=False).auc > 0.8
    True
    """
    if permutations < 0:
        raise InputError(f"{permutations} permutations were asked for; expected 0 or more.")
    if cv is not None and test is not None:
        raise InputError(
            "Both cv= and a test set were given, but there can be only one way to choose the test "
            "subjects. Leave out one of the two."
        )
    named = _named(models)
    task = task_of(named.values())
    training, test = as_dataset(data), None if test is None else as_dataset(test)
    given_notes = [*training.notes, *(test.notes if test else ())]
    data, n_training = _joined(training, test, task)
    untested = [""] * (0 if test is None else n_training)
    levels = subgroups_of(training if test is None else test, subgroups)
    levels = {name: np.array([*untested, *own]) for name, own in levels.items()}
    task = _with_positive(task, named, data, positive)
    data, outlined = withhold_masks(data, named.values())
    methods = _methods(named, sweep or {}, n_jobs, outlined)
    splitting = splitting_for(cv, n_splits, random_state) if test is None else None
    is_stack = isinstance(data.images, np.ndarray)
    with shared_work(data.images if data.has_images else [], SHARED_BYTES) as both, remembering():
        images, handles = both
        data = replace(data, images=images) if images and not is_stack else data
        shared = replace(data, images=handles) if handles else None
        found = find_duplicates(handles or data.images, near_copies, n_jobs)
        duplicates, units, notes = independent_units(found, data.labels, data.groups)
        parts = [(np.arange(n_training), np.arange(n_training, len(data)))]
        if splitting is not None:
            parts, taken = without_leaks(splitting.split(data, units, task), units)
            if taken:
                left_out = (
                    "Left out of a fold's training set, because the same group or a copy is in "
                    f"its test set: {counted(taken, 'image')}."
                )
                notes.append(Note(left_out, "dropped"))
        warn(notes)
        protocol = Protocol(
            data, task, duplicates, units, parts, splitting, random_state, shared=shared
        )
        settings = {
            "models": {name: plain(method.model) for name, method in methods.items()},
            "sweep": plain(sweep or {}),
            "cv": splitting and splitting.describe(len(parts)),
            "n_splits": splitting and len(parts),
            "permutations": permutations,
            "near_copies": near_copies,
            "random_state": random_state,
        }
        for name, (model, rows) in (baselines(protocol, n_jobs) if baseline else {}).items():
            methods.setdefault(name, Method(model, {}, n_jobs, is_baseline=True, rows=rows))
        identity = duplicates.digest, data.y, data.sites, units, parts, [*methods], settings
        progress = Checkpoint(checkpoint, fingerprint(*identity, *mask_digests(outlined)))
        outcomes = _run(methods, protocol, permutations, progress)
    return Evaluation(protocol, outcomes, settings, notes, list(dict.fromkeys(given_notes)), levels)


def _run(
    methods: dict[str, Method], protocol: Protocol, permutations: int, progress: Checkpoint
) -> dict[str, Outcome]:
    """Run the folds and relabellings that the checkpoint lacks."""
    state = progress.load() or {name: {"folds": [], "null": []} for name in methods}
    outcomes: dict[str, Outcome] = {}
    for name, method in methods.items():
        answers, null, fitted = state[name]["folds"], state[name]["null"], {}
        keep = not outcomes  # The first method's models explain it in a report.
        for model, answer in held_out(method, protocol, len(answers), keep, f"Testing {name}"):
            if keep:
                fitted[len(answers)] = model
            answers.append(answer)
            progress.save(state)
        repeats = range(len(null), 0 if method.is_baseline else permutations)
        relabel = partial(null_score, method, protocol, answers)
        for score in spread(relabel, repeats, method.n_jobs, "Relabelling" if repeats else None):
            null.append(score)
            if not protocol.has_test_set:
                progress.save(state)
        outcomes[name] = Outcome(protocol, method, answers, null, fitted)
    progress.clear()
    return outcomes


def _named(models: Any) -> dict[str, Any]:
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
                f"{model!r} cannot be used as a model; expected a classifier or a regressor, such "
                "as AutoClassifier()."
            )
    return named


def _joined(training: Dataset, test: Dataset | None, task: Task) -> tuple[Dataset, int]:
    """Return the training samples followed by any test samples, and the number of the first."""
    training = task.selected(training)
    if len(seen := np.unique(training.y)) < 2:
        expected = task.wording.varied_truth
        raise InputError(f"All subjects have the label {seen[0]}; expected {expected}.")
    if test is None:
        return training, len(training)
    joined = training.followed_by(task.selected(test))
    known, tested = map(task.classes, np.split(joined.y, [len(training)]))
    if len(known) and not np.isin(tested, known).any():
        raise InputError(
            f"The test labels, such as {tested[0]}, are not among the training labels, "
            f"such as {seen[0]}; expected the same classes in both."
        )
    return joined, len(training)


def _with_positive(task: Task, named: dict[str, Any], data: Dataset, positive: Any) -> Task:
    """Return the task with its positive class, and give that class to each model that has none."""
    own = {
        (name, key): value
        for name, model in named.items()
        for key, value in model.get_params().items()
        # In scikit-learn's linear models, `positive` is a constraint on the weights.
        if key.rpartition("__")[2] == "positive"
        and key.removesuffix("positive") + "sensitivity" in model.get_params()
    }
    wanted = {str(each) for each in (positive, *own.values()) if each is not None}
    if not wanted:
        return task
    classes = task.classes(data.y).tolist()
    names = [str(label) for label in classes]
    if len(wanted) > 1 or not wanted <= set(names):
        raise InputError(
            f"The positive class was given as {listed(sorted(wanted))}; expected one class, and "
            f"the data have {listed(names or ['none'])}."
        )
    index = names.index(wanted.pop())
    for name, key in own:
        named[name] = clone(named[name]).set_params(**{key: classes[index]})
    return Classification(positive=classes[index])


def _methods(
    named: dict[str, Any], sweep: Sweep, n_jobs: int | None, outlined: Dataset | None
) -> dict[str, Method]:
    for parameter, values in sweep.items():
        if not any(parameter in model.get_params() for model in named.values()):
            known = sorted({name for model in named.values() for name in model.get_params()})
            raise InputError(f"Cannot sweep {parameter!r}; expected one of {', '.join(known)}.")
        if (
            isinstance(values, str)
            or not isinstance(values, Sequence | np.ndarray)
            or not len(values)
        ):
            raise InputError(
                f"{parameter} cannot be swept over {values!r}; expected a list of values."
            )
    return {
        name: Method(
            model,
            {k: list(sweep[k]) for k in sweep if k in model.get_params()},
            n_jobs,
            outlined=outlined if draws_outlines(model) else None,
        )
        for name, model in named.items()
    }
