"""The exact values of numbers that are longer than float64: 64-bit integers, ``longdouble`` and decimals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from .._backends import backend_of, is_sparse
from .._backends.exact_columns import EXACT, ExactColumn, Integers, head_and_tail
from .._backends.matrices import CodedMatrix, SelectedRows, parts_of
from .._numerics.double import Double, two_sum
from .._types import Array, Floats, Ints

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class DeviceIntegers(ExactColumn):
    """64-bit integers that were given on a device, and are worked on there."""

    values: Array

    def __getitem__(self, rows: slice | Ints) -> DeviceIntegers:
        if isinstance(rows, slice):
            return DeviceIntegers(self.values[rows])
        backend = backend_of(self.values)
        return DeviceIntegers(backend.take(self.values, backend.from_host(np.array(rows), self.values)))

    def exactly(self) -> Double:
        backend = backend_of(self.values)
        with backend.on_device_of(self.values):
            return two_sum(*head_and_tail(backend.xp, self.values))

    @property
    def reach(self) -> float:
        return EXACT / 2


def is_long_integer(array: Array) -> bool:
    """Tell whether an array's type has integers that float64 cannot hold."""
    if isinstance(array.dtype, np.dtype):
        return array.dtype.kind in "iu" and array.dtype.itemsize == 8
    xp = backend_of(array).xp
    return bool(array.dtype in (xp.int64, xp.uint64))


def long_columns(matrix: Array) -> dict[int, ExactColumn]:
    """Return the columns of a dense matrix that hold integers which float64 may round."""
    columns: dict[int, ExactColumn] = {}
    start = 0
    for part in parts_of(matrix):
        if not isinstance(part, CodedMatrix) and is_long_integer(part) and not is_sparse(part):
            columns |= {start + j: column for j, column in _long_columns(part).items()}
        start += part.shape[1]
    return columns


def _long_columns(part: Array) -> dict[int, ExactColumn]:
    array = part.array if isinstance(part, SelectedRows) else part
    backend = backend_of(array)
    xp = backend.xp
    with backend.on_device_of(array):
        if 0 in part.shape or -EXACT <= int(xp.min(array)) <= int(xp.max(array)) <= EXACT:
            return {}
        least, most = backend.to_host(xp.stack([xp.min(array, axis=0), xp.max(array, axis=0)])).tolist()
    columns = {j: array[:, j] for j in range(array.shape[1]) if least[j] < -EXACT or most[j] > EXACT}
    if isinstance(part, SelectedRows):
        columns = {j: backend.take(column, part.rows) for j, column in columns.items()}
    return {j: integer_column(column) for j, column in columns.items()}


def integer_column(values: Array) -> ExactColumn:
    return Integers(values) if isinstance(values, np.ndarray) else DeviceIntegers(values)


def of_long_doubles(array: Array) -> Double:
    with np.errstate(all="ignore"):
        high = array.astype(np.float64)
        return Double(high, np.where(np.isfinite(high), array - high, 0.0).astype(np.float64))


def lost_by_integers(given: Sequence[object], rounded: Floats) -> Floats:
    """Return what the integers in a list have lost by becoming floats."""
    low = np.zeros(len(rounded))
    for row in np.flatnonzero(np.abs(rounded) >= EXACT).tolist():
        value = given[row]
        if isinstance(value, Integral):
            low[row] = int(value) - int(rounded[row])
    return low


def of_decimals(array: pa.Array) -> Double:
    """Return Arrow's decimals to 31 digits. Each is an integer in two's complement, over a power of ten."""
    count = array.type.byte_width // 4
    stored = array.buffers()[1] if len(array) else b""
    offset = array.offset * array.type.byte_width if len(array) else 0
    words = np.frombuffer(stored, "<u4", count=count * len(array), offset=offset).reshape(-1, count)
    whole = Double.of(words[:, -1].view("<i4"))
    for word in words.T[-2::-1]:
        whole = Double(whole.hi * 2.0**32, whole.lo * 2.0**32) + word.astype(np.float64)
    power = Fraction(10) ** array.type.scale
    return whole / Double(float(power), float(power - Fraction(float(power))))
