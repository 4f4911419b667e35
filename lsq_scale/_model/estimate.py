"""The result of every method, in the user's units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.condition import ConditionNumber
from .._numerics.double import Double, with_low
from .._types import Bools, Floats
from .linear import LinearModel
from .moments import Moments


class _LazyCondition:
    """A field that takes a number or a `ConditionNumber`, and gives the number. Its default is None."""

    def __get__(self, estimate: Estimate | None, owner: type) -> float | None:
        held = None if estimate is None else self.held(estimate)
        return None if held is None else held.value

    def __set__(self, estimate: Estimate, value: ConditionNumber | float | None) -> None:
        if value is not None and not isinstance(value, ConditionNumber):
            value = ConditionNumber.known(value)
        vars(estimate)["_condition"] = value

    @staticmethod
    def held(estimate: Estimate) -> ConditionNumber | None:
        held: ConditionNumber | None = vars(estimate)["_condition"]
        return held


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
    condition: _LazyCondition = _LazyCondition()
    """κ of the centred, unit-scaled columns that are not constant; infinite if they are dependent. Reading it
    the first time may take an SVD, so base decisions on `condition_bound` or `condition_at_most`."""
    root: Floats | None = None
    """For plain least squares: G of shape (1 + p, model_df), such that √w·[1, X - shift]·G has orthonormal
    columns. So GGᵀ times the variance of the noise is the covariance of ``line.coef``."""
    root_low: Floats | None = None
    """Where κ is so large that products with G cancel: the rest of G, in double-double."""
    root_error: float | None = None
    """With ``root``: the relative error that it may leave in a standard error."""
    residual_error: float | None = None
    """With ``root``: the error that ``line`` may leave in the residuals, as a share of their norm."""
    identified: Bools | None = None
    """With ``root``: whether the data determine the intercept, and each coefficient."""
    centred_norm: Floats | None = None
    """Where there is no intercept, but the columns span a constant: √(Σw·(y - ȳ)²), for each target."""
    constant: Floats | None = None
    """With that and ``root``: the slopes whose fitted values are all 1."""
    target_df: Floats | None = None
    """Where ``model_df`` does not hold for each target: their own, or NaN if that is not known."""

    @property
    def has_constant(self) -> bool:
        """Whether the model holds every constant, so that it is judged against the mean of y."""
        return self.intercept or self.centred_norm is not None

    @property
    def parameter_count(self) -> Floats | float:
        """`model_df`; by target, where they have their own."""
        return self.model_df if self.target_df is None else self.target_df

    @property
    def inverse_factor(self) -> Double | Floats:
        """G with its low part, of an estimate that has a ``root``."""
        assert self.root is not None
        return with_low(self.root, self.root_low)

    @property
    def condition_bound(self) -> float | None:
        """A bound that costs nothing: κ ≤ bound ≤ p·κ. It is at least p, unless κ itself was given."""
        held = _LazyCondition.held(self)
        return None if held is None else held.upper

    def condition_at_most(self, limit: float) -> bool:
        """Tell whether κ is known to be at most a limit, from bounds wherever they settle it."""
        held = _LazyCondition.held(self)
        return held is not None and held.at_most(limit)

    def unexplained(self) -> Floats:
        """Return 1 - R²; NaN for a target that does not vary."""
        total = self.total_norm if self.centred_norm is None else self.centred_norm
        return np.divide(self.residual_norm, total, out=np.full_like(total, np.nan), where=total > 0) ** 2

    def deviance(self) -> Floats:
        """Return -2 times the Gaussian log-likelihood, with the weights as inverse variances."""
        n = self.moments.n
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.residual_norm) - np.log(n)
        return np.asarray(n * (np.log(2 * np.pi) + log_variance + 1) - self.moments.log_weights)
