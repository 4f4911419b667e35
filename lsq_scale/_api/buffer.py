"""A buffer for small updates, so that one QR factorisation serves many of them."""

from typing import Any

import numpy as np

from .._backends import Block
from .._types import EPS, Floats

_ROWS = 1024
_PYTHON = (float, int, bool)

# Within these, a value is exact in float64 and no sum of squares overflows.
_LIMITS = {"f": 1e100, "i": 2.0**53, "u": 2.0**53, "b": 2.0}
_RESOLUTIONS = {2: 2.0**-10, 4: 2.0**-23, 8: EPS}


class Buffer:
    """Copies of up to 1,024 rows of ``[X y w]``. It takes only what plainly needs no screening."""

    def __init__(self, p: int, k: int) -> None:
        self._p, self._k = p, k
        self._rows = np.zeros((2 * _ROWS, p + k + 1))
        self.clear()

    def clear(self) -> None:
        self.n, self._resolution, self._weighted = 0, 0.0, False

    @property
    def full(self) -> bool:
        return self.n >= _ROWS

    def take(self, X: Any, y: Any, weights: Any) -> bool:
        """Append rows if they are few, of the right shape, and plain finite numbers; else change nothing."""
        p, k = self._p, self._k
        X, y = _plain(X), _plain(y)
        if X is None or y is None:
            return False
        n = len(y) if y.ndim else 1
        # A one-dimensional X is a row beside a scalar y, and otherwise a column.
        x_shapes = (n, p), (p,) if y.ndim == 0 else (n,) if p == 1 else None, () if n == p == 1 else None
        if X.shape not in x_shapes or y.size != n * k or y.ndim > 2 or not 0 < n <= _ROWS:
            return False
        rows = self._rows[self.n : self.n + n]
        rows[:, :p], rows[:, p:-1], rows[:, -1] = X.reshape(n, p), y.reshape(n, k), 1.0
        if weights is not None:
            w = _plain(weights)
            if w is None or w.shape not in ((n,), y.shape[:1]) or not w.min() > 1e-100:
                return False
            rows[:, -1] = w
        if not np.abs(rows).max() < min(_LIMITS[X.dtype.kind], _LIMITS[y.dtype.kind]):
            return False
        self.n, self._weighted = self.n + n, self._weighted or weights is not None
        if X.dtype.kind == "f":
            self._resolution = max(self._resolution, _RESOLUTIONS[X.dtype.itemsize])
        return True

    def block(self) -> Block:
        """Return a view of the rows."""
        rows: Floats = self._rows[: self.n]
        w = rows[:, -1] if self._weighted else None
        return Block(
            rows[:, : self._p], rows[:, self._p : -1], w, resolution=np.full(self._p, self._resolution)
        )


def _plain(value: Any) -> Any:
    """Return a number, a flat list of numbers or a NumPy array as an array; None for anything else."""
    if type(value) in (list, tuple):
        if len(value) > 16 * _ROWS or not all(isinstance(item, (*_PYTHON, np.number)) for item in value):
            return None
    elif type(value) is not np.ndarray and not isinstance(value, (*_PYTHON, np.generic)):
        return None
    array = np.asarray(value)
    return array if array.dtype.kind in _LIMITS and array.dtype.itemsize <= 8 else None
