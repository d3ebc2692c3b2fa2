import numpy as np
import pytest
from estimator_checks import ClassifierFromRows
from figures import figures, rewarped, weights_are_not_repeats
from sklearn.utils.estimator_checks import parametrize_with_checks

import morphora as mo
from morphora.estimators.atlas.model import CRITERIA, MomentaSpread

TRAIN, TEST = figures(12), figures(8, seed=1)


@pytest.fixture(scope="module")
def model():
    return mo.AtlasClassifier().fit(*TRAIN)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_label_is_the_class_of_least_distance(criterion, model):
    own = mo.AtlasClassifier(criterion=criterion).fit(*TRAIN)
    distances = model.distances(TEST[0], criterion)
    np.testing.assert_array_equal(own.predict(TEST[0]), own.classes_[distances.argmin(axis=1)])
    assert own.score(*TEST) > 0.85


@pytest.mark.parametrize(
    "options",
    [
        {"feature": "sobel"},
        {"feature": "gradient_magnitude"},
        {"atlas_method": "averaging"},
        {"atlas_method": "joint", "optimizer": "descent", "max_evaluations": 20, "iterations": 1},
        {"deformation": "stationary"},
        {"control_points": (3, 3)},
        {"control_points": "moved", "n_points": 9, "iterations": 1},
    ],
    ids=str,
)
def test_each_option_changes_the_costs_and_still_classifies(options, model):
    other = mo.AtlasClassifier(**options).fit(*TRAIN)
    assert other.score(*TEST) > 0.9
    assert not np.allclose(other.distances(TEST[0]), model.distances(TEST[0]), rtol=0.01)


def test_moved_points_leave_their_grid():
    fits = [
        mo.AtlasClassifier(control_points=points, n_points=9, iterations=1).fit(*TRAIN)
        for points in ((3, 3), "moved")
    ]
    assert np.abs(fits[0].control_points_ - fits[1].control_points_).max() > 0.05


@pytest.mark.parametrize("strategy", ["peaks", "class_peaks"])
def test_points_are_the_highest_peaks_of_variance(strategy):
    options = {"kernel_width": 2, "n_points": 3, "max_evaluations": 20}
    fitted = mo.AtlasClassifier(control_points=strategy, **options).fit(*TRAIN)
    maps = fitted.variance_maps_
    highest = [np.unravel_index(each.argmax(), each.shape) for each in (*maps, maps.sum(axis=0))]
    np.testing.assert_array_equal([peaks[0] for peaks in fitted.class_peaks_], highest[:3])
    expected = highest[3:] if strategy == "peaks" else highest[:3]
    assert set(expected) <= set(map(tuple, fitted.control_points_))
    assert len(fitted.control_points_) == 3


def test_lengths_are_the_images_own_whatever_the_working_grid():
    images, labels = figures(6, shape=(32, 32))
    points = np.array([[0.5, 0.5], [15.5, 20.0], [30.5, 4.5]])
    fitted = mo.AtlasClassifier(resolution=16, kernel_width=8, control_points=points)
    fitted.fit(images, labels)
    np.testing.assert_allclose(fitted.control_points_, points)
    assert fitted.kernel_width_ == 8
    np.testing.assert_allclose(
        fitted.explain(images[0]).matches[0].control_points, [[0, 0], [7.5, 9.75], [15, 2]]
    )


def test_a_mixture_learns_a_class_of_two_forms():
    (images, names), (queries, truth) = TRAIN, TEST
    stiff = {"regularization": 100.0}
    one, two = (
        mo.AtlasClassifier(n_templates=count, **stiff).fit(images, names == "tee")
        for count in (1, 2)
    )
    assert two.template_labels_.tolist() == [False, False, True, True]
    mixed = [query for query, name in zip(queries, truth, strict=True) if name != "tee"]
    assert two.distances(mixed)[:, 0].mean() < 0.6 * one.distances(mixed)[:, 0].mean()


def test_the_number_of_templates_follows_the_class_size():
    images, labels = figures(48, names=("cross", "tee"))
    fitted = mo.AtlasClassifier(iterations=1).fit(images[:53], labels[:53])
    assert {label: len(own) for label, own in fitted.class_templates().items()} == {
        "cross": 4,
        "tee": 1,
    }


def test_a_heavy_image_pulls_its_template():
    images, labels = figures(4)
    weights = np.where(np.arange(12) == 0, 30.0, 1.0)
    plain, pulled = (
        mo.AtlasClassifier(regularization=1e4).fit(images, labels, each).distances(images[:1])
        for each in (None, weights)
    )
    assert pulled[0, 1] < 0.2 * plain[0, 1]


def test_the_explanation_is_the_registration_that_decided(model):
    image = TEST[0][0]
    explanation, costs = model.explain(image), model.distances([image])[0]
    assert [match.label for match in explanation.matches] == list(
        model.classes_[costs.argsort()[:2]]
    )
    for match, cost in zip(explanation.matches, np.sort(costs), strict=False):
        np.testing.assert_allclose([match.cost, np.square(match.residual).sum()], cost, rtol=1e-3)
        np.testing.assert_allclose(match.residual, abs(rewarped(match) - image), atol=1e-4)
        offsets = np.indices(image.shape).reshape(2, -1).T[:, None] - match.control_points
        velocity = np.exp(-np.square(offsets).sum(axis=2) / model.kernel_width_**2) @ match.momenta
        np.testing.assert_allclose(match.displacement.reshape(-1, 2), -velocity, atol=1e-3)


def test_probabilities_are_modest_when_labels_mean_nothing(rng):
    images, labels = figures(8)
    fitted = mo.AtlasClassifier(n_templates=8).fit(images, rng.permutation(labels))
    assert fitted.predict_proba(TEST[0]).max(axis=1).mean() < 0.55


def test_scores_survive_saving_threads_and_batching(model, tmp_path):
    mo.save(model, tmp_path / "atlas.morphora")
    expected = model.decision_function(TEST[0])
    alone = mo.load(tmp_path / "atlas.morphora").decision_function(TEST[0][5:6])
    threaded = mo.AtlasClassifier(n_jobs=2).fit(*TRAIN).decision_function(TEST[0])
    np.testing.assert_allclose(alone, expected[5:6], atol=1e-5)
    np.testing.assert_allclose(threaded, expected, atol=1e-5)


def test_volumes_are_classified():
    fitted = mo.AtlasClassifier(iterations=1).fit(*figures(4, shape=(12, 12, 8)))
    assert fitted.score(*figures(4, seed=1, shape=(12, 12, 8))) > 0.9


@pytest.mark.parametrize("count", [5, 200])
def test_mahalanobis_distance_agrees_with_the_dense_formula(count, rng):
    from sklearn.covariance import oas

    momenta = rng.normal(size=(count + 3, 6, 2)) * np.arange(1, 7)[:, None] ** 2
    rows = momenta.reshape(-1, 12)
    centred = rows[count:] - rows[:count].mean(axis=0)
    expected = np.sqrt((centred @ np.linalg.inv(oas(rows[:count])[0]) * centred).sum(axis=1))
    np.testing.assert_allclose(
        MomentaSpread.fit(momenta[:count]).distances(momenta[count:]), expected
    )


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "nearest"},
        {"feature": "edges"},
        {"n_templates": 0},
        {"control_points": "best"},
        {"control_points": (4, 4, 4)},
        {"kernel_width": -1},
        {"atlas_method": "mean"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(mo.InputError, match=next(iter(options))):
        mo.AtlasClassifier(**options).fit(*TRAIN)


class AtlasFromRows(ClassifierFromRows, mo.AtlasClassifier):
    pass


@parametrize_with_checks(
    [AtlasFromRows(iterations=1)], expected_failed_checks=weights_are_not_repeats
)
def test_scikit_learn_checks(estimator, check):
    if getattr(check, "keywords", {}).get("readonly_memmap"):
        pytest.skip("The adapter draws new images, so this repeats the plain check.")
    check(estimator)
