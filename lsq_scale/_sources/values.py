"""Turning a slice of the user's data into numbers that a backend can take, without losing any."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from .._backends import backend_of
from .._backends.exact_columns import EXACT, ExactColumn, Extended, Integers, Scattered, head_and_tail
from .._backends.matrices import SideBySide, parts_of
from .._numerics.double import Double
from .._types import EPS, Array, Floats
from .long_numbers import integer_column, is_long_integer, long_columns, of_long_doubles

_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}
_NARROW = 16  # so many times their spread from zero, values lose a digit to rounding without an origin


@dataclass(frozen=True)
class Values:
    """Some columns: the true values are ``origin + array``."""

    array: Array
    """Shape (n, c). A missing value is NaN."""
    resolution: Floats
    """The eps of each column's own type, or 0 for integers."""
    origin: Floats | None = None
    exact: Mapping[int, ExactColumn] = field(default_factory=dict)
    """As `Block.exact`."""


def refuse_type(what: str, dtype: object, kind: str = "") -> TypeError:
    holds = _KINDS.get(kind, "Python objects" if str(dtype) == "object" else "values that are not numbers")
    remedy = "Convert it to real numbers, or use a formula, which takes text, categories and dates."
    if getattr(dtype, "names", None):
        holds, remedy = "records", "Pass its fields as columns, with pandas.DataFrame(array)."
    if kind == "c":
        remedy = (
            "For complex least squares, fit np.block([[X.real, -X.imag], [X.imag, X.real]]) to "
            "np.concatenate([y.real, y.imag]) with intercept=False, and a column of ones in X for a "
            "constant. coef then holds the real parts, followed by the imaginary ones."
        )
    return TypeError(f"{what} holds {holds} (type {dtype}). {remedy}")


def check_type(what: str, array: Array) -> None:
    dtype = array.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind not in "biuf":
            raise refuse_type(what, dtype, dtype.kind)
    elif backend_of(array).xp.isdtype(dtype, "complex floating"):
        raise refuse_type(what, dtype, "c")


def is_read_as_it_is(array: Array) -> bool:
    """Tell whether no rows of an array need a copy to become `Values`."""
    if is_long_integer(array) and 0 not in array.shape:
        return not (np.abs(_sampled(array)) > EXACT / 2).any()
    return not 0 < backend_of(array).resolution(array) < EPS


def _sampled(array: Array) -> Floats:
    backend = backend_of(array)
    with backend.on_device_of(array):
        return np.asarray(backend.to_host(backend.as_float64(array[:: max(array.shape[0] // 31, 1), ...])))


def as_values(what: str, array: Array, as_it_is: bool = False) -> Values:
    """Check a one- or two-dimensional array, and copy it only if it is masked or float64 would round it.

    ``as_it_is`` spares the look at its integers, where `is_read_as_it_is` holds for the whole array.
    """
    mask = None
    if isinstance(array, np.ndarray):
        if type(array) is not np.ndarray and np.ma.is_masked(array):
            mask = np.ma.getmaskarray(array).reshape(len(array), -1)
        array = np.asarray(array)
    check_type(what, array)
    array = array[:, None] if array.ndim == 1 else array
    origin = None
    exact = {}
    resolution = backend_of(array).resolution(array)
    if 0 < resolution < EPS:
        return extended_values(of_long_doubles(array if mask is None else np.where(mask, np.nan, array)))
    if is_long_integer(array) and not as_it_is and 0 not in array.shape:
        given = array
        with backend_of(array).on_device_of(array):
            array, origin = _shift_integers(array, mask)
        if origin is not None and origin.all():  # which spares a GPU the look at each column
            exact = {j: integer_column(given[:, j]) for j in range(len(origin))}
        elif origin is not None or mask is not None:
            exact = long_columns(given)
    if mask is not None:
        array = np.where(mask, np.nan, array.astype(np.float64, copy=False))
    return Values(array, np.full(array.shape[1], resolution), origin, exact)


def extended_values(given: Double, resolution: float = EPS) -> Values:
    """Convert a host matrix of numbers in two floats. ``resolution`` is for columns that one float holds."""
    array = given.hi.copy(order="K")
    origin = np.zeros(array.shape[1])
    is_longer = given.lo.any(axis=0)
    exact: dict[int, ExactColumn] = {}
    for j in np.flatnonzero(is_longer).tolist():
        exact[j] = Extended(given.hi[:, j], given.lo[:, j])
        origin[j] = _origin_of(given.hi[:, j])
        if origin[j]:
            array[:, j] = exact[j].less(origin[j])
    return Values(array, np.where(is_longer, 0.0, resolution), origin if origin.any() else None, exact)


def _origin_of(values: Floats) -> float:
    """Return a typical value, if most others are close to it; and otherwise 0."""
    sample = np.sort(_sampled(values[np.abs(values) < 1e300]))
    if not len(sample):
        return 0.0
    typical = float(sample[len(sample) // 2])
    is_close = _NARROW * np.abs(sample - typical) < abs(typical)
    return typical if 2 * np.count_nonzero(is_close) >= len(sample) else 0.0


def sparse_values(rows: Array) -> Values:
    """Do as `as_values` does for a CSR array without duplicates."""
    resolution = backend_of(rows).resolution(rows)
    if 0 < resolution < EPS:
        return _long_sparse_values(rows, of_long_doubles(rows.data).lo != 0, EPS)
    if is_long_integer(rows) and rows.nnz and np.abs(rows.data, dtype=np.float64).max() >= EXACT:
        return _long_sparse_values(rows, np.abs(rows.data, dtype=np.float64) >= EXACT, 0.0)
    return Values(rows, np.broadcast_to(resolution, rows.shape[1]))


def _long_sparse_values(rows: Array, is_rounded: Array, resolution: float) -> Values:
    """Convert a CSR array, given the stored values that float64 may round."""
    n, p = rows.shape
    is_long = np.bincount(rows.indices[is_rounded], minlength=p) > 0
    # Only a column without zeros can be close to an origin that is far from zero.
    is_full = is_long & (np.bincount(rows.indices, minlength=p) == n)
    by_column = rows.tocsc()
    converted = by_column.astype(np.float64)
    origin = np.zeros(p)
    exact: dict[int, ExactColumn] = {}
    for j in np.flatnonzero(is_long).tolist():
        span = slice(by_column.indptr[j], by_column.indptr[j + 1])
        stored = by_column.data[span]
        column = Integers(stored) if is_long_integer(stored) else Extended(*astuple(of_long_doubles(stored)))
        exact[j] = column if is_full[j] else Scattered(column, by_column.indices[span], n)
        if is_full[j]:
            origin[j] = _origin_of(column.rounded())
            converted.data[span] = column.less(origin[j])
    return Values(
        converted.tocsr(), np.where(is_long, 0.0, resolution), origin if origin.any() else None, exact
    )


def _shift_integers(array: Array, mask: Any) -> tuple[Array, Floats | None]:
    """Take out the origin of each column whose typical value float64 would round.

    A rare large value is rounded all the same, but by less than eps of its distance from the others.
    """
    backend = backend_of(array)
    if mask is None:
        sample = np.sort(_sampled(array), axis=0)
        typical = sample[len(sample) // 2]
    else:
        typical = array[mask.argmin(axis=0), np.arange(array.shape[1])].astype(np.float64)
    origin = np.where(np.abs(typical) > EXACT / 2, typical, 0.0)
    if not origin.any():
        return array, None
    head, tail = head_and_tail(backend.xp, array)
    return (head - backend.from_host(origin, head)) + tail, origin


def join(parts: list[Values]) -> Values:
    """Put columns side by side; on the host, without a copy."""
    if len(parts) == 1:
        return parts[0]
    first = parts[0].array
    if isinstance(first, np.ndarray | SideBySide):
        array = SideBySide(tuple(each for part in parts for each in parts_of(part.array)))
    else:
        backend = backend_of(first)
        parts = list(map(with_long_columns, parts))
        with backend.on_device_of(first):
            array = backend.xp.concat([backend.as_float64(part.array) for part in parts], axis=1)
    resolution = np.concatenate([part.resolution for part in parts])
    return Values(array, resolution, joint_origin(parts), joint_exact(parts))


def with_long_columns(values: Values) -> Values:
    """Keep the long integers that the array holds as they are, before it is converted."""
    return replace(values, exact=long_columns(values.array) | dict(values.exact))


def joint_exact(parts: list[Values]) -> dict[int, ExactColumn]:
    exact: dict[int, ExactColumn] = {}
    start = 0
    for part in parts:
        exact.update({start + j: column for j, column in part.exact.items()})
        start += len(part.resolution)
    return exact


def joint_origin(parts: list[Values]) -> Floats | None:
    if all(part.origin is None for part in parts):
        return None
    return np.concatenate([np.zeros(len(v.resolution)) if v.origin is None else v.origin for v in parts])
