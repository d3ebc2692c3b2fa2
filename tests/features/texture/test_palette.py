import numpy as np

from morphora.features.texture.palette import Palette, sample_pixels
from morphora.images.image import Image


def test_first_plane_of_a_picture_is_standard_brightness(rng):
    pixels = (rng.random((40, 40, 1)) + 0.1 * rng.random((40, 40, 3))).astype(np.float32)
    planes = Palette.fit([pixels.reshape(-1, 3)]).planes(pixels)
    assert np.corrcoef(planes[0].ravel(), pixels.mean(axis=2).ravel())[0, 1] > 0.999
    np.testing.assert_allclose([planes[0].mean(), planes[0].std()], [0, 1], atol=1e-4)


def test_units_of_a_channel_do_not_matter(rng):
    pixels = (rng.random((30, 30, 5)) @ rng.random((5, 5))).astype(np.float32)
    scaled = pixels * np.float32([1, 1000, 0.01, 5, 1])
    first, second = (Palette.fit([each.reshape(-1, 5)]).planes(each) for each in (pixels, scaled))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_many_channels_are_reduced_and_constant_ones_do_no_harm(rng):
    pixels = rng.random((20, 20, 100), np.float32)
    pixels[..., :10] = 0.3
    planes = Palette.fit([pixels.reshape(-1, 100)]).planes(pixels)
    assert planes.shape == (64, 20, 20)
    assert 0.5 < planes.std() <= 1


def test_samples_come_from_inside_the_mask(rng):
    pixels = rng.random((100, 100))
    sample = sample_pixels(Image(pixels, mask=pixels > 0.5))
    assert sample.shape == (2048, 1)
    assert sample.min() >= 0.5
