"""Groups of items that belong together, such as one patient's images."""

import numpy as np
from numpy.typing import ArrayLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array


def merge_groups(*groupings: ArrayLike | None) -> Array:
    """Join the items that share a group in any grouping, also by way of other items.

    Each grouping has one ID an item. None is skipped, but at least one must be given. The result
    counts from 0 in order of first appearance, so it does not depend on how the IDs are spelled.
    """
    given = [as_codes(grouping) for grouping in groupings if grouping is not None]
    lengths = sorted({len(codes) for codes in given})
    if len(lengths) != 1:
        raise InputError(
            f"The lists of groups have the lengths {lengths}; expected one ID for each image."
        )
    items = np.arange(lengths[0])
    firsts = [np.unique(codes, return_index=True)[1][codes] for codes in given]
    return linked_groups(len(items), np.tile(items, len(given)), np.concatenate(firsts))


def linked_groups(count: int, first: Array, second: Array) -> Array:
    """Number the connected sets of `count` items, where `first[i]` is linked to `second[i]`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def as_codes(values: ArrayLike) -> Array:
    """Return each value's index among the sorted distinct values."""
    given = np.asarray(values)
    if given.ndim != 1:
        raise InputError(
            f"The labels or groups have the shape {given.shape}; expected one value for each image."
        )
    return np.unique(given.astype(str) if given.dtype == object else given, return_inverse=True)[1]
