from itertools import combinations

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from morphora.features.texture.banks import BANKS, roots
from morphora.features.texture.chart import moments_of
from morphora.features.texture.palette import Palette, sample_pixels
from morphora.features.texture.recipe import TextureRecipe
from morphora.features.texture.responses import Responses, invariants
from morphora.images.image import Image


def summary(bank, image, palette):
    field = BANKS[bank](Responses(image, palette, TextureRecipe((0.0, 1.0, 2.0))))
    assert field.features.shape[1] == np.prod(field.counts)
    return moments_of(field.features, field.shares)


def streaks(shape, rng):
    return gaussian_filter(rng.random((*shape, 3)), (2, *[0.5] * (len(shape) - 1), 0))


@pytest.mark.parametrize("ndim", [2, 3])
def test_invariants_match_their_definitions(ndim, rng):
    gradient = rng.normal(size=(50, ndim))
    hessian = rng.normal(size=(50, ndim, ndim))
    hessian += hessian.mT
    pairs = [*zip(range(ndim), range(ndim), strict=True), *combinations(range(ndim), 2)]
    terms = np.array([np.ones(50), *gradient.T, *(hessian[:, i, j] for i, j in pairs)], np.float32)
    slope, blob, ridge, bend = invariants(terms[None], ndim, 1e-3)[:, 0]

    values = np.linalg.eigvalsh(hessian)
    length = np.linalg.norm(gradient, axis=1)
    along = np.einsum("ni,nij,nj->n", gradient, hessian, gradient) / length**2
    np.testing.assert_allclose(slope, length, rtol=1e-5)
    np.testing.assert_allclose(blob, values.mean(axis=1), atol=1e-5)
    np.testing.assert_allclose(ridge, values.std(axis=1) * np.sqrt(ndim / 2), rtol=1e-5)
    np.testing.assert_allclose(bend, along - values.mean(axis=1), atol=1e-3)


def test_roots_are_signed_and_linear_near_zero(rng):
    values = (rng.normal(size=(3, 37)) * [[1e-6], [1], [1e3]]).astype(np.float32)
    expected = values / np.sqrt(np.abs(values) + 0.004)
    np.testing.assert_allclose(roots([values[:1], values[1:]], 0.004), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(33, 46), (10, 12, 15)])
@pytest.mark.parametrize("bank", BANKS)
def test_only_orientation_notices_a_turn_or_a_mirror(bank, shape, rng):
    pixels = streaks(shape, rng)
    image = Image(pixels, channel_axis=-1)
    palette = Palette.fit([sample_pixels(image)])
    for moved in (np.rot90(pixels), pixels[::-1]):
        other = summary(bank, Image(moved, channel_axis=-1), palette)
        change = np.abs(other - summary(bank, image, palette)).max()
        assert change > 0.01 if bank == "orientation" else change < 1e-4


@pytest.mark.parametrize("shape", [(40, 50), (150, 160), (14, 15, 16)])
@pytest.mark.parametrize("bank", BANKS)
def test_nothing_outside_the_mask_counts(bank, shape, rng):
    pixels = streaks(shape, rng)
    mask = np.square(np.indices(shape).T / shape - 0.45).sum(axis=-1).T < 0.1
    image = Image(pixels, channel_axis=-1, mask=mask)
    palette = Palette.fit([sample_pixels(image)])
    margins = [(3, 0)] * len(shape)
    changed = np.pad(np.where(mask[..., None], pixels, 9), [*margins, (0, 0)])
    other = Image(changed, channel_axis=-1, mask=np.pad(mask, margins))
    np.testing.assert_array_equal(summary(bank, other, palette), summary(bank, image, palette))
