"""From a column of labels, of any type and library, to codes with a dictionary."""

from typing import Any

import numpy as np

from .._backends import Key, backend_of, is_instance
from .._types import Array, Labels
from .labels import as_labels, has_plain_labels, plain_label, refuse_two_types
from .operands import is_column, native

_SHORT_RANGE = 2**16  # so many integers cost little as levels, even if few of them occur
_LEVELS_PER_ROW = 8  # and so many for each row cost less than hashing it


def check_labels(name: str, labels: Any) -> None:
    if (getattr(labels, "ndim", 0) or np.ndim(labels[:1])) != 1:
        raise ValueError(f"The {name} labels must be one-dimensional, with one for each row.")


def read_key(labels: Any, start: int, stop: int) -> Key:
    """Encode some labels, on the device where they lie. A missing one is NaN, NaT, None, null or masked."""
    if is_instance(labels, "pandas", "Series"):
        labels = labels.array
    rows = labels[start:stop]
    if is_instance(rows, "polars", "Series"):
        from .arrow_labels import polars_as_arrow

        # Arrow would give the addresses of objects.
        rows = rows.to_list() if str(rows.dtype) in ("Object", "Int128", "UInt128") else polars_as_arrow(rows)
    if is_instance(rows, "pandas.arrays", "ArrowExtensionArray") and rows.dtype.kind == "O":
        rows = rows.__arrow_array__()
    if is_instance(rows, "pyarrow", "Array", "ChunkedArray"):
        return _of_arrow(rows)
    if is_column(rows):
        plain = isinstance(getattr(rows.dtype, "numpy_dtype", None), np.dtype) and not rows.isna().any()
        if plain or is_instance(rows, "pandas.arrays", "NumpyExtensionArray"):
            return _of_array(rows.to_numpy())
        return _hashed(rows)
    if isinstance(rows, list | tuple) and set(map(type, rows)) not in ({int}, {float}):
        return _hashed(np.fromiter(rows, dtype=object))  # NumPy would turn a NaN among texts into "nan"
    if isinstance(rows, list | tuple) and max(map(abs, rows)) >= 2**63:
        return _hashed(np.fromiter(rows, dtype=object))  # NumPy would round these
    rows = native(rows)
    if np.ma.is_masked(rows):
        key = _of_array(rows.data)
        return Key(np.where(rows.mask, np.int32(-1), key.codes), key.levels, complete=False)
    return _of_array(np.asarray(rows) if isinstance(rows, np.ndarray) else rows)


def key_by_range(labels: Array) -> Key | None:
    """Code integers by their distance from the least, which needs no hashing. None if that can be long."""
    xp = backend_of(labels).xp
    least = int(xp.min(labels))
    most = int(xp.max(labels))
    if most - least >= min(max(_LEVELS_PER_ROW * labels.shape[0], _SHORT_RANGE), 2**31):
        return None
    # In 32 bits a label may wrap around, but its distance from the least cannot.
    codes = xp.astype(labels, xp.int32)
    codes -= (least + 2**31) % 2**32 - 2**31
    levels = np.arange(most - least + 1, dtype=np.int64 if most < 2**63 else np.uint64)
    levels += least
    return Key(codes, levels, consecutive=True)


def _of_array(labels: Array) -> Key:
    backend = backend_of(labels)
    xp = backend.xp
    with backend.on_device_of(labels):
        integral = xp.isdtype(labels.dtype, "integral") if xp is not np else labels.dtype.kind in "iu"
        by_range = key_by_range(labels) if integral else None
        if by_range is not None:
            return by_range
        if isinstance(labels, np.ndarray):
            return _hashed(labels if labels.dtype.kind in "biufmM" else labels.astype(object))
        known = labels == labels
        if not xp.all(known):
            filler = labels[int(xp.argmax(xp.astype(known, xp.int8)))]
            key = _of_array(xp.where(known, labels, filler) if xp.any(known) else xp.zeros_like(labels))
            return Key(xp.where(known, key.codes, xp.full_like(key.codes, -1)), key.levels, complete=False)
        found = xp.unique_inverse(labels)
        return Key(xp.astype(found.inverse_indices, xp.int32), np.asarray(backend.to_host(found.values)))


def _hashed(labels: Any) -> Key:
    import pandas as pd

    if isinstance(labels, np.ndarray):
        labels = labels.astype(labels.dtype.newbyteorder("="), copy=False)
    codes, distinct = pd.factorize(labels)
    levels = _as_levels(distinct)
    if levels.dtype == object:
        if not has_plain_labels(levels):
            places, levels = _plain(levels)
            codes = np.append(places, -1)[codes]
        refuse_two_types(levels)
    return Key(codes.astype(np.int32), levels, complete=bool(codes.min(initial=0) >= 0))


def _plain(levels: Labels) -> tuple[list[int], Labels]:
    """Return the place of each level among the plain labels, and those. A UUID and its text are one."""
    place_of: dict[object, int] = {}
    places = [place_of.setdefault(plain_label(level), len(place_of)) for level in levels]
    return places, as_labels(list(place_of))


def _as_levels(distinct: Any) -> Labels:
    import pandas as pd

    if isinstance(distinct, np.ndarray):
        return distinct
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        distinct = distinct.astype(distinct.dtype.categories.dtype)
    if isinstance(distinct.dtype, pd.DatetimeTZDtype):
        distinct = distinct.tz_convert(None)  # an instant is one label in every zone
    return np.asarray(distinct)


def _of_arrow(labels: Any) -> Key:
    import pyarrow as pa

    from .arrow_labels import dictionary_encoded, is_spelt_out, levels_of

    if isinstance(labels, pa.ChunkedArray):
        labels = labels.combine_chunks()
    if pa.types.is_null(labels.type):
        return Key(np.full(len(labels), -1, dtype=np.int32), np.empty(0, dtype=object), complete=False)
    encoded = dictionary_encoded(labels)
    # A dictionary that came with the data may hold a label twice, and any may hold NaN.
    values = encoded.dictionary
    if is_spelt_out(values.type):
        entries = _hashed(np.fromiter(levels_of(values), dtype=object))
    else:
        entries = _hashed(np.array(values.to_pylist(), object) if values.null_count else np.asarray(values))
    indices = np.asarray(encoded.indices.cast(pa.int32()).fill_null(-1))
    complete = entries.complete and not encoded.null_count
    return Key(np.append(entries.codes, np.int32(-1))[indices], entries.levels, complete)
