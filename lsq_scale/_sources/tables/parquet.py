"""Parquet files: the wanted columns of a few row groups at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._types import Floats
from ..arrow_labels import typed_column
from ..buffers import null_mask, stored_values
from .arrow import is_text
from .base import CODED, Request, locate
from .batch import Places
from .parquet_labels import TextColumn, bounds, dictionary_page, leaves_of, text_columns, with_totals
from .parts import Part, PendingBatch, RawBatch
from .storage import DataFile, open_planned, open_seekable, unreadable
from .typed import TypedFile

if TYPE_CHECKING:
    from ..remote.store import Span

_PART_ROWS = 2**18  # small row groups are read together
_FEW_ROWS = 2**12
_LAST_GROUPS = 16  # whose statistics are looked at
_BUFFER = 2**20  # bytes for each column; without a buffer its whole row group is read at once


def _parquet(stream: pa.NativeFile, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True, **options)


@dataclass(frozen=True)
class ParquetFile(TypedFile):
    _parsed: list[tuple[pq.FileMetaData, pa.Schema]] = field(default_factory=list, compare=False)

    @property
    def _footer(self) -> tuple[pq.FileMetaData, pa.Schema]:
        # Python 3.11 has one lock for a cached_property, under which files would open one by one.
        if not self._parsed:
            with open_seekable(self.file) as stream:
                file = _parquet(stream)
                self._parsed.append((file.metadata, file.schema_arrow))
        return self._parsed[0]

    def _read_schema(self) -> pa.Schema:
        return self._footer[1]

    def largest(self, names: Sequence[str]) -> Floats:
        metadata, schema = self._footer
        found = np.zeros(len(names))
        if metadata.num_columns != len(schema):  # nested columns take several places
            return found
        groups = map(metadata.row_group, range(metadata.num_row_groups)[-_LAST_GROUPS:])
        for group, (at, name) in product(groups, enumerate(names)):
            place = schema.get_field_index(name)
            known = group.column(place).statistics if place >= 0 else None
            if known is not None and known.has_min_max and isinstance(known.max, int | float | Decimal):
                found[at] = max(found[at], float(known.max), -float(known.min))
        return found

    def first_labels(self) -> dict[str, list[str]] | None:
        """The bounds of the first row group stand for its rows, which costs no read."""
        if self.file.remote is not None and not self.file.remote.is_seekable:
            return super().first_labels()
        metadata, schema = self._footer
        first = next((group for group, length in enumerate(_group_lengths(metadata)) if length), None)
        if first is None:
            return None
        columns = text_columns(metadata, schema, range(first, first + 1), Request(uses={}, batch_rows=1))
        chunks = {column.name: column.chunks[0] for column in columns}
        if not all(chunk.is_stats_set for chunk in chunks.values()):
            return super().first_labels()
        complete = {name: chunk for name, chunk in chunks.items() if not chunk.statistics.null_count}
        return {name: list(known) for name, chunk in complete.items() if (known := bounds(chunk))}

    def _first_values(self, name: str) -> pa.Array | None:
        with open_seekable(self.file) as stream:
            first_row = next(_parquet(stream).iter_batches(1, columns=[name]), None)
        return None if first_row is None else first_row.column(0)

    def whole(self) -> Part:
        return _RowGroups(file=self.file, size=self.file.size)

    def parts(self, request: Request) -> list[Part]:
        if self.file.remote is not None and not self.file.remote.is_seekable:  # each part would fetch it all
            return [self.whole()]
        metadata, schema = self._footer
        locate(request.uses, schema.names, f" in {self.file.path!r}")
        lengths = _group_lengths(metadata)
        row_size = 8 * max(len(request.uses), 1)
        parts: list[Part] = []
        start = 0
        n = 0
        for stop, length in enumerate(lengths, 1):
            n += length
            if n >= _PART_ROWS or (n and stop == len(lengths)):
                groups = range(start, stop)
                spans = _first_spans(metadata, schema, groups, request) if self.file.has_ranges else ()
                parts.append(
                    _RowGroups(file=self.file, size=n * row_size, n_rows=n, groups=groups, spans=spans)
                )
                start = stop
                n = 0
        return parts


def _group_lengths(metadata: pq.FileMetaData) -> list[int]:
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def _spans(metadata: pq.FileMetaData, groups: range, names: Collection[str]) -> list[Span]:
    """Return the requests for some columns of a remote file.

    Arrow's own pre-buffering would hold all of a row group's columns, however long they are.
    """
    from ..remote.plan import planned

    leaves = [leaf for leaf in range(metadata.num_columns) if metadata.schema.column(leaf).path in names]
    row_groups = map(metadata.row_group, groups)
    return planned([[_extent(group.column(leaf)) for leaf in leaves] for group in row_groups])


def _dictionary_spans(columns: Sequence[TextColumn]) -> list[Span]:
    from ..remote.plan import planned

    return planned([[page for column in columns for page in column.pages]])


def _first_spans(metadata: pq.FileMetaData, schema: pa.Schema, groups: range, request: Request) -> list[Span]:
    from ..remote.file import within_window

    texts = text_columns(metadata, schema, groups, request) if request.labels != "none" else []
    names = [*request.uses, *(column.name for column in texts if column.is_read_anyway)]
    return within_window([*_dictionary_spans(texts), *_spans(metadata, groups, names)])


def _extent(column: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start, _ = dictionary_page(column) or (column.data_page_offset, None)
    return start, start + column.total_compressed_size


@dataclass(frozen=True, kw_only=True)
class _RowGroups(Part):
    file: DataFile
    size: float
    n_rows: int | None = None
    groups: range | None = None
    """None stands for all."""
    spans: Sequence[Span] = ()
    """Of a remote file, the bytes that are read first."""

    def counted(self, request: Request, threads: int) -> Part:
        if self.n_rows is not None:
            return self
        with open_seekable(self.file) as stream:
            return replace(self, n_rows=sum(_group_lengths(_parquet(stream).metadata)))

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        with open_planned(self.file) as (stream, plan):
            buffer = max(min(_BUFFER, 32 * _BUFFER // max(len(request.uses), 1)), 2**12)
            file = _parquet(stream, buffer_size=buffer)
            lengths = _group_lengths(file.metadata)
            groups = range(len(lengths)) if self.groups is None else self.groups
            expected = sum(lengths[groups.start : groups.stop])
            if self.n_rows not in (None, expected):
                raise self._miscounted(expected, self.n_rows or 0)
            used = request.uses
            if request.labels != "none":
                texts = _label_columns(file, request, groups, stream, plan)
                request = (
                    replace(request, uses={**used, **{each.name: each.use for each in texts}})
                    if texts
                    else request
                )
            if not request.uses:
                for start in range(0, expected, request.batch_rows):
                    yield RawBatch(columns={}, n=min(request.batch_rows, expected - start))
                return
            places = Places.of_file(self.file.path)
            is_small = 0 < expected < _FEW_ROWS and self.groups is None  # it is coded once it is joined
            dictionaries = [] if is_small else self._dictionaries(file, request, groups)
            if dictionaries:
                file = _parquet(
                    stream, metadata=file.metadata, read_dictionary=dictionaries, buffer_size=buffer
                )
            old = _old_timestamps(file, request)
            if old:
                coarse = _parquet(stream, buffer_size=_BUFFER, coerce_int96_timestamp_unit="us")
                microseconds = coarse.iter_batches(request.batch_rows, groups, old, use_threads=False)
            if plan is not None:
                plan(_spans(file.metadata, groups, request.uses))
            done = 0
            names = list(request.uses)
            for rows in file.iter_batches(request.batch_rows, groups, names, use_threads=False):
                rows.validate()
                if rows.schema.names != names:  # for a small file, this check costs less
                    self._locate(request, file.schema_arrow)
                columns = {name: _validated(typed_column(rows, name), name in used) for name in names}
                if old:
                    columns.update(_beyond_nanoseconds(next(microseconds)))
                size = self.size * len(rows) / max(expected, 1)
                yield RawBatch(columns=columns, n=len(rows), places=places, size=size)
                done += len(rows)
        if done != expected:
            raise self._miscounted(done, expected)

    def _miscounted(self, found: int, expected: int) -> ValueError:
        return unreadable(self.file.path, ValueError(f"it gave {found:,} rows in place of {expected:,}."))

    def _locate(self, request: Request, schema: pa.Schema) -> dict[str, int]:
        return locate(request.uses, schema.names, f" in {self.file.path!r}")

    def _dictionaries(self, file: pq.ParquetFile, request: Request, groups: range) -> list[str]:
        """Check that a file has the columns, and return those to read as dictionaries."""
        schema = file.schema_arrow
        positions = self._locate(request, schema)
        coded = [name for name, use in request.uses.items() if use in CODED]
        texts = [name for name in coded if is_text(schema.field(positions[name]).type)]
        return _stored_as_dictionaries(texts, file.metadata, groups)


def _label_columns(
    file: pq.ParquetFile,
    request: Request,
    groups: range,
    stream: pa.NativeFile,
    plan: Callable[[Sequence[Span]], None] | None,
) -> list[TextColumn]:
    """Return the further columns of text that the search for totals needs."""
    columns = text_columns(file.metadata, file.schema_arrow, groups, request)
    if request.labels == "all":
        return columns
    if plan is not None:
        plan(_dictionary_spans(columns))
    names = [each.name for each in columns if each.name in request.only_totals or each.may_label(stream)]
    skipped = [each.name for each in columns if each.is_skipped and each.name not in names]
    if skipped and request.labels == "sampled":
        names += with_totals(next(file.iter_batches(_FEW_ROWS, groups, skipped, use_threads=False)))
    return [column for column in columns if column.name in names]


def _old_timestamps(file: pq.ParquetFile, request: Request) -> list[str]:
    """Return the columns that are stored as INT96, as Spark and Hive write times."""
    dated = {name for name, use in request.uses.items() if use in ("date", "category")}
    leaves = map(file.schema.column, range(file.metadata.num_columns if dated else 0))
    return [leaf.path for leaf in leaves if leaf.physical_type == "INT96" and leaf.path in dated]


def _beyond_nanoseconds(rows: pa.RecordBatch) -> dict[str, pa.Array]:
    """Return the columns of microseconds that reach outside 1678 to 2262, where nanoseconds wrap around."""
    found = {}
    for name in rows.column_names:
        far = np.abs(stored_values(rows[name])) >= 2**63 // 1000
        nulls = null_mask(rows[name])
        if (far if nulls is None else far & ~nulls).any():
            found[name] = rows[name]
    return found


def _stored_as_dictionaries(texts: Sequence[str], metadata: pq.FileMetaData, groups: range) -> list[str]:
    """Return the columns to read as the dictionaries that they are, so that no string is copied or hashed."""
    if not texts:
        return []
    leaves = leaves_of(metadata)
    found = []
    for name in texts:
        stored = [metadata.row_group(group).column(leaves[name]) for group in groups]
        encodings = {encoding for column in stored for encoding in column.encodings}
        has_dictionary = not encodings.isdisjoint({"PLAIN_DICTIONARY", "RLE_DICTIONARY"})
        # Arrow cannot read these pages into a dictionary.
        if has_dictionary and encodings.isdisjoint({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}):
            found.append(name)
    return found


def _validated(array: pa.Array, is_used: bool) -> pa.Array:
    """Refuse what a damaged page can give: indices beyond their dictionary, or text in use that is not UTF-8.

    Any bits make an integer or a float. For indices, Arrow's own check costs half as much as decoding them.
    """
    values = array
    if pa.types.is_dictionary(array.type) and len(array):
        indices = stored_values(array.indices)
        if indices.view(np.dtype(f"u{indices.itemsize}")).max() >= len(array.dictionary):
            pa.DictionaryArray.from_arrays(
                array.indices, pa.nulls(len(array.dictionary)), safe=False
            ).validate(full=True)
        values = array.dictionary
    if is_used and not pa.types.is_floating(values.type) and not pa.types.is_integer(values.type):
        values.validate(full=True)
    return array
