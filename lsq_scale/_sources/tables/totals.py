"""Finds rows of totals, subtotals and means in a CSV file, which a fit would take for observations."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..._types import Floats, Ints
from ..buffers import floats_of, stored_values
from .cells import matches
from .header import Header
from .lines import Lines
from .sums import (
    COLUMNS,
    FOOTER_ROWS,
    OTHER,
    TOTAL,
    agree,
    are_totals,
    significant_digits,
    statistics_in_footer,
    totals_error,
    unlabelled_totals,
)

# Each of the words holds one of these stems. A space stands for anything but a letter.
_TOTAL_STEMS = (b"TOTA", b" SUM ", b"SUMME ", b"GESAMT")
_OTHER_STEMS = (
    b" ALL ",
    b"OVERALL",
    b"AVERAGE",
    b"AVG",
    b"MEAN ",
    b"ERGEBNIS",
    b"MITTELWERT",
    b"DURCHSCHNITT",
)
_COMMON = 200
_SCANNED = 2**18  # bytes at a time, which stay in the cache
_UPPER_CASE = 0xDF  # a mask


class Totals:
    """Watches the pieces of one file, which come in any order."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._sums: dict[int, Floats] = {}
        self._suspects: list[tuple[int, int, Floats, Floats]] = []
        """The piece and the line of a row, its values, and the sums above it in that piece."""
        self._count = -1
        self._lock = threading.Lock()

    def check(self, lines: Lines, columns: Sequence[pa.Array]) -> None:
        values = np.array([floats_of(column) for column in columns[:COLUMNS]])
        with np.errstate(all="ignore"):
            if any(letter in lines.data for letter in b"lmghLMGH"):  # each of the words has one of these
                self._check_labels(lines, values, TOTAL, _TOTAL_STEMS)
                if lines.index == 0 or lines.last:  # the other words are common, and their rows recur
                    self._check_labels(lines, values, OTHER, _OTHER_STEMS)
            if lines.last:
                footer = list(map(self._header.split, lines.rows[-FOOTER_ROWS:].to_pylist()))
                rows = statistics_in_footer(values, footer, whole=lines.index == 0)
                self._refuse(lines.numbers[rows], "holds a statistic of the rows above")
            values[~np.isfinite(values)] = 0.0
            if lines.index == 0:
                self._refuse(lines.numbers[unlabelled_totals(values)], "holds the sums of other rows")
            if lines.index or not lines.last:
                self._check_across_pieces(lines, values)

    def _refuse(self, numbers: Ints | list[int], reason: str) -> None:
        if len(numbers):
            raise totals_error(f"Line {numbers[0]:,} of {self._header.path!r}", reason)

    def _check_labels(self, lines: Lines, values: Floats, words: str, stems: Sequence[bytes]) -> None:
        found = np.searchsorted(lines.bounds[1:], _places_of(stems, lines.data), "right")
        if not len(found):
            return
        edge = rf'[ "*:.]*(^|\n|\x{ord(self._header.sep):02x})[ "*]*'
        for alone in (True, False) if words == TOTAL else (False,):
            # A word that is common in prose need not be followed far: repeated subtotals show early.
            stop = len(lines.tall) if alone or len(found) <= _COMMON else found[_COMMON] + 1
            worded = np.bincount(found[found < stop], minlength=len(lines.tall)) > 0
            label = (
                f"{edge}(grand |sub[- ])?({words}){edge}"
                if alone
                else rf"{edge}({words})\b|\b({words}){edge}"
            )
            rows = np.flatnonzero(worded)[stored_values(matches(lines.only(worded).rows, f"(?i){label}"))]
            is_footer = len(rows) == 1 and _is_footer(lines, values, rows[0], self._header)
            if is_footer or (len(rows) and are_totals(values[:, :stop], rows, alone)):
                self._refuse(lines.numbers[rows], "has the label of one")

    def _check_across_pieces(self, lines: Lines, values: Floats) -> None:
        """Once all pieces are in, compare the first, last and largest row of each with the file's sums."""
        filled = np.flatnonzero(values[0])
        rows = {filled[0], filled[-1], np.abs(values[0]).argmax()} if len(filled) else set()
        found = [(lines.index, lines.numbers[at], values[:, at].copy(), values[:, :at].sum(1)) for at in rows]
        with self._lock:
            self._sums[lines.index] = values.sum(axis=1)
            self._suspects.extend(found)
            self._count = lines.index + 1 if lines.last else self._count
            if len(self._sums) != self._count:
                return
        starts = np.cumsum([0 * self._sums[0], *(self._sums[at] for at in range(self._count))], axis=0)
        for index, line, row, above in sorted(self._suspects, key=lambda suspect: suspect[1]):
            others = starts[-1] - row  # twice the total, if there are subtotals too
            for sums in (others, others / 2, *([starts[index] + above] if index else [])):
                if significant_digits(row, agree(row, sums, 1e-6)) >= 5:
                    self._refuse([line], "holds the sums of other rows")


def _is_footer(lines: Lines, values: Floats, row: int, header: Header) -> bool:
    """Tell whether a row like "Total sales" ends the file and tops a column. Its parts may be left out."""
    if not lines.last or row != len(lines.numbers) - 1:
        return False
    label = rf"(?i)({TOTAL})\b|(all|overall)$"
    if not any(re.match(label, field) for field in header.split(lines.rows[row].as_py())):
        return False
    return bool((values[:, row] > np.fmax.reduce(values[:, :row], axis=1, initial=0.0)).any())


def _places_of(stems: Sequence[bytes], data: bytes) -> Ints:
    """Return where some stems stand in a text, in any case. A pattern would take several times as long."""
    codes = np.frombuffer(data, np.uint8)
    starts = {stem.lstrip()[:3] for stem in stems}
    candidates = []
    for offset in range(0, len(codes), _SCANNED):
        letters = codes[offset : offset + _SCANNED + 2] & _UPPER_CASE
        begins = np.zeros(len(letters[2:]), dtype=bool)
        for first, second, third in starts:
            same = letters[:-2] == first
            same &= letters[1:-1] == second
            same &= letters[2:] == third
            begins |= same
        candidates.append(offset + np.flatnonzero(begins))
    found = []
    for stem in stems:
        places = np.concatenate(candidates)
        for step, letter in enumerate(stem, -stem.startswith(b" ")):
            seen = codes.take(places + step, mode="wrap") & _UPPER_CASE  # the text ends with a newline
            places = places[seen - ord("A") >= 26 if letter == ord(" ") else seen == letter]
        found.append(places)
    return np.sort(np.concatenate(found))
