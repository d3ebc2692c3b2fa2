"""Regular grids in an image's frame, and moving arrays between them.

An image's frame has its first voxel as origin and its array axes as axes, and measures world
lengths. All lattices of one image span the same box, from the first voxel's centre to the last.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import placement
from morphora.numerics.separable import Separable


@dataclass(frozen=True)
class Lattice:
    shape: tuple[int, ...]
    spacing: tuple[float, ...]

    def __post_init__(self) -> None:
        if min(self.shape) < 2 or self.size >= 2**31:
            raise InputError(
                f"The image has the shape {self.shape}, but registration needs at least two "
                "pixels along every axis, and fewer than 2³¹ in all. Give a single slice as a 2-D "
                "image."
            )

    @classmethod
    def of(cls, shape: tuple[int, ...], to_world: Array | None = None) -> "Lattice":
        if to_world is None:
            return cls(tuple(shape), (1.0,) * len(shape))
        return cls(tuple(shape), tuple(np.linalg.norm(to_world[:-1, :-1], axis=0).tolist()))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def pitch(self) -> float:
        """The side of a cube as large as one voxel."""
        return float(math.prod(self.spacing) ** (1 / self.ndim))

    @property
    def side(self) -> float:
        """The voxels along a cube with as many."""
        return float(self.size ** (1 / self.ndim))

    @property
    def levels(self) -> int:
        """The resolutions from this one down to a side of about eight, each half as fine."""
        return 1 + max(int(math.log2(self.side / 8) + 1e-9), 0)

    @cached_property
    def extent(self) -> Array:
        return np.asarray((np.array(self.shape) - 1) * self.spacing)

    @property
    def axes(self) -> list[Array]:
        return [np.arange(n) * step for n, step in zip(self.shape, self.spacing, strict=True)]

    def points(self) -> Array:
        """Return the nodes as `(d, size)`."""
        return np.array(np.meshgrid(*self.axes, indexing="ij", copy=False), "f4").reshape(
            self.ndim, -1
        )

    def coarser(self, spacing: float) -> "Lattice":
        """Return a lattice with about this spacing, and nowhere finer than this one."""
        return _coarser(self, spacing)

    def within(self, size: int) -> "Lattice":
        """Return this lattice, or a coarser one of about `size` nodes if it has more."""
        shrinkage = (self.size / size) ** (1 / self.ndim)
        return self.coarser(self.pitch * shrinkage) if shrinkage > 1 else self

    def with_shape(self, shape: tuple[int, ...]) -> "Lattice":
        """Return the lattice of this shape over the same box."""
        if shape == self.shape:
            return self
        return Lattice(shape, tuple((self.extent / (np.array(shape) - 1)).tolist()))

    def frame_to_world(self, to_world: Array | None) -> Array:
        if to_world is None:
            return np.eye(self.ndim + 1)
        return np.asarray(to_world / np.append(np.linalg.norm(to_world[:-1, :-1], axis=0), 1))


@lru_cache(256)
def _coarser(lattice: Lattice, spacing: float) -> Lattice:
    wanted = np.rint(np.multiply(lattice.shape, lattice.spacing) / spacing)
    shape = np.minimum(np.maximum(wanted, 4), lattice.shape).astype(int)
    return lattice.with_shape(tuple(shape.tolist()))


def place(grid: Lattice, image: Lattice, alignment: Array) -> Array:
    """Return the placement that samples `image` at `alignment @ (x + displacement)`."""
    to_index = alignment[:, :-1] / np.array(image.spacing)[:, None]
    return placement(to_index * np.array((*grid.spacing, 1.0)), to_index[:, :, :-1])


@lru_cache(256)
def place_on_itself(lattice: Lattice, reach: float = 1.0) -> Array:
    """Return the placement that samples a field at `x + reach · displacement`."""
    identity = np.eye(lattice.ndim, lattice.ndim + 1)
    return placement(identity[None], np.diag(reach / np.array(lattice.spacing))[None])


def shrink(array: Array, fine: Lattice, coarse: Lattice) -> Array:
    """Average an array onto a coarser lattice."""
    return array if fine == coarse else smoothing(fine, coarse, 0.0)(array)


@lru_cache(256)
def smoothing(fine: Lattice, coarse: Lattice, radius: float) -> Separable:
    """Return averages under triangular windows of at least one coarse spacing in radius."""
    matrices = []
    for inputs, outputs, step in zip(fine.axes, coarse.axes, coarse.spacing, strict=True):
        weights = np.maximum(1 - np.abs(outputs[:, None] - inputs) / max(radius, step), 0)
        matrices.append(weights / weights.sum(axis=1, keepdims=True))
    return Separable(matrices)


def enlarge(array: Array, coarse: Lattice, fine: Lattice) -> Array:
    """Interpolate a smooth array onto a finer lattice."""
    return array if fine == coarse else _cubic(coarse, fine)(array)


def enlarge_adjoint(array: Array, coarse: Lattice, fine: Lattice) -> Array:
    return array if fine == coarse else _cubic(coarse, fine).adjoint(array)


@lru_cache(256)
def _cubic(coarse: Lattice, fine: Lattice) -> Separable:
    """Catmull-Rom interpolation, with one node extrapolated linearly beyond each end."""
    matrices = []
    for nodes, count in zip(coarse.shape, fine.shape, strict=True):
        gap = np.abs(np.linspace(0, nodes - 1, count)[:, None] - np.arange(-1, nodes + 1))
        near, far = (1.5 * gap - 2.5) * gap**2 + 1, -0.5 * (gap - 1) * (gap - 2) ** 2
        weights = np.select([gap < 1, gap < 2], [near, far])
        weights[:, 1:3] += weights[:, :1] * [2, -1]
        weights[:, -3:-1] += weights[:, -1:] * [-1, 2]
        matrices.append(weights[:, 1:-1])
    return Separable(matrices)
