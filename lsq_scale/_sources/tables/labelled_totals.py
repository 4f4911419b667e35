"""Rows of totals that have a label. "Total" is enough: no numbers tell a firm from a weighted mean."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain, compress
from math import inf, log10

import numpy as np
import pyarrow as pa

from ..._types import Ints
from ..buffers import stored_values
from .spans import Spans
from .stretch import Finding, Labels, Stretch
from .sums import STATISTICS, are_totals, is_central, statistics_in_footer
from .words import PADDING, candidates, have_word

PLAIN = (
    "total|totals|totale|totali|totales|totalt|totaux|totaal|subtotal|subtotals|grandtotal|summe|zwischensumme|"
    "gesamt|gesamtsumme|gesamtergebnis|insgesamt"
)
TOTAL = f"{PLAIN}|sum"  # which is a surname too, and whose rows do add up
OTHER = "all|overall|average|avg|mean|ergebnis|mittelwert|durchschnitt"
LABELS = f"{TOTAL}|{OTHER}"
_WORD = re.compile(rf"^({LABELS})\b\W*((for|of) )?|\W*\b({LABELS})$")
_FOOTER = 12  # rows
_FEWEST_ROWS = 20  # among which one gap is unlikely to lie at an end
_COMMON = 100
_FEW = 40  # cells, which a pattern goes through as fast as `candidates`
_LONGEST_LABEL = 50  # bytes, with its padding


@cache
def _bare(words: str) -> re.Pattern[bytes]:
    """Match a cell that holds one of the words, and nothing else. Arrow takes the same pattern."""
    padding = "[" + "".join(rf"\x{code:02x}" for code in PADDING.encode()) + "]*"
    return re.compile(f"(?i)^{padding}(grand|sub|sous)?{padding}({words}){padding}$".encode())


def _normal(cell: str) -> str:
    return cell.strip(PADDING).lower()


def is_total(label: str, words: str = PLAIN) -> bool:
    return _bare(words).match(label.encode()) is not None


def may_be_labels(cells: Spans, words: str) -> bool:
    near = candidates(cells, words) if len(cells) > _FEW else slice(None)
    return any(have_word(cells[near], words))


def _near(cells: Spans, words: str) -> Ints:
    """Return the cells that start or end with one of the words. If they are many, some only seem to."""
    near = candidates(cells, words) if len(cells) > _FEW else np.arange(len(cells))
    return near if len(near) > _COMMON else near[np.flatnonzero(have_word(cells[near], words))]


def labelled(stretch: Stretch) -> Iterator[Finding]:
    """Yield rows whose labels show, alone or with their numbers, that they sum up others."""
    vocabularies = (TOTAL, OTHER) if stretch.ends else (TOTAL,)  # the others are common, and their rows recur
    for column in stretch.labels:
        if is_chosen(stretch, column):
            continue
        near = _near(column.values, "|".join(vocabularies))
        if len(near) or column.name in stretch.request.only_totals:
            yield from _by_word(stretch, column, near, vocabularies)
    yield from _by_gaps(stretch)
    if stretch.last and stretch.labels:
        footer = zip(*(column[-_FOOTER:] for column in stretch.labels), strict=True)
        named = [set(map(_normal, row)) for row in footer]
        opening = {*LABELS.split("|"), *STATISTICS}
        for row in statistics_in_footer(stretch.values, named, opening, whole=stretch.index == 0):
            yield Finding(row=row, problem="looks like a row of totals: it has the label of one")


def is_chosen(stretch: Stretch, column: Labels) -> bool:
    """Tell whether ``where`` asks for a column's totals, and for no other rows."""
    choice = stretch.request.choices.get(column.name)
    return choice is not None and is_total(choice.only or "", LABELS)


def _by_word(
    stretch: Stretch, column: Labels, near: Ints, vocabularies: tuple[str, ...]
) -> Iterator[Finding]:
    """Judge a column, given its values that are ``near`` one of the words."""
    plain = _rows_of(stretch, column, _alone(column.values, near, PLAIN))
    if column.name in stretch.request.only_totals:
        if len(plain) == np.count_nonzero(stretch.has_numbers):
            return
        if not len(plain):
            problem = f"follows rows of totals, which have the label of one in column {column.name!r}"
            yield Finding(row=stretch.outer[0], problem=problem)
    others = (
        _by_other_words(stretch, column, near[_near(column.values[near], words)], words)
        for words in vocabularies
    )
    for row in chain(plain[:1], *others):
        (label,) = column[row : row + 1]
        reason = (
            f"it has the label of one, {column.level(label)[:_LONGEST_LABEL]!r} in column {column.name!r}"
        )
        yield Finding(row=row, problem=f"looks like a row of totals: {reason}")


def _by_other_words(stretch: Stretch, column: Labels, near: Ints, words: str) -> Iterator[int]:
    """Yield rows such as "Average" and "North Total", if their places or their numbers bear that out."""
    rows = _rows_of(stretch, column, near)
    if not len(rows):
        return
    lone = _lone_at_end(stretch, column, rows, words)
    if stretch.is_in_outer_file:  # among the ends of many files, some have any label
        yield from lone
    bare = _rows_of(stretch, column, _alone(column.values, near, words))
    digits = 1.5 if words == TOTAL or lone else 3
    if len(bare) and are_totals(
        stretch.values, bare, stretch.scale, stretch.needs(digits), _as_weighted(stretch, bare, words)
    ):
        yield bare[0]
    # A word that is common in prose need not be followed far: subtotals so common show at the start.
    is_common = len(rows) > _COMMON
    seen = rows[: 0 if is_common and not stretch.ends else _COMMON]
    named = seen[np.flatnonzero(have_word(column[seen], words))]
    if len(named) > len(bare[:_COMMON]):
        yield from _naming_their_runs(stretch, column, named)
        values = stretch.values[:, : rows[_COMMON] if is_common else None]
        if are_totals(values, named, stretch.scale, stretch.needs(4), _as_weighted(stretch, rows, words)):
            yield named[0]


def _rows_of(stretch: Stretch, column: Labels, values: Ints) -> Ints:
    rows = column.rows_of(values)
    return rows[stretch.has_numbers[rows]]


def _as_weighted(stretch: Stretch, rows: Ints, words: str) -> float:
    """Return the digits of evidence that the numbers of some rows must give, to count as weighted means.

    Subtotals lie above their runs or below them, so one is at an end. A rare level seldom is.
    """
    if len(rows) < 2 or not (rows[0] in stretch.ends or rows[-1] in stretch.ends):
        return inf
    share = len(rows) / stretch.values.shape[1]
    return (1 if words == TOTAL else 2) + log10(2 * share)


def _lone_at_end(stretch: Stretch, column: Labels, rows: Ints, words: str) -> list[int]:
    """Return the first or last row of the file, if it has a short label of its own, with a rare word."""
    n = stretch.values.shape[1]
    if len(rows) > max(n / 100, 1) or not (stretch.is_cut or stretch.outer[0] < stretch.outer[1]):
        return []
    ends = [row for row in stretch.ends if row in rows and all(have_word(column[row : row + 1], words))]
    counts = Counter(column[rows] if ends else ())
    return [
        row
        for row, label in zip(ends, column[np.array(ends, dtype=int)], strict=True)
        if counts[label] == 1 and len(label) <= _LONGEST_LABEL
    ]


def _naming_their_runs(stretch: Stretch, column: Labels, rows: Ints) -> Iterator[int]:
    """Yield rows such as "North Total", if "North" is mostly beside that label or at the head of its run."""
    heads = np.append(0, rows[:-1] + 1)
    near = [column[places.clip(0, stretch.values.shape[1] - 1)] for places in (heads, rows - 1, rows + 1)]
    around = (map(_normal, cells) for cells in (*near, *(other[rows] for other in stretch.labels[:3])))
    labels = list(column[rows])
    counts = Counter(labels)
    groups = {label: _WORD.sub("", _normal(label), count=1) for label in counts}
    matches = [
        bool(groups[label]) and groups[label] in cells for label, *cells in zip(labels, *around, strict=True)
    ]
    matched = Counter(compress(labels, matches))
    return (
        row
        for row, label in compress(zip(rows, labels, strict=True), matches)
        if 2 * matched[label] > counts[label]
    )


def _by_gaps(stretch: Stretch) -> Iterator[Finding]:
    """Yield a first or last row of means with a gap for every label, as the grand total of SQL's ROLLUP."""
    for row in stretch.ends if stretch.values.shape[1] >= _FEWEST_ROWS else ():
        blank = [column for column in stretch.labels if not any(column[row : row + 1])]
        worded = [column for column in stretch.labels if _is_worded(column)] if blank else []
        if not worded or any(any(column[row : row + 1]) for column in worded):
            continue
        gaps = {column.name: _gaps(stretch, column) for column in worded}
        if min(map(len, gaps.values())) == 1 and is_central(stretch.values, row):
            used = [rows for name, rows in gaps.items() if name in stretch.request.uses]
            dropped = np.concatenate([np.arange(0), *used])
            for name, rows in sorted(gaps.items(), key=lambda each: len(each[1])):
                for fitted in np.setdiff1d(rows, dropped)[:1]:
                    problem = f"looks like a row of totals: it has a gap in column {name!r}, as in a ROLLUP"
                    yield Finding(row=fitted, problem=problem, has_label=False)


def _is_worded(column: Labels) -> bool:
    return any(re.search(r"[^\W\d]", cell) for cell in column[:_FEWEST_ROWS] if cell != "NA")


def _gaps(stretch: Stretch, column: Labels) -> Ints:
    return _rows_of(stretch, column, np.flatnonzero(column.values.ends == column.values.starts))


def _alone(cells: Spans, near: Ints, words: str) -> Ints:
    """Return those of some cells that hold one of the words, and nothing else."""
    if len(near) <= _COMMON:
        return near[np.flatnonzero([is_total(cell, words) for cell in cells[near]])]
    import pyarrow.compute as pc  # which a fit on Parquet files can often do without

    texts = cells[near].text().view(pa.binary())
    return near.compress(stored_values(pc.match_substring_regex(texts, _bare(words).pattern)))
