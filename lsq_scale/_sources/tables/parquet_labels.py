"""The columns of text in a Parquet file that may label totals, told without reading all their rows."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .base import Request, Use
from .labelled_totals import LABELS, PLAIN, is_total, may_be_labels
from .spans import Spans
from .stretch import Labels
from .typed import label_columns
from .words import PADDING, is_free_of

_FILE_BYTES = 2**19  # of a column, which are looked at whatever they hold
_LARGE_TABLE = 2**24  # bytes
# For each row:
_INDEX_BYTES = 3  # which no plain value is as short as
_PACKED_BYTES = 4  # which some hundred levels do not take
_PROSE_BYTES = 256
_FULL_DICTIONARY = 2**19  # bytes; at twice as many, writers go on in plain text
_HEADER_BYTES = 2**10
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}
_OPENINGS = sorted(
    {
        "".join(letters)
        for word in (*f"{LABELS}|grand|sous".split("|"), *PADDING)
        for letters in product(*({letter, letter.upper()} for letter in word[:2]))
    }
)
"""How a label of one word may start."""


def leaves_of(metadata: pq.FileMetaData) -> dict[str, int]:
    stored = metadata.schema
    return {stored.column(leaf).path: leaf for leaf in range(metadata.num_columns)}


def dictionary_page(chunk: pq.ColumnChunkMetaData) -> tuple[int, int] | None:
    """Return where it starts and stops."""
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < chunk.data_page_offset:
        return chunk.dictionary_page_offset, chunk.data_page_offset
    return None


def bounds(chunk: pq.ColumnChunkMetaData) -> tuple[str, str] | None:
    """Return the first and the last text in the order of bytes, if the footer records them."""
    known = chunk.statistics
    if known is None or not known.has_min_max:
        return None
    return known.min_raw.decode(errors="replace"), known.max_raw.decode(errors="replace")


def _may_hold_word(chunk: pq.ColumnChunkMetaData) -> bool:
    """Tell whether a label of one word could lie within the bounds. Those of most IDs rule it out."""
    low, high = bounds(chunk) or ("", "\U0010ffff")
    at = bisect_left(_OPENINGS, low[:2])
    return low.startswith(tuple(PADDING)) or (at < len(_OPENINGS) and _OPENINGS[at] <= high)


@dataclass(frozen=True, kw_only=True)
class TextColumn:
    """One column of some row groups."""

    name: str
    chunks: Sequence[pq.ColumnChunkMetaData]
    row_bytes: float
    """What a row takes when unpacked, beyond its share of `_FILE_BYTES`."""
    is_in_large_table: bool
    is_diverse: bool
    """Whether its values pack badly."""
    is_categorical: bool
    """Then Arrow goes on in plain text wherever the categories change, and the footer does not show it."""

    @cached_property
    def is_skipped(self) -> bool:
        """Whether it holds IDs or prose, which would take longer to read than all the rest of a fit."""
        if not self.is_in_large_table or self.row_bytes <= _INDEX_BYTES:
            return False
        if any(is_total(text) for chunk in self.chunks for text in bounds(chunk) or ()):
            return False
        return self.is_diverse or not any(map(_may_hold_word, self.chunks))

    @cached_property
    def pages(self) -> list[tuple[int, int]]:
        """Its dictionaries, if they may well hold all its values."""
        if self.is_skipped or self.is_categorical:
            return []
        pages = list(filter(None, map(dictionary_page, self.chunks)))
        return pages if len(pages) == len(self.chunks) else []

    @property
    def use(self) -> Use:
        """Codes for values that repeat. Others are left as they are stored, since to hash them is slow."""
        return "text" if self.row_bytes <= _INDEX_BYTES else "number"

    @property
    def is_read_anyway(self) -> bool:
        return not (self.is_skipped or self.pages)

    def may_label(self, stream: pa.NativeFile) -> bool:
        if not self.pages:
            return self.is_read_anyway
        found = []
        for chunk, (start, stop) in zip(self.chunks, self.pages, strict=True):
            values = _dictionary(stream.read_at(stop - start, start), chunk)
            if values is None:
                return True
            found.append(values)
        cells = b"".join(found)
        return not is_free_of(cells, LABELS) and may_be_labels(_split(cells), LABELS)


def text_columns(
    metadata: pq.FileMetaData, schema: pa.Schema, groups: range, request: Request
) -> list[TextColumn]:
    """Return those of the `label_columns` that are not in use, and hold no documents."""
    names = [name for name in label_columns(schema) if name not in request.uses]
    row_groups = [group for group in map(metadata.row_group, groups) if group.num_rows] if names else []
    if not row_groups:
        return []
    leaves = None if metadata.num_columns == len(schema) else leaves_of(metadata)
    rows = sum(group.num_rows for group in row_groups)
    columns = []
    for name in names:
        place = schema.get_field_index(name)
        chunks = [group.column(leaves[name] if leaves else place) for group in row_groups]
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        packed = sum(chunk.total_compressed_size for chunk in chunks)
        column = TextColumn(
            name=name,
            chunks=chunks,
            row_bytes=size / rows - _FILE_BYTES / metadata.num_rows,
            is_in_large_table=request.table_bytes > _LARGE_TABLE,
            is_diverse=packed > _PACKED_BYTES * rows,
            is_categorical=isinstance(schema.field(place).type, pa.DictionaryType),
        )
        columns.append(column)
    return [column for column in columns if column.row_bytes <= _PROSE_BYTES]


def with_totals(rows: pa.RecordBatch) -> list[str]:
    """Return the columns of IDs or prose whose first rows show subtotals. "All" is too common there."""
    columns = map(Labels.of, rows.column_names, rows.columns)
    return [column.name for column in columns if may_be_labels(column.values, PLAIN)]


def _dictionary(page: bytes, chunk: pq.ColumnChunkMetaData) -> bytes | None:
    """Unpack a dictionary page, unless the chunk may have further values.

    Arrow gives a dictionary only with rows, whose first page may be a thousand times as long.
    """
    try:
        _, size, stored = _header_fields(page)
        indices = chunk.total_uncompressed_size - size
        if size > _FULL_DICTIONARY or indices > _INDEX_BYTES * chunk.num_values + _HEADER_BYTES:
            return None
        body = page[len(page) - stored :]
        if chunk.compression == "UNCOMPRESSED":
            return body
        return bytes(pa.decompress(body, size, _CODECS[chunk.compression], asbytes=True))
    except (LookupError, ValueError, OSError):  # then Arrow reads the column, or says what is wrong with it
        return None


def _header_fields(page: bytes) -> Iterator[int]:
    """Yield the type and the two sizes with which a PageHeader opens, in Thrift's compact protocol."""
    at = 0
    for _ in range(3):
        if page[at] != 0x15:  # the next field, of 32 bits
            raise ValueError
        zigzag = 0
        for shift in range(0, 35, 7):
            at += 1
            zigzag |= (page[at] & 0x7F) << shift
            if page[at] < 0x80:
                break
        at += 1
        yield zigzag >> 1


def _split(values: bytes) -> Spans:
    """Find the texts of under 256 bytes, each of which follows its length in four."""
    codes = np.frombuffer(values + bytes(4), np.uint8)
    is_zero = codes == 0
    lengths = np.flatnonzero(~is_zero[:-3] & is_zero[1:-2] & is_zero[2:-1] & is_zero[3:])
    starts = lengths + 4
    ends = starts + codes[lengths]
    is_text = ends <= len(values)
    return Spans(codes=codes, starts=starts[is_text], ends=ends[is_text])
