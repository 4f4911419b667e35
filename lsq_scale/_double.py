"""Double-double arithmetic, and norms that cannot overflow.

A number is the unevaluated sum of two floats, which gives about 32 digits. The operators use only
``+``, ``-`` and ``*``, so they work on the arrays of every backend.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._types import Array, Floats, Ints


def two_sum(a: Array, b: Array) -> Double:
    """Return a + b exactly (Knuth)."""
    total = a + b
    part = total - a
    return Double(total, (a - (total - part)) + (b - part))


def two_product(a: Array, b: Array) -> Double:
    """Return a·b exactly (Dekker), for factors below 1e300."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return Double(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(a: Array) -> tuple[Array, Array]:
    spread = 134217729.0 * a  # 2²⁷ + 1
    top = spread - (spread - a)
    return top, a - top


@dataclass(frozen=True, slots=True)
class Double:
    """An array of numbers ``hi + lo``, where ``hi`` is the nearest float."""

    hi: Array
    lo: Array

    @staticmethod
    def of(value: Array) -> Double:
        """Widen a host array."""
        value = np.asarray(value, dtype=np.float64)
        return Double(value, np.zeros_like(value))

    def __getitem__(self, index: Any) -> Double:
        return Double(self.hi[index], self.lo[index])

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

    def ldexp(self, exponent: Ints) -> Double:
        """Multiply a host array by powers of two."""
        return Double(np.ldexp(self.hi, exponent), np.ldexp(self.lo, exponent))

    def sum(self) -> Double:
        """Add up a host array along its first axis, in pairs."""
        rest, total = self, Double.of(np.zeros(self.hi.shape[1:]))
        while n := len(rest.hi):
            if n % 2:
                total = total + rest[-1]
            rest = rest[: n // 2] + rest[n // 2 : n - n % 2]
        return total

    @staticmethod
    def stack(parts: list[Double]) -> Double:
        """Join host arrays along a new first axis."""
        return Double(np.stack([part.hi for part in parts]), np.stack([part.lo for part in parts]))


def exponent_of(values: Floats) -> Ints:
    """Return the least e with ``abs(values) < 2**e``, and 0 for zero."""
    return np.asarray(np.frexp(values)[1], dtype=np.int64)


def norms(matrix: Floats, axis: int) -> Floats:
    """Return Euclidean norms along an axis, also where the squares leave the range of float64."""
    size = np.abs(matrix).max(axis=axis, keepdims=True, initial=0.0)
    scaled = matrix / np.where(size > 0, size, 1.0)
    return np.asarray(size.squeeze(axis) * np.sqrt((scaled * scaled).sum(axis=axis)))
