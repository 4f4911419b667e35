"""The backend for a SciPy CSR array as X. Tiles are made dense only where that is needed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._types import Array, Floats, Ints
from . import sparse_descent
from .block import Block
from .matrices import CodedMatrix
from .numpy import NumpyBackend
from .portable import Backend
from .primitives import INFINITE, MISSING, ColumnRanges

_DENSE = 0.05  # above this share of stored values, BLAS on dense tiles beats the sparse product
_RUN = 256  # terms that are added one after another


class SparseBackend(NumpyBackend):
    def dense(self, array: Array) -> Array:
        return array.toarray() if sparse.issparse(array) else array

    def as_float64(self, array: Array) -> Array:
        return self.dense(array).astype(np.float64, copy=False)

    def select_columns(self, X: Array, columns: Ints) -> Array:
        return X[:, columns]

    def pieces(self, block: Block) -> Iterator[Block]:
        return block.split(self.span_rows(block, 1))

    def span_rows(self, block: Block, vectors: int) -> int:
        per_row = block.X.nnz // max(block.n, 1) + block.k + vectors
        return max(self.piece_values // int(per_row), 1)

    def row_faults(self, block: Block) -> Array:
        faults = super().row_faults(replace(block, X=block.y[:, :0]))
        at = np.flatnonzero(~np.isfinite(block.X.data))
        rows = np.searchsorted(block.X.indptr, at, side="right") - 1
        np.maximum.at(faults, rows, np.where(np.isinf(block.X.data[at]), INFINITE, MISSING).astype(np.int8))
        return faults

    def scaled(self, piece: Block, exponent: Ints) -> Block:
        X = piece.X.astype(np.float64)
        X.data = np.ldexp(X.data, exponent[X.indices])
        origin = None if piece.origin is None else np.ldexp(piece.origin, exponent)
        y = np.ldexp(self.as_float64(piece.y), exponent[piece.p :])
        return replace(piece, X=X, y=y, origin=origin)

    def column_ranges(self, block: Block) -> ColumnRanges:
        X = block.X.tocsc()
        return ColumnRanges(
            np.r_[X.min(axis=0).toarray().ravel(), block.y.min(axis=0)].astype(np.float64),
            np.r_[X.max(axis=0).toarray().ravel(), block.y.max(axis=0)].astype(np.float64),
        )

    def gram(self, block: Block, shift: Floats) -> Floats:
        # A shifted column is dense, but the shift is a median: it is zero where most values are.
        moved = np.flatnonzero(shift[: block.p])
        if block.X.nnz + len(moved) * block.n > _DENSE * block.n * block.p:
            return Backend.gram(self, block, shift)
        total = np.zeros((1 + block.p + block.k,) * 2)
        offset = sparse.csr_array(shift[None, : block.p])
        for piece in self.pieces(block):
            ones = sparse.csr_array(np.ones((piece.n, 1)))
            y = sparse.csr_array(piece.y - shift[block.p :])
            Z = sparse.hstack([ones, piece.X.astype(np.float64) - ones @ offset, y], format="csr")
            if piece.w is not None:
                Z.data *= np.repeat(np.sqrt(piece.w, dtype=np.float64), np.diff(Z.indptr))
            total += _product_in_runs(Z.T.tocsr(), Z).toarray()
        return total

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        # A column with zeros in it is not far from zero, so only full columns need their shift.
        X, b = block.X.astype(np.float64), coef[1:]
        full = np.bincount(X.indices, minlength=block.p) >= block.n
        X.data -= np.where(full, shift, 0.0)[X.indices]
        return X @ b + (coef[0] - shift[~full] @ b[~full])

    column_sums = staticmethod(sparse_descent.column_sums)
    residual_sums = staticmethod(sparse_descent.residual_sums)
    svrg_epoch = staticmethod(sparse_descent.svrg_epoch)

    def batch_size(self, block: Block) -> None:
        return None  # a product with all the rows costs far less than a step for each batch of them


def compressed(X: CodedMatrix) -> Any:
    """Return a matrix on the host as a CSR array."""
    n, p = X.shape
    numeric = NumpyBackend().as_float64(X.numeric)
    columns = [
        np.broadcast_to(X.numeric_columns, numeric.shape),
        *(each.columns()[each.codes] for each in X.groups),
    ]
    values = [numeric, *(np.ones(n) if each.values is None else each.values for each in X.groups)]
    indices = np.column_stack(columns)
    stored = indices >= 0
    starts = np.append(0, np.cumsum(stored.sum(axis=1)))
    matrix = sparse.csr_array((np.column_stack(values)[stored], indices[stored], starts), (n, p))
    matrix.sort_indices()
    return matrix


def _product_in_runs(left: Any, right: Any) -> Any:
    """Multiply CSR arrays, adding up the terms of each entry as a tree.

    SciPy adds them one by one, and where values repeat, so do the rounding errors: 100,000 terms would
    lose four digits. So a long row of ``left`` is cut into several, whose products are added afterwards.
    """
    runs = -(-np.diff(left.indptr) // _RUN)
    if runs.max() <= 1:
        return left @ right
    first = np.r_[0, np.cumsum(runs)]
    each = np.arange(first[-1])
    starts = np.repeat(left.indptr[:-1] - _RUN * first[:-1], runs) + _RUN * each
    indptr = np.r_[starts, left.nnz].astype(left.indptr.dtype)
    short = sparse.csr_array((left.data, left.indices, indptr), (len(each), left.shape[1]))
    return _product_in_runs(sparse.csr_array((np.ones(len(each)), each, first)), short @ right)
