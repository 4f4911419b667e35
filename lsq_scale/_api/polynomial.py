"""Polynomial regression, with a given degree or a validated one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

import numpy as np

from .._errors import listing
from .._methods.choice import check_method
from .._methods.cross_validation.training import Folds, mean_score
from .._methods.direct import accurate_factor, check_refine
from .._methods.polynomial.basis import Basis
from .._methods.polynomial.degrees import errors_of_degrees
from .._methods.polynomial.fit import MAX_DEGREE, expanded, solve_polynomial
from .._methods.polynomial.path import plain_path
from .._model.factor import RFactor
from .._model.records import FitRecord
from .._sources.dataset import Dataset
from .arguments import Data, Method, Options, Refine, check_count, fitting
from .cross_validation.arguments import Split, check_candidates, open_folds, validating, with_scores
from .fit import Fit
from .inference import Cov, Inference
from .inputs import require_rereadable
from .records import fit_record

_PURPOSE = "A polynomial, which chooses its basis first,"


@fitting
def polyfit(
    x: Data,
    y: Data,
    /,
    degree: int,
    *,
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
    """Fit a polynomial: minimise Σw·(y - intercept - b₁x - … - b_d·x^d)².

    It costs one read to choose a basis that suits the values of x, then the reads and memory of `ols`. So it
    is stable at high degree, for x far from zero, and beside outliers.

    Parameters
    ----------
    x, y
        One column and its targets, or a formula with one term, such as ``"y ~ x"``, and a table or path.
    degree : int
        From 0 to 100. If x has too few distinct values for it, the higher powers get 0, with a
        `RankWarning`.
    method, refine, cov, cluster, lags, time, unit, diagnostics
        As in `ols`.

    Returns
    -------
    Fit
        ``coef[k]`` belongs to x^(k+1). Evaluate the fit by `predict` or `polynomial`: a sum of plain powers
        can lose every digit.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> fit = lsq.polyfit([0, 1, 2, 3, 4], [1, 6, 17, 34, 57], 2)
    >>> print(fit.intercept, fit.coef, fit.predict([10]).round(9))
    1.0 [2. 3.] [321.]
    """
    degree = _check_degree("degree", degree)
    inference = Inference.of(
        x, cov=cov, cluster=cluster, lags=lags, time=time, unit=unit, diagnostics=diagnostics
    )
    require_rereadable(x, y, _PURPOSE)
    data = inference.open(x, y, options)
    check_refine(data, refine)
    with data.blas_limited():
        basis = _basis(data, degree, degree, method)
        factor = accurate_factor(expanded(data, basis), method)
        return Fit(_solve(data, basis, factor, refine, inference))


@fitting
@validating
def polyfit_cv(
    x: Data,
    y: Data,
    /,
    degrees: Iterable[int],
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
    """Fit `polyfit` with the degree whose mean squared error, averaged over the held-out folds, is least.

    All degrees together cost the reads of one `polyfit` of the highest. A training set that covers only a
    part of the range of x may take further reads, and degrees whose coefficients lack digits share one.

    Parameters
    ----------
    x, y, method, refine, cov, cluster, lags, time, unit, diagnostics
        As in `polyfit`.
    degrees : sequence of int
        The candidates, such as ``range(1, 11)``. Of two that do equally well, the lower wins.

    Returns
    -------
    Fit
        The fit to all rows, with its `degree`, and every candidate's results in `cv`.

    Examples
    --------
    >>> import numpy as np
    >>> import lsq_scale as lsq
    >>> x = np.linspace(-2, 2, 50)
    >>> lsq.polyfit_cv(x, x**3 - x + (-1) ** np.arange(50) / 4, range(8)).degree
    3
    """
    candidates = check_candidates("degrees", degrees, _check_degree).astype(np.int64)
    inference = Inference.of(
        x, cov=cov, cluster=cluster, lags=lags, time=time, unit=unit, diagnostics=diagnostics
    )
    require_rereadable(x, y, _PURPOSE)
    data, plan = open_folds(x, y, options, folds, split, seed, inference)
    check_refine(data, refine)
    with data.blas_limited():
        basis = _basis(data, int(candidates.min()), int(candidates.max()), method)
        found = Folds.of(expanded(data, basis), plan, method, exact=expanded(data, basis, exactly=True))
        errors = errors_of_degrees(data, plan, found, basis, candidates)
        path = plain_path(data, basis, found.factor, candidates, may_refine=bool(refine))
        best = int(np.lexsort([candidates, mean_score(errors)])[0])
        basis = replace(basis, degree=int(candidates[best]))
        fit = _solve(data, basis, found.factor, refine, inference)
    return Fit(with_scores(fit, candidates, path, errors, best))


def _solve(data: Dataset, basis: Basis, factor: RFactor, refine: Refine, inference: Inference) -> FitRecord:
    estimate = solve_polynomial(data, basis, factor, refine)
    columns = expanded(data, basis, exactly=estimate.inverse_factor_low is not None)
    return inference.add_to(fit_record(estimate, data, basis=basis), columns)


def _check_degree(name: str, value: object) -> int:
    degree = check_count(name, value, least=0)
    if degree > MAX_DEGREE:
        raise ValueError(f"{name} must be at most {MAX_DEGREE}, not {value!r}.")
    return degree


def _basis(data: Dataset, lowest: int, highest: int, method: str) -> Basis:
    check_method(method)
    data.find_levels()
    names = data.schema.names
    if len(names) != 1:
        raise ValueError(
            f"A polynomial takes one column as x, but there are {len(names):,}: {listing(names) or 'none'}. "
            'For several, give ols their powers, as in "y ~ a + I(a**2) + b".'
        )
    if not lowest and not data.intercept:
        raise ValueError("A polynomial of degree 0 without an intercept has nothing to fit.")
    data.require_rereadable(_PURPOSE)
    return Basis.of(data, highest)
