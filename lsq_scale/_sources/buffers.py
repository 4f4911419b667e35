"""Between Arrow and NumPy by way of the buffers themselves.

pyarrow imports pandas in `array`, `scalar` and `to_numpy`, and so in any function that is given a Python
value. The layouts here are those of the Arrow columnar format.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._numerics.double import Double, high_part
from .._types import Bools, Floats
from .long_numbers import of_decimals

_INSTANT_AND_CLOCK = ["instant", "clock"]
_HIGH_AND_LOW = ["lsq_scale.high", "lsq_scale.low"]


def _bits(bitmap: pa.Buffer, offset: int, n: int) -> Bools:
    first_byte, skipped = divmod(offset, 8)
    packed = np.frombuffer(bitmap, np.uint8)[first_byte:]
    return np.unpackbits(packed, count=skipped + n, bitorder="little")[skipped:].view(np.bool_)


def as_one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def null_mask(array: pa.Array) -> Bools | None:
    """Return the rows that are null, if any are."""
    if not array.null_count:
        return None
    if array.null_count == len(array):  # the null type has no bitmap
        return np.ones(len(array), dtype=bool)
    return ~_bits(array.buffers()[0], array.offset, len(array))


def stored_values(array: pa.Array) -> NDArray[Any]:
    """Return a view of an array's integers, floats or ticks, or a copy of its booleans.

    A null has an arbitrary value.
    """
    dtype = array.type
    values = array.buffers()[1] if len(array) else b""
    offset = array.offset if len(array) else 0
    if pa.types.is_boolean(dtype):
        return _bits(values, offset, len(array))
    letter = "f" if pa.types.is_floating(dtype) else "u" if pa.types.is_unsigned_integer(dtype) else "i"
    width = dtype.byte_width
    return np.frombuffer(values, f"{letter}{width}", count=len(array), offset=offset * width)


def exact_values_and_nulls(array: pa.Array) -> tuple[NDArray[Any] | Double, Bools | None]:
    """Return the `stored_values` and the `null_mask` of any numbers.

    Decimals become integers, or else two floats with NaN for a null.
    """
    if pa.types.is_decimal(array.type) and array.type.scale == 0:
        with suppress(pa.ArrowInvalid):  # past 64 bits
            array = array.cast(pa.int64())
    if pa.types.is_null(array.type):
        array = pa.nulls(len(array), pa.float64())
    nulls = null_mask(array)
    if is_extended(array.type):
        return Double(*map(stored_values, array.flatten())), nulls
    if not pa.types.is_decimal(array.type):
        return stored_values(array), nulls
    values = of_decimals(array)
    if nulls is not None:
        values.hi[nulls] = np.nan
        values.lo[nulls] = 0.0
    return values, nulls


def values_and_nulls(array: pa.Array) -> tuple[NDArray[Any], Bools | None]:
    """Do the same, with the nearest float for a decimal that is no integer."""
    values, nulls = exact_values_and_nulls(array)
    return high_part(values), nulls


def floats_of(array: pa.Array) -> Floats:
    """Return numbers as float64, with NaN for a null."""
    values, nulls = values_and_nulls(array)
    return values.astype(np.float64, copy=False) if nulls is None else np.where(nulls, np.nan, values)


def bitmap(valid: Bools) -> pa.Buffer | None:
    """Return the buffer that says which rows are not null, unless all are."""
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def with_clock(instants: pa.Array, clocks: pa.Array) -> pa.Array:
    """Pair times in UTC with what the clock showed, for a column whose rows each have their own zone."""
    return pa.StructArray.from_arrays([instants, clocks], _INSTANT_AND_CLOCK, mask=instants.is_null())


def has_clock(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_struct(dtype)) and [field.name for field in dtype] == _INSTANT_AND_CLOCK


def extended_array(values: Double) -> pa.Array:
    """Return numbers in two floats, for which Arrow has no type. NaN stays NaN."""
    return pa.StructArray.from_arrays([pa.array(values.hi), pa.array(values.lo)], _HIGH_AND_LOW)


def is_extended(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_struct(dtype)) and [field.name for field in dtype] == _HIGH_AND_LOW


def zero_indices(n: int) -> pa.Array:
    return pa.Array.from_buffers(pa.int32(), n, [None, pa.py_buffer(np.zeros(n, dtype=np.int32))])


def text_array(texts: Iterable[str | None]) -> pa.Array:
    texts = list(texts)
    encoded = [(text or "").encode() for text in texts]
    valid = np.packbits(np.array([text is not None for text in texts], dtype=bool), bitorder="little")
    offsets = np.array(list(accumulate(map(len, encoded), initial=0)), dtype=np.int32)
    buffers = [pa.py_buffer(each) for each in (valid, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def text_scalar(text: str | None) -> pa.Scalar:
    return text_array([text])[0]
