"""The model that every program fits to the flights, and the form of their output."""

import json
from collections.abc import Sequence

TARGET = "arr_delay"
NUMBERS = ["dep_delay", "distance", "air_time"]
CATEGORIES = ["carrier", "origin"]
COLUMNS = [*NUMBERS, TARGET, *CATEGORIES]
FORMULA = f"{TARGET} ~ {' + '.join(NUMBERS + [f'C({name})' for name in CATEGORIES])}"

Dummies = Sequence[tuple[str, str]]


def dummies(levels: Sequence[Sequence[str]]) -> Dummies:
    """Return the column and level of each dummy, from the levels of each category."""
    pairs = zip(CATEGORIES, levels, strict=True)
    return [(name, level) for name, found in pairs for level in sorted(set(found))[1:]]


def terms(coded: Dummies) -> list[str]:
    return ["Intercept", *(f"C({name})[T.{level}]" for name, level in coded), *NUMBERS]


def show(coded: Dummies, coef: Sequence[float]) -> None:
    """Print the coefficients as ``lsq-scale fit --json`` does."""
    print(json.dumps({"terms": {name: {"coef": b} for name, b in zip(terms(coded), coef, strict=True)}}))
