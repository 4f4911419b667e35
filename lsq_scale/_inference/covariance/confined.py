"""Marking the coefficients that one cluster alone determines, where absorbed effects hide that."""

from collections.abc import Sequence

import numpy as np

from ..._model.covariance import Covariance
from ..._model.effects import Absorption
from ..._model.estimate import Estimate
from ..._numerics.double import high_part
from ..._numerics.norms import norms


def with_confined(
    covariance: Covariance,
    estimate: Estimate,
    absorbed: Absorption | None,
    names: Sequence[str],
    keys: Sequence[str],
    endogenous: Sequence[str] = (),
) -> Covariance:
    """Add to `Covariance.unit_leverage` the columns that were constant outside one level of any of some keys.

    ``names`` are the estimate's columns. The scores of an endogenous one rest on its fitted values instead.
    """
    if absorbed is None or not keys:
        return covariance
    confined = [j for key in keys for j in absorbed.confined[key]]
    found = np.isin(absorbed.positions(names), confined) & ~np.isin(names, endogenous)
    if not found.any():
        return covariance
    # Each direction is as long as the coefficient's classical standard error, for errors of variance 1.
    directions = np.diag(norms(high_part(estimate.full_inverse_factor), 1))[:, 1 + np.flatnonzero(found)]
    return covariance.with_unit_leverage(directions)
