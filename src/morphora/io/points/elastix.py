"""elastix's lists of points, and the `outputpoints.txt` that transformix writes.

A list starts with "point" for LPS millimetres, or with "index" or nothing for ITK's indices. Then
come the number of points, and their coordinates.
"""

import re
from pathlib import Path

import numpy as np

from morphora.images.points import Points
from morphora.io.points.file import PointFile, write_text
from morphora.messages.errors import InputError

_OUTPUT = re.compile(r"OutputPoint\s*=\s*\[([^\]]*)\]")


def read_elastix(path: Path) -> PointFile:
    text = path.read_text(encoding="utf-8-sig")
    if outputs := _OUTPUT.findall(text):
        rows = [each.split() for each in outputs]
        return PointFile(Points(np.array(rows, float), "LPS"), write_elastix)
    lines = [words for line in text.splitlines() if (words := line.split())]
    kind = lines[0].pop(0) if lines and lines[0][0] in ("point", "index") else "index"
    # The count stands alone, which tells it from a first coordinate.
    count, *rows = [words for words in lines if words] or [[""]]
    if len(count) > 1 or not count[0].isdecimal():
        raise InputError(
            'The text does not start with "point" or "index" and a count; expected a list of '
            "points for elastix. Save other points as CSV, with the columns x, y and z."
        )
    values = np.array([word for row in rows for word in row], float)
    if not len(values) or len(values) not in (2 * int(count[0]), 3 * int(count[0])):
        raise InputError(
            f"The file has {len(values)} coordinates for {count[0]} points; expected two or three "
            "for each. Correct the count, or the points."
        )
    points = Points(values.reshape(int(count[0]), -1), "LPS" if kind == "point" else "ITK index")
    return PointFile(points, write_elastix)


def write_elastix(points: Points, path: Path) -> None:
    """Write LPS points, or ITK's indices."""
    if not points.is_placed.all():
        raise InputError(f"{path} cannot hold a point that was not placed. Write .mrk.json.")
    rows = (" ".join(map(repr, row)) for row in points.coordinates.tolist())
    kind = "index" if points.frame == "ITK index" else "point"
    write_text("\n".join([kind, str(len(points)), *rows, ""]), path)
