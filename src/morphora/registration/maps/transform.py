"""What every map from a fixed space into a moving one can do, and chains of such maps."""

from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from morphora.images.handles import as_image, is_image
from morphora.images.image import Image, ImageLike
from morphora.images.points import Points, is_picture
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.registration.maps import itk_files
from morphora.registration.maps.frame_map import Slabs, join_slabs, map_points, slab_rows
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.resampling import looks_like_labels, sample_arrays
from morphora.shapes.shape import Shape, ShapeHandle

_LEAST_OVERLAP = 0.1


class Transform:
    """Carries images from a moving space onto a fixed grid, and points either way.

    It is a `Registration`, what `read_transform` returns, or a chain made with `then`. `Points`
    come back in their own frame. An array of points is world millimetres (RAS), or pixels in
    array-axis order for images without an affine.

    Examples
    --------
    A chain of two registrations carries points through both:

    >>> import numpy as np
    >>> import morphora as mo
    >>> spot = np.exp(-np.square(np.indices((32, 32)) - 16).sum(axis=0) / 30)
    >>> first, second, third = (np.roll(spot, shift, axis=0) for shift in (-2, 0, 2))
    >>> chain = mo.register(first, second).then(mo.register(second, third))
    >>> chain.points_to_fixed([[14, 16]]).round().tolist()
    [[18.0, 16.0]]
    """

    @property
    def ndim(self) -> int:
        raise NotImplementedError

    @property
    def grids(self) -> tuple[Grid | None, Grid | None]:
        """The moving and the fixed grid, where they are known."""
        raise NotImplementedError

    def inverse(self) -> "Transform":
        raise NotImplementedError

    def between(self, moving: Grid | None, fixed: Grid | None) -> "Transform":
        """Return this transform as it acts between these grids, if it has none of its own."""
        return self

    def then(self, other: "Transform") -> "Transform":
        """Return the chain that carries an image by this transform and then by `other`.

        Only the maps are composed, so an image is interpolated once.
        """
        return Chain(self, other)

    @overload
    def points_to_moving(self, points: Points) -> Points: ...
    @overload
    def points_to_moving(self, points: ArrayLike) -> Array: ...
    def points_to_moving(self, points: Points | ArrayLike) -> Points | Array:
        """Return where points `(..., d)` of the fixed image lie in the moving image."""
        if isinstance(points, Points):
            own, moving, fixed = np.full((len(points), self.ndim), np.nan), *self.grids
            placed = points.in_space_of(fixed, self.ndim)[points.is_placed]
            own[points.is_placed] = self.points_to_moving(placed)
            return points.moved_to(own, moving)
        given = np.asarray(points, np.float64)
        if given.shape[-1:] != (self.ndim,) or not np.isfinite(given).all():
            raise InputError(
                f"The points, of shape {given.shape}, cannot be used; expected finite coordinates "
                f"of shape (points, {self.ndim})."
            )
        return self._forward(given.reshape(-1, self.ndim).T).T.reshape(given.shape)

    @overload
    def points_to_fixed(self, points: Points) -> Points: ...
    @overload
    def points_to_fixed(self, points: ArrayLike) -> Array: ...
    def points_to_fixed(self, points: Points | ArrayLike) -> Points | Array:
        """Return where points `(..., d)` of the moving image lie in the fixed image."""
        return self.inverse().points_to_moving(points)

    def covers(self, points: Array) -> Array:
        """Say which points `(count, d)` of the moving space lie within it, as far as is known."""
        moving = self.grids[0]
        return np.ones(len(points), bool) if moving is None else moving.contains(points)

    def apply(
        self, image: Any, labels: bool | None = None, *, onto: ImageLike | None = None
    ) -> Any:
        """Carry an image from the moving space onto the fixed grid, or onto another image's.

        An array lies on the moving grid and gives an array. An `Image` with an affine may lie on
        any grid in that space, and gives an `Image`. A label map takes the nearest voxel, keeps
        its type and is 0 beyond the scan. An image from `read_labels` is always a label map. Any
        other image is taken as one if it holds whole numbers that are few or form patches, unless
        `labels` says what it is. Intensities are also 0 beyond a scan, but a registered picture is
        extended by repeating its edge.

        A `Shape` in LPS millimetres, such as a structure's surface, is carried between two scans.
        """
        if isinstance(image, ShapeHandle):
            return self._carry_shape(image.load())
        if not is_image(image):
            values = np.asarray(image)
            shape = values.shape[: self.ndim] if values.ndim == self.ndim + 1 else values.shape
            positions, target = self._positions(Grid(shape, None), onto)
            if labels is None:
                labels = looks_like_labels(values, self.ndim)
            if not labels and values.dtype.kind != "u":  # An Image would divide those.
                values = Image(values, channel_axis=-1 if values.ndim > self.ndim else None).pixels
            is_empty = self._is_empty_beyond
            return sample_arrays([(values, labels)], positions, target.shape, is_empty)[0]
        loaded = as_image(image)
        positions, target = self._positions(Grid.of(loaded), onto)
        if labels is None:
            labels = loaded.is_label_map or looks_like_labels(
                loaded.pixels, self.ndim, loaded.bit_range
            )
        arrays = loaded.arrays()
        if not labels:
            arrays.pop("exact", None)
        kinds = [(values, labels or name != "pixels") for name, values in arrays.items()]
        sampled = sample_arrays(kinds, positions, target.shape, self._is_empty_beyond)
        carried = dict(zip(arrays, sampled, strict=True))
        return loaded.with_arrays(
            carried,
            affine=target.affine,
            in_millimetres=target.in_millimetres,
            is_label_map=loaded.is_label_map and labels,
            itk_affine=target.itk_affine,
            itk_indices=target.itk_indices,
        )

    def export_displacement(self, path: PathLike) -> None:
        """Write the displacement as ITK and ANTs read it: a NIfTI of vectors in LPS millimetres.

        It is right for the images as ITK reads their files or arrays.
        """
        if not str(path).lower().endswith((".nii", ".nii.gz")):
            raise InputError(
                f"The name {path} has the wrong ending; expected it to end in .nii.gz or .nii."
            )
        fixed = self._target(self.grids[0], None)
        moving = self.grids[0] or fixed
        to_itk = itk_files.world_to_itk(moving), itk_files.world_to_itk(fixed)
        slabs = self.between(moving, fixed)._slabs(fixed, *to_itk)
        itk_files.write_field(join_slabs(slabs, fixed.shape), fixed, path)

    @property
    def _is_empty_beyond(self) -> bool:
        """Whether there is nothing beyond the moving image. A picture's background goes on."""
        return self.grids[0] is None or not is_picture(self.grids[0])

    def _carry_shape(self, shape: Shape) -> Shape:
        if self.ndim != 3 or any(grid and is_picture(grid) for grid in self.grids):
            raise InputError(
                "A shape cannot be transformed, because these images have no scanner coordinates; "
                "expected a transform between volumes with affines. Transform its points with "
                "points_to_fixed instead."
            )
        carried = self.points_to_fixed(Points(shape.points, "LPS"))
        return shape.replaced(points=carried.coordinates, source=None)

    def _forward(self, points: Array) -> Array:
        """Carry points `(d, count)` from the fixed space into the moving one."""
        raise NotImplementedError

    def _default_grid(self, source: Grid | None) -> Grid | None:
        """Return the grid that an image on `source` is carried onto by default."""
        return self.grids[1]

    def _slabs(self, grid: Grid, then: Array, minus: Array | None = None) -> Slabs:
        """Yield `then @ map(x) - minus @ x` at the voxels of a grid in the fixed space."""
        for rows in slab_rows(grid.shape):
            indices = np.indices((rows.stop - rows.start, *grid.shape[1:]), np.float32)
            indices[0] += rows.start
            points = map_points(grid.to_world, indices.reshape(grid.ndim, -1))
            values = map_points(then, self._forward(points))
            if minus is not None:
                values -= map_points(minus, points)
            yield rows, values.astype(np.float32).reshape(indices.shape)

    def _positions(self, source: Grid, onto: ImageLike | None) -> tuple[Slabs, Grid]:
        """Return each voxel of the result as an index into `source`, and the result's grid."""
        moving, fixed = self.grids
        source = _place_grid(source, moving, self.ndim, "moving")
        if onto is None and moving and fixed and fixed.is_same(source) > moving.is_same(source):
            raise InputError(
                "The image lies on the fixed image's grid; expected one in the moving image's "
                "space. To transform it in the other direction, use inverse() or --inverse. If it "
                "does lie in the moving space, name the grid of the result with onto= or "
                "--reference."
            )
        target = self._target(source, onto)
        return self.between(source, target)._slabs(target, np.linalg.inv(source.to_world)), target

    def _target(self, source: Grid | None, onto: ImageLike | None) -> Grid:
        if onto is not None:
            fixed, grid = (
                self.grids[1],
                _place_grid(Grid.of(onto), self.grids[1], self.ndim, "fixed"),
            )
            return fixed if fixed and fixed.is_same(grid) else grid
        if (default := self._default_grid(source)) is None:
            raise InputError(
                "This transform does not say which grid it leads to. Name an image on that grid, "
                "with onto= or --reference."
            )
        return default


@dataclass(frozen=True, eq=False)
class Identity(Transform):
    """Leaves every point where it is, so it shows how two images lie before registration."""

    moving: Grid
    fixed: Grid

    @property
    def ndim(self) -> int:
        return self.fixed.ndim

    @property
    def grids(self) -> tuple[Grid, Grid]:
        return self.moving, self.fixed

    def inverse(self) -> "Identity":
        return Identity(self.fixed, self.moving)

    def _forward(self, points: Array) -> Array:
        return points


@dataclass(frozen=True, eq=False)
class Chain(Transform):
    """Carries an image by `first`, and then by `second`."""

    first: Transform
    second: Transform

    def __post_init__(self) -> None:
        if self.first.ndim != self.second.ndim:
            raise InputError(
                "A 2-D and a 3-D transform cannot be chained; expected both to be 2-D, or both 3-D."
            )
        if (reached := self.first.grids[1]) and (expected := self.second.grids[0]):
            try:
                if (reached.affine is None) != (expected.affine is None):
                    raise InputError("Only one of them has an affine.")
                _place_grid(reached, expected, self.ndim, "moving")
            except InputError as error:
                raise InputError(
                    f"One transform leads to a grid of {reached}, and the next starts elsewhere, "
                    f"from one of {expected}; expected one space. Check their order and directions."
                ) from error

    @property
    def ndim(self) -> int:
        return self.first.ndim

    @property
    def grids(self) -> tuple[Grid | None, Grid | None]:
        return self.first.grids[0], self.second.grids[1]

    def inverse(self) -> "Chain":
        return Chain(self.second.inverse(), self.first.inverse())

    def between(self, moving: Grid | None, fixed: Grid | None) -> "Chain":
        return Chain(self.first.between(moving, None), self.second.between(None, fixed))

    def covers(self, points: Array) -> Array:
        middle = self.first.grids[1] or self.second.grids[0]
        first, second = self.first.between(None, middle), self.second.between(middle, None)
        return np.asarray(first.covers(points) & second.covers(first.points_to_fixed(points)))

    @property
    def _is_empty_beyond(self) -> bool:
        return self.first._is_empty_beyond

    def _forward(self, points: Array) -> Array:
        middle = self.first.grids[1] or self.second.grids[0]
        points = self.second.between(middle, None)._forward(points)
        return self.first.between(None, middle)._forward(points)

    def _default_grid(self, source: Grid | None) -> Grid | None:
        return self.second._default_grid(self.first.grids[1] or source)


def _place_grid(given: Grid, known: Grid | None, ndim: int, role: str) -> Grid:
    """Return an image's grid in the space of a `known` one, and refuse an image from elsewhere."""
    if known is None:
        if given.ndim != ndim:
            raise InputError(
                f"The image has the shape {given.shape}; expected a {ndim}-D image for a {ndim}-D "
                "transform."
            )
        return given
    way_out = "An image of the other space needs inverse(), or --inverse."
    if given.affine is None or known.affine is None or given.ndim != ndim:
        if given.shape != known.shape:
            raise InputError(
                f"The image has the shape {given.shape}; expected the {role} image's grid, "
                f"{known.shape}. {way_out}"
            )
        return known
    if (overlap := given.overlap(known)) < _LEAST_OVERLAP:
        raise InputError(
            f"The image lies elsewhere: according to the affines, only {overlap:.0%} of it "
            f"overlaps the {role} image; expected one in that image's space. {way_out}"
        )
    return given
