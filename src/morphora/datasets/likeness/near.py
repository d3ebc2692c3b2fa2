"""Near-copies: the same image with other noise, contrast, size or compression, or a little shift.

A long run of copies would be its own "rest", so it is known by the gap between it and all others.
"""

from functools import reduce
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from morphora.datasets.groups import linked_groups
from morphora.datasets.likeness.details import BLOCK, flat, parts, references, rest_rank
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks

# A copy lies within a share `ratio` of the distance to the rest, where `pixels × log(1 / ratio)`
# reaches _EVIDENCE: the fewer pixels hold an image's detail, the likelier a close match by chance.
_EVIDENCE, _RATIOS = 100.0, (0.15, 0.5)
_ROUNDING = 1e-6
# The correlations of so many images are computed once, and held in memory.
_MOST_AT_ONCE = 1024


def near_copies(details: Array, most: int, shift: int) -> tuple[Array, Array, Array]:
    """Number the sets of near-copies, without and with long runs.

    At most `most` images are compared with each other, at shifts of up to `shift` pixels. The
    third array says how far from each image, in `1 - correlation`, its copies may lie.
    """
    codes, radii = np.empty((2, len(details)), np.intp), np.empty(len(details))
    for rows in parts(details, most):
        found, radii[rows] = _search(details[rows], shift)
        codes[:, rows] = rows[found]
    return codes[0], codes[1], radii


def copy_shares(details: Array) -> Array:
    """Return the share of each image's `1 - correlation` to the rest within which copies lie."""
    pixels = 1 / np.maximum(np.square(np.square(flat(details))).sum(axis=1), 1e-9)
    return np.asarray(np.clip(np.exp(-_EVIDENCE / pixels), *_RATIOS) ** 2)


def _search(details: Array, shift: int) -> tuple[Array, Array]:
    count = len(details)
    sample, radii = references(count), np.empty((2, count), np.float32)
    whole = _all_correlations(details, shift) if count <= _MOST_AT_ONCE else None

    def between(rows: slice, columns: Array | slice) -> Array:
        if whole is None:
            return _correlations(details[rows], details[columns], shift)
        return np.asarray(whole[rows, columns])

    for rows in chunks(count, BLOCK):
        distances = np.sort(1 - between(rows, sample), axis=1)
        radii[:, rows] = _radii(copy_shares(details[rows]), distances)
    # Where the rest is as close as rounding error, nothing stands out from it.
    radii[radii < _ROUNDING] = -np.inf
    codes = np.tile(np.arange(count), (2, 1))
    for rows in chunks(count, BLOCK):
        correlations = between(rows, slice(rows.stop))
        for own, least in zip(codes, 1 - radii, strict=True):
            row, column = np.divmod(np.flatnonzero(correlations > least[rows, None]), rows.stop)
            mutual = correlations[row, column] > least[column]
            own[:] = linked_groups(count, own[row[mutual] + rows.start], own[column[mutual]])[own]
    return codes, radii[0]


def _radii(shares: Array, distances: Array) -> Array:
    """Return `(2, n)`: how far from an image its near-copies may lie, and its long run.

    `distances` holds each image's `1 - correlation` to the references, in ascending order.
    """
    count = distances.shape[1]
    near = shares * distances[:, rest_rank(count)]
    # A run ends at its first gap, in which a few strays may lie.
    ends = np.arange(rest_rank(count), count // 2)
    limits = shares[:, None] * distances[:, ends + 1 + ends // 8]
    is_gap = limits > np.maximum(distances[:, ends], _ROUNDING)
    run = limits.min(axis=1, where=is_gap, initial=np.inf)
    return np.array([near, np.where(is_gap.any(axis=1), np.maximum(near, run), near)])


def _all_correlations(details: Array, shift: int) -> Array:
    """Shifting one of a pair is as shifting the other back, so half of the shifts are enough."""
    half = _correlations(details, details, shift, (2 * shift + 1) ** (details.ndim - 1) // 2 + 1)
    return np.asarray(np.maximum(half, half.T))


def _correlations(some: Array, others: Array, shift: int, first: int | None = None) -> Array:
    """Return each pair's best correlation over the `first` shifts of up to `shift` pixels."""
    padded = np.pad(some, [(0, 0)] + [(shift, shift)] * (some.ndim - 1))
    windows = sliding_window_view(padded, some.shape)[0]
    shifts = islice(np.ndindex(windows.shape[: some.ndim - 1]), first)
    products = (flat(windows[each]) @ flat(others).T for each in shifts)
    return np.asarray(reduce(np.maximum, products))
