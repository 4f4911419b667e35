"""Ordinary least squares: the one solver whose estimate has standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._numerics.double import Double, high_part, led_by, low_part, times_powers_of_two
from .._numerics.tolerances import FACTOR_ROUNDING
from .._types import Bools, Floats
from .accuracy import RSS_GOAL
from .equilibrated import EquilibratedFactor
from .exact_dependence import is_rough, with_exact_dependence
from .inverse_factor import INVERSE_FACTOR_GOAL, GradedInverse, bordered
from .relations import relations_of
from .solution import AssessedSolution
from .system import TriangularSystem


def least_squares(factor: RFactor, intercept: bool) -> AssessedSolution:
    """Minimise Σw·r², with the solution of minimum norm if there are many."""
    return Unpenalised.of(TriangularSystem.of(EquilibratedFactor.of(factor, intercept)))


@dataclass(frozen=True)
class Unpenalised(AssessedSolution):
    corrected_inverse: Double | Floats | None = None
    """G, bordered for the constant term, if the data have corrected it."""

    @property
    def inverse_factor_error(self) -> float:
        return self.accuracy.contraction / 2 if self.corrected_inverse is None else INVERSE_FACTOR_GOAL

    def prepared(self, read: Callable[[Double], Double]) -> Self:
        if not is_rough(self.system):
            return self
        return self.of(with_exact_dependence(self.system, self.accuracy.contraction, read))

    def rough_inverse(self) -> GradedInverse | None:
        return (
            GradedInverse.of(self.system, self.accuracy) if 2 * self.inverse_factor_error > RSS_GOAL else None
        )

    def with_inverse(self, corrected: Double | Floats) -> Self:
        return replace(self, corrected_inverse=corrected)

    def estimate(self) -> Estimate:
        scaled = self.scaled
        G = self.corrected_inverse
        if G is None:
            G = bordered(scaled, self.system.inverse_factor)
        down = -led_by(0, scaled.exponent[: scaled.p])[:, None]
        low = low_part(G)
        return self._estimate().changed(
            inverse_factor=times_powers_of_two(high_part(G), down),
            inverse_factor_low=None if low is None else times_powers_of_two(low, down),
            inverse_factor_error=self.inverse_factor_error,
            residual_error=float(self.residual_errors().max()),
            identified=self._identified(),
            relations=relations_of(self.system),
            constant=self._constant,
        )

    def _rank_and_condition(self) -> tuple[int, Callable[[], float]]:
        condition = self.system.rank.condition
        return len(self.system.rank.independent), lambda: condition.value

    def _plain_system(self) -> TriangularSystem:
        return self.system

    def _identified(self) -> Bools:
        """Tell whether the data determine the intercept, and each coefficient."""
        rank = self.system.rank
        identified = np.ones(1 + self.scaled.p, dtype=bool)
        if len(rank.independent) < self.scaled.p:
            identified[1 + rank.unidentified()] = False
            # The intercept moves along a null direction unless the dependence also holds for the means.
            mean = self.scaled.mean.hi
            drift = mean[rank.dependent] - mean[rank.independent] @ rank.combination
            slack = np.abs(mean[rank.independent]) @ (rank.uncertainty * (rank.combination != 0))
            slack += FACTOR_ROUNDING * (np.abs(mean[rank.dependent]) + self.factor.moments.weight**-0.5)
            identified[0] = (np.abs(drift) <= slack).all()
        return identified
