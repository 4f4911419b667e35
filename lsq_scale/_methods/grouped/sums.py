"""The Gram matrix of each group, as a reduction over blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import add

import numpy as np

from ..._backends import NUMPY, Block, Key, backend_of
from ..._backends.grams.records import Grams, Layout, Rows
from ..._execution.merge import merge_all
from ..._reductions.by_key import add_at, compacted, united
from ..._types import Floats, Ints, Labels
from .labels import group_key, places_among
from .rows import arithmetic_for, host_arithmetic, host_rows_of, pays_kernels, resolution_of, rows_of

_GROUP = "group"
_HOST_VALUES = 2**21  # that a later read copies at once


@dataclass(frozen=True)
class KeyedGrams:
    """A matrix for each label, on the host. Some may have no rows."""

    levels: Labels
    grams: Grams
    log_weights: Floats
    large: bool

    @staticmethod
    def of(rows: Rows, key: Key, layout: Layout, large: bool) -> KeyedGrams:
        arithmetic = arithmetic_for(rows.values, large)
        count = len(key.levels)
        grams = arithmetic.totals(rows, key.codes, count, layout)
        return KeyedGrams(levels=key.levels, grams=grams, log_weights=np.zeros(count), large=large)

    @staticmethod
    def by_number(rows: Rows, groups: Ints, layout: Layout, large: bool) -> KeyedGrams:
        """Sum host rows, whose labels are the numbers of their groups."""
        levels = np.flatnonzero(np.bincount(groups))
        codes = np.empty(levels[-1] + 1, dtype=np.int32)
        codes[levels] = np.arange(len(levels))
        return KeyedGrams.of(rows, Key(codes[groups], levels), layout, large)

    def __add__(self, other: KeyedGrams) -> KeyedGrams:
        levels, places = united(self.levels, other.levels)
        ours = np.arange(len(levels))
        ours[len(self.levels) :] = -1
        theirs = np.full(len(levels), -1)
        theirs[places] = np.arange(len(other.levels))
        large = self.large or other.large
        with np.errstate(all="ignore"):
            grams = host_arithmetic(large).merged(self.grams, ours, other.grams, theirs)
        log_weights = add_at(self.log_weights, other.log_weights, places, len(levels))
        return KeyedGrams(levels=levels, grams=grams, log_weights=log_weights, large=large)

    def in_order(self, count: int) -> Grams:
        """Return the matrices of `by_number`, with one for every group."""
        grams = Grams.empty(count, self.grams.layout)
        grams.table[self.levels] = self.grams.table
        return grams


@dataclass(frozen=True)
class GroupSums:
    keyed: KeyedGrams
    resolution: Floats

    def __add__(self, other: GroupSums) -> GroupSums:
        return GroupSums(self.keyed + other.keyed, np.maximum(self.resolution, other.resolution))


@dataclass(frozen=True)
class FirstRead:
    """Sums every group, on the block's device."""

    keys: tuple[str, ...]
    layout: Layout

    def __call__(self, block: Block) -> GroupSums | None:
        large = block.large or pays_kernels(block.n, self.layout.m)
        key = group_key(block, self.keys)
        size = arithmetic_for(block.y, large).piece_rows(self.layout, len(key.levels))
        pieces = replace(block, keys={_GROUP: key}).split(size)
        keyed = merge_all((self._of_piece(piece, large) for piece in pieces), add)
        return None if keyed is None else GroupSums(keyed, resolution_of(block))

    def unscreened(self, block: Block) -> GroupSums | None:
        """Do the same, unless the block has a row that is no observation."""
        if block.w is not None and not backend_of(block).weight_stats(block.w).usable:
            return None
        sums = self(block)
        return sums if sums is not None and np.isfinite(sums.keyed.grams.sums.rounded).all() else None

    def _of_piece(self, piece: Block, large: bool) -> KeyedGrams:
        key = piece.keys[_GROUP]
        if len(key.levels) * self.layout.width > piece.n:  # A few empty records cost less than counting rows.
            key, _ = compacted(piece, key)
        rows = rows_of(piece)
        keyed = KeyedGrams.of(rows, key, self.layout, large)
        if piece.w is None:
            return keyed
        to_host = backend_of(piece).to_host
        logs = np.bincount(to_host(key.codes), np.log(to_host(rows.w)), len(key.levels))
        return replace(keyed, log_weights=np.asarray(logs, dtype=np.float64))


@dataclass(frozen=True)
class ChosenGroups:
    """Finds the rows of some groups in a later read."""

    keys: tuple[str, ...]
    levels: Labels
    exponent: Ints
    """Shape (groups, m)."""

    def rows(self, block: Block) -> Iterator[tuple[Rows, Ints]]:
        """Yield them on the host and scaled, with the number of each one's group."""
        key = group_key(block, self.keys)
        groups = places_among(self.levels, key.levels)[backend_of(block).to_host(key.codes)]
        size = max(_HOST_VALUES // self.exponent.shape[1], 1)
        for start in range(0, block.n, size):
            numbers = groups[start : start + size]
            chosen = numbers >= 0
            if not chosen.any():
                continue
            rows = host_rows_of(block.rows(start, start + size))
            if not chosen.all():
                rows = rows[chosen]
                numbers = numbers[chosen]
            yield rows.scaled(NUMPY.take(self.exponent, numbers)) if self.exponent.any() else rows, numbers


@dataclass(frozen=True)
class SecondRead:
    """Sums some groups again."""

    chosen: ChosenGroups
    layout: Layout
    large: bool

    def __call__(self, block: Block) -> KeyedGrams | None:
        pieces = self.chosen.rows(block)
        return merge_all((KeyedGrams.by_number(*piece, self.layout, self.large) for piece in pieces), add)
