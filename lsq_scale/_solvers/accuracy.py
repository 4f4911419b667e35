"""How wrong a solution may be: first-order estimates from the noise that its factor carries."""

import numpy as np

from .._numerics.double import Double, led_by
from .._numerics.norms import norms
from .._types import EPS, Floats
from .system import TriangularSystem

GOAL = 1e-11
"""The relative error that a result may have without a word."""

RSS_GOAL = 1e-9
"""The same for the residual sum of squares. A Gram matrix misses it once 1 - R² is below about 1e-6."""

UNIT = (EPS, 2.0**-74, 2.0**-100)
"""The relative error of a residual pass with 0, 1 and 2 slices."""


class Accuracy:
    """Errors of the intercept and the coefficients, of shape (1 + p, k), in a system's scaled units."""

    def __init__(self, system: TriangularSystem) -> None:
        self.scaled = scaled = system.scaled
        self.penalised = system.penalty is not None
        p, G = scaled.p, system.root
        self.centre = scaled.mean.hi[:p]
        self.size = np.hypot(norms(scaled.R, 0), scaled.qr_noise) / np.sqrt(2)
        self.mean_root = scaled.factor.moments.weight**-0.5 * scaled.intercept
        rows = led_by(-self.centre @ G, G)
        inverse = rows @ G.T
        self.spread = norms(rows, 1)[:, None]
        """The response to an error in y: the standard error for noise of unit variance."""
        self.spread[0] = np.hypot(self.spread[0], self.mean_root)
        self.gram_gain = norms(inverse * scaled.gram_noise[:p], 1)[:, None]
        self.gain = norms(inverse * self.size[:p], 1)[:, None]
        """The response to a relative error in the products Xᵀr."""
        lengths = self.spread[1:, 0]
        self.gram_contraction = EPS * float(norms(scaled.gram_noise[:p] * lengths, 0) ** 2)
        self.contraction = 4 * (self.gram_contraction + EPS * float(norms(self.size[:p] * lengths, 0)))
        """The share of an error that one step of refinement leaves."""

    def _load(self, noise: Floats, coef: Double) -> Floats:
        """Return the noise in y - Xb."""
        p = self.scaled.p
        return np.asarray(np.hypot(noise[p:], norms(noise[:p, None] * coef.hi[1:], 0)))

    def of_factor(self, coef: Double, rss: Floats) -> Floats:
        """Return the errors of the solution from the factor alone."""
        scaled = self.scaled
        load = self._load(scaled.gram_noise, coef)
        gram = self.gram_gain * load
        gram[0] += self.mean_root * load
        qr = self.of_pass(coef, rss, 0) if scaled.qr_noise.any() else 0.0
        # Against exact answers, these factors cover the rounding of long sums, even of repeated rows.
        return np.asarray(4 * EPS * gram + 2 * qr)

    def of_pass(self, coef: Double, rss: Floats, slices: int) -> Floats:
        """Return the errors that refinement with so many slices leaves: eps·(κ + κ²‖r‖/‖Xb‖) for none."""
        return np.asarray(
            UNIT[slices] * (self.spread * self._load(self.size, coef) + self.gain * np.sqrt(rss))
        )

    def of_rss(self, coef: Double, rss: Floats) -> float:
        """Return the relative error of the residual sum of squares from the factor alone."""
        error = EPS * self._load(self.scaled.gram_noise, coef) ** 2
        qr = self.of_plain_rss(coef, rss) if self.scaled.qr_noise.any() else 0.0
        return float(np.max(error / np.maximum(rss, 1e-300))) + qr

    def of_plain_rss(self, coef: Double, rss: Floats) -> float:
        """Return its relative error from residuals in float64, whose roundings mostly cancel in the sum.

        Where y is a combination of the columns, by the rule for the rank, rss is rounding and has no digits.
        """
        scaled, load, residual = self.scaled, self._load(self.size, coef), np.sqrt(rss)
        level = np.abs(scaled.mean.hi[scaled.p :]) * np.sqrt(scaled.factor.moments.weight)
        real = residual > EPS * (4 * level + 512 * load)
        return float(np.max(EPS / 32 * load[real] / residual[real], initial=0.0))

    def values(self, coef: Double) -> Floats:
        """Return the sizes of the intercept and the coefficients."""
        values = np.abs(coef.hi)
        values[0] = np.abs(coef.hi[0] + self.scaled.mean.hi[self.scaled.p :] - self.centre @ coef.hi[1:])
        return np.asarray(values)

    def relative(self, errors: Floats, coef: Double, rss: Floats) -> float:
        """Return the worst relative error.

        A coefficient near zero has no leading digits to get right. So one whose effect on y is well below
        the residual is measured against that; and one that cannot be told from zero, against all of y.
        """
        scaled, values, residual = self.scaled, self.values(coef), np.sqrt(rss)
        per_effect = led_by(np.hypot(self.mean_root, norms(self.centre, 0)), np.ones(scaled.p))[:, None]
        stderr = self.spread * residual / np.sqrt(max(scaled.factor.moments.n - scaled.p - 1, 1))
        effect = np.where(values > 8 * np.maximum(stderr, errors), residual / 16, self.size[scaled.p :])
        # Under a small penalty, dependent columns have a vast spread, but coefficients of ordinary size.
        reference = np.maximum(values if self.penalised else np.maximum(values, stderr), per_effect * effect)
        return float((errors / np.maximum(reference, 1e-300)).max())
