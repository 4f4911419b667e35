"""Feather files, which hold Arrow's own batches."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from .arrow import describe, saved_index
from .base import Column, Request, locate
from .batch import Places
from .parts import Part, PendingBatch, RawBatch
from .storage import DataFile, open_seekable


def _opened(source: pa.NativeFile, positions: Sequence[int] = ()) -> pa.RecordBatchReader:
    """Return a reader of some columns, or of all, of a file or of a saved stream."""
    options = pa.ipc.IpcReadOptions(included_fields=list(positions), use_threads=False)
    signature = source.read_at(4, 0)
    source.seek(0)
    if signature == b"FEA1":
        raise OSError("it is in version 1 of Feather, which Arrow has given up. Save it in version 2.")
    if signature != b"ARRO":
        return pa.ipc.open_stream(source, options=options)
    file = pa.ipc.open_file(source, options=options)
    return pa.RecordBatchReader.from_batches(file.schema, map(file.get_batch, range(file.num_record_batches)))


@dataclass(frozen=True)
class FeatherFile:
    file: DataFile

    @cached_property
    def _schema(self) -> pa.Schema:
        with open_seekable(self.file) as source:
            return _opened(source).schema

    @cached_property
    def names(self) -> list[str]:
        return list(self._schema.names)

    @property
    def ordinary(self) -> list[str]:
        index = saved_index(self._schema)
        return [name for name in self.names if name not in index]

    def column(self, name: str) -> Column | None:
        dtype = self._schema.field(name).type
        if pa.types.is_null(dtype):
            return None
        array = pa.nulls(0, dtype)
        if pa.types.is_dictionary(dtype) and dtype.ordered:
            with closing(self.whole().batches(Request(uses={name: "category"}, batch_rows=1))) as batches:
                array = next((batch.read().columns[name] for batch in batches), array)
        return describe(name, array, f" in {self.file.path!r}")

    def whole(self) -> _Batches:
        return _Batches(file=self.file, size=self.file.size)

    def parts(self, request: Request) -> list[Part]:
        return [self.whole()]


@dataclass(frozen=True, kw_only=True)
class _Batches(Part):
    file: DataFile
    size: float

    def batches(self, request: Request) -> Generator[PendingBatch, None, None]:
        places = Places.of_file(self.file.path)
        with open_seekable(self.file) as source:
            positions = locate(request.uses, _opened(source).schema.names, places.of_row(0))
            for stored in _opened(source, sorted(positions.values()) or [0]):
                stored.validate(full=True)
                for start in range(0, len(stored), request.batch_rows):
                    rows = stored.slice(start, request.batch_rows)
                    columns = {name: rows[name] for name in request.uses}
                    yield RawBatch(columns=columns, n=len(rows), places=places, size=rows.nbytes)

    def changed(self) -> ValueError:
        return self.file.changed()
