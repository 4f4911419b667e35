"""Reading remote files, with the first bytes of the next parts on their way meanwhile."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

from ..._execution.dask import active_client
from ..._execution.run import Run
from ..remote.file import WINDOW, Fetch, RemoteFile, offered, within_window
from ..remote.loop import until
from ..remote.store import Span
from .base import Request
from .batch import Batch
from .parts import Part, PendingBatch, RawBatch, joined
from .reader import PartJob, PartReader, PlacedPart
from .storage import DataFile

T = TypeVar("T")

_AHEAD_BYTES = 4 * WINDOW
_AHEAD_FILES = 128
_CSV = re.compile(r"\.[ct]sv(\.(gz|zst))?$", re.I)


@runtime_checkable
class _Planned(Protocol):
    spans: Sequence[Span]
    """The bytes that a part reads first."""


@dataclass(frozen=True)
class Need:
    """What is fetched of a file before a part of it is read."""

    file: RemoteFile
    spans: Sequence[Span]

    @staticmethod
    def of(part: Part, file: DataFile, in_order: bool) -> Need | None:
        """A format is read ``in_order``, or else from its footer."""
        remote = file.remote
        if remote is None or not remote.is_seekable:
            return None
        if remote.is_small:
            return Need(remote, [remote.tail])
        if in_order or file.compression or file.member:
            return Need(remote, within_window(remote.blocks()))
        return Need(remote, [remote.tail, *(part.spans if isinstance(part, _Planned) else ())])

    @property
    def size(self) -> int:
        return sum(span.size for span in self.spans)


def start_early(file: DataFile) -> None:
    """Ask for the bytes that a file of this name needs first, while its folder is still looked at."""
    remote = file.remote
    if remote is None or not remote.is_seekable:
        return
    if file.path.lower().endswith(".parquet"):
        remote.start_early([remote.tail])
    elif _CSV.search(file.path) and active_client() is None:
        remote.start_early(within_window(remote.blocks()))


class _Pass:
    """Starts the fetches of one read of a table, each once, and a bounded way ahead of the readers."""

    def __init__(self, needs: Sequence[Sequence[Need]]) -> None:
        self.needs = needs
        self._started: dict[int, list[Fetch]] = {}
        self._next = 0
        self._lock = threading.Lock()
        self.ended = threading.Event()

    def take(self, position: int) -> list[Fetch]:
        size = 0
        files = 0
        with self._lock:
            own = self._started.pop(position) if position in self._started else self._fetches(position)
            self._next = max(self._next, position + 1)
            for later in range(position + 1, min(position + _AHEAD_FILES, len(self.needs))):
                size += sum(need.size for need in self.needs[later])
                files += len(self.needs[later])
                if size > _AHEAD_BYTES or files > _AHEAD_FILES:
                    break
                if later == self._next:
                    self._started[later] = self._fetches(later)
                    self._next += 1
        return own

    def _fetches(self, position: int) -> list[Fetch]:
        return [Fetch(need.file, need.spans) for need in self.needs[position]]

    def close(self) -> None:
        self.ended.set()
        with self._lock:
            self._next = len(self.needs)
            while self._started:
                for fetch in self._started.popitem()[1]:
                    fetch.cancel()


class _Ahead(Part):
    def __init__(self, part: Part, read: _Pass, position: int) -> None:
        self._part = part
        self._pass = read
        self._position = position
        self.size = part.size
        self.n_rows = part.n_rows

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker does not know which part it will get next."""
        return _alone, (self._part, self._pass.needs[self._position])

    def _fetching(self) -> AbstractContextManager[None]:
        return offered(self._pass.take(self._position))

    def counted(self, request: Request, threads: int) -> Part:
        if self.n_rows is not None:
            return self._part
        with self._fetching():
            return self._part.counted(request, threads)

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        with self._fetching():
            yield from self._part.batches(request)


def _alone(part: Part, needs: Sequence[Need]) -> _Ahead:
    return _Ahead(part, _Pass([needs]), 0)


class RemoteReader(PartReader):
    """Joins each run of parts as for local files, so that a fit has the same bits."""

    def __init__(
        self, runs: Sequence[Sequence[Part]], needs: Sequence[Need | None], request: Request, indexed: bool
    ) -> None:
        remaining = iter(needs)
        self._needs = [list(filter(None, [next(remaining) for _ in run])) for run in runs]
        self._pass = _Pass(self._needs)
        portable = all(need.file.store.is_shared for need in needs if need is not None)
        super().__init__(list(map(joined, runs)), request, portable=portable, indexed=indexed)

    @contextmanager
    def _one_pass(self, counting: bool = False) -> Iterator[None]:
        pairs = zip(self._parts, self._needs, strict=True)
        read = _Pass([[] if counting and part.n_rows is not None else needs for part, needs in pairs])
        self._pass = read
        try:
            yield
        finally:
            read.close()

    def _placed(self) -> list[PlacedPart]:
        placed = super()._placed()
        return [replace(each, part=_Ahead(each.part, self._pass, at)) for at, each in enumerate(placed)]

    def _stop(self) -> None:
        self._pass.close()

    def _on_threads(self, job: PartJob[T], run: Run) -> Iterator[T | None]:
        ended = self._pass.ended

        def stoppable(placed: PlacedPart, *more: Any, **named: Any) -> T | None:
            with until(ended):
                return job(placed, *more, **named)

        return super()._on_threads(stoppable, run)

    def count_rows(self, run: Run) -> int:
        with self._one_pass(counting=True):
            return super().count_rows(run)

    def reduce(self, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        with self._one_pass():
            return super().reduce(work, merge, run)

    def batches(self, run: Run) -> Iterator[Batch]:
        with self._one_pass():
            yield from super().batches(run)

    def stored(self, threads: int) -> Iterator[RawBatch]:
        with self._one_pass():
            parts = [placed.part for placed in self._placed()]
            yield from PartReader(parts, self._request).stored(threads)
