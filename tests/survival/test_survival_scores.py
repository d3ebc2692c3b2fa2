"""Each statistic of survival, against scikit-survival."""

from dataclasses import replace

import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.nonparametric import kaplan_meier_estimator

from morphora.datasets.events import records
from morphora.learning.hazards import BaselineHazard, RiskSets, cox_slopes
from morphora.learning.targets import Durations
from morphora.scores.metrics import Metrics
from morphora.scores.survival import SurvivalPredictions, usual_horizon


def cohort(rng, count=120, effect=0.8):
    """Risks and outcomes, both with many ties."""
    risks = rng.normal(size=count).round(1)
    times, ends = rng.exponential(20, count) / np.exp(effect * risks), rng.uniform(5, 60, count)
    return risks, records(times <= ends, np.ceil(np.minimum(times, ends)))


def predictions(risks, y, folds=0):
    rows = np.arange(len(y))
    return SurvivalPredictions(y, risks, np.zeros((len(y), 0)), rows, 0 * rows + folds, horizon=15)


def summed_concordance(risks, y, strata):
    parts = [strata == each for each in np.unique(strata)]
    counts = [concordance_index_censored(y["event"][k], y["duration"][k], risks[k]) for k in parts]
    right, wrong, tied = np.sum(counts, axis=0)[1:4]
    return (right + tied / 2) / (right + wrong + tied)


def test_concordance_is_harrells_over_the_pairs_of_each_fold_and_site(rng):
    (risks, y), folds, sites = cohort(rng), np.arange(120) % 3, np.arange(120) // 60
    found = predictions(risks + 5 * folds, y, folds)
    assert Metrics(found).c_index.value == pytest.approx(summed_concordance(risks, y, folds))
    assert found.merit == pytest.approx(summed_concordance(risks, y, folds))
    within = Metrics(found.within(sites)).c_index.value
    assert within == pytest.approx(summed_concordance(risks, y, folds + 3 * sites))


@pytest.mark.parametrize("horizon", [4, 15, 22.5])
def test_auc_is_unos(rng, horizon):
    risks, y = cohort(rng)
    found = Metrics(replace(predictions(risks, y), horizon=horizon)).time_auc.value
    assert found == pytest.approx(cumulative_dynamic_auc(y, y, risks, [horizon])[0][0])


def with_curves(risks, y):
    return replace(predictions(risks, y), scores=np.exp(-0.75 * np.exp(risks))[:, None])


@pytest.mark.parametrize("horizon", [4, 15, 22.5])
def test_the_brier_score_is_grafs(rng, horizon):
    risks, y = cohort(rng)
    found = replace(with_curves(risks, y), horizon=horizon)
    expected = brier_score(y, y, found.scores, [horizon])[1][0]
    assert Metrics(found).brier.value == pytest.approx(expected)


def test_the_brier_interval_allows_for_a_mistake_that_was_not_seen():
    early = np.arange(30) < 15
    y = records(np.ones(30), np.where(early, 5.0, 25.0))
    found = replace(predictions(early * 1.0, y), scores=np.where(early, 0.05, 0.95)[:, None])
    brier = Metrics(found).brier
    assert brier.value == pytest.approx(0.05**2)
    # After 30 right answers, up to 11.6% of answers may be wrong (Clopper and Pearson).
    assert brier.high == pytest.approx(0.116 * 0.95**2, abs=0.015)


def test_the_calibration_slope_is_coxs_with_the_error_of_refitting(rng):
    risks, y = cohort(rng, 80)
    found = Metrics(with_curves(risks, y)).calibration_slope
    expected = CoxPHSurvivalAnalysis().fit(risks[:, None], y).coef_[0]
    assert found.value == pytest.approx(expected, abs=1e-4)
    without = [
        cox_slopes(risks[rows, None], RiskSets(y["event"][rows], y["duration"][rows]), 1e-6)
        for rows in ~np.eye(80, dtype=bool)
    ]
    assert found.high - found.value == pytest.approx(2 * np.sqrt(79 * np.var(without)), rel=0.15)
    perfect = with_curves(-np.arange(8.0), records(np.ones(8), np.arange(8.0)))
    assert Metrics(perfect).calibration_slope is None


def test_net_benefit_counts_events_by_kaplan_meier(rng):
    risks, y = cohort(rng)
    found = with_curves(risks, y)
    acted = found.scores[:, 0] <= 0.6
    times, survival = kaplan_meier_estimator(y["event"][acted], y["duration"][acted])
    spared = survival[times <= 15][-1]
    expected = acted.mean() * (1 - spared - spared * 0.4 / 0.6)
    assert found.net_benefit(np.array([0.4])) == pytest.approx([expected])


def test_scores_that_cannot_be_known_are_none(rng):
    risks, y = cohort(rng, 20)
    assert Metrics(replace(predictions(risks, y), horizon=1000)).time_auc is None
    assert Metrics(predictions(risks, y, np.arange(20))).c_index is None


def test_a_perfect_order_of_few_subjects_has_a_wide_interval():
    found = Metrics(predictions(-np.arange(8.0), records(np.ones(8), np.arange(8.0)))).c_index
    assert found.value == 1
    assert found.low < 0.85


def test_the_worst_case_is_the_one_most_out_of_order():
    risks = -np.arange(12.0)
    risks[0] = -20
    assert predictions(risks, records(np.ones(12), np.arange(12.0))).worst().tolist() == [0]


def test_kaplan_meier_curve_and_band(rng):
    risks, y = cohort(rng)
    y["event"][y["duration"].argmax()] = False
    group = predictions(risks, y).group("all", np.ones(len(y), bool))
    times, curve, band = kaplan_meier_estimator(y["event"], y["duration"], conf_type="log-log")
    np.testing.assert_allclose(group.sets.times, times)
    np.testing.assert_allclose(group.curve, [curve, *band])
    assert group.observed.value == pytest.approx(curve[times <= 15][-1])
    assert group.median == times[curve <= 0.5][0]
    times, followed = kaplan_meier_estimator(~y["event"], y["duration"])
    assert predictions(risks, y).follow_up == times[followed <= 0.5][0]


@pytest.mark.parametrize("penalty", [0.1, 30])
def test_cox_slopes_with_ties_and_weights(rng, penalty):
    risks, y = cohort(rng)
    points, weights = np.column_stack([risks, rng.normal(size=(120, 3))]), rng.integers(1, 3, 120)
    rows = np.repeat(np.arange(120), weights)
    theirs = CoxPHSurvivalAnalysis(alpha=penalty).fit(points[rows], y[rows]).coef_
    ours = cox_slopes(points, RiskSets(y["event"], y["duration"], weights), penalty)
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


def test_baseline_is_breslows_at_times_that_are_no_ones(rng):
    risks, y = cohort(rng)
    found = BaselineHazard.fit(RiskSets(y["event"], y["duration"]), risks, np.arange(len(y)))
    theirs = BreslowEstimator().fit(risks, y["event"], y["duration"]).cum_baseline_hazard_
    np.testing.assert_allclose(found.hazards[1:], theirs(found.times[1:]))
    assert not np.isin(found.times, y["duration"]).any()
    assert np.histogram(y["duration"][y["event"]], found.times)[0].min() >= 5


def test_heavier_censoring_is_not_learnt_as_a_risk(rng):
    times, is_early = rng.exponential(size=4000), np.arange(4000) % 2 == 0
    ends = np.where(is_early, 0.3, 3)
    scores = Durations.of(times <= ends, np.minimum(times, ends), np.ones(4000)).residuals
    assert abs(scores[is_early].mean() - scores[~is_early].mean()) < 0.1


@pytest.mark.parametrize(("start", "scale"), [(0, 1), (0, 365), (70, 3)])
def test_the_usual_horizon_has_events_before_it_and_subjects_after(rng, start, scale):
    y = records(rng.random(80) < 0.3, start + scale * rng.exponential(size=80))
    assert y["duration"][y["event"]].min() <= usual_horizon(y) < y["duration"].max()
