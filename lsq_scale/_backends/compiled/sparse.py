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
        v = np.ones(block.n) if block.w is None else doubles(block.w) / top
        table = _table(p, 4, scale[:p])
        run("sparse", "column_sums", _rows(shifted_matrix(block.X, shift[:p])), v, table)
        z = np.ascontiguousarray(((block.y - shift[p:]) * scale[p:]).T)
        sums = np.append(table[:, 1] + table[:, 2], (z * v).sum(axis=1))
        return float(v.sum()), sums, np.append(table[:, 3], (z * z) @ v)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        p = block.p
        rows = _rows(shifted_matrix(block.X, shift[:p]))
        products = np.empty((block.k, p))
        totals = np.empty((block.k, 2))
        for t in range(block.k):
            table = _table(p, 2, coef[1:, t])
            target = (*_stepped(block.y[:, t]), *_stepped(block.w))
            run(
                "sparse",
                "residual_sums",
                rows,
                target,
                float(shift[p + t]),
                float(coef[0, t]),
                table,
                totals[t],
            )
            products[t] = table[:, 1]
        return totals[:, 0], products.T, totals[:, 1]

    def exact_sums(self, block: Block, y: Double, slopes: Double) -> tuple[Double, Floats]:
        rows = _rows(block.X)
        sums = np.empty((2, 1 + block.p, block.k))
        rss = np.empty(block.k)
        for t in range(block.k):
            table = _table(block.p, 4, slopes.hi[:, t], slopes.lo[:, t])
            totals = np.zeros(4)
            target = (*_stepped(y.hi[:, t]), *_stepped(block.w))
            run("sparse", "exact_sums", rows, target, doubles(y.lo[:, t]), table, totals)
            sums[:, 0, t] = totals[:2]
            sums[:, 1:, t] = table[:, 2:].T
            rss[t] = totals[2:].sum()
        return two_sum(*sums), rss


def _rows(X: Array) -> Argument:
    """Return a `kernels.sparse.Rows`."""
    return X.shape[0], X.indptr.astype(np.int64), doubles(X.data), np.ascontiguousarray(X.indices, np.int32)


def _stepped(vector: Array | None) -> tuple[Floats, int]:
    """Return float64 values and the step between them. None stands for ones."""
    if vector is None:
        return np.ones(1), 0
    return (doubles(vector), 1) if vector.strides[0] else (doubles(vector[:1]), 0)


def _table(p: int, width: int, *first: Floats) -> Floats:
    """Return a table with the given columns first, and then zeros."""
    table = aligned_zeros(p * width).reshape(p, width)
    for place, values in enumerate(first):
        table[:, place] = values
    return table
