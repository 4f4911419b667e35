"""What every solver returns."""

from dataclasses import dataclass

import numpy as np

from .._types import Bools, Floats
from .linear import LinearModel
from .moments import Moments


@dataclass(frozen=True)
class Estimate:
    """A solution in the user's units. Norms stand in for sums of squares, which could overflow."""

    line: LinearModel
    moments: Moments
    intercept: bool
    method: str
    residual_norm: Floats
    """√(Σw·r²), for each target."""
    total_norm: Floats
    """The same for the model without columns."""
    model_df: float
    """The parameters that were fitted, intercept included: their effective number under a penalty."""
    rank: int | None = None
    condition: float | None = None
    root: Floats | None = None
    """For plain least squares: G of shape (1 + p, model_df), such that √w·[1, X - shift]·G has orthonormal
    columns. So GGᵀ times the variance of the noise is the covariance of ``line.coef``."""
    identified: Bools | None = None
    """With ``root``: whether the data determine the intercept, and each coefficient."""

    def unexplained(self) -> Floats:
        """Return 1 - R²; NaN for a target that does not vary."""
        residual, total = self.residual_norm, self.total_norm
        return np.divide(residual, total, out=np.full_like(total, np.nan), where=total > 0) ** 2

    def deviance(self) -> Floats:
        """Return -2 times the Gaussian log-likelihood, with the weights as inverse variances."""
        n = self.moments.n
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.residual_norm) - np.log(n)
        return np.asarray(n * (np.log(2 * np.pi) + log_variance + 1) - self.moments.log_weights)
