"""The subgroups that a user names, such as the sexes or the younger and the older."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.dataset import Dataset
from morphora.estimators.inputs.cohort import variable_columns
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Subgroups = str | Sequence[str] | Mapping[str, ArrayLike] | None

# Numbers with more values than this are a quantity, which is cut at its median.
_MOST_CODES = 6
_MOST_SUBGROUPS = 30


def subgroups_of(data: Dataset, wanted: Subgroups) -> dict[str, Array]:
    """Return for each name the subgroup of every sample, as text."""
    if not isinstance(wanted, Mapping):
        names = [wanted] if isinstance(wanted, str) else wanted or []
        return {name: _levels(name, _column(data, name)) for name in names}
    columns = {name: np.asarray(own, object).ravel().tolist() for name, own in wanted.items()}
    for name, values in columns.items():
        if len(values) != len(data):
            raise InputError(
                f"The subgroups by {name} have {len(values)} values; expected one for each of the "
                f"{len(data)} tested samples."
            )
    return {name: _levels(name, values) for name, values in columns.items()}


def _column(data: Dataset, name: str) -> list[Any]:
    if name in (variables := variable_columns(data.images)):
        return variables[name]
    if data.sites is not None and name in ("site", data.site_column):
        return list(data.sites.tolist())
    if not data.columns:
        raise InputError(
            f"The subgroup {name!r} was asked for, but the data have no such column; expected a "
            "table with that column, or in Python subgroups={name: values}."
        )
    return list(data.variable(name).values)


def _levels(name: str, values: list[Any]) -> Array:
    values = [None if value != value or value == "" else value for value in values]
    distinct = set(values) - {None}
    if len(distinct) > _MOST_CODES and all(isinstance(value, int | float) for value in distinct):
        known = [value for value in values if value is not None]
        cut = min(np.quantile(known, 0.5, method="lower"), sorted(distinct)[-2])
        texts = {value: f"{'≤' if value <= cut else '>'} {cut:g}" for value in distinct}
    else:
        texts = {v: f"{v:g}" if isinstance(v, float) else str(v) for v in distinct}
    if len(set(texts.values())) > _MOST_SUBGROUPS:
        raise InputError(
            f"The column {name} has {len(distinct)} different values; expected numbers, or at most "
            f"{_MOST_SUBGROUPS} subgroups. Add a column that joins them into fewer."
        )
    return np.array([texts.get(value, "missing") for value in values])
