"""Reading a table's batches on threads or on a cluster, and merging what is made of them in row order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import add
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..._execution.dask import active_client, reduce_parts
from ..._execution.memory import keep_freed_memory
from ..._execution.merge import merge_all
from ..._execution.run import Run
from ..._execution.threads import in_order
from ..._types import Array, Floats
from ..changes import read_only_once
from .base import Request
from .batch import Batch, Beside
from .decode import Decoder
from .parts import Part, PendingBatch, RawBatch, total_rows

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_LARGE_PART = 2**28  # bytes; Ctrl-C and the progress bar wait for a part that has a thread to itself


class Reader(ABC):
    """The rows of some columns of a table. Every read cuts them into the same batches, none of them empty."""

    rereadable = True
    sequential = False
    """Whether the batches are drawn one after another, so that their offsets are right without a count."""

    def __init__(self, n_rows: int | None) -> None:
        self.n_rows = n_rows
        self.likely_rows = n_rows
        """The same before any filter, or else an estimate, if there is one."""
        self.scans = 0
        """The reads that counting the rows has taken."""
        self.beside = Beside()
        """Arrays of which each batch gets its own rows. They need `n_rows`."""

    def require_rereadable(self, purpose: str) -> None:
        """Announce a read that no `Dataset` sees, and that another will follow."""
        if not self.rereadable:
            raise read_only_once(purpose)

    def require_order(self, purpose: str, remedy: str = "") -> None:  # noqa: B027
        """Do as `Source.require_order` does."""

    @abstractmethod
    def count_rows(self, run: Run) -> int:
        """Set and return `n_rows`, which makes every `Batch.offset` right."""

    @abstractmethod
    def reduce(self, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        """Apply ``work`` to every batch, and merge the results as `Source.reduce` does."""

    @abstractmethod
    def batches(self, run: Run) -> Iterator[Batch]:
        """Yield the batches in order, in this process and in flat memory."""

    def map(self, work: Callable[[Batch], Floats], width: int, run: Run) -> Array:
        """Apply ``work``, which gives a row for each row, to every batch, and stack the results."""
        return stacked(self.reduce(partial(listed, work), add, run), width)

    def lazily(self, work: Callable[[Batch], list[T]], run: Run) -> Array | None:
        """Do as `Source.lazily` does, with the items that ``work`` makes of each batch."""
        return None


def listed(work: Callable[[Batch], T], batch: Batch) -> list[T]:
    return [work(batch)]


def stacked(arrays: list[Floats] | None, width: int) -> Floats:
    if not arrays:
        return np.empty((0, width))
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def unreported(size: float) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class PlacedPart:
    """A part with all that is needed to read it, here or on a worker."""

    part: Part
    request: Request
    offset: int
    beside: Beside
    """The part's own rows of the arrays."""

    def results(
        self, work: Callable[[Batch], T], threads: int = 1, advance: Callable[[float], None] = unreported
    ) -> Iterator[T]:
        """Yield ``work`` of each batch in order, and ``advance`` by its size."""
        keep_freed_memory()
        decoder = Decoder(self.request)

        def finish(numbered: tuple[int, PendingBatch]) -> tuple[float, list[T]]:
            start, pending = numbered
            raw = pending.read()
            if not raw.n:
                return raw.size, []
            beside = self.beside.rows(start, start + raw.n)
            return raw.size, [work(decoder.decode(raw, self.offset + start, beside))]

        for size, results in in_order(finish, _numbered(self.part.batches(self.request)), threads):
            advance(size)
            yield from results


def _numbered(batches: Iterable[PendingBatch]) -> Iterator[tuple[int, PendingBatch]]:
    """Yield each batch after the count of rows before it."""
    start = 0
    for batch in batches:
        yield start, batch
        start += batch.n or 0


def renumbered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Give the right offsets to all the batches of a table, whether or not its rows were counted."""
    offset = 0
    for batch in batches:
        yield replace(batch, offset=offset)
        offset += batch.n


@dataclass(frozen=True)
class PartReduction(Generic[T]):
    """Merges what ``work`` makes of the batches of one part."""

    work: Callable[[Batch], T | None]
    merge: Callable[[T, T], T]

    def __call__(
        self, placed: PlacedPart, threads: int = 1, advance: Callable[[float], None] = unreported
    ) -> T | None:
        return merge_all(placed.results(self.work, threads, advance), self.merge)


def _count_part(
    placed: PlacedPart, threads: int = 1, advance: Callable[[float], None] = unreported
) -> list[Part]:
    return [placed.part.counted(placed.request, threads)]


class PartJob(Protocol[T_co]):
    def __call__(
        self, placed: PlacedPart, threads: int = ..., advance: Callable[[float], None] = ...
    ) -> T_co | None: ...


class _Meter:
    """Reports the bytes of the parts that are done, and of the batches of the next one."""

    def __init__(self, parts: Sequence[Part], run: Run) -> None:
        self._report = run.report
        self._total = sum(part.size for part in parts)
        self._finished = 0.0
        self._begun = 0.0

    def advance(self, size: float) -> None:
        self._begun += size
        self._report(min(self._finished + self._begun, self._total), self._total)

    def finish(self, part: Part) -> None:
        self._finished += part.size
        self._begun = 0.0
        self._report(self._finished, self._total)


class PartReader(Reader):
    """Reads a list of parts.

    Parameters
    ----------
    portable
        Whether the workers of a cluster can read the parts for themselves.
    indexed
        Whether the parts can be counted without reading their rows.
    """

    def __init__(
        self, parts: Sequence[Part], request: Request, *, portable: bool = False, indexed: bool = False
    ) -> None:
        super().__init__(total_rows(parts))
        self._parts = parts
        self._request = request
        self._portable = portable
        self._indexed = indexed

    def count_rows(self, run: Run) -> int:
        if self.n_rows is None:
            counted: list[Part] | None = self._reduce_parts(_count_part, add, run)
            self._parts = counted or []
            self.n_rows = total_rows(self._parts) or 0
            self.scans += not self._indexed
        return self.n_rows

    def reduce(self, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        job = PartReduction(work=work, merge=merge)
        return self._reduce_parts(job, merge, run)

    def batches(self, run: Run) -> Iterator[Batch]:
        meter = _Meter(self._parts, run)

        def of_every_part() -> Iterator[Batch]:
            for placed in self._placed():
                yield from placed.results(lambda batch: batch, run.threads, meter.advance)
                meter.finish(placed.part)

        return renumbered(of_every_part())

    def stored(self, threads: int) -> Iterator[RawBatch]:
        """Yield the batches in order, with their columns as the table stores them."""
        for part in self._parts:
            batches = in_order(lambda pending: pending.read(), part.batches(self._request), threads)
            yield from (batch for batch in batches if batch.n)

    def _placed(self) -> list[PlacedPart]:
        placed = []
        offset = 0
        for part in self._parts:
            n = part.n_rows or 0
            beside = self.beside.rows(offset, offset + n)
            placed.append(PlacedPart(part=part, request=self._request, offset=offset, beside=beside))
            offset += n
        return placed

    def _reduce_parts(self, job: PartJob[T], merge: Callable[[T, T], T], run: Run) -> T | None:
        if self._portable and active_client() is not None:
            return reduce_parts(job, self._placed(), merge, run)
        return merge_all(self._on_threads(job, run), merge)

    def _stop(self) -> None:
        """Hear that the parts which threads are still reading are no longer wanted."""

    def _on_threads(self, job: PartJob[T], run: Run) -> Iterator[T | None]:
        """Yield the result of each part.

        The threads share the batches of a part that is large, or more than one thread's share of the table.
        Of the others, each thread takes a whole one. The tree of merges is the same either way.
        """
        meter = _Meter(self._parts, run)
        share = sum(part.size for part in self._parts) / min(run.threads, 8)
        for shared, group in groupby(self._placed(), lambda each: each.part.size > min(share, _LARGE_PART)):
            parts = list(group)
            if shared:
                results: Iterator[T | None] = (job(each, run.threads, meter.advance) for each in parts)
            else:
                results = in_order(job, parts, run.threads, self._stop)
            for placed, result in zip(parts, results, strict=True):
                meter.finish(placed.part)
                yield result
