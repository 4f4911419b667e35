"""Many small Gram matrices in extended precision. `_backends.grams` describes their records.

Each kernel is compiled for sums of two parts, and of three. ``zero`` is an expansion of that length.
"""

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

_AHEAD = 8  # rows


class Layout(NamedTuple):
    m: int
    width: int
    column_step: int
    part_step: int
    left: Codes
    right: Codes
    """The row and the column of each sum, padded."""
    diagonal: Codes
    """The number of each column's sum of squares, padded."""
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


@inlined
def _larger(a: Vector, b: Vector) -> Vector:
    larger: Vector = where_less(a, b, b, a)
    return larger


@compiled
def _add_rows(zero: Wide, layout: Layout, steps: Steps, table: Doubles, work: Doubles) -> None:
    step = layout.column_step
    sums = 1 + 4 * step
    weighted = work + len(zero) * step
    decay = broadcast(steps.decay)
    for t in range(steps.n):
        later = steps.values + steps.rows[min(t + _AHEAD, steps.n - 1)] * steps.down
        for j in range(layout.m):
            prefetch(address_of(later + j * steps.across))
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
            store(target, 1 + 3 * step + j, load(source, 1 + 3 * step + j) * decay)
            store_each(work + j, step, z)
            store_each(weighted + j, step, times(z, (broadcast(w),)))
        for e in range(0, layout.m * (layout.m + 1) // 2, LANES):
            total = load_wide(source + (sums + e), layout.part_step, zero)
            if steps.decay != 1:
                total = times(total, (decay,))
            left = gather_wide(weighted, step, row_offsets(layout.left, True, e, e + LANES, 1, LANES), zero)
            right = gather_wide(work, step, row_offsets(layout.right, True, e, e + LANES, 1, LANES), zero)
            store_each(target + (sums + e), layout.part_step, plus_product(total, left, right))


@compiled
def _merge(zero: Wide, layout: Layout, merges: Merges, empty: Doubles, out: Doubles, work: Doubles) -> None:
    step = layout.column_step
    part_step = layout.part_step
    sums = 1 + 4 * step
    moved = work + len(zero) * step
    for t in range(merges.n):
        a = merges.a + merges.at_a[t] * layout.width if merges.at_a[t] >= 0 else empty
        b = merges.b + merges.at_b[t] * layout.width if merges.at_b[t] >= 0 else empty
        target = out + t * layout.width
        target[0] = a[0] + b[0]
        factor = broadcast(merges.factors[t])
        moves = a[0] > 0 and b[0] > 0
        kept = b if b[0] > 0 else a
        weight = gather_wide(a + sums, part_step, row_offsets(layout.left, False, 0, 0, 0, LANES), zero)
        for j in range(0, step, LANES):
            origin = (load(kept, 1 + j), load(kept, 1 + step + j))
            d = zero
            if moves:
                d = plus(widen((load(a, 1 + j), load(a, 1 + step + j)), zero), negated(origin))
            store_each(work + j, step, d)
            store_each(moved + j, step, plus_product(load_wide(a + (sums + j), part_step, zero), weight, d))
            store_each(target + (1 + j), step, origin)
            at = 1 + 2 * step + j
            store(target, at, _larger(_larger(load(a, at), load(b, at)), _larger(d[0], -d[0])))
            diagonal = gather(a + sums, row_offsets(layout.diagonal, True, j, j + LANES, 1, LANES))
            store(
                target, at + step, _larger(_larger(load(a, at + step), diagonal) * factor, load(b, at + step))
            )
        for e in range(0, layout.m * (layout.m + 1) // 2, LANES):
            total = load_wide(a + (sums + e), part_step, zero)
            if moves:
                left = row_offsets(layout.left, True, e, e + LANES, 1, LANES)
                right = row_offsets(layout.right, True, e, e + LANES, 1, LANES)
                total = plus_product(
                    total, gather_wide(work, step, left, zero), gather_wide(moved, step, right, zero)
                )
                first = gather_wide(a + sums, part_step, left, zero)
                total = plus_product(total, first, gather_wide(work, step, right, zero))
            total = plus_product(load_wide(b + (sums + e), part_step, zero), total, (factor,))
            store_each(target + (sums + e), part_step, total)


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
        total = gather_wide(sums + plan.order[j], layout.part_step, records, zero)
        offset = times(total, per_weight)
        centred = _larger(plus_product(diagonal, negated(total), offset)[0], broadcast(0.0))
        mean = origin[0] + offset[0]
        raw = sqrt(centred + weight[0] * mean * mean)
        length = sqrt(centred) if plan.centred else raw
        noise = broadcast(plan.raw_noise[j]) * raw + broadcast(plan.size_noise) * length
        peak = _larger(diagonal[0], gather(column + 3 * step, records))
        extent = _larger(_larger(origin[0], -origin[0]), gather(column + 2 * step, records))
        store_each(found + j * LANES, m * LANES, (noise * noise, peak, centred, extent))


@compiled
def _eliminate(
    zero: Wide,
    layout: Layout,
    plan: Pivoting,
    table: Doubles,
    n: int,
    out: Doubles,
    stride: int,
    work: Doubles,
) -> None:
    """``out`` has a row for each value: six for each column, as in `Eliminated`; then the matrix."""
    m = layout.m
    size = len(zero) * LANES
    found = work + (m + 1) * m * size
    for first in range(0, n, LANES):
        records = row_offsets(plan.order, False, first, n - 1, layout.width, LANES)
        _load_matrices(zero, layout, plan, table, records, work, found)
        for j in range(m):
            floor = load(found, j * LANES)
            for i in range(min(j, plan.pivots)):
                v = load(work, (i * m + j) * size)
                floor += load(found, i * LANES) * v * v
            inverse = zero
            if j < plan.pivots:
                pivot = load_wide(work + (j * m + j) * size, LANES, zero)
                inverse = above(pivot[0], floor + broadcast(plan.min_pivot), reciprocal(pivot, zero))
                for later in range(j + 1, m):
                    multiplier = times(
                        negated(load_wide(work + (later * m + j) * size, LANES, zero)), inverse
                    )
                    store_each(work + (j * m + later) * size, LANES, multiplier)
                    for r in range(j + m + 1 - later):
                        row = work + (r if r < j else r - j + later) * m * size
                        entry = load_wide(row + later * size, LANES, zero)
                        entry = plus_product(entry, load_wide(row + j * size, LANES, zero), multiplier)
                        store_each(row + later * size, LANES, entry)
            store_each(out + (j * stride + first), m * stride, (inverse[0], floor))
        for i in range(4 * m):
            store(out, (2 * m + i) * stride + first, load(found, i * LANES))
        for part in range(plan.kept_parts):
            matrix = out + ((6 + part * (m + 1)) * m * stride + first)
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
def eliminate_2(
    layout: Layout, plan: Pivoting, table: Doubles, n: int, out: Doubles, stride: int, work: Doubles
) -> None:
    _eliminate(zeros(2), layout, plan, table, n, out, stride, work)


@compiled
def eliminate_3(
    layout: Layout, plan: Pivoting, table: Doubles, n: int, out: Doubles, stride: int, work: Doubles
) -> None:
    _eliminate(zeros(3), layout, plan, table, n, out, stride, work)
