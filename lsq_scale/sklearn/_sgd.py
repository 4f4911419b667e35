"""Gradient descent, and fitting by batches."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Literal, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn import linear_model
from sklearn.utils import check_random_state

from .._api.arguments import Data, check_count, check_number
from .._api.descent import fit_by_descent
from .._api.fit import Fit
from .._api.lasso import lasso
from .._api.summary import Summary, summarize, summary_of, summary_record_of
from .._methods.iterative.rounds import Settings
from .._reductions.column_stats import column_stats
from .._types import Array, Floats, PerTarget
from ._base import Estimator
from ._inputs import Rows, is_on_host, result_dtype
from ._parameters import Seed
from ._wording import translated

_TOL = 1e-10

_MAX_BATCH_COLUMNS = 1000
"""Up to so many, `partial_fit` keeps a factor of all its rows, and solves that in a fraction of a second."""

_MAX_FIT_COLUMNS = 128
"""Up to so many, `fit` keeps one too, for the price of a few epochs."""


_RESULTS = ("coef_", "intercept_", "n_iter_", "result_")


class _Unsolved(TypedDict):
    """What `partial_fit` leaves to be done when a result is first read. A pickle holds it as a plain dict."""

    summary: Summary
    alpha: float
    l1_ratio: float
    dtype: DTypeLike


@dataclass(repr=False, eq=False)
class SGDRegressor(Estimator):
    """Minimise Σw·r²/(2Σw) + α·penalty, by `lsq_scale.gradient_descent`.

    It needs no scaling of the columns, and converges to the minimum. An L1 penalty takes `lsq_scale.lasso`.

    Parameters
    ----------
    loss : str, default "squared_error"
        Any other is not least squares, and is left to scikit-learn's own steps, on the host.
    penalty : {"l2", "l1", "elasticnet", None}, default "l2"
    alpha : float, default 1e-4
    l1_ratio : float, default 0.15
        For "elasticnet", as in `ElasticNet`.
    max_iter : int, default 1000
        The most epochs.
    tol : float or None, default 1e-3
        The descent stops at a relative error of 1e-10 in the coefficients, or at this if it is less. None
        goes on as far as rounding allows.
    warm_start : bool, default False
        Start from ``coef_``, if there is a penalty.
    batch_size : int, None or "auto", default "auto"
        As in `lsq_scale.gradient_descent`.
    random_state : int or RandomState, optional
        Decides the order of the batches. Without it, the order is the same in every fit.
    learning_rate, eta0, power_t, shuffle, average, epsilon, verbose
    early_stopping, validation_fraction, n_iter_no_change
        Only for scikit-learn's own steps.

    Examples
    --------
    >>> from lsq_scale.sklearn import SGDRegressor
    >>> SGDRegressor(penalty=None).fit([[1e4], [2e4], [3e4]], [3, 5, 7]).predict([[4e4]]).round(9)
    array([9.])
    """

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    max_iter: int = 1000
    tol: float | None = 1e-3
    warm_start: bool = False
    batch_size: int | Literal["auto"] | None = "auto"
    random_state: Seed = None
    learning_rate: str = "invscaling"
    eta0: float = 0.01
    power_t: float = 0.25
    shuffle: bool = True
    average: bool | int = False
    epsilon: float = 0.1
    verbose: int = 0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5

    _several_targets = False

    def fit(
        self,
        X: Array,
        y: Array,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: Data = None,
    ) -> Self:
        """Fit the model to X of shape (n, p) and y. Where it starts changes the time, and not the result."""
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self._unsolved: _Unsolved | None = None
        self._summary: Summary | None = None
        self._steps: linear_model.SGDRegressor | None = None
        rows = self._rows(X, y, sample_weight)
        start = None if coef_init is None else np.array(coef_init, dtype=np.float64).reshape(-1, 1)
        if start is not None and (len(start) != rows.p or not np.isfinite(start).all()):
            raise ValueError(
                f"coef_init needs {rows.p:,} finite values. Weights go by name, as sample_weight=."
            )
        if self.loss != "squared_error":
            steps = self._stochastic(rows)
            return self._keep_steps(steps.fit(rows.X, rows.y, coef_init, intercept_init, rows.host_weights()))
        with translated():
            summary = summarize(rows.X, rows.y, **rows.options) if rows.p <= _MAX_FIT_COLUMNS else None
            alpha, l1_ratio = self._penalty()
            if not (alpha and l1_ratio):
                fit = self._descended(rows, alpha, start, summary)
            else:
                fit = lasso(rows.X, rows.y, alpha, l1_ratio=l1_ratio, **rows.options)
        self._summary = summary
        self._keep(fit, result_dtype(rows.X))
        return self

    def partial_fit(self, X: Array, y: Array, sample_weight: Data = None) -> Self:
        """Add some rows, and give the exact fit to all rows so far.

        That takes a p × p matrix. Past 1,000 columns, or past 128 after `fit`, these rows get one epoch of
        scikit-learn's own steps instead, which need scaled columns.
        """
        unsolved = getattr(self, "_unsolved", None)
        first = unsolved is None and not hasattr(self, "coef_")
        rows = self._rows(X, y, sample_weight, reset=first)
        before = None if first else getattr(self, "_summary", None)
        has_factor = rows.p <= _MAX_BATCH_COLUMNS if first else before is not None
        if self.loss != "squared_error" or not has_factor:
            return self._keep_steps(self._continued(rows).partial_fit(rows.X, rows.y, rows.host_weights()))
        alpha, l1_ratio = self._penalty()
        with translated():
            # Factors from QR stay accurate when they are merged, whatever the later rows are.
            summary = summary_of(replace(rows.open(), is_batch=True), "tsqr")
            if before is not None:
                names = summary_record_of(before).schema
                summary = before + Summary(replace(summary_record_of(summary), schema=names))
        dtype = unsolved["dtype"] if unsolved else result_dtype(rows.X if first else self.coef_)
        for name in _RESULTS:
            self.__dict__.pop(name, None)
        self._summary = summary
        self._unsolved = _Unsolved(summary=summary, alpha=alpha, l1_ratio=l1_ratio, dtype=dtype)
        return self

    def _solve_for(self, name: str) -> object:
        """Return a result of `partial_fit`. A solve takes p³ operations, so it waits until one is read."""
        unsolved = vars(self).get("_unsolved")
        if unsolved is not None and name in _RESULTS:
            with translated():
                fit = unsolved["summary"].lasso(unsolved["alpha"], l1_ratio=unsolved["l1_ratio"])
            coef, intercept = self._parameters_of(fit, unsolved["dtype"])
            for result, value in zip(_RESULTS, (coef, intercept, 1, fit), strict=True):
                self.__dict__.setdefault(result, value)  # The user may have set one since.
            self._unsolved = None
        return object.__getattribute__(self, name)

    if not TYPE_CHECKING:  # which would then accept any name
        __getattr__ = _solve_for

    def _penalty(self) -> tuple[float, float]:
        """Return the alpha and the l1_ratio of the same elastic net."""
        alpha = check_number("alpha", self.alpha)
        if self.penalty == "elasticnet":
            return alpha, check_number("l1_ratio", self.l1_ratio, most=1.0)
        return alpha if self.penalty else 0.0, float(self.penalty == "l1")

    def _descended(self, rows: Rows, alpha: float, start: Floats | None, summary: Summary | None) -> Fit:
        data = rows.open()
        # The descent penalises the sum of the squared errors, and not their mean.
        if summary is not None:
            alpha *= summary.weight_sum
        elif alpha:
            alpha *= (
                data.count_rows() if rows.options["weights"] is None else column_stats(data).moments.weight
            )
        batch = self.batch_size
        state = self.random_state
        settings = Settings(
            alpha=alpha,
            batch=batch if batch in (None, "auto") else check_count("batch_size", batch),
            rate=None,
            max_epochs=check_count("max_iter", self.max_iter),
            tol=min(self.tol or 0.0, _TOL),
            seed=0 if state is None else int(check_random_state(state).randint(2**31 - 1)),
            start=start,
        )
        return fit_by_descent(data, settings)

    def _keep(self, fit: Fit, dtype: DTypeLike) -> None:
        super()._keep(fit, dtype)
        self.n_iter_ = 1 if fit.history is None else len(fit.history)

    def _parameters_of(self, fit: Fit, dtype: DTypeLike) -> tuple[Floats, PerTarget]:
        coef, intercept = super()._parameters_of(fit, dtype)
        return coef, np.array(intercept, dtype=dtype, ndmin=1)

    # scikit-learn's own steps

    def _stochastic(
        self, rows: Rows, steps: linear_model.SGDRegressor | None = None
    ) -> linear_model.SGDRegressor:
        """Return scikit-learn's estimator, with the parameters of this one."""
        if not is_on_host(rows.X):
            raise TypeError(
                'A loss other than "squared_error", and partial_fit on so many columns, take '
                "scikit-learn's own steps. Those need X in memory: NumPy, SciPy's sparse types or a frame."
            )
        steps = linear_model.SGDRegressor() if steps is None else steps
        shared = {name: getattr(self, name) for name in steps.get_params() if hasattr(self, name)}
        if self.learning_rate == "auto":
            del shared["learning_rate"]
        return steps.set_params(**shared)

    def _continued(self, rows: Rows) -> linear_model.SGDRegressor:
        """Return scikit-learn's estimator, at the coefficients of this one."""
        steps = self._stochastic(rows, getattr(self, "_steps", None) if hasattr(self, "coef_") else None)
        if hasattr(self, "coef_"):
            dtype = result_dtype(rows.X)
            steps.coef_ = np.array(self.coef_, dtype=dtype)
            steps.intercept_ = np.array(self.intercept_, dtype=dtype, ndmin=1)
            if self.average and getattr(self, "_steps", None) is None:
                raise ValueError("average cannot follow an exact fit. Call partial_fit from the start.")
        if hasattr(self, "result_"):
            steps.t_ = (
                1.0 + self.result_.n_rows * self.n_iter_
            )  # The rate has fallen as far as after those epochs.
        return steps

    def _keep_steps(self, steps: linear_model.SGDRegressor) -> Self:
        self.__dict__.pop("result_", None)
        self._unsolved = None
        self._summary = None
        self._steps = steps
        self.coef_ = steps.coef_
        self.intercept_ = steps.intercept_
        self.n_iter_ = steps.n_iter_
        self.t_ = steps.t_
        return self
