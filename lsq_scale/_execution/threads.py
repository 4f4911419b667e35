"""Running work on CPU threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from .._numerics.blas_threads import serial_blas
from .pool import Pending, Pool
from .quota import cpu_quota

S = TypeVar("S")
T = TypeVar("T")


def available_threads() -> int:
    """Return the number of cores that this process may use, by its affinity and its quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def all_at_once(work: Callable[[S], T], items: Iterable[S], threads: int) -> list[T]:
    """Return ``work`` of each item, for work on the host's matrices. Each thread holds its BLAS to one."""

    def alone(item: S) -> T:
        with serial_blas():
            return work(item)

    return list(in_order(alone if threads > 1 else work, items, threads))


def in_order(
    work: Callable[[S], T], items: Iterable[S], threads: int, stop: Callable[[], None] = lambda: None
) -> Generator[T, None, None]:
    """Yield ``work(item)`` for each item in turn, working ahead on threads.

    Only a few items are in flight, so memory stays flat, and an error or Ctrl-C waits for those alone.
    ``stop`` is called before that wait. The items are drawn on the calling thread.
    """
    items = iter(items)
    first = list(islice(items, 2 if threads > 1 else 0))
    if len(first) < 2:
        yield from map(work, chain(first, items))
        return
    pending: deque[Pending[T]] = deque()
    pool = Pool(work, threads)
    try:
        pending.extend(map(pool.submit, first))
        first.clear()
        for item in items:
            pending.append(pool.submit(item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        stop()
        raise
    finally:
        pool.close()


@dataclass(frozen=True)
class ThreadMap:
    """`in_order` on so many threads, for a layer that cannot import it."""

    count: int

    def map(self, work: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
        return in_order(work, items, self.count)
