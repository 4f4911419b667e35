"""Gradient descent for min Σw·r² + α‖b‖², without a p × p matrix."""

from dataclasses import replace

import numpy as np

from ..._errors import ConvergenceWarning, warn
from ..._messages import Keyword, Message, Remedy
from ..._model.estimate import Estimate
from ..._numerics.norms import norms
from ..._reductions.column_stats import ColumnStats, column_stats
from ..._reductions.passes import reduce_to_factor
from ..._solvers.ridge import Ridge
from ..._sources.dataset import Dataset
from ..._types import Floats
from ..direct import refine_as_asked
from .conjugate import LEAST_ACCURACY
from .constant import centred_if_constant
from .dependence import Shortest, shortest_solution, tied_columns, warn_of_rank
from .operator import Operator
from .rounds import Descent, Settings

MAX_DIRECT = 4096
"""The columns up to which a direct method takes over where an iteration cannot reach the solution."""

_NOT_SHORTEST = Message(
    "Gradient descent found a least-squares solution, but did not reach the one of minimum norm. Raise ",
    Keyword("max_epochs"),
    ", or give the columns that depend on each other like scales.",
)


def descend(data: Dataset, settings: Settings) -> tuple[Estimate, Floats, bool]:
    """Return the estimate, the loss of each target after each epoch, and whether it converged."""
    data.require_rereadable("Gradient descent")
    stats = column_stats(data)
    operator = Operator.of(data, stats, settings.alpha)
    descent = Descent(operator, stats, settings)
    descent.run()
    converged = descent.converged
    tied = tied_columns(descent)
    if not converged:
        warn(_why_not(descent), ConvergenceWarning)
    shortest = shortest_solution(descent, stats, tied)
    if shortest is None and converged:  # The units are too far apart for an iteration.
        shortest = _shortest_by_qr(data, operator, settings.alpha)
    warn_of_rank(descent, tied, shortest is not None)
    if shortest is None:
        if converged:
            warn(_NOT_SHORTEST, ConvergenceWarning)
        converged = False
        shortest = Shortest(b=descent.b, nullity=None)

    # The losses are added up from the last one back, so that a loss near zero keeps its digits.
    last = [search.rss for search in descent.targets] + operator.penalty @ shortest.b**2
    history = np.cumsum([last, *descent.falls[:0:-1]], axis=0)[::-1] * operator.unit * operator.unit
    return estimate_of(descent, stats, shortest, "descent"), history, converged


def estimate_of(descent: Descent, stats: ColumnStats, shortest: Shortest, method: str) -> Estimate:
    """Convert a solution to the user's units."""
    operator = descent.operator
    intercept = operator.data.intercept
    rss = np.array([search.rss for search in descent.targets])
    varying = int(np.count_nonzero(operator.inverse))
    known = 0 if operator.one_hot is None else operator.one_hot.nullity
    columns = min(varying - known - (shortest.nullity or 0), stats.moments.n - intercept)
    # The trace of the hat matrix, or a rank that the searches have not shown, would take a p × p matrix.
    is_counted = not descent.settings.alpha and shortest.nullity is not None
    estimate = Estimate(
        linear=operator.linear(shortest.b),
        moments=stats.moments,
        intercept=intercept,
        method=method,
        residual_norm=np.sqrt(rss) * operator.total_norm,
        total_norm=operator.total_norm,
        model_df=columns + intercept,
        rank=columns if is_counted and operator.exact else None,
        target_df=None if is_counted else np.full(len(rss), np.nan),
        centred_norm=None if intercept or operator.one_hot is None else stats.norms[operator.p :],
    )
    if estimate.has_constant or _misses_constant(descent, stats, shortest.b):
        return estimate
    return centred_if_constant(estimate, operator.data, stats)


def _misses_constant(descent: Descent, stats: ColumnStats, b: Floats) -> bool:
    """Least squares leaves residuals of mean zero, if it can fit a constant. False leaves it open."""
    operator = descent.operator
    mean = stats.moments.mean.hi
    mean_residual = mean[operator.p :] / operator.unit - (mean[: operator.p] * operator.inverse) @ b
    tolerance = 100 * max(descent.settings.tol, LEAST_ACCURACY) * (1 + norms(b, 0))
    return (
        not descent.settings.alpha and descent.converged and bool((np.abs(mean_residual) > tolerance).any())
    )


def _shortest_by_qr(data: Dataset, operator: Operator, alpha: float) -> Shortest | None:
    if operator.p + len(operator.unit) > MAX_DIRECT:
        return None
    data = replace(data, matrix_free=False)
    solution = refine_as_asked(Ridge(alpha)(reduce_to_factor(data, "tsqr"), data.intercept), data, "auto")
    scale = np.outer(operator.inverse, operator.unit)
    b = np.divide(solution.slopes(), scale, out=np.zeros_like(scale), where=scale > 0)
    return Shortest(b=b, nullity=len(solution.system.rank.dependent))


def _why_not(descent: Descent) -> str:
    settings = descent.settings
    if not descent.out_of_epochs:
        return Message(
            "Gradient descent stopped short, since the columns are nearly dependent: the coefficients "
            f"may be off by more than {max(settings.tol, LEAST_ACCURACY):g}. Use ",
            Remedy.DIRECT_METHOD,
            ", or raise ",
            Keyword("alpha"),
            ".",
        )
    remedy = (
        Message("use ", Remedy.DIRECT_METHOD)
        if settings.rate is None
        else Message("pass ", Keyword("learning_rate", "auto"))
    )
    return Message(
        "Gradient descent did not reach ",
        Keyword("tol", settings.tol, spec="g"),
        " in ",
        Keyword("max_epochs", settings.max_epochs),
        ". Raise either, or ",
        remedy,
        ".",
    )
