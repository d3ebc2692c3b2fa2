"""A set of landmarks, or a surface of triangles."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

MOST_VERTICES = 5_000_000
MOST_FACES = 2 * MOST_VERTICES
# Landmarks are compared in pairs, so their cost grows with the square of their number.
MOST_LANDMARKS = 10_000


class ShapeHandle(ABC):
    """A shape, or a small picklable stand-in that reads one each time it is needed."""

    __slots__ = ()

    @abstractmethod
    def load(self) -> "Shape": ...

    @property
    def path(self) -> Path | None:
        """The file that messages name."""
        return None

    def files(self) -> list[Path]:
        """List what the shape is read from."""
        return [] if self.path is None else [self.path]


class Shape(ShapeHandle):
    """Landmarks, or with `faces` a surface. `np.asarray(shape)` gives the points.

    Landmarks correspond between specimens by their order. The vertices of surfaces need not
    correspond, and a surface may be open, in pieces, or have its triangles oriented either way.

    Parameters
    ----------
    points
        `(count, 2)` or `(count, 3)`, in any one unit of length. A landmark that is missing is NaN.
    faces
        `(count, 3)`: the corners of each triangle, as rows of `points` that count from 0.
    names
        A name for each landmark, or none at all.
    specimen
        The name of the specimen, such as the ID in a TPS file.
    picture
        The name of the picture on which the landmarks were placed, if the file states it.
    source
        The file that it was read from.

    Examples
    --------
    >>> import morphora as mo
    >>> mo.Shape([[0, 0], [4, 0], [0, 3]])
    Shape(3 landmarks in 2-D)
    >>> mo.Shape([[0, 0, 0], [4, 0, 0], [0, 3, 0]], [[0, 1, 2]]).areas
    array([6.])
    """

    def __init__(
        self,
        points: ArrayLike,
        faces: ArrayLike | None = None,
        *,
        names: Sequence[str] = (),
        specimen: str = "",
        picture: str = "",
        source: Path | None = None,
    ) -> None:
        self.points = _checked_points(points, is_surface=faces is not None)
        self.faces = None if faces is None else _checked_faces(faces, len(self.points))
        self.names = tuple(map(str, names))
        self.specimen = str(specimen)
        self.picture = str(picture)
        self.source = source
        if len(self.names) not in (0, len(self.points)):
            raise InputError(
                f"There are {len(self.names)} names for {len(self.points)} points; expected one "
                "name for each point."
            )

    def load(self) -> "Shape":
        return self

    @property
    def path(self) -> Path | None:
        return self.source

    @property
    def label(self) -> str:
        """What a message calls it, at the start of a sentence."""
        name = f"The specimen {self.specimen}" if self.specimen else "A specimen"
        return name + (f" of {self.source}" if self.source else "")

    @property
    def ndim(self) -> int:
        return int(self.points.shape[1])

    @property
    def is_surface(self) -> bool:
        return self.faces is not None

    @property
    def is_placed(self) -> Array:
        """`(points,)`: False for each landmark that is missing."""
        return np.asarray(~np.isnan(self.points[:, 0]))

    @property
    def areas(self) -> Array:
        """`(faces,)`: the area of each triangle of a surface."""
        if self.faces is None:
            raise InputError(
                "This shape consists of landmarks; expected a surface, which has faces."
            )
        first, second, third = (self.points[corner] for corner in self.faces.T)
        return np.asarray(np.linalg.norm(np.cross(second - first, third - first), axis=1) / 2)

    def replaced(self, **changes: Any) -> "Shape":
        """Return the shape with other values for some arguments, such as `points`."""
        return Shape(**(vars(self) | changes))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.points, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        if self.faces is None:
            return f"Shape({len(self.points)} landmarks in {self.ndim}-D)"
        return f"Shape({len(self.points)} vertices, {len(self.faces)} triangles)"


def check_count(count: int, most: int, things: str) -> None:
    """Refuse more vertices, faces or landmarks than the limit."""
    if count > most:
        raise InputError(
            f"The shape has {count:,} {things}; the limit is {most:,}. Reduce it first, for "
            "example with Decimate in Slicer's Surface Toolbox."
        )


def _checked_points(given: ArrayLike, is_surface: bool) -> Array:
    try:
        points = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"The points were given as {type(given).__name__}; expected rows of two or three "
            "numbers. To read a file, use read_shapes(path)."
        ) from None
    if points.shape[1:] not in ([(3,)] if is_surface else [(2,), (3,)]) or not len(points):
        raise InputError(
            f"The array of points has the shape {points.shape}; expected one row for each point, "
            "with two or three coordinates for landmarks, and three for a surface."
        )
    if is_surface:
        check_count(len(points), MOST_VERTICES, "vertices")
    else:
        check_count(len(points), MOST_LANDMARKS, "points without faces")
    if np.isinf(points).any() or (is_surface and np.isnan(points).any()):
        raise InputError(
            "Some points are not finite; expected numbers. Only a missing landmark may be NaN."
        )
    return np.where(np.isnan(points).any(axis=1, keepdims=True), np.nan, points)


def _checked_faces(given: ArrayLike, count: int) -> Array:
    faces = np.asarray(given)
    if faces.shape[1:] != (3,) or not len(faces) or faces.dtype.kind not in "iuf":
        raise InputError(
            f"The array of faces has the shape {faces.shape}; expected three corners for each "
            "triangle. For landmarks, give no faces."
        )
    check_count(len(faces), MOST_FACES, "triangles")
    is_whole = faces.dtype.kind != "f" or np.array_equal(faces, np.floor(faces))
    if not is_whole or faces.min() < 0 or faces.max() >= count:
        raise InputError(
            f"The faces have corners numbered from {faces.min()} to {faces.max()}; expected whole "
            f"numbers from 0 to {count - 1}. Corners are counted from 0, not from 1 as in R."
        )
    return faces.astype(np.int64)
