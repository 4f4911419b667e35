"""What every solver returns."""

from dataclasses import dataclass

from .._summary.line import Line
from .._summary.moments import Moments
from .._types import Bools, Floats


@dataclass(frozen=True)
class Estimate:
    """A solution in the user's units. Norms stand in for sums of squares, which could overflow."""

    line: Line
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
