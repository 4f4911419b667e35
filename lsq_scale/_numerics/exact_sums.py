"""Sums without rounding, which therefore do not depend on the order or the grouping of their terms."""

from fractions import Fraction

import numpy as np

from .._types import Floats, Ints
from .double import two_product

_AT_ONCE = 2**14  # values, which stay in the cache


def exact_sum(values: Floats, counts: Floats | None = None, squared: bool = False) -> Fraction:
    """Return Σ count·x, or Σ count·x², of finite values."""
    total = Fraction()
    for start in range(0, len(values), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        # Products of mantissas can neither overflow nor underflow.
        mantissas, exponents = np.frexp(values[some])
        parts = _product([mantissas], mantissas) if squared else [mantissas]
        if counts is not None:
            parts = _product(parts, counts[some])
        total += sum(_scaled_sum(part, exponents * (1 + squared)) for part in parts)
    return total


def _product(parts: list[Floats], factor: Floats) -> list[Floats]:
    products = [two_product(part, factor) for part in parts]
    return [half for product in products for half in (product.hi, product.lo)]


def _scaled_sum(values: Floats, exponents: Ints) -> Fraction:
    """Return Σ x·2^e. Halves of mantissas that share an exponent add up exactly in float64."""
    mantissas, own = np.frexp(values)
    exponents = exponents + own
    least = int(exponents.min())
    bins = (exponents - least).astype(np.intp)
    mantissas *= 2.0**27
    high = np.trunc(mantissas)
    highs = np.bincount(bins, high)
    lows = np.bincount(bins, mantissas - high) * 2.0**26
    used = np.flatnonzero((highs != 0) | (lows != 0)).tolist()
    total = sum(((int(highs[at]) << 26) + int(lows[at])) << at for at in used)
    return Fraction(total) * Fraction(2) ** (least - 53)
