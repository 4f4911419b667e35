"""Double-double arithmetic.

A number is the unevaluated sum of two floats, which gives about 32 digits. The operators use only
``+``, ``-``, ``*`` and ``/``, so they work on the arrays of every backend.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from .._types import Array, Bools, Floats, Ints

_Subscript: TypeAlias = int | slice | Ints | Bools | None
_Index: TypeAlias = _Subscript | tuple[_Subscript, ...]


def two_sum(a: Array, b: Array) -> Double:
    """Return a + b exactly (Knuth)."""
    total = a + b
    part = total - a
    return Double(total, (a - (total - part)) + (b - part))


def two_product(a: Array, b: Array) -> Double:
    """Return a·b exactly (Dekker), for factors below 1e300."""
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    return Double(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(a: Array) -> tuple[Array, Array]:
    """Split a float into two of 26 bits each, whose products are exact (Veltkamp)."""
    spread = 134217729.0 * a  # 2²⁷ + 1
    top = spread - (spread - a)
    return top, a - top


@dataclass(slots=True)  # It is never changed, but a frozen one takes longer to make than a small sum.
class Double:
    """An array of numbers ``hi + lo``, where ``hi`` is the nearest float."""

    hi: Array
    lo: Array

    @staticmethod
    def of(value: Double | Array) -> Double:
        """Widen a host array, unless it is wide already."""
        if isinstance(value, Double):
            return value
        value = np.asarray(value, dtype=np.float64)
        return Double(value, np.zeros(value.shape))

    @staticmethod
    def joined(*parts: Double) -> Double:
        """Join host arrays along their first axis."""
        return Double(
            np.concatenate([part.hi for part in parts]), np.concatenate([part.lo for part in parts])
        )

    def __getitem__(self, index: _Index) -> Double:
        return Double(self.hi[index], self.lo[index])

    @property
    def T(self) -> Double:
        return Double(self.hi.T, self.lo.T)

    def __neg__(self) -> Double:
        return Double(-self.hi, -self.lo)

    def __add__(self, other: Double | Array) -> Double:
        if isinstance(other, Double):
            top = two_sum(self.hi, other.hi)
            return two_sum(top.hi, top.lo + (self.lo + other.lo))
        top = two_sum(self.hi, other)
        return two_sum(top.hi, top.lo + self.lo)

    def __sub__(self, other: Double | Array) -> Double:
        return self + -other

    def __mul__(self, other: Double | Array) -> Double:
        if isinstance(other, Double):
            top = two_product(self.hi, other.hi)
            return two_sum(top.hi, top.lo + (self.hi * other.lo + self.lo * other.hi))
        top = two_product(self.hi, other)
        return two_sum(top.hi, top.lo + self.lo * other)

    def __truediv__(self, other: Double) -> Double:
        quotient = self.hi / other.hi
        return two_sum(quotient, (self - other * quotient).hi / other.hi)

    def ldexp(self, exponent: Ints) -> Double:
        """Multiply a host array by powers of two."""
        return Double(np.ldexp(self.hi, exponent), np.ldexp(self.lo, exponent))

    def sum(self) -> Double:
        """Add up a host array along its first axis."""
        return exact_sum(np.concatenate([self.hi, self.lo]))


def exact_sum(terms: Floats) -> Double:
    """Add up a host array along its first axis. It may be overwritten."""
    if 0 < terms.size <= 128 and np.abs(terms).max() < 1e300:  # for so few, fsum is the quicker
        columns = terms.reshape(len(terms), -1).T.tolist()
        hi = [math.fsum(column) for column in columns]
        lo = [math.fsum([*column, -top]) for column, top in zip(columns, hi, strict=True)]
        return Double(*np.array([hi, lo]).reshape(2, *terms.shape[1:]))
    # Rounded to a grid that leaves room for every carry, the terms add up exactly (Rump's extraction).
    room = (len(terms) + 1).bit_length()
    top = np.abs(terms)
    exponent = exponent_of(top.max(axis=0, initial=0.0))
    times_powers_of_two(terms, -exponent, out=terms)
    grid = 2.0**room
    sums = []
    for _ in range(2 if room < 11 else 3):
        np.add(terms, grid, out=top)
        top -= grid
        terms -= top
        sums.append(top.sum(axis=0))
        grid *= 2.0 ** (room - 52)
    total = two_sum(sums[0], sums[1])
    return two_sum(total.hi, total.lo + sum(sums[2:], terms.sum(axis=0))).ldexp(exponent)


def sparse_product(matrix: Array, values: Double) -> Double:
    """Multiply a CSR matrix by some columns."""
    counts = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    columns = []
    for t in range(values.hi.shape[1]):
        terms = values[matrix.indices, t] * matrix.data
        total = Double.of(np.zeros(len(counts)))
        rest = terms.hi
        for _ in range(2):
            # As in `Double.sum`, with a grid for each row.
            sizes = np.bincount(rows, np.abs(rest), len(counts))
            grid = np.ldexp(2.0, np.frexp(sizes)[1])[rows]
            top = (rest + grid) - grid
            total += np.bincount(rows, top, len(counts))
            rest = rest - top
        columns.append((total + np.bincount(rows, rest + terms.lo, len(counts)))[None])
    return Double.joined(*columns).T


def with_low(high: Floats, low: Floats | None) -> Double | Floats:
    """Join an array to the low part that only some have."""
    return high if low is None else Double(high, low)


def high_part(values: Double | Floats) -> Floats:
    return values.hi if isinstance(values, Double) else values


def low_part(values: Double | Floats) -> Floats | None:
    return values.lo if isinstance(values, Double) else None


def led_by(first: Array | float, rest: Array) -> Array:
    """Put an entry or a row before an array, as for the intercept. `numpy.r_` takes five times as long."""
    return np.concatenate((np.asarray(first)[None], rest))


def nearest_float(value: Fraction) -> float:
    """Round an exact number; to infinity, where `float` would raise."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def exponent_of(values: Floats) -> Ints:
    """Return the least e with ``abs(values) < 2**e``, and 0 for zero."""
    return np.asarray(np.frexp(values)[1], dtype=np.int64)


def times_powers_of_two(matrix: Floats, exponent: Ints, out: Floats | None = None) -> Floats:
    """Do as `numpy.ldexp` does, with an exponent for each row or column. A product is five times as fast."""
    if matrix.size > 1024 and np.abs(exponent).max() < 1000:
        return np.multiply(matrix, np.ldexp(1.0, exponent), out=out)
    return np.ldexp(matrix, exponent, out=out)
