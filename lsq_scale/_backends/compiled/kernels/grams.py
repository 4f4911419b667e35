"""Many small Gram matrices in extended precision. `_backends.grams` describes their records.

Each kernel is compiled for sums of two parts, and of three. ``zero`` is an expansion of that length.
"""

import math
from typing import NamedTuple

from .expansions import (
    Wide,
    above,
    gather_wide,
    load_wide,
    negated,
    plus,
    plus_product,
    reciprocal,
    times,
    widen,
)
from .pointers import Codes, Doubles, address_of, compiled, inlined, prefetch
from .vectors import (
    LANES,
    Vector,
    broadcast,
    gather,
    load,
    row_offsets,
    sqrt,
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


class Steps(NamedTuple):
    """Step t adds row ``rows[t]`` to record ``source[t]``, and writes that to record ``target[t]``."""

    n: int
    rows: Codes
    source: Codes
    target: Codes
    values: Doubles
    low: Doubles
    has_low: bool
    down: int
    across: int
    w: Doubles
    decay: float


class Merges(NamedTuple):
    n: int
    a: Doubles
    at_a: Codes
    b: Doubles
    at_b: Codes
    factors: Doubles


class Pivoting(NamedTuple):
    order: Codes
    entry: Codes
    """The number of the sum at each place in the matrix, with the columns in that order."""
    pivots: int
    raw_noise: Doubles
    size_noise: float
    min_pivot: float
    centred: bool
    kept_parts: int


class Outputs(NamedTuple):
    """The fields of `Eliminated`, with a row for each value of a matrix."""

    head: Doubles
    """The inverse, the floor, the count and the weight."""
    summary: Doubles
    matrix: Doubles
    stride: int


@inlined
def _larger(a: Vector, b: Vector) -> Vector:
    larger: Vector = where_less(a, b, b, a)
    return larger


@inlined
def _repeat(zero: Wide, layout: Layout, row: Doubles, stride: int) -> None:
    """Put a row after itself, so that it can be read turned by any number of places."""
    for j in range((layout.m - 1) // LANES * LANES, -1, -LANES):
        store_each(row + (layout.m + j), stride, load_wide(row + j, stride, zero))


@inlined
def _prepare_row(zero: Wide, layout: Layout, steps: Steps, t: int, table: Doubles, work: Doubles) -> None:
    """Update all of a record but its sums. Leave w·z in ``work``, and after it z twice."""
    step = layout.column_step
    later = steps.rows[min(t + _AHEAD, steps.n - 1)]
    if abs(later - steps.rows[t]) > _AHEAD:
        prefetch(address_of(steps.w + later))
        for j in range(layout.m):
            prefetch(address_of(steps.values + (later * steps.down + j * steps.across)))
    row = steps.rows[t] * steps.down
    w = steps.w[steps.rows[t]]
    source = table + steps.source[t] * layout.width
    target = table + steps.target[t] * layout.width
    count = source[0]
    target[0] = count + (w > 0)
    for j in range(0, step, LANES):
        origin = (load(source, 1 + j), load(source, 1 + step + j))
        z = zero
        if w > 0:
            columns = row_offsets(steps.rows, False, j, layout.m - 1, steps.across, LANES)
            high = gather(steps.values + row, columns)
            low = gather(steps.low + row, columns) if steps.has_low else broadcast(0.0)
            if count == 0:
                mask = load(layout.origin_mask, j)
                origin = (high * mask, low * mask)
            z = plus(widen((high, low), zero), negated(origin))
        store_each(target + (1 + j), step, origin)
        store(target, 1 + 2 * step + j, _larger(load(source, 1 + 2 * step + j), _larger(z[0], -z[0])))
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
            for j in range(0, step, LANES):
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
        store(target, reach, _larger(_larger(load(a, reach), load(b, reach)), _larger(d[0], -d[0])))
        store(target, peak, _larger(_larger(load(a, peak), load(sums, j)) * factor, load(b, peak)))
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
def _load_matrices(
    zero: Wide,
    layout: Layout,
    plan: Pivoting,
    table: Doubles,
    records: tuple[int, ...],
    work: Doubles,
    found: Doubles,
) -> None:
    """Put one matrix in each lane, with the noise, diagonal, centred squares and extent of its columns."""
    m = layout.m
    step = layout.column_step
    size = len(zero) * LANES
    sums = table + (1 + 4 * step)
    weight = gather_wide(sums, layout.part_step, records, zero)
    per_weight = reciprocal(weight, zero)
    for j in range(m):
        for i in range(j, m):
            entry = gather_wide(sums + plan.entry[i * m + j], layout.part_step, records, zero)
            store_each(work + (i * m + j) * size, LANES, entry)
        column = table + (1 + plan.order[j])
        origin = (gather(column, records), gather(column + step, records))
        last = widen((broadcast(1.0),), zero) if j == 0 else widen(negated(origin), zero)
        store_each(work + (m * m + j) * size, LANES, last)

        diagonal = load_wide(work + (j * m + j) * size, LANES, zero)
        total = gather_wide(sums + layout.first_row[plan.order[j]], layout.part_step, records, zero)
        offset = times(total, per_weight)
        centred = _larger(plus_product(diagonal, negated(total), offset)[0], broadcast(0.0))
        mean = origin[0] + offset[0]
        raw = sqrt(centred + weight[0] * mean * mean)
        length = sqrt(centred) if plan.centred else raw
        noise = broadcast(plan.raw_noise[j]) * raw + broadcast(plan.size_noise) * length
        peak = _larger(diagonal[0], gather(column + 3 * step, records))
        extent = _larger(_larger(origin[0], -origin[0]), gather(column + 2 * step, records))
        store_each(found + j * LANES, m * LANES, (noise * noise, peak, centred, extent))


@inlined
def _pivot(zero: Wide, m: int, j: int, inverse: Wide, work: Doubles) -> None:
    """Take from each later column what column j explains: in V, the lower triangle and the last row."""
    size = len(zero) * LANES
    down = m * size
    pivots = work + j * size
    for later in range(j + 1, m):
        column = work + later * size
        multiplier = times(negated(load_wide(pivots + later * down, LANES, zero)), inverse)
        store_each(column + j * down, LANES, multiplier)
        for r in range(j + m + 1 - later):
            at = (r if r < j else r - j + later) * down
            entry = load_wide(column + at, LANES, zero)
            store_each(
                column + at, LANES, plus_product(entry, load_wide(pivots + at, LANES, zero), multiplier)
            )


@inlined
def _summarise(
    m: int, q: int, order: Codes, size: int, work: Doubles, found: Doubles, out: Doubles, stride: int
) -> None:
    """Write the fields of `Eliminated` from ``variances`` on, but for the count and the weight."""
    noises = found
    peaks = found + m * LANES
    inverses = found + 4 * m * LANES
    nothing = broadcast(0.0)
    amplification = nothing
    coarseness = nothing
    for i in range(q + 1):
        row = work + (i if i < q else m) * m * size
        variance = load(inverses, i * LANES) if i < q else nothing
        for j in range(i + 1 if i < q else 0, q):
            variance += load(row, j * size) * load(row, j * size) * load(inverses, j * LANES)
        store(out, i * stride, variance)
        for j in range(q, m):
            store(out, (q + 1 + i * (m - q) + j - q) * stride, load(row, j * size))
        if i < q:
            peak = load(peaks, i * LANES)
            noise = load(noises, i * LANES)
            amplification += peak * variance
            if order[i]:
                coarseness = _larger(coarseness, where_less(nothing, noise, peak / noise, nothing))
    rest = out + (q + 1) * (1 + m - q) * stride
    for j in range(q, m):
        peak = load(peaks, j * LANES)
        burden = peak
        for i in range(q):
            burden += load(work, (i * m + j) * size) * load(work, (i * m + j) * size) * load(peaks, i * LANES)
        each = (load(work, (j * m + j) * size), load(found, (2 * m + j) * LANES), peak, burden)
        store_each(rest + (j - q) * stride, (m - q) * stride, each)
    largest = nothing
    least = broadcast(math.inf)
    for j in range(m):
        extent = load(found, (3 * m + j) * LANES)
        largest = _larger(largest, extent)
        least = where_less(nothing, extent, where_less(extent, least, extent, least), least)
    store_each(rest + 4 * (m - q) * stride, stride, (amplification, largest, least, coarseness))


@compiled
def _eliminate(
    zero: Wide, layout: Layout, plan: Pivoting, table: Doubles, n: int, out: Outputs, work: Doubles
) -> None:
    m = layout.m
    size = len(zero) * LANES
    stride = out.stride
    found = work + (m + 1) * m * size
    for first in range(0, n, LANES):
        records = row_offsets(plan.order, False, first, n - 1, layout.width, LANES)
        _load_matrices(zero, layout, plan, table, records, work, found)
        weights = gather(table + (1 + 4 * layout.column_step), records)
        store_each(out.head + (2 * m * stride + first), stride, (gather(table, records), weights))
        for j in range(m):
            floor = load(found, j * LANES)
            for i in range(min(j, plan.pivots)):
                v = load(work, (i * m + j) * size)
                floor += load(found, i * LANES) * v * v
            inverse = zero
            if j < plan.pivots:
                pivot = load_wide(work + (j * m + j) * size, LANES, zero)
                inverse = above(pivot[0], floor + broadcast(plan.min_pivot), reciprocal(pivot, zero))
                _pivot(zero, m, j, inverse, work)
            store(found, (4 * m + j) * LANES, inverse[0])
            store_each(out.head + (j * stride + first), m * stride, (inverse[0], floor))
        _summarise(m, plan.pivots, plan.order, size, work, found, out.summary + first, stride)
        for part in range(plan.kept_parts):
            matrix = out.matrix + (part * (m + 1) * m * stride + first)
            for i in range((m + 1) * m):
                store(matrix, i * stride, load(work, i * size + part * LANES))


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
def eliminate_2(layout: Layout, plan: Pivoting, table: Doubles, n: int, out: Outputs, work: Doubles) -> None:
    _eliminate(zeros(2), layout, plan, table, n, out, work)


@compiled
def eliminate_3(layout: Layout, plan: Pivoting, table: Doubles, n: int, out: Outputs, work: Doubles) -> None:
    _eliminate(zeros(3), layout, plan, table, n, out, work)
