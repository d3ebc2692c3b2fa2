"""What a registration found, and how to apply it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from morphora.images.channels import as_viewed
from morphora.images.handles import as_image, is_image
from morphora.images.image import Image, ImageLike
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.registration.intake import on_one_scale, pairs_of, placed_alike
from morphora.registration.maps import itk_files
from morphora.registration.maps.frame_map import FrameMap, Slabs, join_slabs, map_points
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.resampling import shrink_image
from morphora.registration.maps.transform import Transform
from morphora.registration.plan import Plan
from morphora.registration.verdict import Verdict, judge

_MOST_MEASURED = 2**23  # Voxels. Larger images are averaged down to report their similarity.
_IDENTITIES = {ndim: np.eye(ndim + 1).tobytes() for ndim in (2, 3)}


@dataclass(eq=False)
class Registration(Transform):
    """A map from the fixed image's space into the moving image's.

    `warped(x) = moving(x + displacement(x))`. Lengths are pixels in array-axis order, or world
    millimetres (RAS) for images with an affine. Fields are computed when first asked for.

    Attributes
    ----------
    moving, fixed
        The images, as they were given; only their grids if it was saved without them.
    flow, alignment, inverted
        The map between the images' frames: see `FrameMap`. If `inverted`, it runs the other way.
    momenta, control_points
        `(points, d)`. The momenta push moving toward fixed, and leave out the pre-alignment.
    energies
        The lowest energy so far after each evaluation at full resolution, starting with the energy
        of zero momenta.
    stop_reason
        "converged", "evaluation limit", "no further descent" or "weakened to avoid a fold".
    plan
        Every setting that was used.
    inverse_slack
        How far, in voxels, the inverse field followed by this one may miss, so that they also
        cancel in the other order. Points are always carried exactly.

    Examples
    --------
    >>> import morphora as mo
    >>> moving, fixed = mo.read_image("digits/3/01.png"), mo.read_image("digits/3/02.png")
    >>> result = mo.register(moving, fixed)
    >>> result.warped.shape, result.displacement.shape, result.folded
    ((16, 16), (16, 16, 2), False)
    """

    moving: Any = field(repr=False)
    fixed: Any = field(repr=False)
    flow: Array = field(repr=False)
    alignment: Array = field(repr=False)
    momenta: Array = field(repr=False)
    control_points: Array = field(repr=False)
    energies: Array = field(repr=False)
    stop_reason: str
    regularization: float
    plan: Plan = field(repr=False)
    inverted: bool = field(default=False, repr=False)
    inverse_slack: float = field(default=0.095, repr=False)
    _similarities: tuple[float, float] | None = field(default=None, repr=False)
    _verdict: Verdict | None = field(default=None, repr=False)

    @property
    def kernel_width(self) -> float:
        return self.plan.kernel_width

    @property
    def deformation(self) -> str:
        return self.plan.deformation

    @property
    def similarity(self) -> str:
        return self.plan.similarity

    @property
    def ndim(self) -> int:
        return len(self.flow)

    @cached_property
    def grids(self) -> tuple[Grid, Grid]:
        return Grid.of(self.moving), Grid.of(self.fixed)

    @cached_property
    def displacement(self) -> Array:
        """`(*fixed.shape, d)`, the pre-alignment included."""
        flow = self.flow
        is_plain = type(self.fixed) is np.ndarray and self.fixed.shape == flow.shape[1:]
        if self.inverted or not is_plain or self.alignment.tobytes() != _IDENTITIES[len(flow)]:
            moving, fixed = self.grids
            flow = join_slabs(self._map.slabs(moving.frame, minus=fixed.frame), fixed.shape)
        return flow.transpose(*range(1, flow.ndim), 0)

    @cached_property
    def jacobian_determinant(self) -> Array:
        """The volume that each fixed voxel takes up in the moving image, relative to its own."""
        determinants = self._map.local_determinants()
        determinants *= np.float32(np.linalg.det(self.affine))
        return determinants

    @property
    def folded(self) -> bool:
        """Whether the map turns any voxel inside out, which only "small" deformations can."""
        return bool(self._map.local_determinants().min() <= 0)

    @property
    def affine(self) -> Array:
        """The pre-alignment `(d + 1, d + 1)`, from fixed to moving coordinates."""
        alignment = np.linalg.inv(self.alignment) if self.inverted else self.alignment
        return np.asarray(self.grids[0].frame @ alignment @ np.linalg.inv(self.grids[1].frame))

    @cached_property
    def warped(self) -> Array:
        """The moving image on the fixed grid, in its own intensities."""
        return np.asarray(self.apply(self.moving, labels=False))

    @property
    def warped_image(self) -> Image:
        """`warped` with the fixed image's affine, ready for `write_image`."""
        warped: Image = self.apply(as_image(self.moving), labels=False)
        return warped

    @property
    def similarity_before(self) -> float:
        """The value of the similarity measure, such as the mean squared difference."""
        return self._measured()[0]

    @property
    def similarity_after(self) -> float:
        return self._measured()[1]

    @property
    def verdict(self) -> Verdict:
        """Whether the result looks trustworthy, and why not. An inverse has the same verdict."""
        if self._verdict is None:
            moving, fixed = (self.moving, self.fixed)[:: -1 if self.inverted else 1]
            # An atlas's maps have no energies. Its blurred template gives no sound second opinion.
            similarity = self.similarity if len(self.energies) else None
            self._verdict = judge(as_viewed(moving), as_viewed(fixed), self._found, similarity)
        return self._verdict

    def inverse(self) -> "Registration":
        """Return the registration with the images' roles exchanged, by inverting this one's map."""
        if self.plan.flow.can_fold and self._found.local_determinants().min() <= 0:
            raise InputError(
                "This small deformation folds, so it has no inverse. Register with "
                'deformation="stationary", or with a larger regularization.'
            )
        points, momenta = self.control_points.T, self.momenta.T
        if self.plan.flow.gain is None:
            state = np.array([[points, momenta]], np.float32, order="C")
            points, momenta = self.plan.flow.transport(state, self.kernel_width)[0]
        inverse = replace(
            self,
            moving=self.fixed,
            fixed=self.moving,
            momenta=-(self.affine[:-1, :-1] @ momenta).T,
            control_points=map_points(self.affine, points).T,
            inverted=not self.inverted,
            _similarities=None if self._has_images else self._similarities,
        )
        vars(inverse).update(grids=self.grids[::-1], _found=self._found)
        return inverse

    def export_affine(self, path: PathLike) -> None:
        """Write `affine` as ITK and ANTs read it: `.mat`, or text as `.tfm` or `.txt`."""
        moving, fixed = map(itk_files.world_to_itk, self.grids)
        itk_files.write_matrix(moving @ self.affine @ np.linalg.inv(fixed), path)

    def with_images(self, moving: ImageLike, fixed: ImageLike) -> "Registration":
        """Return a copy that holds these images, which must lie on the grids that it registered."""
        images = placed_alike(moving, fixed)
        for role, grid, image in zip(("moving", "fixed"), self.grids, images, strict=True):
            if not grid.is_same(Grid.of(image)):
                raise InputError(
                    f"The {role} image, of shape {image.shape}, lies on another grid; expected "
                    f"the one that was registered, of {grid}."
                )
        return replace(self, moving=images[0], fixed=images[1])

    def reduced(self, size: int) -> "Registration":
        """Return the same map between copies of the images with at most about `size` voxels."""
        moving, fixed = (shrink_image(as_viewed(each), size) for each in (self.moving, self.fixed))
        return replace(self, moving=moving, fixed=fixed)

    def detached(self, images: bool = False) -> "Registration":
        """Return a copy with its verdict and similarities, and with grids in place of images.

        With `images` it holds their pixels instead, so that their files may move.
        """
        given = self.moving, self.fixed
        if images:
            given = tuple(each.load() if is_image(each) else each for each in given)
        moving, fixed = given if images else self.grids
        known: dict[str, Any] = {"_similarities": self._measured(), "_verdict": self.verdict}
        return replace(self, moving=moving, fixed=fixed, **known)

    def describe(self) -> list[str]:
        """Say in sentences how the registration was made, how it went, and what it holds."""
        moving, fixed = self.grids
        held = "both images whole" if self._has_images else "no pixels, only the grids"
        return [
            *self.plan.describe(fixed.unit),
            f"Control points: {len(self.momenta)}. Regularization: {self.regularization:.3g}.",
            *self.verdict.describe(),
            f"It holds {held}: the moving ({moving}) and the fixed ({fixed}).",
        ]

    @property
    def _has_images(self) -> bool:
        return not isinstance(self.moving, Grid)

    @cached_property
    def _found(self) -> FrameMap:
        """The map as it was found, whichever way this registration runs."""
        return FrameMap(self.flow, self.alignment, self.grids[not self.inverted].lattice)

    @cached_property
    def _map(self) -> FrameMap:
        if self.inverted:
            return self._found.inverse_on(self.grids[1].lattice, self.inverse_slack)
        return self._found

    def _measured(self) -> tuple[float, float]:
        if self._similarities is None:
            images = (
                shrink_image(as_viewed(each), _MOST_MEASURED) for each in (self.moving, self.fixed)
            )
            pair = on_one_scale(pairs_of(*([image] for image in images)))
            aligned = replace(pair, alignment=self._map.alignment[None])
            before = self.plan.measure(pair, pair.no_displacement())
            flow = self._map.flow_on(pair.fixed.lattice)
            self._similarities = before, self.plan.measure(aligned, flow[None])
        return self._similarities

    def _forward(self, points: Array) -> Array:
        carry = self._found.backward if self.inverted else self._found.forward
        return map_points(
            self.grids[0].frame, carry(map_points(np.linalg.inv(self.grids[1].frame), points))
        )

    def _slabs(self, grid: Grid, then: Array, minus: Array | None = None) -> Slabs:
        moving, fixed = self.grids
        if grid is not fixed:
            return super()._slabs(grid, then, minus)
        return self._map.slabs(then @ moving.frame, 0.0 if minus is None else minus @ fixed.frame)
