import numpy as np
import pytest

import morphora as mo
from morphora.images import resample
from morphora.images.channels import as_viewed
from morphora.images.preparation import Preparation
from morphora.images.subject import as_subject


def test_variables_are_numbers_text_or_missing():
    given = {"age": np.int64(61), "sex": "f", "height": np.nan, "smokes": np.True_, "arm": None}
    subject = mo.Subject({"t1": np.zeros((4, 4))}, given)
    assert subject.variables == {"age": 61.0, "sex": "f", "height": None, "smokes": 1, "arm": None}
    assert as_subject(subject) is subject
    assert list(as_subject(np.zeros((4, 4))).images) == [""]


@pytest.mark.parametrize(
    "arguments", [([np.zeros((4, 4))],), ({},), ({"a": 0}, {"age": np.inf}), ({"a": 0}, {"b": [1]})]
)
def test_a_wrong_subject_is_refused(arguments):
    with pytest.raises(mo.InputError, match="expected"):
        mo.Subject(*arguments)


@pytest.mark.parametrize("labels", [np.full((4, 4), 0.5), np.full((4, 4), -1), np.ones((4, 5))])
def test_wrong_structures_are_refused(labels):
    with pytest.raises(mo.InputError, match="expected"):
        mo.Image(np.zeros((4, 4)), structures=labels)


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 2])
def test_structures_follow_their_pixels_and_gain_no_value(angle):
    labels = np.zeros((40, 30), int)
    labels[5:20, 4:26], labels[20:35, 8:20] = 2, 7
    affine = np.diag([-1.0, 2, 1])
    affine[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] @ affine[
        :2, :2
    ]
    image = mo.Image(labels / 10, affine, structures=labels)
    for moved in (resample.reorient(image), Preparation.fit([image], resolution=48)(image)):
        assert set(np.unique(moved.structures)) == {0, 2, 7}
        assert (np.abs(moved.pixels - moved.structures / 10) < 0.1).mean() > 0.9


@pytest.mark.parametrize("intensity", ["auto", "fixed", "percentile"])
def test_channels_on_different_scales_each_fill_the_range(rng, intensity):
    def scan():
        planes = [rng.uniform(-1000, 1500, (8, 8, 8)), rng.uniform(0, 9, (8, 8, 8))]
        return mo.Image(planes, channel_axis=0)

    prepared = Preparation.fit([scan() for _ in range(4)], intensity=intensity)(scan())
    np.testing.assert_allclose(prepared.planes.std(axis=(1, 2, 3)), 12**-0.5, rtol=0.1)


def test_a_faint_colour_stays_faint(rng):
    pictures = rng.integers(0, [255, 120, 5], (4, 16, 16, 3), dtype=np.uint8)
    np.testing.assert_allclose(Preparation.fit(pictures)(pictures[0]), pictures[0] / 255, atol=1e-6)


def test_only_eight_bit_arrays_are_rgba_unless_a_model_of_colour_needs_it(rng):
    colours = rng.random((12, 12, 3))
    for fourth in (0, 1):
        values = np.dstack([colours, np.full((12, 12), fourth)])
        np.testing.assert_allclose(as_viewed(values), values, atol=1e-6)
    assert as_viewed((values * 255).astype(np.uint8)).n_channels == 3
    np.testing.assert_allclose(Preparation.fit([colours])(values), colours, atol=1e-6)
