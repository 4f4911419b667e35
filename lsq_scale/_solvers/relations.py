"""The dependences that the rule for the rank has found, in the user's units."""

import numpy as np

from .._model.relations import Relations
from .system import TriangularSystem

_MARGIN = 8.0  # a column may differ from its combination by a few times the noise of both


def relations_of(system: TriangularSystem) -> Relations | None:
    rank = system.rank
    if not len(rank.dependent):
        return None
    takes_part = rank.combination.any(axis=1)
    independent = rank.independent[takes_part]
    combination = rank.combination[takes_part]
    noise = system.scaled.rank_noise()
    tolerance = _MARGIN * (noise[rank.dependent] + noise[independent] @ np.abs(combination))
    moments = system.scaled.factor.moments
    # The noise is that of whole weighted columns, and a row is taken to have the mean weight.
    tolerance /= np.sqrt(moments.weight / moments.n)
    exponent = system.scaled.exponent
    with np.errstate(over="ignore"):
        return Relations(
            independent=independent,
            dependent=rank.dependent,
            combination=np.ldexp(combination, exponent[rank.dependent] - exponent[independent, None]),
            tolerance=np.ldexp(tolerance, exponent[rank.dependent]),
        )
