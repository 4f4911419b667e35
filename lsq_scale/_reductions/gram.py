"""Chunked XᵀX: each block is shifted, multiplied and centred, and the results are merged.

It costs n·p² operations and p² memory, and squares the condition number.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._model.factor import has_many_targets
from .._model.moments import Moments
from .._numerics.double import exponent_of
from .._types import EPS, Floats, Ints
from .shift import FAR, Shifted, about_medians, too_large

RANGE = 2.0**600  # sums of squares between 1/RANGE and RANGE have lost nothing


@dataclass(frozen=True)
class Gram:
    moments: Moments
    products: Floats
    """The centred cross products, with column j in units of ``2**units_of(noise)[j]``. With
    `has_many_targets` it has only the rows of X."""
    squares: Floats
    """The diagonal of the whole matrix."""
    noise: Floats
    """The norms of the columns that were multiplied; more, where their values repeat."""

    def norms(self) -> Floats:
        """Return those of the centred columns."""
        return np.ldexp(np.sqrt(np.maximum(self.squares, 0.0)), units_of(self.noise))

    def of_columns(self, kept: Ints) -> Gram:
        """Return that of some columns of ``[X y]``, which include all the targets."""
        moments = self.moments
        return Gram(
            moments=moments.of_columns(moments.mean[kept], kept[kept < len(moments.resolution)]),
            products=self.products[np.ix_(kept[kept < len(self.products)], kept)],
            squares=self.squares[kept],
            noise=self.noise[kept],
        )


def units_of(noise: Floats) -> Ints:
    """Return the power of two in which to hold each column: 0, unless its square would be out of range."""
    exponent = exponent_of(noise)
    return np.where(np.abs(exponent) > 300, exponent, 0)


def _converted(products: Floats, change: Ints) -> Floats:
    return np.ldexp(products, change[: len(products), None] + change) if change.any() else products


def gram_of(block: Block) -> Gram | None:
    """Reduce a block as it stands. None if a row is no observation, or the squares are out of range."""
    found = about_medians(block, partial(_shifted_gram, block))
    if found is None:
        return None
    shifted, moments = found
    G, squares = shifted.value
    if squares.min() < 1 / RANGE and _has_underflow(block, moments, shifted.shift, squares):
        return None
    noise = np.sqrt(squares * shifted.piling(whole_numbers_are_exact=block.w is None))
    sums = G[0, 1:]
    of_means = sums[: len(G) - 1, None] * shifted.remainder
    return Gram(
        moments=moments,
        products=np.subtract(G[1:, 1:], of_means, out=of_means),
        squares=squares - sums * shifted.remainder,
        noise=noise,
    )


def _products(block: Block, shift: Floats) -> tuple[Floats, Floats]:
    """Return `Backend.gram`, without the rows of many targets; and the squares of ``[X y]``."""
    backend = backend_of(block)
    if not has_many_targets(block.p, block.k):
        G = backend.gram(block, shift)
        return G, G.diagonal()[1:]
    G = backend.gram(block.with_targets(None, block.w), shift[: block.p])
    cross, squares = backend.target_products(block, shift)
    return np.hstack([G, cross]), np.concatenate([G.diagonal()[1:], squares])


def _shifted_gram(block: Block, shift: Floats) -> Shifted[tuple[Floats, Floats]] | None:
    G, squares = _products(block, shift)
    weight = G[0, 0]
    sums = G[0, 1:]
    if not (0 < weight < np.inf and squares.max() < RANGE):
        return None
    remainder = sums / weight
    far = (squares - sums * remainder) * FAR**2 < squares
    return Shifted(value=(G, squares), weight=weight, shift=shift, remainder=remainder, far=far)


def _has_underflow(block: Block, moments: Moments, shift: Floats, squares: Floats) -> bool:
    """Tell whether a column with next to no squares is anything but constant."""
    tiny = squares < 1 / RANGE
    # A value that is not the shift differs from it by at least this. Unless the square of that underflows,
    # a sum of squares of zero proves the column constant.
    least = np.abs(shift) * EPS / 2
    narrow = np.flatnonzero((moments.resolution != EPS) & (shift[: block.p] == 0))
    least[narrow] = 2.0**-149
    unsure = tiny & (least * np.sqrt(moments.weight / moments.n) < RANGE**-0.5)
    if squares[tiny].any() or shift[unsure].any():
        return True
    return bool(unsure.any()) and backend_of(block).any_nonzero(block, np.flatnonzero(unsure))


def screened_gram_of(block: Block) -> Gram | None:
    """Reduce a block of finite values, scaling it by powers of two if its squares are out of range."""
    return gram_of(block) or merge_all(map(_scaled_gram_of, backend_of(block).pieces(block)), merge_grams)


def _scaled_gram_of(piece: Block) -> Gram:
    backend = backend_of(piece)
    found = backend.column_ranges(piece)
    exponent = exponent_of(np.maximum(found.most, -found.least))
    if piece.w is not None:
        exponent += exponent_of(np.sqrt(backend.weight_stats(piece.w).most))
    gram = gram_of(backend.scaled(piece, -exponent))
    if gram is None or not np.isfinite(noise := np.ldexp(gram.noise, exponent)).all():
        raise too_large()
    change = exponent - units_of(noise)
    return Gram(
        moments=replace(gram.moments, mean=gram.moments.mean.ldexp(exponent)),
        products=_converted(gram.products, change),
        squares=np.ldexp(gram.squares, 2 * change),
        noise=noise,
    )


def merge_grams(a: Gram, b: Gram) -> Gram:
    moments, gap = a.moments.merge(b.moments)
    noise = np.hypot(np.hypot(a.noise, b.noise), gap)
    units = units_of(noise)
    gap = np.ldexp(gap, -units)
    products = np.outer(gap[: len(a.products)], gap)
    squares = gap * gap
    for part in (a, b):
        change = units_of(part.noise) - units
        products += _converted(part.products, change)
        squares += np.ldexp(part.squares, 2 * change)
    return Gram(moments=moments, products=products, squares=squares, noise=noise)
