"""Where the momenta sit, and how far they reach."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice

# Beyond this many points along one factor of the kernel, it is not formed as a matrix.
_LARGEST_FACTOR = 1500
_MOST_POINTS = 2**24


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """Points `(count, d)` in an image's frame, under `K(x, y) = exp(-|x - y|² / width²)`.

    A grid also has `axes`, the coordinates along each, and lists its points in C order.
    """

    positions: Array
    width: float
    axes: tuple[Array, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.positions),) if self.axes is None else tuple(map(len, self.axes))

    def gaussian(self, left: Array, right: Array) -> Array:
        """Return the kernel between coordinates along one axis."""
        return np.asarray(np.exp(-np.square((left[:, None] - right) / self.width)))

    @cached_property
    def factors(self) -> list[Array] | None:
        """Matrices whose Kronecker product is the kernel between the points, if they are small."""
        if max(self.shape) > _LARGEST_FACTOR:
            return None
        if self.axes is None:
            return [np.prod([self.gaussian(axis, axis) for axis in self.positions.T], axis=0)]
        return [self.gaussian(axis, axis) for axis in self.axes]

    @cached_property
    def spectra(self) -> list[tuple[Array, Array]]:
        """Each factor's eigenvalues and eigenvectors, the smoothest first."""
        decomposed = map(np.linalg.eigh, self.factors or [])
        return [(values[::-1], vectors[:, ::-1]) for values, vectors in decomposed]


def default_width(lattice: Lattice, points: float = np.inf) -> float:
    """Return a width that grows slowly with the image: 3 voxels at a side of 16, 6 at 256.

    Few points get a wider kernel, so that together they still cover the image.
    """
    voxels = max(1.5 * lattice.side**0.25, lattice.side / points ** (1 / lattice.ndim))
    return float(voxels * lattice.pitch)


def lay_out(
    choice: Any, lattice: Lattice, width: float | None, to_world: Array | None = None
) -> ControlPoints:
    """Return the points that a user's `control_points` and `kernel_width` stand for.

    A number of points is chosen later, from the default grid.
    """

    def width_for(points: float) -> float:
        return float(width or default_width(lattice, points))

    if choice is None or (isinstance(choice, Integral) and int(choice) > 0):
        return _grid(lattice, width_for(float(choice or np.inf)), None)
    given = np.asarray(choice)
    if given.shape == (lattice.ndim,) and given.dtype.kind in "iu" and given.min() > 0:
        return _grid(lattice, width_for(given.prod(dtype=float)), tuple(given.tolist()))
    is_table = given.ndim == 2 and given.shape[1] == lattice.ndim and given.dtype.kind in "iuf"
    if is_table and given.size and np.isfinite(given).all():
        to_frame = np.linalg.inv(lattice.frame_to_world(to_world))
        return ControlPoints(
            given @ to_frame[:-1, :-1].T + to_frame[:-1, -1], width_for(len(given))
        )
    raise InputError(
        f"control_points={choice!r} is not valid; expected a number of points, a grid's shape "
        f"such as {(8,) * lattice.ndim}, or finite positions of shape (points, {lattice.ndim})."
    )


@lru_cache(64)
def _grid(lattice: Lattice, width: float, shape: tuple[int, ...] | None) -> ControlPoints:
    if shape is None:
        counts, steps = np.rint(lattice.extent / width) + 3, np.full(lattice.ndim, width)
    else:  # One point in the middle of each of as many equal cells.
        counts, steps = np.array(shape, float), (lattice.extent + lattice.spacing) / shape
    if counts.prod() > max(_MOST_POINTS, lattice.size) or counts.max() > 8 * max(lattice.shape):
        raise InputError(
            f"A grid of {counts.prod():.3g} control points was asked for, on an image of shape "
            f"{lattice.shape}. Give a larger kernel_width, in the image's units, or a coarser grid."
        )
    axes = tuple(
        middle + (np.arange(count) - (count - 1) / 2) * step
        for middle, count, step in zip(lattice.extent / 2, counts, steps, strict=True)
    )
    positions = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, lattice.ndim)
    return ControlPoints(positions, width, axes)
