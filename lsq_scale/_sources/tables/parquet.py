"""Parquet files: the wanted columns of a few row groups at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from .parquet_labels import TextColumn, bounds, dictionary_page, text_columns, with_labels, with_totals
from .parts import Part, PendingBatch, RawBatch
from .storage import DataFile, open_planned, open_seekable, unreadable
from .typed import TypedFile, label_columns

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

    def first_labels(self, n: int) -> dict[str, list[str]]:
        """The first and the last of a row group's texts stand for them all."""
        if self.file.remote is not None and not self.file.remote.is_seekable:
            return super().first_labels(n)
        metadata, schema = self._footer
        first = next((group for group, length in enumerate(_group_lengths(metadata)) if length), 0)
        columns = text_columns(
            metadata, range(metadata.num_row_groups)[first : first + 1], _texts(metadata, schema)
        )
        found = {column.name: bounds(chunk) for column in columns for chunk in column.chunks}
        return found if all(found.values()) else super().first_labels(n)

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
        texts = _texts(metadata, schema) if request.labels != "none" and self.file.has_ranges else {}
        parts: list[Part] = []
        start = 0
        n = 0
        for stop, length in enumerate(lengths, 1):
            n += length
            if n >= _PART_ROWS or (n and stop == len(lengths)):
                groups = range(start, stop)
                spans = _first_spans(metadata, groups, request.uses, texts) if self.file.has_ranges else ()
                parts.append(
                    _RowGroups(file=self.file, size=n * row_size, n_rows=n, groups=groups, spans=spans)
                )
                start = stop
                n = 0
        return parts


def _group_lengths(metadata: pq.FileMetaData) -> list[int]:
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def _leaves(metadata: pq.FileMetaData) -> dict[str, int]:
    stored = metadata.schema
    return {stored.column(leaf).path: leaf for leaf in range(metadata.num_columns)}


def _texts(metadata: pq.FileMetaData, schema: pa.Schema) -> dict[str, int]:
    """Return the leaf of each of the `label_columns`."""
    names = label_columns(schema)
    if not names or metadata.num_columns == len(schema):
        return {name: schema.get_field_index(name) for name in names}
    leaves = _leaves(metadata)
    return {name: leaves[name] for name in names}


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

    return planned([[page for column in columns for page in column.pages if page]])


def _first_spans(
    metadata: pq.FileMetaData, groups: range, names: Collection[str], texts: Mapping[str, int]
) -> list[Span]:
    from ..remote.file import within_window

    unused = {name: leaf for name, leaf in texts.items() if name not in names}
    dictionaries = _dictionary_spans(text_columns(metadata, groups, unused))
    return within_window([*dictionaries, *_spans(metadata, groups, names)])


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
            schema = file.schema_arrow
            if request.labels != "none":
                request = _with_labels(request, file.metadata, schema, groups, stream, plan)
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
                columns = {name: _validated(typed_column(rows, name)) for name in names}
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


def _with_labels(
    request: Request,
    metadata: pq.FileMetaData,
    schema: pa.Schema,
    groups: range,
    stream: pa.NativeFile,
    plan: Callable[[Sequence[Span]], None] | None,
) -> Request:
    """Add the columns of text that the search for totals needs."""
    unused = {name: leaf for name, leaf in _texts(metadata, schema).items() if name not in request.uses}
    names = list(unused)
    if unused and request.labels != "all":
        columns = text_columns(metadata, groups, unused)
        if plan is not None:
            plan(_dictionary_spans(columns))
        found = request.only_totals.union(with_labels(columns, stream))
        heavy = [column.name for column in columns if not column.is_light and column.name not in found]
        if heavy and request.labels == "sampled":
            file = _parquet(stream, metadata=metadata, buffer_size=_BUFFER)
            found = found.union(
                with_totals(next(file.iter_batches(_FEW_ROWS, groups, heavy, use_threads=False)))
            )
        names = [name for name in names if name in found]
    return replace(request, uses={**request.uses, **dict.fromkeys(names, "text")}) if names else request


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
    leaves = _leaves(metadata)
    found = []
    for name in texts:
        stored = [metadata.row_group(group).column(leaves[name]) for group in groups]
        encodings = {encoding for column in stored for encoding in column.encodings}
        has_dictionary = not encodings.isdisjoint({"PLAIN_DICTIONARY", "RLE_DICTIONARY"})
        # Arrow cannot read these pages into a dictionary.
        if has_dictionary and encodings.isdisjoint({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}):
            found.append(name)
    return found


def _validated(array: pa.Array) -> pa.Array:
    """Refuse what a damaged page can give: indices beyond their dictionary, or text that is not UTF-8.

    Any bits make an integer or a float. For indices, Arrow's own check costs half as much as decoding them.
    """
    if pa.types.is_dictionary(array.type) and len(array):
        indices = stored_values(array.indices)
        in_bounds = indices.view(np.dtype(f"u{indices.itemsize}")).max() < len(array.dictionary)
        (array.dictionary if in_bounds else array).validate(full=True)
    elif not pa.types.is_floating(array.type) and not pa.types.is_integer(array.type):
        array.validate(full=True)
    return array
