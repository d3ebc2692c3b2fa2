"""The linear learner, for named quantities: logistic regression, or ridge regression for values.

It extrapolates where a kernel falls back to the mean, and needs fewer samples. Least squares would
not do for classes: one that lies between two others is never the likeliest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from morphora.learning.calibration import log_softmax
from morphora.learning.kernels import BlockKernel, Kernels
from morphora.learning.learner import Blocks, HeldOut, Terms
from morphora.learning.learners.spread import Spread, sketch
from morphora.learning.training import Training
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Linear:
    """`f(x) = (x - centre) @ slopes + intercepts`, under a softmax if the outputs are classes.

    The block's columns should be of like size, since the penalty on their slopes is the same. Its
    one kernel gives the centre, and serves only to find the samples that are like another.
    """

    # Enough that the examples shown are a few near ones, and not the nearest alone.
    ridge: ClassVar[float] = 0.1
    held: ClassVar[None] = None

    kernels: Kernels
    penalty: float
    slopes: Array
    intercepts: Array
    means: Array
    spread: Spread
    has_softmax: bool

    @classmethod
    def fit(
        cls, block: str, penalties: Sequence[float], blocks: Blocks, training: Training
    ) -> HeldOut:
        """Try each penalty in turn, for as long as the held-out error falls."""
        recipe, has_softmax = training.recipe, training.target.class_codes is not None
        kernel = BlockKernel.around(blocks[block], recipe.sharpness)
        points = blocks[block] - kernel.centre
        splits = training.folds(recipe.linear_folds(len(training)))
        # The last fit leaves nothing out.
        weights = np.tile(training.weights, (len(splits) + 1, 1))
        for own, (_, test) in zip(weights, splits, strict=False):
            own[test] = 0
        tried: list[tuple[float, float, Array, tuple[Array, Array]]] = []
        for penalty in penalties:
            slopes, intercepts = training.target.linear_fits(points, weights, penalty)
            held_out = np.tile(training.means, (len(training), 1))
            for fold, (_, test) in enumerate(splits):
                outputs = points[test] @ slopes[fold] + intercepts[fold]
                held_out[test] = _linked(outputs, has_softmax)
            error = training.error(held_out)
            if tried and error >= tried[-1][0]:
                break
            tried.append((error, penalty, held_out, (slopes[-1].copy(), intercepts[-1].copy())))
        _, penalty, held_out, solution = tried[-1]
        seed = str(training.random_state)
        sketches = sketch([kernel.place(blocks[block])], seed, recipe.sketch_width)
        spread, distances = Spread.fit(sketches, seed, training)
        learner = cls({block: kernel}, penalty, *solution, training.means, spread, has_softmax)
        return HeldOut(learner, held_out, distances)

    def refit(self, blocks: Blocks, training: Training, *, keep_samples: bool) -> HeldOut:
        return self.fit(self.block, [self.penalty], blocks, training)

    @property
    def block(self) -> str:
        return next(iter(self.kernels))

    def scores(self, blocks: Blocks) -> tuple[Array, Array]:
        features, kernel, known = blocks[self.block], self.kernels[self.block], self.spread
        points = features - kernel.centre
        sketches = sketch([kernel.place(features)], known.seed, known.centres.shape[1])
        scores = _linked(points @ self.slopes + self.intercepts, self.has_softmax)
        return scores, known.distances(sketches)

    def terms(self, blocks: Blocks, contrast: Array) -> Terms:
        scores = self.scores(blocks)[0]
        pulls = np.broadcast_to(contrast, scores.shape)
        if self.has_softmax:
            pulls = scores * (pulls - (scores @ contrast)[:, None])
        return {self.block: ((scores - self.means) @ contrast, pulls @ self.slopes.T)}


def _linked(outputs: Array, has_softmax: bool) -> Array:
    return np.exp(log_softmax(outputs)) if has_softmax else outputs
