"""What a registration found, and how to apply it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.channels import as_viewed
from morphora.images.image import Image, as_image, is_image
from morphora.io.write import write_image
from morphora.numerics.arrays import Array
from morphora.registration.intake import on_one_scale, pairs_of
from morphora.registration.maps.frame_map import FrameMap, mapped
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.resampling import linear, nearest
from morphora.registration.plan import Plan
from morphora.runtime.archive import PathLike
from morphora.runtime.errors import InputError


@dataclass(eq=False)
class Registration:
    """A map from the fixed image's space into the moving image's.

    `warped(x) = moving(x + displacement(x))`. Lengths are pixels in array-axis order, or world
    millimetres (RAS) for images with an affine. Fields are computed when first asked for.

    Attributes
    ----------
    moving, fixed
        The images, as they were given.
    flow, alignment, inverted
        The map between the images' frames: see `FrameMap`. If `inverted`, it runs the other way.
    momenta, control_points
        `(points, d)`. The momenta push moving toward fixed, and leave out the pre-alignment.
    energies
        The least energy after each evaluation at full resolution, from that of zero momenta.
    stop_reason
        "converged", "evaluation limit", "no further descent" or "weakened to avoid a fold".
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

    @property
    def kernel_width(self) -> float:
        return self.plan.kernel_width

    @property
    def deformation(self) -> str:
        return self.plan.deformation

    @property
    def similarity(self) -> str:
        return self.plan.similarity

    @cached_property
    def displacement(self) -> Array:
        """`(*fixed.shape, d)`, the pre-alignment included."""
        flow = self.flow
        is_plain = type(self.fixed) is np.ndarray and self.fixed.shape == flow.shape[1:]
        if self.inverted or not is_plain or self.alignment.tobytes() != _IDENTITIES[len(flow)]:
            flow = self._map.field(self.moving_grid.frame, minus=self.fixed_grid.frame)
        return flow.transpose(*range(1, flow.ndim), 0)

    @cached_property
    def jacobian_determinant(self) -> Array:
        """The volume that each fixed voxel takes up in the moving image, relative to its own."""
        return np.asarray(self._map.local_determinants() * np.float32(np.linalg.det(self.affine)))

    @property
    def folded(self) -> bool:
        """Whether the map turns any voxel inside out, as only a small deformation can."""
        return bool(self.jacobian_determinant.min() <= 0)

    @property
    def affine(self) -> Array:
        """The pre-alignment `(d + 1, d + 1)`, from fixed to moving coordinates."""
        alignment = np.linalg.inv(self.alignment) if self.inverted else self.alignment
        return np.asarray(self.moving_grid.frame @ alignment @ np.linalg.inv(self.fixed_grid.frame))

    @cached_property
    def warped(self) -> Array:
        """The moving image on the fixed grid, in its own intensities."""
        return np.asarray(self.apply(self.moving))

    @property
    def warped_image(self) -> Image:
        """`warped` with the fixed image's affine, ready for `write_image`."""
        return self._apply_to(as_image(self.moving), labels=False)

    @property
    def similarity_before(self) -> float:
        """Mean squared difference, mean local correlation, or mutual information in nats."""
        return self._similarities[0]

    @property
    def similarity_after(self) -> float:
        return self._similarities[1]

    def apply(self, image: Any, labels: bool = False) -> Any:
        """Carry an image from the moving space onto the fixed grid.

        An array lies on the moving grid and gives an array. An `Image` with an affine may lie on
        any grid, and gives an `Image`. `labels` takes the nearest voxel and keeps the type.
        """
        if is_image(image):
            return self._apply_to(image.load(), labels)
        given, ndim = np.asarray(image), self.moving_grid.ndim
        self._check_shape(given.shape[:ndim] if given.ndim <= ndim + 1 else given.shape)
        positions = self._map.field(np.diag([*np.reciprocal(self.moving_grid.lattice.spacing), 1]))
        if labels:
            return nearest(given, positions)
        channel_axis = -1 if given.ndim > ndim else None
        own_scale = given.astype(np.float32) if given.dtype.kind == "u" else given
        return linear(Image(own_scale, channel_axis=channel_axis), positions)

    def points_to_moving(self, points: ArrayLike) -> Array:
        """Return where points `(..., d)` of the fixed image lie in the moving image."""
        given = np.asarray(points, np.float64)
        if given.shape[-1:] != (len(self.flow),) or not np.isfinite(given).all():
            raise InputError(
                f"Points of shape {given.shape} arrived; expected finite coordinates of shape "
                f"(points, {len(self.flow)})."
            )
        in_frame = mapped(np.linalg.inv(self.fixed_grid.frame), given.reshape(-1, len(self.flow)).T)
        moved = self._found.backward(in_frame) if self.inverted else self._found.forward(in_frame)
        return mapped(self.moving_grid.frame, moved).T.reshape(given.shape)

    def points_to_fixed(self, points: ArrayLike) -> Array:
        """Return where points `(..., d)` of the moving image lie in the fixed image."""
        return self.inverse().points_to_moving(points)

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
        return replace(
            self,
            moving=self.fixed,
            fixed=self.moving,
            momenta=-(self.affine[:-1, :-1] @ momenta).T,
            control_points=mapped(self.affine, points).T,
            inverted=not self.inverted,
        )

    def export_displacement(self, path: PathLike) -> None:
        """Write the displacement as ITK and ANTs read it: a NIfTI of vectors in LPS millimetres.

        Without an affine, the grid is the one that ITK gives the same array or picture file.
        """
        if not str(path).lower().endswith((".nii", ".nii.gz")):
            raise InputError(f"The name {path} arrived; expected it to end in .nii.gz or .nii.")
        ndim, vectors, affine = self.fixed_grid.ndim, self.displacement, self.fixed_grid.affine
        to_lps = np.array([-1, -1, 1][:ndim], np.float32)
        if affine is None:
            vectors = vectors.transpose(*range(ndim)[::-1], ndim)[..., ::-1]
            affine = np.diag([*to_lps, 1.0])
        else:
            vectors = vectors * to_lps
        write_image(Image(vectors, affine, channel_axis=-1), path)

    def describe(self) -> list[str]:
        """Say in sentences how the registration was made, and what a saved file holds."""
        moving, fixed = self.moving_grid, self.fixed_grid
        unit = "pixels" if self.fixed_grid.affine is None else "mm"
        return [
            f"A {self.deformation} deformation through {len(self.control_points)} control points, "
            f"with a kernel {self.kernel_width:.3g} {unit} wide.",
            f"Similarity: {self.similarity}. Regularization: {self.regularization:.3g}.",
            f"It holds both images whole: the moving ({moving}) and the fixed ({fixed}).",
        ]

    @cached_property
    def fixed_grid(self) -> Grid:
        return Grid.of(self.fixed)

    @cached_property
    def moving_grid(self) -> Grid:
        return Grid.of(self.moving)

    @cached_property
    def _found(self) -> FrameMap:
        """The map as it was found, whichever way this registration runs."""
        lattice = self.moving_grid.lattice if self.inverted else self.fixed_grid.lattice
        return FrameMap(self.flow, self.alignment, lattice)

    @cached_property
    def _map(self) -> FrameMap:
        return self._found.inverse_on(self.fixed_grid.lattice) if self.inverted else self._found

    @cached_property
    def _similarities(self) -> tuple[float, float]:
        pair = on_one_scale(pairs_of([as_viewed(self.moving)], [as_viewed(self.fixed)]))
        aligned = replace(pair, alignment=self._map.alignment[None])
        before = self.plan.measure(pair, pair.no_displacement())
        return before, self.plan.measure(aligned, self._map.dense_flow[None])

    def _apply_to(self, image: Image, labels: bool) -> Image:
        grid = Grid.of(image)
        if grid.affine is None or self.moving_grid.affine is None or grid.ndim != len(self.flow):
            self._check_shape(grid.shape)
            grid = self.moving_grid
        if labels and np.abs(image.pixels).max() > 2**24:
            raise InputError(
                f"Labels up to {np.abs(image.pixels).max():.4g} arrived; an Image is float32, and "
                "holds whole numbers exactly only up to 2²⁴. Number the labels from zero, or give "
                "apply() an integer array."
            )
        to_world = np.eye(grid.ndim + 1) if grid.affine is None else grid.affine
        positions = self._map.field(np.linalg.inv(to_world) @ self.moving_grid.frame)
        return Image(
            nearest(image.pixels, positions) if labels else linear(image, positions),
            self.fixed_grid.affine,
            channel_axis=image.channel_axis,
            mask=None if image.mask is None else nearest(image.mask, positions),
            bit_range=image.bit_range,
        )

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.moving_grid.shape:
            raise InputError(
                f"An image of shape {shape} arrived; expected the moving image's grid, "
                f"{self.moving_grid.shape}. Use inverse() for an image on the fixed grid."
            )


_IDENTITIES = {ndim: np.eye(ndim + 1).tobytes() for ndim in (2, 3)}
