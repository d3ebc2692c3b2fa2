"""3D Slicer's markups: `.mrk.json`, and the older `.fcsv`. Both state their frame."""

import copy
import csv
import io
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.points import Frame, Points
from morphora.io.formats.geometry import millimetres
from morphora.io.points.file import PointFile, write_text
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# Slicer takes the version of the format from this address, and does not fetch it.
_SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
# Before version 4.11 the frame was a number.
_FRAMES: dict[str, Frame] = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}
# These have a centre, axes and a size, which carrying their control points would not move.
_NOT_POINTS = ("ROI", "Plane")


def read_markups(path: Path) -> PointFile:
    """Read the control points of every markup in a `.mrk.json` file."""
    document = json.loads(path.read_text(encoding="utf-8-sig"))
    if not isinstance(document, dict) or "markups" not in document:
        raise InputError("The JSON file has no markups; expected a .mrk.json file of 3D Slicer.")
    markups, positions, names = document["markups"], [], []
    for markup in markups:
        if markup.get("type") in _NOT_POINTS:
            raise InputError(
                f"A markup of type {markup['type']} is not supported; expected points, lines or "
                "curves."
            )
        for point in markup.get("controlPoints", []):
            is_placed = point.get("positionStatus", "defined") == "defined" and "position" in point
            positions.append(
                np.multiply(point["position"] if is_placed else [np.nan] * 3, _unit(markup))
            )
            names.append(point.get("label", ""))
    frames = {_frame(markup.get("coordinateSystem", "LPS")) for markup in markups}
    if not positions or len(frames) > 1:
        raise InputError(
            f"The markups have {len(positions)} points in {len(frames)} coordinate systems; "
            "expected at least one point, and all points in one system."
        )
    points = Points(np.array(positions), frames.pop(), tuple(names))
    return PointFile(points, partial(_rewrite_markups, document))


def write_markups(points: Points, path: Path) -> None:
    """Write LPS points as a list of points."""
    listed = [{"label": name} for name in _names(points)]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": listed}
    _rewrite_markups({"@schema": _SCHEMA, "markups": [markup]}, points, path)


def read_fiducials(path: Path) -> PointFile:
    """Read a `.fcsv` file. One that states no frame is RAS, as it is in Slicer."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    # A spreadsheet pads every line with commas, also those of the header.
    header = [line.rstrip(", ") for line in lines if line.startswith("#")]
    stated = {
        key.strip("# ").lower(): value.strip()
        for key, _, value in (line.partition("=") for line in header)
    }
    rows = list(csv.reader(line for line in lines if line.strip(", ") and line[0] != "#"))
    columns = [name.strip() for name in stated.get("columns", _COLUMNS).split(",")]
    if not rows or not {"x", "y", "z"} <= set(columns):
        raise InputError("The .fcsv file has no points; expected the columns x, y and z.")
    places = [columns.index(axis) for axis in "xyz"]
    positions = [_position(row, places) for row in rows]
    names = [dict(zip(columns, row, strict=False)).get("label", "") for row in rows]
    points = Points(
        np.array(positions), _frame(stated.get("coordinatesystem", "RAS")), tuple(names)
    )
    return PointFile(points, partial(_rewrite_fiducials, header, rows, places))


def write_fiducials(points: Points, path: Path) -> None:
    """Write LPS points as a `.fcsv` file."""
    if not points.is_placed.all():
        raise InputError(f"{path} cannot hold a point that was not placed. Write .mrk.json.")
    header = ["# Markups fiducial file version = 4.11", "# CoordinateSystem = LPS"]
    rows = [
        [str(row), "", "", "", "0", "0", "0", "1", "1", "1", "0", name, "", ""]
        for row, name in enumerate(_names(points), 1)
    ]
    _rewrite_fiducials([*header, f"# columns = {_COLUMNS}"], rows, [1, 2, 3], points, path)


def _rewrite_markups(document: dict[str, Any], points: Points, path: Path) -> None:
    document, positions = copy.deepcopy(document), iter(_in_three(points))
    for markup in document["markups"]:
        markup.pop("measurements", None)  # Lengths and angles no longer hold.
        for point, position in zip(markup.get("controlPoints", []), positions, strict=False):
            if not np.isnan(position).any():
                point["position"] = (position / _unit(markup)).tolist()
            else:
                point.setdefault("positionStatus", "undefined")
    write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", path)


def _rewrite_fiducials(
    header: list[str], rows: list[list[str]], places: list[int], points: Points, path: Path
) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row, position in zip(rows, _in_three(points).tolist(), strict=True):
        moved = dict(zip(places, position, strict=True))
        writer.writerow([moved.get(place, cell) for place, cell in enumerate(row)])
    write_text("\n".join([*header, text.getvalue()]), path)


def _position(row: list[str], places: list[int]) -> list[float]:
    try:
        return [float(row[place]) for place in places]
    except (IndexError, ValueError):
        raise InputError(
            f"The line {','.join(row)[:60]!r} cannot be read; expected numbers for x, y and z, "
            "separated by commas. Save the points from Slicer again."
        ) from None


def _frame(stated: object) -> Frame:
    if (frame := _FRAMES.get(str(stated).upper())) is None:
        raise InputError(f"The coordinate system {stated!r} is unknown; expected LPS or RAS.")
    return frame


def _unit(markup: dict[str, Any]) -> float:
    """Return the millimetres in a markup's unit, which is a word, or a code and its meaning."""
    stated = markup.get("coordinateUnits", "mm")
    if (length := millimetres(stated[0] if isinstance(stated, list) else stated)) is None:
        raise InputError(
            f"The points are in the unit {stated!r}; expected a unit of length, such as mm."
        )
    return length


def _names(points: Points) -> list[str]:
    return list(points.names) or [f"F-{row + 1}" for row in range(len(points))]


def _in_three(points: Points) -> Array:
    return np.pad(points.coordinates, [(0, 0), (0, 3 - points.coordinates.shape[1])])
