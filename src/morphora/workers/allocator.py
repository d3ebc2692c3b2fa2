"""The C library's allocator, in the processes that are morphora's own or that work for it."""

import ctypes
import sys
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


@cache
def reuse_freed_memory() -> None:
    """Let glibc keep up to 64 MB of freed arrays, which are the limits that it may reach by itself.

    Memory that is returned to the system must be cleared again for the next array. Dask's nanny has
    every freed array returned, which makes volumes twice as slow.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**26)
