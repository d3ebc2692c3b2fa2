import numpy as np
import pytest

from morphora.datasets.groups import merge_groups
from morphora.learning.folds import folds
from morphora.messages.errors import InputError


def test_groups_merge_through_shared_members():
    patients = ["b", "b", "a", "a", "c", "d"]
    copies = [7, 1, 1, 2, 3, 4]
    assert merge_groups(patients, None, copies).tolist() == [0, 0, 0, 0, 1, 2]


def test_every_item_is_tested_once_and_no_group_is_cut(rng):
    labels, groups = rng.integers(3, size=200), rng.integers(40, size=200)
    parts = folds(labels, groups, 5, 0)
    assert sorted(np.concatenate([test for _, test in parts])) == list(range(200))
    for train, test in parts:
        assert len(train) + len(test) == 200
        assert not set(groups[train]) & set(groups[test])
        assert 30 <= len(test) <= 50


def test_folds_are_stratified_and_of_equal_size():
    labels = np.repeat(["a", "b", "c"], [52, 11, 7])
    counts = np.array([[np.sum(labels[test] == c) for c in "abc"] for _, test in folds(labels)])
    assert np.ptp(counts, axis=0).max() == 1
    assert np.ptp(counts.sum(axis=1)) <= 2


def test_a_class_of_one_and_fewer_groups_than_folds():
    assert len(folds([0] * 9 + [1])) == 5
    parts = folds([0, 0, 1, 1, 0, 1], ["x", "x", "y", "y", "z", "z"], 5)
    assert sorted(test.tolist() for _, test in parts) == [[0, 1], [2, 3], [4, 5]]


def test_the_seed_decides_the_folds():
    labels = np.arange(60) % 2
    first, again, other = (folds(labels, None, 3, seed)[0][1].tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("groups", "n_splits", "message"),
    [([1, 1, 1, 1], 2, "one group"), ([1, 2], 2, "2 groups for 4 labels"), (None, 1, "at least 2")],
)
def test_impossible_folds_are_refused(groups, n_splits, message):
    with pytest.raises(InputError, match=message):
        folds([0, 1, 0, 1], groups, n_splits)
