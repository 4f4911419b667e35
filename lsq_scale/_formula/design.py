"""A formula with all that was learnt of its columns, and its form in JSON."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from .._model.schema import Schema
from .._sources.tables.base import Kind, Use
from .coding import Coded, Group, code_terms, in_order
from .kinds import kind_of
from .syntax import Factor, Level, columns_of, parse_factor, tokens_of
from .terms import MAX_FACTORS, MAX_TERMS, Term


def factors_of(terms: Sequence[Term]) -> list[Factor]:
    return list({factor.text: factor for term in terms for factor in term}.values())


def is_categorical(factor: Factor, uses: Mapping[str, Use]) -> bool:
    return kind_of(factor, uses.__getitem__) in ("text", "boolean", "category") or factor.explicit


@dataclass(frozen=True)
class Design:
    responses: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool
    uses: Mapping[str, Use]
    """Of the columns in the terms."""
    levels: Mapping[str, tuple[Level, ...]]
    """Of each categorical factor, by its text."""

    @cached_property
    def groups(self) -> list[Group]:
        return code_terms(self.terms, self.intercept, self.levels)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = tuple(name for group in self.groups for name in group.names())
        for name, count in Counter(names + ("Intercept",) * self.intercept).items():
            if count > 1:
                raise ValueError(f"Two terms would both be named {name!r}. Rename a column or a level.")
        return names

    def columns_by_term(self) -> dict[str, list[int]]:
        """Return the positions of each term's columns, by the term's name."""
        buckets, start = in_order(self.terms, self.levels), 0
        columns: dict[str, list[int]] = {}
        for group in self.groups:
            # A group may lack some of its term's categories. It belongs to the first term that has its own.
            coded = {each.factor for each in group.factors if isinstance(each, Coded)}
            numeric = frozenset(each.text for each in group.factors if not isinstance(each, Coded))
            term = next(term for term in buckets[numeric] if coded <= set(term))
            name = ":".join(each.name for each in term)
            columns.setdefault(name, []).extend(range(start, start + group.width))
            start += group.width
        return columns

    def schema(self) -> Schema:
        terms = [term for bucket in in_order(self.terms, self.levels).values() for term in bucket]
        right = [":".join(factor.text for factor in term) for term in terms]
        left = " + ".join(factor.text for factor in self.responses)
        encoding = {
            "formula": f"{left} ~ {' + '.join(right) or 1}{'' if self.intercept else ' - 1'}",
            "terms": [[factor.text for factor in term] for term in terms],
            "intercept": self.intercept,
            "columns": dict(sorted(self.uses.items())),
            "levels": {text: list(levels) for text, levels in sorted(self.levels.items())},
        }
        targets = tuple(factor.name for factor in self.responses)
        return Schema(self.names, targets, True, len(targets) == 1, encoding)

    @staticmethod
    def restore(schema: Schema) -> Design:
        """Return the design of a fit, without its responses. The encoding may come from a damaged file."""
        try:
            design = _decoded(schema.encoding)
            if design.names != schema.names:
                raise ValueError("its terms do not give the names of the coefficients.")
        except (ValueError, TypeError, KeyError) as error:
            reason = f"it lacks {error}." if isinstance(error, KeyError) else str(error)
            raise ValueError(f"The model's record of its formula is damaged: {reason}") from error
        return design


def _expect(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"it has no valid {what}.")


def _is_list(value: Any, least: int, most: float) -> bool:
    return isinstance(value, list | tuple) and least <= len(value) <= most


def _decoded(encoding: Any) -> Design:
    _expect(isinstance(encoding, Mapping), "encoding")
    texts, intercept, uses, levels = (encoding[key] for key in ("terms", "intercept", "columns", "levels"))
    _expect(_is_list(texts, 0, MAX_TERMS), "terms")
    _expect(
        all(_is_list(term, 1, MAX_FACTORS) and all(isinstance(t, str) for t in term) for term in texts),
        "terms",
    )
    _expect(isinstance(intercept, bool), "intercept")
    _expect(
        isinstance(uses, Mapping) and all(use in (*get_args(Kind), "category") for use in uses.values()),
        "columns",
    )
    _expect(isinstance(levels, Mapping), "levels")
    for listed in levels.values():
        _expect(_is_list(listed, 1, math.inf) and all(isinstance(each, Level) for each in listed), "levels")
    factors = {text: parse_factor(tokens_of(text)) for text in {text for term in texts for text in term}}
    _expect(set(uses) == {name for each in factors.values() for name in columns_of(each.node)}, "columns")
    _expect(set(levels) == {each.text for each in factors.values() if is_categorical(each, uses)}, "levels")
    terms = tuple(tuple(factors[text] for text in term) for term in texts)
    return Design((), terms, intercept, uses, {text: tuple(listed) for text, listed in levels.items()})
