import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from toy_views import blobs, training_of

from morphora.learning.folds import folds
from morphora.learning.kernels import BlockKernel
from morphora.learning.learner import take
from morphora.learning.learners import kernel as kernel_ridge
from morphora.learning.learners import ridge
from morphora.learning.learners.kernel import KernelRidge
from morphora.learning.recipe import LearningRecipe


def obvious_scores(kernels, blocks, training, train, test, penalty):
    gram = sum(
        kernel.weight / (1 + cdist(blocks[name], blocks[name], "sqeuclidean") / kernel.spread / 2)
        for name, kernel in kernels.items()
    )
    targets = np.eye(training.n_classes)[training.codes] - training.means
    system = gram[np.ix_(train, train)] + np.diag(penalty / training.weights[train])
    return gram[np.ix_(test, train)] @ np.linalg.solve(system, targets[train]) + training.means


@pytest.fixture
def problem(rng):
    rows, labels = blobs(rng, [25, 20, 15])
    blocks = {"a": rows, "b": 100 * rng.normal(size=(60, 3)).astype(np.float32)}
    kernels = {name: BlockKernel.around(block, 0.5) for name, block in blocks.items()}
    return kernels, blocks, training_of(labels, rng.uniform(0.2, 3, 60), rng.integers(30, size=60))


def test_held_out_scores_are_those_of_refitting_without_each_group(problem, monkeypatch):
    kernels, blocks, training = problem
    monkeypatch.setattr(ridge, "_ROWS", 16)
    monkeypatch.setattr(kernel_ridge, "_ROWS", 16)
    fitted = KernelRidge.fit(kernels, [0.05], blocks, training)
    everything = np.arange(60)
    expected = obvious_scores(*problem, everything, everything, 0.05)
    np.testing.assert_allclose(fitted.learner.scores(blocks)[0], expected, atol=1e-9)
    squares = [cdist(blocks[n], blocks[n], "sqeuclidean") / kernels[n].spread for n in kernels]
    for group in np.unique(training.groups):
        test, train = (
            np.flatnonzero(training.groups == group),
            np.flatnonzero(training.groups != group),
        )
        np.testing.assert_allclose(
            fitted.scores[test], obvious_scores(*problem, train, test, 0.05), atol=1e-9
        )
        nearest = np.mean(squares, axis=0)[np.ix_(test, train)].min(axis=1)
        np.testing.assert_allclose(fitted.distances[test], np.sqrt(nearest))


def test_the_low_rank_path_is_exact_at_full_rank(problem):
    kernels, blocks, training = problem
    everything = np.arange(60)
    (_, coefficients, held_out), _ = kernel_ridge._on_anchors(
        kernels, 0.05, blocks, training, everything
    )
    exact = KernelRidge.fit(kernels, [0.05], blocks, training)
    np.testing.assert_allclose(coefficients, exact.learner.coefficients, atol=2e-3)
    for train, test in folds(training.codes, training.groups, 5, 0):
        expected = obvious_scores(*problem, train, test, 0.05)
        np.testing.assert_allclose(held_out[test], expected, atol=1e-3)


def test_memory_is_not_quadratic_and_duplicate_anchors_do_no_harm(rng):
    rows, labels = blobs(rng, [30, 30], gap=5)
    blocks, training = {"a": np.tile(rows, (100, 1))}, training_of(np.tile(labels, 100))
    training = replace(training, recipe=LearningRecipe(exact_limit=100, rank=64))
    tracemalloc.start()
    fitted = KernelRidge.fit({"a": BlockKernel.around(rows, 0.5)}, [0.01], blocks, training)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10
    assert len(fitted.learner.rows) == 64
    assert np.mean(fitted.scores.argmax(axis=1) == training.codes) > 0.98


def test_wrong_labels_raise_the_ridge(rng):
    rows, labels = blobs(rng, [100, 100], gap=8)
    spoiled = np.where(rng.random(200) < 0.25, 1 - labels, labels)
    clean, noisy = (
        KernelRidge.fit(
            {"a": BlockKernel.around(rows, 0.5)}, [0.01, 0.1, 1], {"a": rows}, training_of(y)
        )
        for y in (labels, spoiled)
    )
    assert (clean.learner.ridge, noisy.learner.ridge) == (0.01, 1)


def test_terms_gradients_and_votes_account_for_the_score(problem, rng):
    kernels, blocks, training = problem
    model = KernelRidge.fit(kernels, [0.05], blocks, training).learner
    query = {
        name: block + rng.normal(size=block.shape) for name, block in take(blocks, [3]).items()
    }
    contrast = np.array([2.0, 0, -2.0])
    score = model.scores(query)[0][0] - model.means
    terms = model.terms(query, contrast)
    assert sum(values[0] for values, _ in terms.values()) == pytest.approx(score @ contrast)
    says = kernel_ridge.votes(kernels, 0.05, query, model.anchors, model.weights)
    np.testing.assert_allclose(says @ (np.eye(3)[model.codes] - model.means), score)
    for name, (_, [gradient]) in terms.items():
        step = 1e-5 * rng.normal(size=gradient.shape)
        ahead, behind = (model.scores(query | {name: query[name] + s})[0][0] for s in (step, -step))
        assert (ahead - behind) @ contrast / 2 == pytest.approx(gradient @ step, rel=1e-4)
