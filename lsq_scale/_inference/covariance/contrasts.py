"""A quick proof that some columns have full rank beside absorbed effects: a few rows of each block show it.

What the effects span in all rows, they span in any of them. So a sample is fitted by its own dummies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._backends import Block, backend_of
from ..._types import Array, Floats, Ints

_ROWS = 64  # and two for each column, in each of the two parts of a sample
_RIDGE = 1e-9  # makes the dummies independent, and leaves under 1e-5 of what they span
_CLEAR = 1e-8  # of the samples' squares


@dataclass(frozen=True, kw_only=True)
class Contrasts:
    gram: Floats
    """Of what the dummies leave of the columns, without the weights."""
    squares: float
    """The trace of the columns' own."""

    @staticmethod
    def of(
        block: Block, wanted: Array, keys: Sequence[tuple[str, ...]], columns: Callable[[Block], Array]
    ) -> Contrasts | None:
        """Sample the wanted rows. ``keys`` has the names of each absorbed key among those of the block."""
        backend = backend_of(block)
        rows = np.flatnonzero(backend.to_host(wanted))
        if not len(rows):
            return None
        codes = sorted((_codes(block, names) for names in keys), key=np.max)
        rows = rows[_sample(codes[-1][rows], _ROWS + 2 * block.p)]
        U = backend.to_host(columns(backend.select(block, backend.from_host(rows, wanted))))
        D = np.hstack([1.0 * (each[rows, None] == np.unique(each[rows])) for each in codes])
        left = U - D @ np.linalg.solve(D.T @ D + _RIDGE * np.eye(D.shape[1]), D.T @ U)
        return Contrasts(gram=left.T @ left, squares=float(np.sum(U * U)))

    def __add__(self, other: Contrasts) -> Contrasts:
        return Contrasts(gram=self.gram + other.gram, squares=self.squares + other.squares)

    def show_full_rank(self, floor: float) -> bool:
        """``floor`` is a singular value that counts as zero in any case."""
        return bool(np.linalg.eigvalsh(self.gram)[0] > _CLEAR * self.squares + floor**2)


def _codes(block: Block, names: tuple[str, ...]) -> Ints:
    """Number the combinations of some keys, on the host."""
    backend = backend_of(block)
    first, *others = (block.keys[name] for name in names)
    codes = np.asarray(backend.to_host(first.codes), dtype=np.int64)
    for key in others:
        codes = np.unique(codes * len(key.levels) + backend.to_host(key.codes), return_inverse=True)[1]
    return codes


def _sample(codes: Ints, count: int) -> Ints:
    """Choose rows that share their levels, for a key with many; and rows from anywhere, for one with few."""
    sizes = np.bincount(codes)
    shared = np.where(sizes > 1, sizes, 0)
    first_levels = (shared > 0) & (np.cumsum(shared) - shared < count)
    together = np.flatnonzero(first_levels[codes])[:count]
    if np.count_nonzero(sizes) > count:
        return together
    return np.union1d(together, np.random.default_rng(0).integers(len(codes), size=count))
