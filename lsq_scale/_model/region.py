"""Where the coefficients may lie."""

import math
from dataclasses import dataclass

from .._types import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Region:
    """low ≤ b ≤ high and matrix·b = values, in the user's units, for every target. The intercept is free."""

    names: tuple[str, ...]
    low: Floats
    high: Floats
    matrix: Floats
    """Of shape (m, p)."""
    values: Floats
    labels: tuple[str, ...]
    """What a message calls each equality."""

    @property
    def is_nonnegative(self) -> bool:
        """Whether it is b ≥ 0, and no more."""
        return bool(not len(self.values) and (self.low == 0).all() and (self.high == math.inf).all())
