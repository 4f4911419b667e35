"""The backend for a SciPy CSR array as X. Tiles are made dense only where that is needed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._numerics.double import Double, exponent_of, two_sum
from .._types import Array, Floats, Ints
from . import sparse_descent
from .block import Block
from .matrices import CodedMatrix
from .numpy import NumpyBackend
from .portable import Backend, added_by_code
from .primitives import INFINITE, MISSING, ColumnRanges

_DENSE = 0.05  # above this share of stored values, BLAS on dense tiles beats the sparse product
_SAMPLE = 32  # rows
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
        for piece in self.pieces(block):
            Z = design_matrix(piece, shift)
            if piece.w is not None:
                Z.data *= np.repeat(np.sqrt(piece.w, dtype=np.float64), np.diff(Z.indptr))
            total += _product_in_runs(Z.T.tocsr(), Z).toarray()
        return total

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        # A column with zeros in it is not far from zero, so only full columns need their shift.
        X = block.X.astype(np.float64, copy=False)
        slopes = coef[1:]
        if not _may_lie_far(X, shift):
            return X @ slopes + (coef[0] - shift @ slopes)
        full = np.bincount(X.indices, minlength=block.p) >= block.n
        X = sparse.csr_array((X.data - np.where(full, shift, 0.0)[X.indices], X.indices, X.indptr), X.shape)
        return X @ slopes + (coef[0] - shift[~full] @ slopes[~full])

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        """The shift is taken out after the products, which costs about 10 of their 104 bits at most."""
        if slices > 1:
            return super().residual_products(block, shift, coef, slices)
        block, rest = self._without_common_part(block, shift[: block.p])
        moved = np.flatnonzero(rest)
        level = coef[0]
        if len(moved):
            level = level - (coef[1 + moved] * rest[moved, None]).sum()
        sums, rss = self.exact_sums(block, shift[block.p :], level, coef[1:])
        centred = sums[1 + moved] - sums[:1] * rest[moved, None]
        sums.hi[1 + moved] = centred.hi
        sums.lo[1 + moved] = centred.lo
        return sums, rss

    def _without_common_part(self, block: Block, shift: Floats) -> tuple[Block, Floats]:
        """Shift the columns that lie within a factor of 2 of their shift, for which that is exact (Sterbenz).

        Return the shift that is left. Each other column has a value that is half as far from it as 0 is.
        """
        first = block.X.indices[: block.X.indptr[1]]
        values = np.bincount(first, block.X.data[: len(first)])[first] * np.sign(shift[first])
        if not ((values > 0) & (values <= 2 * np.abs(shift[first]))).any():  # The first row rules out all.
            return block, shift
        X = block.X.astype(np.float64)
        X.sum_duplicates()
        block = replace(block, X=X)
        ranges = self.column_ranges(block)
        ends = np.array([ranges.least, ranges.most])[:, : block.p] * np.sign(shift)
        close = ((np.abs(shift) / 2 <= ends) & (ends <= 2 * np.abs(shift))).all(axis=0)
        X.data -= np.where(close, shift, 0.0)[X.indices]
        return block, np.where(close, 0.0, shift)

    def exact_sums(self, block: Block, shift: Floats, level: Double, slopes: Double) -> tuple[Double, Floats]:
        """Return [1, X]ᵀWr and Σw·r² for r = y - shift - level - X·slopes, in double-double arithmetic."""
        y = two_sum(self.as_float64(block.y), -shift) - level
        sums = Double.of(np.zeros((1 + block.p, block.k)))
        rss = np.zeros(block.k)
        height = self.span_rows(block, block.k * (block.X.nnz // block.n))
        for start in range(0, block.n, height):
            piece = block.rows(start, start + height)
            columns = piece.X.indices
            rows = np.repeat(np.arange(piece.n), np.diff(piece.X.indptr))
            values = piece.X.data.astype(np.float64)[:, None]
            r = y[start : start + height] - _added_exactly(slopes[columns] * values, rows, piece.n)
            weighted = r if piece.w is None else r * self.as_float64(piece.w)[:, None]
            products = _added_exactly(weighted[rows] * values, columns, block.p)
            sums += Double.joined(weighted.sum()[None], products)
            rss += (weighted * r).sum().hi
        return sums, rss

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        return sparse_descent.column_sums(block, shift, scale, top)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        return sparse_descent.residual_sums(block, shift, coef)

    svrg_epoch = staticmethod(sparse_descent.svrg_epoch)

    def batch_size(self, block: Block) -> None:
        return None  # a product with all the rows costs far less than a step for each batch of them


def design_matrix(block: Block, shift: Floats) -> Array:
    """Return [1, X - shift, y - shift] as a new CSR array."""
    ones = _stored_whole(np.ones((block.n, 1)))
    y = _stored_whole(block.y - shift[block.p :])
    return sparse.hstack([ones, sparse_descent.shifted_matrix(block.X, shift[: block.p]), y], format="csr")


def _stored_whole(values: Floats) -> Array:
    """Return a dense matrix as a CSR array, without SciPy's search for its zeros."""
    n, k = values.shape
    columns = np.tile(np.arange(k, dtype=np.int32), n)
    return sparse.csr_array((values.ravel(), columns, k * np.arange(n + 1, dtype=np.int32)), (n, k))


def _may_lie_far(X: Array, shift: Floats) -> bool:
    """Tell whether some column is within an eighth of its shift in each of the first rows."""
    rows = min(X.shape[0], _SAMPLE)
    columns = X.indices[: X.indptr[rows]]
    close = 8 * np.abs(X.data[: len(columns)] - shift[columns]) < np.abs(shift[columns])
    return bool((np.unique(columns[close], return_counts=True)[1] >= rows).any())


def _added_exactly(terms: Double, codes: Ints, count: int) -> Double:
    """Add up rows by their codes. Each sum keeps its digits beside its own largest term."""
    if not len(codes):
        return Double.of(np.zeros((count, terms.hi.shape[1])))
    largest = np.zeros((count, terms.hi.shape[1]))
    np.maximum.at(largest, codes, np.abs(terms.hi))
    exponent = exponent_of(largest)
    terms = terms.ldexp(-exponent[codes])
    total = added_by_code(terms.hi, codes, count, True) + added_by_code(terms.lo, codes, count, False)
    return total.ldexp(exponent)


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
