"""Folds that keep groups together, and the loop that answers for each held-out part."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.groups import as_codes, merge_groups
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Fold = tuple[Array, Array]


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
    classes = as_codes(labels)
    codes = np.arange(len(classes)) if groups is None else merge_groups(groups)
    if len(codes) != len(classes):
        raise InputError(
            f"There are {len(codes)} groups for {len(classes)} labels; expected one for each image."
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


def out_of_fold(
    splits: Iterable[Fold], answer: Callable[[Array, Array], Array], blank: Array
) -> Array:
    """Return a copy of `blank` in which each test part's rows are `answer(train, test)`."""
    answers = blank.copy()
    for train, test in splits:
        answers[test] = answer(train, test)
    return answers
