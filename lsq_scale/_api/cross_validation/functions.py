"""Cross-validated least squares, ridge and lasso."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np

from ..._messages import Keyword, Message
from ..._methods.cross_validation.held_out import errors_of_least_squares
from ..._methods.cross_validation.ridge import RidgeValidation
from ..._methods.cross_validation.search import warn_of_edges
from ..._methods.cross_validation.training import Folds, check_unpenalised
from ..._methods.direct import check_refine, complete
from ..._methods.lasso import search_lasso, solve_lasso
from ..._solvers.lasso.solution import Lasso
from ..arguments import Data, Method, Options, Refine, check_flag, check_number, fitting
from ..fit import Fit
from ..inference import Cov, Inference
from ..inputs import open_data, require_rereadable
from ..lasso import checked_penalty
from ..records import fit_record
from .arguments import Split, check_candidates, leaves_one_out, open_folds, validating, with_scores


@fitting
@validating
def ols_cv(
    X: Data,
    y: Data = None,
    /,
    *,
    folds: Data = 5,
    split: Split = "shuffle",
    seed: int = 0,
    method: Method = "auto",
    refine: Refine = "auto",
    cov: Cov = "classical",
    cluster: Data = None,
    lags: int | None = None,
    time: Data = None,
    unit: Data = None,
    diagnostics: bool = False,
    **options: Unpack[Options],
) -> Fit:
    """Minimise Σw·r², as `ols` does, and measure the error of that fit on held-out rows.

    It costs the reads of `summarize`, and memory for a few p × p matrices for each fold.

    Parameters
    ----------
    X, y, method, refine, cov, cluster, lags, time, unit, diagnostics
        As in `ols`.

    Returns
    -------
    Fit
        The fit to all rows. ``cv.mse[0]`` holds the mean squared error on each fold.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> lsq.ols_cv([1, 2, 3, 4], [1, 2, 3, 5], folds=2, split="contiguous").cv.mse
    array([[2.5, 0.5]])
    """
    inference = Inference.of(
        X, cov=cov, cluster=cluster, lags=lags, time=time, unit=unit, diagnostics=diagnostics
    )
    if refine is True:
        require_rereadable(X, y, "refine=True")
    data, plan = open_folds(X, y, options, folds, split, seed, inference)
    check_refine(data, refine)
    with data.blas_limited():
        found = Folds.of(data, plan, method)
        check_unpenalised(found.whole, found.training, "They are scored with the solution of minimum norm.")
        errors = errors_of_least_squares(found)
        estimate = complete(found.whole, data, refine)
        fit = inference.add_to(fit_record(estimate, data), data)
    path = estimate.linear.slopes[None]
    return Fit(with_scores(fit, np.zeros(1), path, errors[None], best=0))


@fitting
@validating
def ridge_cv(
    X: Data,
    y: Data = None,
    /,
    alphas: Iterable[float] | None = None,
    *,
    folds: Data = 5,
    split: Split = "shuffle",
    seed: int = 0,
    per_target: bool = False,
    standardize: bool = False,
    method: Method = "auto",
    **options: Unpack[Options],
) -> Fit:
    """Fit `ridge` with the alpha whose mean squared error, averaged over the held-out folds, is least.

    Each training set is fitted with the same α in Σw·r² + α‖b‖², as a scikit-learn grid search does.
    It costs the reads of `summarize`, and a few p × p matrices and one SVD for each fold. With
    ``folds="loo"`` each row is left out in turn, exactly and in closed form, for one SVD and a further read.

    Parameters
    ----------
    X, y, standardize, method
        As in `ridge`. Each training set is standardised by its own deviations; with "loo", by those of all
        rows.
    alphas : sequence of float, optional
        The candidates; if the best is the smallest or the largest, there is a `ConvergenceWarning`.
        By default, a grid that is extended until it holds the best.
    per_target : bool, default False
        Choose an alpha for each column of a two-dimensional y.

    Returns
    -------
    Fit
        The fit to all rows, with its `alpha`, and every candidate's results in `cv`.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> lsq.ridge_cv([1, 2, 3, 4, 5, 6], [3, 1, 4, 6, 2, 7], [0.1, 10, 1000], folds=6).alpha
    10.0
    """
    standardize = check_flag("standardize", standardize)
    per_target = check_flag("per_target", per_target)
    given = None if alphas is None else check_candidates("alphas", alphas, check_number)
    plan = None
    if not leaves_one_out(folds):
        data, plan = open_folds(X, y, options, folds, split, seed)
    elif split != "shuffle":
        raise ValueError(Message(Keyword("folds", "loo"), " trains on all other rows, so it takes no split."))
    else:
        require_rereadable(X, y, 'folds="loo"')
        data = open_data(X, y, options, defer_levels=True)
    per_target = per_target and not data.schema.vector
    with data.blas_limited():
        validation = RidgeValidation.of(data, plan, method, standardize, given)
        found = validation.search(given, per_target)
        warn_of_edges(given, found.path, found.best)
        alpha = found.alphas[found.best] if per_target else float(found.alphas[found.best[0]])
        fit = fit_record(validation.refit(alpha), data, alpha=alpha)
    errors = found.errors if per_target else found.errors[..., 0]
    return Fit(with_scores(fit, found.alphas, found.path, errors, found.best))


@fitting
@validating
def lasso_cv(
    X: Data,
    y: Data = None,
    /,
    alphas: Iterable[float] | None = None,
    *,
    folds: Data = 5,
    split: Split = "shuffle",
    seed: int = 0,
    l1_ratio: float = 1.0,
    standardize: bool = False,
    method: Method = "auto",
    **options: Unpack[Options],
) -> Fit:
    """Fit `lasso` with the alpha whose mean squared error, averaged over the held-out folds, is least.

    It costs the reads of `summarize`, and a few p × p matrices for each fold. Each alpha starts from the
    solution for a larger one, and is solved to 11 digits.

    Parameters
    ----------
    X, y, l1_ratio, standardize, method
        As in `lasso`. Each training set is standardised by its own deviations.
    alphas : sequence of float, optional
        As in `ridge_cv`. The default grid falls from the alpha that makes every coefficient zero.

    Returns
    -------
    Fit
        The fit to all rows, with its `alpha`, and every candidate's results in `cv`.

    Examples
    --------
    >>> import numpy as np
    >>> import lsq_scale as lsq
    >>> X = np.cos(np.outer(np.arange(200), [1, 2, 3, 4]))
    >>> fit = lsq.lasso_cv(X, 3 * X[:, 1] + np.sin(np.arange(200) ** 2))
    >>> fit.coef.round() + 0.0
    array([0., 3., 0., 0.])
    """
    penalty = checked_penalty(l1_ratio, standardize)
    given = None if alphas is None else check_candidates("alphas", alphas, check_number)
    data, plan = open_folds(X, y, options, folds, split, seed)
    with data.blas_limited():
        found = Folds.of(data, plan, method)
        candidates, path, errors, best = search_lasso(found, penalty, given, data.threads)
        warn_of_edges(given, path, best)
        solver = Lasso(float(candidates[best]), penalty, start=path[best])
        estimate, converged = solve_lasso(found.factor, data.intercept, data.schema.names, data, solver)
    fit = fit_record(estimate, data, alpha=solver.alpha, l1_ratio=penalty.l1_ratio, converged=converged)
    return Fit(with_scores(fit, candidates, path, errors, best))
