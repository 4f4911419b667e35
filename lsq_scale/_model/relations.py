"""How the columns of a deficient X depend on each other."""

from dataclasses import dataclass

from .._types import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Relations:
    """In the user's units, and less the shift: x[dependent] = x[independent]·combination."""

    independent: Ints
    dependent: Ints
    combination: Floats
    tolerance: Floats
    """By how much a fitted row may miss each equation, by the rule for the rank."""
