"""The hull in whole numbers, against Qhull on the middles of all faces."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial import ConvexHull

from morphora.features.measures.hull import convex_hull


def figures(ndim):
    rng = np.random.default_rng(ndim)
    for shape in (1, 1, 1), (1, 1, 9), (9, 1, 1), (1, 5, 7), (4, 5, 6):
        yield np.ones(shape[:ndim], bool)
    yield np.eye(6, dtype=bool).reshape(6, 6, *[1] * (ndim - 2))
    for width in [0, 0.7, 2] * 25:
        field = gaussian_filter(rng.normal(size=rng.integers(1, 20, ndim)), width, mode="constant")
        yield field >= np.quantile(field, rng.choice([0.3, 0.8, 0.98]))


@pytest.mark.parametrize("ndim", [2, 3])
def test_size_and_corners_are_those_of_qhull(ndim):
    halves = np.vstack([np.eye(ndim), -np.eye(ndim)]) / 2
    for figure in figures(ndim):
        inside = np.pad(figure, 1)
        expected = ConvexHull((np.argwhere(inside)[:, None] + halves).reshape(-1, ndim))
        size, corners = convex_hull(inside)
        assert size == pytest.approx(expected.volume, rel=1e-12)
        assert set(map(tuple, expected.points[expected.vertices])) <= set(map(tuple, corners))
        assert ConvexHull(corners).volume == pytest.approx(size, rel=1e-12)
