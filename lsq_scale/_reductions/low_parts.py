"""What float64 has rounded away from the columns of a block. Work in double-double adds it back."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._backends import Block, backend_of, is_sparse
from .._backends.matrices import CodedMatrix, SideBySide, parts_of, some_columns
from .._numerics.double import Double
from .._sources.origins import integers_of
from .._types import EPS, Array, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class LowParts:
    """The exact column ``columns[i]`` of ``[X y]`` is the stored one plus ``values[:, i]``."""

    columns: Ints
    values: Array

    @staticmethod
    def of(block: Block) -> LowParts | None:
        """Gather those of computed columns, and of dates and long integers. None if there are none."""
        parts = []
        if block.low is not None:
            parts.append((np.arange(block.p), block.low))
        if block.y_low is not None:
            parts.append((block.p + np.arange(block.k), block.y_low))
        parts += [(np.array([j]), low[:, None]) for j, low in _of_integers(block).items()]
        if not parts:
            return None
        columns, values = zip(*parts, strict=True)
        joined = values[0] if len(values) == 1 else backend_of(block).xp.concat(values, axis=1)
        return LowParts(columns=np.concatenate(columns), values=joined)

    def slopes(self, coef: Double) -> Double:
        """Return their coefficients in y - A·coef, as further columns of A. That of a target's is -1."""
        return Double.joined(coef[1:], Double.of(-np.eye(coef.hi.shape[1])))[self.columns]

    def beside(self, block: Block) -> Block:
        """Return a block that has them as further columns of X."""
        X = block.X
        added = block.p + np.arange(len(self.columns))
        if isinstance(X, CodedMatrix):
            numeric = self._after(X.numeric, block)
            X = replace(X, numeric=numeric, numeric_columns=np.append(X.numeric_columns, added))
        else:
            X = self._after(X, block)
        origin = None if block.origin is None else np.insert(block.origin, block.p, np.zeros(len(added)))
        return replace(block, X=X, origin=origin, resolution=None, low=None, y_low=None, integers={})

    def _after(self, matrix: Array, block: Block) -> Array:
        if isinstance(self.values, np.ndarray):
            return SideBySide((*parts_of(matrix), self.values))
        backend = backend_of(block)
        return backend.xp.concat([backend.as_float64(matrix), self.values], axis=1)


def _of_integers(block: Block) -> dict[int, Floats]:
    """Dates and integers that spread over more than 2⁵³ ticks are rounded about any origin."""
    if not isinstance(block.y, np.ndarray) or is_sparse(block.X):
        return {}
    found = {}
    for j, column in integers_of(block).items():
        stored = _stored(block, j)
        if stored is None:
            continue
        low = (column.exactly() - (0.0 if block.origin is None else block.origin[j]) - stored).hi
        # A step may have put another column in its place, which differs by more than rounding.
        if 0 < np.fmax.reduce(np.abs(low), initial=0.0) <= 4 * EPS * np.fmax.reduce(np.abs(stored)):
            found[j] = low
    return found


def _stored(block: Block, j: int) -> Floats | None:
    """Return column j of ``[X y]``, if there is such a numeric one."""
    matrix = block.X
    if j >= block.p:
        matrix = block.y
        j -= block.p
    elif isinstance(matrix, CodedMatrix):
        if j not in matrix.numeric_columns:
            return None
        j = int(np.searchsorted(matrix.numeric_columns, j))
        matrix = matrix.numeric
    if j >= matrix.shape[1]:
        return None
    return np.asarray(backend_of(block).as_float64(some_columns(matrix, slice(j, j + 1)))[:, 0])
