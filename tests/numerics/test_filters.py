"""The one Gaussian filter and the one affine warp, against SciPy's."""

import numpy as np
import pytest
from scipy import ndimage

from morphora.numerics.filters import gaussian
from morphora.numerics.sampling import affine_warp


@pytest.mark.parametrize("sigmas", [(1, 2.5), (0, 0.7, 9)])
def test_the_gaussian_is_scipy_s(sigmas, rng):
    array = rng.random((2, 5, 19, 23))
    expected = ndimage.gaussian_filter(array, (0,) * (4 - len(sigmas)) + sigmas)
    np.testing.assert_allclose(gaussian(array, sigmas), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(9, 21), (1, 8), (6, 7, 18), (6, 1, 5), (1, 4, 5)])
def test_the_affine_warp_is_scipy_s(shape, rng):
    stack, grid = rng.random((2, 1, *shape)), (7, 20, 3)[: len(shape)]
    matrices = np.eye(len(shape), len(shape) + 1) + 0.3 * rng.normal(size=(2, 1, len(shape) + 1))
    for image, matrix, found in zip(
        stack, matrices, affine_warp(stack, matrices, grid), strict=True
    ):
        expected = ndimage.affine_transform(image[0], matrix, 0, grid, order=1, mode="nearest")
        np.testing.assert_allclose(found[0], expected, atol=1e-5)
