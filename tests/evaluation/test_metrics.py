import json
from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from morphora.learning.decision import Threshold
from morphora.scores.classes import ClassPredictions
from morphora.scores.metrics import Metrics
from morphora.scores.values import ValuePredictions


def scored(truth, scores, units=None, folds=None):
    units = np.arange(len(truth)) if units is None else units
    folds = np.zeros(len(truth), int) if folds is None else folds
    classes = tuple("abcd"[: scores.shape[1]])
    answers = np.array(truth), scores.argmax(axis=1), scores
    return ClassPredictions(*answers, units, folds, classes=classes)


def predictions(truth, predicted, units=None, n_classes=2):
    return scored(truth, np.eye(n_classes)[predicted], units)


def values(truth, predicted, reach=2.0):
    ends = predicted[:, None] + [-reach, reach]
    return ValuePredictions(truth, predicted, ends, np.arange(len(truth)), 0 * truth)


def test_values_agree_with_scikit_learn(rng):
    truth = rng.choice(4, 300, p=[0.6, 0.2, 0.15, 0.05])
    counts = rng.integers(1, 4, (300, 4)) + np.eye(4)[truth]
    scores = counts / counts.sum(axis=1, keepdims=True)
    predicted = scores.argmax(axis=1)
    found = Metrics(scored(truth, scores, np.arange(300) // 3))
    assert found.accuracy.value == pytest.approx(np.mean(truth == predicted))
    balanced = reference.balanced_accuracy_score(truth, predicted)
    assert found.balanced_accuracy.value == pytest.approx(balanced)
    auc = reference.roc_auc_score(truth, scores, multi_class="ovr")
    assert found.auc.value == pytest.approx(auc)
    details = found.to_dict()
    for name in ("precision", "recall"):
        expected = getattr(reference, f"{name}_score")(truth, predicted, average=None)
        assert [each[name] for each in details["per_class"].values()] == pytest.approx(expected)
    assert details["confusion"] == reference.confusion_matrix(truth, predicted).tolist()
    assert found.chance["accuracy"] == np.mean(truth == 0)


@pytest.mark.parametrize("right", [0, 13, 20])
def test_independent_images_get_the_exact_binomial_interval(right):
    truth = np.arange(20) % 2
    found = Metrics(predictions(truth, np.where(np.arange(20) < right, truth, 1 - truth)))
    exact = stats.binomtest(right, 20).proportion_ci()
    assert (found.accuracy.low, found.accuracy.high) == pytest.approx(tuple(exact), abs=0.02)
    for estimate in (found.balanced_accuracy, found.auc):
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
        assert estimate.high - estimate.low > 0.1


def test_repeating_images_within_groups_adds_no_confidence():
    truth, predicted = np.arange(20) % 2, np.arange(20) % 2 * (np.arange(20) > 6)
    once = predictions(truth, predicted)
    repeated = Metrics(once[np.repeat(np.arange(20), 25)])
    assert repeated.accuracy.low == pytest.approx(Metrics(once).accuracy.low, abs=0.02)
    assert repeated.auc.low == pytest.approx(Metrics(once).auc.low, abs=0.02)


def test_intervals_cover_the_truth_with_correlated_groups(rng):
    units = np.repeat(np.arange(24), 4)
    truth = (units < 6).astype(int)
    covered = []
    for _ in range(100):
        right = rng.random(96) < rng.beta(1.6, 0.4, 24)[units]
        found = Metrics(predictions(truth, np.where(right, truth, 1 - truth), units))
        covered.append([e.low <= 0.8 <= e.high for e in (found.accuracy, found.balanced_accuracy)])
    assert np.mean(covered, axis=0).min() >= 0.92


def test_absent_classes_make_no_nan():
    found = Metrics(predictions([0, 0, 0], [0, 0, 2], n_classes=3))
    result = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert result["balanced_accuracy"] == pytest.approx(2 / 3)
    assert result["auc"] is None
    assert result["per_class"]["c"] == {"precision": 0, "recall": None, "support": 0}


def test_a_group_votes_and_a_tie_goes_to_the_higher_score():
    second = np.array([0.6, 0.6, 0.0, 0.45, 0.9])
    scores = np.column_stack([1 - second, second])
    found = scored([1, 1, 1, 0, 0], scores)
    votes = found.by_group(np.array(list("aaabb")))
    assert (votes.truth.tolist(), votes.predicted.tolist()) == ([1, 0], [1, 1])


@pytest.mark.parametrize(
    "rule",
    [
        {"favour": np.tile([1.0, 3.0], (4, 1))},
        {"thresholds": (Threshold(1, -np.log(3), 0.9, 0.5, 0.9, "sensitivity"),), "positive": 1},
    ],
)
def test_a_tie_follows_a_rule_that_calls_the_second_class_from_a_quarter_on(rule):
    second = np.array([0.45, 0.2, 0.3, 0.1])
    found = scored([1, 1, 0, 0], np.column_stack([1 - second, second]))
    found = replace(found, predicted=np.array([1, 0, 1, 0]), **rule)
    assert found.by_group(np.array(list("aabb"))).predicted.tolist() == [1, 0]


def test_a_gain_is_paired():
    truth = np.arange(200) % 2
    worse, better = (
        predictions(truth, np.where(np.arange(200) < k, truth, 1 - truth)) for k in (120, 132)
    )
    assert Metrics(worse).accuracy.high > Metrics(better).accuracy.low
    lead = Metrics(better).less(Metrics(worse))["balanced_accuracy"]
    assert 0 < lead.low < lead.value == pytest.approx(0.06)


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (3, 8), (5, 5), (6, 0)])
def test_the_paired_test_of_accuracy_is_mcnemars_mid_p(wins, losses):
    truth, rows = np.arange(60) % 2, np.arange(60)
    first = predictions(truth, np.where(rows < losses, 1 - truth, truth))
    second = predictions(truth, np.where(rows >= 60 - wins, 1 - truth, truth))
    found = Metrics(first).less(Metrics(second))["accuracy"].p_value
    exact = stats.binomtest(wins, wins + losses).pvalue
    tie = stats.binom.pmf(wins, wins + losses, 0.5) * (wins != losses)
    assert found == pytest.approx(exact - tie, abs=0.015)


@pytest.mark.parametrize("positive", [0, 1])
def test_decisions_get_exact_binomial_intervals(positive):
    truth = np.repeat([1, 1, 0, 0], [18, 4, 9, 29])
    predicted = np.repeat([1, 0, 1, 0], [18, 4, 9, 29])
    found = Metrics(replace(predictions(truth, predicted), positive=positive))
    counts = [(18, 22), (29, 38), (18, 27), (29, 33)]
    names = [
        ["specificity", "sensitivity", "npv", "ppv"],
        ["sensitivity", "specificity", "ppv", "npv"],
    ]
    for name, (hits, total) in zip(names[positive], counts, strict=True):
        exact = (hits / total, *stats.binomtest(hits, total).proportion_ci())
        assert astuple(getattr(found, name)) == pytest.approx(exact, abs=0.02)


def test_the_auc_compares_only_within_folds_and_its_curve_has_that_area(rng):
    truth, folds = rng.integers(0, 2, 90), np.repeat([0, 1, 2], [20, 30, 40])
    second = np.round(truth + rng.normal(size=90)) + 5 * folds
    found = scored(truth, np.column_stack([-second, second]), folds=folds)
    parts = [folds == k for k in range(3)]
    areas = [reference.roc_auc_score(truth[p], second[p]) for p in parts]
    expected = np.average(areas, weights=[truth[p].sum() * (1 - truth[p]).sum() for p in parts])
    assert Metrics(found).auc.value == pytest.approx(expected)
    false, true = found.rankings[1].curve()
    assert np.trapezoid(true, false) == pytest.approx(expected, abs=1e-6)


def test_naming_the_sites_commonest_class_scores_chance_within_sites():
    sites = np.repeat([0, 1, 2], [40, 30, 10])
    truth = np.repeat([0, 1, 0, 1, 2, 2], [35, 5, 4, 20, 6, 10])
    found = predictions(truth, sites, n_classes=3)
    within = Metrics(found.within(sites))
    assert Metrics(found).balanced_accuracy.low > 0.55
    assert within.count == 70
    assert within.balanced_accuracy.value <= within.chance["balanced_accuracy"]
    assert within.auc.value == pytest.approx(0.5)


def test_errors_agree_with_scikit_learn_and_intervals_cover_the_truth(rng):
    covered = []
    for _ in range(100):
        truth = rng.normal(50, 2, 30)
        predicted = truth + rng.normal(size=30)
        found = Metrics(values(truth, predicted, 1.645))
        due = {"mae": np.sqrt(2 / np.pi), "rmse": 1, "r2": 0.75, "coverage": 0.9}
        covered.append([e.low <= due[name] <= e.high for name, e in found.estimates.items()])
    assert np.mean(covered, axis=0).min() >= 0.9
    assert found.mae.value == pytest.approx(reference.mean_absolute_error(truth, predicted))
    assert found.rmse.value == pytest.approx(reference.root_mean_squared_error(truth, predicted))
    assert found.r2.value == pytest.approx(reference.r2_score(truth, predicted))


def test_predicting_the_sites_mean_explains_nothing_within_sites(rng):
    sites = np.arange(60) % 3
    found = values(10.0 * sites + rng.normal(size=60), 10.0 * sites)
    assert Metrics(found).r2.value > 0.95
    assert Metrics(found.within(sites)).r2.value == pytest.approx(0)
