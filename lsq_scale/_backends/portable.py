"""The backend interface, and its implementation for any library that follows the array API standard.

This code is the reference for every kernel, and serves small data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._numerics.double import Double, exponent_of, two_sum
from .._types import Array, Codes, Floats, Ints
from . import descent, exact, many_targets, newton
from .block import Block, Key
from .primitives import Primitives

if TYPE_CHECKING:
    from .grams.portable import GramArithmetic

_MAX_TABLE = 128  # codes, up to which it is quicker to look up a run than to divide
_FEW_DIRECTIONS = 8  # the kernels take so many targets in one sweep
_WIDE = 100  # columns, from which a CPU is quicker with many directions at once, by BLAS on exact slices
_MANY_DIRECTIONS = 128


class Backend(Primitives):
    """How to work on one block. A tuned backend overrides the operations that it can do faster.

    Every operation converts to float64, leaves the block unchanged, gives the same bits each time, and
    beyond its result needs a bounded amount of memory however many rows the block has. A result with an entry
    for each row stays on the block's device, and the others are NumPy arrays. A ``shift`` is a host vector
    with one entry for each column of ``[X y]`` as stored (see `Block.local`), and A is [1, X - shift].
    """

    # Reducing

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
        qr = self.xp.linalg.qr
        factors = []
        for tile in self.tiles(block):
            factors.append(qr(self.design(tile, shift)).R)
            if len(factors) == 16:
                factors = [qr(self.xp.concat(factors)).R]
        return np.array(self.to_host(qr(self.xp.concat(factors)).R))

    def r_of_qr(self, X: Array) -> Array:
        """Return the very R that the library's ``qr`` gives beside Q, on the device."""
        return self.xp.linalg.qr(X).R

    def target_products(self, block: Block, shift: Floats) -> tuple[Floats, Floats]:
        """Return the targets' part of `gram`: AᵀW(y - shift) of shape (1 + p, k), and Σw·(y - shift)²."""
        return many_targets.products(self, block, shift)

    def projections(self, block: Block, shift: Floats) -> Floats:
        """Return the first 1 + p rows of `r_factor`, and then one with the norms of the others."""
        return many_targets.projections(self, block, shift)

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        """Return AᵀWr of shape (1 + p, k), and Σw·r² of shape (k,), for r = (y - shift) - A·coef.

        The subtractions, r and the products carry at least 53 + 26·slices bits, for ``slices`` of 0, 1 or 2.
        """
        if slices:
            return exact.residual_products(self, block, shift, coef, slices)
        xp = self.xp
        b = self.from_host(coef.hi, block.y)
        total = cross = rss = 0.0
        for tile in self.tiles(block):
            X, y = self.shifted(tile, shift)
            r = y - b[0, :] - X @ b[1:, :]
            wr = r if tile.w is None else r * self.as_float64(tile.w)[:, None]
            total = total + xp.sum(wr, axis=0)
            rss = rss + xp.sum(wr * r, axis=0)
            cross = cross + self.product(X.T, wr)
        return Double.of(np.vstack([self.to_host(total), self.to_host(cross)])), np.array(self.to_host(rss))

    def images(
        self, block: Block, shift: Floats, coef: Double, slices: int, rounded: bool
    ) -> tuple[Double, Floats]:
        """Return P = AᵀWU for U = A·coef, as precise as `residual_products`. The block has no target.

        If it may be ``rounded``, only U must be so precise. The second result is UᵀWU - coefᵀP, where coef
        has magnified that rounding.
        """
        count = coef.hi.shape[1]
        step = _MANY_DIRECTIONS if block.p >= _WIDE and self.device == "cpu" else _FEW_DIRECTIONS
        columns = []
        for first in range(0, count, step):
            some = -coef[:, first : first + step]
            zeros = self.with_zeros(block, some.hi.shape[1])
            columns.append(self.residual_products(zeros, np.pad(shift, (0, zeros.k)), some, slices)[0].T)
        return Double.joined(*columns).T, np.zeros((count, count))

    def with_zeros(self, block: Block, count: int) -> Block:
        """Return a block with so many targets of zeros, whose residuals are -A·coef. They take no memory."""
        zeros = self.xp.broadcast_to(self.from_host(np.zeros(count), block.y), (block.n, count))
        return block.with_targets(zeros, block.w)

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
            total += added_by_code(terms, self.to_host(codes[start : start + piece.n]), count, exactly)
            start += piece.n
        return total

    def gram_arithmetic(self) -> GramArithmetic:
        """Return the operations on many small Gram matrices, as of groups and windows."""
        from .grams.portable import GramArithmetic

        return GramArithmetic(self)

    def sums_by_keys(self, block: Block, shift: Floats, keys: Sequence[Key]) -> list[Floats]:
        """Return the rounded `sums_by_code` of each key."""
        return [self.sums_by_code(block, shift, key.codes, len(key.levels), False).hi for key in keys]

    def add_rows(self, table: Floats, codes: Codes, rows: Floats, move: Floats) -> None:
        """On the host, add row + row[0]·move to a C-ordered table's row that its code names, unless -1."""
        named = codes >= 0
        if not named.all():
            codes = codes[named]
            rows = rows[named]
        # NumPy is quick at this for vectors alone.
        places = codes.astype(np.intp)[:, None] * len(move) + np.arange(len(move))
        np.add.at(table.reshape(-1), places.ravel(), (rows + rows[:, :1] * move).ravel())

    # For each row

    def less_effects(self, block: Block, shift: Floats, table: Floats, keys: Sequence[Key]) -> Array:
        """Return ``[X y] - shift``, less a row of a table for each key. Its levels are the rows' numbers."""
        columns = self.xp.concat(self.shifted(block, shift), axis=1)
        for key in keys:
            columns -= self.take(self.from_host(table.take(key.levels, axis=0), block.y), key.codes)
        return columns

    def newton_columns(self, x: Array, nodes: Double, scales: Floats, exactly: bool) -> Array:
        """Return the running products of (x - node)·scale, of shape (1 + exactly, nodes, n).

        ``exactly``, they are in double-double, with their low parts second. The scales are powers of two.
        """
        return newton.columns(self, x, nodes, scales, exactly)

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        """Return A·coef. The block has no target."""
        xp = self.xp
        b = self.from_host(coef, block.y)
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
        p = block.p
        at = self.from_host(shift, block.y)
        b = Double(self.from_host(coef.hi, block.y), self.from_host(coef.lo, block.y))
        parts = []
        for tile in self.tiles(block):
            X = self.as_float64(tile.X)
            r = two_sum(self.as_float64(tile.y), -at[p:]) - b[0, :]
            if p > tile.n and tile.k:  # A loop over so many short columns would be mostly Python's time.
                shifted = two_sum(X, -at[:p])
                sums = [self._row_sums(shifted * b[1:, t]) for t in range(tile.k)]
                r = r - Double(*(self.xp.concat(each, axis=1) for each in zip(*sums, strict=True)))
            else:
                for j in range(p):
                    r = r - two_sum(X[:, j : j + 1], -at[j]) * b[1 + j, :]
            parts.append(r)
        return Double(self._stacked([r.hi for r in parts]), self._stacked([r.lo for r in parts]))

    def _row_sums(self, terms: Double) -> tuple[Array, Array]:
        """Add up each row by halves. Return the high and the low parts, as columns."""
        xp = self.xp
        while terms.hi.shape[1] > 1:
            half = terms.hi.shape[1] // 2
            sums = terms[:, :half] + terms[:, half : 2 * half]
            if terms.hi.shape[1] % 2:
                sums = Double(
                    xp.concat([sums.hi, terms.hi[:, -1:]], axis=1),
                    xp.concat([sums.lo, terms.lo[:, -1:]], axis=1),
                )
            terms = sums
        return terms.hi, terms.lo

    def squared_norms(self, block: Block, shift: Floats, matrix: Floats) -> Array:
        """Return ‖a·matrix‖² for each row a of A, as for leverages. The block has no target."""
        L = self.from_host(matrix, block.y)
        parts = []
        for tile in self.tiles(block):
            u = self.shifted(tile, shift)[0] @ L[1:, :] + L[0, :]
            parts.append(self.xp.sum(u * u, axis=1))
        return self._stacked(parts)

    # Gradient descent. These need no p × p matrix, and keep a sparse X sparse if ``shift`` is mostly zero.

    def column_sums(
        self, block: Block, shift: Floats, scale: Floats, top: float
    ) -> tuple[float, Floats, Floats]:
        """Return Σv, Σv·z and Σv·z² for each column of z = ([X y] - shift)·scale, with v = w / top."""
        return descent.column_sums(self, block, shift, scale, top)

    def residual_sums(self, block: Block, shift: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        """Return Σw·r, (X - shift)ᵀWr and Σw·r², as `residual_products` does, in plain float64."""
        products = np.zeros_like(coef)
        rss = np.zeros(block.k)
        for strip in descent.strips(self, block) if block.p > descent.WIDE else [block]:
            part, squares = self.residual_products(strip, shift, Double.of(coef), 0)
            products += part.hi
            rss += squares
        return products[0], products[1:], rss

    def batch_size(self, block: Block) -> int | None:
        """Return the rows in a batch that suit this device, or None where batches would not pay."""
        return descent.batch_size(block, self.tile_values // 4)

    def svrg_epoch(self, block: Block, plan: descent.SvrgEpoch, weight: float) -> Floats:
        """Take mini-batch steps on a block of the given total weight, and return where they lead."""
        return descent.svrg_epoch(self, block, plan, weight)


def added_by_code(terms: Floats, codes: Ints, count: int, exactly: bool) -> Double:
    """Add up the rows of a host matrix by their codes, as `Backend.sums_by_code` does."""

    def added(values: Floats) -> Floats:
        return np.column_stack([np.bincount(codes, column, count) for column in values.T])

    codes = codes.astype(np.intp, copy=False)  # or each count would convert them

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
