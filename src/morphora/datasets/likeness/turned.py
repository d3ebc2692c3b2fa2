"""Copies that were flipped or turned, as augmentation leaves them.

Trying every turn of every pair would cost 48 times as much for volumes. But a turn changes only the
signs, phases and order of a suitable spectrum, so its magnitudes name the few pairs worth trying.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import fft

from morphora.datasets.groups import linked_groups
from morphora.datasets.likeness.details import BLOCK, flat, highest, normalised, parts, rest_rank
from morphora.datasets.likeness.near import copy_shares
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks

# A turn that moves whole pixels leaves a copy this close, however many such copies there are.
_EXACT = 1e-5
# A smaller picture does not keep its detail when it is turned by any angle.
_SMALLEST_DISC = 20
# Pixels between the disc and the frame, into which a turn's empty corners are blurred.
_RIM = 2.5


class _Turns(NamedTuple):
    """A family of turns: spectra of a stack, what no turn changes, and pairs' best correlation."""

    spectra: Callable[[Array], Array]
    invariants: Callable[[Array], Array]
    correlations: Callable[[Array, Array], Array]


def turned_copies(details: Array, radii: Array, most: int) -> Array:
    """Number the sets of images that are near-copies once flipped or turned.

    Pictures may be turned by any angle about their middle, and volumes by right angles. `radii`
    and `most` are those of `near_copies`.
    """
    codes = _search(_RIGHT_ANGLES, details, radii, most)
    if details.ndim == 3 and details.shape[1] >= _SMALLEST_DISC:
        firsts = np.unique(codes, return_index=True)[1]
        codes = _search(_ANY_ANGLE, details[firsts], radii[firsts], most)[codes]
    return codes


def _search(turns: _Turns, details: Array, radii: Array, most: int) -> Array:
    spectra = turns.spectra(details)
    invariants = flat(turns.invariants(spectra))
    invariants = normalised(invariants - invariants.mean(axis=0))
    limits, links = np.full(len(details), -np.inf), [np.empty((3, 0))]

    def closest(some: Array, among: Array, count: int) -> tuple[Array, Array]:
        alike = invariants[some] @ invariants[among].T
        alike[some[:, None] == among] = -np.inf
        others = among[highest(alike, count)]
        found = [turns.correlations(spectra[some], spectra[each]) for each in others.T]
        return others, 1 - np.transpose(found)

    for rows in (rows for rows in parts(invariants, most) if len(rows) > 1):
        rank = rest_rank(len(rows))
        best = [closest(rows[part], rows, 1)[1][:, 0] for part in chunks(len(rows), BLOCK)]
        suspects = rows[np.concatenate(best) < radii[rows]]
        for part in chunks(len(suspects), BLOCK):
            some = suspects[part]
            # Turning brings the rest closer too, as it does with squares that lie at all angles.
            others, distances = closest(some, rows, min(2 * rank, len(rows) - 1))
            rest = np.sort(distances, axis=1)[:, rank - 1]
            limits[some] = np.minimum(radii[some], (copy_shares(details[some]) * rest).clip(_EXACT))
            row, column = np.nonzero(distances < limits[some, None])
            links.append(np.array([some[row], others[row, column], distances[row, column]]))
    *pairs, distances = np.hstack(links)
    first, second = np.array(pairs, np.intp)
    mutual = distances < limits[second]
    return linked_groups(len(details), first[mutual], second[mutual])


def _cosines(details: Array) -> Array:
    """Return the cosine transform, in which a flip negates the odd orders along its axis."""
    return np.asarray(fft.dctn(details, axes=range(1, details.ndim), norm="ortho"))


def _transposes(stack: Array) -> list[Array]:
    return [stack.transpose(0, *order) for order in permutations(range(1, stack.ndim))]


def _cosine_invariants(spectra: Array) -> Array:
    is_sorted = (np.diff(np.indices(spectra.shape[1:]), axis=0) >= 0).all(axis=0)
    return np.asarray(np.sqrt(sum(each[:, is_sorted] ** 2 for each in _transposes(spectra))))


def _best_right_angle(first: Array, second: Array) -> Array:
    orders = flat(np.indices(first.shape[1:]))
    flips = flat(np.indices([2] * len(orders)))
    signs = (1 - 2 * (orders.T @ flips % 2)).astype(np.float32)
    return np.asarray(np.max([flat(first * each) @ signs for each in _transposes(second)], (0, 2)))


def _rings(details: Array) -> Array:
    """Return the Fourier series of rings about the middle, in which a turn shifts the phases."""
    samples = _ring_samples(details.shape[1])
    rings = flat(details) @ samples.reshape(-1, samples.shape[2]).T
    series = fft.rfft(rings.reshape(len(details), len(samples), -1))[..., :-1]
    series[..., 0] /= np.sqrt(2)  # Every other term stands for two.
    return normalised(series)


@lru_cache(maxsize=2)
def _ring_samples(side: int) -> Array:
    """Return the `(rings, angles, pixels)` weights that sample a picture along its rings."""
    radii = np.arange(1, side / 2 - _RIM + 0.5)
    angles = np.linspace(0, 2 * np.pi, 4 * (3 * side // 4), endpoint=False)
    down, across = (
        (1 - np.abs((side - 1) / 2 + np.outer(radii, wave(angles))[..., None] - range(side)))
        .clip(0)
        .astype(np.float32)
        for wave in (np.sin, np.cos)
    )
    bilinear = np.einsum("r,ray,rax->rayx", np.sqrt(radii, dtype=np.float32), down, across)
    return np.asarray(bilinear.reshape(len(radii), len(angles), -1))


def _best_angle(first: Array, second: Array) -> Array:
    products = np.array([np.einsum("nrk,nrk->nk", first, s) for s in (second.conj(), second)])
    products[..., 1:] /= 2
    steps = 8 * first.shape[2]  # Four for each sample on a ring.
    return np.asarray(fft.irfft(products, steps, norm="forward").max(axis=(0, 2)))


_RIGHT_ANGLES = _Turns(_cosines, _cosine_invariants, _best_right_angle)
_ANY_ANGLE = _Turns(_rings, np.abs, _best_angle)
