"""What Arrow's types mean to a formula."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .base import Column, Kind, Use
from .cells import looks_like_number

_EMPTY = {"boolean": pa.bool_(), "text": pa.string(), "date": pa.date32(), "duration": pa.duration("s")}
_PLURAL = {"number": "numbers", "boolean": "booleans", "text": "text", "date": "dates"}


def is_text(dtype: Any) -> bool:
    """Tell whether a type is text. Some Parquet writers store it as plain bytes."""
    return dtype in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def kind_of(name: str, dtype: Any, place: str) -> Kind:
    types = pa.types
    if types.is_dictionary(dtype):
        dtype = dtype.value_type
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype) or types.is_null(dtype):
        return "number"
    if is_text(dtype):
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


def describe(name: str, array: Any, place: str = "", *, declared: bool = False) -> Column:
    """Describe a column from some of it. A dictionary is a mere encoding unless ordered or ``declared``."""
    dtype, order = array.type, None
    if pa.types.is_dictionary(dtype):
        if declared or dtype.ordered:
            order = tuple(levels_of(array.dictionary))
        dtype = dtype.value_type
    return Column(kind_of(name, dtype, place), pa.types.is_integer(dtype), order)


def levels_of(values: Any) -> list[Any]:
    """Return the distinct values of a category as JSON values, with None for a missing one."""
    dtype = values.type
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
        names = np.datetime_as_string(values.to_numpy(zero_copy_only=False), unit="auto").tolist()
        return [None if name == "NaT" else name for name in names]
    if pa.types.is_duration(dtype):
        return [None if value is None else str(value) for value in values.to_pylist()]
    if pa.types.is_decimal(dtype):
        number = int if dtype.scale <= 0 else float
        return [None if value is None else number(value) for value in values.to_pylist()]
    if pa.types.is_floating(dtype):
        return [None if value != value else value for value in values.cast(pa.float64()).to_pylist()]
    return list((values.cast(pa.large_string()) if is_text(dtype) else values).to_pylist())


def conform(name: str, array: Any, use: Use, place: str) -> Any:
    """Return one Arrow array that is fit for its use, or name a value that is not."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.null_count == len(array):
        return pa.nulls(len(array), _EMPTY.get(use, pa.float64()))
    kind = kind_of(name, array.type, place)
    if array.type == pa.string_view():
        array = array.cast(pa.large_string())
    if use == "category" or use == kind == "text":
        return array
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if use == kind or (use, kind) == ("number", "boolean"):
        return array
    values = array.drop_null()
    if kind == "text":
        words = values.filter(pc.invert(looks_like_number(values.cast(pa.large_string()))))
        values = words if len(words) else values
    raise TypeError(
        f"Column {name!r}{place} must hold {_PLURAL.get(use, 'durations')}, but it holds "
        f"{_PLURAL.get(kind, 'durations')}, such as {levels_of(values[:1])[0]!r}. "
        "Correct that value, or convert the column."
    )
