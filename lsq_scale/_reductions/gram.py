"""Chunked XᵀX: each block is shifted, multiplied and centred, and the results are merged.

It costs n·p² operations and p² memory, and squares the condition number.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._model.moments import Moments
from .._numerics.double import exponent_of
from .._types import EPS, Floats, Ints
from .shift import FAR, Shifted, about_medians, too_large

RANGE = 2.0**600  # sums of squares between 1/RANGE and RANGE have lost nothing


@dataclass(frozen=True)
class Gram:
    moments: Moments
    products: Floats
    """The centred cross products, with column j in units of ``2**units_of(noise)[j]``."""
    noise: Floats
    """The norms of the columns that were multiplied; more, where their values repeat."""


def units_of(noise: Floats) -> Ints:
    """Return the power of two in which to hold each column: 0, unless its square would be out of range."""
    exponent = exponent_of(noise)
    return np.where(np.abs(exponent) > 300, exponent, 0)


def _converted(products: Floats, change: Ints) -> Floats:
    return np.ldexp(products, change[:, None] + change) if change.any() else products


def gram_of(block: Block) -> Gram | None:
    """Reduce a block as it stands. None if a row is no observation, or the squares are out of range."""
    found = about_medians(block, partial(_shifted_gram, block))
    if found is None:
        return None
    shifted, moments = found
    G = shifted.value
    squares = G.diagonal()[1:]
    if squares.min() < 1 / RANGE and _has_underflow(block, moments, shifted.shift, squares):
        return None
    noise = np.sqrt(squares * shifted.piling(whole_numbers_are_exact=block.w is None))
    return Gram(moments, G[1:, 1:] - G[0, 1:, None] * shifted.remainder, noise)


def _shifted_gram(block: Block, shift: Floats) -> Shifted[Floats] | None:
    G = backend_of(block).gram(block, shift)
    weight = G[0, 0]
    sums = G[0, 1:]
    squares = G.diagonal()[1:]
    if not (0 < weight < np.inf and squares.max() < RANGE):
        return None
    remainder = sums / weight
    return Shifted(G, weight, shift, remainder, far=(squares - sums * remainder) * FAR**2 < squares)


def _has_underflow(block: Block, moments: Moments, shift: Floats, squares: Floats) -> bool:
    """Tell whether a column with next to no squares is anything but constant."""
    tiny = squares < 1 / RANGE
    # A value that differs from the shift does so by at least this, which has a square or has not.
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
    m = gram.moments
    moments = Moments(m.n, m.weight, m.log_weights, m.mean.ldexp(exponent), m.resolution)
    return Gram(moments, _converted(gram.products, exponent - units_of(noise)), noise)


def merge_grams(a: Gram, b: Gram) -> Gram:
    moments, gap = a.moments.merge(b.moments)
    noise = np.hypot(np.hypot(a.noise, b.noise), gap)
    units = units_of(noise)
    gap = np.ldexp(gap, -units)
    products = np.outer(gap, gap)
    for part in (a, b):
        products += _converted(part.products, units_of(part.noise) - units)
    return Gram(moments, products, noise)
