"""The read that sums the columns by level, and keeps each row's codes.

Where the rows come in no order, a block has nearly a level for each, and a merge of two tables would cost as
much as reading them. So tables wait in a list until they are several times as long as their sum can be.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..._backends import Block, backend_of, host_backend
from ..._execution.merge import merge_all
from ..._reductions.gram import Gram, gram_of, merge_grams, screened_gram_of
from ..._types import Array, Codes, Floats
from .levels import BlockLevels, Columns, Levels

_WAITING = 2**23  # values that may wait in any case
_GROWTH = 3  # how many times the longest table the waiting ones may be


@dataclass(frozen=True)
class _Table:
    labels: Columns
    sums: Floats | None
    """Σw·[1, X - shift, y - shift] for each entry of the labels; None for a key that is not absorbed."""
    shift: Floats
    weight: float
    rows: tuple[Array, ...]
    """The entry of each row, in runs and in as few bytes as serve. A slice stands for one entry each."""

    def __len__(self) -> int:
        return len(self.labels[0])


@dataclass(frozen=True)
class KeySums:
    """One key, with its levels in order."""

    levels: Levels
    sums: Floats
    """Σw·[1, X - shift, y - shift] for each level."""
    codes: Codes
    """The level of each row, in as few bytes as serve."""


@dataclass(frozen=True)
class Waiting:
    """The tables of one key for consecutive rows."""

    tables: tuple[_Table, ...]
    large: bool

    def __add__(self, other: Waiting) -> Waiting:
        both = Waiting(self.tables + other.tables, self.large or other.large)
        lengths = [len(table) for table in both.tables]
        width = 2 + len(both.tables[0].shift)
        if sum(lengths) <= max(_WAITING // width, _GROWTH * max(lengths)):
            return both
        # A step to the heaviest shift is short beside the norm of the columns.
        shift = max(both.tables, key=lambda table: table.weight).shift
        levels, sums, places = both._added(shift, in_order=False)
        narrow = np.min_scalar_type(len(levels))
        rows: list[Array] = []
        for table, numbers in zip(both.tables, places, strict=True):
            numbers = numbers.astype(narrow)
            for run in table.rows:
                rows.append(np.empty(len(numbers if isinstance(run, slice) else run), dtype=narrow))
                _renumber(run, numbers, rows[-1])
        weight = sum(table.weight for table in both.tables)
        return Waiting((_Table(levels.labels(), sums, shift, weight, tuple(rows)),), both.large)

    def finished(self, shift: Floats, n: int) -> KeySums:
        """Add up the tables about a shift. ``n`` counts the rows whose codes were kept."""
        levels, sums, places = self._added(shift, in_order=True)
        codes = np.empty(n, dtype=np.min_scalar_type(-len(levels) - 1))
        start = 0
        for table, numbers in zip(self.tables, places, strict=True):
            numbers = numbers.astype(codes.dtype, copy=False)
            for run in table.rows:
                own = codes[start : start + len(numbers if isinstance(run, slice) else run)]
                _renumber(run, numbers, own)
                start += len(own)
        return KeySums(levels=levels, sums=np.empty((len(levels), 0)) if sums is None else sums, codes=codes)

    def _added(self, shift: Floats, in_order: bool) -> tuple[Levels, Floats | None, list[Codes]]:
        """Return the levels that have rows, their sums, and the level of each table's entries."""
        used = [None if table.sums is None else table.sums[:, 0] > 0 for table in self.tables]
        used = [None if mask is None or mask.all() else mask for mask in used]
        lists = [
            table.labels if mask is None else tuple(each[mask] for each in table.labels)
            for table, mask in zip(self.tables, used, strict=True)
        ]
        levels, places = Levels.of(lists, in_order)
        if self.tables[0].sums is None:
            return levels, None, places
        sums = np.zeros((len(levels), 1 + len(shift)))
        for at, (table, mask) in enumerate(zip(self.tables, used, strict=True)):
            assert table.sums is not None
            if mask is not None:
                numbers = np.full(len(table), -1, dtype=np.int32)
                numbers[mask] = places[at]
                places[at] = numbers
            host_backend(self.large).add_rows(sums, places[at], table.sums, np.append(0, table.shift - shift))
        return levels, sums, places


def _renumber(run: Array, numbers: Array, out: Array) -> None:
    if isinstance(run, slice):
        out[:] = numbers
    elif len(numbers) < len(run) and np.array_equal(numbers, np.arange(len(numbers)) + int(numbers[0])):
        np.add(run, numbers[0], out=out, dtype=out.dtype, casting="unsafe")
    else:
        numbers.take(run, mode="wrap", out=out)


@dataclass(frozen=True)
class Sums:
    gram: Gram
    keys: Mapping[str, Waiting]
    weights: tuple[Floats, ...]
    """Of the rows, in runs, if there are any."""

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            gram=merge_grams(self.gram, other.gram),
            keys=_merged(self.keys, other.keys),
            weights=self.weights + other.weights,
        )


@dataclass(frozen=True)
class SumsByLevel:
    """The work on one block."""

    keys: Mapping[str, tuple[str, ...]]
    """The block's keys that make up each absorbed one."""
    with_rows: bool
    """Whether to keep the rows' weights and codes, and those of the block's other keys too."""

    def __call__(self, block: Block) -> Sums | None:
        return self._of(block, screened_gram_of(block))

    def unscreened(self, block: Block) -> Sums | None:
        return self._of(block, gram_of(block))

    def _of(self, block: Block, gram: Gram | None) -> Sums | None:
        if gram is None:
            return None
        backend = backend_of(block)
        shift = gram.moments.mean.hi
        spans = list(block.split(max(4 * backend.piece_values // (1 + len(shift)), 1024)))
        weight = gram.moments.weight / len(spans)
        keys = merge_all((self._of_span(span, shift, weight) for span in spans), _merged)
        assert keys is not None
        weights: tuple[Floats, ...] = ()
        if self.with_rows and block.w is not None:
            weights = (np.array(backend.to_host(backend.as_float64(block.w))),)
        return Sums(gram=gram, keys=keys, weights=weights)

    def _of_span(self, span: Block, shift: Floats, weight: float) -> Mapping[str, Waiting]:
        backend = backend_of(span)
        levels = {name: BlockLevels.of(span, names) for name, names in self.keys.items()}
        found = backend.sums_by_keys(
            span, span.local(shift), [key.as_key(key.labels[0]) for key in levels.values()]
        )
        sums = dict(zip(levels, found, strict=True))
        if self.with_rows:
            absorbed = {name for names in self.keys.values() for name in names}
            levels.update({name: BlockLevels.of(span, [name]) for name in span.keys if name not in absorbed})
        waiting = {}
        for name, key in levels.items():
            rows: tuple[Array, ...] = ()
            if self.with_rows and key.codes is None:
                rows = (slice(None),)
            elif self.with_rows:
                rows = (backend.to_host(key.codes).astype(np.min_scalar_type(len(key))),)
            own = sums.get(name)
            if own is not None and own.base is not None and 2 * own.size < own.base.size:
                own = own.copy()  # A short table may wait for long, and must not keep the others alive.
            table = _Table(labels=key.labels, sums=own, shift=shift, weight=weight, rows=rows)
            waiting[name] = Waiting((table,), span.large)
        return waiting


def _merged(ours: Mapping[str, Waiting], theirs: Mapping[str, Waiting]) -> Mapping[str, Waiting]:
    return {name: waiting + theirs[name] for name, waiting in ours.items()}
