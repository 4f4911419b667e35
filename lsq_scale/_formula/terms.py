"""From the text of a formula to its terms.

formulaic parses the operators. It is given a plain name for each factor, so that it meets no Python, and
its tree is expanded here, where the work can be bounded and the terms come in statsmodels' order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, TypeAlias

from .syntax import MAX_DEPTH, Factor, Token, column_factor, columns_of, parse_factor, shown, tokens_of

MAX_TERMS = 50_000
MAX_FACTORS = 8
_MAX_WORK = 1_000_000  # terms that may be formed on the way

Term: TypeAlias = tuple[Factor, ...]
_Terms: TypeAlias = dict[frozenset[str], tuple[str, ...]]
"""An ordered set of terms, in which a:b is b:a. The empty term is the intercept."""

_POWERS = ("**", "^")


@dataclass(frozen=True)
class Formula:
    text: str
    responses: tuple[Factor, ...]
    right: tuple[Factor | Token, ...]

    @staticmethod
    def parse(text: str) -> Formula:
        items = list(_items(text))
        tildes = [i for i, item in enumerate(items) if item == Token("mark", "~")]
        if len(tildes) != 1 or tildes[0] in (0, len(items) - 1):
            raise ValueError(
                f'{shown(text)} is not a formula. Write the response, one "~" and the terms: "y ~ a + b".'
            )
        left = items[: tildes[0]]
        responses = tuple(item for item in left[::2] if isinstance(item, Factor) and not item.explicit)
        if 2 * len(responses) - 1 != len(left) or any(item != Token("mark", "+") for item in left[1::2]):
            raise ValueError(
                f'The left side of {shown(text)} must be a numeric column, or several joined by "+". '
                "Put arithmetic in I(), and a name that is not a plain word in backquotes."
            )
        formula = Formula(text, tuple(dict.fromkeys(responses)), tuple(items[tildes[0] + 1 :]))
        formula._check_marks()
        return formula

    @property
    def columns(self) -> list[str]:
        """The columns that it names."""
        factors = (item for item in (*self.responses, *self.right) if isinstance(item, Factor))
        return list(dict.fromkeys(name for factor in factors for name in columns_of(factor.node)))

    def _refuse(self, problem: str) -> ValueError:
        return ValueError(f"The formula {shown(self.text)} {problem}")

    def _check_marks(self) -> None:
        """Refuse what formulaic would read in a way that the writer is unlikely to mean."""
        words = [item.text if isinstance(item, Token) else "" for item in self.right]
        depth = 0
        for item, before, after in zip(self.right, ["+", *words], [*words[1:], "+"], strict=False):
            if isinstance(item, Factor):
                continue
            depth += (item.text == "(") - (item.text == ")")
            if depth > MAX_DEPTH:
                raise self._refuse(f"has more than {MAX_DEPTH} parentheses within each other.")
            if item.kind == "number":
                power = before in _POWERS and item.text.isdigit() and len(item.text) < 9 and int(item.text)
                if not power and (item.text not in "01" or depth or not {before, after} <= {"+", "-"}):
                    raise self._refuse(
                        f'has the number {item.text} among its terms, where only "+ 1", "- 1" and "+ 0" mean '
                        "something. Put arithmetic in I(), and a name that starts with a digit in backquotes."
                    )
            elif item.text not in ("+", "-", "*", "/", ":", "(", ")", ".", *_POWERS):
                raise self._refuse(
                    f"has {shown(item.text)} among its terms. Put arithmetic and comparisons in I(), and a "
                    "name that is not a plain word in backquotes."
                )
        for a, b in pairwise(words):
            if a in ("", ".", ")") and b in ("", ".", "("):
                raise self._refuse(
                    'lacks an operator, such as "+", between two terms. Put a name with spaces in backquotes.'
                )
            if a in ("(", "+", "-", "*", "/", ":", *_POWERS) and b in (")", "*", "/", ":", *_POWERS):
                raise self._refuse(f"lacks a term between {a!r} and {b!r}.")

    def expand(self, others: Sequence[str]) -> tuple[bool, list[Term]]:
        """Return whether there is an intercept, and the terms. "." stands for the ``others`` columns."""
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        masks: dict[str, str] = {}
        factors: dict[str, Factor] = {}

        def mask(factor: Factor) -> str:
            factors[masks.setdefault(factor.text, f"f{len(masks)}")] = factor
            return masks[factor.text]

        words = [mask(item) if isinstance(item, Factor) else item.text for item in self.right]
        dot = [mask(column_factor(name)) for name in others] if "." in words else []
        try:
            tree = DefaultFormulaParser().get_ast(" ".join("dot" if word == "." else word for word in words))
        except FormulaicError:
            raise self._refuse("has unbalanced parentheses, or an operator that lacks a term.") from None
        terms = _Expansion(self, dot).of(tree)
        return frozenset() in terms, [
            tuple(factors[name] for name in term) for term in terms.values() if term
        ]


def _items(text: str) -> Iterator[Factor | Token]:
    """Yield the factors of a formula and the marks between them."""
    tokens, start = tokens_of(text), 0
    while start < len(tokens):
        stop = start + 1
        if tokens[start].kind != "name":
            yield tokens[start]
        else:
            depth = int(stop < len(tokens) and tokens[stop].text == "(")
            stop += depth
            while depth:
                if stop == len(tokens):
                    raise ValueError(f'The formula {shown(text)} has a "(" that is never closed.')
                depth += (tokens[stop].text == "(") - (tokens[stop].text == ")")
                stop += 1
            yield parse_factor(tokens[start:stop])
        start = stop


class _Expansion:
    """The algebra of terms: a*b is a + b + a:b, a/b is a + a:b, and (a + b)**2 is (a + b)*(a + b)."""

    def __init__(self, formula: Formula, dot: Sequence[str]) -> None:
        self._refuse, self._dot, self._work = formula._refuse, dot, 0

    def of(self, tree: Any, depth: int = 0) -> _Terms:
        if depth > 4 * MAX_DEPTH:
            raise self._refuse("is nested too deeply.")
        steps = []
        while len(getattr(tree, "args", ())) == 2:  # a long sum is a deep tree, on its left side
            steps.append((tree.operator.symbol, tree.args[1]))
            tree = tree.args[0]
        if hasattr(tree, "args"):
            raise self._refuse(f"has {tree.operator.symbol!r} with no term before it.")
        if tree.token.isdigit():
            terms: _Terms = {frozenset(): ()}
        else:
            names = self._dot if tree.token == "dot" else [tree.token]
            self._spend(len(names))
            terms = {frozenset([name]): (name,) for name in names}
        for symbol, right in reversed(steps):
            if symbol in _POWERS:
                terms = self._power(terms, getattr(right, "token", ""))
            else:
                terms = self._apply(symbol, terms, self.of(right, depth + 1))
            if len(terms) > MAX_TERMS:
                raise self._too_many()
        return terms

    def _apply(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        """Combine two sets of terms, of which the left may be changed."""
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol == ":":
            return self._cross(left, right)
        if symbol == "*":
            right = _joined(dict(right), self._cross(left, right))
        elif symbol == "/":
            every = tuple(dict.fromkeys(name for term in left.values() for name in term))
            right = self._cross({frozenset(every): every}, right)
        return _joined(left, right)

    def _power(self, terms: _Terms, exponent: str) -> _Terms:
        if not exponent.isdigit():
            raise self._refuse('needs a whole number after "**".')
        if len(terms) == 1 and int(exponent) > 1:
            raise self._refuse(
                "raises one term to a power, which among terms means its interaction with itself. "
                "For arithmetic, write I(x ** 2)."
            )
        total, last = dict(terms), terms
        for _ in range(min(int(exponent), len(terms)) - 1):
            last = self._cross(terms, last)
            _joined(total, last)
        return total

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        terms: _Terms = {}
        for (a, first), (b, second) in product(left.items(), right.items()):
            if (key := a | b) not in terms:
                if len(key) > MAX_FACTORS:
                    raise self._refuse(f"has an interaction of more than {MAX_FACTORS} factors.")
                if len(terms) == MAX_TERMS:
                    raise self._too_many()
                terms[key] = first + tuple(name for name in second if name not in a)
        return terms

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise self._too_many()

    def _too_many(self) -> ValueError:
        return self._refuse(f"expands to too many terms. The most is {MAX_TERMS:,}.")


def _joined(terms: _Terms, more: _Terms) -> _Terms:
    for key, term in more.items():
        terms.setdefault(key, term)
    return terms
