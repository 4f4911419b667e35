"""The order of the labels of time, and the distances between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._errors import warn
from ..._messages import Keyword, Message
from ..._types import Ints, Labels

_LONGEST = 2**62
"""From the first whole-number time to the last, so that adding the lags cannot overflow."""


@dataclass(frozen=True)
class Timeline:
    """The distinct times in order. Whole numbers count their gaps, and other times count by rank."""

    values: Labels
    counts: Ints
    """The rows at each."""

    @staticmethod
    def of(values: Labels, counts: Ints) -> Timeline:
        """Take some `time_values` in any order."""
        order = np.argsort(values, kind="stable")
        values = values[order]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        return Timeline(values[starts], np.add.reduceat(counts[order], starts))

    def __add__(self, other: Timeline) -> Timeline:
        values = np.concatenate([self.values, other.values])
        return Timeline.of(values, np.concatenate([self.counts, other.counts]))

    def clock(self) -> Clock:
        values = self.values
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise ValueError(Message(Keyword("time"), " holds infinity. Remove or replace those rows."))
        if values.dtype.kind in "mM" or (values % 1).any():
            return Clock(values, by_rank=True)
        if int(values[-1]) - int(values[0]) > _LONGEST:
            raise ValueError(Message(Keyword("time"), " spans more than 2⁶² periods. Count them from 1."))
        return Clock(values[:1], by_rank=False)


@dataclass(frozen=True)
class Clock:
    """Gives each time the number of its period, from 0."""

    values: Labels
    """All the times if they count by rank, and else the first."""
    by_rank: bool

    def periods(self, values: Labels) -> Ints:
        if self.by_rank:
            return np.searchsorted(self.values, values)
        wide = self.values.astype(self.values.dtype.kind + "8")
        return np.asarray(values.astype(wide.dtype) - wide[0], dtype=np.int64)


def warn_if_apart(timeline: Timeline, lags: int) -> None:
    """Whole numbers such as seconds, or years in steps of five, can leave every lag without a pair."""
    step = int(np.diff(timeline.clock().periods(timeline.values)).min())
    if 0 < lags < step:
        warn(
            Message(
                Keyword("time"),
                f" holds whole numbers that are at least {step:,} apart, so no two lie within {lags:,} lags, "
                "and the standard errors allow for no autocorrelation. Number the periods 1, 2, 3, …, or "
                "give dates.",
            ),
            UserWarning,
        )
