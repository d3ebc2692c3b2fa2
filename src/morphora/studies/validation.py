"""The external validation of a saved model."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import morphora
from morphora.datasets.arguments import as_dataset
from morphora.datasets.dataset import Dataset
from morphora.datasets.table import header_of, is_frame
from morphora.datasets.variables import read_variable
from morphora.estimators.base import Estimator
from morphora.estimators.images import ImageEstimator
from morphora.evaluation.locked import score_locked
from morphora.evaluation.result import Evaluation
from morphora.evaluation.subgroups import Subgroups
from morphora.images.subject import Subject, as_subject
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.studies.predictions import TRUTH_KEYWORDS, by_record


def validate(
    model: Any,
    data: Any,
    *,
    positive: Any = None,
    subgroups: Subgroups = None,
    baseline: bool = True,
    permutations: int = 0,
    near_copies: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Evaluation:
    """Score a fitted model on new subjects. Nothing in it is refitted, not even its threshold.

    Parameters
    ----------
    model
        A fitted estimator of morphora, or the path of its file.
    data
        Whatever `evaluate` takes, or the path of a table or a folder. Variables and structures are
        read as they were in training. Of a source with splits, the test split is taken.
    positive
        The positive class for sensitivity and specificity, if the model has none of its own.
    subgroups
        Columns of the data by which to score separately, or `{name: values}`.
    baseline
        Also score the baselines of `evaluate`. A saved model does not include them, so they are
        cross-validated in the new data.
    permutations
        The number of permutations of the new outcomes, for a p-value.

    Examples
    --------
    >>> import morphora as mo
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits(n_class=2)
    >>> model = mo.CovarianceClassifier().fit(digits.images[:40], digits.target[:40])
    >>> result = mo.validate(model, (digits.images[300:], digits.target[300:]), baseline=False)
    >>> result.auc > 0.9
    True
    """
    if permutations < 0:
        raise InputError(f"{permutations} permutations were asked for; expected 0 or more.")
    model = morphora.load(model) if isinstance(model, str | PathLike) else model
    _check_fitted(model)
    return score_locked(
        model,
        read_for_model(model, data, "test"),
        positive=positive,
        subgroups=subgroups,
        baseline=baseline,
        permutations=permutations,
        near_copies=near_copies,
        n_jobs=n_jobs,
        random_state=random_state,
    )


def read_for_model(model: Estimator, data: Any, split: str) -> Dataset:
    """Return labelled data with the variables that the model needs, from any kind of source."""
    if not isinstance(model, ImageEstimator):
        return as_dataset(data)
    if isinstance(data, str | PathLike) or is_frame(data):
        data = load_for_model(model, data, {}, split)
    return _with_variables(as_dataset(data), model)


def load_for_model(
    model: ImageEstimator, source: Any, keywords: dict[str, Any], split: str = "test"
) -> Dataset:
    """List labelled data by the model's record. `split` is taken unless the keywords name one."""
    recorded = _recorded_outcome(model, keywords)
    keywords = by_record(model, keywords)
    if "label_column" in recorded:
        # Classes may lie in folders this time, or in a column with one of the usual names.
        with suppress(InputError):
            return _split(source, keywords | recorded, split)
        recorded = {}
    return _split(source, keywords | recorded, split)


def _recorded_outcome(model: ImageEstimator, keywords: dict[str, Any]) -> dict[str, str]:
    """Return those keywords that named the outcome in training and that the user did not give."""
    recorded = dict(model.cohort_.truth_columns) if model.cohort_ else {}
    given = {name for name, value in keywords.items() if value is not None}
    if given & (TRUTH_KEYWORDS - recorded.keys()):
        return {}
    # The event's code belongs to its column.
    if "event" in given and keywords["event"].casefold() != recorded.get("event", "").casefold():
        given.add("event_value")
    return {name: value for name, value in recorded.items() if name not in given}


def _split(source: Any, keywords: dict[str, Any], split: str) -> Dataset:
    data = morphora.load_dataset(source, **keywords)
    if keywords.get("split") is None and data.splits:
        chosen: dict[str, Any] = {"split": split if split in data.splits else "all"}
        return morphora.load_dataset(source, **keywords | chosen)
    return data


def _check_fitted(model: Any) -> None:
    with suppress(NotFittedError):
        if isinstance(model, Estimator):
            check_is_fitted(model)
            return
    raise InputError(
        f"{type(model).__name__} is not a fitted model of morphora; expected one from `fit` or "
        "`load`. To train and test at once, use evaluate(model, training, test)."
    )


def _with_variables(data: Dataset, model: ImageEstimator) -> Dataset:
    """Take from the table's columns those of the model's variables that were not loaded."""
    lacking = [k for k in model.variables_ if k not in as_subject(data.images[0]).variables]
    if not lacking or not data.columns:
        return data
    notes, subjects = list[Note](), [as_subject(each) for each in data.images]
    for name in lacking:
        header = header_of(data.columns, name)
        found = read_variable(data.columns, header, data.names, model.variables_[name], notes)
        subjects = [
            Subject(
                each.parts,
                each.variables | {name: value},
                types={**each.types, name: found.type},
                cells={**each.cells, name: cell},
            )
            for each, value, cell in zip(subjects, found.values, data.columns[header], strict=True)
        ]
    warn(notes)
    return replace(data, images=subjects, notes=(*data.notes, *notes))
