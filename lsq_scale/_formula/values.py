"""The values of columns and factors in one batch of rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._numerics.double import nearest_float
from .._sources.operands import arrow_values
from .._sources.tables.arrow import levels_of
from .._sources.tables.base import Batch, Use
from .._types import EPS, Bools, Floats, Ints
from .nodes import Constant, Node, Variable, text_comparison
from .operations import COMPARISONS

_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


@dataclass(frozen=True)
class Numbers:
    """The true values are ``origin + array``, so that 64-bit integers and dates keep their last digits."""

    array: Floats
    origin: float = 0.0
    resolution: float = 0.0

    @staticmethod
    def at(array: Any, origin: Fraction, resolution: float) -> Numbers:
        """Keep the part of an exact origin that is no float in the array."""
        if abs(origin) > 1e300:
            return Numbers(array + nearest_float(origin), 0.0, resolution)
        return Numbers(array + float(origin - Fraction(float(origin))), float(origin), resolution)

    @property
    def whole(self) -> Floats:
        return self.array + self.origin if self.origin else self.array


@dataclass(frozen=True)
class Categories:
    codes: NDArray[Any]
    values: list[Any]
    """What each code stands for; None for a missing value. Values may repeat, or go unused."""

    def used(self) -> list[int]:
        return list(np.flatnonzero(np.bincount(self.codes, minlength=len(self.values))).tolist())


def _numbers(array: Any) -> Numbers:
    dtype = array.type
    if pa.types.is_date(dtype):
        array = array.cast(dtype := pa.timestamp("ms"))
    if pa.types.is_timestamp(dtype) or pa.types.is_duration(dtype):
        return _days(array.cast(pa.int64()), _PER_DAY[dtype.unit], pa.types.is_timestamp(dtype))
    values = arrow_values("A column", array)
    origin = 0.0 if values.origin is None else float(values.origin[0])
    return Numbers(values.array[:, 0].astype(np.float64, copy=False), origin, float(values.resolution[0]))


def _days(ticks: Any, per_day: int, shift: bool) -> Numbers:
    """Count days from 1970, about an origin that is both a whole number of ticks and a float."""
    known = ticks.drop_null()
    step = per_day // (per_day & -per_day)  # a power of two of these makes a day
    start = known[len(known) // 2].as_py() // step * step if shift and len(known) else 0
    raw = ticks.fill_null(start).to_numpy()
    days = ((raw >> 1) - (start >> 1)) * 2.0 + ((raw & 1) - (start & 1))  # halved, so as not to overflow
    if ticks.null_count:
        days[ticks.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return Numbers(days / per_day, start / per_day, EPS)


def _categories(array: Any) -> Categories:
    if not pa.types.is_dictionary(array.type):
        dtype = array.type
        array = (array.cast(pa.float64()) if pa.types.is_floating(dtype) else array).dictionary_encode()
    indices, dictionary = array.indices, array.dictionary
    if len(dictionary) > max(len(indices), 256):  # it belongs to a whole table
        inner = indices.dictionary_encode()
        indices, dictionary = inner.indices, dictionary.take(inner.dictionary)
    values = levels_of(dictionary)
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(values))
        values.append(None)
    return Categories(indices.to_numpy().astype(np.intp), values)


class Rows:
    """The columns of a batch, converted when first needed, and the rows of them that are kept."""

    def __init__(self, batch: Batch, uses: Mapping[str, Use]) -> None:
        self.batch, self.uses = batch, uses
        self.kept: Ints | None = None
        self._numbers: dict[str, Numbers] = {}
        self._categories: dict[str, Categories] = {}

    @property
    def n(self) -> int:
        return self.batch.n if self.kept is None else len(self.kept)

    def taken(self, array: NDArray[Any]) -> NDArray[Any]:
        return array if self.kept is None else array.take(self.kept)

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            self._numbers[name] = _numbers(self.batch.columns[name])
        return replace(self._numbers[name], array=self.taken(self._numbers[name].array))

    def categories(self, name: str) -> Categories:
        if name not in self._categories:
            self._categories[name] = _categories(self.batch.columns[name])
        return replace(self._categories[name], codes=self.taken(self._categories[name].codes))

    def possible(self, name: str) -> list[Any]:
        """Return a column's distinct values, and perhaps more, without visiting the rows of a dictionary."""
        array = self.batch.columns[name]
        if pa.types.is_dictionary(array.type) and len(array.dictionary) <= len(array):
            return levels_of(array.dictionary)
        return self.categories(name).values

    def missing(self, name: str) -> Bools | None:
        """Return a mask of a column's missing values, if it has any."""
        if self.uses[name] in ("text", "category"):
            found = self.categories(name)
            if None not in found.values:
                return None
            mask = np.array([value is None for value in found.values])[found.codes]
        else:
            mask = np.isnan(self.numbers(name).array)
        return mask if mask.any() else None

    def levels(self, node: Node) -> Categories:
        """Evaluate an expression as a category."""
        if isinstance(node, Variable):
            return self.categories(node.name)
        values, codes = np.unique(self.evaluate(node).whole, return_inverse=True)
        return Categories(codes, values.tolist())

    def evaluate(self, node: Node) -> Numbers:
        """Evaluate an expression as numbers, in which true is 1. It has passed `kind_of`."""
        if isinstance(node, Variable):
            return self.numbers(node.name)
        if isinstance(node, Constant):
            return _constant(node.value)
        comparison = text_comparison(node)
        if (
            comparison
            and isinstance(comparison.subject, Variable)
            and self.uses[comparison.subject.name] != "date"
        ):
            found = self.categories(comparison.subject.name)
            same = [(value == comparison.text) == (node.operation == "equal") for value in found.values]
            return Numbers(np.array(same, dtype=np.float64)[found.codes])
        return _apply(node.operation, [self.evaluate(each) for each in node.arguments])


def _constant(value: str | float) -> Numbers:
    if isinstance(value, str):
        moment = np.datetime64(value)
        unit = "ns" if np.datetime_data(moment.dtype)[0] == "ns" else "us"
        ticks = pa.array([int(moment.astype(f"M8[{unit}]").astype(np.int64))])
        return replace(days := _days(ticks, _PER_DAY[unit], True), array=days.array[0])
    if abs(value) > 2**53:
        return Numbers.at(np.float64(0), Fraction(value), 0.0)
    return Numbers(np.asarray(value, dtype=np.float64))


def _apply(operation: str, arguments: list[Numbers]) -> Numbers:
    resolution = max(EPS, *(each.resolution for each in arguments))
    if any(each.origin for each in arguments) and len(arguments) == 2:
        exact = _about_origins(operation, arguments[0], arguments[1], resolution)
        if exact is not None:
            return exact
    values = [each.whole for each in arguments]
    result = np.asarray(getattr(np, operation)(*values))
    if result.dtype == bool or operation == "where":
        # A comparison would turn what is undefined into false.
        tested = values[:1] if operation == "where" else values
        undefined = np.isnan(tested[0]) | np.isnan(tested[-1])
        return Numbers(np.where(undefined, np.nan, result), 0.0, resolution if operation == "where" else 0.0)
    return Numbers(result, 0.0, resolution)


def _about_origins(operation: str, a: Numbers, b: Numbers, resolution: float) -> Numbers | None:
    """Add, compare or scale without adding the origins in, which would round."""
    if operation in ("add", "subtract") or operation in COMPARISONS:
        sign = 1 if operation == "add" else -1
        (x, at_x), (y, at_y) = _split(a), _split(b)
        total = Numbers.at(x + sign * y, at_x + sign * at_y, resolution)
        return _apply(operation, [Numbers(total.whole), _constant(0)]) if operation in COMPARISONS else total
    if operation == "multiply" and not np.ndim(a.array):
        a, b = b, a
    if operation in ("multiply", "divide") and not np.ndim(b.array) and 0 < abs(float(b.whole)) < np.inf:
        factor = Fraction(float(b.whole)) ** (1 if operation == "multiply" else -1)
        return Numbers.at(getattr(np, operation)(a.array, b.whole), Fraction(a.origin) * factor, resolution)
    return None


def _split(numbers: Numbers) -> tuple[Any, Fraction]:
    """Return what varies, and the rest. A constant is all origin."""
    if np.ndim(numbers.array) or numbers.origin or not np.isfinite(numbers.array):
        return numbers.array, Fraction(numbers.origin)
    return np.float64(0), Fraction(float(numbers.array))
