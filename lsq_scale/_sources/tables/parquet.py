"""Parquet files: the wanted columns of a few row groups at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .arrow import conform, describe, is_text
from .base import Batch, Column, Part, Request, locate
from .memory import saved_index
from .paths import unreadable

_PART_ROWS = 2**18  # small row groups are read together
_BUFFER = 2**20  # bytes for each column; without a buffer its whole row group is read at once


@contextmanager
def _opened(path: str, **options: Any) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True, **options) as file:
            yield file
    except MemoryError:
        raise
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise unreadable(path, error) from error


@dataclass(frozen=True)
class ParquetFile:
    path: str

    @cached_property
    def _schema(self) -> Any:
        with _opened(self.path) as file:
            return file.schema_arrow

    @cached_property
    def names(self) -> list[str]:
        return list(self._schema.names)

    @property
    def ordinary(self) -> list[str]:
        index = saved_index(self._schema)
        return [name for name in self.names if name not in index]

    def column(self, name: str) -> Column | None:
        """Describe a column, unless this file says nothing about it."""
        dtype, place = self._schema.field(name).type, f" in {self.path!r}"
        if pa.types.is_null(dtype):
            return None
        array = pa.nulls(0, dtype)
        if pa.types.is_dictionary(dtype) and dtype.ordered:
            with _opened(self.path) as file:
                array = next((batch.column(0) for batch in file.iter_batches(1, columns=[name])), array)
        return describe(name, array, place)

    def parts(self, request: Request) -> list[Part]:
        with _opened(self.path) as file:
            schema, metadata = file.schema_arrow, file.metadata
            groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        positions = locate(request.uses, schema.names, f" in {self.path!r}")
        texts = frozenset(name for name, at in positions.items() if is_text(schema.field(at).type))
        parts: list[_RowGroups] = []
        for index, group in enumerate(groups):
            if not parts or parts[-1].n_rows >= _PART_ROWS:
                parts.append(_RowGroups(self.path, range(index, index), texts, 0, 0))
            last = parts[-1]
            n = last.n_rows + group.num_rows
            parts[-1] = replace(
                last,
                groups=range(last.groups.start, index + 1),
                n_rows=n,
                size=8 * n * max(len(positions), 1),
            )
        return [part for part in parts if part.n_rows]


@dataclass(frozen=True)
class _RowGroups(Part):
    path: str
    groups: range
    texts: frozenset[str]
    """Columns to read as the dictionaries that Parquet stores, so that no string is copied or hashed."""
    n_rows: int
    size: float

    def chunks(self, request: Request) -> Iterator[Callable[[], Batch]]:
        done, names = 0, list(request.uses)
        if not names:
            for start in range(0, self.n_rows, request.rows):
                yield partial(Batch, {}, min(request.rows, self.n_rows - start), start)
            return
        dictionaries = [name for name in names if name in self.texts]
        buffer = max(min(_BUFFER, 32 * _BUFFER // len(names)), 2**12)
        with _opened(self.path, read_dictionary=dictionaries, buffer_size=buffer) as file:
            for rows in file.iter_batches(request.rows, self.groups, names, use_threads=False):
                yield partial(self._finish, request, rows, done)
                done += rows.num_rows
        if done != self.n_rows:
            raise unreadable(self.path, ValueError(f"it gave {done:,} rows in place of {self.n_rows:,}."))

    def _finish(self, request: Request, rows: Any, offset: int) -> Batch:
        place = f" in {self.path!r}"
        try:
            rows.validate(full=True)  # a damaged page can give indices beyond its dictionary
            columns = {name: conform(name, rows[name], use, place) for name, use in request.uses.items()}
        except (pa.ArrowInvalid, KeyError) as error:
            raise unreadable(self.path, error) from error
        return Batch(columns, len(rows), offset, place, self.size * len(rows) / self.n_rows)
