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
from ..._backends.grams.records import Grams, Layout, Rows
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

    @staticmethod
    def of(starts: Ints, wanted: Ints, length: int) -> Runs:
        """Put the windows that end at the ``wanted`` rows in pieces of about a length."""
        begins = run_starts(starts)
        bounds = np.append(np.flatnonzero(begins), len(starts))
        lengths = np.diff(bounds)
        # Both ends of the windows move by a bounded amount within a piece.
        path = wanted + starts[wanted]
        cuts = np.unique(np.searchsorted(path, np.arange(path[0], path[-1] + 1, 2 * length)))
        return Runs(
            starts=starts,
            begins=begins,
            first=np.repeat(bounds[:-1], lengths),
            stop=np.repeat(bounds[1:], lengths),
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

    def __call__(self, piece: Piece) -> Grams:
        runs = self.runs
        ends = piece.ends
        heads = self._heads(piece)
        starts = runs.starts[ends]
        first = runs.first[ends]
        at_tails = np.where(starts < first, starts[-1] - starts, -1)
        if at_tails.max() < 0:
            return heads if len(heads) == len(ends) else heads[ends - ends[0]]
        factors = None if self.decay == 1 else self.decay ** (ends - first + 1)
        return self.arithmetic.merged(self._tails(piece), at_tails, heads, ends - ends[0], factors)

    def _heads(self, piece: Piece) -> Grams:
        """Sum from the start of its run up to each row of a piece."""
        span = slice(piece.ends[0], piece.ends[-1] + 1)
        begins = self.runs.begins[span].copy()
        seed_of = self.seed_of[span]
        seeded = np.flatnonzero(begins & (seed_of >= 0))
        seeds = np.vstack([self._before[piece.number].table, self.seeds.table[seed_of[seeded]]])
        numbers = np.full(len(begins), -1)
        numbers[seeded] = 1 + np.arange(len(seeded))
        numbers[0] = 0
        begins[0] = True
        return self.arithmetic.running(
            self.rows[span], begins, Grams(seeds, self._layout), numbers, self.decay
        )

    def _tails(self, piece: Piece) -> Grams:
        """Sum from each start of a piece's windows to the end of its run, the last start first."""
        low, high = self.runs.starts[piece.ends[[0, -1]]]
        span = slice(high, low - 1 if low else None, -1)
        ages = self.runs.stop[span] - 1 - np.arange(high, low - 1, -1)
        begins = ages == 0
        begins[0] = True
        numbers = np.full(len(begins), -1)
        numbers[0] = 0
        rows = faded(self.rows[span], self.decay, ages)
        return self.arithmetic.running(rows, begins, self._after[piece.number], numbers, 1.0)

    @cached_property
    def _before(self) -> list[Grams]:
        """For each piece: the sum of its first row's run, up to that row."""
        found = []
        done = -1
        for piece in self.runs.pieces:
            row = int(piece.ends[0])
            first = int(self.runs.first[row])
            if first > done:
                seed = self.seed_of[first]
                total = self.seeds[seed : seed + 1] if seed >= 0 else Grams.empty(1, self._layout)
                done = first
            if row > done:
                more = self._total(done, row, newest=row - 1)
                total = self.arithmetic.merged(
                    total, _FIRST, more, _FIRST, np.array([self.decay ** (row - done)])
                )
                done = row
            found.append(total)
        return found

    @cached_property
    def _after(self) -> list[Grams]:
        """For each piece: the sum of its last start's run, past that start."""
        found = []
        done = len(self.runs.starts) + 1
        for piece in reversed(self.runs.pieces):
            row = int(self.runs.starts[piece.ends[-1]]) + 1
            stop = int(self.runs.stop[row - 1])
            if stop < done:
                total = Grams.empty(1, self._layout)
                done = stop
            if row < done:
                total = self.arithmetic.merged(self._total(row, done, newest=stop - 1), _FIRST, total, _FIRST)
                done = row
            found.append(total)
        return found[::-1]

    def _total(self, start: int, stop: int, newest: int) -> Grams:
        rows = faded(self.rows[start:stop], self.decay, newest - np.arange(start, stop))
        return totals(self.arithmetic, rows, np.zeros(rows.n, dtype=np.int32), 1, self._layout)


def totals(arithmetic: GramArithmetic, rows: Rows, codes: Ints, count: int, layout: Layout) -> Grams:
    """Do as `GramArithmetic.totals` does, for any number of host rows."""
    size = arithmetic.piece_rows(layout)
    each = np.arange(count)
    total = arithmetic.totals(rows[:size], codes[:size], count, layout)
    for start in range(size, rows.n, size):
        span = slice(start, start + size)
        total = arithmetic.merged(
            total, each, arithmetic.totals(rows[span], codes[span], count, layout), each
        )
    return total
