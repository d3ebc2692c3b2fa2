"""Each statistic against an established library, or against its textbook formula."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as reference

from morphora.scores.classes import ClassPredictions
from morphora.scores.jackknife import jackknife
from morphora.scores.metrics import Metrics
from morphora.scores.probabilities import net_benefit


def answered(truth, chances, units=None, folds=None, positive=1):
    chances = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
    units = np.arange(len(truth)) if units is None else units
    folds = 0 * units if folds is None else folds
    known = {"classes": tuple("abc"[: chances.shape[1]]), "has_probabilities": True}
    return ClassPredictions(
        truth, chances.argmax(axis=1), chances, units, folds, positive=positive, **known
    )


def delong(truth, *scores):
    """Return the AUC, or the first less the second, and its standard error."""
    wins = [1.0 * (own[truth == 1, None] > own[truth == 0]) for own in scores]
    wins = wins[0] - sum(wins[1:])
    return wins.mean(), np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))


@pytest.fixture
def cohort(rng):
    truth = (rng.random(200) < 0.35) * 1
    return truth, expit(1.6 * truth + 1.3 * rng.normal(size=200) - 0.3)


@pytest.mark.parametrize("images", [1, 4])
def test_calibration_is_that_of_statsmodels(cohort, images):
    truth, chances = cohort
    units = np.argsort(np.argsort(truth, kind="stable")) // images
    found = Metrics(answered(truth, chances, units))
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": units}}
    family, odds = sm.families.Binomial(), logit(chances)
    fits = {
        "calibration_slope": sm.GLM(truth, sm.add_constant(odds), family).fit(**robust),
        "calibration_intercept": sm.GLM(truth, np.ones(200), family, odds).fit(**robust),
    }
    for name, fit in fits.items():
        estimate = found.estimate(name)
        assert estimate.value == pytest.approx(fit.params[-1], abs=1e-6)
        assert estimate.high - estimate.low == pytest.approx(np.ptp(fit.conf_int()[-1]), rel=0.08)
    assert found.brier.value == pytest.approx(reference.brier_score_loss(truth, chances))


def test_probabilities_that_separate_the_classes_have_no_slope():
    truth = np.arange(20) % 2
    found = Metrics(answered(truth, 1.0 * truth))
    assert (found.calibration_slope, found.brier.value) == (None, 0)
    # Each miss would add 1, so the interval is that of the error rate after 20 of 20 right.
    assert found.brier.high == pytest.approx(1 - 0.025 ** (1 / 20), abs=0.02)
    assert np.isfinite(Metrics(answered(truth, 1.0 - truth)).calibration_intercept.value)


def test_one_class_against_the_rest_is_that_of_scikit_learn(rng):
    truth = rng.integers(3, size=150)
    chances = rng.dirichlet([1, 1, 1], 150) + 0.4 * np.eye(3)[truth]
    chances /= chances.sum(axis=1, keepdims=True)
    found, ill, called = Metrics(answered(truth, chances)), truth == 1, chances.argmax(1) == 1
    assert found.sensitivity.value == pytest.approx(reference.recall_score(ill, called))
    assert found.specificity.value == pytest.approx(reference.recall_score(~ill, ~called))
    assert found.ppv.value == pytest.approx(reference.precision_score(ill, called))
    assert found.npv.value == pytest.approx(reference.precision_score(~ill, ~called))
    assert found.brier.value == pytest.approx(reference.brier_score_loss(truth, chances))


def test_net_benefit_follows_from_the_confusion_matrix(cohort):
    truth, chances = cohort
    thresholds = np.array([0.1, chances[0], 0.8])
    for at, found in zip(thresholds, net_benefit(truth == 1, chances, thresholds), strict=True):
        (_, false), (_, true) = reference.confusion_matrix(truth, chances >= at, normalize="all")
        assert found == pytest.approx(true - false * at / (1 - at))


def test_the_auc_has_the_width_and_the_test_of_delong(cohort, rng):
    truth, chances = cohort
    worse = expit(logit(chances) + 1.2 * rng.normal(size=200))
    first, second = Metrics(answered(truth, chances)), Metrics(answered(truth, worse))
    assert first.auc.high - first.auc.low == pytest.approx(
        3.92 * delong(truth, chances)[1], rel=0.06
    )
    lead, (value, error) = first.less(second)["auc"], delong(truth, chances, worse)
    assert (lead.low, lead.high) == pytest.approx(
        value + 1.96 * error * np.array([-1, 1]), abs=2e-3
    )
    assert stats.norm.isf(lead.p_value / 2) == pytest.approx(abs(value) / error, rel=0.05)


@pytest.mark.parametrize("n_folds", [1, 5])
def test_identical_methods_differ_by_nothing(cohort, n_folds):
    found = answered(*cohort, np.arange(200) // 2, np.arange(200) // 2 % n_folds)
    leads = Metrics(found).less(Metrics(found))
    assert {(each.value, each.low, each.high, each.p_value) for each in leads.values()} == {
        (0, 0, 0, 1)
    }


def test_a_few_subjects_who_all_agree_prove_little():
    truth = np.arange(4) % 2
    perfect, blind = answered(truth, 0.1 + 0.8 * truth), answered(truth, np.full(4, 0.5))
    assert Metrics(perfect).less(Metrics(blind))["auc"].p_value > 0.1


def test_cross_validated_noise_seldom_beats_chance(rng):
    truth, folds, missed = np.arange(60) % 2, np.arange(60) // 2 % 5, 0
    for rows in rng.normal(size=(300, 60, 30)):
        odds = (rows @ rows.T * (folds != folds[:, None])) @ (truth - 0.5)
        found = Metrics(answered(truth, expit(odds / 20), folds=folds)).auc
        missed += not found.low <= 0.5 <= found.high
    assert 0.01 < missed / 300 < 0.09


def test_the_band_is_that_of_scipys_bootstrap(cohort):
    truth, chances = cohort
    at = np.array([0.2, 0.5])

    def heights(truth, chances):
        return np.interp(at, *reference.roc_curve(truth, chances)[:2])

    options = {"paired": True, "method": "percentile", "n_resamples": 400, "rng": 0}
    expected = stats.bootstrap((truth, chances), heights, vectorized=False, **options)
    band = answered(truth, chances).rankings[1].band(np.arange(200), at)
    np.testing.assert_allclose(band, expected.confidence_interval, atol=0.05)


@pytest.mark.parametrize(("signal", "least", "most"), [(0, 2.25, 2.25), (3, 1, 1.4)])
def test_useless_models_are_compared_with_nadeau_and_bengios_variance(rng, signal, least, most):
    rows = np.arange(200)
    known = {"classes": (0, 1), "positive": 1}
    noise = np.repeat(rng.normal(size=(2, 100)), 2, axis=1)  # The same in both classes.
    pair = []
    for odds in noise + rng.normal(0, 0.3, (2, 200)) + signal * (rows % 2 - 0.5):
        answers = rows % 2, (odds > 0) * 1, np.column_stack([-odds, odds])
        pair.append(ClassPredictions(*answers, rows, rows // 40, **known))
    lead = Metrics(pair[0]).less(Metrics(pair[1]))["auc"]
    first, second = (jackknife(rows, each.measure)["auc"] for each in pair)
    plain = first.less(second)
    assert least - 1e-9 < ((lead.high - lead.low) / (plain.high - plain.low)) ** 2 < most + 1e-9
