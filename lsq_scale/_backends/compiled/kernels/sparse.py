"""Passes over a CSR matrix.

All that belongs to a column lies together in a row of ``table``, so a stored value meets one cache line.
"""

from typing import NamedTuple

from .pointers import Codes, Doubles, Integers, address_of, compiled, inlined, prefetch
from .vectors import product_error, two_sum

_AHEAD = 48  # stored values


class Rows(NamedTuple):
    n: int
    starts: Integers
    """Where each row's values begin, and where the last one's end."""
    values: Doubles
    indices: Codes
    step: int
    """2 for 64-bit indices, of which only the low halves are read."""


@inlined
def _entry(rows: Rows, place: int, table: Doubles, width: int) -> Doubles:
    """Return the row of the table for a stored value."""
    return table + rows.indices[place * rows.step] * width


@inlined
def _fetching_entry(rows: Rows, place: int, last: int, table: Doubles, width: int) -> Doubles:
    """Do as `_entry` does, and ask for that of a later value, which the processor cannot foresee."""
    prefetch(address_of(_entry(rows, min(place + _AHEAD, last), table, width)))
    return _entry(rows, place, table, width)


@compiled
def column_ranges(rows: Rows, table: Doubles) -> None:
    """Update the least and the greatest stored value of each column, and their count. NaN makes that NaN."""
    last = rows.starts[rows.n] - 1
    for place in range(last + 1):
        value = rows.values[place]
        entry = _fetching_entry(rows, place, last, table, 3)
        entry[0] = min(entry[0], value)
        entry[1] = max(entry[1], value)
        entry[2] += 1.0 if value == value else value


@compiled
def column_sums(rows: Rows, v: Doubles, table: Doubles) -> None:
    """From each column's scale, add up Σv·z, its rounding errors, and Σv·z², for z = scale·x."""
    last = rows.starts[rows.n] - 1
    for i in range(rows.n):
        for place in range(rows.starts[i], rows.starts[i + 1]):
            entry = _fetching_entry(rows, place, last, table, 4)
            z = rows.values[place] * entry[0]
            entry[1], error = two_sum(entry[1], v[i] * z)
            entry[2] += error
            entry[3] += v[i] * z * z


@compiled
def residual_sums(rows: Rows, w: Doubles, r: Doubles, table: Doubles) -> None:
    """From each column's coefficient, subtract Xb from r, and add up XᵀWr."""
    last = rows.starts[rows.n] - 1
    for i in range(rows.n):
        start = rows.starts[i]
        end = rows.starts[i + 1]
        residual = r[i]
        for place in range(start, end):
            residual -= rows.values[place] * _fetching_entry(rows, place, last, table, 2)[0]
        r[i] = residual
        weighted = w[i] * residual
        for place in range(start, end):
            _entry(rows, place, table, 2)[1] += rows.values[place] * weighted


@inlined
def _add_product(high: float, low: float, x: float, b: float, b_low: float) -> tuple[float, float]:
    product = x * b
    rounded, error = two_sum(high, product)
    return rounded, low + (error + (product_error(x, b, product) + x * b_low))


@compiled
def exact_sums(rows: Rows, w: Doubles, r: Doubles, r_low: Doubles, table: Doubles, totals: Doubles) -> None:
    """Do as `residual_sums` does with a high and a low part for each number, and add up Σw·r and Σw·r²."""
    last = rows.starts[rows.n] - 1
    for i in range(rows.n):
        start = rows.starts[i]
        end = rows.starts[i + 1]
        high = r[i]
        low = r_low[i]
        for place in range(start, end):
            entry = _fetching_entry(rows, place, last, table, 4)
            high, low = _add_product(high, low, -rows.values[place], entry[0], entry[1])
        residual, low = two_sum(high, low)
        high, low = _add_product(0.0, 0.0, w[i], residual, low)
        for place in range(start, end):
            entry = _entry(rows, place, table, 4)
            entry[2], entry[3] = _add_product(entry[2], entry[3], rows.values[place], high, low)
        totals[0], totals[1] = _add_product(totals[0], totals[1], 1.0, high, low)
        totals[2], totals[3] = _add_product(totals[2], totals[3], residual, high, low)
