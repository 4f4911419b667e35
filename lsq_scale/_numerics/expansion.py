"""Floating-point expansions: a number as the unevaluated sum of one, two or three floats.

Each part adds about 16 digits. The error of an operation is that small beside its operands, and not beside
its result, which is all that sums and Gaussian elimination need. The operators use only ``+``, ``-``, ``*``
and ``/``, so they work on the arrays of every backend.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._types import Array
from .double import two_product, two_sum


@dataclass(frozen=True)
class Expansion:
    """An array of numbers. The result of an operation has as many parts as the longer operand."""

    parts: tuple[Array, ...]
    """The largest first."""

    @staticmethod
    def of(*parts: Array) -> Expansion:
        return Expansion(parts)

    @property
    def rounded(self) -> Array:
        return self.parts[0]

    def each(self, function: Callable[[Array], Array]) -> Expansion:
        """Apply a function that selects or moves entries to every part."""
        return Expansion(tuple(map(function, self.parts)))

    def __getitem__(self, index: object) -> Expansion:
        return self.each(lambda part: part[index])

    def resized(self, count: int) -> Expansion:
        """Drop the last parts, or add some of zeros."""
        return Expansion((*self.parts[:count], *(0.0 * self.rounded for _ in range(count - len(self.parts)))))

    def __neg__(self) -> Expansion:
        return self.each(lambda part: -part)

    def __add__(self, other: Expansion) -> Expansion:
        count = max(len(self.parts), len(other.parts))
        return _collected([[*self.parts[i : i + 1], *other.parts[i : i + 1]] for i in range(count)])

    def __sub__(self, other: Expansion) -> Expansion:
        return self + -other

    def __mul__(self, other: Expansion) -> Expansion:
        count = max(len(self.parts), len(other.parts))
        orders: list[list[Array]] = [[] for _ in range(count)]
        for i, a in enumerate(self.parts):
            for j, b in enumerate(other.parts[: count - i]):
                if i + j == count - 1:
                    orders[-1].append(a * b)
                else:
                    product = two_product(a, b)
                    orders[i + j].append(product.hi)
                    orders[i + j + 1].append(product.lo)
        return _collected(orders)

    def reciprocal(self) -> Expansion:
        """Newton's method: each step doubles the digits."""
        x = Expansion.of(1.0 / self.rounded)
        for _ in self.parts[1:]:
            x = x + x * (Expansion.of(1.0) - self * x)
        return x


def _collected(orders: list[list[Array]]) -> Expansion:
    """Add up terms, of which those in ``orders[i]`` are about epsⁱ of the first."""
    parts = []
    for i, terms in enumerate(orders[:-1]):
        total = terms[0]
        for term in terms[1:]:
            exact = two_sum(total, term)
            total = exact.hi
            orders[i + 1].append(exact.lo)
        parts.append(total)
    parts.append(sum(orders[-1][1:], orders[-1][0]))
    # After cancellation a later part may be the largest. Each sweep brings one more into its place.
    for _ in parts[1:]:
        for i in reversed(range(len(parts) - 1)):
            exact = two_sum(parts[i], parts[i + 1])
            parts[i] = exact.hi
            parts[i + 1] = exact.lo
    return Expansion(tuple(parts))


def summed_products(left: Expansion, right: Expansion) -> Expansion:
    """Return Σᵢ left[i]·right[i], over the first axis."""
    total = left[0] * right[0]
    for i in range(1, left.rounded.shape[0]):
        total = total + left[i] * right[i]
    return total
