"""The source for Dask arrays and frames: a tree reduction that reads each chunk once, where it lies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from operator import add, itemgetter
from typing import Any, Generic, TypeVar

import numpy as np

from ..._backends import Block, backend_of, is_instance
from ..._errors import listing
from ..._execution.dask import active_client, map_graph, on_top, reduce_graph, unique_name
from ..._execution.merge import merge_all
from ..._execution.run import Run
from ..._model.schema import Schema
from ..._types import Array
from ..arrays import ArraySource, index_mismatch, index_pairs, row_mismatch
from ..base import Source
from ..operands import operand, side_by_side
from . import chunks as chunks

T = TypeVar("T")


class DaskSource(Source):
    """X with its y, weights and keys, of which at least one is in Dask. Rows are matched by position.

    Bands of unknown length are paired off on trust, and each task reports the lengths that it found.
    Where they differ, that pass has served to count the rows, and the next one cuts them to match.
    """

    def __init__(
        self, X: Any, y: Any = None, weights: Any = None, keys: Mapping[str, Any] | None = None
    ) -> None:
        given = {"X": X, "y": y, "weights": weights, **(keys or {})}.items()
        self._graph, arguments = chunks.chunked({what: data for what, data in given if data is not None})
        empties = {each.what: each.empty for each in arguments}
        self.schema = _array_source(empties).schema
        self._like = getattr(X, "_meta", X)
        self._counted = False
        self._adopt(arguments)

    def _adopt(self, arguments: list[chunks.Chunked]) -> None:
        self._arguments = arguments
        totals = {each.what: sum(each.lengths) for each in arguments if each.lengths is not None}
        self.n_rows = totals.get("X", next(iter(totals.values()), None))
        for what, total in totals.items():
            if "X" in totals and total != totals["X"]:
                raise row_mismatch(what, total, totals["X"])

    def count_rows(self, run: Run) -> int:
        if self.n_rows is None:
            self._count(run)
        return self.n_rows or 0

    def _count(self, run: Run) -> None:
        """Find the lengths that are unknown, in one read of the arguments concerned."""
        unknown = [each for each in self._arguments if each.lengths is None]
        if not unknown:
            return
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
        self._adopt([replace(each, lengths=lengths.get(each.what, each.lengths)) for each in self._arguments])

    def _plan(self, run: Run) -> chunks.Plan:
        if run.offsets or not chunks.can_pair(self._arguments):
            self._count(run)
        return chunks.plan(self._arguments)

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        plan = self._plan(run)
        graph = on_top(self._graph, unique_name("lsq-rows"), plan.tasks)
        leaf = partial(_reduce_band, self._reader(run), work, merge)
        outcome: _Outcome[T] | None = reduce_graph(
            graph, leaf, self._calls(plan), partial(_Outcome.merge, merge), run
        )
        assert outcome is not None  # a Dask collection has at least one chunk
        if plan.paired:
            self._learn(outcome.lengths, firm=self._counted or run.offsets)
            if not chunks.can_pair(self._arguments):
                self.scans += 1
                return self.reduce(work, merge, run)
        differs, balance = outcome.indexes
        for i, j in np.argwhere((differs > 0) & (balance == 0)):
            raise index_mismatch(self._arguments[i].what, self._arguments[j].what)
        return outcome.value

    def _learn(self, found: Sequence[Sequence[int]], firm: bool) -> None:
        """Record the real lengths of paired bands. If the old ones are ``firm``, they must agree."""
        lengths = list(zip(self._arguments, zip(*found, strict=True), strict=True))
        for each, real in lengths if firm else ():
            for expected, rows in zip(each.lengths or (), real, strict=True):
                chunks.check_length(each.what, rows, expected)
        self._counted = True
        self._adopt([replace(each, lengths=real) for each, real in lengths])

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        plan = self._plan(run)
        graph = on_top(self._graph, unique_name("lsq-rows"), plan.tasks)
        # The result may be computed on any scheduler, so each task keeps to one thread.
        leaf = partial(_map_band, self._reader(replace(run, threads=1)), work, width)
        return map_graph(graph, leaf, self._calls(plan), plan.lengths, width, _no_rows(self._like, 0))

    def _calls(self, plan: chunks.Plan) -> list[tuple[int, Any]]:
        offsets = accumulate(plan.lengths or [0] * len(plan.pieces), initial=0)
        return list(zip(offsets, plan.pieces, strict=False))

    def _reader(self, run: Run) -> _Reader:
        # Threads that Dask has no chunk for work within the chunks. A worker's threads are its own affair.
        bands = next(len(each.bands) for each in self._arguments if each.bands)
        threads = 1 if active_client() else max(run.threads // bands, 1)
        whats = tuple(each.what for each in self._arguments)
        return _Reader(whats, self.schema, Run(threads, run.offsets, run.block_values, min_rows=run.min_rows))


def _array_source(arguments: Mapping[str, Any]) -> ArraySource:
    keys = {name: labels for name, labels in arguments.items() if name not in chunks.NUMERIC}
    return ArraySource(arguments["X"], arguments.get("y"), arguments.get("weights"), keys)


def _no_rows(like: Any, width: int) -> Array:
    """Return an empty float64 matrix of the kind that work on such a chunk gives."""
    return (backend_of(like).xp if is_instance(like, "cupy", "ndarray") else np).empty((0, width))


def _named_length(what: str, band: list[Any]) -> tuple[tuple[str, int]]:
    return ((what, chunks.band_length(what, band)),)


Pieces = Sequence[Sequence[list[Any]]]
"""The rows of one task: by argument, then from top to bottom, then from left to right."""


@dataclass(frozen=True)
class _Reader:
    """Turns the real chunks of a task into sources, without copying them."""

    whats: tuple[str, ...]
    schema: Schema
    run: Run

    def bounds(self, pieces: Pieces) -> list[list[int]]:
        return [
            [0, *accumulate(chunks.band_length(what, band) for band in bands)]
            for what, bands in zip(self.whats, pieces, strict=True)
        ]

    def segments(self, pieces: Pieces) -> Iterator[tuple[int, list[list[Any]]]]:
        """Yield the start and the chunks of each run of rows in which no argument passes to another band."""
        bounds, at = self.bounds(pieces), [0] * len(pieces)
        pieces = [[list(map(chunks.readable, band)) for band in bands] for bands in pieces]
        for start, stop in pairwise(sorted(set().union(*bounds))):
            rows = []
            for i, (bands, edges) in enumerate(zip(pieces, bounds, strict=True)):
                while edges[at[i] + 1] <= start:
                    at[i] += 1
                top = edges[at[i]]
                rows.append([chunks.cut(chunk, start - top, stop - top) for chunk in bands[at[i]]])
            yield start, rows

    def source(self, rows: list[list[Any]]) -> ArraySource:
        given = {what: _joined(what, band) for what, band in zip(self.whats, rows, strict=True)}
        source = _array_source(given)
        found, declared = source.schema, self.schema
        for what, real, expected, named in (
            ("X", found.names, declared.names, found.named and declared.named),
            ("y", found.targets, declared.targets, is_instance(given.get("y"), "pandas", "DataFrame")),
        ):
            if len(real) != len(expected) or (named and real != expected):
                raise ValueError(
                    f"A chunk of {what} has the columns {listing(real)}, but {what} declares "
                    f"{listing(expected)}. Correct the chunks or the meta that were given to Dask."
                )
        return source


def _joined(what: str, band: list[Any]) -> Any:
    if len(band) == 1:
        return band[0]
    if any(is_instance(chunk, "scipy.sparse", "sparray", "spmatrix") for chunk in band):
        from scipy import sparse

        return sparse.hstack([sparse.csr_array(chunk) for chunk in band], format="csr")
    return side_by_side([operand(what, chunk) for chunk in band])


@dataclass(frozen=True)
class _Outcome(Generic[T]):
    """The result of some tasks, and the evidence that their rows were matched rightly."""

    value: T | None
    lengths: tuple[tuple[int, ...], ...]
    """The rows that were found, by task and then by argument."""
    indexes: Any
    """By pair of arguments: in how many places their pandas indexes differ, and the difference of their
    sums of hashes. If the first is not zero and the second is, they have the same labels in another order."""

    @staticmethod
    def merge(merge: Callable[[T, T], T], a: _Outcome[T], b: _Outcome[T]) -> _Outcome[T]:
        return _Outcome(merge_all((a.value, b.value), merge), a.lengths + b.lengths, a.indexes + b.indexes)


def _reduce_band(
    reader: _Reader,
    work: Callable[[Block], T | None],
    merge: Callable[[T, T], T],
    offset: int,
    pieces: Pieces,
) -> _Outcome[T]:
    lengths = tuple(edges[-1] for edges in reader.bounds(pieces))
    indexes = np.zeros((2, len(pieces), len(pieces)), dtype=np.uint64)

    def results() -> Iterator[T | None]:
        for start, rows in reader.segments(pieces):
            indexes[...] += _compare_indexes([band[0] for band in rows])
            yield reader.source(rows).reduce(partial(_at, offset + start, work), merge, reader.run)

    return _Outcome(merge_all(results(), merge) if len(set(lengths)) == 1 else None, (lengths,), indexes)


def _compare_indexes(rows: list[Any]) -> Any:
    found = np.zeros((2, len(rows), len(rows)), dtype=np.uint64)
    for i, j in index_pairs(rows):
        from pandas.util import hash_pandas_object

        ours, theirs = (hash_pandas_object(rows[each].index).to_numpy() for each in (i, j))
        found[:, i, j] = 1, (ours - theirs).sum()
    return found


def _map_band(
    reader: _Reader, work: Callable[[Block], Array], width: int, offset: int, pieces: Pieces
) -> Array:
    bounds = reader.bounds(pieces)
    for what, edges in zip(reader.whats, bounds, strict=True):
        chunks.check_length(what, edges[-1], bounds[0][-1])
    parts = [
        reader.source(rows).map(partial(_at, offset + start, work), width, reader.run)
        for start, rows in reader.segments(pieces)
    ]
    if not parts:
        return _no_rows(pieces[0][0][0] if pieces[0] else None, width)
    backend = backend_of(parts[0])
    with backend.on_device_of(parts[0]):
        return parts[0] if len(parts) == 1 else backend.xp.concat(parts)


def _at(offset: int, work: Callable[[Block], T], block: Block) -> T:
    return work(replace(block, offset=block.offset + offset))
