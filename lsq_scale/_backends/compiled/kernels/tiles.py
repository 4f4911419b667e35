"""Bringing the rows of a block into the cache, a tile at a time.

A tile is stored by columns, so a vector holds several rows of one column. Any width then takes the same code.
"""

from typing import NamedTuple

from .pointers import LINE, Doubles, Integers, address_of, call_kernel, codes_at, compiled, inlined
from .vectors import LANES, STEP, broadcast, load, sqrt, store

# The words that describe a part, as `calling.Tiles` writes them. An array takes three.
_READER = 0
_VALUES = 1
_ROWS = 4
_SELECTED = 7
_DOWN = 8
_ACROSS = 9
_COLUMNS = 10
_STREAMS = 11
_PART = 12


class Tiles(NamedTuple):
    """The rows of s·[1, parts - shift]. If ``scaled``, s is the first part, or its square root."""

    parts: Integers
    n_parts: int
    scaled: bool
    takes_sqrt: bool
    shift: Doubles
    n: int
    width: int
    height: int
    tile: Doubles
    """Some columns of zeros lie on both sides."""
    stride: int


class Fetch(NamedTuple):
    """What to fetch during the arithmetic: two runs of the next tile in each sweep of this one."""

    runs: Integers
    """For each: its address at row 0, and the bytes from row to row."""
    row: int
    pace: int
    """The bytes of a run for each vector of rows; 0 to fetch nothing."""


@inlined
def padded(count: int) -> int:
    return (count + (STEP - 1)) & -STEP


@inlined
def row_ahead(tiles: Tiles, first: int) -> int:
    """Return the row from which to fetch the next tile. Fetches past the end of an array are very slow."""
    return max(min(first + tiles.height, tiles.n - tiles.height), 0)


@inlined
def _rows_of(part: Integers, n: int, first: int, count: int) -> tuple[object, ...]:
    """Return the first arguments of a reader."""
    source = (codes_at(part, _VALUES), codes_at(part, _ROWS), part[_SELECTED])
    return source + (part[_DOWN], part[_ACROSS], part[_COLUMNS], n - 1, first, count, padded(count))  # noqa: RUF005


@compiled
def read_combination(tiles: Tiles, first: int, count: int, coef: Doubles, out: Doubles) -> None:
    """Write [1, parts - shift]·coef for some rows. The parts' reader must be `readers.add_combination`."""
    for i in range(0, padded(count), LANES):
        store(out, i, broadcast(0.0))
    column = 1
    for index in range(tiles.n_parts):
        part = tiles.parts + index * _PART
        target = (tiles.shift + column, coef + column, out)
        call_kernel(part[_READER], _rows_of(part, tiles.n, first, count) + target)
        column += part[_COLUMNS]
    for i in range(0, padded(count), LANES):
        store(out, i, load(out, i) + broadcast(coef[0]))


@compiled
def read_tile(tiles: Tiles, first: int) -> int:
    """Fill the tile with the rows from the first on, padded with rows of zeros. Return how many there are."""
    tile = tiles.tile
    count = min(tiles.height, tiles.n - first)
    rows = padded(count)
    if first == 0 or tiles.scaled:
        for i in range(0, rows, LANES):
            store(tile, i, broadcast(1.0))
    for i in range(count, rows):
        tile[i] = 0.0
    column = 1 - tiles.scaled
    for index in range(tiles.n_parts):
        part = tiles.parts + index * _PART
        target = (tiles.shift + column, tile, tile + column * tiles.stride, tiles.stride)
        call_kernel(part[_READER], _rows_of(part, tiles.n, first, count) + target)
        if column == 0 and tiles.takes_sqrt:
            for i in range(0, rows, LANES):
                store(tile, i, sqrt(load(tile, i)))
        column += part[_COLUMNS]
    return count


@compiled
def plan_fetches(tiles: Tiles, sweeps: int, runs: Integers) -> int:
    """Cut the memory of a tile into two runs for each sweep, and return the `Fetch.pace`."""
    total = 0
    for index in range(tiles.n_parts):
        part = tiles.parts + index * _PART
        total += part[_STREAMS] * part[_DOWN] * tiles.height
    length = (total // (2 * sweeps) + LINE) & -LINE
    found = 0
    for index in range(tiles.n_parts):
        part = tiles.parts + index * _PART
        for stream in range(part[_STREAMS]):
            offset = 0
            while offset < part[_DOWN] * tiles.height and found < 2 * sweeps:
                runs[2 * found] = part[_VALUES] + stream * part[_ACROSS] + offset
                runs[2 * found + 1] = part[_DOWN]
                found += 1
                offset += length
    while found < 2 * sweeps:
        runs[2 * found] = address_of(tiles.tile)
        found += 1
    return max(length * LANES // tiles.height, 1)
