"""The products of U = A·G with A and with itself, where the terms of A·G cancel.

Only U needs more than float64. Its sums start from an offset that dwarfs every term, so that one subtraction
gives what an addition kept, and one fused multiply-add what it lost: five operations for a term.
"""

from .exact import subtract_shift
from .gram import CHAIN, carry
from .pointers import Doubles, Integers, address_of, compiled, inlined
from .products import add_band_products
from .tiles import Fetch, Tiles, padded, plan_fetches, read_tile, row_ahead
from .vectors import BAND, LANES, Vector, broadcast, fma, load, store, where_less


@inlined
def _add_term(high: Vector, low: Vector, a: Vector, a_low: Vector, factor: float) -> tuple[Vector, Vector]:
    b = broadcast(factor)
    rounded = fma(a, b, high)
    return rounded, low + fma(a_low, b, fma(a, b, high - rounded))


@compiled
def _combine(
    tiles: Tiles, lows: Doubles, q: int, m: int, rows: int, G: Doubles, n_low: int, top: Doubles, U: Doubles
) -> None:
    """Write U, rounded once. Each band of G has q rows, and then the low parts of the first ``n_low``."""
    stride = tiles.stride
    zero = broadcast(0.0)
    for i in range(0, rows, LANES):
        offset = zero
        for j in range(q):
            a = load(tiles.tile, j * stride + i)
            offset = fma(where_less(a, zero, -a, a), broadcast(4 * top[j]), offset)
        band = G
        for t in range(0, m, BAND):
            high0 = high1 = high2 = high3 = offset
            low0 = low1 = low2 = low3 = zero
            for j in range(q):
                a = load(tiles.tile, j * stride + i)
                a_low = load(lows, j * stride + i)
                high0, low0 = _add_term(high0, low0, a, a_low, band[0])
                high1, low1 = _add_term(high1, low1, a, a_low, band[1])
                high2, low2 = _add_term(high2, low2, a, a_low, band[2])
                high3, low3 = _add_term(high3, low3, a, a_low, band[3])
                band = band + BAND
            for j in range(n_low):
                a = load(tiles.tile, j * stride + i)
                low0 = fma(a, broadcast(band[0]), low0)
                low1 = fma(a, broadcast(band[1]), low1)
                low2 = fma(a, broadcast(band[2]), low2)
                low3 = fma(a, broadcast(band[3]), low3)
                band = band + BAND
            store(U, t * stride + i, (high0 - offset) + low0)
            store(U, (t + 1) * stride + i, (high1 - offset) + low1)
            store(U, (t + 2) * stride + i, (high2 - offset) + low2)
            store(U, (t + 3) * stride + i, (high3 - offset) + low3)


@compiled
def images(
    tiles: Tiles,
    p: int,
    m: int,
    shift: Doubles,
    G: Doubles,
    n_low: int,
    top: Doubles,
    lows: Doubles,
    U: Doubles,
    weighted: Doubles,
    plan: Integers,
    no_plan: Integers,
    recent: Doubles,
    high: Doubles,
    low: Doubles,
) -> None:
    """Add AᵀWU, and below it the upper triangle of UᵀWU, to high + low.

    A tile holds [1, X] and then the weights. ``top`` bounds each row of G, whose m columns fill whole bands.
    """
    stride = tiles.stride
    q = 1 + p
    w = tiles.tile + q * stride if tiles.width > q else tiles.tile
    pace = plan_fetches(tiles, p, plan)
    for j in range(0, 4 * (q + m), 2):
        no_plan[j] = address_of(U)  # fetching from an address that is not mapped is slow
    idle = Fetch(no_plan, 0, 0)
    chain = 0
    for first in range(0, tiles.n, tiles.height):
        rows = padded(read_tile(tiles, first))
        ahead = row_ahead(tiles, first)
        subtract_shift(tiles, p, rows, shift, lows, plan, ahead, pace)
        _combine(tiles, lows, q, m, rows, G, n_low, top, U)
        for t in range(0, m, BAND):
            for j in range(BAND):
                for i in range(0, rows, LANES):
                    store(weighted, j * stride + i, load(U, (t + j) * stride + i) * load(w, i))
            add_band_products(tiles.tile, q, weighted, stride, rows, recent + t, m, idle)
            add_band_products(U, t + BAND, weighted, stride, rows, recent + (q * m + t), m, idle)
        chain += 1
        if chain == CHAIN or first + tiles.height >= tiles.n:
            chain = 0
            carry(recent, high, low, (q + m) * m)
