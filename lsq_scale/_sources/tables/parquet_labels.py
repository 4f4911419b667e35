"""The columns of text in a Parquet file that may label totals, told without reading all their rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .labelled_totals import LABELS, PLAIN, may_be_labels
from .spans import Spans
from .stretch import Labels
from .words import is_free_of

_ROW_BYTES = 4
_FILE_BYTES = 2**19
"""A column that takes more than these two is plain text, such as IDs or prose, and slower than the fit."""
_FULL_DICTIONARY = 2**19  # bytes; at twice as many, writers go on in plain text
_INDEX_BYTES = 3  # for each row, which no plain value is as short as
_HEADER_BYTES = 2**10
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}


def dictionary_page(chunk: pq.ColumnChunkMetaData) -> tuple[int, int] | None:
    """Return where it starts and stops."""
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < chunk.data_page_offset:
        return chunk.dictionary_page_offset, chunk.data_page_offset
    return None


def bounds(chunk: pq.ColumnChunkMetaData) -> list[str]:
    """Return the first and the last text in the order of bytes, if the footer records them."""
    known = chunk.statistics
    if known is None or not known.has_min_max:
        return []
    return [text.decode(errors="replace") for text in (known.min_raw, known.max_raw)]


@dataclass(frozen=True, kw_only=True)
class TextColumn:
    """One column of some row groups."""

    name: str
    chunks: Sequence[pq.ColumnChunkMetaData]
    is_light: bool
    """Whether all its values are looked at, and not just its `bounds`."""
    pages: Sequence[tuple[int, int] | None]

    def cells(self, stream: pa.NativeFile) -> bytes | None:
        """Return values as a dictionary page holds them, or None if only its rows can tell."""
        if not self.is_light:
            texts = (text.encode() for chunk in self.chunks for text in bounds(chunk))
            return b"".join(len(text).to_bytes(4, "little") + text for text in texts)
        found = []
        for chunk, page in zip(self.chunks, self.pages, strict=True):
            values = _dictionary(stream.read_at(page[1] - page[0], page[0]), chunk) if page else None
            if values is None:
                return None
            found.append(values)
        return b"".join(found)


def text_columns(metadata: pq.FileMetaData, groups: range, leaves: Mapping[str, int]) -> list[TextColumn]:
    row_groups = [group for group in map(metadata.row_group, groups) if group.num_rows]
    room = sum(group.num_rows for group in row_groups) * (
        _ROW_BYTES + _FILE_BYTES / max(metadata.num_rows, 1)
    )
    columns = []
    for name, leaf in leaves.items():
        chunks = [group.column(leaf) for group in row_groups]
        is_light = sum(chunk.total_uncompressed_size for chunk in chunks) <= room
        pages = list(map(dictionary_page, chunks)) if is_light else []
        columns.append(TextColumn(name=name, chunks=chunks, is_light=is_light, pages=pages))
    return columns


def with_labels(columns: Sequence[TextColumn], stream: pa.NativeFile) -> list[str]:
    """Return the columns whose rows must be read."""
    return [column.name for column in columns if _may_label(column.cells(stream))]


def with_totals(rows: pa.RecordBatch) -> list[str]:
    """Return the columns of IDs or prose whose first rows show subtotals. "All" is too common there."""
    rows.validate(full=True)
    columns = map(Labels.of, rows.column_names, rows.columns)
    return [column.name for column in columns if may_be_labels(column.values, PLAIN)]


def _may_label(cells: bytes | None) -> bool:
    return cells is None or (not is_free_of(cells, LABELS) and may_be_labels(_split(cells), LABELS))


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
