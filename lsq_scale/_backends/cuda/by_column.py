"""Looking at the columns of a matrix on a GPU: their values, their ranges and their sums."""

from typing import Any

import cupy
import numpy as np

from ..._types import Array, Floats, Ints
from ..block import Block
from ..primitives import WeightStats
from . import plans
from .device import NULL, all_up, alone, layout_of, parameters, run


def widened(card: plans.Card, block: Block, rows: Ints | None = None) -> Array:
    """Return ``[X y]`` in float64: the given rows, or all of them in the order in which X is laid out."""
    layout = layout_of(block)
    by_column = rows is None and layout.by_column
    count = block.n if rows is None else len(rows)
    out = cupy.empty((count, layout.p + layout.k), order="F" if by_column else "C")
    if out.size:
        listed = NULL if rows is None else cupy.asarray(np.ascontiguousarray(rows, dtype=np.int64))
        run(plans.widen(card, layout, out.size), *parameters(block), listed, count, np.int32(by_column), out)
    return out


def _tallies(
    name: str, fields: int, card: plans.Card, block: Block, shift: Array = NULL, *more: Any
) -> Floats:
    """Run a kernel that includes by_column.cu. Return its tallies, of shape (fields, p, parts)."""
    if block.p == 0:
        return np.empty((fields, 0, 1))
    launch, width = plans.by_column(name, card, layout_of(block), block.n)
    parts = cupy.empty((launch.parts, block.p, fields))
    run(launch, *parameters(block, shift), np.int32(width), parts, *more)
    return np.ascontiguousarray(parts.get().T)  # NumPy sums pairwise along the last axis only


def ranges(card: plans.Card, matrix: Array) -> Floats:
    """Return the least and the greatest value of each column, as two rows."""
    least, most = _tallies("ranges", 2, card, alone(matrix))
    return np.stack([least.min(axis=1), most.max(axis=1)])


def weight_stats(card: plans.Card, w: Array) -> WeightStats:
    least, most, logs = _tallies("weight_stats", 3, card, alone(w[:, None]))
    return WeightStats(least=float(least.min()), most=float(most.max()), log_sum=float(logs.sum()))


def sums(card: plans.Card, block: Block, shift: Floats, scale: Floats, top: float) -> Floats:
    """Return the Σv, Σv·z and Σv·z² of `Backend.column_sums` for each column, as three rows."""
    at, times = all_up(shift, scale)
    found = [
        _tallies("column_sums", 3, card, alone(matrix, block.w), at[left:], times[left:], float(top))
        for matrix, left in ((block.X, 0), (block.y, block.p))
    ]
    return np.hstack([tallies.sum(axis=2) for tallies in found])
