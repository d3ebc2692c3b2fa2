"""The sheets of an .xlsx workbook, as the text that a CSV of each would hold."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from morphora.messages.errors import InputError

NumberedLine = tuple[int, list[str]]

_MOST_CELLS = 2**26
# Real workbooks unpack to about ten times their size.
_EXPANSION, _ALLOWANCE = 100, 2**24
# The blanks between cells are not stored, so a small file can stand for very many.
_UNSTORED_CELLS = 2**21
_MERGED = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)")


def sheets(path: Path) -> dict[str, list[NumberedLine]]:
    """Return the numbered rows of each visible sheet.

    A formula gives its last saved value, and a merged cell holds for all its rows.
    """
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _EXPANSION * path.stat().st_size + _ALLOWANCE:
        raise InputError(
            f"The workbook unpacks to {size:,} bytes; the limit is {_EXPANSION} times its size. "
            "Save the sheet as CSV."
        )
    found: dict[str, list[NumberedLine]] = {}
    count = 0
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and charts.
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # The size that a sheet states is often wrong.
            rows = found[sheet.title] = []
            for line, cells in enumerate(sheet.rows, start=1):
                check_cell_count(count := count + len(cells) + 1, size + _UNSTORED_CELLS)
                if cells:
                    rows.append((line, ["" if c.value is None else _shown(c) for c in cells]))
            by_line = dict(rows)
            for column, first, last in _merged(sheet):
                check_cell_count(count := count + last - first, size + _UNSTORED_CELLS)
                for value in by_line.get(first, [])[column : column + 1]:
                    for own in filter(None, map(by_line.get, range(first + 1, last + 1))):
                        own += [""] * (column + 1 - len(own))
                        own[column] = value
    return found


def _merged(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """Yield the column, from 0, and the first and last line of each merged range."""
    from openpyxl.utils import range_boundaries

    # openpyxl lists these only if it holds the whole sheet, which has no limit on its cells.
    with sheet._get_source() as source:
        ranges = _MERGED.findall(source.read())
    for text in ranges:
        column, first, _, last = range_boundaries(text.decode())
        yield column - 1, first, last


def check_cell_count(count: int, most: int = _MOST_CELLS) -> None:
    if count > (most := min(most, _MOST_CELLS)):
        raise InputError(
            f"The table is over the limit of {most:,} cells. Delete the columns that are not "
            "needed."
        )


def cell_text(value: Any) -> str:
    """Spell a value as it would be typed: 1.0 is 1, and a day has no time."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _shown(cell: Any) -> str:
    text = cell_text(cell.value)
    # An ID that is shown as 007 is often the number 7 with the format 000.
    is_padded = cell.data_type == "n" and text.isdigit() and re.fullmatch("0+", cell.number_format)
    return text.zfill(len(cell.number_format)) if is_padded else text
