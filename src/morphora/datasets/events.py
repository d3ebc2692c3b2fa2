"""Times to an event: records that say how long each subject was followed, and how that ended."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets import cells
from morphora.datasets.study import Study
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, some
from morphora.numerics.arrays import Array

RECORD = np.dtype([("event", bool), ("duration", float)])

# These answer the question that the header asks.
_ANSWERS = dict.fromkeys(("1", "true", "yes", "y"), True)
_ANSWERS |= dict.fromkeys(("0", "false", "no", "n"), False)
# These say what happened, whatever the header.
_STATES = dict.fromkeys(("event", "dead", "died", "death", "deceased"), True)
_STATES |= dict.fromkeys(("censored", "no event", "alive", "living"), False)
# Under such a header, 1 may well mean that there was no event.
_OPPOSITE = re.compile(
    r"(?<!li)cens|cnsr|alive|living|lost|surviv(?:e|or|ing|al$)|free$|^(?:no[nt]?|without)[ _.-]",
    re.IGNORECASE,
)


def records(events: ArrayLike, durations: ArrayLike) -> Array:
    found = np.empty(np.shape(events), RECORD)
    found["event"], found["duration"] = events, durations
    return found


def are_records(y: Array | None) -> bool:
    return y is not None and y.dtype.names is not None


def as_records(y: Any) -> Array:
    """Check records or pairs of an event and a duration, such as those of scikit-survival."""
    given = np.asarray(y)
    if given.ndim == 1 and len(given.dtype.names or ()) == 2:
        columns = [given[name] for name in given.dtype.names or ()]
        columns.sort(key=lambda column: column.dtype != bool)
    elif given.ndim == 2 and given.shape[1] == 2:
        columns = list(given.T)
    else:
        raise InputError(
            "Each sample has only one label or value; expected (event, duration) records. Name "
            "both columns, as in load_dataset(table, duration='days', event='died')."
        )
    try:
        events, durations = (column.astype(float) for column in columns)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected numbers in the (event, duration) records: {error}") from error
    if not np.isin(events, (0, 1)).all():
        raise InputError(
            f"The events have the codes {some([f'{code:g}' for code in np.unique(events)])}; "
            "expected (event, duration) records, with True or 1 for an event and False or 0 for a "
            "censored time."
        )
    if len(wrong := np.flatnonzero(~np.isfinite(durations) | (durations < 0))):
        raise InputError(
            f"The duration of sample {wrong[0]} is {durations[wrong[0]]:g}; expected a time that "
            "is known and not negative."
        )
    return records(events, durations)


def with_events(study: Study, notes: list[Note]) -> Study:
    """Add the column `event` beside a `target` of durations, which is None without its event."""
    header, duration = study.roles.event, study.roles.target
    if header is None:
        return study
    if duration in (None, header):
        raise InputError(
            f"The events in {header} need a separate column of durations. Name it with --duration "
            "(duration=...)."
        )
    names = study["name"]
    numbers = np.asarray(cells.numbers(study.columns, str(duration), names))
    if negative := [names[row] for row in np.flatnonzero(numbers < 0)]:
        raise InputError(
            f"The {duration} value is negative for {some(negative)}; expected the time from the "
            "start of follow-up, which is 0 or more. Fix it, or leave it blank if it is unknown."
        )
    events = _events(header, study.columns[header], study.roles.event_value, notes)
    pairs = zip(study["target"], events, strict=True)
    return study.assign(event=events, target=[None if e is None else time for time, e in pairs])


def _events(
    header: str, column: Sequence[str], value: str | None, notes: list[Note]
) -> list[bool | None]:
    """Read each cell as an event or a censored time, or refuse codes that could mean either."""
    words = [_code(word) for word in cells.words(column, cells.BLANK_WORDS | {"-", "."})]
    codes = sorted(set(words) - {""})
    if value is not None:
        meanings = {code: code == _code(value) for code in codes}
        if len(codes) > 1 and not any(meanings.values()):
            raise InputError(
                f"No row has {value} in the column {header}; expected one of {some(codes)} as the "
                "value that marks an event."
            )
    else:
        meanings = _STATES if _OPPOSITE.search(header) else _STATES | _ANSWERS
        if not meanings.keys() >= set(codes):
            raise InputError(
                f"The column {header} has the codes {some(codes)}, and it is unclear which marks "
                "the event; expected 1 for an event and 0 for a censored time, under a header such "
                "as died. Name the event's code with --event-value (event_value=...). Every other "
                "code, that of a competing risk too, then counts as censored."
            )
    if codes:
        ended = [code for code in codes if meanings[code]]
        others = [code for code in codes if not meanings[code]]
        said = (
            f"The column {header} has {counted(sum(map(words.count, ended)), 'event')}"
            + f", marked {some(ended)}" * bool(ended)
            + f"; the times marked {some(others)} are censored" * bool(others)
        )
        notes.append(Note(f"{said}."))
        if value is not None and len(others) > 1:
            competing = (
                f"Several codes of {header} count as censored. If one of them is a competing "
                "risk, the survival curves assume that it never occurs, and overstate the "
                "probability of the event."
            )
            notes.append(Note(competing, "doubt"))
    return [meanings[word] if word else None for word in words]


def _code(word: str) -> str:
    """Give one spelling to `Dead`, `dead` and `1:DEAD`, and to `1.0` and `1`."""
    return re.sub(r"(?<=\d)[.,]0+$|^\d: ?(?=[a-z])", "", word.strip().casefold())
