"""From ``--lower``, ``--upper`` and ``--constraint`` to the keywords ``bounds`` and ``constraints``."""

import math
from collections.abc import Sequence
from typing import Any

import click

FLAGS = ("lower", "upper", "constraint")


def with_bounds(given: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that were set, with the library's keywords in place of these three."""
    keywords = {name: value for name, value in given.items() if name not in FLAGS}
    if "lower" in given or "upper" in given:
        low = _side("--lower", given.get("lower", ()))
        high = _side("--upper", given.get("upper", ()))
        keywords["bounds"] = (low, high)
    if "constraint" in given:
        keywords["constraints"] = list(given["constraint"])
    return keywords


def _side(flag: str, texts: Sequence[str]) -> float | dict[str, float]:
    """Return one limit for all coefficients, or those of some by name."""
    limits: dict[str, float] = {}
    for text in texts:
        name, _, number = (part.strip() for part in text.rpartition("="))  # a level may hold a "=" too
        try:
            limit = float(number)
        except ValueError:
            limit = math.nan
        if math.isnan(limit):
            raise click.UsageError(f"{flag} takes a number, or NAME=NUMBER, not {text!r}.")
        if name in limits:
            raise click.UsageError(f"{flag} is given twice for {name or 'all coefficients'}.")
        limits[name] = limit
    if "" in limits and len(limits) > 1:
        raise click.UsageError(f"{flag} takes one number for all coefficients, or names for some, not both.")
    return limits.get("", limits)
