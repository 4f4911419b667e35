"""The covariance of an estimate, kept as a square root: it cannot go negative, or overflow early."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._numerics.double import Double, with_low
from .._numerics.norms import norms
from .._types import EPS, Bools, Floats
from .estimate import Estimate

NEGLIGIBLE = 1e-6
"""A share of a standard error that counts as none at all."""
ROUNDING = 1e-8
"""A robust standard error below this share of the classical one is the rounding of sums that are zero."""


@dataclass(frozen=True)
class Covariance:
    """For target t, ``linear.coef[:, t]`` has covariance LLᵀ, with L = scale[t]·cov_factor[t]."""

    kind: str
    cov_factor: Floats
    """Shape (k, 1 + p, q); or (1, 1 + p, q), where the targets share it. It is `Estimate.inverse_factor`
    times a matrix that is close to orthogonal if the classical assumptions hold."""
    scale: Floats
    df: float
    """The degrees of freedom of t and F."""
    n_clusters: int | None = None
    unit_leverage: Floats | None = None
    """Shape (1 + p, m): the directions of the coefficients that one row or one cluster alone determines. Its
    score along them is zero whatever its errors, so what moves with them has an unknown variance."""
    cov_factor_low: Floats | None = None
    """As `Estimate.inverse_factor_low`."""
    cluster_counts: tuple[int, ...] | None = None
    """Under multi-way clustering: the clusters of each key. `n_clusters` is the least."""
    repaired: bool | None = None
    """Under multi-way clustering: whether negative eigenvalues were set to zero."""
    lags: int | None = None
    """Of the kinds "HAC" and "DK", whose periods number one more than `df`."""

    def factors(self) -> list[Double | Floats]:
        """Return each matrix of `cov_factor`, with its low part."""
        lows = self.cov_factor_low
        return [with_low(high, None if lows is None else lows[t]) for t, high in enumerate(self.cov_factor)]

    def with_unit_leverage(self, directions: Floats) -> Self:
        """Add some directions to `unit_leverage`."""
        if not directions.size:
            return self
        known = () if self.unit_leverage is None else (self.unit_leverage,)
        return replace(self, unit_leverage=np.hstack([*known, directions]))

    @property
    def robust(self) -> bool:
        """Whether it comes from each row's own residual."""
        return self.kind not in ("classical", "forgetting")

    def inestimable(self, functions: Callable[[Double | Floats], Floats], estimate: Estimate) -> Bools:
        """Tell which linear functions of the coefficients have a robust variance that cannot be estimated.

        Besides those that move with `unit_leverage`, they are the ones that rest on residuals of zero, as
        does the mean of a category with one value of y.
        """
        classical_stderr = norms(functions(estimate.full_inverse_factor), 1)
        failed = np.zeros(len(classical_stderr), dtype=bool)
        if self.unit_leverage is not None:
            failed |= norms(functions(self.unit_leverage), 1) > NEGLIGIBLE * classical_stderr
        noisy = ~is_exact(estimate)
        if noisy.any():
            robust_stderr = np.array([norms(functions(factor), 1) for factor in self.factors()])
            robust_stderr = np.broadcast_to(robust_stderr, (len(noisy), len(failed)))
            failed |= robust_stderr[noisy].max(axis=0) < ROUNDING * classical_stderr
        return failed


def residual_df(estimate: Estimate) -> float:
    """Return the residual degrees of freedom: the observations less the fitted parameters."""
    return estimate.moments.n - estimate.model_df


def is_exact(estimate: Estimate) -> Bools:
    """Tell, for each target, whether the residuals are no more than the rounding of y."""
    only_rounding = estimate.residual_norm <= 64 * EPS * estimate.total_norm
    return np.asarray(only_rounding | (residual_df(estimate) <= 0))


def noise_scale(estimate: Estimate) -> Floats:
    """Return s = √(rss / (n - rank)), or NaN without degrees of freedom."""
    df = residual_df(estimate)
    if df <= 0:
        return np.full_like(estimate.residual_norm, np.nan)
    return np.asarray(estimate.residual_norm / np.sqrt(df))


def classical(estimate: Estimate) -> Covariance | None:
    """Return s²·(XᵀWX)⁻¹; None for an estimate to which that does not apply."""
    if estimate.inverse_factor is None:
        return None
    return Covariance(
        kind="classical",
        cov_factor=estimate.inverse_factor[None],
        cov_factor_low=None if estimate.inverse_factor_low is None else estimate.inverse_factor_low[None],
        scale=noise_scale(estimate),
        df=residual_df(estimate),
    )
