"""Householder QR that folds tile after tile into a triangular factor R.

Step j reflects (α, x) = (R[j, j], column j of the tile) onto (ν, 0). For a later column (r, a), and with the
sign of the top row changed so that ν is positive, that is

    r' = r + (xᵀa - (ν - α)·r) / ν,     a' = a - c·x,     c = (r + r') / (α + ν).

In this form a tile adds a small term to R, and costs it one rounding. A band of steps is applied at once:
step b meets the column a - Σ cᵢ·xᵢ over the steps i before it, so its xᵀa follows from the products xᵢᵀx.
"""

import math

from ..cpu import host
from .pointers import Doubles, Integers, compiled, inlined
from .products import add_band_products, add_projections, sweeps_for
from .tiles import Fetch, Tiles, padded, plan_fetches, read_tile, row_ahead
from .vectors import (
    BAND,
    LANES,
    add_products,
    broadcast,
    broadcast_each,
    fma,
    load,
    load_each,
    store,
    store_each,
    total,
    where_less,
)

_NEGLIGIBLE = 1e-280  # a sum of squares that may have lost digits to underflow
_TOGETHER = 4 if host().registers == 32 else 2  # columns whose multipliers c fit in registers

# The record of a step: xᵀ·band, and then these.
_GAIN = BAND  # ν - α
_OVER_NU = BAND + 1
_OVER_SUM = BAND + 2  # 1 / (α + ν)
_RECORD = 2 * BAND


@inlined
def _reflect(step: Doubles, product: float, R: Doubles, entry: int) -> float:
    """Take an entry of R from r to r', and return -c."""
    r = R[entry]
    R[entry] = r + (product - step[_GAIN] * r) * step[_OVER_NU]
    return -(r + R[entry]) * step[_OVER_SUM]


@compiled
def _factor_band(
    band: Doubles, lead: int, stride: int, rows: int, R: Doubles, size: int, steps: Doubles, skipped: Doubles
) -> None:
    """Take the steps of a band, within it. R begins at its diagonal, and ``lead`` columns are padding."""
    for i in range(BAND * _RECORD):
        steps[i] = 0.0
    for b in range(lead, BAND):
        x = band + b * stride
        step = steps + b * _RECORD
        add_projections(band, BAND, stride, rows, x, step)
        squares = step[b]
        if squares < _NEGLIGIBLE:
            lost = broadcast(0.0)
            for i in range(0, rows, LANES):
                lost += where_less(load(x, i), broadcast(0.0), -load(x, i), load(x, i))
            skipped[b] += total(lost)
            continue
        alpha = R[b * size + b]
        nu = math.sqrt(alpha * alpha + squares)
        step[_OVER_SUM] = 1.0 / (alpha + nu)
        step[_OVER_NU] = 1.0 / nu
        step[_GAIN] = squares * step[_OVER_SUM]
        R[b * size + b] = alpha + step[_GAIN]
        for later in range(b + 1, BAND):
            multiplier = broadcast(_reflect(step, step[later], R, b * size + later))
            column = band + later * stride
            for i in range(0, rows, LANES):
                store(column, i, fma(multiplier, load(x, i), load(column, i)))


@compiled
def _apply_band(
    band: Doubles,
    count: int,
    stride: int,
    rows: int,
    R: Doubles,
    size: int,
    steps: Doubles,
    products: Doubles,
) -> None:
    """Apply a band's steps to the ``count`` columns after it. Their products with it are left as zeros."""
    for b in range(BAND):
        step = steps + b * _RECORD
        for j in range(count):
            ours = products + j * BAND
            product = ours[b]
            for i in range(b):
                product += ours[i] * step[i]
            ours[b] = _reflect(step, product, R, b * size + BAND + j)
    for j in range(0, count, _TOGETHER):
        columns = band + (BAND + j) * stride
        first = broadcast_each(products + j * BAND, BAND, _TOGETHER)
        second = broadcast_each(products + (j * BAND + 1), BAND, _TOGETHER)
        third = broadcast_each(products + (j * BAND + 2), BAND, _TOGETHER)
        fourth = broadcast_each(products + (j * BAND + 3), BAND, _TOGETHER)
        for i in range(0, rows, LANES):
            values = load_each(columns + i, stride, _TOGETHER)
            values = add_products(values, first, (load(band, i),))
            values = add_products(values, second, (load(band, stride + i),))
            values = add_products(values, third, (load(band, 2 * stride + i),))
            values = add_products(values, fourth, (load(band, 3 * stride + i),))
            store_each(columns + i, stride, values)
    for i in range(count * BAND):
        products[i] = 0.0


@compiled
def r_factors(
    tiles: Tiles, chain: int, factors: Doubles, skipped: Doubles, work: Doubles, plan: Integers
) -> None:
    """Fold each ``chain`` tiles into a factor of their own. Factors are padded as the matrices of `gram` are.

    Squares are not guarded. ``skipped`` gets each column's sum of magnitudes where they were too small.
    """
    lead = -tiles.width & (BAND - 1)
    size = lead + tiles.width
    stride = tiles.stride
    steps = work
    products = work + BAND * _RECORD
    sweeps = 1
    for j in range(0, size, BAND):
        sweeps += sweeps_for(j)
    pace = plan_fetches(tiles, sweeps, plan)
    for first in range(0, tiles.n, tiles.height):
        rows = padded(read_tile(tiles, first))
        factor = factors + first // (chain * tiles.height) * size * size
        runs = plan
        for j in range(0, size, BAND):
            band = tiles.tile + (j - lead) * stride
            R = factor + (j * size + j)
            count = size - j - BAND
            _factor_band(band, max(lead - j, 0), stride, rows, R, size, steps, skipped + j)
            fetch = Fetch(runs, row_ahead(tiles, first), pace)
            runs = add_band_products(band + BAND * stride, count, band, stride, rows, products, BAND, fetch)
            _apply_band(band, count, stride, rows, R, size, steps, products)
