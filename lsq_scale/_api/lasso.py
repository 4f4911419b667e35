"""The lasso and the elastic net."""

from typing import Unpack

from .._methods.direct import accurate_factor
from .._methods.lasso import solve_lasso
from .arguments import Data, Method, Options, check_flag, check_number, fitting
from .fit import Fit
from .inputs import open_data
from .records import fit_record


@fitting
def lasso(
    X: Data,
    y: Data = None,
    /,
    alpha: float = 1.0,
    *,
    l1_ratio: float = 1.0,
    standardize: bool = False,
    method: Method = "auto",
    **options: Unpack[Options],
) -> Fit:
    """Fit the lasso or the elastic net: minimise Σw·r²/(2Σw) + αρ‖b‖₁ + ½α(1 - ρ)‖b‖², as scikit-learn does.

    It costs the reads and the memory of `summarize`. An active-set method then finds the exact solution,
    with exact zeros, so there is no tolerance to set. It is refined as in `ols`.

    Parameters
    ----------
    X, y
        As in `ols`. Each of several targets gets its own lasso.
    alpha : float, default 1.0
        The strength α of the penalty. With 0 this is `ols`.
    l1_ratio : float, default 1.0
        ρ, from 0 to 1. With 0 this is `ridge`, with α·Σw as its alpha.
    standardize : bool, default False
        As in `ridge`.
    method : {"auto", "gram", "tsqr"}, default "auto"
        As in `ols`.

    Returns
    -------
    Fit
        `converged` tells whether the duality gap is closed; if not, there is a `ConvergenceWarning`.
        Of several solutions it holds that of minimum norm, and a `RankWarning` names the columns.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> lsq.lasso([[0, 1], [2, 0], [0, 0], [2, 1]], [1, 5, 1, 5.5], alpha=0.5).coef
    array([1.625, 0.   ])
    """
    alpha = check_number("alpha", alpha)
    l1_ratio = check_number("l1_ratio", l1_ratio, most=1.0)
    standardize = check_flag("standardize", standardize)
    data = open_data(X, y, options, defer_levels=True)
    with data.blas_limited():
        factor = accurate_factor(data, method)
        estimate, converged = solve_lasso(
            factor, data.intercept, data.schema.names, data, alpha, l1_ratio, standardize
        )
    return Fit(fit_record(estimate, data, alpha=alpha, l1_ratio=l1_ratio, converged=converged))
