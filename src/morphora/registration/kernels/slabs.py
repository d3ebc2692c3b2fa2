"""Sharing one kernel call among threads, so that a single large pair can use them all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

from morphora.runtime.parallel import SlabRunner, in_turn, slab_threads

# Below this many numbers, waking a thread costs more than it saves.
_LEAST_WORK = 100_000

_team: ContextVar[tuple[SlabRunner, int]] = ContextVar("team", default=(in_turn, 1))


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let `share` use this many threads."""
    with slab_threads(count) as runner:
        token = _team.set((runner, count))
        try:
            yield
        finally:
            _team.reset(token)


def share(kernel: Callable[..., None], units: int, work: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over all units.

    A unit is fixed by the arrays' shapes and writes only its own output, so the result has the
    same bits however the units are shared out. `work` is about how many numbers are touched.
    """
    runner, count = _team.get()
    if count == 1 or work < _LEAST_WORK:
        kernel(0, units, *arguments)
        return
    edges = [units * part // count for part in range(count + 1)]
    runner(lambda slab: kernel(*slab, *arguments), list(pairwise(edges)))
