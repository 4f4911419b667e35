"""The unit of work: some consecutive rows of a problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Array, Floats, Ints


@dataclass(frozen=True)
class Block:
    """Consecutive rows of ``[X y]``, with all that belongs to them.

    ``X``, ``y``, ``w`` and ``low`` live on one device, and may be views of the user's data of any real
    type and layout: never write to them. The other arrays are on the host.
    """

    X: Array
    """Shape (n, p); dense, or a SciPy CSR array."""
    y: Array
    """Shape (n, k). k is 0 where there is no target, as in a prediction."""
    w: Array | None = None
    """Shape (n,)."""
    labels: NDArray[Any] | None = None
    """A fold or cluster for each row."""
    origin: Floats | None = None
    """Shape (p + k,). The true values are ``origin + [X y]``; this carries 64-bit integers exactly."""
    resolution: Floats | None = None
    """Shape (p,). The eps of each column's type as the user gave it, 0 for integers. None: that of X."""
    low: Array | None = None
    """Shape (n, p). What computed columns lost in rounding, for refinement: the exact X is ``X + low``."""
    offset: int = 0
    """Position in the input of the block's first row, dropped or not. Valid in a pass with offsets."""
    kept: Ints | None = None
    """Where rows were dropped: the position of each remaining row, counted from ``offset``."""
    dropped: int = 0
    """Rows that the source itself left out for a missing value. With some, the block may have no others."""

    @property
    def n(self) -> int:
        return int(self.X.shape[0])

    @property
    def p(self) -> int:
        return int(self.X.shape[1])

    @property
    def k(self) -> int:
        return int(self.y.shape[1])

    def positions(self) -> Ints:
        """Return each row's position in the input."""
        return self.offset + (np.arange(self.n) if self.kept is None else self.kept)

    def local(self, point: Floats) -> Floats:
        """Translate a point of ``[X y]`` from true values to those that this block stores."""
        return point if self.origin is None else point - self.origin

    def rows(self, start: int, stop: int) -> Block:
        """Return a view of some rows."""
        if start == 0 and stop >= self.n:
            return self
        span = slice(start, min(stop, self.n))
        return replace(
            self,
            X=self.X[span, :],
            y=self.y[span, :],
            w=None if self.w is None else self.w[span],
            labels=None if self.labels is None else self.labels[span],
            low=None if self.low is None else self.low[span, :],
            offset=self.offset + start if self.kept is None else self.offset,
            kept=None if self.kept is None else self.kept[span],
        )

    def split(self, rows: int) -> Iterator[Block]:
        """Yield views of at most so many rows."""
        return (self.rows(start, start + rows) for start in range(0, self.n, rows))
