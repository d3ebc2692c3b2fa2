"""Writing shapes in the format that a file's name asks for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets.points import write_points
from morphora.datasets.shapes.tables import long_columns
from morphora.datasets.table import TABLE_SUFFIXES
from morphora.datasets.writing import write_table
from morphora.images.points import Points
from morphora.io.shapes.tps import write_tps
from morphora.io.shapes.write import WRITTEN_MESHES, write_mesh
from morphora.messages.errors import InputError
from morphora.persistence.archive import PathLike
from morphora.shapes.shape import Shape

_MARKUPS = (".json", ".fcsv")


def write_shapes(
    shapes: Shape | Sequence[Shape], path: PathLike, values: Mapping[str, ArrayLike] | None = None
) -> None:
    """Write one shape, or the landmarks of many specimens, in the format that the suffix names.

    A surface goes into `.vtp`, `.vtk`, `.vtu`, `.ply`, `.stl` or `.obj`, and one specimen's
    landmarks into Slicer's `.mrk.json` or `.fcsv`. A `.tps` file or a table holds any number of
    specimens. The table has the columns `id`, `landmark`, `x`, `y` and perhaps `z`.

    Parameters
    ----------
    values
        By name, a number or a vector for each point. Tables and VTK's three formats hold them.

    Examples
    --------
    >>> import morphora as mo
    >>> wing = mo.Shape([[0, 0], [4, 0], [0, 3]])
    >>> mo.write_shapes(wing, "wing.csv", {"effect": [0.1, 0.0, 0.7]})
    """
    listed, path = [shapes] if isinstance(shapes, Shape) else list(shapes), Path(path)
    suffix, count = path.suffix.lower(), sum(len(each.points) for each in listed)
    arrays = {name: np.asarray(own) for name, own in (values or {}).items()}
    arrays = {k: own.astype(np.uint8) if own.dtype == bool else own for k, own in arrays.items()}
    if len({each.ndim for each in listed}) != 1:
        raise InputError(f"{path} needs at least one shape, and all in 2-D or all in 3-D.")
    for name, own in arrays.items():
        if own.shape not in ((count,), (count, listed[0].ndim)) or own.dtype.kind not in "iuf":
            raise InputError(
                f"The values {name!r} have the shape {own.shape}; expected a number or a vector "
                f"for each of {count} points."
            )
    if suffix in TABLE_SUFFIXES:
        write_table(long_columns(listed, arrays), path)
    elif suffix in (*WRITTEN_MESHES, *_MARKUPS) and len(listed) > 1:
        raise InputError(
            f"{path} can hold only one shape, but {len(listed)} were given. Write each shape to "
            "its own file."
        )
    elif suffix in WRITTEN_MESHES:
        write_mesh(listed[0], path, arrays)
    elif suffix not in (".tps", *_MARKUPS):
        known = ", ".join([*WRITTEN_MESHES, ".tps", ".mrk.json", ".fcsv", ".csv"])
        raise InputError(f"Cannot write shapes as {path}; expected a name that ends in {known}.")
    elif arrays or any(each.is_surface for each in listed):
        raise InputError(f"{path} cannot hold a surface, or values at the points. Write a .vtp.")
    elif suffix == ".tps":
        write_tps(listed, path)
    else:
        write_points(Points(listed[0].points, "LPS", listed[0].names), path)
