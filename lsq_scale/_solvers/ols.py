"""Ordinary least squares: the one solver whose estimate has standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._numerics.double import Double
from .._numerics.norms import norms
from .._numerics.tolerances import FACTOR_ROUNDING
from .._types import Bools, Floats
from .accuracy import GOAL, RSS_GOAL
from .equilibrated import EquilibratedFactor
from .exact_dependence import is_rough, off_shortest, share_errors, with_exact_dependence
from .inverse_factor import INVERSE_FACTOR_GOAL, GradedInverse, bordered, in_user_units
from .relations import relations_of
from .solution import AssessedSolution
from .system import TriangularSystem

_FEW_DEPENDENT = 256  # up to which a read for their combinations costs no more than a small fit


def least_squares(factor: RFactor, intercept: bool) -> AssessedSolution:
    """Minimise Σw·r², with the solution of minimum norm if there are many."""
    solution = Unpenalised.of(TriangularSystem.of(EquilibratedFactor.of(factor, intercept)))
    if factor.residuals is None:
        return solution
    fine = least_squares(factor.of_residuals(), intercept)
    units = (fine.scaled.exponent - solution.scaled.exponent)[factor.p :]
    rss = np.ldexp(fine.rss, 2 * units)
    # The slopes that were taken out may have been poor ones, among dependent columns.
    is_finer = fine.rss_errors * np.sqrt(rss) <= solution.rss_errors * np.sqrt(solution.rss)
    is_finer |= solution.rss == 0
    is_finer &= len(fine.system.rank.independent) == len(solution.system.rank.independent)
    return replace(
        solution,
        rss=np.where(is_finer, rss, solution.rss),
        known_rss_errors=np.where(is_finer, fine.rss_errors, solution.rss_errors),
    )


@dataclass(frozen=True)
class Unpenalised(AssessedSolution):
    combination_low: Floats | None = None
    """The low part of `Rank.combination`, if the data have corrected that."""

    @property
    def inverse_factor_error(self) -> float:
        return self.accuracy.contraction / 2 if self.corrected_inverse is None else INVERSE_FACTOR_GOAL

    @property
    def _shortest(self) -> slice:
        """The targets whose solutions are those of minimum norm."""
        return slice(None)

    @cached_property
    def share_errors(self) -> Floats | float:
        if not self.system.rank.combination.any():
            return 0.0
        errors = np.zeros(self.coef.hi.shape)
        errors[1:, self._shortest] = share_errors(self.system, self.coef.hi[1:, self._shortest])
        errors[0] = norms(self.scaled.mean.hi[: self.scaled.p, None] * errors[1:], 0)
        return errors

    def prepared(self, read: Callable[[Double], Double], fully: bool) -> Self:
        if not self.system.rank.combination.any():
            return self
        fully = fully and len(self.system.rank.dependent) <= _FEW_DEPENDENT
        has_shares = self.accuracy.within(GOAL / 4, np.asarray(self.share_errors), self.coef, self.rss)
        if has_shares and not (fully or is_rough(self.system)):
            return self
        system, low = with_exact_dependence(self._plain_system(), self.accuracy.contraction, read)
        return replace(self._solved_with(system), combination_low=low)

    def _solved_with(self, plain: TriangularSystem) -> Self:
        return self.of(plain)

    def finished(self) -> Self:
        if self.combination_low is None:
            return self
        step = np.zeros(self.coef.hi.shape)
        step[1:, self._shortest] = off_shortest(
            self.system, self.combination_low, self.coef[1:, self._shortest]
        )
        step[0] = -self.scaled.mean.lo[: self.scaled.p] @ step[1:]
        return replace(self, coef=self.coef - step)

    def rough_inverse(self) -> GradedInverse | None:
        return (
            GradedInverse.of(self.system, self.accuracy) if 2 * self.inverse_factor_error > RSS_GOAL else None
        )

    def estimate(self) -> Estimate:
        scaled = self.scaled
        G = self.corrected_inverse
        if G is None:
            G = bordered(scaled, self.system.inverse_factor)
        return self._estimate().changed(
            **in_user_units(scaled, G),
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
