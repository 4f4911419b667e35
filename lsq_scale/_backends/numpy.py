"""The tuned backend for NumPy arrays: cache-sized tiles in reused buffers."""

from typing import Any, Literal

import numpy as np

from .._numerics.lapack import add_lower_gram, factor_in_place, triangular
from .._types import Array, Floats, Ints
from .block import Block
from .portable import Backend, ColumnRanges

_BAND = 512  # rows in a tiled shift
_IN_PLACE = 64  # columns, from which NumPy's new matrix for each tile costs much
_RUN = 128  # terms that are added one after another


class NumpyBackend(Backend):
    def __init__(self) -> None:
        super().__init__(np)

    def to_host(self, array: Array) -> Any:
        return np.asarray(array)

    def from_host(self, array: Array, like: Array) -> Array:
        return array

    def as_float64(self, array: Array) -> Array:
        return array.astype(np.float64, copy=False)

    def resolution(self, array: Array) -> float:
        return float(np.finfo(array.dtype).eps) if array.dtype.kind == "f" else 0.0

    def take(self, array: Array, rows: Ints) -> Array:
        return array[rows]  # np.take would first copy a strided array whole

    def product(self, a: Array, b: Array) -> Array:
        return np.dot(a, b)  # a @ b keeps the interpreter lock if its result has at most 500 values

    def sample(self, block: Block, rows: Ints) -> Floats:
        return np.concatenate([self.dense(block.X[rows]), block.y[rows]], axis=1, dtype=np.float64)

    def column_ranges(self, block: Block) -> ColumnRanges:
        least, most = (
            np.concatenate([_down_columns(extreme, block.X), _down_columns(extreme, block.y)], dtype=float)
            for extreme in (np.minimum, np.maximum)
        )
        return ColumnRanges(least, most)

    def any_nonzero(self, block: Block, columns: Ints) -> bool:
        in_X = columns < block.p
        return any(
            piece.X[:, columns[in_X]].any() or piece.y[:, columns[~in_X] - block.p].any()
            for piece in self.pieces(block)
        )

    def incomplete_rows(self, piece: Block) -> Any:
        # Zero times a value is NaN just where the value is not finite.
        return np.isnan(piece.X @ np.zeros(piece.p) + piece.y @ np.zeros(piece.k))

    def gram(self, block: Block, shift: Floats) -> Floats:
        # Every NumPy call hands the interpreter to another thread, so they are few and long.
        p, k = block.p, block.k
        least = max(4 * self.tile_values // max(p, 1 + k), 1024)
        rows = -(-block.n // max(block.n // least, 1))  # equal tiles, since a short one is slow
        order: Literal["C", "F"] = "F" if _is_by_column(block.X) else "C"
        buffer = np.empty(rows * p)
        x_shift = shift[None, :p].repeat(1 if order == "F" or p > 128 else min(rows, _BAND), axis=0)
        inner, cross, outer = np.zeros((p, p)), np.zeros((1 + k, p)), np.zeros((1 + k, 1 + k))
        for stretch in block.split(rows * max(self.tile_values // (rows * (1 + k)), 1)):
            # The ones and the targets have their own buffer, so that z has the layout of X.
            side = np.empty((1 + k, stretch.n))
            np.subtract(stretch.y.T, shift[p:, None], out=side[1:])
            if stretch.w is None:
                side[0] = 1.0
            else:
                side[1:] *= np.sqrt(stretch.w, out=side[0], dtype=np.float64)
            outer += _in_bands(side, side.T) if k < 4 else side @ side.T
            for start in range(0, stretch.n, rows):
                X, s = stretch.X[start : start + rows], side[:, start : start + rows]
                z = _subtract(X, x_shift, buffer[: X.size].reshape(X.shape, order=order))
                if stretch.w is not None:
                    z *= s[0, :, None]
                if p >= _IN_PLACE:
                    add_lower_gram(inner, z)
                else:
                    inner += self.product(z.T, z) if p > 1 else _in_bands(z.T, z)
                cross += _in_bands(s, z) if k < 16 else s @ z
        if p >= _IN_PLACE:
            inner += np.tril(inner, -1).T
        gram = np.empty((1 + p + k, 1 + p + k))
        x, others = slice(1, 1 + p), np.array([0, *range(1 + p, 1 + p + k)])
        gram[x, x], gram[others, x], gram[x, others] = inner, cross, cross.T
        gram[others[:, None], others] = outer
        return gram

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        p, width = block.p, 1 + block.p + block.k
        rows = min(block.n, max(self.tile_values // width, 16 * width))
        Z = np.empty((rows, width), order="F")
        band = rows if _is_by_column(block.X) else max(2**13 // width, 64)  # transposed within the L1 cache
        factors = []
        for tile in block.split(rows):
            z = Z[: tile.n]
            for start in range(0, tile.n, band):
                z[start : start + band, 1 : 1 + p] = self.dense(tile.X[start : start + band])
            z[:, 0], z[:, 1 + p :] = 1.0, tile.y
            z[:, 1:] -= shift
            if tile.w is not None:
                z *= np.sqrt(tile.w, dtype=np.float64)[:, None]
            factors.append(factor_in_place(Z, tile.n))
            if len(factors) == 64:
                factors = [triangular(*factors)]
        return triangular(*factors) if len(factors) > 1 else factors[0]

    def dense(self, array: Array) -> Array:
        return array


def _subtract(X: Array, tiled: Floats, out: Floats) -> Floats:
    """Subtract a shift, given as equal rows. That is one flat loop; short rows broadcast slowly."""
    if X.dtype != np.float64:
        out[...] = X
        X = out
    count, left = divmod(len(X), len(tiled))
    whole, shape = len(X) - left, (count, *tiled.shape)
    np.subtract(X[:whole].reshape(shape), tiled, out=out[:whole].reshape(shape))
    if left:
        np.subtract(X[whole:], tiled[:left], out=out[whole:])
    return out


def _in_bands(a: Floats, b: Floats) -> Floats:
    """Return a @ b from short sums. BLAS adds up a thin product in one run, where the rounding errors of
    repeated values do not cancel: over 8,000 rows they reach 300 eps."""
    count, left = divmod(len(b), _RUN)
    whole = len(b) - left
    bands = a[:, :whole].reshape(len(a), count, _RUN).swapaxes(0, 1) @ b[:whole].reshape(
        count, _RUN, b.shape[1]
    )
    total: Floats = np.add.reduce(bands)
    return total + np.dot(a[:, whole:], b[whole:]) if left else total


def _is_by_column(X: Array) -> bool:
    return isinstance(X, np.ndarray) and (X.shape[1] == 1 or abs(X.strides[0]) < abs(X.strides[1]))


def _down_columns(extreme: np.ufunc, values: Array) -> Any:
    """Reduce each column. Short contiguous rows are first joined into long ones, which is much faster."""
    n, p = values.shape
    fold = 1024 // max(p, 1)
    if p > 1 and 1 < fold < n and values.flags.c_contiguous:
        whole = n - n % fold
        folded = extreme.reduce(values[:whole].reshape(-1, fold * p)).reshape(fold, p)
        values = np.concatenate([folded, values[whole:]])
    return extreme.reduce(values)
