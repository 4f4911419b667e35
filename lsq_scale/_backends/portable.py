"""The backend interface, and its implementation for any library that follows the array API standard.

This code is the reference for every kernel, and serves small data.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.double import Double, exponent_of, two_sum
from .._types import Array, Floats, Ints
from . import descent, exact
from .block import Block
from .matrices import SelectedRows, SideBySide

MISSING = 1
INFINITE = 2
"""The faults of a row."""

_MAX_TABLE = 128  # codes, up to which it is quicker to look up a run than to divide


@dataclass(frozen=True)
class ColumnRanges:
    """The range of each column of ``[X y]`` in a block, as stored. NaN where the column holds one."""

    least: Floats
    most: Floats


@dataclass(frozen=True)
class WeightStats:
    least: float
    """NaN if a weight is."""
    most: float
    log_sum: float
    """Σ log w, where all weights are `usable`."""

    @property
    def usable(self) -> bool:
        """Whether every row is an observation, as far as its weight tells."""
        return self.least > 0 and self.most < np.inf


class Backend:
    """How to work on one block. A tuned backend overrides the operations that it can do faster.

    Every operation converts to float64, leaves the block unchanged, gives the same bits each time, and
    beyond its result needs a bounded amount of memory however many rows the block has. A result with an entry
    for each row stays on the block's device, and the others are NumPy arrays. A ``shift`` is a host vector
    with one entry for each column of ``[X y]`` as stored (see `Block.local`), and A is [1, X - shift].
    """

    device = "cpu"
    tile_values = 2**16
    """How many values to work on at once: a float64 copy of them should stay in the cache."""
    piece_values = 2**19
    """How many values may be copied at once, where a copy is needed."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    # Moving and cutting

    def to_host(self, array: Array) -> Any:
        return np.from_dlpack(array, device="cpu")

    def from_host(self, array: Array, like: Array) -> Array:
        """Put a small NumPy array on the device of ``like``."""
        return self.xp.asarray(array, device=like.device)

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        """Make new arrays go to an array's device, in a library that has a current one."""
        return nullcontext()

    def as_float64(self, array: Array) -> Array:
        """Return a dense float64 array, which may be the given one."""
        if isinstance(array, SelectedRows):
            array = self.take(array.array, array.rows)
        return self.xp.astype(array, self.xp.float64, copy=False)

    def resolution(self, array: Array) -> float:
        """Return the eps of an array's type, or 0 if it holds whole numbers."""
        floating = self.xp.isdtype(array.dtype, "real floating")
        return float(self.xp.finfo(array.dtype).eps) if floating else 0.0

    def take(self, array: Array, rows: Array) -> Array:
        """Copy some rows of an array. Their numbers are on its device."""
        return self.xp.take(array, rows, axis=0)

    def product(self, a: Array, b: Array) -> Array:
        """Multiply two dense matrices."""
        return a @ b

    def select(self, block: Block, rows: Array) -> Block:
        """Return some rows of a block of at most `span_rows`. Their numbers are on its device."""
        return replace(
            block,
            X=self.select_matrix(block.X, rows),
            y=self.take(block.y, rows),
            w=None if block.w is None else self.take(block.w, rows),
            keys={name: replace(key, codes=self.take(key.codes, rows)) for name, key in block.keys.items()},
            low=None if block.low is None else self.take(block.low, rows),
            kept=rows if block.kept is None else self.take(block.kept, rows),
        )

    def select_matrix(self, X: Array, rows: Array) -> Array:
        """Return some rows of X: a copy, or `SelectedRows` where kernels can read those."""
        if isinstance(X, SideBySide):
            return SideBySide(tuple(self.select_matrix(part, rows) for part in X.parts))
        if isinstance(X, SelectedRows):
            return SelectedRows(X.array, self.take(X.rows, rows))
        return self.take(X, rows)

    def span_rows(self, block: Block, vectors: int) -> int:
        """Return how many rows to take at once for `select`, or to hold so many numbers for each."""
        return self._piece_rows(block.p + block.k + vectors)

    def block_rows(self, like: Array, n: int, vectors: int) -> int:
        """Return the rows for a block of a device's array of n rows, with so many numbers made for each."""
        return max(4 * self.piece_values // vectors, 1)

    def pieces(self, block: Block) -> Iterator[Block]:
        """Cut a block into views that are small enough to copy."""
        return block.split(self._piece_rows(block.p + block.k))

    def _piece_rows(self, width: int) -> int:
        return max(self.piece_values // width, min(4 * width, 4096))

    def tiles(self, block: Block) -> Iterator[Block]:
        """Cut a block into views of the best size for a chain of array operations."""
        width = max(block.p + block.k, 1)
        return block.split(max(self.tile_values // width, min(4 * width, 1024)))

    def shifted(self, tile: Block, shift: Floats) -> tuple[Array, Array]:
        """Return new dense float64 arrays ``X - shift`` and ``y - shift``."""
        at = self.from_host(shift, tile.y)
        y = self.as_float64(tile.y)
        return self.as_float64(tile.X) - at[: tile.p], y - at[tile.p :] if tile.k else y

    def scaled(self, piece: Block, exponent: Ints) -> Block:
        """Return a copy with each column of ``[X y]`` multiplied by its power of two."""
        # In two steps, since the power itself may be out of range.
        a, b = (self.from_host(np.ldexp(1.0, e), piece.y) for e in (exponent // 2, exponent - exponent // 2))
        p = piece.p
        return replace(
            piece,
            X=self.as_float64(piece.X) * a[:p] * b[:p],
            y=self.as_float64(piece.y) * a[p:] * b[p:] if piece.k else piece.y,
            low=None if piece.low is None else piece.low * a[:p] * b[:p],
            origin=None if piece.origin is None else np.ldexp(piece.origin, exponent),
        )

    def _stacked(self, parts: list[Array]) -> Array:
        return parts[0] if len(parts) == 1 else self.xp.concat(parts)

    # Looking

    def sample(self, block: Block, rows: Ints) -> Floats:
        """Return a few rows of ``[X y]`` on the host."""
        listed = self.from_host(rows, block.y)
        parts = [self.as_float64(self.select_matrix(part, listed)) for part in (block.X, block.y)]
        return np.asarray(self.to_host(self.xp.concat(parts, axis=1)))

    def _values(self, tile: Block) -> Array:
        return self.xp.concat([self.as_float64(tile.X), self.as_float64(tile.y)], axis=1)

    def column_ranges(self, block: Block) -> ColumnRanges:
        least, most = [], []
        for values in map(self._values, self.tiles(block)):
            least.append(self.to_host(self.xp.min(values, axis=0)))
            most.append(self.to_host(self.xp.max(values, axis=0)))
        return ColumnRanges(np.min(least, axis=0), np.max(most, axis=0))

    def any_nonzero(self, block: Block, columns: Ints) -> bool:
        """Tell whether the given columns of ``[X y]`` hold anything but zeros."""
        found = self.column_ranges(block)
        return bool(found.least[columns].any() or found.most[columns].any())

    def row_faults(self, block: Block) -> Array:
        """Return, as int8, `INFINITE` for a row of ``[X y]`` with infinity, `MISSING` with NaN, or else 0."""
        xp, faults = self.xp, []
        for values in map(self._values, self.tiles(block)):
            fault = xp.astype(~xp.all(xp.isfinite(values), axis=1), xp.int8)
            faults.append(fault + xp.astype(xp.any(xp.isinf(values), axis=1), xp.int8))
        return self._stacked(faults)

    def weight_stats(self, w: Array) -> WeightStats:
        xp, found = self.xp, []
        for start in range(0, w.shape[0], self.piece_values):
            part = self.as_float64(w[start : min(start + self.piece_values, w.shape[0])])
            found.append([float(xp.min(part)), float(xp.max(part)), float(xp.sum(xp.log(part)))])
        least, most, logs = np.transpose(found)
        return WeightStats(float(least.min()), float(most.max()), float(logs.sum()))

    # Reducing

    def design(self, tile: Block, shift: Floats) -> Array:
        """Return Z = √w·[1, X - shift, y - shift]."""
        xp = self.xp
        ones = xp.ones((tile.n, 1), dtype=xp.float64, device=tile.y.device)
        Z = xp.concat([ones, *self.shifted(tile, shift)], axis=1)
        return Z if tile.w is None else Z * xp.sqrt(self.as_float64(tile.w))[:, None]

    def gram(self, block: Block, shift: Floats) -> Floats:
        """Return the whole symmetric matrix ZᵀZ for Z = √w·[1, X - shift, y - shift].

        The block may be unscreened: a value that is not finite must then show in the diagonal,
        even in a row of weight zero.
        """
        total = 0.0
        for tile in self.tiles(block):
            Z = self.design(tile, shift)
            total = total + Z.T @ Z
        return np.array(self.to_host(total))

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        """Return the R of a QR factorisation of Z, as in `gram`; it has fewer rows if Z has.

        Its backward error in each column is a few eps of that column's norm, whatever the rank and the
        scale of the columns. A column of zeros stays one, and a value that is not finite shows in R.
        """
        qr, factors = self.xp.linalg.qr, []
        for tile in self.tiles(block):
            factors.append(qr(self.design(tile, shift)).R)
            if len(factors) == 16:
                factors = [qr(self.xp.concat(factors)).R]
        return np.array(self.to_host(qr(self.xp.concat(factors)).R))

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        """Return AᵀWr of shape (1 + p, k), and Σw·r² of shape (k,), for r = (y - shift) - A·coef.

        The subtractions, r and the products carry at least 53 + 26·slices bits, for ``slices`` of 0, 1 or 2.
        """
        if slices:
            return exact.residual_products(self, block, shift, coef, slices)
        xp, b = self.xp, self.from_host(coef.hi, block.y)
        total = cross = rss = 0.0
        for tile in self.tiles(block):
            X, y = self.shifted(tile, shift)
            r = y - b[0, :] - X @ b[1:, :]
            wr = r if tile.w is None else r * self.as_float64(tile.w)[:, None]
            total = total + xp.sum(wr, axis=0)
            rss = rss + xp.sum(wr * r, axis=0)
            cross = cross + self.product(X.T, wr)
        return Double.of(np.vstack([self.to_host(total), self.to_host(cross)])), np.array(self.to_host(rss))

    # By code. Codes are 32-bit integers from 0 to below ``count``, on the block's device.

    def count_codes(self, codes: Array, count: int) -> Ints:
        """Return the rows that have each code."""
        return np.bincount(self.to_host(codes), minlength=count)

    def rows_by_code(self, codes: Array, count: int) -> tuple[Array, Ints]:
        """Return the row numbers, sorted by code and otherwise in order; and where each code's rows end."""
        return self.xp.argsort(codes, stable=True), np.cumsum(self.count_codes(codes, count))

    def dealt(self, like: Array, first: int, end: int, count: int, seed: int) -> Array:
        """Deal each run of ``count`` rows to as many codes, from a random first one. Return some rows' codes.

        Run i begins with output i of the SplitMix64 generator, so a row's position alone gives its code.
        """
        xp = self.xp
        runs = xp.arange(first // count, (end - 1) // count + 1, dtype=xp.uint64, device=like.device)
        z = runs * 0x9E3779B97F4A7C15 + seed
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        z ^= z >> 31
        starts = xp.astype(z - z // count * count, xp.int32)
        turns = np.arange(count, dtype=np.int32)
        if count <= _MAX_TABLE:
            codes = self.take(self.from_host((turns[:, None] + turns) % count, like), starts)
        else:
            codes = (starts[:, None] + self.from_host(turns, like)) % count
        return xp.reshape(codes, (-1,))[first % count : first % count + end - first]

    def sums_by_code(self, block: Block, shift: Floats, codes: Array, count: int, exactly: bool) -> Double:
        """Return Σ w·[1, X - shift, y - shift] over the rows of each code. Here w may have any sign.

        ``exactly``, only the terms are rounded. Otherwise the sums may be too, and have no second part.
        """
        total = Double.of(np.zeros((count, 1 + block.p + block.k)))
        start = 0
        for piece in block.split(self._piece_rows(1 + block.p + block.k)):
            terms = np.asarray(self.to_host(self.design(replace(piece, w=None), shift)))
            if piece.w is not None:
                terms = terms * self.to_host(self.as_float64(piece.w))[:, None]
            total += _sums_by_code(terms, self.to_host(codes[start : start + piece.n]), count, exactly)
            start += piece.n
        return total

    # For each row

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        """Return A·coef. The block has no target."""
        xp, b = self.xp, self.from_host(coef, block.y)
        out = xp.empty((block.n, coef.shape[1]), dtype=xp.float64, device=block.y.device)
        start = 0
        for tile in self.tiles(block):
            out[start : start + tile.n, :] = self.shifted(tile, shift)[0] @ b[1:, :] + b[0, :]
            start += tile.n
        return out

    def residuals(self, block: Block, shift: Floats, coef: Floats, scale: Floats) -> Array:
        """Return ((y - shift) - A·coef)·scale, with a scale for each target."""
        fitted = self.predict(block.with_targets(), shift[: block.p], coef)
        y = self.as_float64(block.y) - self.from_host(shift[block.p :], block.y)
        return (y - fitted) * self.from_host(scale, block.y)

    def exact_residuals(self, block: Block, shift: Floats, coef: Double) -> Double:
        """Return (y - shift) - A·coef from double-double arithmetic."""
        p, at = block.p, self.from_host(shift, block.y)
        b = Double(self.from_host(coef.hi, block.y), self.from_host(coef.lo, block.y))
        parts = []
        for tile in self.tiles(block):
            X = self.as_float64(tile.X)
            r = two_sum(self.as_float64(tile.y), -at[p:]) - b[0, :]
            for j in range(p):
                r = r - two_sum(X[:, j : j + 1], -at[j]) * b[1 + j, :]
            parts.append(r)
        return Double(self._stacked([r.hi for r in parts]), self._stacked([r.lo for r in parts]))

    def squared_norms(self, block: Block, shift: Floats, matrix: Floats) -> Array:
        """Return ‖a·matrix‖² for each row a of A, as for leverages. The block has no target."""
        L, parts = self.from_host(matrix, block.y), []
        for tile in self.tiles(block):
            u = self.shifted(tile, shift)[0] @ L[1:, :] + L[0, :]
            parts.append(self.xp.sum(u * u, axis=1))
        return self._stacked(parts)

    # Descending. These need no p × p matrix, and keep a sparse X sparse if ``shift`` is mostly zero.

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        """Return Σv, Σv·z and Σv·z² for each column of z = ([X y] - shift)·scale, with v = w / top."""
        return descent.column_sums(self, block, shift, scale, top)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        """Return Σw·r, (X - shift)ᵀWr and Σw·r², as `residual_products` does, in plain float64."""
        return descent.residual_sums(self, block, shift, coef)

    def batch_size(self, block: Block) -> int | None:
        """Return the rows in a batch that suit this device, or None where batches would not pay."""
        return descent.batch_size(block, self.tile_values // 4)

    def svrg_epoch(self, block: Block, plan: descent.SvrgEpoch, weight: float) -> Floats:
        """Take mini-batch steps on a block of the given total weight, and return where they lead."""
        return descent.svrg_epoch(self, block, plan, weight)


def _sums_by_code(terms: Floats, codes: Ints, count: int, exactly: bool) -> Double:
    def added(values: Floats) -> Floats:
        return np.column_stack([np.bincount(codes, column, count) for column in values.T])

    if not exactly:
        return Double.of(added(terms))
    # Rounded to a grid that leaves room for every carry, the terms add up exactly (Rump's extraction).
    total = Double.of(np.zeros((count, terms.shape[1])))
    for _ in range(2):
        exponent = exponent_of(np.abs(terms).max(axis=0)) + len(terms).bit_length() + 1
        grid = np.ldexp(1.0, np.minimum(exponent, 1023))
        top = (terms + grid) - grid
        terms = terms - top
        total += added(top)
    return total + added(terms)
