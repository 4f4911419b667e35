"""Finding the levels of categories in all the rows that a fit uses."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from .._execution.merge import merge_all
from .._execution.run import Run
from .._sources.tables.base import Batch, Column, Cursor, Level, Table
from .._sources.tables.cells import looks_like_number
from .kinds import kind_of
from .nodes import Constant, Factor, Node, Variable, columns_of
from .observed import Selection
from .operations import COMPARISONS, KEEP_INTEGERS, LOGIC
from .tokens import shown
from .values import Rows

MAX_LEVELS = 10_000
MAX_UNASKED_LEVELS = 1_000
"""For text that is not in C(): so many levels are a sign of an identifier, or of numbers kept as text."""

_Found: TypeAlias = Mapping[str, Mapping[Level, str]]
"""By factor: each level, and a place where it occurs."""

_NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


def value_of(text: str) -> Level:
    """Return the number or boolean that a cell spells, or else the text."""
    if len(text) < 100 and _NUMERAL.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def find_levels(
    factors: Sequence[Factor], table: Table, selection: Selection, run: Run
) -> dict[str, tuple[Level, ...]]:
    """Read the table once, and return the levels of each factor in their order."""
    scan = _Scan(tuple(factors), selection)
    found = table.reduce(scan, scan.merge, run)
    if found is None:
        raise ValueError("The data has no rows.")
    if not all(found.values()):
        selection.refuse_empty_columns(table, run)
        raise ValueError("No rows are left: each has a missing value or weight zero.")
    levels = {}
    for factor in factors:
        column = (
            table.column(factor.column) if factor.column else Column("number", _whole(factor.node, table))
        )
        if not factor.explicit and column.order is None:
            (_refuse_typos if column.spelt else _refuse_numbers_as_text)(factor, found[factor.text])
        levels[factor.text] = _ordered(factor, found[factor.text], column)
    return levels


def _whole(node: Node, table: Table) -> bool:
    """Tell whether an expression's values are integers by their type."""
    if isinstance(node, Variable):
        return table.column(node.name).whole or table.column(node.name).kind == "boolean"
    if isinstance(node, Constant):
        return isinstance(node.value, int)
    if node.operation in COMPARISONS | LOGIC:
        return True
    values = node.arguments[1:] if node.operation == "where" else node.arguments
    return node.operation in KEEP_INTEGERS and all(_whole(each, table) for each in values)


def given_levels(factor: Factor, uses: Mapping[str, Any]) -> tuple[Level, ...] | None:
    """Return the levels that are known without a read."""
    if factor.levels is None and kind_of(factor, uses) == "boolean":
        return False, True
    return factor.levels


@dataclass(frozen=True)
class _Scan:
    factors: tuple[Factor, ...]
    selection: Selection
    seen: dict[str, Mapping[Level, str]] = field(default_factory=dict)
    """Some of the levels, from parts that this process has read. They change the work, never the union."""

    def __call__(self, cursor: Cursor) -> _Found | None:
        # A level counts only in a complete row, but the other columns need no read until a new one shows.
        seen = dict(self.seen)
        if seen and cursor.part.columnar and all(factor.column for factor in self.factors):
            request = self.selection.request
            uses = {name: request.uses[name] for factor in self.factors for name in columns_of(factor.node)}
            if not any(cursor.each(replace(request, uses=uses), partial(self._has_news, seen))):
                return seen
        found = merge_all(cursor.each(self.selection.request, self._levels), self.merge)
        self.seen.update(merge_all((seen or None, found), self.merge) or {})
        return found

    def _has_news(self, seen: _Found, batch: Batch) -> bool:
        rows = Rows(batch, self.selection.request.uses)
        return any(
            value is not None and value not in seen[factor.text]
            for factor in self.factors
            for value in rows.possible(str(factor.column))
        )

    def _levels(self, batch: Batch) -> _Found:
        rows, found = self.selection.observe(batch).rows, {}
        for factor in self.factors:
            with np.errstate(all="ignore"):
                categories = rows.levels(factor.node)
            found[factor.text] = {categories.values[code]: batch.place for code in categories.used()}
        return self.merge(found, found)

    def merge(self, a: _Found, b: _Found) -> _Found:
        both = {text: {**b[text], **a[text]} for text in a}
        for factor in self.factors:
            if len(both[factor.text]) > (MAX_LEVELS if factor.explicit else MAX_UNASKED_LEVELS):
                raise _too_many(factor, both[factor.text])
        return both


def _too_many(factor: Factor, levels: Mapping[Level, str]) -> ValueError:
    if factor.explicit:
        return ValueError(
            f"{shown(factor.text)} has more than {MAX_LEVELS:,} levels, which is too many for a category. "
            "Leave it out, or merge rare levels."
        )
    _refuse_numbers_as_text(factor, levels)
    return ValueError(
        f"Column {factor.column!r} holds text, such as {shown(str(next(iter(levels))))}, with more than "
        f"{MAX_UNASKED_LEVELS:,} levels. Leave it out, convert it to numbers or dates, or write "
        f"C({factor.text}), which takes up to {MAX_LEVELS:,} levels."
    )


def _refuse_numbers_as_text(factor: Factor, found: Mapping[Level, str]) -> None:
    """Refuse a column that is text only because a stray value, or a decimal comma, made its reader say so."""
    levels = sorted(level for level in found if isinstance(level, str))
    numeric = looks_like_number(pa.array(levels, pa.string())).to_pylist()
    if 2 * sum(numeric) <= len(levels) or all(level.isdigit() for level in levels):
        return
    words = [level for level, number in zip(levels, numeric, strict=True) if not number]
    stray = (words or [level for level in levels if isinstance(value_of(level), str)] or levels)[0]
    raise ValueError(
        f"Column {factor.column!r}{found[stray]} holds numbers as text, with the value {shown(stray)} among "
        f"them. Convert it to numbers, or write C({factor.text}) if it holds categories."
    )


def _refuse_typos(factor: Factor, found: Mapping[Level, str]) -> None:
    """Refuse levels of a CSV column that differ only as one word does when people type it."""
    first: dict[str, str] = {}
    for level in sorted(map(str, found)):
        other = first.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if other != level:
            raise ValueError(
                f"Column {factor.column!r} holds both {shown(other)}{found[other]} and {shown(level)}"
                f"{found[level]}. Spell them alike, or write C({factor.text}) if they are different levels."
            )


def _values_spelt(texts: list[str]) -> list[Level]:
    """Return the booleans or numbers that cells spell, unless they are codes such as 02134, 2E5 and 1.10."""
    values = [value_of(text) for text in texts]
    types, fractions = set(map(type, values)), [value for value in values if isinstance(value, float)]
    codes = len(set(fractions)) < len(fractions) or any(re.match(r"0\d|\d+[eE]\d", text) for text in texts)
    return values if types == {bool} or (types <= {int, float} and not codes) else []


def _ordered(factor: Factor, found: Mapping[Level, str], column: Column) -> tuple[Level, ...]:
    levels: Collection[Any] = found
    whole = column.whole
    if column.spelt and (values := _values_spelt([level for level in levels if isinstance(level, str)])):
        levels, whole = set(values), float not in map(type, values)
    texts = [level for level in levels if isinstance(level, str)]
    if texts and (others := [level for level in levels if not isinstance(level, str)]):
        raise TypeError(
            f"{shown(factor.text)} has text, such as {shown(texts[0])}{found[texts[0]]}, and other values, "
            f"such as {others[0]!r}{found[others[0]]}. Give the column one type."
        )
    if not texts and not all(isinstance(level, bool) for level in levels):
        if not all(map(math.isfinite, levels)):
            raise ValueError(f"{shown(factor.text)} is infinite or undefined in some rows. Remove them.")
        whole = all(level == int(level) for level in levels) and (whole or max(map(abs, levels)) > 2**53)
        levels = {int(level) if whole else float(level) + 0.0 for level in levels}
    declared = {level: i for i, level in enumerate(column.order or ())}
    return tuple(sorted(levels, key=lambda level: (declared.get(level, len(declared)), level)))
