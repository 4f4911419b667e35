"""Iterative refinement: b ← b + (XᵀWX + Λ²)⁻¹(XᵀWr - Λ²b), with r, the products and b beyond float64."""

from dataclasses import dataclass

import numpy as np

from .._numerics.double import Double, led_by
from .._numerics.norms import norms
from .._reductions.residual_products import residual_pass
from .._solvers.accuracy import GOAL, RSS_GOAL, UNIT, Accuracy
from .._solvers.system import TriangularSystem
from .._sources.dataset import Dataset
from .._types import EPS, Floats

_MAX_STEPS = 8


@dataclass(frozen=True)
class Solution:
    coef: Double
    rss: Floats
    error: float
    """The estimate of the worst relative error."""


def unrefined(system: TriangularSystem, accuracy: Accuracy) -> Solution:
    coef, rss = system.coef, system.rss
    return Solution(coef, rss, accuracy.relative(accuracy.of_factor(coef, rss), coef, rss))


def refine(data: Dataset, system: TriangularSystem, accuracy: Accuracy, fully: bool) -> Solution:
    """Read the data until 11 digits are safe or, ``fully``, all of them; or until no step helps."""
    scaled, coef, rss = system.scaled, system.coef, system.rss

    def done(errors: Floats, floor: Floats | float) -> bool:
        if fully:
            return bool((errors <= np.maximum(EPS / 16 * accuracy.values(coef), floor)).all())
        return accuracy.relative(errors + floor, coef, rss) <= GOAL / 4

    previous, slices = np.inf, 0 if fully else -1
    for _ in range(_MAX_STEPS):
        # The cheapest pass that is precise enough, and a dearer one each time that was not the end.
        slices = next((s for s in range(slices + 1, 2) if done(accuracy.of_pass(coef, rss, s), 0.0)), 2)
        found = residual_pass(data, scaled.exponent, scaled.mean.hi, coef, slices)
        step, moved, gain = _correction(system, coef, found.products)
        coef, rss = coef + step, np.maximum(found.rss - gain, 0.0)

        floor = accuracy.of_pass(coef, rss, slices)
        left = accuracy.spread * moved * min(accuracy.contraction, 1.0)
        # rss is a difference, which has its own digits only once the step is small beside the residual.
        rss_error = gain * accuracy.contraction / np.maximum(rss, UNIT[slices] ** 2)
        if slices:
            rss_done = rss_error.max() <= (EPS if fully else GOAL)
        else:
            rss_done = accuracy.of_plain_rss(coef, rss) <= RSS_GOAL
        if rss_done and done(left, floor):
            break
        if moved.max() > previous / 2:
            left = np.maximum(left, np.abs(step.hi))
            break
        previous = moved.max() if slices == 2 else np.inf
    return Solution(coef, rss, accuracy.relative(left + floor, coef, rss))


def _correction(system: TriangularSystem, coef: Double, products: Double) -> tuple[Double, Floats, Floats]:
    """Return the step, how far it moves the fitted values, and by how much it lowers rss."""
    scaled = system.scaled
    remainder, weight = scaled.mean.lo[: scaled.p], scaled.factor.moments.weight
    total = products.hi[0] * scaled.intercept
    slope = gradient = products[1:] - total * remainder[:, None]
    if system.penalty is not None:
        gradient = slope - coef[1:] * system.penalty[:, None] * system.penalty[:, None]
    whitened = system.root.T @ gradient.hi
    step, lift = system.root @ whitened, total / np.sqrt(weight)
    moved = np.hypot(norms(whitened, 0), lift)
    gain = moved**2
    if system.penalty is not None:
        gain = lift**2 + 2 * (slope.hi * step).sum(axis=0) - norms(scaled.R[:, : scaled.p] @ step, 0) ** 2
    return Double.of(led_by(total / weight - remainder @ step, step)), moved, gain
