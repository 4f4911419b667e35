"""A buffer for small updates, so that one QR factorisation serves many of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._backends import Block
from .._storage.recursive import BufferedRows
from .._types import EPS, Floats
from .arguments import Data

_ROWS = 1024
_MAX_LIST = 16 * _ROWS  # a longer list is not worth checking item by item

# By the kind of the type: below these, a value is exact in float64 and no sum of squares overflows.
_LIMITS = {"f": 1e100, "i": 2.0**53, "u": 2.0**53, "b": 2.0}
_MIN_WEIGHT = 1e-100
# By the bytes of a float: its machine epsilon.
_RESOLUTIONS = {2: 2.0**-10, 4: 2.0**-23, 8: EPS}


class Buffer:
    """Copies of fewer than 2,048 rows of ``[X y w]``. It takes only what plainly needs no screening."""

    def __init__(self, p: int, k: int) -> None:
        self._p = p
        self._k = k
        self._rows = np.zeros((2 * _ROWS, p + k + 1))
        self.clear()

    @staticmethod
    def restored(p: int, k: int, saved: BufferedRows) -> Buffer:
        buffer = Buffer(p, k)
        buffer.n = len(saved.rows)
        buffer._rows[: buffer.n] = saved.rows
        buffer._resolution = saved.resolution
        buffer._weighted = saved.weighted
        return buffer

    def saved(self) -> BufferedRows:
        rows = self._rows[: self.n].copy()
        return BufferedRows(rows=rows, weighted=self._weighted, resolution=self._resolution)

    def clear(self) -> None:
        self.n = 0
        self._resolution = 0.0
        self._weighted = False

    @property
    def full(self) -> bool:
        return self.n >= _ROWS

    def take(self, X: Data, y: Data, weights: Data) -> bool:
        """Append rows if they are few, of the right shape, and plain finite numbers; else change nothing."""
        is_listed = type(X) in (list, tuple) or type(y) in (list, tuple)  # perhaps integers beside floats
        X = _plain(X)
        y = _plain(y)
        if X is None or y is None:
            return False
        n = len(y) if y.ndim else 1
        if not 0 < n <= _ROWS or y.ndim > 2 or y.size != n * self._k:
            return False
        if not self._has_rows(X.shape, n, scalar_y=y.ndim == 0):
            return False
        rows = self._rows[self.n : self.n + n]
        rows[:, : self._p] = X.reshape(n, self._p)
        rows[:, self._p : -1] = y.reshape(n, self._k)
        rows[:, -1] = 1.0
        if weights is not None:
            w = _plain(weights)
            if w is None or w.shape not in ((n,), y.shape[:1]) or not w.min() > _MIN_WEIGHT:
                return False
            rows[:, -1] = w
        if not np.abs(rows).max() < min(_LIMITS["i" if is_listed else X.dtype.kind], _LIMITS[y.dtype.kind]):
            return False
        self.n += n
        self._weighted |= weights is not None
        if X.dtype.kind == "f":
            self._resolution = max(self._resolution, _RESOLUTIONS[X.dtype.itemsize])
        return True

    def _has_rows(self, shape: tuple[int, ...], n: int, scalar_y: bool) -> bool:
        """Tell whether X has n rows. One dimension is a row beside a scalar y, and otherwise a column."""
        if len(shape) == 0:
            return n == self._p == 1
        if len(shape) == 1:
            shape = (1, *shape) if scalar_y else (*shape, 1)
        return shape == (n, self._p)

    def block(self) -> Block:
        """Return a view of the rows."""
        rows: Floats = self._rows[: self.n]
        return Block(
            X=rows[:, : self._p],
            y=rows[:, self._p : -1],
            w=rows[:, -1] if self._weighted else None,
            resolution=np.full(self._p, self._resolution),
        )


def _plain(value: Data) -> NDArray[np.number] | None:
    """Return a number, a flat list of numbers or a NumPy array as an array; None for anything else."""
    if type(value) is list or type(value) is tuple:
        if len(value) > _MAX_LIST or not all(isinstance(item, (float, int, np.number)) for item in value):
            return None
    elif type(value) is not np.ndarray and not isinstance(value, (float, int, np.generic)):
        return None
    array = np.asarray(value)
    return array if array.dtype.kind in _LIMITS and array.dtype.itemsize <= 8 else None
