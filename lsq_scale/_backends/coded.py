"""The backend for a `CodedMatrix`, on any device. A product with a category is a sum, or a look-up, by code.

The numeric columns go to the device's own backend. A shift would fill a coded column, so it is applied
to the result. That costs no digits unless the column is nearly constant: see `CodedBackend.gram`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np

from .._numerics.double import Double, exact_sum
from .._numerics.lapack import triangular
from .._types import Array, Floats, Ints
from .block import Block
from .coded_products import CodedProducts, CodedSquares
from .descent import SvrgEpoch
from .matrices import CodedColumns, CodedMatrix, stored_width
from .portable import Backend
from .primitives import ColumnRanges

_UNCHANGED = (
    *("device", "tile_values", "piece_values", "to_host", "from_host", "on_device_of", "take", "product"),
    *("weight_stats", "count_codes", "rows_by_code", "dealt"),
)
"""What does not depend on X."""

_CANCELLED = 64.0  # a square that a shift makes so many times smaller has lost two digits
_MAX_CELLS = 2**9  # combinations of levels, whose sums stay in the cache
_ROWS_PER_CELL = 256  # which pay for adding up the cells
_FEW_DUMMIES = 2**17  # values, up to which one exact product with them takes less than sums by code
_SPARSE_SHARE = 0.04  # of the values may be stored, for a sparse matrix to be quicker than dummies


def numeric_part(block: Block) -> Block:
    """Return a block without its coded columns."""
    X: CodedMatrix = block.X
    return replace(
        block,
        X=X.numeric,
        low=None,
        origin=None if block.origin is None else block.origin[_uncoded(block)],
        resolution=None if block.resolution is None else block.resolution[X.numeric_columns],
    )


def _uncoded(block: Block) -> Ints:
    """Return the places in ``[X y]`` of the numeric columns and the targets."""
    return np.concatenate([block.X.numeric_columns, block.p + np.arange(block.k)])


def _with_ones(columns: Ints) -> Ints:
    return np.concatenate([[0], 1 + columns])


def _coded_shift(block: Block, shift: Floats) -> Floats:
    """Return a shift with zeros for all but the coded columns."""
    coded = shift.copy()
    coded[_uncoded(block)] = 0.0
    return coded


class CodedBackend(Backend):
    """What it does not override works on dummies, a tile at a time."""

    def __init__(self, dense: Backend) -> None:
        super().__init__(dense.xp)
        self.dense = dense
        for name in _UNCHANGED:
            setattr(self, name, getattr(dense, name))

    def as_float64(self, array: Array) -> Array:
        if not isinstance(array, CodedMatrix):
            return self.dense.as_float64(array)
        xp = self.xp
        numeric = self.dense.as_float64(array.numeric)
        columns = xp.empty(array.shape[::-1], dtype=xp.float64, device=numeric.device)
        for j, column in enumerate(array.numeric_columns.tolist()):
            columns[column, :] = numeric[:, j]
        for group in array.groups:
            dummies = columns[group.start : group.start + group.width, :]
            codes = xp.arange(group.width, dtype=xp.int32, device=numeric.device)
            dummies[...] = xp.astype(codes[:, None] == group.codes, xp.float64)
            if group.values is not None:
                dummies *= group.values
        return columns.T

    def select_matrix(self, X: Array, rows: Array) -> Array:
        if not isinstance(X, CodedMatrix):
            return self.dense.select_matrix(X, rows)
        return X.moved(self.dense.select_matrix(X.numeric, rows), lambda vector: self.take(vector, rows))

    def span_rows(self, block: Block, vectors: int) -> int:
        return self.dense.span_rows(numeric_part(block), vectors + block.k + 2)

    def _spans(self, block: Block, vectors: int) -> Iterator[Block]:
        return block.split(self.span_rows(block, vectors))

    def row_faults(self, block: Block) -> Array:
        faults = self.dense.row_faults(numeric_part(block))
        for group in block.X.groups:
            if group.values is not None:
                values = Block(group.values[:, None], block.y[:, :0], large=block.large)
                faults = self.xp.maximum(faults, self.dense.row_faults(values))
        return faults

    # Reducing

    def coded_products(self, block: Block, shift: Floats) -> CodedProducts:
        """Return the products of the coded columns. The shift is that of the `numeric_part`."""
        numeric = numeric_part(block)
        groups = block.X.groups
        are_plain = len(groups) > 1 and all(group.values is None for group in groups)
        cells = math.prod(max(group.count, 2) for group in groups)  # which bounds the number of groups too
        if are_plain and cells <= min(_MAX_CELLS, block.n // _ROWS_PER_CELL):
            return self._products_by_cell(numeric, shift, groups)
        sums = []
        squares = []
        for group in groups:
            weighted = replace(numeric, w=self._times(block.w, group))
            sums.append(self.dense.sums_by_code(weighted, shift, group.codes, group.count, exactly=True).hi)
            if group.values is None:
                squares.append(sums[-1][:, 0])
            else:
                squares.append(self._totals(block, self._times(weighted.w, group), group.codes, group.count))
        pairs = []
        for first, second in combinations(groups, 2):
            w = self._times(self._times(block.w, first), second)
            totals = self._totals(
                block, w, first.codes * second.count + second.codes, first.count * second.count
            )
            pairs.append(totals.reshape(first.count, second.count))
        return CodedProducts(sums=tuple(sums), squares=tuple(squares), pairs=tuple(pairs))

    def _products_by_cell(
        self, numeric: Block, shift: Floats, groups: Sequence[CodedColumns]
    ) -> CodedProducts:
        """Go through the rows once, by each combination of levels. Every product is a sum of such cells."""
        counts = [group.count for group in groups]
        codes = groups[0].codes
        for group in groups[1:]:
            codes = codes * group.count + group.codes
        cells = self.dense.sums_by_code(numeric, shift, codes, math.prod(counts), exactly=True)
        table = np.stack([cells.hi, cells.lo], axis=1).reshape(*counts, 2, -1)

        def margin(terms: Floats, *kept: int) -> Floats:
            shape = [counts[axis] for axis in kept]
            terms = np.moveaxis(terms, kept, range(-len(kept) - 1, -1))
            return np.asarray(exact_sum(terms.copy().reshape(-1, *shape, terms.shape[-1])).hi)

        axes = range(len(groups))
        sums = tuple(margin(table, axis) for axis in axes)
        pairs = tuple(margin(table[..., :1], *pair)[..., 0] for pair in combinations(axes, 2))
        return CodedProducts(sums=sums, squares=tuple(each[:, 0] for each in sums), pairs=pairs)

    def _times(self, w: Array | None, group: CodedColumns) -> Array | None:
        """Multiply by a group's values. None stands for ones."""
        if w is None or group.values is None:
            return group.values if w is None else w
        return w * group.values

    def _totals(
        self, block: Block, w: Array | None, codes: Array, count: int, exactly: bool = True
    ) -> Floats:
        """Return Σw for each code."""
        if w is None:
            return self.count_codes(codes, count).astype(np.float64)
        nothing = block.y[:, :0]
        alone = Block(nothing, nothing, w, large=block.large)
        return np.asarray(self.dense.sums_by_code(alone, np.zeros(0), codes, count, exactly).hi[:, 0])

    def squares(self, block: Block, shift: Floats) -> CodedSquares:
        """Return what `gram` does, in a form whose size does not grow with the square of the levels."""
        uncoded = _uncoded(block)
        return CodedSquares(
            numeric=self.dense.gram(numeric_part(block), shift[uncoded]),
            products=self.coded_products(block, shift[uncoded]),
            others=_with_ones(uncoded),
            columns=[np.where(group.columns() < 0, -1, 1 + group.columns()) for group in block.X.groups],
            shift=np.append(0.0, _coded_shift(block, shift)),
        )

    def gram(self, block: Block, shift: Floats) -> Floats:
        G, unshifted = self.squares(block, shift).matrix()
        cancelled = np.flatnonzero(G.diagonal()[1:] * _CANCELLED < unshifted[1:])
        return self._gram_with_dummies(block, shift, cancelled) if len(cancelled) else G

    def _gram_with_dummies(self, block: Block, shift: Floats, columns: Ints) -> Floats:
        """Form some coded columns, each nearly constant, so that they can be shifted before the product."""
        made = [self.as_float64(block.y)]
        for column in columns.tolist():
            group = next(group for group in block.X.groups if column < group.start + group.width)
            dummy = self.xp.astype(group.codes == column - group.start, self.xp.float64)
            made.append((dummy if group.values is None else dummy * group.values)[:, None])
        moved = np.concatenate([shift, shift[columns]])
        moved[columns] = 0.0
        G = self.gram(block.with_targets(self.xp.concat(made, axis=1), block.w), moved)
        order = np.arange(1 + len(shift))
        order[1 + columns] = len(order) + np.arange(len(columns))
        return np.asarray(G[order[:, None], order])

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        factors: list[Floats] = []
        for piece in self.pieces(block):
            factors.append(self.dense.r_factor(replace(piece, X=self.as_float64(piece.X)), shift))
            if len(factors) == 8:
                factors = [triangular(*factors)]
        return triangular(*factors) if len(factors) > 1 else factors[0]

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        if slices and self.device == "cpu" and not block.large and block.n * block.p <= _FEW_DUMMIES:
            return self.dense.residual_products(
                replace(block, X=self.as_float64(block.X)), shift, coef, slices
            )
        products = Double.of(np.zeros_like(coef.hi))
        rss = np.zeros(block.k)
        for span in self._spans(block, 8 * block.k):
            if slices:
                r = self.exact_residuals(span, shift, coef)
                part, squares = self._products_with(span, shift, r.hi, slices)
                part += self._products_with(span, shift, r.lo, 0)[0]
            else:
                r = self.residuals(span, shift, coef.hi, np.ones(block.k))
                part, squares = self._products_with(span, shift, r, 0)
            products += part
            rss += squares
        return products - products[:1] * np.append(0.0, _coded_shift(block, shift)[: block.p])[:, None], rss

    def _products_with(self, block: Block, shift: Floats, r: Array, slices: int) -> tuple[Double, Floats]:
        """Return AᵀWr, without the shift of the coded columns, and Σw·r²."""
        X = block.X
        k = block.k
        rows = _with_ones(X.numeric_columns)
        numeric = numeric_part(block.with_targets(r, block.w))
        numeric_shift = np.append(shift[X.numeric_columns], np.zeros(k))
        found, rss = self.dense.residual_products(
            numeric, numeric_shift, Double.of(np.zeros((len(rows), k))), slices
        )
        hi, lo = np.zeros((2, 1 + block.p, k))
        hi[rows] = found.hi
        lo[rows] = found.lo
        for group in X.groups:
            factors = [self.as_float64(each)[:, None] for each in (block.w, group.values) if each is not None]
            terms = Double(r, self.xp.zeros_like(r)) if slices and factors else r
            for factor in factors:
                terms = terms * factor
            both = (terms.hi, terms.lo) if isinstance(terms, Double) else (terms, r[:, :0])
            sums = self.dense.sums_by_code(
                Block(*both, large=block.large),
                np.zeros(k + both[1].shape[1]),
                group.codes,
                group.count,
                bool(slices),
            )[: group.width, 1:]
            total = sums[:, :k] + sums[:, k:] if isinstance(terms, Double) else sums
            at = slice(1 + group.start, 1 + group.start + group.width)
            hi[at] = total.hi
            lo[at] = total.lo
        return Double(hi, lo), rss

    def sums_by_code(self, block: Block, shift: Floats, codes: Array, count: int, exactly: bool) -> Double:
        if count * (block.p + 1) >= 2**31:  # past which a pair of codes is no 32-bit code
            raise MemoryError(f"Sums for {count:,} labels and {block.p:,} columns would take over 17 GB.")
        uncoded = _uncoded(block)
        sums = np.zeros((count, 1 + len(shift)))
        numeric = self.dense.sums_by_code(numeric_part(block), shift[uncoded], codes, count, exactly)
        sums[:, _with_ones(uncoded)] = numeric.hi
        for group in block.X.groups:
            w = self._times(block.w, group)
            table = self._totals(block, w, codes * group.count + group.codes, count * group.count, exactly)
            sums[:, 1 + group.start : 1 + group.start + group.width] = table.reshape(count, -1)[
                :, : group.width
            ]
        sums[:, 1:] -= sums[:, :1] * _coded_shift(block, shift)
        return Double(sums, np.broadcast_to(0.0, sums.shape))

    # For each row

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        return _Lookup(self, block, shift, Double.of(coef)).predict(block)

    def residuals(self, block: Block, shift: Floats, coef: Floats, scale: Floats) -> Array:
        lookup = _Lookup(self, block, shift, Double.of(coef))
        r = self.dense.residuals(numeric_part(block), lookup.shift, lookup.coef.hi, scale)
        for effects in lookup.effects(block, -scale):
            r += effects
        return r

    def exact_residuals(self, block: Block, shift: Floats, coef: Double) -> Double:
        lookup = _Lookup(self, block, shift, coef, exactly=True)
        r = self.dense.exact_residuals(numeric_part(block), lookup.shift, lookup.coef)
        for group in block.X.groups:
            effects = Double(
                *(self.take(lookup.table(group, -part), group.codes) for part in (coef.hi, coef.lo))
            )
            r += effects if group.values is None else effects * group.values[:, None]
        return r

    def squared_norms(self, block: Block, shift: Floats, matrix: Floats) -> Array:
        lookup = _Lookup(self, block, shift, Double.of(matrix))
        rows = max(2 * self.tile_values // max(matrix.shape[1], 1), 64)
        return self._stacked([self.xp.sum(u * u, axis=1) for u in map(lookup.predict, block.split(rows))])

    # Gradient descent. On the host, a sparse row costs the same however many levels there are.

    def column_ranges(self, block: Block) -> ColumnRanges:
        if sparse := self._as_sparse(block):
            return sparse[0].column_ranges(sparse[1])
        return super().column_ranges(block)

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        if sparse := self._as_sparse(block):
            return sparse[0].column_sums(sparse[1], shift, scale, top)
        return super().column_sums(block, shift, scale, top)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        products, rss = self.residual_products(block, shift, Double.of(coef), 0)
        return products.hi[0], products.hi[1:], rss

    def batch_size(self, block: Block) -> int | None:
        return None  # a product with all the rows costs far less than steps on dummies

    def svrg_epoch(self, block: Block, plan: SvrgEpoch, weight: float) -> Floats:
        if sparse := self._as_sparse(block):
            return sparse[0].svrg_epoch(sparse[1], plan, weight)
        return super().svrg_epoch(block, plan, weight)

    def _as_sparse(self, block: Block) -> tuple[Backend, Block] | None:
        if stored_width(block.X) > _SPARSE_SHARE * block.p or self.device != "cpu":
            return None
        from .sparse import SparseBackend, compressed

        return SparseBackend(), replace(block, X=compressed(block.X))


class _Lookup:
    """Coefficients, as those of the numeric columns and a table for each group."""

    def __init__(
        self, backend: CodedBackend, block: Block, shift: Floats, coef: Double, exactly: bool = False
    ) -> None:
        self._backend = backend
        self._block = block
        self._whole = coef
        self.shift = shift[_uncoded(block)]
        coded = _coded_shift(block, shift)[: block.p]
        if exactly:
            level = coef[:1] - (coef[1:] * coded[:, None]).sum()
        else:
            level = Double.of(coef.hi[:1] - coded @ coef.hi[1:])
        self.coef = Double.joined(level, coef[1 + block.X.numeric_columns])

    def table(self, group: CodedColumns, coef: Floats) -> Array:
        """Return the rows of ``coef`` for each code of a group, on the device."""
        table = np.zeros((group.count, coef.shape[1]))
        table[: group.width] = coef[1 + group.start : 1 + group.start + group.width]
        return self._backend.from_host(table, self._block.y)

    @cached_property
    def _tables(self) -> list[Array]:
        return [self.table(group, self._whole.hi) for group in self._block.X.groups]

    def effects(self, block: Block, scale: Floats | None = None) -> Iterator[Array]:
        """Yield what each group adds to the rows of a block, perhaps times a scale for each column."""
        for group, table in zip(block.X.groups, self._tables, strict=True):
            scaled = table if scale is None else table * self._backend.from_host(scale, table)
            effects = self._backend.take(scaled, group.codes)
            yield effects if group.values is None else effects * group.values[:, None]

    def predict(self, block: Block) -> Array:
        fitted = self._backend.dense.predict(numeric_part(block), self.shift, self.coef.hi)
        for effects in self.effects(block):
            fitted += effects
        return fitted
