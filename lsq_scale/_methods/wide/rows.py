"""The rows of wide data, held together and read in panels of columns.

The kernel pairs every row with every other, so it is no sum over blocks of rows. It is one over columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add

import numpy as np
import scipy

from ..._backends import Backend, Block, backend_of, is_sparse
from ..._backends.matrices import CodedMatrix, some_columns
from ..._model.moments import Moments
from ..._numerics.double import Double, sparse_product, two_sum
from ..._reductions.residual_products import products_of_block
from ..._sources.dataset import Dataset
from ..._sources.origins import exact_values, single_columns
from ..._types import Array, Floats
from ..evaluation import exact_combinations

_RANGE = 1e50  # values up to this size, and down to its inverse, have weighted squares that are in range
_MAX_PANEL = 2048  # columns; enough for a matrix product to run at speed


@dataclass(frozen=True)
class WideRows:
    blocks: list[Block]
    """The observations. They are views of the input where that is in this process's memory."""
    y: Double
    w: Floats
    """These two are on the host."""

    @staticmethod
    def of(data: Dataset, offsets: bool, rereads: bool = False) -> WideRows:
        """Read the data once. With ``rereads``, later reads are held to the same rows."""
        # A block that has been moved to the GPU lies in a buffer that is used again. Panels go there later.
        in_place = replace(data, device="auto" if data.device == "cuda" else data.device, matrix_free=True)
        blocks = (in_place if rereads else in_place.read_once()).reduce(
            _held, add, "Reading", offsets=offsets
        )
        return WideRows(
            blocks=blocks,
            y=Double.joined(*map(_targets, blocks)),
            w=np.concatenate(
                [np.ones(each.n) if each.w is None else _on_host(each, each.w) for each in blocks]
            ),
        )

    @property
    def n(self) -> int:
        return len(self.w)

    @property
    def p(self) -> int:
        return self.blocks[0].p

    @property
    def backend(self) -> Backend:
        return backend_of(self.blocks[0])

    def to_device(self, array: Floats) -> Array:
        return self.backend.from_host(array, self.blocks[0].y)

    def moments(self, mean: Double) -> Moments:
        coarsest = np.zeros(self.p)
        for each in self.blocks:
            resolution = self.backend.resolution(each.X) if each.resolution is None else each.resolution
            np.maximum(coarsest, resolution, out=coarsest)
        return Moments(
            n=self.n,
            weight=float(self.w.sum()),
            log_weights=float(np.log(self.w).sum()),
            mean=mean,
            resolution=coarsest,
        )

    @cached_property
    def sparse(self) -> Array | None:
        """All of X, if it is sparse and every mean is small enough to be taken out after a product."""
        if not all(is_sparse(each.X) and each.origin is None and not each.exact for each in self.blocks):
            return None
        X = scipy.sparse.vstack([each.X for each in self.blocks], format="csr", dtype=np.float64)
        X.eliminate_zeros()
        sizes = np.abs(X.data)
        # No column's mean is then as large as its standard deviation.
        filled = np.bincount(X.indices, np.repeat(self.w, np.diff(X.indptr)), self.p)
        near = filled.max() < self.w.sum() / 2
        return X if near and X.nnz and 1 / _RANGE < sizes.min() <= sizes.max() < _RANGE else None

    def panels(self) -> Iterator[slice]:
        """Cut the columns into runs that are small enough to copy."""
        width = max(2 * self.backend.tile_values // self.n, min(4 * self.n, _MAX_PANEL))
        return _runs(self.p, width)

    def first_row(self, columns: slice) -> Floats:
        block = _narrowed(self.blocks[0].rows(0, 1), columns)
        values = _on_host(block, block.X)[0]
        return np.asarray(values if block.origin is None else values + block.origin)

    def shifted(self, columns: slice, shift: Floats) -> Array:
        """Return a new array of some columns of X, less a shift for each."""
        blocks = [_narrowed(block, columns) for block in self.blocks]
        parts = [self.backend.shifted(block, block.local(shift))[0] for block in blocks]
        return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts)

    def product(self, shift: Floats, slopes: Floats) -> Floats:
        """Return (X - shift)·slopes."""
        if self.sparse is not None:
            return np.asarray(self.sparse @ slopes - shift @ slopes)
        backend = self.backend
        total = np.zeros((self.n, slopes.shape[1]))
        for each in self.panels():
            Z = self.shifted(each, shift[each])
            total += backend.to_host(backend.product(Z, self.to_device(slopes[each])))
        return total

    def transposed_product(self, shift: Floats, values: Floats) -> Floats:
        """Return (X - shift)ᵀ·values."""
        if self.sparse is not None:
            return np.asarray(self.sparse.T @ values - np.outer(shift, values.sum(axis=0)))
        backend = self.backend
        on_device = self.to_device(values)
        parts = [backend.product(self.shifted(each, shift[each]).T, on_device) for each in self.panels()]
        return np.concatenate([backend.to_host(part) for part in parts])

    def exact_transposed_product(self, shift: Floats, values: Floats) -> Double:
        """Return the same in double-double arithmetic."""
        k = values.shape[1]
        if self.sparse is not None:
            wide = Double.of(values)
            return sparse_product(self.sparse.T.tocsr(), wide) - wide.sum()[None] * shift[:, None]
        parts = []
        for columns in _runs(self.p, _MAX_PANEL):
            at = np.pad(shift[columns], (0, k))
            zeros = Double.of(np.zeros((1 + columns.stop - columns.start, k)))
            total = zeros
            start = 0
            for block in self.blocks:
                # With coefficients of zero, the residuals are the targets.
                targets = self.to_device(values[start : start + block.n])
                narrowed = _narrowed(block, columns).with_targets(targets)
                total += products_of_block(at, zeros, 2, narrowed).products
                start += block.n
            parts.append(total[1:])
        return Double.joined(*parts)

    def exact_product(self, shift: Floats, slopes: Double) -> Double:
        """Return (X - shift)·slopes in double-double arithmetic."""
        if self.sparse is not None:
            return sparse_product(self.sparse, slopes) - (slopes * shift[:, None]).sum()
        k = slopes.hi.shape[1]
        total = Double.of(np.zeros((self.n, k)))
        to_host = self.backend.to_host
        for columns in _runs(self.p, _MAX_PANEL):
            coef = Double.joined(Double.of(np.zeros((1, k))), slopes[columns])
            parts = [
                exact_combinations(_narrowed(each, columns), shift[columns], coef) for each in self.blocks
            ]
            total += Double.joined(*(Double(to_host(part.hi), to_host(part.lo)) for part in parts))
        return total


def _runs(count: int, most: int) -> Iterator[slice]:
    length = -(-count // -(-count // most))
    return (slice(start, min(start + length, count)) for start in range(0, count, length))


def _held(block: Block) -> list[Block]:
    X = backend_of(block).as_float64(block.X) if isinstance(block.X, CodedMatrix) else block.X
    return [replace(block, X=X, exact=single_columns(block))]


def _on_host(block: Block, array: Array) -> Floats:
    backend = backend_of(block)
    return np.asarray(backend.to_host(backend.as_float64(array)))


def _targets(block: Block) -> Double:
    y = _on_host(block, block.y)
    targets = two_sum(y, 0.0 if block.origin is None else block.origin[block.p :])
    for j, column in block.exact.items():
        if j >= block.p:
            exact = exact_values(block, column)
            targets.hi[:, j - block.p] = _on_host(block, exact.hi)
            targets.lo[:, j - block.p] = _on_host(block, exact.lo)
    return targets


def _narrowed(block: Block, columns: slice) -> Block:
    """Return a view of some columns of X, without targets or weights."""
    places = range(columns.start, columns.stop)
    return Block(
        X=some_columns(block.X, columns),
        y=block.y[:, :0],
        origin=None if block.origin is None else block.origin[columns],
        large=block.large,
        exact={j - columns.start: each for j, each in block.exact.items() if j in places},
    )
