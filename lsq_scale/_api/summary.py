"""The mergeable summary of a dataset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Unpack

import numpy as np

from .._errors import listing
from .._methods.direct import accurate_factor, solve_factor
from .._methods.lasso import solve_lasso
from .._model.covariance import classical
from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._model.schema import Schema
from .._solvers.ridge import Ridge
from .._types import Floats
from .arguments import Method, Options, check_flag, check_number, fitting
from .fit import Fit
from .inputs import open_data


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """All that the direct methods need of some rows: counts, means and a triangular factor.

    It takes p² memory however many rows it covers. ``a + b`` covers the rows of both, and ``sum`` works too.
    A fit from a summary cannot read the data again, so it warns where `ols` would refine.

    Attributes
    ----------
    n_dropped : int
        Rows left out for a missing value.
    device : str
        Where the data was reduced.
    passes : int
        Reads of the data.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> total = sum(lsq.summarize(x, y) for x, y in [([1, 2], [3, 5]), ([3, 4], [7, 9])])
    >>> print(total.n_rows, total.mean, total.ridge(5.0).coef.round(9))
    4 [2.5 6. ] [1.]
    """

    _factor: RFactor
    _schema: Schema
    _intercept: bool
    n_dropped: int
    device: str
    passes: int

    @property
    def n_rows(self) -> int:
        """The observations: rows of positive weight with no missing value."""
        return self._factor.moments.n

    @property
    def names(self) -> list[str]:
        """The names of the columns of X."""
        return list(self._schema.names)

    @property
    def weight_sum(self) -> float:
        """The sum of the weights."""
        return float(self._factor.moments.weight)

    @property
    def mean(self) -> Floats:
        """The weighted means of the columns of X, then of y."""
        return np.array(self._factor.moments.mean.hi)

    @property
    def method(self) -> str:
        """The reduction that ran: "gram" if it did for any part, else "tsqr"."""
        return self._factor.method

    def __add__(self, other: Summary) -> Summary:
        if not isinstance(other, Summary):
            return NotImplemented
        _check_mergeable(self, other)
        return replace(
            self,
            _factor=self._factor + other._factor,
            n_dropped=self.n_dropped + other.n_dropped,
            device=max(self.device, other.device),
            passes=max(self.passes, other.passes),
        )

    def __radd__(self, other: int) -> Summary:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<Summary of {self.n_rows:,} rows and {len(self.names):,} columns, by {self.method}>"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the summary to a file for `lsq_scale.load`. If that fails, an existing file is kept."""
        from .storage.container import save

        save(self, path)

    def _fit(self, estimate: Estimate, **extras: Any) -> Fit:
        return Fit(
            estimate, classical(estimate), self._schema, self.n_dropped, self.device, self.passes, **extras
        )

    def ols(self) -> Fit:
        """Fit least squares, as `lsq_scale.ols` does."""
        return self._fit(solve_factor(self._factor, self._intercept, self._schema.names))

    def ridge(self, alpha: float = 1.0, *, standardize: bool = False) -> Fit:
        """Fit ridge regression, as `lsq_scale.ridge` does."""
        alpha = check_number("alpha", alpha)
        solver = Ridge(alpha, check_flag("standardize", standardize))
        return self._fit(solve_factor(self._factor, self._intercept, self._schema.names, solver), alpha=alpha)

    def lasso(self, alpha: float = 1.0, *, l1_ratio: float = 1.0, standardize: bool = False) -> Fit:
        """Fit the lasso or the elastic net, as `lsq_scale.lasso` does."""
        alpha, l1_ratio = check_number("alpha", alpha), check_number("l1_ratio", l1_ratio, 0.0, 1.0)
        standardize = check_flag("standardize", standardize)
        estimate, converged = solve_lasso(
            self._factor, self._intercept, self._schema.names, None, alpha, l1_ratio, standardize
        )
        return self._fit(estimate, alpha=alpha, l1_ratio=l1_ratio, converged=converged)


def _check_mergeable(a: Summary, b: Summary) -> None:
    for ours, theirs in ((a._schema.names, b._schema.names), (a._schema.targets, b._schema.targets)):
        if ours != theirs:
            remedy = "" if a._schema.encoding is None else " Give each category its levels: C(c, levels=[…])."
            raise ValueError(
                f"These summaries have different columns: {listing(ours)} and {listing(theirs)}.{remedy}"
            )
    if a._intercept != b._intercept:
        raise ValueError("One of these summaries is for a model with an intercept, and the other without.")
    if a._schema.encoding != b._schema.encoding:
        raise ValueError(
            "These summaries come from different formulas, or from categories with different levels. "
            "Use one formula, and give each category its levels: C(c, levels=[…])."
        )


@fitting
def summarize(X: Any, y: Any = None, /, *, method: Method = "auto", **options: Unpack[Options]) -> Summary:
    """Reduce data to a `Summary`, which merges with others and gives any number of fits.

    It takes one read, or two where XᵀX turns out to leave fewer than 11 digits.

    Parameters
    ----------
    X, y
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
    data = open_data(X, y, options, defer_levels=True)
    with data.blas_limited():
        factor = accurate_factor(data, method)
    return Summary(factor, data.schema, data.intercept, data.log.n_dropped, data.log.device, data.passes)
