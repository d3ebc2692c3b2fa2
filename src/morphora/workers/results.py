"""What work on many rows gives: the values of those that finished, and why the others failed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from morphora.messages.errors import InputError
from morphora.messages.notes import Note

Value = TypeVar("Value")


@dataclass(frozen=True)
class Failure:
    """A row that has no result: its position, its name, and the cause in a sentence."""

    row: int
    name: str
    reason: str


def failure_notes(failures: Iterable[Failure]) -> list[Note]:
    """Return a note for each cause, which names the rows that it stopped."""
    by_reason: dict[str, list[str]] = {}
    for failure in failures:
        by_reason.setdefault(failure.reason, []).append(failure.name)
    notes = []
    for reason, names in by_reason.items():
        is_named = len(names) == 1 and not names[0].isdigit() and names[0] in reason
        prefix = "" if is_named else f"{', '.join(names)}: "
        notes.append(Note(f"Failed: {prefix}{reason}", "dropped"))
    return notes


@dataclass(frozen=True)
class RowResults(Generic[Value]):
    """What `map_rows` gives.

    Attributes
    ----------
    values
        The value of each row that finished, by its position, in the rows' order.
    failures
        A `Failure` for each of the others.
    resumed
        How many of the values came from the checkpoint.
    """

    values: dict[int, Value]
    failures: list[Failure]
    resumed: int = 0

    @property
    def notes(self) -> list[Note]:
        return failure_notes(self.failures)

    def require_any(self, message: str = "No image could be used.") -> None:
        """Raise an `InputError` that gives every cause, if no row finished."""
        if not self.values:
            raise InputError("\n".join([*self.notes, message]))


class ResultTable(dict[str, list[Any]]):
    """A table as `{column: values}`, which `pandas.DataFrame` takes.

    Attributes
    ----------
    failures
        A `Failure` for each row of the study that has no result here.
    notes
        Sentences about the results. They include one for each cause of failure.

    Examples
    --------
    >>> import morphora as mo
    >>> import pandas as pd
    >>> table = mo.measure(mo.load_dataset("study/outlined.csv"))
    >>> table.failures
    []
    >>> len(pd.DataFrame(table))  # Five patients, two phases and two structures.
    20
    """

    def __init__(
        self,
        columns: Mapping[str, list[Any]],
        failures: Iterable[Failure] = (),
        notes: Iterable[Note] = (),
    ) -> None:
        super().__init__(columns)
        self.failures = list(failures)
        self.notes = [*failure_notes(self.failures), *notes]
