"""Sharing one compiled loop among threads, so that a single large array can use them all."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

# Below this many numbers, waking a thread costs more than it saves.
_LEAST_WORK = 100_000

# Where the other threads find their calls, where they report, and how many threads there are.
# An executor's futures would take longer than most of these calls.
_Team = tuple[SimpleQueue[Any], SimpleQueue[Exception | None], int]
_team: ContextVar[_Team | None] = ContextVar("team", default=None)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let `share` use this many threads."""
    team: _Team = SimpleQueue(), SimpleQueue(), count
    others = range(max(min(count, os.cpu_count() or 1) - 1, 1) if count > 1 else 0)
    for _ in others:
        threading.Thread(target=_serve, args=team[:2], daemon=True).start()
    token = _team.set(team if count > 1 else None)
    try:
        yield
    finally:
        _team.reset(token)
        for _ in others:
            team[0].put(None)


def _serve(calls: SimpleQueue[Any], reports: SimpleQueue[Exception | None]) -> None:
    while call := calls.get():
        try:
            reports.put(call[0](*call[1:]))
        except Exception as error:
            reports.put(error)
        del call  # It holds large arrays.


def share(loop: Callable[..., None], units: int, work: int, *arguments: Any) -> None:
    """Call `loop(start, stop, *arguments)` over all units.

    A unit is fixed by the arrays' shapes and writes only its own output, so the result has the
    same bits however the units are shared out. `work` is about how many numbers are touched.
    """
    if work < _LEAST_WORK or (team := _team.get()) is None:
        loop(0, units, *arguments)
        return
    calls, reports, count = team
    own, *rest = pairwise(units * part // count for part in range(count + 1))
    for slab in rest:
        calls.put((loop, *slab, *arguments))
    loop(*own, *arguments)  # If the caller slept, two other threads could wake on its one core.
    for error in filter(None, [reports.get() for _ in rest]):
        raise error
