"""The codes of a group of columns in some rows: by the model's levels, or by those that the rows have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backends import Key
from .._errors import listing
from .._messages import Keyword, Message
from .._sources.keys import key_by_range
from .._sources.labels import label_of, value_of
from .._sources.tables.base import Level
from .._types import Ints, Labels
from .coding import Coded, Levels
from .levels import used_codes
from .nodes import Factor
from .tokens import shown
from .values import Rows

_IN_PREDICTIONS = (" Pass ", Keyword("unseen", "nan"), " to get NaN for such rows.")


class UnknownLevel(ValueError):
    """A row has a level that the model lacks."""


@dataclass(frozen=True)
class KnownLevels:
    """A model's levels."""

    levels: Levels

    @cached_property
    def _positions(self) -> dict[str, dict[Level, int]]:
        found: dict[str, dict[Level, int]] = {}
        for text, levels in self.levels.items():
            own = {level: position for position, level in enumerate(levels)}
            found[text] = {label_of(level): own[level] for level in own if isinstance(level, str)} | own
        return found

    def positions(self, factor: Factor, labels: Sequence[Level]) -> Ints:
        """Return the position of each label among a factor's levels, or -1.

        One table may hold a level as text, and another as a number.
        """
        known = self._positions[factor.text]
        found = [known[label] if label in known else _position_respelt(known, label) for label in labels]
        return np.array(found, dtype=np.int64)

    def of_rows(self, factor: Factor, rows: Rows) -> tuple[Key, Ints]:
        """Return a factor in some rows, and the position of each code that they have."""
        column = rows.as_categories(factor.node)
        # Counting the rows of each code costs less than looking up a long dictionary.
        codes = used_codes(column) if len(column.levels) > rows.n // 64 else np.arange(len(column.levels))
        positions = np.zeros(len(column.levels), dtype=np.int64)
        positions[codes] = self.positions(factor, column.levels[codes].tolist())
        unknown = positions < 0
        if unknown.any() and unknown.take(column.codes).any():
            row = int(unknown.take(column.codes).argmax())
            value = column.levels.item(column.codes[row])
            if isinstance(value, float) and np.isnan(value):
                raise ValueError(
                    f"{shown(factor.text)} is undefined in some rows{rows.place(row)}. Remove them, or "
                    "change the term."
                )
            raise UnknownLevel(
                Message(
                    f"{shown(factor.text)} has the value {shown(value) if isinstance(value, str) else value}"
                    f"{rows.place(row)}, which is not among the model's levels: "
                    f"{listing(list(map(str, self.levels[factor.text])))}.",
                    *(_IN_PREDICTIONS if factor.levels is None else ()),
                )
            )
        return column, positions


def _position_respelt(known: Mapping[Level, int], label: Level) -> int:
    spelling = label_of(str(label))
    return known.get(spelling, known.get(value_of(spelling), -1))


def column_codes(factors: Sequence[Coded], found: Mapping[str, tuple[Key, Ints]], width: int) -> Key:
    """Return the column of a group that each row's levels indicate. A row at a baseline gets ``width``."""
    codes = None
    stride = 1
    for coded in factors:
        key, positions = found[coded.factor.text]
        steps = positions * stride
        if coded.baseline is not None:
            steps -= stride * (positions > coded.baseline)
            steps[positions == coded.baseline] = width
        part = steps.astype(np.int32).take(key.codes)
        codes = part if codes is None else np.minimum(codes + part, width)
        stride *= coded.width
    return Key(codes=codes, levels=np.arange(width + 1))


def columns_of_labels(factors: Sequence[Coded], labels: Labels, known: KnownLevels, width: int) -> Ints:
    """Return the column of a group for each level of a `combined` key, or -1 at a baseline."""
    parts = [labels.tolist()] if len(factors) == 1 else zip(*labels.tolist(), strict=True)
    each = Key(codes=np.arange(len(labels)), levels=labels)
    found = {
        coded.factor.text: (each, known.positions(coded.factor, part))
        for coded, part in zip(factors, parts, strict=True)
    }
    codes = column_codes(factors, found, width).codes
    return np.where(codes < width, codes, -1).astype(np.int64)


def combined(keys: Sequence[Key]) -> Key:
    """Return the key of the combinations that occur. For several keys its levels are tuples."""
    if len(keys) == 1 or not len(keys[0].codes):
        return keys[0]
    codes = keys[0].codes
    parts = [np.arange(len(keys[0].levels))]
    for key in keys[1:]:
        pairs = codes.astype(np.int64) * len(key.levels) + key.codes
        by_range = key_by_range(pairs)
        if by_range is None:
            distinct, codes = np.unique(pairs, return_inverse=True)
        else:
            found = occurring(by_range)
            distinct, codes = found.levels, found.codes
        earlier, own = np.divmod(distinct, len(key.levels))
        parts = [*(part[earlier] for part in parts), own]
    labels = zip(*(key.levels[part].tolist() for key, part in zip(keys, parts, strict=True)), strict=True)
    return Key(codes=codes.astype(np.int32), levels=np.fromiter(labels, dtype=object))


def occurring(key: Key) -> Key:
    """Leave out the levels that no row has."""
    used = used_codes(key)
    if len(used) == len(key.levels):
        return key
    renumbered = np.zeros(len(key.levels), dtype=np.int32)
    renumbered[used] = np.arange(len(used))
    return Key(codes=renumbered.take(key.codes), levels=key.levels[used])
