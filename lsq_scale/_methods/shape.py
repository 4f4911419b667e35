"""The shape of the data chooses the algorithm of least squares and of ridge regression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from .._backends import Block, backend_of
from .._messages import Keyword, Message
from .._model.estimate import Estimate, joined_targets
from .._model.factor import MAX_SIDE, RFactor
from .._model.region import Region
from .._solvers.ols import least_squares
from .._solvers.ridge import Ridge
from .._solvers.solution import Solver
from .._sources.dataset import Dataset
from .._sources.origins import moved_exact
from .._types import Floats, Ints
from .choice import check_method
from .direct import SMALL, check_refine, complete, first_solution, solve_data, solve_factor
from .dummies import factor_with_sets
from .penalised_gram import penalised_solution, suits_one_factor

# The methods for other shapes are imported where they are chosen, which spares a tall fit their loading.
if TYPE_CHECKING:
    from .wide.kernel import Kernel

_NARROW = 128  # columns, up to which their factor takes no longer than the kernel does
_WORTH_COUNTING = 1024  # columns, past which a factor takes much longer than a count of the rows


def is_wide(data: Dataset, method: str) -> bool:
    """Tell whether the kernel of the rows is to be tried before the factor of the columns."""
    check_method(method)
    source = data.source
    p = len(data.schema.names)
    if method != "auto" or p <= _NARROW or source.levels_pending or not source.rereadable:
        return False
    n = data.count_rows() if source.n_rows is None and p > _WORTH_COUNTING else source.n_rows
    if n is None or n >= p + data.intercept or n > MAX_SIDE:
        return False
    # Rows that stand for more than there are columns have standard errors, which only a factor gives.
    return (
        not data.frequency
        or p > MAX_SIDE
        or data.reduce(_weight_of, add, "Counting rows") < p + data.intercept
    )


def _iterates(data: Dataset, method: str, stderr: bool) -> bool:
    if not data.source.is_sparse:
        return False
    from .iterative.sparse import is_large_and_sparse

    return is_large_and_sparse(data, method, stderr)


def _weight_of(block: Block) -> float:
    backend = backend_of(block)
    return float(backend.xp.sum(backend.as_float64(block.w)))


def solve_ols(data: Dataset, method: str, refinement: bool | str, stderr: bool = True) -> Estimate:
    """Fit least squares, for classical standard errors at most. Without ``stderr``, speed comes first."""
    check_refine(data, refinement)
    # An iteration stops at 11 digits.
    if _iterates(data, method, stderr) and (refinement == "auto" or not refinement):
        estimate = _iterated(data, 0.0, standardize=False)
        if estimate is not None:
            return estimate
    if is_wide(data, method):
        from .wide.fit import solve_kernel, warn_of_interpolation
        from .wide.kernel import Kernel

        kernel = Kernel.of(data, standardize=False)
        fully = bool(refinement) and (refinement != "auto" or _is_small(kernel))
        estimate = solve_kernel(kernel, 0.0, np.arange(len(data.schema.targets)), bool(refinement), fully)
        if estimate is not None:
            warn_of_interpolation(estimate)
            return estimate
    first = first_solution(data, method, least_squares, may_refine=bool(refinement), reduce=factor_with_sets)
    return complete(first, data, refinement)


def solve_ridge(
    data: Dataset,
    method: str,
    alpha: float | Floats,
    standardize: bool,
    region: Callable[[], Region] | None = None,
) -> Estimate:
    """Fit ridge regression with one alpha, or with one for each target."""
    if region is None and not np.any(alpha):
        return solve_ols(data, method, "auto")
    if region is None and _iterates(data, method, stderr=False):
        estimate = _iterated(data, alpha, standardize)
        if estimate is not None:
            return estimate
    if region is None and is_wide(data, method):
        from .wide.kernel import Kernel

        estimate = ridge_of_kernel(data, Kernel.of(data, standardize), alpha)
        if estimate is not None:
            return estimate
    if region is not None and np.ndim(alpha) == 0:
        estimate = _positive_on_wide(data, method, float(alpha), standardize, region)
        if estimate is not None:
            return estimate
    if region is None and np.ndim(alpha) == 0 and suits_one_factor(data, method):
        return complete(penalised_solution(data, Ridge(float(alpha), standardize)), data, "auto")
    # The least penalty asks the most of the factor.
    first = first_solution(data, method, _solver(float(np.min(alpha)), standardize, region))
    if np.ndim(alpha) == 0:
        return complete(first, data, "auto")
    return ridge_of_factor(first.factor, data.intercept, data.schema.names, alpha, standardize, data, region)


def solve_ols_within(
    data: Dataset, method: str, refinement: bool | str, region: Callable[[], Region]
) -> Estimate:
    """Fit least squares within bounds and under equalities."""
    estimate = _positive_on_wide(data, method, 0.0, False, region) if refinement == "auto" else None
    return estimate or solve_data(data, method, refinement, _solver(0.0, False, region))


def _positive_on_wide(
    data: Dataset, method: str, alpha: float, standardize: bool, region: Callable[[], Region]
) -> Estimate | None:
    if not (is_wide(data, method) and data.absorbed is None and region().is_nonnegative):
        return None
    from .wide.positive import solve_positive

    return solve_positive(data, alpha, standardize)


def _iterated(data: Dataset, alpha: float | Floats, standardize: bool) -> Estimate | None:
    """None where a direct method must take over, and can."""
    from .iterative.sparse import MAX_TARGETS, SparseProblem

    k = len(data.schema.targets)

    def solve(value: float, targets: Ints) -> Estimate | None:
        part = data if len(targets) == k else _of(data, targets)
        return SparseProblem(part, standardize and bool(value)).solve(value)

    return _by_alpha(alpha if k <= MAX_TARGETS else np.full(k, alpha), k, solve, MAX_TARGETS)


def ridge_of_kernel(data: Dataset, kernel: Kernel, alpha: float | Floats) -> Estimate | None:
    """None where the columns must be factored, and can be."""
    from .wide.fit import solve_kernel

    rows = kernel.rows
    estimate = _by_alpha(
        alpha,
        rows.y.hi.shape[1],
        lambda value, targets: solve_kernel(kernel, value, targets, True, _is_small(kernel)),
    )
    if estimate is None and rows.p > MAX_SIDE:
        raise ValueError(
            Message(
                f"Ridge on more than {MAX_SIDE:,} columns works on the products of the rows, and here these "
                "cannot give 11 digits: the columns' units differ by a factor of about 1e12 or more, values "
                "lie outside 1e-100 to 1e100, or rows repeat beside an alpha of next to nothing. Rescale the "
                "columns, pass ",
                Keyword("standardize", True),
                ", or raise ",
                Keyword("alpha"),
                ".",
            )
        )
    if estimate is None or estimate.has_constant:
        return estimate
    from .wide.constant import centred_if_constant

    return centred_if_constant(estimate, data, kernel)


def ridge_of_factor(
    factor: RFactor,
    intercept: bool,
    names: tuple[str, ...],
    alpha: float | Floats,
    standardize: bool,
    data: Dataset | None = None,
    region: Callable[[], Region] | None = None,
) -> Estimate:
    """Solve from a factor, and refine where there is ``data``."""
    k = factor.R.shape[1] - factor.p
    small = factor.moments.n * factor.R.shape[1] <= SMALL

    def solve(value: float, targets: Ints) -> Estimate:
        solver = _solver(value, standardize, region)
        part = factor if len(targets) == k else factor.targets(targets)
        if data is None:
            return solve_factor(part, intercept, names, solver)
        solution = solver(part, intercept)
        # A read takes all targets, so the few of one alpha do not count as small data.
        refinement = "auto" if small or not solution.is_accurate else False
        return complete(solution, data if len(targets) == k else _of(data, targets), refinement)

    estimate = _by_alpha(alpha, k, solve)
    assert estimate is not None
    return estimate


def _solver(alpha: float, standardize: bool, region: Callable[[], Region] | None) -> Solver:
    ridge = Ridge(alpha, standardize)
    if region is None:
        return ridge
    from .._solvers.bounded.solution import Bounded

    return Bounded(region, ridge)


def _by_alpha(
    alpha: float | Floats, k: int, solve: Callable[[float, Ints], Estimate | None], most: int | None = None
) -> Estimate | None:
    """Solve for each distinct alpha, with ``most`` of its targets at once. None as soon as that is None."""
    if np.ndim(alpha) == 0:
        return solve(float(alpha), np.arange(k))
    codes = np.unique(alpha, return_inverse=True)[1]
    alike = np.split(np.argsort(codes, stable=True), np.cumsum(np.bincount(codes))[:-1])
    groups = [each[first : first + (most or k)] for each in alike for first in range(0, len(each), most or k)]
    estimates: list[Estimate] = []
    for targets in groups:
        estimate = solve(float(np.asarray(alpha)[targets[0]]), targets)
        if estimate is None:
            return None
        # Standard errors are for all targets or none. And each deferred rank would keep a p × p matrix alive.
        estimate = estimate.without_stderr()
        estimates.append(estimate.changed(rank=None, condition=None) if estimates else estimate)
    return joined_targets(estimates, groups)


def _is_small(kernel: Kernel) -> bool:
    return kernel.rows.n * len(kernel.centred_norms) <= SMALL


def _of(data: Dataset, targets: Ints) -> Dataset:
    names = tuple(data.schema.targets[t] for t in targets)
    return data.transformed(partial(_with_targets, targets), replace(data.schema, targets=names))


def _with_targets(targets: Ints, block: Block) -> Block:
    backend = backend_of(block)
    y = backend.xp.take(block.y, backend.from_host(targets, block.y), axis=1)
    y_low = None
    if block.y_low is not None:
        y_low = backend.xp.take(block.y_low, backend.from_host(targets, block.y), axis=1)
    both = np.append(np.arange(block.p), block.p + targets)
    origin = None if block.origin is None else block.origin[both]
    return replace(block, y=y, origin=origin, y_low=y_low, exact=moved_exact(block, both))
