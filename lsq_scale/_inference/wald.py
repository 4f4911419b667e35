"""The Wald test that several linear functions of the coefficients are all zero.

Every printed fit makes this test of all its coefficients, so it takes triangular factors and no SVD.
"""

from collections.abc import Callable

import numpy as np
import scipy

from .._model.covariance import NEGLIGIBLE, ROUNDING, Covariance
from .._numerics.lapack import invert, triangular
from .._numerics.norms import norms
from .._types import Floats
from .residuals import unit_rows


def wald(
    functions: Callable[[Floats], Floats], values: Floats, rank: int, root: Floats, covariance: Covariance
) -> tuple[Floats, Floats, float]:
    """Return F and its p-value for each target, and the condition number of the hypothesis.

    ``functions`` multiplies by a matrix C, and ``values`` holds C·coef, of which ``rank`` are independent.
    ``root`` is `Estimate.root`. The functions are first turned into some that classical errors would leave
    independent and of equal variance. What is singular after that is singular in the covariance, not in X,
    and gives NaN.
    """
    statistic = np.full(values.shape[1], np.nan)
    if rank == 0 or (covariance.n_clusters is not None and rank >= covariance.n_clusters):
        return statistic, statistic, 1.0
    bread, size = unit_rows(functions(root))
    if rank < len(bread):
        R, order = scipy.linalg.qr(bread.T, mode="r", pivoting=True)
        R, rows = R[:rank, :rank], order[:rank]
    else:
        R, rows = triangular(bread.T), np.arange(rank)
    if len(R) < rank or not R.diagonal().all():
        return statistic, statistic, 1.0

    def whiten(matrix: Floats) -> Floats:
        return np.asarray(scipy.linalg.blas.dtrsm(1.0, R, (matrix / size)[rows], trans_a=True))

    if covariance.blind is None or np.abs(whiten(functions(covariance.blind))).max() <= NEGLIGIBLE:
        z = whiten(values)
        if covariance.kind != "classical":
            shared = len(covariance.root) == 1
            for t, each in enumerate(covariance.root):
                targets = np.flatnonzero((covariance.scale != 0) & (shared | (np.arange(z.shape[1]) == t)))
                z[:, targets] = _standardized(z[:, targets], whiten(functions(each)))
        with np.errstate(all="ignore"):  # an exact fit has a scale of zero
            statistic = (norms(z, 0) / covariance.scale) ** 2 / rank
    condition = 1 / max(scipy.linalg.lapack.dtrcon(R)[0], np.finfo(float).tiny)
    return statistic, scipy.special.fdtrc(rank, covariance.df, statistic), condition


def _standardized(z: Floats, root: Floats) -> Floats:
    """Take values of covariance root·rootᵀ to some of covariance I; or to NaN, if the former is singular."""
    U = triangular(root.T)
    floor = ROUNDING * max(norms(U, 0).max(), 1.0)
    # Pivots that are all large can still hide a small singular value, which the inverse shows.
    if np.abs(U.diagonal()).min() > floor and np.abs(inverse := invert(U)).max() < 1 / floor:
        return inverse.T @ z
    return np.full_like(z, np.nan)
