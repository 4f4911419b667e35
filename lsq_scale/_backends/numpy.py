"""The backend for NumPy arrays: the portable code, with fewer copies and with BLAS and LAPACK in place."""

import functools
from typing import Any, Literal

import numpy as np

from .._numerics.lapack import add_lower_gram, factor_in_place, mirrored, triangular
from .._types import Array, Floats, Ints
from .block import Block
from .matrices import SelectedRows, SideBySide, parts_of
from .portable import Backend

_IN_PLACE = 64  # columns, from which a new matrix for each tile's product costs much
_PANEL = 64  # columns
_STACKED = 64  # factors that wait to be merged


@functools.cache
def dtype_resolution(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def _order_of(X: Array) -> Literal["C", "F"]:
    """Return the order of memory into which a matrix of long rows is copied fastest."""
    array = X.array if isinstance(X, SelectedRows) else X
    by_rows = isinstance(array, np.ndarray) and abs(array.strides[1]) < abs(array.strides[0])
    return "C" if by_rows else "F"


class NumpyBackend(Backend):
    def __init__(self) -> None:
        super().__init__(np)

    def to_host(self, array: Array) -> Any:
        return np.asarray(array)

    def from_host(self, array: Array, like: Array) -> Array:
        return array

    def as_float64(self, array: Array) -> Array:
        if isinstance(array, SideBySide):
            out = np.empty(array.shape, order="F")
            return np.concatenate([self.dense(part) for part in array.parts], axis=1, out=out)
        return self.dense(array).astype(np.float64, copy=False)

    def dense(self, array: Array) -> Array:
        """Return a part of a matrix as a NumPy array of its own type."""
        return array.array[array.rows] if isinstance(array, SelectedRows) else array

    def resolution(self, array: Array) -> float:
        return dtype_resolution(array.dtype)

    def take(self, array: Array, rows: Array) -> Array:
        # The method is the quicker, but it would first copy a strided array whole.
        contiguous = isinstance(array, np.ndarray) and array.flags.c_contiguous
        return array.take(rows, axis=0) if contiguous else array[rows]

    def product(self, a: Array, b: Array) -> Array:
        return np.dot(a, b)  # a @ b keeps the interpreter lock if its result has at most 500 values

    def column_squares(self, matrix: Array) -> Array:
        return np.einsum("ij,ij->j", matrix, matrix)

    def sample(self, block: Block, rows: Ints) -> Floats:
        parts = [self.dense(part[rows, :]) for part in (*parts_of(block.X), block.y)]
        return np.concatenate(parts, axis=1, dtype=np.float64)

    def row_faults(self, block: Block) -> Array:
        # Most blocks have none, and NumPy is slow along short rows.
        parts = (part for tile in self.tiles(block) for part in (*parts_of(tile.X), tile.y))
        if all(np.isfinite(self.dense(part)).all() for part in parts):
            return np.zeros(block.n, dtype=np.int8)
        return super().row_faults(block)

    def shifted(self, tile: Block, shift: Floats) -> tuple[Array, Array]:
        if not isinstance(tile.X, np.ndarray) or tile.k:
            return super().shifted(tile, shift)
        return np.subtract(tile.X, shift[: tile.p], dtype=np.float64), self.as_float64(tile.y)

    def design(self, tile: Block, shift: Floats) -> Array:
        return self._design(tile, shift, "F")

    def _design(self, tile: Block, shift: Floats, order: Literal["C", "F"]) -> Floats:
        Z = np.empty((tile.n, 1 + tile.p + tile.k), order=order)
        Z[:, 0] = 1.0
        column = 1
        for part in (*parts_of(tile.X), tile.y):
            Z[:, column : column + part.shape[1]] = self.dense(part)
            column += part.shape[1]
        if shift.any():
            Z[:, 1:] -= shift
        if tile.w is not None:
            Z *= np.sqrt(tile.w, dtype=np.float64)[:, None]
        return Z

    def gram(self, block: Block, shift: Floats) -> Floats:
        width = 1 + block.p + block.k
        if width < _IN_PLACE:
            return super().gram(block, shift)
        total = np.zeros((width, width))
        for tile in block.split(min(4 * width, 1024)):
            add_lower_gram(total, self._design(tile, shift, _order_of(tile.X)))
        return mirrored(total)

    def squared_norms(self, block: Block, shift: Floats, matrix: Floats) -> Array:
        if block.p < 2 * _PANEL:
            return super().squared_norms(block, shift, matrix)
        # The inverse of a triangular factor is triangular, and its zeros are half of the work.
        panels = np.array_split(matrix, block.p // _PANEL, axis=1)
        depths = [np.flatnonzero(panel.any(axis=1)).max(initial=0) for panel in panels]
        parts = []
        for tile in self.tiles(block):
            Z = self.shifted(tile, shift)[0]
            parts.append(np.zeros(tile.n))
            for panel, depth in zip(panels, depths, strict=True):
                u = Z[:, :depth] @ panel[1 : 1 + depth]
                u += panel[0]
                parts[-1] += np.vecdot(u, u)
        return np.concatenate(parts)

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        width = 1 + block.p + block.k
        factors = []
        for tile in block.split(max(self.tile_values // width, 16 * width)):
            factors.append(factor_in_place(self.design(tile, shift), tile.n))
            if len(factors) == _STACKED:
                factors = [triangular(*factors)]
        return triangular(*factors) if len(factors) > 1 else factors[0]

    def r_of_qr(self, X: Array) -> Array:
        return np.linalg.qr(X, mode="r")
