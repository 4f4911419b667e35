"""The pass behind refinement: the residuals' products with the columns, beyond float64."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._numerics.double import Double, led_by, two_sum
from .._sources.dataset import Dataset
from .._types import Floats, Ints


@dataclass(frozen=True)
class Residuals:
    """For A = [1, X - shift] and r = (y - shift) - A·coef."""

    products: Double
    """AᵀWr, of shape (1 + p, k)."""
    rss: Floats

    def __add__(self, other: Residuals) -> Residuals:
        return Residuals(self.products + other.products, self.rss + other.rss)


def residual_pass(data: Dataset, exponent: Ints, shift: Floats, coef: Double, slices: int) -> Residuals:
    """Read the data once. The arguments and the result take column j in units of ``2**exponent[j]``."""
    if np.abs(exponent).max() > 200:
        return data.reduce(
            partial(_of_scaled, exponent, shift, coef, slices),
            Residuals.__add__,
            "Refining",
            matrix_free=True,
        )
    # The products stay in range, so it is cheaper to scale the coefficients than the data.
    p = len(coef.hi) - 1
    rows, targets = led_by(0, exponent[:p])[:, None], exponent[p:]
    work = partial(_of_block, np.ldexp(shift, exponent), coef.ldexp(targets - rows), slices)
    found = data.reduce(work, Residuals.__add__, "Refining", matrix_free=True)
    return Residuals(found.products.ldexp(-targets - rows), np.ldexp(found.rss, -2 * targets))


def _of_scaled(exponent: Ints, shift: Floats, coef: Double, slices: int, block: Block) -> Residuals | None:
    backend = backend_of(block)
    parts = (
        _of_block(shift, coef, slices, backend.scaled(piece, -exponent)) for piece in backend.pieces(block)
    )
    return merge_all(parts, Residuals.__add__)


def _of_block(shift: Floats, coef: Double, slices: int, block: Block) -> Residuals:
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
        found = _of_block(np.insert(shift, p, np.zeros(p)), coef[twice], slices, wide)
        low = found.products.hi[once]
        low[0] = 0.0
        return Residuals(found.products[: 1 + p] + low, found.rss)
    if block.origin is None:
        return Residuals(*backend.residual_products(block, shift, coef, slices))
    # What the local shift loses in rounding goes into the constant term, and comes out of the products.
    local = two_sum(shift, -block.origin)
    lost = local.lo[:p, None]
    level = coef[0] - (coef[1:] * lost).sum() + local.lo[p:]
    coef = Double.joined(level[None], coef[1:])
    products, rss = backend.residual_products(block, local.hi, coef, slices)
    return Residuals(products - products[:1] * np.vstack([0.0, lost]), rss)
