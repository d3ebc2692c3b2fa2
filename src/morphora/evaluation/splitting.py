"""The ways to cut data into folds. None lets a unit lie on both sides of a fold."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from morphora.datasets.dataset import Dataset
from morphora.learning.folds import Fold, folds
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.tasks.task import Task


@dataclass(frozen=True)
class Stratified:
    """Folds of whole units, with like shares of each class or range of values, and of each site."""

    n_splits: int
    random_state: int

    def split(self, data: Dataset, units: Array, task: Task) -> list[Fold]:
        strata = task.strata(data.y, self.n_splits)
        if data.sites is not None:
            cells = strata + len(data) * (1 + np.unique(data.sites, return_inverse=True)[1])
            _, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
            strata = np.where(sizes[codes] >= self.n_splits, cells, strata)
        return folds(strata, units, self.n_splits, self.random_state)

    def describe(self, count: int) -> str:
        return f"{count}-fold stratified cross-validation"


class BySite:
    """Each site is tested by a model that learned from the others."""

    def split(self, data: Dataset, units: Array, task: Task) -> list[Fold]:
        if data.sites is None or len(names := np.unique(data.sites)) < 2:
            raise InputError(
                "Asked to leave each site out, but the data name fewer than two sites; expected a "
                "table with a column of sites. Name it with --site-column or site_column=."
            )
        return [(np.flatnonzero(data.sites != k), np.flatnonzero(data.sites == k)) for k in names]

    def describe(self, count: int) -> str:
        return f"leaving out each of the {count} sites in turn"


@dataclass(frozen=True)
class BySplitter:
    """The folds of a scikit-learn splitter, which is given the groups, or else the units."""

    splitter: Any

    def split(self, data: Dataset, units: Array, task: Task) -> list[Fold]:
        rows, groups = np.arange(len(data)), units if data.groups is None else data.groups
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                given = self.splitter.split(rows[:, None], task.for_splitter(data.y), groups)
                return [(rows[train], rows[test]) for train, test in given]
        except (ValueError, IndexError) as error:
            raise InputError(f"The folds of cv= do not fit these data: {error}") from error

    def describe(self, count: int) -> str:
        name = type(self.splitter).__name__
        return f"{count} given folds" if name.startswith("_") else f"{count} folds by {name}"


Splitting = Stratified | BySite | BySplitter


def splitting_for(cv: Any, n_splits: int, random_state: int) -> Splitting:
    """Resolve `evaluate`'s `cv`."""
    if cv is None or isinstance(cv, Integral):
        return Stratified(n_splits if cv is None else int(cv), random_state)
    if isinstance(cv, str) and cv == "site":
        return BySite()
    try:
        return BySplitter(check_cv(cv))
    except ValueError as error:
        raise InputError(
            f"cv={cv!r} is not valid; expected 'site', a number of folds, a scikit-learn "
            "splitter, or pairs of training and test rows."
        ) from error


def without_leaks(parts: list[Fold], units: Array) -> tuple[list[Fold], int]:
    """Take from each training part what shares a unit with its test part. Count those taken."""
    leaks = [np.isin(units[train], units[test]) for train, test in parts]
    if not parts or any(each.all() for each in leaks) or not all(len(test) for _, test in parts):
        raise InputError(
            "A fold has nothing to test, or its training set holds only the groups and copies of "
            "its own test images; expected folds of whole groups. Use the default, or GroupKFold."
        )
    kept = [(train[~leak], test) for (train, test), leak in zip(parts, leaks, strict=True)]
    taken = np.concatenate([train[leak] for (train, _), leak in zip(parts, leaks, strict=True)])
    return kept, len(np.unique(taken))
