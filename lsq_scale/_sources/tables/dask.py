"""A Dask frame as a table: each partition is read where it lies, as a table in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import add
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..._backends import is_instance
from ..._execution.dask import frame_graph, map_graph, reduce_graph
from ..._execution.run import Run
from ..._types import Array, Floats
from .base import Column, Request
from .batch import Batch, Beside
from .memory import MemoryTable
from .reader import PartReduction, PlacedPart, Reader, stacked
from .table import Hints, Table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

T = TypeVar("T")


class DaskTable(Table):
    @staticmethod
    def accepts(data: object) -> bool:
        return is_instance(data, "dask.dataframe", "DataFrame")

    def __init__(self, data: dd.DataFrame, hints: Hints) -> None:
        self._frame = data
        self._labels = {str(label): label for label in data.columns}
        self._declared = MemoryTable(data._meta, hints)
        self.names = self._declared.names

    def column(self, name: str) -> Column:
        from dask.dataframe.utils import has_known_categories

        meta = self._frame._meta[self._labels[name]]
        if meta.dtype == object:
            return self._first_objects.column(name)
        if str(meta.dtype) == "category" and not has_known_categories(meta):
            return Column(kind="text", order=())
        return self._declared.column(name)

    @cached_property
    def _first_objects(self) -> MemoryTable:
        """The first partition of the columns that have no type but that of their values."""
        labels = [label for label, dtype in self._frame.dtypes.items() if dtype == np.dtype(object)]
        return MemoryTable(self._frame[labels].partitions[0].compute(), Hints())

    def select(self, request: Request) -> Reader:
        labels = [self._labels[name] for name in request.uses or self.names[:1]]
        return _PartitionReader(self._frame[labels], request)


class _PartitionReader(Reader):
    def __init__(self, frame: dd.DataFrame, request: Request) -> None:
        super().__init__(n_rows=None)
        self._frame = frame
        self._request = request
        # Dask cuts a frame by the columns that are chosen, so every pass must use this one graph.
        self._graph, (self._keys,) = frame_graph([frame])
        self._lengths: tuple[int, ...] | None = None

    def count_rows(self, run: Run) -> int:
        if self.n_rows is None:
            self._lengths = self._reduce_partitions(_length, add, run) or ()
            self.n_rows = sum(self._lengths)
            self.scans += 1
        return self.n_rows

    def reduce(self, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        return self._reduce_partitions(PartReduction(work=work, merge=merge), merge, run)

    def map(self, work: Callable[[Batch], Floats], width: int, run: Run) -> Array:
        task = partial(_on_partition, partial(_map_part, work, width), self._request)
        return map_graph(self._graph, task, self._task_arguments(), self._lengths, width, np.empty((0, 0)))

    def batches(self, run: Run) -> Iterator[Batch]:
        offset = 0
        for done, partition in enumerate(self._frame.to_delayed(), 1):
            rows = partition.compute()
            placed = _placed(self._request, rows, offset, self.beside.rows(offset, offset + len(rows)))
            yield from placed.results(lambda batch: batch, run.threads)
            offset += len(rows)
            run.report(done, len(self._keys))

    def _reduce_partitions(
        self, job: Callable[[PlacedPart], T | None], merge: Callable[[T, T], T], run: Run
    ) -> T | None:
        task = partial(_on_partition, job, self._request)
        return reduce_graph(self._graph, task, self._task_arguments(), merge, run)

    def _task_arguments(self) -> list[tuple[object, int | None, int, Beside]]:
        """Return the last four arguments of `_on_partition`, for each partition."""
        from dask.task_spec import TaskRef

        arguments: list[tuple[object, int | None, int, Beside]] = []
        offset = 0
        for key, n in zip(self._keys, self._lengths or [None] * len(self._keys), strict=True):
            arguments.append((TaskRef(key), n, offset, self.beside.rows(offset, offset + (n or 0))))
            offset += n or 0
        return arguments


def _on_partition(
    job: Callable[[PlacedPart], T],
    request: Request,
    rows: pd.DataFrame,
    expected: int | None,
    offset: int,
    beside: Beside,
) -> T:
    if expected not in (None, len(rows)):
        raise ValueError(
            f"A partition of the Dask frame had {expected:,} rows, and now has {len(rows):,}. "
            "It must give the same rows each time: persist it first."
        )
    return job(_placed(request, rows, offset, beside))


def _placed(request: Request, rows: pd.DataFrame, offset: int, beside: Beside) -> PlacedPart:
    part = MemoryTable(rows, Hints()).part(request)
    return PlacedPart(part=part, request=request, offset=offset, beside=beside)


def _length(placed: PlacedPart) -> tuple[int, ...]:
    return (placed.part.n_rows or 0,)


def _map_part(work: Callable[[Batch], Floats], width: int, placed: PlacedPart) -> Floats:
    return stacked(list(placed.results(work)), width)
