"""The unit of work: some consecutive rows of a problem."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._types import Array, Floats, Labels
from .exact_columns import ExactColumn, in_rows


@dataclass(frozen=True)
class Key:
    """A label for each row, such as its cluster or its fold: codes into a dictionary."""

    codes: Array
    """32-bit integers on the block's device; -1 where the label is missing."""
    levels: Labels
    """The distinct labels, on the host. Some may have no row, and another block may number them otherwise."""
    complete: bool = True
    """False if a label may be missing."""
    consecutive: bool = False
    """Whether the levels are known to be consecutive integers."""


@dataclass(frozen=True)
class Block:
    """Consecutive rows of ``[X y]``, with all that belongs to them.

    The arrays with an entry for each row live on one device, and may be views of the user's data of any real
    type and layout: never write to them. The others are on the host.
    """

    X: Array
    """Shape (n, p): dense, a SciPy CSR array, or one of `matrices`."""
    y: Array
    """Shape (n, k). k is 0 where there is no target, as in a prediction."""
    w: Array | None = None
    """Shape (n,)."""
    keys: Mapping[str, Key] = field(default_factory=dict)
    origin: Floats | None = None
    """Shape (p + k,). The true values are ``origin + [X y]``; this carries 64-bit integers exactly."""
    resolution: Floats | None = None
    """Shape (p,). The eps of each column's type as the user gave it, 0 for integers. None: that of X."""
    low: Array | None = None
    """Shape (n, p). What computed columns lost in rounding: the exact X is ``X + low``."""
    y_low: Array | None = None
    """Shape (n, k). The same for y."""
    offset: int = 0
    """Position in the input of the block's first row, dropped or not. Valid in a pass with offsets."""
    kept: Array | None = None
    """Where rows were dropped: the position of each remaining row, counted from ``offset``."""
    dropped: int = 0
    """Rows that the source itself left out for a missing value. With some, the block may have no others."""
    large: bool = False
    """Whether the whole input is large enough to pay for compiled kernels."""
    exact: Mapping[int, ExactColumn] = field(default_factory=dict)
    """The columns of ``[X y]`` that float64 may have rounded, such as dates, by position."""

    @property
    def n(self) -> int:
        return int(self.y.shape[0])

    @cached_property
    def p(self) -> int:
        return int(self.X.shape[1])

    @property
    def k(self) -> int:
        return int(self.y.shape[1])

    def local(self, point: Floats) -> Floats:
        """Translate a point of ``[X y]``, or of X, from true values to those that this block stores."""
        return point if self.origin is None else point - self.origin[: len(point)]

    def with_targets(self, y: Array | None = None, w: Array | None = None) -> Block:
        """Return the same X beside computed targets and weights, or none."""
        y = self.y[:, :0] if y is None else y
        origin = None if self.origin is None else np.pad(self.origin[: self.p], (0, y.shape[1]))
        return replace(self, y=y, w=w, origin=origin, y_low=None)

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
            keys={name: replace(key, codes=key.codes[span]) for name, key in self.keys.items()},
            low=None if self.low is None else self.low[span, :],
            y_low=None if self.y_low is None else self.y_low[span, :],
            exact=in_rows(self.exact, span),
            offset=self.offset + start if self.kept is None else self.offset,
            kept=None if self.kept is None else self.kept[span],
        )

    def split(self, rows: int) -> Iterator[Block]:
        """Yield views of at most so many rows."""
        return (self.rows(start, start + rows) for start in range(0, self.n, rows))
