import pickle

import numpy as np
import pytest
from evaluation_cases import textures
from scipy.ndimage import gaussian_filter, zoom
from sklearn.datasets import load_digits

import morphora as mo

DIGITS, LABELS = load_digits().images / 16, load_digits().target


@pytest.fixture(scope="module")
def model():
    return mo.AutoClassifier().fit(DIGITS[:100], LABELS[:100])


def test_it_reads_other_writers_digits_from_ten_a_class(model):
    assessment = model.assess(DIGITS[1000:1400])
    assert np.mean(assessment.labels == LABELS[1000:1400]) > 0.88
    assert assessment.unfamiliar.mean() < 0.1


def test_scores_depend_on_neither_batch_nor_threads_nor_saving(model, tmp_path):
    images = DIGITS[300:340]
    expected = model.predict_proba(images)
    alone = np.concatenate([model.predict_proba([image]) for image in images[:5]])
    np.testing.assert_allclose(alone, expected[:5], atol=1e-5)
    threaded = mo.AutoClassifier(n_jobs=2).fit(DIGITS[:100], LABELS[:100])
    np.testing.assert_allclose(threaded.predict_proba(images), expected, atol=1e-5)
    mo.save(model, tmp_path / "digits.morphora")
    assert np.array_equal(mo.load(tmp_path / "digits.morphora").predict_proba(images), expected)


def test_an_explanation_is_the_decision_taken_apart(model):
    for image in DIGITS[500:504]:
        explanation = model.explain(image)
        probabilities = model.predict_proba([image])[0]
        second, best = np.argsort(probabilities)[-2:]
        assert (explanation.label, explanation.runner_up) == (best, second)
        margin = np.log(probabilities[best] / probabilities[second])
        assert sum(explanation.views.values()) == pytest.approx(margin, abs=1e-6)
        assert explanation.matches[0].label == best
        assert all(LABELS[example.index] == example.label for example in explanation.examples)


def likeliest_copy(model, images):
    """The best correlation of any stored picture, at any size and contrast, with an image."""
    arrays = []
    pickle.dumps(model, protocol=5, buffer_callback=lambda each: arrays.append(np.asarray(each)))
    pictures = [
        picture
        for array in arrays
        if array.ndim > 2 and array.dtype.kind == "f" and min(array.shape[-2:]) >= 8
        for picture in array.reshape(-1, *array.shape[-2:])
    ]
    rows = [zoom(each, np.divide(8, each.shape), order=1).ravel() for each in (*pictures, *images)]
    return np.corrcoef(rows)[: len(pictures), len(pictures) :].max()


@pytest.mark.parametrize("keep_examples", [False, True])
def test_it_holds_no_training_image(rng, keep_examples):
    """Scans with an affine are shrunk and rescaled for matching, so their bytes are never kept."""
    labels = np.arange(24) % 2
    blots = [gaussian_filter(rng.normal(size=(48, 48)), 4) for _ in labels]
    images = np.array(blots) / np.std(blots) + np.multiply.outer(labels, np.hanning(48))[:, None]
    scans = [mo.Image(100 * image, np.eye(3)) for image in images]
    model = mo.ShapeClassifier(keep_examples=keep_examples).fit(scans, labels)
    assert (likeliest_copy(model, images) > 0.9) == keep_examples


def test_texture_gets_the_weight_where_texture_is_the_difference(rng):
    labels = np.arange(60) % 2
    images = [gaussian_filter(rng.normal(size=(24, 24)), 0.9 + 0.3 * label) for label in labels]
    images = [0.5 + 0.1 * image / image.std() for image in images]
    model = mo.AutoClassifier().fit(images[:40], labels[:40])
    assert sum(share for name, share in model.weights_.items() if "texture" in name) > 0.7
    assert model.score(images[40:], labels[40:]) >= 0.9


def test_what_lies_outside_a_mask_does_not_count(rng):
    mask = np.zeros((16, 16), bool)
    mask[4:12, 4:12] = True

    def framed(digits):
        images = rng.random((len(digits), 16, 16))
        images[:, mask] = digits.reshape(len(digits), -1)
        return [mo.Image(image, mask=mask) for image in images]

    model = mo.AutoClassifier().fit(framed(DIGITS[:50]), LABELS[:50])
    once, again = (model.predict_proba(framed(DIGITS[50:80])) for _ in range(2))
    np.testing.assert_allclose(once, again, atol=1e-4)
    assert np.mean(once.argmax(axis=1) == LABELS[50:80]) > 0.8


def test_blank_images_give_the_priors():
    model = mo.AutoClassifier(class_weight="balanced").fit(np.zeros((6, 9, 9)), [0, 0, 0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 9, 9))), [[0.5, 0.5]], atol=0.01)


def test_an_x_ray_is_unfamiliar_to_a_model_of_blood_cells(data_folder):
    cells = mo.load_dataset(data_folder / "blood-cells/labels.csv")
    model = mo.AutoClassifier().fit(cells.images[::5], cells.labels[::5])
    x_rays = sorted((data_folder / "radiology-modality/train/XR").iterdir())[:10]
    assert model.assess([mo.read_image(path) for path in x_rays]).unfamiliar.all()
    assert model.assess(cells.images[1::5]).unfamiliar.mean() <= 0.05


def test_repeated_frames_are_fitted_as_if_their_groups_were_given(rng):
    frames = np.tile(textures(16, rng), (3, 1, 1)) + 0.005 * rng.normal(size=(48, 20, 20))
    labels, new = np.arange(48) % 2, textures(10, rng)
    plain = mo.AutoClassifier().fit(frames, labels).assess(new)
    told = mo.AutoClassifier().fit(frames, labels, groups=np.arange(48) % 16).assess(new)
    np.testing.assert_array_equal(plain.probabilities, told.probabilities)
    assert plain.unfamiliar.mean() < 0.3
