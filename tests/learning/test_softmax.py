"""Logistic regression on all folds at once, against scikit-learn's on each."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from morphora.learning.softmax import softmax_fits


def problem(n_classes, n_features, scale=1.0):
    rng = np.random.default_rng(n_classes)
    codes = rng.choice(n_classes, 90, p=rng.dirichlet(np.full(n_classes, 8)))
    points = rng.normal(size=(90, n_features)) + rng.normal(size=(n_classes, n_features))[codes] / 2
    points += 2 * rng.normal(size=(90, 1))  # Measures of size are strongly correlated.
    weights = rng.uniform(0.5, 2, 90) * (np.arange(90) % 3 != np.arange(4)[:, None])
    return scale * (points - points.mean(axis=0)), codes, weights


@pytest.mark.parametrize("penalty", [100, 1, 0.1])
@pytest.mark.parametrize(("n_classes", "n_features"), [(2, 1), (2, 150), (5, 8), (5, 150)])
def test_each_fit_is_that_of_scikit_learn(n_classes, n_features, penalty):
    points, codes, weights = problem(n_classes, n_features)
    found = softmax_fits(points, np.eye(n_classes)[codes], weights, penalty)
    for own, slopes, intercepts in zip(weights, *found, strict=True):
        exact = LogisticRegression(C=1 / penalty, tol=1e-9, max_iter=5000).fit(points, codes, own)
        gaps = np.abs(softmax(points @ slopes + intercepts, axis=1) - exact.predict_proba(points))
        assert gaps.mean() < 0.002
        assert gaps.max() < 0.03


def test_the_label_of_a_sample_without_weight_has_no_say():
    points, codes, weights = problem(3, 20)
    left_out = weights[0] == 0
    other_codes = np.where(left_out, (codes + 1) % 3, codes)
    first = softmax_fits(points, np.eye(3)[codes], weights, 1.0)
    second = softmax_fits(points, np.eye(3)[other_codes], weights, 1.0)
    for before, after in zip(first, second, strict=True):
        np.testing.assert_allclose(before[0], after[0], atol=2e-3)
        assert not np.allclose(before[1], after[1], atol=0.1)


@pytest.mark.parametrize("present", [[0], [0, 2]])
def test_an_absent_class_gets_no_chance(present):
    points, codes, _ = problem(3, 4)
    weights = np.isin(codes, present)[None] * 1.0
    [slopes], [intercepts] = softmax_fits(points, np.eye(3)[codes], weights, 1.0)
    chances = softmax(points @ slopes + intercepts, axis=1)
    np.testing.assert_allclose(chances[:, present].sum(axis=1), 1)


def test_columns_that_say_nothing_give_the_priors():
    points, codes, weights = problem(3, 4, scale=0)
    _, intercepts = softmax_fits(points, np.eye(3)[codes], weights, 1.0)
    totals = weights @ np.eye(3)[codes]
    np.testing.assert_allclose(softmax(intercepts, 1), totals / totals.sum(1)[:, None], atol=1e-4)
