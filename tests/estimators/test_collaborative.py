import tracemalloc

import numpy as np
import pytest
from estimator_checks import ClassifierFromRows, as_matrices
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh, fractional_matrix_power, logm
from sklearn.utils.estimator_checks import parametrize_with_checks
from spd_samples import spd_classes, weights_are_not_repeats

from morphora import CollaborativeClassifier, InputError, spd

LITERAL = {"penalty": 1, "orthonormal": False, "class_weight": None}


def literal_ratios(matrices, labels, query, costs, reference, off_diagonal):
    """Equations 4 to 12 of the paper, with the n×n solve."""
    whitener = fractional_matrix_power(reference, -0.5)
    scales = np.where(np.eye(len(query)), 1, off_diagonal)

    def vector(matrix):
        return (logm(whitener @ matrix @ whitener) * scales)[np.triu_indices(len(query))]

    columns, target = np.array([vector(matrix) for matrix in matrices]).T, vector(query)
    distances = [np.linalg.norm(np.log(eigvalsh(matrix, query))) for matrix in matrices]
    prior = np.diag(np.sqrt(costs) * distances)
    alpha = np.linalg.inv(columns.T @ columns + prior.T @ prior) @ columns.T @ target
    members = [labels == label for label in np.unique(labels)]
    return np.array(
        [
            np.linalg.norm(target - columns[:, m] @ alpha[m]) / np.linalg.norm(alpha[m])
            for m in members
        ]
    )


@pytest.mark.parametrize("variant", ["literal", "default", "weighted at the mean"])
def test_scores_are_those_of_the_literal_formula(rng, variant):
    matrices, labels = spd_classes(rng, [14, 4, 7])
    shuffled = rng.permutation(len(labels))
    matrices, labels = matrices[shuffled], labels[shuffled]
    queries = spd_classes(rng, [1, 1, 1], samples=10)[0]
    sample_weight, reference, off_diagonal = None, np.eye(4), np.sqrt(2)
    if variant == "literal":
        model, weights, off_diagonal = CollaborativeClassifier(**LITERAL), np.ones(25), 1
    elif variant == "default":
        model, weights = CollaborativeClassifier(), np.bincount(labels)[labels] ** -0.5
    else:
        model = CollaborativeClassifier(3, reference="mean", class_weight={0: 1, 1: 5, 2: 2})
        sample_weight, reference = rng.uniform(0.5, 2, 25), spd.mean(matrices)
        weights = sample_weight * np.array([1, 5, 2])[labels]
    model.fit(matrices, labels, sample_weight)
    costs = model.penalty * weights.mean() / weights
    ratios = np.array(
        [
            literal_ratios(matrices, labels, query, costs, reference, off_diagonal)
            for query in queries
        ]
    )
    (scores,) = model.dictionary_.evidence(queries, None).scores.values()
    assert_allclose(np.exp(-scores), ratios, rtol=1e-7)
    assert_array_equal(np.argsort(-model.predict_proba(queries)), np.argsort(ratios))


@pytest.mark.parametrize("settings", [{}, LITERAL, {"reference": "mean"}])
def test_a_training_matrix_gets_its_own_label_even_a_random_one(rng, settings):
    matrices = np.concatenate([spd_classes(rng, [40])[0], [np.eye(4)]])
    labels = rng.integers(3, size=41)
    matrices, labels = np.concatenate([matrices, matrices[:5]]), np.r_[labels, labels[:5]]
    model = CollaborativeClassifier(**settings).fit(matrices, labels)
    assert_array_equal(model.predict(matrices), labels)
    assert np.isfinite(model.decision_function(matrices)).all()


def test_rounding_does_not_move_the_scores_of_a_duplicate(rng):
    matrices, labels = spd_classes(rng, [10, 10, 10])
    model = CollaborativeClassifier().fit(matrices, labels)
    nudged = model.decision_function(matrices * (1 + 1e-9))
    assert_allclose(nudged, model.decision_function(matrices), atol=1e-5)


def test_identical_matrices_and_a_class_of_one_give_finite_probabilities():
    model = CollaborativeClassifier().fit([2 * np.eye(3)] * 4, ["a", "a", "a", "b"])
    assert_allclose(model.predict_proba([np.eye(3), 2 * np.eye(3), 9 * np.eye(3)]).sum(axis=1), 1)


def test_balancing_finds_more_of_a_rare_class(rng):
    training, test = (spd_classes(rng, sizes, samples=8) for sizes in ([200, 12], [0, 100]))
    recalls = [
        CollaborativeClassifier(class_weight=rule).fit(*training).score(*test)
        for rule in (None, "sqrt", "balanced")
    ]
    assert recalls[0] < recalls[1] < recalls[2]


def test_probabilities_are_calibrated_on_new_matrices(rng):
    training, (matrices, labels) = (spd_classes(rng, [150] * 3, samples=6) for _ in range(2))
    probabilities = CollaborativeClassifier().fit(*training).predict_proba(matrices)
    accuracy = np.mean(probabilities.argmax(axis=1) == labels)
    assert 0.5 < accuracy < 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_repeats_of_a_patient_do_not_make_the_model_confident(rng):
    patients, groups = spd_classes(rng, [60])[0], np.repeat(np.arange(60), 2)
    matrices, labels = patients[groups] * rng.uniform(1, 1.01, (120, 1, 1)), groups % 2
    queries = spd_classes(rng, [50])[0]
    confidences = [
        CollaborativeClassifier().fit(*arguments).predict_proba(queries).max(axis=1).mean()
        for arguments in [(matrices, labels, None, groups), (patients[groups], labels)]
    ]
    assert max(confidences) < 0.6


def test_threads_and_batch_do_not_change_scores(rng):
    matrices, labels = spd_classes(rng, [30, 30, 30])
    model = CollaborativeClassifier().fit(matrices[::2], labels[::2])
    scores = model.decision_function(matrices)
    assert_allclose(model.decision_function(matrices[40:42]), scores[40:42], atol=1e-9)
    threaded = CollaborativeClassifier(n_jobs=2).fit(matrices[::2], labels[::2])
    assert_array_equal(threaded.decision_function(matrices), scores)


def test_memory_is_far_from_quadratic(rng):
    matrices, labels = spd_classes(rng, [2000, 2000], size=2)
    CollaborativeClassifier().fit(matrices[::500], labels[::500])
    tracemalloc.start()
    CollaborativeClassifier().fit(matrices, labels).predict(matrices[:1000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 10


def test_bad_input_is_refused(rng):
    matrices, labels = spd_classes(rng, [3, 3])
    with pytest.raises(InputError, match="above zero"):
        CollaborativeClassifier(penalty=0).fit(matrices, labels)
    with pytest.raises(InputError, match="positive definite"):
        CollaborativeClassifier().fit(-matrices, labels)
    with pytest.raises(InputError, match="as in training"):
        CollaborativeClassifier().fit(matrices, labels).predict([np.eye(3)])


class CollaborativeFromRows(ClassifierFromRows, CollaborativeClassifier):
    convert = staticmethod(as_matrices)


@parametrize_with_checks([CollaborativeFromRows()], expected_failed_checks=weights_are_not_repeats)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
