"""How wrong two-stage least squares may be. The notation and the margins are those of `accuracy`.

Write C for all the columns, and GGᵀ = H⁻¹ for the regressors' fitted values. G splits into F + V, where CF is
the part of CG that the instruments explain, and CV is the rest. The normal equations are FᵀCᵀr = 0. An error
E of CᵀC enters them through the residuals r = Cc, and through the first stage:

    δb = G·(FᵀEc + VᵀEγ),      GᵀδH·G = FᵀEF + FᵀEV + VᵀEF

Here γ holds the coefficients of r on the instruments, which are zero unless those are more than enough. For
any two vectors, aᵀEc is about eps·‖g∘a‖·‖g∘c‖ after a Gram pass, and u·(‖Ca‖·‖s∘c‖ + ‖s∘a‖·‖Cc‖) otherwise.
Weak instruments make V long.
"""

from functools import cached_property

import numpy as np

from .._numerics.double import Double, led_by
from .._numerics.norms import norm, norms
from .._types import EPS, Floats
from .accuracy import CONTRACTION_MARGIN, GRAM_MARGIN, PASS_ROUNDOFF, Accuracy
from .system import TriangularSystem


class TwoStageAccuracy(Accuracy):
    """For the k targets of the second stage, and then the endogenous columns as targets of the first."""

    def __init__(self, system: TriangularSystem, first: Accuracy, fitted: Floats, gamma: Floats) -> None:
        """``fitted`` is F, and ``gamma`` has a column for each of the k targets."""
        super().__init__(system)
        scaled = system.scaled
        count = scaled.y.shape[1]
        self.first = first
        self._is_second = np.arange(count) < gamma.shape[1]
        self._gamma = np.pad(gamma, ((0, 0), (0, count - gamma.shape[1])))
        self._fitted = fitted
        self._rest = system.inverse_factor - fitted
        self._rows = led_by(self._intercept_row, system.inverse_factor)
        self.spread = self._either(self.spread, first.spread)
        self.weakness = norm((scaled.X @ self._rest).ravel())
        """‖CV‖: by how much a change of the coefficients moves the residuals more than the fitted values."""
        self.fitted_length = self._length(self.size, fitted)
        """‖s∘F‖, by which a product with F magnifies the rounding of the columns."""
        of_fitted = self._length(scaled.gram_noise, fitted)
        self._of_gram = EPS * of_fitted * (of_fitted + 2 * self._length(scaled.gram_noise, self._rest))
        self.gram_contraction = max(self._of_gram, first.gram_contraction)

    def _either(self, second: Floats, first: Floats) -> Floats:
        return np.where(self._is_second, second, first)

    def _length(self, noise: Floats, matrix: Floats) -> float:
        return norm((noise[: self.scaled.p, None] * matrix).ravel())

    @property
    def contraction(self) -> float:
        of_columns = self.fitted_length * (1 + self.weakness) + self._length(self.size, self._rest)
        return max(CONTRACTION_MARGIN * (self._of_gram + EPS * of_columns), self.first.contraction)

    def _through(self, matrix: Floats) -> Floats:
        """Return ‖matrix·Gⱼᵀ‖ for the intercept and each coefficient, as a column."""
        return norms(self._rows @ matrix.T, 1)[:, None]

    def _response(self, noise: Floats) -> Floats:
        return self._through(noise[: self.scaled.p, None] * self._fitted)

    @cached_property
    def _first_stage_of_gram(self) -> Floats:
        noise = self.scaled.gram_noise[: self.scaled.p, None]
        return self._through(noise * self._rest) * norms(noise * self._gamma, 0)

    @cached_property
    def _first_stage_of_pass(self) -> Floats:
        X = self.scaled.X
        size = self.size[: self.scaled.p, None]
        by_length = self._through(X @ self._rest) * norms(size * self._gamma, 0)
        return by_length + self._through(size * self._rest) * norms(X @ self._gamma, 0)

    def of_factor(self, coef: Double, rss: Floats) -> Floats:
        second = super().of_factor(coef, rss) + GRAM_MARGIN * EPS * self._first_stage_of_gram
        return self._either(second, self.first.of_factor(coef, rss))

    def above_factor(self, coef: Double, rss: Floats) -> Floats:
        return self.of_factor(coef, rss)

    def of_pass(self, coef: Double, rss: Floats, slices: int) -> Floats:
        second = super().of_pass(coef, rss, slices) + PASS_ROUNDOFF[slices] * self._first_stage_of_pass
        return self._either(second, self.first.of_pass(coef, rss, slices))

    def of_rss(self, coef: Double, rss: Floats) -> Floats:
        """The residuals are not orthogonal to the regressors, so the coefficients' error adds to this."""
        moved = self.in_residuals(self.of_factor(coef, rss), rss)
        return np.asarray(super().of_rss(coef, rss) + 2 * self._is_second * self.weakness * moved)
