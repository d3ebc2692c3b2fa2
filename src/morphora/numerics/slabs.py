"""Sharing one compiled loop among threads, so that a single large array can use them all."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

# Below this many numbers, waking a thread costs more than it saves.
_LEAST_WORK = 100_000

_team: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("team", default=None)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let `share` use this many threads."""
    with ThreadPoolExecutor(max(min(count, os.cpu_count() or 1) - 1, 1)) as pool:
        token = _team.set((pool, count) if count > 1 else None)
        try:
            yield
        finally:
            _team.reset(token)


def share(loop: Callable[..., None], units: int, work: int, *arguments: Any) -> None:
    """Call `loop(start, stop, *arguments)` over all units.

    A unit is fixed by the arrays' shapes and writes only its own output, so the result has the
    same bits however the units are shared out. `work` is about how many numbers are touched.
    """
    if work < _LEAST_WORK or (team := _team.get()) is None:
        loop(0, units, *arguments)
        return
    pool, count = team
    own, *rest = pairwise(units * part // count for part in range(count + 1))
    others = [pool.submit(loop, *slab, *arguments) for slab in rest]
    loop(*own, *arguments)  # If the caller slept, two other threads could wake on its one core.
    for other in others:
        other.result()
