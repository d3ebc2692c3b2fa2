"""The scores of predicted risks, against times of which some are censored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from morphora.learning.hazards import RiskSets
from morphora.messages.wording import number, percent
from morphora.numerics.arrays import Array
from morphora.scores.concordance import ordered_pairs, time_ranks
from morphora.scores.estimates import CONFIDENCE, Estimate, Limits, Weights
from morphora.scores.jackknife import Jackknife
from morphora.scores.predictions import Predictions, cell_means
from morphora.scores.probabilities import Coefficient, hazard_slope

# With fewer events there are two risk groups, and not three.
_EVENTS_FOR_THIRDS = 45


def survival_column(time: float) -> str:
    return f"survival_{time:.12g}"


def usual_horizon(truth: Array) -> float:
    """Return a round time near the median duration, with an event by then if that can be had."""
    durations, early = truth["duration"], truth["duration"][truth["event"]]
    middle = max(np.median(durations), np.quantile(early, 0.25) if len(early) else 0)
    middle = middle if middle < durations.max() else durations.mean()
    for digits in range(3):
        rounded = float(f"{middle:.{digits}e}")
        if abs(rounded - middle) <= durations.std() / 4 and rounded < durations.max():
            break
    return rounded


def describe_outcome(event: bool, duration: float) -> str:
    return f"{'event' if event else 'censored'} at {number(duration)}"


@dataclass(frozen=True)
class RiskGroup:
    """Some tested samples, and the mean of their `predicted` chances of no event by the horizon."""

    name: str
    truth: Array
    units: Array
    horizon: float
    predicted: float | None

    @cached_property
    def sets(self) -> RiskSets:
        return RiskSets(self.truth["event"], self.truth["duration"])

    @cached_property
    def curve(self) -> Array:
        """Kaplan and Meier's estimate at each of `sets.times`, and its low and high limit.

        The limits are Greenwood's on the scale of log(-log), for as many subjects as there are
        units. Before the first event, the low one is the exact limit for those at risk.
        """
        from scipy.special import ndtri

        sets, tail = self.sets, (1 - CONFIDENCE) / 2
        survival, at_risk = sets.survival(), sets.at_risk()
        repeats = len(self.units) / len(np.unique(self.units))
        variance = repeats * np.cumsum(sets.ended / at_risk / np.maximum(at_risk - sets.ended, 1))
        logs = np.log(np.clip(survival, 1e-300, 1 - 1e-12))
        power = np.exp(ndtri(tail) * np.sqrt(variance) / logs)
        low = np.where(survival < 1, survival**power, tail ** (repeats / at_risk))
        high = np.where(survival > 0, survival ** (1 / power), np.nan)
        return np.array([survival, low, np.where(survival > 0, high, np.nanmin([1, *high]))])

    @property
    def observed(self) -> Estimate | None:
        """The share without an event by the horizon; None if no one was followed for so long."""
        if self.horizon > self.sets.times[-1] and self.curve[0, -1] > 0:
            return None
        starts = 1, ((1 - CONFIDENCE) / 2) ** (1 / len(np.unique(self.units))), 1
        pairs = zip(self.curve, starts, strict=True)
        return Estimate(*(float(self.sets.at(own, self.horizon, start)) for own, start in pairs))

    @property
    def median(self) -> float | None:
        reached = self.sets.times[self.curve[0] <= 0.5 + 1e-12]
        return float(reached[0]) if len(reached) else None

    def to_dict(self) -> dict[str, Any]:
        observed = self.observed
        return {
            "risk": self.name,
            "count": len(self.truth),
            "events": int(self.truth["event"].sum()),
            "median_time": self.median,
            "predicted_survival": self.predicted,
            "observed_survival": observed and observed.value,
            "interval": observed and [observed.low, observed.high],
        }


@dataclass(frozen=True, kw_only=True)
class SurvivalPredictions(Predictions):
    """Risks. `scores` holds the chance of no event by the `horizon`, or has no columns.

    Each fold has its own model, so risks are compared only within a fold.
    """

    horizon: float

    MAIN = "c_index"
    WITHIN_SITES = HEADLINE = COMPARED = ("c_index", "time_auc")

    @property
    def names(self) -> tuple[str, ...]:
        return "c_index", "time_auc", "brier", "calibration_slope"

    @property
    def merit(self) -> float:
        right, total = self._pairs(np.ones((1, len(self))))
        return float(right.sum() / total.sum()) if total.any() else 0.5

    @property
    def chance(self) -> dict[str, float]:
        return dict.fromkeys(self.HEADLINE, 0.5)

    def measure(self, weights: Weights) -> Limits:
        """Let an unseen event be ranked wrongly for one limit, and rightly for the other."""
        limits, drawn = {}, weights.samples
        unseen = weights.unseen(self.truth["event"][None] * 1.0)[:, 0]
        for name, horizon in ("c_index", None), ("time_auc", self.horizon):
            right, total = self._pairs(drawn, horizon)
            if total.any():
                pairs = total.sum(axis=1)
                more = unseen * pairs / (drawn @ total.any(axis=0)) / 2
                low = right.sum(axis=1) / (pairs + more)
                limits[name] = low, low + more / (pairs + more)
        if (errors := self._squared_errors) is not None:
            extra = weights.unseen(np.ones((1, len(self))))[:, 0]
            seen, count = drawn @ errors, drawn.sum(axis=1) + extra
            # An unseen case may be the most confident answer, and wrong, even if no seen one was.
            surest = max(self.scores.max(), 1 - self.scores.min())
            worst = surest**2 * self._known_weights[1].max()
            limits["brier"] = seen / count, (seen + extra * worst) / count
        if weights.rng is None and self._slope:  # Its interval comes from the jackknife.
            slopes = self._slope.under(drawn)
            limits["calibration_slope"] = slopes, slopes
        return limits

    def interval(self, name: str, found: Jackknife) -> Estimate | None:
        return found.estimate() if name == "calibration_slope" else None

    def net_benefit(self, thresholds: Array, *, for_all: bool = False) -> Array:
        """Return the net benefit of acting from each chance of an event by the horizon on.

        The events among those acted for are Kaplan and Meier's estimate (Vickers et al. 2008). It
        is NaN where none of them was followed to the horizon.
        """
        gains = np.zeros(len(thresholds))
        for place, threshold in enumerate(thresholds):
            if (rows := (1 - self.scores[:, 0] >= threshold) | for_all).any():
                seen = self.group("", rows).observed
                gains[place] = rows.mean() * (1 - seen.value / (1 - threshold)) if seen else np.nan
        return gains

    @property
    def follow_up(self) -> float | None:
        """The median follow-up, by Kaplan and Meier's estimate with the censoring as the event."""
        reversed_truth = self.truth.copy()
        reversed_truth["event"] = ~self.truth["event"]
        return RiskGroup("all", reversed_truth, self.units, self.horizon, None).median

    def auc_at(self, time: float, weights: Array | None = None) -> Array | None:
        """Return Uno's cumulative AUC at a time, for each of `(draws, samples)` weights."""
        right, total = self._pairs(np.ones((1, len(self))) if weights is None else weights, time)
        return right.sum(axis=1) / total.sum(axis=1) if total.any() else None

    def group(self, name: str, rows: Array) -> RiskGroup:
        predicted = float(self.scores[rows].mean()) if self.scores.size else None
        return RiskGroup(name, self.truth[rows], self.units[rows], self.horizon, predicted)

    def risk_groups(self) -> list[RiskGroup]:
        """Cut each fold into thirds or halves by risk, whatever the outcomes were."""
        from scipy.stats import rankdata

        has_many = self.truth["event"].sum() >= _EVENTS_FOR_THIRDS
        names = ["low", *["middle"] * int(has_many), "high"]
        places = np.empty(len(self))
        for rows in self.folds == np.unique(self.folds)[:, None]:
            places[rows] = (rankdata(self.predicted[rows]) - 0.5) / rows.sum()
        codes = (places * len(names)).astype(int)
        return [self.group(names[code], codes == code) for code in np.unique(codes)]

    def by_group(self, groups: Array) -> Self:
        """Average each group's risks. Samples of a group whose outcomes differ stay apart."""
        firsts, cells = self._cells(groups, self.truth)
        means = cell_means(np.column_stack([self.predicted, self.scores]), cells)
        return replace(self[firsts], predicted=means[:, 0], scores=means[:, 1:])

    def worst(self) -> Array:
        """Order the samples by how many more of their pairs are wrong than right."""
        ones, events = np.ones((1, len(self))), self.truth["event"][None] * 1.0
        ranks = time_ranks(self.truth["event"], self.truth["duration"])
        sides = (
            ordered_pairs(ranks, self.predicted, self._strata, events, ones),
            ordered_pairs(-ranks, -self.predicted, self._strata, ones, events),
        )
        excess = np.sum([total[0] - 2 * right[0] for right, total in sides], axis=0)
        return np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 0)]

    def columns(self) -> dict[str, list[Any]]:
        chances = {survival_column(self.horizon): own for own in self.scores.T.tolist()}
        truth = {"truth": self.truth["duration"].tolist(), "event": self.truth["event"].tolist()}
        return {"risk": self.predicted.tolist(), **chances, **truth}

    def words(self, row: int) -> list[str]:
        chance = "".join(f"{percent(own)} at {self.horizon:g}" for own in self.scores[row])
        risk = f"a risk of {number(self.predicted[row])}"
        return [describe_outcome(*self.truth[row].item()), risk, chance]

    def details(self) -> dict[str, Any]:
        return {
            "events": int(self.truth["event"].sum()),
            "median_follow_up": self.follow_up,
            "horizon": self.horizon,
            "risk_groups": [each.to_dict() for each in self.risk_groups()],
        }

    @cached_property
    def _strata(self) -> Array:
        return self._cells(*([] if self.sites is None else [self.sites]))[1]

    @cached_property
    def _known_weights(self) -> Array:
        """`(2, n)`: one over the chance of being still followed, at one's event and at the horizon.

        So those whose outcome is known stand for the censored.
        """
        sets = RiskSets(self.truth["event"], self.truth["duration"])
        left, lost = sets.at_risk() - sets.ended, np.bincount(sets.places) - sets.ended
        followed = np.cumprod(1 - lost / np.maximum(left, 1))
        times = self.truth["duration"], np.full(len(self), self.horizon)
        chances = np.array([sets.at(followed, each, 1) for each in times])
        is_known = np.array([sets.events, self.truth["duration"] > self.horizon])
        return np.asarray(is_known / np.where(chances > 0, chances, np.inf))

    @cached_property
    def _squared_errors(self) -> Array | None:
        """The terms of Graf's Brier score at the horizon, if there are curves and it is reached."""
        outlived = self.truth["duration"] > self.horizon
        if not self.scores.size or not outlived.any():
            return None
        ended, lasted = self._known_weights
        return np.asarray(np.where(outlived, lasted, ended) * (outlived - self.scores[:, 0]) ** 2)

    @cached_property
    def _slope(self) -> Coefficient | None:
        """Only the risks of a model with curves are known to be log hazard ratios."""
        sets = RiskSets(self.truth["event"], self.truth["duration"])
        return hazard_slope(sets, self.predicted) if self.scores.size else None

    def _pairs(self, weights: Array, horizon: float | None = None) -> tuple[Array, Array]:
        """Pair events with those who outlived them, or those by a horizon with those past it."""
        events, durations = self.truth["event"], self.truth["duration"]
        ranks, firsts = time_ranks(events, durations), events
        if horizon is not None:
            ranks, firsts = durations > horizon, self._known_weights[0]
        return ordered_pairs(ranks, self.predicted, self._strata, weights * firsts, weights)
