"""The levels of a key that may have millions, and may combine several columns: listing and finding them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._backends import Block, Key, backend_of
from .._sources.keys import read_key
from .._sources.labels import label_of, refuse_two_types, sorted_labels
from .._types import Array, Bools, Codes, Ints, Labels
from .by_key import as_list, compacted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Entries:
    """Labels that are Python's objects, as codes. A dictionary that blocks share is hashed only once."""

    dictionary: Labels
    codes: Codes

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: Bools | slice) -> Entries:
        return Entries(self.dictionary, self.codes[which])


Column: TypeAlias = Labels | Entries
Columns: TypeAlias = tuple[Column, ...]
"""Some levels, by their label in each column of the key."""

_SPARSENESS = 8  # how many times as long as its integers their range may be, for a table to take its place
_SHORT_RANGE = 2**16

_WAITING = 2**23  # values that may wait in any case
_GROWTH = 3  # how many times the longest table the waiting ones may be, while it is short
_FEW_LABELS = 2**12  # up to which a binary search is as quick as a hash table

_hashing = threading.Lock()  # pandas builds an index's hash table at its first use, without a lock


def listed(levels: Labels, codes: Codes | Ints | None = None) -> Column:
    """Return the levels that some codes name, by default all."""
    if levels.dtype != object:
        return levels if codes is None else levels.take(codes)
    codes = np.arange(len(levels)) if codes is None else codes
    return Entries(levels, codes.astype(np.int32, copy=False))


def labels_of(column: Column) -> Labels:
    return column.dictionary.take(column.codes) if isinstance(column, Entries) else column


def may_wait(lengths: Sequence[int], width: int) -> bool:
    """Tell whether tables by level may stay apart for now.

    Where the rows come in no order, a block has nearly a level for each, and a merge of two tables would cost
    as much as reading them. So tables wait until they are several times as long as their sum can be.
    """
    room = _WAITING // width
    longest = max(lengths)
    return sum(lengths) <= max(room, min(_GROWTH * longest, longest + 2 * room))


def _plain(labels: Labels) -> Labels:
    """Give integers one type, however a block has stored them."""
    if labels.dtype.kind == "i" or (labels.dtype.kind == "u" and labels.max(initial=0) < 2**63):
        return labels.astype(np.int64, copy=False)
    if labels.dtype == object and len(labels) and type(labels[0]) is int and set(map(type, labels)) == {int}:
        with suppress(OverflowError):
            return labels.astype(np.int64)
    return labels.astype(np.float64, copy=False) if labels.dtype.kind == "f" else labels


def _as_numbers(labels: Labels) -> Labels:
    """Return times as their ticks, since pandas has only some of NumPy's units."""
    return labels.view(np.int64) if labels.dtype.kind in "mM" else labels


def _is_dense(least: int, most: int, count: int) -> bool:
    return most - least < min(_SPARSENESS * count + _SHORT_RANGE, 2**31)


def _in_use(columns: Sequence[Column]) -> list[Labels]:
    """Return arrays that hold each label of some columns, with one for all that share a dictionary."""
    used: dict[int, tuple[Labels, Bools]] = {}
    for column in columns:
        if isinstance(column, Entries):
            dictionary = column.dictionary
            if id(dictionary) not in used:
                used[id(dictionary)] = dictionary, np.zeros(len(dictionary), dtype=bool)
            used[id(dictionary)][1][column.codes] = True
    arrays = [column for column in columns if not isinstance(column, Entries)]
    return arrays + [dictionary[mask] for dictionary, mask in used.values()]


def _distinct(columns: Sequence[Column]) -> Labels:
    """Return the labels of some columns once each: in order, unless they are objects."""
    arrays = [each if each.dtype.kind == "i" else _plain(each) for each in _in_use(columns) if len(each)]
    if len({each.dtype.kind for each in arrays}) > 1 or arrays[0].dtype == object:
        # Python compares an integer with a float exactly, where NumPy would round it.
        labels = dict.fromkeys(chain.from_iterable(map(as_list, arrays)))
        refuse_two_types(labels)
        distinct = _plain(np.fromiter(labels, object, len(labels)))
        return distinct if distinct.dtype == object else np.sort(distinct)
    if arrays[0].dtype.kind == "i":
        least = min(int(each.min()) for each in arrays)
        most = max(int(each.max()) for each in arrays)
        if _is_dense(least, most, sum(map(len, arrays))):
            seen = np.zeros(most - least + 1, dtype=bool)
            for each in arrays:
                seen[np.subtract(each, least, dtype=np.int64)] = True
            found = np.flatnonzero(seen)
            found += least
            return found
    ordered = _plain(np.concatenate(arrays))
    ordered.sort()
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])


def _in_order(labels: Labels) -> Labels:
    if labels.dtype != object:
        return labels
    try:
        ordered = sorted_labels(labels.tolist())
    except TypeError:
        ordered = sorted(labels.tolist(), key=str)
    return np.fromiter(ordered, object, len(ordered))


class LabelIndex:
    """Finds labels among some from `_distinct`. Integers of a short range need no hashing."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self._is_dense = labels.dtype == np.int64 and _is_dense(int(labels[0]), int(labels[-1]), len(labels))
        self._table: Codes | None = None
        self._index: pd.Index | None = None
        self._positions: dict[object, int] = {}
        self._spellings: dict[str, int] = {}
        self._latest: tuple[Labels, bool, Codes] | None = None
        if self._is_dense and labels[-1] - labels[0] >= len(labels):
            self._table = np.full(labels[-1] - labels[0] + 2, -1, dtype=np.int32)
            self._table[labels - labels[0]] = np.arange(len(labels), dtype=np.int32)

    def __reduce__(self) -> tuple[type[LabelIndex], tuple[Labels]]:
        return LabelIndex, (self.labels,)

    def find(self, labels: Column, any_spelling: bool = False) -> Codes:
        """Return the position of each label, or -1. With ``any_spelling``, 7 finds "7" as well."""
        if isinstance(labels, Entries):
            return self._find_dictionary(labels.dictionary, any_spelling).take(labels.codes)
        labels = _plain(labels)
        if self._is_dense and labels.dtype == np.int64:
            return self._by_range(labels)
        places = self._by_hash(labels)
        if any_spelling and object in (labels.dtype, self.labels.dtype) and (places < 0).any():
            if not self._spellings:
                self._spellings = {label_of(str(each)): at for at, each in enumerate(as_list(self.labels))}
            lost = np.flatnonzero(places < 0)
            places[lost] = [self._spellings.get(label_of(str(each)), -1) for each in as_list(labels[lost])]
        return places

    def _find_dictionary(self, dictionary: Labels, any_spelling: bool) -> Codes:
        latest = self._latest
        if latest is None or latest[0] is not dictionary or latest[1] != any_spelling:
            latest = self._latest = dictionary, any_spelling, self.find(dictionary, any_spelling)
        return latest[2]

    def _by_range(self, labels: Labels) -> Codes:
        # As an unsigned integer, a negative distance is huge, so one comparison tests both ends.
        distances: NDArray[np.uint64] = (labels - self.labels[0]).view(np.uint64)
        span = np.uint64(self.labels[-1] - self.labels[0] + 1)
        if self._table is not None:
            return self._table.take(np.minimum(distances, span, out=distances).view(np.int64), mode="wrap")
        places = distances.astype(np.int32)
        if distances.max(initial=0) >= span:
            places[distances >= span] = -1
        return places

    def _by_hash(self, labels: Labels) -> Codes:
        if labels.dtype.kind != self.labels.dtype.kind or labels.dtype == object:
            if not self._positions:
                self._positions = dict(zip(as_list(self.labels), range(len(self.labels)), strict=True))
            return np.fromiter(map(self._positions.get, as_list(labels), repeat(-1)), np.int32, len(labels))
        if len(self.labels) <= _FEW_LABELS or labels.dtype != self.labels.dtype:
            places = np.minimum(np.searchsorted(self.labels, labels), len(self.labels) - 1)
            return np.where(self.labels[places] == labels, places, -1).astype(np.int32)

        import pandas as pd

        with _hashing:
            if self._index is None:
                self._index = pd.Index(_as_numbers(self.labels))
                self._index.get_indexer(self._index[:1])
        return np.asarray(self._index.get_indexer(pd.Index(_as_numbers(labels))), dtype=np.int32)


@dataclass(frozen=True)
class Levels:
    """Distinct levels, numbered by their first column, then by the second, and so on."""

    columns: tuple[LabelIndex, ...]
    pairs: tuple[LabelIndex, ...]
    """For each further column: the combinations of its labels with those before it that occur."""

    @staticmethod
    def of(lists: Sequence[Columns], in_order: bool) -> tuple[Levels, list[Codes]]:
        """Return the levels of some lists, and the number of each entry. ``in_order`` sorts texts too."""
        columns = []
        pairs = []
        codes: list[Codes] = []
        for arrays in zip(*lists, strict=True):
            labels = _distinct(arrays)
            column = LabelIndex(_in_order(labels) if in_order else labels)
            columns.append(column)
            own = [column.find(each) for each in arrays]
            if codes:
                # Each list gives way to the next as that is made, since they may be as long as the data.
                both = [_paired(codes.pop(0), own.pop(0), len(labels)) for _ in lists]
                pairs.append(LabelIndex(_distinct(both)))
                own = [pairs[-1].find(both.pop(0)) for _ in lists]
            codes = own
        return Levels(columns=tuple(columns), pairs=tuple(pairs)), codes

    @staticmethod
    def of_used(
        lists: Sequence[Columns], used: Sequence[Bools], in_order: bool
    ) -> tuple[Levels, list[Codes]]:
        """As `of`, for the entries that a mask marks in each list. The others get the number -1."""
        partial = {at: mask for at, mask in enumerate(used) if not mask.all()}
        kept = list(lists)
        for at, mask in partial.items():
            kept[at] = tuple(column[mask] for column in lists[at])
        levels, places = Levels.of(kept, in_order)
        for at, mask in partial.items():
            numbers = np.full(len(mask), -1, dtype=np.int32)
            numbers[mask] = places[at]
            places[at] = numbers
        return levels, places

    def __len__(self) -> int:
        return len((self.pairs or self.columns)[-1].labels)

    def labels(self) -> Columns:
        if not self.pairs:
            return (listed(self.columns[0].labels),)
        codes = np.arange(len(self))
        found = []
        for column, pair in zip(self.columns[:0:-1], self.pairs[::-1], strict=True):
            codes, own = np.divmod(pair.labels[codes], len(column.labels))
            found.append(listed(column.labels, own))
        return (listed(self.columns[0].labels, codes), *reversed(found))

    def find(self, labels: Columns, any_spelling: bool = False) -> Codes:
        """Return the number of each level, or -1."""
        codes = self.columns[0].find(labels[0], any_spelling)
        for column, pair, each in zip(self.columns[1:], self.pairs, labels[1:], strict=True):
            own = column.find(each, any_spelling)
            codes = pair.find(np.where(own < 0, -1, _paired(codes, own, len(column.labels))))
        return codes


def _paired(earlier: Codes, own: Codes, count: int) -> Labels:
    is_short = (int(earlier.max(initial=0)) + 1) * count < 2**31
    pairs: Labels = np.multiply(earlier, count, dtype=np.int32 if is_short else np.int64)
    pairs += own
    return pairs


@dataclass(frozen=True)
class BlockLevels:
    """A key in one block: no more levels than twice its rows, of which some may have none."""

    labels: Columns
    codes: Array | None
    """On the block's device. None if each row has an entry of its own, so that a level may come twice."""

    @staticmethod
    def of(block: Block, names: Sequence[str]) -> BlockLevels:
        """Combine some keys of a block. They must have no missing label."""
        keys = [block.keys[name] for name in names]
        if isinstance(keys[0].codes, np.ndarray) and np.prod([float(len(k.levels)) for k in keys]) > block.n:
            return BlockLevels(labels=tuple(map(_by_row, keys)), codes=None)
        xp = backend_of(block).xp
        key = _short(block, keys[0])
        labels: Columns = (listed(key.levels),)
        for other in keys[1:]:
            count = len(other.levels)
            pairs = xp.astype(key.codes, xp.int64) * count + xp.astype(other.codes, xp.int64)
            key = _short(block, read_key(pairs, 0, block.n))
            earlier, own = np.divmod(key.levels, count)
            labels = (*(each[earlier] for each in labels), listed(other.levels, own))
        return BlockLevels(labels=labels, codes=key.codes)

    def __len__(self) -> int:
        return len(self.labels[0])

    def as_key(self, levels: Labels | None = None) -> Key:
        """Return the rows' codes, with a value for each entry: by default its number."""
        levels = np.arange(len(self), dtype=np.int32) if levels is None else levels
        return Key(
            codes=np.arange(len(self), dtype=np.int32) if self.codes is None else self.codes, levels=levels
        )

    def by_row(self, block: Block, values: Array) -> Array:
        """Give each row the value of its level, on the block's device."""
        if self.codes is None:
            return values
        backend = backend_of(block)
        return backend.take(backend.from_host(values, self.codes), self.codes)


def _by_row(key: Key) -> Column:
    if key.consecutive:
        is_short = int(key.levels[0]) >= -(2**31) and int(key.levels[-1]) < 2**31
        dtype = np.int32 if is_short else key.levels.dtype
        return np.asarray(np.add(key.codes, key.levels[0], dtype=dtype, casting="unsafe"))
    return listed(key.levels, key.codes)


def _short(block: Block, key: Key) -> Key:
    return key if len(key.levels) <= block.n else compacted(block, key)[0]
