"""What all estimators share: checked samples, copies kept together, and batches.

An estimator supplies `_task`, which says what is predicted, `_fit`, which learns and returns
evidence on held-out samples, and `_evidence`, which scores new ones. Everything public follows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import Duplicates, independent_units
from morphora.datasets.groups import merge_groups
from morphora.datasets.noted import Noted
from morphora.estimators.arguments import checked_training
from morphora.estimators.inputs.cohort import Cohort
from morphora.estimators.reference import Measured, Reference
from morphora.features.traits import Traits
from morphora.learning.blend import final_blend
from morphora.learning.familiarity import Familiarity
from morphora.learning.recipe import LearningRecipe
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.numerics.arrays import Array
from morphora.tasks.head import Answers, Head, Scores
from morphora.tasks.task import Task
from morphora.workers.parallel import chunks

Result = TypeVar("Result")
# For each sample, sentences on what it has or lacks that the training set never did.
Cautions = list[list[str]]

# Samples whose features are computed at once, which bounds the memory.
BATCH = 4096


@dataclass(frozen=True)
class Evidence:
    """What a method makes of some samples, before calibration.

    Attributes
    ----------
    scores
        For each source, finite `(n, outputs)` scores. For classes, more is likelier.
    distances
        `(n,)`, from each sample to the nearest thing that the model knows. Lengths, not squares.
    indices
        From `_fit`: which training samples were held out and scored, if not all of them.
    rivals
        From `_fit`: the held-out scores of the sources that were tried and dropped.
    """

    scores: Scores
    distances: Array
    indices: Array | None = None
    rivals: Scores = field(default_factory=dict)


class Estimator(BaseEstimator):
    """An estimator on any kind of sample, for any task.

    Attributes
    ----------
    head_
        What turns scores into answers.
    reference_
        A summary of the training set, with which new cohorts are compared.
    notes_
        The notes of the training data, without the names of files and patients, and the fit's own.
    cohort_
        Summaries of the training set, for `validate`. None in files of release 0.2.0.
    """

    n_jobs: int | None
    random_state: int | None
    head_: Head
    cohort_: Cohort | None

    _recipe: ClassVar[LearningRecipe] = LearningRecipe()

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from samples and their labels or values, or from a `Dataset`, which has both.

        Samples of one group (a patient, say) and copies, exact or near, are held out together
        wherever the fit tests itself. Samples of zero weight are ignored.
        """
        if self.__sklearn_is_fitted__():
            del self.head_  # A fit that fails must not leave parts of two models.
        task, notes, given = self._task, _notes_of(X), X
        if isinstance(X, Dataset):
            y = task.selected(X).y if y is None else y
            X, groups = X.images, X.groups if groups is None else groups
        X, sample_weight = self._completed(X, y, sample_weight, groups)
        with self._training_samples(X) as samples:
            training = checked_training(
                task,
                samples,
                y,
                sample_weight,
                groups,
                n_jobs=self.n_jobs,
                random_state=self.random_state,
            )
            has_classes = training.target.class_codes is not None
            truth = task.checked(cast(ArrayLike, y), len(samples))[training.rows]
            duplicates = self._duplicates(training)
            labels = truth if has_classes else None
            training, own_notes = self._with_copies_joined(training, duplicates, labels)
            people, digests = training.subjects, duplicates.digests
            self.cohort_ = Cohort.of(given, training.samples, truth, people, digests)
            held_out = self._fit(training)
            distances = np.full(len(training), np.nan)
            distances[... if held_out.indices is None else held_out.indices] = held_out.distances
            self.reference_ = Reference.fit(self._traits(training), training, distances)
        self.familiarity_ = Familiarity.fit(held_out.distances, training.recipe.familiar_quantile)
        indices = held_out.indices
        tested = training if indices is None else training.standing_for_all(indices)
        blended = final_blend(held_out.scores, held_out.rivals, tested)
        self.head_, self.notes_ = task.head(blended, tested, training), notes + own_notes
        self.notes_ += (doubts := self.head_.doubts(tested))
        warn(doubts)
        return self

    def assess(self, X: Any) -> Answers:
        """Return all answers and the `unfamiliar` flags, from one pass over `X`.

        A classifier gives `labels` and `probabilities`, and a regressor `values`, `low` and `high`.
        """
        return self._assess(X)

    def assess_each(self, X: Any) -> Answers:
        """Return what `assess` does, but with no remark on `X` as a whole.

        This suits a fold or a batch of a larger cohort. `reference_.remarks` takes their `traits`.
        """
        scores, unfamiliar, cautions, traits = self._judge(X)
        return replace(self.head_.assess(scores, unfamiliar), cautions=cautions, traits=traits)

    def describe(self) -> list[str]:
        """Say in sentences what the fit chose and assumes, and what the model holds."""
        check_is_fitted(self)
        about_data = (Note(f"About the training data: {note}", note.kind) for note in self.notes_)
        return [*self._describe(), *self.head_.describe(), *about_data]

    def describe_resolution(self) -> list[str]:
        """Return those sentences of `describe` that give the working resolution."""
        return []

    def describe_views(self) -> list[str]:
        """Return the names of the views whose features it uses, if it has views."""
        return []

    def scoring_task(self, positive: Any = None) -> Task:
        """Return the task by which `validate` scores the fitted model."""
        if positive is not None:
            raise InputError(
                "A positive class was given, but only a classifier has one. Leave it out."
            )
        return self._task

    def _assess(self, X: Any) -> Answers:
        answers = self.assess_each(X)
        groups = X.groups if isinstance(X, Dataset | Noted) else None
        is_known = groups is not None and len(groups) == len(answers.traits)
        notes = self.reference_.remarks(answers.traits, groups if is_known else None)
        warn(notes)
        return replace(answers, notes=notes)

    def _judge(self, X: Any) -> tuple[Scores, Array, Cautions, list[Measured]]:
        """Return the samples' scores, `unfamiliar` flags, cautions and traits."""
        cautions, traits = Cautions(), list[Measured]()

        def judge(batch: list[Any], said: Cautions) -> Evidence:
            evidence = self._evidence(batch)
            cautions.extend(said)
            traits.extend(self.reference_.measured(batch, evidence.distances))
            return evidence

        parts = list(self._in_batches(judge, X))
        scores = {k: np.concatenate([part.scores[k] for part in parts]) for k in parts[0].scores}
        distances = np.concatenate([part.distances for part in parts])
        return scores, self._unfamiliar(distances, cautions), cautions, traits

    def _unfamiliar(self, distances: Array, cautions: Cautions) -> Array:
        """Flag what lies far from the training set or does not fit it, and warn of the latter."""
        warn_of(cautions)
        return np.asarray(self.familiarity_.unfamiliar(distances) | [bool(own) for own in cautions])

    def _in_batches(
        self, work: Callable[[list[Any], Cautions], Result], X: Any
    ) -> Iterator[Result]:
        check_is_fitted(self)
        samples = self._samples(X.images if isinstance(X, Dataset) else X)
        for part in chunks(len(samples), BATCH):
            with self._new_samples(samples[part]) as (batch, cautions):
                yield work(batch, cautions)

    def _with_copies_joined(
        self, training: Training, duplicates: Duplicates, labels: Array | None
    ) -> tuple[Training, list[Note]]:
        _, units, notes = independent_units(duplicates, labels, training.groups)
        subjects = merge_groups(training.groups, duplicates.codes)
        return replace(training, groups=units, subjects=subjects, recipe=self._recipe), notes

    @property
    def _task(self) -> Task:
        raise NotImplementedError

    def _completed(
        self, X: Any, y: ArrayLike | None, weights: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Any, ArrayLike | None]:
        """Add to the training samples what the model makes itself. Return them with weights."""
        return X, weights

    @contextmanager
    def _training_samples(self, X: Any) -> Iterator[list[Any]]:
        yield self._samples(X)

    @contextmanager
    def _new_samples(self, samples: list[Any]) -> Iterator[tuple[list[Any], Cautions]]:
        """Make one batch of `_samples` ready to be scored."""
        yield samples, [[] for _ in samples]

    def _samples(self, X: Any) -> list[Any]:
        """Check `X`, and list its samples."""
        raise NotImplementedError

    def _traits(self, training: Training) -> Traits:
        """Choose the plain traits in which cohorts are compared."""
        return Traits()

    def _duplicates(self, training: Training) -> Duplicates:
        """Say which samples are copies of each other."""
        return Duplicates.among_arrays(training.samples)

    def _fit(self, training: Training) -> Evidence:
        """Learn, and return evidence on samples as if each one's group had been left out."""
        raise NotImplementedError

    def _evidence(self, samples: list[Any]) -> Evidence:
        raise NotImplementedError

    def _describe(self) -> list[str]:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "head_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def warn_of(cautions: Cautions) -> None:
    """Raise one `DataWarning` for each distinct sentence."""
    warn(dict.fromkeys(Note(sentence, "doubt") for own in cautions for sentence in own))


def _notes_of(X: Any) -> list[Note]:
    if not isinstance(X, Dataset):
        return X.anonymous_notes() if isinstance(X, Noted) else []
    groups = [] if X.groups is None else map(str, X.groups)
    return Noted((), X.notes, {*X.private, *X.names, *groups}).anonymous_notes()
