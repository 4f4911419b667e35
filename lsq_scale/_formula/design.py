"""A formula with all that was learnt of its columns, and its form in JSON."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias, TypeGuard, get_args

from .._model.schema import Schema
from .._sources.tables.base import Kind, Level, Use
from .coding import Group, Levels, by_numeric_factors, code_terms, name_of
from .kinds import is_categorical
from .nodes import Factor, columns_of, transforms_in, with_states
from .syntax import parse_factor
from .terms import MAX_FACTORS, MAX_TERMS, Term, factors_of
from .tokens import tokens_of

Learnt: TypeAlias = Mapping[str, Sequence[Sequence[float]]]
"""By the text of a factor, the state of each of its transforms."""


@dataclass(frozen=True)
class Design:
    responses: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool
    uses: Mapping[str, Use]
    """Of the columns in the terms."""
    levels: Levels
    learnt: Learnt = field(default_factory=dict)

    def having_learnt(self, learnt: Learnt) -> Design:
        terms = tuple(tuple(_with_learnt(factor, learnt) for factor in term) for term in self.terms)
        return replace(self, terms=terms, learnt=learnt).with_responses(self.responses)

    def with_responses(self, responses: Sequence[Factor]) -> Design:
        return replace(self, responses=tuple(_with_learnt(factor, self.learnt) for factor in responses))

    @cached_property
    def groups(self) -> list[Group]:
        return code_terms(self.terms, self.intercept, self.levels)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = tuple(name for group in self.groups for name in group.names())
        counts = Counter(names)
        if self.intercept:
            counts["Intercept"] += 1
        for name, count in counts.items():
            if count > 1:
                raise ValueError(f"Two terms would both be named {name!r}. Rename a column or a level.")
        return names

    def columns_by_term(self) -> dict[str, list[int]]:
        """Return the positions of each term's columns, by the term's name."""
        columns: dict[str, list[int]] = {}
        start = 0
        for group in self.groups:
            columns.setdefault(name_of(group.term), []).extend(range(start, start + group.width))
            start += group.width
        return columns

    def schema(self) -> Schema:
        buckets = by_numeric_factors(self.terms, self.levels).values()
        texts = [[factor.text for factor in term] for bucket in buckets for term in bucket]
        left = " + ".join(factor.text for factor in self.responses)
        right = " + ".join(":".join(term) for term in texts) or "1"
        if not self.intercept:
            right += " - 1"
        encoding: dict[str, object] = {
            "formula": f"{left} ~ {right}",
            "terms": texts,
            "intercept": self.intercept,
            "columns": dict(sorted(self.uses.items())),
            "levels": {text: list(levels) for text, levels in sorted(self.levels.items())},
        }
        if self.learnt:
            used = {factor.text for factor in (*self.responses, *factors_of(self.terms))}
            if not used.isdisjoint(self.learnt):
                encoding["learnt"] = {
                    text: self.learnt[text] for text in sorted(used.intersection(self.learnt))
                }
        targets = tuple(factor.name for factor in self.responses)
        return Schema(
            names=self.names, targets=targets, named=True, vector=len(targets) == 1, encoding=encoding
        )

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


def _with_learnt(factor: Factor, learnt: Learnt) -> Factor:
    nodes = list(transforms_in(factor.node))
    if not nodes:
        return factor
    states = [tuple(map(float, state)) for state in learnt.get(factor.text, ())]
    pairs = list(zip(nodes, states, strict=False))
    usable = all(node.transform.accepts(state) and all(map(math.isfinite, state)) for node, state in pairs)
    if len(states) != len(nodes) or not usable:
        raise ValueError(f"{factor.text!r} has no valid record of what it learnt from the data.")
    return replace(factor, node=with_states(factor.node, dict(pairs)))


def _invalid(what: str) -> ValueError:
    return ValueError(f"it has no valid {what}.")


def _decoded(encoding: object) -> Design:
    if not isinstance(encoding, Mapping):
        raise _invalid("encoding")
    texts = _term_texts(encoding["terms"])
    intercept = encoding["intercept"]
    if not isinstance(intercept, bool):
        raise _invalid("intercept")
    uses = _uses(encoding["columns"])
    levels = _levels(encoding["levels"])

    distinct = {text for term in texts for text in term}
    factors = {text: parse_factor(tokens_of(text)) for text in distinct}
    if set(uses) != {name for factor in factors.values() for name in columns_of(factor.node)}:
        raise _invalid("columns")
    if set(levels) != {factor.text for factor in factors.values() if is_categorical(factor, uses)}:
        raise _invalid("levels")
    terms = tuple(tuple(factors[text] for text in term) for term in texts)
    learnt = encoding.get("learnt", {})
    if not isinstance(learnt, Mapping):
        raise _invalid("states")
    return Design(responses=(), terms=terms, intercept=intercept, uses=uses, levels=levels).having_learnt(
        learnt
    )


def _is_list(value: object, least: int, most: float) -> TypeGuard[Sequence[object]]:
    return isinstance(value, list | tuple) and least <= len(value) <= most


def _term_texts(terms: object) -> list[list[str]]:
    if not _is_list(terms, 0, MAX_TERMS):
        raise _invalid("terms")
    texts = []
    for term in terms:
        if not _is_list(term, 1, MAX_FACTORS) or not all(isinstance(text, str) for text in term):
            raise _invalid("terms")
        texts.append(list(map(str, term)))
    return texts


def _uses(uses: object) -> Mapping[str, Use]:
    known = (*get_args(Kind), "category")
    if not isinstance(uses, Mapping) or not all(use in known for use in uses.values()):
        raise _invalid("columns")
    return uses


def _levels(levels: object) -> Levels:
    if not isinstance(levels, Mapping):
        raise _invalid("levels")
    for listed in levels.values():
        if not _is_list(listed, 1, math.inf) or not all(isinstance(level, Level) for level in listed):
            raise _invalid("levels")
    return {text: tuple(listed) for text, listed in levels.items()}
