"""A place on each of a cluster's workers, where tasks keep things for later tasks.

A shelf is the result of a task that is tied to its worker. Dask therefore drops it when the client
lets go of it, and also when the client dies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary


class Shelf(dict[Any, Any]):
    """What one worker keeps. It never moves to another."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, ()


# In the client: each open block's name, and the futures of its shelves by client and worker.
_wanted: dict[object, tuple[str, dict[tuple[str, str], Any]]] = {}
# In a worker: the shelves that Dask still holds.
_held: WeakValueDictionary[str, Shelf] = WeakValueDictionary()
# Whether what is being pickled goes to a worker, so that it may refer to a shelf.
is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)


@contextmanager
def shelves(name: str) -> Iterator[None]:
    """Let the workers that get tasks within this block have a shelf of this name, until it ends."""
    _wanted[block := object()] = name, {}
    try:
        yield
    finally:
        del _wanted[block]


def shelf(name: str) -> Shelf | None:
    """Return this worker's shelf. Other processes have none."""
    return _held.get(name)


def provide_shelves(client: Any) -> None:
    """Give each of a client's workers the shelves that it lacks."""
    for name, futures in list(_wanted.values()):
        for worker in client.nthreads():
            if (client.id, worker) not in futures:
                futures[client.id, worker] = client.submit(
                    _new_shelf, name, workers=[worker], priority=1, pure=False
                )


def _new_shelf(name: str) -> Shelf:
    return _held.setdefault(name, Shelf())
