"""The covariance of an estimate, kept as a square root: it cannot go negative, or overflow early."""

from dataclasses import dataclass

import numpy as np

from .._solvers.estimate import Estimate
from .._types import Floats

NEGLIGIBLE = 1e-6
"""A share of a standard error that counts as none at all."""


@dataclass(frozen=True)
class Covariance:
    """For target t, ``line.coef[:, t]`` has covariance LLᵀ, with L = scale[t]·root[t]."""

    kind: str
    root: Floats
    """Shape (k, 1 + p, q); or (1, 1 + p, q), where the targets share it. It is `Estimate.root` times a
    matrix that is close to orthogonal if the classical assumptions hold."""
    scale: Floats
    df: float
    """The degrees of freedom of t and F."""
    n_clusters: int | None = None
    blind: Floats | None = None
    """Shape (1 + p, m): the directions of `Estimate.root` that rest on one row of leverage 1. Its residual
    is zero whatever its error, so under HC2 and HC3 what moves with them has an unknown variance."""


def noise_scale(estimate: Estimate) -> Floats:
    """Return s = √(rss / (n - rank)), or NaN without degrees of freedom."""
    df = estimate.moments.n - estimate.model_df
    return estimate.residual_norm / np.sqrt(df) if df > 0 else np.full_like(estimate.residual_norm, np.nan)


def classical(estimate: Estimate) -> Covariance | None:
    """Return s²·(XᵀWX)⁻¹; None for an estimate to which that does not apply."""
    if estimate.root is None:
        return None
    df = estimate.moments.n - estimate.model_df
    return Covariance("classical", estimate.root[None], noise_scale(estimate), df)
