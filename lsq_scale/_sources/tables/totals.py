"""Finds rows of totals, subtotals and means in any file, which a fit would take for observations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from math import inf, log10, sqrt
from typing import Literal, TypeVar

import numpy as np

from ..._messages import Message, ReadOption
from ..._types import Floats, Ints
from ..buffers import stored_values, text_array
from .base import Request
from .runs import CERTAIN, LONGEST_RUN, Scale, Start, chains
from .spans import Spans
from .sums import (
    STATISTICS,
    are_totals,
    is_as_large_as_sum,
    is_half_in_block,
    outer_rows,
    peaks,
    statistics_in_footer,
    sum_up_tallies,
    tally,
)
from .words import PADDING, candidates, have_word

T = TypeVar("T")

TOTAL = (
    "total|totals|totale|totaal|subtotal|sum|summe|zwischensumme|gesamt|gesamtsumme|gesamtergebnis|insgesamt"
)
OTHER = "all|overall|average|avg|mean|ergebnis|mittelwert|durchschnitt"
_ALL_WORDS = "|".join([TOTAL, OTHER, *STATISTICS])
_BARE = {
    words: text_array(start + word for start in ("", "grand ", "sub-", "sub ") for word in words.split("|"))
    for words in (TOTAL, OTHER)
}
_OPENS_TOTAL = re.compile(rf"(?i)({TOTAL})\b").match
_FOOTER = 12  # rows
_COMMON = 100
_LONGEST_LABEL = 50  # bytes, with its padding


def summed(request: Request) -> list[str]:
    """Return the columns whose numbers are looked at."""
    return [name for name, use in request.uses.items() if use == "number"][:4]


def searched(columns: Sequence[T]) -> list[T]:
    """Return the columns that may hold a label: the first, and the last, where pandas saves an index."""
    return [*columns[:16], *columns[16:][-3:]]


def may_be_labels(cells: Spans) -> bool:
    """Tell whether any of some cells may name a total or a statistic."""
    near = candidates(cells, _ALL_WORDS)
    return len(near) > _COMMON or (len(near) > 0 and any(have_word(cells[near], _ALL_WORDS)))


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Consecutive rows of a file."""

    values: Floats
    """A row for each column that is `summed`, with NaN for a gap."""
    labels: Sequence[Spans]
    number_of: Callable[[int], int]
    """The number by which the user finds a row."""
    index: int
    last: bool

    @property
    def is_cut(self) -> bool:
        """Whether the file has more rows than these."""
        return self.index > 0 or not self.last

    def needs(self, digits: float) -> float:
        """Return the evidence that a row needs here. Each further stretch is one more chance to agree."""
        return digits + log10(1 + self.index)

    @cached_property
    def outer(self) -> list[int]:
        return outer_rows(self.values)

    @property
    def ends(self) -> list[int]:
        """Those of the `outer` rows that are the file's."""
        return list(compress(self.outer, (self.index == 0, self.last)))

    @cached_property
    def peaks(self) -> dict[int, float]:
        return {row: multiple for row, multiple in peaks(self.values).items() if row not in self.ends}

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.values)


@dataclass(frozen=True, kw_only=True)
class _Suspect:
    """The first or last row of a file, or the largest of a stretch."""

    index: int
    number: int
    is_end: bool
    values: Floats
    above: Floats | None
    """The `tally` of the rows above it in its stretch, if its run may reach beyond that."""


class FileSearch:
    """Takes the stretches of one file in any order, and raises an error at a row of totals."""

    def __init__(self, path: str, unit: Literal["Line", "Row"]) -> None:
        self._path = path
        self._unit = unit
        self._tallies: dict[int, Floats] = {}
        self._scales: dict[int, Scale] = {}
        self._suspects: list[_Suspect] = []
        self._count: int | None = None
        self.is_done = False
        """Whether the whole file has passed, so that a later read need not search it."""

    @np.errstate(all="ignore")
    def add(self, stretch: Stretch) -> None:
        if stretch.outer:
            for row in _labelled(stretch):
                raise self._error(stretch.number_of(row), "has the label of one")
            for row in _unlabelled(stretch):
                raise self._error(stretch.number_of(row), "sums up other rows")
            self._suspects.extend(_suspects(stretch))
            is_first = stretch.index <= min(self._scales, default=stretch.index)  # so far
            if is_first and (stretch.ends or stretch.peaks):
                self._scales[stretch.index] = stretch.scale
        # In this order, the thread that brings the last tally finds all else in place.
        if stretch.last:
            self._count = stretch.index + 1
        self._tallies[stretch.index] = tally(stretch.values)
        if len(self._tallies) == self._count:
            self._compare_with_file()
            self.is_done = True

    def _compare_with_file(self) -> None:
        tallies = [each for _, each in sorted(self._tallies.items())]
        before = np.cumsum([np.zeros_like(tallies[0]), *tallies], axis=0)
        suspects = []
        runs = []
        for suspect in sorted(self._suspects, key=lambda each: each.number):
            others = before[-1] - tally(suspect.values[:, None])
            above = None if suspect.above is None else before[suspect.index] + suspect.above
            for run in [others] if above is None else [others, above, others - above]:
                suspects.append(suspect)
                runs.append(run)
        if not suspects:
            return
        rows = np.column_stack([suspect.values for suspect in suspects])
        are_ends = np.array([suspect.is_end for suspect in suspects])
        found = sum_up_tallies(rows, np.stack(runs, axis=2), self._scales[min(self._scales)], are_ends)
        for suspect in compress(suspects, found):
            raise self._error(suspect.number, "sums up other rows")

    def _error(self, number: int, reason: str) -> ValueError:
        problem = f"{self._unit} {number:,} of {self._path!r} looks like a row of totals: it {reason}. "
        advice = Message("Remove such rows, or set ", ReadOption("totals"), " to 'keep' if they are data.")
        return ValueError(Message(problem, advice))


def _unlabelled(stretch: Stretch) -> Iterator[int]:
    """Yield rows that their numbers alone give away.

    Subtotals lie above their rows or below them, so one starts or ends the file, or adjoins a grand total.
    """
    values = stretch.values
    needed = {}
    for row, step in compress(zip(stretch.outer, (1, -1), strict=True), (stretch.index == 0, stretch.last)):
        needed.update({Start(row, step): CERTAIN, Start(row + step, step): CERTAIN})
        if not stretch.is_cut and is_half_in_block(values[:, row::step], stretch.scale):
            yield row
    for row, step in product(stretch.peaks, (1, -1)):
        needed.setdefault(Start(row, step), stretch.needs(CERTAIN + 1))  # one was chosen of many
    if needed:
        evidence = chains(values, list(needed), stretch.scale, longest=LONGEST_RUN if stretch.ends else 0)
        yield from sorted(
            start.row for start, digits in zip(needed, evidence, strict=True) if digits >= needed[start]
        )


def _suspects(stretch: Stretch) -> Iterator[_Suspect]:
    # The sum of k rows is about √k times their size, if not k times.
    least = sqrt(stretch.values.shape[1]) / 2 if stretch.is_cut else 0.0
    for row in stretch.ends + [row for row, multiple in stretch.peaks.items() if multiple > least]:
        is_end = row in stretch.ends
        yield _Suspect(
            index=stretch.index,
            number=stretch.number_of(row),
            is_end=is_end,
            values=stretch.values[:, row].copy(),
            above=tally(stretch.values[:, :row]) if stretch.is_cut and not is_end else None,
        )


def _labelled(stretch: Stretch) -> Iterator[int]:
    """Yield rows whose labels and numbers agree that they sum up others."""
    values = stretch.values
    ends = stretch.ends
    vocabularies = (TOTAL, OTHER) if ends else (TOTAL,)  # the other words are common, and their rows recur
    for cells in stretch.labels:
        either = candidates(cells, "|".join(vocabularies))
        for words in vocabularies if len(either) else ():
            near = either[candidates(cells[either], words)] if ends else either
            # A word that is common in prose need not be followed far: subtotals so common show at the start.
            is_common = len(near) > _COMMON
            stop = near[_COMMON] if is_common else None
            seen = near[: 0 if is_common and not ends else _COMMON]
            rows = list(compress(seen, have_word(cells[seen], words)))
            alone = _alone(cells, near, words) if rows or (is_common and words == TOTAL) else near[:0]
            if len(alone) and _are_bare_totals(stretch, alone, words):
                yield alone[0]
            if len(rows) > len(alone) and _are_named_totals(stretch, np.array(rows), cells, stop):
                yield rows[0]
    if stretch.last and stretch.labels:
        footer = [cells[-_FOOTER:] for cells in stretch.labels]
        named_rows = [{cell.strip(PADDING).lower() for cell in row} for row in zip(*footer, strict=True)]
        opening = set(_ALL_WORDS.split("|"))
        yield from statistics_in_footer(values, named_rows, opening, whole=stretch.index == 0)


def _are_named_totals(stretch: Stretch, rows: Ints, cells: Spans, stop: int | None) -> bool:
    """Judge rows like "North Total" and "Total sales", of which those before ``stop`` are all known."""
    (label,) = cells[rows[:1]]
    is_last = stretch.last and rows[0] == stretch.outer[1] and bool(_OPENS_TOTAL(label.strip(PADDING)))
    is_large = is_last and is_as_large_as_sum(stretch.values, rows[0], stretch.is_cut)
    return is_large or are_totals(stretch.values[:, :stop], rows, stretch.scale, stretch.needs(4), reach=0)


def _are_bare_totals(stretch: Stretch, rows: Ints, words: str) -> bool:
    """Judge the rows that one of the words labels alone. A firm may be called Total, and a grade Average."""
    values = stretch.values
    is_at_end = rows[0] in stretch.ends or rows[-1] in stretch.ends
    # Weighted means lie near the middle of their runs. But so may a firm, if it stands amid the others.
    if len(rows) > 1 and words == TOTAL:
        return are_totals(values, rows, stretch.scale, stretch.needs(1.5), reach=0.5 if is_at_end else 0.1)
    if len(rows) > 1 or not (is_at_end or words == TOTAL):
        return are_totals(values, rows, stretch.scale, stretch.needs(3), reach=0)
    if is_at_end and stretch.is_cut and values.shape[1] > _COMMON:  # too few rows are seen to clear it
        return True
    is_large = is_as_large_as_sum(values, rows[0], stretch.is_cut)
    reach = 0.5 if is_at_end else 0
    if words == TOTAL and stretch.last and rows[0] == stretch.outer[1]:
        reach = inf  # weights can put a mean anywhere within the range
    return is_large or are_totals(values, rows, stretch.scale, stretch.needs(1), reach)


def _alone(cells: Spans, rows: Ints, words: str) -> Ints:
    """Return those of some rows whose cells hold one of the words, and nothing else."""
    import pyarrow.compute as pc  # which a fit on Parquet files can often do without

    rows = rows[cells.ends[rows] - cells.starts[rows] <= _LONGEST_LABEL]
    labels = pc.ascii_lower(pc.ascii_trim(cells[rows].text(), PADDING))
    return rows.compress(stored_values(pc.is_in(labels, _BARE[words])))
