"""What the text in a table's cells means: a blank, a number, a category or an ID."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from morphora.io.listing import composed
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

CellsByHeader = Mapping[str, Sequence[str]]

# `NA` may be a class, and `none` a treatment, so each kind of column has its own blanks.
BLANK_LABELS = {"", "n/a", "#n/a", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}
BLANK_WORDS = BLANK_LABELS | {"na", "n.a.", "<na>", "nan", "null", "?", "missing", "unknown"}
_BLANK_NUMBERS = BLANK_WORDS | {"none", "nd", "n.d.", "-", "--", "–", "—", "."}
# A column of numbers with more values than this is a quantity, and not a set of codes.
MOST_CODES = 10

_NUMBER = re.compile(
    r"(?P<sign>[+-]?)(?P<digits>[.,]?[0-9](?:[0-9.,'’ ]{0,40}[0-9])?\.?)"
    r"(?P<power>[eE][+-]?[0-9]{1,2})?"
    r" ?(?P<unit>%|°[CF]?|[^\W\d_][\w/^]{0,7}|)"
)
_DIGITS = {
    ".": re.compile(r"\d*\.?\d*|[1-9]\d{0,2}(?:[,'’ ]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"\d*,?\d+|[1-9]\d{0,2}(?:[.'’ ]\d{3})+(?:,\d+)?"),
}
_THREE_DECIMALS = re.compile(r"(?<=[0-9])([.,])([0-9]{3})(?![0-9])")
_NUMERIC_ID = re.compile(r"[0-9]{1,40}(?:[.,][0-9]{1,40})?(?:e\+?[0-9]{1,2})?")
# A spreadsheet shows a number of twelve digits or more in this form, and then saves what it shows.
_ROUNDED_ID = re.compile(r"[0-9][.,]([0-9]{1,5})e\+(?:1[1-9]|[2-9][0-9])")


class _Reading(NamedTuple):
    """A cell's value under each decimal mark that gives it one."""

    values: dict[str, float]
    unit: str


def as_seen(cell: str) -> str:
    """Give one spelling to values that look the same in a spreadsheet."""
    return cell if cell.isascii() else composed(cell).replace("\xa0", " ").replace("\u202f", " ")


def words(cells: Iterable[str], blanks: set[str]) -> list[str]:
    """Return the cells as they are seen, with "" for each that stands for no value."""
    return ["" if cell.lower() in blanks else as_seen(cell) for cell in cells]


def labels(cells: Sequence[str]) -> list[str]:
    """Return classes or IDs as `words` does. Among numbers, `NA` and `nan` are blank."""
    are_numbers = [is_number(cell) for cell in set(words(cells, BLANK_WORDS)) - {""}]
    absent = {"na", "nan", "<na>", "null"} if are_numbers and all(are_numbers) else set()
    return words(cells, BLANK_LABELS | absent)


def categories(cells: Sequence[str]) -> list[str]:
    """Return the cells as `words` does, with one spelling for each value."""
    seen = words(cells, BLANK_WORDS)
    # The case of two letters can matter, as in the genotypes AA and Aa.
    return respelled(seen, [each for each in spellings(seen) if len(each[0]) != 2])


def is_number(cell: str) -> bool:
    return _reading(cell) is not None


def numbers(columns: CellsByHeader, name: str, rows: Sequence[str]) -> Array | None:
    """Read a column as `quantity` does, without its unit."""
    found = quantity(columns, name, rows)
    return None if found is None else found[0]


def quantity(
    columns: CellsByHeader, name: str, rows: Sequence[str], must_be_numbers: bool = False
) -> tuple[Array, str] | None:
    """Read a column as floats, with NaN for blanks, and its unit. None if it holds words or codes.

    A decimal comma, marks between thousands and a unit that every cell has are understood. A word
    among measurements is an error, which names its place in `rows`.
    """
    cells = words(columns[name], _BLANK_NUMBERS)
    filled = Counter(filter(None, cells))
    read = {cell: reading for cell in filled if (reading := _reading(cell))}
    if 2 * sum(filled[cell] for cell in read) < filled.total() and not must_be_numbers:
        return None
    usual = Counter(read[cell].unit.lower() for cell in cells if cell in read).most_common(1)
    if strays := [c for c in filled if c not in read or read[c].unit.lower() != usual[0][0]]:
        are_whole = all(v.is_integer() for each in read.values() for v in each.values.values())
        are_few = len(read) <= MOST_CODES and max(filled.values()) > 1
        if are_whole and are_few and not must_be_numbers:
            return None  # Codes, as in the stages 1, 2 and 3a.
        good = next((cell for cell in read if read[cell].unit.lower() == usual[0][0]), None)
        like = f", written like {good!r} in another row" if good else ""
        raise InputError(
            f"The {name} of {rows[cells.index(strays[0])]} is {strays[0]!r}; expected a "
            f"number{like}. Fix the cell, or leave it blank."
        )
    unclear = [cell for cell, each in read.items() if len(set(each.values.values())) > 1]
    mark = _decimal_mark(columns, name, unclear) if unclear else "."
    if mark is None:
        raise InputError(
            f"The {name} of {rows[cells.index(unclear[0])]} is {unclear[0]!r}, in which the "
            "separator could mark either decimals or thousands. Write the numbers with a decimal "
            "point and without a thousands separator."
        )
    values = {c: each.values.get(mark, *list(each.values.values())[:1]) for c, each in read.items()}
    unit = next((each.unit for each in read.values()), "")
    return np.array([values.get(cell, np.nan) for cell in cells]), unit


def self_contained(columns: CellsByHeader, name: str) -> list[str]:
    """Write `1,234` or `1.234` so that it means the same whatever columns come to stand by it."""
    column = list(columns[name])
    unclear = {cell for cell in set(column) if _THREE_DECIMALS.search(cell) and _is_unclear(cell)}
    if not unclear or _marks(column) or not (mark := _decimal_mark(columns, name, [*unclear])):
        return column
    if mark == "." and not any("," in cell for cell in unclear):
        return column
    # Four decimals cannot be thousands.
    plain = {
        cell: _THREE_DECIMALS.sub(lambda m: f".{m[2]}0" if m[1] == mark else m[2], cell)
        for cell in unclear
    }
    return [plain.get(cell, cell) for cell in column]


def _is_unclear(cell: str) -> bool:
    return (reading := _reading(cell)) is not None and len(set(reading.values.values())) > 1


@lru_cache(2**14)
def _reading(cell: str) -> _Reading | None:
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-"))):
        return None
    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
            values[mark] = float(match["sign"] + digits + (match["power"] or ""))
    return _Reading(values, match["unit"]) if values else None


def _decimal_mark(columns: CellsByHeader, name: str, unclear: list[str]) -> str | None:
    """Settle `1,234` or `1.234` by the column's other numbers, or else by the other columns'."""
    marks = _marks(columns[name])
    if not marks:
        marks = set().union(*map(_marks, columns.values()))
        if not any("," in cell for cell in unclear):
            return None if "," in marks else "."
    return marks.pop() if len(marks) == 1 else None


def _marks(cells: Sequence[str]) -> set[str]:
    """Return the decimal marks that a column of numbers surely uses."""
    marks: set[str] = set()
    for cell in set(words(cells, _BLANK_NUMBERS)) - {""}:
        if (reading := _reading(cell)) is None:
            return set()
        if len(reading.values) == 1:
            marks.update(reading.values)
    return marks


def spellings(values: Iterable[str]) -> list[list[str]]:
    """List the sets of values that differ only in case, spacing or a last dot, commonest first."""
    alike = defaultdict(list)
    for value, _ in Counter(sorted(values)).most_common():
        key = unicodedata.normalize("NFKC", value).casefold().strip()
        key = re.sub(r"(?<=[^\W\d])(?:[_-]|\s+)(?=\w)", " ", key)
        alike[re.sub(r"(?<=\d)\.0+$|\.$", "", key)].append(value)
    return [each for each in alike.values() if len(each) > 1]


def respelled(values: Iterable[str], sets: Iterable[list[str]]) -> list[str]:
    """Give every value of a set the set's first spelling."""
    chosen = {value: each[0] for each in sets for value in each}
    return [chosen.get(value, value) for value in values]


def same_ids(ids: Iterable[str]) -> list[list[str]]:
    """List the sets of IDs that are one but for case, or for what spreadsheets do to numbers."""
    keys = {each: each.casefold() for each in ids}
    rounded = [match for key in keys.values() if (match := _ROUNDED_ID.fullmatch(key))]
    # Long IDs can only be compared to the digits that the rounded ones have left.
    kept = max((len(match[1]) for match in rounded), default=None)
    alike: dict[object, list[str]] = defaultdict(list)
    for each, key in keys.items():
        if not _NUMERIC_ID.fullmatch(key):
            alike[key].append(each)
            continue
        value = Decimal(key.replace(",", "."))
        alike[f"{value:.{kept}e}" if kept and value >= 10**11 else value].append(each)
    return [each for each in alike.values() if len(each) > 1]
