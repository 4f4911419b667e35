"""The backend for large CSR blocks. Its passes cost a few operations for each stored value, and copy none."""

import numpy as np

from ..._numerics.double import Double, two_sum
from ..._types import Array, Floats
from ..block import Block
from ..primitives import ColumnRanges
from ..sparse import SparseBackend
from ..sparse_descent import shifted_matrix
from .calling import Argument, aligned_zeros, doubles, run
from .cpu import host

_CACHED = 2**14  # columns, up to which a table stays in the cache
_MAX_IN_LANES = 2**17  # columns, up to which a table may have room for a target in each lane
_MAX_GRAM = 2048  # columns; the kernel holds two numbers for each pair
_DENSE = 0.15  # above this share of stored values, BLAS on dense tiles beats the kernel


class CompiledSparseBackend(SparseBackend):
    def column_ranges(self, block: Block) -> ColumnRanges:
        table = np.empty((block.p, 3))
        table[:] = np.inf, -np.inf, 0.0
        run("sparse", "column_ranges", rows_argument(block.X), table)
        least, most, count = table.T
        # A column holds a zero unless it is full.
        np.minimum(least, 0.0, out=least, where=count < block.n)
        np.maximum(most, 0.0, out=most, where=count < block.n)
        table[np.isnan(count)] = np.nan
        return ColumnRanges(np.append(least, block.y.min(axis=0)), np.append(most, block.y.max(axis=0)))

    def gram(self, block: Block, shift: Floats) -> Floats:
        p = block.p
        stored = block.X.nnz + (np.count_nonzero(shift[:p]) + block.k) * block.n
        width = 1 + p + block.k
        if width > _MAX_GRAM or stored > _DENSE * block.n * width:
            return super().gram(block, shift)
        table = aligned_zeros(2 * width * width).reshape(width, width, 2)
        for piece in self.pieces(block) if shift[:p].any() else [block]:  # A shift fills in its column.
            rows = rows_argument(shifted_matrix(piece.X, shift[:p]))
            run(
                "sparse",
                "half_gram",
                rows,
                doubles(piece.y - shift[p:]),
                block.k,
                *stepped(piece.w),
                p,
                table,
            )
        half = table[..., 0] + table[..., 1]
        return np.asarray(half + half.T)

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        p = block.p
        v = np.ones(block.n) if block.w is None else doubles(block.w) / top
        table = _table(p, 4, scale[:p])
        run("sparse", "column_sums", rows_argument(shifted_matrix(block.X, shift[:p])), v, table)
        z = np.ascontiguousarray(((block.y - shift[p:]) * scale[p:]).T)
        sums = np.append(table[:, 1] + table[:, 2], (z * v).sum(axis=1))
        return float(v.sum()), sums, np.append(table[:, 3], (z * z) @ v)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        p = block.p
        rows = rows_argument(shifted_matrix(block.X, shift[:p]))
        # Targets without strides are the same in every row, as are the zeros beside a direction.
        if block.k > 1 and p <= _MAX_IN_LANES and not block.y.strides[0]:
            return _in_lanes(rows, block.w, block.y[0] - shift[p:] - coef[0], coef[1:])
        products = np.empty((block.k, p))
        totals = np.empty((block.k, 2))
        for t in range(block.k):
            table = _table(p, 2, coef[1:, t])
            target = (*stepped(block.y[:, t]), *stepped(block.w))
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

    def exact_sums(self, block: Block, shift: Floats, level: Double, slopes: Double) -> tuple[Double, Floats]:
        rows = rows_argument(block.X)
        sums = np.empty((2, 1 + block.p, block.k))
        rss = np.empty(block.k)
        for t in range(block.k):
            table = _table(block.p, 4, slopes.hi[:, t], slopes.lo[:, t])
            totals = np.zeros(4)
            target = (*stepped(block.y[:, t]), *stepped(block.w))
            levels = np.array([shift[t], level.hi[t], level.lo[t]])
            run("sparse", "exact_sums", rows, target, levels, table, totals, np.zeros(1), 0)
            sums[:, 0, t] = totals[:2]
            sums[:, 1:, t] = table[:, 2:].T
            rss[t] = totals[2:].sum()
        return two_sum(*sums), rss


def _in_lanes(
    rows: Argument, w: Array | None, levels: Floats, slopes: Floats
) -> tuple[Floats, Floats, Floats]:
    """Do as `residual_sums` does for r = levels - X·slopes, with several targets in a sweep."""
    p, k = slopes.shape
    lanes = host().lanes
    products = np.empty((k, p))
    sums = np.empty((2, k))
    for first in range(0, k, lanes):
        some = slice(first, first + lanes)
        count = len(levels[some])
        table = _table(p, 2 * lanes, *-slopes[:, some].T)
        totals = aligned_zeros(3 * lanes).reshape(3, lanes)
        totals[2, :count] = levels[some]
        run("sparse", "products", rows, *stepped(w), table, totals)
        products[some] = table[:, lanes : lanes + count].T
        sums[:, some] = totals[:2, :count]
    return sums[0], products.T, sums[1]


def rows_argument(X: Array) -> Argument:
    """Return a `kernels.sparse.Rows`."""
    n, p = X.shape
    starts = np.ascontiguousarray(X.indptr, np.int64)
    return n, starts, doubles(X.data), np.ascontiguousarray(X.indices, np.int32), p > _CACHED


def stepped(vector: Array | None) -> tuple[Floats, int]:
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
