"""A pool of threads whose caller Ctrl-C cannot leave waiting.

`ThreadPoolExecutor` and its futures take their locks in Python code. Ctrl-C there leaves one held, a worker
waits for it, and the shutdown waits for that worker for ever. `SimpleQueue` takes its lock in C.
`Thread.start` does not, so Ctrl-C may still strand a new thread. It is a daemon, and nothing waits for it.
"""

import atexit
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any, Generic, TypeVar

S = TypeVar("S")
T = TypeVar("T")


class Pending(Generic[T]):
    """The outcome of one item, which can be taken once."""

    def __init__(self) -> None:
        self.outcome: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()

    def result(self) -> T:
        outcome = self.outcome.get()
        if isinstance(outcome, tuple):
            return outcome[0]
        try:
            raise outcome
        finally:
            del outcome  # The traceback holds this frame, and a cycle would keep the data alive.


class Pool(Generic[S, T]):
    def __init__(self, work: Callable[[S], T], size: int) -> None:
        self._work = work
        self._size = size
        self._tasks: SimpleQueue[tuple[S, Pending[T]] | None] = SimpleQueue()
        self._threads: list[Thread] = []
        self._closed = False
        _open.add(self)

    def submit(self, item: S) -> Pending[T]:
        pending: Pending[T] = Pending()
        self._tasks.put((item, pending))
        if len(self._threads) < self._size:
            thread = Thread(target=self._serve, name=f"lsq_scale_{len(self._threads)}", daemon=True)
            thread.start()
            self._threads.append(thread)
        return pending

    def close(self) -> None:
        """Wait for the items that have begun, and drop the others."""
        self._closed = True
        for _ in range(self._size):
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()
        _open.discard(self)

    def _serve(self) -> None:
        while task := self._tasks.get():
            try:
                if not self._closed:
                    task[1].outcome.put((self._work(task[0]),))
            except BaseException as error:
                task[1].outcome.put(error)
            del task  # An idle thread holds no data.


_open: set[Pool[Any, Any]] = set()


@atexit.register
def _close_all() -> None:
    """Idle daemons do not hold up the exit, but busy ones must not outlive the interpreter."""
    for pool in list(_open):
        pool.close()
