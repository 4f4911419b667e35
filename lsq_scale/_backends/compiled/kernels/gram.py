"""ZᵀZ in one read."""

from .pointers import Doubles, Integers, compiled, inlined
from .products import add_band_products, add_triangle, sweeps_for
from .tiles import Fetch, Tiles, padded, plan_fetches, read_tile, row_ahead
from .vectors import BAND, LANES, add_exactly, broadcast, load, store, total

CHAIN = 16
"""Tiles that are added up without compensation."""


@inlined
def carry(recent: Doubles, high: Doubles, low: Doubles, count: int) -> bool:
    """Move some sums to high + low without rounding, and tell whether they are finite."""
    zero = broadcast(0.0)
    undefined = zero
    for i in range(0, count, LANES):
        add_exactly(high, low, i, load(recent, i))
        undefined += zero * load(recent, i)
        store(recent, i, zero)
    return bool(total(undefined) == 0.0)


@compiled
def gram(tiles: Tiles, recent: Doubles, high: Doubles, low: Doubles, plan: Integers) -> None:
    """Add ZᵀZ to the upper triangle of high + low. Stop early once that holds a value that is not finite.

    The matrices are padded to whole bands at the top and the left: there a short band meets no other column.
    """
    lead = -tiles.width & (BAND - 1)
    size = lead + tiles.width
    stride = tiles.stride
    sweeps = 0
    for j in range(-lead, tiles.width, BAND):
        sweeps += 1 + sweeps_for(max(j, 0))
    pace = plan_fetches(tiles, sweeps, plan)
    chain = 0
    for first in range(0, tiles.n, tiles.height):
        rows = padded(read_tile(tiles, first))
        ahead = row_ahead(tiles, first)
        runs = plan
        for j in range(-lead, tiles.width, BAND):
            band = tiles.tile + j * stride
            out = recent + (lead * size + lead + j)
            runs = add_band_products(tiles.tile, j, band, stride, rows, out, size, Fetch(runs, ahead, pace))
            add_triangle(band, band, stride, rows, out + j * size, size, Fetch(runs, ahead, pace))
            runs = runs + 4
        chain += 1
        if chain == CHAIN or first + tiles.height >= tiles.n:
            chain = 0
            if not carry(recent, high, low, size * size):
                return
