"""The read that sums the columns by level, and keeps each row's codes."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..._backends import Block, backend_of, host_backend
from ..._execution.memory import release_freed_memory
from ..._execution.merge import merge_all
from ..._reductions.gram import Gram, gram_of, merge_grams, screened_gram_of
from ..._reductions.levels import BlockLevels, Columns, Levels, may_wait
from ..._types import Codes, Floats
from .confined import Support

_LONG_TABLE = 2**24  # values


@dataclass(frozen=True)
class _Run:
    """For some consecutive rows: entry ``first + codes`` of a table. The codes take as few bytes as serve."""

    codes: Codes
    first: int = 0


@dataclass(frozen=True)
class _Table:
    labels: Columns
    sums: Floats | None
    """Σw·[1, X - shift, y - shift] for each entry of the labels; None for a key that is not absorbed."""
    shift: Floats
    weight: float
    rows: tuple[_Run, ...] | None
    """None if each row is an entry."""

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
        if may_wait(lengths, width):
            return both
        if max(lengths) * width > _LONG_TABLE:
            release_freed_memory()
        # Move the sums to the heaviest table's shift, where the correction is small beside the columns.
        shift = max(both.tables, key=lambda table: table.weight).shift
        levels, sums, places = both._added(shift, in_order=False)
        weight = sum(table.weight for table in both.tables)
        rows = tuple(both._runs(places, len(levels)))
        total = _Table(labels=levels.labels(), sums=sums, shift=shift, weight=weight, rows=rows)
        return Waiting((total,), both.large)

    def finished(self, shift: Floats) -> KeySums:
        """Add up the tables about a shift."""
        levels, sums, places = self._added(shift, in_order=True)
        sums = np.empty((len(levels), 0)) if sums is None else sums
        codes = np.empty(sum(map(_count_rows, self.tables)), dtype=_narrowest(len(levels)))
        start = 0
        for run in self._runs(places, len(levels)):
            out = codes[start : start + len(run.codes)]
            np.add(
                run.codes,
                np.array(run.first).astype(codes.dtype),
                out=out,
                dtype=codes.dtype,
                casting="unsafe",
            )
            start += len(out)
        return KeySums(levels=levels, sums=sums, codes=codes)

    def _runs(self, places: list[Codes], count: int) -> Iterator[_Run]:
        """Number the rows by so many levels, given the level of each entry. Share what codes can be."""
        for table, numbers in zip(self.tables, places, strict=True):
            first = int(numbers[0])
            shifted = numbers[-1] - first == len(numbers) - 1 and (np.diff(numbers) == 1).all()
            numbers = numbers.astype(_narrowest(count), copy=False)
            if table.rows is None:
                yield _Run(numbers)
            for run in table.rows or ():
                if shifted:
                    yield _Run(run.codes, run.first + first)
                else:
                    yield _Run(numbers.take(run.codes.astype(np.intp) + run.first, mode="wrap"))

    def _added(self, shift: Floats, in_order: bool) -> tuple[Levels, Floats | None, list[Codes]]:
        """Return the levels that have rows, their sums, and the level of each table's entries."""
        lists = [table.labels for table in self.tables]
        parts = [table.sums for table in self.tables if table.sums is not None]
        if not parts:
            levels, places = Levels.of(lists, in_order)
            return levels, None, places
        levels, places = Levels.of_used(lists, [part[:, 0] > 0 for part in parts], in_order)
        sums = np.zeros((len(levels), 1 + len(shift)))
        for table, part, codes in zip(self.tables, parts, places, strict=True):
            host_backend(self.large).add_rows(sums, codes, part, np.append(0, table.shift - shift))
        return levels, sums, places


def _count_rows(table: _Table) -> int:
    return len(table) if table.rows is None else sum(len(run.codes) for run in table.rows)


def _narrowest(count: int) -> np.dtype[np.signedinteger]:
    return np.min_scalar_type(-count - 1)


@dataclass(frozen=True)
class Sums:
    gram: Gram
    keys: Mapping[str, Waiting]
    weights: tuple[Floats, ...]
    """Of the rows, in runs, if there are any."""
    supports: Mapping[str, Support]
    """For each key that is not absorbed, where the rows' codes are kept."""

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            gram=merge_grams(self.gram, other.gram),
            keys=_merged(self.keys, other.keys),
            weights=self.weights + other.weights,
            supports={name: support + other.supports[name] for name, support in self.supports.items()},
        )


@dataclass(frozen=True)
class SumsByLevel:
    """The work on one block."""

    keys: Mapping[str, tuple[str, ...]]
    """The block's keys that make up each absorbed one."""
    with_rows: bool
    """Whether to keep the rows' weights and codes, and those of the block's other keys too."""
    twins: Container[str] = ()
    """Those of the others that are the same as an absorbed key, and so need no codes of their own."""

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
        supports = {name: Support.of(block, name) for name in self._others(block)}
        return Sums(gram=gram, keys=keys, weights=weights, supports=supports)

    def _others(self, block: Block) -> list[str]:
        absorbed = {name for names in self.keys.values() for name in names}
        return [name for name in block.keys if self.with_rows and name not in absorbed]

    def _of_span(self, span: Block, shift: Floats, weight: float) -> Mapping[str, Waiting]:
        backend = backend_of(span)
        levels = {name: BlockLevels.of(span, names) for name, names in self.keys.items()}
        found = backend.sums_by_keys(span, span.local(shift), [key.as_key() for key in levels.values()])
        sums = dict(zip(levels, found, strict=True))
        levels |= {
            name: BlockLevels.of(span, [name]) for name in self._others(span) if name not in self.twins
        }
        waiting = {}
        for name, key in levels.items():
            rows: tuple[_Run, ...] | None = ()
            if self.with_rows and key.codes is None:
                rows = None
            elif self.with_rows:
                rows = (_Run(backend.to_host(key.codes).astype(_narrowest(len(key)))),)
            own = sums.get(name)
            if own is not None and own.base is not None and 2 * own.size < own.base.size:
                own = own.copy()  # A short table may wait for long, and must not keep the others alive.
            table = _Table(labels=key.labels, sums=own, shift=shift, weight=weight, rows=rows)
            waiting[name] = Waiting((table,), span.large)
        return waiting


def _merged(ours: Mapping[str, Waiting], theirs: Mapping[str, Waiting]) -> Mapping[str, Waiting]:
    return {name: waiting + theirs[name] for name, waiting in ours.items()}
