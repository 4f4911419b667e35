"""The covariance of an estimate, kept as a square root: it cannot go negative, or overflow early."""

from dataclasses import dataclass

import numpy as np

from .._solvers.estimate import Estimate
from .._types import Floats


@dataclass(frozen=True)
class Covariance:
    """For target t, ``line.coef[:, t]`` has covariance LLᵀ, with L = scale[t]·root[t]."""

    kind: str
    root: Floats
    """Shape (k, 1 + p, q); or (1, 1 + p, q), where the targets share it."""
    scale: Floats
    df: float
    """The degrees of freedom of t and F."""


def classical(estimate: Estimate) -> Covariance | None:
    """Return s²·(XᵀWX)⁻¹ with s² = rss / (n - rank); None for an estimate to which that does not apply."""
    if estimate.root is None:
        return None
    df = estimate.moments.n - estimate.model_df
    scale = estimate.residual_norm / np.sqrt(df) if df > 0 else np.full_like(estimate.residual_norm, np.nan)
    return Covariance("classical", estimate.root[None], scale, df)
