"""Finds rows of totals, subtotals and means in any file, which a fit would take for observations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress
from math import log10, sqrt
from typing import Literal

import numpy as np

from ..._messages import Keyword, Message, ReadOption
from ..._types import Floats
from .barred_totals import of_barred_rollup, without_barred
from .labelled_totals import labelled
from .runs import CERTAIN, LONGEST_RUN, Scale, Start, chains
from .stretch import Stretch
from .sums import is_half_in_block, peaks, sum_up_tallies, tally

_STRETCH_BYTES = 2**21
_SUMS_UP = "looks like a row of totals: it sums up other rows"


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
    def check_labels(self, stretch: Stretch) -> Stretch:
        """Look at the rows that have a label. Return the stretch without the totals that ``where`` bars."""
        rest = without_barred(stretch)
        for found in chain(of_barred_rollup(stretch, rest), labelled(rest)) if rest.outer else ():
            raise self._error(rest.number_of(found.row), found.problem, found.has_label)
        return rest

    @np.errstate(all="ignore")
    def check(self, stretch: Stretch) -> Stretch:
        """Do as `check_labels` does, and look at the numbers of the other rows too."""
        rest = self.check_labels(stretch)
        for row in _unlabelled(rest) if rest.outer else ():
            raise self._error(rest.number_of(row), _SUMS_UP, has_label=False)
        return rest

    @np.errstate(all="ignore")
    def add(self, stretch: Stretch) -> None:
        stretch = self.check(stretch)
        if stretch.outer:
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
            raise self._error(suspect.number, _SUMS_UP, has_label=False)

    def _error(self, number: int, problem: str, has_label: bool) -> ValueError:
        return totals_error(f"{self._unit} {number:,} of {self._path!r} {problem}", has_label)


def totals_error(problem: str, has_label: bool) -> ValueError:
    keep = Message("set ", ReadOption("totals"), " to 'keep' if they are data")
    if has_label:
        return ValueError(
            Message(f"{problem}. Remove such rows, bar their label in ", Keyword("where"), ", or ", keep, ".")
        )
    return ValueError(
        Message(f"{problem}. Remove such rows, or ", keep, " or ", Keyword("where"), " leaves them all out.")
    )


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
    for row in stretch.peaks:
        needed = dict.fromkeys((Start(row, 1), Start(row, -1)), _needed_of_peak(stretch, row)) | needed
    if needed:
        evidence = chains(values, list(needed), stretch.scale, longest=LONGEST_RUN if stretch.ends else 0)
        yield from sorted(
            start.row for start, digits in zip(needed, evidence, strict=True) if digits >= needed[start]
        )


def _needed_of_peak(stretch: Stretch, row: int) -> float:
    """A peak was chosen of many rows. Its size says nothing as far as the next largest shares it."""
    others = np.delete(stretch.values, row, axis=1)
    rival = max(peaks(others).values(), default=1.0) if others.shape[1] > 1 else 1.0
    chances = max(1 + stretch.index, stretch.request.table_bytes / _STRETCH_BYTES)
    return CERTAIN + log10(max(rival, 10) * chances)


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
