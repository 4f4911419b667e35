"""The direct methods: reduce the data to its factor, solve, and read again only where the digits need it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._messages import Keyword, Message
from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._reductions.passes import reduce_to_factor
from .._solvers.ols import least_squares
from .._solvers.solution import AssessedSolution, Solver
from .._sources.dataset import Dataset
from .choice import gram_else_qr, method_for
from .refine import refine

SMALL = 100_000
"""Data with at most so many values is always refined to the last digit: a further read costs milliseconds."""


def check_refine(data: Dataset, refinement: bool | str) -> None:
    if not (isinstance(refinement, bool | np.bool_) or refinement == "auto"):
        raise ValueError(f'refine must be "auto", True or False, not {refinement!r}.')
    if refinement and refinement != "auto":
        data.require_rereadable("refine=True")


def solve_data(
    data: Dataset, method: str, refinement: bool | str, solver: Solver = least_squares
) -> Estimate:
    """Fit with as few reads as the promised digits allow."""
    check_refine(data, refinement)
    solution = first_solution(data, method, solver, may_refine=bool(refinement))
    return complete(solution, data, refinement)


def accurate_factor(data: Dataset, method: str) -> RFactor:
    """Return a factor that can be solved to 11 digits without the data, if any can."""
    method = method_for(data, method)
    reduce = partial(reduce_to_factor, is_last=True)
    if method == "tsqr":  # There is nothing to judge.
        return reduce(data, method)
    return first_solution(data, method, least_squares, may_refine=False, reduce=reduce).factor


def solve_factor(
    factor: RFactor, intercept: bool, names: tuple[str, ...], solver: Solver = least_squares
) -> Estimate:
    """Fit from a factor alone."""
    solution = solver(factor, intercept)
    check_solvable(solution)
    solution.warn(names)
    return solution.estimate()


def complete(solution: AssessedSolution, data: Dataset, refinement: bool | str) -> Estimate:
    """Refine a solution as asked, issue its warnings, and convert it to the user's units."""
    solution = refine_as_asked(solution, data, refinement)
    solution.warn(data.schema.names)
    return solution.estimate()


def refine_as_asked(
    solution: AssessedSolution, data: Dataset | None, refinement: bool | str
) -> AssessedSolution:
    """Refine if the data can be read again: fully for True or for small data, and for "auto" where needed."""
    if data is None or not data.source.rereadable:
        return solution
    if not refinement:
        return replace(solution, refinement_declined=True)
    factor = solution.factor
    fully = refinement != "auto" or factor.moments.n * factor.R.shape[1] <= SMALL
    return refine(data, solution, fully) if fully or not solution.is_accurate else solution


def first_solution(
    data: Dataset,
    method: str,
    solver: Solver,
    may_refine: bool = True,
    reduce: Callable[[Dataset, str], RFactor] = reduce_to_factor,
) -> AssessedSolution:
    """Solve from XᵀX if that is good enough, perhaps after refinement, and else from QR."""
    solution = gram_else_qr(
        method_for(data, method),
        read=lambda reduction: solver(reduce(data, reduction), data.intercept),
        accept=lambda found: found.worth_refining if may_refine else found.needs_no_pass,
    )
    check_solvable(solution)
    return solution


def check_solvable(solution: AssessedSolution) -> None:
    if not solution.can_refine:
        raise ValueError(
            Message(
                "XᵀX cannot solve this problem: its columns are dependent, or nearly so (condition number "
                f"{solution.condition_number:.1e}). Read the data with ",
                Keyword("method", "tsqr"),
                ".",
            )
        )
