"""Holding BLAS to one thread, so that it does not compete with ours and gives the same bits each time.

NumPy and SciPy may each bring a BLAS. SciPy's is loaded only when a fit first needs it, which can be in the
middle of `serial_blas`. So get at `scipy.linalg` through `scipy_linalg`, which extends the limit to it.
"""

import functools
import importlib
import os
import threading
from contextlib import AbstractContextManager, ExitStack
from types import ModuleType

from threadpoolctl import LibController, ThreadpoolController


class _Libraries:
    """The BLAS libraries that are loaded now."""

    def __init__(self) -> None:
        blas = ThreadpoolController().select(user_api="blas")
        per_thread = [each.filepath for each in blas.lib_controllers if _limit_is_per_thread(each)]
        self.per_thread = blas.select(filepath=per_thread)
        self.process_wide = [each for each in blas.lib_controllers if each.filepath not in per_thread]
        # threadpoolctl lets the first thread that sets OpenBLAS's limit own it, and ignores other threads,
        # until the owner leaves a `with limit()` block. This block limits no library, and only does that.
        self._ownership = blas.select(filepath=[]).limit()

    def set_process_wide(self, limits: list[int]) -> None:
        with self._ownership:
            for library, limit in zip(self.process_wide, limits, strict=True):
                library.set_num_threads(limit)


def _limit_is_per_thread(library: LibController) -> bool:
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


class _ProcessLimit:
    """The process-wide limit. The first holder sets it, and the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._holders = 0
        self._libraries: _Libraries | None = None
        self._original: dict[str, int] = {}
        """The limit to restore, by the library's path."""

    def acquire(self) -> _Libraries:
        with self.lock:
            if self._libraries is None:
                self._libraries = _Libraries()
            if self._holders == 0:
                self._original.clear()
                self._set(self._libraries)
            self._holders += 1
            return self._libraries

    def release(self) -> None:
        with self.lock:
            assert self._libraries is not None
            self._holders -= 1
            if self._holders == 0:
                limits = [self._original[library.filepath] for library in self._libraries.process_wide]
                self._libraries.set_process_wide(limits)

    def find_new_libraries(self) -> None:
        with self.lock:
            self._libraries = _Libraries()
            if self._holders:
                self._set(self._libraries)

    def _set(self, libraries: _Libraries) -> None:
        for library in libraries.process_wide:
            self._original.setdefault(library.filepath, library.num_threads)
        libraries.set_process_wide([1] * len(libraries.process_wide))


_LIMIT = _ProcessLimit()

if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it lacks.
    os.register_at_fork(
        before=_LIMIT.lock.acquire, after_in_parent=_LIMIT.lock.release, after_in_child=_LIMIT.lock.release
    )


class _SerialBlas:
    # A class and not a generator, since a small fit enters five of these.
    _per_thread: ExitStack | None = None

    def __enter__(self) -> None:
        libraries = _LIMIT.acquire().per_thread
        if libraries.lib_controllers:
            self._per_thread = ExitStack()
            self._per_thread.enter_context(libraries.limit(limits=1))

    def __exit__(self, *exception: object) -> None:
        try:
            if self._per_thread is not None:
                self._per_thread.close()
        finally:
            _LIMIT.release()


def serial_blas() -> AbstractContextManager[None, None]:
    """Hold BLAS to one thread within a ``with`` block. Blocks may nest, and overlap between threads."""
    return _SerialBlas()


@functools.cache
def scipy_linalg() -> ModuleType:
    """Import `scipy.linalg`, and bring its BLAS under `serial_blas`."""
    module = importlib.import_module("scipy.linalg")
    _LIMIT.find_new_libraries()
    return module
