"""The part of a backend that moves, cuts and looks at a block. The arithmetic is built on it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.norms import TINY_NORM, norms
from .._types import Array, Floats, Ints
from .block import Block
from .exact_columns import in_rows
from .matrices import SelectedRows, SideBySide

MISSING = 1
INFINITE = 2
"""The faults of a row."""

_MAX_COPY = 2**21  # values in a piece of long rows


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


class Primitives:
    """For any library that follows the array API standard. `Backend` has the rules of all operations."""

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

    def column_squares(self, matrix: Array) -> Array:
        """Return the sum of the squares in each column of a dense matrix."""
        return self.xp.sum(matrix * matrix, axis=0)

    def column_norms(self, matrix: Array) -> Floats:
        """Return the norms of those columns, also where their squares leave the range of float64."""
        lengths = np.sqrt(self.to_host(self.column_squares(matrix)))
        doubtful = np.flatnonzero(~((lengths > TINY_NORM) & (lengths < np.inf)))
        if len(doubtful):
            columns = self.xp.take(matrix, self.from_host(doubtful, matrix), axis=1)
            lengths[doubtful] = norms(self.to_host(columns), 0)
        return np.asarray(lengths)

    def select(self, block: Block, rows: Array) -> Block:
        """Return some rows of a block of at most `span_rows`. Their numbers are on its device."""
        return replace(
            block,
            X=self.select_matrix(block.X, rows),
            y=self.take(block.y, rows),
            w=None if block.w is None else self.take(block.w, rows),
            keys={name: replace(key, codes=self.take(key.codes, rows)) for name, key in block.keys.items()},
            low=None if block.low is None else self.take(block.low, rows),
            y_low=None if block.y_low is None else self.take(block.y_low, rows),
            exact=in_rows(block.exact, self.to_host(rows)) if block.exact else {},
            kept=rows if block.kept is None else self.take(block.kept, rows),
        )

    def row_numbers(self, mask: Array) -> Array:
        """Return the numbers of the rows that a mask has, as `select` takes them."""
        return self.xp.astype(self.xp.nonzero(mask)[0], self.xp.int32)

    def select_where(self, block: Block, mask: Array) -> Block:
        return self.select(block, self.row_numbers(mask))

    def select_matrix(self, X: Array, rows: Array) -> Array:
        """Return some rows of X: a copy, or `SelectedRows` where kernels can read those."""
        if isinstance(X, SideBySide):
            return SideBySide(tuple(self.select_matrix(part, rows) for part in X.parts))
        if isinstance(X, SelectedRows):
            return SelectedRows(X.array, self.take(X.rows, rows))
        return self.take(X, rows)

    def select_columns(self, X: Array, columns: Ints) -> Array:
        """Copy some columns of X. Their numbers ascend, and are on the host."""
        if isinstance(X, SideBySide):
            ends = np.cumsum([part.shape[1] for part in X.parts])
            each = np.split(columns, np.searchsorted(columns, ends[:-1]))
            chosen = (
                self.select_columns(part, own - (end - part.shape[1]))
                for part, own, end in zip(X.parts, each, ends, strict=True)
                if len(own)
            )
            return SideBySide(tuple(chosen))
        if isinstance(X, np.ndarray):
            return X.take(columns, axis=1) if X.flags.c_contiguous else X[:, columns]
        if isinstance(X, SelectedRows) and isinstance(X.array, np.ndarray):
            return X.array[X.rows[:, None], columns]
        n, p = X.shape
        rows = max(self.piece_values // p, 1)
        strips = (self.as_float64(X[start : min(start + rows, n), :]) for start in range(0, n, rows))
        return self._stacked([self.xp.take(each, self.from_host(columns, each), axis=1) for each in strips])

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
        return max(self.piece_values // width, min(4 * width, 4096, _MAX_COPY // width), 1)

    def tiles(self, block: Block) -> Iterator[Block]:
        """Cut a block into views of the best size for a chain of array operations."""
        width = max(block.p + block.k, 1)
        # Products with a p × p result need long tiles to run at speed, and take more memory themselves.
        longest = 1024 if block.n >= block.p >= block.k else _MAX_COPY // width
        return block.split(max(self.tile_values // width, min(4 * width, 1024, longest), 1))

    def shifted(self, tile: Block, shift: Floats) -> tuple[Array, Array]:
        """Return new dense float64 arrays ``X - shift`` and ``y - shift``."""
        at = self.from_host(shift, tile.y)
        y = self.as_float64(tile.y)
        return self.as_float64(tile.X) - at[: tile.p], y - at[tile.p :] if tile.k else y

    def design(self, tile: Block, shift: Floats) -> Array:
        """Return Z = √w·[1, X - shift, y - shift]."""
        xp = self.xp
        ones = xp.ones((tile.n, 1), dtype=xp.float64, device=tile.y.device)
        Z = xp.concat([ones, *self.shifted(tile, shift)], axis=1)
        return Z if tile.w is None else Z * xp.sqrt(self.as_float64(tile.w))[:, None]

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
            y_low=None if piece.y_low is None else piece.y_low * a[p:] * b[p:],
            origin=None if piece.origin is None else np.ldexp(piece.origin, exponent),
        )

    def _stacked(self, parts: list[Array]) -> Array:
        return parts[0] if len(parts) == 1 else self.xp.concat(parts)

    # Scans

    def sample(self, block: Block, rows: Ints) -> Floats:
        """Return a few rows of ``[X y]`` on the host."""
        listed = self.from_host(rows, block.y)
        parts = [self.as_float64(self.select_matrix(part, listed)) for part in (block.X, block.y)]
        return np.array(self.to_host(self.xp.concat(parts, axis=1)))  # DLPack may give a read-only view

    def _values(self, tile: Block) -> Array:
        return self.xp.concat([self.as_float64(tile.X), self.as_float64(tile.y)], axis=1)

    def column_ranges(self, block: Block) -> ColumnRanges:
        least = []
        most = []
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
        xp = self.xp
        faults = []
        for values in map(self._values, self.tiles(block)):
            fault = xp.astype(~xp.all(xp.isfinite(values), axis=1), xp.int8)
            faults.append(fault + xp.astype(xp.any(xp.isinf(values), axis=1), xp.int8))
        return self._stacked(faults)

    def weight_stats(self, w: Array) -> WeightStats:
        xp = self.xp
        found = []
        for start in range(0, w.shape[0], self.piece_values):
            part = self.as_float64(w[start : min(start + self.piece_values, w.shape[0])])
            found.append([float(xp.min(part)), float(xp.max(part)), float(xp.sum(xp.log(part)))])
        least, most, logs = np.transpose(found)
        return WeightStats(least=float(least.min()), most=float(most.max()), log_sum=float(logs.sum()))
