"""The one place that spreads work over threads or a cluster.

Work goes to a Dask cluster while joblib's Dask backend or a default `distributed.Client` is
active, unless `n_jobs` is 1. Otherwise it goes to threads.
"""

import importlib
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from morphora.messages import progress
from morphora.messages.errors import InputError
from morphora.workers import cluster

Item = TypeVar("Item")
Result = TypeVar("Result")

# Tasks in flight for each worker. Results wait for their turn, so this bounds their memory.
_AHEAD = 3
# A task on a cluster costs some 15 ms, whatever it does. The most items bound its bytes.
_PARCEL_SECONDS, _PARCEL_ITEMS = 0.25, 16
# Inside a task: the threads that its own spreads may use.
_share: ContextVar[int | None] = ContextVar("share", default=None)
# Inside a task on a thread: the threads of the outermost spread.
_crowd: ContextVar[int] = ContextVar("crowd", default=1)


def worker_count(n_jobs: int | None) -> int:
    """Return the workers that `n_jobs` stands for: None is one and -1 is all, as in joblib.

    With a cluster it is the cluster's threads, and inside a task at most that task's share.
    """
    if n_jobs == 0:
        raise InputError(
            "n_jobs=0 is not valid; expected a number of threads, or -1 for all cores."
        )
    if client := _client(n_jobs):
        return max(1, sum(client.nthreads().values()))
    share = 1 if cluster.is_worker() else _share.get()
    if share == 1:
        return 1
    wanted = int(joblib.effective_n_jobs(n_jobs))
    return min(wanted, share or wanted)


def on_cluster(n_jobs: int | None) -> bool:
    """Tell whether `spread` would send its items to a cluster."""
    return _client(n_jobs) is not None


def local_jobs(n_jobs: int | None) -> int | None:
    """Return the `n_jobs` for work that takes less time than sending it to a cluster."""
    return 1 if on_cluster(n_jobs) else n_jobs


def spread(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    label: str | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, from threads or the active cluster.

    For a cluster's sake, `function` can be pickled (a module's function, a bound method or a
    `partial`), changes nothing that it is given, and reads its own files. A large one travels
    once, and items with their task. An item should be a few milliseconds to a second of work.

    Only a few tasks run ahead of the caller, and BLAS has one thread throughout. Spreads inside
    `function` share the threads that are left over.
    """
    with one_blas_thread(), ExitStack() as stack:
        results: Iterator[Result] = map(function, items)
        if len(items) > 1 and (client := _client(n_jobs)):
            submit = stack.enter_context(cluster.submitting(client, partial(_timed, function)))
            results = stack.enter_context(closing(_in_parcels(submit, items, worker_count(None))))
        elif len(items) > 1 and (workers := worker_count(n_jobs)) > 1:
            pool = ThreadPoolExecutor(workers)
            stack.callback(pool.shutdown, wait=False)  # Ctrl-C does not wait for running items.
            share, crowd = max(1, workers // len(items)), max(workers, _crowd.get())
            submit = partial(pool.submit, partial(_task, function, share, crowd))
            results = stack.enter_context(closing(_in_order(submit, items, workers)))
        yield from progress.track(results, label, len(items))


def chunks(count: int, size: int) -> list[slice]:
    """Cut `count` items into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


_blas_lock = threading.RLock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, since its bits depend on the count.

    The setting belongs to the process, so the first thread in sets it and the last restores it.
    """
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()


@cache
def _blas() -> Any:
    importlib.import_module("scipy.linalg")  # It brings its own BLAS, which is found if loaded.
    return ThreadpoolController().select(user_api="blas")


def _client(n_jobs: int | None) -> Any:
    """Return the Dask client that should run the work, or None. A task never submits tasks."""
    return None if n_jobs == 1 or _share.get() else cluster.active_client()


def fellow_threads() -> int:
    """Return how many threads work beside this task, or 0 if it has further threads of its own."""
    return _crowd.get() - 1 if _share.get() == 1 else 0


def _task(function: Callable[[Item], Result], share: int, crowd: int, item: Item) -> Result:
    """Call a function whose own spreads may use `share` threads."""
    tokens = _share.set(share), _crowd.set(crowd)
    try:
        with one_blas_thread():
            return function(item)
    finally:
        _share.reset(tokens[0])
        _crowd.reset(tokens[1])


def _timed(function: Callable[[Item], Result], items: list[Item]) -> tuple[list[Result], float]:
    start = time.perf_counter()
    return [_task(function, 1, 1, item) for item in items], time.perf_counter() - start


def _in_parcels(
    submit: Callable[[list[Item]], Any], items: Sequence[Item], workers: int
) -> Generator[Any]:
    """Send quick items several to a task, as many as those done so far show to be worth one."""
    done, spent = 0, 1e-9

    def parcels() -> Iterator[list[Item]]:
        waiting, left = iter(items), len(items)
        while left:
            size = max(1, min(int(_PARCEL_SECONDS * done / spent), _PARCEL_ITEMS, left // workers))
            yield list(islice(waiting, size))
            left -= size

    with closing(_in_order(submit, parcels(), workers)) as returned:
        for results, seconds in returned:
            done, spent = done + len(results), spent + seconds
            yield from results


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], workers: int) -> Generator[Any]:
    futures: deque[Any] = deque()
    try:
        for item in items:
            futures.append(submit(item))
            if len(futures) >= _AHEAD * workers:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()
