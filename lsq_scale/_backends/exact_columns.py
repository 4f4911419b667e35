"""Columns with more digits than float64 has, which a block keeps beside the rounded ones.

A block's origin keeps the digits of the values near it. Groups and windows may lie far from that, and nearly
dependent columns magnify what was rounded. Only such work evaluates these, so a plain fit does not pay.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._numerics.double import Double, two_product, two_sum
from .._types import Array, Floats, Ints

EXACT = 2**53  # float64 holds every integer up to this
_FAR = 2**6  # so many times their range from the origin, values have lost two digits
_FILLED = 16  # an origin fills a sparse column, which may then hold up to so many times its values


class ExactColumn(ABC):
    @abstractmethod
    def __getitem__(self, rows: slice | Ints) -> ExactColumn:
        """Return some rows, given on the host."""

    @abstractmethod
    def exactly(self) -> Double:
        """Return the values, on the host unless they were given on a device. A missing one is arbitrary."""

    def rounded(self) -> Array:
        return self.exactly().hi

    @property
    def reach(self) -> float:
        """How far from an origin float64 tells all values apart. Infinite where no other origin is wanted."""
        return math.inf

    def singly(self) -> list[ExactColumn]:
        """Return the columns that this stands for."""
        return [self]

    def less(self, origin: float) -> Array:
        exact = self.exactly()
        return (exact.hi - origin) + exact.lo


@dataclass(frozen=True)
class Integers(ExactColumn):
    """Dates or 64-bit integers, whose true values are ``ticks / per_unit``."""

    ticks: NDArray[np.integer]
    per_unit: int = 1
    """For dates, the ticks in a day."""

    def __getitem__(self, rows: slice | Ints) -> Integers:
        return replace(self, ticks=self.ticks[rows])

    def exactly(self) -> Double:
        head, tail = head_and_tail(np, self.ticks)
        if self.per_unit == 1:
            return two_sum(head, tail)
        per_unit = float(self.per_unit)
        high = (head + tail) / per_unit
        back = two_product(high, per_unit)
        return Double(high, ((head - back.hi) + tail - back.lo) / per_unit)

    def rounded(self) -> Floats:
        return self.ticks / float(self.per_unit)

    @property
    def reach(self) -> float:
        return EXACT / 2 / self.per_unit


class Durations(Integers):
    """Unlike dates, a formula compares these with constants such as 0.1 days."""


@dataclass(frozen=True)
class Extended(ExactColumn):
    """Sums of two floats, as for ``longdouble`` and decimals. A part without dimensions is a constant."""

    first: Floats
    second: Floats

    def __getitem__(self, rows: slice | Ints) -> Extended:
        return Extended(*(part[rows] if part.ndim else part for part in (self.first, self.second)))

    def exactly(self) -> Double:
        with np.errstate(invalid="ignore"):
            exact = two_sum(self.first, self.second)
        return Double(exact.hi, np.nan_to_num(exact.lo))

    @property
    def reach(self) -> float:
        return 0.0


@dataclass(frozen=True)
class Computed(ExactColumn):
    """An operation on other columns, which takes floats and `Double`s alike."""

    operation: Callable[..., Any]
    arguments: tuple[ExactColumn, ...]

    def __getitem__(self, rows: slice | Ints) -> Computed:
        return replace(self, arguments=tuple(argument[rows] for argument in self.arguments))

    def exactly(self) -> Double:
        arguments = [argument.exactly() for argument in self.arguments]
        with np.errstate(all="ignore"):
            exact: Double = self.operation(*arguments)
            in_range = np.isfinite(exact.lo)  # Exact products overflow from 1e300.
            if in_range.all():
                return exact
            rounded = self.operation(*(argument.hi for argument in arguments))
        return Double(np.where(in_range, exact.hi, rounded), np.where(in_range, exact.lo, 0.0))


@dataclass(frozen=True)
class Scaled(ExactColumn):
    """A column times a power of two."""

    values: ExactColumn
    exponent: int

    def __getitem__(self, rows: slice | Ints) -> Scaled:
        return replace(self, values=self.values[rows])

    def exactly(self) -> Double:
        exact = self.values.exactly()
        # In two steps, since the power itself may be out of range.
        half = 2.0 ** (self.exponent // 2)
        rest = 2.0 ** (self.exponent - self.exponent // 2)
        return Double(exact.hi * half * rest, exact.lo * half * rest)


@dataclass(frozen=True)
class Scattered(ExactColumn):
    """A column of n rows that is zero in all but some."""

    values: ExactColumn
    rows: Ints
    """Their positions, in order."""
    n: int

    def __getitem__(self, rows: slice | Ints) -> ExactColumn:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.n)
            among: slice | Ints = slice(*np.searchsorted(self.rows, (start, stop)))
            positions = self.rows[among] - start
            n = stop - start
        else:
            positions = np.flatnonzero(np.isin(rows, self.rows))
            among = np.searchsorted(self.rows, rows[positions])
            n = len(rows)
        return self.values[among] if len(positions) == n else Scattered(self.values[among], positions, n)

    def exactly(self) -> Double:
        stored = self.values.exactly()
        exact = Double.of(np.zeros(self.n))
        exact.hi[self.rows] = stored.hi
        exact.lo[self.rows] = stored.lo
        return exact

    @property
    def reach(self) -> float:
        return self.values.reach if _FILLED * len(self.rows) >= self.n else math.inf


@dataclass(frozen=True)
class ByCode(ExactColumn):
    """The values of a `CodedColumns`, which stand for as many columns as its width."""

    values: ExactColumn
    codes: NDArray[np.int32]
    width: int

    def __getitem__(self, rows: slice | Ints) -> ByCode:
        return replace(self, values=self.values[rows], codes=self.codes[rows])

    def exactly(self) -> Double:
        return self.values.exactly()

    def singly(self) -> list[ExactColumn]:
        order = np.argsort(self.codes, kind="stable")
        ends = np.searchsorted(self.codes[order], np.arange(1, self.width + 1))
        return [Scattered(self.values[rows], rows, len(order)) for rows in np.split(order, ends)[:-1]]


def head_and_tail(xp: Any, integers: Array) -> tuple[Array, Array]:
    """Split 64-bit integers into two floats. Without its last 11 bits an integer is a float."""
    tail = integers & 2047
    return xp.astype(integers - tail, xp.float64), xp.astype(tail, xp.float64)


def is_far(least: float, most: float) -> bool:
    """Tell whether some values lie far from their origin, given the range of their offsets from it."""
    return bool(max(-least, most) > _FAR * (most - least))


def is_long(integers: NDArray[np.integer]) -> bool:
    """Tell whether float64 may round any of some integers."""
    return integers.size > 0 and (int(integers.min()) < -EXACT or int(integers.max()) > EXACT)


def in_rows(columns: Mapping[int, ExactColumn], rows: slice | Ints) -> dict[int, ExactColumn]:
    return {j: column[rows] for j, column in columns.items()}
