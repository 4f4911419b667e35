"""The algebra of terms, in bounded work and in statsmodels' order.

a*b is a + b + a:b, a/b is a + a:b, and (a + b)**2 is (a + b)*(a + b).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

from .grammar import Chain, Dot, Formula, Intercept, Power, TermNode, refusal
from .nodes import Factor
from .syntax import column_factor

MAX_TERMS = 50_000
MAX_FACTORS = 8
_MAX_WORK = 1_000_000  # terms that may be formed on the way

Term: TypeAlias = tuple[Factor, ...]
_TermSet: TypeAlias = dict[frozenset[Factor], Term]
"""An ordered set of terms, in which a:b is b:a. The empty term is the intercept."""


@dataclass(frozen=True)
class Terms:
    intercept: bool
    terms: tuple[Term, ...]


def expand(formula: Formula, others: Sequence[str]) -> Terms:
    """Return the terms of a formula's right side, in which "." stands for the ``others`` columns."""
    found = _Expansion(formula.text, others).terms_of(formula.right)
    return Terms(intercept=frozenset() in found, terms=tuple(term for term in found.values() if term))


def factors_of(terms: Sequence[Term]) -> list[Factor]:
    """Return each factor once, in the order of first use."""
    return list(dict.fromkeys(factor for term in terms for factor in term))


class _Expansion:
    def __init__(self, formula: str, others: Sequence[str]) -> None:
        self._formula = formula
        self._others = others
        self._work = 0

    def terms_of(self, node: TermNode) -> _TermSet:
        """Return a new set, which the caller may change."""
        match node:
            case Intercept():
                return _only(())
            case Factor():
                return _only((node,))
            case Dot():
                self._spend(len(self._others))
                return dict(self._dot)
            case Power():
                return self._power(self.terms_of(node.base), node.exponent)
            case Chain():
                terms = self.terms_of(node.first)
                for step in node.steps:
                    terms = self._apply(step.operator, terms, self.terms_of(step.operand))
                    self._check_count(terms)
                return terms

    @cached_property
    def _dot(self) -> _TermSet:
        return {frozenset([factor]): (factor,) for factor in map(column_factor, self._others)}

    def _apply(self, operator: str, left: _TermSet, right: _TermSet) -> _TermSet:
        """Combine two sets of terms, of which the left may be changed."""
        if operator == ":":
            return self._cross(left, right)
        if operator == "+":
            _extend(left, right)
        elif operator == "-":
            for key in right:
                left.pop(key, None)
        elif operator == "*":
            interactions = self._cross(left, right)
            _extend(left, right)
            _extend(left, interactions)
        else:
            self._spend(len(left))
            outer = tuple(factors_of(list(left.values())))
            _extend(left, self._cross(_only(outer), right))
        return left

    def _power(self, terms: _TermSet, exponent: int) -> _TermSet:
        if len(terms) == 1 and exponent > 1:
            raise refusal(
                self._formula,
                "raises one term to a power, which among terms means its interaction with itself. "
                "For arithmetic, write I(x ** 2).",
            )
        total = dict(terms)
        highest = terms
        for _ in range(min(exponent, len(terms)) - 1):
            highest = self._cross(terms, highest)
            _extend(total, highest)
        self._check_count(total)
        return total

    def _cross(self, left: _TermSet, right: _TermSet) -> _TermSet:
        self._spend(len(left) * len(right))
        terms: _TermSet = {}
        for left_key, right_key in product(left, right):
            key = left_key | right_key
            if key in terms:
                continue
            if len(key) > MAX_FACTORS:
                raise refusal(self._formula, f"has an interaction of more than {MAX_FACTORS} factors.")
            terms[key] = left[left_key] + tuple(each for each in right[right_key] if each not in left_key)
            self._check_count(terms)
        return terms

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise self._too_many()

    def _check_count(self, terms: _TermSet) -> None:
        if len(terms) > MAX_TERMS:
            raise self._too_many()

    def _too_many(self) -> ValueError:
        return refusal(self._formula, f"expands to too many terms. The most is {MAX_TERMS:,}.")


def _only(term: Term) -> _TermSet:
    return {frozenset(term): term}


def _extend(terms: _TermSet, more: _TermSet) -> None:
    for key, term in more.items():
        terms.setdefault(key, term)
