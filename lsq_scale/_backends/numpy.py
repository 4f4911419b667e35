"""The tuned backend for NumPy arrays: cache-sized tiles in reused buffers."""

from typing import Any

import numpy as np

from .._types import Array, Floats, Ints
from .block import Block
from .lapack import factor_in_place, triangular
from .portable import Backend, Survey


class NumpyBackend(Backend):
    def __init__(self) -> None:
        super().__init__(np)

    def to_host(self, array: Array) -> Any:
        return np.asarray(array)

    def from_host(self, array: Array, like: Array) -> Array:
        return array

    def take(self, array: Array, rows: Ints) -> Array:
        return array[rows]  # np.take would first copy a strided array whole

    def survey(self, block: Block) -> Survey:
        least, most = (
            np.concatenate([_down_columns(extreme, block.X), _down_columns(extreme, block.y)], dtype=float)
            for extreme in (np.minimum, np.maximum)
        )
        return Survey(least, most)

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
        n, p, k = block.n, block.p, block.k
        rows = min(n, _gram_rows(p))
        by_column = _is_by_column(block.X)
        Z = np.empty((rows, p), order="F" if by_column else "C")
        # Along short rows a broadcast is slow; a tiled shift makes the subtraction one flat loop.
        x_shift = shift[None, :p] if by_column or p > 128 else np.tile(shift[:p], (rows, 1))
        # The ones and the targets have their own buffer, so that Z has the layout of X.
        side = np.ones((1 + k, rows))
        inner, cross, outer = np.zeros((p, p)), np.zeros((1 + k, p)), np.zeros((1 + k, 1 + k))
        for start in range(0, n, rows):
            span = slice(start, start + rows)
            X = block.X[span]
            z, s = Z[: len(X)], side[:, : len(X)]
            if X.dtype != np.float64:
                z[...] = X
                X = z
            np.subtract(X, x_shift[: len(X)], out=z)
            np.subtract(block.y[span].T, shift[p:, None], out=s[1:])
            if block.w is not None:
                np.sqrt(block.w[span], out=s[0], dtype=np.float64)
                s[1:] *= s[0]
                z *= s[0, :, None]
            inner += z.T @ z
            cross += s @ z
            outer += np.vecdot(s[:, None], s) if k < 4 else s @ s.T
        gram = np.empty((1 + p + k, 1 + p + k))
        x, others = slice(1, 1 + p), np.r_[0, 1 + p : 1 + p + k]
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


def _gram_rows(p: int) -> int:
    return max(2**16 // (p + 2), 1024)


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
