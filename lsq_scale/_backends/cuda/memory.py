"""How much of a GPU's memory to work in, beside the data.

A share of the data's own size keeps the count of spans, and so of launches, from growing with the rows.
"""

import cupy

from ..block import Block
from .plans import ceil

LEAST_ROOM = 192 * 10**6
"""The bytes to work in, however small the data."""
SHARE = 8
"""Large data may have one byte for every so many of its own."""

_UNASKED = 2**24  # bytes that are taken without a look at the free memory, which costs a call of the driver
_SORTING = 2  # numbers for each row, for which sorting by code needs room beyond its result
_ALIGNED = 32  # rows; spans that begin at multiples of it take the same variants of the kernels


def free_bytes() -> int:
    """Return what the current GPU has free for CuPy's pool to grow by."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0]
    return int(min(free, pool.get_limit() - pool.total_bytes()) if pool.get_limit() else free)


def items_at_once(count: int, item_bytes: int, data_bytes: int) -> int:
    """Return how many to take at once, of so many items that each need memory. The runs are about equal."""
    needed = count * item_bytes
    room = max(LEAST_ROOM, ceil(data_bytes, SHARE))
    if min(needed, room) > _UNASKED:
        free = free_bytes() + cupy.get_default_memory_pool().free_bytes()
        # Halving keeps the result, and so a fit's bits, from following every change in the free memory.
        while min(needed, room) > max(free // 2, _UNASKED):
            room //= 2
    return max(ceil(count, max(ceil(needed, room), 1)), 1)


def rows_at_once(n: int, vectors: int, data_bytes: int) -> int:
    """Return how many of n rows to take at once, to hold so many float64 numbers for each."""
    rows = items_at_once(n, 8 * vectors, data_bytes)
    return min(_ALIGNED * ceil(rows, _ALIGNED), 2**31 - _ALIGNED)


def span_rows(block: Block, vectors: int) -> int:
    return rows_at_once(block.n, block.k + vectors + _SORTING, stored_bytes(block))


def stored_bytes(block: Block) -> int:
    return int(block.n * (block.p * block.X.dtype.itemsize + block.k * block.y.itemsize))
