"""The backend for large NumPy data. BLAS keeps the work that it does faster, as on many columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._numerics.double import Double, two_sum
from ..._numerics.lapack import triangular
from ..._numerics.norms import norms
from ..._types import EPS, Array, Codes, Floats, Ints
from ..block import Block, Key
from ..descent import TINY, SvrgEpoch
from ..matrices import SelectedRows
from ..numpy import NumpyBackend
from ..primitives import ColumnRanges, WeightStats
from .calling import (
    Tiles,
    aligned_zeros,
    columns_and_weights,
    columns_of,
    doubles,
    pointers_to,
    rounded_up,
    run,
)
from .cpu import BAND, host
from .images import rounded_images

if TYPE_CHECKING:
    from .grams import CompiledGrams

_MAX_NARROW = 48  # columns, up to which a short tile fits the L1 cache
_MAX_PATCHED = 304  # columns; past that a tile leaves the L2 cache, and BLAS's blocking wins
_MAX_IMAGES = 512  # columns; past that the directions leave the L2 cache
_MAX_TILED = 8192  # columns; past that even the shortest tile is large
_LONG_ROW = 256  # columns, from which a pass is faster along the rows than by tiles
_MAX_TARGETS = 8  # each takes a sweep of the tile, where BLAS takes them together

_IN_L1 = 2**12
"""Values in a tile for a kernel that sweeps it many times."""

_SAFE = 1e100  # the squares of a column with a norm between this and its inverse are in range
_QR_CHAIN = 32  # tiles that are folded into one factor; its rounding errors grow with their root
_QR_FACTORS = 2**19  # values in the factors of one call
_SPAN_VALUES = 2**19


class CompiledBackend(NumpyBackend):
    def select_matrix(self, X: Array, rows: Array) -> Array:
        if isinstance(X, np.ndarray):
            return SelectedRows(X, rows)
        return super().select_matrix(X, rows)

    def span_rows(self, block: Block, vectors: int) -> int:
        if block.p > _MAX_PATCHED:
            return super().span_rows(block, vectors)
        return max(_SPAN_VALUES // (block.k + vectors), 1024)

    # Scans

    def column_ranges(self, block: Block) -> ColumnRanges:
        if _has_long_rows(block):
            parts = (block.X, block.y)
            least = np.concatenate([part.min(axis=0) for part in parts])
            return ColumnRanges(least, np.concatenate([part.max(axis=0) for part in parts]))
        if block.p + block.k > _MAX_TILED:
            return super().column_ranges(block)
        found = np.empty((block.p + block.k, 3, host().lanes))
        found[:] = [[np.inf], [-np.inf], [0.0]]
        run("scans", "column_ranges", Tiles(columns_of(block)), found)
        found[np.isnan(found[:, 2]).any(axis=1)] = np.nan
        return ColumnRanges(found[:, 0].min(axis=1), found[:, 1].max(axis=1))

    def any_nonzero(self, block: Block, columns: Ints) -> bool:
        if len(columns) > 4 or not isinstance(block.X, np.ndarray):
            return super().any_nonzero(block, columns)
        return any((block.X[:, j] if j < block.p else block.y[:, j - block.p]).any() for j in columns)

    def row_faults(self, block: Block) -> Array:
        if block.p + block.k > _MAX_TILED:
            return super().row_faults(block)
        tiles = Tiles(columns_of(block))
        faults = np.empty(block.n, dtype=np.int8)
        run("scans", "row_faults", tiles, tiles.columns(1), faults)
        return faults

    def weight_stats(self, w: Array) -> WeightStats:
        found = np.empty((5, host().lanes))
        found[:] = [[np.inf], [-np.inf], [0.0], [1.0], [0.0]]
        run("scans", "weight_stats", Tiles([w[:, None]]), found)
        least, most, sums, mantissas, exponents = found
        if 0 < least.min() < np.finfo(np.float64).tiny or np.isnan(sums).any():
            return super().weight_stats(w)
        logs = np.log(mantissas).sum() + exponents.sum() * np.log(2)
        return WeightStats(least=float(least.min()), most=float(most.max()), log_sum=float(logs))

    # Reducing

    def gram(self, block: Block, shift: Floats) -> Floats:
        width = 1 + block.p + block.k
        if width > _MAX_PATCHED:
            return super().gram(block, shift)
        size = rounded_up(width, BAND)
        recent, high, low = aligned_zeros(3 * size * size).reshape(3, size, size)
        tiles = Tiles(columns_of(block), shift, block.w, short=width <= _MAX_NARROW)
        run("gram", "gram", tiles, recent, high, low, _plan(size * size // 8))
        upper = (high + low)[size - width :, size - width :]
        total: Floats = upper + upper.T
        np.fill_diagonal(total, upper.diagonal())
        return total

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        width = 1 + block.p + block.k
        if width > _MAX_PATCHED or block.n < width:
            return super().r_factor(block, shift)
        size = rounded_up(width, BAND)
        lead = size - width
        skipped = np.zeros(size)
        R = np.zeros((0, width))
        for span in block.split(max(_QR_FACTORS // size**2, 8) * _QR_CHAIN * 128):
            tiles = Tiles(columns_of(span), shift, span.w)
            factors = np.zeros((-(-span.n // (_QR_CHAIN * tiles.height)), size, size))
            work = np.zeros(BAND * (2 * BAND + size))
            run("qr", "r_factors", tiles, _QR_CHAIN, factors, skipped, work, _plan(size * size // 8))
            triangles = factors[:, lead:, lead:]
            R = triangular(R, *triangles) if len(R) or len(triangles) > 1 else triangles[0]
        lengths = norms(R, 0)
        in_range = (lengths < _SAFE) & ((lengths > 1 / _SAFE) | (lengths == 0))
        if (in_range & (skipped[lead:] <= EPS * EPS * lengths)).all():
            return R
        return super().r_factor(block, shift)

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        p = block.p
        k = block.k
        if p > _MAX_TILED or k > _MAX_TARGETS:
            return super().residual_products(block, shift, coef, slices)
        if slices == 0:
            tiles = Tiles(columns_and_weights(block), shift)
            products = np.zeros((k, rounded_up(1 + p, BAND)))
            rss = np.zeros(k)
            b = doubles(coef.hi.T)
            run(
                "residuals",
                "residual_products",
                tiles,
                p,
                k,
                b,
                tiles.columns(1),
                products,
                products.shape[1],
                rss,
            )
            return Double.of(products[:, : 1 + p].T), rss
        sums = np.zeros((k, p + 2, 2, host().lanes))
        _run_exactly(
            "exact_products", Tiles(columns_and_weights(block), values=_IN_L1), block, shift, coef, sums
        )
        total = Double(*sums.transpose(2, 3, 1, 0)).sum()
        return total[:-1], total.hi[-1]

    def images(
        self, block: Block, shift: Floats, coef: Double, slices: int, rounded: bool
    ) -> tuple[Double, Floats]:
        if rounded and 0 < block.p <= _MAX_IMAGES:
            return rounded_images(block, shift, coef)
        return super().images(block, shift, coef, slices, rounded)

    # By code

    def rows_by_code(self, codes: Array, count: int) -> tuple[Array, Ints]:
        ends = np.zeros(count, dtype=np.int64)
        rows = np.empty(len(codes), dtype=np.int32)
        run("by_code", "rows_by_code", np.ascontiguousarray(codes, np.int32), len(codes), count, ends, rows)
        return rows, ends

    def sums_by_code(self, block: Block, shift: Floats, codes: Array, count: int, exactly: bool) -> Double:
        if block.p + block.k > _MAX_TILED:
            return super().sums_by_code(block, shift, codes, count, exactly)
        tiles = Tiles(columns_of(block), shift, block.w, "plain", _IN_L1)
        width = rounded_up(tiles.width, host().lanes) if tiles.width > 1 else 1
        high = aligned_zeros(count * width)
        low = aligned_zeros(count * width if exactly else 0)
        listed = np.ascontiguousarray(codes, np.int32)
        run("by_code", "sums_by_code", tiles, listed, count, width, exactly, high, low)
        sums = high.reshape(count, width)[:, : tiles.width]
        if exactly:
            return two_sum(sums, low.reshape(count, width)[:, : tiles.width])
        return Double(sums, np.broadcast_to(0.0, sums.shape))

    def gram_arithmetic(self) -> CompiledGrams:
        from .grams import CompiledGrams

        return CompiledGrams(self)

    def sums_by_keys(self, block: Block, shift: Floats, keys: Sequence[Key]) -> list[Floats]:
        if block.p + block.k > _MAX_TILED:
            return super().sums_by_keys(block, shift, keys)
        tiles = Tiles(columns_of(block), shift, block.w, "plain", _IN_L1)
        width = rounded_up(tiles.width, host().lanes)
        bounds = np.cumsum([0, *(len(key.levels) for key in keys)])
        table = aligned_zeros(bounds[-1] * width).reshape(-1, width)
        codes = [np.ascontiguousarray(key.codes, np.int32) for key in keys]
        spare = tiles.columns(host().lanes)
        run("by_code", "sums_by_keys", tiles, pointers_to(codes), bounds, len(keys), width, spare, table)
        return np.split(table[:, : tiles.width], bounds[1:-1])

    def add_rows(self, table: Floats, codes: Codes, rows: Floats, move: Floats) -> None:
        rows = rows if rows.strides[1] == rows.itemsize else doubles(rows)
        listed = np.ascontiguousarray(codes, np.int32)
        stride = rows.strides[0] // rows.itemsize
        run("by_code", "add_rows", rows, stride, listed, len(rows), len(move), doubles(move), table)

    # For each row

    def less_effects(self, block: Block, shift: Floats, table: Floats, keys: Sequence[Key]) -> Array:
        if block.p + block.k > _MAX_TILED:
            return super().less_effects(block, shift, table, keys)
        out = np.empty((block.p + block.k, block.n))
        tiles = Tiles(columns_of(block), shift, values=_IN_L1 // 2)
        arrays = [np.ascontiguousarray(each, np.int32) for key in keys for each in (key.codes, key.levels)]
        places = np.empty(len(keys) * tiles.height, dtype=np.int32)
        run("by_code", "less_effects", tiles, pointers_to(arrays), len(keys), doubles(table), places, out)
        return out.T

    def newton_columns(self, x: Array, nodes: Double, scales: Floats, exactly: bool) -> Array:
        n = len(x)
        padded = np.append(x, np.zeros(-n % host().lanes))
        out = np.empty((1 + exactly, len(scales), len(padded)))
        steps = (len(scales), doubles([nodes.hi, nodes.lo]), doubles(scales))
        run("newton", "newton_columns", padded, len(padded), *steps, exactly, out)
        return out[..., :n]

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        if block.p > _MAX_TILED or coef.shape[1] > _MAX_TARGETS:
            return super().predict(block, shift, coef)
        return _combinations(block, shift, coef, np.ones(coef.shape[1]))

    def residuals(self, block: Block, shift: Floats, coef: Floats, scale: Floats) -> Array:
        if block.p > _MAX_TILED or block.k > _MAX_TARGETS:
            return super().residuals(block, shift, coef, scale)
        return _combinations(block, shift, np.vstack([-coef, np.eye(block.k)]), scale)

    def exact_residuals(self, block: Block, shift: Floats, coef: Double) -> Double:
        out = np.empty((2, block.k, block.n))
        _run_exactly("exact_residuals", Tiles(columns_of(block), values=_IN_L1), block, shift, coef, out)
        return Double(out[0].T, out[1].T)

    def squared_norms(self, block: Block, shift: Floats, matrix: Floats) -> Array:
        if block.p > _MAX_PATCHED:
            return super().squared_norms(block, shift, matrix)
        # The inverse of a triangular factor is triangular, and its zeros are half of the work.
        padded = np.zeros((len(matrix), rounded_up(matrix.shape[1], 6)))
        padded[:, : matrix.shape[1]] = matrix
        depths = np.maximum.accumulate(((padded != 0) * np.arange(1, 1 + len(padded))[:, None]).max(axis=0))
        tiles = Tiles(columns_of(block), shift)
        out = np.empty(block.n)
        run(
            "residuals",
            "squared_norms",
            tiles,
            padded,
            matrix.shape[1],
            padded.shape[1],
            depths,
            tiles.columns(1),
            out,
        )
        return out

    # Gradient descent

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        if block.p + block.k > _MAX_TILED:
            return super().column_sums(block, shift, scale, top)
        sums, squares = np.zeros((2, 1 + len(scale)))
        tiles = Tiles(columns_and_weights(block), shift)
        run("scans", "column_sums", tiles, len(sums), np.append(1.0, scale), float(top), sums, squares)
        return float(sums[0]), sums[1:], squares[1:]

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        if not _has_long_rows(block) or block.k > _MAX_TARGETS:
            return super().residual_sums(block, shift, coef)
        p = block.p
        n = block.n - block.n % BAND
        w = np.ones(block.n) if block.w is None else doubles(block.w)
        r = doubles((self.as_float64(block.y) - shift[p:] - coef[0]).T)
        products = np.zeros((block.k, p))
        down = block.X.strides[0] // 8
        for b, residuals, out in zip(doubles(coef[1:].T), r, products, strict=True):
            run("long_rows", "residual_sums", block.X, n, p, down, doubles(shift), b, w, residuals, out)
        if n < block.n:
            rest = block.X[n:] - shift[:p]
            r[:, n:] -= (rest @ coef[1:]).T
            products += (r[:, n:] * w[n:]) @ rest
        weighted = r * w
        return weighted.sum(axis=1), products.T, (weighted * r).sum(axis=1)

    def svrg_epoch(self, block: Block, plan: SvrgEpoch, weight: float) -> Floats:
        p, k = plan.gradient.shape
        if p > _MAX_TILED or block.n >= 2**31:
            return super().svrg_epoch(block, plan, weight)
        order = plan.steps.order(block.n).astype(np.int64)
        batches = len(order)
        rows = np.empty(block.n, dtype=np.int32)
        ends = np.empty(batches, dtype=np.int64)
        run("descent", "batch_rows", order, batches, block.n, rows, ends)
        parts = [
            self.select_matrix(part, rows) for part in columns_and_weights(replace(block, y=block.y[:, :0]))
        ]
        tiles = Tiles(parts, plan.centre, values=_IN_L1)

        length = rounded_up(p, 8)
        inverse, keep = np.zeros((2, length))
        push, d, slopes, v, sum_of_d = np.zeros((5, k, length))
        rate = float(plan.steps.rate)
        inverse[:p] = plan.inverse
        keep[:p] = 1 - rate * plan.penalty
        push[:, :p] = rate * plan.gradient.T
        constants = (p, k, length, inverse, keep, push, batches / weight, rate, plan.steps.guarded, TINY)
        run(
            "descent",
            "svrg_epoch",
            tiles,
            (*constants, d, slopes, v, sum_of_d),
            ends,
            batches,
            tiles.columns(1),
        )
        return np.asarray(sum_of_d[:, :p].T / (batches - batches // 2))


def _has_long_rows(block: Block) -> bool:
    X = block.X
    if block.p < _LONG_ROW or not isinstance(X, np.ndarray):
        return False
    return bool(X.dtype == np.float64 and X.strides[1] == 8 and X.strides[0] % 8 == 0)


def _plan(sweeps: int) -> Ints:
    """Return room for `kernels.tiles.plan_fetches`."""
    return np.zeros(4 * sweeps + 4, dtype=np.int64)


def _combinations(block: Block, shift: Floats, coef: Floats, scale: Floats) -> Floats:
    """Return ([1, X - shift, y - shift]·coef)·scale."""
    tiles = Tiles(columns_of(block), shift, reader="add_combination")
    out = np.empty((block.n, len(scale)))
    run(
        "residuals", "combinations", tiles, len(scale), doubles(coef.T), doubles(scale), tiles.columns(1), out
    )
    return out


def _run_exactly(kernel: str, tiles: Tiles, block: Block, shift: Floats, coef: Double, out: Floats) -> None:
    pairs = doubles(np.stack([coef.hi.T, coef.lo.T], axis=2))
    work = (tiles.columns(tiles.width), tiles.columns(2), _plan(tiles.width))
    run("exact", kernel, tiles, block.p, block.k, doubles(shift), pairs, *work, out)
