"""The step that takes their effects out of a block's columns, and leaves out its singletons."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._backends import Block, Key, backend_of
from ..._numerics.double import Double, two_sum
from ..._reductions.levels import BlockLevels, Levels
from ..._reductions.low_parts import LowParts
from ..._sources.changes import changed_data
from ..._types import Array, Bools, Floats


@dataclass(frozen=True)
class Lookup:
    """From a block's labels to the rows of a table of effects."""

    names: tuple[str, ...]
    """The block's keys."""
    levels: Levels
    first: int
    """The row of the first level."""
    kept: Bools | None = None
    """The levels that have rows besides singletons, if not all."""


@dataclass(frozen=True)
class Within:
    keys: tuple[Lookup, ...]
    shift: Floats
    effects: Floats
    """Of ``[X y] - shift``, with a row for each level of each key."""
    exactly: bool
    """Whether to subtract in double-double, so that effects far larger than the rest cost it no digit."""
    low: Floats | None = None
    """What refinement has added to the effects."""
    spanned: Bools | None = None
    """The columns of which nothing but rounding is left. They become exactly zero."""

    keeps_width: ClassVar[bool] = True

    def __call__(self, block: Block) -> Block:
        block, keys = self._located(block)
        if not block.n:
            return block
        backend = backend_of(block)
        p = block.p
        low = None
        y_low = None
        if self.exactly:
            exact = self._exact(block, keys)
            columns = exact.hi
            low = exact.lo[:, :p]
            y_low = exact.lo[:, p:]
        else:
            columns = backend.less_effects(block, block.local(self.shift), self.effects, keys)
        resolution = block.resolution
        if resolution is None:
            resolution = np.full(p, backend.resolution(block.X))
        X = columns[:, :p]
        y = columns[:, p:]
        return replace(block, X=X, y=y, origin=None, resolution=resolution, low=low, y_low=y_low, exact={})

    def without_singletons(self, block: Block) -> Block:
        return self._located(block)[0]

    def _located(self, block: Block) -> tuple[Block, list[Key]]:
        """Return the rows that are no singletons, and keys whose levels are rows of the effects."""
        backend = backend_of(block)
        xp = backend.xp
        keys = []
        dropped = None
        for key in self.keys:
            levels = BlockLevels.of(block, key.names)
            places = key.levels.find(levels.labels)
            unused = places < 0 if key.kept is None else (places < 0) | ~key.kept.take(places)
            rows = levels.by_row(block, unused) if unused.any() else None
            if rows is not None and xp.any(rows):
                if xp.any(levels.by_row(block, places < 0)):
                    raise changed_data("a key has a level that the first did not find")
                dropped = rows if dropped is None else dropped | rows
            keys.append(levels.as_key(places + np.int32(key.first)))
        if dropped is None:
            return block, keys
        kept = backend.row_numbers(~dropped)
        return backend.select(block, kept), [Key(backend.take(key.codes, kept), key.levels) for key in keys]

    def _exact(self, block: Block, keys: list[Key]) -> Double:
        backend = backend_of(block)
        xp = backend.xp

        def placed(array: Floats | Bools) -> Array:
            return backend.from_host(array, block.y)

        shift = two_sum(self.shift, np.zeros_like(self.shift) if block.origin is None else -block.origin)
        shift = Double(placed(shift.hi), placed(shift.lo))
        highs = [placed(self.effects[key.levels]) for key in keys]
        lows = [None if self.low is None else placed(self.low[key.levels]) for key in keys]
        parts = []
        start = 0
        for tile in backend.tiles(block):
            values = xp.concat([backend.as_float64(tile.X), backend.as_float64(tile.y)], axis=1)
            left = two_sum(values, -shift.hi) - shift.lo
            rounded_away = LowParts.of(tile)
            if rounded_away is not None:
                left += rounded_away.times(tile, np.eye(len(self.shift))[rounded_away.columns])
            for key, high, low in zip(keys, highs, lows, strict=True):
                codes = key.codes[start : start + tile.n]
                effects = backend.take(high, codes)
                left -= effects if low is None else Double(effects, backend.take(low, codes))
            if self.spanned is not None:
                left = Double(*(xp.where(placed(self.spanned), 0.0, half) for half in (left.hi, left.lo)))
            parts.append(left)
            start += tile.n
        return Double(xp.concat([part.hi for part in parts]), xp.concat([part.lo for part in parts]))
