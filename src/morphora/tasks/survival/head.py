"""From scores to a risk and a survival curve, by proportional hazards."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.events import as_records
from morphora.features.explanation import Explanation, Reasons
from morphora.learning.blend import Blend
from morphora.learning.hazards import BaselineHazard, RiskSets, cox_slopes
from morphora.learning.targets import Durations
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.messages.wording import counted, number
from morphora.numerics.arrays import Array
from morphora.scores.concordance import concordance
from morphora.scores.survival import survival_column
from morphora.tasks.head import Answers, Head, Scores

# Of the prior on the log hazard ratio for one standard deviation of the scores.
_PRECISION = 1.0
# Scores that did no better than chance keep their order, and give everyone nearly one curve.
_LEAST_SLOPE = 1e-3
_FEW_EVENTS = 30


@dataclass(frozen=True)
class Prognoses(Answers):
    """For each subject: its risk, which is the log of its hazard over an average subject's."""

    risks: Array
    baseline: BaselineHazard
    horizons: tuple[float, ...]

    def survival(self, times: ArrayLike) -> Array:
        """Return `(subjects, times)` probabilities of having had no event by each time."""
        asked, last = checked_times(times), self.baseline.times[-1]
        if (asked > last).any():
            beyond = (
                f"Survival to {asked.max():g} was asked for, but few training subjects were "
                f"followed beyond {number(last)}. After that time the curves are extrapolated "
                "with a constant hazard, which is a guess. Check that the time is in the unit of "
                "the durations."
            )
            warn([Note(beyond, "doubt")])
        return self.baseline.survival(self.risks, asked)

    def columns(self) -> dict[str, list[Any]]:
        curves = zip(self.horizons, self.survival(self.horizons).T.tolist(), strict=True)
        return {
            "risk": self.risks.tolist(),
            **{survival_column(time): own for time, own in curves},
            "unfamiliar": self.unfamiliar.tolist(),
        }


@dataclass(frozen=True)
class SurvivalHead(Head):
    """`risk = Σₛ weights[s] · scores[s] + offset`, and `survival(t) = exp(-baseline(t) · eʳⁱˢᵏ)`.

    `concordance` is that of the held-out training samples, of which `n_events` had an event.
    """

    weights: dict[str, float]
    offset: float
    baseline: BaselineHazard
    horizons: tuple[float, ...]
    concordance: float
    n_events: int

    @classmethod
    def fit(cls, blended: Blend, tested: Training, horizons: tuple[float, ...]) -> Self:
        """Fit Cox's model to the held-out scores, so that the curves suit new subjects."""
        target, scores = cast(Durations, tested.target), blended.held_out[:, 0]
        sets = RiskSets(target.events, target.durations, tested.weights)
        middle, spread = float(np.average(scores, weights=tested.weights)), scores.std() + 1e-6
        slope = cox_slopes((scores[:, None] - middle) / spread, sets, _PRECISION)[0]
        # Scores that hardly vary are not blown up, since new subjects' may vary more.
        gain = float(max(slope, _LEAST_SLOPE) / max(spread, 0.05))
        risks = gain * (scores - middle)
        return cls(
            {name: gain * share for name, share in blended.shares.items()},
            -gain * middle,
            BaselineHazard.fit(sets, risks, tested.subjects),
            horizons,
            concordance(target.events, target.durations, risks),
            len(np.unique(tested.subjects[target.events])),
        )

    @property
    def gains(self) -> dict[str, float]:
        return self.weights

    def assess(self, scores: Scores, unfamiliar: Array) -> Prognoses:
        terms = (weight * scores[name][:, 0] for name, weight in self.weights.items())
        risks = np.asarray(self.offset + sum(terms), float)
        return Prognoses(risks, self.baseline, self.horizons, unfamiliar=unfamiliar)

    def contrast(self, scores: Scores) -> Array:
        return np.ones(1)

    def explanation(self, scores: Scores, reasons: Reasons, unfamiliar: bool) -> Explanation:
        found = self.assess(scores, np.array([unfamiliar]))
        risk, curve = float(found.risks[0]), found.survival(self.horizons)[0].tolist()
        survival = dict(zip(self.horizons, curve, strict=True))
        return Explanation.of_number(reasons, risk, risk, unfamiliar, survival=survival)

    def as_in_training(self, y: Array) -> tuple[Array, Array]:
        truth, weights = as_records(y), np.ones(len(y))
        return Durations.of(truth["event"], truth["duration"], weights).matrix, weights

    def describe(self) -> list[str]:
        last = number(self.baseline.times[-1])
        said = [
            f"It learned from {counted(self.n_events, 'event')}, and ranked held-out training "
            f"subjects with a concordance of {self.concordance:.2f}. The risk is the log of the "
            "hazard ratio against an average subject. The survival curves assume that this ratio "
            f"holds at all times, and rest on data up to a time of {last}."
        ]
        few = f"With fewer than {_FEW_EVENTS} events, the risks and the curves are very uncertain."
        return said + [few] * (self.n_events < _FEW_EVENTS)


def checked_times(times: ArrayLike) -> Array:
    try:
        found = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        found = np.array([np.nan])
    if found.ndim != 1 or not (np.isfinite(found) & (found >= 0)).all():
        raise InputError(
            f"The times {times!r} are not valid; expected numbers that are not negative, in the "
            "unit of the durations, such as [365, 730]."
        )
    return found
