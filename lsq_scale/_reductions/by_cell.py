"""Sums for each combination of several keys' labels that occurs, and their merge by label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._backends import Key, backend_of
from .._types import Array, Floats, Ints, Labels
from .by_key import united

_REPEATS = 3
"""A merge sorts the cells only once it may have listed each so many times."""


def cells_of(codes: Sequence[Array], sizes: Sequence[int]) -> tuple[Key, Ints]:
    """Number the combinations of some codes, on their device. Return those numbers, and each one's codes."""
    backend = backend_of(codes[0])
    xp = backend.xp
    numbers = xp.zeros_like(codes[0], dtype=xp.int64)
    cells: Ints = np.zeros((1, 0), dtype=np.int64)
    for column, size in zip(codes, sizes, strict=True):
        numbers = numbers * size + xp.astype(column, xp.int64)
        if len(cells) * size <= numbers.shape[0]:  # Counting is cheaper than sorting.
            used = backend.count_codes(xp.astype(numbers, xp.int32), len(cells) * size) > 0
            found = np.flatnonzero(used)
            numbers = backend.take(backend.from_host(np.cumsum(used) - 1, numbers), numbers)
        else:
            unique = xp.unique_inverse(numbers)
            found = np.asarray(backend.to_host(unique.values))
            numbers = xp.astype(unique.inverse_indices, xp.int64)
        cells = np.column_stack([cells[found // size], found % size])
    return Key(xp.astype(numbers, xp.int32), np.arange(len(cells))), cells


@dataclass(frozen=True, kw_only=True)
class CellSums:
    """Memory grows with the cells. One may be listed several times, with a part of its sums each time."""

    levels: tuple[Labels, ...]
    """Of each key."""
    cells: Ints
    """Shape (cells, keys): codes into the levels."""
    sums: Floats
    """The first axis is that of the cells."""
    distinct: int
    """At least so many cells differ."""

    def __add__(self, other: CellSums) -> CellSums:
        levels = []
        theirs = other.cells.copy()
        for j, pair in enumerate(zip(self.levels, other.levels, strict=True)):
            labels, places = united(*pair)
            levels.append(labels)
            if not isinstance(places, slice):
                theirs[:, j] = places[theirs[:, j]]
        both = CellSums(
            levels=tuple(levels),
            cells=np.concatenate([self.cells, theirs]),
            sums=np.concatenate([self.sums, other.sums]),
            distinct=max(self.distinct, other.distinct),
        )
        return both.by(range(len(levels))) if len(both.cells) > _REPEATS * both.distinct else both

    def by(self, keys: Sequence[int]) -> CellSums:
        """Add up over all keys but these, and list each cell once."""
        levels = tuple(self.levels[j] for j in keys)
        key, cells = cells_of([self.cells[:, j] for j in keys], [len(each) for each in levels])
        columns = self.sums.reshape(len(self.sums), -1).T
        sums = np.array(
            [np.bincount(key.codes, column, len(cells)) for column in columns], dtype=np.float64
        ).T
        shape = (len(cells), *self.sums.shape[1:])
        return CellSums(levels=levels, cells=cells, sums=sums.reshape(shape), distinct=len(cells))
