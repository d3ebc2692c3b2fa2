"""How inner loops are compiled.

Rules for a compiled loop, each of which avoids a known failure of Numba:

- It calls only loops in its own file, because the cache misses edits to other files. The
  exceptions are `lanes` and `primitives`.
- It is serial, and threads come from `parallel`: two threads entering a parallel loop can kill
  the process.
- Its caller passes C-ordered, writable arrays of one fixed dtype, so that it compiles once.
- It clamps indices as integers, because a NaN that becomes an index crashes the interpreter.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Without "nnan" and "ninf", which would make isnan false.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    loop = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        loop.enable_caching()
    return cast(Function, loop)


def borrowing(function: Function) -> Function:
    """Compile a loop that allocates nothing, without counting references to its arrays.

    Otherwise each array handed to an inlined piece can cost two atomic operations.
    """
    return compiled(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a small piece into the loops that call it."""
    piece = numba.njit(function, fastmath=_FAST_MATH, error_model="numpy", forceinline=True)
    return cast(Function, piece)
