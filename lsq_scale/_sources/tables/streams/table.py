"""What all streamed tables share. Each kind adds its schema, and a way to scan some of its columns."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from ...._backends import is_instance
from ...._execution.run import Run
from ...._types import Array
from ...arrow_labels import without_rows
from ...indexes import IndexComparison, indexes_of
from ...opening import is_lazy
from ..base import Column, Request
from ..batch import Places
from ..beside import TABLE, brought_beside
from ..memory import MemoryTable
from ..parts import RawBatch
from ..reader import Reader
from ..table import Hints, Table
from .cutting import in_equal_batches
from .drift import Drift
from .errors import drawn_without_leaks, without_leaks
from .order import Order
from .reader import StreamReader

Frames = Generator[object, None, None]
"""Of pandas, Polars or Arrow. Closing it ends the query."""


def template_of(schema: pa.Schema) -> MemoryTable:
    return MemoryTable(without_rows(schema), Hints())


class StreamedTable(Table):
    """Its frames are drawn in turn on the calling thread, while other threads work on the earlier ones."""

    rereadable = True
    borrowed = False
    """Whether a frame's memory may be used again for the next, or hold other columns too."""

    def __init__(self, template: MemoryTable) -> None:
        """``template`` has the table's columns. It needs no rows."""
        self._template = template
        self._drift = Drift(self.first_column)
        self._indexes: Mapping[str, Any] = {}
        """Those of any pandas series beside the table."""
        self.names = self._template.names

    @abstractmethod
    def frames(self, names: Sequence[str], rows: int) -> Frames:
        """Yield all the rows, in frames with at least these columns and at best of that length."""

    def order(self) -> Order:
        return Order.FIXED

    def first_column(self, name: str) -> Column:
        """Describe a column before the read."""
        return self._template.column(name)

    @property
    def ordinary(self) -> Sequence[str]:
        return self._template.ordinary

    def column(self, name: str) -> Column:
        return self._drift.column(name)

    def select(self, request: Request) -> StreamReader:
        return StreamReader(self._batches, partial(without_leaks, self.order), request, self.rereadable)

    def select_beside(self, request: Request, arrays: Mapping[str, Array], data: object, run: Run) -> Reader:
        """The rows come in turn, so they need no counting: the read is held to the arrays' length."""
        reader = self.select(request)
        what, first = next(iter(arrays.items()))
        reader.require_order(f"An array as {what}", "Make it a column of the query, and pass its name")
        reader.beside = brought_beside((), len(first), arrays, counted=what)
        self._indexes = indexes_of({what: each for what, each in arrays.items() if not is_lazy(each)})
        reader.paired = (what, len(first))
        return reader

    def _batches(self, request: Request) -> Generator[RawBatch, None, None]:
        """Cut the rows by their count alone, so that no sum depends on how an engine's threads were timed."""
        with closing(self.frames(list(request.uses) or self.names[:1], request.batch_rows)) as frames:
            drawn = drawn_without_leaks(frames)
            checked = _with_indexes_checked(drawn, self._indexes) if self._indexes else drawn
            yield from in_equal_batches(self._pieces(checked, request), request, self.borrowed)

    def _pieces(self, frames: Iterator[object], request: Request) -> Iterator[RawBatch]:
        for number, frame in enumerate(frames, 1):
            place = self.place_of(number)
            table = MemoryTable(frame, Hints())
            table.place = place
            if not table.n_rows:
                continue
            table.require(request.uses)
            for start in range(0, table.n_rows, request.batch_rows):
                n = min(request.batch_rows, table.n_rows - start)
                columns = {name: table.arrow(name, start, start + n) for name in request.uses}
                columns = {
                    name: self._drift.joined(name, column, table, request) for name, column in columns.items()
                }
                yield RawBatch(columns=columns, n=n, places=Places(phrases=(place,)))

    def place_of(self, number: int) -> str:
        """Name a frame for messages, if the user knows the table as frames."""
        return ""


def _with_indexes_checked(frames: Iterator[Any], indexes: Mapping[str, Any]) -> Iterator[object]:
    """Hold pandas frames to the series beside them, as one frame would be. Each may count from 0 again."""
    total = None
    start = 0
    for frame in frames:
        if not is_instance(frame, "pandas", "DataFrame"):
            yield frame
            yield from frames
            return
        own = {what: index[start : start + len(frame)] for what, index in indexes.items()}
        start += len(frame)
        if len(frame) and all(len(index) == len(frame) for index in own.values()):
            found = IndexComparison.of({TABLE: frame.index, **own}, partitioned=[TABLE])
            total = found if total is None else total + found
        yield frame
    if total is not None and all(len(index) == start for index in indexes.values()):
        total.check()
