"""The lasso on many columns, of which few are used. No matrix of all the columns is formed.

A solution on some columns is the solution on all, if no other's product with the residual reaches its
penalty. So each round has two reads: one reduces the candidates alone, and one takes all those products. The
first rounds are solved by coordinate descent, and the last exactly.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from .._messages import Keyword, Message
from .._model.estimate import Estimate
from .._model.factor import MAX_SIDE
from .._reductions.cholesky import gram_factor
from .._reductions.column_stats import column_stats
from .._reductions.gram import Gram, merge_grams, screened_gram_of, units_of
from .._reductions.passes import reduce_to_factor
from .._solvers.accuracy import GOAL
from .._solvers.lasso.coordinate_descent import Lengths, Point, descend_on_working_sets, in_use
from .._solvers.lasso.descent import START_GOAL, START_SWEEPS
from .._solvers.lasso.solution import Lasso, LassoSolution
from .._solvers.ridge import standard_deviations
from .._sources.dataset import Dataset
from .._types import Floats, Ints
from .choice import gram_else_qr, method_for
from .direct import SMALL
from .iterative.constant import centred_if_constant
from .iterative.operator import Operator
from .refine import refine
from .subsets import of_columns, with_zero_slopes

_MIN_COLUMNS = 256
"""Below this, all of XᵀX costs no more than the further reads of an array do."""

_FILE_COLUMNS = 8192
"""From so many, it costs more than those of anything else, and takes half a gigabyte."""

_NEAR = 0.98  # after descent, a column whose gradient is this share of its penalty joins the exact round


def max_working_set(data: Dataset) -> int:
    """Return the columns up to which a working set beats the factor of all. 0 if none does."""
    source = data.source
    p = len(data.schema.names)
    if p < _MIN_COLUMNS or not source.rereadable or source.levels_pending:
        return 0
    if p >= _FILE_COLUMNS or (source.n_rows is not None and source.n_rows <= p):
        return p
    return p // 2 if source.in_memory and data.device != "cuda" else 0


class WorkingSets:
    def __init__(self, data: Dataset, solver: Lasso, max_columns: int) -> None:
        self._data = replace(data, matrix_free=True)
        self._solver = solver
        self._max_columns = max_columns
        self._last: tuple[Ints, Gram] | None = None
        """The last working set of descent, if its Gram matrix may serve again."""
        stats = column_stats(self._data)
        self._stats = stats
        with np.errstate(all="ignore"):
            self._operator = operator = Operator.of(self._data, stats, 0.0)
            sqrt_weight = np.sqrt(operator.weight)
            p = operator.p
            self._lengths = Lengths(
                columns=sqrt_weight / operator.inverse,
                targets=sqrt_weight * operator.unit,
                scales=standard_deviations(stats.moments, stats.norms[:p])
                if solver.penalty.standardize
                else np.ones(p),
                weight=operator.weight,
            )
        self._penalties = self._lengths.penalties(solver.penalty, solver.alpha)
        b = np.zeros((p, len(operator.unit)))
        if solver.start is not None and len(in_use(solver.start)) <= min(max_columns, 2 * stats.moments.n):
            b = self._lengths.as_start(solver.start)
        self._point = Point(b=b, descent=self._descent_at(b))

    def slopes(self) -> Floats:
        """Return the best so far, in the user's units."""
        return self._lengths.in_user_units(self._point.b)

    def solve(self) -> tuple[Estimate, bool] | None:
        """Return the fit and whether it converged; or None if so many columns are used that all may be."""
        kernel = self._solver.kernel
        if kernel is not None:
            self._point = descend_on_working_sets(
                kernel,
                self._gram_of,
                self._descent_at,
                self._penalties,
                self._point,
                START_GOAL,
                START_SWEEPS,
                min(self._max_columns, MAX_SIDE),
            )
        columns = in_use(self._point.b)
        while True:
            point = self._point
            if len(columns) and len(np.union1d(columns, self._doubtful())) > self._max_columns:
                return None
            columns = self._penalties.candidates(point.b, point.descent, columns, _NEAR, self._rounding())
            if len(columns) > MAX_SIDE:
                raise _too_many()
            columns, solution = self._solved_on(columns)
            b = np.zeros_like(point.b)
            b[columns] = self._lengths.of_columns(columns).scaled(solution.slopes())
            if self._holds_for_all(columns, b):
                solution.warn(tuple(self._data.schema.names[j] for j in columns))
                estimate = self._estimate(solution, columns)
                return centred_if_constant(estimate, self._operator.data, self._stats), solution.converged

    def _holds_for_all(self, columns: Ints, b: Floats) -> bool:
        """Tell whether a solution on some columns leaves the others at zero. If not, it is the next start."""
        # With columns of length 1, no entry of the gradient has moved by more than ‖Δb‖₁.
        moved = np.abs(b - self._point.b).sum(axis=0)
        if np.isin(self._doubtful(moved), columns).all():
            return True
        self._point = Point(b=b, descent=self._descent_at(b))
        return bool(np.isin(self._doubtful(), columns).all())

    def _rounding(self) -> Floats:
        """Return how far the errors of a solution may move each entry of its gradient."""
        varies = self._operator.inverse[:, None] > 0
        return np.asarray(4 * GOAL * (1 + np.abs(self._point.b).sum(axis=0)) * varies)

    def _doubtful(self, margin: Floats | float = 0.0) -> Ints:
        """Return the columns whose gradient is not clearly below their penalty."""
        steepness = self._penalties.steepness(self._point.descent)
        return np.flatnonzero((steepness + self._rounding() + margin > self._penalties.l1).any(axis=1))

    def _descent_at(self, b: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._operator.residuals(b, "Checking")[0]

    def _gram_of(self, columns: Ints) -> Floats:
        """Read the data once, and return AᵀA for some columns."""
        m = len(columns)
        gram = of_columns(self._data, columns).reduce(screened_gram_of, merge_grams, "XᵀX")
        # With few rows for each column, a Gram matrix is cheap to make again and seldom good enough to keep.
        self._last = (columns, gram) if 4 * m <= gram.moments.n else None
        lengths = self._lengths.columns[columns]
        inverse = 1 / np.ldexp(lengths, -units_of(gram.noise)[:m])
        H = gram.products[:m, :m] * inverse
        H *= inverse[:, None]
        if not self._data.intercept:
            level = gram.moments.mean.hi[:m] / lengths * np.sqrt(gram.moments.weight)
            H += np.outer(level, level)
        return H

    def _solved_on(self, columns: Ints) -> tuple[Ints, LassoSolution]:
        """Solve exactly on these columns, or on some more, which are returned."""
        gram = None
        if self._last is not None and np.isin(columns, self._last[0]).all():
            columns, gram = self._last
        self._last = None
        subset = of_columns(self._data, columns)
        solver = replace(self._solver, start=self.slopes()[columns], kernel=None)

        def read(reduction: str) -> LassoSolution:
            if reduction == "gram" and gram is not None:
                return solver(gram_factor(gram), subset.intercept)
            return solver(reduce_to_factor(subset, reduction), subset.intercept)

        solution = gram_else_qr(method_for(subset, "auto"), read, accept=lambda found: found.worth_refining)
        small = self._stats.moments.n * len(self._stats.norms) <= SMALL
        if solution.converged and (small or not solution.is_accurate):
            return columns, cast(LassoSolution, refine(subset, solution, fully=small))
        return columns, solution

    def _estimate(self, solution: LassoSolution, columns: Ints) -> Estimate:
        """Give the other columns their zeros."""
        estimate = with_zero_slopes(solution.estimate(), columns, self._stats.moments, self._operator.mean.hi)
        centred_norm = self._stats.centred_target_norms(self._data.intercept)
        return estimate.changed(
            method="working-set",
            centred_norm=estimate.centred_norm if centred_norm is None else centred_norm,
        )


def _too_many() -> ValueError:
    return ValueError(
        Message(
            f"The fit needs more than {MAX_SIDE:,} columns at once, which is the limit. Raise ",
            Keyword("alpha"),
            " or ",
            Keyword("l1_ratio"),
            ", so that it uses fewer.",
        )
    )
