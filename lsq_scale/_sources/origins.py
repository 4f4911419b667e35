"""Giving the dates and long integers of a block another origin, where its own would cost their digits.

A source chooses the origin from all the rows. It may be that of a sentinel, whose rows are then left out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from .._backends import Block
from .._backends.integers import EXACT, Integers, is_far, long_columns
from .._backends.matrices import CodedMatrix, SelectedRows, SideBySide, parts_of, some_columns
from .._types import Array, Floats, Ints


def integers_of(block: Block) -> dict[int, Integers]:
    """Return `Block.integers`, and the long ones among the integers that the block holds as they are."""
    integers = dict(block.integers)
    for start, part in _parts(block):
        selected = isinstance(part, SelectedRows)
        for j, column in long_columns(part.array if selected else part).items():
            integers[start + j] = column[part.rows] if selected else column
    return integers


def moved_integers(block: Block, columns: Ints, first: int = 0) -> dict[int, Integers]:
    """Return `Block.integers` for a step that puts some columns of ``[X y]`` in the places from ``first``."""
    integers = integers_of(block)
    places = np.flatnonzero(np.isin(columns, list(integers))).tolist() if integers else []
    return {first + at: integers[int(columns[at])] for at in places}


def recentred(block: Block) -> Block:
    """Return a selection of rows with origins from among them."""
    origins = {}
    for j, column in integers_of(block).items():
        old = 0.0 if block.origin is None else block.origin[j]
        if is_far(column.rounded() - old):
            origins[j] = (column, column.middle())
    return _about(block, origins)


def about_shift(block: Block, shift: Floats) -> Block:
    """Return new rows with the origins of a model, where their own would round the values near those."""
    distance = np.abs(block.local(shift[: block.p + block.k]))
    if not block.integers and not distance.max(initial=0.0) > EXACT / 2:
        return block
    origins = {
        j: (column, float(shift[j]))
        for j, column in integers_of(block).items()
        if distance[j] * column.per_unit > EXACT / 2
    }
    return _about(block, origins)


def _parts(block: Block) -> Iterator[tuple[int, Array]]:
    """Yield the dense matrices of ``[X y]`` on the host, each after the place of its first column."""
    start = 0
    for part in (*parts_of(block.X), block.y):
        if isinstance(part.array if isinstance(part, SelectedRows) else part, np.ndarray):
            yield start, part
        start += part.shape[1]


def _about(block: Block, origins: Mapping[int, tuple[Integers, float]]) -> Block:
    if not origins or not isinstance(block.y, np.ndarray):
        return block
    p = block.p
    origin = np.zeros(p + block.k) if block.origin is None else block.origin.copy()
    X = block.X
    y = block.y
    for j, (column, new) in origins.items():
        origin[j] = new
        if j >= p:
            y = y.astype(np.float64)
            y[:, j - p] = column.less(new) + 0.0 * y[:, j - p]  # Zero times NaN keeps a masked entry missing.
        elif isinstance(X, CodedMatrix):
            place = int(np.searchsorted(X.numeric_columns, j))
            X = replace(X, numeric=_with_column(X.numeric, place, column.less(new)))
        else:
            X = _with_column(X, j, column.less(new))
    given = {j: column for j, (column, _) in origins.items()}
    return replace(block, X=X, y=y, origin=origin, integers={**block.integers, **given})


def _with_column(matrix: Array, j: int, values: Floats) -> SideBySide:
    stored = [part.array[part.rows] if isinstance(part, SelectedRows) else part for part in parts_of(matrix)]
    matrix = SideBySide(tuple(stored))
    (old,) = some_columns(matrix, slice(j, j + 1)).parts
    left = some_columns(matrix, slice(0, j)).parts
    right = some_columns(matrix, slice(j + 1, matrix.shape[1])).parts
    return SideBySide((*left, values[:, None] + 0.0 * old, *right))
