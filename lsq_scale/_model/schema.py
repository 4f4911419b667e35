"""The names of a problem's columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Schema:
    """What is known of the columns before any pass."""

    names: tuple[str, ...]
    targets: tuple[str, ...]
    named: bool = False
    """Whether the user gave ``names``, or they are x0, x1, …"""
    vector: bool = True
    """Whether y is one-dimensional, so that results have no axis for the target."""
    encoding: Mapping[str, Any] | None = None
    """For a formula: all that is needed to compute the same columns from another table, as JSON values."""
