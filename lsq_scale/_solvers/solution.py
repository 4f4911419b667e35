"""The contract between a solver and the methods that read the data.

A `Solver` takes a factor and returns an `AssessedSolution`. To make one, it finds its slopes in the units of
an `EquilibratedFactor`, and names the linear problem that they solve: a `TriangularSystem`, perhaps with a
penalty, perhaps on some of the columns. The error estimate, the choice between XᵀX and QR, refinement and the
warnings then follow. A solver with constraints or further results overrides `step`, `moved_to`, `warn` or
`estimate`, as the lasso does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol, Self

import numpy as np

from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._model.linear import LinearModel
from .._numerics.double import Double, led_by, two_sum
from .._numerics.norms import norms
from .._types import Floats
from .accuracy import GOAL, RSS_GOAL, Accuracy
from .cautions import Refinement, warn_of_digits, warn_of_narrow_types, warn_of_rank
from .constant import constant_combination, misses_constant
from .equilibrated import EquilibratedFactor
from .inverse_factor import GradedInverse
from .system import TriangularSystem

GRAM_CONDITION = 2_000.0
"""Up to this κ, a Gram matrix is kept and refined, in one further read. Past it, QR is about as cheap."""

_MAX_GRAM_CONTRACTION = 1e-6
"""Past this a Gram matrix is refused even when asked for. Refinement would converge up to a contraction of 1,
so this is a choice: each step gains 5 digits, and the error of the estimate itself does not matter."""


class Solver(Protocol):
    def __call__(self, factor: RFactor, intercept: bool, /) -> AssessedSolution:
        """Solve. A solver may be given a second factor of the same data, if the first proves too rough."""


@dataclass(frozen=True)
class Correction:
    """A step of refinement."""

    solution: AssessedSolution
    """Where it leads."""
    step: Floats
    """Of shape (1 + p, k)."""
    length: Floats
    """√(‖X·step‖² + ‖Λ·step‖²), for each target."""
    fall: Floats
    """By how much it lowers rss."""


@dataclass(frozen=True)
class AssessedSolution:
    """A solution in scaled units, and what it is worth."""

    system: TriangularSystem
    accuracy: Accuracy
    coef: Double
    """As in `LinearModel`."""
    rss: Floats
    refined_errors: Floats | None = None
    """The errors that refinement has left. Without it they follow from the factor."""
    refinement_declined: bool = False
    """Whether the user has turned down a refinement that the data would allow."""
    corrected_inverse: Double | Floats | None = None
    """G, bordered for the constant term, if the data have corrected it."""
    known_rss_errors: Floats | None = None
    """Where `rss` comes from another factor."""

    @classmethod
    def of(cls, system: TriangularSystem, slopes: Floats | None = None) -> Self:
        """Assess slopes of shape (p, k), by default the system's own."""
        scaled = system.scaled
        slopes = system.slopes if slopes is None else slopes
        return cls(
            system=system, accuracy=Accuracy(system), coef=scaled.with_level(slopes), rss=scaled.rss(slopes)
        )

    @property
    def scaled(self) -> EquilibratedFactor:
        return self.system.scaled

    @property
    def linear(self) -> LinearModel:
        """The coefficients in the user's units."""
        return self.scaled.linear_model(self.coef)

    @property
    def factor(self) -> RFactor:
        return self.system.scaled.factor

    def slopes(self) -> Floats:
        """Return the slopes in the user's units, of shape (p, k)."""
        return self.scaled.in_user_units(self.coef.hi[1:])

    # Accuracy

    def errors(self) -> Floats:
        if self.refined_errors is None:
            return self.accuracy.of_factor(self.coef, self.rss) + self.share_errors
        return self.refined_errors

    @property
    def share_errors(self) -> Floats | float:
        """The errors along the directions in which columns cancel, which change no residual."""
        return 0.0

    @cached_property
    def has_digits(self) -> bool:
        """Whether the coefficients keep the promise."""
        accuracy = self.accuracy
        if self.refined_errors is None:
            bound = accuracy.above_factor(self.coef, self.rss) + self.share_errors
            if accuracy.within(GOAL, bound, self.coef, self.rss):
                return True
        return accuracy.within(GOAL, self.errors(), self.coef, self.rss)

    @cached_property
    def rss_errors(self) -> Floats:
        """The relative error of each rss. With as many parameters as rows, it is known to be zero."""
        scaled = self.scaled
        spare_rows = scaled.factor.moments.n - len(self.system.rank.independent) - scaled.intercept
        if self.refined_errors is not None or (spare_rows <= 0 and self._interpolates):
            return np.zeros(len(self.rss))
        if self.known_rss_errors is not None:
            return self.known_rss_errors
        return self.accuracy.of_rss(self.coef, self.rss)

    @property
    def _interpolates(self) -> bool:
        return bool(self.accuracy.is_rounding(self.coef, self.rss).all())

    @property
    def condition_number(self) -> float:
        """For a message on lost digits."""
        return self.system.rank.condition.value

    @property
    def inverse_factor_error(self) -> float:
        """The relative error that the inverse factor leaves in the standard errors, if there are any."""
        return 0.0

    @property
    def is_accurate(self) -> bool:
        """Whether every result keeps the promise as it stands."""
        return self.has_digits and max(self.rss_errors.max(), 2 * self.inverse_factor_error) <= RSS_GOAL

    @property
    def can_refine(self) -> bool:
        """Whether the factor can decide the rank, and make refinement converge."""
        scaled = self.scaled
        if self.accuracy.gram_contraction > _MAX_GRAM_CONTRACTION:
            return False
        rank = self.system.rank
        doubted = rank.constant if len(rank.dependent) == self.factor.known_nullity else rank.unidentified()
        return not len(doubted) or not scaled.rounded_by_gram()[doubted].any()

    @property
    def worth_refining(self) -> bool:
        """Whether to go on with this factor, and not take another. One from QR always is."""
        if not self.can_refine:
            return False
        return self.accuracy.gram_contraction <= GOAL or self.system.rank.condition.at_most(GRAM_CONDITION)

    @property
    def needs_no_pass(self) -> bool:
        """Whether every result has its digits without another read."""
        return self.worth_refining and self.is_accurate

    # Refining

    def corrected(self, products: Double, rss: Floats) -> Correction:
        """Take a step from the data's own [1, X - mean.hi]ᵀWr and Σw·r², for the residuals r of `coef`."""
        scaled = self.scaled
        weight = scaled.factor.moments.weight
        remainder = scaled.mean.lo[: scaled.p]
        # About the exact means, the constant term is apart from the slopes.
        total = products.hi[0] * scaled.intercept
        level = total / weight
        centred = two_sum(products.hi[1:], products.lo[1:] - remainder[:, None] * total)
        descent = centred
        if scaled.penalty is not None:
            descent = centred - self.coef[1:] * scaled.penalty[:, None] * scaled.penalty[:, None]
        step = self.step(descent, rss)

        # ‖r - A·step‖² = ‖r‖² - 2·stepᵀAᵀr + ‖A·step‖²
        length = np.hypot(scaled.fitted_norms(step), total / math.sqrt(weight))
        fall = 2 * (np.vecdot(centred.hi.T, step.T) + total * level) - length * length
        if scaled.penalty is not None:
            length = np.hypot(length, norms(scaled.penalty[:, None] * step, 0))
        step = led_by(level - remainder.dot(step), step)
        solution = self.moved_to(self.coef + step, np.maximum(rss - fall, 0.0))
        return Correction(solution=solution, step=step, length=length, fall=fall)

    @property
    def least_slices(self) -> int:
        """The precision of the residual products that `step` needs."""
        return 0

    def step(self, descent: Double, rss: Floats) -> Floats:
        """Return the change of the slopes, given XᵀWr - Λ²b. By default this is Newton's step."""
        return self.system.solve(descent.hi)

    def moved_to(self, coef: Double, rss: Floats) -> Self:
        """Return the solution after a `step`. One that can change the linear problem assesses that anew."""
        return replace(self, coef=coef, rss=rss)

    def prepared(self, read: Callable[[Double], Double], fully: bool) -> Self:
        """Mend what no residual of y would show. ``read`` multiplies by AᵀWA, at the cost of a pass."""
        return self

    def finished(self) -> Self:
        """Apply what `prepared` has found, after the last step."""
        return self

    def rough_inverse(self) -> GradedInverse | None:
        """Return the inverse factor, if the results need it corrected."""
        return None

    def with_inverse(self, corrected: Double | Floats) -> Self:
        """Take the correction of `rough_inverse`."""
        return replace(self, corrected_inverse=corrected)

    # Finishing

    def warn(self, names: tuple[str, ...]) -> None:
        """Warn of whatever cannot be promised."""
        self.warn_of_digits()
        warn_of_rank(self.system.rank, names, self.scaled.intercept, self.factor.given_norms is not None)
        warn_of_narrow_types(self.system, names)

    def warn_of_digits(self) -> None:
        errors = {}
        if not self.has_digits:
            errors["the coefficients"] = self.accuracy.relative(self.errors(), self.coef, self.rss)
        rss_error = float(self.rss_errors.max())
        if rss_error > RSS_GOAL and self.factor.method == "tsqr":
            # After QR, a residual within the last digits of y shows an exact fit, whose rss is near zero.
            rss_error = self.rss_errors[~self.accuracy.is_unresolved(self.coef, self.rss)].max(initial=0.0)
        if rss_error > RSS_GOAL:
            errors["rss"] = rss_error
        stderr_error = self.inverse_factor_error and self.inverse_factor_error + rss_error / 2
        if stderr_error > RSS_GOAL:
            errors["the standard errors"] = stderr_error
        if errors:
            unrefined: Refinement = "declined" if self.refinement_declined else "impossible"
            refinement = unrefined if self.refined_errors is None else "done"
            warn_of_digits(errors, self.condition_number, refinement)

    def estimate(self) -> Estimate:
        """Convert to the user's units. By default there are no standard errors."""
        return self._estimate()

    @cached_property
    def _constant(self) -> Floats | None:
        """The slopes that give a constant, in a model without an intercept."""
        scaled = self.scaled
        # Under a penalty the system of the plain columns would take p³ operations of its own.
        if scaled.intercept or (scaled.penalty is not None and misses_constant(scaled)):
            return None
        return constant_combination(self._plain_system())

    def residual_errors(self) -> Floats:
        """Return ‖A·δb‖/‖r‖ for each target."""
        errors = self.refined_errors
        if errors is None:
            errors = self.accuracy.above_factor(self.coef, self.rss)
        return self.accuracy.in_residuals(errors, self.rss)

    def _plain_system(self) -> TriangularSystem:
        """Return the system of all the columns, without a penalty."""
        return TriangularSystem.of(EquilibratedFactor.of(self.factor, self.scaled.intercept))

    def _rank_and_condition(self) -> tuple[int | Callable[[], int | None], Callable[[], float | None]]:
        """Those of X without a penalty, which are found when they are first asked for."""
        find = cache(self.scaled.rank_finder())

        def rank() -> int | None:
            found = find()
            return None if found is None else len(found.independent)

        def condition() -> float | None:
            found = find()
            return None if found is None else found.condition.value

        return rank, condition

    def _estimate(self) -> Estimate:
        scaled = self.scaled
        rank, condition = self._rank_and_condition()
        targets = scaled.exponent[scaled.p :]
        return Estimate(
            linear=self.linear,
            moments=scaled.factor.moments,
            intercept=scaled.intercept,
            method=scaled.factor.method,
            residual_norm=np.ldexp(np.sqrt(self.rss), targets),
            total_norm=np.ldexp(scaled.norms[scaled.p :], targets),
            model_df=self.system.effective_columns() + scaled.intercept,
            rank=rank,
            condition=condition,
            centred_norm=None if self._constant is None else self.factor.centred_norms[scaled.p :],
        )
