"""A map between two images' frames, as points and as fields."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import determinants
from morphora.registration.lattice import Lattice, enlarge
from morphora.registration.maps import inversion


def mapped(matrix: Array, points: Array) -> Array:
    """Apply an affine matrix to points `(d, count)`."""
    return np.asarray(matrix[:-1, :-1] @ points + matrix[:-1, -1:])


@dataclass(frozen=True)
class FrameMap:
    """`x → alignment @ (x + flow(x))`, for x in the frame of `lattice`.

    `flow` is `(d, *nodes)` over the same box. It is cubic between its nodes when carried to the
    voxels, and linear between the voxels.
    """

    flow: Array
    alignment: Array
    lattice: Lattice

    @cached_property
    def dense_flow(self) -> Array:
        return enlarge(self.flow, self._nodes, self.lattice)

    def local_determinants(self) -> Array:
        """Return the Jacobian determinants without the alignment's."""
        return np.asarray(determinants(self.dense_flow[None], self.lattice.spacing)[0])

    def forward(self, points: Array) -> Array:
        if not points.size:
            return points
        return mapped(self.alignment, inversion.displace(self.dense_flow, self.lattice, points))

    def backward(self, points: Array) -> Array:
        aligned = mapped(np.linalg.inv(self.alignment).astype(points.dtype), points)
        return inversion.undo(self.dense_flow, self.lattice, aligned)

    def inverse_on(self, lattice: Lattice) -> "FrameMap":
        """Return the inverse, exact at the voxels of a lattice in the other frame."""
        nodes = lattice.points()
        flow = mapped(self.alignment.astype(np.float32), self.backward(nodes)) - nodes
        return FrameMap(flow.reshape(-1, *lattice.shape), np.linalg.inv(self.alignment), lattice)

    def field(self, then: Array, minus: Array | float = 0.0) -> Array:
        """Return `then @ map(x) - minus @ x` at each voxel, as `(d, *shape)`."""
        matrix, nodes = then @ self.alignment, self._nodes
        values = mapped(matrix - minus, nodes.points())
        values += matrix[:-1, :-1] @ self.flow.reshape(nodes.ndim, -1)
        # Cubic interpolation is exact for the linear part, so that is added on the few nodes.
        return enlarge(values.reshape(self.flow.shape).astype(np.float32), nodes, self.lattice)

    @property
    def _nodes(self) -> Lattice:
        return self.lattice.with_shape(self.flow.shape[1:])
