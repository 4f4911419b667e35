"""Residuals and their products beyond float64, from slices that a matrix product multiplies exactly.

If every entry of A is a multiple of one power of two with at most a bits, and likewise B with b bits,
then a sum of m products needs a + b + log₂ m bits. Where that is at most 53, A @ B has no rounding
error in any order of summation (Ozaki's scheme). So X is cut into slices of 26 bits and a remainder,
and the vector that it multiplies, which is cheap to cut, into thinner ones.

A tile is held transposed, so that every operation runs along its rows however few columns it has.
"""

from __future__ import annotations

import math

import numpy as np

from .._numerics.double import Double, led_by, two_sum
from .._types import Array, Floats
from .block import Block
from .primitives import Primitives

_BITS = 26
_ROWS = 8192  # leaves 14 bits for each slice of the residual
_LEAST_EXPONENT = -900  # of a column's unit, so that its inverse is a float too


def residual_products(
    backend: Primitives, block: Block, shift: Floats, coef: Double, slices: int
) -> tuple[Double, Floats]:
    """See `Backend.residual_products`."""
    rows = min(_ROWS, max(backend.tile_values // max(block.p, 1), 256))
    tiles = (_of_tile(backend, tile, shift, coef, slices) for tile in block.split(rows))
    products, rss = next(tiles)
    for more_products, more_rss in tiles:
        products = products + more_products
        rss = rss + more_rss
    return products, rss


def _of_tile(
    backend: Primitives, tile: Block, shift: Floats, coef: Double, slices: int
) -> tuple[Double, Floats]:
    xp = backend.xp
    parts, unit = _design_slices(backend, tile, shift, slices)

    # r = (y - shift) + (-b∘unit)·parts, of shape (k, n).
    negative = -unit
    b = Double(coef.hi.T * negative, coef.lo.T * negative)
    stacks = _thin_slices(np, b, _grid(np.abs(b.hi).max(axis=1)), 1 + tile.p, slices)
    terms = [
        backend.product(backend.from_host(stack, tile.y), part)
        for stack, part in zip(stacks, parts, strict=True)
    ]
    y = two_sum(backend.as_float64(tile.y).T, backend.from_host(-shift[tile.p :, None], tile.y))
    r = _add_up(y, terms)

    wr = r if tile.w is None else r * backend.as_float64(tile.w)
    rss = np.array(backend.to_host(xp.vecdot(wr.hi, r.hi)))
    grid = _grid(backend.to_host(xp.max(xp.abs(wr.hi), axis=1)))
    stacks = _thin_slices(xp, wr, backend.from_host(grid, tile.y), tile.n, slices)
    terms = [
        backend.to_host(backend.product(stack, part.T)) for stack, part in zip(stacks, parts, strict=True)
    ]
    # The first term is exact, and starts the sum.
    products = _add_up(Double.of(terms[0][: tile.k]), [terms[0][tile.k :], *terms[1:]])
    return Double((products.hi * unit).T, (products.lo * unit).T), rss


def _design_slices(
    backend: Primitives, tile: Block, shift: Floats, slices: int
) -> tuple[list[Array], Floats]:
    """Return the slices of [1, X - shift]ᵀ, the remainder last, and the unit that each row of them is in.

    The units are powers of two that make a row smaller than 2²⁶, so the first slice holds whole numbers. The
    subtraction would round, so X and the shift are cut apart, and subtracted slice by slice.
    """
    xp = backend.xp
    rest = xp.empty((1 + tile.p, tile.n), dtype=xp.float64, device=tile.y.device)
    rest[0, :] = 1.0
    rest[1:, :] = backend.as_float64(tile.X).T
    centre = led_by(0.0, shift[: tile.p])
    least = backend.to_host(xp.min(rest, axis=1))
    most = backend.to_host(xp.max(rest, axis=1))
    size = np.maximum(most - centre, centre - least)
    # A column that equals its shift gets the unit 0, and so has no say in how the coefficients are cut.
    varies = np.sign(size)
    exponent = np.maximum(np.frexp(size)[1] - _BITS, _LEAST_EXPONENT)
    scale = np.ldexp(varies, -exponent)
    rest *= backend.from_host(scale[:, None], tile.y)
    rest_of_centre = backend.from_host((centre * scale)[:, None], tile.y)

    parts = []
    for s in range(slices):
        part = _rounded(xp, rest, s * _BITS)
        part_of_centre = _rounded(xp, rest_of_centre, s * _BITS)
        rest -= part
        rest_of_centre -= part_of_centre
        part -= part_of_centre
        parts.append(part)
    rest -= rest_of_centre
    return [*parts, rest], np.ldexp(varies, exponent)


def _rounded(xp: Array, values: Array, bits: int) -> Array:
    """Round to whole numbers; or values below 1 to so many ``bits`` after the point."""
    if not bits:
        return xp.round(values)
    grid = 1.5 * 2.0 ** (52 - bits)
    rounded = values + grid
    rounded -= grid
    return rounded


def _grid(top: Floats) -> Floats:
    """Return 1.5·2⁵²·u as a column, for u the next power of two above ``top``.

    Floats near it are u apart. So adding and subtracting it, over 2ⁿ, rounds to a multiple of u/2ⁿ.
    """
    return np.asarray(np.ldexp(1.5 * 2.0**52, np.frexp(top)[1])[:, None])


def _thin_slices(xp: Array, values: Double, grid: Array, m: int, slices: int) -> list[Array]:
    """Cut a matrix of shape (k, m), so that its products with the slices of X are exact.

    For each slice of X, return a stack of k rows for each thin slice that it needs, and k for the remainder.
    The product of a remainder is rounded, but so small that this is below the precision asked for.
    """
    bits = 53 - _BITS - math.ceil(math.log2(max(m, 2)))
    counts = [math.ceil((slices - s) * _BITS / bits) for s in range(slices)]
    parts = []
    rests = [values.hi]
    for _ in range(counts[0]):
        grid = grid * 2.0**-bits
        parts.append((rests[-1] + grid) - grid)
        rests.append(rests[-1] - parts[-1])
    return [*(xp.concat([*parts[:count], rests[count] + values.lo]) for count in counts), values.hi]


def _add_up(start: Double, stacks: list[Array]) -> Double:
    """Add the products of `_thin_slices` to a start of k rows: the exact ones without rounding."""
    k = start.hi.shape[0]
    hi = start.hi
    lo = start.lo
    for stack in stacks:
        for end in range(k, stack.shape[0], k):
            total = two_sum(hi, stack[end - k : end, :])
            hi = total.hi
            lo = lo + total.lo
        lo = lo + stack[-k:, :]
    return two_sum(hi, lo)
