"""The loops of label fusion: find each patch in each scan, and count the votes.

Arrays are C-ordered and read as if flat, so one loop serves pictures and volumes. A place, a patch
and a shift are flat offsets, and the caller pads the arrays so that their sums stay inside.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled, inline
from morphora.numerics.lanes import (
    LANES,
    Lanes,
    fill,
    first,
    inverse_sqrt,
    item,
    lane_numbers,
    load,
    store,
    where,
)

NO_VOTE = 2**16 - 1  # The label of a scan where it was not outlined, or does not reach.
_Sums = tuple[Lanes, Lanes, Lanes]  # Of a patch's values, their squares, and their products.


@inline
def _standardise(values: Array, place: int, patch: Array, noise: float, out: Array) -> float:
    """Put a patch in `out` with mean 0 and a variance near 1. Returns its mean."""
    total = squares = 0.0
    for index in range(len(patch)):
        value = values[place + patch[index]]
        out[index] = value
        total += value
        squares += value * value
    mean = total / len(patch)
    gain = 1 / np.sqrt(max(squares / len(patch) - mean * mean, 0.0) + noise)
    for index in range(len(patch)):
        out[index] = (out[index] - mean) * gain
    return mean


@inline
def _added(sums: _Sums, value: Lanes, own: float) -> _Sums:
    return sums[0] + value, sums[1] + value * value, sums[2] + own * value


@inline
def _three_rows(
    values: Array, start: int, rows: Array, row: int, patch: Array, own: Array, tried: Lanes
) -> tuple[_Sums, _Sums, _Sums]:
    """Sum over the patch in three rows of shifts. One alone would wait for each addition."""
    last = len(rows) - 1
    starts = start + rows[row], start + rows[min(row + 1, last)], start + rows[min(row + 2, last)]
    one = two = three = fill(0.0), fill(0.0), fill(0.0)
    for index in range(len(patch)):
        offset, wanted = patch[index], item(own, index)
        one = _added(one, load(values, starts[0] + offset, tried), wanted)
        two = _added(two, load(values, starts[1] + offset, tried), wanted)
        three = _added(three, load(values, starts[2] + offset, tried), wanted)
    return one, two, three


@compiled
def match_patches(
    target: Array,
    scans: Array,
    places: Array,
    patch: Array,
    rows: Array,
    row_costs: Array,
    reach: int,
    weights: tuple[float, float, float],
    shifts: Array,
    errors: Array,
) -> None:
    """Find the shift `(places, scans)` at which each scan is most like the target's patch.

    The shifts tried are each of `rows`, plus up to `reach` either way along the last axis, which
    the lanes do at once. `errors` `(places, scans, patch)` gets the signed differences there.
    `weights` are the recipe's noise and brightness, and the cost of a squared step along a row.
    """
    noise, brightness, step_cost = weights
    own, found = np.empty(len(patch), np.float32), np.empty(2 * LANES, np.float32)
    share, tried = 1 / len(patch), first(2 * reach + 1)
    steps = lane_numbers() - reach
    for site, place in enumerate(places):
        own_mean = _standardise(target, place, patch, noise, own)
        for scan in range(len(scans)):
            values, least, best_row = scans[scan], fill(np.inf), fill(0.0)
            for row in range(len(rows)):
                if row % 3 == 0:
                    sums = _three_rows(values, place - reach, rows, row, patch, own, tried)
                total, squares, products = sums[row % 3]
                mean = total * share
                variance = max(squares * share - mean * mean, 0.0)
                gain, gap = inverse_sqrt(variance + noise), mean - own_mean
                cost = gain * (variance * gain - products * (2 * share)) + gap * gap * brightness
                cost += steps * steps * step_cost + row_costs[row]
                best_row = where(cost < least, fill(row), best_row)
                least = min(cost, least)
            store(found, 0, least, tried)
            store(found, LANES, best_row, tried)
            lane = np.argmin(found[: 2 * reach + 1])
            shift = shifts[site, scan] = rows[int(found[LANES + lane])] + lane - reach
            error = errors[site, scan]
            offset = _standardise(values, place + shift, patch, noise, error) - own_mean
            for index in range(len(patch)):
                error[index] += offset * np.sqrt(brightness) - own[index]


@compiled
def count_votes(
    labels: Array,
    is_unknown: Array,
    site_at: Array,
    shifts: Array,
    weights: Array,
    patch: Array,
    window: Array,
    places: Array,
    winners: Array,
    shares: Array,
) -> None:
    """Let every matched patch that covers a place vote on it, with the label that it has there.

    `site_at` gives the row of `shifts` and `weights` for a patch centred on a place, or -1.
    `is_unknown` `(scans, labels)` marks the structures on which a scan's background says nothing.
    `winners` and `shares` `(2, places)` get the two labels with the most votes.
    """
    votes, positive = np.empty(is_unknown.shape[1]), np.empty(is_unknown.shape[1])
    background, is_partial = np.empty(len(labels)), is_unknown.sum(axis=1) > 0
    for row, place in enumerate(places):
        votes[:] = positive[:] = background[:] = 0
        has_gaps = False
        for index in range(len(patch)):
            site = site_at[place - patch[index]]
            if site >= 0:
                for scan in range(len(labels)):
                    label = labels[scan, place + shifts[site, scan]]
                    if label == NO_VOTE:
                        has_gaps = True
                        continue
                    votes[label] += window[index] * weights[site, scan]
                    weight = window[index] * max(weights[site, scan], 1e-3)
                    positive[label] += weight
                    if label == 0 and is_partial[scan]:
                        background[scan] += weight
                        has_gaps = True
        # A negative weight corrects for the errors of other scans, so it needs their votes.
        total = 1e-12
        for label in range(len(votes)):
            votes[label] = positive[label] if has_gaps else max(votes[label], 0.0)
            total += votes[label]
        for label in range(1, len(votes) if has_gaps else 0):
            if votes[label] > 0:
                able = total
                for scan in range(len(labels)):
                    able -= background[scan] * is_unknown[scan, label]
                gained = min(votes[label] * (total / able - 1), votes[0])
                votes[label] += gained
                votes[0] -= gained
        for rank in range(2):
            winner = winners[rank, row] = np.argmax(votes)
            shares[rank, row], votes[winner] = votes[winner] / total, 0
