"""From Arrow's columns to float64 numbers and int32 codes, as views wherever the types allow."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._backends import Key
from ..._backends.exact_columns import Durations, Integers
from ..._numerics.double import Double
from ..._types import EPS, Bools, Ints, Labels
from ..arrow_labels import dictionary_encoded, levels_of, tick_unit
from ..buffers import as_one_array, exact_values_and_nulls, has_clock, is_extended, null_mask, stored_values
from ..keys import key_by_range
from ..labels import as_labels
from ..values import as_values
from .arrow import conform, require_kind
from .base import CODED, Level, Request
from .batch import Batch, Beside, Numbers, Times
from .parts import RawBatch, arrays_of

PER_DAY = {"D": 1, "s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_SHORT_DICTIONARY = 256  # values, which cost nothing however few the rows are
_KEY_LEVELS_PER_ROW = 32  # up to which batches share a key's dictionary, and so its conversion


@dataclass(frozen=True)
class _Dictionary:
    """One of Arrow's dictionaries, converted."""

    stored: pa.Array
    levels: Labels
    codes: NDArray[np.int32] | None
    """The code of each stored value, and a last −1 for the index −1. None if each index is its own code."""

    @staticmethod
    def of(stored: pa.Array) -> _Dictionary:
        values = levels_of(stored)
        distinct = [value for value in dict.fromkeys(values) if value is not None]
        codes = None
        if len(distinct) < len(values):
            code_of: dict[Level | None, int] = {value: code for code, value in enumerate(distinct)}
            codes = np.array([*(code_of.get(value, -1) for value in values), -1], dtype=np.int32)
        return _Dictionary(stored=stored, levels=as_labels(distinct), codes=codes)


class Decoder:
    """Converts the batches of one part, and remembers the latest dictionary of each column."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._latest: dict[str, _Dictionary] = {}

    def decode(self, raw: RawBatch, offset: int, beside: Beside) -> Batch:
        numbers = {}
        times = {}
        categories = {}
        nulls = {}
        for name, use in self._request.uses.items():
            column = raw.columns[name]
            if isinstance(column, np.ndarray):
                numbers[name] = Numbers(array=column, resolution=EPS)
                continue
            clock = None
            if has_clock(column.type):
                column, clock = as_one_array(column).flatten()
            if name in self._request.first and not self._request.first[name].spelt:
                require_kind(name, column, self._request.first[name], raw.places)
            column = conform(name, column, use, raw.places)
            mask = None
            if use not in CODED:
                column = as_one_array(column)
                numbers[name], mask = _numbers(column)
            if use == "date":
                times[name] = _times(column if clock is None else clock)
            if self._request.is_coded(name):
                key = self._categories(name, column)
                categories[name] = key
                mask = None if key.complete else key.codes < 0
            if mask is not None:
                nulls[name] = mask
        return Batch(
            n=raw.n,
            offset=offset,
            numbers=numbers,
            times=times,
            categories=categories,
            nulls=nulls,
            beside=beside,
            places=raw.places,
        )

    def _categories(self, name: str, column: pa.Array | pa.ChunkedArray) -> Key:
        plain = getattr(column.type, "value_type", column.type)
        unnamed = name in self._request.keys or name in self._request.dates
        if unnamed and pa.types.is_temporal(plain) and not pa.types.is_time(plain):
            return _from_times(as_one_array(column.cast(plain)))
        if pa.types.is_dictionary(column.type):
            return _united([self._from_dictionary(name, array) for array in arrays_of(column)])
        array = as_one_array(column)
        if pa.types.is_boolean(array.type):
            return _key(stored_values(array), np.array([False, True]), null_mask(array))
        if pa.types.is_integer(array.type):
            return _from_integers(array)
        if is_extended(array.type):  # A label has the digits of one float.
            array = array.flatten()[0]
        if pa.types.is_floating(array.type):
            array = array.cast(pa.float64())
        return self._from_dictionary(name, dictionary_encoded(array))

    def _from_dictionary(self, name: str, array: pa.DictionaryArray) -> Key:
        indices = array.indices
        stored = array.dictionary
        longest = len(indices) * (_KEY_LEVELS_PER_ROW if name in self._request.keys else 1)
        if len(stored) > max(longest, _SHORT_DICTIONARY):  # it belongs to a whole table
            used = indices.dictionary_encode()
            indices = used.indices
            stored = stored.take(used.dictionary)
        dictionary = self._latest.get(name)
        if dictionary is None or not dictionary.stored.equals(stored):
            dictionary = _Dictionary.of(stored)
            self._latest[name] = dictionary
        key = _key(stored_values(indices), dictionary.levels, null_mask(indices))
        if dictionary.codes is None:
            return key
        codes = dictionary.codes.take(key.codes)
        return Key(codes=codes, levels=dictionary.levels, complete=bool(codes.min(initial=0) >= 0))


def _key(indices: NDArray[Any], levels: Labels, nulls: Bools | None) -> Key:
    codes = indices.astype(np.int32, copy=False)
    if nulls is None:
        return Key(codes=codes, levels=levels)
    return Key(codes=np.where(nulls, np.int32(-1), codes), levels=levels, complete=False)


def _from_integers(array: pa.Array) -> Key:
    values = stored_values(array)
    nulls = null_mask(array)
    key = key_by_range(values if nulls is None else np.where(nulls, values[nulls.argmin()], values))
    if key is not None:
        return key if nulls is None else _key(key.codes, key.levels, nulls)
    encoded = array.dictionary_encode()
    return _key(stored_values(encoded.indices), stored_values(encoded.dictionary), nulls)


def _from_times(array: pa.Array) -> Key:
    """Keep dates and durations in NumPy's types, as they are in a key that is given as an array."""
    kind = "m8" if pa.types.is_duration(array.type) else "M8"
    encoded = array.dictionary_encode()
    levels = stored_values(encoded.dictionary).astype(np.int64).view(f"{kind}[{tick_unit(array.type)}]")
    return _key(stored_values(encoded.indices), levels, null_mask(array))


def _united(keys: list[Key]) -> Key:
    """Join the keys of consecutive rows, which may each have their own levels."""
    if len(keys) == 1:
        return keys[0]
    complete = all(key.complete for key in keys)
    if all(key.levels is keys[0].levels for key in keys):
        return Key(
            codes=np.concatenate([key.codes for key in keys]), levels=keys[0].levels, complete=complete
        )
    code_of: dict[Level, int] = {}
    codes = []
    for key in keys:
        joint = [code_of.setdefault(level, len(code_of)) for level in key.levels.tolist()]
        codes.append(np.array([*joint, -1], dtype=np.int32).take(key.codes))
    return Key(codes=np.concatenate(codes), levels=as_labels(list(code_of)), complete=complete)


def _times(array: pa.Array) -> Times:
    ticks = stored_values(array).astype(np.int64, copy=False)
    return Times(ticks=ticks, unit=tick_unit(array.type), zone=getattr(array.type, "tz", None))


def _numbers(array: pa.Array) -> tuple[Numbers, Bools | None]:
    values, nulls = exact_values_and_nulls(array)
    if isinstance(values, Double):
        return Numbers.extended(values, resolution=EPS if is_extended(array.type) else 0.0), nulls
    if not pa.types.is_temporal(array.type):
        return _as_floats(values, nulls), nulls
    is_date = not pa.types.is_duration(array.type)
    return _as_days(values.astype(np.int64, copy=False), tick_unit(array.type), nulls, shifted=is_date), nulls


def _as_floats(values: NDArray[Any], nulls: Bools | None) -> Numbers:
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # under a null may lie a signalling NaN
            floats = values.astype(np.float64, copy=False)
        return Numbers(array=floats, resolution=float(np.finfo(values.dtype).eps))
    if values.itemsize < 8 or (int(values.min()) >= -(2**53) and int(values.max()) <= 2**53):
        return Numbers(array=values.astype(np.float64))
    integers = Integers(values)
    if nulls is not None:
        values = np.ma.array(np.where(nulls, 0, values), mask=nulls)
    shifted = as_values("A column", values)
    origin = 0.0 if shifted.origin is None else float(shifted.origin[0])
    return Numbers(array=shifted.array[:, 0].astype(np.float64, copy=False), origin=origin, exact=integers)


def _as_days(ticks: Ints, unit: str, nulls: Bools | None, shifted: bool) -> Numbers:
    """Count days from 1970. If ``shifted``, the origin is both a whole number of ticks and a float."""
    per_day = PER_DAY[unit]
    present = ticks if nulls is None else ticks[~nulls]
    start = 0
    if shifted and len(present):
        step = per_day // (per_day & -per_day)  # a power of two of these makes a day
        start = int(present[len(present) // 2]) // step * step
    elapsed = ((ticks >> 1) - (start >> 1)) * 2.0 + (
        (ticks & 1) - (start & 1)
    )  # halved, so as not to overflow
    exact = (Integers if shifted else Durations)(ticks, per_day) if per_day > 1 else None
    return Numbers(array=elapsed / per_day, origin=start / per_day, resolution=EPS, exact=exact)
