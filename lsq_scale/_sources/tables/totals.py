"""Rows of totals, subtotals and means, which a fit would take for observations.

Here ``values`` has a row for each column that is summed, and a column for each row of the file.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from ..._messages import Message, ReadOption
from ..._types import Bools, Floats, Ints
from ..buffers import floats_of, stored_values
from .cells import matches
from .header import Header
from .lines import Lines

_COLUMNS = 4  # so many of the numeric columns in use are summed
_TOTAL = (
    "total|totals|totale|totaal|subtotal|sum|summe|zwischensumme|gesamt|gesamtsumme|gesamtergebnis|insgesamt"
)
_OTHER = "all|overall|average|avg|mean|ergebnis|mittelwert|durchschnitt"
_COMMON = 200
_LONGEST_RUN = 5000
_SCANNED = 2**18  # bytes at a time, which stay in the cache
_HASHES = 65521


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
        values = np.array([floats_of(column) for column in columns[:_COLUMNS]])
        with np.errstate(all="ignore"):
            if any(letter in lines.data for letter in b"lmghLMGH"):  # each of the words has one of these
                self._check_labels(lines, values)
            values[~np.isfinite(values)] = 0.0
            if lines.index == 0:
                self._refuse(lines.numbers[_totals_of_first_rows(values)], "holds the sums of other rows")
                self._refuse(lines.numbers[_chain_of_subtotals(values)], "holds the sums of the rows above")
            if lines.index or not lines.last:
                self._check_across_pieces(lines, values)

    def _refuse(self, numbers: Ints | list[int], reason: str) -> None:
        if len(numbers):
            problem = (
                f"Line {numbers[0]:,} of {self._header.path!r} looks like a row of totals: it {reason}. "
            )
            advice = Message(
                "Remove such rows, or set ", ReadOption("totals"), " to 'keep' if they are data."
            )
            raise ValueError(Message(problem, advice))

    def _check_labels(self, lines: Lines, values: Floats) -> None:
        starts, hashes = _likely_words(lines.data)
        edge = rf'[ "*:.]*(^|\n|\x{ord(self._header.sep):02x})[ "*]*'
        for words, alone in ((_TOTAL, True), (_TOTAL, False), (_OTHER, False)):
            found = np.searchsorted(lines.bounds[1:], starts[_hashes_of(words)[hashes]], "right")
            if not len(found):
                continue
            # A word that is common in prose need not be followed far: repeated subtotals show early.
            stop = len(lines.tall) if alone or len(found) <= _COMMON else found[_COMMON] + 1
            worded = np.bincount(found[found < stop], minlength=len(lines.tall)) > 0
            label = (
                f"{edge}(grand |sub[- ])?({words}){edge}"
                if alone
                else rf"{edge}({words})\b|\b({words}){edge}"
            )
            rows = np.flatnonzero(worded)[stored_values(matches(lines.only(worded).rows, f"(?i){label}"))]
            if not len(rows):
                continue
            # A firm may be called Total too. It then has several rows, which are like the others.
            is_lone = len(rows) == 1 and (alone or _is_footer(lines, values, rows[0], self._header))
            if is_lone or _sum_up(values[:, :stop], rows, weighted=alone):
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
                if _significant_digits(row, _agree(row, sums, 1e-6)) >= 5:
                    self._refuse([line], "holds the sums of other rows")


def _is_footer(lines: Lines, values: Floats, row: int, header: Header) -> bool:
    """Tell whether a row like "Total sales" ends the file and tops a column. Its parts may be left out."""
    if not lines.last or row != len(lines.numbers) - 1:
        return False
    if not any(re.match(rf"(?i)({_TOTAL})\b", field) for field in header.split(lines.rows[row].as_py())):
        return False
    return bool((values[:, row] > np.fmax.reduce(values[:, :row], axis=1, initial=0.0)).any())


def _likely_words(data: bytes) -> tuple[Ints, Ints]:
    """Return those of the `_words_in` some text that start as a label of totals does."""
    starts = []
    hashes = []
    for offset in range(0, len(data), _SCANNED):
        places, found = _words_in(data[offset : offset + _SCANNED + 3])  # a word may begin at the last byte
        likely = _hashes_of(f"{_TOTAL}|{_OTHER}").take(found)
        starts.append(offset + places[likely])
        hashes.append(found[likely])
    return np.concatenate(starts), np.concatenate(hashes)


def _words_in(data: bytes) -> tuple[Ints, Ints]:
    """Return where each word starts, and a hash of its first four letters. A pattern would take longer."""
    letters = np.frombuffer(data + b"\0\0\0\0", np.uint8) & 0xDF  # in upper case
    is_letter = letters - ord("A") < 26
    letters *= is_letter.view(np.uint8)
    is_start = is_letter[:-2] & is_letter[1:-1] & is_letter[2:]
    is_start[1:] &= ~is_letter[:-3]
    starts = np.flatnonzero(is_start)
    return starts, np.ndarray(len(data), "<u4", letters, strides=(1,))[starts] % _HASHES


@cache
def _hashes_of(words: str) -> Bools:
    return np.bincount(_words_in(words.encode())[1], minlength=_HASHES) > 0


def _agree(totals: Floats, sums: Floats, tolerance: float = 1e-12) -> Bools:
    return np.abs(totals - sums) < tolerance * np.abs(totals)


def _significant_digits(row: Floats, agrees: Bools) -> int:
    """Count the digits in which a row agrees with some sums; none, unless it does in most columns."""
    spelt = (f"{abs(value):.14e}".partition("e")[0].replace(".", "") for value in row[agrees])
    return sum(len(digits.rstrip("0")) for digits in spelt) if 2 * agrees.sum() > len(row) else 0


def _totals_of_first_rows(values: Floats, again: bool = True) -> list[int]:
    """Return the rows that are the sum of all above or of all others, and the first if it sums the next."""
    first = values[0]
    if np.count_nonzero(first) < 4:
        return []
    running = first.cumsum()
    rows = np.arange(len(first))
    largest = int(np.abs(first).argmax())
    suspects = [(largest, rows != largest)]
    suspects += [(at, rows < at) for at in rows[_agree(2 * first, running)][:20]]
    suspects += [(0, (rows > 0) & (rows <= end)) for end in rows[_agree(2 * first[0], running)][:20]]
    for at, summed in suspects:
        row = values[:, at]
        agrees = _agree(row, values @ summed)
        count = np.count_nonzero(first[summed]) if agrees.any() else 0
        if count < 3 or not (np.abs(row) > np.abs(values[:, summed]).max(axis=1))[agrees].any():
            continue
        # Small counts add up by chance. Then the sum must be the whole file's, or be followed by another.
        digits = _significant_digits(row, agrees)
        rest = values[:, max(at, rows[summed][-1]) + 1 :]
        if digits >= 8 or (digits >= 4 and count >= 4 and not rest.size):
            return [at]
        if digits >= 3 and (not again or _totals_of_first_rows(rest, again=False)):
            return [at]
    return []


def _chain_of_subtotals(values: Floats) -> list[int]:
    """Return the rows that each sum the run above them. One short run proves nothing, but several do."""
    found: list[int] = []
    digits = 0
    start = 0
    for _ in range(20):
        rest = values[:, start : start + _LONGEST_RUN]
        agrees = _agree(2 * rest, rest.cumsum(axis=1))
        ends = np.flatnonzero(2 * agrees.sum(axis=0) > len(values))
        if not len(ends):
            break
        end = int(ends[0])
        if end > 1 and (np.abs(rest[:, end]) > np.abs(rest[:, :end]).max(axis=1))[agrees[:, end]].all():
            found.append(start + end)
            digits += _significant_digits(rest[:, end], agrees[:, end])
        start += end + 1
    if len(found) < 2 or (np.diff(values[0, :start]) >= 0).all():  # a series such as Fibonacci's only grows
        return []
    is_whole = start >= values.shape[1] - 1  # but for a grand total
    return found if digits >= (6 if is_whole else 12) else []


def _sum_up(values: Floats, rows: Ints, weighted: bool) -> bool:
    """Tell whether most of some rows hold sums or means: of the runs between them, or of all other rows.

    With ``weighted`` means, it is enough that each lies within the range of its run.
    """
    totals = values[:, rows]
    others = values.copy()
    others[:, rows] = np.nan
    known = np.isfinite(others)
    if not known.any(axis=1).all():
        return False
    starts = np.concatenate([[0], rows])
    sums = np.add.reduceat(np.where(known, others, 0.0), starts, axis=1)
    counts = np.add.reduceat(known, starts, axis=1, dtype=np.int64)
    least = np.fmin.reduceat(others, starts, axis=1)
    most = np.fmax.reduceat(others, starts, axis=1)
    spread = np.std(others, axis=1, where=known, keepdims=True)
    rounding = 0.005 * np.minimum(spread, np.abs(totals)) + 1e-9 * np.abs(totals)
    whole = sums.sum(axis=1, keepdims=True)
    sides = (slice(-1), slice(1, None))  # the run above each, and the run below
    for run, count in (*((sums[:, side], counts[:, side]) for side in sides), (whole, known.sum(1)[:, None])):
        is_sum = (np.abs(totals - run) <= rounding) & (count > 1)
        is_mean = (np.abs(totals - run / count) <= rounding) & (count > 1)
        in_every_column = ((is_sum | is_mean).all(axis=0) & totals.any(axis=0)).sum()
        in_one_column = (is_sum & (totals != 0)).sum(axis=1).max()
        if 2 * in_every_column >= len(rows) or in_one_column > max(len(rows) / 2, 1):
            return True
    if weighted and any(((least[:, side] <= totals) & (totals <= most[:, side])).all() for side in sides):
        return True
    # Sorted by their label, subtotals lie apart from their runs, but still add up to the same.
    together = np.nansum(totals, axis=1)
    return _significant_digits(together, _agree(together, whole[:, 0], 1e-6)) >= 4
