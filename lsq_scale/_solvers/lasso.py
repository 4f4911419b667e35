"""The lasso and the elastic net: min Σw·r²/(2Σw) + αρ‖s∘b‖₁ + ½α(1 - ρ)‖s∘b‖², with s as in ridge.

Σw·r² is ‖z - Rb‖² for the factor [R z], so an active-set method finds the exact solution without the
data. The duality gap certifies it, and the error estimate is that of least squares on the columns in use.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._errors import AccuracyWarning, ConvergenceWarning, RankWarning, correct_digits, listing, warn
from .._methods.direct import SMALL, AssessedSolution, finish, no_penalty, solve_factor
from .._methods.refine import Solution
from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._numerics.double import Double
from .._numerics.lapack import triangular
from .._numerics.norms import norms
from .._reductions.residual_products import residual_pass
from .._sources.dataset import Dataset
from .._types import EPS, Bools, Floats
from .accuracy import GOAL, RSS_GOAL, Accuracy
from .active_set import ActiveSet, Kinks
from .rank import Rank
from .ridge import penalty_scales
from .system import EquilibratedFactor, TriangularSystem
from .ties import shortest_solution

GAP_GOAL = 1e-12
"""The duality gap that a solution may have, as a share of the objective at b = 0."""

_MAX_READS = 8


@dataclass(frozen=True)
class _Solved(AssessedSolution):
    """An attempt with a better solution than its system's own."""

    better: Solution
    better_rss_error: float

    @property
    def solution(self) -> Solution:
        return self.better

    @property
    def rss_error(self) -> float:
        return self.better_rss_error


class _Accuracy(Accuracy):
    """The penalty holds collinear coefficients far below their standard errors, so those are no yardstick."""

    def relative(self, errors: Floats, coef: Double, rss: Floats) -> float:
        reference = np.maximum(np.abs(coef.hi[1:]), self.size[self.scaled.p :] / 16 + 1e-300)
        return max(super().relative(errors, coef, rss), float((errors[1:] / reference).max(initial=0.0)))


class Lasso:
    """The problem on one factor, in scaled units. Each solution is the start for the next alpha."""

    def __init__(self, factor: RFactor, intercept: bool, l1_ratio: float, standardize: bool) -> None:
        self._scales, self._l1_ratio = penalty_scales(factor, standardize), l1_ratio
        self.scaled, self._standardize = EquilibratedFactor.of(factor, intercept), standardize
        self.slopes = np.zeros((factor.p, factor.R.shape[1] - factor.p))
        self._sets: list[ActiveSet] = []

    def solve(self, alpha: float) -> None:
        factor, p = self.scaled.factor, self.scaled.p
        weight = factor.moments.weight
        if self._l1_ratio < 1 or not self._sets:
            self._factor(_ridge(factor, alpha * (1 - self._l1_ratio), self._standardize))
        # The powers of two are kept apart, since each factor may be out of range without the others.
        (a, b), (c, d), exponent = np.frexp([alpha, weight]), np.frexp(self._scales), self.scaled.exponent
        powers = (d - exponent[:p] + b.sum())[:, None] - exponent[p:]
        self._l1 = np.ldexp(self._l1_ratio * a.prod() * c[:, None], np.minimum(powers, 900))
        for t, active in enumerate(self._sets):
            kinks = Kinks(np.zeros(p), -self._l1[:, t], self._l1[:, t])
            self.slopes[:, t] = active.solve(self.scaled.R[:, p + t], kinks, self.slopes[:, t])

    def _factor(self, ridge: Floats) -> None:
        old, p = self.scaled, self.scaled.p
        self.scaled = scaled = EquilibratedFactor.of(old.factor, old.intercept, ridge) if ridge.any() else old
        self.slopes = np.ldexp(self.slopes, (scaled.exponent - old.exponent)[:p, None])
        self._ridge, A = np.ldexp(ridge, -scaled.exponent[:p]), scaled.R[:, :p].copy()
        self._noise = scaled.factor.moments.rank_noise(scaled.raw, np.linalg.norm(A, axis=0))
        self._sets = [ActiveSet(A, self._ridge, self._noise, np.sign(b)) for b in self.slopes.T]

    def _pull(self, b: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the descent direction of the smooth part, the rounding in it, and twice that part."""
        R, p, size = self.scaled.R, self.scaled.p, self._sets[0].size
        r, shrunk = R[:, p:] - R[:, :p] @ b, self._ridge[:, None] * b
        rss = (r * r).sum(axis=0)
        rounding = 2 * self._noise[:, None] * np.sqrt(rss) + 64 * EPS * size[:, None] * (1 + size @ np.abs(b))
        return R[:, :p].T @ r - self._ridge[:, None] * shrunk, rounding, rss + (shrunk * shrunk).sum(axis=0)

    def gap(self) -> float:
        """Return the worst duality gap. The dual point is the residual, shortened until it is feasible."""
        b, l1 = self.slopes, self._l1
        pull, rounding, squares = self._pull(b)
        wanted = l1 * np.sign(b)
        pull = wanted + np.sign(pull - wanted) * np.maximum(np.abs(pull - wanted) - rounding, 0.0)
        share = np.divide(l1, np.abs(pull), out=np.ones_like(l1), where=np.abs(pull) > l1).min(0, initial=1.0)
        gap = (1 - share) ** 2 * squares / 2 + ((wanted - share * pull) * b).sum(axis=0)
        total = (self.scaled.R[:, self.scaled.p :] ** 2).sum(axis=0) / 2
        return float(np.max(gap / np.maximum(total, 1e-300)))

    def _on_edge(self, b: Floats) -> Floats:
        """Return the sign that a zero coefficient would take, if rounding may be all that keeps it zero."""
        pull, rounding, _ = self._pull(b)
        return np.asarray(np.sign(pull) * ((b == 0) & (np.abs(pull) >= self._l1 - rounding)))

    def shortest(self, b: Floats) -> tuple[Floats, Bools]:
        """Return the solution of minimum norm, and the columns between which others could shift the fit."""
        b, on_edge, tied = b.copy(), self._on_edge(b), np.zeros(len(b), dtype=bool)
        for t in np.flatnonzero(on_edge.any(axis=0) & b.any(axis=0)):
            used = np.flatnonzero(b[:, t] + on_edge[:, t])
            A = triangular(self._sets[t].columns(used))
            slope = self._l1[used, t] * np.sign(b[used, t] + on_edge[used, t])
            b[used, t], moves = shortest_solution(A, self._noise[used], slope, b[used, t])
            tied[used[moves]] = True
        return b, tied

    def penalty_errors(self) -> tuple[Floats, Bools]:
        """Return the errors from rounding the L1 weights, and the slopes that only this keeps from 0."""
        errors, spurious = np.zeros((1 + self.scaled.p, len(self._sets))), np.zeros(self.slopes.shape, bool)
        for t, active in enumerate(self._sets):
            free = active.free
            each = EPS * active.response(np.diag((self._l1[:, t] * active.sign)[free]))
            # The columns share one rounding error, unless each has its own standard deviation.
            errors[1 + free, t] = norms(each, 1) if self._standardize else np.abs(each.sum(axis=1))
            spurious[free, t] = np.abs(self.slopes[free, t]) <= np.minimum(16 * norms(each, 1), 64 * EPS)
        return errors, spurious

    def attempt(self) -> AssessedSolution:
        """Describe the solution as that of a linear problem on the columns in use."""
        used = np.asarray(self.slopes.any(axis=1))
        system, doubted = self._system(used), used | self._on_edge(self.slopes).any(axis=1)
        return AssessedSolution(
            system, _Accuracy(system if (doubted == used).all() else self._system(doubted))
        )

    def _system(self, columns: Bools) -> TriangularSystem:
        scaled, used = self.scaled, np.flatnonzero(columns)
        ridge = np.ldexp(self._ridge, scaled.exponent[: scaled.p])[used]
        part = TriangularSystem.of(
            scaled.factor.columns(used), scaled.intercept, ridge if ridge.any() else None
        )
        root = np.zeros((scaled.p, part.root.shape[1]))
        root[used] = part.root
        independent, empty = used[part.rank.independent], np.zeros((root.shape[1], 0))
        rank = Rank(independent, used[:0], empty, empty, used[:0], part.rank.condition, part.rank.least)
        return TriangularSystem(
            scaled, self._ridge, rank, root, scaled.with_level(self.slopes), scaled.rss(self.slopes)
        )

    def refined(self, data: Dataset, attempt: AssessedSolution, goal: float) -> AssessedSolution:
        """Solve for corrections with the data's own gradient. Columns may still enter and leave."""
        scaled, p, coef, previous = self.scaled, self.scaled.p, attempt.solution.coef, np.inf
        A, remainder, weight = scaled.R[:, :p], scaled.mean.lo[:p], scaled.factor.moments.weight
        for _ in range(_MAX_READS):
            found = residual_pass(data, scaled.exponent, scaled.mean.hi, coef, 2)
            lift = found.products.hi[0] * scaled.intercept / weight
            slope = found.products[1:] - found.products[:1] * remainder[:, None]
            pull = slope - coef[1:] * self._ridge[:, None] * self._ridge[:, None]
            left, right, step = (-pull - self._l1).hi, (-pull + self._l1).hi, np.zeros_like(self.slopes)
            for t, active in enumerate(self._sets):
                kinks = Kinks(-coef.hi[1:, t], left[:, t], right[:, t])
                step[:, t] = active.solve(np.zeros(len(A)), kinks, step[:, t], np.sqrt(found.rss[t]))
            free = np.array([np.r_[1.0, np.abs(active.sign)] for active in self._sets]).T
            coef = (coef + np.vstack([lift - remainder @ step, step])) * free
            moved = np.hypot(norms(A @ step, 0), lift * np.sqrt(weight))
            rss = found.rss - 2 * (slope.hi * step).sum(axis=0) - 2 * weight * lift**2 + moved**2
            self.slopes, rss = coef.hi[1:].copy(), np.maximum(rss, 0.0)
            system = self._system(np.asarray(self.slopes.any(axis=1)))
            accuracy = _Accuracy(system)
            errors = accuracy.spread * np.hypot(moved, norms(self._ridge[:, None] * step, 0))
            error = accuracy.relative(
                errors * min(accuracy.contraction, 1.0) + accuracy.of_pass(coef, rss, 2), coef, rss
            )
            if error <= goal or error > previous / 2:
                break
            previous = error
        return _Solved(system, accuracy, Solution(coef, rss, error), 0.0)


def _ridge(factor: RFactor, alpha: float, standardize: bool) -> Floats:
    """Return the diagonal of Λ for the penalty ½α‖s∘b‖². Past 1e300 a coefficient is zero in any case."""
    with np.errstate(over="ignore"):
        ridge = np.sqrt(factor.moments.weight) * np.sqrt(alpha) * penalty_scales(factor, standardize)
    return np.asarray(np.minimum(ridge, 1e300))


def check_gap(gap: float) -> bool:
    """Tell whether the lasso has converged, and warn if not."""
    if not gap <= GAP_GOAL:
        warn(
            f"The lasso stopped with a relative duality gap of {gap:.1e}, where {GAP_GOAL:.0e} was the goal. "
            "Raise alpha, lower l1_ratio, or leave out columns that nearly depend on others.",
            ConvergenceWarning,
        )
    return gap <= GAP_GOAL


def solve_lasso(
    factor: RFactor,
    intercept: bool,
    names: tuple[str, ...],
    data: Dataset | None,
    alpha: float,
    l1_ratio: float,
    standardize: bool,
) -> tuple[Estimate, bool]:
    """Return the fit, refined if there is need and there is data, and whether it converged."""
    data = data if data is not None and data.source.rereadable else None
    if not (alpha and l1_ratio):
        penalty = partial(_ridge, alpha=alpha, standardize=standardize) if alpha else no_penalty
        if data is None:
            return solve_factor(factor, intercept, names, penalty), True
        return finish(AssessedSolution.of(factor, intercept, penalty), names, data, "auto"), True
    problem = Lasso(factor, intercept, l1_ratio, standardize)
    problem.solve(alpha)
    converged, attempt = check_gap(problem.gap()), problem.attempt()
    small = factor.moments.n * factor.R.shape[1] <= SMALL
    rough = attempt.solution.error > GOAL or attempt.rss_error > RSS_GOAL
    if data is not None and converged and (small or rough):
        attempt = problem.refined(data, attempt, EPS / 16 if small else GOAL / 4)
    coef, (errors, spurious) = attempt.solution.coef, problem.penalty_errors()
    if (error := attempt.accuracy.relative(errors, coef, attempt.solution.rss)) > GOAL:
        warn(
            f"The coefficients may have only {correct_digits(error)} correct digits: some columns "
            "so nearly depend on each other that the last digit of the penalty matters. Lower l1_ratio.",
            AccuracyWarning,
        )
    slopes, tied = problem.shortest(np.where(spurious, 0.0, coef.hi[1:]))
    if tied.any():
        warn(
            f"The lasso has many solutions, since {listing([names[j] for j in np.flatnonzero(tied)])} depend "
            "on each other. This is the one of minimum norm; an l1_ratio below 1 makes it unique.",
            RankWarning,
        )
    hi = np.vstack([coef.hi[0], slopes]) + 0.0
    solution = replace(attempt.solution, coef=Double(hi, coef.lo * (hi == coef.hi)))
    solved = _Solved(attempt.system, attempt.accuracy, solution, attempt.rss_error)
    return finish(solved, names, None, False), converged
