"""The lasso and the elastic net, as a solver.

The duality gap certifies the solution, and its error estimate is that of least squares on the columns in use.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._errors import AccuracyWarning, RankWarning, correct_digits, listing, warn
from ..._messages import Keyword, Message
from ..._model.estimate import Estimate
from ..._model.factor import RFactor
from ..._numerics.double import Double, led_by
from ..._types import Bools, Floats
from ..accuracy import GOAL, Accuracy
from ..cautions import warn_of_narrow_types
from ..solution import AssessedSolution
from ..system import TriangularSystem
from .coordinate_descent import Kernel, Penalty
from .descent import FactorDescent
from .problem import GAP_GOAL, LassoProblem, warn_of_gap, warn_of_lost_ridge

_NEAR_KINK = 1e-6  # in scaled units


@dataclass(frozen=True)
class Lasso:
    """Both ``alpha`` and ``l1_ratio`` must be above zero, unless the coefficients are held to be positive."""

    alpha: float
    penalty: Penalty
    start: Floats | None = None
    """Slopes of shape (p, k), in the user's units. They decide the time, and not the solution."""
    kernel: Kernel | None = None
    """With one, coordinate descent improves the start."""

    def __call__(self, factor: RFactor, intercept: bool) -> LassoSolution:
        problem = LassoProblem(factor, intercept, self.penalty)
        start = self.start
        if self.kernel is not None:
            start = FactorDescent(problem.scaled, self.penalty, self.kernel).start_for(self.alpha, start)
        system = None if start is None else problem.confirm(self.alpha, start)
        if system is None:
            problem.solve(self.alpha, start)
        scaled = problem.scaled
        slopes = problem.slopes
        used = np.flatnonzero(slopes.any(axis=1))
        system = system or TriangularSystem.of(scaled, used)
        # A column that only rounding may have left out counts in the error estimate.
        on_edge = problem.on_edge(slopes)
        doubted = np.flatnonzero(slopes.any(axis=1) | on_edge.any(axis=1))
        widest = system if len(doubted) == len(used) else TriangularSystem.of(scaled, doubted)
        return LassoSolution(
            system=system,
            accuracy=_LassoAccuracy(widest),
            coef=scaled.with_level(slopes),
            rss=scaled.rss(slopes),
            problem=problem,
            gaps=problem.gaps(),
            is_near_kink=bool(on_edge.any() or (np.abs(slopes[slopes != 0]) < _NEAR_KINK).any()),
            may_be_tied=bool(len(widest.rank.dependent)),
        )


class _LassoAccuracy(Accuracy):
    """The penalty holds collinear coefficients far below their standard errors, so those are no yardstick."""

    def _is_shrunk(self) -> bool:
        return True

    def values(self, coef: Double) -> Floats:
        """A slope of zero has no digits of its own, so it counts as a sixteenth of y."""
        values = super().values(coef)
        values[1:] = np.where(values[1:] == 0, self.size[self.scaled.p :] / 16, values[1:])
        return values

    def relative(self, errors: Floats, coef: Double, rss: Floats) -> float:
        yardstick = np.maximum(np.abs(coef.hi[1:]), self.size[self.scaled.p :] / 16 + 1e-300)
        return max(super().relative(errors, coef, rss), float((errors[1:] / yardstick).max(initial=0.0)))


@dataclass(frozen=True)
class _Final:
    """The solution without the slopes that are only rounding, and the shortest of its equals."""

    coef: Double
    tied: Bools
    penalty_error: float


@dataclass(frozen=True, kw_only=True)
class LassoSolution(AssessedSolution):
    problem: LassoProblem
    """It holds the active sets, which each `step` brings up to date."""
    gaps: Floats
    is_near_kink: bool
    """Whether a slope is all but zero, or is zero and all but moves."""
    may_be_tied: bool
    """Whether the columns in use, with those on the edge of it, depend on each other."""

    @property
    def least_slices(self) -> int:
        """Near a kink, which columns are in use may hang on the last bits of the gradient."""
        return 2 if self.is_near_kink else 1

    @property
    def converged(self) -> bool:
        return bool(self.gaps.max() <= GAP_GOAL)

    @property
    def can_refine(self) -> bool:
        """Only QR can tell a tie from a near one."""
        return super().can_refine and not (self.may_be_tied and self.factor.method == "gram")

    @property
    def worth_refining(self) -> bool:
        """Refinement corrects a solution. It cannot finish the search for one."""
        return self.converged and super().worth_refining

    def step(self, descent: Double, rss: Floats) -> Floats:
        return self.problem.correction(self.coef.hi[1:], descent, rss)

    def moved_to(self, coef: Double, rss: Floats) -> Self:
        in_use = self.problem.in_use()
        system = self.system.restricted(np.flatnonzero(in_use.any(axis=1)))
        # A step to zero cancels only the leading part of a coefficient.
        coef = coef * led_by(np.ones(len(rss)), in_use)
        return replace(self, system=system, accuracy=_LassoAccuracy(system), coef=coef, rss=rss)

    @cached_property
    def _final(self) -> _Final:
        coef = self.coef
        errors, spurious = self.problem.penalty_errors(coef.hi[1:])
        slopes, tied = self.problem.shortest(np.where(spurious, 0.0, coef.hi[1:]))
        hi = led_by(coef.hi[0], slopes) + 0.0  # Adding zero turns -0.0 into 0.0.
        return _Final(
            coef=Double(hi, coef.lo * (hi == coef.hi)),
            tied=tied,
            penalty_error=self.accuracy.relative(errors, coef, self.rss),
        )

    def warn(self, names: tuple[str, ...]) -> None:
        final = self._final
        warn_of_gap(float(self.gaps.max()))
        if final.penalty_error > GOAL:
            warn(
                Message(
                    f"The coefficients may have only {correct_digits(final.penalty_error)} correct digits: "
                    "some columns so nearly depend on each other that the last digit of the penalty "
                    "matters. Lower ",
                    Keyword("l1_ratio"),
                    ".",
                ),
                AccuracyWarning,
            )
        if self.may_be_tied and self.scaled.penalty is not None:
            warn_of_lost_ridge()
        elif final.tied.any():
            tied = listing([names[j] for j in np.flatnonzero(final.tied)])
            warn(
                Message(
                    f"The lasso has many solutions, since {tied} depend on each other. This is the one of "
                    "minimum norm; an ",
                    Keyword("l1_ratio"),
                    " below 1 makes it unique.",
                ),
                RankWarning,
            )
        self.warn_of_digits()
        warn_of_narrow_types(self.system, names)

    def estimate(self) -> Estimate:
        coef = self._final.coef
        estimate = replace(self, coef=coef)._estimate()
        target_df = self.system.parameter_counts(coef.hi[1:] != 0)
        return estimate.changed(target_df=target_df, duality_gap=self.gaps)
