"""How far to trust each source of scores, from its scores on held-out samples."""

import numpy as np

from morphora.learning.training import Training
from morphora.numerics.arrays import Array

# Every source gets this, so that the shares are even where no source is of any use.
_FLOOR = 1e-9
# A share below this is only that floor.
NO_SHARE = 1e-6


def blend(
    scores: dict[str, Array], training: Training, indices: Array | None = None
) -> dict[str, float]:
    """Return each source's share, by non-negative least squares on the targets.

    The log-loss would rest on the few mistakes of a small set, and shares chosen by it did worse.
    """
    from scipy.optimize import nnls

    stack, tested = testable(scores, training, indices)
    shares = np.full(len(scores), _FLOOR)
    if len(tested):
        stack = tested.target.deciding(np.concatenate([stack, tested.target.matrix[None]]))
        stack -= np.average(stack, axis=1, weights=tested.weights, keepdims=True)
        columns = (stack * np.sqrt(tested.weights)[:, None]).reshape(len(stack), -1).T
        penalty = training.recipe.blend_penalty**0.5 * np.eye(len(scores), len(stack))
        columns = np.vstack([columns, penalty])
        shares += nnls(columns[:, :-1], columns[:, -1])[0]
    return dict(zip(scores, (shares / shares.sum()).tolist(), strict=True))


def testable(
    scores: dict[str, Array], training: Training, indices: Array | None
) -> tuple[Array, Training]:
    """Stack the scores, less those of any class that has one group and so cannot be held out."""
    indices = np.arange(len(training)) if indices is None else indices
    is_testable = training.testable[indices]
    stack = np.stack([each[is_testable] for each in scores.values()]).astype(np.float64)
    return stack, training.standing_for_all(indices[is_testable])
