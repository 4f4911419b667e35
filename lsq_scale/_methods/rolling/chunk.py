"""The fits of some consecutive rows, from those and what their windows need of the earlier ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._backends import Key
from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Earlier, Grams, Layout, Rows
from ..._messages import Keyword, Message
from ..._numerics.double import exponent_of
from ..._types import Floats, Ints
from ..grouped.rows import host_arithmetic, pays_kernels
from ..grouped.solutions import Model, Solutions, solve
from .forgetting import forgetting_stderr
from .series import Series
from .windows import Piece, Runs, Window, WindowSums, faded, totals, window_starts

INEXACT = np.int8(1)
WITHIN_ROUNDING = np.int8(2)
"""The flags of a window: that digits may lack, and `Solutions.within_rounding`."""

_PIECE_VALUES = 2**19  # in the records of a piece, which should stay in the cache
_ORDINARY = 100  # binary digits; a column whose typical size is within so many of 1 is not scaled
_SAMPLE = 1024
_SHORT_VALUES = 2**14  # in a series for which two floats take about a millisecond
_TRIAL = 256  # windows, which show whether one float serves


@dataclass(frozen=True, kw_only=True)
class Rolling:
    """What to fit."""

    model: Model
    window: Window
    min_rows: int
    forgetting: float

    @property
    def table_width(self) -> int:
        """The rows of `Chunk.table`."""
        return self.model.table_width + 2


@dataclass(frozen=True, kw_only=True)
class History:
    """What later windows need of the rows so far. It has at least the last row of each group."""

    tail: Series | None = None
    carried: tuple[Grams, ...] = ()
    """For windows of all earlier rows: for each of `Chunk._streams`, the sums before each row of the tail."""
    exponent: Floats | None = None
    """As for `Rows.scaled`; NaN for a column that has been all zeros."""
    rows: int = 0
    dropped: int = 0

    @property
    def size(self) -> int:
        return 0 if self.tail is None else self.tail.n


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """The tail and the new rows. Those in a group are `ordered` by it, and arrays follow that order."""

    rolling: Rolling
    history: History
    new: Series
    ordered: Series
    order: Ints
    """The place of each among the new rows. The tail's are negative."""
    first: Ints
    """The first row of each row's group."""

    @staticmethod
    def of(rolling: Rolling, history: History, new: Series) -> Chunk:
        both = new if history.tail is None else Series.joined([history.tail, new])
        codes = both.key.codes
        order = np.arange(both.n)
        if not both.key.complete or (codes[1:] < codes[:-1]).any():
            narrow = codes.astype(np.int16) if len(both.key.levels) < 2**15 else codes  # for a radix sort
            order = np.argsort(narrow, kind="stable")[np.count_nonzero(codes < 0) :]
            both = both.taken(order)
        bounds = np.flatnonzero(np.diff(both.key.codes, prepend=-1, append=-1))
        first = np.repeat(bounds[:-1], np.diff(bounds))
        chunk = Chunk(
            rolling=rolling, history=history, new=new, ordered=both, order=order - history.size, first=first
        )
        chunk._check_times()
        return chunk

    def _check_times(self) -> None:
        times = self.ordered.times
        if times is None:
            return
        back = 1 + np.flatnonzero((times[1:] < times[:-1]) & (self.first[1:] == self.first[:-1]))
        if not len(back):
            return
        row = back[self.order[back].argmin()]
        within = " of its group" if self.first[-1] else ""
        raise ValueError(
            Message(
                "The rows are not in order of ",
                Keyword("time"),
                f": row {self.history.rows + self.order[row]:,} (counted from 0) has {times[row]}, and the "
                f"one before it{within} has {times[row - 1]}. Sort them, with the earliest first.",
            )
        )

    @cached_property
    def _arithmetic(self) -> GramArithmetic:
        return host_arithmetic(pays_kernels(self.history.rows + self.new.n, self.rolling.model.m))

    @cached_property
    def _starts(self) -> Ints:
        return window_starts(self.rolling.window, self.first, self.ordered.times)

    @cached_property
    def _exponent(self) -> Floats:
        """Take each column's unit from the first rows in which it is not zero."""
        rows = self.ordered.rows
        known = self.history.exponent
        exponent = np.full(rows.m, np.nan) if known is None else known.copy()
        for j in np.flatnonzero(np.isnan(exponent)):
            column = rows.values[:, j] if j else rows.w
            some = np.flatnonzero((column != 0) & (rows.w > 0))
            if len(some):
                typical = int(np.median(exponent_of(column[some[:: -(-len(some) // _SAMPLE)]]))) // (
                    1 if j else 2
                )
                exponent[j] = typical if abs(typical) > _ORDINARY // (1 if j else 2) else 0
        return exponent

    @cached_property
    def _scales(self) -> Ints:
        return np.nan_to_num(self._exponent).astype(np.int64)

    @cached_property
    def _streams(self) -> list[tuple[Rows, float]]:
        """The rows to sum, and their decay. Standard errors under forgetting need two further sums."""
        rows = self.ordered.rows.scaled(self._scales)
        decay = self.rolling.forgetting
        if decay == 1:
            return [(rows, decay)]
        ones = Rows(values=rows.values[:, :1], low=None, w=(rows.w > 0).astype(np.float64))
        return [(rows, decay), (rows, decay * decay), (ones, decay)]

    @cached_property
    def _carried(self) -> tuple[Grams, ...]:
        layout = self.rolling.model.layout(3)
        return self.history.carried or tuple(
            Grams.empty(0, replace(layout, m=rows.m)) for rows, _ in self._streams
        )

    @cached_property
    def _seed_of(self) -> Ints:
        """For each row: the entry of `History.carried` for its group, or -1."""
        if not self.history.carried:
            return np.full(self.ordered.n, -1)
        return np.where(self.order < 0, self.order + self.history.size, -1)[self.first]

    def following(self) -> History:
        """Return the history of the rows after these."""
        history = replace(
            self.history, rows=self.history.rows + self.new.n, dropped=self.history.dropped + self.new.dropped
        )
        n = self.ordered.n
        if not n:
            return history
        last = np.flatnonzero(np.diff(self.first, append=n))
        group = np.repeat(np.arange(len(last)), np.diff(last, prepend=-1))
        kept = last
        carried: tuple[Grams, ...] = ()
        if self.rolling.window is None:
            with np.errstate(all="ignore"):
                carried = self._sums_before(last, group)
        else:
            kept = np.flatnonzero(np.arange(n) >= self._starts[last][group])
        tail = self.ordered.taken(kept)
        tail = replace(tail, key=Key(tail.key.codes, tail.key.levels))
        return replace(history, tail=tail, carried=carried, exponent=self._exponent)

    def _sums_before(self, last: Ints, group: Ints) -> tuple[Grams, ...]:
        """Sum each group up to its last row, as well as three floats would: no later read could refine it."""
        ages = last[group] - 1 - np.arange(len(group))
        found = []
        for (rows, decay), before in zip(self._streams, self._carried, strict=True):
            earlier = faded(replace(rows, w=np.where(ages < 0, 0.0, rows.w)), decay, np.maximum(ages, 0))
            more = self._totals(earlier, group, len(last), before.layout)
            factors = decay ** (last - self.first[last])
            found.append(
                self._arithmetic.merged(before, self._seed_of[last], more, np.arange(len(last)), factors)
            )
        return tuple(found)

    def _totals(self, rows: Rows, group: Ints, count: int, layout: Layout) -> Grams:
        """Sum each group in two floats, and again in three unless its sums are `Solutions.is_settled`."""
        coarse = totals(self._arithmetic, rows, group, count, replace(layout, parts=2))
        grams = coarse.resized(layout.parts)
        if rows.m == 1:  # A sum of weights does not cancel.
            return grams
        unsettled = ~self._solve(coarse).is_settled
        if unsettled.any():
            some = np.flatnonzero(unsettled[group])
            numbers = (np.cumsum(unsettled) - 1)[group[some]]
            fine = totals(self._arithmetic, rows.taken(some), numbers, int(unsettled.sum()), layout)
            grams.table[unsettled] = fine.table
        return grams

    def _solve(self, grams: Grams, earlier: Earlier | None = None, kept_parts: int = 0) -> Solutions:
        model = self.rolling.model
        exponent = self._scales[:, None]
        return solve(self._arithmetic, grams, model, self.ordered.resolution, exponent, kept_parts, earlier)

    def table(self, out: Floats | None = None) -> Floats:
        """Return `Solutions.table` of the new rows; below it their positions, and their flags."""
        rolling = self.rolling
        table = np.empty((rolling.table_width, self.new.n)) if out is None else out
        table[-3:] = 0.0
        table[-2] = np.arange(self.history.rows, self.history.rows + self.new.n)
        wanted = np.flatnonzero(self.order >= 0)
        if len(wanted):
            counts = self._counts()[wanted]
            table[-3][self.order[wanted]] = counts
            wanted = wanted[counts >= rolling.min_rows]
        table[:-3, np.flatnonzero(table[-3] < rolling.min_rows)] = np.nan
        if not len(wanted):
            return table
        least = self._least_parts
        length = max(_PIECE_VALUES // rolling.model.layout(least).width, 8)
        runs = Runs.of(self._starts, wanted, length, trial=_TRIAL if least == 1 else 0)
        coarse, fine = (self._sums(runs, parts) for parts in (2, 3))
        with np.errstate(all="ignore"):
            for piece in runs.pieces:
                # The windows that lack digits are fitted again, with one more float.
                left = self._fit(coarse, piece, 1, table) if least == 1 else piece
                if 4 * len(left.ends) > len(piece.ends):  # One float then costs more than it saves.
                    least = 2
                for sums, parts in (coarse, 2), (fine, 3):
                    if len(left.ends):
                        left = self._fit(sums, left, parts, table)
        return table

    @property
    def _least_parts(self) -> int:
        """One float is for speed alone, so a short series gets all its digits from two."""
        rows = self.ordered.rows
        is_short = (self.history.rows + self.new.n) * rows.m < _SHORT_VALUES
        return 2 if is_short or rows.low is not None or self.rolling.forgetting < 1 else 1

    def _counts(self) -> Floats:
        """Return the observations in each window."""
        before = np.append(0, np.cumsum(self.ordered.rows.w > 0))
        carried = np.append(self._carried[0].count, 0.0)[self._seed_of]
        return np.asarray(before[1:] - before[self._starts] + carried)

    def _sums(self, runs: Runs, parts: int) -> list[WindowSums]:
        return [
            WindowSums(
                arithmetic=self._arithmetic,
                rows=rows,
                decay=decay,
                runs=runs,
                seeds=before.resized(parts),
                seed_of=self._seed_of,
            )
            for (rows, decay), before in zip(self._streams, self._carried, strict=True)
        ]

    def _fit(self, sums: list[WindowSums], piece: Piece, parts: int, table: Floats) -> Piece:
        """Write the fits of a piece to the table, and return those that more parts would improve."""
        (grams, earlier), *others = (each(piece, parts) for each in sums)
        solutions = self._solve(grams, earlier, kept_parts=1 if others else 0)
        if others:
            squared, ones = (self._arithmetic.added(*each) for each in others)
            stderr = forgetting_stderr(solutions, squared, ones.sums.rounded[:, 0])
        else:
            stderr = solutions.classical_stderr()
        places = self.order[piece.ends]
        if (np.diff(places) == 1).all():
            solutions.table(stderr, table[:-2, places[0] : places[-1] + 1])
        else:
            table[:-2, places] = solutions.table(stderr)
        flags = (solutions.inexact | solutions.out_of_range) * INEXACT
        table[-1][places] = flags | solutions.within_rounding * WITHIN_ROUNDING
        return replace(piece, ends=piece.ends[solutions.inexact & ~solutions.out_of_range])
