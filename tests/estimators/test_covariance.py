import numpy as np
import pytest
from estimator_checks import ClassifierFromRows
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from spd_samples import weights_are_not_repeats

import morphora as mo
from morphora import CovarianceClassifier


def textures(rng, count, ndim=2):
    """Return noise of differing sizes, blurred along one axis, the other, or both."""
    blurs = {"down": (1.5, 0.3, 0.3), "across": (0.3, 1.5, 0.3), "even": (1, 1, 1)}
    labels = np.resize(list(blurs), count)
    images = [
        0.5
        + 0.2 * gaussian_filter(rng.normal(size=rng.integers(14, 24, ndim)), blurs[label][:ndim])
        for label in labels
    ]
    return images, labels


@pytest.fixture(scope="module")
def training():
    return textures(np.random.default_rng(1), 45)


@pytest.fixture(scope="module")
def model(training):
    return CovarianceClassifier().fit(*training)


@pytest.mark.parametrize("ndim", [2, 3])
def test_tells_textures_apart(rng, ndim):
    model = CovarianceClassifier().fit(*textures(rng, 30, ndim))
    assert model.score(*textures(rng, 30, ndim)) >= 0.9


def test_is_the_descriptor_followed_by_the_classifier(rng, training):
    describing = {"regularization": 1e-4, "intensity": "percentile", "resolution": 16}
    deciding = {"penalty": 2, "reference": "mean", "orthonormal": False, "class_weight": None}
    whole = CovarianceClassifier(**describing, **deciding).fit(*training)
    steps = mo.CovarianceDescriptor(**describing), mo.CollaborativeClassifier(**deciding)
    queries = textures(rng, 6)[0]
    expected = make_pipeline(*steps).fit(*training).decision_function(queries)
    assert_allclose(whole.decision_function(queries), expected)


def test_flat_duplicate_and_one_pixel_images_work_by_default(training):
    images = [*training[0], training[0][0], np.zeros((9, 9)), np.zeros((9, 9)), np.ones((1, 1))]
    labels = [*training[1], training[1][0], "flat", "flat", "dot"]
    assert_array_equal(CovarianceClassifier().fit(images, labels).predict(images), labels)


def test_flags_an_image_unlike_the_training_set(rng, model):
    flags = model.assess([*textures(rng, 12)[0], np.eye(20)]).unfamiliar
    assert flags[-1]
    assert flags[:-1].sum() <= 1


def test_a_saved_model_gives_the_same_scores(rng, model, tmp_path):
    queries = textures(rng, 6)[0]
    expected = model.decision_function(queries)
    mo.save(model, tmp_path / "model.morphora")
    loaded = mo.load(tmp_path / "model.morphora")
    assert_array_equal(loaded.decision_function(queries), expected)
    assert "45 training matrices of 11×11" in " ".join(loaded.describe())


def test_the_weightiest_example_is_the_image_that_the_query_came_from(rng, training):
    weights = np.r_[0, 0, np.ones(43)]  # Examples are still counted among all that fit was given.
    model = CovarianceClassifier().fit(*training, sample_weight=weights)
    image = training[0][7]
    explanation = model.explain(image + 1e-4 * rng.normal(size=image.shape))
    example = explanation.examples[0]
    assert (example.index, example.label) == (7, training[1][7])
    assert 0.5 < example.weight <= 1


def test_the_map_predicts_what_masking_pixels_does_to_the_margin(rng, training):
    model = CovarianceClassifier().fit([mo.Image(x, mask=x > -9) for x in training[0]], training[1])
    image = 0.5 + 0.2 * gaussian_filter(rng.normal(size=(90, 90)), (1.2, 0.6))
    explanation = model.explain(mo.Image(image, mask=image > -9))
    best, second = np.searchsorted(model.classes_, [explanation.label, explanation.runner_up])
    values = explanation.maps[0].values
    for left_out in (values >= np.sort(values, None)[-5], values <= np.sort(values, None)[4]):
        scores = model.decision_function([mo.Image(image, mask=~left_out)])[0]
        change = scores[best] - scores[second] - explanation.margin
        assert change * values[left_out].sum() < 0
        assert abs(change) > 0.01
    assert values.sum() == pytest.approx(explanation.margin)


def test_no_regularization_is_refused(training):
    with pytest.raises(mo.InputError, match="singular"):
        CovarianceClassifier(regularization=0).fit(*training)


def test_radiology_accuracy(data_folder):
    train, test = (
        mo.load_dataset(data_folder / "radiology-modality", split=split)
        for split in ("train", "test")
    )
    model = CovarianceClassifier().fit(train.images, train.labels)
    assert model.score(test.images, test.labels) >= 0.82


class CovarianceFromRows(ClassifierFromRows, CovarianceClassifier):
    pass


@parametrize_with_checks([CovarianceFromRows()], expected_failed_checks=weights_are_not_repeats)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
