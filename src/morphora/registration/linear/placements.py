"""A search over all shifts and many turns, for images that start far from each other."""

from dataclasses import replace
from functools import cache
from itertools import combinations, permutations, product

import numpy as np
from scipy import fft

from morphora.numerics.arrays import Array
from morphora.registration.descriptors import describe, detail
from morphora.registration.lattice import Lattice
from morphora.registration.linear.motion import translations
from morphora.registration.pairs import Pairs, Stack

_TURNED_SIDES = {2: 32, 3: 11}  # Turns are many, so each is seen on about a thousand voxels.
_TURNED_DETAIL = 1.5  # Voxels. What is smoother than this is shading.
_SLIGHT_TURN = {2: 0.5, 3: 0.45}  # Radians. A descent bridges about this much.
_BY_OVERLAP = 0.5  # A sum over the overlap is divided by this power of its size, as a z-score is.


def best_shift(pair: Pairs) -> Array:
    """Return the alignment `(1, d + 1, d + 1)` that only a shift sets apart from the given one."""
    wide, centred = _widened(pair, np.eye(pair.fixed.lattice.ndim + 1)[None])
    moving, fixed = wide.carried(), describe(pair.fixed)
    own, grid = describe(moving), moving.lattice
    scores = _correlate(own.edges, fixed.edges) + np.abs(_correlate(own.detail, fixed.detail))
    energies = [np.square(each.joined()).sum(axis=1, keepdims=True) for each in (own, fixed)]
    overlaps = _correlate(energies[0], pair.fixed.all_weights())
    overlaps = np.sqrt(np.abs(overlaps * _correlate(moving.all_weights(), energies[1])))
    scores /= (overlaps + 0.1 * overlaps.max() + 1e-9) ** _BY_OVERLAP
    return np.asarray(centred @ _peaks(scores, grid))


def best_turns(pair: Pairs, count: int, is_wide: bool) -> Array:
    """Return the most promising turned alignments, each with its best shift."""
    lattice = pair.fixed.lattice
    spacing = lattice.pitch * max(lattice.side / _TURNED_SIDES[lattice.ndim], 1)
    moving, fixed = (
        Stack(detail(coarse, _TURNED_DETAIL), coarse.lattice)
        for coarse in (pair.moving.coarser(spacing), pair.fixed.coarser(spacing))
    )
    turns = _turns(lattice.ndim, is_wide)
    wide, centred = _widened(replace(pair, moving=moving, fixed=fixed), turns)
    turned = wide.carried()
    scores = np.abs(_correlate(turned.pixels * turned.all_weights(), fixed.pixels))
    best = np.argsort(-scores.reshape(len(turns), -1).max(axis=1), kind="stable")[:count]
    return np.asarray(centred[best] @ _peaks(scores[best], turned.lattice))


def slight_turns(ndim: int) -> list[Array]:
    """Return a turn each way in each plane."""
    planes = combinations(range(ndim), 2)
    return [_turn(ndim, plane, way * _SLIGHT_TURN[ndim]) for plane in planes for way in (1, -1)]


@cache
def _turns(ndim: int, is_wide: bool) -> Array:
    """A slide lies any way round, and a scan near one of a cube's 24 poses."""
    slight = slight_turns(ndim)
    if not is_wide:
        return np.array(slight)
    if ndim == 2:
        return np.array([_turn(2, (0, 1), angle) for angle in np.arange(1, 24) * np.pi / 12])
    choices = product(permutations(range(3)), product((1, -1), repeat=3))
    poses = (np.diag([*signs, 1.0])[[*order, 3]] for order, signs in choices)
    return np.array([pose for pose in poses if np.linalg.det(pose) > 0][1:] + slight)


def _turn(ndim: int, plane: tuple[int, ...], angle: float) -> Array:
    turn = np.eye(ndim + 1)
    turn[np.ix_(plane, plane)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return turn


def _widened(pair: Pairs, turns: Array) -> tuple[Pairs, Array]:
    """Lay the moving image, under each turn, in the middle of a grid that shifts wrap around.

    The grid holds the larger image and half of the smaller. Also returns the alignments that match
    the images' middles.
    """
    moving, lattice = pair.moving.lattice, pair.fixed.lattice
    linear = pair.alignment[0].copy()
    linear[:-1, -1] = 0
    centred = translations(moving.extent[None] / 2) @ linear @ turns
    centred = centred @ translations(-lattice.extent[None] / 2)
    spans = (np.abs(np.linalg.inv(centred)[:, :-1, :-1]) @ moving.extent).max(axis=0)
    own = np.array(lattice.shape)
    other = np.minimum(spans / lattice.spacing + 1, 4 * own.max())
    sizes = np.maximum(own, other) + np.minimum(own, other) / 2
    shape = tuple(fft.next_fast_len(int(size), real=True) for size in sizes)
    blank = Stack(np.empty((1, 0, *shape), np.float32), Lattice(shape, lattice.spacing))
    from_grid = translations(-((shape - own)[None] // 2) * lattice.spacing)
    rows = np.zeros(len(turns), np.intp)
    return Pairs(pair.moving, blank, rows, rows, centred @ from_grid), centred


def _correlate(wide: Array, still: Array) -> Array:
    """Return the summed product of channels at each shift, with `still` in the grid's middle."""
    shape, axes = wide.shape[2:], tuple(range(2 - wide.ndim, 0))
    padded = np.zeros((1, *wide.shape[1:]), np.float32)
    starts = np.subtract(shape, still.shape[2:]) // 2
    padded[:, :, *map(slice, starts, starts + still.shape[2:])] = still
    spectra = fft.rfftn(wide, axes=axes) * fft.rfftn(padded, axes=axes).conj()
    return np.asarray(fft.irfftn(spectra.sum(axis=1), shape, axes))


def _peaks(scores: Array, grid: Lattice) -> Array:
    """Return the translations to the highest scores, found between the nodes by parabolas."""
    shape, rows = np.array(grid.shape), np.arange(len(scores))
    peaks = np.transpose(np.unravel_index(scores.reshape(len(rows), -1).argmax(axis=1), grid.shape))
    steps = np.eye(grid.ndim, dtype=int)
    before, top, after = (
        np.transpose([scores[rows, *((peaks + way * step) % shape).T] for step in steps])
        for way in (-1, 0, 1)
    )
    between = (after - before) / (2 * (2 * top - before - after) + 1e-30)
    return translations(((peaks + shape // 2) % shape - shape // 2 + between) * grid.spacing)
