"""Estimators for scikit-learn, with its names and conventions. They also take CuPy and Dask input.

Each costs the reads and the memory of the function that it names, keeps the whole `Fit` in ``result_``, and
has these parameters:

fit_intercept : bool, default True
    Fit a constant term. It is never penalised.
n_jobs : int, optional
    CPU threads; by default all that the process may use.
device : {"auto", "cpu", "cuda"}, default "auto"
    Where to compute.

The ridge and lasso estimators solve exactly. They accept ``max_iter``, ``tol`` and ``random_state`` so that
code written for scikit-learn runs, and these have no effect.
"""

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Unpack

import numpy as np

from .._errors import require

require("sklearn", "sklearn")

# ruff: noqa: E402

from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._api.arguments import Options, check_count, check_number
from .._api.cross_validation.functions import lasso_cv, ridge_cv
from .._api.descent import gradient_descent
from .._api.fit import Fit
from .._api.inputs import open_data
from .._api.lasso import lasso
from .._api.ols import ols
from .._api.ridge import ridge
from .._api.summary import summarize, summary_record_of
from .._reductions.column_stats import column_stats
from .._types import Array, Floats
from ._base import Estimator, ValidatedEstimator
from ._splits import FoldOptions, Splitter

__all__ = ["ElasticNet", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV", "SGDRegressor"]


@dataclass(repr=False, eq=False, kw_only=True)
class _Exact(Estimator):
    max_iter: int | None = None
    tol: float | None = None
    random_state: int | np.random.RandomState | None = None

    @property
    def n_iter_(self) -> int:
        """1, since the solution is direct."""
        check_is_fitted(self)
        return 1


@dataclass(repr=False, eq=False)
class LinearRegression(Estimator):
    """Least squares, by `lsq_scale.ols`: minimise Σw·r².

    Examples
    --------
    >>> from lsq_scale.sklearn import LinearRegression
    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).predict([[4]])
    array([9.])
    """

    _keeps_single_column = True

    def _solve(self, X: Array, y: Array, options: Options) -> Fit:
        return ols(X, y, **options)

    @property
    def rank_(self) -> int | None:
        """The rank of X, centred if there is an intercept."""
        return self._fitted().rank


@dataclass(repr=False, eq=False)
class Ridge(_Exact):
    """Ridge regression, by `lsq_scale.ridge`: minimise Σw·r² + α‖b‖².

    Parameters
    ----------
    alpha : float, default 1.0
        α, the same for all targets.

    Examples
    --------
    >>> from lsq_scale.sklearn import Ridge
    >>> Ridge(alpha=2.0).fit([[1], [2], [3]], [2, 4, 6]).coef_
    array([1.])
    """

    alpha: float = 1.0

    def _solve(self, X: Array, y: Array, options: Options) -> Fit:
        return ridge(X, y, self.alpha, **options)


@dataclass(repr=False, eq=False)
class Lasso(_Exact):
    """The lasso, by `lsq_scale.lasso`: minimise Σw·r²/(2Σw) + α‖b‖₁.

    Parameters
    ----------
    alpha : float, default 1.0

    Examples
    --------
    >>> from lsq_scale.sklearn import Lasso
    >>> Lasso(alpha=0.5).fit([[0, 1], [2, 0], [0, 0], [2, 1]], [1, 5, 1, 5.5]).coef_
    array([1.625, 0.   ])
    """

    alpha: float = 1.0

    def _solve(self, X: Array, y: Array, options: Options) -> Fit:
        return lasso(X, y, self.alpha, **options)


@dataclass(repr=False, eq=False)
class ElasticNet(_Exact):
    """The elastic net, by `lsq_scale.lasso`: minimise Σw·r²/(2Σw) + αρ‖b‖₁ + ½α(1 - ρ)‖b‖².

    Parameters
    ----------
    alpha : float, default 1.0
    l1_ratio : float, default 0.5
        ρ, from 0 to 1.

    Examples
    --------
    >>> from lsq_scale.sklearn import ElasticNet
    >>> ElasticNet().fit([[0], [2]], [0, 4]).coef_
    array([1.])
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5

    def _solve(self, X: Array, y: Array, options: Options) -> Fit:
        return lasso(X, y, self.alpha, l1_ratio=self.l1_ratio, **options)


@dataclass(repr=False, eq=False)
class RidgeCV(ValidatedEstimator):
    """`Ridge` with the alpha of least held-out squared error, by `lsq_scale.ridge_cv`.

    Parameters
    ----------
    alphas : float or sequence of float, optional
        The candidates. By default, a grid that is extended until it holds the best.
    cv : int, splitter or iterable of splits, optional
        By default five contiguous folds. A splitter must hold out each row once, or be a `TimeSeriesSplit`.

    Examples
    --------
    >>> from lsq_scale.sklearn import RidgeCV
    >>> RidgeCV([0.1, 10, 1000], cv=6).fit([[1], [2], [3], [4], [5], [6]], [3, 1, 4, 6, 2, 7]).alpha_
    10.0
    """

    alphas: Any = None
    _: KW_ONLY
    cv: Splitter = None

    def _solve(self, X: Array, y: Array, options: Options, **folds: Unpack[FoldOptions]) -> Fit:
        alphas = [float(self.alphas)] if isinstance(self.alphas, numbers.Real) else self.alphas
        return ridge_cv(X, y, alphas, **folds, **options)

    @property
    def best_score_(self) -> float:
        """The negated mean squared error of `alpha_`, averaged over the folds."""
        return -float(self.mse_path_.mean(axis=1).min())


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(ValidatedEstimator, _Exact):
    """`Lasso` with the alpha of least held-out squared error, by `lsq_scale.lasso_cv`.

    Parameters
    ----------
    alphas : int or sequence of float, optional
        The candidates, as in `RidgeCV`. A count gives scikit-learn's grid, for one more read.
    eps : float, default 1e-3
        With a count: the smallest alpha over the largest.
    cv : int, splitter or iterable of splits, optional
        As in `RidgeCV`.

    Examples
    --------
    >>> import numpy as np
    >>> from lsq_scale.sklearn import LassoCV
    >>> X = np.cos(np.outer(np.arange(200), [1, 2, 3, 4]))
    >>> LassoCV().fit(X, 3 * X[:, 1] + np.sin(np.arange(200) ** 2)).coef_.round() + 0.0
    array([0., 3., 0., 0.])
    """

    alphas: Any = None
    eps: float = 1e-3
    cv: Splitter = None

    _several_targets = False

    def _solve(self, X: Array, y: Array, options: Options, **folds: Unpack[FoldOptions]) -> Fit:
        alphas = self._grid(X, y, options) if isinstance(self.alphas, numbers.Integral) else self.alphas
        return lasso_cv(X, y, alphas, **folds, **options)

    def _grid(self, X: Array, y: Array, options: Options) -> Floats:
        """Return scikit-learn's grid, which falls from max|Xᵀy| / Σw, where all coefficients are zero."""
        count = check_count("alphas", self.alphas)
        eps = check_number("eps", self.eps, 1e-300, 1.0)
        factor = summary_record_of(summarize(X, y, **options)).factor
        R = factor.about(self.fit_intercept)
        largest = np.abs(R[:, -1] @ R[:, :-1]).max() / factor.moments.weight
        return np.asarray(largest * np.geomspace(1, eps, count))


@dataclass(repr=False, eq=False)
class SGDRegressor(Estimator):
    """Mini-batch descent, by `lsq_scale.gradient_descent`: minimise Σw·r²/(2Σw) + ½α‖b‖².

    It needs no scaling of the columns, and converges to the minimum. A penalty costs one more read for Σw,
    unless there are no weights and the number of rows is known.

    Parameters
    ----------
    loss : {"squared_error"}
    penalty : {"l2", None}, default "l2"
    alpha : float, default 1e-4
    max_iter : int, default 1000
        The most epochs.
    tol : float or None, default 1e-10
        The relative error of the coefficients at which to stop; None goes on as far as rounding allows.
    learning_rate : {"auto", "constant"}, default "auto"
    eta0 : float, default 0.01
        The rate, where that is "constant".
    batch_size : int, None or "auto", default "auto"
    random_state : int or RandomState, optional
        Decides the order of the batches. Without it, the order is the same in every fit.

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
    max_iter: int = 1000
    tol: float | None = 1e-10
    learning_rate: str = "auto"
    eta0: float = 0.01
    batch_size: int | Literal["auto"] | None = "auto"
    random_state: int | np.random.RandomState | None = None

    _several_targets = False

    def _solve(self, X: Array, y: Array, options: Options) -> Fit:
        for name, choices in _DESCENT_CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(
                    f"{name} must be {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}."
                )
        alpha = check_number("alpha", self.alpha) if self.penalty else 0.0
        if alpha:  # gradient_descent penalises the sum of the squared errors, and not their mean
            alpha *= _weight_sum(X, y, options)
        state = self.random_state
        return gradient_descent(
            X,
            y,
            alpha=alpha,
            batch_size=self.batch_size,
            learning_rate="auto" if self.learning_rate == "auto" else check_number("eta0", self.eta0),
            max_epochs=check_count("max_iter", self.max_iter),
            tol=0.0 if self.tol is None else self.tol,
            seed=0 if state is None else int(check_random_state(state).randint(2**31 - 1)),
            **options,
        )

    @property
    def intercept_(self) -> Floats:
        """The constant term, of shape (1,)."""
        return np.atleast_1d(self._fitted().intercept)

    @property
    def n_iter_(self) -> int:
        """The epochs that ran."""
        history = self._fitted().history
        return 0 if history is None else len(history)


_DESCENT_CHOICES = {
    "loss": ("squared_error",),
    "penalty": ("l2", None),
    "learning_rate": ("auto", "constant"),
}


def _weight_sum(X: Array, y: Array, options: Options) -> float:
    data = open_data(X, y, options).read_once()
    return data.count_rows() if options["weights"] is None else column_stats(data).moments.weight
