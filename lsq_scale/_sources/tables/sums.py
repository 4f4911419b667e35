"""The signs that a row sums up others, and is no observation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite, log, log10, sqrt

import numpy as np

from ..._types import Bools, Floats, Ints
from .runs import CERTAIN, Scale, Start, chains, mean_sizes, without_gaps

_SAMPLE = 1000  # rows
_MAX_LABELS = 50  # whose runs are compared
STATISTICS: dict[str, Callable[[Floats], float | np.floating]] = {
    "median": np.median,
    "count": len,
    "variance": partial(np.var, ddof=1),
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum"), np.max),
    **dict.fromkeys(
        ("sd", "std", "stdev", "stddev", "std dev", "standard deviation"), partial(np.std, ddof=1)
    ),
}


def outer_rows(values: Floats) -> list[int]:
    """Return the first and the last row with a number, if there is one. Notes may lie beyond them."""
    if values.size and np.isfinite(values[0, 0]) and np.isfinite(values[0, -1]):
        return [0, values.shape[1] - 1]
    rows = np.flatnonzero(np.isfinite(values).any(axis=0))
    return [int(rows[0]), int(rows[-1])] if len(rows) else []


def peaks(values: Floats) -> dict[int, float]:
    """Return the row with the largest multiple of its column's mean size, if that multiple is unusual."""
    n = values.shape[1]
    largest = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    multiples = np.fmax(largest / mean_sizes(np.abs(without_gaps(values[:, :: 1 + n // _SAMPLE]))), 0.0)
    column = multiples.argmax()
    if multiples[column] <= 0.8 * log(n):
        return {}
    return {int((np.abs(values[column]) == largest[column]).argmax()): multiples[column]}


def is_half_in_block(rows: Floats, scale: Scale) -> bool:
    """Tell whether the first rows hold half of all sums, as a block of subtotals does."""
    rows = without_gaps(rows)
    half = rows.sum(axis=1) / 2
    block = rows[:, : 2 * rows.shape[1] // 5]
    if 2 * (np.abs(half) < np.abs(block.sum(axis=1))).sum() <= len(half):
        return False
    # `chains` counts it as evidence that a row is larger than k others. Here it is that k of n hold so much.
    k = int((np.abs(block.cumsum(axis=1)) < np.abs(half)[:, None]).sum(axis=1).min())
    needed = CERTAIN + log10(max(k * k / rows.shape[1], 1))
    return chains(np.column_stack([half, block]), [Start(0, 1)], scale, links=1)[0] >= needed


def tally(values: Floats) -> Floats:
    """Return for each column the count of its values, and their sum, sum of sizes and sum of squares."""
    counts = [values.shape[1]] * len(values)
    sums = values.sum(axis=1)
    if not isfinite(sums.sum()):
        known = np.isfinite(values)
        values = np.where(known, values, 0.0)
        counts = [int(np.count_nonzero(column)) for column in known]
        sums = values.sum(axis=1)
    return np.array([counts, sums, np.abs(values).sum(axis=1), (values * values).sum(axis=1)])


def sum_up_tallies(rows: Floats, tallies: Floats, scale: Scale, are_ends: Bools) -> Bools:
    """Tell of each row whether it holds the sums of rows that are known by their `tally`, or their means.

    Each set of subtotals among those adds one more copy of the total. Means count only at an end of the file.
    """
    counts, sums, sizes, squares = tallies[..., None]
    copies = np.arange(1.0, 5.0)
    rows = rows[..., None]
    size = np.abs(rows)
    is_near_sum = np.abs(rows * copies - sums) < 0.01 * size
    if not (is_near_sum.any() or (np.abs(rows * counts - sums) < 0.02 * sizes).all(axis=0).any()):
        return np.zeros_like(are_ends)
    as_sums, as_means = scale.widths(rows, sums / copies, counts)
    # The sum must have several parts of some weight. A value that comes twice is none, nor is 1 + 2 + 4 + ….
    digits = _digits((sizes**2 > 3.3 * copies * squares) * size / as_sums)
    # By Markov's inequality, at most one row in m has m times the mean size.
    rarity = _digits((digits > 0) * size * counts / sizes).max(axis=0)
    # An exact sum of five rows or more needs half the evidence, at the end where a total is expected.
    is_exact = ((np.abs(rows - sums) < 1e-9 * size) & (counts >= 5)).all(axis=0)[:, 0]
    is_plain = are_ends & is_exact & (digits.sum(axis=0) + rarity >= CERTAIN / 2)[:, 0]
    digits[..., 0] = np.maximum(digits, _digits(are_ends[:, None] * scale.spread / as_means))[..., 0]
    evidence = digits.sum(axis=0) + rarity - (digits == 0).sum(axis=0) / 2
    return np.asarray(is_plain | (evidence >= CERTAIN).any(axis=1))


def _digits(odds: Floats) -> Floats:
    return np.log10(np.fmax(odds, 1.0))


def are_totals(values: Floats, rows: Ints, scale: Scale, needed: float, as_weighted: float) -> bool:
    """Tell whether some rows with a label hold sums or means: of the runs between them, or of all others.

    They must give the ``needed`` digits of evidence, or those ``as_weighted`` means of their runs.
    """
    stop = rows[_MAX_LABELS] if len(rows) > _MAX_LABELS else None
    if _sum_up_runs(values[:, :stop], rows[:_MAX_LABELS], scale, needed, as_weighted):
        return True
    # Sorted by their label, subtotals lie apart from their runs, but still add up to the same.
    known = np.isfinite(values)
    filled = without_gaps(values)
    together = filled.take(rows, axis=1).sum(axis=1)[:, None, None]
    whole = filled.sum(axis=1)[:, None, None] - together
    count = (known.sum(axis=1) - known.take(rows, axis=1).sum(axis=1))[:, None, None]
    as_sums, as_means = scale.widths(together, whole, count)
    odds = np.fmax(np.abs(together) / as_sums, (len(rows) == 1) * scale.spread / as_means)
    if np.where(odds > 0, _digits(odds), -0.5).sum() >= needed:
        return True
    around = [Start(rows[0], 1), Start(rows[0], -1)]
    return max(chains(values, around, scale)) >= needed + (len(rows) > 1)


def _sum_up_runs(values: Floats, rows: Ints, scale: Scale, needed: float, as_weighted: float) -> bool:
    others = values.copy()
    others[:, rows] = np.nan
    known = np.isfinite(others)
    starts = np.append(0, rows)

    def of_runs(function: np.ufunc, terms: Floats) -> Floats:
        """Reduce the run above each row, and that below it, into an array of columns × rows × 2."""
        runs = function.reduceat(terms, starts, axis=1)
        return np.stack([runs[:, :-1], runs[:, 1:]], axis=2)

    totals = values[:, rows, None]
    counts = of_runs(np.add, known.astype(np.float64))
    sums = of_runs(np.add, np.where(known, others, 0.0))
    means = sums / counts
    origin = np.fmin.reduce(others, axis=1, keepdims=True)
    squares = of_runs(np.add, np.where(known, others - origin, 0.0) ** 2)
    least = of_runs(np.fmin, others)
    most = of_runs(np.fmax, others)
    spread = np.sqrt(np.fmax(squares / counts - (means - origin[..., None]) ** 2, 0.0)) * (least < most)
    are_apart = (counts > 0).mean(axis=1, keepdims=True) >= 0.4  # as the rows of a sorted level are not
    is_judged = are_apart & (counts > 1) & np.isfinite(totals)
    as_sums, as_means = scale.widths(totals, sums, counts)
    agrees = np.minimum(as_sums, as_means) < np.inf
    # Each row that agrees with its run counts for the label, and each that does not against it.
    digits = np.where(agrees, _digits(np.fmax(np.abs(totals) / as_sums, 2 * spread / as_means)), -1.0)
    if np.maximum(digits.sum(axis=1, where=is_judged), -0.5).sum(axis=0).max() >= needed:
        return True
    # A weighted mean lies within the range of its run. Of k + 1 ordinary rows, k − 1 do so.
    is_within = ((least <= totals) & (totals <= most)).all(axis=(0, 1), where=is_judged)
    if not (isfinite(as_weighted) and is_within.any()):
        return False
    is_inside = is_judged & (least < totals) & (totals < most)
    digits = _digits(is_inside * (counts + 1) / (counts - 1)).max(axis=0).sum(axis=0)
    # In a long run it also lies near the mean. If a share p of the run lies as near, the odds are 1 / 2√p.
    lengths = np.diff(starts, append=values.shape[1])
    deviations = np.abs(others - np.column_stack([means[..., 0], means[:, -1, 1]]).repeat(lengths, axis=1))
    for side, offsets in enumerate(np.abs(totals - means).transpose(2, 0, 1)):
        limits = np.pad(offsets, [(0, 0), (side, 1 - side)]).repeat(lengths, axis=1)
        share = (1 + of_runs(np.add, (deviations <= limits).astype(np.float64))[..., side]) / (
            1 + counts[..., side]
        )
        odds = np.log10(0.5 / np.sqrt(share)).sum(where=is_judged[..., side]) / len(values)
        digits[side] = max(digits[side], odds)
    return bool((is_within & (digits >= as_weighted) & (digits > 0)).any())


def is_central(values: Floats, row: int) -> bool:
    """Tell whether few rows lie nearer to the means. Mild weights move a mean past about √n / 2 of them."""
    counts, sums, *_ = tally(values)
    squares = (values - (sums / counts)[:, None]) ** 2
    variances = without_gaps(squares).sum(axis=1) / counts
    distances = (squares / variances[:, None])[np.isfinite(values[:, row]) & (variances > 0)].sum(axis=0)
    n = len(distances)
    return bool(np.count_nonzero(distances <= distances[row]) - 1 <= sqrt(n) / 2 + n / 50)


def statistics_in_footer(
    values: Floats, words: Sequence[set[str]], opening: set[str], whole: bool
) -> list[int]:
    """Return the rows that hold the statistic which they name, given the ``words`` of a file's last rows.

    The rows of data stop at the first with an ``opening`` word. Unless the values are those of the ``whole``
    file, they are a sample, which the row need only resemble.
    """
    start = values.shape[1] - len(words)
    named = [(at, word) for at, found in enumerate(words, start) for word in found & STATISTICS.keys()]
    if not named:
        return []
    body = values[:, : next(at for at, found in enumerate(words, start) if found & opening)]
    columns = [column[np.isfinite(column)] for column in body]
    if min(map(len, columns)) < 3 or max(len(np.unique(column)) for column in columns) < 3:
        return []
    rounding = (0.02 if whole else 0.05) * np.array([column.std() for column in columns])
    return [
        at
        for at, word in named
        if sum(word in found for found in words) == 1
        and (np.abs(values[:, at] - [STATISTICS[word](column) for column in columns]) <= rounding).all()
    ]
