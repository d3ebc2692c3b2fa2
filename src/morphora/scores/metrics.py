"""The scores of some predictions, and how each is named and written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from morphora.messages.wording import number, percent
from morphora.scores.estimates import Difference, Draws, Estimate, resample
from morphora.scores.jackknife import Jackknife, critical_t, jackknife
from morphora.scores.predictions import Predictions

# In cross-validation each sample is also learnt from, so the folds' errors go together. At chance
# that adds this share to the variance. It adds half as much for a score that lies so many standard
# errors above chance. The benchmark `statistics` measures the coverage that results.
_SHARED_VARIANCE, _HALVED_AT = 0.7, 5.0


def _decimals(value: float) -> str:
    return f"{value:.3f}".replace("-", "−")


def _hundredths(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


@dataclass(frozen=True)
class Score:
    """A score's name as a heading, how to write its value, and whether more of it is better."""

    title: str
    text: Callable[[float], str] = percent
    rises: bool = True
    # Whether the title starts with a person's name.
    is_named: bool = False

    @property
    def words(self) -> str:
        """The name inside a sentence."""
        keeps_case = self.is_named or not self.title[1].islower()
        return self.title if keeps_case else self.title[0].lower() + self.title[1:]

    def ranged(self, estimate: Estimate | None) -> str:
        if estimate is None:
            return "–"
        value, low, high = map(self.text, (estimate.value, estimate.low, estimate.high))
        return f"{value} ({low} to {high})"

    def changed(self, lead: Estimate) -> str:
        """Write a difference. That of two percentages is in points."""
        in_points = self.text is percent
        write = (lambda size: f"{100 * size:.1f}") if in_points else self.text
        value, low, high = ("+−"[v < 0] + write(abs(v)) for v in (lead.value, lead.low, lead.high))
        return f"{value}{' points' * in_points} ({low} to {high})"

    def standing(self, estimate: Estimate, against: float) -> int:
        """Return 1 if the whole interval is better than a value, -1 if it is worse, and else 0."""
        above = (estimate.low > against) - (estimate.high < against)
        return above if self.rises else -above


SCORES = {
    "accuracy": Score("Accuracy"),
    "balanced_accuracy": Score("Balanced accuracy"),
    "auc": Score("AUC", _decimals),
    "sensitivity": Score("Sensitivity"),
    "specificity": Score("Specificity"),
    "ppv": Score("Positive predictive value"),
    "npv": Score("Negative predictive value"),
    "brier": Score("Brier score", _decimals, rises=False, is_named=True),
    "calibration_slope": Score("Calibration slope", _hundredths),
    "calibration_intercept": Score("Calibration intercept", _hundredths),
    "mae": Score("Mean absolute error", number, rises=False),
    "rmse": Score("Root mean square error", number, rises=False),
    "r2": Score("R²", _decimals),
    "c_index": Score("Concordance", _decimals),
    "time_auc": Score("AUC at the horizon", _decimals),
    "coverage": Score("Within the predicted range"),
}
DECISIONS = ("sensitivity", "specificity", "ppv", "npv")
CALIBRATION = ("brier", "calibration_slope", "calibration_intercept")
STANDINGS = {1: "is better than", 0: "does not differ significantly from", -1: "is worse than"}


class Metrics:
    """How good some predictions are. What cannot be known is None, never NaN.

    Each score is an attribute, with a `value` and the `low` and `high` end of its 95% interval.
    Classes have `accuracy`, `balanced_accuracy` and `auc`, a positive class `sensitivity`,
    `specificity`, `ppv` and `npv`, and probabilities `brier`, `calibration_slope` and
    `calibration_intercept`. Values have `mae`, `rmse`, `r2` and `coverage`.
    """

    def __init__(self, predictions: Predictions) -> None:
        self.predictions, self.count = predictions, len(predictions)
        names = predictions.names if predictions.sites is None else predictions.WITHIN_SITES
        self.chance = {name: value for name, value in predictions.chance.items() if name in names}
        found = jackknife(predictions.units, predictions.measure)
        self._n_folds, lead = len(set(predictions.folds.tolist())), _lead(predictions, found)
        shared = _SHARED_VARIANCE / (1 + (lead / _HALVED_AT) ** 2)
        self.inflation = inflation = 1 + shared * (self._n_folds > 1)
        self._beats_chance = lead > critical_t(max(self.count - 1, 1)) * inflation**0.5
        self._jackknives = {k: replace(found[k], inflation=inflation) for k in names if k in found}
        self._names = names

    @cached_property
    def estimates(self) -> dict[str, Estimate | None]:
        return {name: self.estimate(name) for name in self._names}

    def estimate(self, name: str) -> Estimate | None:
        """Return one score, or None if these predictions do not have it."""
        if (found := self._jackknives.get(name)) is None:
            return None
        return self.predictions.interval(name, found) or self._draws[name].estimate(found.inflation)

    @cached_property
    def _draws(self) -> dict[str, Draws]:
        return resample(self.predictions.units, self.predictions.measure)

    def __getattr__(self, name: str) -> Estimate | None:
        if name not in SCORES or name not in self._names:
            raise AttributeError(f"These predictions have no score {name!r}.")
        return self.estimate(name)

    def less(self, rival: "Metrics") -> dict[str, Difference]:
        """Return the paired difference in each score that both have, on the same samples."""
        theirs, inflation = rival._jackknives, (self.inflation + rival.inflation) / 2
        folds = min(self._n_folds, rival._n_folds)
        if folds > 1 and not (self._beats_chance or rival._beats_chance):
            # Models that choose among features on noise differ most from fold to fold. This is
            # Nadeau and Bengio's (2003) correction, which is too cautious where there is a signal.
            inflation = 1 + folds / (folds - 1)
        return {k: v.less(theirs[k], inflation) for k, v in self._jackknives.items() if k in theirs}

    def against_chance(self, name: str) -> str:
        """Put a score in words, with its interval, and say whether it beats chance."""
        score, estimate, chance = SCORES[name], self.estimates[name], self.chance[name]
        said = f"{'an' if name == 'r2' else 'a'} {score.words} of {score.ranged(estimate)}"
        standing = 0 if estimate is None else score.standing(estimate, chance)
        return f"{said}, which {STANDINGS[standing]} the {score.text(chance)} of chance"

    def cells(self, names: Iterable[str]) -> list[str]:
        """Write some scores with their intervals, for a row of a table."""
        return [SCORES[name].ranged(self.estimates.get(name)) for name in names]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values, with shares as fractions."""
        return {
            **{name: each and each.value for name, each in self.estimates.items()},
            "intervals": {name: e and [e.low, e.high] for name, e in self.estimates.items()},
            "chance": self.chance,
            "count": self.count,
            **self.predictions.details(),
        }


def _lead(predictions: Predictions, found: dict[str, Jackknife]) -> float:
    """Return by how many of the test samples' standard errors the best score lies above chance."""
    leads, chance = [0.0], predictions.chance
    for name in found.keys() & chance.keys() & set(predictions.COMPARED):
        lead = (found[name].value - chance[name]) * (1 if SCORES[name].rises else -1)
        leads.append(lead / max(found[name].variance ** 0.5, 1e-30))
    return max(leads)
