"""Ridge regression: min Σw·r² + α‖s∘b‖², with s = 1, or the columns' standard deviations.

It is least squares on X stacked on Λ = √α·diag(s). So it needs the factor of X and no more, and shares
the error estimate and the refinement of ordinary least squares.
"""

import numpy as np

from .._methods.direct import Penalty
from .._model.factor import RFactor
from .._numerics.norms import norms
from .._types import EPS, Floats


def penalty_scales(factor: RFactor, standardize: bool) -> Floats:
    """Return s: the weighted standard deviations, with 1 for a constant column; or all ones."""
    if not standardize:
        return np.ones(factor.p)
    centred = norms(factor.R[:, : factor.p], 0)
    varies = centred > 4 * EPS * factor.raw_norms()[: factor.p] * (factor.moments.resolution > 0)
    return np.where(varies, centred / np.sqrt(factor.moments.weight), 1.0)


def ridge_penalty(alpha: float, standardize: bool) -> Penalty:
    return lambda factor: np.sqrt(alpha) * penalty_scales(factor, standardize) if alpha else None
