"""Columns of 64-bit integers as they were given, for fits that need their every digit at any origin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._numerics.double import Double, two_product
from .._types import Ints


@dataclass(frozen=True)
class Integers:
    """A column on the host, whose true values are ``ticks / per_unit``.

    A block's origin keeps the digits of the values near it. Groups and windows may lie far from that.
    """

    ticks: NDArray[np.integer]
    per_unit: int = 1
    """For dates, the ticks in a day."""

    def __getitem__(self, rows: slice | Ints) -> Integers:
        return replace(self, ticks=self.ticks[rows])

    def exactly(self) -> Double:
        tail = self.ticks & 2047  # Without its last 11 bits an integer is a float.
        head = (self.ticks - tail).astype(np.float64)
        per_unit = float(self.per_unit)
        high = (head + tail) / per_unit
        back = two_product(high, per_unit)
        return Double(high, ((head - back.hi) + tail - back.lo) / per_unit)


def in_rows(columns: Mapping[int, Integers], rows: slice | Ints) -> dict[int, Integers]:
    return {j: column[rows] for j, column in columns.items()}
