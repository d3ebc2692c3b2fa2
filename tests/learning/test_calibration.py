import numpy as np
import pytest
from toy_views import training_of

from morphora.learning.blend import blend
from morphora.learning.calibration import Calibration, log_softmax
from morphora.learning.decision import Threshold


def calibrated(scores, training, with_offsets):
    return Calibration.fit(blend(scores, training), training, with_offsets=with_offsets)[0]


def drawn(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def test_it_recovers_the_model_that_made_the_labels(rng):
    scores = dict(zip("abc", rng.normal(size=(3, 6000, 3)), strict=True))
    offsets = np.array([0.8, 0, -0.8])
    training = training_of(drawn(rng, 2 * scores["a"] + 0.5 * scores["b"] + offsets))
    fitted = calibrated(scores, training, with_offsets=True)
    np.testing.assert_allclose(list(fitted.weights.values()), [2, 0.5, 0], atol=0.2)
    np.testing.assert_allclose(fitted.offsets - fitted.offsets.mean(), offsets, atol=0.1)


def test_without_offsets_even_misleading_scores_keep_their_order(rng):
    scores = rng.normal(size=(200, 3))
    fitted = calibrated({"a": scores}, training_of(drawn(rng, -scores)), with_offsets=False)
    assert np.array_equal(fitted.logits({"a": scores}).argmax(axis=1), scores.argmax(axis=1))


@pytest.mark.parametrize(
    ("class_weight", "prior"), [(None, 0.9), ("sqrt", 0.75), ("balanced", 0.5)]
)
def test_useless_scores_give_the_priors_whichever_samples_were_scored(rng, class_weight, prior):
    training = training_of(np.repeat([0, 1], [1800, 200]), class_weight=class_weight)
    scores = {"a": rng.normal(size=(400, 2))}
    fitted = calibrated(scores, training.standing_for_all(training.draw(400)), with_offsets=True)
    assert np.exp(log_softmax(fitted.logits(scores)))[:, 0].mean() == pytest.approx(prior, abs=0.02)


def test_rounding_is_not_magnified(rng):
    scores = {"a": 0.5 + 1e-15 * rng.normal(size=(8, 2))}
    assert calibrated(scores, training_of(np.arange(8) % 2), with_offsets=True).weights["a"] < 2


def test_six_right_answers_do_not_give_certainty():
    labels = np.arange(6) % 2
    scores = {"a": np.eye(2)[labels]}
    fitted = calibrated(scores, training_of(labels), with_offsets=True)
    assert np.exp(log_softmax(fitted.logits(scores))).max() == pytest.approx(0.8, abs=0.1)


def test_a_threshold_gives_up_no_sensitivity_for_nothing(rng):
    codes = np.arange(40) % 2
    odds = (2 * codes - 1) * rng.uniform(3, 5, 40)
    logs = log_softmax(np.column_stack([0 * odds, odds]))
    for of_positives in True, False:
        found = Threshold.fit(logs, codes, 1, 0.8, of_positives=of_positives)
        assert (found.sensitivity, found.specificity) == (1, 1)
