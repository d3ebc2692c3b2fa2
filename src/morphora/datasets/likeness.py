"""Find copies of an image, exact or nearly so.

Plain correlation cannot do it: two people's handwritten ones, or two aligned brains, correlate as
well as two frames of one video. So images are compared by their fine detail, and a pair counts only
if it is much closer than either image is to the rest of the data. A long run of copies
would be its own "rest", so it is known by the gap between it and all other images.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from morphora.datasets.digest import digest, read_each
from morphora.datasets.groups import linked_groups, merge_groups
from morphora.images.image import Image, about
from morphora.images.resample import reorient, resize
from morphora.numerics.arrays import Array
from morphora.runtime.errors import InputError
from morphora.runtime.parallel import chunks, one_blas_thread

_SIDE = {2: 32, 3: 16}
# The rest of the data is stood for by the neighbour of this rank, among at most so many images.
_RANK, _REFERENCES = 32, 4096
# A copy lies within a share `ratio` of that distance, where `pixels × log(1 / ratio)` reaches
# _EVIDENCE: the fewer pixels hold an image's detail, the likelier a close match by chance.
_EVIDENCE, _RATIOS = 100.0, (0.15, 0.5)
# A run with more than this share of a class is how that class looks.
_WHOLE = 0.75
# Trying shifts of a pixel costs 9 times as much for pictures, and 27 times for volumes.
_MOST_SHIFTED = 4000
# A quick search compares at most so many images, and tries shifts up to so many products.
_QUICK_IMAGES, _QUICK_PRODUCTS = 3000, 1e10
_BLOCK = 256
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Likeness:
    """Which images are the same. Images with equal codes are copies of each other.

    Attributes
    ----------
    exact, near, codes
        Codes of the images with equal pixels, then with their near-copies, then with long runs.
    """

    exact: Array
    near: Array
    codes: Array

    @classmethod
    def of(cls, contents: Sequence[str], thumbnails: Sequence[Array], *, is_quick: bool) -> Self:
        """Compare images by their digests and thumbnails, in memory that is linear.

        A quick search takes linear time too: it compares a large set only within parts of like
        images, and so misses the few pairs that a cut separates.
        """
        exact = merge_groups(contents)
        details = _details([thumbnails[index] for index in np.unique(exact, return_index=True)[1]])
        shape, count = thumbnails[0].shape, len(details)
        products = count * details.size * 3 ** len(shape)
        reach = int(count <= _MOST_SHIFTED and not (is_quick and products > _QUICK_PRODUCTS))
        codes, start = np.empty((2, count), np.intp), 0
        with one_blas_thread():
            for rows in _parts(details, np.arange(count), _QUICK_IMAGES if is_quick else count):
                codes[:, rows] = start + _near_copies(details[rows], shape, reach)
                start += len(rows)
        return cls(exact, *codes[:, exact])

    def within_classes(self, labels: Array) -> tuple[Array, list[Any]]:
        """Return codes of the copies that count, and the labels whose likeness does not.

        Where a long run holds nearly all of a class, or near-copies would make one unit of each of
        most classes, the likeness is taken to be what those classes look like.
        """
        members = {label: labels == label for label in np.unique(labels).tolist()}
        codes, alike = self.codes, []
        for label, inside in members.items():
            for code in np.flatnonzero(np.bincount(self.codes[inside]) > _WHOLE * inside.sum()):
                run = self.codes == code
                if np.ptp(self.near[run & inside]):
                    codes = np.where(run, len(codes) + self.near, codes)
                    alike.append(label)
        single = [k for k, m in members.items() if np.ptp(codes[m]) == 0 < np.ptp(self.exact[m])]
        if 2 * len(single) > len(members):
            codes, alike = self.exact, alike + single
        return merge_groups(codes), sorted(set(alike))


def summarise(
    images: Sequence[Any], n_jobs: int | None, *, with_geometry: bool = False
) -> tuple[list[str], list[Array], list[str]]:
    """Read each image once. Return the digests, thumbnails, and any digests `with_geometry`."""
    summaries = read_each(partial(_summary, with_geometry), images, n_jobs)
    contents, thumbnails, placed = map(list, zip(*summaries, strict=True))
    for index, each in enumerate(thumbnails):
        if each.ndim != thumbnails[0].ndim:
            mixed = InputError(
                f"Image {index} is {each.ndim}-D; expected {thumbnails[0].ndim}-D like the first: "
                "only 2-D pictures or only 3-D volumes. Keep them in separate data sets."
            )
            raise about(images[index], mixed)
    return contents, thumbnails, placed


def _summary(with_geometry: bool, image: Image) -> tuple[str, Array, str]:
    image = reorient(image)
    shape = (min(max(image.shape), _SIDE[image.ndim]),) * image.ndim
    planes = resize(image, shape).planes
    thumbnail = planes[0] if len(planes) == 1 else planes.mean(axis=0)
    return digest(image), thumbnail, digest(image, with_geometry=True) if with_geometry else ""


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
