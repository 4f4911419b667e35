"""How wrong a solution may be: first-order estimates from the noise that its factor carries.

Write H = XᵀWX + Λ², with H⁻¹ = GGᵀ, and r for the residual. Everything is centred and in scaled units.

The form of each estimate is perturbation theory. Rounding errors are taken to have independent signs, so they
add as roots of sums of squares. The results are therefore estimates and not bounds; bounds would be larger by
powers of n and p, and would send every large fit to QR. The margins are calibrated, not derived: they were
chosen against exact answers, so that the largest error is below its estimate. Where rows or values repeat, so
do their rounding errors, and a factor then carries more noise: see `_reductions/shift.py`.
`python -m benchmarks.calibration` measures each error over its estimate, for docs/accuracy.md.

After a Gram pass, entry (i, j) of [X y]ᵀW[X y] is off by about eps·gᵢ·gⱼ, for g the `gram_noise`. Entry i of
the normal equations is then off by eps·gᵢ·load(g), where load(g) = ‖(g_y, g₁b₁, …, g_p·b_p)‖. So

    δbⱼ ≈ eps·‖(H⁻¹)ⱼ∘g‖·load(g),      δrss ≈ eps·load(g)²

After QR, or a residual pass with unit roundoff u, column j of [X y] is off by about u·sⱼ, for s the norms of
the columns. To first order δb = H⁻¹Xᵀ(δy - δX·b) + H⁻¹δXᵀr (Wedin). So

    δbⱼ ≈ u·(‖Gⱼ‖·load(s) + ‖(H⁻¹)ⱼ∘s‖·‖r‖)

These are the familiar κ²·eps, and (κ + κ²‖r‖/‖Xb‖)·eps, for each coefficient apart. The intercept is
ȳ - x̄·b, so its row of G is -x̄ᵀG, and it has the error of the means besides: eps·load/√Σw.
"""

import math
from functools import cached_property
from typing import TypeVar

import numpy as np

from .._numerics.double import Double, led_by
from .._numerics.lapack import triangular
from .._numerics.norms import norm, norms, two_norm
from .._numerics.tolerances import all_true, rank_noise
from .._types import EPS, Bools, Floats
from .system import TriangularSystem

GOAL = 1e-11
"""The relative error that a result may have without a word. This is the promise, and not derived."""

RSS_GOAL = 1e-9
"""The same for the residual sum of squares and the standard errors. A Gram matrix leaves the former off by
about eps/(1 - R²), so one read serves until 1 - R² is below about 1e-5."""

PASS_ROUNDOFF = (EPS, 2.0**-74, 2.0**-100)
"""u for a residual pass with 0, 1 and 2 slices. The slices carry 53 + 26·slices bits, from theory. But those
count from a column's largest value and not its typical one, for which 5 bits are set aside."""

GRAM_MARGIN = 8.0
"""Calibrated: how many eps a sum of the Gram pass is off by. One rounding gives ½. Sums are taken in short
runs and merged in a tree, so that this stays small. It allows for repeats that a block's sample misses."""

QR_MARGIN = 4.0
"""Calibrated: the same for the backward error of a column in QR."""

CONTRACTION_MARGIN = 4.0
"""Calibrated: see `Accuracy.contraction`. Theory gives 2 for QR, whose error enters RᵀR from both sides."""

EXACT_FIT = PASS_ROUNDOFF[-1] / RSS_GOAL
"""A residual below this share of the load has no 9 digits even in the finest pass, and counts as zero."""

_EXACT_MARGIN = 8.0  # calibrated: the residual that QR leaves to an exact fit, in eps of the load
_FEW_COLUMNS = 128  # up to which H⁻¹ is as cheap as the power method
_FLOOR = 1e-300  # keeps a divisor positive

_Size = TypeVar("_Size", float, Floats)


class Accuracy:
    """Errors of the intercept and the coefficients, of shape (1 + p, k), in a system's scaled units."""

    def __init__(self, system: TriangularSystem) -> None:
        scaled = system.scaled
        p = scaled.p
        self.scaled = scaled
        self._system = system
        self._has_qr = bool(np.count_nonzero(scaled.qr_noise))
        self._centre = scaled.mean.hi[:p]
        self._mean_spread = scaled.intercept / math.sqrt(scaled.factor.moments.weight)
        self._intercept_row = self._centre.dot(system.inverse_factor)

        self.spread = np.empty((1 + p, 1))
        """‖Gⱼ‖, the response to an error in y: the standard error for noise of unit variance."""
        self.spread[0, 0] = math.hypot(norm(self._intercept_row), self._mean_spread)
        self.spread[1:, 0] = system.row_norms

        self._gram_norm = norm(scaled.gram_noise[:p] * system.row_norms)
        self.gram_contraction = EPS * self._gram_norm * self._gram_norm
        """‖GᵀEG‖ ≈ eps·‖g∘G‖² for the error E of XᵀX: the relative error of H in any direction."""

    @cached_property
    def size(self) -> Floats:
        """s: the root mean square of each column's norm and of what QR worked on, which may be longer."""
        return np.asarray(np.hypot(self.scaled.norms, self.scaled.qr_noise) / math.sqrt(2))

    @cached_property
    def _size_norm(self) -> float:
        return norm(self.size[: self.scaled.p] * self._system.row_norms)

    @property
    def contraction(self) -> float:
        """The share of an error that a step of refinement leaves: ‖I - GᵀHG‖, from both kinds of noise."""
        return self.contraction_for(self._gram_norm, self._size_norm)

    @staticmethod
    def contraction_for(gram_norm: _Size, size_norm: _Size) -> _Size:
        """Return the contraction within some columns of G, from their ‖g∘G‖ and ‖s∘G‖."""
        return CONTRACTION_MARGIN * EPS * (gram_norm * gram_norm + size_norm)

    @cached_property
    def _inverse(self) -> Floats:
        """H⁻¹, under a row for the intercept."""
        return np.asarray(
            led_by(self._system.inverse_factor.dot(self._intercept_row), self._system.inverse())
        )

    def _response(self, noise: Floats) -> Floats:
        """Return ‖(H⁻¹)ⱼ∘noise‖, as a column."""
        G = self._system.inverse_factor
        noise = noise[: self.scaled.p]
        if 2 * G.shape[1] >= len(G):
            return norms(self._inverse * noise, 1)[:, None]
        # Wide data has no room for H⁻¹. With noise∘G = QT, that norm is ‖Gⱼ·Tᵀ‖.
        T = triangular(noise[:, None] * G)
        return norms(led_by(self._intercept_row, G) @ T.T, 1)[:, None]

    @cached_property
    def _gain(self) -> Floats:
        """‖(H⁻¹)ⱼ∘s‖, the response to a relative error in the products Xᵀr."""
        return self._response(self.size)

    def _load(self, noise: Floats, coef: Double) -> Floats:
        """Return the noise in y - Xb, for each target."""
        p = self.scaled.p
        return np.hypot(noise[p:], norms(noise[:p, None] * coef.hi[1:], 0))

    def of_factor(self, coef: Double, rss: Floats) -> Floats:
        """Return the errors of the solution from the factor alone."""
        gain = self._response(self.scaled.gram_noise)
        gain[0] += self._mean_spread
        errors = GRAM_MARGIN * EPS * gain * self._load(self.scaled.gram_noise, coef)
        return errors + QR_MARGIN * self.of_pass(coef, rss, 0) if self._has_qr else errors

    @cached_property
    def _gram_two_norm(self) -> float:
        """The Frobenius norm bounds it for free, but is up to √p times as large."""
        p = self.scaled.p
        if p <= _FEW_COLUMNS:
            return self._gram_norm
        return min(two_norm(self.scaled.gram_noise[:p], self._system.inverse_factor), self._gram_norm)

    def above_factor(self, coef: Double, rss: Floats) -> Floats:
        """Return a bound on `of_factor` that needs no H⁻¹, from ‖(H⁻¹)ⱼ∘g‖ = ‖Gⱼ(g∘G)ᵀ‖ ≤ ‖Gⱼ‖·‖g∘G‖₂."""
        noise = GRAM_MARGIN * EPS * (self._gram_two_norm + 1) * self._load(self.scaled.gram_noise, coef)
        if self._has_qr:
            noise += QR_MARGIN * EPS * (self._load(self.size, coef) + self._size_norm * np.sqrt(rss))
        return self.spread * noise

    def of_pass(self, coef: Double, rss: Floats, slices: int) -> Floats:
        """Return the errors that refinement with so many slices leaves."""
        return PASS_ROUNDOFF[slices] * (self.spread * self._load(self.size, coef) + self._gain * np.sqrt(rss))

    def of_rss(self, coef: Double, rss: Floats) -> Floats:
        """Return the relative error of each residual sum of squares from the factor alone."""
        load = self._load(self.scaled.gram_noise, coef)
        errors: Floats = GRAM_MARGIN * EPS * load * load / np.maximum(rss, _FLOOR)
        return errors + self.of_pass_rss(coef, rss, 0) if self._has_qr else errors

    def of_pass_rss(self, coef: Double, rss: Floats, slices: int) -> Floats:
        """Return the same from a residual pass. Errors δr in the residuals change rss by 2·rᵀδr."""
        return PASS_ROUNDOFF[slices] * self._load(self.size, coef) / np.sqrt(np.maximum(rss, _FLOOR))

    def in_residuals(self, errors: Floats, rss: Floats) -> Floats:
        """Return ‖X·δb‖/‖r‖ for some errors δb. A coefficient is off by at most its spread times ‖X·δb‖."""
        lengths = (errors / np.where(self.spread > 0, self.spread, np.inf)).max(axis=0)
        return np.asarray(lengths / np.sqrt(np.where(rss > 0, rss, np.inf)))

    def is_zero(self, coef: Double, rss: Floats) -> Bools:
        """Tell which sums of squares are too small for any pass to tell from zero."""
        return np.sqrt(rss) <= EXACT_FIT * self._load(self.size, coef)

    def is_rounding(self, coef: Double, rss: Floats) -> Bools:
        """Tell which targets are a combination of the columns, by the rule for the rank."""
        scaled = self.scaled
        level = np.abs(scaled.mean.hi[scaled.p :]) * math.sqrt(scaled.factor.moments.weight)
        return np.sqrt(rss) <= rank_noise(level, self._load(self.size, coef))

    def is_unresolved(self, coef: Double, rss: Floats) -> Bools:
        """Tell which residuals are no larger than those that QR and rounded values leave to an exact fit."""
        moments = self.scaled.factor.moments
        levels = np.abs(self.scaled.mean.hi) * math.sqrt(moments.weight)
        levels[: self.scaled.p] *= moments.resolution > 0
        return np.sqrt(rss) <= EPS * (
            2 * self._load(levels, coef) + _EXACT_MARGIN * self._load(self.size, coef)
        )

    def values(self, coef: Double) -> Floats:
        """Return the sizes of the intercept and the coefficients."""
        values: Floats = coef.hi.copy()
        values[0] += self.scaled.mean.hi[self.scaled.p :] - self._centre.dot(coef.hi[1:])
        return np.abs(values)

    def within(self, goal: float, errors: Floats, coef: Double, rss: Floats) -> bool:
        """Tell whether `relative` is at most a goal."""
        return self._clearly_within(goal, errors, coef, rss) or self.relative(errors, coef, rss) <= goal

    def _clearly_within(self, goal: float, errors: Floats, coef: Double, rss: Floats) -> bool:
        """Make the quick test that settles most fits: against less than any yardstick of `relative`."""
        yardstick = self.values(coef)
        yardstick[1:] = np.maximum(yardstick[1:], np.sqrt(rss) / 32)
        return all_true(errors <= goal * yardstick)

    def relative(self, errors: Floats, coef: Double, rss: Floats) -> float:
        """Return the worst relative error.

        A coefficient near zero has no leading digits to get right. So one whose effect on y is under a
        sixteenth of the residual is measured against that level; and one within eight standard errors of
        zero, against all of y. These two numbers define the promise, and are not derived.
        """
        scaled = self.scaled
        values = self.values(coef)
        residual = np.sqrt(rss)
        stderr = self.spread * (residual / math.sqrt(max(scaled.factor.moments.n - scaled.p - 1, 1)))
        significant = values > 8 * np.maximum(stderr, errors)
        # Columns have norms near 1, so a coefficient is its own effect. The intercept moves with all of them.
        effect = np.where(significant, residual / 16, np.minimum(self.size, scaled.norms)[scaled.p :])
        effect[0] *= math.hypot(self._mean_spread, norm(self._centre))
        yardstick = np.maximum(values, effect)
        if not self._is_shrunk():
            yardstick = np.maximum(yardstick, stderr)
        return float((errors / np.maximum(yardstick, _FLOOR)).max())

    def _is_shrunk(self) -> bool:
        """Under a small penalty, dependent columns have a vast spread, but coefficients of ordinary size."""
        return self.scaled.penalty is not None
