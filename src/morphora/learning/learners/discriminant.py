"""The linear discriminant, for coordinates whose errors are about normal and strongly correlated.

It discounts the directions in which members of one class differ anyway, such as growth. From a few
dozen specimens it learns those better than logistic regression does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphora.learning.learner import Blocks, HeldOut
from morphora.learning.learners.linear import Linear
from morphora.learning.targets import Classes, FittedInTurn
from morphora.learning.training import Training
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class NormalClasses(FittedInTurn, Classes):
    """Classes that are normal, each about its own mean, with one covariance S."""

    def linear_fit(self, points: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
        """Return the log odds under `S + penalty · tr(S²) / tr(S) · I`.

        That ratio is the variance of a typical direction, however many empty ones there are.
        """
        members = self.matrix * (weights / weights.sum())[:, None]
        priors = members.sum(axis=0)
        means = members.T @ points / np.maximum(priors, 1e-300)[:, None]
        spread = (points - means[self.codes]) * np.sqrt(members.sum(axis=1))[:, None]
        is_wide = spread.shape[1] > len(spread)
        gram = spread @ spread.T if is_wide else spread.T @ spread
        ridge = max(penalty * np.square(gram).sum() / (gram.trace() or 1), 1e-6)
        gram += ridge * np.eye(len(gram))
        if is_wide:
            slopes = (means.T - spread.T @ np.linalg.solve(gram, spread @ means.T)) / ridge
        else:
            slopes = np.linalg.solve(gram, means.T)
        odds = np.log(np.maximum(priors, 1e-300)) - (means.T * slopes).sum(axis=0) / 2
        return slopes, np.where(priors > 0, odds, -1e12)

    def take(self, indices: Array) -> "NormalClasses":
        return NormalClasses(self.labels, self.codes[indices])


@dataclass(frozen=True)
class Discriminant(Linear):
    """A linear learner for classes, whose slopes come from their means and shared covariance."""

    @classmethod
    def fit(
        cls, block: str, penalties: Sequence[float], blocks: Blocks, training: Training
    ) -> HeldOut:
        target = NormalClasses(np.arange(len(training.means)), training.codes)
        return super().fit(block, penalties, blocks, replace(training, target=target))
