"""Extra processes, for arithmetic that holds Python's global lock too often to gain from threads.

A registration of two small volumes makes thousands of short compiled calls. Two threads then
mostly wait for each other's turn with the lock, while two processes do not.
"""

import gc
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import cache, cached_property, lru_cache
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any, TypeVar, cast

import joblib
import numpy as np
from joblib.externals import loky

from morphora.workers import parallel
from morphora.workers.allocator import reuse_freed_memory

Result = TypeVar("Result")

# Starting a process costs about a second, so the threads first do this much work themselves.
_PATIENCE_SECONDS = 0.6
_IDLE_SECONDS = 300
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

_cores = cache(joblib.cpu_count)


def call_apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function. On one of several threads of a `spread`, it may run in another process.

    The function and its arguments can be pickled. It reads no file, and changes nothing that it
    is given. Its errors and warnings are raised here.
    """
    if (fellows := parallel.fellow_threads()) and _cores() > 1:
        return _pool(os.getpid(), min(fellows, _cores() - 1)).call(function, *arguments)
    return function(*arguments)


class _Pool:
    """Runs a call in one of `count` other processes if it is up and free, or else in this one."""

    def __init__(self, count: int) -> None:
        self._count, self._seconds_here = count, 0.0
        self._free, self._starting = threading.Semaphore(count), threading.Lock()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if self._seconds_here >= _PATIENCE_SECONDS:
            with self._starting:
                executor, first_answer = self._started
            if first_answer.done() and self._free.acquire(blocking=False):
                try:
                    return cast(Result, _call_on(executor, function, arguments))
                finally:
                    self._free.release()
        start = time.monotonic()
        result = function(*arguments)
        self._seconds_here += time.monotonic() - start
        return result

    @cached_property
    def _started(self) -> tuple[Any, Future[int]]:
        # Nothing is written to this pipe. It closes when this process ends, however that happens.
        watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        # Not loky's reusable executor, which joblib would take for its own.
        executor = loky.ProcessPoolExecutor(
            self._count,
            timeout=_IDLE_SECONDS,
            initializer=_prepare,
            initargs=(watched,),
            env=_ONE_THREAD,
        )
        # A user's own child process would otherwise wait at its end for these to become idle.
        Finalize(self, executor.shutdown, exitpriority=20)
        return executor, executor.submit(os.getpid)


@lru_cache(1)
def _pool(owner: int, count: int) -> _Pool:
    """Return the pool of the process `owner`. A forked process cannot use its parent's."""
    return _Pool(count)


def _call_on(executor: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        result, caught = executor.submit(_with_warnings, function, arguments).result()
    except BrokenExecutor as error:
        _pool.cache_clear()
        raise ChildProcessError(
            "A worker process ended unexpectedly, usually for lack of memory. Try again with "
            "fewer jobs."
        ) from error
    for warning in caught:
        warnings.warn(warning, stacklevel=4)
    return result


def _with_warnings(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    with parallel.one_blas_thread(), warnings.catch_warnings(record=True, action="always") as seen:
        result = function(*arguments)
    return result, [each.message for each in seen or ()]


def _prepare(watched: Connection) -> None:
    """Tie a new process to its parent, and load what would delay its first call."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
    threading.Thread(target=_end_with, args=(watched,), daemon=True).start()
    reuse_freed_memory()
    import morphora
    from morphora.numerics.separable import Separable

    morphora.register  # noqa: B018
    Separable([np.eye(2)])(np.ones(2, np.float32))
    gc.freeze()  # Loky collects garbage every second, and need not search the libraries.


def _end_with(watched: Connection) -> None:
    try:
        watched.poll(None)
    finally:
        os._exit(0)
