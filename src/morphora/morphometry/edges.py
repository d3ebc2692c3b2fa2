"""How much of a change in local size the images' edges account for.

Images show only the motion across their edges. Along an edge, and inside a uniform part, a
registration continues the motion that it finds nearby. So a part that shrinks drags the inside of
an unchanged neighbour toward it, which squeezes one side of that neighbour and stretches the other.
This happens alike in every subject, and so enough subjects make it significant.

Here the motion `u` is continued in a second way, in which parts slide along each other. It changes
by the `δ` that minimises `Σ δᵀ P δ + c |∇(u + δ)|²`. `P` holds on to the motion across the
template's edges, and `c` is 1 in uniform parts and nearly 0 in edges. What `δ` removes was due to
the registration, and not to the images.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from morphora.atlas.atlas import Atlas
from morphora.atlas.scans import template_lattice
from morphora.atlas.structures import channel_codes
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import Lattice, enlarge, shrink
from morphora.registration.pairs import Stack
from morphora.registration.plan import Plan
from morphora.registration.solver import displacement_of

_MOST_NODES = 2**16
# An edge is this many times as steep as noise, and at least this share of the steepest.
_ABOVE_NOISE, _FAINTEST = 4.0, 0.01
# The foot of an edge does not say where it lies. It has under this share of the steepest slope
# within a window of so many pixels.
_FOOT, _NEARBY = 1 / 3, 5
_FRICTION = 0.001  # The value of c within an edge.
_STEPS, _TOLERANCE = 300, 3e-3


@dataclass(frozen=True)
class Edges:
    """A template as its registrations saw it, and the `region` of it that holds anatomy."""

    template: Stack
    region: Array
    control: ControlPoints
    plan: Plan

    @classmethod
    def of(cls, atlas: Atlas, region: Array) -> Self:
        planes, lattice = atlas.image_.planes, template_lattice(atlas.preparation_)
        if atlas.align_by_ == "structures":
            maps = np.array(list(atlas.probabilities_.values()))
            planes = np.tensordot(channel_codes(len(maps)), maps, 1)
        control = atlas.plan_.control(lattice, atlas.preparation_.affine)
        return cls(Stack(planes[None], lattice), region, control, atlas.plan_)

    def unsupported(self, momenta: Array) -> Array:
        """Return the part of the log-Jacobian of momenta `(points, d)` that no edge accounts for.

        It is a map on the template's grid, and is linear in the momenta.
        """
        nodes, (stiffness, system) = self._nodes, self._equations
        scale = 0.01 * self.control.width / max(np.abs(momenta).max(), 1e-30)
        backward = displacement_of(self.control, self.plan, scale * momenta[None], nodes)[0]
        forces = (stiffness @ backward.reshape(nodes.ndim, -1).T.astype(float)).T.ravel()
        diagonal = sparse.diags_array(1 / system.diagonal())
        change = cg(system, forces, rtol=_TOLERANCE, maxiter=_STEPS, M=diagonal)[0] / scale
        swelling: Any = sum(
            np.gradient(along, nodes.spacing[axis], axis=axis)
            for axis, along in enumerate(change.reshape(backward.shape).astype(np.float32))
        )
        return np.asarray(-enlarge(swelling[None, None], nodes, self.template.lattice)[0, 0])

    @property
    def _nodes(self) -> Lattice:
        return self.template.lattice.within(_MOST_NODES)

    @cached_property
    def _equations(self) -> tuple[Any, Any]:
        """Return the matrices of `Σ c |∇u|²` for one component, and of the whole sum for all."""
        nodes, holds = self._nodes, self._holds()
        ease = np.maximum(1 - np.trace(holds), _FRICTION).ravel()
        numbers = np.arange(nodes.size).reshape(nodes.shape)
        links = sparse.csr_array((nodes.size,) * 2)
        for axis, step in enumerate(nodes.spacing):
            one, other = (np.delete(numbers, end, axis).ravel() for end in (0, -1))
            weights = (ease[one] + ease[other]) / 2 * (nodes.pitch / step) ** 2
            links += sparse.csr_array((weights, (one, other)), links.shape)
        links += links.T
        stiffness = sparse.diags_array(links.sum(axis=1)) - links
        held = sparse.block_array([[sparse.diags_array(k.ravel()) for k in row] for row in holds])
        return stiffness, (sparse.block_diag([stiffness] * nodes.ndim) + held).tocsr()

    def _holds(self) -> Array:
        """Return `P` as `(d, d, *nodes)`: the structure tensor, with a trace of 1 in edges."""
        lattice, planes = self.template.lattice, self.template.pixels[0]
        tensor = np.zeros((lattice.ndim, lattice.ndim, *self._nodes.shape), np.float32)
        steepness, roughness = np.zeros((2, *lattice.shape), np.float32)
        for plane in planes:
            detail = plane - gaussian(plane[None], [1.0] * lattice.ndim)[0]
            roughness += np.square(np.gradient(detail, *lattice.spacing)).sum(axis=0)
            slopes = np.array(np.gradient(plane, *lattice.spacing), np.float32, order="C")
            steepness += np.square(slopes).sum(axis=0)
            for row, slope in zip(tensor, slopes, strict=True):
                row += shrink((slope * slopes)[None], lattice, self._nodes)[0]
        noise = np.quantile(roughness[self.region], 0.25)
        least = max(_ABOVE_NOISE**2 * noise, _FAINTEST**2 * steepness.max(), 1e-15)
        nearby = ndimage.maximum_filter(steepness, _NEARBY)[None, None]
        foot = _FOOT**2 * shrink(nearby, lattice, self._nodes)[0, 0]
        squares = np.trace(tensor).astype(float) + 1e-30
        strength = 1 / (1 + (least / squares) ** 2) / (1 + (foot / squares) ** 4)
        return np.asarray(tensor / squares * strength)
