"""Rolling fits of a dataset: chunk after chunk, or as a lazy graph.

A chunk's history is quick to work out from the one before. So only that is done in order, and the fits of
different chunks are made side by side.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from ..._errors import AccuracyWarning, warn
from ..._execution.dask import scan_graph
from ..._execution.run import Run
from ..._execution.threads import in_order
from ..._solvers.cautions import warn_of_narrow_fits
from ..._sources.dataset import Dataset
from ..._sources.screening import Screen
from ..._types import Array, Floats
from .chunk import INEXACT, WITHIN_ROUNDING, Chunk, History, Rolling
from .series import Series, SeriesReader

_CHUNK_VALUES = 2**19
_LEAST_CHUNK_VALUES = 2**15


@dataclass(frozen=True)
class Fitted:
    series: Series
    table: Floats
    """`Chunk.table` of those rows."""


def _reader(data: Dataset, keys: tuple[str, ...], rolling: Rolling) -> SeriesReader:
    values = _CHUNK_VALUES
    if data.source.n_rows is not None:  # Threads share out whole chunks, so a short series has some too.
        values = min(values, max(data.source.n_rows * rolling.model.m // 4, _LEAST_CHUNK_VALUES))
    return SeriesReader(
        screen=Screen(data.schema, data.drop), keys=keys, length=max(values // rolling.model.m + 1, 64)
    )


def in_turn(
    data: Dataset, keys: tuple[str, ...], rolling: Rolling, out: Floats | None = None
) -> Iterator[Fitted]:
    """Yield the fits in the order of the rows, from one read. Memory grows with the windows, not the rows."""
    reader = _reader(data, keys, rolling)
    data.source.require_order("A window of rows")
    flagged = np.zeros(2, dtype=np.int64)
    rows = 0
    with data.progress.stage("Windows") as report, ExitStack() as stack:
        # An error's traceback would keep the read open, and with it a database's connection busy.
        blocks = stack.enter_context(
            closing(each for each in data.source.blocks(Run(data.threads, report=report)))
        )
        chunks = _chunks(chain.from_iterable(map(reader, blocks)), rolling, reader.length)
        for fitted in in_order(partial(_fitted, out), chunks, data.threads):
            flagged += _flagged(fitted.table)
            rows += fitted.series.n
            data.log.n_dropped += fitted.series.dropped
            yield fitted
    data.log.passes += 1
    if not rows:
        raise ValueError("The data has no rows.")
    _warn_of(*flagged)


def _fitted(out: Floats | None, chunk: Chunk) -> Fitted:
    start = chunk.history.rows
    return Fitted(chunk.new, chunk.table(None if out is None else out[:, start : start + chunk.new.n]))


def _chunks(pieces: Iterable[Series], rolling: Rolling, length: int) -> Iterator[Chunk]:
    """Join pieces until they outnumber the rows of the history, which each chunk has to go over again."""
    history = History()
    last = None
    waiting: list[Series] = []
    size = 0
    for piece in pieces:
        if last is not None:
            history = last.following()
            last = None
        waiting.append(piece)
        size += piece.n
        if size >= max(length // 2, 2 * history.size):
            last = Chunk.of(rolling, history, Series.joined(waiting))
            yield last
            waiting = []
            size = 0
    if waiting:
        yield Chunk.of(rolling, history, Series.joined(waiting))


def table_of(data: Dataset, keys: tuple[str, ...], rolling: Rolling) -> tuple[Array, Array]:
    """Return `Chunk.table` with a row for each row, and the count of dropped rows. Both are lazy for Dask."""
    reader = _reader(data, keys, rolling)
    lazy = data.source.lazily(reader, Run(data.threads))
    if lazy is not None:
        steps = _LazySteps(rolling)
        return scan_graph(lazy, History(), steps.following, steps.table, _dropped, rolling.table_width)
    if data.source.n_rows is None:
        return np.hstack([fitted.table for fitted in in_turn(data, keys, rolling)]).T, data.log.n_dropped
    table = np.empty((rolling.table_width, data.source.n_rows))
    rows = sum(fitted.series.n for fitted in in_turn(data, keys, rolling, table))
    return table[:, :rows].T, data.log.n_dropped


@dataclass(frozen=True)
class _LazySteps:
    """The tasks for one of Dask's chunks, which comes as the pieces of each of its blocks."""

    rolling: Rolling

    def _chunk(self, history: History, blocks: list[list[Series]]) -> Chunk | None:
        pieces = list(chain.from_iterable(blocks))
        return Chunk.of(self.rolling, history, Series.joined(pieces)) if pieces else None

    def following(self, history: History, blocks: list[list[Series]]) -> History:
        chunk = self._chunk(history, blocks)
        return history if chunk is None else chunk.following()

    def table(self, history: History, blocks: list[list[Series]]) -> Floats:
        chunk = self._chunk(history, blocks)
        table = np.empty((self.rolling.table_width, 0)) if chunk is None else chunk.table()
        _warn_of(*_flagged(table))
        return table.T


def _dropped(history: History) -> int:
    return history.dropped


def _flagged(table: Floats) -> list[int]:
    flags = table[-1].astype(np.int8)
    return [int(np.count_nonzero(flags & flag)) for flag in (INEXACT, WITHIN_ROUNDING)]


def _warn_of(inexact: int, within_rounding: int) -> None:
    if within_rounding:
        warn_of_narrow_fits(f"{within_rounding:,} windows")
    if inexact:
        warn(
            f"The fits of {inexact:,} windows may have fewer than 11 correct digits, as their values or "
            "weights differ vastly in size. They are NaN where a column is 1e30 times beyond its usual size.",
            AccuracyWarning,
        )
