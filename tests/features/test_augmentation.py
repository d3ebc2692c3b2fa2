from dataclasses import replace

import numpy as np
import pytest
from toy_views import training_of

from morphora import Image
from morphora.features.augmentation import MOST_DISTORTIONS, Distorted, with_distortions
from morphora.images.subject import as_subjects


def test_a_copy_moves_pixels_and_mask_together_and_leaves_the_original(rng):
    pixels = rng.integers(0, 255, (20, 30, 3), np.uint8)
    original = Image(pixels, channel_axis=-1, mask=pixels[..., 0] > 50)
    copy = Distorted(original, np.array([[0, 0, 0.1], [0, 0, -0.1]])).load()
    inside = original.mask[2:, :-3]
    expected = pixels[2:, :-3][inside] / 255
    np.testing.assert_allclose(copy.pixels[:-2, 3:][inside], expected, atol=1e-5)
    assert np.array_equal(copy.mask[:-2, 3:], original.mask[2:, :-3])
    assert copy.bit_range == 255
    np.testing.assert_allclose(original.pixels, pixels / 255, atol=1e-7)


def test_a_figure_that_touches_the_border_is_not_cropped():
    cross = np.zeros((41, 41))
    cross[18:23] = cross[:, 18:23] = 1
    copy = Distorted(cross, np.array([[-0.2, 0, 0.1], [0, 0.2, 0.1]])).load().pixels
    assert copy[:, [0, -1]].max() < 0.01
    assert copy.sum() == pytest.approx(cross.sum() / 1.5, rel=0.05)


def test_a_copy_takes_nothing_from_outside_the_mask(rng):
    first, mask = rng.random((12, 12)), rng.random((12, 12)) < 0.5
    distortion = rng.normal(0, 0.1, (2, 3))
    copies = [Distorted(Image(p, mask=mask), distortion).load() for p in (first, first * mask)]
    assert np.array_equal(copies[0].pixels, copies[1].pixels)


def test_a_single_slice_is_not_sheared_out_of_its_slab():
    slab = np.zeros((16, 16, 1))
    slab[1:5, 1:5] = 1
    assert Distorted(slab, np.full((3, 4), 0.15)).load().pixels.sum() > 8


def test_copies_share_their_originals_label_and_group(rng):
    training = training_of([0, 0, 1, 1], groups=[5, 6, 6, 7])
    extended = with_distortions(replace(training, samples=as_subjects(rng.random((4, 6, 6, 6)))))
    assert len(extended) == 4 * (MOST_DISTORTIONS + 1)
    for index, sample in enumerate(extended.samples[4:], start=4):
        row = extended.rows[index]
        assert sample.image.original is extended.samples[row].image
        assert extended.groups[index] == training.groups[row]
        assert extended.codes[index] == training.codes[row]
    assert extended.samples[-1].image.load().shape == (6, 6, 6)


def test_large_images_are_not_copied():
    training = replace(training_of([0, 0, 1, 1]), samples=as_subjects([np.zeros((512, 512))] * 4))
    assert len(with_distortions(training)) == 4


def test_an_image_is_distorted_alike_in_any_set_and_unit(rng):
    def distortions(images):
        extended = with_distortions(replace(training_of([0, 1, 1]), samples=as_subjects(images)))
        return np.reshape([each.image.distortion for each in extended.samples[3:]], (-1, 3, 6))

    images = rng.random((5, 12, 12))
    first, second = distortions(images[:3]), distortions(700 * images[2:] - 100)
    np.testing.assert_array_equal(first[:, 2], second[:, 0])
    assert len(np.unique(first)) == first.size
