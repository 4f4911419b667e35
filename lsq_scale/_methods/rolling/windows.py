"""Where each window starts, and how to sum it without subtracting a row.

The rows are in order of their groups. They are cut into runs, such that the window that ends at row i is the
end of the run before, and the start of its own run up to i. Running sums of each run, backward and forward,
then give every window by one merge, whatever its length. A sum holds only rows of the windows that use it, so
a large value leaves no trace once it has left.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Earlier, Grams, Layout, Rows
from ..._messages import Keyword, Message
from ..._types import Bools, Ints, Labels

Window: TypeAlias = int | np.timedelta64 | None

_LEAST_WEIGHT = 1e-300  # a row that is forgotten is still an observation
_FIRST = np.array([0])


def window_starts(window: Window, first: Ints, times: Labels | None) -> Ints:
    """Return the first row of each window, given that of each row's group. It never decreases."""
    n = len(first)
    if window is None:
        return first
    if not isinstance(window, np.timedelta64):
        return np.maximum(first, np.arange(n) - (min(window, n) - 1))
    assert times is not None
    if times.dtype.kind not in "mM":
        raise TypeError(
            Message(
                "A duration as the ",
                Keyword("window"),
                " needs dates in ",
                Keyword("time"),
                ", which holds numbers. Convert them, or give the window as a count of rows.",
            )
        )
    ticks = times.view(np.int64)
    ticks = (ticks - ticks.min()).view(np.uint64)  # so that nothing overflows
    length = math.ceil(int(window.astype(np.int64)) * _nanoseconds(window.dtype) / _nanoseconds(times.dtype))
    earliest = ticks - np.minimum(ticks, np.uint64(min(length, 2**64) - 1))
    if not first[-1]:
        return np.asarray(np.searchsorted(ticks, earliest))
    # By group and then by the rank of their time, all the rows are in order.
    distinct, ranks = np.unique(ticks, return_inverse=True)
    base = first * len(distinct)
    return np.asarray(np.searchsorted(base + ranks, base + np.searchsorted(distinct, earliest)))


def _nanoseconds(dtype: np.dtype[np.generic]) -> Fraction:
    """Return the length of a type's unit."""
    tick = np.ones((), dtype=np.int64).view(dtype.str.replace("M8", "m8"))
    return Fraction(float(tick / np.timedelta64(1, "ns")))


def run_starts(starts: Ints) -> Bools:
    """Begin a new run where a window no longer holds the first row of the last one."""
    n = len(starts)
    # jump[a] is the start of the run after one that starts at a. Each round doubles those that are known.
    jump = np.append(np.cumsum(np.bincount(starts, minlength=n)), n)
    found = np.zeros(1, dtype=np.int64)
    while True:
        found = np.append(found, jump[found])
        if found[-1] == n:
            break
        jump = jump[jump]
    begins = np.zeros(n + 1, dtype=bool)
    begins[found] = True
    return begins[:n]


@dataclass(frozen=True)
class Piece:
    """Windows that are fitted together."""

    number: int
    ends: Ints
    """Their last rows."""


@dataclass(frozen=True, kw_only=True)
class Runs:
    starts: Ints
    """The first row of each window."""
    begins: Bools
    """Whether each row is the first of its run."""
    first: Ints
    stop: Ints
    """The bounds of each row's run."""
    pieces: list[Piece]
    near: int
    """So few rows beside a piece are summed with it, which is quicker than a sum of their own."""

    @staticmethod
    def of(starts: Ints, wanted: Ints, length: int, trial: int) -> Runs:
        """Put the windows that end at the ``wanted`` rows in pieces of about a length.

        A ``trial`` of so many windows comes first, unless that is 0.
        """
        begins = run_starts(starts)
        bounds = np.append(np.flatnonzero(begins), len(starts))
        lengths = np.diff(bounds)
        # Both ends of the windows move by a bounded amount within a piece.
        path = wanted + starts[wanted]
        cuts = np.searchsorted(path, np.arange(path[0], path[-1] + 1, 2 * length))
        cuts = np.union1d(cuts, [trial if 4 * trial < min(length, len(wanted)) else 0])
        return Runs(
            starts=starts,
            begins=begins,
            first=np.repeat(bounds[:-1], lengths),
            stop=np.repeat(bounds[1:], lengths),
            near=length // 8,
            pieces=[Piece(number, ends) for number, ends in enumerate(np.split(wanted, cuts[1:]))],
        )


def faded(rows: Rows, decay: float, ages: Ints) -> Rows:
    if decay == 1:
        return rows
    return replace(rows, w=np.where(rows.w > 0, np.maximum(rows.w * decay**ages, _LEAST_WEIGHT), 0.0))


@dataclass(frozen=True, kw_only=True)
class WindowSums:
    """The Gram matrices of windows, in which a row's weight falls by ``decay`` with each later row."""

    arithmetic: GramArithmetic
    rows: Rows
    decay: float
    runs: Runs
    seeds: Grams
    """What came before some runs. Only windows that reach back to the first row have any."""
    seed_of: Ints
    """For the first row of each run: the number of its seed, or -1."""

    @property
    def _layout(self) -> Layout:
        return self.seeds.layout

    def __call__(self, piece: Piece, parts: int) -> tuple[Grams, Earlier | None]:
        """Return the sums of each window within its own run, and those of the run before.

        They have the parts of the seeds, or fewer. The piece may have lost some of its windows.
        """
        runs = self.runs
        ends = piece.ends
        starts = runs.starts[ends]
        first = runs.first[ends]
        low, before = self._before[piece.number]
        if first[0] > low:  # The piece has lost the windows of its first runs.
            low = int(first[0])
            before = self._seed(low)
        heads = self._heads(low, int(ends[-1]), before.resized(parts))
        heads = heads[-len(ends) :] if ends[-1] - ends[0] < len(ends) else heads[ends - low]
        reaches_back = starts < first
        if not reaches_back.any():
            return heads, None
        high, after = self._after[piece.number]
        if runs.stop[starts[-1]] <= high:  # The same, at its other end.
            high = int(runs.stop[starts[-1]]) - 1
            after = Grams.empty(1, self._layout)
        factors = np.ones(len(ends)) if self.decay == 1 else self.decay ** (ends - first + 1)
        tails = self._tails(int(starts[0]), high, after.resized(parts))
        return heads, Earlier(grams=tails, places=np.where(reaches_back, high - starts, -1), factors=factors)

    def _seed(self, first: int) -> Grams:
        """Return what came before the run that starts at a row."""
        seed = self.seed_of[first]
        return self.seeds[seed : seed + 1] if seed >= 0 else Grams.empty(1, self._layout)

    def _heads(self, low: int, high: int, before: Grams) -> Grams:
        """Sum from the start of its run up to each row from low to high."""
        span = slice(low, high + 1)
        begins = self.runs.begins[span].copy()
        numbers = np.full(len(begins), -1)
        if len(self.seeds):
            seeded = np.flatnonzero(begins & (self.seed_of[span] >= 0))
            seeds = self.seeds[self.seed_of[span][seeded]].resized(before.layout.parts)
            before = Grams(np.vstack([before.table, seeds.table]), before.layout)
            numbers[seeded] = 1 + np.arange(len(seeded))
        numbers[0] = 0
        begins[0] = True
        return self.arithmetic.running(self.rows[span], begins, before, numbers, self.decay)

    def _tails(self, low: int, high: int, after: Grams) -> Grams:
        """Sum from each row to the end of its run, from high down to low."""
        span = slice(high, low - 1 if low else None, -1)
        ages = self.runs.stop[span] - np.arange(high + 1, low, -1)
        begins = ages == 0
        begins[0] = True
        numbers = np.full(len(begins), -1)
        numbers[0] = 0
        return self.arithmetic.running(faded(self.rows[span], self.decay, ages), begins, after, numbers, 1.0)

    @cached_property
    def _before(self) -> list[tuple[int, Grams]]:
        """For each piece: a row at or just before its first, and the sum of that row's run up to it."""
        found = []
        done = -1
        for piece in self.runs.pieces:
            row = int(piece.ends[0])
            first = int(self.runs.first[row])
            if first > done:
                total = self._seed(first)
                done = first
            if row - done > self.runs.near:
                more = self._total(done, row, newest=row - 1)
                factor = np.array([self.decay ** (row - done)])
                total = self.arithmetic.merged(total, _FIRST, more, _FIRST, factor)
                done = row
            found.append((done, total))
        return found

    @cached_property
    def _after(self) -> list[tuple[int, Grams]]:
        """For each piece: a row at or just after its last start, and the sum of that row's run past it."""
        found = []
        done = len(self.runs.starts) + 1
        for piece in reversed(self.runs.pieces):
            row = int(self.runs.starts[piece.ends[-1]]) + 1
            stop = int(self.runs.stop[row - 1])
            if stop < done:
                total = Grams.empty(1, self._layout)
                done = stop
            if done - row > self.runs.near:
                total = self.arithmetic.merged(self._total(row, done, newest=stop - 1), _FIRST, total, _FIRST)
                done = row
            found.append((done - 1, total))
        return found[::-1]

    def _total(self, start: int, stop: int, newest: int) -> Grams:
        rows = faded(self.rows[start:stop], self.decay, newest - np.arange(start, stop))
        return totals(self.arithmetic, rows, np.zeros(rows.n, dtype=np.int32), 1, self._layout)


def totals(arithmetic: GramArithmetic, rows: Rows, codes: Ints, count: int, layout: Layout) -> Grams:
    """Do as `GramArithmetic.totals` does, for any number of host rows."""
    size = arithmetic.piece_rows(layout, count)
    each = np.arange(count)
    total = arithmetic.totals(rows[:size], codes[:size], count, layout)
    for start in range(size, rows.n, size):
        span = slice(start, start + size)
        total = arithmetic.merged(
            total, each, arithmetic.totals(rows[span], codes[span], count, layout), each
        )
    return total
