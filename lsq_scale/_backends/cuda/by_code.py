"""Counting, sorting and summing the rows of a block by their codes, on a GPU."""

import cupy
import numpy as np

from ..._numerics.double import Double
from ..._types import Array, Floats, Ints
from ..block import Block
from . import memory, plans
from .device import NULL, floats_up, layout_of, parameters, run


def _checked(codes: Array) -> Array:
    if len(codes) >= 2**31:
        raise ValueError("A GPU takes labels for fewer than 2³¹ rows at once. Use smaller chunks.")
    return cupy.ascontiguousarray(codes, np.int32)


def count_codes(card: plans.Card, codes: Array, count: int) -> Ints:
    counts = cupy.zeros(count, np.int32)
    if len(codes):
        run(plans.count_codes(card, len(codes), count), _checked(codes), len(codes), np.int32(count), counts)
    return np.asarray(counts.get(), dtype=np.int64)


def sorted_rows(codes: Array, count: int) -> Array:
    """Return the row numbers as int64, sorted by code and otherwise in order."""
    # CuPy's sort is stable. It goes by radix, so it takes a pass for each byte of the type.
    return codes.astype(np.min_scalar_type(count - 1), copy=False).argsort()


def dealt(card: plans.Card, first: int, end: int, count: int, seed: int) -> Array:
    codes = cupy.empty(end - first, np.int32)
    run(plans.dealt(card, len(codes)), int(first), len(codes), np.uint32(count), np.uint64(seed), codes)
    return codes


def sums_by_code(
    card: plans.Card, block: Block, shift: Floats, codes: Array, count: int, exactly: bool
) -> Double:
    """See `Backend.sums_by_code`. A table that is too large for the card is made some columns at a time."""
    m = 1 + block.p + block.k
    words = 1 + exactly
    codes = _checked(codes)
    order = sorted_rows(codes, count)
    at = floats_up(shift)
    width = memory.items_at_once(m, 8 * words * count, memory.stored_bytes(block))
    slabs = [
        _slab(card, block, at, codes, order, left, (words, count, min(width, m - left))).get()
        for left in range(0, m, width)
    ]
    table = slabs[0] if len(slabs) == 1 else np.concatenate(slabs, axis=2)
    return Double(table[0], table[1] if exactly else np.broadcast_to(0.0, table[0].shape))


def _slab(
    card: plans.Card,
    block: Block,
    shift: Array,
    codes: Array,
    order: Array,
    left: int,
    shape: tuple[int, int, int],
) -> Array:
    """Return the table's columns from ``left`` on, with the axes (hi and perhaps lo, code, column)."""
    words, _, m = shape
    table = cupy.zeros(shape)
    into = (np.int32(left), np.int32(m), table[0], table[1] if words == 2 else NULL)
    for level, length in enumerate(plans.chunk_lengths(card, block.n, m)):
        chunks = plans.ceil(block.n, length)
        launch = plans.sums_by_code(layout_of(block), chunks, m, carried=level > 0)
        arguments = (*parameters(block, shift), codes, order, length, *into)
        if chunks == 1:
            run(launch, *arguments, NULL, NULL, NULL)
            break
        codes = cupy.empty(chunks, np.int32)
        high, low = cupy.empty((2, chunks, m))
        run(launch, *arguments, codes, high, low)
        block = Block(high, low)
    return table
