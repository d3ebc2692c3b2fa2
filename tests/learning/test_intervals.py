"""Prediction intervals hold all along the range, and keep to the target's bounds."""

import numpy as np
import pytest
from scipy.special import expit

import morphora as mo
from morphora.learning.blend import Blend
from morphora.learning.targets import Values
from morphora.learning.training import Training
from morphora.scores.values import ValuePredictions
from morphora.tasks.values.task import Regression

# From a hidden cause and its noise to a value.
TARGETS = {
    "even": lambda x: x,
    "skewed": np.exp,
    "skewed downwards": lambda x: -np.exp(x),
    "percentage": lambda x: 100 * expit(1.5 * x + 1),
}


def fitted(guesses, truth, **settings):
    """Fit the head to held-out guesses, and return a function that assesses new ones."""
    rows, task = np.arange(len(truth)), Regression(**settings)
    target, weights = task.target(truth, np.ones(len(truth)))
    training = Training(list(rows), target, weights, rows, rows, rows, 1, 0)

    def scores(values):
        return Values(values, target.centre, target.scale).matrix

    head = task.head(Blend({"only": 1.0}, scores(guesses)), training, training)
    return lambda new: head.assess({"only": scores(new)}, np.zeros(len(new), bool))


@pytest.mark.parametrize("name", TARGETS)
def test_intervals_hold_in_every_fifth_of_the_range(rng, name):
    link, shares, new = TARGETS[name], [], np.sort(rng.normal(size=2000))
    for _ in range(10):
        causes = rng.normal(size=300)
        found = fitted(link(causes), link(rng.normal(causes, 0.35)))(link(new))
        truth = link(rng.normal(new, 0.35))
        shares.append(((found.low <= truth) & (truth <= found.high)).reshape(5, -1).mean(axis=1))
        assert found.low.min() >= 0 or truth.min() < 0
        assert found.high.max() <= 100 or name != "percentage"
    assert 0.935 < np.mean(shares) < 0.965
    assert np.mean(shares, axis=0).min() > 0.9


def test_a_small_skewed_study_covers_its_largest_values_too():
    rng, shares = np.random.default_rng(0), []
    new = np.sort(rng.normal(size=1000))
    for causes in rng.normal(size=(150, 40)):
        found = fitted(np.exp(causes), np.exp(rng.normal(causes, 0.35)))(np.exp(new))
        truth = np.exp(rng.normal(new, 0.35))
        shares.append((found.low <= truth) & (truth <= found.high))
    assert np.mean(shares) > 0.94
    assert np.mean(shares, axis=0)[800:].mean() > 0.865


def test_bounds_can_be_given_or_lifted(rng):
    truth, far = rng.uniform(0, 30, 50), np.array([-20.0, 50])
    guesses = rng.normal(truth, 3)
    assert fitted(guesses, truth, bounds=(0, 30))(far).values.tolist() == [0, 30]
    assert fitted(guesses, truth)(far).values[1] > 40
    assert fitted(guesses, truth, bounds=None)(far).values[0] < -10
    for bounds in (0, 10), "positive":
        with pytest.raises(mo.InputError, match="bounds="):
            fitted(guesses, truth, bounds=bounds)


def test_bias_along_the_range_has_a_cluster_robust_interval(rng):
    from statsmodels.api import OLS

    truth, units = np.arange(200.0), np.arange(200) // 2
    guesses = 0.5 * truth + 50 + rng.normal(size=200)
    parts = ValuePredictions(truth, guesses, np.zeros((200, 0)), units, 0 * units).along("truth")
    assert [round(each.bias.value / 10) for each in parts] == [4, 2, 0, -2, -4]
    options = {"cov_type": "cluster", "cov_kwds": {"groups": units[:40]}, "use_t": True}
    theirs = OLS((guesses - truth)[:40], np.ones(40)).fit(**options).conf_int()[0]
    assert [parts[0].bias.low, parts[0].bias.high] == pytest.approx(theirs)


def test_the_intervals_of_a_small_study_hold_no_single_persons_prediction(rng):
    rows, truth = np.arange(9), rng.normal(size=9)
    target, weights = Regression().target(truth, np.ones(9))
    training = Training(list(rows), target, weights, rows, rows, rows, 1, 0)
    head = Regression().head(Blend({"only": 1.0}, target.matrix), training, training)
    assert head.intervals.knots == pytest.approx([truth.mean()])
