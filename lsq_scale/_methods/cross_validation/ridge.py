"""Cross-validation of ridge regression: the shape and the folds choose how the alphas are scored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._model.estimate import Estimate
from ..._model.factor import RFactor
from ..._solvers.accuracy import QR_MARGIN, RSS_GOAL
from ..._solvers.ols import least_squares
from ..._solvers.paths import ANY_DECADES, RidgePath
from ..._solvers.ridge import Ridge
from ..._sources.dataset import Dataset
from ..._types import EPS, Floats, Ints
from ..direct import complete, first_solution
from ..dummies import factor_with_sets
from ..iterative.descent import MAX_DIRECT
from ..shape import is_wide, ridge_of_factor, ridge_of_kernel, solve_ridge
from ..wide.kernel import Kernel
from .few_alphas import FewAlphas
from .folds import Plan, max_folds, rows_of_folds
from .held_out import HeldOut, refined_path, warn_of_small_errors
from .leave_one_out import LeaveOneOut
from .search import Search, choose, decades_of_all
from .sparse import SparseFolds, is_worth_iterating
from .training import Folds, pooled, warn_if_rough
from .whitening import can_whiten
from .wide import KernelPath, kernel_path


@dataclass(frozen=True)
class RidgeValidation:
    decades: Callable[[], tuple[float, float]]
    """As `Path.decades`."""
    path: Callable[[Floats], Floats]
    """From alphas to the slopes on all rows, of shape (c, p, k)."""
    errors: Callable[[Floats], Floats]
    """From alphas to the root mean squared errors, of shape (c, folds, k)."""
    refit: Callable[[float | Floats], Estimate]
    residuals: Callable[[Floats], tuple[Ints, Floats]] | None = None
    """Where each row is left out in turn: as `LeaveOneOut.residuals`."""
    spreads: Callable[[], Floats] | None = None
    """Where there are folds: the standard deviation of each target in each, of shape (folds, k). NaN for a
    fold of one row."""
    refined: Callable[[Floats, Floats], Floats] = lambda _, slopes: slopes
    """From alphas and their `path` to one that has its digits."""
    warn: Callable[[], None] = lambda: None
    """Warns if the errors so far have lost digits."""

    @staticmethod
    def of(
        data: Dataset, plan: Plan | None, method: str, standardize: bool, alphas: Floats | None = None
    ) -> RidgeValidation:
        """Without a plan, each row is left out in turn. If ``alphas`` are given, no others may be scored."""
        if plan is not None and alphas is not None and is_worth_iterating(data, plan, method, alphas):
            folds = SparseFolds.of(data, plan, standardize)
            if folds is not None:
                return RidgeValidation(
                    decades=lambda: (np.log10(alphas.max()), np.log10(alphas.min())),
                    path=folds.path,
                    errors=partial(_sparse_errors, folds, plan),
                    refit=folds.refit,
                    spreads=folds.spreads,
                )
        # The kernel holds one scale for each column, and every training set is all but one fold.
        if (plan is None or not (plan.forward or standardize)) and is_wide(data, method):
            path = kernel_path(Kernel.of(data, standardize, offsets=True), alphas, data.threads)
            if path is not None:
                return _of_kernel(data, plan, path, standardize)
        if plan is not None:
            return of_folds(data, Folds.of(data, plan, method), method, standardize)
        data.require_rereadable('folds="loo"')
        few = None if alphas is None else FewAlphas.of(data, method, standardize, alphas)
        if few is not None:
            return _of_few(few, method, standardize)
        plain = first_solution(data, method, least_squares, may_refine=False, reduce=factor_with_sets)
        if plain.factor.moments.n < 2:
            raise ValueError("Leaving one row out needs at least two observations.")
        ridge = RidgePath(plain, standardize)
        scores = LeaveOneOut(data, ridge)
        return RidgeValidation(
            decades=partial(decades_of_all, ridge, []),
            path=ridge,
            errors=scores.errors,
            refit=partial(_refit, data, method, ridge),
            residuals=scores.residuals,
            refined=partial(refined_path, ridge, data),
            warn=scores.warn,
        )

    def search(self, given: Floats | None, per_target: bool = False) -> Search:
        def outcome(alphas: Floats) -> tuple[Floats, Floats]:
            errors = self.errors(alphas)
            return self.path(alphas), errors if per_target else pooled(errors)[..., None]

        found = choose(self.decades, outcome, given)
        self.warn()
        return replace(found, path=self.refined(found.alphas, found.path))


def of_folds(data: Dataset, folds: Folds, method: str, standardize: bool) -> RidgeValidation:
    whole = RidgePath(folds.whole, standardize)
    trained = [RidgePath(solution, standardize) for solution in folds.training]
    held_out = HeldOut(folds)

    def errors(alphas: Floats) -> Floats:
        found = [held_out.errors_of(f, path, alphas, path(alphas)) for f, path in enumerate(trained)]
        return np.stack(found, axis=1)

    def warn() -> None:
        for each in (whole, *trained):
            each.warn()
        held_out.warn()
        warn_if_rough([plain for plain in folds.training if not can_whiten(plain)], RSS_GOAL)

    return RidgeValidation(
        decades=partial(decades_of_all, whole, trained),
        path=whole,
        errors=errors,
        refit=partial(_refit, data, method, whole),
        spreads=lambda: np.array([_spread(held) for held in folds.held_out]),
        refined=partial(refined_path, whole, folds.data),
        warn=warn,
    )


def _sparse_errors(folds: SparseFolds, plan: Plan, alphas: Floats) -> Floats:
    """An iteration leaves an error right to about eps of y. If that is not enough, factors take over."""
    data = folds.data
    errors = folds.errors(alphas)
    rounding = QR_MARGIN * EPS * np.nan_to_num(folds.spreads())
    if (rounding <= RSS_GOAL * errors).all():
        return errors
    if len(data.schema.names) > MAX_DIRECT or len(folds.training) >= max_folds(data):
        relative = np.max(rounding / np.maximum(errors, rounding + 1e-300))
        warn_of_small_errors(relative, "Leave out the smallest alphas.")
        return errors
    direct = of_folds(data, Folds.of(data, plan, "auto"), "auto", folds.standardize)
    errors = direct.errors(alphas)
    direct.warn()
    return errors


def _spread(factor: RFactor) -> Floats:
    spread = factor.centred_norms[factor.p :] / np.sqrt(factor.moments.weight)
    return np.where(factor.moments.n > 1, spread, np.nan)


def _refit(data: Dataset, method: str, path: RidgePath, alpha: float | Floats) -> Estimate:
    factor = path.plain.factor
    if is_wide(data, method):
        return solve_ridge(data, method, alpha, path.standardize)
    if factor.known_nullity:
        # Along one-hot sets only the penalty holds a solution, and a small one may ask too much of XᵀX.
        least = Ridge(float(np.min(alpha)), path.standardize)(factor, data.intercept)
        if not least.worth_refining:
            return solve_ridge(data, method, alpha, path.standardize)
        if np.ndim(alpha) == 0:
            return complete(least, data, "auto")
    return ridge_of_factor(factor, data.intercept, data.schema.names, alpha, path.standardize, data)


def _of_few(few: FewAlphas, method: str, standardize: bool) -> RidgeValidation:
    def refit(alpha: float | Floats) -> Estimate:
        if np.ndim(alpha):
            return solve_ridge(few.data, method, alpha, standardize)
        return complete(few.solution(float(alpha)), few.data, "auto")

    return RidgeValidation(
        decades=lambda: ANY_DECADES, path=few.path, errors=few.errors, refit=refit, residuals=few.residuals
    )


def _of_kernel(data: Dataset, plan: Plan | None, path: KernelPath, standardize: bool) -> RidgeValidation:
    def refit(alpha: float | Floats) -> Estimate:
        estimate = ridge_of_kernel(data, path.kernel, alpha) if np.any(alpha) else None
        return estimate or solve_ridge(data, "auto", alpha, standardize)

    if plan is None:
        return RidgeValidation(
            decades=path.decades, path=path, errors=path.errors, refit=refit, residuals=path.residuals
        )
    folds = rows_of_folds(data, plan, path.kernel.rows.blocks)
    return RidgeValidation(
        decades=path.decades,
        path=path,
        errors=partial(path.fold_errors, folds, data.threads),
        refit=refit,
        spreads=partial(path.fold_spreads, folds),
    )
