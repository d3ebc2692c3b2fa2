"""All that morphora asks of Dask: which client is active, a connection, and tasks."""

import pickle
import pkgutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import joblib

from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.workers.allocator import reuse_freed_memory

_CONNECT_SECONDS, _WORKER_SECONDS = 3, 10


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
    """Send a function to the cluster once, and give a way to get its future for an item."""
    import dask.config
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError
    from distributed.protocol.pickle import dumps

    def submit(task: Callable[..., Any], *shared: Any, payload: Any) -> Any:
        # As bytes, so that Dask does not search lists and tuples for tasks of its own.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return client.submit(task, *shared, dumps(payload), pure=False)

    try:
        # The result of a task is made again if its worker dies. Scattered data would be lost.
        shared = submit(pickle.loads, payload=function)
        yield lambda item: submit(_remote_task, shared, payload=item)
    except KilledWorker as error:
        raise ConnectionError(
            "The same task ended several Dask workers. Give each thread more memory, or set a "
            "lower resolution."
        ) from error
    except (CancelledError, CommClosedError) as error:
        raise ConnectionError(f"The Dask scheduler dropped the work ({error}).") from error


def _remote_task(function: Callable[[Any], Any], item: bytes) -> Any:
    reuse_freed_memory()
    return function(pickle.loads(item))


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
