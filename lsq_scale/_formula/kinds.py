"""What each column must hold, and which factors are categorical. All is settled before any row is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

import numpy as np

from .._sources.tables.base import Use
from .operations import COMPARISONS, LOGIC
from .syntax import Factor, Node, shown


def column_uses(
    numeric: Iterable[Factor], factors: Iterable[Factor], kind: Callable[[str], Use]
) -> dict[str, Use]:
    """Return the use of every column. The ``numeric`` factors cannot be categories.

    Text where numbers are needed gets the use "number", so that the reader names the value at fault.
    """
    uses: dict[str, Use] = {}

    def visit(node: Node, number: bool) -> None:
        if node[0] == "column":
            found = kind(node[1])
            if number or uses.get(node[1], "category") == "category":
                uses[node[1]] = "number" if number and found in ("text", "category") else found
        elif node[0] != "value":
            for argument in node[1:]:
                visit(argument, not compares_text(node))

    for factor in numeric:
        visit(factor.node, True)
    for factor in factors:
        if factor.explicit and factor.column is not None:
            uses.setdefault(factor.column, "category")
        else:
            visit(factor.node, False)
    return uses


def compares_text(node: Node) -> bool:
    return node[0] in COMPARISONS and any(
        each[0] == "value" and isinstance(each[1], str) for each in node[1:]
    )


def kind_of(factor: Factor, uses: Callable[[str], Use]) -> Use:
    """Return what a factor's values are, or refuse an operation that makes no sense."""

    def refuse(problem: str) -> TypeError:
        return TypeError(f"{shown(factor.text)} in the formula {problem}")

    def visit(node: Node) -> Use:
        operation, *arguments = node
        if operation == "column":
            return uses(node[1])
        if operation == "value":
            return (
                "text" if isinstance(node[1], str) else "boolean" if isinstance(node[1], bool) else "number"
            )
        kinds = [visit(each) for each in arguments]
        if compares_text(node):
            at = int(arguments[0][0] == "value")
            column, (_, text, *_) = arguments[at], arguments[1 - at]
            if column[0] != "column" or kinds[at] not in ("text", "category", "date"):
                raise refuse("compares text with what is neither a column of text nor one of dates.")
            if kinds[at] == "date":
                if not _is_date(text):
                    raise refuse(f"compares dates with {shown(text)}. Write the date as '2013-01-31'.")
            elif operation not in ("equal", "not_equal"):
                raise refuse("orders text, which can be compared by == and != only.")
        elif "text" in kinds or "category" in kinds:
            raise refuse("computes with text, which can only be compared: I(name == 'a').")
        elif operation in LOGIC and set(kinds) != {"boolean"}:
            raise refuse("uses &, | or ~ on numbers. Put each comparison in parentheses: (a > 0) & (b > 0).")
        return "boolean" if operation in COMPARISONS | LOGIC else "number"

    return visit(factor.node)


def _is_date(text: str) -> bool:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?", text, re.ASCII):
        return False
    try:
        np.datetime64(text)
    except ValueError:
        return False
    return True
