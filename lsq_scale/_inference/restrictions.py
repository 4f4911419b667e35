"""Linear restrictions on coefficients, from text such as "a = 2*b + 1" to A·coef = b.

>>> A, b = restriction_matrix(["a = 2*b + 1", "(a + c)/2 = 3"], ["a", "b", "c"])
>>> A.tolist(), b.tolist()
([[1.0, -2.0, 0.0], [0.5, 0.0, 0.5]], [1.0, 3.0])

A name may hold any characters, as "C(g)[T.a-b]" does. So a text is not cut into words first: where an operand
is due, each stretch up to a later operator is looked up among the names. The arithmetic is exact.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from .._errors import listing
from .._numerics.double import nearest_float
from .._types import Floats

MAX_DEPTH = 100
"""Of parentheses and signs."""

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_QUOTED = re.compile(r"`([^`]+)`")
_SPACE = re.compile(r"\s*")
_OPERAND_END = re.compile(r"[-+*/=,)]|\Z")


@dataclass(frozen=True)
class Affine:
    """Σ weights[j]·coef[j] + constant. As a restriction, it is zero. No weight is."""

    weights: Mapping[int, Fraction]
    constant: Fraction = Fraction(0)

    def plus(self, other: Affine, times: Fraction | int = 1) -> Affine:
        weights = dict(self.weights)
        for j, weight in other.weights.items():
            weights[j] = weights.get(j, 0) + times * weight
            if not weights[j]:
                del weights[j]
        return Affine(weights, self.constant + times * other.constant)

    def times(self, factor: Fraction) -> Affine:
        return Affine({}).plus(self, factor)


def restriction_matrix(texts: Iterable[str], names: Sequence[str]) -> tuple[Floats, Floats]:
    """Return A, with a column for each name, and b. Rows that follow from earlier ones are left out."""
    rows = independent([row for text in texts for row in parse_restrictions(text, names)])
    A = np.zeros((len(rows), len(names)))
    for i, row in enumerate(rows):
        A[i, list(row.weights)] = [nearest_float(weight) for weight in row.weights.values()]
    return A, np.array([nearest_float(-row.constant) for row in rows])


def parse_restrictions(text: str, names: Sequence[str]) -> list[Affine]:
    """Read equations that commas separate. "a = b = c" is two."""
    return _Parser(text, names).equations()


def independent(rows: Sequence[Affine]) -> list[Affine]:
    """Leave out the restrictions that follow from earlier ones, and refuse those that contradict them."""
    return [rows[i] for i in eliminated(rows, lambda row: min(row.weights))]


def eliminated(rows: Sequence[Affine], pivot_of: Callable[[Affine], int]) -> dict[int, Affine]:
    """Apply Gauss-Jordan elimination. Return the rows that remain, by their positions."""
    reduced: dict[int, Affine] = {}
    owners: dict[int, int] = {}
    for i, row in enumerate(rows):
        for j in [j for j in row.weights if j in owners]:
            row = row.plus(reduced[owners[j]], -row.weights[j])
        if not row.weights:
            if row.constant:
                raise ValueError("The restrictions contradict each other: no coefficients meet them all.")
            continue
        pivot = pivot_of(row)
        row = row.times(1 / row.weights[pivot])
        for place, earlier in reduced.items():
            if pivot in earlier.weights:
                reduced[place] = earlier.plus(row, -earlier.weights[pivot])
        reduced[i] = row
        owners[pivot] = i
    return reduced


def _squeezed(name: str) -> str:
    return re.sub(r"[\s`]", "", name)


class _Parser:
    """Recursive descent over sums, products and operands."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text = text
        self.names = names
        self.at = 0
        self.by_spelling: dict[str, list[int]] = {}
        for j, name in enumerate(names):
            if name:
                self.by_spelling.setdefault(_squeezed(name), []).append(j)
        self.longest = max(map(len, self.by_spelling), default=0)

    def equations(self) -> list[Affine]:
        rows = self._chain()
        while self._take(","):
            rows += self._chain()
        if self.at < len(self.text):
            raise self._error(f"has {self.text[self.at]!r} at position {self.at + 1}, after its end.")
        return rows

    def _chain(self) -> list[Affine]:
        left = self._sum(0)
        rows = []
        while self._take("==", "="):
            right = self._sum(0)
            rows.append(left.plus(right, -1))
            left = right
        if not rows:
            raise self._error('needs an equals sign, as in "a + b = 1".')
        for row in rows:
            if not row.weights:
                raise self._error("restricts no coefficient.")
            if not all(0 < abs(nearest_float(weight)) < math.inf for weight in row.weights.values()):
                raise self._error("has a factor beyond the range of float64.")
            if math.isinf(nearest_float(row.constant)):
                raise self._error("has a number beyond the range of float64.")
        return rows

    def _sum(self, depth: int) -> Affine:
        total = self._product(depth)
        while sign := self._take("+", "-"):
            total = total.plus(self._product(depth), 1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> Affine:
        left = self._operand(depth)
        while mark := self._take("**", "*", "/"):
            right = self._operand(depth)
            if mark == "**" or (right.weights and (left.weights or mark == "/")):
                raise self._error("is not linear: a coefficient can only be multiplied by a number.")
            if right.weights:
                left = right.times(left.constant)
            elif mark == "*":
                left = left.times(right.constant)
            elif right.constant:
                left = left.times(1 / right.constant)
            else:
                raise self._error("divides by zero.")
        return left

    def _operand(self, depth: int) -> Affine:
        if depth > MAX_DEPTH:
            raise self._error(f"is nested more than {MAX_DEPTH} deep.")
        self._skip_space()
        position = self._name()
        if position is not None:
            return Affine({position: Fraction(1)})
        if sign := self._take("+", "-"):
            return self._operand(depth + 1).times(Fraction(1 if sign == "+" else -1))
        if self._take("("):
            inner = self._sum(depth + 1)
            if not self._take(")"):
                raise self._error("has an unclosed parenthesis.")
            return inner
        number = _NUMBER.match(self.text, self.at)
        if number and self._ends_operand(number.end()):
            self.at = number.end()
            return Affine({}, Fraction(number.group()))
        raise self._no_operand()

    def _name(self) -> int | None:
        """Take the name that starts here, if one does, and return its position among the names."""
        quoted = _QUOTED.match(self.text, self.at)
        if quoted and self._ends_operand(quoted.end()):
            stretches = [quoted.group()]
        else:
            quoted = None
            stretches = self._stretches()
        found = [(stretch, j) for stretch in stretches for j in self._spelt(stretch)]
        if not found:
            return None
        stretch, position = found[0]
        if len(found) > 1:
            candidates = listing([self.names[j] for _, j in found])
            raise self._error(f"could mean any of {candidates}. Put the name in backquotes, spelt exactly.")
        if not quoted and _NUMBER.fullmatch(stretch.lstrip("+-")):
            raise self._error(
                f"has {stretch}, which is both a number and a name. Write `{stretch}` for the coefficient, "
                f"or 0{stretch.lstrip('+-')} for the number."
            )
        self.at += len(stretch)
        return position

    def _stretches(self) -> list[str]:
        """Return the texts from here to each later operator, while they are short enough to be a name."""
        stretches = []
        for end in _OPERAND_END.finditer(self.text, self.at):
            stretch = self.text[self.at : end.start()].rstrip()
            if len(_squeezed(stretch)) > self.longest:
                break
            if stretch:
                stretches.append(stretch)
        return stretches

    def _spelt(self, stretch: str) -> list[int]:
        """Return the positions of a name. Spaces and backquotes count only where names differ by them."""
        near = self.by_spelling.get(_squeezed(stretch), [])
        return [j for j in near if self.names[j] in (stretch, stretch.strip("`"))] or near

    def _skip_space(self) -> None:
        self.at = self._past_space(self.at)

    def _past_space(self, at: int) -> int:
        space = _SPACE.match(self.text, at)
        return space.end() if space else at

    def _ends_operand(self, at: int) -> bool:
        return _OPERAND_END.match(self.text, self._past_space(at)) is not None

    def _take(self, *marks: str) -> str | None:
        self._skip_space()
        for mark in marks:
            if self.text.startswith(mark, self.at):
                self.at += len(mark)
                return mark
        return None

    def _no_operand(self) -> ValueError:
        word = re.split(r"[-+*/=,]", self.text[self.at :], maxsplit=1)[0].strip()
        if word.count(")") > word.count("("):
            word = word.rstrip(") ")
        if not word:
            return self._error(f"lacks a name or a number at position {self.at + 1}.")
        if word.endswith(("<", ">", "!")):
            return self._error("is an inequality, and only equations are taken.")
        names = [name for name in self.names if name]
        near = difflib.get_close_matches(word, names)
        hint = f"The nearest are {listing(near)}." if near else f"There are {listing(names)}."
        if _NUMBER.match(word):
            hint = f'Write a product as "2*a". {hint}'
        return self._error(f"has {word!r}, which is no coefficient. {hint}")

    def _error(self, problem: str) -> ValueError:
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "…"
        return ValueError(f"The restriction {shown!r} {problem}")
