"""Iterative refinement: b ← b + (XᵀWX + Λ²)⁻¹(XᵀWr - Λ²b), with r, the products and b beyond float64."""

from dataclasses import dataclass

import numpy as np

from .._double import Double, norms
from .._sources.dataset import Dataset
from .._summary.residuals import residual_pass
from .._types import EPS, Floats
from .accuracy import GOAL, UNIT, Accuracy
from .system import System

_MOST_STEPS = 8


@dataclass(frozen=True)
class Solution:
    coef: Double
    rss: Floats
    error: float
    """The estimate of the worst relative error."""


def unrefined(system: System, accuracy: Accuracy) -> Solution:
    coef, rss = system.coef, system.rss
    return Solution(coef, rss, accuracy.relative(accuracy.of_factor(coef, rss), coef, rss))


def refine(data: Dataset, system: System, accuracy: Accuracy, fully: bool) -> Solution:
    """Read the data until 11 digits are safe or, ``fully``, all of them; or until no step helps."""
    scaled, coef, rss = system.scaled, system.coef, system.rss
    previous = np.inf
    for _ in range(_MOST_STEPS):
        enough = (
            s for s in (0, 1) if accuracy.relative(accuracy.of_pass(coef, rss, s), coef, rss) < GOAL / 4
        )
        slices = 2 if fully else next(enough, 2)
        found = residual_pass(data, scaled.exponent, scaled.mean.hi, coef, slices)
        step, moved, gain = _correction(system, coef, found.products)
        coef, rss = coef + step, np.maximum(found.rss - gain, 0.0)

        floor = accuracy.of_pass(coef, rss, slices)
        left = accuracy.spread * moved * min(accuracy.contraction, 1.0)
        error = accuracy.relative(left + floor, coef, rss)
        # rss is a difference, which has its own digits only once the step is small beside the residual.
        rss_settled = np.all(
            gain * accuracy.contraction <= (EPS if fully else GOAL) * np.maximum(rss, UNIT[slices] ** 2)
        )
        if fully:
            settled = bool(np.all(left <= np.maximum(EPS / 16 * accuracy.values(coef), floor)))
        else:
            settled = error <= GOAL / 4
        if settled and (rss_settled or not slices):
            break
        if moved.max() > previous / 2:
            error = max(error, accuracy.relative(np.abs(step.hi), coef, rss))
            break
        previous = moved.max()
    return Solution(coef, rss, error)


def _correction(system: System, coef: Double, products: Double) -> tuple[Double, Floats, Floats]:
    """Return the step, how far it moves the fitted values, and by how much it lowers rss."""
    scaled = system.scaled
    remainder, weight = scaled.mean.lo[: scaled.p], scaled.factor.moments.weight
    total = products.hi[0] * scaled.intercept
    slope = gradient = products[1:] - products[:1] * remainder[:, None]
    if system.penalty is not None:
        gradient = slope - coef[1:] * system.penalty[:, None] * system.penalty[:, None]
    whitened = system.root.T @ gradient.hi
    step, lift = system.root @ whitened, total / np.sqrt(weight)
    moved = np.hypot(norms(whitened, 0), lift)
    gain = moved**2
    if system.penalty is not None:
        gain = lift**2 + 2 * (slope.hi * step).sum(axis=0) - norms(scaled.R[:, : scaled.p] @ step, 0) ** 2
    return Double.of(np.vstack([total / weight - remainder @ step, step])), moved, gain
