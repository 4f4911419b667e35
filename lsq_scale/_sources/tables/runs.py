"""How far beyond chance a row agrees with the sums or means of the rows next to it.

Evidence is counted in digits: with d of them, one ordinary row in 10^d would agree as well. Here and in the
other modules on totals, ``values`` has a row for each column that is summed, and NaN for a gap.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import isfinite, log10
from statistics import median_low
from typing import NamedTuple

import numpy as np

from ..._types import Bools, Floats

CERTAIN = 6.0
"""The digits of evidence on which a row with no label is refused."""
LONGEST_RUN = 5000  # rows
_SHORT_RUN = 64
_FEW_ROWS = 600  # of which all runs cost no more than a second look at some
_SAMPLE = 200
_LINKS = 12  # of a chain
_LEAST_LINK = 0.5  # digits
_NO_ROW_OVER = 4.0  # digits for a chain that covers its file, as one by chance seldom does
_CLOSE = 0.04  # of a sum, or of the spread about a mean
_FLOAT32 = 3e-7  # the relative error of a sum in single precision


def without_gaps(values: Floats) -> Floats:
    known = np.isfinite(values)
    return values if known.all() else np.where(known, values, 0.0)


def mean_sizes(sizes: Floats) -> Floats:
    """Return the means of the sizes that are not zero, so that a rare dummy does not look like a sum."""
    return np.asarray(sizes.sum(axis=1) / [np.count_nonzero(column > 0) for column in sizes])


def last_digit(value: float) -> float:
    """Return the place of the last digit that is not zero: 0.01 for 3.25, and 100 for 1200."""
    if not value or not isfinite(value):
        return np.inf
    is_single = value % 1 and value == float(np.float32(value))
    digits, _, exponent = (f"{abs(value):.6e}" if is_single else f"{abs(value):.12e}").partition("e")
    return 10.0 ** (int(exponent) + 2 - len(digits.rstrip("0")))


def _usual(column: Floats) -> tuple[float, float, float]:
    column = np.sort(column[np.isfinite(column)])
    if not len(column):
        return 1.0, 0.0, 0.0
    steps = column[1:] - column[:-1]
    is_step = steps > 1e-12 * np.abs(column[1:])
    gaps = np.sort(steps[is_step]).tolist() or [0.0]
    distinct = [column[0].item(), *column[1:][is_step][:: 1 + len(gaps) // 6].tolist()]
    places = sorted(filter(isfinite, map(last_digit, distinct))) or [1.0]
    grain = gaps[(len(gaps) - 1) // 4]
    is_discrete = len(gaps) < 0.85 * len(steps) or (len(gaps) > 2 and grain < 1.001 * gaps[0])
    return median_low(places), grain * is_discrete, np.abs(column - column[len(column) // 2]).mean()


class Scale:
    """What is usual in each column. Most files are cleared before that is needed."""

    def __init__(self, values: Floats) -> None:
        self._sample = values[:, :: 1 + values.shape[1] // _SAMPLE].copy()

    @cached_property
    def _measures(self) -> Floats:
        """The place to which a column is rounded, its grain and its spread, each as c × 1 × 1.

        The grain is the distance between its values, if it takes only some, as counts or multiples do.
        """
        return np.array(list(map(_usual, self._sample))).T[:, :, None, None]

    @property
    def spread(self) -> Floats:
        return np.asarray(self._measures[2])

    def widths(self, rows: Floats, sums: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Return how closely some rows agree with the sums of runs, and with their means.

        ``rows`` is c × a × 1, and the runs of each lie along the last axis. Chance must hit an interval of
        such a width to agree as well. It is infinite where no rounding explains the difference: a sum of k
        values that were then rounded is off by about 0.29·√k units.
        """
        unit, grain, spread = self._measures
        places = np.array(list(map(last_digit, rows.ravel().tolist()))).reshape(rows.shape)
        is_between = (places < unit) & (grain < 1.5 * unit)  # as the mean of some counts is
        least = np.where(is_between, places, np.maximum(unit, grain))
        least[rows == 0] = np.inf  # many things sum to zero
        noise = 2 * _FLOAT32 * np.abs(rows)
        as_sums = 2 * np.abs(rows - sums)
        as_sums[~(as_sums <= (1 + 1.4 * np.sqrt(counts)) * unit + noise)] = np.inf
        as_means = 2 * np.abs(rows - sums / counts)
        rounding = np.minimum(places, np.maximum(unit, spread / 10))
        as_means[~(as_means <= 1.001 * rounding + noise)] = np.inf
        return as_sums + least, np.maximum(as_means, least)


class Start(NamedTuple):
    row: int
    step: int
    """1 if its run lies below it, and −1 if above."""


def chains(
    values: Floats, starts: Sequence[Start], scale: Scale, links: int = _LINKS, longest: int = LONGEST_RUN
) -> list[float]:
    """Return the evidence that each row sums up a run next to it, and so on from the row after that run.

    Runs are followed for the ``longest`` count of rows, and further where the size of a row calls for it.
    """
    evidence: list[list[float]] = [[] for _ in starts]
    active = dict(enumerate(starts))
    length = _SHORT_RUN if values.shape[1] > _FEW_ROWS else _FEW_ROWS
    for _ in range(links):
        going = {}
        runs = _best_runs(values, list(active.values()), scale, length, longest) if active else []
        for (at, (row, step)), (digits, k) in zip(active.items(), runs, strict=True):
            if digits >= _LEAST_LINK:
                evidence[at].append(digits)
            elif k != 1:  # the subtotal of one row proves nothing, but the chain goes on
                continue
            row += step * (k + 1)
            length = max(length, min(3 * k, LONGEST_RUN))
            if 0 <= row + step < values.shape[1]:
                going[at] = Start(row, step)
            elif len(evidence[at]) > 1:
                evidence[at].append(_NO_ROW_OVER)
        active = going
    return list(map(sum, evidence))


def _best_runs(
    values: Floats, starts: list[Start], scale: Scale, length: int, longest: int | None
) -> list[tuple[float, int]]:
    """Return for each row the evidence that it holds the sums or means of the next k, and the best k."""
    n = values.shape[1]
    at, steps = np.array(starts).T[:, :, None]
    lengths = np.arange(1, max(min(length, n - 1), 1) + 1)
    places = at + steps * lengths
    is_inside = (places >= 0) & (places < n)
    rows: Floats = np.asarray(values.take(at, axis=1, mode="clip"))
    rest = values.take(places, axis=1, mode="clip")
    filled = without_gaps(rest)
    sums = filled.cumsum(axis=2)
    counts = lengths if filled is rest else np.isfinite(rest).cumsum(axis=2)
    means = sums / counts
    spread = np.abs(filled - means[..., -1:]).sum(axis=2, keepdims=True) / len(lengths)
    from_sums = np.abs(sums / rows - 1)
    from_means = np.abs(rows - means) / spread
    # Roughly at first: all columns must come close, or one whose terms do not cancel.
    is_close = ~(np.minimum(from_sums, from_means) > _CLOSE).any(axis=0)
    is_close |= ((from_sums < _CLOSE / 10) & (np.abs(filled).cumsum(axis=2) < 1.1 * np.abs(rows))).any(axis=0)
    is_close &= is_inside & (np.abs(rows) > 0).any(axis=0)
    found = [(0.0, int(is_same)) for is_same in (rows == rest[..., :1]).all(axis=(0, 2)).tolist()]
    close = np.flatnonzero(is_close[:, 1:].any(axis=1))
    if len(close):
        as_sums, as_means = scale.widths(rows, sums, counts)
        as_means *= lengths**0.75  # as a width for the sum of the run's deviations from the row
        widths = np.minimum(as_sums, as_means)
        odds = np.fmax((scale.spread * np.sqrt(lengths) + np.abs(rows)) / widths, 0.3).prod(axis=0)
        odds *= is_close * (lengths > 1) / np.sqrt(lengths)
        for i in close[odds[close].max(axis=1) > 2]:
            k = int(odds[i].argmax())
            run = filled[:, i, is_inside[i]][:, : k + 2]
            is_sum = as_sums[:, i, k] < as_means[:, i, k]
            digits = _evidence(rows[:, i, 0], run, k + 1, widths[:, i, k], is_sum)
            found[i] = (digits, k + 1) if digits >= _LEAST_LINK else found[i]
    if longest is not None and length < n - 1:
        # The sum of a long run lies far from its first rows, and its mean near theirs or, in a trend, far.
        offsets = np.fmax.reduce(from_means[..., -1], axis=0)
        for i in np.flatnonzero((offsets > 5) | (offsets < 0.9)):
            multiple = np.fmax.reduce(np.abs(rows[:, i, 0]) / mean_sizes(np.abs(filled[:, i])), initial=0.0)
            further = int(min(max(longest, 2 * multiple), n))
            if further > length:
                found[i] = max(found[i], *_best_runs(values, [starts[i]], scale, further, None))
    return found


def _evidence(row: Floats, rest: Floats, k: int, widths: Floats, is_sum: Bools) -> float:
    """Judge a row beside the first k of the ``rest``, which it matches as a sum or a mean in each column."""
    run = rest[:, :k]
    # A value that only comes back, as after a refund, proves nothing. Nor does a series such as Fibonacci's.
    repeats = (np.abs(run - row[:, None]) <= 1e-12 * np.abs(row)[:, None]).sum(axis=1)
    is_series = np.abs(rest[:, 1:].sum(axis=1) - run[:, 0]) <= np.minimum(widths / 2, np.abs(run[:, 0]) / 50)
    agrees = (widths < np.inf) & np.where(is_sum, (repeats == 0) & ~is_series, repeats < 3)
    if not agrees.any():
        return 0.0
    terms = (run - np.where(is_sum, 0.0, row)[:, None])[agrees]
    # By chance, such sums scatter as the diagonal of R does: a column counts for what the others leave open.
    scatter = np.abs(np.diagonal(np.linalg.qr(terms.T, mode="r")))
    digits = np.log10(np.fmax(scatter / widths[agrees][: len(scatter)], 1.0)).sum()
    digits -= log10(k) / 2 + np.count_nonzero(~agrees) / 2  # the run and the columns were chosen
    if (np.abs(row) > 1.3 * np.abs(run).max(axis=1))[agrees].all():  # one row in k + 1 is the largest
        digits += log10(k + 1)
    # A few rows of one column may add up by some law, as 3² + 4² does.
    return float(min(digits, max(k, 4) * agrees.sum()))
