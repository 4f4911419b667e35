"""The Wald test that several linear functions of the coefficients are all zero.

Every printed fit makes this test of all its coefficients, so it takes triangular factors and no SVD.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._model.covariance import NEGLIGIBLE, ROUNDING, Covariance
from .._numerics.blas_threads import scipy_linalg
from .._numerics.lapack import invert, triangular
from .._numerics.norms import norms
from .._types import Floats
from .distributions import f_tail
from .residuals import unit_rows


@dataclass(frozen=True, kw_only=True)
class FTest:
    """F and its p-value for each target."""

    statistic: Floats
    pvalue: Floats
    condition: float
    """The condition number of the hypothesis."""

    @staticmethod
    def undefined(targets: int) -> "FTest":
        unknown = np.full(targets, np.nan)
        return FTest(statistic=unknown, pvalue=unknown, condition=1.0)


def wald(
    restrict: Callable[[Floats], Floats],
    values: Floats,
    rank: int,
    inverse_factor: Floats,
    covariance: Covariance,
) -> FTest:
    """Test C·coef = 0, by F = valuesᵀ·(C·V·Cᵀ)⁻¹·values / rank for the covariance V.

    ``restrict`` multiplies by C, and ``values`` holds C·coef, of which ``rank`` are independent.
    ``inverse_factor`` is G, with GGᵀ = (XᵀWX)⁻¹. The restrictions are first whitened by the R of (C·G)ᵀ, so
    that classical errors would leave them independent and of equal variance. What is singular after that is
    singular in V, not in X, and gives NaN.
    """
    undefined = FTest.undefined(values.shape[1])
    if rank == 0 or (covariance.n_clusters is not None and rank >= covariance.n_clusters):
        return undefined
    bread, lengths = unit_rows(restrict(inverse_factor))
    if rank < len(bread):
        R, order = scipy_linalg().qr(bread.T, mode="r", pivoting=True)
        R = R[:rank, :rank]
        independent = order[:rank]
    else:
        R = triangular(bread.T)
        independent = np.arange(rank)
    if len(R) < rank or not R.diagonal().all():
        return undefined
    inverse = invert(R)

    def whiten(matrix: Floats) -> Floats:
        return np.asarray(inverse.T @ (matrix / lengths)[independent])

    if (
        covariance.unit_leverage is not None
        and np.abs(whiten(restrict(covariance.unit_leverage))).max() > NEGLIGIBLE
    ):
        return undefined
    z = whiten(values)
    if covariance.kind != "classical":
        shared = len(covariance.cov_factor) == 1
        for t, factor in enumerate(covariance.cov_factor):
            applies = shared | (np.arange(z.shape[1]) == t)
            targets = np.flatnonzero(applies & (covariance.scale != 0))
            z[:, targets] = _standardized(z[:, targets], whiten(restrict(factor)))
    with np.errstate(all="ignore"):  # an exact fit has a scale of zero
        statistic = (norms(z, 0) / covariance.scale) ** 2 / rank
    return FTest(
        statistic=statistic,
        pvalue=f_tail(statistic, rank, covariance.df),
        condition=float(np.linalg.norm(R, 1) * np.linalg.norm(inverse, 1)),
    )


def _standardized(z: Floats, factor: Floats) -> Floats:
    """Take values of covariance factor·factorᵀ to some of covariance I; to NaN, if the former is singular."""
    U = triangular(factor.T)
    floor = ROUNDING * max(norms(U, 0).max(), 1.0)
    if np.abs(U.diagonal()).min() > floor:
        inverse = invert(U)
        # Pivots that are all large can still hide a small singular value, which the inverse shows.
        if np.abs(inverse).max() < 1 / floor:
            return inverse.T @ z
    return np.full_like(z, np.nan)
