"""Logistic regression for several weightings of the same samples, such as folds, all at once."""

from collections.abc import Callable

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.optimizer import minimize

# A fit ends with a step that gains less than this share of what all its steps have gained.
_TOLERANCE, _MOST_STEPS = 1e-8, 200
# A typical second derivative of one sample's log-loss, near the solution.
_CURVATURE = 0.02
# Chances below the exponential of this would be subnormal numbers, which are slow.
_LEAST_LOGIT = -50.0
# The intercept of a class that has no weight, and so gets no chance.
_ABSENT = -1e3


def softmax_fits(
    points: Array, indicators: Array, weights: Array, penalty: float
) -> tuple[Array, Array]:
    """Minimise `Σᵢ wᵢ · log-lossᵢ + penalty · |slopes|² / 2` for each row w of `weights`.

    Takes `(n, features)` points, `(n, classes)` indicators and `(fits, n)` weights. Returns
    `(fits, features, classes)` slopes and `(fits, classes)` intercepts. For two classes, the
    penalty is on the difference of their slopes, as is usual.
    """
    totals = weights @ indicators
    is_present = totals > 0
    penalties = penalty * np.where(is_present.sum(axis=1) == 2, 2, 1)
    # Along the points' main axes, scaled by the curvature, a few dozen steps are enough.
    places, lengths, axes = np.linalg.svd(points, full_matrices=False)
    scales = (_CURVATURE * np.append(lengths**2, len(points)) + penalty) ** -0.5
    design = (np.hstack([places * lengths, np.ones((len(points), 1))]) * scales).astype(np.float32)
    stiffness = np.outer(penalties, np.append(scales[:-1] ** 2, 0)).astype(np.float32)
    truth, shares = indicators.T.astype(np.float32, "C"), weights.astype(np.float32)
    priors = np.log(totals, out=np.full(totals.shape, _ABSENT), where=is_present)
    offsets, shape = priors.astype(np.float32)[:, :, None], (len(truth), design.shape[1])

    def objective(parameters: Array, which: Array) -> tuple[Array, Callable[[], Array]]:
        own = parameters.reshape(-1, *shape)
        logits = (own.reshape(-1, shape[1]) @ design.T).reshape(len(own), len(truth), -1)
        logits += offsets[which]
        logits -= logits.max(axis=1, keepdims=True)
        chances = np.exp(np.maximum(logits, _LEAST_LOGIT))
        sums = chances.sum(axis=1)
        losses = np.log(sums) - np.einsum("fcn,cn->fn", logits, truth)
        pulls = own * stiffness[which, None]
        energies = (losses * shares[which]).sum(axis=1, dtype=np.float64)
        energies += np.einsum("fcd,fcd->f", pulls, own) / 2

        def gradient() -> Array:
            misses = (chances / sums[:, None] - truth) * shares[which, None]
            slopes: Array = misses.reshape(-1, len(design)) @ design
            return np.asarray(slopes.reshape(len(own), -1) + pulls.reshape(len(own), -1))

        return energies, gradient

    start = np.zeros((len(weights), shape[0] * shape[1]), np.float32)
    found = minimize(objective, start, "lbfgs", _MOST_STEPS, _TOLERANCE).parameters
    solutions = found.reshape(-1, *shape) * scales * is_present[:, :, None]
    return axes.T @ solutions[:, :, :-1].mT, priors + solutions[:, :, -1]
