"""How well each block of one image matches another at every nearby shift, and the best shifts.

Scores are `(planes, blocks, rows, LANES)`: one for each block and each shift along the three axes.
The loops see every grid as three-dimensional, and a picture has one plane.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.compiled import borrowing
from morphora.numerics.lanes import LANES, fill, first, item, lane_numbers, load, store, where
from morphora.numerics.slabs import share

_ROWS = 3  # Shifts along the middle axis that are summed at once.


def block_scores(still: Array, shifted: Array, blocks: tuple[int, ...], radius: int) -> Array:
    """Return the mean of `still(x) · shifted(x + s)` in each block, for shifts up to `radius`.

    Both are `(channels, *shape)`, and count as zero beyond their edges. Block k of n holds the
    voxels that are nearest to node k of n.
    """
    ndim, width = still.ndim - 1, 2 * radius + 1
    depth = radius if ndim == 3 else 0
    still, shifted = (each if ndim == 3 else each[:, None] for each in (still, shifted))
    counts = (1, *blocks)[-3:]
    padded = np.zeros(np.add(shifted.shape, (0, 2 * depth, width + _ROWS, LANES)), np.float32)
    padded[
        :, *map(slice, (depth, radius, radius), np.add((depth, radius, radius), still.shape[1:]))
    ] = shifted
    edges = tuple(
        np.clip(np.ceil((np.arange(n + 1) - 0.5) * (size - 1) / max(n - 1, 1)), 0, size).astype(int)
        for n, size in zip(counts, still.shape[1:], strict=True)
    )
    for own, size in zip(edges, still.shape[1:], strict=True):
        own[-1] = size
    scores = np.empty((2 * depth + 1, int(np.prod(counts)), width, LANES), np.float32)
    work = still.size * scores[:, 0].size
    share(_score, scores.shape[1], work, np.ascontiguousarray(still), padded, edges, scores)
    return scores


def best_shifts(scores: Array, near: Array, pull: float) -> Array:
    """Return for each block the shift s with the highest `score(s) - pull · |s - near|²`.

    Shifts are `(d, blocks)`, in voxels.
    """
    blocks = scores.shape[1]
    given = np.zeros((3, blocks), np.float32)
    given[-len(near) :] = near
    found = np.empty_like(given)
    spare = np.empty((blocks, 2, LANES), np.float32)
    share(_choose, blocks, scores.size, scores, given, np.float32(pull), spare, found)
    return found[-len(near) :]


@borrowing
def _score(
    start: int, stop: int, still: Array, padded: Array, edges: tuple[Array, ...], scores: Array
) -> None:
    planes, blocks, rows, _ = scores.shape
    _, depth, height, width = padded.shape
    along_z, along_y, along_x = edges
    whole, volume = first(LANES), depth * height * width
    for block in range(start, stop):
        rest, k = divmod(block, len(along_x) - 1)
        i, j = divmod(rest, len(along_y) - 1)
        count = (along_z[i + 1] - along_z[i]) * (along_y[j + 1] - along_y[j])
        scale = 1 / max(count * (along_x[k + 1] - along_x[k]), 1)
        own = still[:, along_z[i] : along_z[i + 1], along_y[j] : along_y[j + 1]]
        # A blank block scores zero at every shift, and much of a scan is often background.
        last = along_z[i + 1] if own[..., along_x[k] : along_x[k + 1]].any() else along_z[i]
        for plane in range(planes):
            for row in range(0, rows, _ROWS):
                one = two = three = fill(0.0)
                for z in range(along_z[i], last):
                    for y in range(along_y[j], along_y[j + 1]):
                        for x in range(along_x[k], along_x[k + 1]):
                            place = ((z + plane) * height + y + row) * width + x
                            for channel in range(len(still)):
                                value = fill(still[channel, z, y, x])
                                one += value * load(padded, place, whole)
                                two += value * load(padded, place + width, whole)
                                three += value * load(padded, place + 2 * width, whole)
                                place += volume
                place = ((plane * blocks + block) * rows + row) * LANES
                store(scores, place, one * scale, whole)
                if row + 1 < rows:
                    store(scores, place + LANES, two * scale, whole)
                if row + 2 < rows:
                    store(scores, place + 2 * LANES, three * scale, whole)


@borrowing
def _choose(
    start: int, stop: int, scores: Array, near: Array, pull: float, spare: Array, found: Array
) -> None:
    planes, blocks, rows, _ = scores.shape
    whole = first(LANES)
    for block in range(start, stop):
        best, chosen = fill(-1e30), fill(0.0)
        for plane in range(planes):
            deep = (plane - planes // 2 - near[0, block]) ** 2
            for row in range(rows):
                line = plane * rows + row
                value = load(scores, ((plane * blocks + block) * rows + row) * LANES, whole)
                value -= pull * (deep + (row - rows // 2 - near[1, block]) ** 2)
                chosen = where(value > best, fill(line), chosen)
                best = max(value, best)
        across = lane_numbers() - (rows // 2) - item(near, 2 * blocks + block)
        store(spare, 2 * block * LANES, best - pull * across * across, whole)
        store(spare, (2 * block + 1) * LANES, chosen, whole)
        lane = 0
        for other in range(rows):
            if spare[block, 0, other] > spare[block, 0, lane]:
                lane = other
        plane, row = divmod(int(spare[block, 1, lane]), rows)
        found[0, block], found[1, block] = plane - planes // 2, row - rows // 2
        found[2, block] = lane - rows // 2
