"""All that morphora asks of Dask: which client is active, a connection, and tasks."""

import pickle
import pkgutil
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import joblib

from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.workers.allocator import reuse_freed_memory
from morphora.workers.shelves import is_sending, provide_shelves

_CONNECT_SECONDS, _WORKER_SECONDS = 3, 10
# A function up to this size goes with every task, which is quicker than fetching it once.
_SMALL_BYTES = 2**20


def active_client() -> Any:
    """Return the client of joblib's Dask backend, or Dask's default one. A worker has neither."""
    if is_worker():
        return None
    backend, _ = joblib.parallel.get_active_backend()
    return getattr(backend, "client", None) or _ask_dask("default_client")


def is_worker() -> bool:
    return _ask_dask("get_worker") is not None


def _ask_dask(getter: str) -> Any:
    # Importing Dask takes half a second, and whoever has a client has imported it.
    try:
        return getattr(sys.modules["distributed"], getter)()
    except (KeyError, ValueError):
        return None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send all work to the Dask scheduler at `address`, once it is known to be of use."""
    with needing("dask", "A scheduler"):
        from distributed import Client
    try:
        # Given no address, Dask would start a cluster of its own.
        client = Client(address or "tcp://", timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}); expected an address such as "
            "tcp://HOST:8786. Start one with `dask scheduler`, or leave the address out."
        ) from error
    with client:
        _check_workers(client)
        yield


@contextmanager
def submitting(client: Any, function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
    """Send a function to the cluster, and give a way to get its future for an item."""
    import dask.config
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    def submit(task: Callable[..., Any], *arguments: Any) -> Any:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return client.submit(task, *arguments, pure=False)

    try:
        provide_shelves(client)
        shared: Any = _packed((function, uuid.uuid4()))  # No later spread takes it for its own.
        if len(shared) > _SMALL_BYTES:
            # The result of a task is made again if its worker dies. Scattered data would be lost.
            shared = submit(_Function, shared)
        yield lambda item: submit(_remote_task, shared, _packed(item))
    except KilledWorker as error:
        raise ConnectionError(
            "The same task ended several Dask workers. Give each thread more memory, or set a "
            "lower resolution."
        ) from error
    except (CancelledError, CommClosedError) as error:
        raise ConnectionError(f"The Dask scheduler dropped the work ({error}).") from error


def _packed(value: Any) -> bytes:
    """Pickle a value, so that Dask does not search its lists and tuples for tasks of its own."""
    from distributed.protocol.pickle import dumps

    token = is_sending.set(True)
    try:
        return bytes(dumps(value))
    finally:
        is_sending.reset(token)


class _Function:
    """A pickled function, which each worker unpickles once, and inside a task."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    @cached_property
    def unpacked(self) -> Any:
        return pickle.loads(self._packed)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Function, (self._packed,)


_latest_function = lru_cache(1)(_Function)


def _remote_task(shared: _Function | bytes, item: bytes) -> Any:
    reuse_freed_memory()
    function = _latest_function(shared) if isinstance(shared, bytes) else shared
    return function.unpacked(pickle.loads(item))


def _check_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise InputError(
            f"The scheduler has no workers after {_WORKER_SECONDS} s; expected at least one. "
            f"Start some with `dask worker {client.scheduler.address}`."
        ) from error
    name = "morphora:__version__"
    ours = pkgutil.resolve_name(name)
    for worker, version in client.run(pkgutil.resolve_name, name, on_error="return").items():
        if version != ours:
            raise InputError(
                f"The worker {worker} answered {version!r} when asked for morphora's version; "
                f"expected {ours}. Install that release on every worker."
            )
