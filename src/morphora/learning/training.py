"""A checked training set: what every classifier's `fit` starts from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from morphora.datasets.groups import merge_groups
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

ClassWeight = str | dict[Any, float] | None

# The power of a class's size by which each of its images' weights is divided.
_BALANCING = {None: 0.0, "sqrt": 0.5, "balanced": 1.0}


@dataclass(frozen=True)
class Training:
    """Samples with their classes, weights and groups. It is never part of a fitted model.

    Attributes
    ----------
    samples
        Images (perhaps lazy handles) or matrices. Those of zero weight are left out.
    classes, codes
        The sorted labels, and each sample's index into them.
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
    classes: Array
    codes: Array
    weights: Array
    groups: Array
    subjects: Array
    rows: Array
    n_jobs: int | None
    random_state: int

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def priors(self) -> Array:
        """Each class's share of the weight."""
        totals = np.bincount(self.codes, self.weights, self.n_classes)
        return np.asarray(totals / totals.sum())

    @property
    def testable(self) -> Array:
        """Whether each sample's class is still there when the sample's group is held out."""
        present = np.unique(np.stack([self.codes, self.groups]), axis=1)[0]
        return np.asarray(np.bincount(present, minlength=self.n_classes)[self.codes] > 1)

    def take(self, indices: Array) -> "Training":
        """Return some of the samples, with the same classes and weights."""
        return replace(
            self,
            samples=[self.samples[index] for index in indices],
            codes=self.codes[indices],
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
        weights = some.weights * self.priors[some.codes] / some.priors[some.codes]
        return replace(some, weights=weights / weights.mean())

    def draw(self, count: int) -> Array:
        """Return the sorted indices of at most `count` random samples, even over the classes."""
        order = np.random.default_rng(self.random_state).permutation(len(self))
        turn = np.empty(len(self), int)
        for code in range(self.n_classes):
            members = self.codes[order] == code
            turn[members] = np.arange(members.sum())
        return np.sort(order[np.argsort(turn, kind="stable")[:count]])


def checked_training(
    samples: list[Any],
    labels: ArrayLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    *,
    class_weight: ClassWeight,
    n_jobs: int | None,
    random_state: Any,
) -> Training:
    """Check the arguments of `fit`, and weigh the classes."""
    count = len(samples)
    labels = _checked_labels(labels, count)
    weights = np.ones(count) if sample_weight is None else _checked_weights(sample_weight, count)
    rows = np.flatnonzero(weights)
    classes, codes = np.unique(labels[rows], return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"Only one class arrived, {classes[0].item()!r}; expected at least two to tell apart."
        )
    weights = weights[rows]
    weights *= _class_weights(class_weight, classes, np.bincount(codes, weights))[codes]
    if groups is None:
        group_codes = np.arange(count)
    else:
        group_codes = merge_groups(_one_each(np.asarray(groups), count, "Groups"))
    if not isinstance(random_state, int | np.integer):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return Training(
        samples=[samples[row] for row in rows],
        classes=classes,
        codes=codes,
        weights=weights / weights.mean(),
        groups=group_codes[rows],
        subjects=group_codes[rows],
        rows=rows,
        n_jobs=n_jobs,
        random_state=int(random_state),
    )


def _checked_labels(given: ArrayLike | None, count: int) -> Array:
    if given is None:
        raise InputError("fit requires y to be passed, but the target y is None. Give the labels.")
    try:
        labels = column_or_1d(given, warn=True)
        check_classification_targets(labels)
    except (ValueError, TypeError) as error:
        raise InputError(f"Expected one integer or text label for each sample. {error}") from error
    # A saved model holds no object arrays.
    return _one_each(
        np.array(labels.tolist()) if labels.dtype == object else labels, count, "Labels"
    )


def _checked_weights(given: ArrayLike, count: int) -> Array:
    weights = _one_each(np.asarray(given, dtype=np.float64), count, "Sample weights")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError(
            "Sample weights arrived that are negative, not finite or all zero; expected finite "
            "weights of zero or more, and some above zero."
        )
    return weights


def _one_each(values: Array, count: int, name: str) -> Array:
    if values.shape != (count,):
        raise InputError(
            f"{name} of shape {values.shape} arrived; expected one for each of {count} samples."
        )
    return values


def _class_weights(rule: ClassWeight, classes: Array, sizes: Array) -> Array:
    if not isinstance(rule, dict):
        if not isinstance(rule, str | None) or rule not in _BALANCING:
            raise InputError(
                f"class_weight={rule!r} arrived; expected 'balanced', 'sqrt', None or a dict from "
                "label to weight."
            )
        return np.asarray(sizes ** -_BALANCING[rule])
    labels = classes.tolist()
    weights = np.array([rule.get(label, 1.0) for label in labels], dtype=np.float64)
    # A fold may lack a class, so a stray key is a mistake only while some class has no key.
    misspelt = set(rule) - set(labels) and set(labels) - set(rule)
    if misspelt or not (np.isfinite(weights).all() and weights.min() > 0):
        raise InputError(
            f"class_weight={rule!r} arrived; expected weights above zero for labels among {labels}."
        )
    return weights
