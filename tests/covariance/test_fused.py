import numpy as np
import pytest
from descriptor_reference import reference_covariance, reference_features
from numpy.testing import assert_allclose

from morphora.covariance import fused
from morphora.covariance.fused import pixel_features, summarize
from morphora.features.texture.chart import moments_of

SHAPES = [(2, 1), (1, 7), (5, 15), (4, 16), (3, 17), (37, 70), (3, 600), (1, 4, 5), (7, 5, 19)]


def assert_same_covariance(actual, expected, tolerance=3e-6):
    spreads = np.sqrt(np.diag(expected)) + 1e-3
    assert np.abs((actual - expected) / np.outer(spreads, spreads)).max() < tolerance


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("channels", [1, 2, 3, 6])
def test_features_and_covariance_match_the_reference(rng, shape, channels):
    pixels = rng.integers(0, 256, (*shape, channels)) / 256
    features = reference_features(pixels)
    assert_allclose(pixel_features(pixels), features, atol=5e-5)
    summary = summarize(pixels)
    assert_allclose(summary.mean, features.reshape(len(features), -1).mean(axis=1), atol=1e-5)
    assert_same_covariance(summary.covariance, reference_covariance(pixels), 5e-5)


@pytest.mark.parametrize("channels", [1, 3])
def test_every_pixel_type_gives_one_result_from_one_compilation(rng, channels):
    levels = rng.integers(100, 103, (40, 33, channels), dtype=np.uint8)  # Many flat pixels.
    expected = reference_covariance(levels / 255)
    frozen = levels.copy()
    frozen.flags.writeable = False
    for pixels, gain in [
        (levels, 1 / 255),
        (frozen, 1 / 255),
        (np.asfortranarray(levels), 1 / 255),
        (levels * np.uint16(257), 1 / 65535),
        (levels / np.float32(255), 1),
        (levels / 255, 1),
    ]:
        assert_same_covariance(summarize(pixels, gain=gain).covariance, expected, 2e-5)
    assert len(fused._summarize.signatures) == 1


@pytest.mark.parametrize("shape", [(30, 45), (6, 9, 21)])
def test_only_pixels_inside_the_mask_count(rng, shape):
    pixels, mask = rng.random((*shape, 3)), rng.random(shape) < 0.4
    mask[:2] = mask[4] = False
    assert_same_covariance(summarize(pixels, mask).covariance, reference_covariance(pixels, mask))


def test_a_faint_texture_on_a_large_bright_field_keeps_its_precision(rng):
    pixels = (0.95 + 0.002 * rng.normal(size=(600, 700, 1))).astype(np.float32)
    assert_same_covariance(summarize(pixels).covariance, reference_covariance(pixels.astype(float)))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("place", [(0, 0), (4, 16), (8, 16)])
def test_extreme_and_missing_pixels_are_noticed_anywhere(channels, place):
    pixels = np.full((9, 17, channels), 0.5)
    pixels[(*place, -1)] = 7
    assert summarize(pixels).most == 7
    assert summarize(-pixels).least == -7
    pixels[(*place, -1)] = np.nan
    assert not np.isfinite(summarize(pixels).covariance).all()


@pytest.mark.parametrize(("count", "sites"), [(1, 1), (4, 16), (7, 257), (45, 1000)])
def test_moments_of_given_features_match_numpy(rng, count, sites):
    features, weights = 5 + rng.normal(size=(count, sites)), rng.uniform(size=sites)
    moments = moments_of(features, weights / weights.sum())
    assert_allclose(moments[:-1], np.cov(features, aweights=weights, ddof=0), atol=2e-6)
    assert_allclose(moments[-1], np.average(features, axis=1, weights=weights), rtol=1e-6)
