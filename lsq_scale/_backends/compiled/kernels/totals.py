"""The Gram matrices of groups in two floats, a tile of one group's rows at a time.

A sum that starts at a bias of more than twice the sum of its terms' sizes stays within a factor of two of
itself. So the change that each term makes is exact, and a fused multiply-add finds what the term lost (Rump's
extraction). That takes six operations, where adding a product to a double-double takes fifteen.
"""

import math
from typing import NamedTuple

from .expansions import above, load_wide, plus, times
from .grams import Layout, Rows, larger, prefetch_row
from .pointers import Codes, Doubles, Integers, compiled, inlined
from .vectors import (
    LANES,
    broadcast,
    fma,
    gather,
    load,
    row_offsets,
    store,
    store_each,
    total,
    two_sum,
    zeros,
)

_AHEAD = 16  # rows
_BIAS = 1.5  # times the norm of each factor; the product of the norms bounds the terms' sizes


class Work(NamedTuple):
    height: int
    """The rows of a tile. The rounding errors of the low parts grow with it."""
    stride: int
    w: Doubles
    z: Doubles
    """For each column: the high parts of z - origin, and then the low parts."""
    weighted: Doubles
    """The same times w."""
    bias: Doubles


@inlined
def _read_weights(layout: Layout, rows: Rows, order: Codes, n: int, record: Doubles, work: Work) -> bool:
    """Count the observations, of which the group's first is its origin. Tell whether any weight is not 1."""
    is_weighted = False
    count = record[0]
    for i in range(n):
        w = rows.w[order[i]]
        work.w[i] = w
        is_weighted |= w != 1
        if w > 0 and count == 0:
            for j in range(layout.m):
                at = order[i] * rows.down + j * rows.across
                record[1 + j] = rows.values[at] * layout.origin_mask[j]
                if rows.has_low:
                    record[1 + layout.column_step + j] = rows.low[at] * layout.origin_mask[j]
        count += w > 0
    record[0] = count
    for i in range(n, n + LANES):
        work.w[i] = 0.0
    return is_weighted


@inlined
def _read_columns(layout: Layout, rows: Rows, order: Codes, n: int, record: Doubles, work: Work) -> None:
    nothing = broadcast(0.0)
    for i in range(0, n, LANES):
        offsets = row_offsets(order, True, i, n - 1, rows.down, LANES)
        w = load(work.w, i)
        for j in range(layout.m):
            z = two_sum(gather(rows.values + j * rows.across, offsets), broadcast(-record[1 + j]))
            if rows.has_low:
                low = gather(rows.low + j * rows.across, offsets)
                z = plus(z, two_sum(low, broadcast(-record[1 + layout.column_step + j])))
            store_each(work.z + (2 * j * work.stride + i), work.stride, above(w, nothing, z))


@inlined
def _measure_columns(layout: Layout, n: int, is_weighted: bool, record: Doubles, work: Work) -> None:
    """Weight each column, and find its bias and its reach."""
    stride = work.stride
    lanes = work.bias + layout.m
    reach = record + (1 + 2 * layout.column_step)
    for j in range(layout.m):
        squares = broadcast(0.0)
        farthest = broadcast(reach[j])
        for i in range(0, n, LANES):
            z = load_wide(work.z + (2 * j * stride + i), stride, zeros(2))
            weighted = z
            if is_weighted:
                weighted = times(z, (load(work.w, i),))
                store_each(work.weighted + (2 * j * stride + i), stride, weighted)
            squares = fma(weighted[0], z[0], squares)
            farthest = larger(farthest, larger(z[0], -z[0]))
        work.bias[j] = _BIAS * math.sqrt(total(squares))
        store(lanes, 0, farthest)
        for lane in range(LANES):
            reach[j] = max(reach[j], lanes[lane])


@inlined
def _add_products(
    left: Doubles, right: Doubles, stride: int, n: int, bias: float, entry: Doubles, step: int
) -> None:
    """Add Σ left·right to the two parts of an entry, which are a ``step`` apart."""
    high = broadcast(bias)
    low = broadcast(0.0)
    for i in range(0, n, LANES):
        a = load(left, i)
        b = load(right, i)
        raised = fma(a, b, high)
        lost = fma(a, b, high - raised)
        low += fma(a, load(right, stride + i), fma(load(left, stride + i), b, lost))
        high = raised
    # The lanes lie on the grid of the bias, and so add up exactly.
    rounded, error = two_sum(entry[0], total(high - broadcast(bias)))
    rounded, error = two_sum(rounded, error + (entry[step] + total(low)))
    entry[0] = rounded
    entry[step] = error


@compiled
def group_totals(
    layout: Layout, rows: Rows, order: Codes, ends: Integers, groups: int, table: Doubles, work: Work
) -> None:
    """Fill a table of zeros. ``order`` lists the rows group by group, and ``ends`` says where each ends."""
    m = layout.m
    stride = work.stride
    last = ends[groups - 1] - 1
    start = 0
    for group in range(groups):
        record = table + group * layout.width
        sums = record + (1 + 4 * layout.column_step)
        for first in range(start, ends[group], work.height):
            n = min(work.height, ends[group] - first)
            if order[first + n - 1] - order[first] > _AHEAD * n:
                for i in range(first + _AHEAD, min(first + n + _AHEAD, last)):
                    prefetch_row(rows, m, order[i])
            is_weighted = _read_weights(layout, rows, order + first, n, record, work)
            _read_columns(layout, rows, order + first, n, record, work)
            _measure_columns(layout, n, is_weighted, record, work)
            weighted = work.weighted if is_weighted else work.z
            for i in range(m):
                left = weighted + 2 * i * stride
                for band in range(m // 2 + 1):
                    j = i + band if i + band < m else i + band - m
                    entry = sums + (band * layout.column_step + i)
                    bias = work.bias[i] * work.bias[j]
                    _add_products(left, work.z + 2 * j * stride, stride, n, bias, entry, layout.part_step)
        start = ends[group]
