"""Operations on numbers in float64, which keep an origin apart from the values where they can."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from .._backends.exact_columns import EXACT
from .._numerics.double import nearest_float, two_sum
from .._sources.tables.base import Level
from .._sources.tables.batch import Numbers
from .._types import EPS, Floats
from .operations import COMPARISONS


def among(numbers: Numbers, listed: list[Level]) -> Numbers:
    stored = [nearest_float(Fraction(value) - Fraction(numbers.origin)) for value in listed]
    return Numbers(array=np.where(np.isnan(numbers.array), np.nan, np.isin(numbers.array, stored)))


def constant(value: float) -> Numbers:
    """Return a number as an array without dimensions."""
    if abs(value) > EXACT:
        return _about(Fraction(value), np.zeros(()), resolution=0.0)
    return Numbers(array=np.asarray(value, dtype=np.float64))


def _about(origin: Fraction, array: Floats, resolution: float) -> Numbers:
    """Return ``origin + array``. The part of the exact origin that is no float goes into the array."""
    if abs(origin) > 1e300:
        return Numbers(array=array + nearest_float(origin), resolution=resolution)
    rounded = float(origin)
    return Numbers(array=array + float(origin - Fraction(rounded)), origin=rounded, resolution=resolution)


def apply(operation: str, arguments: list[Numbers]) -> Numbers:
    resolution = max(EPS, *(argument.resolution for argument in arguments))
    ticked = [argument.exact is not None for argument in arguments]
    if operation in COMPARISONS and any(ticked):
        return apply(operation, [Numbers(array=_difference(*arguments)), constant(0)])
    if operation == "subtract" and all(ticked):
        return Numbers(array=_difference(*arguments), resolution=resolution)
    if len(arguments) == 2 and any(argument.origin for argument in arguments):
        exact = _apply_about_origins(operation, arguments[0], arguments[1], resolution)
        if exact is not None:
            return exact
    values = [argument.true_values for argument in arguments]
    result = np.asarray(getattr(np, operation)(*values))
    # A condition would turn what is undefined into true or false.
    if operation == "where":
        return Numbers(array=np.where(np.isnan(values[0]), np.nan, result), resolution=resolution)
    if result.dtype == bool:
        undefined = np.isnan(values[0]) | np.isnan(values[-1])
        return Numbers(array=np.where(undefined, np.nan, result))
    return Numbers(array=result, resolution=resolution)


def _difference(a: Numbers, b: Numbers) -> Floats:
    """Subtract with one rounding, at the end. Equal times give 0, whatever their units."""
    left, right = (
        two_sum(each.array, each.origin) if each.exact is None else each.exact.exactly() for each in (a, b)
    )
    difference = (left.hi - right.hi) + (left.lo - right.lo)
    difference = np.where(np.abs(difference) < 2**-96 * np.abs(left.hi), 0.0, difference)
    return np.where(np.isfinite(difference), difference, a.true_values - b.true_values)


def _apply_about_origins(operation: str, a: Numbers, b: Numbers, resolution: float) -> Numbers | None:
    """Add, compare or scale without adding the origins in, which would round."""
    if operation in ("add", "subtract"):
        return _sum(a, b, sign=1 if operation == "add" else -1, resolution=resolution)
    if operation in COMPARISONS:
        difference = _sum(a, b, sign=-1, resolution=resolution)
        return apply(operation, [Numbers(array=difference.true_values), constant(0)])
    if operation == "multiply" and is_constant(a):
        return _scaled(b, operation, a, resolution)
    if operation in ("multiply", "divide"):
        return _scaled(a, operation, b, resolution)
    return None


def is_constant(numbers: Numbers) -> bool:
    return np.ndim(numbers.array) == 0


def _scaled(numbers: Numbers, operation: str, by: Numbers, resolution: float) -> Numbers | None:
    """Multiply or divide by a finite constant other than zero. None if ``by`` is not one."""
    if not is_constant(by) or not 0 < abs(float(by.true_values)) < np.inf:
        return None
    factor = Fraction(float(by.true_values))
    origin = Fraction(numbers.origin) * (factor if operation == "multiply" else 1 / factor)
    return _about(origin, getattr(np, operation)(numbers.array, by.true_values), resolution)


def _sum(a: Numbers, b: Numbers, sign: int, resolution: float) -> Numbers:
    left = _Exact.of(a)
    right = _Exact.of(b)
    return _about(left.origin + sign * right.origin, left.array + sign * right.array, resolution)


@dataclass(frozen=True)
class _Exact:
    """Numbers whose origin is exact, and takes in all of a constant."""

    array: Floats
    origin: Fraction

    @staticmethod
    def of(numbers: Numbers) -> _Exact:
        if is_constant(numbers) and not numbers.origin and np.isfinite(numbers.array):
            return _Exact(array=np.zeros(()), origin=Fraction(float(numbers.array)))
        return _Exact(array=numbers.array, origin=Fraction(numbers.origin))
