"""From class scores to probabilities, by a fit to scores of held-out samples."""

from dataclasses import dataclass

import numpy as np

from morphora.learning.blend import blend, testable
from morphora.learning.training import Training
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Calibration:
    """`softmax(Σₛ weights[s] · scores[s] + offsets)`, over sources of scores s."""

    weights: dict[str, float]
    offsets: Array

    @classmethod
    def fit(
        cls,
        scores: dict[str, Array],
        training: Training,
        indices: Array | None = None,
        *,
        with_offsets: bool,
    ) -> "Calibration":
        """Fit to held-out `scores` of all training samples, or of some `indices`.

        The sources are blended, and one gain and the offsets minimise the weighted log-loss. The
        gain is positive, so one source without offsets keeps its order of classes. Targets are
        smoothed as by Platt (1999), so that a few samples, all right, do not give certainty.
        """
        from scipy.optimize import minimize

        shares = blend(scores, training, indices)
        stack, tested = testable(scores, training, indices)
        count, n_classes = stack.shape[1:]
        if count == 0:
            return cls(shares, np.zeros(n_classes))
        blended = np.tensordot(list(shares.values()), stack, 1)
        blended -= blended.max(axis=1, keepdims=True)
        # Scores that differ only by rounding must not be magnified.
        scale = -float(blended.mean()) if blended.mean() < -1e-9 else 1.0
        blended /= scale
        doubt = 1 / (count + 2)
        targets = np.where(tested.target.matrix, 1 - doubt, doubt / (n_classes - 1))

        def loss(point: Array) -> tuple[float, Array]:
            gain, offsets = point[0], point[1:]
            logs = log_softmax(gain * blended + offsets)
            errors = tested.weights[:, None] * (np.exp(logs) - targets)
            pull = offsets / training.recipe.offset_spread**2
            value = pull @ offsets / 2 - tested.weights @ (targets * logs).sum(axis=1)
            return value, np.append(np.vdot(blended, errors), errors.sum(axis=0) + pull)

        start = np.append(1.0, np.zeros(n_classes))
        bounds = [(1e-3, None)] + [(None, None) if with_offsets else (0, 0)] * n_classes
        best = minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13}
        ).x
        gain = float(best[0]) / scale
        return cls({name: gain * share for name, share in shares.items()}, best[1:])

    def logits(self, scores: dict[str, Array]) -> Array:
        terms = (weight * scores[name].astype(np.float64) for name, weight in self.weights.items())
        return np.asarray(sum(terms) + self.offsets)


def log_softmax(logits: Array) -> Array:
    """Return the log-probabilities of each row of logits."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
