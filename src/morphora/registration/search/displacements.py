"""A search over displacements on a coarse lattice, which no local minimum can hold back.

Each block of one image is scored at every shift within a radius. The best shifts are then smoothed
and chosen again, under a growing pull toward the smooth field (coupled convex optimisation:
Siebert, Hansen and Heinrich 2021). This is done in both directions, and at several scales.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.numerics.sampling import Warp
from morphora.registration.descriptors import Descriptors, describe
from morphora.registration.lattice import Lattice, enlarge, place, place_on_itself, shrink
from morphora.registration.pairs import Pairs, Stack, level_with
from morphora.registration.search.matching import best_shifts, block_scores

# A plan keeps a copy of these numbers. Lengths are voxels of the scale that is searched.
SEARCH_OPTIONS = {
    "radius": 4,  # The longest shift along an axis.
    "stride": 2.3,  # The side of a block.
    "pooling": 1.1,  # The deviation over which scores are averaged.
    "smoothing": 1.2,  # The deviation over which shifts are averaged.
    "pull": 0.005,  # The first charge on a squared shift, as a share of a perfect score.
    "rounds": 4,  # In each, the pull is three times as strong.
    "gain": 0.1,  # A step is kept if it removes this share of the disagreement.
    "margin": 0.25,  # How far beyond the fixed image a match is sought, as a share of its extent.
}
_ONLY = np.arange(1)
_FLAT_SAY = 0.02  # The weight of a block that shows nothing, against a typical one's.


def search_displacements(
    pyramid: list[Pairs], sides: tuple[float, ...], options: dict[str, float]
) -> tuple[Array, Lattice]:
    """Return each pair's displacement `(pairs, d, *shape)`, and its lattice over the fixed image.

    `sides` gives the scales, as the voxels along a side of the fixed image, the coarsest first.
    """
    lattice = pyramid[0].fixed.lattice
    spacings = [lattice.pitch * max(lattice.side / side, 1) for side in sides]
    nodes = lattice.coarser(spacings[-1] * options["stride"])
    levels = [level_with(pyramid, spacing / 2) for spacing in spacings]
    fields = [
        _search([level.part(slice(row, row + 1)) for level in levels], spacings, nodes, options)
        for row in range(len(pyramid[0]))
    ]
    return np.concatenate(fields), nodes


def _search(
    levels: list[Pairs], spacings: list[float], onto: Lattice, options: dict[str, float]
) -> Array:
    box, to_fixed = _shared_box(levels[-1], options["margin"])
    nodes = box.coarser(np.inf)
    fields = np.zeros((1, box.ndim, *nodes.shape), np.float32)
    for pair, spacing in zip(levels, spacings, strict=True):
        fine, coarse, blocks = (box.coarser(spacing * k) for k in (0.5, 1, options["stride"]))
        fixed = _on(fine, pair.fixed, to_fixed)
        moving = _on(fine, pair.moving, pair.alignment @ to_fixed, enlarge(fields, nodes, fine))
        seen = shrink(moving.all_weights() * fixed.all_weights(), fine, coarse)
        movings, target = describe(moving, coarse), describe(fixed, coarse)
        # The last step is kept only if it also helps at this scale, to which it was not fitted.
        row = int(movings.agreement(target, seen).argmax())
        best = slice(row, row + 1)
        source = Descriptors(movings.edges[best], movings.detail[best])
        step = consistent(*match(source, target, coarse, blocks, options), blocks)
        field, nodes = enlarge(fields[best], nodes, blocks), blocks
        gain = _gain(source, target, seen[best], enlarge(step, blocks, coarse), coarse)
        fields = field
        if gain > options["gain"]:
            fields = np.concatenate([field, _after(field, step, blocks) + step])
    field = fields[-1:]
    still = np.zeros((1, onto.ndim, *onto.shape), np.float32)
    return Warp(still, place(onto, nodes, np.linalg.inv(to_fixed)), _ONLY).sample(field)


def match(
    moving: Descriptors,
    fixed: Descriptors,
    lattice: Lattice,
    blocks: Lattice,
    options: dict[str, float],
) -> tuple[Array, Array]:
    """Return the smooth displacements `(1, d, *blocks)` from fixed to moving, and the reverse."""
    one, other = moving.edges[0], fixed.edges[0]
    return (
        _smooth_shifts(other, one, lattice, blocks, options),
        _smooth_shifts(one, other, lattice, blocks, options),
    )


def consistent(there: Array, back: Array, lattice: Lattice) -> Array:
    """Return the displacement midway between one and the inverse of the other."""
    for _ in range(4):
        there, back = there - _after(back, there, lattice), back - _after(there, back, lattice)
        there, back = there / 2, back / 2
    return there


def _smooth_shifts(
    still: Array, shifted: Array, lattice: Lattice, blocks: Lattice, options: dict[str, float]
) -> Array:
    pooling, smoothing = (
        [options[name] * lattice.pitch / step for step in blocks.spacing]
        for name in ("pooling", "smoothing")
    )
    scores = block_scores(still, shifted, blocks.shape, int(options["radius"]))
    for plane in scores.reshape(len(scores), *blocks.shape, -1):  # One fits the processor's cache.
        plane[:] = gaussian(plane, pooling, spared=1)
    energies = gaussian(shrink(np.square(still).sum(axis=0), lattice, blocks), pooling) + 1e-9
    perfect = float(np.average(energies, weights=energies))
    weights = energies / perfect + _FLAT_SAY
    totals = gaussian(weights, smoothing)
    shifts: Array = np.zeros((lattice.ndim, *blocks.shape), np.float32)
    for pull in options["pull"] * 3.0 ** np.arange(options["rounds"]):
        best = best_shifts(scores, shifts.reshape(lattice.ndim, -1), pull * perfect)
        shifts = gaussian(best.reshape(shifts.shape) * weights, smoothing) / totals
    return np.ascontiguousarray((shifts.T * np.array(lattice.spacing, np.float32)).T[None])


def _gain(
    moving: Descriptors, fixed: Descriptors, seen: Array, step: Array, lattice: Lattice
) -> float:
    """Return the share of the descriptors' disagreement that a step removes."""
    moved = Descriptors(_after(moving.edges, step, lattice), _after(moving.detail, step, lattice))
    before, after = (1 - each.agreement(fixed, seen)[0] for each in (moving, moved))
    return float((before - after) / (before + 0.05))


def _shared_box(pair: Pairs, margin: float) -> tuple[Lattice, Array]:
    """Return the fixed image's box, widened toward the moving image, and the way back from it."""
    lattice, ndim = pair.fixed.lattice, pair.fixed.lattice.ndim
    corners = pair.moving.lattice.with_shape((2,) * ndim).points()
    corners = np.linalg.solve(pair.alignment[0], np.vstack([corners, np.ones(2**ndim)]))[:-1]
    beyond = np.array([-corners.min(axis=1), corners.max(axis=1) - lattice.extent])
    added = np.rint(np.clip(beyond, 0, margin * lattice.extent) / lattice.spacing).astype(int)
    box = Lattice(tuple((added.sum(axis=0) + lattice.shape).tolist()), lattice.spacing)
    back = np.eye(ndim + 1)
    back[:-1, -1] = -added[0] * lattice.spacing
    return box, back[None]


def _on(lattice: Lattice, stack: Stack, alignment: Array, field: Array | None = None) -> Stack:
    blank = Stack(np.empty((1, 0, *lattice.shape), np.float32), lattice)
    rows = np.zeros(1 if field is None else len(field), np.intp)
    return Pairs(stack, blank, rows, rows, alignment).carried(field)


def _after(field: Array, first: Array, lattice: Lattice) -> Array:
    """Return a field's values at the places to which another leads."""
    return Warp(first, place_on_itself(lattice), _ONLY).sample(field)
