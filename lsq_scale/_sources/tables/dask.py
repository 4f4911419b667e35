"""A Dask frame as a table: each partition is read where it lies, as a table in memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from operator import add
from typing import Any, TypeVar

import numpy as np
from dask.dataframe.utils import has_known_categories
from dask.task_spec import TaskRef
from numpy.typing import NDArray

from ..._execution.dask import frame_graph, map_graph, reduce_graph
from ..._execution.run import Run
from ..._types import Array
from .base import Column, Cursor, Request, Table
from .memory import MemoryTable

T = TypeVar("T")


class DaskTable(Table):
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._labels = {str(label): label for label in frame.columns}
        self._declared = MemoryTable(frame._meta)
        self.names = self._declared.names
        self._lengths: tuple[int, ...] | None = None

    def column(self, name: str) -> Column:
        meta = self._frame._meta[self._labels[name]]
        if meta.dtype == object:
            return self._first_objects.column(name)
        if str(meta.dtype) == "category" and not has_known_categories(meta):
            return Column("text", order=())
        return self._declared.column(name)

    @cached_property
    def _first_objects(self) -> MemoryTable:
        """The first partition of the columns that have no type but that of their values."""
        labels = [label for label, dtype in self._frame.dtypes.items() if dtype == np.dtype(object)]
        return MemoryTable(self._frame[labels].partitions[0].compute())

    def select(self, request: Request) -> None:
        # Dask cuts a frame by the columns that are chosen, so every pass must use this one graph.
        self._request = request
        self._chosen = self._frame[[self._labels[name] for name in request.uses or self.names[:1]]]
        self._graph, (self._keys,) = frame_graph([self._chosen])

    def count_rows(self, run: Run) -> int:
        self._lengths = self.reduce(_length, add, run) or ()
        self.n_rows = sum(self._lengths)
        return self.n_rows

    def _calls(self) -> list[tuple[Any, ...]]:
        lengths = self._lengths or (None,) * len(self._keys)
        places = self._places([n or 0 for n in lengths])
        return [(TaskRef(key), n, *place) for key, n, place in zip(self._keys, lengths, places, strict=True)]

    def cursors(self, run: Run) -> Iterator[Cursor]:
        offset = 0
        for done, partition in enumerate(self._chosen.to_delayed(), 1):
            rows = partition.compute()
            beside = {name: array[offset : offset + len(rows)] for name, array in self.beside.items()}
            yield replace(_cursor(self._request, rows, None, offset, beside), threads=run.threads)
            offset += len(rows)
            run.report(done, len(self._keys))

    def reduce(self, visit: Callable[[Cursor], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        return reduce_graph(self._graph, partial(_visit, visit, self._request), self._calls(), merge, run)

    def lazy_map(self, visit: Callable[[Cursor], Array], width: int) -> Array:
        leaf = partial(_visit, visit, self._request)
        return map_graph(self._graph, leaf, self._calls(), self._lengths, width, np.empty((0, 0)))


def _cursor(
    request: Request, rows: Any, expected: int | None, offset: int, beside: Mapping[str, NDArray[Any]]
) -> Cursor:
    if expected not in (None, len(rows)):
        raise ValueError(
            f"A partition of the Dask frame had {expected:,} rows, and now has {len(rows):,}. "
            "It must give the same rows each time: persist it first."
        )
    table = MemoryTable(rows)
    table.select(request)
    return Cursor(table.parts[0], offset, beside)


def _visit(visit: Callable[[Cursor], T], request: Request, *place: Any) -> T:
    return visit(_cursor(request, *place))


def _length(cursor: Cursor) -> tuple[int]:
    return (cursor.part.n_rows or 0,)
