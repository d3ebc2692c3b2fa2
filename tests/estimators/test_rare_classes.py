"""By default, labels favour a rare class, and probabilities do not."""

import numpy as np
import pytest

import morphora as mo
from morphora.report.explanation import verdict

pytestmark = pytest.mark.filterwarnings("ignore:As a whole")


def cohort(sizes, seed):
    """Each class is a little brighter than the last."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    levels = 0.4 + 0.04 * codes + rng.normal(0, 0.03, len(codes))
    pixels = levels[:, None, None] + rng.normal(0, 0.02, (len(codes), 8, 8))
    return np.rint(255 * pixels).astype(np.uint8), codes


def with_the_same_weights(sizes, **settings):
    """Weights that are given by label count in the probabilities too."""
    weights = dict(enumerate(np.array(sizes) ** -0.5))
    return mo.TextureClassifier(class_weight=weights, **settings).fit(*cohort(sizes, 0))


@pytest.mark.parametrize("sizes", [(270, 30), (220, 60, 20)])
def test_probabilities_follow_the_frequencies_and_labels_follow_the_weights(sizes, tmp_path):
    mo.save(mo.TextureClassifier().fit(*cohort(sizes, 0)), tmp_path / "model.morphora")
    model, weighted = mo.load(tmp_path / "model.morphora"), with_the_same_weights(sizes)
    images, shares = cohort(np.multiply(sizes, 2), 1)[0], np.divide(sizes, 300)
    found, other = model.assess(images), weighted.assess(images)
    np.testing.assert_allclose(model.priors_, shares)
    np.testing.assert_allclose(found.probabilities.mean(axis=0), shares, atol=0.025)
    assert other.probabilities[:, -1].mean() > shares[-1] + 0.04

    assert np.array_equal(found.labels, other.labels)
    assert np.array_equal(found.labels, (found.probabilities / shares**0.5).argmax(axis=1))
    np.testing.assert_allclose(
        model.decision_function(images), weighted.decision_function(images), atol=1e-3
    )

    is_close = found.labels != found.probabilities.argmax(axis=1)
    close, clear = (model.explain(images[rows][0]) for rows in (is_close, ~is_close))
    assert close.label == found.labels[is_close][0]
    assert close.rule[0].startswith("To favour")
    assert not clear.rule
    assert close.rule[0] in mo.report.describe_explanation(close)
    assert verdict(close).endswith(f"because the model's rule favours {close.label}")
    assert "because" not in verdict(clear)
    assert sum(close.contributions.values()) == pytest.approx(close.margin)


@pytest.mark.parametrize("aim", [{"sensitivity": 0.9}, {"specificity": 0.9}, {"sensitivity": 0.05}])
def test_a_threshold_chooses_the_same_subjects_and_is_a_true_probability(aim):
    model = mo.TextureClassifier(positive=1, **aim).fit(*cohort((270, 30), 0))
    images = cohort((200, 100), 1)[0]
    found = model.assess(images)
    assert np.array_equal(found.labels, found.probabilities[:, 1] >= model.threshold_)
    weighted = with_the_same_weights((270, 30), positive=1, **aim)
    assert np.array_equal(found.labels, weighted.predict(images))


def test_the_rule_is_stated():
    model = mo.TextureClassifier().fit(*cohort((90, 10), 0))
    assert "the label is 1 if its probability is above 0.25." in model.describe()[-1]
    result = mo.validate(model, cohort((45, 5), 1), baseline=False)
    assert "To favour rare classes" in result.methods_paragraph()
    assert "To favour" not in " ".join(mo.calibrate(model, cohort((45, 5), 1)).describe())


def test_patients_with_two_images_are_favoured_as_one_image_is():
    model = mo.TextureClassifier().fit(*cohort((270, 30), 0))
    data = *cohort((120, 30), 1), np.arange(150) // 2
    patients = mo.validate(model, data, baseline=False)[None].per_group.predictions
    chances = patients.scores[:, 1]
    assert ((chances > 0.25) & (chances < 0.5)).any()
    assert np.array_equal(patients.predicted, chances > 0.25)
