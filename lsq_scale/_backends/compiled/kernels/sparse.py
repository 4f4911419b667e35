"""Passes over a CSR matrix.

All that belongs to a column lies together in a row of ``table``, so a stored value meets one cache line.
"""

from typing import NamedTuple

from .pointers import Codes, Doubles, Integers, address_of, compiled, inlined, prefetch
from .vectors import LANES, broadcast, fma, load, product_error, store, two_sum

_AHEAD = 40  # stored values


class Rows(NamedTuple):
    n: int
    starts: Integers
    """Where each row's values begin, and where the last one's end."""
    values: Doubles
    indices: Codes
    scattered: int
    """Whether the table is too large for the cache, so that its entries are worth fetching ahead."""


class Target(NamedTuple):
    """A column of y, and the weights. Each has the step between its values, which is 0 for a constant."""

    y: Doubles
    y_step: int
    w: Doubles
    w_step: int


@inlined
def _entry(rows: Rows, place: int, table: Doubles, width: int) -> Doubles:
    """Return the row of the table for a stored value."""
    return table + rows.indices[place] * width


@inlined
def _lead(rows: Rows, i: int) -> int:
    """Return how far past the values of a row to look, for entries that the processor cannot foresee."""
    return min(_AHEAD, rows.starts[rows.n] - rows.starts[i + 1])


@inlined
def _fetch(rows: Rows, place: int, table: Doubles, width: int) -> None:
    if rows.scattered:
        prefetch(address_of(_entry(rows, place, table, width)))


@inlined
def _term(rows: Rows, place: int, table: Doubles, width: int) -> float:
    return rows.values[place] * table[rows.indices[place] * width]


@inlined
def row_product(rows: Rows, start: int, end: int, table: Doubles, width: int) -> float:
    """Return that of some stored values with the table's first column.

    Rows are short, so the compiler's own unrolling, with one chain of additions, takes a third longer.
    """
    one = other = 0.0
    place = start
    while place + 4 <= end:
        one += _term(rows, place, table, width) + _term(rows, place + 1, table, width)
        other += _term(rows, place + 2, table, width) + _term(rows, place + 3, table, width)
        place += 4
    if place + 2 <= end:
        one += _term(rows, place, table, width) + _term(rows, place + 1, table, width)
        place += 2
    if place < end:
        other += _term(rows, place, table, width)
    return one + other


@compiled
def column_ranges(rows: Rows, table: Doubles) -> None:
    """Update the least and the greatest stored value of each column, and their count. NaN makes that NaN."""
    for i in range(rows.n):
        lead = _lead(rows, i)
        for place in range(rows.starts[i], rows.starts[i + 1]):
            _fetch(rows, place + lead, table, 3)
            entry = _entry(rows, place, table, 3)
            value = rows.values[place]
            entry[0] = min(entry[0], value)
            entry[1] = max(entry[1], value)
            entry[2] += 1.0 if value == value else value


@compiled
def column_sums(rows: Rows, v: Doubles, table: Doubles) -> None:
    """From each column's scale, add up Σv·z, its rounding errors, and Σv·z², for z = scale·x."""
    for i in range(rows.n):
        lead = _lead(rows, i)
        weight = v[i]
        for place in range(rows.starts[i], rows.starts[i + 1]):
            _fetch(rows, place + lead, table, 4)
            entry = _entry(rows, place, table, 4)
            z = rows.values[place] * entry[0]
            entry[1], error = two_sum(entry[1], weight * z)
            entry[2] += error
            entry[3] += weight * z * z


@compiled
def residual_sums(
    rows: Rows, target: Target, shift: float, level: float, table: Doubles, totals: Doubles
) -> None:
    """From each column's coefficient, add up XᵀWr, Σw·r and Σw·r², for r = y - shift - level - Xb."""
    total = squares = 0.0
    for i in range(rows.n):
        start = rows.starts[i]
        end = rows.starts[i + 1]
        residual = (target.y[i * target.y_step] - shift) - level - row_product(rows, start, end, table, 2)
        weighted = target.w[i * target.w_step] * residual
        total += weighted
        squares += weighted * residual
        lead = _lead(rows, i)
        for place in range(start, end):
            _fetch(rows, place + lead, table, 2)
            _entry(rows, place, table, 2)[1] += rows.values[place] * weighted
    totals[0] = total
    totals[1] = squares


@compiled
def products(rows: Rows, w: Doubles, w_step: int, table: Doubles, totals: Doubles) -> None:
    """Do as `residual_sums` does for r = level + Xb, with a b in each lane. ``totals`` ends in the levels."""
    total = broadcast(0.0)
    squares = total
    for i in range(rows.n):
        start = rows.starts[i]
        end = rows.starts[i + 1]
        fitted = load(totals, 2 * LANES)
        for place in range(start, end):
            fitted = fma(
                broadcast(rows.values[place]), load(_entry(rows, place, table, 2 * LANES), 0), fitted
            )
        weighted = broadcast(w[i * w_step]) * fitted
        total = total + weighted
        squares = fma(weighted, fitted, squares)
        lead = _lead(rows, i)
        for place in range(start, end):
            _fetch(rows, place + lead, table, 2 * LANES)
            entry = _entry(rows, place, table, 2 * LANES)
            store(entry, LANES, fma(broadcast(rows.values[place]), weighted, load(entry, LANES)))
    store(totals, 0, total)
    store(totals, LANES, squares)


@inlined
def _add_term(entry: Doubles, term: float) -> None:
    entry[0], error = two_sum(entry[0], term)
    entry[1] += error


@compiled
def half_gram(rows: Rows, y: Doubles, k: int, w: Doubles, w_step: int, p: int, table: Doubles) -> None:
    """Add up an S with S + Sᵀ = ZᵀWZ, for Z = [1, X, y].

    Each entry has a high and a low part, since values may repeat.
    """
    width = 2 * (1 + p + k)
    for i in range(rows.n):
        weight = w[i * w_step]
        targets = y + i * k
        end = rows.starts[i + 1]
        for first in range(rows.starts[i], end):
            sums = _entry(rows, first, table + width, width)
            weighted = weight * rows.values[first]
            _add_term(sums, weighted)
            factor = weighted / 2
            for second in range(first, end):
                _add_term(_entry(rows, second, sums + 2, 2), factor * rows.values[second])
                factor = weighted
            for t in range(k):
                _add_term(sums + 2 * (1 + p + t), weighted * targets[t])
        _add_term(table, weight / 2)
        for t in range(k):
            sums = table + (1 + p + t) * width
            weighted = weight * targets[t]
            _add_term(sums, weighted)
            factor = weighted / 2
            for other in range(t, k):
                _add_term(sums + 2 * (1 + p + other), factor * targets[other])
                factor = weighted


@inlined
def _add_product(high: float, low: float, x: float, b: float, b_low: float) -> tuple[float, float]:
    product = x * b
    rounded, error = two_sum(high, product)
    return rounded, low + (error + (product_error(x, b, product) + x * b_low))


@compiled
def exact_sums(
    rows: Rows, target: Target, levels: Doubles, table: Doubles, totals: Doubles, out: Doubles, out_step: int
) -> None:
    """Do as `residual_sums` does, with a high and a low part for each number. ``out`` gets w·r.

    ``levels`` has the shift, and both parts of the level.
    """
    for i in range(rows.n):
        start = rows.starts[i]
        end = rows.starts[i + 1]
        high, low = two_sum(target.y[i * target.y_step], -levels[0])
        high, error = two_sum(high, -levels[1])
        low += error - levels[2]
        for place in range(start, end):
            entry = _entry(rows, place, table, 4)
            high, low = _add_product(high, low, -rows.values[place], entry[0], entry[1])
        residual, low = two_sum(high, low)
        high, low = _add_product(0.0, 0.0, target.w[i * target.w_step], residual, low)
        out[i * out_step] = high + low
        lead = _lead(rows, i)
        for place in range(start, end):
            _fetch(rows, place + lead, table, 4)
            entry = _entry(rows, place, table, 4)
            entry[2], entry[3] = _add_product(entry[2], entry[3], rows.values[place], high, low)
        totals[0], totals[1] = _add_product(totals[0], totals[1], 1.0, high, low)
        totals[2], totals[3] = _add_product(totals[2], totals[3], residual, high, low)
