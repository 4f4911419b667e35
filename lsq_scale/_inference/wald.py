"""The Wald test that several linear functions of the coefficients are all zero."""

import numpy as np
import scipy

from .._double import norms
from .._types import Floats
from .covariance import NEGLIGIBLE, Covariance
from .frame import unit_rows


def wald(
    C: Floats, values: Floats, rank: int, root: Floats, covariance: Covariance
) -> tuple[Floats, Floats, float]:
    """Return F and its p-value for each target, and the condition number of the hypothesis.

    ``values`` holds the functions C·coef, of which ``rank`` are independent, and ``root`` is `Estimate.root`.
    They are first turned into functions that classical errors would leave independent and of equal variance.
    What is singular after that is singular in the covariance, not in X, and gives NaN.
    """
    statistic = np.full(values.shape[1], np.nan)
    bread, size = unit_rows(C @ root)
    U, lengths, _ = np.linalg.svd(bread, full_matrices=False)
    if not (0 < rank <= len(lengths) and lengths[rank - 1] > 0):
        return statistic, statistic, 1.0
    whiten = U[:, :rank].T / lengths[:rank, None]
    z, roots = whiten @ (values / size), whiten @ (C @ covariance.root / size)
    blind = covariance.blind is not None and np.abs(whiten @ (C @ covariance.blind / size)).max() > NEGLIGIBLE
    if not blind and (covariance.n_clusters is None or rank < covariance.n_clusters):
        for t, scale in enumerate(covariance.scale):
            V, spread, _ = np.linalg.svd(roots[t % len(roots)], full_matrices=False)
            if scale == 0:  # an exact fit
                statistic[t] = np.inf if z[:, t].any() else np.nan
            elif spread[-1] > 1e-9 * max(spread[0], 1.0):
                with np.errstate(over="ignore"):
                    statistic[t] = norms(V.T @ z[:, t] / scale / spread, 0) ** 2 / rank
    return statistic, scipy.special.fdtrc(rank, covariance.df, statistic), lengths[0] / lengths[rank - 1]
