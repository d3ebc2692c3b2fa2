"""Read and write points in any format. Tables are read here, and other formats in `io.points`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from morphora.datasets.table import TABLE_SUFFIXES, Table, plain, read_table
from morphora.datasets.writing import write_table
from morphora.images.points import Frame, Placed, Points
from morphora.io.formats.stored import naming_failures
from morphora.io.points import elastix, slicer
from morphora.io.points.file import PointFile
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.persistence.archive import PathLike

# The columns of each frame. Slicer exports those named by their directions.
_COLUMNS: dict[Frame, tuple[str, str, str]] = {
    "xyz": ("x", "y", "z"),
    "pixels": ("slice", "row", "column"),
    "LPS": ("l", "p", "s"),
    "RAS": ("r", "a", "s"),
}
_NAMES = ("name", "label", "landmark", "id")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")


@dataclass(frozen=True)
class _Format:
    """`frame` is the one in which it is written, if it cannot take the points' own."""

    suffixes: tuple[str, ...]
    read: Callable[[Path], PointFile]
    write: Callable[[Points, Path], None]
    frame: Frame | None = "LPS"


def read_points(path: PathLike, frame: Frame | None = None) -> Points:
    """Read a table of points, Slicer's `.mrk.json` or `.fcsv`, or elastix's `.txt`.

    A table's columns give its frame: `x`, `y`, `z` are "xyz"; `slice`, `row`, `column` are
    "pixels"; `l`, `p`, `s` are "LPS"; and `r`, `a`, `s` are "RAS". With a column `t` of zeros,
    `x`, `y`, `z` are "LPS", as ANTs has them. Give `frame` if the columns `x`, `y`, `z` are in
    another frame.

    Examples
    --------
    >>> import morphora as mo
    >>> mo.write_table({"x": [5], "y": [3]}, "points.csv")
    >>> mo.read_points("points.csv").to("pixels", mo.read_image("new/01.png")).coordinates
    array([[3., 5.]])
    """
    return open_points(Path(path), frame).points


def write_points(points: Points, path: PathLike, image: Placed | None = None) -> None:
    """Write points in the format that the suffix names.

    Slicer's and elastix's formats hold LPS, so points of a picture or in pixels need their `image`.
    A table keeps the frame, and LPS points get the columns that ANTs reads.

    Examples
    --------
    >>> import morphora as mo
    >>> mo.write_points(mo.Points([[10, 20, 30]], "RAS", ["nasion"]), "points.mrk.json")
    >>> mo.read_points("points.mrk.json").names
    ('nasion',)
    """
    chosen = _format_of(Path(path))
    frame = chosen.frame or ("pixels" if points.frame == "ITK index" else points.frame)
    chosen.write(points if frame == points.frame else points.to(frame, image), Path(path))


def open_points(path: Path, frame: Frame | None = None) -> PointFile:
    """Read points as `read_points` does, with the way to write their file again."""
    with naming_failures(path):
        chosen = _format_of(path)
        return _read_table(path, frame) if chosen is _TABLE else chosen.read(path)


def write_moved(
    source: Path, file: PointFile, points: Points, path: Path, image: Placed | None
) -> None:
    """Write a file's points at new places. In the same format, all else in the file is kept."""
    if _format_of(source) is _format_of(path):
        file.rewrite(points, path)
    else:
        write_points(points, path, image)


def holds_points(path: Path) -> bool:
    return any(path.suffix.lower() in each.suffixes for each in _FORMATS)


def _read_table(path: Path, stated: Frame | None = None) -> PointFile:
    table = read_table(path, [name for names in _COLUMNS.values() for name in names])
    frame, headers = coordinate_columns(table)
    check_rows(table)
    values, notes = np.column_stack([table.numbers(header) for header in headers]), []
    if defined := table.find(["defined"]):
        values[table.numbers(defined) == 0] = np.nan
    if frame == "xyz" and stated:
        frame = stated
    elif frame == "xyz" and _is_of_ants(table):
        frame, how = "LPS", "so its points are taken as LPS. If they are RAS, give --frame RAS."
        notes = [Note(f"{path} has the columns that ANTs uses, {how}")]
    names = table.columns[header] if (header := table.find(_NAMES)) else []
    points = Points(values, frame, tuple(names))
    return PointFile(points, partial(_rewrite_table, table, headers), (*table.notes, *notes))


def coordinate_columns(table: Table) -> tuple[Frame, list[str]]:
    """Return the frame of which most columns are there, and the headers of its two or three."""
    frame = max(_COLUMNS, key=lambda each: sum(bool(table.find([name])) for name in _COLUMNS[each]))
    third = _COLUMNS[frame][0 if frame == "pixels" else 2]
    return frame, [table.require(n) for n in _COLUMNS[frame] if n != third or table.find([third])]


def check_rows(table: Table) -> None:
    for line, *cells in zip(table.lines, *table.columns.values(), strict=True):
        if word := next((cell for cell in cells if plain(cell) in _SUMMARIES), None):
            raise InputError(
                f"Line {line} is named {word!r}; expected a point in each row. Delete the row, or "
                "rename it if it is a point."
            )


def _is_of_ants(table: Table) -> bool:
    time = table.find(["t"])
    return time is not None and all(c and not c.strip("-0.,") for c in table.columns[time])


def _rewrite_table(table: Table, headers: list[str], points: Points, path: Path) -> None:
    columns = dict(table.columns)
    for header, values in zip(headers, points.coordinates.T.tolist(), strict=True):
        moved = zip(values, columns[header], points.is_placed, strict=True)
        columns[header] = [new if is_placed else old for new, old, is_placed in moved]
    write_table(columns, path)


def _write_table(points: Points, path: Path) -> None:
    count, ndim = points.coordinates.shape
    values = np.nan_to_num(points.coordinates).T.tolist()
    if points.frame == "LPS":
        columns = {"z": [0] * count, "t": [0] * count} | dict(zip("xyz", values, strict=False))
        columns = {name: columns[name] for name in "xyzt"}
    else:
        names: tuple[str, ...] = _COLUMNS[points.frame]
        names = names[-ndim:] if points.frame == "pixels" else names[:ndim]
        columns = dict(zip(names, values, strict=True))
    if points.names:
        columns["name"] = list(points.names)
    if not points.is_placed.all():
        columns["defined"] = points.is_placed.astype(int).tolist()
    write_table(columns, path)


def _format_of(path: Path) -> _Format:
    for each in _FORMATS:
        if path.suffix.lower() in each.suffixes:
            return each
    raise InputError(
        f"Points cannot be written to {path}; expected the name of a table such as .csv, Slicer's "
        ".mrk.json or .fcsv, or elastix's .txt."
    )


_TABLE = _Format(TABLE_SUFFIXES, _read_table, _write_table, None)
_FORMATS = (
    _TABLE,
    _Format((".json",), slicer.read_markups, slicer.write_markups),
    _Format((".fcsv",), slicer.read_fiducials, slicer.write_fiducials),
    _Format((".txt", ".pts"), elastix.read_elastix, elastix.write_elastix),
)
