"""Running a job on the rows that several arguments share, of which at least one is in Dask."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from operator import add, itemgetter
from typing import Any, Generic, TypeVar

import numpy as np

from ..._backends import backend_of
from ..._execution.dask import map_graph, on_top, reduce_graph, unique_name
from ..._execution.dask_internals import held_partition
from ..._execution.merge import merge_all
from ..._execution.run import Run
from ..._types import Array
from ..arrays import row_mismatch
from ..changes import changed_data, is_stored
from ..indexes import IndexComparison, indexes_of
from . import chunks
from .order import in_one_order, require_known_order

T = TypeVar("T")

Segment = Mapping[str, list[Any]]
"""The same rows of each argument, as its chunks from left to right."""

Pieces = Sequence[Sequence[list[Any]]]
"""The rows of one task: by argument, then from top to bottom, then from left to right."""


class AlignedRows:
    """Arguments that are computed together, and matched by position. The first is X, or a table.

    Bands of unknown length are paired off on trust, and each task reports the lengths that it found.
    Where they differ, that pass has served to count the rows, and the next one cuts them to match.

    A job takes the position of a `Segment`, which is right in a run with offsets, and the segment.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._graph, arguments = in_one_order(given)
        self.scans = 0
        """The reads that have only counted rows."""
        self._counted: int | None = None
        """The rows that a read has found. Chunks may declare another number."""
        self._adopt(arguments)

    def _adopt(self, arguments: list[chunks.Chunked]) -> None:
        self.arguments = arguments
        totals = {each.what: sum(each.lengths) for each in arguments if each.lengths is not None}
        self.n_rows = next(iter(totals.values()), None)
        lead = arguments[0].what
        for what, total in totals.items():
            if lead in totals and total != totals[lead]:
                raise row_mismatch(what, total, totals[lead], lead)

    def gathered(self, max_values: int) -> Any:
        """Return a lone frame as one of pandas, if it is small and its graph holds its partitions."""
        import pandas as pd

        table, *others = self.arguments
        if others:
            return None
        columns = table.empty.columns
        parts = []
        for (key,) in table.bands:
            part = held_partition(self._graph, key)
            if part is None or not part.columns.is_unique or is_stored(part):
                return None
            max_values -= len(part) * len(columns)
            if max_values < 0:
                return None
            parts.append(part if part.columns.equals(columns) else part[columns])
        # pandas would convert columns whose types differ.
        types = [list(part.dtypes) for part in parts]
        return pd.concat(parts, ignore_index=True) if types.count(types[0]) == len(types) else None

    def count(self, run: Run) -> int:
        """Find the lengths that are unknown, in one read of the arguments concerned. Return the rows."""
        unknown = [each for each in self.arguments if each.lengths is None]
        if unknown:
            # In order of position, so that bands with a common parent are counted while it is in memory.
            bands = [
                (i / len(each.bands), each.what, band)
                for each in unknown
                for i, band in enumerate(chunks.whole_bands(each))
            ]
            calls = [(what, band) for _, what, band in sorted(bands, key=itemgetter(0))]
            found = reduce_graph(self._graph, _named_length, calls, add, run) or ()
            self.scans += 1
            lengths = {each.what: tuple(n for what, n in found if what == each.what) for each in unknown}
            self._adopt(
                [replace(each, lengths=lengths.get(each.what, each.lengths)) for each in self.arguments]
            )
            self._counted = self.n_rows
        return self.n_rows or 0

    def reduce(
        self, job: Callable[[int, Segment], T | None], merge: Callable[[T, T], T], run: Run
    ) -> T | None:
        """Merge the job's results in row order, as `Source.reduce` does."""
        plan = self._plan(run)
        outcome = self._outcome(plan, _calls(plan), job, merge, run)
        if plan.paired:
            self._learn(outcome.lengths, firm=run.offsets)
            if not chunks.can_pair(self.arguments):
                self.scans += 1
                return self.reduce(job, merge, run)
        if outcome.indexes is not None:
            outcome.indexes.check()
        return outcome.value

    def in_turn(self, job: Callable[[int, Segment], list[T]], run: Run) -> Iterator[T]:
        """Yield the items of the job's results in order, computing one band at a time."""
        plan = self._plan(replace(run, offsets=len(self.arguments) > 1))
        for done, call in enumerate(_calls(plan), 1):
            outcome = self._outcome(plan, [call], job, add, Run(run.threads))
            _check_alone(self._cutter, outcome)
            yield from outcome.value or ()
            run.report(done, len(plan.pieces))

    def map(self, job: Callable[[int, Segment], Array], width: int, no_rows: Array, run: Run) -> Array:
        """Stack the job's results, a row for each row, as a lazy array of chunks like ``no_rows``."""
        return self._lazy(partial(_map_band, self._cutter, job, width), width, no_rows, run)

    def lazily(self, job: Callable[[int, Segment], list[T]], run: Run) -> Array:
        """Return a lazy array with the rows' chunks, each of which is really the list of the job's items."""
        return self._lazy(partial(_list_band, self._cutter, job), 1, np.empty((0, 0), dtype=object), run)

    def _lazy(self, leaf: Callable[[int, Pieces], Array], width: int, no_rows: Array, run: Run) -> Array:
        require_known_order(self.arguments[0])
        plan = self._plan(run)
        graph = on_top(self._graph, unique_name("lsq-rows"), plan.tasks)
        return map_graph(graph, leaf, _calls(plan), plan.lengths, width, no_rows)

    @property
    def _cutter(self) -> _Cutter:
        return _Cutter(
            whats=tuple(each.what for each in self.arguments),
            partitioned=frozenset(each.what for each in self.arguments if each.bands),
        )

    def _plan(self, run: Run) -> chunks.Plan:
        if run.offsets or not chunks.can_pair(self.arguments):
            self.count(run)
        return chunks.plan(self.arguments)

    def _outcome(
        self,
        plan: chunks.Plan,
        calls: list[tuple[int, Any]],
        job: Callable[[int, Segment], T | None],
        merge: Callable[[T, T], T],
        run: Run,
    ) -> _Outcome[T]:
        graph = on_top(self._graph, unique_name("lsq-rows"), plan.tasks)
        leaf = partial(_reduce_band, self._cutter, job, merge)
        outcome: _Outcome[T] | None = reduce_graph(graph, leaf, calls, partial(_Outcome.merge, merge), run)
        assert outcome is not None  # a Dask collection has at least one chunk
        return outcome

    def _learn(self, found: Sequence[Sequence[int]], firm: bool) -> None:
        """Record the real lengths of paired bands. If the old ones are ``firm``, they must agree."""
        lengths = list(zip(self.arguments, zip(*found, strict=True), strict=True))
        for each, real in lengths:
            if self._counted not in (None, sum(real)):
                raise changed_data(f"{each.what} had {self._counted:,} rows, and then {sum(real):,}")
            if firm:
                for expected, rows in zip(each.lengths or (), real, strict=True):
                    chunks.check_length(each.what, rows, expected)
        self._adopt([replace(each, lengths=real) for each, real in lengths])
        self._counted = self.n_rows


def _calls(plan: chunks.Plan) -> list[tuple[int, Any]]:
    offsets = accumulate(plan.lengths or [0] * len(plan.pieces), initial=0)
    return list(zip(offsets, plan.pieces, strict=False))


def _named_length(what: str, band: list[Any]) -> tuple[tuple[str, int]]:
    return ((what, chunks.band_length(what, band)),)


@dataclass(frozen=True)
class _Cutter:
    """Cuts the real chunks of a task into segments, without copying them."""

    whats: tuple[str, ...]
    partitioned: frozenset[str]
    """The arguments that are in Dask."""

    def bounds(self, pieces: Pieces) -> list[list[int]]:
        return [
            [0, *accumulate(chunks.band_length(what, band) for band in bands)]
            for what, bands in zip(self.whats, pieces, strict=True)
        ]

    def segments(self, pieces: Pieces) -> Iterator[tuple[int, Segment]]:
        """Yield the start and the chunks of each run of rows in which no argument passes to another band."""
        bounds = self.bounds(pieces)
        at = [0] * len(pieces)
        pieces = [[list(map(chunks.readable, band)) for band in bands] for bands in pieces]
        for start, stop in pairwise(sorted(set().union(*bounds))):
            rows = {}
            for i, (bands, edges) in enumerate(zip(pieces, bounds, strict=True)):
                while edges[at[i] + 1] <= start:
                    at[i] += 1
                top = edges[at[i]]
                rows[self.whats[i]] = [chunks.cut(chunk, start - top, stop - top) for chunk in bands[at[i]]]
            yield start, rows

    def compared_indexes(self, segment: Segment) -> IndexComparison | None:
        indexes = indexes_of({what: band[0] for what, band in segment.items()})
        return IndexComparison.of(indexes, self.partitioned) if len(indexes) > 1 else None


@dataclass(frozen=True)
class _Outcome(Generic[T]):
    """The result of some tasks, and the evidence that their rows were matched rightly."""

    value: T | None
    lengths: tuple[tuple[int, ...], ...]
    """The rows that were found, by task and then by argument."""
    indexes: IndexComparison | None

    @staticmethod
    def merge(merge: Callable[[T, T], T], a: _Outcome[T], b: _Outcome[T]) -> _Outcome[T]:
        return _Outcome(
            value=merge_all((a.value, b.value), merge),
            lengths=a.lengths + b.lengths,
            indexes=merge_all((a.indexes, b.indexes), add),
        )


def _reduce_band(
    cutter: _Cutter,
    job: Callable[[int, Segment], T | None],
    merge: Callable[[T, T], T],
    offset: int,
    pieces: Pieces,
) -> _Outcome[T]:
    lengths = tuple(edges[-1] for edges in cutter.bounds(pieces))
    segments = list(cutter.segments(pieces)) if len(set(lengths)) == 1 else []
    return _Outcome(
        value=merge_all((job(offset + start, segment) for start, segment in segments), merge),
        lengths=(lengths,),
        indexes=merge_all((cutter.compared_indexes(segment) for _, segment in segments), add),
    )


def _check_alone(cutter: _Cutter, outcome: _Outcome[T]) -> None:
    """Refuse what one task's rows show to be matched wrongly, where no merge will see them all."""
    (lengths,) = outcome.lengths
    for what, length in zip(cutter.whats, lengths, strict=True):
        chunks.check_length(what, length, lengths[0])
    if outcome.indexes is not None:
        outcome.indexes.check(whole=False)


def _list_band(
    cutter: _Cutter, job: Callable[[int, Segment], list[T]], offset: int, pieces: Pieces
) -> list[T]:
    outcome = _reduce_band(cutter, job, add, offset, pieces)
    _check_alone(cutter, outcome)
    return outcome.value or []


def _map_band(
    cutter: _Cutter, job: Callable[[int, Segment], Array], width: int, offset: int, pieces: Pieces
) -> Array:
    results = _list_band(cutter, lambda start, segment: [job(start, segment)], offset, pieces)
    if not results:
        return chunks.no_rows(pieces[0][0][0] if pieces[0] else None, width)
    first, *others = results
    backend = backend_of(first)
    with backend.on_device_of(first):
        return backend.xp.concat(results) if others else first
