"""Totals that ``where`` bars by their label, or asks for alone. They are not fitted with their parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..._types import Ints
from ..buffers import stored_values
from .labelled_totals import LABELS, is_chosen, is_total
from .stretch import Finding, Labels, Stretch
from .words import candidates, have_word


def without_barred(stretch: Stretch) -> Stretch:
    """Put gaps for the numbers of such totals, or of all other rows if they are asked for.

    No other row goes, fitted or not: a further total would not agree with what is left of its parts.
    """
    is_kept = np.ones(stretch.values.shape[1] if stretch.request.choices else 0, dtype=bool)
    for column in stretch.labels:
        choice = stretch.request.choices.get(column.name)
        if choice is None:
            continue
        if is_chosen(stretch, column):
            is_kept &= np.bincount(_rows_with(column, choice.admits), minlength=len(is_kept)) > 0
        else:
            is_kept[_rows_with(column, choice.bars)] = False
    return stretch if is_kept.all() else replace(stretch, values=np.where(is_kept, stretch.values, np.nan))


def of_barred_rollup(stretch: Stretch, rest: Stretch) -> Iterator[Finding]:
    """Yield the rows that are left with a word for a total, if a barred grand total shows them to be some."""
    if rest is stretch or not any(
        _is_grand_total(stretch, row) for row in stretch.ends if not rest.has_numbers[row]
    ):
        return
    for column in stretch.labels:
        rows = _rows_with(column, bool)
        if not is_chosen(stretch, column) and 2 * len(rows) < stretch.values.shape[1]:
            for row in rows[rest.has_numbers[rows]][:1]:
                reason = f"it has the label of one in column {column.name!r}, and the file has a grand total"
                yield Finding(row=row, problem=f"looks like a row of totals: {reason}")


def _is_grand_total(stretch: Stretch, row: int) -> bool:
    """Tell whether a row has a word for a total as a label that no other has."""
    labels = ((column, column.level(*column[row : row + 1])) for column in stretch.labels)
    return any(
        is_total(label, LABELS) and len(_rows_with(column, label.__eq__)) == 1 for column, label in labels
    )


def _rows_with(column: Labels, is_wanted: Callable[[str], bool]) -> Ints:
    """Return the rows whose labels have a word for a total, and are wanted."""
    near = candidates(column.values, LABELS)
    if not len(near):
        return near
    coded = column.values[near].text().view(pa.binary()).dictionary_encode()
    labels = [column.level(text.decode(errors="replace")) for text in coded.dictionary.to_pylist()]
    wanted = np.array(have_word(labels, LABELS)) & list(map(is_wanted, labels))
    return column.rows_of(near[wanted[stored_values(coded.indices)]])
