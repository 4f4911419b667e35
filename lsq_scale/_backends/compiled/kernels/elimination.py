"""Eliminating many small Gram matrices, one in each lane, with sums of one, two or three parts."""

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
from .grams import Layout, larger
from .pointers import LINE, Codes, Doubles, address_of, compiled, inlined, prefetch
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


class Matrices(NamedTuple):
    n: int
    table: Doubles
    has_earlier: bool
    earlier: Doubles
    places: Codes
    factors: Doubles
    """Negative where there is nothing to add."""
    fades: bool
    """Whether any other is not 1."""


class Work(NamedTuple):
    matrix: Doubles
    """As `Eliminated.matrix`, with the parts of an entry side by side."""
    steps: Doubles
    """For each column: d, s and s + W·d of a merge. Later, the multiples of the pivots for one column."""
    inverses: Doubles
    noises: Doubles
    peaks: Doubles
    centred: Doubles
    extents: Doubles


@inlined
def _load_columns(
    zero: Wide, layout: Layout, plan: Pivoting, table: Doubles, records: tuple[int, ...], work: Work
) -> None:
    """Put a matrix in each lane: its lower triangle, minus its origin in the last row, and its sizes."""
    m = layout.m
    step = layout.column_step
    size = len(zero) * LANES
    for j in range(m):
        for i in range(j, m):
            entry = gather_wide(
                table + (1 + 4 * step + plan.entry[i * m + j]), layout.part_step, records, zero
            )
            store_each(work.matrix + (i * m + j) * size, LANES, entry)
        column = table + (1 + plan.order[j])
        origin = (gather(column, records), gather(column + step, records))
        store_each(work.matrix + (m * m + j) * size, LANES, widen(negated(origin), zero))
        store(work.peaks, j * LANES, gather(column + 3 * step, records))
        store(work.extents, j * LANES, gather(column + 2 * step, records))


@inlined
def _add_earlier(
    zero: Wide, layout: Layout, plan: Pivoting, matrices: Matrices, first: int, count: Vector, work: Work
) -> Vector:
    """Do as `grams.merge` does, with a matrix in each lane. Return the count of both."""
    m = layout.m
    step = layout.column_step
    size = len(zero) * LANES
    nothing = broadcast(0.0)
    table = matrices.earlier
    sums = table + (1 + 4 * step)
    records = row_offsets(matrices.places, True, first, matrices.n - 1, layout.width, LANES)
    factor = gather(matrices.factors, row_offsets(matrices.places, False, first, matrices.n - 1, 1, LANES))
    more: Vector = where_less(factor, nothing, nothing, gather(table, records))
    weight = gather_wide(sums, layout.part_step, records, zero)
    for j in range(m):
        column = table + (1 + plan.order[j])
        origin = above(more, nothing, widen((gather(column, records), gather(column + step, records)), zero))
        last = work.matrix + (m * m + j) * size
        kept = load_wide(last, LANES, zero)
        d = above(count * more, nothing, plus(origin, kept))
        # Without rows of its own, a matrix has an origin of zero, and takes the earlier one.
        store_each(last, LANES, plus(kept, above(broadcast(1.0), count, negated(origin))))
        s = gather_wide(sums + layout.first_row[plan.order[j]], layout.part_step, records, zero)
        store_each(work.steps + 3 * j * size, LANES, d + s + plus_product(s, weight, d))
        peak = larger(gather(column + 3 * step, records), gather(sums + plan.entry[j * m + j], records))
        reach = larger(gather(column + 2 * step, records), larger(d[0], -d[0]))
        earlier = above(more, nothing, (peak * factor, reach))
        store(work.peaks, j * LANES, larger(load(work.peaks, j * LANES), earlier[0]))
        store(work.extents, j * LANES, larger(load(work.extents, j * LANES), earlier[1]))
    for j in range(m):
        d = load_wide(work.steps + 3 * j * size, LANES, zero)
        moved = load_wide(work.steps + (3 * j + 2) * size, LANES, zero)
        for i in range(j, m):
            entry = gather_wide(sums + plan.entry[i * m + j], layout.part_step, records, zero)
            entry = plus_product(entry, load_wide(work.steps + 3 * i * size, LANES, zero), moved)
            entry = plus_product(entry, load_wide(work.steps + (3 * i + 1) * size, LANES, zero), d)
            if matrices.fades:
                entry = times(entry, (factor,))
            place = work.matrix + (i * m + j) * size
            store_each(place, LANES, plus(load_wide(place, LANES, zero), above(more, nothing, entry)))
    return count + more


@inlined
def _describe_columns(zero: Wide, m: int, plan: Pivoting, work: Work) -> Vector:
    """Find each column's noise, centred squares, peak and extent. Return the weight."""
    size = len(zero) * LANES
    ones = 0 if plan.order[0] == 0 else plan.pivots
    weight = load_wide(work.matrix + (ones * m + ones) * size, LANES, zero)
    per_weight = reciprocal(weight, zero)
    for j in range(m):
        diagonal = load_wide(work.matrix + (j * m + j) * size, LANES, zero)
        first = load_wide(work.matrix + (max(j, ones) * m + min(j, ones)) * size, LANES, zero)
        offset = times(first, per_weight)
        centred = larger(plus_product(diagonal, negated(first), offset)[0], broadcast(0.0))
        origin = -load(work.matrix, (m * m + j) * size)
        mean = origin + offset[0]
        raw = sqrt(centred + weight[0] * mean * mean)
        length = sqrt(centred) if plan.centred else raw
        noise = broadcast(plan.raw_noise[j]) * raw + broadcast(plan.size_noise) * length
        store(work.noises, j * LANES, noise * noise)
        store(work.centred, j * LANES, centred)
        store(work.peaks, j * LANES, larger(diagonal[0], load(work.peaks, j * LANES)))
        store(work.extents, j * LANES, larger(larger(origin, -origin), load(work.extents, j * LANES)))
    store(work.matrix, m * m * size, broadcast(1.0))
    rounded: Vector = weight[0]
    return rounded


@inlined
def _add_multiples(
    zero: Wide, one: Doubles, other: Doubles, j: int, span: tuple[int, int], factors: Doubles
) -> None:
    """In two rows, add multiples of some entries to entry j. Each sum runs while the other waits."""
    size = len(zero) * LANES
    first = load_wide(one + j * size, LANES, zero)
    second = load_wide(other + j * size, LANES, zero)
    for at in range(span[0] * size, span[1] * size, size):
        factor = load_wide(factors + at, LANES, zero)
        first = plus_product(first, load_wide(one + at, LANES, zero), factor)
        second = plus_product(second, load_wide(other + at, LANES, zero), factor)
    store_each(one + j * size, LANES, first)
    store_each(other + j * size, LANES, second)


@inlined
def _reduce_column(zero: Wide, m: int, j: int, pivots: int, work: Work) -> None:
    """Take from column j what the first pivots explain: in the lower triangle, the last row and V."""
    size = len(zero) * LANES
    down = m * size
    matrix = work.matrix
    factors = work.steps
    for i in range(pivots):
        entry = load_wide(matrix + (j * down + i * size), LANES, zero)
        factor = times(negated(entry), load_wide(work.inverses + i * size, LANES, zero))
        store_each(factors + i * size, LANES, factor)
        store_each(matrix + (i * down + j * size), LANES, factor)
    for i in range(j, m + 1, 2):
        _add_multiples(zero, matrix + i * down, matrix + min(i + 1, m) * down, j, (0, pivots), factors)
    for i in range(0, pivots - 1, 2):
        # Row i of V starts one entry before the next row does.
        row = matrix + i * down
        entry = load_wide(row + (i + 1) * size, LANES, zero)
        factor = load_wide(factors + (i + 1) * size, LANES, zero)
        store_each(row + j * size, LANES, plus_product(load_wide(row + j * size, LANES, zero), entry, factor))
        _add_multiples(zero, row, row + down, j, (i + 2, pivots), factors)


@inlined
def _summarise(m: int, q: int, order: Codes, size: int, work: Work, out: Doubles, stride: int) -> None:
    """Write the fields of `Eliminated` from ``variances`` on, but for the count and the weight."""
    matrix = work.matrix
    nothing = broadcast(0.0)
    amplification = nothing
    coarseness = nothing
    for i in range(q + 1):
        row = matrix + (i if i < q else m) * m * size
        variance = load(work.inverses, i * size) if i < q else nothing
        for j in range(i + 1 if i < q else 0, q):
            variance += load(row, j * size) * load(row, j * size) * load(work.inverses, j * size)
        store(out, i * stride, variance)
        for j in range(q, m):
            store(out, (q + 1 + i * (m - q) + j - q) * stride, load(row, j * size))
        if i < q:
            peak = load(work.peaks, i * LANES)
            noise = load(work.noises, i * LANES)
            amplification += peak * variance
            if order[i]:
                coarseness = larger(coarseness, where_less(nothing, noise, peak / noise, nothing))
    rest = out + (q + 1) * (1 + m - q) * stride
    for j in range(q, m):
        peak = load(work.peaks, j * LANES)
        burden = peak
        for i in range(q):
            burden += (
                load(matrix, (i * m + j) * size)
                * load(matrix, (i * m + j) * size)
                * load(work.peaks, i * LANES)
            )
        each = (load(matrix, (j * m + j) * size), load(work.centred, j * LANES), peak, burden)
        store_each(rest + (j - q) * stride, (m - q) * stride, each)
    largest = nothing
    least = broadcast(math.inf)
    for j in range(m):
        extent = load(work.extents, j * LANES)
        largest = larger(largest, extent)
        least = where_less(nothing, extent, where_less(extent, least, extent, least), least)
    store_each(rest + 4 * (m - q) * stride, stride, (amplification, largest, least, coarseness))


@inlined
def _prefetch_records(layout: Layout, matrices: Matrices, first: int, share: int) -> None:
    """Ask for one of m shares of the next records, whose entries are read in no order."""
    length = (8 * layout.width // layout.m + LINE) & -LINE
    for t in range(first, min(first + LANES, matrices.n)):
        own = address_of(matrices.table + t * layout.width)
        earlier = (
            address_of(matrices.earlier + matrices.places[t] * layout.width) if matrices.has_earlier else own
        )
        for line in range(share * length, min((share + 1) * length, 8 * layout.width), LINE):
            prefetch(own + line)
            prefetch(earlier + line)


@compiled
def _eliminate(
    zero: Wide, layout: Layout, plan: Pivoting, matrices: Matrices, out: Outputs, work: Work
) -> None:
    m = layout.m
    size = len(zero) * LANES
    stride = out.stride
    for first in range(0, matrices.n, LANES):
        records = row_offsets(plan.order, False, first, matrices.n - 1, layout.width, LANES)
        count = gather(matrices.table, records)
        _load_columns(zero, layout, plan, matrices.table, records, work)
        if matrices.has_earlier:
            count = _add_earlier(zero, layout, plan, matrices, first, count, work)
        store_each(
            out.head + (2 * m * stride + first), stride, (count, _describe_columns(zero, m, plan, work))
        )
        for j in range(m):
            _prefetch_records(layout, matrices, first + LANES, j)
            _reduce_column(zero, m, j, min(j, plan.pivots), work)
            floor = load(work.noises, j * LANES)
            for i in range(min(j, plan.pivots)):
                v = load(work.matrix, (i * m + j) * size)
                floor += load(work.noises, i * LANES) * v * v
            inverse = zero
            if j < plan.pivots:
                pivot = load_wide(work.matrix + (j * m + j) * size, LANES, zero)
                inverse = above(pivot[0], floor + broadcast(plan.min_pivot), reciprocal(pivot, zero))
            store_each(work.inverses + j * size, LANES, inverse)
            store_each(out.head + (j * stride + first), m * stride, (inverse[0], floor))
        _summarise(m, plan.pivots, plan.order, size, work, out.summary + first, stride)
        for part in range(plan.kept_parts):
            matrix = out.matrix + (part * (m + 1) * m * stride + first)
            for i in range((m + 1) * m):
                store(matrix, i * stride, load(work.matrix, i * size + part * LANES))


@compiled
def eliminate_1(layout: Layout, plan: Pivoting, matrices: Matrices, out: Outputs, work: Work) -> None:
    _eliminate(zeros(1), layout, plan, matrices, out, work)


@compiled
def eliminate_2(layout: Layout, plan: Pivoting, matrices: Matrices, out: Outputs, work: Work) -> None:
    _eliminate(zeros(2), layout, plan, matrices, out, work)


@compiled
def eliminate_3(layout: Layout, plan: Pivoting, matrices: Matrices, out: Outputs, work: Work) -> None:
    _eliminate(zeros(3), layout, plan, matrices, out, work)
