"""The pass behind refinement: the residuals' products with the columns, beyond float64."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._numerics.double import Double, led_by, two_sum
from .._sources.dataset import Dataset
from .._types import Floats, Ints

_AT_ONCE = 8  # directions; the kernels take so many targets in one sweep
_WIDE = 100  # columns, from which a CPU is quicker with many directions at once, by BLAS on exact slices
_AT_ONCE_BY_BLAS = 128


@dataclass(frozen=True)
class Directions:
    """Coefficients, of shape (1 + p, m), to multiply by AᵀWA; and the slices that this needs."""

    coef: Double
    slices: int


@dataclass(frozen=True)
class Residuals:
    """For A = [1, X - shift] and r = (y - shift) - A·coef."""

    sums: Double
    """AᵀWr, of shape (1 + p, k); and then the same for each of any `Directions`, with y = 0."""
    rss: Floats

    @property
    def products(self) -> Double:
        """AᵀWr."""
        return self.sums[:, : len(self.rss)]

    @property
    def images(self) -> Double:
        """AᵀWA times the directions."""
        return -self.sums[:, len(self.rss) :]

    def __add__(self, other: Residuals) -> Residuals:
        return Residuals(self.sums + other.sums, self.rss + other.rss)


def residual_pass(
    data: Dataset,
    exponent: Ints,
    shift: Floats,
    coef: Double,
    slices: int,
    directions: Directions | None = None,
) -> Residuals:
    """Read the data once. The arguments and the result take column j in units of ``2**exponent[j]``."""
    if np.abs(exponent).max() > 200:
        scaled = partial(_of_scaled, exponent, partial(_with_directions, shift, coef, slices, directions))
        return data.reduce(scaled, Residuals.__add__, "Refining", matrix_free=True)
    # The products stay in range, so it is cheaper to scale the coefficients than the data.
    p = len(coef.hi) - 1
    rows = led_by(0, exponent[:p])[:, None]
    targets = exponent[p:]
    columns = targets
    if directions is not None:
        directions = replace(directions, coef=directions.coef.ldexp(-rows))
        columns = np.pad(targets, (0, directions.coef.hi.shape[1]))
    work = partial(
        _with_directions, np.ldexp(shift, exponent), coef.ldexp(targets - rows), slices, directions
    )
    found = data.reduce(work, Residuals.__add__, "Refining", matrix_free=True)
    return Residuals(found.sums.ldexp(-columns - rows), np.ldexp(found.rss, -2 * targets))


def _of_scaled(exponent: Ints, work: Callable[[Block], Residuals], block: Block) -> Residuals | None:
    backend = backend_of(block)
    parts = (work(backend.scaled(piece, -exponent)) for piece in backend.pieces(block))
    return merge_all(parts, Residuals.__add__)


def _with_directions(
    shift: Floats, coef: Double, slices: int, directions: Directions | None, block: Block
) -> Residuals:
    found = products_of_block(shift, coef, slices, block)
    if directions is None:
        return found
    columns = [found.sums.T]
    step = _AT_ONCE_BY_BLAS if block.p >= _WIDE and backend_of(block).device == "cpu" else _AT_ONCE
    for first in range(0, directions.coef.hi.shape[1], step):
        some = directions.coef[:, first : first + step]
        zeros = np.zeros(some.hi.shape[1])
        padded = np.append(shift[: block.p], zeros)
        columns.append(
            products_of_block(padded, some, directions.slices, with_zeros(block, len(zeros))).sums.T
        )
    return Residuals(Double.joined(*columns).T, found.rss)


def with_zeros(block: Block, count: int) -> Block:
    """Return a block with so many targets of zeros, whose residuals are -A·coef. They take no memory."""
    backend = backend_of(block)
    zeros = backend.xp.broadcast_to(backend.from_host(np.zeros(count), block.y), (block.n, count))
    return block.with_targets(zeros, block.w)


def products_of_block(shift: Floats, coef: Double, slices: int, block: Block) -> Residuals:
    backend, p = backend_of(block), block.p
    if block.low is not None:
        # X + low is the matrix [X, low] with each coefficient twice.
        twice, once = np.r_[0 : 1 + p, 1 : 1 + p], np.r_[0, 1 + p : 1 + 2 * p]
        origin = None if block.origin is None else np.insert(block.origin, p, np.zeros(p))
        wide = replace(
            block,
            X=backend.xp.concat([backend.as_float64(block.X), block.low], axis=1),
            low=None,
            origin=origin,
        )
        found = products_of_block(np.insert(shift, p, np.zeros(p)), coef[twice], slices, wide)
        low = found.products.hi[once]
        low[0] = 0.0
        return Residuals(found.products[: 1 + p] + low, found.rss)
    if block.origin is None:
        return Residuals(*backend.residual_products(block, shift, coef, slices))
    # What the local shift loses in rounding comes out of the products.
    local, coef = about_local_shift(block, shift, coef)
    products, rss = backend.residual_products(block, local.hi, coef, slices)
    return Residuals(products - products[:1] * np.vstack([0.0, local.lo[:p, None]]), rss)


def about_local_shift(block: Block, shift: Floats, coef: Double) -> tuple[Double, Double]:
    """Return a shift as the block stores it, and coefficients that make up for its low part."""
    if block.origin is None:
        return Double.of(shift), coef
    local = two_sum(shift, -block.origin)
    level = coef[0] - (coef[1:] * local.lo[: block.p, None]).sum() + local.lo[block.p :]
    return local, Double.joined(level[None], coef[1:])
