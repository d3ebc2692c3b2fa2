"""From class scores to probabilities, by a fit to scores of held-out samples."""

from dataclasses import dataclass

import numpy as np

from morphora.learning.blend import Blend
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

# Gains are for scores whose mean gap from their row's best is 1.
_LEAST_GAIN = 1e-3
_GAINS = np.geomspace(0.01, 40, 100)


@dataclass(frozen=True)
class Calibration:
    """`softmax(Σₛ weights[s] · scores[s] + offsets)`, over sources of scores s."""

    weights: dict[str, float]
    offsets: Array

    @classmethod
    def fit(
        cls, blended: Blend, training: Training, *, with_offsets: bool
    ) -> tuple["Calibration", Array]:
        """Return the calibration, and the held-out log-probabilities under it.

        One gain and the offsets minimise the weighted log-loss. The gain is positive, so one source
        without offsets keeps its order of classes. With offsets, scores that say nothing give the
        priors.
        """
        if not training.testable.any():
            return cls(blended.shares, np.zeros(training.n_classes)), log_softmax(blended.held_out)
        usual = training.means * with_offsets
        base = np.log(usual) if with_offsets else usual
        scores = blended.held_out - usual
        scores -= scores.max(axis=1, keepdims=True)
        # Scores that differ only by rounding must not be magnified.
        scale = -float(scores.mean()) if scores.mean() < -1e-9 else 1.0
        loss = _LogLoss.of(scores / scale, base, training, with_offsets)
        gain, offsets = loss.minimum()
        if len(training) <= training.recipe.few_samples:
            gain, offsets = loss.minimum(loss.expected_gain(offsets))
        gain /= scale
        weights = {name: gain * share for name, share in blended.shares.items()}
        logs = log_softmax(gain * scores + base + offsets)
        return cls(weights, base + offsets - gain * usual), logs

    def logits(self, scores: dict[str, Array]) -> Array:
        terms = (weight * scores[name].astype(np.float64) for name, weight in self.weights.items())
        return np.asarray(sum(terms) + self.offsets)


def log_softmax(logits: Array) -> Array:
    """Return the log-probabilities of each row of logits."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


@dataclass(frozen=True)
class _LogLoss:
    """Of `softmax(gain · scores + base + offsets)`. `targets` are weighted probabilities."""

    scores: Array
    base: Array
    targets: Array
    offset_spread: float | None

    @classmethod
    def of(cls, scores: Array, base: Array, training: Training, with_offsets: bool) -> "_LogLoss":
        """Smooth the targets as Platt (1999) does, so that a few right answers are no certainty.

        A class of one group is always missed when that group is held out, which says nothing of how
        often it would be found. So each of its samples counts half as that miss, and half as a hit.
        """
        indicators, untested = training.target.matrix, ~training.testable
        n_classes, doubt = indicators.shape[1], 1 / (len(training) + 2)
        targets = np.where(indicators, 1 - doubt, doubt / (n_classes - 1))
        targets *= (training.weights / (1 + untested))[:, None]
        hits = (indicators[untested] - 1) * n_classes / (n_classes - 1)
        spread = training.recipe.offset_spread if with_offsets else None
        return cls(np.vstack([scores, hits]), base, np.vstack([targets, targets[untested]]), spread)

    def __call__(self, point: Array) -> tuple[float, Array]:
        gain, offsets = point[0], point[1:]
        logs = log_softmax(gain * self.scores + self.base + offsets)
        errors = self.targets.sum(axis=1, keepdims=True) * np.exp(logs) - self.targets
        pull = offsets / (self.offset_spread or 1) ** 2
        value = pull @ offsets / 2 - np.vdot(self.targets, logs)
        return float(value), np.append(np.vdot(self.scores, errors), errors.sum(axis=0) + pull)

    def minimum(self, gain: float | None = None) -> tuple[float, Array]:
        """Return the best gain, unless one is given, and the best offsets."""
        from scipy.optimize import minimize

        start = np.append(gain or 1.0, np.zeros(len(self.base)))
        free = (None, None) if self.offset_spread else (0, 0)
        bounds = [(gain or _LEAST_GAIN, gain)] + [free] * len(self.base)
        if gain and not self.offset_spread:
            return gain, start[1:]
        options = {"ftol": 1e-13}
        best = minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        return float(best[0]), best[1:]

    def expected_gain(self, offsets: Array) -> float:
        """Average over the gains that a few samples leave possible, where the best is often luck.

        The prior is even in the gain's logarithm. The likelihood counts half, since each pair of
        samples enters twice: in the held-out score of the one, and in that of the other.
        """
        logs = log_softmax(_GAINS[:, None, None] * self.scores + self.base + offsets)
        likelihoods = (self.targets * logs).sum(axis=(1, 2)) / 2
        chances = np.exp(likelihoods - likelihoods.max()) * _GAINS / (_GAINS + 0.02)
        return float(np.exp(np.average(np.log(_GAINS + 0.2), weights=chances)) - 0.2)
