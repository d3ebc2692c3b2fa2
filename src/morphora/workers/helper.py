"""One helper process: both ends of the pipes through which it is given calls."""

import io
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from types import FunctionType
from typing import IO, Any

import numpy as np

import morphora
from morphora.persistence.atomic import remove_unfinished
from morphora.workers import parallel
from morphora.workers.allocator import reuse_freed_memory

_IDLE_SECONDS = 60
_PIPE_BYTES = 2**18
# Ctrl-C and `kill` are left to the parent. When it ends, the helper tidies up and ends too.
_START = """
import signal, sys
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, signal.SIG_IGN)
sys.path[:] = sys.argv[1:]
from morphora.workers.helper import serve
serve()
"""
# A user's own class may count on living in the user's process, so it is never sent.
_PORTABLE = {"morphora", "numpy", "scipy", "sklearn", *sys.stdlib_module_names}


class DeclinedError(Exception):
    """A call cannot be sent to a helper, or it failed there."""


class Helper:
    """The parent's end. The process keeps the latest function that it was sent."""

    def __init__(self) -> None:
        self._name: object = None
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=_PIPE_BYTES,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def has_started(self) -> bool:
        """Wait until the process is ready, and tell whether it runs this release."""
        with suppress(Exception):
            return bool(self._receive() == morphora.__version__)
        return False

    def call(self, name: object, function: bytes, item: bytes) -> Any:
        """Return the result of a packed function, which `name` stands for, on a packed item."""
        try:
            _send((None if name is self._name else function, item), self._process.stdin)
            answer = self._receive()
        except Exception as error:
            self.end()
            raise DeclinedError from error
        self._name = name if answer else None
        if not answer:
            raise DeclinedError
        result, caught = answer
        for warning in caught:
            warnings.warn(warning, stacklevel=2)
        return result

    def end(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Leaving the block closes the pipes, and waits.
            pass

    def _receive(self) -> Any:
        assert self._process.stdout
        return pickle.load(self._process.stdout)


def pack(value: Any) -> bytes:
    packed = io.BytesIO()
    try:
        _Packer(packed, pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception as error:
        raise DeclinedError from error
    return packed.getvalue()


def pack_function(function: Callable[[Any], Any]) -> bytes:
    """Pack a function with the folder and the variables under which it would run here."""
    try:
        return pack((function, Path.cwd(), dict(os.environ)))
    except OSError as error:
        raise DeclinedError from error


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType)
        if is_code and value.__module__.partition(".")[0] not in _PORTABLE:
            raise pickle.PicklingError(value.__module__)
        return NotImplemented


def _send(value: Any, pipe: IO[bytes] | None) -> None:
    assert pipe
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    """Answer the parent's calls, until it ends or has asked for nothing in a while."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in 0, 1:  # A library that prints must not write into the answers.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    waiting: SimpleQueue[tuple[bytes | None, bytes]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    reuse_freed_memory()
    _load_libraries()
    function: Any = None
    with suppress(Empty, OSError):
        _send(morphora.__version__, answers)
        while True:
            packed, item = waiting.get(timeout=_IDLE_SECONDS)
            try:
                function = _unpack_function(packed) if packed else function
                answer = _answer(function, item)
            except Exception:
                answer = pickle.dumps(None)
            answers.write(answer)
            answers.flush()
            del packed, item, answer
    os._exit(0)


def _listen(requests: IO[bytes], waiting: SimpleQueue[Any]) -> None:
    try:
        while True:
            waiting.put(pickle.load(requests))
    finally:
        remove_unfinished()
        os._exit(0)


def _load_libraries() -> None:
    """Do now what would delay the first call, while the parent's threads still take the work."""
    from morphora.numerics.separable import Separable

    with parallel.one_blas_thread():
        Separable([np.eye(2)])(np.ones(2, np.float32))
    morphora.register  # noqa: B018


def _unpack_function(packed: bytes) -> Any:
    function, folder, variables = pickle.loads(packed)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    return function


def _answer(function: Callable[[Any], Any], item: bytes) -> bytes:
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = parallel.as_task(function, 1, pickle.loads(item))
    return pickle.dumps((result, [each.message for each in caught or ()]), pickle.HIGHEST_PROTOCOL)
