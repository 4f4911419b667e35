"""Products of a tile's columns, a patch of registers at a time."""

from collections.abc import Callable

from ..cpu import host
from .pointers import Doubles, Integers, compiled, inlined, prefetch
from .tiles import Fetch
from .vectors import (
    BAND,
    LANES,
    STEP,
    add_products,
    add_totals,
    add_upper_products,
    broadcast_each,
    load,
    load_each,
    store_each,
    zeros,
)

TALL = 6 if host().registers == 32 else 3
"""The rows of the largest patch that leaves registers for its factors."""

_SQUARE = BAND * BAND


def _rectangle(height: int) -> Callable[[Doubles, Doubles, int, int, Doubles, int, Fetch], None]:
    size = height * BAND

    @inlined
    def add_rectangle(
        left: Doubles, band: Doubles, stride: int, rows: int, out: Doubles, down: int, fetch: Fetch
    ) -> None:
        one_run = fetch.runs[0] + fetch.row * fetch.runs[1]
        other_run = fetch.runs[2] + fetch.row * fetch.runs[3]
        sums = zeros(size)
        place = 0
        for i in range(0, rows, LANES):
            prefetch(one_run + place)
            prefetch(other_run + place)
            place += fetch.pace
            if height == BAND:
                sums = add_upper_products(sums, load_each(band + i, stride, BAND))
            else:
                sums = add_products(
                    sums, load_each(left + i, stride, height), load_each(band + i, stride, BAND)
                )
        add_totals(out, down, sums)

    return add_rectangle


_add_tall = _rectangle(TALL)
_add_two = _rectangle(2)
_add_one = _rectangle(1)
add_triangle = _rectangle(BAND)
"""Add bandᵀ·band to the upper triangle of a matrix, in one sweep."""


@inlined
def sweeps_for(count: int) -> int:
    """Return the patches that `add_band_products` takes for so many columns."""
    return count // TALL + (count % TALL + 1) // 2


@compiled
def add_band_products(
    left: Doubles, count: int, band: Doubles, stride: int, rows: int, out: Doubles, down: int, fetch: Fetch
) -> Integers:
    """Add leftᵀ·band to ``count`` rows of a matrix, and return the runs that are left to fetch."""
    runs = fetch.runs
    i = 0
    while i < count:
        columns = left + i * stride
        target = out + i * down
        ours = Fetch(runs, fetch.row, fetch.pace)
        if count - i >= TALL:
            _add_tall(columns, band, stride, rows, target, down, ours)
            i += TALL
        elif count - i >= 2:
            _add_two(columns, band, stride, rows, target, down, ours)
            i += 2
        else:
            _add_one(columns, band, stride, rows, target, down, ours)
            i += 1
        runs = runs + 4
    return runs


@compiled
def add_projections(tile: Doubles, count: int, stride: int, rows: int, u: Doubles, out: Doubles) -> None:
    """Add tileᵀ·u to ``out``, for ``count`` columns rounded up to whole bands."""
    for j in range(0, count, BAND):
        sums = zeros(BAND)
        for i in range(0, rows, LANES):
            sums = add_products(sums, (load(u, i),), load_each(tile + (j * stride + i), stride, BAND))
        add_totals(out + j, 0, sums)


@compiled
def combine(tile: Doubles, count: int, stride: int, rows: int, coef: Doubles, out: Doubles) -> None:
    """Write tile·coef, for ``count`` columns."""
    for i in range(0, rows, STEP):
        sums = zeros(BAND)
        for j in range(count):
            sums = add_products(
                sums, broadcast_each(coef + j, 0, 1), load_each(tile + (j * stride + i), LANES, BAND)
            )
        store_each(out + i, LANES, sums)
