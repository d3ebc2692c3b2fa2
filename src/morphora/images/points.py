"""Points that know their frame, and the frames in which other programs see an image."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self, get_args

import numpy as np
from numpy.typing import DTypeLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Frame = Literal["pixels", "RAS", "LPS", "xyz", "ITK index"]
FRAMES: tuple[Frame, ...] = get_args(Frame)

_SAME_SLICE = 1e-3


class Placed(Protocol):
    """An `Image`, or its grid."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def affine(self) -> Array | None: ...
    @property
    def itk_affine(self) -> Array | str | None: ...
    @property
    def itk_indices(self) -> Array | str | None: ...


@dataclass(frozen=True, eq=False)
class Points:
    """Some points, and the frame in which they are given. `np.asarray` gives the coordinates.

    Attributes
    ----------
    coordinates
        `(count, 2)` or `(count, 3)`. A point that has not been placed is NaN.
    frame
        "pixels" are array indices. "RAS" are the world millimetres of an image's affine. "LPS" are
        the millimetres of ITK, ANTs, elastix and Slicer's files. "xyz" is what a viewer shows: RAS
        in a scan, and in a picture x to the right and y down, in its own unit. "ITK index" counts
        voxels as ITK does, which in a picture, a stack or a DICOM series starts with the column.
    names
        A name for each point, or none at all.

    Examples
    --------
    >>> import morphora as mo
    >>> mo.Points([[10, 20, 30]], "LPS").to("RAS").coordinates
    array([[-10., -20.,  30.]])
    """

    coordinates: Array
    frame: Frame
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        values = np.array(self.coordinates, np.float64)
        vars(self).update(coordinates=values, names=tuple(map(str, self.names)))
        if self.frame not in FRAMES:
            raise InputError(
                f"frame={self.frame!r} is unknown; expected one of {', '.join(FRAMES)}."
            )
        if values.shape[1:] not in ((2,), (3,)) or np.isinf(values).any():
            raise InputError(
                f"The points, of shape {values.shape}, cannot be used; expected two or three "
                "finite coordinates for each point."
            )
        if len(self.names) not in (0, len(values)):
            raise InputError(
                f"There are {len(self.names)} names for {len(values)} points; expected one name "
                "for each point."
            )

    @property
    def is_placed(self) -> Array:
        return np.asarray(~np.isnan(self.coordinates).any(axis=1))

    def to(self, frame: Frame, image: Placed | None = None) -> Self:
        """Return the same points in another frame. Only RAS and LPS convert without the `image`."""
        ndim = self.coordinates.shape[1] if image is None else len(image.shape)
        matrix = np.linalg.inv(frame_to_own(frame, image, ndim))
        return replace(
            self, coordinates=_mapped(matrix, self.in_space_of(image, ndim)), frame=frame
        )

    def in_space_of(self, image: Placed | None, ndim: int) -> Array:
        """Return coordinates as transforms take them: RAS, or pixels if there is no affine."""
        values = self.coordinates[self.is_placed]
        if values.shape[1] < ndim:
            raise InputError("The points have two coordinates; expected three for a volume.")
        if len(values) and np.ptp(values[:, self._spare(ndim)], axis=0).sum() > _SAME_SLICE:
            raise InputError(
                "The points lie in several slices; expected one slice for a 2-D image."
            )
        return _mapped(
            frame_to_own(self.frame, image, ndim), self.coordinates[:, ~self._spare(ndim)]
        )

    def moved_to(self, own: Array, image: Placed | None) -> Self:
        """Undo `in_space_of` for other coordinates of the same points, in another image."""
        ndim, values = own.shape[1], self.coordinates.copy()
        matrix = np.linalg.inv(frame_to_own(self.frame, image, ndim))
        values[:, ~self._spare(ndim)] = _mapped(matrix, own)
        return replace(self, coordinates=values)

    def _spare(self, ndim: int) -> Array:
        """Mark the third coordinate, which some formats have for a 2-D image too."""
        axes = np.arange(self.coordinates.shape[1])
        return np.asarray((axes[::-1] if self.frame == "pixels" else axes) >= ndim)

    def __len__(self) -> int:
        return len(self.coordinates)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.coordinates, dtype=dtype, copy=copy)


def flip(ndim: int) -> Array:
    """Return the matrix that turns RAS into LPS, and back."""
    return np.diag([-1.0, -1.0] + [1.0] * (ndim - 1))


def is_picture(image: Placed) -> bool:
    """Whether an image has no place in a scanner, although it may have a pixel size."""
    affine, seen = image.affine, image.itk_affine
    if affine is None or seen is None:
        return affine is None
    is_spacing = np.array_equal(affine, np.diag(np.abs(affine.diagonal())))
    return bool(is_spacing and (isinstance(seen, str) or abs(seen[0, 0]) <= abs(seen[0, -2])))


def frame_to_own(frame: Frame, image: Placed | None, ndim: int) -> Array:
    """Return the matrix from a frame to an image's own coordinates. Without one they are RAS."""
    identity = np.eye(ndim + 1)
    if image is None:
        if frame in ("pixels", "ITK index"):
            raise InputError(
                "The points are pixel indices, but there is no image grid to convert them to "
                "millimetres. Name the image, with --reference if the transform is ITK's."
            )
        return flip(ndim) if frame == "LPS" else identity
    to_world = identity if image.affine is None else image.affine
    # A picture's x is its last array axis.
    axes = identity[[*range(ndim)[::-1], -1]] if is_picture(image) else identity
    if frame == "pixels":
        return to_world
    if frame == "ITK index":
        if isinstance(counted := image.itk_indices, str):
            raise InputError(
                f"ITK's indices cannot be placed in this image: {counted}. Give the points in "
                'millimetres, as in a list that starts with "point", or in a table of pixels.'
            )
        return np.asarray(to_world @ (axes if counted is None else np.linalg.inv(counted)))
    if frame == "xyz":
        return axes
    if not is_picture(image):
        from_lps = flip(ndim)
    elif isinstance(image.itk_affine, str):
        raise InputError(
            f"Points in {frame} millimetres cannot be placed in this picture: {image.itk_affine}. "
            "Give them in a table with the columns row and column."
        )
    else:
        from_lps = axes
    if isinstance(image.itk_affine, np.ndarray) and (frame == "LPS" or is_picture(image)):
        from_lps = to_world @ np.linalg.inv(image.itk_affine)
    return np.asarray(from_lps if frame == "LPS" else from_lps @ flip(ndim))


def _mapped(matrix: Array, points: Array) -> Array:
    return np.asarray(points @ matrix[:-1, :-1].T + matrix[:-1, -1] + 0.0)
