"""What a fit knows of its samples: targets, weights, and which are held out together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from morphora.learning.folds import Fold, folds
from morphora.learning.recipe import LearningRecipe
from morphora.learning.targets import Target
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Training:
    """It is never part of a fitted model.

    Attributes
    ----------
    samples
        Whatever the estimator takes. Learners never look inside. Those of zero weight are left out.
    weights
        Class weight times sample weight: positive, with mean 1 over the whole set.
    groups
        Integers. Samples of one group, and copies, share one. They are held out together.
    subjects
        Like `groups`, but copies share one even if they make up a whole class. Averages that a
        model keeps count these.
    rows
        Each sample's position in what was given to `fit`.
    """

    samples: list[Any]
    target: Target
    weights: Array
    groups: Array
    subjects: Array
    rows: Array
    n_jobs: int | None
    random_state: int
    recipe: LearningRecipe = field(default_factory=LearningRecipe)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def codes(self) -> Array:
        return self.target.codes

    @property
    def n_classes(self) -> int:
        return int(self.target.take(np.arange(0)).matrix.shape[1])

    @property
    def means(self) -> Array:
        """The weighted mean of the targets. For classes, these are their priors."""
        return np.asarray(np.average(self.target.matrix, axis=0, weights=self.weights))

    @cached_property
    def people(self) -> Array:
        """The number of subjects in each class."""
        return self._in_each_class(self.subjects)

    @cached_property
    def testable(self) -> Array:
        """Whether each sample's class is still there when the sample's group is held out."""
        return np.asarray(self._in_each_class(self.groups)[self.codes] > 1)

    def _in_each_class(self, units: Array) -> Array:
        """Count the distinct units in each class."""
        count = self.n_classes
        return np.bincount(np.unique(units * count + self.codes) % count, minlength=count)

    def error(self, scores: Array) -> float:
        """Return the weighted squared error of held-out scores."""
        return float(self.errors(scores).sum())

    def errors(self, scores: Array) -> Array:
        """Return each sample's part of that error."""
        misses = np.square(scores - self.target.matrix).sum(axis=1)
        return np.asarray(self.weights * self.testable * misses)

    def folds(self, count: int | None = None) -> list[Fold]:
        """Return folds that cut no group; none if there is only one group."""
        if np.ptp(self.groups) == 0:
            return []
        count = count or self.recipe.n_folds
        if count not in self._folds:
            self._folds[count] = folds(self.codes, self.groups, count, self.random_state)
        return self._folds[count]

    @cached_property
    def _folds(self) -> dict[int, list[Fold]]:
        """Every learner asks for the same folds, so they are dealt once."""
        return {}

    def take(self, indices: Array) -> "Training":
        """Return some of the samples, with the same classes and weights."""
        return replace(
            self,
            samples=[self.samples[index] for index in indices],
            target=self.target.take(indices),
            weights=self.weights[indices],
            groups=self.groups[indices],
            subjects=self.subjects[indices],
            rows=self.rows[indices],
        )

    def standing_for_all(self, indices: Array) -> "Training":
        """Return some of the samples, reweighted so that their classes keep their priors."""
        some = self.take(indices)
        if len(some) in (0, len(self)):
            return some
        whole, part = (np.bincount(each.codes, each.weights) for each in (self, some))
        weights = some.weights * whole[some.codes] / part[some.codes]
        return replace(some, weights=weights / weights.mean())

    def draw(self, count: int) -> Array:
        """Return the sorted indices of at most `count` random samples, even over the classes."""
        order = np.random.default_rng(self.random_state).permutation(len(self))
        turn = np.empty(len(self), int)
        for code in np.unique(self.codes):
            members = self.codes[order] == code
            turn[members] = np.arange(members.sum())
        return np.sort(order[np.argsort(turn, kind="stable")[:count]])
