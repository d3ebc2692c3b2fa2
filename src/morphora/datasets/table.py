"""CSV and TSV tables as spreadsheets save them. Every cell stays text."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from morphora.io.formats.table import IMAGE_SUFFIXES
from morphora.io.listing import composed
from morphora.runtime.errors import InputError

_DELIMITERS = ",;\t|"
_PADDING = " \t\n\0\xa0\u200b\u202f\u3000\ufeff"
_TITLE_ROWS = 50

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Cells by column, and the line of the file on which each row ends."""

    columns: dict[str, list[str]]
    lines: list[int]

    def find(self, names: Sequence[str]) -> str | None:
        """Return the header of the first of these columns that exists, however it is spelled."""
        headers = {plain(header): header for header in self.columns}
        return next((headers[plain(name)] for name in names if plain(name) in headers), None)

    def require(self, name: str) -> str:
        header = name if name in self.columns else self.find([name])
        if header is None:
            raise InputError(
                f"The columns {', '.join(self.columns)} arrived; expected one named {name}."
            )
        return header


def plain(header: str) -> str:
    """Spell a header without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", composed(header).casefold())


def names_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def read_table(path: Path, expected: Collection[str]) -> Table:
    """Read a table whose header is the row that has the most of the `expected` names."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            'Text that is not UTF-8 arrived; expected UTF-8. Save it as "CSV UTF-8".'
        ) from None
    wanted = set(map(plain, expected))
    delimiter = max(_DELIMITERS, key=lambda mark: _fit(_rows(text, mark, _TITLE_ROWS), wanted))
    rows = _rows(text, delimiter)
    if not rows:
        raise InputError("An empty table arrived; expected a header and a row for each image.")
    start = _header_index(rows[:_TITLE_ROWS], wanted)
    if start is None:
        header, body = [""] * max(len(cells) for _, cells in rows), rows
    else:
        header = rows[start][1]
        body = [row for row in rows[start + 1 :] if row[1] != header]
    if not body:
        raise InputError("A table without rows arrived; expected a row for each image.")
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} arrived with {len(cells)} cells; expected the header's "
                f"{len(header)}. Put quotes around a cell that contains {delimiter!r}."
            )
    columns: dict[str, list[str]] = {}
    for index, name in enumerate(header):
        cells = [row[index] if index < len(row) else "" for _, row in body]
        twin = next((other for other in columns if name and plain(other) == plain(name)), None)
        if twin is not None and plain(name) in wanted and columns[twin] != cells:
            raise InputError(f"Two columns named {name} arrived; expected one. Rename the other.")
        if name or any(cells):
            columns[name if name and name not in columns else f"column {index + 1}"] = cells
    return Table(columns, [line for line, _ in body])


def _rows(text: str, delimiter: str, most: int | None = None) -> list[Row]:
    """Return the rows that are not blank; leniently if only the first are wanted, as a trial."""
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=most is None)
    rows: list[Row] = []
    try:
        for row in reader:
            if any(cells := [cell.strip(_PADDING) for cell in row]):
                rows.append((reader.line_num, cells))
            if len(rows) == most:
                break
    except csv.Error as error:
        if most is None:
            raise InputError(
                f"A stray quote arrived after line {rows[-1][0] if rows else 0} ({error}); "
                "expected quotes around whole cells. Close or remove it."
            ) from None
    return rows


def _matches(cells: list[str], wanted: set[str]) -> int:
    return 0 if any(map(names_image, cells)) else len(wanted & set(map(plain, cells)))


def _fit(rows: list[Row], wanted: set[str]) -> tuple[int, int, int]:
    """Rank a delimiter: by the names that it sets apart, then by rows of one width."""
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    return (
        max((_matches(cells, wanted) for _, cells in rows), default=0),
        sum(len(cells) > 1 and any(map(names_image, cells)) for _, cells in rows),
        max(map(widths.count, widths), default=0),
    )


def _header_index(rows: list[Row], wanted: set[str]) -> int | None:
    """Find the header below any title; None if the table starts with its data."""
    data = next((i for i, (_, cells) in enumerate(rows) if any(map(names_image, cells))), None)
    if data == 0:
        return None
    above = rows[:data]
    filled = [sum(map(bool, cells)) for _, cells in above]
    ranks = [(_matches(cells, wanted), n) for (_, cells), n in zip(above, filled, strict=True)]
    best = max(ranks)
    if best[0] == 0 and data is not None:
        return data - 1
    return ranks.index(best)
