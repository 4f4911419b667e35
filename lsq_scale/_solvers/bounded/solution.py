"""Least squares, with any penalty, for coefficients within bounds and under equalities.

The solution is that of a linear problem on the coefficients that no bound holds, so it has the error estimate
and the refinement of that problem.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._errors import ConvergenceWarning, RankWarning, listing, warn
from ..._model.estimate import Estimate
from ..._model.factor import RFactor
from ..._model.region import Region
from ..._numerics.double import Double, led_by
from ..._numerics.lapack import invert, triangular
from ..._numerics.norms import norms
from ..._types import EPS, Bools, Floats, Ints
from ..accuracy import GOAL, RSS_GOAL, Accuracy
from ..cautions import warn_of_narrow_types
from ..equilibrated import EquilibratedFactor
from ..inverse_factor import INVERSE_FACTOR_GOAL, GradedInverse, bordered, in_user_units
from ..rank import find_rank
from ..ridge import Ridge
from ..solution import AssessedSolution
from ..system import TriangularSystem
from .equalities import Tableau, out_of_reach
from .problem import BoundedProblem, with_constants_rescaled

_NO_PENALTY = Ridge(0.0)

_CLEARLY_INSIDE = 64.0  # times the estimate of a coefficient's error, so that no refinement takes it out

_ROUNDING = 64 * EPS
"""In scaled units: the largest distance from a bound that may be taken for rounding."""

_REFINED_ROUNDING = 2.0**-70

_HOPELESS = 0.2  # the contraction from which the inverse factor is too far off to be corrected


@dataclass(frozen=True)
class Bounded:
    region: Callable[[], Region]
    """Called with the factor at hand, since the pass that makes it may also find the columns."""
    ridge: Ridge = _NO_PENALTY
    l1: Callable[[EquilibratedFactor], Floats] | None = None
    """Gives the weight of each |bⱼ| in scaled units, of shape (p, k)."""

    def __call__(self, factor: RFactor, intercept: bool) -> AssessedSolution:
        plain = self.ridge(factor, intercept)
        if not plain.can_refine:  # The caller refuses this factor.
            return plain
        region = self.region()
        scaled = with_constants_rescaled(plain.scaled, region.matrix)
        problem = BoundedProblem(scaled, region, None if self.l1 is None else self.l1(scaled))
        guess = plain.coef.hi[1:]
        margin = _CLEARLY_INSIDE * plain.accuracy.above_factor(plain.coef, plain.rss)[1:]
        if self.l1 is None and not len(region.values) and problem.contains(guess, margin):
            return plain
        regular = len(plain.system.rank.independent) == scaled.p
        slopes = problem.solve(guess if regular and self.l1 is None else None)
        system, accuracy = _assessed(problem)
        return BoundedSolution(
            system=system,
            accuracy=accuracy,
            coef=scaled.with_level(slopes),
            rss=scaled.rss(slopes),
            problem=problem,
            columns=problem.columns(),
        )


def warn_of_ties(names: Sequence[str], shortest: bool) -> None:
    which = "the one of minimum norm" if shortest else "one of them"
    warn(
        f"There are many solutions within the bounds, since {listing(names)} depend on each other. This is "
        f"{which}.",
        RankWarning,
    )


class _BoundedAccuracy(Accuracy):
    """Bounds hold collinear coefficients far below their standard errors, so those are no yardstick."""

    def _is_shrunk(self) -> bool:
        return True

    def values(self, coef: Double) -> Floats:
        """Where y does not vary, a value near zero is measured against what the region forces on the fit."""
        scaled = self.scaled
        forced = norms(scaled.norms[: scaled.p, None] * coef.hi[1:], 0) * (scaled.norms[scaled.p :] == 0)
        return np.asarray(np.maximum(super().values(coef), forced / 16))


def _assessed(problem: BoundedProblem) -> tuple[TriangularSystem, Accuracy]:
    """Return the system of the free columns. One that only rounding may hold counts in the errors too."""
    free, movable = (np.array(each, dtype=np.int64) for each in problem.columns())
    system = _system(problem, free)
    return system, _BoundedAccuracy(system if len(movable) == len(free) else _system(problem, movable))


def _system(problem: BoundedProblem, columns: Ints) -> TriangularSystem:
    """Return the linear problem on some columns. Under equalities, G spans the steps that keep them."""
    scaled = problem.scaled
    count = len(problem.C)
    if not count:
        return TriangularSystem.of(scaled, columns)
    S = problem.S[:, columns]
    rank = find_rank(triangular(S), norms(S, 0), problem.noise[columns]).renumbered(columns)
    used = rank.independent
    # The columns of Z span the steps that keep the equalities, and SZ·U⁻¹ is orthonormal.
    tableau = Tableau(problem.C, used)
    others = np.setdiff1d(used, tableau.basis)
    Z = np.zeros((scaled.p, len(others)))
    Z[others, np.arange(len(others))] = 1.0
    Z[tableau.basis] = -tableau.T[:, others]
    G = Z @ invert(triangular(problem.S[count:] @ Z)) if len(others) else Z
    return TriangularSystem(
        scaled=scaled, rank=rank, inverse_factor=G, row_norms=norms(G, 1), slopes=np.zeros((scaled.p, 0))
    )


@dataclass(frozen=True, kw_only=True)
class _Final:
    """The solution without distances from a bound that are only rounding, and the shortest of its equals."""

    coef: Double
    tied: Bools
    shortest: bool


@dataclass(frozen=True, kw_only=True)
class BoundedSolution(AssessedSolution):
    problem: BoundedProblem
    """It holds the positions, which each `step` brings up to date."""
    columns: tuple[list[int], list[int]]
    """`BoundedProblem.columns`, as of the system and the accuracy."""

    least_slices = 2  # Which coefficients are held may hang on the last bits of the gradient.

    @property
    def converged(self) -> bool:
        return all(position.converged for position in self.problem.positions)

    @property
    def _may_have_stderr(self) -> bool:
        """Whether this is least squares under the equalities alone, with a unique solution."""
        scaled = self.scaled
        unpenalised = scaled.penalty is None and self.problem.l1 is None
        free = all(len(position.free) == scaled.p for position in self.problem.positions)
        return unpenalised and free and not self.problem.at_bound(self.coef.hi[1:]).any()

    @property
    def inverse_factor_error(self) -> float:
        if not self._may_have_stderr:
            return 0.0
        return self.accuracy.contraction / 2 if self.corrected_inverse is None else INVERSE_FACTOR_GOAL

    def rough_inverse(self) -> GradedInverse | None:
        if not RSS_GOAL < 2 * self.inverse_factor_error < _HOPELESS:
            return None
        return GradedInverse.ungraded(
            self.problem.within_equalities(self.system.inverse_factor), self.accuracy
        )

    def errors(self) -> Floats:
        """Add the effect of rounding the L1 weights, which no refinement takes away."""
        l1 = self.problem.l1
        if l1 is None:
            return super().errors()
        response = self.system.solve(EPS * l1 * np.sign(self.coef.hi[1:]))
        return np.asarray(super().errors() + led_by(np.zeros(len(self.rss)), np.abs(response)))

    def step(self, descent: Double, rss: Floats) -> Floats:
        return self.problem.correction(self.coef[1:], descent, rss)

    def moved_to(self, coef: Double, rss: Floats) -> Self:
        held_at = np.array([position.held_at for position in self.problem.positions]).T
        held_at = led_by(np.full(len(rss), np.nan), held_at)
        free = np.isnan(held_at)
        coef = Double(np.where(free, coef.hi, held_at), coef.lo * free)
        columns = self.problem.columns()
        if columns == self.columns:
            return replace(self, coef=coef, rss=rss)
        system, accuracy = _assessed(self.problem)
        return replace(self, system=system, accuracy=accuracy, coef=coef, rss=rss, columns=columns)

    @cached_property
    def _final(self) -> _Final:
        problem = self.problem
        hi = self.coef.hi.copy()
        errors = self.errors()[1:]
        # The estimate knows nothing of the rounding that equalities and ties pass from one to another.
        passed = _ROUNDING if self.refined_errors is None else _REFINED_ROUNDING
        roundings = np.maximum(np.minimum(4 * errors, _ROUNDING).T, passed * problem.C.any(axis=0))
        tied = np.zeros(self.scaled.p, dtype=bool)
        reached = True
        for t, rounding in enumerate(roundings):
            b = problem.snapped(t, hi[1:, t], rounding)
            if not problem.miss(t, b, passed) <= GOAL:
                raise out_of_reach()
            shortest = problem.shortest(t, b)
            if shortest.tied.any():
                shorter = problem.snapped(t, shortest.slopes, np.where(shortest.tied, _ROUNDING, 0.0))
                usable = shortest.reached and problem.miss(t, shorter, 0.0) <= GOAL / 16
                b = shorter if usable else b
                tied |= shortest.tied
                reached &= usable
            hi[1:, t] = b
        hi += 0.0  # turns -0.0 into 0.0
        return _Final(coef=Double(hi, self.coef.lo * (hi == self.coef.hi)), tied=tied, shortest=reached)

    def warn(self, names: tuple[str, ...]) -> None:
        if not self.converged:
            warn(
                "The search for the coefficients that the bounds hold did not end. Leave out columns that "
                "nearly depend on others.",
                ConvergenceWarning,
            )
        final = self._final
        if final.tied.any():
            warn_of_ties([names[j] for j in np.flatnonzero(final.tied)], final.shortest)
        idle = np.flatnonzero(norms(self.problem.S, 0) <= self.problem.noise)
        if len(idle) and self.problem.l1 is None:
            warn(
                f"These columns are {'constant' if self.scaled.intercept else 'all zero'}, and get the value "
                f"nearest to 0 that their bounds allow: {listing([names[j] for j in idle])}.",
                RankWarning,
            )
        self.warn_of_digits()
        warn_of_narrow_types(self.system, names)

    def estimate(self) -> Estimate:
        problem = self.problem
        coef = self._final.coef
        estimate = replace(self, coef=coef)._estimate()
        # A bound far below the scale of its coefficient may have been rounded on the way to scaled units.
        given = estimate.linear.coef
        slopes = np.clip(given.hi[1:], problem.region.low[:, None], problem.region.high[:, None])
        at_bound = problem.at_bound(coef.hi[1:])
        estimate = estimate.changed(
            linear=replace(estimate.linear, coef=Double(led_by(given.hi[0], slopes), given.lo)),
            model_df=self._parameter_count(self.system),
            at_bound=at_bound if at_bound.any() else None,
            n_constraints=len(problem.C) or None,
        )
        if self._may_have_stderr and not at_bound.any():
            return self._with_inverse_factor(estimate)
        systems = (_system(problem, position.free) for position in problem.positions)
        counts = [estimate.model_df] if len(self.rss) == 1 else list(map(self._parameter_count, systems))
        return estimate.changed(target_df=np.array(counts, dtype=np.float64))

    def _parameter_count(self, system: TriangularSystem) -> float:
        return max(system.effective_columns() - len(self.problem.C), 0.0) + self.scaled.intercept

    def _with_inverse_factor(self, estimate: Estimate) -> Estimate:
        """Add what the standard errors need. A coefficient that the equalities fix has none."""
        scaled = self.scaled
        fixed = self.problem.tableau.determined(np.arange(scaled.p))
        G = self.corrected_inverse
        if G is None:
            G = bordered(scaled, self.system.inverse_factor)
        return estimate.changed(
            **in_user_units(scaled, G * led_by(1.0, ~fixed)[:, None]),
            inverse_factor_error=self.inverse_factor_error,
            residual_error=float(self.residual_errors().max()),
            identified=led_by(True, ~fixed),
            constant=self._constant,
        )
