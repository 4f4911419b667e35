"""The lasso and the elastic net for many alphas, from one factor."""

import numpy as np

from ..._types import EPS, Floats
from ..paths import ANY_DECADES, Path, Residuals, RidgePath
from ..ridge import Ridge
from ..solution import AssessedSolution
from .coordinate_descent import Kernel, Penalty
from .descent import FactorDescent
from .problem import LassoProblem, warn_of_gap, warn_of_lost_ridge

_GROUP = 16  # alphas that descend together, from the solution for the last one before them


class LassoPath(Path):
    """Each alpha starts from the solution for a larger one.

    With a kernel, coordinate descent comes first. The active-set method finishes what that has not proved.
    """

    def __init__(self, plain: AssessedSolution, penalty: Penalty, kernel: Kernel | None = None) -> None:
        super().__init__(plain, penalty.standardize)
        self._penalty = penalty
        self._l1_ratio = penalty.l1_ratio
        self._kernel = kernel
        self._gap = 0.0
        self._has_lost_ridge = False

    def __call__(self, alphas: Floats) -> Floats:
        if self._penalty.positive and self.varies:  # An alpha of 0 is not plain least squares then.
            return self._penalised(alphas)
        return super().__call__(alphas)

    def steps(self, alphas: Floats, path: Floats, residuals: Residuals) -> Floats:
        if self._penalty.positive and self.varies:
            return self._penalised_steps(alphas, path, residuals)
        return super().steps(alphas, path, residuals)

    def _penalised_steps(self, alphas: Floats, path: Floats, residuals: Residuals) -> Floats:
        problem = LassoProblem(self.plain.factor, self.scaled.intercept, self._penalty)
        products, rss = residuals.in_units_of(self.scaled)
        has_dependent = len(self.plain.system.rank.dependent) > 0
        steps = np.empty_like(path)
        for c, alpha in enumerate(alphas.tolist()):
            problem.start_at(alpha, path[c])
            scaled = problem.scaled
            # The L2 part changes the units from one alpha to the next.
            descent = products[c].ldexp((self.scaled.exponent - scaled.exponent)[: scaled.p, None])
            if scaled.penalty is not None:
                descent -= scaled.penalty[:, None] ** 2 * problem.slopes
            step = problem.correction(problem.slopes, descent, rss[c])
            moved = problem.slopes + step
            # The step may have led to another of the solutions. Going back and forth would never settle.
            may_be_traded = has_dependent and not np.array_equal(problem.in_use(), problem.slopes != 0)
            # Under an L2 part, the shares of dependent columns also change the fit.
            if self.ties_matter or may_be_traded or (has_dependent and self._l1_ratio < 1):
                shortest = problem.shortest(moved)[0]
                step += shortest - moved
                if np.array_equal(np.sign(shortest), np.sign(problem.slopes)):
                    step = problem.step_within_signs(descent)
            steps[c] = scaled.in_user_units(step)
        return steps

    def dropped_share(self, alphas: Floats) -> float:
        """Only the L2 part λ²b² holds the shares of dependent columns, against an error of eps·(‖r‖ + λ)."""
        alphas = alphas[alphas > 0]
        if not (self.ties_matter and self._l1_ratio < 1 and len(alphas)):
            return 0.0
        scaled = self.scaled
        tied = self.plain.system.rank.tied()
        ridge = Ridge(alphas.min() * (1 - self._l1_ratio), self.standardize, per_weight=True)
        with np.errstate(all="ignore"):
            least = np.ldexp(ridge.penalty(scaled.factor), -scaled.exponent[: scaled.p])[tied].min()
            return float(np.fmin(EPS * (np.sqrt(self.plain.rss.max()) + least) / least**2, 1.0))

    def warn(self) -> None:
        warn_of_gap(self._gap)
        if self._has_lost_ridge:
            warn_of_lost_ridge()

    def _penalised(self, alphas: Floats) -> Floats:
        problem = LassoProblem(self.plain.factor, self.scaled.intercept, self._penalty)
        path = np.empty((len(alphas), *problem.slopes.shape))
        descent = None
        # The pure lasso has no curvature to prove a solution by, beside dependent columns.
        if self._kernel is not None and (self._l1_ratio < 1 or not len(self.plain.system.rank.dependent)):
            descent = FactorDescent(self.scaled, self._penalty, self._kernel, self.plain.system)
        falling = np.argsort(-alphas)
        last = np.zeros_like(problem.slopes)
        for group in np.split(falling, range(_GROUP, len(alphas), _GROUP)):
            proved = np.zeros(len(group), dtype=bool)
            if descent is not None:
                path[group], proved = descent.along(alphas[group], last)
            left = group[~proved]
            restart = descent is not None
            while len(left):
                i = left[0]
                path[i] = self._finished(problem, alphas[i], path[i] if restart else None)
                following = self._along_segment(problem, alphas[i], alphas[left[1:]])
                path[left[1 : 1 + len(following)]] = following
                left = left[1 + len(following) :]
                # The elastic net is factored anew for each alpha. The lasso updates its factorisation.
                restart &= self._l1_ratio < 1
            if self._l1_ratio == 1 and not proved[-1]:
                descent = None  # It is no faster at smaller alphas.
            last = path[group[-1]]
        return path

    def _finished(self, problem: LassoProblem, alpha: float, start: Floats | None) -> Floats:
        problem.solve(alpha, start)
        self._gap = float(np.maximum(self._gap, problem.gap()))
        slopes = problem.slopes
        if self.ties_matter:
            self._has_lost_ridge = self._has_lost_ridge or problem.has_lost_ridge()
            slopes = problem.shortest(slopes)[0]
        return problem.scaled.in_user_units(slopes)

    def _along_segment(self, problem: LassoProblem, alpha: float, smaller: Floats) -> Floats:
        """Return the slopes for any next alphas that need no search."""
        if self._l1_ratio < 1 or not alpha or not len(smaller) or len(self.plain.system.rank.dependent):
            return np.empty((0, *problem.slopes.shape))
        return problem.scaled.in_user_units(problem.along_segment(alpha, smaller))

    def decades(self) -> tuple[float, float]:
        """At the top every coefficient is zero. At the bottom none moves the fit by a 30th of the noise."""
        if not self._l1_ratio:
            return self._ridge_decades()
        scaled = self.scaled
        p = scaled.p
        gradient = scaled.X.T @ scaled.y
        gradient = np.maximum(gradient, 0.0) if self._penalty.positive else np.abs(gradient)
        spread = self.plain.system.row_norms[:, None]
        live = (gradient > 0) & (spread > 0)
        if not live.any():
            return ANY_DECADES
        # For column j and target t, log₁₀ of the alpha that makes the scaled penalty 1.
        unit = (scaled.exponent[:p, None] + scaled.exponent[p:]) * np.log10(2.0)
        unit -= (
            np.log10(self.scales)[:, None] + np.log10(scaled.factor.moments.weight) + np.log10(self._l1_ratio)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            top = (unit + np.log10(gradient))[live].max() + 1e-12
            bottom = (unit + np.log10(self._noise() / 30 / spread))[live].min()
        if self._l1_ratio < 1:
            bottom = min(bottom, self._ridge_decades()[1] + 2)
        return top, min(bottom, top - 3)

    def _ridge_decades(self) -> tuple[float, float]:
        return RidgePath(self.plain, self.standardize, per_weight=True).decades()

    def _noise(self) -> Floats:
        """Return the standard deviation of each target's noise."""
        scaled = self.scaled
        n = scaled.factor.moments.n
        total = scaled.norms[scaled.p :]
        spare = n - len(self.plain.system.rank.independent) - scaled.intercept
        # With no rows to spare the noise is unknown, and the grid goes on until the fit all but interpolates.
        noise = np.sqrt(self.plain.rss / spare) if spare > 0 else total / np.sqrt(n) / 100
        return np.asarray(np.maximum(noise, np.sqrt(EPS) * total))
