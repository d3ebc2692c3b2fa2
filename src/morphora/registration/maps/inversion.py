"""Displacements at arbitrary points, and their inverse by Newton's method.

Points are `(d, count)` in the lattice's frame. A field is `(d, *shape)`, linear between its nodes
and constant beyond its edges.
"""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp, placement
from morphora.registration.lattice import Lattice
from morphora.runtime.parallel import chunks

_ROUNDS = 60
_TOLERANCE = 1e-3  # Of a voxel.
_BLOCK = 2**15


def at_points(points: Array, spacing: tuple[float, ...]) -> Warp:
    """Return a warp that samples one image at these points, laid along a grid's last axis."""
    ndim = len(points)
    by_point = placement(np.zeros((1, ndim, ndim + 1)), np.diag(1 / np.array(spacing))[None])
    shaped = np.array(points, np.float32, order="C").reshape(1, ndim, *[1] * (ndim - 1), -1)
    return Warp(shaped, by_point, np.zeros(1, np.intp))


def displace(field: Array, lattice: Lattice, points: Array) -> Array:
    """Return `x + field(x)`."""
    moved = at_points(points, lattice.spacing).sample(field[None])
    return np.asarray(points + moved.reshape(points.shape))


def undo(field: Array, lattice: Lattice, targets: Array) -> Array:
    """Return the points x for which `x + field(x)` are the targets."""
    points = np.empty(targets.shape, np.float32)
    for block in chunks(targets.shape[1], _BLOCK):
        points[:, block] = _newton(field, lattice, targets[:, block].astype(np.float32))
    return points


def invert(fields: Array, lattice: Lattice) -> Array:
    """Return the inverses of displacements `(pairs, d, *shape)`."""
    nodes = lattice.points()
    return np.stack(
        [(undo(field, lattice, nodes) - nodes).reshape(field.shape) for field in fields]
    )


def _newton(field: Array, lattice: Lattice, targets: Array) -> Array:
    points = 2 * targets - displace(field, lattice, targets)
    misses = displace(field, lattice, points) - targets
    lengths, open_ = np.ones(points.shape[1], np.float32), np.arange(points.shape[1])
    for _ in range(_ROUNDS):
        errors = np.square(misses).sum(axis=0)
        far = errors > (_TOLERANCE * min(lattice.spacing)) ** 2
        if not far.any():
            break
        open_, misses, lengths = open_[far], misses[:, far], lengths[far]
        current = points[:, open_]
        trial = current - lengths * _step(field, lattice, current, misses)
        trial_misses = displace(field, lattice, trial) - targets[:, open_]
        # The map has kinks between cells. A very short step is taken anyway, to get over one.
        better = (np.square(trial_misses).sum(axis=0) < errors[far]) | (lengths < 0.1)
        points[:, open_] = np.where(better, trial, current)
        misses, lengths = np.where(better, trial_misses, misses), np.where(better, 1, lengths / 2)
    return np.asarray(points)


def _step(field: Array, lattice: Lattice, points: Array, misses: Array) -> Array:
    """Solve `J step = miss` by Cramer's rule, or step by the miss itself where J is singular."""
    warp, ndim = at_points(points, lattice.spacing), lattice.ndim
    ones = np.ones_like(warp.displacement[:, :1])
    rows = np.zeros((3, 3, points.shape[1]), np.float32)
    for axis in range(ndim):
        rows[axis, :ndim] = warp.slope(field[None, axis : axis + 1], ones).reshape(ndim, -1)
    rows += np.eye(3, dtype=np.float32)[..., None]
    cofactors = [np.cross(rows[axis - 2], rows[axis - 1], axis=0) for axis in range(ndim)]
    determinant = (rows[0] * cofactors[0]).sum(axis=0)
    step = sum(cofactor[:ndim] * miss for cofactor, miss in zip(cofactors, misses, strict=True))
    return np.where(determinant > 1e-3, step / np.maximum(determinant, 1e-3), misses)
