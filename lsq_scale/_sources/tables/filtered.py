"""A reader of some rows of a table. To its callers the others do not exist, and take up no position."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import add
from typing import Generic, TypeVar

import numpy as np

from ..._execution.merge import merge_all
from ..._execution.run import Run
from ..._execution.threads import in_order
from ..._messages import Keyword, Message
from ..._types import Array, Bools
from ..changes import changed_data
from .batch import Batch
from .reader import Reader, renumbered

T = TypeVar("T")


@dataclass(frozen=True)
class _Filter:
    passes: Callable[[Batch], Bools]
    batch_rows: int
    """So many rows may be copied at once."""
    offsets: Mapping[int, int] | None = None
    """From the position of each such run of rows to the count of those that passed before it."""

    def counts(self, batch: Batch) -> list[tuple[int, int]]:
        runs = batch.split(self.batch_rows)
        return [(rows.offset, int(np.count_nonzero(self.passes(rows)))) for rows in runs]

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        for rows in batch.split(self.batch_rows):
            kept = np.flatnonzero(self.passes(rows))
            if not len(kept):
                continue
            if self.offsets is not None:
                if rows.offset not in self.offsets:
                    raise changed_data("its rows are no longer those that were counted")
                rows = replace(rows, offset=self.offsets[rows.offset])
            yield rows if len(kept) == rows.n else rows.taken(kept)


@dataclass(frozen=True)
class _Passed(Generic[T]):
    """What was made of some rows that passed, which may be nothing."""

    value: T | None


def _merged(merge: Callable[[T, T], T], a: _Passed[T], b: _Passed[T]) -> _Passed[T]:
    return _Passed(merge_all((a.value, b.value), merge))


def _reduced(
    passing: _Filter, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], batch: Batch
) -> _Passed[T] | None:
    return merge_all((_Passed(work(rows)) for rows in passing(batch)), partial(_merged, merge))


def _items(passing: _Filter, work: Callable[[Batch], list[T]], batch: Batch) -> list[T]:
    return [item for rows in passing(batch) for item in work(rows)]


def _none_passes() -> ValueError:
    return ValueError(Message("No row of the data meets the condition in ", Keyword("where"), "."))


class FilteredReader(Reader):
    def __init__(self, reader: Reader, passes: Callable[[Batch], Bools], batch_rows: int) -> None:
        super().__init__(n_rows=None)
        self.likely_rows = reader.likely_rows
        self.scans = reader.scans
        self.beside = reader.beside
        self.rereadable = reader.rereadable
        self.sequential = reader.sequential
        self._reader = reader
        self._filter = _Filter(passes=passes, batch_rows=batch_rows)

    def require_rereadable(self, purpose: str) -> None:
        self._reader.require_rereadable(purpose)

    def require_order(self, purpose: str, remedy: str = "") -> None:
        self._reader.require_order(purpose, remedy)

    def count_rows(self, run: Run) -> int:
        if self.n_rows is not None:
            return self.n_rows
        before = self._reader.scans
        self._reader.count_rows(run)
        offsets = {}
        total = 0
        for position, count in self._reader.reduce(self._filter.counts, add, run) or ():
            offsets[position] = total
            total += count
        if not total:
            raise _none_passes()
        self.scans += 1 + self._reader.scans - before
        self._filter = replace(self._filter, offsets=offsets)
        self.n_rows = total
        return total

    def reduce(self, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        if run.offsets and self.sequential:
            with closing(self.batches(run)) as batches:
                return merge_all(in_order(work, batches, run.threads), merge)
        of_batch = partial(_reduced, self._filter, work, merge)
        passed: _Passed[T] | None = self._reader.reduce(of_batch, partial(_merged, merge), run)
        if passed is None:
            raise _none_passes()
        return passed.value

    def batches(self, run: Run) -> Generator[Batch, None, None]:
        found = False
        for batch in renumbered(chain.from_iterable(map(self._filter, self._reader.batches(run)))):
            found = True
            yield batch
        if not found:
            raise _none_passes()

    def lazily(self, work: Callable[[Batch], list[T]], run: Run) -> Array | None:
        return self._reader.lazily(partial(_items, self._filter, work), run)
