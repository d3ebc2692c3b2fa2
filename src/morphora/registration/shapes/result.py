"""What a registration of two shapes found, and how to apply it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.points import Points
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice
from morphora.registration.maps import inversion
from morphora.registration.maps.frame_map import map_points
from morphora.registration.shapes.plan import ShapePlan
from morphora.registration.shapes.space import least_determinant
from morphora.registration.verdict import Verdict
from morphora.shapes.shape import Shape, ShapeHandle


@dataclass(frozen=True, eq=False)
class ShapeRegistration:
    """A smooth map of space that lays one shape on another. It holds neither shape.

    Attributes
    ----------
    flow, spacing, into_box, out_of_box
        A moving point x is carried to `out_of_box @ (y + flow(y))`, where `y = into_box @ x`. The
        flow is linear between nodes that lie `spacing` apart.
    momenta, control_points, kernel_width
        `(points, d)` and a length, in the fixed shape's coordinates. The momenta push the aligned
        moving shape toward the fixed one.
    distance_before, distance_after
        The mean distance between the shapes in the fixed one's unit, after the alignment alone and
        after the deformation. For surfaces it is taken both ways, over their areas.
    verdict
        Whether the result looks trustworthy, and why not.
    stop_reason
        "converged", "evaluation limit", "no further descent" or "stiffened to avoid a fold".
    inverted
        Whether this is the `inverse` of the registration that the other attributes describe.

    Examples
    --------
    >>> import morphora as mo
    >>> square = mo.Shape([[0, 0], [4, 0], [4, 4], [0, 4]])
    >>> kite = mo.Shape([[1, 1], [5, 1], [6, 6], [1, 5]])
    >>> mo.register(square, kite).apply(square).points.round(1)[2]
    array([6., 6.])
    """

    flow: Array = field(repr=False)
    spacing: tuple[float, ...] = field(repr=False)
    into_box: Array = field(repr=False)
    out_of_box: Array = field(repr=False)
    momenta: Array = field(repr=False)
    control_points: Array = field(repr=False)
    kernel_width: float
    stop_reason: str
    plan: ShapePlan = field(repr=False)
    distance_before: float = np.nan
    distance_after: float = np.nan
    verdict: Verdict = field(default_factory=lambda: Verdict(0.0, ["It has not been judged."]))
    inverted: bool = field(default=False, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.flow)

    @property
    def affine(self) -> Array:
        """The alignment `(d + 1, d + 1)`, from fixed to moving coordinates as for images."""
        onward = self.out_of_box @ self.into_box
        return np.asarray(onward if self.inverted else np.linalg.inv(onward))

    @property
    def mirrored(self) -> bool:
        """Whether the moving shape was reflected, which only `mirror=True` or a `start` allows."""
        return bool(np.linalg.det(self.affine) < 0)

    @property
    def least_determinant(self) -> float:
        """The lowest local ratio of volumes in the deformation. It is above 0: nothing folds."""
        return least_determinant(self.flow[None], self._lattice)

    @property
    def similarity_before(self) -> float:
        return self.distance_before

    @property
    def similarity_after(self) -> float:
        return self.distance_after

    def inverse(self) -> "ShapeRegistration":
        """Return the same map the other way, which carries the fixed shape onto the moving one."""
        return replace(self, inverted=not self.inverted)

    def apply(self, shape: ShapeHandle) -> Shape:
        """Carry a surface or landmarks from the moving shape's space into the fixed one's."""
        if not isinstance(shape, ShapeHandle):
            raise InputError(
                f"A registration of shapes cannot be applied to a {type(shape).__name__}; "
                "expected a Shape. For an array of points, use points_to_fixed."
            )
        own = shape.load()
        # A reflection would turn the triangles inside out.
        faces = own.faces[:, ::-1] if own.faces is not None and self.mirrored else own.faces
        return own.replaced(points=self.points_to_fixed(own.points), faces=faces, source=None)

    def points_to_fixed(self, points: Points | ArrayLike) -> Any:
        """Return where points `(..., d)` of the moving shape's space lie in the fixed one's.

        An array is in the shapes' own coordinates. `Points` in RAS come back in RAS. NaN stays NaN.
        """
        if isinstance(points, Points):
            own = points.to("LPS") if points.frame == "RAS" else points
            moved = replace(own, coordinates=self.points_to_fixed(own.coordinates))
            return moved.to("RAS") if points.frame == "RAS" else moved
        given = np.array(points, np.float64)
        if given.shape[-1:] != (self.ndim,) or np.isinf(given).any():
            raise InputError(
                f"The points, of shape {given.shape}, cannot be used; expected finite coordinates "
                f"of shape (points, {self.ndim})."
            )
        is_placed = ~np.isnan(given).any(axis=-1)
        given[is_placed], given[~is_placed] = self._carry(given[is_placed].T).T, np.nan
        return given

    def points_to_moving(self, points: Points | ArrayLike) -> Any:
        """Return where points `(..., d)` of the fixed shape's space lie in the moving one's."""
        return self.inverse().points_to_fixed(points)

    def describe(self) -> list[str]:
        """Say in sentences how the registration was made, and how it went."""
        how = "mirrored, aligned" if self.mirrored else "aligned"
        flow = f"{self.plan.deformation} flow, with a kernel {self.kernel_width:.3g} wide"
        lines = [f"The moving shape was {how} and deformed by a {flow}."]
        if self.plan.deformation == "none":
            lines = [f"The moving shape was {how} and not deformed."]
        return [
            *lines,
            f"Mean distance after the alignment: {self.distance_before:.4g}",
            f"Mean distance after the deformation: {self.distance_after:.4g}",
            *self.verdict.describe(),
        ]

    @property
    def _lattice(self) -> Lattice:
        return Lattice(self.flow.shape[1:], self.spacing)

    def _carry(self, points: Array) -> Array:
        """Carry points `(d, count)`."""
        first, last = self.into_box, self.out_of_box
        if self.inverted:
            first, last = np.linalg.inv(last), np.linalg.inv(first)
        inside = map_points(first, points)
        if inside.size and self.flow.any():
            step = inversion.undo if self.inverted else inversion.displace
            inside = step(self.flow, self._lattice, np.ascontiguousarray(inside))
        return map_points(last, inside)
