"""Tables in memory: pandas, Polars and Arrow. Only a slice at a time is converted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..._backends import is_instance
from .arrow import conform, describe, unusable
from .base import Batch, Column, Part, PartedTable, Request, locate


class MemoryTable(PartedTable):
    n_rows: int

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
            import pandas as pd

            if isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
                raise ValueError("Each column must be a list or an array. Pass one row as {'x': [1.0]}.")
            data = pd.DataFrame(data if isinstance(data, np.ndarray) else dict(data), copy=False)
        self._get: Callable[[int], Any]
        if is_instance(data, "pandas", "DataFrame"):
            self._get = lambda position: data.iloc[:, position].array
        elif is_instance(data, "polars", "DataFrame"):
            self._get = data.to_series
        elif isinstance(data, pa.Table | pa.RecordBatch):
            self._get = data.column
        else:
            advice = " Call collect() on it, or pass its files." if hasattr(data, "collect") else ""
            raise TypeError(
                "A formula needs a pandas, Polars, Arrow or Dask table, a dict of columns, a path or a list "
                f"of paths, not {type(data).__name__}.{advice}"
            )
        arrow = isinstance(data, pa.Table | pa.RecordBatch)
        self.names = [str(name) for name in (data.column_names if arrow else data.columns)]
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._saved_index = saved_index(data.schema) if arrow else set()
        self.n_rows = len(data)

    @property
    def ordinary(self) -> list[str]:
        return [name for name in self.names if name not in self._saved_index]

    def column(self, name: str) -> Column:
        column, start = self._get(self._positions[name]), 0
        in_pandas = is_instance(column, "pandas.api.extensions", "ExtensionArray")
        if in_pandas and str(column.dtype) == "object" and len(column):
            start = int(column.isna().argmin())  # objects have no type but that of their values
        array = _as_arrow(name, column[start : start + 1000])
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        # Not every Polars tells Arrow of an enum's order.
        kind = type(getattr(column, "dtype", None)).__name__
        return describe(name, array, declared=kind in ("CategoricalDtype", "Enum"))

    def select(self, request: Request) -> None:
        columns = {name: self._get(at) for name, at in locate(request.uses, self.names, "").items()}
        self.request, self.parts = request, [_Rows(columns, self.n_rows, self.n_rows)]


def saved_index(schema: Any) -> set[str]:
    """Return the columns in which pandas has saved a frame's index."""
    return {name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)}


@dataclass(frozen=True)
class _Rows(Part):
    columns: Mapping[str, Any]
    n_rows: int
    size: float

    def chunks(self, request: Request) -> Iterator[Callable[[], Batch]]:
        return (partial(self._read, request, start) for start in range(0, self.n_rows, request.rows))

    def _read(self, request: Request, start: int) -> Batch:
        stop = min(start + request.rows, self.n_rows)
        columns = {
            name: conform(name, _as_arrow(name, self.columns[name][start:stop]), use, "")
            for name, use in request.uses.items()
        }
        return Batch(columns, stop - start, start, size=stop - start)


def _as_arrow(name: str, rows: Any) -> Any:
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return rows
    if is_instance(rows, "polars", "Series"):
        if str(rows.dtype) in ("Object", "Int128", "UInt128"):
            raise unusable(name, rows.dtype, "")
        return rows.to_arrow()
    if is_instance(rows, "pandas", "Categorical") and str(rows.categories.dtype).startswith("interval"):
        rows = rows.rename_categories(str)  # the bins of pandas.cut
    elif type(rows).__name__ in ("NumpyExtensionArray", "SparseArray"):
        rows = np.asarray(rows)
        if rows.dtype.kind == "f":  # NaN stays NaN, which spares a copy
            return pa.array(rows.astype(np.float64) if rows.itemsize > 8 else rows)
    try:
        return pa.array(rows, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        from pandas import notna

        values = np.asarray(rows, dtype=object)[notna(rows)]
    texts = [value for value in values if isinstance(value, str)]
    others = [value for value in values if not isinstance(value, str)]
    if not texts or not others:
        raise unusable(name, rows.dtype, "")
    raise TypeError(
        f"Column {name!r} mixes text, such as {texts[0]!r}, with other values, such as {others[0]!r}. "
        "Correct the stray values, or convert the column to one type."
    )
