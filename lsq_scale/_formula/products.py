"""The numeric factors of an interaction, multiplied; and what that rounds off their dates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._numerics.double import Double, two_sum
from .._sources.tables.batch import Numbers
from .._types import EPS, Floats

_NARROW = 2**14  # so many times their spread from zero, as a day is from 1970, values keep only 12 digits


def product_of(factors: Sequence[Numbers], plain: bool) -> Numbers | None:
    """Multiply numeric factors. One alone keeps its origin, unless it must be ``plain``."""
    if not factors:
        return None
    if len(factors) == 1 and not (plain and factors[0].origin):
        return factors[0]
    array = factors[0].true_values
    with np.errstate(all="ignore"):
        for other in factors[1:]:
            array = array * other.true_values
    return Numbers(array=array, resolution=max(EPS, *(factor.resolution for factor in factors)))


def rounded_away(factors: Sequence[Numbers], product: Numbers | None) -> Floats | None:
    """Return what a product lacks, if one of its factors is a date or a long integer of a narrow range."""
    if product is None or product is factors[0] or not any(map(_is_narrow, factors)):
        return None
    with np.errstate(all="ignore"):
        exact = _exactly(factors[0])
        for other in factors[1:]:
            exact = exact * _exactly(other)
        low: Floats = (exact - product.array).hi
    return np.nan_to_num(low, nan=0.0, posinf=0.0, neginf=0.0)  # as where the product is near 1e308


def _is_narrow(numbers: Numbers) -> bool:
    return bool(
        numbers.origin and numbers.array.size and _NARROW * np.ptp(numbers.array) < abs(numbers.origin)
    )


def _exactly(numbers: Numbers) -> Double:
    return two_sum(numbers.array, numbers.origin) if numbers.integers is None else numbers.integers.exactly()
