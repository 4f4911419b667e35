"""Tables in memory: pandas, Polars and Arrow. Only a batch at a time is converted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from ..._backends import is_instance
from ..._numerics.double import Double
from ..._types import Floats
from ..arrays import length_of_views
from ..arrow_labels import polars_as_arrow, typed_column
from ..buffers import as_one_array, extended_array, stored_values
from ..indexes import check_indexes
from ..labels import plain_label
from ..long_numbers import lost_by_integers, of_long_doubles
from .arrow import describe, saved_index, unusable
from .base import Column, Request, locate
from .kept import KeepingReader, has_room_for, is_worth_keeping
from .parts import DeferredBatch, Part, PendingBatch, RawBatch
from .reader import PartReader, Reader
from .table import Hints, Table

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_Frame: TypeAlias = "pd.DataFrame | pl.DataFrame | pa.Table | pa.RecordBatch"
_Stored: TypeAlias = "pd.api.extensions.ExtensionArray | pl.Series | pa.Array | pa.ChunkedArray"
"""A column in its library's own type."""

_HEAD_ROWS = 2**14


class MemoryTable(Table):
    may_change = False

    @staticmethod
    def accepts(data: object) -> bool:
        return (
            isinstance(data, pa.Table | pa.RecordBatch | Mapping)
            or is_instance(data, "pandas", "DataFrame")
            or is_instance(data, "polars", "DataFrame")
            or (isinstance(data, np.ndarray) and bool(data.dtype.names))
            or _is_one_row(data)
        )

    def __init__(self, data: _Frame, hints: Hints) -> None:
        if isinstance(data, Mapping | np.ndarray):
            data = _as_pandas(data)
        elif _is_one_row(data):
            data = data.astype(object).to_frame().T  # as objects, each value keeps its own type
        self._stored: Callable[[int], _Stored]
        self._described: dict[str, Column] = {}
        self._saved_index = set()
        if isinstance(data, pa.Table | pa.RecordBatch):
            labels = data.column_names
            self._stored = partial(typed_column, data)
            self._saved_index = saved_index(data.schema)
        elif is_instance(data, "polars", "DataFrame"):
            labels = data.columns
            self._stored = data.to_series
        else:
            labels = data.columns.tolist()
            levels = _index_levels(data.index.names, labels)
            labels += levels
            self._saved_index = set(levels)
            self._stored = cache(partial(_pandas_column, data, labels))
        self.names = [str(label) for label in labels]
        self._positions = {name: position for position, name in enumerate(self.names)}
        self.n_rows = len(data)

    @property
    def ordinary(self) -> list[str]:
        return [name for name in self.names if name not in self._saved_index]

    def column(self, name: str) -> Column:
        if name not in self._described:
            self._described[name] = self._describe(name)
        return self._described[name]

    def _describe(self, name: str) -> Column:
        stored = self._stored(self._positions[name])
        if _float_view(stored) is not None:
            return Column(kind="number")
        start = 0
        in_pandas = is_instance(stored, "pandas.api.extensions", "ExtensionArray")
        if in_pandas and str(stored.dtype) == "object" and len(stored):
            start = int(stored.isna().argmin())  # objects have no type but that of their values
        elif is_instance(stored, "polars", "Series") and str(stored.dtype) == "Object":
            start = stored.is_null().arg_min() or 0
        array = as_one_array(_as_arrow(name, stored[start : start + 1000]))
        # Not every Polars tells Arrow of an enum's order.
        dtype = type(getattr(stored, "dtype", None)).__name__
        return describe(name, array, declared=dtype in ("CategoricalDtype", "Enum"))

    def arrow(self, name: str, start: int, stop: int) -> pa.Array:
        """Return some rows of a column."""
        return as_one_array(_as_arrow(name, self._stored(self._positions[name])[start:stop]))

    def select(self, request: Request) -> Reader:
        part = self.part(request)
        # A fit with keys reads several times, and their texts are slow to convert.
        if is_worth_keeping([part]) or (request.keys and has_room_for(part.n_rows * len(part.others))):
            return KeepingReader([part], request, views=part.views.keys())
        return PartReader([part], request)

    def part(self, request: Request) -> _Rows:
        """Return all the rows as one part."""
        views = {}
        others = {}
        for name, position in locate(request.uses, self.names, "").items():
            stored = self._stored(position)
            view = _float_view(stored) if request.is_plain(name) else None
            if name in request.keys and self.n_rows > request.batch_rows:
                others[name] = _encoded_if_varied(name, stored)
            elif view is None:
                others[name] = stored
            else:
                views[name] = view
        return _Rows(
            views=views,
            others=others,
            n_rows=self.n_rows,
            size=8.0 * self.n_rows * max(len(request.uses), 1),
        )


def _encoded_if_varied(name: str, stored: _Stored) -> _Stored:
    """Encode a key of many texts as a whole. Each batch would otherwise list most of them again."""
    head = _as_arrow(name, stored[:_HEAD_ROWS])
    is_text = pa.types.is_string(head.type) or pa.types.is_large_string(head.type)
    if not (is_text or pa.types.is_string_view(head.type)) or 4 * len(head.unique()) < _HEAD_ROWS:
        return stored
    return _as_arrow(name, stored).dictionary_encode()


def _is_one_row(data: Any) -> bool:
    """Tell whether data is a Series by the names of columns, as ``frame.iloc[0]`` is."""
    return is_instance(data, "pandas", "Series") and any(
        isinstance(label, str) for label in data.index[:1000]
    )


def _as_pandas(data: Mapping[object, object] | np.ndarray) -> pd.DataFrame:
    import pandas as pd

    if isinstance(data, np.ndarray):
        return pd.DataFrame(data, copy=False)
    if data and all(map(pd.api.types.is_scalar, data.values())):
        raise ValueError("Each column must be a list or an array. Pass one row as {'x': [1.0]}.")
    # Series pair by position, as they do beside arrays. pandas would join them by label.
    check_indexes({f"Column {name!r}": column for name, column in data.items()})
    return pd.DataFrame({name: _kept_exact(column) for name, column in data.items()}, copy=False)


def _kept_exact(column: Any) -> Any:
    """Keep pandas from aligning a column, rounding integers that have gaps, and padding texts."""
    import pandas as pd

    if isinstance(column, pd.Series):
        return column.array
    kind = pd.api.types.infer_dtype(column) if isinstance(column, list | tuple) else None
    if is_instance(column, "polars", "Series"):
        if str(column.dtype) in ("String", "Int64", "UInt64"):
            return pd.arrays.ArrowExtensionArray(column.to_arrow())
    elif isinstance(column, pa.Array | pa.ChunkedArray) and pa.types.is_integer(column.type):
        return pd.arrays.ArrowExtensionArray(column)
    elif np.ma.isMaskedArray(column) and column.dtype.kind in "iu":
        return pd.arrays.IntegerArray(column.data, np.ma.getmaskarray(column))
    elif kind in ("integer", "integer-na"):
        objects = np.fromiter(column, dtype=object)
        return objects if pd.isna(objects).any() else column
    elif kind == "mixed-integer-float":
        rounded = np.array(column, dtype=np.float64)
        low = lost_by_integers(column, rounded)
        return pd.arrays.ArrowExtensionArray(extended_array(Double(rounded, low))) if low.any() else column
    return column


def _index_levels(names: Sequence[object], labels: list[object]) -> list[str]:
    """Return the levels of an index that serve as columns, as a panel's firm and year do."""
    named = [name for name in names if isinstance(name, str) and names.count(name) == 1]
    return [name for name in named if name not in map(str, labels)]


def _pandas_column(frame: pd.DataFrame, labels: list[object], position: int) -> _Stored:
    label = labels[position]
    if position >= frame.shape[1]:
        return frame.index.get_level_values(label).array
    by_name = isinstance(label, str) and frame.columns.is_unique  # which takes a third of the time
    return (frame[label] if by_name else frame.iloc[:, position]).array


def _float_view(stored: _Stored) -> Floats | None:
    """Return a column as NumPy's, if it lies in memory as one run of float64 with no mask."""
    if type(stored).__name__ == "NumpyExtensionArray":
        return np.asarray(stored) if stored.dtype.numpy_dtype == np.float64 else None
    if is_instance(stored, "polars", "Series") and str(stored.dtype) == "Float64" and stored.n_chunks() == 1:
        stored = stored.to_arrow()
    if isinstance(stored, pa.ChunkedArray) and stored.num_chunks == 1:
        stored = stored.chunk(0)
    if isinstance(stored, pa.DoubleArray) and not stored.null_count:
        return stored_values(stored)
    return None


@dataclass(frozen=True, kw_only=True)
class _Rows(Part):
    views: Mapping[str, Floats]
    others: Mapping[str, _Stored]
    n_rows: int
    size: float

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        rows = request.batch_rows
        if self.views and not self.others:  # they cost no memory, however long
            rows = max(rows, length_of_views(self.n_rows, len(self.views), len(self.views)))
        if self.n_rows > rows:  # equal batches, and an even number, keep the threads busy to the end
            rows = math.ceil(self.n_rows / (2 * math.ceil(self.n_rows / (2 * rows))))
        for start in range(0, self.n_rows, rows):
            stop = min(start + rows, self.n_rows)
            yield DeferredBatch(read=partial(self._read, start, stop), n=stop - start)

    def _read(self, start: int, stop: int) -> RawBatch:
        columns = {name: view[start:stop] for name, view in self.views.items()}
        for name, stored in self.others.items():
            columns[name] = _as_arrow(name, stored[start:stop])
        return RawBatch(columns=columns, n=stop - start, size=self.size * (stop - start) / self.n_rows)


def _as_arrow(name: str, rows: _Stored) -> pa.Array | pa.ChunkedArray:
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return rows
    if is_instance(rows, "polars", "Series"):
        if str(rows.dtype) not in ("Object", "Int128", "UInt128"):
            return polars_as_arrow(rows)
        rows = np.fromiter(rows.to_list(), dtype=object, count=len(rows))
    elif is_instance(rows, "pandas", "Categorical") and str(rows.categories.dtype).startswith("interval"):
        rows = rows.rename_categories(str)  # the bins of pandas.cut
    elif type(rows).__name__ in ("NumpyExtensionArray", "SparseArray"):
        rows = np.asarray(rows)
        if rows.dtype.kind == "f":  # NaN stays NaN, which spares a copy
            return extended_array(of_long_doubles(rows)) if rows.itemsize > 8 else pa.array(rows)
    try:
        array = pa.array(rows, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        if isinstance(error, OverflowError):  # IDs of more than 64 bits
            with suppress(pa.ArrowException, TypeError):
                return pa.array(rows, pa.decimal128(38), from_pandas=True)
        return _of_labels(name, rows)
    return _without_serials(name, rows, array)


def _of_labels(name: str, rows: _Stored) -> pa.Array:
    """Convert objects that Arrow does not know, such as periods, if their labels are all text."""
    from pandas import isna

    labels = [None if gap else plain_label(value) for value, gap in zip(rows, isna(rows), strict=True)]
    if not all(isinstance(label, str | None) for label in labels):
        raise _unconvertible(name, rows)
    return pa.array(labels, pa.large_string())


def _without_serials(name: str, rows: _Stored, array: pa.Array) -> pa.Array:
    """Refuse a number among dates, as in a sheet with a cell of another format. Arrow takes it for ticks."""
    if rows.dtype == object and pa.types.is_temporal(array.type):
        numeric = {kind for kind in set(map(type, rows)) if issubclass(kind, Real)} - {np.timedelta64}
        for value in rows if numeric else ():
            if type(value) in numeric and not math.isnan(value):
                raise TypeError(
                    f"Column {name!r} mixes dates or times with numbers, such as {value}. Convert those: "
                    "Excel counts days from 1899-12-30."
                )
    return array


def _unconvertible(name: str, rows: _Stored) -> TypeError:
    from pandas import notna

    values = np.asarray(rows, dtype=object)[notna(rows)]
    texts = [value for value in values if isinstance(value, str)]
    others = [value for value in values if not isinstance(value, str)]
    if not texts or not others:
        return unusable(name, rows.dtype, "")
    return TypeError(
        f"Column {name!r} mixes text, such as {texts[0]!r}, with other values, such as {others[0]!r}. "
        "Correct the stray values, or convert the column to one type."
    )
