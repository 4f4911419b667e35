"""Least squares and ridge regression on large sparse data, by conjugate gradients.

The columns are centred and scaled to length 1, which is Jacobi's preconditioner. It leaves one-hot columns
well conditioned however unequal their counts are. Rounds that start from residuals beyond float64 then reach
the 11 digits of the direct methods.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import scipy

from ..._backends import Block, has_kernels
from ..._errors import AccuracyWarning, correct_digits, warn
from ..._messages import Keyword, Message
from ..._model.estimate import Estimate
from ..._model.factor import MAX_SIDE
from ..._numerics.blas_threads import serial_blas
from ..._reductions.column_stats import column_stats
from ..._solvers.accuracy import GOAL
from ..._solvers.ridge import standard_deviations
from ..._sources.dataset import Dataset
from .dependence import Shortest, shortest_solution, tied_columns, warn_of_rank
from .descent import MAX_DIRECT, estimate_of
from .one_hot import OneHotSets
from .operator import Operator
from .recurrence import METHOD
from .rounds import Descent, Settings

if TYPE_CHECKING:
    from .dual import Dual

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


class SparseProblem:
    """Some data, with what the fits of all alphas share. ``standardize`` must be false without a penalty."""

    def __init__(self, data: Dataset, standardize: bool) -> None:
        self._data = replace(data, matrix_free=True)
        self._standardize = standardize
        p = len(data.schema.names)
        with serial_blas(), np.errstate(all="ignore"):
            self._stats = stats = column_stats(self._data)
            self._scales = standard_deviations(stats.moments, stats.norms[:p]) if standardize else np.ones(p)

    def solve(self, alpha: float) -> Estimate | None:
        """Fit to 11 digits, or warn. None in place of the warning, where a direct method can take over."""
        alone = _side(self._data) > MAX_DIRECT
        epochs = _EPOCHS_ALONE if alone else _epochs_before_direct(self._data)
        with serial_blas(), np.errstate(all="ignore"):
            estimate = None if self._dual is None else self._dual.solve(alpha, epochs)
            return estimate or self._on_columns_side(alpha, epochs, alone)

    @cached_property
    def _dual(self) -> Dual | None:
        """None unless the data is wide and in memory."""
        data = self._data
        n = self._stats.moments.n
        fits = data.source.in_memory and n * data.source.stored_width <= _MAX_TRANSPOSED
        if not (n < len(self._scales) and fits and data.large and data.device != "cuda" and has_kernels()):
            return None
        from .dual import Dual

        rows = joined_rows(data.reduce(lambda block: [block], add, "Reading"))
        return None if rows is None else Dual.of(data, rows, self._stats, self._scales)

    def _on_columns_side(self, alpha: float, epochs: int, alone: bool) -> Estimate | None:
        stats = self._stats
        settings = Settings(alpha=alpha, batch=None, rate=None, max_epochs=epochs, tol=GOAL, seed=0)
        descent = Descent(self._operator(alpha), stats, settings)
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
            warn(_shortfall(error if shortest else None, _side(self._data)), AccuracyWarning)
        return estimate_of(descent, stats, shortest or Shortest(b=descent.b, nullity=None), METHOD)

    def _operator(self, alpha: float) -> Operator:
        operator = Operator.of(self._for_products, self._stats, alpha, self._scales, exact=True)
        if alpha and not self._standardize:
            operator = _with_row_unit(operator, self._stats.moments.n)
        # A weight can be so small that its row's column counts as constant.
        if self._one_hot is None or not operator.inverse[self._one_hot.columns].all():
            return operator
        return replace(operator, one_hot=self._one_hot)

    @cached_property
    def _for_products(self) -> Dataset:
        return replace(self._data, source=self._data.source.for_products())

    @cached_property
    def _one_hot(self) -> OneHotSets | None:
        stats = self._stats
        return OneHotSets.of(self._for_products.holding(6), stats.moments, stats.norms, self._scales)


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
