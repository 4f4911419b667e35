"""Cheap signs, in the numbers of a file, that it is worth a search for totals."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, isnan, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._types import Bools, Floats
from .runs import last_digit, without_gaps
from .sums import outer_rows, tally

_GLANCE = 9  # rows
_SAMPLE = 100
_NEAR = 0.01


def from_outer_row(rows: Floats) -> Floats:
    return rows[:, min(outer_rows(rows), default=rows.shape[1]) :]


def peak_of(column: NDArray[Any]) -> tuple[int, float] | None:
    """Return the row that is largest on the side of most values, and its multiple of them, if it towers."""
    sample = [value for value in column[:: 1 + len(column) // _SAMPLE].tolist() if 0 < abs(value) < inf]
    row = int(column.argmax() if sum(sample) >= 0 else column.argmin())
    if isnan(column[row]):
        return peak_of(without_gaps(column))
    multiple = abs(float(column[row])) * len(sample) / (sum(map(abs, sample)) or inf)
    return (row, multiple) if multiple > 0.8 * log(len(column)) else None


def is_near_sum(values: Floats, row: int) -> bool:
    """Tell whether a row is near the sum of some rows above or below it, in two columns or the only one."""
    values = without_gaps(values)
    runs = (values[:, :row][:, ::-1], values[:, row + 1 :])
    agreeing = ((np.abs(run.cumsum(axis=1) / values[:, row, None] - 1) < _NEAR).sum(axis=0) for run in runs)
    return any((count >= min(len(values), 2)).any() for count in agreeing)


def ends_like_total(columns: Sequence[Floats]) -> bool:
    """Tell whether the first or last row looks like a sum in one column, or like the mean in all."""
    columns = [column[np.isfinite(column)] for column in columns]
    columns = [column for column in columns if len(column) > 3]
    means = [column.sum() / len(column) for column in columns]
    for step in (1, -1) if columns else ():
        ends = [column[::step][:_GLANCE].tolist() for column in columns]
        if any(map(_towers, ends)) or all(map(_is_near, ends, means)):
            return True
    return False


def _is_near(values: Sequence[float], mean: float) -> bool:
    """Tell whether the first value is much closer to the mean than the next few are to each other."""
    return abs(values[0] - mean) <= 0.005 * (max(values) - min(values))


def _towers(values: Sequence[float]) -> bool:
    """Tell whether the first value is as large as the next few together."""
    return abs(values[0]) >= 0.99 * sum(map(abs, values[1:])) > 0


def may_hold_sums(largest: Floats | float, sizes: Floats, n: int) -> bool:
    """Tell whether most columns have a value as large as a twentieth of n rows with such sizes."""
    place = 9 * sizes.shape[1] // 10
    usual = np.partition(sizes, place, axis=1)[:, place]
    towers = (np.maximum(largest, sizes.max(axis=1)) > max(n / 20, 20) * usual) & (usual > 0)
    return bool(2 * towers.sum() > len(towers))


def are_like_statistics(near: Floats, wider: Sequence[Floats]) -> Bools:
    """Tell of each end whether its row resembles a mean, a median or a maximum, or stands far apart.

    ``near`` is columns × ends × rows, from that row on. The ``wider`` rows give one more mean.
    """
    mean = np.array([each.sum(axis=1) / each.shape[1] for each in wider]).T
    if not np.isfinite(mean).all():
        mean = np.array([sums / counts for counts, sums, *_ in map(tally, wider)]).T
        near = np.where(np.isfinite(near), near, mean[..., None])
    rows = near[..., 0]
    ordered = np.sort(near[..., 1:])
    k = ordered.shape[2]
    low, median, high = (ordered[..., sixths * k // 6] for sixths in (1, 3, 5))
    local = ordered.sum(axis=2) / k
    spread = (high - low) / 2 + np.abs(local - median)
    offsets = np.abs([rows - local, rows - mean, rows - median])
    is_central = (offsets <= 0.1 * spread).all(axis=1).any(axis=0)
    is_large = (np.abs(rows) > 5 * np.abs(mean) + 2 * spread) | (rows == ordered[..., -1])
    is_mean_of_trend = (offsets[0] > 2 * (ordered[..., -1] - ordered[..., 0])).any(axis=0)
    return np.asarray(is_central | is_large.all(axis=0) | is_mean_of_trend)


def is_rounded_apart(rows: Floats) -> bool:
    """Tell whether the first row has many more decimals than the next few in some column, or many fewer."""
    for first, *others in rows[:, :6].tolist():
        places = [last_digit(value) for value in others]
        if last_digit(first) < min(places) / 500 < np.inf or 1e6 * max(places) < last_digit(first) < 1:
            return True
    return False
