"""The one writer of tables: CSV, TSV or a workbook, which read back as they were meant."""

import csv
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from morphora.messages.errors import InputError
from morphora.persistence.atomic import atomic_write

RowWriter = Callable[[Iterable[Any]], object]

# What a spreadsheet would run, with any apostrophes before it. A signed number is only a number.
_FORMULA = re.compile(r"'*(?![+-][\d.,]+(?:[eE][+-]?\d+)?$)\s*[=@+-]")
# These could command a terminal or turn its text round, and a workbook cannot hold some of them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 2**20, 2**14, 2**15 - 1


def write_table(table: Any, path: str | PathLike[str] | None) -> None:
    """Write a table as CSV, TSV or an Excel workbook, by the suffix of `path`.

    `table` is a pandas table, a mapping from headers to columns, or a list of rows that each map
    headers to values, as `Evaluation.predictions` gives.

    Examples
    --------
    Without a path, the table is printed. The apostrophe keeps a spreadsheet from taking "-ve" for
    a formula.

    >>> import morphora as mo
    >>> mo.write_table({"patient": ["007"], "label": ["-ve"], "age": [61.5]}, None)
    patient,label,age
    007,'-ve,61.5
    """
    if isinstance(table, list):
        headers = dict.fromkeys(header for row in table for header in row)
        table = {header: [row.get(header) for row in table] for header in headers}
    if hasattr(table, "notna"):
        table = table.astype(object).where(table.notna(), None)
    with table_rows(path) as write:
        write(list(table))
        for row in zip(*(table[header] for header in table), strict=True):
            write(row)


@contextmanager
def table_rows(path: str | PathLike[str] | None) -> Iterator[RowWriter]:
    """Give a function that writes one row, the header first. The file appears whole or not at all.

    The suffix chooses the format: `.xlsx`, `.tsv`, or else CSV. Without a path, CSV goes to
    standard output. None is a blank. Text that a spreadsheet would run as a formula gets an
    apostrophe in CSV and TSV, which `without_apostrophe` takes off again.
    """
    if path is None:
        yield _text_writer(sys.stdout, ",")
        return
    check_table_name(path)
    suffix = Path(path).suffix.lower()
    with atomic_write(path) as temporary, _opened(temporary, suffix) as write:
        yield write


def check_table_name(path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() in (".xls", ".xlsm", ".xlsb", ".ods"):
        raise InputError(f"A table cannot be written as {path}; expected .csv, .tsv or .xlsx.")


def without_apostrophe(cell: str) -> str:
    """Undo what kept a cell from being run as a formula."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _opened(path: Path, suffix: str) -> AbstractContextManager[RowWriter]:
    return _workbook(path) if suffix == ".xlsx" else _text_file(path, suffix)


@contextmanager
def _text_file(path: Path, suffix: str) -> Iterator[RowWriter]:
    with path.open("w", encoding="utf-8", newline="") as stream:
        yield _text_writer(stream, "\t" if suffix == ".tsv" else ",")


def _text_writer(stream: TextIO, delimiter: str) -> RowWriter:
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    return lambda row: writer.writerow(_text(_value(cell)) for cell in row)


@contextmanager
def _workbook(path: Path) -> Iterator[RowWriter]:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    rows: list[list[Any]] = []
    yield lambda row: rows.append([_value(cell) for cell in row])
    longest = max((len(v) for row in rows for v in row if isinstance(v, str)), default=0)
    width = max(map(len, rows), default=0)
    if len(rows) > _SHEET_ROWS or width > _SHEET_COLUMNS or longest >= _CELL_LENGTH:
        raise InputError(
            f"A table of {len(rows):,} rows and {width:,} columns, with cells of up to "
            f"{longest:,} characters, does not fit in a workbook. Write it as .csv."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell_of(value: Any) -> Any:
        if isinstance(value, float):
            return float(_text(value)) if math.isfinite(value) else None
        # A spreadsheet keeps only fifteen digits of a number.
        if value is None or (isinstance(value, int) and abs(value) < 10**15):
            return value
        text = str(value)
        cell = WriteOnlyCell(sheet, _text(text) if text[:1] == "'" else text)
        cell.data_type, cell.number_format = "s", "@"
        return cell

    for row in rows:
        sheet.append(list(map(cell_of, row)))
    book.save(path)


def _value(cell: Any) -> str | int | float | None:
    value = cell.item() if hasattr(cell, "item") else cell
    if value is None or isinstance(value, float):
        return value
    if isinstance(value, int):
        return int(value)
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def _text(value: str | int | float | None) -> str:
    if isinstance(value, float):
        # A number that was typed keeps its digits, and one that was computed gets eight.
        typed = f"{value:.12g}"
        return typed if float(typed) == value else f"{value:.8g}"
    if isinstance(value, str):
        return "'" * bool(_FORMULA.match(value)) + value
    return "" if value is None else str(value)
