"""Remembering segmenters and their outlines while one study is fitted many times."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from morphora.workers.shelves import shelf, shelves

Result = TypeVar("Result")

# These belong to the process, since folds run on threads that share no context.
_lock = threading.Lock()
_spans: list[None] = []
_entries: dict[Any, tuple[threading.Lock, list[Any]]] = {}


@contextmanager
def remembering() -> Iterator[None]:
    """Span the fits that may share results. All is forgotten when the last span ends."""
    with _lock:
        _spans.append(None)
    try:
        with shelves(__name__):
            yield
    finally:
        with _lock:
            _spans.pop()
            if not _spans:
                _entries.clear()


def remembered(key: Callable[[], Any], compute: Callable[[], Result]) -> Result:
    """Compute a result, or inside `remembering` take the one with the same key."""
    if (entries := _entries if _spans else shelf(__name__)) is None:
        return compute()
    name = key()
    with _lock:
        turn, results = entries.setdefault(name, (threading.Lock(), []))
    with turn:  # A second fold waits for the first one's training, and does not repeat it.
        if not results:
            results.append(compute())
    result: Result = results[0]
    return result
