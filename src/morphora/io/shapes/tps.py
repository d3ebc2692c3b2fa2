"""TPS files, as Rohlf's tpsDig writes them and geomorph reads them.

A specimen starts with `LM=` or `LM3=` and its number of landmarks. Its curves follow, each with
`POINTS=`, and then `IMAGE=`, `ID=` and `SCALE=`, which is the length of a pixel. The y axis points
up from the picture's bottom, and stays so in a shape.
"""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from morphora.images.points import Points
from morphora.io.listing import composed
from morphora.io.points.file import write_text
from morphora.io.shapes.text import coordinates, read_lines, with_missing_codes
from morphora.messages.errors import InputError
from morphora.shapes.shape import MOST_LANDMARKS, Shape, check_count


@dataclass
class _Record:
    line: int
    ndim: int
    count: int
    rows: list[list[float]] = field(default_factory=list)
    stated: dict[str, str] = field(default_factory=dict)


def read_tps(path: Path) -> list[Shape]:
    records = _records(read_lines(path))
    scales = [_scale(record) for record in records]
    if None in scales and any(scales):
        raise InputError(
            f"The specimen at line {records[scales.index(None)].line} has no SCALE, but others "
            "do; expected one for all or for none, so that sizes can be compared. Add it."
        )
    points = with_missing_codes([np.array(record.rows) for record in records])
    return [
        Shape(
            own * (scale or 1),
            specimen=record.stated.get("ID", ""),
            picture=_picture(record),
            source=path,
        )
        for own, scale, record in zip(points, scales, records, strict=True)
    ]


def read_tps_marks(path: Path, picture: str, height: int) -> Points:
    """Return the rows and columns of the specimen whose `IMAGE` is a picture, without its SCALE."""
    records = _records(read_lines(path))
    names, wanted = [Path(composed(_picture(each))) for each in records], Path(composed(picture))
    places = [k for k, name in enumerate(names) if name == wanted]
    # Pictures are often converted to another format after they were marked.
    places = places or [k for k, name in enumerate(names) if name.stem == wanted.stem]
    if len(records) == 1 and not _picture(records[0]):
        places = [0]
    if len(places) != 1 or records[places[0]].ndim != 2:
        raise InputError(
            f"The file has {len(places)} specimens with IMAGE={picture}; expected one, in 2-D."
        )
    x, y = with_missing_codes([np.array(records[places[0]].rows).reshape(-1, 2)])[0].T
    return Points(np.column_stack([height - y, x]), "pixels")


def write_tps(shapes: list[Shape], path: Path) -> None:
    """Write landmarks without a SCALE. One that is missing is NA, which geomorph reads."""
    lines = []
    for number, shape in enumerate(shapes, 1):
        lines.append(f"{'LM3' if shape.ndim == 3 else 'LM'}={len(shape.points)}")
        lines += [" ".join(map(repr, row)).replace("nan", "NA") for row in shape.points.tolist()]
        stated = {"IMAGE": shape.picture, "ID": shape.specimen or str(number)}
        lines += [f"{key}={' '.join(text.split())}" for key, text in stated.items() if text]
    write_text("\n".join([*lines, ""]), path)


def _records(lines: list[str]) -> list[_Record]:
    records: list[_Record] = []
    is_outline = False
    for number, line in enumerate(lines, 1):
        key, is_stated, value = (part.strip() for part in line.partition("="))
        key = key.upper()
        if is_stated and key in ("LM", "LM3"):
            records.append(_Record(number, 3 if key == "LM3" else 2, _count(value, number)))
            is_outline = False
        elif not key:
            continue
        elif not records:
            raise InputError(
                f"Line {number} is {line[:40]!r}; expected a TPS file, which starts with LM=."
            )
        elif is_stated:
            records[-1].stated[key] = value
            # The points of an outline differ in number between specimens, so they are no landmarks.
            is_outline = key == "OUTLINES" or (is_outline and key != "CURVES")
            if key == "POINTS" and not is_outline:
                records[-1].count += _count(value, number)
        elif not is_outline and "VARIABLES" not in records[-1].stated:
            records[-1].rows.extend(coordinates(line, records[-1].ndim, number))
    if not records:
        raise InputError("The file is empty; expected specimens that start with LM=.")
    for record in records:
        if len(record.rows) != record.count or not record.count:
            raise InputError(
                f"The specimen at line {record.line} states {record.count} points and has "
                f"{len(record.rows)}; expected at least one, and as many as it states."
            )
    return records


def _count(text: str, line: int) -> int:
    if not text.isdecimal():
        raise InputError(f"Line {line} states {text[:40]!r} points; expected a whole number.")
    check_count(int(text), MOST_LANDMARKS, "landmarks")
    return int(text)


def _scale(record: _Record) -> float | None:
    if not (text := record.stated.get("SCALE")):
        return None
    scale = coordinates(text, 1, record.line)[0][0]
    if not scale > 0:
        raise InputError(
            f"The specimen at line {record.line} has SCALE={text[:40]}; expected a positive number."
        )
    return scale


def _picture(record: _Record) -> str:
    return PureWindowsPath(record.stated.get("IMAGE", "")).name
