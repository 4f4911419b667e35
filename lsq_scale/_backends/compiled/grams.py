"""The arithmetic of small Gram matrices, by the kernels."""

import functools

import numpy as np

from ..._numerics.expansion import Expansion
from ..._types import Array, Bools, Floats, Ints
from ..grams.portable import GramArithmetic
from ..grams.records import MIN_PIVOT, PADDING, TILE, Earlier, Eliminated, Grams, Layout, Pivoting, Rows
from ..portable import Backend
from .calling import Argument, aligned_zeros, doubles, rounded_up, run

_PIECE_VALUES = 2**21
_CACHED_VALUES = 2**19
_TILED_GROUP = 12  # rows in a group, on average, from which tiles are quicker than single rows
_BATCH = 8  # as in `kernels.grams`


class CompiledGrams(GramArithmetic):
    backend: Backend

    def piece_rows(self, layout: Layout, count: int) -> int:
        # Each piece makes a table of totals, to be merged. Where that is small, the rows stay in the cache.
        table = count * layout.width
        values = max(_CACHED_VALUES, min(16 * table, _PIECE_VALUES), table)
        return max(values // layout.m, 1024)

    def totals(self, rows: Rows, codes: Array, count: int, layout: Layout) -> Grams:
        records = _codes(codes)
        if (records[1:] < records[:-1]).any():
            order, ends = self.backend.rows_by_code(records, count)
        else:
            order = np.arange(rows.n, dtype=np.int32)
            ends = np.searchsorted(records, np.arange(count, dtype=np.int32), side="right")
        totals = Grams.empty(count, layout)
        if layout.parts == 2 and rows.n >= _TILED_GROUP * count:
            stride = TILE + PADDING
            z, weighted = aligned_zeros(4 * layout.m * stride).reshape(2, -1)
            work = (TILE, stride, aligned_zeros(stride), z, weighted, np.zeros(layout.m + PADDING))
            groups = (order, ends, count)
            run("totals", "group_totals", _described(layout), _rows(rows), *groups, totals.table, work)
        else:
            records = records.take(order)
            _add_rows(rows, order, records, records, 1.0, totals)
        return totals

    def running(self, rows: Rows, starts: Bools, seeds: Grams, seed_of: Ints, decay: float) -> Grams:
        # The records: that of no rows, the seeds, and one for each row.
        first = 1 + len(seeds)
        table = _table(first + rows.n, seeds.layout)
        table[0] = 0.0
        table[1:first] = seeds.table
        steps = np.arange(rows.n, dtype=np.int32)
        sources = np.where(starts, 1 + seed_of, first - 1 + steps)
        _add_rows(rows, steps, sources, first + steps, decay, Grams(table, seeds.layout))
        return Grams(table[first:], seeds.layout)

    def merged(self, a: Grams, at_a: Ints, b: Grams, at_b: Ints, factors: Floats | None = None) -> Grams:
        layout = a.layout
        n = len(at_a)
        factors = np.ones(n) if factors is None else doubles(factors)
        merges = (n, doubles(a.table), _codes(at_a), doubles(b.table), _codes(at_b), factors)
        out = _table(n, layout)
        run(
            "grams",
            f"merge_{layout.parts}",
            _described(layout),
            merges,
            np.zeros(layout.width),
            out,
            _work(layout),
        )
        return Grams(out, layout)

    def transformed(self, rows: Rows, codes: Ints, origins: Floats, matrices: Floats) -> Floats:
        width = matrices.shape[2]
        out = np.empty(rows.n * width + PADDING)
        tables = (_codes(codes), doubles(origins), np.append(matrices, np.zeros(PADDING)), width)
        run("grams", "transform_rows", _rows(rows), rows.n, rows.m, *tables, np.empty(rows.m), out)
        return out[:-PADDING].reshape(rows.n, width)

    def eliminated(self, grams: Grams, pivoting: Pivoting, earlier: Earlier | None = None) -> Eliminated:
        layout = grams.layout
        m = layout.m
        n = len(grams)
        q = pivoting.pivots
        order = _codes(pivoting.order)
        plan = (
            order,
            _codes(layout.entry[order][:, order]),
            q,
            doubles(pivoting.raw_noise),
            float(pivoting.size_noise),
            MIN_PIVOT,
            layout.centred,
            pivoting.kept_parts,
        )
        stride = rounded_up(n, 2 * PADDING) + PADDING  # so that the rows do not share their sets of the cache
        solved = (q + 1) * (1 + m - q)
        head = np.empty((2 * m + 2, stride))
        summary = np.empty((solved + 4 * (m - q) + 4, stride))
        matrix = np.empty((pivoting.kept_parts, m + 1, m, stride))
        room = aligned_zeros((m + 9) * layout.parts * m * PADDING).reshape(m + 9, -1)
        work = (room[8:], room[5:8], *room[:5])
        table = doubles(grams.table)
        matrices = (n, table, False, table, order, table, False)
        if earlier is not None:
            factors = np.where(earlier.places < 0, -1.0, earlier.factors)
            places = _codes(np.maximum(earlier.places, 0))
            matrices = (
                n,
                table,
                True,
                doubles(earlier.grams.table),
                places,
                factors,
                bool((earlier.factors != 1).any()),
            )
        outputs = (head, summary, matrix, stride)
        run("elimination", f"eliminate_{layout.parts}", _described(layout), plan, matrices, outputs, work)
        remainder, centred, diagonal, load = summary[solved:-4, :n].reshape(4, m - q, n)
        amplification, largest, least, coarseness = summary[-4:, :n]
        return Eliminated(
            matrix=Expansion(tuple(matrix[..., :n])),
            inverse=head[:m, :n],
            floor=head[m : 2 * m, :n],
            variances=summary[: q + 1, :n],
            solution=summary[q + 1 : solved, :n].reshape(q + 1, m - q, n),
            remainder=remainder,
            centred=centred,
            diagonal=diagonal,
            load=load,
            count=head[-2, :n],
            weight=head[-1, :n],
            amplification=amplification,
            largest=largest,
            least=least,
            coarseness=coarseness,
        )


def _codes(values: Array) -> Array:
    return np.ascontiguousarray(values, dtype=np.int32)


@functools.lru_cache(16)
def _described(layout: Layout) -> Argument:
    """Return the fields of `kernels.grams.Layout`."""
    first_row = _codes(np.pad(layout.entry[0], (0, layout.column_step - layout.m)))
    return (layout.m, layout.width, layout.column_step, layout.part_step, first_row, layout.origin_mask)


def _table(count: int, layout: Layout) -> Floats:
    """Return room for records whose vectors lie within cache lines. The count comes just before the first."""
    raw = np.empty(count * layout.width + PADDING)
    start = (-raw.ctypes.data // raw.itemsize - 1) % PADDING
    return raw[start : start + count * layout.width].reshape(count, layout.width)


def _work(layout: Layout) -> Floats:
    return aligned_zeros(5 * _BATCH * layout.parts * layout.column_step + layout.part_step)


def _rows(rows: Rows) -> Argument:
    """Return the fields of `kernels.grams.Rows`."""
    values = low = rows.values
    if rows.low is not None:
        values = doubles(rows.values)
        low = doubles(rows.low)
    down, across = (stride // values.itemsize for stride in values.strides)
    return (values, low, rows.low is not None, down, across, doubles(rows.w))


def _add_rows(rows: Rows, order: Array, sources: Array, targets: Array, decay: float, grams: Grams) -> None:
    steps = (rows.n, _rows(rows), order, _codes(sources), _codes(targets), float(decay))
    layout = grams.layout
    run("grams", f"add_rows_{layout.parts}", _described(layout), steps, grams.table, _work(layout))
