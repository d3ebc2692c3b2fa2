"""Tables as spreadsheets save them: CSV, TSV and .xlsx, or from pandas. Every cell stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morphora.datasets import cells as meaning
from morphora.datasets.workbook import NumberedLine, cell_text, check_cell_count, sheets
from morphora.datasets.writing import without_apostrophe
from morphora.io.formats.table import IMAGE_SUFFIXES
from morphora.io.listing import composed
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import some
from morphora.numerics.arrays import Array

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOK_SUFFIXES)

_DELIMITERS = ",;\t|"
_PADDING = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"
_TITLE_ROWS = 50
_PUNCTUATION = re.compile(r"[\W_]")


@dataclass(frozen=True)
class Table:
    """Cells by column, the line on which each row ends, and the folder that paths start from."""

    columns: dict[str, list[str]]
    lines: list[int]
    folder: Path
    notes: tuple[Note, ...] = ()

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {plain(header): header for header in self.columns}

    def find(self, names: Sequence[str]) -> str | None:
        """Return the header of the first of these columns that exists, however it is spelled."""
        return next(filter(None, (self._headers.get(plain(name)) for name in names)), None)

    def require(self, name: str) -> str:
        return header_of(self.columns, name)

    def numbers(self, header: str) -> Array:
        """Read a column that has a number in every row."""
        rows = [f"line {line}" for line in self.lines]
        values = meaning.numbers(self.columns, header, rows)
        if values is None or np.isnan(values).any():
            cells = self.columns[header]
            row = next((i for i, cell in enumerate(cells) if not meaning.is_number(cell)), 0)
            raise InputError(
                f"The {header} of {rows[row]} is {cells[row]!r}; expected a number. Fix or delete "
                "the row."
            )
        return values

    def paths(self, header: str) -> list[Path | None]:
        """Read a column of files, with None for a blank."""
        return [
            None if cell.lower() in meaning.BLANK_WORDS else located(self.folder, cell)
            for cell in self.columns[header]
        ]


class SourceRow(NamedTuple):
    """Where a subject stands in the user's table, which keeps every cell as it was written."""

    table: Table
    row: int


def plain(header: str) -> str:
    """Spell a header without case, spaces or punctuation."""
    return _PUNCTUATION.sub("", composed(header).casefold())


def header_of(headers: Collection[str], name: str) -> str:
    """Return the header that a user means by a name."""
    if name in headers:
        return name
    for header in headers:
        if plain(header) == plain(name):
            return header
    raise InputError(
        f"The table has the columns {some(list(headers), 40) or '(none)'}; expected one named "
        f"{name}."
    )


def names_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def forward(cell: str) -> str:
    return cell.replace("\\", "/")


def located(folder: Path, cell: str) -> Path:
    """Find a file with either slash, and with accents stored whole or apart, as on a Mac."""
    name = forward(cell)
    if name.isascii():
        return folder / name
    spellings = (folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return next((path for path in spellings if path.exists()), folder / name)


def is_frame(source: object) -> bool:
    """Recognise a pandas table without importing pandas."""
    return hasattr(source, "columns") and hasattr(source, "reset_index")


def read_table(path: Path, expected: Collection[str]) -> Table:
    """Read a table whose header is the row that has the most of the `expected` names."""
    wanted, folder = set(map(plain, expected)), path.absolute().parent
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        found = {name: rows for name, raw in sheets(path).items() if (rows := _filled(raw))}
        best = max(found, key=lambda name: _fit(found[name][:_TITLE_ROWS], wanted)[:2], default="")
        notes = (Note(f"Using the sheet {best}, of {some(list(found))}."),) * (len(found) > 1)
        return Table(*_columns(found.get(best, []), wanted, None), folder, notes)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            'The text is not encoded in UTF-8. Save the table as "CSV UTF-8".'
        ) from None
    marks = [mark for mark in _DELIMITERS if mark in text] or [","]
    if len(marks) > 1:
        marks = [max(marks, key=lambda mark: _fit(_rows(text, mark, _TITLE_ROWS), wanted))]
    return Table(*_columns(_rows(text, marks[0]), wanted, marks[0]), folder)


def table_of(frame: Any) -> Table:
    """Take a pandas table as its CSV would be read, with paths from the current folder."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique or not len(frame):
        raise InputError(
            f"The table has {len(frame)} rows and the columns {list(frame.columns)}; expected a "
            "row for each image, and a different name for each column."
        )
    columns = {}
    cells: Array = np.where(frame.notna().to_numpy(), frame.to_numpy(object), np.array(None))
    for header, values in zip(frame.columns, cells.T.tolist(), strict=True):
        if any(np.ndim(value) or hasattr(value, "load") for value in values[:1]):
            raise InputError(
                f"The column {header} holds arrays or images; expected text, numbers or paths. "
                "Give images in memory as a list, or each row as a Subject."
            )
        columns[str(header).strip(_PADDING)] = [_bare(cell_text(value)) for value in values]
    return Table(columns, list(range(2, len(frame) + 2)), Path.cwd())


def _columns(
    rows: list[NumberedLine], wanted: set[str], delimiter: str | None
) -> tuple[dict[str, list[str]], list[int]]:
    if not rows:
        raise InputError("The table is empty; expected a header and a row for each image.")
    start, width = _header_index(rows[:_TITLE_ROWS], wanted), max(len(row) for _, row in rows)
    header = [""] * width if start is None else rows[start][1]
    body = rows if start is None else [row for row in rows[start + 1 :] if row[1] != header]
    if not body:
        raise InputError("The table has no rows; expected a row for each image.")
    for line, cells in body:
        # In a workbook no cell can have slipped, so one beyond the header is only a remark.
        if delimiter and any(cells[len(header) :]):
            raise InputError(
                f"Line {line} has {len(cells)} cells; expected {len(header)}, as in the header. "
                f"Put quotes around a cell that contains {delimiter!r}."
            )
    check_cell_count(len(body) * len(header))
    padded = (cells + [""] * (len(header) - len(cells)) for _, cells in body)
    columns: dict[str, list[str]] = {}
    first: dict[str, list[str]] = {}
    by_column = map(list, zip(*padded, strict=False))
    for index, (name, cells) in enumerate(zip(header, by_column, strict=False)):
        if name and (key := plain(name)) in wanted and first.setdefault(key, cells) != cells:
            raise InputError(f"Two columns are named {name}. Rename one of them.")
        if name or any(cells):
            columns[name if name and name not in columns else f"column {index + 1}"] = cells
    return columns, [line for line, _ in body]


def _bare(cell: str) -> str:
    cell = cell.strip(_PADDING)
    return without_apostrophe(cell) if "'" in cell else cell


def _filled(rows: list[NumberedLine]) -> list[NumberedLine]:
    stripped = ((line, list(map(_bare, cells))) for line, cells in rows)
    return [row for row in stripped if any(row[1])]


def _rows(text: str, delimiter: str, most: int | None = None) -> list[NumberedLine]:
    """Return the rows that are not blank; leniently if only the first are wanted, as a trial."""
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=most is None)
    rows: list[NumberedLine] = []
    try:
        for row in reader:
            if any(cells := list(map(_bare, row))):
                rows.append((reader.line_num, cells))
            if len(rows) == most:
                break
    except csv.Error as error:
        if most is None:
            raise InputError(
                f"There is a stray quote after line {rows[-1][0] if rows else 0} ({error}); "
                "expected quotes around whole cells. Close or remove it."
            ) from None
    return rows


def _matches(cells: list[str], wanted: set[str]) -> int:
    # A header has letters, which spares the many cells of a wide table of numbers.
    named = [cell for cell in cells if cell.lower() != cell.upper() or not cell.isascii()]
    return 0 if any(map(names_image, named)) else len(wanted & set(map(plain, named)))


def _fit(rows: list[NumberedLine], wanted: set[str]) -> tuple[int, int, int]:
    """Rank a delimiter or a sheet: by the names that it sets apart, then by rows of one width."""
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    return (
        max((_matches(cells, wanted) for _, cells in rows), default=0),
        sum(len(cells) > 1 and any(map(names_image, cells)) for _, cells in rows),
        max(map(widths.count, widths), default=0),
    )


def _header_index(rows: list[NumberedLine], wanted: set[str]) -> int | None:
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
