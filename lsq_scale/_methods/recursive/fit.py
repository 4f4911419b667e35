"""The fit of a recursive memory: min Σ λ^age·w·r² + α‖b‖².

Forgetting changes how much a row counts, not how noisy it is. So with A = Σ λ^age·w·xxᵀ and
B = Σ λ^(2·age)·w·xxᵀ, the covariance is σ²·A⁻¹BA⁻¹, and the expected rss is σ²·(Σ λ^age - tr A⁻¹B).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._model.estimate import Estimate
from ..._model.factor import RFactor
from ..._numerics.double import Double
from ..._numerics.lapack import triangular
from ..._solvers.ridge import ridge_penalty
from ..._types import Floats
from ..direct import solve_factor
from .state import ForgettingState, RecursiveState


@dataclass(frozen=True)
class Uncertainty:
    """The inference of a fit under forgetting."""

    rows: float
    """The effective number of rows."""
    root: Floats | None = None
    """The covariance of target t is LLᵀ, with L = scale[t]·root. None under a penalty."""
    scale: Floats | None = None


def solve_memory(
    memory: RecursiveState, intercept: bool, names: tuple[str, ...], alpha: float
) -> tuple[Estimate, Uncertainty | None]:
    fading = memory.fading
    factor = memory.factor if fading is None else _without_forgotten(memory.factor, fading)
    estimate = solve_factor(factor, intercept, names, ridge_penalty(alpha, standardize=False))
    return estimate, None if fading is None else _uncertainty(estimate, fading)


def _without_forgotten(factor: RFactor, fading: ForgettingState) -> RFactor:
    """Make each forgotten column exactly the constant that it has long been."""
    at = np.flatnonzero(fading.forgotten())
    if not len(at):
        return factor
    R, noise, mean = factor.R.copy(), factor.qr_noise.copy(), factor.moments.mean
    hi, lo = mean.hi.copy(), mean.lo.copy()
    R[:, at], noise[at], hi[at], lo[at] = 0.0, 0.0, fading.last.hi[at], fading.last.lo[at]
    return RFactor(replace(factor.moments, mean=Double(hi, lo)), R, factor.gram_noise, noise)


def _sum_of_powers(log_ratio: float, n: int) -> float:
    return math.expm1(n * log_ratio) / math.expm1(log_ratio)


def _uncertainty(estimate: Estimate, fading: ForgettingState) -> Uncertainty:
    n, G, p = estimate.moments.n, estimate.root, estimate.line.p
    once, twice = (_sum_of_powers(power * math.log(fading.forgetting), n) for power in (1, 2))
    if G is None:
        return Uncertainty(once * once / twice)
    moments, R = fading.squared.moments, fading.squared.R[:, :p]
    top = np.sqrt(moments.weight) * np.r_[1.0, (moments.mean - estimate.line.shift).hi[:p]]
    # GGᵀ = A⁻¹, and MᵀM = GᵀBG.
    M = triangular(top[None] @ G, R @ G[1:])
    left = once - float(np.sum(M * M))
    if n <= estimate.model_df or left < 1e-9:
        return Uncertainty(estimate.model_df, G @ M.T, np.full_like(estimate.residual_norm, np.nan))
    # Satterthwaite's count, with the residuals' shares of the weights taken to fall as the rows' do.
    return Uncertainty(
        left * once / twice + estimate.model_df, G @ M.T, estimate.residual_norm / np.sqrt(left)
    )
