"""A Dask frame as a table: each partition is read where it lies, as a table in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..._backends import is_instance
from ..._execution.dask_internals import meta_of
from ..._execution.run import Run
from ..._types import Array, Floats
from .base import Column, Request
from .batch import Batch
from .beside import TABLE, as_beside
from .kept import KeepingReader
from .memory import MemoryTable
from .parts import Part
from .reader import PartReduction, PlacedPart, Reader, renumbered, stacked
from .table import Hints, Table

if TYPE_CHECKING:
    import dask.dataframe as dd

    from ..dask.aligned import AlignedRows, Segment

T = TypeVar("T")

_MAX_GATHERED = 2**18  # values, which take less time to join than a few tasks take to run


class DaskTable(Table):
    @staticmethod
    def accepts(data: object) -> bool:
        return is_instance(data, "dask.dataframe", "DataFrame")

    def __init__(self, data: dd.DataFrame, hints: Hints) -> None:
        self._frame = data
        self._labels = {str(label): label for label in data.columns}
        self._declared = MemoryTable(meta_of(data), hints)
        self.names = [str(label) for label in data.columns]

    def column(self, name: str) -> Column:
        from dask.dataframe.utils import has_known_categories

        meta = meta_of(self._frame)[self._labels[name]]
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
        return self.select_beside(request, {}, self._frame, Run(threads=1))

    def select_beside(self, request: Request, arrays: Mapping[str, Array], data: object, run: Run) -> Reader:
        from ..dask.aligned import AlignedRows  # every kind of table is imported before one accepts

        labels = [self._labels[name] for name in request.uses or self.names[:1]]
        # Dask cuts a frame by the columns that are chosen, so every pass must use this one graph.
        rows = AlignedRows({TABLE: self._frame[labels], **arrays})
        partitions = _PartitionReader(rows, request)
        gathered = rows.gathered(_MAX_GATHERED) if request.fitting else None
        if gathered is None:
            return partitions
        self.may_change = False
        return _GatheredReader(MemoryTable(gathered, Hints()).part(request), request, partitions)


class _GatheredReader(KeepingReader):
    """Reads a small frame as a table in memory, and still gives lazy results by partition."""

    def __init__(self, whole: Part, request: Request, partitions: Reader) -> None:
        super().__init__([whole], request)
        self._partitions = partitions

    def lazily(self, work: Callable[[Batch], list[T]], run: Run) -> Array | None:
        return self._partitions.lazily(work, run)


class _PartitionReader(Reader):
    """Series beside the frame are computed with it, so that they share its shuffle and its reads."""

    def __init__(self, rows: AlignedRows, request: Request) -> None:
        super().__init__(n_rows=None)
        self._rows = rows
        self._request = request

    def count_rows(self, run: Run) -> int:
        self.n_rows = self._rows.count(run)
        self.scans = self._rows.scans
        return self.n_rows

    def reduce(self, work: Callable[[Batch], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        value = self._rows.reduce(self._job(PartReduction(work=work, merge=merge)), merge, run)
        self.scans = self._rows.scans
        return value

    def map(self, work: Callable[[Batch], Floats], width: int, run: Run) -> Array:
        return self._rows.map(self._job(partial(_map_part, work, width)), width, np.empty((0, 0)), run)

    def lazily(self, work: Callable[[Batch], list[T]], run: Run) -> Array:
        return self._rows.lazily(self._job(partial(_items, work)), run)

    def batches(self, run: Run) -> Iterator[Batch]:
        return renumbered(self._rows.in_turn(self._job(_batches), run))

    def _job(self, job: Callable[[PlacedPart], T]) -> Callable[[int, Segment], T]:
        return partial(_on_segment, job, self._request)


def _on_segment(job: Callable[[PlacedPart], T], request: Request, offset: int, segment: Segment) -> T:
    (rows,) = segment[TABLE]
    arrays = {what: _one_column(what, band) for what, band in segment.items() if what != TABLE}
    part = MemoryTable(rows, Hints()).part(request)
    return job(PlacedPart(part=part, request=request, offset=offset, beside=as_beside(arrays, len(rows))))


def _one_column(what: str, band: list[Array]) -> Array:
    if len(band) > 1:
        raise ValueError(f"{what} must have one value for each row, but it has several columns.")
    return band[0]


def _batches(placed: PlacedPart) -> list[Batch]:
    return list(placed.results(lambda batch: batch))


def _items(work: Callable[[Batch], list[T]], placed: PlacedPart) -> list[T]:
    return [item for items in placed.results(work) for item in items]


def _map_part(work: Callable[[Batch], Floats], width: int, placed: PlacedPart) -> Floats:
    return stacked(list(placed.results(work)), width)
