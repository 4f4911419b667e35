"""Rows of totals that have a label. "Total" is enough: no numbers tell a firm from a weighted mean."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from ..._types import Bools, Ints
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
    """Yield sets of rows whose labels show, alone or with their numbers, that they sum up others."""
    vocabularies = (TOTAL, OTHER) if stretch.ends else (TOTAL,)  # the others are common, and their rows recur
    for column in stretch.labels:
        near = _near(column.values, "|".join(vocabularies))
        if len(near) or column.name in stretch.only_totals:
            yield from _by_word(stretch, column, near, vocabularies)
    yield from _by_gaps(stretch)
    if stretch.last and stretch.labels:
        footer = zip(*(column[-_FOOTER:] for column in stretch.labels), strict=True)
        named = [set(map(_normal, row)) for row in footer]
        opening = {*LABELS.split("|"), *STATISTICS}
        rows = statistics_in_footer(stretch.values, named, opening, whole=stretch.index == 0)
        if rows:
            yield Finding(rows=np.array(rows), problem="looks like a row of totals: it has the label of one")


def _by_word(
    stretch: Stretch, column: Labels, near: Ints, vocabularies: tuple[str, ...]
) -> Iterator[Finding]:
    """Judge a column, given its values that are ``near`` one of the words."""

    def rows_of(values: Ints) -> Ints:
        rows = column.rows_of(values)
        return rows[stretch.has_numbers[rows]]

    def finding(rows: Ints) -> Finding:
        (label,) = column[rows[:1]]
        shown = label.strip(' "')[:_LONGEST_LABEL]
        reason = f"it has the label of one, {shown!r} in column {column.name!r}"
        return Finding(rows=rows, problem=f"looks like a row of totals: {reason}", label=label)

    plain = rows_of(_alone(column.values, near, PLAIN))
    if column.name in stretch.only_totals:
        if len(plain) == np.count_nonzero(stretch.has_numbers):
            return
        if not len(plain):
            problem = f"follows rows of totals, which have the label of one in column {column.name!r}"
            yield Finding(rows=np.flatnonzero(stretch.has_numbers), problem=problem)
    if len(plain):
        yield finding(plain)
    for words in vocabularies:
        own = near[_near(column.values[near], words)]
        bare = rows_of(_alone(column.values, own, words))
        if len(bare) and _sum_up(stretch, column, bare, bare, digits=1.5 if words == TOTAL else 3):
            yield finding(bare)
        # A word that is common in prose need not be followed far: subtotals so common show at the start.
        rows = rows_of(own)
        seen = rows[: 0 if len(rows) > _COMMON and not stretch.ends else _COMMON]
        named = seen[np.flatnonzero(have_word(column[seen], words))]
        unseen = rows[len(seen) :]
        if len(named) > len(bare[:_COMMON]) and _sum_up(stretch, column, named, np.append(named, unseen), 4):
            yield finding(rows.compress(have_word(column[rows], words)))


def of_rollup(stretch: Stretch, found: Finding) -> Iterator[Finding]:
    """Yield the subtotals of a grand total, if it has one label or gap in several columns, as in a ROLLUP."""
    row = found.rows[:1]
    label = found.label
    if label is None or len(found.rows) > 1:
        return
    for column in stretch.labels:
        if list(column[row]) == [label] and (label or column.name not in stretch.columns):
            lengths = column.values.ends - column.values.starts
            near = np.flatnonzero(lengths == len(label.encode()))
            rows = column.rows_of(near.compress([cell == label for cell in column.values[near]]))
            problem = (
                f"looks like a row of totals: it has the same in column {column.name!r} as the grand total"
            )
            yield Finding(rows=rows[stretch.has_numbers[rows]], problem=problem)


def _by_gaps(stretch: Stretch) -> Iterator[Finding]:
    """Yield a first or last row of means with a gap for every label, as the grand total of SQL's ROLLUP."""
    for row in stretch.ends if stretch.values.shape[1] >= _FEWEST_ROWS else ():
        blank = []
        for column in stretch.labels:
            if not any(column[row : row + 1]):
                blank.append(column)
            elif _is_worded(column):
                break
        else:
            lone = next(
                (each for each in blank if _is_worded(each) and _count_gaps(stretch, each) == 1), None
            )
            if lone is not None and is_central(stretch.values, row):
                problem = f"looks like a row of totals: it is the only one with a gap in column {lone.name!r}"
                found = Finding(rows=np.array([row]), problem=problem, label="")
                is_dropped = any(column.name in stretch.columns for column in blank)
                yield from of_rollup(stretch, found) if is_dropped else [found]


def _is_worded(column: Labels) -> bool:
    return any(re.search(r"[^\W\d]", cell) for cell in column[:_FEWEST_ROWS] if cell != "NA")


def _count_gaps(stretch: Stretch, column: Labels) -> int:
    rows = column.rows_of(np.flatnonzero(column.values.ends == column.values.starts))
    return int(np.count_nonzero(stretch.has_numbers[rows]))


def _sum_up(stretch: Stretch, column: Labels, rows: Ints, alike: Ints, digits: float) -> bool:
    """Judge rows such as "Average" and "North Total". They are the first of all that may be ``alike``."""
    is_at_end = alike[0] in stretch.ends or alike[-1] in stretch.ends
    has_others = stretch.is_cut or stretch.outer[0] < stretch.outer[1]
    if len(alike) == 1 and is_at_end and has_others and _are_short(column[rows]).all():
        return True
    if _name_their_runs(column, rows[:_FEW], stretch.values.shape[1]):
        return True
    stop = alike[len(rows)] if len(alike) > len(rows) else None
    return are_totals(stretch.values[:, :stop], rows, stretch.scale, stretch.needs(digits), is_at_end)


def _name_their_runs(column: Labels, rows: Ints, n: int) -> bool:
    """Tell whether most labels are as "North Total", with "North" beside it or at the head of its run."""
    heads = np.append(0, rows[:-1] + 1)
    around = (map(_normal, column[places.clip(0, n - 1)]) for places in (heads, rows - 1, rows + 1))
    groups = (_WORD.sub("", _normal(label), count=1) for label in column[rows])
    matches = sum(bool(group) and group in cells for group, *cells in zip(groups, *around, strict=True))
    return 2 * matches > len(rows)


def _are_short(cells: Spans) -> Bools:
    return cells.ends - cells.starts <= _LONGEST_LABEL


def _alone(cells: Spans, near: Ints, words: str) -> Ints:
    """Return those of some cells that hold one of the words, and nothing else."""
    if len(near) <= _COMMON:
        return near[np.flatnonzero([is_total(cell, words) for cell in cells[near]])]
    import pyarrow.compute as pc  # which a fit on Parquet files can often do without

    texts = cells[near].text().view(pa.binary())
    return near.compress(stored_values(pc.match_substring_regex(texts, _bare(words).pattern)))
