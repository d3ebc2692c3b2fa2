"""The one rule by which landmarks correspond."""

import numpy as np
import pytest

import morphora as mo
from morphora.shapes.names import by_name, partners


@pytest.mark.parametrize(
    ("first", "second", "rows"),
    [
        ("abc", "cab", [[2, 0, 1], [0, 1, 2]]),
        ("abc", "ca", [[2, 0], [0, 1]]),
        ("ca", "abc", [[1, 0], [0, 2]]),
        ("abc", "xyz", [[0, 1, 2]] * 2),
        ("aab", "baa", [[0, 1, 2]] * 2),
        (["a", ""], ["", "a"], [[0, 1]] * 2),
        ("abc", "ax", None),
    ],
)
def test_points_are_paired_by_name_or_else_by_order(first, second, rows):
    found = partners(*(mo.Points(np.ones((len(own), 2)), "pixels", own) for own in (first, second)))
    assert (found and [each.tolist() for each in found]) == rows


def test_a_missing_landmark_keeps_its_place():
    found = by_name(np.array([[1, 2], [3, 4]]), ("c", "a"), ("a", "b", "c"))
    np.testing.assert_array_equal(found, [[3, 4], [np.nan] * 2, [1, 2]])
