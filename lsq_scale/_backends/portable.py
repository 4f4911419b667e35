"""The backend interface, and its implementation for any library that follows the array API standard."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.double import Double
from .._types import Array, Floats, Ints
from . import descent, exact
from .block import Block


@dataclass(frozen=True)
class ColumnRanges:
    """The range of each column of ``[X y]`` in a block, as stored. NaN where the column holds one."""

    least: Floats
    most: Floats


class Backend:
    """How to work on one block. A tuned backend overrides the operations that it can do faster.

    Every operation converts to float64, leaves the block unchanged, gives the same bits each time,
    and needs a bounded amount of memory however many rows the block has. Small results come back as
    NumPy arrays. A ``shift`` is a host vector with one entry for each column of ``[X y]`` as stored
    (see `Block.local`).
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

    def as_float64(self, array: Array) -> Array:
        """Return a dense float64 array, which may be the given one."""
        return self.xp.astype(array, self.xp.float64, copy=False)

    def resolution(self, array: Array) -> float:
        """Return the eps of an array's type, or 0 if it holds whole numbers."""
        floating = self.xp.isdtype(array.dtype, "real floating")
        return float(self.xp.finfo(array.dtype).eps) if floating else 0.0

    def take(self, array: Array, rows: Ints) -> Array:
        return self.xp.take(array, self.from_host(rows, array), axis=0)

    def product(self, a: Array, b: Array) -> Array:
        """Multiply two dense matrices."""
        return a @ b

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        """Make new arrays go to an array's device, in a library that has a current one."""
        return nullcontext()

    def select(self, block: Block, rows: Ints) -> Block:
        """Copy the given rows, which are in ascending order."""
        return replace(
            block,
            X=self.take(block.X, rows),
            y=self.take(block.y, rows),
            w=None if block.w is None else self.take(block.w, rows),
            labels=None if block.labels is None else block.labels[rows],
            low=None if block.low is None else self.take(block.low, rows),
            kept=rows if block.kept is None else block.kept[rows],
        )

    def pieces(self, block: Block) -> Iterator[Block]:
        """Cut a block into views that are small enough to copy."""
        width = block.p + block.k
        return block.split(max(self.piece_values // width, min(4 * width, 4096)))

    def tiles(self, block: Block) -> Iterator[Block]:
        """Cut a block into views of the best size for a chain of array operations."""
        width = max(block.p + block.k, 1)
        return block.split(max(self.tile_values // width, min(4 * width, 1024)))

    def shifted(self, tile: Block, shift: Floats) -> tuple[Array, Array]:
        """Return new dense float64 arrays ``X - shift`` and ``y - shift``."""
        at = self.from_host(shift, tile.y)
        X, y = self.as_float64(tile.X) - at[: tile.p], self.as_float64(tile.y)
        return X, y - at[tile.p :] if tile.k else y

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

    # Looking

    def sample(self, block: Block, rows: Ints) -> Floats:
        """Return a few rows of ``[X y]`` on the host."""
        parts = [self.as_float64(self.take(part, rows)) for part in (block.X, block.y)]
        return np.asarray(self.to_host(self.xp.concat(parts, axis=1)))

    def column_ranges(self, block: Block) -> ColumnRanges:
        xp, least, most = self.xp, [], []
        for tile in self.tiles(block):
            values = xp.concat([self.as_float64(tile.X), self.as_float64(tile.y)], axis=1)
            least.append(self.to_host(xp.min(values, axis=0)))
            most.append(self.to_host(xp.max(values, axis=0)))
        return ColumnRanges(np.min(least, axis=0), np.max(most, axis=0))

    def any_nonzero(self, block: Block, columns: Ints) -> bool:
        """Tell whether the given columns of ``[X y]`` hold anything but zeros."""
        found = self.column_ranges(block)
        return bool(found.least[columns].any() or found.most[columns].any())

    def incomplete_rows(self, piece: Block) -> Any:
        """Return a host mask of the rows of ``[X y]`` that hold NaN or infinity."""
        xp = self.xp
        X, y = (xp.all(xp.isfinite(self.as_float64(part)), axis=1) for part in (piece.X, piece.y))
        return ~self.to_host(X & y)

    def weight_range(self, w: Array) -> tuple[float, float]:
        """Return the least and the greatest weight; NaN if there is one."""
        xp = self.xp
        w = xp.astype(w, xp.int8) if xp.isdtype(w.dtype, "bool") else w
        return float(xp.min(w)), float(xp.max(w))

    def weigh(self, w: Array) -> tuple[int, float, int]:
        """Return the count of positive weights, the sum of their logarithms, and the heaviest row."""
        xp, count, logs, heaviest = self.xp, 0, 0.0, (0.0, 0)
        for start in range(0, w.shape[0], self.piece_values):
            part = self.as_float64(w[start : min(start + self.piece_values, w.shape[0])])
            positive = part > 0
            found = int(xp.count_nonzero(positive))
            count += found
            logs += float(xp.sum(xp.log(part if found == part.shape[0] else part[positive])))
            top = int(xp.argmax(part))
            heaviest = max(heaviest, (float(part[top]), start + top))
        return count, logs, heaviest[1]

    # Reducing

    def _design(self, tile: Block, shift: Floats) -> Array:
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
            Z = self._design(tile, shift)
            total = total + Z.T @ Z
        return np.array(self.to_host(total))

    def r_factor(self, block: Block, shift: Floats) -> Floats:
        """Return the R of a QR factorisation of Z, as in `gram`; it has fewer rows if Z has.

        Its backward error in each column is a few eps of that column's norm, whatever the rank and the
        scale of the columns. A column of zeros stays one, and a value that is not finite shows in R.
        """
        qr, factors = self.xp.linalg.qr, []
        for tile in self.tiles(block):
            factors.append(qr(self._design(tile, shift)).R)
            if len(factors) == 16:
                factors = [qr(self.xp.concat(factors)).R]
        return np.array(self.to_host(qr(self.xp.concat(factors)).R))

    def residual_products(
        self, block: Block, shift: Floats, coef: Double, slices: int
    ) -> tuple[Double, Floats]:
        """Return AᵀWr of shape (1 + p, k), and Σw·r² of shape (k,).

        Here A = [1, X - shift] and r = (y - shift) - A·coef. The subtractions, r and the products carry
        at least 53 + 26·slices bits, for ``slices`` of 0, 1 or 2.
        """
        if slices:
            return exact.residual_products(self, block, shift, coef, slices)
        xp, b = self.xp, self.from_host(coef.hi, block.y)
        total = cross = rss = 0.0
        for tile in self.tiles(block):
            X, y = self.shifted(tile, shift)
            r = y - b[0, :] - X @ b[1:, :]
            wr = r if tile.w is None else r * self.as_float64(tile.w)[:, None]
            total, rss = total + xp.sum(wr, axis=0), rss + xp.sum(wr * r, axis=0)
            cross = cross + self.product(X.T, wr)
        return Double.of(np.vstack([self.to_host(total), self.to_host(cross)])), np.array(self.to_host(rss))

    def predict(self, block: Block, shift: Floats, coef: Floats) -> Array:
        """Return [1, X - shift]·coef on the block's device. The block has no target."""
        xp, b = self.xp, self.from_host(coef, block.y)
        out = xp.empty((block.n, coef.shape[1]), dtype=xp.float64, device=block.y.device)
        start = 0
        for tile in self.tiles(block):
            out[start : start + tile.n, :] = self.shifted(tile, shift)[0] @ b[1:, :] + b[0, :]
            start += tile.n
        return out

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
        return descent.batch_size(self, block)

    def svrg_epoch(self, block: Block, plan: descent.SvrgEpoch, weight: float) -> Floats:
        """Take mini-batch steps on a block of the given total weight, and return where they lead."""
        return descent.svrg_epoch(self, block, plan, weight)
