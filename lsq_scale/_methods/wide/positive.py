"""Ridge regression and the exact fit of minimum norm, with no coefficient below zero, on wide data.

For Z and y centred, and weights of 1, the solution is b = max(Zᵀa, 0), where a minimises the convex function

    ½‖max(Zᵀa, 0)‖² + ½α‖a‖² - yᵀa.

Newton's method on it takes the kernel of the columns with zⱼᵀa > 0, and changes any number of them in a step.
Once they settle, the solution is that of those columns without bounds.

Where α = 0 and no such b fits y exactly, that function has no minimum. Fewer columns than rows are then free.
Block pivoting proposes them, and their fit by least squares shows whether the bound holds the others.
"""

import numpy as np

from ..._model.estimate import Estimate
from ..._numerics.norms import norm, unit_columns
from ..._solvers.bounded.solution import warn_of_ties
from ..._solvers.bounded.start import nonnegative_support
from ..._solvers.dual import DualSystem
from ..._solvers.ols import least_squares
from ..._sources.dataset import Dataset
from ..._types import EPS, Floats, Ints
from ..direct import SMALL, first_solution, refine_as_asked
from ..subsets import of_columns, with_zero_slopes
from .fit import factoring, has_independent_rows, is_in_range, solve_kernel
from .kernel import Kernel

_MAX_STEPS = 40
_MAX_VALUES = 2**27  # in the copy of Z
_MAX_CONTRACTION = 1e-6
_CLEAR = 1e-9  # a share of the fit's terms that is well above the errors of its 11 digits


def solve_positive(data: Dataset, alpha: float, standardize: bool) -> Estimate | None:
    """None where rounding may decide which columns are free, so that the general solver must."""
    p = len(data.schema.names)
    if len(data.schema.targets) > 1 or data.count_rows() * p > _MAX_VALUES:
        return None
    standardize = standardize and bool(alpha)
    kernel = Kernel.of(data, standardize, rereads=True)
    if not (is_in_range(kernel, alpha / kernel.rows.w, np.arange(1)) and (alpha or kernel.lengths.all())):
        return None
    if not (kernel.intercept or has_independent_rows(kernel)):
        return None
    rows = kernel.rows
    Z = rows.backend.to_host(rows.shifted(slice(0, p), kernel.shift))
    Z -= kernel.centre.lo[:p]
    Z /= kernel.scales
    y = (rows.y - kernel.centre[p:]).hi
    with np.errstate(all="ignore"):
        columns = _free_columns(kernel, Z, y, alpha)
    if columns is not None:
        free = Kernel.of(of_columns(data, columns), standardize, rereads=True)
        estimate = solve_kernel(free, alpha, np.arange(1), fully=rows.n * p <= SMALL)
        if estimate is None or not (estimate.linear.slopes > 0).all():
            return None
        if not alpha:
            warn_of_ties(data.schema.names, shortest=True)
        return _with_held(estimate, columns, kernel)
    with factoring(kernel):
        return None if alpha else _inexact_fit(data, kernel, Z, y)


def _with_held(estimate: Estimate, columns: Ints, kernel: Kernel) -> Estimate:
    estimate = with_zero_slopes(estimate, columns, kernel.moments, kernel.centre.hi).without_stderr()
    at_bound = estimate.linear.slopes == 0
    return estimate.changed(
        at_bound=at_bound if at_bound.any() else None,
        singular_values=None,
        # Independent rows let the columns give a constant.
        centred_norm=None if kernel.intercept else kernel.centred_norms[kernel.rows.p :],
    )


def _inexact_fit(data: Dataset, kernel: Kernel, Z: Floats, y: Floats) -> Estimate | None:
    sqrt_w = np.sqrt(kernel.rows.w)[:, None]
    A, lengths = unit_columns(Z * sqrt_w)
    target = (y * sqrt_w)[:, 0]
    columns = nonnegative_support(A, target)
    if columns is None or not 0 < len(columns) < kernel.rows.n - kernel.intercept:
        return None
    subset = of_columns(data, columns)
    solution = refine_as_asked(first_solution(subset, "auto", least_squares), subset, "auto")
    b = solution.slopes()[:, 0] * lengths[columns]
    pull = np.delete((target - A[:, columns] @ b) @ A, columns)
    margin = _CLEAR * (norm(target) + np.abs(b).sum())
    regular = len(solution.system.rank.independent) == len(columns)
    if not (regular and solution.is_accurate and (b > margin).all() and (pull < -margin).all()):
        return None
    return _with_held(solution.estimate(), columns, kernel)


def _free_columns(kernel: Kernel, Z: Floats, y: Floats, alpha: float) -> Ints | None:
    """Return those that the bound does not hold. None if Newton's method fails, or leaves that in doubt."""
    rows = kernel.rows
    diagonal = alpha / rows.w
    products = kernel.products
    free = kernel.lengths > 0
    a = np.zeros(rows.n)
    pull = np.zeros(rows.p)
    for _ in range(_MAX_STEPS):
        with factoring(kernel):
            system = DualSystem.of_kernel(products, diagonal, kernel.intercept)
        if system is None or not system.contraction <= _MAX_CONTRACTION:
            return None
        solution = system.solve(y)
        goal = solution.a[:, 0]
        goal_pull = goal @ Z
        if np.array_equal(goal_pull > 0, free):
            error = system.inverse_norm * system.contraction * solution.length + EPS * norm(goal)
            clear = (np.abs(goal_pull) >= 16 * error * kernel.lengths).all()
            return np.flatnonzero(free) if clear and free.any() else None
        step = goal - a
        slope = float(step @ (diagonal * a - y[:, 0]))
        curvature = float(step @ (diagonal * step))
        a = a + step * _step_length(pull, goal_pull - pull, slope, curvature)
        pull = a @ Z
        free = pull > 0
        chosen = Z[:, free]
        products = chosen @ chosen.T
    return None


def _step_length(pull: Floats, change: Floats, slope: float, curvature: float) -> float:
    """Return the first t of 1, ½, ¼, … that lowers ½‖max(pull + t·change, 0)‖² + slope·t + ½·curvature·t²."""
    before = norm(np.maximum(pull, 0.0)) ** 2 / 2
    t = 1.0
    while (
        t > EPS
        and norm(np.maximum(pull + t * change, 0.0)) ** 2 / 2 + t * (slope + t * curvature / 2) >= before
    ):
        t /= 2
    return t
