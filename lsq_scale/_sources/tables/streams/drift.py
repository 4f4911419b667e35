"""Columns whose types differ from frame to frame, as those of a CSV file that is read in chunks do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...buffers import floats_of
from ..arrow import require_kind
from ..base import Column, Level, Request
from ..batch import Places
from ..memory import MemoryTable

_Levels = tuple[Level | None, ...]


def is_missing(array: pa.Array) -> bool:
    """Tell whether no row has a value. pandas then makes a column of NaN, whatever it was meant to hold."""
    if array.null_count == len(array):
        return True
    return bool(pa.types.is_floating(array.type) and np.isnan(floats_of(array)).all())


class Drift:
    """Describes each column as the frames so far would have it, had they been joined into one."""

    def __init__(self, first: Callable[[str], Column]) -> None:
        self._first = first
        self._columns: dict[str, Column] = {}
        self._dictionaries: dict[str, pa.Array] = {}
        self._zoned: dict[str, bool] = {}
        self._with_integers: set[str] = set()
        self._with_long_floats: set[str] = set()

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._first(name)
        return self._columns[name]

    def joined(self, name: str, array: pa.Array, frame: MemoryTable, request: Request) -> pa.Array:
        """Take note of some rows of a frame, and return them. The decoder holds numbers to their kind."""
        if request.is_plain(name):
            return array
        if is_missing(array):
            return pa.nulls(len(array))
        if pa.types.is_timestamp(array.type):
            zoned = array.type.tz is not None
            if self._zoned.setdefault(name, zoned) != zoned:
                raise ValueError(
                    f"Column {name!r} has a time zone in only some frames, and changes{frame.place}. "
                    "Give all of its times a zone, or none."
                )
        if not request.fitting or not request.is_coded(name):
            return array
        known = self.column(name)
        if request.uses[name] == "category":
            require_kind(name, array, known, Places(phrases=(frame.place,)), unit="frame")
        if pa.types.is_integer(array.type):
            self._with_integers.add(name)
        elif pa.types.is_floating(array.type):
            self._columns[name] = replace(known, whole=False)
            if (np.abs(floats_of(array)) >= 2**53).any():
                self._with_long_floats.add(name)
        elif known.order is not None and name not in request.keys and self._is_new(name, array):
            self._columns[name] = replace(known, order=_united(known.order, frame.column(name).order or ()))
        if name in self._with_integers and name in self._with_long_floats:
            raise ValueError(
                f"Column {name!r} holds integers in some frames, and in others floats beyond 2⁵³, which have "
                "lost the last digits of their labels. Read it as a nullable integer, or as text."
            )
        return array

    def _is_new(self, name: str, array: pa.Array) -> bool:
        """Tell whether the rows have another dictionary than those before."""
        if not pa.types.is_dictionary(array.type):
            return False
        latest = self._dictionaries.get(name)
        self._dictionaries[name] = array.dictionary
        return latest is None or not latest.equals(array.dictionary)


def _united(earlier: _Levels, later: _Levels) -> _Levels:
    """Join two declared orders. Sorted ones stay sorted, and otherwise the earlier has the last word."""
    if _is_within(earlier, later):
        return later
    both = tuple(dict.fromkeys(earlier + later))
    return tuple(sorted(both, key=_rank)) if _is_sorted(earlier) and _is_sorted(later) else both


def _is_within(some: _Levels, others: _Levels) -> bool:
    rest = iter(others)
    return all(level in rest for level in some)


def _is_sorted(levels: _Levels) -> bool:
    return list(levels) == sorted(levels, key=_rank)


def _rank(level: Level | None) -> tuple[bool, bool, Level]:
    return level is None, isinstance(level, str), 0 if level is None else level
