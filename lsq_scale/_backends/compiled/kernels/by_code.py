"""Sums and sorting by the rows' codes."""

from .pointers import (
    LINE,
    POINTER,
    Codes,
    Doubles,
    Integers,
    address_of,
    codes_at,
    compiled,
    inlined,
    prefetch,
)
from .tiles import Tiles, read_tile
from .vectors import LANES, add_exactly, gather, gather_two, load, row_offsets, store, store_each, two_sum

_AHEAD = 8  # rows
_CACHED = 2**15  # values in a table that stays in the cache


@compiled
def sums_by_code(
    tiles: Tiles, codes: Codes, n_codes: int, width: int, exact: bool, high: Doubles, low: Doubles
) -> None:
    """Add each row to the row of a table that its code names. Its width is 1, or padded to whole vectors.

    If ``exact``, ``low`` gets the rounding errors.
    """
    offsets = row_offsets(codes, False, 0, LANES, tiles.stride, LANES)
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        if width == 1:
            for i in range(count):
                code = codes[first + i]
                high[code], error = two_sum(high[code], tiles.tile[i])
                if exact:
                    low[code] += error
            continue
        for i in range(count):
            if n_codes * width > _CACHED:
                later = address_of(high + codes[min(first + i + _AHEAD, tiles.n - 1)] * width)
                for line in range(0, 8 * width, LINE):
                    prefetch(later + line)
            start = codes[first + i] * width
            for j in range(0, width, LANES):
                values = gather(tiles.tile + (j * tiles.stride + i), offsets)
                if exact:
                    add_exactly(high, low, start + j, values)
                else:
                    store(high, start + j, load(high, start + j) + values)


@compiled
def rows_by_code(codes: Codes, n: int, n_codes: int, ends: Integers, rows: Codes) -> None:
    """Sort the row numbers by code, keeping their order (a counting sort). ``ends`` starts as zeros."""
    for i in range(n):
        ends[codes[i]] += 1
    start = 0
    for code in range(n_codes):
        count = ends[code]
        ends[code] = start
        start += count
    for i in range(n):
        place = ends[codes[i]]
        rows[place] = i
        ends[codes[i]] = place + 1


@compiled
def add_rows(
    rows: Doubles, stride: int, codes: Codes, n: int, width: int, move: Doubles, table: Doubles
) -> None:
    """Add row + row[0]·move to the row of a table that its code names. Code -1 names none."""
    for i in range(n):
        later = address_of(table + codes[min(i + 2 * _AHEAD, n - 1)] * width)
        for line in range(0, 8 * width + LINE - 8, LINE):
            prefetch(later + line)
        if codes[i] >= 0:
            row = rows + i * stride
            total = table + codes[i] * width
            weight = row[0]
            for j in range(width):
                total[j] += row[j] + weight * move[j]


@inlined
def scatter(table: Doubles, width: int, codes: Codes, step: int, count: int, vectors: Doubles) -> None:
    """Add each vector to the row of a table that its code names.

    Where a processor may not speculate past a store, as in most sandboxes, each load waits for the address
    of the last one. So four codes are read before any sum is written, which is three times as fast there.
    """
    whole = count - count % 4
    for i in range(0, whole, 4):
        a = codes[i * step] * width
        b = codes[(i + 1) * step] * width
        c = codes[(i + 2) * step] * width
        d = codes[(i + 3) * step] * width
        store(table, a, load(table, a) + load(vectors, i * LANES))
        store(table, b, load(table, b) + load(vectors, (i + 1) * LANES))
        store(table, c, load(table, c) + load(vectors, (i + 2) * LANES))
        store(table, d, load(table, d) + load(vectors, (i + 3) * LANES))
    for i in range(whole, count):
        a = codes[i * step] * width
        store(table, a, load(table, a) + load(vectors, i * LANES))


@compiled
def sums_by_keys(
    tiles: Tiles, pointers: Integers, firsts: Integers, keys: int, width: int, rows: Doubles, table: Doubles
) -> None:
    """Do as `sums_by_code` does for several keys, each from its first row of the table. ``rows`` is spare."""
    offsets = row_offsets(codes_at(pointers, 0), False, 0, LANES, tiles.stride, LANES)
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        for j in range(0, width, LANES):
            for i in range(0, count, 2):
                store_each(rows + i * LANES, LANES, gather_two(tiles.tile + (j * tiles.stride + i), offsets))
            for key in range(keys):
                codes = codes_at(pointers, POINTER * key) + first
                scatter(table + (firsts[key] * width + j), width, codes, 1, count, rows)


@compiled
def less_effects(
    tiles: Tiles, pointers: Integers, keys: int, table: Doubles, places: Codes, out: Doubles
) -> None:
    """Write the shifted columns less their effects, by columns. Each key has its codes and their rows.

    ``places`` has room for a tile's rows for each key.
    """
    width = tiles.width - 1
    columns = tiles.tile + tiles.stride
    for first in range(0, tiles.n, tiles.height):
        count = min(tiles.height, tiles.n - first)
        for key in range(keys):
            codes = codes_at(pointers, 2 * POINTER * key) + first
            rows = codes_at(pointers, 2 * POINTER * key + POINTER)
            own = places + key * tiles.height
            for i in range(count):
                place = rows[codes[i]]
                own[i] = place
                prefetch(address_of(table + place * width))
                prefetch(address_of(table + (place * width + width - 1)))
        read_tile(tiles, first)
        for key in range(keys):
            for i in range(0, count, LANES):
                offsets = row_offsets(places + key * tiles.height, True, i, count - 1, width, LANES)
                for j in range(0, width - 1, 2):
                    left, right = gather_two(table + j, offsets)
                    at = j * tiles.stride + i
                    store(columns, at, load(columns, at) - left)
                    store(columns, at + tiles.stride, load(columns, at + tiles.stride) - right)
                if width % 2:
                    at = (width - 1) * tiles.stride + i
                    store(columns, at, load(columns, at) - gather(table + (width - 1), offsets))
        whole = count - count % LANES
        for j in range(width):
            column = columns + j * tiles.stride
            result = out + (j * tiles.n + first)
            for i in range(0, whole, LANES):
                store(result, i, load(column, i))
            for i in range(whole, count):
                result[i] = column[i]
