"""The arguments of `fit`, checked."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from morphora.datasets.arguments import one_each
from morphora.datasets.groups import merge_groups
from morphora.learning.targets import Classes
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

ClassWeight = str | dict[Any, float] | None

# The power of a class's size by which each of its images' weights is divided.
_BALANCING = {None: 0.0, "sqrt": 0.5, "balanced": 1.0}


def checked_training(
    samples: list[Any],
    labels: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    class_weight: ClassWeight = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Training:
    """Check the arguments of a classifier's `fit`, and weigh the classes."""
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
    group_codes = merge_groups(
        np.arange(count) if groups is None else one_each(groups, count, "Groups")
    )
    if not isinstance(random_state, int | np.integer):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return Training(
        samples=[samples[row] for row in rows],
        target=Classes(classes, codes),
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
    return one_each(labels, count, "Labels")


def _checked_weights(given: ArrayLike, count: int) -> Array:
    weights = one_each(np.asarray(given, np.float64), count, "Sample weights")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError(
            "Sample weights arrived that are negative, not finite or all zero; expected finite "
            "weights of zero or more, and some above zero."
        )
    return weights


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
