"""The arguments of `fit`, checked."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from morphora.datasets.arguments import one_each
from morphora.datasets.groups import merge_groups
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.tasks.task import Task


def checked_training(
    task: Task,
    samples: list[Any],
    y: ArrayLike | None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Training:
    """Check the arguments of `fit`, and leave out the samples whose weight is zero."""
    if y is None:
        raise InputError(
            "fit requires y to be passed, but the target y is None. Give what is to be predicted."
        )
    count = len(samples)
    truth = task.checked(y, count)
    rows, weights = _checked_weights(sample_weight, count)
    target, weights = task.target(truth[rows], weights)
    codes = merge_groups(np.arange(count) if groups is None else one_each(groups, count, "Groups"))
    if not isinstance(random_state, int | np.integer):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return Training(
        samples=[samples[row] for row in rows],
        target=target,
        weights=weights / weights.mean(),
        groups=codes[rows],
        subjects=codes[rows],
        rows=rows,
        n_jobs=n_jobs,
        random_state=int(random_state),
    )


def _checked_weights(given: ArrayLike | None, count: int) -> tuple[Array, Array]:
    """Return the rows whose weight is not zero, and their weights."""
    given = np.ones(count) if given is None else given
    weights = one_each(np.asarray(given, np.float64), count, "Sample weights")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError(
            "Some sample weights are negative or not finite, or all are zero; expected finite "
            "weights of zero or more, and some above zero."
        )
    return np.flatnonzero(weights), weights[weights > 0]
