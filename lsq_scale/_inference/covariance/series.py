"""The windows of Newey-West over consecutive rows, in a form that merges across blocks.

A unit's rows in a part of the data reach from a first period a to a last one b. The windows that end from
a + L to b are complete, and are added up at once. The others need only the rows within L of a or b, which
wait for the next part. That holds while no other part has a row of that unit between a and b.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from ..._execution.merge import merge_all
from ..._messages import Keyword, Message
from ..._reductions.by_key import as_list, united
from ..._types import Ints, Labels
from .bartlett import Bartlett, Scores, WindowProducts

_ALWAYS = 2**63 - 2


@dataclass(frozen=True)
class Interleaved:
    """What is left of parts whose periods overlap within a unit."""

    def __add__(self, other: Series | Interleaved) -> Interleaved:
        return self


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """Scores whose units are codes into some labels. Those on the host can be joined."""

    units: Labels
    scores: Scores

    def __add__(self, other: Labelled) -> Labelled:
        units, places = _united(self.units, other.units)
        theirs = replace(other.scores, unit=places[other.scores.unit])
        return Labelled(units=units, scores=self.scores + theirs)


@dataclass(frozen=True, kw_only=True)
class Series:
    bartlett: Bartlett
    timed: bool
    """Whether the periods are the user's. Otherwise each part counts a unit's rows from 0."""
    units: Labels
    first: Ints
    last: Ints
    """The first and the last period of each unit."""
    waiting: Scores
    """On the host, in no order."""
    complete: WindowProducts | None

    @staticmethod
    def of(bartlett: Bartlett, units: Labels, scores: Scores, timed: bool) -> Series:
        """Take the scores of some rows. Unless they are ``timed``, their periods need only ascend."""
        scores = scores.in_order()
        is_new = np.append(True, scores.unit[1:] != scores.unit[:-1])
        starts = np.flatnonzero(is_new)
        units = units[scores.unit[starts]]
        unit = np.cumsum(is_new) - 1
        period = scores.period if timed else np.arange(len(unit)) - starts[unit]
        repeated = ~is_new[1:] & (period[1:] == period[:-1])
        if repeated.any():
            raise _repeated(units[unit[1:][repeated][:1]])
        scores = Scores(unit=unit, period=period, values=scores.values)
        first = period[starts]
        last = period[np.append(starts[1:], len(unit)) - 1]
        return Series(
            bartlett=bartlett,
            timed=timed,
            units=units,
            first=first,
            last=last,
            waiting=_near_ends(scores, first, last, bartlett.lags).on_host(),
            complete=bartlett.products(scores, (first + bartlett.lags, last)),
        )

    def __add__(self, other: Series | Interleaved) -> Series | Interleaved:
        if isinstance(other, Interleaved):
            return other
        lags = self.bartlett.lags
        units, places = _united(self.units, other.units)
        in_both = places < len(self.units)
        shared = places[in_both]
        delay = np.zeros(len(places), dtype=np.int64)
        if not self.timed:
            delay[in_both] = self.last[shared] + 1
        first = np.concatenate([self.first, other.first[~in_both]])
        last = np.concatenate([self.last, other.last[~in_both]])
        their_first = (other.first + delay)[in_both]
        their_last = (other.last + delay)[in_both]
        # Either part may be the earlier one.
        earlier_end = np.minimum(last[shared], their_last)
        later_start = np.maximum(first[shared], their_first)
        if (later_start <= earlier_end).any():
            return Interleaved()
        first[shared] = np.minimum(first[shared], their_first)
        last[shared] = np.maximum(last[shared], their_last)

        theirs = other.waiting
        waiting = self.waiting + replace(
            theirs, unit=places[theirs.unit], period=theirs.period + delay[theirs.unit]
        )
        low = np.ones(len(units), dtype=np.int64)
        high = np.zeros(len(units), dtype=np.int64)
        low[shared] = np.maximum(earlier_end + 1, first[shared] + lags)
        high[shared] = np.minimum(later_start + lags - 1, last[shared])
        at_seam = waiting.taken(np.flatnonzero((low <= high)[waiting.unit]))
        across = self.bartlett.products(at_seam.in_order(), (low, high))
        return replace(
            self,
            units=units,
            first=first,
            last=last,
            waiting=_near_ends(waiting, first, last, lags),
            complete=merge_all([self.complete, across, other.complete], add),
        )

    def products(self) -> WindowProducts:
        """Return M, with the windows that reach beyond a unit's rows."""
        waiting = self.waiting.in_order()
        begun = self.first + self.bartlett.lags
        before = self.bartlett.products(waiting, (self.first, begun - 1))
        after = self.bartlett.products(
            waiting, (np.maximum(self.last + 1, begun), np.full_like(begun, _ALWAYS))
        )
        total = merge_all([before, self.complete, after], add)
        assert total is not None
        return total


def _united(ours: Labels, theirs: Labels) -> tuple[Labels, Ints]:
    units, places = united(ours, theirs)
    return units, np.arange(len(units))[places]


def _near_ends(scores: Scores, first: Ints, last: Ints, lags: int) -> Scores:
    near = (scores.period < (first + lags)[scores.unit]) | (scores.period > (last - lags)[scores.unit])
    return scores.taken(np.flatnonzero(near))


def _repeated(unit: Labels) -> ValueError:
    label = as_list(unit)[0]
    if label is None:
        problem = Message(
            "Several rows have the same ", Keyword("time"), ". For a panel, give ", Keyword("unit")
        )
    else:
        problem = Message(
            f"The unit {label!r} has several rows at one ", Keyword("time"), ". Leave out all but one"
        )
    return ValueError(Message(problem, ", or use ", Keyword("cov", "DK"), "."))
