"""Least squares and ridge regression on large sparse data, by conjugate gradients.

The columns are centred and scaled to length 1, which is Jacobi's preconditioner. It leaves one-hot columns
well conditioned however unequal their counts are. Rounds that start from residuals beyond float64 then reach
the 11 digits of the direct methods.
"""

from dataclasses import replace
from operator import add

import numpy as np
import scipy

from ..._backends import Block, has_kernels
from ..._errors import AccuracyWarning, RankWarning, correct_digits, warn
from ..._messages import Keyword, Message
from ..._model.estimate import Estimate
from ..._model.factor import MAX_SIDE
from ..._numerics.blas_threads import serial_blas
from ..._reductions.column_stats import ColumnStats, column_stats
from ..._solvers.accuracy import GOAL
from ..._solvers.ridge import standard_deviations
from ..._sources.dataset import Dataset
from ..._types import Floats
from .dependence import Shortest, shortest_solution, tied_columns, warn_of_rank
from .descent import MAX_DIRECT, estimate_of
from .one_hot import OneHotSets
from .operator import Operator
from .recurrence import METHOD
from .rounds import Descent, Settings

MAX_TARGETS = 8
"""For one descent. Their searches share directions, at a cost that grows with the square of their number."""

_DIRECT = 256
_DIRECT_FOR_STDERR = 1024
"""The rows and the columns up to which a direct method serves."""

_MANY_TARGETS = 32  # A factor serves any number, and an iteration takes time for each.

_LEAST_EPOCHS = 400
_EPOCHS = 2000
_EPOCHS_ALONE = 10_000
"""The most, with and without a direct method to take over."""

_MAX_TRANSPOSED = 2**25  # stored values, of which the rows' side holds a copy

_EPOCH_COST = 100  # for each stored value, in the multiplications of a dense factorisation


def is_large_and_sparse(data: Dataset, method: str, stderr: bool) -> bool:
    """Tell whether an iteration is to be tried first. Only the direct methods give a ``stderr``."""
    source = data.source
    if method != "auto" or not source.is_sparse or not source.rereadable or data.absorbed is not None:
        return False
    side = _side(data)
    if data.device == "cuda":  # Each pass would make the rows dense.
        return side > MAX_SIDE
    if len(data.schema.targets) > _MANY_TARGETS:
        return side > MAX_DIRECT
    return side > (_DIRECT_FOR_STDERR if stderr else _DIRECT)


def solve_sparse(data: Dataset, alpha: float, standardize: bool) -> Estimate | None:
    """Fit to 11 digits, or warn. None in place of the warning, where a direct method can take over."""
    alone = _side(data) > MAX_DIRECT
    data = replace(data, matrix_free=True)
    epochs = _EPOCHS_ALONE if alone else _epochs_before_direct(data)
    settings = Settings(alpha=alpha, batch=None, rate=None, max_epochs=epochs, tol=GOAL, seed=0)
    with serial_blas(), np.errstate(all="ignore"):
        stats = column_stats(data)
        scales = np.ones(len(data.schema.names))
        if standardize and alpha:
            scales = standard_deviations(stats.moments, stats.norms[: len(scales)])
        estimate = _on_rows_side(data, stats, scales, settings)
        if estimate is not None:
            return estimate
        descent = Descent(_operator(data, stats, alpha, scales, standardize), stats, settings)
        descent.run()
        # Until a probe has met the weakest direction, the errors of the targets have no bound.
        probed = all(probe.converged for probe in descent.probes)
        error = max(search.error for search in descent.targets) if probed else np.inf
        tied = tied_columns(descent)
        shortest = shortest_solution(descent, stats, tied)
        error = np.inf if shortest is None else max(error, shortest.error)
        if not (alone or error <= GOAL):
            return None
        warn_of_rank(descent, tied, shortest is not None)
        if not error <= GOAL:
            warn(_shortfall(error if shortest else None, _side(data)), AccuracyWarning)
        return estimate_of(descent, stats, shortest or Shortest(b=descent.b, nullity=None), METHOD)


def _on_rows_side(data: Dataset, stats: ColumnStats, scales: Floats, settings: Settings) -> Estimate | None:
    """None unless the data is wide and in memory, and the rows' side gives the digits."""
    n = stats.moments.n
    source = data.source
    if not (n < len(scales) and source.in_memory and n * source.stored_width <= _MAX_TRANSPOSED):
        return None
    if not (data.large and data.device != "cuda" and has_kernels()):
        return None
    from .dual import Dual

    rows = joined_rows(data.reduce(lambda block: [block], add, "Reading"))
    dual = None if rows is None else Dual.of(data, rows, stats, scales)
    estimate = None if dual is None else dual.solve(settings.alpha, settings.max_epochs)
    if estimate is not None and not settings.alpha:
        finding = (
            f"X has rank {estimate.rank:,} for {len(scales):,} columns. With so few rows the columns depend "
            "on each other. They get the solution of minimum norm. Leave some out, or raise "
        )
        warn(Message(finding, Keyword("alpha"), "."), RankWarning)
    return estimate


def joined_rows(blocks: list[Block]) -> Block | None:
    """Return sparse blocks as one. None for integers that float64 cannot hold."""
    first = blocks[0]
    if any(block.origin is not None for block in blocks):
        return None
    weights = [block.w for block in blocks if block.w is not None]
    return Block(
        X=first.X if len(blocks) == 1 else scipy.sparse.vstack([block.X for block in blocks], format="csr"),
        y=np.concatenate([block.y for block in blocks], dtype=np.float64),
        w=np.concatenate(weights, dtype=np.float64) if weights else None,
    )


def _operator(data: Dataset, stats: ColumnStats, alpha: float, scales: Floats, standardize: bool) -> Operator:
    operator = Operator.of(data, stats, alpha, scales, exact=True)
    if alpha and not standardize:
        operator = _with_row_unit(operator, stats.moments.n)
    one_hot = OneHotSets.of(operator.data, stats.moments, stats.norms, scales)
    # A weight can be so small that its row's column counts as constant.
    if one_hot is None or not operator.inverse[one_hot.columns].all():
        return operator
    return replace(operator, one_hot=one_hot)


def _with_row_unit(operator: Operator, n: int) -> Operator:
    """On wide data, give one unit to the columns that are shorter than a usual row.

    XᵀX + α has the eigenvalue α at least p - n times. That takes one step, unless scaling spreads it.
    """
    inverse = operator.inverse[operator.inverse > 0]
    if len(inverse) <= n:
        return operator
    of_row = np.median(inverse) * np.sqrt(n / len(inverse))
    return operator.in_one_unit(np.flatnonzero(operator.inverse >= of_row))


def _epochs_before_direct(data: Dataset) -> int:
    """Return the epochs that take about as long as a direct method does."""
    if data.source.n_rows is None:
        return _EPOCHS
    dense_over_stored = len(data.schema.names) / data.source.stored_width
    return int(np.clip(dense_over_stored * _side(data) / _EPOCH_COST, _LEAST_EPOCHS, _EPOCHS))


def _side(data: Dataset) -> int:
    """Return that of the square matrix that a direct method would hold."""
    p = len(data.schema.names)
    return min(p, data.source.n_rows or p)


def _shortfall(error: float | None, side: int) -> Message:
    """``error`` is None if it is not known how dependent columns share their part."""
    finding = (
        "Conjugate gradients did not reach the solution of minimum norm, so the coefficients of the columns "
        "that depend on each other may be far from it. Leave some of those out, or raise "
        if error is None
        else f"The coefficients may have only {correct_digits(min(error, 1.0))} correct digits: conjugate "
        "gradients stopped short, since columns depend on others, or nearly so. Leave some out, or raise "
    )
    message = Message(finding, Keyword("alpha"), ".")
    if side > MAX_SIDE:
        return message
    return Message(
        message, " A direct method is slow here, but has the digits: ", Keyword("method", "tsqr"), "."
    )
