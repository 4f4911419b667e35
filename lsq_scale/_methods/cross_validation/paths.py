"""The solutions for many alphas from one factor, and the search for the alpha that validates best."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from ..._errors import ConvergenceWarning, warn
from ..._numerics.lapack import triangular
from ..._numerics.norms import norms
from ..._solvers.lasso import Lasso, check_gap
from ..._solvers.ridge import penalty_scales
from ..._solvers.system import TriangularSystem
from ..._types import EPS, Floats
from ..direct import AssessedSolution
from .training import Folds, least_squares, mean_score

_GRID = 100
_PER_DECADE = 8  # where a grid of the usual size would have fewer
_MAX_GRID = 400
_EXTENSION = 24
_MAX_EXTENSIONS = 40
_FLAT = 1e-6
"""The relative change of the score, over a few candidates, that is worth no more of them. A much finer one
would follow rounding, which beside dependent columns grows as 1/α."""
_RANGE = 300  # alphas stay between 1e-300 and 1e300


class Path(ABC):
    """A family of fits to one factor, from its attempt at plain least squares."""

    def __init__(self, plain: AssessedSolution, standardize: bool) -> None:
        self.plain, self.scaled, self.standardize = plain, plain.system.scaled, standardize
        self.scales = penalty_scales(self.scaled.factor, standardize)

    def __call__(self, alphas: Floats) -> Floats:
        """Return the slopes, of shape (c, p, k), in the user's units."""
        path = np.repeat(least_squares(self.plain)[None], len(alphas), axis=0)
        if len(self.plain.system.rank.independent) and alphas.any():
            path[alphas > 0] = self._penalised(alphas[alphas > 0])
        return path

    @abstractmethod
    def _penalised(self, alphas: Floats) -> Floats:
        """As a call, for positive alphas and columns that are not all constant."""

    @abstractmethod
    def decades(self) -> tuple[float, float]:
        """Return log₁₀ of the alphas above and below which the fit hardly changes."""


class RidgePath(Path):
    """With XG orthonormal, b = Gv minimises ‖v₀ - v‖² + α‖SGv‖². One SVD of SG solves that for every α."""

    def __init__(self, plain: AssessedSolution, standardize: bool, per_weight: bool = False) -> None:
        super().__init__(plain, standardize)
        self._unit = self.scaled.factor.moments.weight if per_weight else 1.0

    @cached_property
    def _svd(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return U, σ, SGV and Vᵀv₀, for SG = U·diag(σ)·Vᵀ."""
        system, p, scales = self.plain.system, self.scaled.p, self.scales
        if self.standardize and len(system.rank.dependent):
            # G must span the solutions that are shortest in the units of the penalty.
            factor, by = self.scaled.factor, np.r_[1 / scales, np.ones(self.scaled.R.shape[1] - p)]
            moments = replace(factor.moments, mean=factor.moments.mean * by)
            factor = replace(factor, moments=moments, R=factor.R * by)
            system, scales = TriangularSystem.of(factor, self.scaled.intercept), np.ones(p)
        R, exponent, G = system.scaled.R, system.scaled.exponent, system.root
        SG = np.ldexp(scales, -exponent[:p])[:, None] * G
        U, values, V = _graded_svd(SG)
        r = len(system.rank.independent)
        fitted = triangular(R[:, np.r_[system.rank.independent, p : R.shape[1]]])[:r, r:]
        return U, values, SG @ V, np.ldexp(V.T @ fitted, exponent[p:])

    def _penalised(self, alphas: Floats) -> Floats:
        U, values, SGV, fitted = self._svd
        root = np.sqrt(alphas)[:, None] * np.sqrt(self._unit)
        with np.errstate(over="ignore", divide="ignore"):
            kept, shrunk = 1 / (1 + (root * values) ** 2), 1 / (1 / values + root * values * root)
            heavy = root * norms(SGV, 1) > 1
        # Sb = SGV·v = U·σv. The first has more digits where a column is hardly shrunk, else the second.
        first, second = (
            np.tensordot(share[:, :, None] * fitted, M, (1, 1)).mT for share, M in ((kept, SGV), (shrunk, U))
        )
        return np.asarray(np.where(heavy[:, :, None], second, first) / self.scales[:, None])

    def decades(self) -> tuple[float, float]:
        halved = -2 * np.log10(self._svd[1][self._svd[1] > 0]) - np.log10(self._unit)
        return halved.max() + 3, halved.min() - 4


def _graded_svd(A: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, σ and V for a tall matrix whose rows are in any units.

    Jacobi's method keeps the digits of the small singular values. Given the transpose, which it takes only
    if that is square, it keeps those of the small entries of U too.
    """
    live, U = A.any(axis=1), np.zeros_like(A)
    square = live.sum() <= A.shape[1]
    # joba=2 allows for scaled rows and columns; jobr=0 and jobp=0 leave even the tiniest values as they are.
    values, left, right, work, _, info = scipy.linalg.lapack.dgejsv(
        A[live].T if square else A[live], joba=2, jobr=0, jobp=0
    )
    if info:
        raise np.linalg.LinAlgError("The SVD for the ridge path did not converge.")
    U[live], V = (right, left) if square else (left, right)
    return U, values * (work[0] / work[1]), V


class LassoPath(Path):
    def __init__(self, plain: AssessedSolution, standardize: bool, l1_ratio: float) -> None:
        super().__init__(plain, standardize)
        self._l1_ratio = l1_ratio
        self._problem = Lasso(self.scaled.factor, self.scaled.intercept, l1_ratio, standardize)

    def _penalised(self, alphas: Floats) -> Floats:
        problem, gaps = self._problem, []
        path = np.empty((len(alphas), *problem.slopes.shape))
        for i in np.argsort(-alphas):
            problem.solve(alphas[i])
            gaps.append(problem.gap())
            slopes = problem.slopes
            if len(self.plain.system.rank.dependent):
                slopes = problem.shortest(slopes)[0]
            path[i] = problem.scaled.in_user_units(slopes)
        check_gap(float(np.max(gaps)))
        return path

    def decades(self) -> tuple[float, float]:
        scaled, system, p = self.scaled, self.plain.system, self.scaled.p
        moments, total = scaled.factor.moments, norms(scaled.R[:, p:], 0)
        # For column j and target t, log₁₀ of the alpha that makes the scaled penalty 1.
        unit = (scaled.exponent[:p, None] + scaled.exponent[p:]) * np.log10(2.0)
        unit -= np.log10(self.scales)[:, None] + np.log10(moments.weight) + np.log10(self._l1_ratio)
        # At the top every coefficient is zero. At the bottom none moves the fit by a 30th of the noise.
        spare = moments.n - len(system.rank.independent) - scaled.intercept
        # With no rows to spare the noise is unknown, and the grid goes on until the fit all but interpolates.
        noise = np.sqrt(system.rss / spare) if spare > 0 else total / np.sqrt(moments.n) / 100
        pull, reach = np.abs(scaled.R[:, :p].T @ scaled.R[:, p:]), norms(system.root, 1)[:, None]
        live = (pull > 0) & (reach > 0)
        if not live.any():
            return 0.0, -3.0
        with np.errstate(divide="ignore", invalid="ignore"):
            top = (unit + np.log10(pull))[live].max() + 1e-12
            bottom = (unit + np.log10(np.maximum(noise, np.sqrt(EPS) * total) / 30 / reach))[live].min()
        if self._l1_ratio < 1:
            bottom = min(bottom, RidgePath(self.plain, self.standardize, per_weight=True).decades()[1] + 2)
        return top, min(bottom, top - 3)


def search(
    folds: Folds, family: Callable[[AssessedSolution], Path], given: Floats | None
) -> tuple[Floats, Floats, Floats, int]:
    """Return the alphas, their path on all rows, their errors on each fold, and the index of the best."""
    whole, trained = family(folds.whole), [family(attempt) for attempt in folds.training]

    def errors_of(alphas: Floats) -> Floats:
        return np.column_stack([folds.errors(fold, path(alphas)) for fold, path in enumerate(trained)])

    alphas, errors = _automatic(whole, trained, errors_of) if given is None else (given, errors_of(given))
    path, best = whole(alphas), int(np.lexsort([-alphas, mean_score(errors)])[0])
    if given is not None and given.min() < given.max():
        low, high = alphas[best] == given.min() > 0, alphas[best] == given.max() and path[best].any()
        if low or high:
            warn(
                f"The best alpha, {alphas[best]:g}, is the {'smallest' if low else 'largest'} in alphas, so "
                "a better one may lie beyond. Extend alphas, or leave it out for an automatic grid.",
                ConvergenceWarning,
            )
    return alphas, path, errors, best


def _automatic(
    whole: Path, trained: list[Path], errors_of: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Lay out a falling grid, and extend it while the score still improves towards an end."""
    top, bottom = whole.decades() if len(whole.plain.system.rank.independent) else (0.0, -3.0)
    # The model without columns is a candidate only once it is that of every training set.
    top = max([top, *(path.decades()[0] for path in trained if len(path.plain.system.rank.independent))])
    top = float(np.clip(top, 3 - _RANGE, _RANGE))
    bottom = float(np.clip(bottom, -_RANGE, top - 3))
    grid = np.linspace(top, bottom, int(np.clip(_PER_DECADE * (top - bottom), _GRID, _MAX_GRID)))
    errors, steps = errors_of(10.0**grid), (grid[0] - grid[1]) * np.arange(1, _EXTENSION + 1)
    for _ in range(_MAX_EXTENSIONS):
        score = mean_score(errors)
        if score[-1] == score.min() < score[-_PER_DECADE] * (1 - _FLAT):
            more, at = grid[-1] - steps, len(grid)
        elif score[0] == score.min() < score[_PER_DECADE] * (1 - _FLAT):
            more, at = grid[0] + steps[::-1], 0
        else:
            break
        if not len(more := more[np.abs(more) <= _RANGE]):
            break
        grid, errors = np.insert(grid, at, more), np.insert(errors, at, errors_of(10.0**more), axis=0)
    return 10.0**grid, errors
