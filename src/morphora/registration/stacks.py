"""Lean registration of stacks on one pixel grid, for classifiers that need thousands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import Lattice, enlarge
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan
from morphora.registration.solver import Solution, displacement_of, flow_lattice, solve
from morphora.workers.parallel import chunks, one_blas_thread

# A batch this large hides Python's overhead, which also holds the lock that threads share.
_BATCH_VOXELS, _BATCH_PAIRS = 2**19, 512


def batch_size(voxels: int) -> int:
    return min(max(_BATCH_VOXELS // voxels, 1), _BATCH_PAIRS)


@dataclass(frozen=True)
class Deformations:
    """The registrations of many pairs. All lengths are pixels."""

    _solutions: list[Solution]
    _batches: list[Pairs]

    @cached_property
    def energy(self) -> Array:
        """The data term plus γ times the regularity."""
        return np.concatenate([each.energies[:, -1] for each in self._solutions])

    @cached_property
    def regularity(self) -> Array:
        """`Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ`, without γ."""
        parts = [each.model.regularity(each.parameters)[0] for each in self._solutions]
        return np.concatenate(parts, dtype=np.float64)

    @property
    def data(self) -> Array:
        regularization = np.concatenate([each.regularization for each in self._solutions])
        return np.asarray(np.maximum(self.energy - regularization * self.regularity, 0))

    @cached_property
    def momenta(self) -> Array:
        """`(pairs, points, d)`."""
        return np.concatenate([each.model.momenta(each.parameters) for each in self._solutions])

    @property
    def control_points(self) -> Array:
        return self._solutions[0].model.control.positions

    def displacement(self) -> Array:
        """Return `(pairs, *shape, d)`."""
        return np.moveaxis(np.concatenate(self._fields()), 1, -1)

    def warped(self) -> Array:
        """Return the deformed moving images, `(pairs, channels, *shape)`."""
        return np.concatenate(
            [
                pairs.warp(field, np.arange(len(pairs))).sample(pairs.moving.pixels)
                for pairs, field in zip(self._batches, self._fields(), strict=True)
            ]
        )

    def _fields(self) -> list[Array]:
        lattice = self._batches[0].fixed.lattice
        return [enlarge(each.field, each.lattice, lattice) for each in self._solutions]


def register_stacks(
    movings: Array, fixeds: Array, plan: Plan, pairs: Array | None = None
) -> Deformations:
    """Register stacks `(count, channels, *shape)` as they are, on the calling thread.

    `pairs` is `(n, 2)`, indices into both stacks; by default they pair row by row.
    """
    if movings.shape[1:] != fixeds.shape[1:]:
        raise InputError(
            f"The images have the shape {fixeds.shape[1:]}; expected {movings.shape[1:]}."
        )
    whole = Pairs.aligned(stack_of(movings), stack_of(fixeds), pairs)
    return register_pairs(whole, plan.control(whole.fixed.lattice), plan)


def register_pairs(
    whole: Pairs, control: ControlPoints, plan: Plan, start: Array | None = None
) -> Deformations:
    """Register aligned pairs. Momenta `(pairs, points, d)` to `start` from replace the search."""
    lattice = whole.fixed.lattice
    solutions, batches = [], []
    with one_blas_thread():
        for part in chunks(len(whole), batch_size(lattice.size)):
            batches.append(whole.part(part))
            field = None
            if start is not None:
                nodes = flow_lattice(lattice, plan)
                field = displacement_of(control, plan, start[part], nodes), nodes
            solutions.append(solve(batches[-1].pyramid(plan.levels), control, plan, start=field))
    return Deformations(solutions, batches)


def stack_of(pixels: Array, weights: Array | None = None) -> Stack:
    """Wrap `(count, channels, *shape)` on a grid of unit pixels."""
    if weights is not None:
        weights = np.require(weights, np.float32, ["C", "W"]).reshape(
            len(pixels), 1, *pixels.shape[2:]
        )
    return Stack(np.require(pixels, np.float32, ["C", "W"]), Lattice.of(pixels.shape[2:]), weights)
