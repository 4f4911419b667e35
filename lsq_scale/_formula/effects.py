"""The columns whose fixed effects a formula absorbs."""

import re

from .grammar import Formula, parse_formula, refusal
from .tokens import shown


def effects_of(formula: Formula) -> list[tuple[str, ...]]:
    """Return the columns of each key."""
    keys = []
    for effect in formula.effects:
        columns = []
        for factor in effect:
            if factor.column is None or factor.levels is not None or factor.baseline is not None:
                problem = f"absorbs {shown(factor.text)}, which is no plain column. Compute it as one first."
                raise refusal(formula.text, problem)
            columns.append(factor.column)
        keys.append(tuple(dict.fromkeys(columns)))
    return keys


def effects_in(text: str) -> list[tuple[str, ...]]:
    return effects_of(parse_formula(text))


def effects_named(name: str) -> list[tuple[str, ...]]:
    """Return the keys that a name in ``absorb`` stands for: a column, or what may follow a formula's bar."""
    return effects_in(f"y ~ 1 | {name}") if re.search("[:^+`]", name) else [(name,)]
