"""The pass behind refinement: the residuals' products with the columns, beyond float64."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._backends import Block, backend_of
from .._backends.exact_columns import ByCode, Computed
from .._execution.merge import merge_all
from .._model.images import Images
from .._numerics.double import Double, led_by, two_sum
from .._sources.dataset import Dataset
from .._sources.origins import scaled_exact
from .._types import Floats, Ints
from .low_parts import LowParts

_Multiply = Callable[[Block, Floats, Double], tuple[Double, Floats]]


@dataclass(frozen=True)
class Directions:
    """Coefficients, of shape (1 + p, m), to multiply by AᵀWA; and the slices that this needs."""

    coef: Double
    slices: int
    rounded: bool = False
    """Whether float64's precision is enough for the products of A·coef: see `Backend.images`."""


@dataclass(frozen=True)
class Residuals:
    """For A = [1, X - shift] and r = (y - shift) - A·coef."""

    products: Double
    """AᵀWr, of shape (1 + p, k)."""
    rss: Floats
    images: Images | None = None

    def __add__(self, other: Residuals) -> Residuals:
        images = self.images and other.images and self.images + other.images
        return Residuals(products=self.products + other.products, rss=self.rss + other.rss, images=images)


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
    if directions is not None:
        directions = replace(directions, coef=directions.coef.ldexp(-rows))
    work = partial(
        _with_directions, np.ldexp(shift, exponent), coef.ldexp(targets - rows), slices, directions
    )
    found = data.reduce(work, Residuals.__add__, "Refining", matrix_free=True)
    return Residuals(
        products=found.products.ldexp(-targets - rows),
        rss=np.ldexp(found.rss, -2 * targets),
        images=found.images and replace(found.images, products=found.images.products.ldexp(-rows)),
    )


def _of_scaled(exponent: Ints, work: Callable[[Block], Residuals], block: Block) -> Residuals | None:
    backend = backend_of(block)
    pieces = (
        replace(backend.scaled(piece, -exponent), exact=scaled_exact(piece, -exponent))
        for piece in backend.pieces(block)
    )
    return merge_all(map(work, pieces), Residuals.__add__)


def _with_directions(
    shift: Floats, coef: Double, slices: int, directions: Directions | None, block: Block
) -> Residuals:
    if block.exact and not slices and not (directions and directions.slices):
        # In float64 the pass rounds as much as a formula's arithmetic did.
        given = {j: each for j, each in block.exact.items() if not isinstance(each, ByCode | Computed)}
        block = replace(block, exact=given)
    found = products_of_block(shift, coef, slices, block)
    if directions is None:
        return found
    block = block.with_targets(w=block.w)

    def multiply(stored: Block, local: Floats, G: Double) -> tuple[Double, Floats]:
        return backend_of(stored).images(stored, local, G, directions.slices, directions.rounded)

    return replace(
        found, images=Images(*_of_true_columns(multiply, block, shift[: block.p], directions.coef))
    )


def products_of_block(shift: Floats, coef: Double, slices: int, block: Block) -> Residuals:
    def multiply(stored: Block, local: Floats, b: Double) -> tuple[Double, Floats]:
        return backend_of(stored).residual_products(stored, local, b, slices)

    return Residuals(*_of_true_columns(multiply, block, shift, coef))


def _of_true_columns(multiply: _Multiply, block: Block, shift: Floats, coef: Double) -> tuple[Double, Floats]:
    """Take products with the columns as they are stored, and allow for the block's origin and low parts."""
    lows = LowParts.of(block)
    if lows is None:
        return _about_origin(multiply, block, shift, coef)
    # X + low is the matrix [X, low] with each coefficient twice.
    p = block.p
    wide_shift = np.insert(shift, p, np.zeros(len(lows.columns)))
    wide_coef = Double.joined(coef, lows.slopes(coef))
    products, squares = _about_origin(multiply, lows.beside(block), wide_shift, wide_coef)
    of_x = lows.columns < p
    low = np.zeros(coef.hi.shape)
    low[1 + lows.columns[of_x]] = products.hi[1 + p :][of_x]
    return products[: 1 + p] + low, squares


def _about_origin(multiply: _Multiply, block: Block, shift: Floats, coef: Double) -> tuple[Double, Floats]:
    p = block.p
    if block.origin is None:
        return multiply(block, shift, coef)
    # The local shift is hi + lo, and (X - hi - lo)ᵀWr = (X - hi)ᵀWr - lo·Σw·r.
    local, coef = about_local_shift(block, shift, coef)
    products, squares = multiply(block, local.hi, coef)
    return products - products[:1] * np.vstack([0.0, local.lo[:p, None]]), squares


def about_local_shift(block: Block, shift: Floats, coef: Double) -> tuple[Double, Double]:
    """Return a shift as the block stores it, and coefficients that make up for its low part."""
    if block.origin is None:
        return Double.of(shift), coef
    local = two_sum(shift, -block.origin)
    level = coef[0] - (coef[1:] * local.lo[: block.p, None]).sum()
    if block.k:
        level += local.lo[block.p :]
    return local, Double.joined(level[None], coef[1:])


def exact_residuals(block: Block, shift: Floats, coef: Double) -> Double:
    """Return (y - shift) - [1, X - shift]·coef for the true values, in double-double arithmetic."""
    backend = backend_of(block)
    local, moved = about_local_shift(block, shift, coef)
    r = backend.exact_residuals(block, local.hi, moved)
    lows = LowParts.of(block)
    if lows is not None:
        r -= lows.times(block, lows.slopes(coef).hi)
    return r
