"""Small tables in memory and small local files, whose batches are kept from one read to the next."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..._execution.run import Run
from ..._execution.threads import in_order
from .base import Request
from .batch import Batch
from .parts import Part
from .reader import PartReader, PlacedPart, unreported
from .storage import DataFile, unreadable

T = TypeVar("T")

_MAX_BYTES = 2**23  # of the parts, and of the files that have not settled
_MAX_VALUES = 2**21  # in the batches, which a compressed file may have far more of than its size tells
_VALUES_PER_LEVEL = 16


def is_worth_keeping(parts: Sequence[Part], files: Sequence[DataFile] = ()) -> bool:
    unsettled = sum(file.size for file in files if not file.is_settled)
    return max(sum(part.size for part in parts), unsettled) <= _MAX_BYTES


def has_room_for(values: int) -> bool:
    return 8 * values <= _MAX_BYTES


class _Store:
    """The batches of each part that has been read to its end, for as long as there is room."""

    def __init__(self, views: Collection[str] = ()) -> None:
        self.batches: dict[int, list[Batch]] = {}
        self._views = views
        self._room = _MAX_VALUES
        self._lock = threading.Lock()

    def admits(self, batch: Batch) -> bool:
        levels = sum(len(key.levels) for key in batch.categories.values())
        copies = sum(name not in self._views for name in batch.numbers) + len(batch.categories)
        with self._lock:
            self._room -= batch.n * copies + _VALUES_PER_LEVEL * levels
            return self._room >= 0


@dataclass(frozen=True)
class _KeptPart(PlacedPart):
    store: _Store
    position: int

    def results(
        self, work: Callable[[Batch], T], threads: int = 1, advance: Callable[[float], None] = unreported
    ) -> Iterator[T]:
        if self.position in self.store.batches:
            yield from in_order(work, self.store.batches[self.position], threads)
            return
        batches: list[Batch] | None = []
        for batch, result in super().results(lambda batch: (batch, work(batch)), threads, advance):
            batches = [*batches, batch] if batches is not None and self.store.admits(batch) else None
            yield result
        if batches is not None:
            self.store.batches[self.position] = batches


class KeepingReader(PartReader):
    """``views`` names the columns that stay where they lie, and so take no room."""

    def __init__(
        self, parts: Sequence[Part], request: Request, indexed: bool = False, views: Collection[str] = ()
    ) -> None:
        super().__init__(parts, request, indexed=indexed)
        self._store = _Store(views)

    def count_rows(self, run: Run) -> int:
        if self.n_rows is None:  # so the offsets of the batches so far are wrong
            self._store = _Store()
        return super().count_rows(run)

    def _placed(self) -> list[PlacedPart]:
        placed = enumerate(super()._placed())
        return [_KeptPart(**vars(each), store=self._store, position=position) for position, each in placed]


class KeepingFileReader(KeepingReader):
    """Each read still makes sure that no file has changed.

    A write may not show in the times of a file that has not settled, so its bytes are compared. If they
    differ, the files are read again, and the checksum of the rows decides as it does for large files.
    """

    def __init__(
        self, parts: Sequence[Part], files: Sequence[DataFile], request: Request, indexed: bool
    ) -> None:
        super().__init__(parts, request, indexed)
        self._files = files
        self._contents: list[bytes] | None = None

    def _placed(self) -> list[PlacedPart]:
        for file in self._files if self._store.batches else ():
            file.require_unchanged()
        contents = [_bytes_of(file) for file in self._files if not file.is_settled]
        if contents != self._contents:
            self._store = _Store()
            self._contents = contents
        return super()._placed()


def _bytes_of(file: DataFile) -> bytes:
    try:
        with open(file.path, "rb", buffering=0) as stream:
            return stream.read(file.size)
    except OSError as error:
        raise unreadable(file.path, error) from error
