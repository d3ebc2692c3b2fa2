"""Which samples each model learns from, and which it is tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import Duplicates
from morphora.learning.folds import Fold, folds
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Protocol:
    """The data and its folds, which all methods share. A given test set is the only fold.

    Samples of one group, and duplicates, share a code in `units`.
    """

    data: Dataset
    duplicates: Duplicates
    units: Array
    folds: list[Fold]
    random_state: int

    @cached_property
    def classes(self) -> Array:
        return np.unique(self.data.y)

    @property
    def has_test_set(self) -> bool:
        return len(self.folds) == 1

    @cached_property
    def tested(self) -> Array:
        """The indices of the tested images, in the order given."""
        return self.pooled([test for _, test in self.folds])

    @cached_property
    def fold_of(self) -> Array:
        """The fold of each tested image."""
        return self.pooled([np.full(len(test), k) for k, (_, test) in enumerate(self.folds)])

    @cached_property
    def overlap(self) -> Array:
        """True for the tested images that share a group, or a copy, with their training part."""
        units = self.units
        return self.pooled([np.isin(units[test], units[train]) for train, test in self.folds])

    @cached_property
    def conflicts(self) -> list[Array]:
        """The sets of copies whose labels differ."""
        labels = self.data.y
        return [each for each in self.duplicates.sets() if (labels[each] != labels[each[0]]).any()]

    @cached_property
    def unlearned(self) -> list[Any]:
        """The classes that were tested by a model that had never seen them."""
        labels = self.data.y
        missing = [np.setdiff1d(labels[test], labels[train]) for train, test in self.folds]
        return list(np.unique(np.concatenate(missing)).tolist())

    def within(self, rows: Array, n_splits: int) -> "Protocol":
        """Return a cross-validation of some of the samples."""
        inner = folds(self.data.y[rows], self.units[rows], n_splits, self.random_state)
        return replace(self, folds=[(rows[train], rows[test]) for train, test in inner])

    def pooled(self, by_fold: list[Array]) -> Array:
        """Join values for the test parts, in the order of the images."""
        order = np.argsort(np.concatenate([test for _, test in self.folds]))
        return np.concatenate(by_fold)[order]

    def name(self, index: int) -> str:
        """Return an image's name, with its part where the two parts could share names."""
        name = self.data.names[index]
        if not self.has_test_set:
            return name
        return f"{name} ({'test' if index >= self.tested[0] else 'training'})"
