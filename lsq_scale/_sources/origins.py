"""A block's exact columns, and giving them another origin where its own would cost their digits.

A source chooses the origin from all the rows. It may be that of a sentinel, whose rows are then left out.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._backends import Block, backend_of, is_sparse
from .._backends.exact_columns import EXACT, ExactColumn, Scaled, is_far
from .._backends.matrices import CodedMatrix, SelectedRows, SideBySide, parts_of, some_columns
from .._numerics.double import Double
from .._types import Array, Floats, Ints
from .long_numbers import long_columns


def exact_columns(block: Block) -> dict[int, ExactColumn]:
    """Return `Block.exact`, and the long ones among the integers that the block holds as they are."""
    held = long_columns(block.X) | {block.p + j: column for j, column in long_columns(block.y).items()}
    return held | dict(block.exact)


def single_columns(block: Block) -> dict[int, ExactColumn]:
    """Return the `exact_columns`, with one for each column of a coded group."""
    return {
        start + j: column
        for start, group in exact_columns(block).items()
        for j, column in enumerate(group.singly())
    }


def moved_exact(block: Block, columns: Ints, first: int = 0) -> dict[int, ExactColumn]:
    """Return `Block.exact` for a step that puts some columns of ``[X y]`` in the places from ``first``."""
    exact = single_columns(block)
    places = np.flatnonzero(np.isin(columns, list(exact))).tolist() if exact else []
    return {first + at: exact[int(columns[at])] for at in places}


def beside_residuals(block: Block, r: Array) -> Block:
    """Return a block with residuals in place of y, and so with exact values for X alone."""
    return replace(block.with_targets(r, block.w), exact=moved_exact(block, np.arange(block.p)))


def scaled_exact(block: Block, exponent: Ints) -> dict[int, ExactColumn]:
    """Return `Block.exact` for `Backend.scaled`."""
    return {j: Scaled(column, int(exponent[j])) for j, column in single_columns(block).items()}


def exact_values(block: Block, column: ExactColumn) -> Double:
    """Return a column on the device of a block."""
    exact = column.exactly()
    return Double(_beside(block, exact.hi), _beside(block, exact.lo))


def _beside(block: Block, values: Array) -> Array:
    if isinstance(values, np.ndarray):
        return backend_of(block).from_host(values, block.y)
    return backend_of(values).to_host(values) if isinstance(block.y, np.ndarray) else values


def recentred(block: Block) -> Block:
    """Return a selection of rows with origins from among them."""
    origins = {}
    for j, column in exact_columns(block).items() if block.n else ():
        if column.reach == math.inf:
            continue
        values = column.rounded()
        xp = backend_of(values).xp
        old = 0.0 if block.origin is None else block.origin[j]
        if is_far(float(xp.min(values)) - old, float(xp.max(values)) - old):
            origins[j] = (column, float(values[block.n // 2]))
    return _about(block, origins)


def about_shift(block: Block, shift: Floats) -> Block:
    """Return new rows with the origins of a model, where their own would round the values near those."""
    distance = np.abs(block.local(shift[: block.p + block.k]))
    if not block.exact and not distance.max(initial=0.0) > EXACT / 2:
        return block
    origins = {
        j: (column, float(shift[j]))
        for j, column in exact_columns(block).items()
        if distance[j] > column.reach
    }
    return _about(block, origins)


def _about(block: Block, origins: Mapping[int, tuple[ExactColumn, float]]) -> Block:
    if not origins:
        return block
    p = block.p
    backend = backend_of(block)
    origin = np.zeros(p + block.k) if block.origin is None else block.origin.copy()
    X = block.X
    y = block.y
    for j, (column, new) in origins.items():
        origin[j] = new
        values = _beside(block, column.less(new))
        if j >= p:
            y = backend.as_float64(_with_column(y, j - p, values))
        elif isinstance(X, CodedMatrix):
            place = int(np.searchsorted(X.numeric_columns, j))
            X = replace(X, numeric=_with_column(X.numeric, place, values))
        else:
            X = _with_column(X, j, values)
    given = {j: column for j, (column, _) in origins.items()}
    return replace(block, X=X, y=y, origin=origin, exact={**block.exact, **given})


def _with_column(matrix: Array, j: int, values: Array) -> Array:
    """Put other values in a column. Zero times the old ones keeps the NaN of a missing entry."""
    if is_sparse(matrix):
        from scipy import sparse

        column = sparse.csr_array(values[:, None] + 0.0 * matrix[:, [j]].toarray())
        return sparse.hstack([matrix[:, :j], column, matrix[:, j + 1 :]], format="csr")
    if not isinstance(values, np.ndarray):
        backend = backend_of(matrix)
        copy = backend.xp.asarray(backend.as_float64(matrix), copy=True)
        copy[:, j] = values + 0.0 * copy[:, j]
        return copy
    stored = [part.array[part.rows] if isinstance(part, SelectedRows) else part for part in parts_of(matrix)]
    matrix = SideBySide(tuple(stored))
    (old,) = some_columns(matrix, slice(j, j + 1)).parts
    left = some_columns(matrix, slice(0, j)).parts
    right = some_columns(matrix, slice(j + 1, matrix.shape[1])).parts
    return SideBySide((*left, values[:, None] + 0.0 * old, *right))
