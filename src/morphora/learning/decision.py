"""The threshold from which one class is chosen, set to reach a sensitivity or a specificity."""

from dataclasses import dataclass

import numpy as np

from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Threshold:
    """The class `positive` is chosen where its log odds against the rest reach `odds`.

    `sensitivity` and `specificity` are what that gave on the held-out training samples. `aim` is
    the one of them that was asked for, and `aims_at` its name.
    """

    positive: int
    odds: float
    sensitivity: float
    specificity: float
    aim: float
    aims_at: str

    @classmethod
    def fit(
        cls,
        logs: Array,
        codes: Array,
        positive: int,
        rate: float,
        *,
        of_positives: bool,
        usual: float = 0.0,
    ) -> "Threshold":
        """Aim at a sensitivity, or a specificity, from held-out log-probabilities.

        A new sample falls below the k-th lowest of n with a chance of `k / (n + 1)`, so that rank
        is used, and not the plain quantile, which would fall short of the aim on new samples.
        `usual` is the log odds from which the class would be chosen without an aim.
        """
        odds, is_positive = log_odds(logs, positive), codes == positive
        sign = 1 if of_positives else -1
        own = sign * odds[is_positive == of_positives]
        limit = float(np.quantile(own, 1 - rate, method="weibull")) - 1e-9
        # Where the others all lie far off, the aim is no reason to stay short of the usual odds.
        others = sign * odds[is_positive != of_positives]
        limit = sign * min(limit, max(sign * usual, (limit + float(others.max())) / 2))
        rates = np.mean(odds[is_positive] >= limit), np.mean(odds[~is_positive] < limit)
        aims_at = "sensitivity" if of_positives else "specificity"
        return cls(positive, limit, float(rates[0]), float(rates[1]), float(rate), aims_at)

    @property
    def probability(self) -> float:
        return float(np.exp(-np.logaddexp(0, -self.odds)))

    @property
    def aim_text(self) -> str:
        """The aim inside a sentence, as "a sensitivity of 90%"."""
        return f"a {self.aims_at} of {100 * self.aim:g}%"

    @property
    def least_count(self) -> int:
        """The fewest people who can support the aim: below all n of them lies 1 / (n + 1)."""
        return int(np.ceil(self.aim / max(1 - self.aim, 1e-9) - 1e-6))

    def is_reached(self, logs: Array) -> Array:
        """Tell for each row of log-probabilities whether the positive class is chosen."""
        return np.asarray(log_odds(logs, self.positive) >= self.odds)


def log_odds(logs: Array, positive: int) -> Array:
    """Return the log odds of one class against the rest, from rows of log-probabilities."""
    rest = np.logaddexp.reduce(np.delete(logs, positive, axis=1), axis=1)
    return np.asarray(logs[:, positive] - rest)
