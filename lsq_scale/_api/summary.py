"""The mergeable summary of a dataset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from typing import Unpack

import numpy as np

from .._errors import listing
from .._methods.direct import accurate_factor, solve_factor
from .._methods.lasso import solve_lasso, solve_lasso_within, with_descent
from .._methods.shape import ridge_of_factor
from .._model.records import SummaryRecord, merged_device
from .._public import public
from .._solvers.bounded.solution import Bounded
from .._solvers.lasso.coordinate_descent import Penalty
from .._solvers.lasso.solution import Lasso
from .._solvers.ols import least_squares
from .._sources.dataset import Dataset
from .._storage.container import write_file
from .._storage.pickles import State, from_state, to_state
from .._types import Floats
from .arguments import (
    Alpha,
    Data,
    Method,
    Options,
    check_alpha,
    check_flag,
    check_number,
    check_one_each,
    fitting,
    with_frequency,
)
from .fit import Fit
from .inputs import open_data
from .records import fit_record
from .restrictions import Bounds, Constraints, Restrictions


@public
@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """All that the direct methods need of some rows: counts, means and a triangular factor.

    It takes p² memory however many rows it covers. ``a + b`` covers the rows of both, and ``sum`` works too.
    A fit from a summary cannot read the data again, so it warns where `ols` would refine.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> total = sum(lsq.summarize(x, y) for x, y in [([1, 2], [3, 5]), ([3, 4], [7, 9])])
    >>> print(total.n_rows, total.mean, total.ridge(5.0).coef.round(9))
    4 [2.5 6. ] [1.]
    """

    _record: SummaryRecord

    @property
    def n_rows(self) -> int:
        """The observations: rows of positive weight with no missing value."""
        return self._record.factor.moments.n

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value."""
        return self._record.n_dropped

    @property
    def names(self) -> list[str]:
        """The names of the columns of X."""
        return list(self._record.schema.names)

    @property
    def weight_sum(self) -> float:
        """The sum of the weights."""
        return float(self._record.factor.moments.weight)

    @property
    def mean(self) -> Floats:
        """The weighted means of the columns of X, then of y."""
        return np.array(self._record.factor.moments.mean.hi)

    @property
    def method(self) -> str:
        """The reduction that ran: "gram" if it did for any part, else "tsqr"."""
        return self._record.factor.method

    @property
    def device(self) -> str:
        """Where the data was reduced: "cuda" if any part was, else "cpu"."""
        return self._record.device

    @property
    def passes(self) -> int:
        """Reads of the data."""
        return self._record.passes

    def __add__(self, other: Summary) -> Summary:
        if not isinstance(other, Summary):
            return NotImplemented
        return Summary(_merged(self._record, other._record))

    def __radd__(self, other: int) -> Summary:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __getstate__(self) -> State:
        return to_state(self._record)

    def __setstate__(self, state: State) -> None:
        object.__setattr__(self, "_record", from_state(state, SummaryRecord))

    def __repr__(self) -> str:
        return f"<Summary of {self.n_rows:,} rows and {len(self.names):,} columns, by {self.method}>"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the summary to a file for `lsq_scale.load`. If that fails, an existing file is kept."""
        write_file(self._record, path)

    def ols(self, *, bounds: Bounds = None, constraints: Constraints = None) -> Fit:
        """Fit least squares, as `lsq_scale.ols` does."""
        record = self._record
        region = Restrictions.of(bounds, constraints, record)
        solver = least_squares if region is None else Bounded(region)
        estimate = solve_factor(record.factor, record.intercept, record.schema.names, solver)
        return Fit(fit_record(estimate, record))

    def ridge(
        self,
        alpha: Alpha = 1.0,
        *,
        standardize: bool = False,
        bounds: Bounds = None,
        constraints: Constraints = None,
    ) -> Fit:
        """Fit ridge regression, as `lsq_scale.ridge` does."""
        record = self._record
        strength = check_one_each(check_alpha(alpha), record.schema)
        standardize = check_flag("standardize", standardize)
        region = Restrictions.of(bounds, constraints, record)
        estimate = ridge_of_factor(
            record.factor, record.intercept, record.schema.names, strength, standardize, region=region
        )
        return Fit(fit_record(estimate, record, alpha=strength))

    def lasso(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 1.0,
        standardize: bool = False,
        bounds: Bounds = None,
        constraints: Constraints = None,
    ) -> Fit:
        """Fit the lasso or the elastic net, as `lsq_scale.lasso` does."""
        alpha = check_number("alpha", alpha)
        l1_ratio = check_number("l1_ratio", l1_ratio, most=1.0)
        solver = Lasso(alpha, Penalty(l1_ratio, check_flag("standardize", standardize)))
        record = self._record
        region = Restrictions.of(bounds, constraints, record)
        if region is None:
            solver = with_descent(solver, record.factor.moments.n, record.schema)
            estimate, converged = solve_lasso(
                record.factor, record.intercept, record.schema.names, None, solver
            )
        else:
            estimate, converged = solve_lasso_within(record.factor, record.intercept, None, solver, region())
        return Fit(fit_record(estimate, record, alpha=alpha, l1_ratio=l1_ratio, converged=converged))


def summary_record_of(summary: Summary) -> SummaryRecord:
    """Return the record under a summary, for the layers above this one."""
    return summary._record


def _merged(a: SummaryRecord, b: SummaryRecord) -> SummaryRecord:
    _check_mergeable(a, b)
    return SummaryRecord(
        schema=a.schema,
        n_dropped=a.n_dropped + b.n_dropped,
        device=merged_device(a.device, b.device),
        passes=max(a.passes, b.passes),
        weights_name=a.weights_name if a.weights_name == b.weights_name else None,
        factor=a.factor + b.factor,
        intercept=a.intercept,
    )


def _check_mergeable(a: SummaryRecord, b: SummaryRecord) -> None:
    for ours, theirs in ((a.schema.names, b.schema.names), (a.schema.targets, b.schema.targets)):
        if ours != theirs:
            remedy = "" if a.schema.encoding is None else " Give each category its levels: C(c, levels=[…])."
            raise ValueError(
                f"These summaries have different columns: {listing(ours)} and {listing(theirs)}.{remedy}"
            )
    if a.intercept != b.intercept:
        raise ValueError("One of these summaries is for a model with an intercept, and the other without.")
    if (a.schema.encoding or {}).get("learnt") != (b.schema.encoding or {}).get("learnt"):
        raise ValueError(
            "In these summaries, center, scale, poly or bs learnt from different rows, so their columns "
            "differ. Give the numbers, as in scale(x, 50, 10) and "
            "bs(x, knots=[1, 2], lower_bound=0, upper_bound=3)."
        )
    if a.schema.encoding != b.schema.encoding:
        raise ValueError(
            "These summaries come from different formulas, or from categories with different levels. "
            "Use one formula, and give each category its levels: C(c, levels=[…])."
        )


@fitting
def summarize(
    X: Data, y: Data = None, /, *, frequency: Data = None, method: Method = "auto", **options: Unpack[Options]
) -> Summary:
    """Reduce data to a `Summary`, which merges with others and gives any number of fits.

    It takes one read, or two where XᵀX turns out to leave fewer than 11 digits.

    Parameters
    ----------
    X, y, frequency
        As in `ols`.
    method : {"auto", "gram", "tsqr"}, default "auto"
        As in `ols`.

    Returns
    -------
    Summary

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> monday = lsq.summarize([1, 2, 3], [2.0, 4.5, 5.5])
    >>> tuesday = lsq.summarize([4, 5, 6], [8.5, 9.5, 12.0])
    >>> (monday + tuesday).ols().coef.round(4)
    array([1.9429])
    """
    return summary_of(open_data(X, y, with_frequency(options, frequency), defer_levels=True), method)


def summary_of(data: Dataset, method: str) -> Summary:
    with data.blas_limited():
        factor = accurate_factor(data, method)
    if data.frequency:
        factor = replace(factor, moments=factor.moments.expanded())
    record = SummaryRecord(
        schema=data.schema,
        n_dropped=data.log.n_dropped,
        device=data.log.device,
        passes=data.passes,
        weights_name=data.column_names.get("weights"),
        factor=factor,
        intercept=data.intercept,
    )
    return Summary(record)
