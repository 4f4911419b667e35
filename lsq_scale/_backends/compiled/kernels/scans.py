"""Statistics of single columns, and the faults of single rows."""

import math

from .pointers import Doubles, Flags, compiled
from .tiles import Tiles, padded, read_tile
from .vectors import LANES, broadcast, fma, load, split, store, total, where_less


@compiled
def column_ranges(tiles: Tiles, out: Doubles) -> None:
    """Update the least value, the greatest, and a sum that shows NaN, in shape (columns, 3, lanes)."""
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        for j in range(1, tiles.width):
            column = tiles.tile + j * tiles.stride
            for i in range(count, padded(count)):
                column[i] = column[0]
            ours = out + (j - 1) * 3 * LANES
            least = load(ours, 0)
            most = load(ours, LANES)
            squares = load(ours, 2 * LANES)
            for i in range(0, count, LANES):
                value = load(column, i)
                least = where_less(value, least, value, least)
                most = where_less(most, value, value, most)
                squares += value * value
            store(ours, 0, least)
            store(ours, LANES, most)
            store(ours, 2 * LANES, squares)


@compiled
def weight_stats(tiles: Tiles, out: Doubles) -> None:
    """Update the least weight, the greatest, their sum, and their product as m·2^e, in shape (5, lanes)."""
    w = tiles.tile + tiles.stride
    least = load(out, 0)
    most = load(out, LANES)
    sums = load(out, 2 * LANES)
    product = load(out, 3 * LANES)
    exponents = load(out, 4 * LANES)
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        for i in range(count, padded(count)):
            w[i] = w[0]
        for i in range(0, count, LANES):
            value = load(w, i)
            least = where_less(value, least, value, least)
            most = where_less(most, value, value, most)
            sums += value
            mantissa, exponent = split(where_less(broadcast(0.0), load(tiles.tile, i), value, broadcast(1.0)))
            product *= mantissa
            exponents += exponent
        product, exponent = split(product)
        exponents += exponent
    store(out, 0, least)
    store(out, LANES, most)
    store(out, 2 * LANES, sums)
    store(out, 3 * LANES, product)
    store(out, 4 * LANES, exponents)


@compiled
def column_sums(
    tiles: Tiles, columns: int, scale: Doubles, top: float, sums: Doubles, squares: Doubles
) -> None:
    """Add Σv·z and Σv·z² for each column z of [1, X, y]·scale. v is 1, or the next column over ``top``."""
    v = tiles.tile
    if tiles.width > columns:
        v = tiles.tile + columns * tiles.stride
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        for i in range(count if tiles.width > columns else 0):
            v[i] /= top
        for j in range(columns):
            factor = broadcast(scale[j])
            plain = squared = broadcast(0.0)
            for i in range(0, count, LANES):
                z = load(tiles.tile, j * tiles.stride + i) * factor
                weighted = z * load(v, i)
                plain += weighted
                squared = fma(weighted, z, squared)
            sums[j] += total(plain)
            squares[j] += total(squared)


@compiled
def row_faults(tiles: Tiles, work: Doubles, out: Flags) -> None:
    """Write 0 for a row of finite values, 2 for one that holds infinity, and else 1."""
    zero = broadcast(0.0)
    endless = broadcast(math.inf)
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        for i in range(0, count, LANES):
            undefined = largest = zero
            for j in range(1, tiles.width):
                value = load(tiles.tile, j * tiles.stride + i)
                undefined += value * zero
                size = where_less(value, zero, -value, value)
                largest = where_less(largest, size, size, largest)
            fault = where_less(undefined, endless, zero, broadcast(1.0))
            store(work, i, where_less(largest, endless, fault, broadcast(2.0)))
        for i in range(count):
            out[first + i] = int(work[i])
