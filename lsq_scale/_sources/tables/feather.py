"""Feather files, which hold Arrow's own batches."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from ..._execution.threads import in_order
from ..arrow_labels import typed_column
from .base import Request, locate
from .batch import Places
from .parts import Part, PendingBatch, RawBatch
from .storage import DataFile, open_seekable
from .typed import TypedFile, label_columns

_REQUEST_BYTES = 2**19  # below so many in a batch, its unused columns cost less than a request for each other
_HELD_BYTES = 2**26
_AT_ONCE = 8
_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}


def _opened(source: pa.NativeFile, positions: Sequence[int] = ()) -> pa.RecordBatchReader:
    """Return a reader of some columns, or of all, of a file or of a saved stream."""
    options = _only(positions)
    signature = source.read_at(4, 0)
    source.seek(0)
    if signature == b"FEA1":
        raise OSError("it is in version 1 of Feather, which Arrow has given up. Save it in version 2.")
    if signature != b"ARRO":
        stream = pa.ipc.open_stream(source, options=options)
        return pa.RecordBatchReader.from_batches(stream.schema, _to_the_end(stream, source))
    file = pa.ipc.open_file(source, options=options)
    return pa.RecordBatchReader.from_batches(file.schema, map(file.get_batch, range(file.num_record_batches)))


def _to_the_end(stream: pa.RecordBatchReader, source: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    yield from stream
    if source.read(1):
        raise OSError("more follows the end of its stream. Save each stream as a file of its own.")


def _as_bytes(column: pa.Array) -> pa.Array:
    """Text that is only searched for labels need not be UTF-8."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        return column.view(pa.dictionary(dtype.index_type, _BYTES.get(dtype.value_type, dtype.value_type)))
    return column.view(_BYTES.get(dtype, dtype))


def _only(positions: Sequence[int]) -> pa.ipc.IpcReadOptions:
    return pa.ipc.IpcReadOptions(included_fields=list(positions), use_threads=False)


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
            schema = _opened(source).schema
            names = schema.names
            wanted = dict.fromkeys(
                [*request.uses, *(label_columns(schema) if request.labels != "none" else ())]
            )
            positions = sorted(locate(wanted, names, places.of_row(0)).values()) or [0]
            remote = self.file.has_ranges
            for stored in (
                self._fetched(source, positions, len(names)) if remote else _opened(source, positions)
            ):
                stored.validate()
                for name, column in zip(stored.column_names, stored.columns, strict=True):
                    (column if name in request.uses else _as_bytes(column)).validate(full=True)
                for start in range(0, len(stored), request.batch_rows):
                    rows = stored.slice(start, request.batch_rows)
                    columns = {name: typed_column(rows, name) for name in wanted}
                    yield RawBatch(columns=columns, n=len(rows), places=places, size=rows.nbytes)

    def _fetched(
        self, source: pa.NativeFile, positions: Sequence[int], width: int
    ) -> Iterator[pa.RecordBatch]:
        """Read several batches at once: Arrow asks for one buffer at a time, and hides where they lie."""
        count = pa.ipc.open_file(source).num_record_batches if source.read_at(4, 0) == b"ARRO" else 0
        if not count or self.size < count * _REQUEST_BYTES or 2 * len(positions) > width:
            with open_seekable(self.file, in_order=True) as whole:
                yield from _opened(whole, positions)
            return

        def read(number: int) -> pa.RecordBatch:
            with open_seekable(self.file) as own:
                return pa.ipc.open_file(own, options=_only(positions)).get_batch(number)

        batch_bytes = self.size / count * len(positions) / width
        yield from in_order(read, range(count), min(int(_HELD_BYTES / 2 / batch_bytes), _AT_ONCE))

    def changed(self) -> ValueError:
        return self.file.changed()
