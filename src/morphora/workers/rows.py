"""One function over every row of a study, which goes on past a bad row and can be resumed."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import morphora
from morphora.messages import progress
from morphora.messages.errors import InputError, explained
from morphora.messages.wording import counted
from morphora.persistence.archive import PathLike
from morphora.persistence.checkpoint import Checkpoint
from morphora.persistence.content import ContentKeys
from morphora.persistence.journal import Journal
from morphora.workers.parallel import chunks, local_jobs, on_cluster, spread, worker_count
from morphora.workers.results import Failure, RowResults

_LARGEST_BATCH, _FEWEST_BATCHES = 256, 32
# These would stop every other row too.
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}

Batch = list[tuple[int, Any]]


def map_rows(
    function: Callable[[Any], Any],
    rows: Sequence[Any],
    *,
    names: Sequence[str] | None = None,
    batched: bool = False,
    write: Callable[[Any, Any], Any] | None = None,
    checkpoint: PathLike | None = None,
    settings: Any = None,
    keep_checkpoint: bool = False,
    on_start: Callable[[list[int], set[Path]], None] | None = None,
    n_jobs: int | None = None,
    label: str | None = None,
) -> RowResults[Any]:
    """Apply a function to each row, on threads or on the active Dask cluster.

    A row that raises an error becomes a `Failure`, and the others go on. A full disk stops the
    run with an `OSError`, and what had finished stays in the checkpoint.

    Parameters
    ----------
    function
        Takes a row and gives its value. For a cluster, it and the rows must be picklable.
    names
        The names of the rows, for reporting failures. By default, their positions are used.
    batched
        Whether `function` takes a list of rows and gives a list of values. A batch that fails is
        tried again in halves, until the bad rows are found.
    write
        `write(row, value)` saves a row's files, and gives the value to keep instead. It runs on
        this machine, since the workers of a cluster may not see the folder.
    checkpoint
        A file that gets each value as soon as it is ready, so that another call does only the
        other rows. A row is known by its content: a `Path` in it stands for the file's bytes.
        Values must then be numbers, text, lists, dicts and paths. A row is done again if a file
        that its value names has changed.
    settings
        All that decides a value besides the row, such as a model. Values that were found with
        other settings, or by another release, are not used.
    keep_checkpoint
        Whether the checkpoint stays once every row has been tried.
    on_start
        Called before the work, with the positions of the rows that are still to do, and the files
        that these same rows wrote in an earlier call.
    label
        The name of the work, for progress.

    Examples
    --------
    >>> import morphora as mo
    >>> found = mo.map_rows(float, ["1.5", "tall", "4"], names=["a", "b", "c"])
    >>> found.values, [failure.name for failure in found.failures]
    ({0: 1.5, 2: 4.0}, ['b'])
    """
    names = [str(row) for row in range(len(rows))] if names is None else names
    if len(names) != len(rows):
        raise InputError(
            f"There are {len(names)} names for {len(rows)} rows; expected one for each."
        )
    is_remote = on_cluster(n_jobs)
    journal = None if checkpoint is None else Journal(checkpoint)
    keys = _keys(rows, settings, local_jobs(n_jobs)) if journal else []
    values = journal.recall(keys) if journal else {}
    resumed, waiting = len(values), [k for k in range(len(rows)) if k not in values]
    if on_start:
        on_start(waiting, journal.unchanged_files if journal else set())
    if resumed:
        progress.announce(f"Resuming: {resumed} of {counted(len(rows), 'row')} were done.")

    size = -(-len(waiting) // max(_FEWEST_BATCHES, 2 * worker_count(n_jobs))) if batched else 1
    parts = chunks(len(waiting), min(max(size, 1), _LARGEST_BATCH))
    batches = [[(k, rows[k]) for k in waiting[part]] for part in parts]
    attempt = partial(_attempt, function if batched else partial(_each, function))
    finish = partial(_finish, rows, write, journal, keys)
    # A thread keeps its rows at once, without waiting for a slower row before them.
    work = attempt if is_remote else lambda batch: finish(attempt(batch))
    for outcomes in spread(work, batches, n_jobs, label):
        values |= finish(outcomes) if is_remote else outcomes

    if not keep_checkpoint:
        Checkpoint(checkpoint, "").clear()
    ordered = sorted(values.items())
    return RowResults(
        {k: value for k, value in ordered if not isinstance(value, _Failed)},
        [Failure(k, names[k], value.reason) for k, value in ordered if isinstance(value, _Failed)],
        resumed,
    )


@dataclass(frozen=True)
class _Failed:
    reason: str

    @classmethod
    def of(cls, error: Exception) -> "_Failed":
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise error
        return cls(" ".join(explained(error).splitlines()))


def _keys(rows: Sequence[Any], settings: Any, n_jobs: int | None) -> list[str]:
    key = ContentKeys()
    shared = key((morphora.__version__, settings))
    parts = chunks(len(rows), len(rows) // _LARGEST_BATCH + 1)
    found = spread(
        lambda part: [key((shared, row)) for row in rows[part]], parts, n_jobs, "Reading inputs"
    )
    return [each for part in found for each in part]


def _each(function: Callable[[Any], Any], rows: list[Any]) -> list[Any]:
    return [function(row) for row in rows]


def _attempt(function: Callable[[list[Any]], Any], batch: Batch) -> Batch:
    """Return each position with its value, or with why it has none."""
    try:
        values = function([row for _, row in batch])
    except Exception as error:
        failed = _Failed.of(error)
    else:
        return list(zip((k for k, _ in batch), values, strict=True))
    if len(batch) == 1:
        return [(batch[0][0], failed)]
    middle = len(batch) // 2
    return _attempt(function, batch[:middle]) + _attempt(function, batch[middle:])


def _finish(
    rows: Sequence[Any],
    write: Callable[[Any, Any], Any] | None,
    journal: Journal | None,
    keys: list[str],
    outcomes: Batch,
) -> Batch:
    values = dict(outcomes)
    for k, value in outcomes:
        if write and not isinstance(value, _Failed):
            try:
                values[k] = write(rows[k], value)
            except Exception as error:
                values[k] = _Failed.of(error)
    done = {k: value for k, value in values.items() if not isinstance(value, _Failed)}
    if journal and done:
        journal.add({keys[k]: value for k, value in done.items()})
    return list(values.items())
