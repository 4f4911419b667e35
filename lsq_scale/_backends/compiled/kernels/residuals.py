"""A linear model on each row. A tile holds A = [1, X - shift], then y - shift, then the weights."""

from .pointers import Doubles, Integers, compiled, inlined
from .products import TALL, add_projections, combine
from .tiles import Tiles, padded, read_combination, read_tile
from .vectors import (
    BAND,
    LANES,
    STEP,
    add_products,
    add_squares,
    broadcast,
    broadcast_each,
    fma,
    load,
    load_each,
    store,
    store_each,
    total,
    zeros,
)

_PATCH = TALL * BAND


@inlined
def write(values: Doubles, count: int, out: Doubles, step: int) -> None:
    """Copy some values to every ``step``-th place."""
    whole = count & -LANES if step == 1 else 0
    for i in range(0, whole, LANES):
        store(out, i, load(values, i))
    for i in range(whole, count):
        out[i * step] = values[i]


@compiled
def combinations(tiles: Tiles, k: int, coef: Doubles, scale: Doubles, work: Doubles, out: Doubles) -> None:
    """Write ([1, parts - shift]·coef)·scale to k columns in C order. ``coef`` has a row for each."""
    for first in range(0, tiles.n, tiles.height):
        count = min(tiles.height, tiles.n - first)
        for t in range(k):
            read_combination(tiles, first, count, coef + t * tiles.width, work)
            for i in range(0, count, LANES):
                store(work, i, load(work, i) * broadcast(scale[t]))
            write(work, count, out + (first * k + t), k)


@compiled
def residual_products(
    tiles: Tiles, p: int, k: int, coef: Doubles, work: Doubles, products: Doubles, down: int, rss: Doubles
) -> None:
    """Add AᵀWr to a row of ``products`` for each target, and Σw·r² to ``rss``."""
    stride = tiles.stride
    w = tiles.tile + (1 + p + k) * stride if tiles.width > 1 + p + k else tiles.tile
    for first in range(0, tiles.n, tiles.height):
        rows = padded(read_tile(tiles, first))
        for t in range(k):
            combine(tiles.tile, 1 + p, stride, rows, coef + t * (1 + p), work)
            y = tiles.tile + (1 + p + t) * stride
            squares = broadcast(0.0)
            for i in range(0, rows, LANES):
                r = load(y, i) - load(work, i)
                weighted = r * load(w, i)
                squares = fma(weighted, r, squares)
                store(work, i, weighted)
            rss[t] += total(squares)
            add_projections(tiles.tile, 1 + p, stride, rows, work, products + t * down)


@compiled
def squared_norms(
    tiles: Tiles, matrix: Doubles, q: int, down: int, depths: Integers, work: Doubles, out: Doubles
) -> None:
    """Write ‖a·matrix‖² for each row a of A. Column j of the matrix is zero from row depths[j] on.

    Its q columns are padded to ``down``, for whole patches, and the depths do not fall.
    """
    stride = tiles.stride
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        for i in range(0, count, STEP):
            squares = zeros(BAND)
            for left in range(0, q, TALL):
                sums = zeros(_PATCH)
                for j in range(depths[left + TALL - 1]):
                    column = load_each(tiles.tile + (j * stride + i), LANES, BAND)
                    sums = add_products(sums, broadcast_each(matrix + (j * down + left), 1, TALL), column)
                squares = add_squares(squares, sums)
            store_each(work + i, LANES, squares)
        write(work, count, out + first, 1)
