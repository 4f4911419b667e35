"""The process's own memory."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Give back the pages of small arrays that are gone. glibc keeps those that lie between others."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    if trim is not None:
        trim(ctypes.c_size_t(0))
