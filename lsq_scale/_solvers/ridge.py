"""Ridge regression: min Σw·r² + α‖s∘b‖², with s = 1, or the columns' standard deviations.

It is least squares on X stacked on Λ = √α·diag(s). So it needs the factor of X and no more, and shares
the error estimate and the refinement of ordinary least squares.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._model.factor import RFactor
from .._model.moments import Moments
from .._types import Floats
from .equilibrated import EquilibratedFactor
from .ols import least_squares
from .solution import AssessedSolution
from .system import TriangularSystem

_MAX_PENALTY = 1e300  # past this a coefficient is zero in any case


@dataclass(frozen=True)
class Ridge:
    alpha: float
    standardize: bool = False
    per_weight: bool = False
    """Whether α stands beside the mean of w·r² and not their sum, as in the elastic net."""

    def __call__(self, factor: RFactor, intercept: bool) -> AssessedSolution:
        if not self.alpha:
            return least_squares(factor, intercept)
        scaled = EquilibratedFactor.of(factor, intercept, self.penalty(factor))
        return AssessedSolution.of(TriangularSystem.of(scaled))

    def penalty(self, factor: RFactor) -> Floats:
        """Return the diagonal of Λ."""
        scales = penalty_scales(factor, self.standardize)
        if not self.per_weight:
            return math.sqrt(self.alpha) * scales
        with np.errstate(over="ignore"):
            return np.minimum(math.sqrt(factor.moments.weight) * math.sqrt(self.alpha) * scales, _MAX_PENALTY)


def penalty_scales(factor: RFactor, standardize: bool) -> Floats:
    """Return s: the weighted standard deviations, with 1 for a constant column; or all ones."""
    if not standardize:
        return np.ones(factor.p)
    return standard_deviations(factor.moments, factor.centred_norms[: factor.p])


def standard_deviations(moments: Moments, centred: Floats) -> Floats:
    """Return those of the columns of X, from their centred norms; 1 for a constant column."""
    sqrt_weight = math.sqrt(moments.weight)
    raw = np.hypot(centred, sqrt_weight * moments.mean.hi[: len(centred)])
    return np.where(centred > moments.rank_noise(raw, centred), centred / sqrt_weight, 1.0)
