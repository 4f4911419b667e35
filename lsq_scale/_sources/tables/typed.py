"""What Parquet and Feather files share: a schema that describes their columns."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa

from ..._types import Floats
from ..arrow_labels import typed_column, without_rows
from ..buffers import as_one_array
from .arrow import describe, is_text, saved_index
from .base import Column, Request
from .parts import Part, total_rows
from .storage import DataFile
from .stretch import Labels, searched


def holds_text(dtype: pa.DataType) -> bool:
    return is_text(dtype.value_type if isinstance(dtype, pa.DictionaryType) else dtype)


def label_columns(schema: pa.Schema) -> list[str]:
    """Return the columns of text that are searched for totals. None shares its name."""
    names = schema.names
    texts = searched(list(compress(names, map(holds_text, schema.types))))
    return [name for name in texts if names.count(name) == 1]


@dataclass(frozen=True)
class StoredFile(ABC):
    """A file that declares the types of its columns."""

    file: DataFile

    @abstractmethod
    def whole(self) -> Part: ...

    @abstractmethod
    def parts(self, request: Request) -> list[Part]: ...

    @property
    @abstractmethod
    def ordinary(self) -> list[str]: ...

    def likely_rows(self) -> int | None:
        return total_rows(self.parts(Request(uses={}, batch_rows=1)))

    def largest(self, names: Sequence[str]) -> Floats:
        """Return the largest magnitude that the file records for each of some columns, or 0."""
        return np.zeros(len(names))

    def first_rows(self, n: int) -> dict[str, list[str]]:
        names = [name for name, count in Counter(self.ordinary[:8]).items() if count == 1]
        request = Request(uses=dict.fromkeys(names, "number"), batch_rows=n)  # "number" asks for no codes
        for pending in self.whole().batches(request):
            return {name: list(map(str, column[:n])) for name, column in pending.read().columns.items()}
        return {}

    def first_labels(self) -> dict[str, list[str]] | None:
        for pending in self.whole().batches(Request(uses={}, batch_rows=2, labels="all")):
            columns = pending.read().columns.items()
            labels = (
                Labels.of(name, as_one_array(column)) for name, column in columns if holds_text(column.type)
            )
            return {column.name: list(column[:]) for column in labels}
        return None


@dataclass(frozen=True)
class TypedFile(StoredFile):
    @abstractmethod
    def _read_schema(self) -> pa.Schema: ...

    @abstractmethod
    def _first_values(self, name: str) -> pa.Array | None:
        """Return the start of a column, with its dictionary; None if there are no rows."""

    @cached_property
    def _schema(self) -> pa.Schema:
        return self._read_schema()

    @cached_property
    def names(self) -> list[str]:
        return list(self._schema.names)

    @property
    def ordinary(self) -> list[str]:
        index = saved_index(self._schema)
        return [name for name in self.names if name not in index]

    def column(self, name: str) -> Column | None:
        """Describe a column, unless this file says nothing about it."""
        dtype = self._schema.field(name).type
        if pa.types.is_null(dtype):
            return None
        if pa.types.is_floating(dtype):
            return describe(name, pa.nulls(0, dtype))
        array = self._first_values(name) if pa.types.is_dictionary(dtype) and dtype.ordered else None
        empty = typed_column(without_rows(pa.schema([self._schema.field(name)])), 0)
        return describe(name, empty if array is None else array, f" in {self.file.path!r}")
