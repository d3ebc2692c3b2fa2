"""Notes: sentences about the user's data that travel with it to every model, result and report."""

import warnings
from collections.abc import Iterable
from typing import Literal, Self

Kind = Literal["decision", "doubt", "dropped", "leak"]


class DataWarning(UserWarning):
    """The category of every warning about the user's data.

    Examples
    --------
    Make these warnings errors, so that a script stops at doubtful data:

    >>> import warnings
    >>> import morphora as mo
    >>> files = ["digits/3/01.png", "digits/5/01.png", "digits/8/01.png"]
    >>> mo.write_table({"file": files, "label": ["a", "b", ""]}, "table.csv")
    >>> with warnings.catch_warnings(action="error", category=mo.DataWarning):
    ...     mo.load_dataset("table.csv", drop_unlabelled=True)
    Traceback (most recent call last):
    morphora.messages.notes.DataWarning: Dropped 1 of 3 rows, since they have no label: ...
    """


class Note(str):
    """A sentence about the data, which also knows how much it matters.

    Attributes
    ----------
    kind
        "decision" says how something was understood. "doubt" says that the data, or a result from
        it, may be wrong. "dropped" says that rows or values were left out. "leak" says that a
        score may be too good. All but decisions are also raised as a `DataWarning`.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv", structures={1: "cavity", 2: "wall"})
    >>> [(note.kind, note) for note in data.notes if "cavity" in note]
    [('decision', 'The structures are 1 cavity, 2 wall.')]
    """

    kind: Kind

    def __new__(cls, text: str, kind: Kind = "decision") -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note

    @property
    def is_warning(self) -> bool:
        return self.kind != "decision"


def warn(notes: Iterable[Note]) -> None:
    """Raise a `DataWarning` for each note that is more than a decision.

    The public function that made the notes calls this once. One that only passes them on does not.
    """
    for note in notes:
        if note.is_warning:
            warnings.warn(note, DataWarning, stacklevel=3)
