"""From a block to the rows of its Gram matrices, and the choice of their arithmetic."""

from dataclasses import replace

import numpy as np

from ..._backends import Block, backend_of
from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Rows
from ..._numerics.double import two_sum
from ..._sources.dataset import is_large
from ..._sources.origins import exact_values, single_columns
from ..._types import EPS, Array, Floats

_WORK = 512  # what a value costs here, beside one of a plain fit


def pays_kernels(rows: int, columns: int) -> bool:
    return is_large(_WORK * rows * columns)


def arithmetic_for(like: Array, large: bool) -> GramArithmetic:
    """Return that of an array's device."""
    return backend_of(Block(X=like, y=like, large=large)).gram_arithmetic()


def host_arithmetic(large: bool) -> GramArithmetic:
    return arithmetic_for(np.empty((0, 0)), large)


def rows_of(block: Block) -> Rows:
    """Copy a block, on its device."""
    backend = backend_of(block)
    xp = backend.xp
    values = backend.design(replace(block, w=None), np.zeros(block.p + block.k))
    w = xp.ones_like(values[:, 0]) if block.w is None else backend.as_float64(block.w)
    columns = single_columns(block)
    if block.origin is None and not columns:
        return Rows(values=values, low=None, w=w)
    origin = np.zeros(block.p + block.k) if block.origin is None else block.origin
    exact = two_sum(values, backend.from_host(np.append(0.0, origin), block.y))
    for j, column in columns.items():
        given = exact_values(block, column)
        # Zero times the block's own value keeps the NaN of a masked entry.
        exact.hi[:, 1 + j] = given.hi + 0.0 * values[:, 1 + j]
        exact.lo[:, 1 + j] = given.lo
    return Rows(values=exact.hi, low=exact.lo, w=w)


def host_rows_of(block: Block) -> Rows:
    rows = rows_of(block)
    to_host = backend_of(block).to_host
    low = None if rows.low is None else to_host(rows.low)
    return Rows(values=to_host(rows.values), low=low, w=to_host(rows.w))


def resolution_of(block: Block) -> Floats:
    return np.full(block.p, EPS) if block.resolution is None else block.resolution
