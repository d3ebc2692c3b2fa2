"""Tables of landmarks: long, with a row for each landmark, or wide, with one for each specimen."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from morphora.datasets import cells
from morphora.datasets.ids import id_columns
from morphora.datasets.points import check_rows, coordinate_columns
from morphora.datasets.table import Table, read_table
from morphora.io.listing import composed
from morphora.io.shapes.text import with_missing_codes
from morphora.messages.errors import InputError
from morphora.messages.wording import some
from morphora.numerics.arrays import Array
from morphora.shapes.shape import MOST_LANDMARKS, Shape, check_count

SPECIMEN_HEADERS = ("id", "specimen", "specimenid", "individual", "name", "file", "image")
_LANDMARK_HEADERS = ("landmark", "lm", "point", "name", "label", "id")
_AXES = "x|y|z|slice|row|column"
# Such as x1, X.1 and x_nasion, or 1.X, lm1x and nasion_x.
_WIDE = (
    re.compile(rf"(?P<axis>{_AXES})(?:[\W_]+|(?=\d))(?P<name>.+)", re.IGNORECASE),
    re.compile(rf"(?P<name>.+?)(?:[\W_]+|(?<=\d))(?P<axis>{_AXES})", re.IGNORECASE),
)
_AXIS_ORDERS = (("x", "y"), ("x", "y", "z"), ("row", "column"), ("slice", "row", "column"))
_FEWEST_LANDMARKS = 3


def read_landmark_table(path: Path) -> list[Shape]:
    expected = [*SPECIMEN_HEADERS, *_LANDMARK_HEADERS, *_AXES.split("|"), "x1", "y1", "1x", "1y"]
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        # R leaves the first header blank, so a wide table's own headers must mark their row.
        words = re.split(r'[,;\t"]', file.readline(2**20).strip())
    expected += [word for word in words if any(each.fullmatch(word) for each in _WIDE)]
    return specimens_of(read_table(path, expected), path)[0]


def holds_landmarks(table: Table) -> bool:
    """Say whether a table has the columns of either form."""
    is_long = any(all(table.find([name]) for name in axes) for axes in _AXIS_ORDERS)
    return is_long or len(_wide_columns(table)) >= _FEWEST_LANDMARKS


def specimens_of(table: Table, path: Path | None) -> tuple[list[Shape], Table]:
    """Return the specimens, and a row for each with the columns that describe it as a whole."""
    check_rows(table)
    wide = _wide_columns(table)
    if len(wide) >= _FEWEST_LANDMARKS:
        key = table.find([*SPECIMEN_HEADERS, "column 1", *id_columns(_without(table, wide))])
        rows, names = [[row] for row in range(len(table.lines))], list(wide)
        points = np.stack([_numbers(table, own) for own in _by_axis(wide)], axis=1)
        others = _without(table, wide)
        _check_filled(table, [own for header, own in table.columns.items() if header not in others])
    else:
        frame, headers = coordinate_columns(table)
        key, rows = _rows_by_specimen(table)
        names, places = _landmark_places(table, key, rows)
        values = _numbers(table, headers)
        if defined := table.find(["defined"]):
            values[table.numbers(defined) == 0] = np.nan
        if frame == "RAS":
            values[:, :2] *= -1
        points = np.full((len(rows), places.max() + 1, len(headers)), np.nan)
        for specimen, own in zip(points, rows, strict=True):
            specimen[places[own]] = values[own]
        others = {k: own for k, own in table.columns.items() if k not in (*headers, defined)}
    named = _names_in(table, key) if key else [""] * len(table.lines)
    ids = [named[own[0]] for own in rows]
    shapes = [
        Shape(own, names=names, specimen=name, source=path)
        for own, name in zip(with_missing_codes(list(points)), ids, strict=True)
    ]
    whole = {
        header: [column[own[0]] for own in rows]
        for header, column in others.items()
        if all(column[row] == column[own[0]] for own in rows for row in own)
    }
    return shapes, replace(table, columns=whole, lines=[table.lines[own[0]] for own in rows])


def long_columns(shapes: list[Shape], values: dict[str, Array]) -> dict[str, list[object]]:
    """Lay out specimens with a row for each point. `values` have a row for each point too."""
    columns: dict[str, list[object]] = {"id": [], "landmark": []}
    for number, shape in enumerate(shapes, 1):
        columns["id"] += [shape.specimen or str(number)] * len(shape.points)
        are_distinct = len(set(shape.names) - {""}) == len(shape.points)
        columns["landmark"] += shape.names if are_distinct else range(1, len(shape.points) + 1)
    arrays = dict(zip("xyz", np.concatenate([each.points for each in shapes]).T, strict=False))
    for name, own in values.items():
        parts = zip((f"{name} d{axis}" for axis in "xyz"), own.T, strict=False)
        arrays |= {name: own} if own.ndim == 1 else dict(parts)
    for name, own in arrays.items():
        columns[name] = [None if value != value else value for value in own.tolist()]
    return columns


def _wide_columns(table: Table) -> dict[str, dict[str, str]]:
    """Return the header of each axis of each landmark, in the spelling that finds the most."""
    spellings = []
    for pattern in _WIDE:
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for header in table.columns:
            if match := pattern.fullmatch(header):
                found[match["name"]][match["axis"].lower()] = header
        # A lone z_score is no landmark, and a lone x7 is half of one.
        spellings.append(
            {
                name: own
                for name, own in found.items()
                if len(own) > 1 or (name[-1].isdigit() and "column" not in own)
            }
        )
    best = max(spellings, key=len)
    return {name: best[name] for name in _in_order(list(best))}


def _check_filled(table: Table, coordinates: list[list[str]]) -> None:
    """Refuse a row of a wide table that is only a remark, and no specimen."""
    for line, *own in zip(table.lines, *coordinates, strict=True):
        if not any(own):
            raise InputError(
                f"Line {line} has no coordinates; expected a specimen in each row. Delete the row."
            )


def _in_order(names: list[str]) -> list[str]:
    """Put numbered landmarks in the order of their numbers."""
    return sorted(names, key=int) if all(map(str.isdecimal, names)) else names


def _names_in(table: Table, header: str) -> list[str]:
    """Read a column of names, whatever their kinds of spaces and accents."""
    return [" ".join(composed(cell).split()) for cell in table.columns[header]]


def _by_axis(wide: dict[str, dict[str, str]]) -> list[list[str]]:
    used = {axis for own in wide.values() for axis in own}
    axes = next((order for order in _AXIS_ORDERS if used <= set(order)), _AXIS_ORDERS[1])
    if partial := [name for name, own in wide.items() if set(own) != set(axes)]:
        raise InputError(
            f"The landmark {some(partial)} lacks a column; expected {', '.join(axes)} for each."
        )
    return [[own[axis] for axis in axes] for own in wide.values()]


def _without(table: Table, wide: dict[str, dict[str, str]]) -> dict[str, list[str]]:
    taken = {header for own in wide.values() for header in own.values()}
    return {header: own for header, own in table.columns.items() if header not in taken}


def _numbers(table: Table, headers: list[str]) -> Array:
    """Read columns of coordinates side by side, with NaN for a blank."""
    lines, columns = [f"line {line}" for line in table.lines], []
    for header in headers:
        own = table.columns[header]
        for line, cell in zip(lines, own, strict=True):
            if cell.lower() not in cells.BLANK_WORDS and not cells.is_number(cell):
                raise InputError(
                    f"The {header} of {line} is {cell!r}; expected a number, or a blank for a "
                    "missing landmark."
                )
        values = cells.numbers(table.columns, header, lines)
        columns.append(np.full(len(own), np.nan) if values is None else values)
    return np.column_stack(columns)


def _rows_by_specimen(table: Table) -> tuple[str | None, list[list[int]]]:
    """Find the column whose values repeat. Without one, the table is a single specimen."""
    names = [*SPECIMEN_HEADERS, "subject", "patient"]
    if not table.find(["landmark", "lm", "point"]):
        # Beside a column that names the specimen, an id that repeats numbers the landmarks.
        names = ["specimen", "specimenid", "individual", *names]
    known = [table.find([name]) for name in names]
    for header in filter(None, [*known, *id_columns(table.columns)]):
        column, rows = _names_in(table, header), defaultdict(list)
        for row, cell in enumerate(column):
            rows[cell].append(row)
        if len(rows) < len(column) and any(rows):
            if "" in rows:
                line = table.lines[rows[""][0]]
                raise InputError(f"Line {line} has no {header}; expected one in every row.")
            return header, list(rows.values())
    return None, [list(range(len(table.lines)))]


def _landmark_places(
    table: Table, key: str | None, rows: list[list[int]]
) -> tuple[list[str], Array]:
    """Return the landmarks' names, and which of them each row is."""
    for name in _LANDMARK_HEADERS:
        if (header := table.find([name])) is None or header == key:
            continue
        if not any(column := _names_in(table, header)):
            continue
        repeating = [own for own in rows if len({column[row] for row in own} - {""}) < len(own)]
        if repeating and name == "landmark":
            raise InputError(
                f"The specimen at line {table.lines[repeating[0][0]]} has a landmark twice, or one "
                "without a name; expected each once, and a column id that names the specimen."
            )
        names = list(dict.fromkeys(column))
        # Labels that no two specimens share, such as Slicer's, say nothing of what corresponds.
        if not repeating and (len(names) < len(column) or len(rows) == 1):
            check_count(len(names), MOST_LANDMARKS, "landmarks")
            first = [column[row] for row in max(rows, key=len)]
            names = _in_order(list(dict.fromkeys([*first, *names])))
            places = {each: place for place, each in enumerate(names)}
            return names, np.array([places[cell] for cell in column])
    if short := [own for own in rows if len(own) != len(rows[0])]:
        raise InputError(
            f"The specimen at line {table.lines[short[0][0]]} has {len(short[0])} rows, and the "
            f"first has {len(rows[0])}; expected as many, or a column landmark that names each."
        )
    order = np.empty(len(table.lines), int)
    order[np.array(rows)] = np.arange(len(rows[0]))
    return [], order
