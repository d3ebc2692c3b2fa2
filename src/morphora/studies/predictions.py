"""Tables with a row for each subject, from a fitted model."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import morphora
from morphora.datasets.dataset import Dataset
from morphora.datasets.structures import RecordedNames
from morphora.estimators.by_views import ViewEstimator
from morphora.estimators.images import ImageEstimator
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import some
from morphora.persistence.archive import PathLike
from morphora.workers.results import ResultTable, RowResults
from morphora.workers.rows import map_rows

Source = Dataset | PathLike | Iterable[PathLike]
TRUTH_KEYWORDS = {"label_column", "target", "duration"}


def load_dataset_for(model: ImageEstimator, source: Any, **keywords: Any) -> Dataset:
    """List new data as a fitted model needs it: all splits, with or without labels.

    The variables are read by the kinds, units and categories that the model stored, and masks
    without names of their own get the model's. Other `keywords` are those of `load_dataset`.

    Examples
    --------
    The model was trained with the age, so that column of the new table is read too:

    >>> import morphora as mo
    >>> north = mo.load_dataset("study/north.csv", variables=["age"])
    >>> model = mo.AutoClassifier(views=["variables"]).fit(north)
    >>> south = mo.load_dataset_for(model, "study/south.csv")
    >>> list(south.images[0].variables)
    ['age']
    """
    keywords = {"labelled": False} | keywords | {"split": keywords.get("split") or "all"}
    keywords = by_record(model, keywords)
    recorded: dict[str, Any] = model.cohort_.truth_columns if model.cohort_ else {}
    if recorded and not any(keywords.get(name) for name in (*TRUTH_KEYWORDS, "event")):
        # New data need not have the outcome, but if it has, that goes into the results.
        with suppress(InputError):
            return morphora.load_dataset(source, **keywords | recorded)
    return morphora.load_dataset(source, **keywords)


def by_record(model: ImageEstimator, keywords: dict[str, Any]) -> dict[str, Any]:
    """Add what a model knows of its data to the keywords of `load_dataset`."""
    check_is_fitted(model, "ndim_")
    structures = keywords.get("structures") or RecordedNames(model.structures_)
    return keywords | {"ndim": model.ndim_, "variables": model.variables_, "structures": structures}


def prediction_table(
    model: ImageEstimator,
    data: Source,
    *,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
) -> ResultTable:
    """Apply a fitted model to every row of a study, and go on past any row that fails.

    Parameters
    ----------
    data
        A `Dataset`, or a source that `load_dataset_for` then reads.
    checkpoint
        A file that keeps each finished row, so that the same call resumes. Deleted at the end.

    Returns
    -------
    The columns are `name`, the model's answer and `unfamiliar`. A classifier's answer is `label`
    and a probability `p_CLASS` for each class, and a regressor's is `value`, `low` and `high`. Then
    come the ID, class, site and split that the data has. The true outcome is named `truth`.

    Examples
    --------
    >>> import morphora as mo
    >>> model = mo.CovarianceClassifier().fit(mo.load_dataset("digits/"))
    >>> table = mo.prediction_table(model, "new/")
    >>> list(table)
    ['name', 'label', 'p_3', 'p_5', 'p_8', 'unfamiliar']
    >>> mo.write_table(table, "predictions.csv")
    """
    study, found = _mapped(_answers, model, data, n_jobs, checkpoint, "Predicting")
    rows, traits = zip(*found.values.values(), strict=True)
    columns = {name: [cells[name] for cells in rows] for name in rows[0]}
    names = [study.names[k] for k, (cells, _) in found.values.items() if cells["unfamiliar"]]
    notes = [Note(sentence) for sentence in model.head_.describe_rule()]
    notes += model.reference_.remarks(traits, study[list(found.values)].groups)
    if names:
        text = f"Unlike the training set: {len(names)} of {len(study)} images."
        notes += [Note(f"{text} Do not trust the rows marked unfamiliar: {some(names)}.", "doubt")]
    # A column of classes is not the truth of a number or a risk.
    truth = is_classifier(model) or study.targets is not None or bool(study.roles.target)
    table = _table(study, found, columns, notes, truth)
    warn(table.notes)
    return table


def feature_table(
    model: ImageEstimator,
    data: Source,
    *,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
) -> ResultTable:
    """Give the features that a fitted model uses, for every row of a study.

    The columns are `name`, a named column for each feature, and then the ID, class, site and split
    that the data has. The parameters are those of `prediction_table`.

    Examples
    --------
    >>> import morphora as mo
    >>> model = mo.AutoClassifier(views=["measures"]).fit(mo.load_dataset("study/north.csv"))
    >>> table = mo.feature_table(model, "study/south.csv")
    >>> len(table["name"]), set(model.get_feature_names_out()) < set(table)
    (10, True)
    """
    if not isinstance(model, ViewEstimator):
        raise InputError(
            f"A {type(model).__name__} has no blocks of features; expected a model of the method "
            "auto, shape or texture."
        )
    names = model.get_feature_names_out().tolist()
    study, found = _mapped(_features, model, data, n_jobs, checkpoint, "Computing features")
    columns = dict(zip(names, map(list, zip(*found.values.values(), strict=True)), strict=True))
    table = _table(study, found, columns, [], truth=False)
    warn(table.notes)
    return table


def _answers(model: Any, samples: list[Any]) -> list[list[dict[str, Any]]]:
    """Give each row's cells and traits, since the remark on the cohort needs all batches."""
    answers = model.assess_each(samples)
    columns = answers.columns()
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [[cells, traits] for cells, traits in zip(rows, answers.traits, strict=True)]


def _features(model: ViewEstimator, samples: list[Any]) -> list[list[float]]:
    return list(model.transform(samples).tolist())


def _mapped(
    answer: Callable[[Any, list[Any]], Sequence[Any]],
    model: ImageEstimator,
    data: Source,
    n_jobs: int | None,
    checkpoint: PathLike | None,
    label: str,
) -> tuple[Dataset, RowResults[Any]]:
    study = data if isinstance(data, Dataset) else load_dataset_for(model, data)
    found = map_rows(
        partial(answer, copy.copy(model).set_params(n_jobs=n_jobs)),
        list(study.images),
        names=study.names,
        batched=True,
        checkpoint=checkpoint,
        settings=(label, copy.copy(model).set_params(n_jobs=None)),
        n_jobs=n_jobs,
        label=label,
    )
    found.require_any()
    return study, found


def _table(
    study: Dataset,
    found: RowResults[Any],
    columns: dict[str, list[Any]],
    notes: list[Note],
    truth: bool,
) -> ResultTable:
    done = study[list(found.values)]
    return ResultTable(
        with_identifiers({"name": done.names, **columns}, done, truth), found.failures, notes
    )


def with_identifiers(columns: dict[str, Any], data: Dataset, truth: bool = False) -> dict[str, Any]:
    """Add the ID, class, site and split that the user's table gave, after the other columns."""
    return columns | {k: own for k, own in data.identifiers(truth).items() if k not in columns}
