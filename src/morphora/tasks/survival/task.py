"""Survival as a task."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.arguments import one_each
from morphora.datasets.dataset import Dataset
from morphora.datasets.events import as_records, records
from morphora.learning.blend import Blend
from morphora.learning.hazards import BaselineHazard, RiskSets
from morphora.learning.targets import Durations
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.wording import Table, counted, number, percent
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED
from morphora.scores.metrics import SCORES, Metrics
from morphora.scores.predictions import Predictions
from morphora.scores.survival import SurvivalPredictions, usual_horizon
from morphora.tasks.shuffling import shuffled_labels
from morphora.tasks.survival.baselines import CoxBaseline, OnResiduals
from morphora.tasks.survival.head import Prognoses, SurvivalHead, checked_times
from morphora.tasks.task import Answer, Task, Wording

# Our own estimator, and the class from which all of scikit-survival's derive.
_SURVIVAL_CLASSES = {"AutoSurvival", "SurvivalAnalysisMixin"}
_FEW_EVENTS = 20


@dataclass(frozen=True)
class Survival(Task):
    """Predict a risk, and the chance of having had no event by each of the `horizons`.

    The first horizon is the one that is scored. Without any, one is chosen from the durations.
    """

    horizons: tuple[float, ...] = ()

    wording = Wording(
        models="survival models",
        varied_truth="durations that differ",
        sureness="Predicted survival",
        mistakes="Most surprising outcomes",
        worst_mistakes="The subjects whose risk was most often ranked wrongly against others",
        scores_hint=(
            "The concordance is the fraction of pairs of subjects in which the one with the "
            "higher risk had the event first. A pair counts only if both are in the same fold and "
            "it is known who had the event first. The AUC at the horizon compares those who had "
            "the event by then with those who had not."
        ),
        table_model="Cox's regression with a ridge penalty",
    )

    @classmethod
    def at(cls, horizons: ArrayLike | None) -> "Survival":
        times = [] if horizons is None else checked_times(horizons).tolist()
        return cls(tuple(dict.fromkeys(times)))

    def checked(self, y: ArrayLike, count: int) -> Array:
        return one_each(as_records(y), count, "Records")

    def target(self, y: Array, weights: Array) -> tuple[Durations, Array]:
        _require_events(y, LEAST_AVERAGED, "to learn from")
        return Durations.of(y["event"], y["duration"], weights), weights

    def head(self, blended: Blend, tested: Training, training: Training) -> SurvivalHead:
        target = cast(Durations, training.target)
        if (people := len(np.unique(training.subjects[target.events]))) < LEAST_AVERAGED:
            raise InputError(
                f"Too few events to learn from: the number of patients with an event is {people}; "
                f"expected at least {LEAST_AVERAGED}, and preferably several dozen."
            )
        horizons = self.horizons or (usual_horizon(records(target.events, target.durations)),)
        return SurvivalHead.fit(blended, tested, horizons)

    def is_for(self, model: Any) -> bool:
        kinds = (kind for part in _parts(model) for kind in type(part).__mro__)
        return any(kind.__name__ in _SURVIVAL_CLASSES for kind in kinds)

    def set_by(self, models: list[Any]) -> "Survival":
        """Take the first model's horizons: those that it was given, or chose when it was fitted."""
        parts = [part for model in models for part in _parts(model)]
        given = (getattr(getattr(part, "head_", part), "horizons", None) for part in parts)
        return self.at(next((each for each in given if each is not None), None))

    def selected(self, data: Dataset) -> Dataset:
        _require_events(y := as_records(data.y), 2, "for a model of survival")
        return self.with_truth(data, y)

    def with_truth(self, data: Dataset, y: Array) -> Dataset:
        return replace(data, labels=None, targets=y)

    def strata(self, y: Array, n_splits: int) -> Array:
        return y["event"].astype(np.intp)

    def for_splitter(self, y: Array) -> Array:
        return y["event"].astype(np.intp)

    def shuffled(self, y: Array, units: Array, rng: np.random.Generator) -> Array:
        return shuffled_labels(y, units, rng)

    def as_numbers(self, y: Array) -> Array:
        return RiskSets(y["event"], y["duration"]).residuals()[:, None]

    def site_difference(self, y: Array, column: int, means: dict[str, float]) -> str:
        later, *_, sooner = sorted([*means, *means], key=means.__getitem__)
        return f"survival: events come sooner at {sooner} than at {later}"

    def constant_model(self) -> Any:
        from sklearn.dummy import DummyRegressor

        return OnResiduals(DummyRegressor())

    def kernel_model(self, gamma: float) -> Any:
        from sklearn.svm import SVR

        return OnResiduals(SVR(gamma=gamma))

    def table_model(self) -> Any:
        return CoxBaseline()

    def answer(self, assessed: Prognoses, classes: Array) -> Answer:
        curve = np.stack([assessed.baseline.times, assessed.baseline.hazards])
        return _ranking(assessed.risks) | {"baseline": curve}

    def ask(self, model: Any, samples: Any, classes: Array) -> Answer:
        risks = np.ravel(model.predict(samples)).astype(float)
        if not np.isfinite(risks).all():
            raise InputError(f"{type(model).__name__} predicted NaN or infinity; expected risks.")
        # Some of scikit-survival's models predict a time, which falls as the risk rises.
        are_risks = all(getattr(part, "_predict_risk_score", True) for part in _parts(model))
        return _ranking(risks if are_risks else -risks)

    def predictions(
        self, pooled: Predictions, answers: list[Answer], classes: Array, unlearned: list[Any]
    ) -> SurvivalPredictions:
        horizon = self.horizons[0] if self.horizons else usual_horizon(pooled.truth)
        if all("baseline" in answer for answer in answers):
            chances = np.empty((len(pooled), 1))
            for fold, answer in enumerate(answers):
                rows, curve = pooled.folds == fold, BaselineHazard(*answer["baseline"])
                chances[rows] = curve.survival(pooled.predicted[rows], np.array([horizon]))
            pooled = replace(pooled, scores=chances)
        return SurvivalPredictions(**vars(pooled), horizon=horizon)

    def findings(self, metrics: Metrics, method: str, tested: str) -> list[str]:
        found = cast(SurvivalPredictions, metrics.predictions)
        events = counted(int(found.truth["event"].sum()), "event")
        said = [f"{method} ranked {tested}, who had {events}, with {_concordance(metrics)}."]
        if metrics.time_auc:
            area = SCORES["time_auc"].ranged(metrics.time_auc)
            said.append(f"At the horizon, a time of {found.horizon:g}, its AUC is {area}.")
        whole = found.group("all", np.ones(len(found), bool))
        if whole.predicted is not None and whole.observed is not None:
            said.append(
                f"It predicted that {percent(whole.predicted)} would have had no event by the "
                f"horizon, and {SCORES['coverage'].ranged(whole.observed)} had none, by Kaplan and "
                "Meier's estimate."
            )
        for name, ideal in ("brier", " at the horizon"), ("calibration_slope", ", ideally 1,"):
            if estimate := metrics.estimate(name):
                said.append(f"Its {SCORES[name].words}{ideal} is {SCORES[name].ranged(estimate)}.")
        if (follow_up := found.follow_up) is not None:
            said.append(f"The median follow-up, by reverse Kaplan–Meier, is {number(follow_up)}.")
        return said

    def question(self, data: Dataset, predictions: SurvivalPredictions) -> str:
        event = data.roles.event
        return "predict the time to " + (f"the event “{event}”" if event else "an event")

    def statistics(self, predictions: SurvivalPredictions) -> list[str]:
        within = ", over pairs of the same fold" * bool(np.ptp(predictions.folds))
        events = counted(int(predictions.truth["event"].sum()), "event")
        curves = (
            "Predicted survival at the horizon was assessed by the Brier score, with the same "
            "weights, and by a decision curve. The calibration slope came from Cox's regression on "
            "the predicted log hazard ratio, with cluster-robust standard errors."
        )
        return [
            f"The tested subjects had {events}, and all other times were censored.",
            f"Discrimination was measured by Harrell's concordance{within}, and by the "
            f"time-dependent AUC at a horizon of {predictions.horizon:g}, with inverse "
            "probability of censoring weights. Subjects were split by predicted risk into groups "
            "of similar size, and each group's Kaplan–Meier estimate was set beside its predicted "
            "survival.",
            *[curves] * bool(predictions.scores.size),
        ]

    def cautions(self, predictions: SurvivalPredictions) -> list[str]:
        said, count = [], len(np.unique(predictions.units[predictions.truth["event"]]))
        if count < _FEW_EVENTS:
            said.append(f"With only {counted(count, 'event')}, even the intervals are uncertain.")
        if predictions.auc_at(predictions.horizon) is None:
            said.append(
                f"There is no AUC at the horizon of {predictions.horizon:g}, since no fold has "
                "both an event by then and a subject who was followed for longer. Set horizons= to "
                "a time within the follow-up, in the unit of the durations."
            )
        return said

    def tables(self, predictions: SurvivalPredictions, noun: str) -> dict[str, Table]:
        at = f"survival at {predictions.horizon:g}"
        header = ["Risk", f"{noun.title()}s", "Events", "Median time"]
        rows = [
            [
                each.name,
                f"{len(each.truth):,}",
                f"{each.truth['event'].sum():,}",
                "not reached" if each.median is None else number(each.median),
                percent(each.predicted),
                SCORES["coverage"].ranged(each.observed),
            ]
            for each in predictions.risk_groups()
        ]
        return {"Risk groups": ([*header, f"Predicted {at}", f"Observed {at}"], rows)}


def _parts(model: Any) -> list[Any]:
    """List a model and those inside it, as in a pipeline or a search."""
    return [model, *(model.get_params().values() if hasattr(model, "get_params") else ())]


def _ranking(risks: Array) -> Answer:
    return {"predicted": risks, "scores": np.zeros((len(risks), 0))}


def _concordance(metrics: Metrics) -> str:
    if metrics.c_index is None:
        return "no concordance, since no fold has two subjects whose order is known"
    return metrics.against_chance("c_index")


def _require_events(y: Array, least: int, purpose: str) -> None:
    if (count := int(y["event"].sum())) < least:
        raise InputError(
            f"Too few events {purpose}: {count} among {counted(len(y), 'sample')}; expected at "
            f"least {least}, and preferably several dozen. Check that 1 marks an event. In "
            "cross-validation, each fold's training part needs that many."
        )
    if not np.ptp(y["duration"]):
        raise InputError(
            f"Every duration is {y['duration'][0]:g}; expected durations that differ. If all were "
            "followed for one time, predict the event with a classifier."
        )
