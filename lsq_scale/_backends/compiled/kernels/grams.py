"""Summing many small Gram matrices in extended precision. `_backends.grams` describes their records.

Each kernel is compiled for sums of two parts, and of three. ``zero`` is an expansion of that length.
Running sums may also be rounded to one.
"""

from typing import NamedTuple

from .expansions import (
    Wide,
    gather_wide,
    load_wide,
    negated,
    plus,
    plus_product,
    times,
    widen,
)
from .pointers import Codes, Doubles, address_of, compiled, inlined, prefetch
from .vectors import (
    LANES,
    Vector,
    broadcast,
    fma,
    gather,
    load,
    row_offsets,
    store,
    store_each,
    where_less,
    zeros,
)

_AHEAD = 16  # rows

BATCH = 8
"""Rows are prepared so many at a time. A vector that straddles two others is slow to load just after they
were stored."""


class Layout(NamedTuple):
    m: int
    width: int
    column_step: int
    part_step: int
    first_row: Codes
    """The number of each column's sum with the constant, padded."""
    origin_mask: Doubles


class Rows(NamedTuple):
    values: Doubles
    low: Doubles
    has_low: bool
    down: int
    across: int
    w: Doubles


class Steps(NamedTuple):
    """Step t adds row ``order[t]`` to record ``source[t]``, and writes that to record ``target[t]``."""

    n: int
    rows: Rows
    order: Codes
    source: Codes
    target: Codes
    decay: float


class Merges(NamedTuple):
    n: int
    a: Doubles
    at_a: Codes
    b: Doubles
    at_b: Codes
    factors: Doubles


@inlined
def larger(a: Vector, b: Vector) -> Vector:
    chosen: Vector = where_less(a, b, b, a)
    return chosen


@inlined
def prefetch_row(rows: Rows, m: int, row: int) -> None:
    prefetch(address_of(rows.w + row))
    for j in range(m):
        prefetch(address_of(rows.values + (row * rows.down + j * rows.across)))


@inlined
def _repeat(zero: Wide, layout: Layout, row: Doubles, stride: int) -> None:
    """Put a row after itself, so that it can be read turned by any number of places."""
    for j in range((layout.m - 1) // LANES * LANES, -1, -LANES):
        store_each(row + (layout.m + j), stride, load_wide(row + j, stride, zero))


@inlined
def _prepare_row(zero: Wide, layout: Layout, steps: Steps, t: int, table: Doubles, work: Doubles) -> None:
    """Update all of a record but its sums. Leave w·z in ``work``, and after it z twice."""
    step = layout.column_step
    rows = steps.rows
    later = steps.order[min(t + _AHEAD, steps.n - 1)]
    if abs(later - steps.order[t]) > _AHEAD:
        prefetch_row(rows, layout.m, later)
    row = steps.order[t] * rows.down
    w = rows.w[steps.order[t]]
    source = table + steps.source[t] * layout.width
    target = table + steps.target[t] * layout.width
    count = source[0]
    target[0] = count + (w > 0)
    for j in range(0, layout.m, LANES):
        origin = (load(source, 1 + j), load(source, 1 + step + j))
        z = zero
        if w > 0:
            columns = row_offsets(steps.order, False, j, layout.m - 1, rows.across, LANES)
            high = gather(rows.values + row, columns)
            low = gather(rows.low + row, columns) if rows.has_low else broadcast(0.0)
            if count == 0:
                mask = load(layout.origin_mask, j)
                origin = (high * mask, low * mask)
            z = plus(widen((high, low), zero), negated(origin))
        store_each(target + (1 + j), step, origin)
        store(target, 1 + 2 * step + j, larger(load(source, 1 + 2 * step + j), larger(z[0], -z[0])))
        store(target, 1 + 3 * step + j, load(source, 1 + 3 * step + j) * broadcast(steps.decay))
        store_each(work + j, 3 * step, z if w == 1 else times(z, (broadcast(w),)))
        store_each(work + (step + j), 3 * step, z)
    _repeat(zero, layout, work + step, 3 * step)


@compiled
def _add_rows(zero: Wide, layout: Layout, steps: Steps, table: Doubles, work: Doubles) -> None:
    step = layout.column_step
    size = 3 * step * len(zero)
    sums = table + (1 + 4 * step)
    decay = broadcast(steps.decay)
    for first in range(0, steps.n, BATCH):
        batch = min(BATCH, steps.n - first)
        for t in range(batch):
            _prepare_row(zero, layout, steps, first + t, table, work + t * size)
        for t in range(batch):
            source = sums + steps.source[first + t] * layout.width
            target = sums + steps.target[first + t] * layout.width
            for j in range(0, layout.m, LANES):
                row = work + (t * size + j)
                left = load_wide(row, 3 * step, zero)
                for band in range(layout.m // 2 + 1):
                    total = load_wide(source + (band * step + j), layout.part_step, zero)
                    if steps.decay != 1:
                        total = times(total, (decay,))
                    total = plus_product(total, left, load_wide(row + (step + band), 3 * step, zero))
                    store_each(target + (band * step + j), layout.part_step, total)


@inlined
def _prepare_merge(
    zero: Wide, layout: Layout, a: Doubles, b: Doubles, factor: Vector, target: Doubles, work: Doubles
) -> None:
    """Merge all of two records but their sums. Leave in ``work`` s, then d twice, and then s + W·d twice."""
    step = layout.column_step
    sums = a + (1 + 4 * step)
    target[0] = a[0] + b[0]
    kept = b if b[0] > 0 else a
    weight = gather_wide(sums, layout.part_step, row_offsets(layout.first_row, False, 0, 0, 0, LANES), zero)
    for j in range(0, step, LANES):
        origin = (load(kept, 1 + j), load(kept, 1 + step + j))
        d = zero
        if a[0] > 0:
            d = plus(widen((load(a, 1 + j), load(a, 1 + step + j)), zero), negated(origin))
        s = gather_wide(
            sums, layout.part_step, row_offsets(layout.first_row, True, j, j + LANES, 1, LANES), zero
        )
        store_each(work + j, 5 * step, s)
        store_each(work + (step + j), 5 * step, d)
        store_each(work + (3 * step + j), 5 * step, plus_product(s, weight, d))
        store_each(target + (1 + j), step, origin)
        reach = 1 + 2 * step + j
        peak = reach + step
        store(target, reach, larger(larger(load(a, reach), load(b, reach)), larger(d[0], -d[0])))
        store(target, peak, larger(larger(load(a, peak), load(sums, j)) * factor, load(b, peak)))
    _repeat(zero, layout, work + step, 5 * step)
    _repeat(zero, layout, work + 3 * step, 5 * step)


@inlined
def _record(table: Doubles, place: int, width: int, empty: Doubles) -> Doubles:
    return table + place * width if place >= 0 else empty


@compiled
def _merge(zero: Wide, layout: Layout, merges: Merges, empty: Doubles, out: Doubles, work: Doubles) -> None:
    step = layout.column_step
    size = 5 * step * len(zero)
    for first in range(0, merges.n, BATCH):
        last = min(first + BATCH, merges.n)
        for t in range(first, last):
            a = _record(merges.a, merges.at_a[t], layout.width, empty)
            b = _record(merges.b, merges.at_b[t], layout.width, empty)
            factor = broadcast(merges.factors[t])
            _prepare_merge(zero, layout, a, b, factor, out + t * layout.width, work + (t - first) * size)
        for t in range(first, last):
            a = _record(merges.a, merges.at_a[t], layout.width, empty)
            b = _record(merges.b, merges.at_b[t], layout.width, empty)
            for j in range(0, step, LANES):
                row = work + ((t - first) * size + j)
                s = load_wide(row, 5 * step, zero)
                d = load_wide(row + step, 5 * step, zero)
                for band in range(layout.m // 2 + 1):
                    at = 1 + (4 + band) * step + j
                    total = load_wide(a + at, layout.part_step, zero)
                    total = plus_product(total, d, load_wide(row + (3 * step + band), 5 * step, zero))
                    total = plus_product(total, s, load_wide(row + (step + band), 5 * step, zero))
                    if merges.factors[t] != 1:
                        total = times(total, (broadcast(merges.factors[t]),))
                    total = plus(total, load_wide(b + at, layout.part_step, zero))
                    store_each(out + (t * layout.width + at), layout.part_step, total)


@compiled
def add_rows_1(layout: Layout, steps: Steps, table: Doubles, work: Doubles) -> None:
    """Do as for more parts, without decay. While the steps continue one sum, Kahan's method corrects it."""
    step = layout.column_step
    sums = table + (1 + 4 * step)
    excess = work + BATCH * 3 * step
    for first in range(0, steps.n, BATCH):
        last = min(first + BATCH, steps.n)
        for t in range(first, last):
            _prepare_row(zeros(1), layout, steps, t, table, work + (t - first) * 3 * step)
        for t in range(first, last):
            if t == 0 or steps.source[t] != steps.target[t - 1]:
                for at in range(0, layout.part_step, LANES):
                    store(excess, at, broadcast(0.0))
            source = sums + steps.source[t] * layout.width
            target = sums + steps.target[t] * layout.width
            for j in range(0, layout.m, LANES):
                row = work + ((t - first) * 3 * step + j)
                left = load(row, 0)
                for band in range(layout.m // 2 + 1):
                    at = band * step + j
                    before = load(source, at)
                    term = fma(left, load(row, step + band), -load(excess, at))
                    after = before + term
                    store(target, at, after)
                    store(excess, at, (after - before) - term)


@compiled
def add_rows_2(layout: Layout, steps: Steps, table: Doubles, work: Doubles) -> None:
    _add_rows(zeros(2), layout, steps, table, work)


@compiled
def add_rows_3(layout: Layout, steps: Steps, table: Doubles, work: Doubles) -> None:
    _add_rows(zeros(3), layout, steps, table, work)


@compiled
def merge_2(layout: Layout, merges: Merges, empty: Doubles, out: Doubles, work: Doubles) -> None:
    _merge(zeros(2), layout, merges, empty, out, work)


@compiled
def merge_3(layout: Layout, merges: Merges, empty: Doubles, out: Doubles, work: Doubles) -> None:
    _merge(zeros(3), layout, merges, empty, out, work)


@compiled
def transform_rows(
    rows: Rows,
    n: int,
    m: int,
    codes: Codes,
    origins: Doubles,
    matrices: Doubles,
    width: int,
    z: Doubles,
    out: Doubles,
) -> None:
    """Write (row - origin)·matrix, with those of each row's code. An origin is m high parts and m low ones.

    The matrices and the result have ``width`` columns, and room for a vector past their end.
    """
    for i in range(n):
        origin = origins + codes[i] * 2 * m
        for j in range(m):
            at = i * rows.down + j * rows.across
            low = rows.low[at] if rows.has_low else 0.0
            z[j] = (rows.values[at] - origin[j]) + (low - origin[m + j])
        matrix = matrices + codes[i] * m * width
        for column in range(0, width, LANES):
            total = broadcast(0.0)
            for j in range(m):
                total = fma(broadcast(z[j]), load(matrix, j * width + column), total)
            store(out, i * width + column, total)
