"""The step that takes their effects out of a block's columns, and leaves out its singletons."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._backends import Block, backend_of
from ..._numerics.double import Double, two_sum
from ..._sources.changes import changed_data
from ..._types import Array, Bools, Codes, Floats
from .levels import BlockLevels, Levels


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
class _Located:
    block: Block
    """The rows that are kept."""
    codes: list[Array]
    rows: Codes | slice
    """The rows of the table that the codes count. A device gets only those that the block needs."""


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

    def __call__(self, block: Block) -> Block:
        found = self._located(block)
        block = found.block
        if not block.n:
            return block
        backend = backend_of(block)
        p = block.p
        low = None
        if self.exactly:
            exact = self._exact(found)
            columns = exact.hi
            low = exact.lo[:, :p]
        else:
            table = self.effects[found.rows]
            columns = backend.less_effects(block, block.local(self.shift), table, found.codes)
        resolution = block.resolution
        if resolution is None:
            resolution = np.full(p, backend.resolution(block.X))
        X = columns[:, :p]
        return replace(block, X=X, y=columns[:, p:], origin=None, resolution=resolution, low=low)

    def without_singletons(self, block: Block) -> Block:
        return self._located(block).block

    def _located(self, block: Block) -> _Located:
        backend = backend_of(block)
        xp = backend.xp
        on_host = isinstance(block.y, np.ndarray)
        codes = []
        rows: list[Codes] = []
        dropped = None
        for key in self.keys:
            levels = BlockLevels.of(block, key.names)
            places = key.levels.find(levels.labels)
            numbers = places + np.int32(key.first)
            if not on_host:
                start = sum(map(len, rows))
                rows.append(numbers)
                numbers = np.arange(start, start + len(places), dtype=np.int32)
            if key.kept is not None:
                numbers[~key.kept.take(places)] = -1
            unknown = places.min() < 0
            if unknown:
                numbers[places < 0] = -2
            codes.append(levels.by_row(block, numbers))
            least = int(xp.min(codes[-1])) if unknown or key.kept is not None else 0
            if least == -2:
                raise changed_data("a key has a level that the first did not find")
            if least == -1:
                dropped = codes[-1] < 0 if dropped is None else dropped | (codes[-1] < 0)
        if dropped is not None:
            kept = xp.astype(xp.nonzero(~dropped)[0], xp.int32)
            block = backend.select(block, kept)
            codes = [backend.take(each, kept) for each in codes]
        return _Located(block=block, codes=codes, rows=slice(None) if on_host else np.concatenate(rows))

    def _exact(self, found: _Located) -> Double:
        block = found.block
        backend = backend_of(block)
        xp = backend.xp

        def placed(array: Floats | Bools) -> Array:
            return backend.from_host(array, block.y)

        shift = two_sum(self.shift, np.zeros_like(self.shift) if block.origin is None else -block.origin)
        shift = Double(placed(shift.hi), placed(shift.lo))
        high = placed(self.effects[found.rows])
        low = None if self.low is None else placed(self.low[found.rows])
        parts = []
        start = 0
        for tile in backend.tiles(block):
            values = xp.concat([backend.as_float64(tile.X), backend.as_float64(tile.y)], axis=1)
            left = two_sum(values, -shift.hi) - shift.lo
            for each in found.codes:
                codes = each[start : start + tile.n]
                effects = backend.take(high, codes)
                left -= effects if low is None else Double(effects, backend.take(low, codes))
            if self.spanned is not None:
                left = Double(*(xp.where(placed(self.spanned), 0.0, half) for half in (left.hi, left.lo)))
            parts.append(left)
            start += tile.n
        return Double(xp.concat([part.hi for part in parts]), xp.concat([part.lo for part in parts]))
