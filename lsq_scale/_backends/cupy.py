"""The tuned backend for CuPy arrays. Each operation runs on the array's own GPU, in the current stream."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from .._numerics.double import Double
from .._types import Array, Floats, Ints
from .block import Block
from .cuda import gram, plans, qr
from .cuda.device import added, beside, floats_up, is_by_column, layout_of, parameters, run, strided
from .portable import Backend, ColumnRanges, WeightStats


class CupyBackend(Backend):
    device = "cuda"
    # Large enough to hide the cost of a launch; a dozen tiles, or six pieces, stay under 256 MB.
    tile_values = 2**21
    piece_values = 2**22

    def __init__(self) -> None:
        super().__init__(array_api_compat.cupy)  # CuPy itself lacks vecdot, device= and named results

    # Moving and cutting

    def to_host(self, array: Array) -> Any:
        with beside(array):
            return array.get(order="A")

    def from_host(self, array: Array, like: Array) -> Array:
        with beside(like):
            return cupy.asarray(array)

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        return beside(array)

    def as_float64(self, array: Array) -> Array:
        if array.dtype == np.float64:
            return array
        with beside(array) as card:
            if array.dtype != np.float32 or array.ndim not in (1, 2):
                return array.astype(np.float64)
            # CuPy's own conversion would turn subnormal values into zero.
            matrix = array[:, None] if array.ndim == 1 else array
            out = cupy.empty(matrix.shape, order="F" if is_by_column(matrix) else "C")
            _widen(card, matrix, None, out)
            return out[:, 0] if array.ndim == 1 else out

    def take(self, array: Array, rows: Ints) -> Array:
        with beside(array):
            return array[cupy.asarray(rows)]

    # Looking

    def sample(self, block: Block, rows: Ints) -> Floats:
        with beside(block.X) as card:
            listed = cupy.asarray(np.ascontiguousarray(rows, dtype=np.int64))
            out = cupy.empty((len(rows), block.p + block.k))
            _widen(card, block.X, listed, out[:, : block.p])
            _widen(card, block.y, listed, out[:, block.p :])
            return np.asarray(out.get())

    def column_ranges(self, block: Block) -> ColumnRanges:
        least, most = np.hstack([_ranges(block.X), _ranges(block.y)])
        return ColumnRanges(least, most)

    def any_nonzero(self, block: Block, columns: Ints) -> bool:
        for array, some in ((block.X, columns), (block.y, columns - block.p)):
            some = some[(some >= 0) & (some < array.shape[1])]
            if len(some) and _ranges(array[:, some.min() : some.max() + 1])[:, some - some.min()].any():
                return True
        return False

    def weight_stats(self, w: Array) -> WeightStats:
        least, most = _ranges(w[:, None])[:, 0]
        with beside(w) as card:
            launch = plans.weigh(card, w.dtype, len(w))
            parts = cupy.empty((launch.parts, 4))
            run(launch, *strided(w), len(w), parts)
            return WeightStats(float(least), float(most), float(parts.get()[:, 1].sum()))

    # Reducing

    def gram(self, block: Block, shift: Floats) -> Floats:
        with beside(block.X) as card:
            return gram.gram(card, block, floats_up(shift))

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        with beside(block.X) as card:
            return qr.r_factor(card, block, floats_up(shift))

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        p, k = block.p, block.k
        with beside(block.X) as card:
            if p > plans.RESIDUALS:
                return super().residual_products(block, shift, coef, slices)
            # Double-double costs about as much as the read, so it serves for any number of slices.
            totals = np.empty((2, k, p + 2))
            for first in range(0, k, plans.TARGETS):
                some = slice(first, first + plans.TARGETS)
                part = replace(block, y=block.y[:, some])
                total = _residuals(card, part, np.r_[shift[:p], shift[p:][some]], coef[:, some])
                totals[:, some] = total.hi, total.lo
        hi, lo = totals.transpose(0, 2, 1)
        return Double(hi[:-1], lo[:-1]), hi[-1]

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        targets = coef.shape[1]
        with beside(block.X) as card:
            if targets > plans.PREDICTED:
                return super().predict(block, shift, coef)
            out = cupy.empty((block.n, targets))
            if out.size:
                launch, lanes = plans.predict(card, layout_of(block), block.n, targets)
                run(launch, *parameters(block, floats_up(shift)), floats_up(coef), np.int32(lanes), out)
            return out


def _widen(card: plans.Card, matrix: Array, rows: Array | None, out: Array) -> None:
    """Fill ``out`` with the given rows of a matrix, or all of them."""
    if out.size:
        n, p = out.shape
        listed = (cupy.empty(0, np.int64), np.int32(0)) if rows is None else (rows, np.int32(1))
        launch = plans.widen(card, matrix.dtype, out.size)
        run(launch, *strided(matrix), n, np.int32(p), *listed, *strided(out))


def _ranges(matrix: Array) -> Floats:
    """Return the least and the greatest value of each column, as two rows."""
    n, p = matrix.shape
    if p == 0:
        return np.empty((2, 0))
    with beside(matrix) as card:
        launch, width = plans.ranges(card, matrix.dtype, n, p, is_by_column(matrix))
        parts = cupy.empty((launch.parts, 2, p))
        run(launch, *strided(matrix), n, np.int32(p), np.int32(width), parts)
        found = parts.get()
    return np.stack([found[:, 0].min(axis=0), found[:, 1].max(axis=0)])


def _residuals(card: plans.Card, block: Block, shift: Floats, coef: Double) -> Double:
    """Return a row for each target: AᵀWr, then Σw·r²."""
    at, b = floats_up(shift), floats_up(np.stack([coef.hi.T, coef.lo.T], axis=2))
    total = Double.of(np.zeros((block.k, block.p + 2)))
    for span in block.split(plans.rows_at_once(card, 32 * (block.p + 2) * block.k)):
        launch = plans.residuals(card, layout_of(span), span.n)
        parts = cupy.empty((launch.parts, block.k * (block.p + 2)))
        run(launch, *parameters(span, at), b, parts)
        total += Double(*added(parts).reshape(2, block.k, -1))
    return total
