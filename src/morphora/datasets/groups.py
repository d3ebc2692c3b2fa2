"""Folds that keep groups and duplicates together."""

import numpy as np
from numpy.typing import ArrayLike

from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError

Fold = tuple[Array, Array]


def merge_groups(*groupings: ArrayLike | None) -> Array:
    """Join the items that share a group in any grouping, also by way of other items.

    Each grouping has one ID an item. None is skipped, but at least one must be given. The result
    counts from 0 in order of first appearance, so it does not depend on how the IDs are spelled.
    """
    given = [_codes(grouping) for grouping in groupings if grouping is not None]
    lengths = sorted({len(codes) for codes in given})
    if len(lengths) != 1:
        raise InputError(f"Groups of lengths {lengths} arrived; expected one ID for each image.")
    items = np.arange(lengths[0])
    firsts = [np.unique(codes, return_index=True)[1][codes] for codes in given]
    return linked_groups(len(items), np.tile(items, len(given)), np.concatenate(firsts))


def linked_groups(count: int, first: Array, second: Array) -> Array:
    """Number the connected sets of `count` items, where `first[i]` is linked to `second[i]`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def folds(
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    n_splits: int = 5,
    random_state: int | None = 0,
) -> list[Fold]:
    """Return `(train, test)` indices of stratified folds that never cut a group.

    Each item is tested once, and no fold is empty: with fewer groups than `n_splits`, each group
    is a fold. A class that has only one group is absent from the training part of its own fold.

    Groups are dealt from the largest down, each to the fold that has the smallest share of its
    classes so far.
    """
    classes = _codes(labels)
    codes = np.arange(len(classes)) if groups is None else merge_groups(groups)
    if len(codes) != len(classes):
        raise InputError(
            f"{len(codes)} groups arrived for {len(classes)} labels; expected one for each image."
        )
    if n_splits < 2:
        raise InputError(f"{n_splits} folds were asked for; expected at least 2.")
    n_groups = int(codes.max(initial=-1)) + 1
    if n_groups < 2:
        raise InputError(
            "All images are of one group, or copies of one image; expected at least two groups, "
            "so that one can be held out."
        )
    members = np.zeros((n_groups, classes.max() + 1))
    np.add.at(members, (codes, classes), 1)
    sizes = members.sum(axis=1)
    shares = members / members.sum(axis=0) ** 2
    held = np.zeros((min(n_splits, n_groups), members.shape[1]))
    fold_sizes = np.zeros(len(held))
    fold_of_group = np.empty(n_groups, dtype=np.intp)
    shuffled = np.random.default_rng(random_state).permutation(n_groups)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold = np.lexsort((fold_sizes, held @ shares[group]))[0]
        fold_of_group[group] = fold
        held[fold] += members[group]
        fold_sizes[fold] += sizes[group]
    fold_of = fold_of_group[codes]
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(len(held))]


def _codes(values: ArrayLike) -> Array:
    given = np.asarray(values)
    if given.ndim != 1:
        raise InputError(
            f"Labels or groups of shape {given.shape} arrived; expected one value for each image."
        )
    return np.unique(given.astype(str) if given.dtype == object else given, return_inverse=True)[1]
