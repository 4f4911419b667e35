"""Residuals and their products in double-double arithmetic, from error-free sums and fused multiply-adds.

A tile holds [1, X, y] as they are, and then the weights. A pair (high, low) stands for high + low.
"""

from .pointers import Doubles, Integers, compiled, inlined, prefetch
from .residuals import write
from .tiles import Tiles, padded, plan_fetches, read_tile, row_ahead
from .vectors import LANES, Vector, broadcast, fma, load, store, two_sum


@inlined
def _add_product(
    high: Vector, low: Vector, a: Vector, a_low: Vector, b: Vector, b_low: Vector
) -> tuple[Vector, Vector]:
    product = a * b
    rest = fma(a, b_low, fma(a_low, b, fma(a, b, -product)))
    rounded, error = two_sum(high, product)
    return rounded, low + (error + rest)


@compiled
def subtract_shift(
    tiles: Tiles,
    columns: int,
    rows: int,
    shift: Doubles,
    lows: Doubles,
    runs: Integers,
    ahead: int,
    pace: int,
) -> None:
    """Shift the columns exactly: the tile keeps the rounded values, and ``lows`` gets their errors."""
    for j in range(1, 1 + columns):
        centre = broadcast(-shift[j - 1])
        one_run = runs[4 * j - 4] + ahead * runs[4 * j - 3]
        other_run = runs[4 * j - 2] + ahead * runs[4 * j - 1]
        for i in range(0, rows, LANES):
            prefetch(one_run + i // LANES * pace)
            prefetch(other_run + i // LANES * pace)
            at = j * tiles.stride + i
            value, error = two_sum(load(tiles.tile, at), centre * load(tiles.tile, i))
            store(tiles.tile, at, value)
            store(lows, at, error)


@compiled
def _residuals(tiles: Tiles, p: int, t: int, rows: int, coef: Doubles, lows: Doubles, r: Doubles) -> None:
    """Write the residuals of target t, as two columns. ``coef`` holds pairs, 1 + p for each target."""
    stride = tiles.stride
    for i in range(0, rows, LANES):
        store(r, i, load(tiles.tile, (1 + p + t) * stride + i))
        store(r, stride + i, load(lows, (1 + p + t) * stride + i))
    for j in range(1 + p):
        b = broadcast(-coef[2 * (t * (1 + p) + j)])
        b_low = broadcast(-coef[2 * (t * (1 + p) + j) + 1])
        for i in range(0, rows, LANES):
            at = j * stride + i
            high, low = _add_product(
                load(r, i), load(r, stride + i), load(tiles.tile, at), load(lows, at), b, b_low
            )
            store(r, i, high)
            store(r, stride + i, low)
    for i in range(0, rows, LANES):
        high, low = two_sum(load(r, i), load(r, stride + i))
        store(r, i, high)
        store(r, stride + i, low)


@compiled
def exact_residuals(
    tiles: Tiles,
    p: int,
    k: int,
    shift: Doubles,
    coef: Doubles,
    lows: Doubles,
    r: Doubles,
    plan: Integers,
    out: Doubles,
) -> None:
    """Write (y - shift) - [1, X - shift]·coef to an array of shape (2, k, n)."""
    pace = plan_fetches(tiles, p + k, plan)
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        subtract_shift(tiles, p + k, padded(count), shift, lows, plan, row_ahead(tiles, first), pace)
        for t in range(k):
            _residuals(tiles, p, t, padded(count), coef, lows, r)
            write(r, count, out + (t * tiles.n + first), 1)
            write(r + tiles.stride, count, out + ((k + t) * tiles.n + first), 1)


@inlined
def _add_pair(sums: Doubles, high: Vector, low: Vector) -> None:
    """Add a pair to one in memory, and leave that with no overlap, so that it does not lose digits."""
    rounded, error = two_sum(load(sums, 0), high)
    rounded, error = two_sum(rounded, error + (low + load(sums, LANES)))
    store(sums, 0, rounded)
    store(sums, LANES, error)


@compiled
def exact_products(
    tiles: Tiles,
    p: int,
    k: int,
    shift: Doubles,
    coef: Doubles,
    lows: Doubles,
    r: Doubles,
    plan: Integers,
    out: Doubles,
) -> None:
    """Add [1, X - shift]ᵀWr and then Σw·r² to an array of shape (k, p + 2, 2, lanes)."""
    stride = tiles.stride
    zero = broadcast(0.0)
    w = tiles.tile + (1 + p + k) * stride if tiles.width > 1 + p + k else tiles.tile
    pace = plan_fetches(tiles, p + k, plan)
    for first in range(0, tiles.n, tiles.height):
        rows = padded(read_tile(tiles, first))
        subtract_shift(tiles, p + k, rows, shift, lows, plan, row_ahead(tiles, first), pace)
        for t in range(k):
            _residuals(tiles, p, t, rows, coef, lows, r)
            sums = out + t * (p + 2) * 2 * LANES
            high = low = zero
            for i in range(0, rows, LANES):
                residual = load(r, i)
                weighted = residual * load(w, i)
                rest = fma(load(r, stride + i), load(w, i), fma(residual, load(w, i), -weighted))
                high, error = two_sum(high, weighted * residual)
                low += error
                store(r, i, weighted)
                store(r, stride + i, rest)
            _add_pair(sums + (1 + p) * 2 * LANES, high, low)
            for j in range(1 + p):
                high = low = zero
                for i in range(0, rows, LANES):
                    at = j * stride + i
                    high, low = _add_product(
                        high, low, load(tiles.tile, at), load(lows, at), load(r, i), load(r, stride + i)
                    )
                _add_pair(sums + j * 2 * LANES, high, low)
