"""What Arrow's types mean to a formula."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from ..arrow_labels import is_spelt_out, levels_of
from ..buffers import as_one_array, is_extended, stored_values, values_and_nulls
from .base import CODED, Column, Kind, Use
from .batch import Places

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_SINGLE = (pa.float16(), pa.float32())
_EMPTY = {"boolean": pa.bool_(), "text": pa.string(), "date": pa.date32(), "duration": pa.duration("s")}
_PLURAL = {"number": "numbers", "boolean": "booleans", "text": "text", "date": "dates"}


def is_text(dtype: pa.DataType) -> bool:
    """Tell whether a type is text. Some Parquet writers store it as plain bytes."""
    return dtype in _TEXT or dtype in _BYTES


def kind_of(name: str, dtype: pa.DataType, place: str) -> Kind:
    types = pa.types
    if types.is_dictionary(dtype):
        dtype = dtype.value_type
    if types.is_floating(dtype) or types.is_integer(dtype) or types.is_decimal(dtype) or types.is_null(dtype):
        return "number"
    if is_extended(dtype):
        return "number"
    if is_text(dtype) or is_spelt_out(dtype):
        return "text"
    if types.is_boolean(dtype):
        return "boolean"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "date"
    if types.is_duration(dtype):
        return "duration"
    raise unusable(name, dtype, place)


def unusable(name: str, dtype: object, place: str) -> TypeError:
    return TypeError(
        f"Column {name!r}{place} is of type {dtype}, and a formula takes numbers, booleans, text and dates. "
        "Convert the column, or leave it out."
    )


def describe(name: str, array: pa.Array, place: str = "", *, declared: bool = False) -> Column:
    """Describe a column from some of it. A dictionary is a mere encoding unless ordered or ``declared``."""
    dtype = array.type
    order = None
    if pa.types.is_dictionary(dtype):
        if declared or dtype.ordered:
            order = tuple(levels_of(array.dictionary))
        dtype = dtype.value_type
    kind = kind_of(name, dtype, place)
    return Column(
        kind=kind,
        whole=pa.types.is_integer(dtype),
        single=dtype in _SINGLE,
        exact=pa.types.is_decimal(dtype),
        order=order,
    )


def saved_index(schema: pa.Schema) -> set[str]:
    """Return the columns in which pandas has saved a frame's index."""
    saved = (schema.pandas_metadata or {}).get("index_columns", ())
    return {name for name in saved if isinstance(name, str)}


def conform(
    name: str, column: pa.Array | pa.ChunkedArray, use: Use, places: Places
) -> pa.Array | pa.ChunkedArray:
    """Return a column in a type that is fit for its use, or name a value that is not."""
    if column.null_count == len(column):
        return pa.nulls(len(column), _EMPTY.get(use, pa.float64()))
    kind = kind_of(name, column.type, places.of_row(0))
    if use not in ("category", kind) and (use, kind) != ("number", "boolean"):
        raise _mismatch(name, column, use, kind, places)
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    if column.type == pa.binary_view():
        return column.cast(pa.large_binary())
    return column if use in CODED else _without_dictionary(column)


def require_kind(
    name: str, column: pa.Array | pa.ChunkedArray, first: Column, places: Places, unit: str = "file"
) -> None:
    """Refuse labels of another kind than the first file's: nothing says whether 7 is the "07" of another."""
    if column.null_count == len(column):
        return
    kind = kind_of(name, column.type, places.of_row(0))
    if kind != first.kind and {kind, first.kind} != {"number", "boolean"}:
        values = as_one_array(_without_dictionary(column))
        row = int(stored_values(values.is_valid()).argmax())
        raise ValueError(
            f"Column {name!r} holds {_PLURAL.get(first.kind, 'durations')} in the first {unit}, and other "
            f"values, such as {levels_of(values[row : row + 1])[0]!r}{places.of_row(row)}. Give the column "
            "one type."
        )
    if kind == "number" and (getattr(column.type, "value_type", column.type) in _SINGLE) != first.single:
        _require_exact_as_single(name, as_one_array(_without_dictionary(column)), places)


def _require_exact_as_single(name: str, values: pa.Array, places: Places) -> None:
    """Refuse a label such as 1.1, which is one number in single precision and another in double."""
    doubles, nulls = values_and_nulls(values)
    distinct, rows = np.unique(doubles if nulls is None else np.where(nulls, 0, doubles), return_index=True)
    with np.errstate(over="ignore"):
        singles = distinct.astype(np.float32)
    exact = (singles == distinct) & (singles.astype(str).astype(np.float64) == distinct)
    for row in rows[~exact & ~np.isnan(singles)][:1]:
        raise ValueError(
            f"Column {name!r} has single precision in only some files, so a label such as {doubles[row]!s}"
            f"{places.of_row(int(row))} differs from file to file. Give the column one type."
        )


def _without_dictionary(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _mismatch(
    name: str, column: pa.Array | pa.ChunkedArray, use: Use, kind: Kind, places: Places
) -> TypeError:
    """Name the first value, or in text the first that is no number."""
    from .cells import looks_like_number

    values = as_one_array(_without_dictionary(column))
    suspects = stored_values(values.is_valid())
    if values.type in _TEXT:
        words = suspects & ~stored_values(looks_like_number(values.cast(pa.large_string())))
        suspects = words if words.any() else suspects
    row = int(suspects.argmax())
    return TypeError(
        f"Column {name!r}{places.of_row(row)} must hold {_PLURAL.get(use, 'durations')}, but it holds "
        f"{_PLURAL.get(kind, 'durations')}, such as {levels_of(values[row : row + 1])[0]!r}. "
        "Correct that value, or convert the column."
    )
