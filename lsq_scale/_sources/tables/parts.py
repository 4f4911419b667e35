"""The parts of a table: files, or ranges of rows, which can be read apart from each other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, zip_longest
from typing import TypeAlias

import pyarrow as pa

from ..._execution.threads import in_order
from .base import Request
from .batch import Places

SMALL_PART = 2**20
"""Bytes, below which the fixed cost of a batch would outweigh that of a part's rows."""
_JOINED_SIZE = 2**22
_JOINED_COUNT = 128  # so that a cluster and the progress bar still have tasks to go by


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows, in whichever types the table stores them."""

    columns: Mapping[str, pa.Array | pa.ChunkedArray]
    """A float64 NumPy array serves too, for a column that is wanted as numbers alone."""
    n: int
    places: Places = field(default_factory=Places)
    size: float = 0.0
    """Its share of `Part.size`, for the progress bar."""

    def read(self) -> RawBatch:
        return self


@dataclass(frozen=True)
class DeferredBatch:
    """A batch whose parsing or conversion is left to whichever thread works on it."""

    read: Callable[[], RawBatch]
    n: int | None = None
    """Its rows, if they are known before it is read."""


PendingBatch: TypeAlias = RawBatch | DeferredBatch


class Part(ABC):
    """One that names its data, and does not hold it, can be sent to the workers of a cluster."""

    size: float
    """About its bytes."""
    n_rows: int | None = None
    """If it is known, so is the ``n`` of every batch."""

    @abstractmethod
    def batches(self, request: Request) -> Iterator[PendingBatch]:
        """Yield the rows in order, cut in the same way each time.

        To be `counted`, the part is asked for no columns, and must still cut in that way.
        """

    def counted(self, request: Request, threads: int) -> Part:
        """Return the part with its `n_rows` known."""
        if self.n_rows is not None:
            return self
        pending = self.batches(replace(request, uses={}))
        return _Counted(self, tuple(in_order(lambda batch: batch.read().n, pending, threads)))

    def changed(self) -> ValueError:
        """Return the error for rows that are not those that were counted."""
        return ValueError("The table changed while it was being read.")


def total_rows(parts: Iterable[Part]) -> int | None:
    total = 0
    for part in parts:
        if part.n_rows is None:
            return None
        total += part.n_rows
    return total


class _Counted(Part):
    """A part that is held to the lengths that its batches had."""

    def __init__(self, part: Part, lengths: tuple[int, ...]) -> None:
        self._part = part
        self._lengths = lengths
        self.size = part.size
        self.n_rows = sum(lengths)

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        for pending, n in zip_longest(self._part.batches(request), self._lengths):
            if pending is None or n is None:
                raise self._part.changed()
            yield DeferredBatch(read=partial(self._read, pending, n), n=n)

    def _read(self, pending: PendingBatch, n: int) -> RawBatch:
        batch = pending.read()
        if batch.n != n:
            raise self._part.changed()
        return batch


def small_runs(parts: Iterable[Part], cost: int) -> list[list[Part]]:
    """Group the small parts by their sizes alone. Each byte counts ``cost`` times."""
    runs: list[list[Part]] = []
    room = 0.0
    for part in parts:
        size = cost * part.size
        small = size < SMALL_PART
        if small and size < room and len(runs[-1]) < _JOINED_COUNT:
            runs[-1].append(part)
            room -= size
        else:
            runs.append([part])
            room = _JOINED_SIZE - size if small else 0.0
    return runs


def joined(run: Sequence[Part]) -> Part:
    return run[0] if len(run) == 1 else Joined(run)


class Joined(Part):
    """Small parts whose rows share batches, wherever their columns are stored in the same types."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.size = sum(part.size for part in parts)
        self.n_rows = total_rows(parts)

    def counted(self, request: Request, threads: int) -> Part:
        return Joined([part.counted(request, threads) for part in self._parts])

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        waiting: list[RawBatch] = []
        rows = 0
        for batch in (pending.read() for part in self._parts for pending in part.batches(request)):
            if not batch.n:
                continue
            if waiting and (rows + batch.n > request.batch_rows or not _same_types(waiting[0], batch)):
                yield concatenated(waiting)
                waiting = []
                rows = 0
            waiting.append(batch)
            rows += batch.n
        if waiting:
            yield concatenated(waiting)


def _same_types(a: RawBatch, b: RawBatch) -> bool:
    return all(column.type == b.columns[name].type for name, column in a.columns.items())


def concatenated(batches: Sequence[RawBatch]) -> RawBatch:
    """Join batches that each come from one place."""
    if len(batches) == 1:
        return batches[0]
    *starts, n = accumulate((batch.n for batch in batches), initial=0)
    columns = {
        name: pa.chunked_array([array for batch in batches for array in arrays_of(batch.columns[name])])
        for name in batches[0].columns
    }
    places = Places(phrases=tuple(batch.places.of_row(0) for batch in batches), starts=tuple(starts))
    return RawBatch(columns=columns, n=n, places=places, size=sum(batch.size for batch in batches))


def arrays_of(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return list(column.chunks) if isinstance(column, pa.ChunkedArray) else [column]
