"""Residuals and their products beyond float64, from slices that a matrix product multiplies exactly.

If every entry of A is a multiple of one power of two with at most a bits, and likewise B with b bits,
then a sum of m products needs a + b + log₂ m bits. Where that is at most 53, A @ B has no rounding
error in any order of summation (Ozaki's scheme). So X is cut into slices of 26 bits and a remainder,
and the vector that it multiplies, which is cheap to cut, into thinner ones.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .._numerics.double import Double, exponent_of, two_sum
from .._types import Array, Floats
from .block import Block

if TYPE_CHECKING:
    from .portable import Backend

_BITS = 26
_ROWS = 8192  # leaves 14 bits for each slice of the residual


def residual_products(
    backend: Backend, block: Block, shift: Floats, coef: Double, slices: int
) -> tuple[Double, Floats]:
    """See `Backend.residual_products`."""
    xp, p, k = backend.xp, block.p, block.k
    found = backend.column_ranges(block)
    least, most = found.least[:p], found.most[:p]
    # x - near is exact within a factor of two (Sterbenz); other columns are near zero already.
    near = np.where(most <= 2 * least, least, np.where(least >= 2 * most, most, 0.0))
    size = np.maximum(most - near, near - least)
    unit = np.ldexp(1.0, exponent_of(size))
    moved = two_sum(near, -shift[:p])[:, None]
    slopes = coef[1:]
    level = Double.joined(coef[:1], slopes * moved).sum()

    def up(array: Floats) -> Array:
        return backend.from_host(array, block.y)

    # The slices of X have a grid for each column, so those of b get the inverse grids.
    scale = np.where(size > 0, -unit, 0.0)  # powers of two, so the products are exact
    b = Double(slopes.hi.T * scale, slopes.lo.T * scale)
    thin = _Slices(np, b, np.abs(b.hi).max(axis=1, initial=0.0), p, slices)
    factors = [up(thin.against(s) / unit) for s in range(slices + 1)]
    grids = [up(_magic(unit, (s + 1) * _BITS)) for s in range(slices)]
    level, y_shift, origin = Double(up(level.hi), up(level.lo)), up(shift[p:, None]), up(near)

    products, rss = [], 0.0
    for tile in block.split(min(_ROWS, max(backend.tile_values // max(p, 1), 256))):
        rest, parts = backend.as_float64(tile.X) - origin, []
        for grid in grids:
            part = rest + grid
            part -= grid
            rest -= part
            parts.append(part)
        parts.append(rest)

        r = two_sum(backend.as_float64(tile.y).T, -y_shift) - level[:, None]
        hi, lo = r.hi, r.lo
        for part, factor in zip(parts, factors, strict=True):
            terms = backend.product(factor, part.T)
            for i in range(k, terms.shape[0], k):
                step = two_sum(hi, terms[i - k : i, :])
                hi, lo = step.hi, lo + step.lo
            lo = lo + terms[-k:, :]
        r = two_sum(hi, lo)
        wr = r if tile.w is None else r * backend.as_float64(tile.w)
        rss = rss + xp.vecdot(wr.hi, r.hi)

        top = np.asarray(backend.to_host(xp.max(xp.abs(wr.hi), axis=1)))
        cut = _Slices(xp, wr, top, tile.n, slices, backend)
        for s, part in enumerate(parts):
            stack = cut.against(s)
            terms = np.zeros((stack.shape[0], 1 + p))
            terms[:, 1:] = backend.to_host(backend.product(stack, part))
            if s == 0:
                terms[:, 0] = backend.to_host(xp.sum(stack, axis=1))
            products.append(terms)

    total = Double.of(np.concatenate(products).reshape(-1, k, 1 + p).transpose(0, 2, 1)).sum()
    cross = total[1:] + moved * total[:1]
    return Double.joined(total[:1], cross), np.array(backend.to_host(rss))


def _magic(unit: Floats, bits: int) -> Floats:
    """Adding and then subtracting this rounds a value below ``unit`` to a multiple of ``unit / 2**bits``."""
    return np.ldexp(1.5 * unit, 52 - bits)


class _Slices:
    """A matrix of shape (k, m), cut so that its products with the slices of X are exact."""

    def __init__(
        self, xp: Array, values: Double, top: Floats, m: int, slices: int, backend: Backend | None = None
    ) -> None:
        self.xp, self.slices = xp, slices
        self.bits = 53 - _BITS - math.ceil(math.log2(max(m, 2)))
        unit = np.ldexp(1.0, exponent_of(top))[:, None]
        self.parts: list[Array] = []
        self.rests, self.lo = [values.hi], values.lo
        for i in range(self._needed(0)):
            grid = _magic(unit, (i + 1) * self.bits)
            grid = grid if backend is None else backend.from_host(grid, values.hi)
            self.parts.append((self.rests[-1] + grid) - grid)
            self.rests.append(self.rests[-1] - self.parts[-1])

    def _needed(self, s: int) -> int:
        return math.ceil((self.slices - s) * _BITS / self.bits)

    def against(self, s: int) -> Array:
        """Return the slices for slice s of X, k rows each. The last is a remainder, too small to matter."""
        count = self._needed(s)
        return self.xp.concat([*self.parts[:count], self.rests[count] + self.lo])
