"""Which samples each model learns from, and which it is tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import Duplicates
from morphora.estimators.inputs.cohort import Cohort
from morphora.evaluation.sites import site_predicts
from morphora.evaluation.splitting import Splitting, Stratified
from morphora.images.subject import Subject
from morphora.learning.folds import Fold
from morphora.messages.wording import counted, short_names
from morphora.numerics.arrays import Array
from morphora.shapes.shape import ShapeHandle
from morphora.tasks.task import Task


@dataclass(frozen=True)
class Protocol:
    """The data and its folds, which all methods share.

    Attributes
    ----------
    data
        Its `y` is the truth of the task.
    task
        What is predicted, and how that is scored.
    units
        Samples of one group, and duplicates, share a code.
    splitting
        What made the folds. None if a given test set is the only fold.
    locked_classes, trained_on
        For a model that was fitted before: its classes, if it has any, and the summaries of its
        training set. Its only fold has an empty training part.
    shared
        The same samples as handles, by which our own models share work between folds.
    """

    data: Dataset
    task: Task
    duplicates: Duplicates
    units: Array
    folds: list[Fold]
    splitting: Splitting | None
    random_state: int
    locked_classes: Array | None = None
    trained_on: Cohort | None = None
    shared: Dataset | None = None

    @property
    def has_test_set(self) -> bool:
        return self.splitting is None

    @property
    def is_locked(self) -> bool:
        return not len(self.folds[0][0])

    @cached_property
    def noun(self) -> str:
        """What to call a sample."""
        groups = self.data.groups
        if groups is not None and len(np.unique(groups)) == len(groups):
            return "patient"
        first = self.data.images[0]
        if not isinstance(first, Subject):
            return "specimen" if isinstance(first, ShapeHandle) else "image"
        if not first.images:
            return "specimen"
        return "subject" if groups is None else "image" if len(first.images) == 1 else "visit"

    def counted(self, rows: Array, kind: str = "") -> str:
        """Count some samples in words, and their patients if any has several."""
        rows, groups = np.unique(rows), self.data.groups
        samples = counted(len(rows), f"{kind} {self.noun}".lstrip())
        if groups is None or self.noun == "patient":
            return samples
        return f"{samples} of {counted(len(np.unique(groups[rows])), 'patient')}"

    @cached_property
    def short_names(self) -> list[str]:
        """The samples' names. Absolute paths lose the folders that all of them share."""
        return short_names(self.data.names)

    @cached_property
    def classes(self) -> Array:
        return (
            self.task.classes(self.data.y) if self.locked_classes is None else self.locked_classes
        )

    @cached_property
    def tested(self) -> Array:
        """The indices of the tested samples in the order given, once for each fold of theirs."""
        return self.pooled([test for _, test in self.folds])

    @cached_property
    def fold_of(self) -> Array:
        """The fold of each tested sample."""
        return self.pooled([np.full(len(test), k) for k, (_, test) in enumerate(self.folds)])

    @cached_property
    def overlap(self) -> Array:
        """True for the tested samples that share a unit with their training part."""
        units = self.units
        return self.pooled([np.isin(units[test], units[train]) for train, test in self.folds])

    @cached_property
    def sites(self) -> Array | None:
        """The site of each tested sample, if they come from several."""
        sites = None if self.data.sites is None else self.data.sites[self.tested]
        return sites if sites is not None and len(np.unique(sites)) > 1 else None

    @cached_property
    def site_predicts(self) -> bool:
        """Whether, among the tested samples, the site goes with the label or the target."""
        return self.sites is not None and site_predicts(
            self.data[self.tested], self.units[self.tested], self.task
        )

    @cached_property
    def conflicts(self) -> list[Array]:
        """The sets of copies whose labels differ. Two readings of a value may well differ."""
        truth = self.data.y
        sets = self.duplicates.sets() if len(self.classes) else []
        return [each for each in sets if (truth[each] != truth[each[0]]).any()]

    @cached_property
    def unlearned(self) -> list[Any]:
        """The classes that no model which was tested on them had seen."""
        if not len(self.classes) or self.is_locked:
            return []
        labels = self.data.y
        learned = [np.intersect1d(labels[test], labels[train]) for train, test in self.folds]
        return list(np.setdiff1d(labels[self.tested], np.concatenate(learned)).tolist())

    def within(self, rows: Array, n_splits: int) -> "Protocol":
        """Return a cross-validation of some of the samples."""
        splitting = Stratified(n_splits, self.random_state)
        inner = splitting.split(self.data[rows], self.units[rows], self.task)
        parts = [(rows[train], rows[test]) for train, test in inner]
        return replace(self, folds=parts, splitting=splitting)

    def pooled(self, by_fold: list[Array]) -> Array:
        """Join values for the test parts, in the order of the samples."""
        order = np.argsort(np.concatenate([test for _, test in self.folds]), kind="stable")
        return np.concatenate(by_fold)[order]

    def name(self, index: int, short: bool = False) -> str:
        """Return a sample's name, with its part where the two parts could share names."""
        name = (self.short_names if short else self.data.names)[index]
        if not self.has_test_set or self.is_locked:
            return name
        return f"{name} ({'test' if index >= self.tested[0] else 'training'})"
