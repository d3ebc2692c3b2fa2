"""Contrasts in which the order of the tissues' brightness differs."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import morphora as mo

SIDE, SHIFT = 36, np.array([2.0, -1.5, 1.0])


def tissues(seed, contrast):
    """Return a ball of many small tissues, and the same ball shifted and in another contrast."""
    random = np.random.default_rng(seed)
    cells, values = KDTree(random.uniform(3, 33, (60, 3))), random.uniform(size=60)
    voxels = np.moveaxis(np.indices((SIDE,) * 3), 0, -1)

    def scan(places, shown):
        inside = np.linalg.norm(places - SIDE / 2, axis=-1) < 14
        clean = ndimage.gaussian_filter(shown(values[cells.query(places)[1]]) * inside, 0.5)
        return clean + random.normal(0, 0.01, clean.shape)

    return scan(voxels, lambda value: 0.2 + 0.8 * value), scan(voxels + SHIFT, contrast)


def valley(value):
    return 0.3 + 0.7 * np.cos(3 * value) ** 2


def miss(result):
    return np.linalg.norm(result.displacement[10:24, 12:26, 10:24] - SHIFT, axis=-1).mean()


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5])
def test_a_spoiled_alignment_is_refined_again(seed):
    pair = tissues(seed, valley)
    result, named = mo.register(*pair), mo.register(*pair, similarity="squared_correlation")
    assert (result.similarity, named.similarity) == ("mutual_information", "squared_correlation")
    assert miss(result) < 0.7 < 1.1 < miss(named)


@pytest.mark.parametrize("contrast", [lambda value: 0.2 + value**2, lambda value: -0.2 - value])
def test_a_monotone_contrast_keeps_the_first_result(contrast):
    pair = tissues(0, contrast)
    named = mo.register(*pair, similarity="squared_correlation")
    np.testing.assert_array_equal(mo.register(*pair).displacement, named.displacement)
