"""The columns that ``predict --keep`` copies from its input. They are not decoded, so an ID is unchanged."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import pyarrow as pa

from .._sources.changes import changed_data
from .._sources.tables import open_table
from .._sources.tables.base import Request, batch_rows
from .._sources.tables.parts import RawBatch
from .._sources.tables.reader import PartReader
from .._sources.tables.table import Hints


class Kept:
    """Hands out the rows of some columns in order, in runs of any length."""

    def __init__(self, names: Sequence[str], paths: Sequence[str], hints: Hints) -> None:
        table = open_table(list(paths), hints)
        table.require(names)
        request = Request(
            uses=dict.fromkeys(names, "category"),
            batch_rows=batch_rows(len(names)),
            blank_rows=True,
            fitting=False,
            verbatim=True,
        )
        reader = table.select(request)
        assert isinstance(reader, PartReader)
        batches = reader.stored(hints.threads)
        first = next(batches, None)
        self.schema = _schema(names, {} if first is None else first.columns)
        self._tables: Iterator[pa.Table] = map(self._table, chain([first] if first else [], batches))
        self._waiting = self.schema.empty_table()

    def take(self, rows: int) -> list[pa.ChunkedArray]:
        while self._waiting.num_rows < rows:
            table = next(self._tables, None)
            if table is None:
                raise changed_data("the columns of --keep have fewer rows than the others")
            self._waiting = pa.concat_tables([self._waiting, table])
        taken = self._waiting.slice(0, rows)
        self._waiting = self._waiting.slice(rows)
        return list(taken.columns)

    def finish(self) -> None:
        if self._waiting.num_rows or next(self._tables, None) is not None:
            raise changed_data("the columns of --keep have more rows than the others")

    def _table(self, batch: RawBatch) -> pa.Table:
        for field in self.schema:
            column = batch.columns[field.name]
            if _plain(column.type) != field.type and column.null_count < len(column):
                raise ValueError(
                    f"Column {field.name!r}{batch.places.of_row(0)} is of type {column.type}, and in an "
                    f"earlier file of type {field.type}. --keep needs one type."
                )
        return pa.table(
            [batch.columns[field.name].cast(field.type) for field in self.schema], schema=self.schema
        )


def _schema(names: Sequence[str], columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Schema:
    return pa.schema([(name, _plain(columns[name].type) if columns else pa.string()) for name in names])


def _plain(stored: pa.DataType) -> pa.DataType:
    """Return one type for the ways in which files store the same values."""
    if pa.types.is_dictionary(stored):
        return _plain(stored.value_type)
    if pa.types.is_null(stored) or pa.types.is_large_string(stored) or stored == pa.string_view():
        return pa.string()
    return pa.int64() if pa.types.is_integer(stored) and stored != pa.uint64() else stored
