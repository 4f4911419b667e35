"""Feather files, which hold Arrow's own batches."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from .base import Request, locate
from .batch import Places
from .parts import Part, PendingBatch, RawBatch
from .storage import DataFile, open_seekable
from .typed import TypedFile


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
class FeatherFile(TypedFile):
    def _read_schema(self) -> pa.Schema:
        with open_seekable(self.file) as source:
            return _opened(source).schema

    def _first_values(self, name: str) -> pa.Array | None:
        with closing(self.whole().batches(Request(uses={name: "category"}, batch_rows=1))) as batches:
            return next((batch.read().columns[name] for batch in batches), None)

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
