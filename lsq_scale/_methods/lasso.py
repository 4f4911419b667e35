"""The lasso and the elastic net, refined from the data where they need it."""

from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._solvers.lasso import Lasso
from .._solvers.ridge import Ridge
from .._sources.dataset import Dataset
from .direct import complete, refine_as_asked, solve_factor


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
    if not (alpha and l1_ratio):
        ridge = Ridge(alpha, standardize, per_weight=True)
        if data is None:
            return solve_factor(factor, intercept, names, ridge), True
        return complete(ridge(factor, intercept), data, "auto"), True
    first = Lasso(alpha, l1_ratio, standardize)(factor, intercept)
    # Refinement corrects a solution. It cannot finish the search for one.
    solution = refine_as_asked(first, data, "auto") if first.converged else first
    solution.warn(names)
    return solution.estimate(), first.converged
