"""Sums for each label of a key, or each combination of several keys' labels, merged across blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._backends import Block, Key, backend_of, host_backend
from .._types import Codes, Floats, Ints, Labels
from .levels import BlockLevels, Columns, Levels, labels_of, may_wait

_MAX_WAITING = 64  # tables; they are added one after another
_HARDLY_ANY_REPEATS = 0.95  # labels for each entry
_GROWTH_WITHOUT_REPEATS = 6  # how many times as many entries may wait until they are looked at again


@dataclass(frozen=True, kw_only=True)
class KeyedSums:
    """A label may be listed several times, with a part of its sums each time."""

    labels: Columns
    counts: Ints
    """The rows behind each entry."""
    sums: Floats
    """The first axis is that of the entries."""

    @property
    def levels(self) -> Labels:
        """The labels of the first key."""
        return labels_of(self.labels[0])


@dataclass(frozen=True)
class WaitingSums:
    """Tables that are yet to be added up. Memory grows with the labels, and time with the entries."""

    tables: tuple[KeyedSums, ...]
    large: bool
    distinct: int = 0
    """So many labels were found to have hardly any repeats, as where each row is a cell of its own."""

    @staticmethod
    def of(block: Block, names: Sequence[str], add_up: Callable[[Key], Floats]) -> WaitingSums:
        """Return what ``add_up`` makes of the combination of some keys of a block."""
        levels = BlockLevels.of(block, names)
        key = levels.as_key()
        if levels.codes is None:
            counts = np.broadcast_to(np.int64(1), block.n)
        else:
            counts = backend_of(block).count_codes(key.codes, len(levels))
        return WaitingSums((KeyedSums(labels=levels.labels, counts=counts, sums=add_up(key)),), block.large)

    def __add__(self, other: WaitingSums) -> WaitingSums:
        both = WaitingSums(
            tables=self.tables + other.tables,
            large=self.large or other.large,
            distinct=max(self.distinct, other.distinct),
        )
        first = both.tables[0]
        width = 1 + len(first.labels) + math.prod(first.sums.shape[1:])
        lengths = [len(each.counts) for each in both.tables]
        if sum(lengths) <= _GROWTH_WITHOUT_REPEATS * both.distinct:
            return both
        if len(lengths) <= _MAX_WAITING and may_wait(lengths, width):
            return both
        levels, places = both._numbered(range(len(first.labels)))
        if len(levels) > _HARDLY_ANY_REPEATS * sum(lengths):  # Adding would free no memory.
            return replace(both, distinct=len(levels))
        return WaitingSums((both._total(levels, places),), both.large)

    def total(self, keys: Sequence[int] | None = None) -> KeyedSums:
        """List once each label that has rows: of all the keys, or of some."""
        return self._total(*self._numbered(range(len(self.tables[0].labels)) if keys is None else keys))

    def unlabelled(self, keys: Sequence[int]) -> list[Floats]:
        """Return the sums of `total`, in any order and in any number of parts."""
        levels, places = self._numbered(keys)
        if len(levels) == sum(map(len, places)):
            return [table.sums for table in self.tables]
        return [self._sums(len(levels), places)]

    def _numbered(self, keys: Sequence[int]) -> tuple[Levels, list[Codes]]:
        lists = [tuple(table.labels[j] for j in keys) for table in self.tables]
        return Levels.of_used(lists, [table.counts > 0 for table in self.tables], in_order=False)

    def _total(self, levels: Levels, places: list[Codes]) -> KeyedSums:
        counts = np.zeros(len(levels), dtype=np.int64)
        for table, codes in zip(self.tables, places, strict=True):
            np.add.at(counts, codes, table.counts)  # An entry without a place has no rows.
        return KeyedSums(labels=levels.labels(), counts=counts, sums=self._sums(len(levels), places))

    def _sums(self, count: int, places: list[Codes]) -> Floats:
        shape = self.tables[0].sums.shape[1:]
        width = math.prod(shape)
        sums = np.zeros((count, width))
        if width:
            for table, codes in zip(self.tables, places, strict=True):
                rows = table.sums.reshape(len(codes), width)
                host_backend(self.large).add_rows(sums, codes, rows, np.zeros(width))
        return sums.reshape(count, *shape)
