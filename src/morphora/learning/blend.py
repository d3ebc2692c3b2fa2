"""How far to trust each source of scores, from its scores on held-out samples."""

from typing import NamedTuple

import numpy as np

from morphora.learning.training import Training
from morphora.numerics.arrays import Array

# Every source gets this, so that the shares are even where no source is of any use.
_FLOOR = 1e-9


class Blend(NamedTuple):
    """Each source's share, and the scores blended with shares that were chosen without each row."""

    shares: dict[str, float]
    held_out: Array


def blend(scores: dict[str, Array], training: Training) -> Blend:
    """Find shares by non-negative least squares on the targets, averaged over resampled groups.

    Among many sources and few samples, some source fits by luck. Averaging spreads that luck, and
    the resamples that lack a sample tell how well the blend itself does on new ones. The log-loss
    would rest on the few mistakes of a small set, and shares chosen by it did worse.
    """
    from scipy.optimize import nnls

    recipe, count = training.recipe, len(scores)
    if count == 1:
        return Blend(dict.fromkeys(scores, 1.0), next(iter(scores.values())).astype(np.float64))
    stack = np.stack([*scores.values(), training.target.matrix], axis=1, dtype=np.float64)
    tested = training.weights * training.testable
    centred = training.target.deciding(stack)
    centred = centred - np.average(centred, axis=0, weights=tested + _FLOOR)
    products = (centred @ centred.mT).reshape(len(training), -1)
    groups = np.unique(training.groups, return_inverse=True)[1]
    rng = np.random.default_rng(training.random_state)
    draws = rng.poisson(size=(groups.max() + 1, recipe.resamples))[groups]
    shares = np.empty((recipe.resamples, count))
    for own, sums in zip(shares, (draws.T * tested) @ products, strict=True):
        gram = sums.reshape(count + 1, count + 1)
        factor = np.linalg.cholesky(gram[:-1, :-1] + recipe.blend_penalty * np.eye(count))
        own[:] = nnls(factor.T, np.linalg.solve(factor, gram[:-1, -1]))[0] + _FLOOR
    shares /= shares.sum(axis=1, keepdims=True)
    lacking = (draws == 0) + _FLOOR
    without = lacking @ shares / lacking.sum(axis=1, keepdims=True)
    held_out = np.einsum("ns,nso->no", without, stack[:, :-1])
    return Blend(dict(zip(scores, shares.mean(axis=0).tolist(), strict=True)), held_out)


def adds_to(known: dict[str, Array], new: dict[str, Array], training: Training) -> bool:
    """Tell whether new sources lower the blend's held-out error by more than its standard error."""
    before, after = (
        training.errors(blend(each, training).held_out) for each in (known, known | new)
    )
    gains = before - after
    return bool(gains.sum() > gains.std() * len(gains) ** 0.5)


def kept(shares: dict[str, float], least: float) -> dict[str, float]:
    """Drop the small shares, but never all, and scale the others to add up to 1."""
    large = {name: s for name, s in shares.items() if s >= min(least, max(shares.values()))}
    return {name: share / sum(large.values()) for name, share in large.items()}


def final_blend(scores: dict[str, Array], rivals: dict[str, Array], training: Training) -> Blend:
    """Blend the chosen sources. Their rivals enter `held_out`, or the choice flatters it."""
    chosen = blend(scores, training)
    return Blend(chosen.shares, blend(rivals | scores, training).held_out) if rivals else chosen
