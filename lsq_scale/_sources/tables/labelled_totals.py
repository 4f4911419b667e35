"""Rows of totals that have a label. "Total" is enough: no numbers tell a firm from a weighted mean."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from ..._types import Bools, Ints
from ..buffers import stored_values, text_array
from .spans import Spans
from .stretch import Finding, Labels, Stretch
from .sums import STATISTICS, are_totals, statistics_in_footer
from .words import PADDING, candidates, have_word

PLAIN = (
    "total|totals|totale|totaal|subtotal|subtotals|summe|zwischensumme|gesamt|gesamtsumme|gesamtergebnis|"
    "insgesamt"
)
TOTAL = f"{PLAIN}|sum"  # which is a surname too, and whose rows do add up
OTHER = "all|overall|average|avg|mean|ergebnis|mittelwert|durchschnitt"
LABELS = f"{TOTAL}|{OTHER}"
ALL_WORDS = "|".join([LABELS, *STATISTICS])
_WORD = re.compile(rf"^({LABELS})\b\W*((for|of) )?|\W*\b({LABELS})$")
_FOOTER = 12  # rows
_COMMON = 100
_FEW = 40  # cells, which a pattern goes through as fast as `candidates`
_LONGEST_LABEL = 50  # bytes, with its padding


@cache
def _spellings(words: str) -> frozenset[str]:
    return frozenset(start + word for start in ("", "grand ", "sub-", "sub ") for word in words.split("|"))


def _normal(cell: str) -> str:
    return cell.strip(PADDING).lower()


def is_total(label: str) -> bool:
    return _normal(label) in _spellings(PLAIN)


def may_be_labels(cells: Spans, words: str) -> bool:
    return len(_near(cells, words)) > 0


def _near(cells: Spans, words: str) -> Ints:
    """Return the cells that start or end with one of the words. If they are many, some only seem to."""
    near = candidates(cells, words) if len(cells) > _FEW else np.arange(len(cells))
    return near if len(near) > _COMMON else near[np.flatnonzero(have_word(cells[near], words))]


def labelled(stretch: Stretch) -> Iterator[Finding]:
    """Yield sets of rows whose labels show, alone or with their numbers, that they sum up others."""
    vocabularies = (TOTAL, OTHER) if stretch.ends else (TOTAL,)  # the others are common, and their rows recur
    for column in stretch.labels:
        near = _near(column.values, "|".join(vocabularies))
        if column.name in stretch.only_totals:
            yield from _unlike_totals(stretch, column, near)
        elif len(near):
            for rows in filter(len, _rows_of_totals(stretch, column, near, vocabularies)):
                (label,) = column[rows[:1]]
                shown = label.strip(' "')[:_LONGEST_LABEL]
                reason = f"it has the label of one, {shown!r} in column {column.name!r}"
                yield Finding(rows=rows, problem=f"looks like a row of totals: {reason}")
    if stretch.last and stretch.labels:
        footer = zip(*(column[-_FOOTER:] for column in stretch.labels), strict=True)
        named = [set(map(_normal, row)) for row in footer]
        found = statistics_in_footer(stretch.values, named, set(ALL_WORDS.split("|")), stretch.index == 0)
        if found:
            yield Finding(rows=np.array(found), problem="looks like a row of totals: it has the label of one")


def _unlike_totals(stretch: Stretch, column: Labels, near: Ints) -> Iterator[Finding]:
    """Yield the rows of another level, in a column where only totals are expected."""
    is_other = stretch.has_numbers.copy()
    is_other[column.rows_of(_alone(column.values, near, PLAIN))] = False
    if is_other.any():
        problem = f"stands among rows of totals, which have the label of one in column {column.name!r}"
        yield Finding(rows=np.flatnonzero(is_other), problem=problem)


def _rows_of_totals(
    stretch: Stretch, column: Labels, near: Ints, vocabularies: tuple[str, ...]
) -> Iterator[Ints]:
    """Judge the values that are ``near`` one of the words."""

    def rows_of(values: Ints) -> Ints:
        rows = column.rows_of(values)
        return rows[stretch.has_numbers[rows]]

    yield rows_of(_alone(column.values, near, PLAIN))
    for words in vocabularies:
        own = near[_near(column.values[near], words)]
        bare = rows_of(_alone(column.values, own, words))
        if len(bare) and _sum_up(stretch, column, bare, bare, digits=1.5 if words == TOTAL else 3):
            yield bare
        # A word that is common in prose need not be followed far: subtotals so common show at the start.
        rows = rows_of(own)
        seen = rows[: 0 if len(rows) > _COMMON and not stretch.ends else _COMMON]
        named = seen[np.flatnonzero(have_word(column[seen], words))]
        unseen = rows[len(seen) :]
        if len(named) > len(bare[:_COMMON]) and _sum_up(stretch, column, named, np.append(named, unseen), 4):
            yield named


def _sum_up(stretch: Stretch, column: Labels, rows: Ints, alike: Ints, digits: float) -> bool:
    """Judge rows such as "Average" and "North Total". They are the first of all that may be ``alike``."""
    is_at_end = alike[0] in stretch.ends or alike[-1] in stretch.ends
    has_others = stretch.is_cut or stretch.outer[0] < stretch.outer[1]
    if len(alike) == 1 and is_at_end and has_others and _are_short(column[rows]).all():
        return True
    if _name_their_runs(column, rows[:_COMMON], stretch.values.shape[1]):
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
        return near[np.flatnonzero([_normal(cell) in _spellings(words) for cell in cells[near]])]
    import pyarrow.compute as pc  # which a fit on Parquet files can often do without

    near = near[_are_short(cells[near])]
    labels = pc.ascii_lower(pc.ascii_trim(cells[near].text(), PADDING))
    return near.compress(stored_values(pc.is_in(labels, text_array(_spellings(words)))))
