"""Reading shapes from a file of any format, at once or when they are needed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from morphora.datasets.shapes.tables import read_landmark_table
from morphora.datasets.table import TABLE_SUFFIXES
from morphora.io.formats.stored import naming_failures
from morphora.io.points import slicer
from morphora.io.shapes import meshes
from morphora.io.shapes.morphologika import read_morphologika
from morphora.io.shapes.suffixes import MESH_SUFFIXES
from morphora.io.shapes.tps import read_tps
from morphora.messages.errors import InputError
from morphora.persistence.archive import PathLike
from morphora.shapes.shape import Shape, ShapeHandle


def read_shapes(path: PathLike) -> list[Shape]:
    """Read every specimen of a file of landmarks, or the one surface of a mesh file.

    Meshes are PLY, STL, OBJ, OFF, VTK, VTP or VTU, and need the extra `morphora[mesh]`. Landmarks
    are TPS, Morphologika's `.txt`, Slicer's `.mrk.json` or `.fcsv`, or a table in long or wide
    form. A missing landmark is NaN. Points that a file states to be RAS are turned into LPS.

    Examples
    --------
    >>> import morphora as mo
    >>> mo.write_shapes([mo.Shape([[0, 0], [4, 0], [0, 3]], specimen="a")], "wings.tps")
    >>> mo.read_shapes("wings.tps")
    [Shape(3 landmarks in 2-D)]
    """
    path = Path(path)
    with naming_failures(path):
        path.stat()
        if (read := _READERS.get(path.suffix.lower())) is None:
            raise InputError(
                "This is not a known file of shapes; expected a name that ends in one of "
                f"{', '.join(_READERS)}."
            )
        return read(path)


@dataclass(frozen=True)
class ShapeFile(ShapeHandle):
    """The only specimen of a file, which is read each time it is needed."""

    file: Path

    def load(self) -> Shape:
        first, *others = read_shapes(self.file)
        if others:
            raise InputError(
                f"{self.file} holds {len(others) + 1} specimens; expected one. To join them to "
                "the rows of a table, give the file with --shapes (shapes=...)."
            )
        return first

    @property
    def path(self) -> Path:
        return self.file


@dataclass(frozen=True)
class Specimen(ShapeHandle):
    """One of the specimens of a file that has been read, with its place there, from 0."""

    shape: Shape
    place: int

    def load(self) -> Shape:
        return self.shape

    @property
    def path(self) -> Path | None:
        return self.shape.source


def specimens_in(path: Path) -> list[Specimen]:
    return [Specimen(shape, place) for place, shape in enumerate(read_shapes(path))]


def _read_markups(path: Path) -> list[Shape]:
    read = slicer.read_fiducials if path.suffix.lower() == ".fcsv" else slicer.read_markups
    points, name = read(path).points.to("LPS"), path.stem.removesuffix(".mrk")
    return [Shape(points.coordinates, names=points.names, specimen=name, source=path)]


_READERS: dict[str, Callable[[Path], list[Shape]]] = {
    **dict.fromkeys(MESH_SUFFIXES, meshes.read_mesh),
    ".tps": read_tps,
    ".txt": read_morphologika,
    **dict.fromkeys((".json", ".fcsv"), _read_markups),
    **dict.fromkeys(TABLE_SUFFIXES, read_landmark_table),
}
