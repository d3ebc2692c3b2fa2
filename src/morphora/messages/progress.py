"""Progress of long work, for whoever listens. The library itself never prints."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

__all__ = ["listen"]

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_on_event: ContextVar[Callable[[str], None] | None] = ContextVar("on_event", default=None)


@contextmanager
def listen(listener: Listener, on_event: Callable[[str], None] | None = None) -> Iterator[None]:
    """Call `listener(label, done, total)` as work started by this thread advances.

    `on_event` is given a sentence when, for example, a run resumes or a file has been written.

    Examples
    --------
    >>> import morphora as mo
    >>> with mo.progress.listen(lambda label, done, total: print(f"{label}: {done} of {total}")):
    ...     found = mo.map_rows(abs, [-1, 2], label="Working")
    Working: 0 of 2
    Working: 1 of 2
    Working: 2 of 2
    """
    tokens = _listener.set(listener), _on_event.set(on_event)
    try:
        yield
    finally:
        _listener.reset(tokens[0])
        _on_event.reset(tokens[1])


def announce(sentence: str) -> None:
    """Tell whoever listens of an event."""
    if on_event := _on_event.get():
        on_event(sentence)


def track(items: Iterable[Item], label: str | None, total: int) -> Iterator[Item]:
    """Yield the items, and tell the listener how many are done. Unlabelled work is silent."""
    listener = _listener.get()
    if listener is None or label is None:
        yield from items
        return
    try:
        listener(label, 0, total)
        for done, item in enumerate(items, start=1):
            yield item
            if done < total:
                listener(label, done, total)
    finally:
        listener(label, total, total)
