"""Find copies of an image, exact or nearly so.

Plain correlation cannot do it: two people's handwritten ones, or two aligned brains, correlate as
well as two frames of one video. So images are compared by their fine detail, and a pair counts only
if it is much closer than either image is to the rest of the data. A long run of copies
would be its own "rest", so it is known by the gap between it and all other images.
"""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from morphora.datasets.groups import linked_groups
from morphora.images.image import Image
from morphora.images.resample import resize
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks, one_blas_thread

_SIDE = {2: 32, 3: 16}
# The rest of the data is stood for by the neighbour of this rank, among at most so many images.
_RANK, _REFERENCES = 32, 4096
# A copy lies within a share `ratio` of that distance, where `pixels × log(1 / ratio)` reaches
# _EVIDENCE: the fewer pixels hold an image's detail, the likelier a close match by chance.
_EVIDENCE, _RATIOS = 100.0, (0.15, 0.5)
# Trying shifts of a pixel costs 9 times as much for pictures, and 27 times for volumes.
_MOST_SHIFTED = 4000
# A quick search compares at most so many images, and tries shifts up to so many products.
_QUICK_IMAGES, _QUICK_PRODUCTS = 3000, 1e10
_BLOCK = 256
_ROUNDING = 1e-6


def thumbnail(image: Image) -> Array:
    planes = resize(image, (min(max(image.shape), _SIDE[image.ndim]),) * image.ndim).planes
    return planes[0] if len(planes) == 1 else planes.mean(axis=0)


def near_copies(thumbnails: list[Array], quick: bool) -> Array:
    """Number the sets of near-copies: `(2, n)`, without and with long runs."""
    details = _details(thumbnails)
    shape, count = thumbnails[0].shape, len(details)
    products = count * details.size * 3 ** len(shape)
    reach = int(count <= _MOST_SHIFTED and not (quick and products > _QUICK_PRODUCTS))
    codes = np.empty((2, count), np.intp)
    with one_blas_thread():
        for rows in _parts(details, np.arange(count), _QUICK_IMAGES if quick else count):
            codes[:, rows] = rows[_near_copies(details[rows], shape, reach)]
    return codes


def _details(thumbnails: list[Array]) -> Array:
    """Return each thumbnail less its blur, as a unit vector, or zeros for a flat image."""
    from morphora.numerics.filters import gaussian

    shape = thumbnails[0].shape
    details = np.empty((len(thumbnails), thumbnails[0].size), np.float32)
    for part in chunks(len(thumbnails), _BLOCK):
        alike = [
            t if t.shape == shape else resize(Image(t), shape).pixels for t in thumbnails[part]
        ]
        small = np.array(alike, np.float64)
        fine = (small - gaussian(small, [1] * len(shape))).reshape(len(small), -1)
        lengths = np.linalg.norm(fine, axis=1)
        is_flat = lengths <= 1e-6 * np.linalg.norm(small.reshape(fine.shape), axis=1)
        details[part] = fine / np.where(is_flat, np.inf, lengths)[:, None]
    return details


def _parts(details: Array, rows: Array, most: int) -> Iterator[Array]:
    """Halve the rows across their main axis, along which copies lie close, until few are left."""
    if len(rows) <= most:
        yield rows
        return
    from sklearn.utils.extmath import randomized_svd

    centred = details[rows]
    centred -= centred.mean(axis=0)
    places = randomized_svd(centred, 1, n_oversamples=3, n_iter=2, random_state=0)[0][:, 0]
    del centred
    for half in np.array_split(rows[np.argsort(places, kind="stable")], 2):
        yield from _parts(details, half, most)


def _near_copies(details: Array, shape: tuple[int, ...], reach: int) -> Array:
    """Number the sets of near-copies among unit vectors: `(2, n)`, without and with long runs."""
    count = len(details)
    correlate = partial(_correlations, shape, reach)
    references = details[np.random.default_rng(0).permutation(count)[:_REFERENCES]]
    least_correlations = np.empty((2, count), np.float32)
    for rows in chunks(count, _BLOCK):
        distances = np.sort(1 - correlate(details[rows], references), axis=1)
        least_correlations[:, rows] = 1 - _copy_distances(details[rows], distances)
    # Where the rest is as close as rounding error, nothing stands out from it.
    least_correlations[least_correlations > 1 - _ROUNDING] = np.inf
    codes = np.tile(np.arange(count), (2, 1))
    for rows in chunks(count, _BLOCK):
        correlations = correlate(details[rows], details[: rows.stop])
        for own, least in zip(codes, least_correlations, strict=True):
            row, column = np.divmod(np.flatnonzero(correlations > least[rows, None]), rows.stop)
            mutual = correlations[row, column] > least[column]
            own[:] = linked_groups(count, own[row[mutual] + rows.start], own[column[mutual]])[own]
    return codes


def _copy_distances(details: Array, distances: Array) -> Array:
    """Return `(2, n)`: how far from an image its near-copies may lie, and its long run.

    `distances` holds each image's `1 - correlation` to the references, in ascending order.
    """
    count = distances.shape[1]
    rank = min(_RANK, count // 8 + 2, count - 1)
    pixels = 1 / np.maximum(np.square(np.square(details)).sum(axis=1), 1e-9)
    ratios = np.clip(np.exp(-_EVIDENCE / pixels), *_RATIOS)
    near = ratios**2 * distances[:, rank]
    # A run ends at its first gap, in which a few strays may lie.
    ends = np.arange(rank, count // 2)
    limits = ratios[:, None] ** 2 * distances[:, ends + 1 + ends // 8]
    is_gap = limits > np.maximum(distances[:, ends], _ROUNDING)
    run = limits.min(axis=1, where=is_gap, initial=np.inf)
    return np.array([near, np.where(is_gap.any(axis=1), np.maximum(near, run), near)])


def _correlations(shape: tuple[int, ...], reach: int, some: Array, others: Array) -> Array:
    """Return the best correlation of each pair over shifts of up to `reach` pixels."""
    padded = np.pad(some.reshape(-1, *shape), [(0, 0)] + [(reach, reach)] * len(shape))
    windows = sliding_window_view(padded, (len(some), *shape))[0]
    shifts = np.ndindex(windows.shape[: len(shape)])
    products = (windows[each].reshape(some.shape) @ others.T for each in shifts)
    return np.asarray(reduce(np.maximum, products))
