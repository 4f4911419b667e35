"""The backend for large CSR blocks. Its passes cost a few operations for each stored value, and copy none."""

import numpy as np

from ..._numerics.double import Double, two_sum
from ..._types import Array, Floats
from ..block import Block
from ..primitives import ColumnRanges
from ..sparse import SparseBackend
from ..sparse_descent import shifted_matrix
from .calling import Argument, aligned_zeros, doubles, run


class CompiledSparseBackend(SparseBackend):
    def column_ranges(self, block: Block) -> ColumnRanges:
        table = np.empty((block.p, 3))
        table[:] = np.inf, -np.inf, 0.0
        run("sparse", "column_ranges", _rows(block.X), table)
        least, most, count = table.T
        # A column holds a zero unless it is full.
        np.minimum(least, 0.0, out=least, where=count < block.n)
        np.maximum(most, 0.0, out=most, where=count < block.n)
        table[np.isnan(count)] = np.nan
        return ColumnRanges(np.append(least, block.y.min(axis=0)), np.append(most, block.y.max(axis=0)))

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        p = block.p
        v = _weights(block) / top
        table = _table(p, 4, scale[:p])
        run("sparse", "column_sums", _rows(shifted_matrix(block.X, shift[:p])), v, table)
        z = np.ascontiguousarray(((block.y - shift[p:]) * scale[p:]).T)
        sums = np.append(table[:, 1] + table[:, 2], (z * v).sum(axis=1))
        return float(v.sum()), sums, np.append(table[:, 3], (z * z) @ v)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        p = block.p
        rows = _rows(shifted_matrix(block.X, shift[:p]))
        w = _weights(block)
        r = doubles((block.y - shift[p:] - coef[0]).T)
        products = np.empty((block.k, p))
        for t in range(block.k):
            table = _table(p, 2, coef[1:, t])
            run("sparse", "residual_sums", rows, w, r[t], table)
            products[t] = table[:, 1]
        weighted = r if block.w is None else r * w
        return weighted.sum(axis=1), products.T, np.vecdot(weighted, r)

    def exact_sums(self, block: Block, y: Double, slopes: Double) -> tuple[Double, Floats]:
        rows = _rows(block.X)
        w = _weights(block)
        sums = np.empty((2, 1 + block.p, block.k))
        rss = np.empty(block.k)
        for t in range(block.k):
            table = _table(block.p, 4, slopes.hi[:, t], slopes.lo[:, t])
            totals = np.zeros(4)
            run("sparse", "exact_sums", rows, w, doubles(y.hi[:, t]), doubles(y.lo[:, t]), table, totals)
            sums[:, 0, t] = totals[:2]
            sums[:, 1:, t] = table[:, 2:].T
            rss[t] = totals[2:].sum()
        return two_sum(*sums), rss


def _rows(X: Array) -> Argument:
    """Return a `kernels.sparse.Rows`. Every processor that runs kernels stores the low half first."""
    indices = np.ascontiguousarray(X.indices)
    return X.shape[0], X.indptr.astype(np.int64), doubles(X.data), indices, indices.itemsize // 4


def _weights(block: Block) -> Floats:
    return np.ones(block.n) if block.w is None else doubles(block.w)


def _table(p: int, width: int, *first: Floats) -> Floats:
    """Return a table with the given columns first, and then zeros."""
    table = aligned_zeros(p * width).reshape(p, width)
    for place, values in enumerate(first):
        table[:, place] = values
    return table
