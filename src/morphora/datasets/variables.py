"""A column as a variable: its type is decided once, and its cells are then read by that type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from morphora.datasets import cells
from morphora.datasets.codes import suspect_values
from morphora.datasets.workbook import cell_text
from morphora.images.subject import Subject, Variable
from morphora.images.variables import VariableType
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, listed, some

# Free text has more values than this, and most of them have several words.
_MOST_CATEGORIES = 20


class TypedColumn(NamedTuple):
    """A variable's type, and its value in each row: a float, text, or None where it is missing."""

    type: VariableType
    values: list[Variable]


def read_variable(
    columns: cells.CellsByHeader,
    header: str,
    rows: Sequence[str],
    known: VariableType | None,
    notes: list[Note],
    true_values: Sequence[float] = (),
) -> TypedColumn:
    """Read a column by the type that is `known`, or else decide one. `rows` are the rows' names.

    None of `true_values` is taken for a code that stands for a missing value.
    """
    if known is not None and known.kind != "number":
        words = _spelled_as(known.categories, columns[header])
        if known.kind == "category" and not known.categories:
            known = replace(known, categories=tuple(sorted(set(words) - {""})))
        return TypedColumn(known, [word or None for word in words])
    quantity = cells.quantity(columns, header, rows, must_be_numbers=known is not None)
    if quantity is None:
        words = cells.categories(columns[header])
        return TypedColumn(type_of_words(set(words) - {""}), [word or None for word in words])
    numbers, unit = quantity
    codes, suspects = suspect_values(numbers[~np.isin(numbers, true_values)])
    if known is None:
        known = VariableType("number", unit, (), tuple(codes))
    else:
        check_unit(header, unit, known.unit, notes)
        # A row's value never depends on the rows that came with it.
        suspects = [*suspects, *(code for code in codes if code not in known.missing_codes)]

    def where(value: float) -> list[str]:
        return [rows[row] for row in np.flatnonzero(numbers == value).tolist()]

    notes += [
        Note(
            f"The {header} of {some(own)} is {code:.12g}, which lies far outside the other values. "
            "It is taken as a code for a missing value.",
            "dropped",
        )
        for code in known.missing_codes
        if (own := where(code))
    ]
    notes += [
        Note(
            f"The {header} of {some(where(value))} is {value:.12g}, which lies far outside the "
            "other values. It is used as it is; if it stands for a missing value, leave it blank.",
            "doubt",
        )
        for value in suspects
    ]
    is_missing = np.isnan(numbers) | np.isin(numbers, known.missing_codes)
    pairs = zip(numbers.tolist(), is_missing.tolist(), strict=True)
    return TypedColumn(known, [None if lacks else value for value, lacks in pairs])


def read_by_types(
    subject: Subject, types: Mapping[str, VariableType], notes: list[Note]
) -> Subject:
    """Read a new subject's variables by the types that a model stored, whatever its own table said.

    A value that cannot be of its type is an error. A new category stays as text.
    """
    values, texts = dict(subject.variables), subject.cells
    for name, known in types.items():
        own, value = subject.types.get(name), values.get(name)
        # Among numbers "none" was a blank, and yet it may be one of the model's categories.
        if value is None and (known.kind == "number" or not texts.get(name)):
            continue
        if known.kind == "number" and isinstance(value, float):
            check_unit(name, own.unit if own else "", known.unit, notes)
            values[name] = None if value in known.missing_codes else value
        else:
            column = {name: [texts.get(name) or cell_text(value)]}
            [values[name]] = read_variable(column, name, ["a new subject"], known, notes).values
    return subject.with_variables(values, types)


def describe_variable(name: str, column: TypedColumn, rows: Sequence[str]) -> Note:
    count = counted(len(set(column.values) - {None}), "value")
    kind = {
        "number": f"a number in {column.type.unit}" if column.type.unit else "a number",
        "category": f"a category, with {count}",
        "text": f"text, with {count}",
    }[column.type.kind]
    missing = [row for row, value in zip(rows, column.values, strict=True) if value is None]
    remark = f"; it is missing for {len(missing)}, such as {listed(missing[:2])}" if missing else ""
    return Note(f"The variable {name} is {kind}{remark}.")


def type_of_words(distinct: set[str]) -> VariableType:
    if len(distinct) > _MOST_CATEGORIES and 2 * sum(" " in w for w in distinct) > len(distinct):
        return VariableType("text")
    return VariableType("category", categories=tuple(sorted(distinct)))


def _spelled_as(categories: Sequence[str], column: Sequence[str]) -> list[str]:
    """Give `male` the known spelling, `Male`. A new category stays as it is."""
    if not categories:
        return cells.categories(column)
    words, known = cells.words(column, cells.BLANK_WORDS), set(categories)
    sets = [each for each in cells.spellings({*words, *known}) if len(known & {*each}) == 1]
    ordered = [sorted(each, key=lambda word: word not in known) for each in sets]
    # The case of two letters can matter, as in the genotypes AA and Aa.
    return cells.respelled(words, [each for each in ordered if len(each[0]) != 2])


def check_unit(header: str, unit: str, known: str, notes: list[Note]) -> None:
    """Refuse a variable in another unit than the `known` one. "Years" and "year" are the same."""
    keys = {each.lower().removesuffix("s" * (len(each) > 2)) for each in (unit, known)}
    if unit and known and len(keys) > 1:
        raise InputError(
            f"The variable {header} is in {unit}; expected {known}, in which it was first given. "
            f"Convert the column to {known}."
        )
    if unit and not known:
        notes.append(
            Note(
                f"The variable {header} is in {unit}, and was first given without a unit. Check "
                "that the two are the same.",
                "doubt",
            )
        )
