"""Work on each row of a block: residuals and their products, leverages, and faults.

A kernel takes up to `row_plans.COLUMNS` columns of X, so a wider X goes through it in bands.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add, iadd

import cupy
import numpy as np

from ..._numerics.double import Double
from ..._types import Array, Floats
from ..block import Block
from . import memory, plans, row_plans
from .device import added, all_up, alone, layout_of, parameters, run, transposed_design, unweighted

READS = 4
"""The most reads of X that are quicker than cuBLAS on a converted copy."""
TARGETS = 32
"""The most targets for one launch of the kernel for the products, whose partial sums take memory."""


def _bands(width: int) -> list[slice]:
    """Cut so many columns into runs. No columns make one run."""
    lefts = range(0, max(width, 1), row_plans.COLUMNS)
    return [slice(left, min(left + row_plans.COLUMNS, width)) for left in lefts]


def _coefficients(coef: Double, exactly: bool) -> Floats:
    """Return coefficients in the order that combination.cu takes."""
    return np.stack([coef.hi.T, coef.lo.T], axis=2) if exactly else np.asarray(coef.hi.T)


def _band_combinations(
    card: plans.Card, block: Block, shift: Floats, coef: Double, scale: Floats, exactly: bool
) -> Array:
    """Return ((y - shift) + A·coef)·scale, with a first axis of hi and, if ``exactly``, lo."""
    targets = len(scale)
    out = cupy.empty((1 + exactly, block.n, targets))
    if out.size:
        at, b, times = all_up(shift, _coefficients(coef, exactly), scale)
        launch = row_plans.residuals(card, layout_of(block), block.n, targets, exactly)
        run(launch, *parameters(block, at), b, np.int32(targets), times, out)
    return out


def _by_band(
    card: plans.Card, block: Block, shift: Floats, coef: Double, scale: Floats, exactly: bool
) -> Iterator[Array]:
    """Yield the terms of `_band_combinations` for each band of X. The last has y and the intercept."""
    *others, last = _bands(block.p)
    for band in others:
        slopes = Double.joined(Double.of(np.zeros((1, len(scale)))), coef[1:][band])
        yield _band_combinations(card, alone(block.X[:, band]), shift[band], slopes, scale, exactly)
    if others:
        coef = Double.joined(coef[:1], coef[1:][last])
    rest = Block(block.X[:, last] if others else block.X, block.y)
    yield _band_combinations(card, rest, shift[last.start :], coef, scale, exactly)


def combinations(card: plans.Card, block: Block, shift: Floats, coef: Floats, scale: Floats) -> Array:
    """Return ((y - shift) + A·coef)·scale, where the block may have no y."""
    if len(scale) <= READS * row_plans.TARGETS:
        return reduce(iadd, _by_band(card, block, shift, Double.of(coef), scale, False))[0]
    p = block.p
    at, b, times = all_up(shift, coef, scale)
    b = b.reshape(coef.shape)
    out = cupy.empty((block.n, len(scale)))
    for rows, Zt in _transposed_spans(block, at, len(scale)):
        values = out[rows]
        cupy.matmul(Zt[1 : 1 + p].T, b[1:], out=values)
        if block.k:
            values += Zt[1 + p :].T
        values += b[0]
        del Zt  # so that the next takes its place
    if (scale != 1).any():
        out *= times
    return out


def _transposed_spans(block: Block, shift: Array, vectors: int) -> Iterator[tuple[slice, Array]]:
    """Yield runs of rows with their [1, X - shift, y - shift]ᵀ, and leave room for so many vectors."""
    length = memory.span_rows(block, 1 + block.p + vectors)
    for number, span in enumerate(unweighted(block).split(length)):
        yield slice(number * length, number * length + span.n), transposed_design(span, shift)


def exact_residuals(card: plans.Card, block: Block, shift: Floats, coef: Double) -> Double:
    terms = _by_band(card, block, shift, -coef, np.ones(block.k), True)
    return reduce(add, (Double(term[0], term[1]) for term in terms))


def residual_products(
    card: plans.Card, block: Block, shift: Floats, coef: Double, exactly: bool
) -> tuple[Double, Floats]:
    """Return AᵀWr and Σw·r², in float64 or ``exactly``."""
    if block.p <= row_plans.COLUMNS:
        total = _band_products(card, block, shift, -coef, exactly)
    else:
        spans = block.split(memory.span_rows(block, 12 * block.k))
        total = reduce(add, (_wide_products(card, span, shift, coef, exactly) for span in spans))
    return total[:-1], total.hi[-1]


def _band_products(card: plans.Card, block: Block, shift: Floats, coef: Double, exactly: bool) -> Double:
    """Return AᵀWr and then the row Σw·r², for r = (y - shift) + A·coef."""
    p = block.p
    totals = []
    for first in range(0, block.k, TARGETS):
        some = slice(first, first + TARGETS)
        part = Block(block.X, block.y[:, some], block.w)
        at, b = all_up(np.append(shift[:p], shift[p:][some]), _coefficients(coef[:, some], exactly))
        sums = []
        for span in part.split(plans.rows_at_once(card, (32 if exactly else 4) * (p + 2) * part.k)):
            launch = row_plans.residual_products(card, layout_of(span), span.n, span.k, exactly)
            parts = cupy.empty((launch.parts, span.k * (p + 2)))
            run(launch, *parameters(span, at), b, np.int32(span.k), 1.0, parts, 0, 1)
            sums.append(added(parts))
        totals.append(reduce(add, sums))
    total = Double.joined(*totals)
    return Double(total.hi.reshape(-1, p + 2).T, total.lo.reshape(-1, p + 2).T)


def _wide_products(card: plans.Card, block: Block, shift: Floats, coef: Double, exactly: bool) -> Double:
    """Do as `_band_products` does for a residual, by two reads: one for r, and one for its products."""
    k = block.k
    if exactly:
        exact = exact_residuals(card, block, shift, coef)
        r = cupy.concatenate([exact.hi, exact.lo], axis=1)
    else:
        r = combinations(card, block, shift, -coef.hi, np.ones(k))
    found = []
    for band in _bands(block.p):
        part = Block(block.X[:, band], r, block.w)
        zeros = np.zeros((1 + part.p, part.k))
        found.append(_band_products(card, part, np.append(shift[band], zeros[0]), Double.of(zeros), exactly))
    total = Double.joined(found[0][:1], *(each[1:-1] for each in found), found[0][-1:])
    return total[:, :k] + total[:, k:] if exactly else total


def squared_norms(card: plans.Card, block: Block, shift: Floats, matrix: Floats) -> Array:
    p = block.p
    width = matrix.shape[1]
    out = cupy.empty(block.n)
    if not block.n:
        return out
    if max(p, width - 1) > row_plans.NORMS:
        at, L = all_up(shift, matrix)
        for rows, Zt in _transposed_spans(block, at, width):
            U = L.reshape(matrix.shape).T @ Zt
            U *= U
            U.sum(axis=0, out=out[rows])
            del Zt, U  # so that the next take their places
        return out
    block = unweighted(block)
    groups = plans.ceil(width, row_plans.GROUP)
    launch = row_plans.squared_norms(card, layout_of(block), block.n, groups)
    padded = np.zeros((1 + launch.kernel.macro("EACH"), groups * row_plans.GROUP))
    padded[: 1 + p, :width] = matrix
    i, j = np.nonzero(matrix)
    at, L = all_up(shift, padded.reshape(len(padded), groups, row_plans.GROUP).swapaxes(0, 1))
    run(launch, *parameters(block, at), L, np.int32(groups), np.int32((i - j).max(initial=0)), out)
    return out


def row_faults(card: plans.Card, block: Block) -> Array:
    if block.p <= row_plans.COLUMNS and block.k <= row_plans.TARGETS:
        block = unweighted(block)
        faults = cupy.empty(block.n, np.int8)
        if block.n:
            run(row_plans.row_faults(card, layout_of(block), block.n), *parameters(block), faults)
        return faults
    bands = (matrix[:, band] for matrix in (block.X, block.y) for band in _bands(matrix.shape[1]))
    return reduce(cupy.maximum, (row_faults(card, alone(band)) for band in bands))
