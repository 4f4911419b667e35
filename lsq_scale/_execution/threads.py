"""Running work on CPU threads, with BLAS kept out of their way."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")


def available_threads() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(work: Callable[[S], T], items: Iterable[S], threads: int) -> Iterator[T]:
    """Yield ``work(item)`` for each item in turn, working ahead on threads.

    Only a few items are in flight, so memory stays flat, and an error or Ctrl-C waits for those alone.
    The items are drawn on the calling thread.
    """
    items = iter(items)
    first = list(islice(items, 2 if threads > 1 else 0))
    if len(first) < 2:
        yield from map(work, chain(first, items))
        return
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="lsq_scale")
    try:
        pending.extend(pool.submit(work, item) for item in first)
        first.clear()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@functools.cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Return the BLAS libraries whose limit holds for the process, and those where it is per thread."""
    import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be found)

    blas = ThreadpoolController().select(user_api="blas")
    own = {
        library["filepath"]: library["internal_api"] == "mkl"
        or (library["internal_api"], library.get("threading_layer")) == ("openblas", "openmp")
        for library in blas.info()
    }
    shared, local = (
        blas.select(filepath=[path for path in own if own[path] == kind]) for kind in (False, True)
    )
    return shared, local


def _set_limits(libraries: ThreadpoolController, limits: list[int]) -> None:
    for library, limit in zip(libraries.lib_controllers, limits, strict=True):
        library.set_num_threads(limit)
    # The thread that sets OpenBLAS's limit owns it, and others are ignored, until it leaves a `with` block.
    with libraries.select(filepath=[]).limit():
        pass


_lock = threading.Lock()
_holders = 0
_original: list[int] = []

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Where the limit is process-wide, the last of several users lifts it."""
    global _holders
    with _lock:
        shared, local = _libraries()
        if _holders == 0:
            _original[:] = [library.num_threads for library in shared.lib_controllers]
            _set_limits(shared, [1] * len(_original))
        _holders += 1
    try:
        with local.limit(limits=1) if local.lib_controllers else nullcontext():
            yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _set_limits(shared, _original)
