"""The levels of categories: those of some rows, their union within its limits, and their final order."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from .._backends import Key
from .._sources.buffers import text_array
from .._sources.labels import label_of, sorted_labels, value_of
from .._sources.tables.base import Column, Level, Use
from .._sources.tables.table import Table
from .._types import Ints
from .kinds import kind_of
from .nodes import Constant, Factor, Node, Variable
from .operations import COMPARISONS, KEEP_INTEGERS, LOGIC
from .tokens import shown
from .values import Rows

MAX_LEVELS = 10_000
MAX_UNASKED_LEVELS = 1_000
"""For text that is not in C(): so many levels are a sign of an identifier, or of numbers kept as text."""

_HEAD_ROWS = 1024  # which often have every level, and so spare a count of the rest
_FEW_RARE = 8  # levels that they lack, which are quicker to search for
_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")  # what editors change as one types

Sightings: TypeAlias = Mapping[Level, str]
"""Each level of a factor, and for messages a place where it occurs."""
FoundLevels: TypeAlias = Mapping[Factor, Sightings]


def given_levels(factor: Factor, uses: Mapping[str, Use]) -> tuple[Level, ...] | None:
    """Return the levels that are known without a read."""
    if factor.levels is None and kind_of(factor, uses) == "boolean":
        return False, True
    return factor.levels


def used_codes(key: Key) -> Ints:
    """Return the codes that occur in a key with no missing label."""
    if len(key.codes) > 8 * _HEAD_ROWS and len(key.levels) < _HEAD_ROWS:
        used = np.bincount(key.codes[:_HEAD_ROWS], minlength=len(key.levels)) > 0
        rare = np.flatnonzero(~used)
        if len(rare) <= _FEW_RARE:
            used[rare] = [code in key.codes for code in rare.tolist()]
            return np.flatnonzero(used)
    return np.flatnonzero(np.bincount(key.codes))


def levels_in(keys: Mapping[Factor, Key], rows: Rows) -> FoundLevels:
    """Return the levels of some observed rows, or refuse too many. Each level of the keys must have a row."""
    found = {}
    for factor, key in keys.items():
        places = rows.batch.places
        if len(set(places.phrases)) == 1:
            found[factor] = dict.fromkeys(key.levels.tolist(), places.of_row(0))
        else:
            first_rows = np.full(len(key.levels), rows.n)
            np.minimum.at(first_rows, key.codes, np.arange(len(key.codes)))
            found[factor] = dict(zip(key.levels.tolist(), map(rows.place, first_rows.tolist()), strict=True))
        _refuse_too_many(factor, found[factor])
    return found


def merge_levels(earlier: FoundLevels, later: FoundLevels) -> FoundLevels:
    """Return the union, in which a level keeps its earlier place, or refuse too many."""
    found = {}
    for factor in earlier:
        found[factor] = {**later[factor], **earlier[factor]}
        _refuse_too_many(factor, found[factor])
    return found


def ordered_levels(factor: Factor, sightings: Sightings, table: Table) -> tuple[Level, ...]:
    """Check all the levels that a factor has in a table, and return them in their order and their type."""
    if factor.column is None:
        column = Column(kind="number", whole=_is_whole(factor.node, table))
    else:
        column = table.column(factor.column)
    if not factor.explicit and column.order is None:
        if column.spelt:
            _refuse_typos(factor, sightings)
        else:
            _refuse_numbers_as_text(factor, sightings)
    if column.spelt and column.kind == "date":
        _refuse_respelt_dates(factor, sightings)
    declared = {level: position for position, level in enumerate(column.order or ())}
    if column.exact:
        declared |= {label_of(str(level)): position for level, position in declared.items()}
    levels = _of_one_type(factor, sightings, column)
    in_order = sorted_labels(levels) if column.exact else sorted(levels)
    return tuple(sorted(in_order, key=lambda level: declared.get(level, len(declared))))


def _is_whole(node: Node, table: Table) -> bool:
    """Tell whether an expression's values are integers by their type."""
    if isinstance(node, Variable):
        column = table.column(node.name)
        return column.whole or column.kind == "boolean"
    if isinstance(node, Constant):
        return isinstance(node.value, int)
    if node.operation in COMPARISONS | LOGIC:
        return True
    values = node.arguments[1:] if node.operation == "where" else node.arguments
    return node.operation in KEEP_INTEGERS and all(_is_whole(value, table) for value in values)


def _refuse_too_many(factor: Factor, sightings: Sightings) -> None:
    if len(sightings) <= (MAX_LEVELS if factor.explicit else MAX_UNASKED_LEVELS):
        return
    if factor.explicit:
        raise ValueError(
            f"{shown(factor.text)} has more than {MAX_LEVELS:,} levels, which is too many for a category. "
            "Leave it out, or merge rare levels."
        )
    _refuse_numbers_as_text(factor, sightings)
    raise ValueError(
        f"Column {factor.column!r} holds text, such as {shown(str(next(iter(sightings))))}, with more than "
        f"{MAX_UNASKED_LEVELS:,} levels. Leave it out, convert it to numbers or dates, or write "
        f"C({factor.text}), which takes up to {MAX_LEVELS:,} levels."
    )


def _refuse_numbers_as_text(factor: Factor, sightings: Sightings) -> None:
    """Refuse a column that is text only because a stray value, or a decimal comma, made its reader say so."""
    levels = sorted(level for level in sightings if isinstance(level, str))
    with_digits = [level for level in levels if re.search("[0-9]", level)]
    if 2 * len(with_digits) <= len(levels) or all(level.isdigit() for level in levels):
        return
    from .._sources.tables.cells import looks_like_number

    numeric = looks_like_number(text_array(levels)).to_pylist()
    if 2 * sum(numeric) <= len(levels):
        return
    words = [level for level, number in zip(levels, numeric, strict=True) if not number]
    misspelt = [level for level in levels if isinstance(value_of(level), str)]
    stray = (words or misspelt or levels)[0]
    raise ValueError(
        f"Column {factor.column!r}{sightings[stray]} holds numbers as text, with the value {shown(stray)} "
        f"among them. Convert it to numbers, or write C({factor.text}) if it holds categories."
    )


def _refuse_typos(factor: Factor, sightings: Sightings) -> None:
    """Refuse levels of a CSV column that differ only as one word does when people type it."""
    first: dict[str, str] = {}
    for level in sorted(map(str, sightings)):
        plain = unicodedata.normalize("NFKC", level).casefold().translate(_STRAIGHT).rstrip(".")
        other = first.setdefault(plain, level)
        if other != level:
            raise ValueError(
                f"Column {factor.column!r} holds both {shown(other)}{sightings[other]} and "
                f"{shown(level)}{sightings[level]}. "
                f"Spell them alike, or write C({factor.text}) if they are different levels."
            )


def _refuse_respelt_dates(factor: Factor, sightings: Sightings) -> None:
    """Refuse levels of a CSV column that are one day or time, such as 2024-01-30 and 2024-01-30 00:00:00."""
    levels = sorted(level for level in sightings if isinstance(level, str))
    if len({re.sub("[0-9]", "0", level) for level in levels}) < 2:
        return
    from .._sources.tables.dates import by_format

    first: dict[object, str] = {}
    for level, moment in zip(levels, by_format(text_array(levels), "mixed").to_pylist(), strict=True):
        other = first.setdefault(moment or level, level)
        if other != level:
            raise ValueError(
                f"Column {factor.column!r} holds both {shown(other)}{sightings[other]} and "
                f"{shown(level)}{sightings[level]}, which would be two levels. Spell all its dates alike."
            )


def _of_one_type(factor: Factor, sightings: Sightings, column: Column) -> Collection[Level]:
    """Return the levels as all text, all booleans, all integers or all floats."""
    texts = [level for level in sightings if isinstance(level, str)]
    others = [level for level in sightings if not isinstance(level, str)]
    if column.spelt and texts:
        return _levels_spelt(factor, texts)
    if column.exact and (texts or any(abs(level) > 2**53 for level in others)):
        labels = {label_of(str(level)) for level in sightings}  # as floats, some would fall together
        return set(map(int, labels)) if all(label.lstrip("-").isdigit() for label in labels) else labels
    if texts and others:
        raise TypeError(
            f"{shown(factor.text)} has text, such as {shown(texts[0])}{sightings[texts[0]]}, "
            f"and other values, such as {others[0]!r}{sightings[others[0]]}. Give the column one type."
        )
    return list(map(str, texts)) or _as_numbers(factor, others, column.whole)


def _levels_spelt(factor: Factor, cells: Sequence[str]) -> Collection[Level]:
    """Return a level for each label: the booleans or numbers that they spell, if those keep them apart."""
    cell_of = {label_of(cell): cell for cell in sorted(cells, reverse=True)}
    values = [value for value in map(value_of, cell_of) if not isinstance(value, str)]
    types = set(map(type, values))
    commas = [cell for cell in cells if "," in cell]
    may_be_thousands = commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    if len(values) == len(cell_of) and (bool not in types or types == {bool}) and not may_be_thousands:
        whole = float not in types and all(cell in cell_of for cell in cells)
        numbers = _as_numbers(factor, values, whole)
        if len(numbers) == len(values) and set(numbers) == set(values):
            return numbers
    return list(cell_of.values())


def _as_numbers(factor: Factor, levels: Sequence[float], whole: bool) -> Collection[Level]:
    """Return booleans as they are, integers if the column's type is ``whole``, and else floats."""
    if all(isinstance(level, bool) for level in levels):
        return set(levels)
    if not all(map(math.isfinite, levels)):
        raise ValueError(f"{shown(factor.text)} is infinite or undefined in some rows. Remove them.")
    if all(level == int(level) for level in levels) and (whole or max(map(abs, levels)) > 2**53):
        return {int(level) for level in levels}
    return {float(level) + 0.0 for level in levels}  # −0.0 + 0.0 is 0.0
