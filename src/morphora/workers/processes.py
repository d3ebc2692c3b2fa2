"""Helper processes, for work that holds Python's global lock too often to gain from threads.

A registration of two small volumes makes thousands of short compiled calls, and spends half its
time between them. Two threads then mostly wait for each other, while two processes do not. A
process takes a second to start, so work begins on threads and moves over once it has lasted.

A helper only ever saves time. Whatever it cannot do, for any reason, is done on the calling thread,
so errors are raised there as usual. It talks through its own pipes, and ends with its parent.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import joblib

from morphora.workers import cluster, parallel
from morphora.workers.helper import DeclinedError, Helper, pack, pack_function

Item = TypeVar("Item")
Result = TypeVar("Result")

# A helper is started for each stretch of this length that a thread has worked beside another.
_PATIENCE_SECONDS = 0.4

_is_inside: ContextVar[bool] = ContextVar("is_inside", default=False)


class Apart(Generic[Item, Result]):
    """A function for `spread`, whose calls may run in helper processes.

    One thread at a time works in this process, and the others each wait for a helper. The function
    follows the rules that `spread` gives for a cluster.
    """

    def __init__(self, function: Callable[[Item], Result]) -> None:
        self._function, self._name = function, object()

    def __call__(self, item: Item) -> Result:
        if _is_inside.get() or not parallel.is_single_task() or cluster.is_worker():
            return self._function(item)
        pool = _pool
        if helper := pool.borrow():
            try:
                with suppress(DeclinedError):
                    if self._packed:
                        return cast(Result, helper.call(self._name, self._packed, pack(item)))
            finally:
                pool.give_back(helper)
            pool.enter()
        token, start, is_crowded = _is_inside.set(True), time.perf_counter(), pool.working > 1
        try:
            return self._function(item)
        finally:
            _is_inside.reset(token)
            pool.leave(time.perf_counter() - start if is_crowded and self._packed else 0.0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Apart, (self._function,)

    @cached_property
    def _packed(self) -> bytes | None:
        with suppress(DeclinedError):
            return pack_function(self._function)
        return None


class _Pool:
    """The helpers of this process, and how many threads are `working` in the process itself."""

    def __init__(self) -> None:
        self.helpers: list[Helper] = []
        self.idle: list[Helper] = []
        self.working, self._starting, self._crowded_seconds = 0, 0, 0.0
        self._lock = threading.RLock()
        # A program that was packed into one file has no Python to start.
        self._can_start = bool(sys.executable) and "frozen" not in vars(sys)

    def borrow(self) -> Helper | None:
        """Return an idle helper if a thread works here already, or else count the caller in."""
        with self._lock:
            if self.working and self.idle:
                return self.idle.pop()
            if self.working and self._crowded_seconds >= _PATIENCE_SECONDS:
                self._start()
            self.enter()
        return None

    def give_back(self, helper: Helper) -> None:
        with self._lock:
            if helper.is_alive:
                self.idle.append(helper)
            elif helper in self.helpers:
                self.helpers.remove(helper)

    def enter(self) -> None:
        with self._lock:
            self.working += 1

    def leave(self, crowded_seconds: float) -> None:
        with self._lock:
            self.working -= 1
            self._crowded_seconds += crowded_seconds

    def end(self) -> None:
        with self._lock:
            helpers, self.helpers, self.idle = self.helpers, [], []
        for helper in helpers:
            helper.end()

    def _start(self) -> None:
        """Start a helper, unless enough are on their way or every core has a process."""
        self._crowded_seconds -= _PATIENCE_SECONDS
        is_enough = self._starting >= self.working or len(self.helpers) + 1 >= joblib.cpu_count()
        if self._can_start and not is_enough:
            try:
                self.helpers.append(helper := Helper())
            except OSError:
                self._can_start = False
            else:
                self._starting += 1
                threading.Thread(target=self._welcome, args=(helper,), daemon=True).start()

    def _welcome(self, helper: Helper) -> None:
        if not helper.has_started():
            self._can_start = False
            helper.end()
        with self._lock:
            self._starting -= 1
            self.give_back(helper)


def _renew_pool() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
atexit.register(lambda: _pool.end())
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_pool)  # The parent's pipes are not the child's.
