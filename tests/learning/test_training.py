import numpy as np
import pytest
from toy_views import training_of

from morphora import InputError

LABELS = ["a"] * 16 + ["b"] * 4


@pytest.mark.parametrize(
    ("class_weight", "priors"),
    [
        (None, [0.8, 0.2]),
        ("sqrt", [2 / 3, 1 / 3]),
        ("balanced", [0.5, 0.5]),
        ({"b": 12}, [0.25, 0.75]),
    ],
)
def test_class_weights_set_the_priors(class_weight, priors):
    training = training_of(LABELS, class_weight=class_weight)
    np.testing.assert_allclose(training.means, priors)
    assert training.weights.mean() == pytest.approx(1)


def test_samples_of_zero_weight_are_left_out_with_their_class():
    training = training_of([0, 1, 2, 1], sample_weight=[1, 3, 0, 2])
    assert training.target.labels.tolist() == [0, 1]
    assert training.rows.tolist() == training.samples == [0, 1, 3]
    np.testing.assert_allclose(training.weights, [0.5, 1.5, 1])


def test_a_class_of_one_group_cannot_be_tested():
    training = training_of([0, 0, 1, 1, 2], groups=["p", "q", "r", "r", "s"])
    assert training.testable.tolist() == [True, True, False, False, False]


def test_a_draw_is_even_over_classes_and_can_stand_for_the_whole():
    training = training_of(np.repeat([0, 1, 2], [100, 50, 3]))
    drawn = training.draw(23)
    assert np.bincount(training.codes[drawn]).tolist() == [10, 10, 3]
    np.testing.assert_allclose(training.standing_for_all(drawn).means, training.means)


def test_text_labels_of_object_type_become_text():
    assert training_of(np.array(["007", "NA"], object)).target.labels.dtype.kind == "U"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [1, 1, 1]}, "only one class"),
        ({"labels": [0.5, 1.5, 2.25]}, "integer or text label"),
        ({"labels": np.array(["a", None, "b"], object)}, "integer or text label"),
        ({"labels": np.eye(3)}, "integer or text label"),
        ({"sample_weight": [1, 1]}, "there are 3 images"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
        ({"sample_weight": [1, np.inf, 1]}, "not finite"),
        ({"groups": [1, 2]}, "there are 3 images"),
        ({"class_weight": "even"}, "expected 'balanced'"),
        ({"class_weight": {"1": 2}}, "labels among"),
        ({"class_weight": {1: 0}}, "above zero"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        training_of(**{"labels": [0, 1, 1], **arguments})
