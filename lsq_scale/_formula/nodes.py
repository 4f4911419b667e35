"""Expressions over columns as trees, and the factors that hold them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from .._sources.tables.base import Level
from .operations import COMPARISONS


@dataclass(frozen=True)
class Variable:
    """A column of the table."""

    name: str


@dataclass(frozen=True)
class Constant:
    value: Level


@dataclass(frozen=True)
class Call:
    operation: str
    """The name of NumPy's function for it."""
    arguments: tuple[Node, ...]


Node: TypeAlias = Variable | Constant | Call


def columns_of(node: Node) -> Iterator[str]:
    if isinstance(node, Variable):
        yield node.name
    elif isinstance(node, Call):
        for argument in node.arguments:
            yield from columns_of(argument)


@dataclass(frozen=True)
class TextComparison:
    """The two sides of a comparison with text in quotes, in whichever order they are written."""

    subject: Node
    texts: tuple[str, ...]
    """One, or those in the list of "isin"."""


def text_comparison(call: Call) -> TextComparison | None:
    if call.operation not in COMPARISONS:
        return None
    orders = [call.arguments] if call.operation == "isin" else [call.arguments, call.arguments[::-1]]
    for subject, *others in orders:
        texts = [each.value for each in others if isinstance(each, Constant) and isinstance(each.value, str)]
        if texts:
            return TextComparison(subject=subject, texts=tuple(texts))
    return None


@dataclass(frozen=True)
class Factor:
    """What a term multiplies: a column, a function of columns, or either in C()."""

    text: str
    """Its canonical spelling, which parses to the same factor, and so identifies it."""
    node: Node = field(compare=False)
    explicit: bool = field(default=False, compare=False)
    """Whether it is written in C()."""
    levels: tuple[Level, ...] | None = field(default=None, compare=False)
    baseline: Level | None = field(default=None, compare=False)

    @property
    def column(self) -> str | None:
        """The column that it takes as it is, if it does."""
        return self.node.name if isinstance(self.node, Variable) else None

    @property
    def name(self) -> str:
        return self.text[1:-1] if self.text.startswith("`") else self.text
