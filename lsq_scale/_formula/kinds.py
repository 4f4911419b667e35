"""What each column must hold, and which factors are categorical. All is settled before any row is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from .._sources.tables.base import CODED, Use
from .nodes import Call, Constant, Factor, Node, TextComparison, Variable, equated_columns, text_comparison
from .operations import COMPARISONS, LOGIC
from .syntax import IN_FORMULA
from .tokens import shown


def column_uses(
    numeric: Iterable[Factor], factors: Iterable[Factor], stored: Callable[[str], Use]
) -> dict[str, Use]:
    """Return the use of every column, given what is ``stored`` in each.

    The ``numeric`` factors cannot be categories. Text where numbers are needed gets the use "number", so
    that the reader names the value at fault.
    """
    uses: dict[str, Use] = {}

    def visit(node: Node, as_number: bool) -> None:
        if isinstance(node, Call):
            of_text = text_comparison(node) is not None or set(map(stored, equated_columns(node))) == {"text"}
            for argument in node.arguments:
                visit(argument, as_number=not of_text)
        elif isinstance(node, Variable):
            kind = stored(node.name)
            if as_number:
                uses[node.name] = "number" if kind in CODED else kind
            elif uses.get(node.name, "category") == "category":
                uses[node.name] = kind

    for factor in numeric:
        visit(factor.node, as_number=True)
    for factor in factors:
        if factor.explicit and factor.column is not None:
            uses.setdefault(factor.column, "category")
        else:
            visit(factor.node, as_number=False)
    return uses


def is_categorical(factor: Factor, uses: Mapping[str, Use]) -> bool:
    return kind_of(factor, uses) in (*CODED, "boolean") or factor.explicit


def kind_of(factor: Factor, uses: Mapping[str, Use], place: str = IN_FORMULA) -> Use:
    """Return what a factor's values are, or refuse an operation that makes no sense."""

    def visit(node: Node) -> Use:
        if isinstance(node, Variable):
            return uses[node.name]
        if isinstance(node, Constant):
            return _kind_of_constant(node)
        kinds = {visit(argument) for argument in node.arguments}
        problem = _problem(node, kinds, uses)
        if problem is not None:
            raise TypeError(f"{shown(factor.text)} {place} {problem}")
        return "boolean" if node.operation in COMPARISONS | LOGIC else "number"

    return visit(factor.node)


def _kind_of_constant(constant: Constant) -> Use:
    if isinstance(constant.value, str):
        return "text"
    return "boolean" if isinstance(constant.value, bool) else "number"


def _problem(call: Call, kinds: set[Use], uses: Mapping[str, Use]) -> str | None:
    """Say what is wrong with a call whose arguments are of some kinds, if anything is."""
    comparison = text_comparison(call)
    if comparison is not None:
        return _problem_of_comparison(call.operation, comparison, uses)
    if equated_columns(call) and kinds.issubset(CODED):
        return None
    if kinds.intersection(CODED):
        return "computes with text, which can only be compared: I(name == 'a')."
    if call.operation in LOGIC and kinds != {"boolean"}:
        return "uses logic on numbers. Compare each, in parentheses: (a > 0) & (b == 1)."
    return None


def _problem_of_comparison(operation: str, comparison: TextComparison, uses: Mapping[str, Use]) -> str | None:
    subject = comparison.subject
    use = uses[subject.name] if isinstance(subject, Variable) else None
    if use not in (*CODED, "date"):
        return "compares text with what is neither a column of text nor one of dates."
    for text in comparison.texts:
        if use == "date" and not _is_date(text):
            return f"compares dates with {shown(text)}. Write the date as '2013-01-31'."
    if use != "date" and operation not in ("equal", "not_equal", "isin"):
        return "orders text, which can be compared by == and != only."
    return None


def _is_date(text: str) -> bool:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?", text, re.ASCII):
        return False
    try:
        datetime.fromisoformat(text.partition(".")[0])
    except ValueError:
        return False
    return True
