"""One adapter for each way to fit. Each returns the intercept and the slopes, on the host.

A peer gets the same values in the same memory order as we do. What it needs besides, such as a column of
ones, is made before the clock starts, and it is asked for no standard errors unless the race is about them.
Like us it leaves the data as it is, and keeps its own check for NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..suite.devices import cupy, parameters, synchronize
from .race import Entry, Rules

# A call on a card takes milliseconds, and leaves nothing spinning. A kernel that lost one row in a billion
# would still give nine digits, so ours are held to the eleven that they promise.
ON_CARD = Rules(rest=0, turn=0.1, least_turns=2, enough=1.0, least_digits=11, after_error=synchronize)


def ours(name: str, function: Callable[..., Any], X: Any, y: Any, exact: Any, **options: Any) -> Entry:
    def call() -> Any:
        fit = function(X, y, **options)
        _ = fit.stderr  # computed on request, and part of what the targets promise
        return parameters(fit)

    return Entry(name, call, exact)


def with_ones(X: Any, xp: Any = np) -> Any:
    return xp.column_stack([xp.ones(len(X), X.dtype), X])


def bare_products(X: Any, y: Any) -> Entry:
    return Entry("bare X.T @ X, X.T @ y", lambda: (X.T @ X, X.T @ y))


def normal_equations(X: Any, y: Any, exact: Any, xp: Any = np) -> Entry:
    ones = xp.ones_like(y)

    def call() -> Any:
        means, mean = ones @ X / len(X), y.mean()  # BLAS adds tall columns faster than X.mean(0) does
        centred = X - means
        slopes = xp.linalg.solve(centred.T @ centred, centred.T @ (y - mean))
        return [float(mean - means @ slopes), *slopes.tolist()]

    return Entry("centred normal equations", call, exact)


def _estimator(name: str, model: Any, X: Any, y: Any, exact: Any) -> Entry:
    def call() -> Any:
        model.fit(X, y)
        return [float(model.intercept_), *model.coef_.tolist()]

    return Entry(name, call, exact)


def sklearn_ols(X: Any, y: Any, exact: Any) -> Entry:
    from sklearn.linear_model import LinearRegression

    # The default tolerance drops every direction past κ = 1e6, and is no faster.
    return _estimator("sklearn LinearRegression", LinearRegression(tol=0), X, y, exact)


def sklearn_ridge(X: Any, y: Any, exact: Any, alpha: float) -> Entry:
    from sklearn.linear_model import Ridge

    return _estimator("sklearn Ridge", Ridge(alpha, solver="cholesky"), X, y, exact)


def numpy_lstsq(design: Any, y: Any, exact: Any) -> Entry:
    # The default cut-off grows with the number of rows, and would drop real directions.
    return Entry("numpy.linalg.lstsq", lambda: np.linalg.lstsq(design, y, rcond=-1)[0], exact)


def _statsmodels(design: Any, y: Any, **options: Any) -> Any:
    from statsmodels.regression.linear_model import OLS

    # "pinv" is its faster method, and hasconst spares it a search for the constant.
    return OLS(y, design, hasconst=True).fit(method="pinv", **options)


def statsmodels_ols(design: Any, y: Any, exact: Any, errors: bool = False) -> Entry:
    def call() -> Any:
        results = _statsmodels(design, y)
        _ = errors and results.bse
        return results.params

    return Entry("statsmodels OLS", call, exact)


def statsmodels_hc1(design: Any, y: Any, exact: Any) -> Entry:
    """The answer is the slopes' standard errors."""
    return Entry("statsmodels HC1", lambda: _statsmodels(design, y, cov_type="HC1").bse[1:], exact)


def dask_lstsq(design: Any, y: Any, exact: Any) -> Entry:
    import dask.array as da

    libraries = ThreadpoolController()

    def call() -> Any:
        with libraries.limit(limits=1, user_api="blas"):  # Dask's own threads fill the cores
            return da.linalg.lstsq(design, y)[0].compute()

    return Entry("dask.array.linalg.lstsq", call, exact)


def on_card(name: str, launch: Callable[[], Any]) -> Entry:
    """For a call that gives no answer to wait for."""
    return Entry(name, lambda: (launch(), synchronize()), rules=ON_CARD)


def pinned_copy(size: int) -> Entry:
    """Upload so many bytes, from one buffer again and again: pinning gigabytes would take seconds."""
    copies = -(-size // 2**28)
    count = size // copies
    source = np.frombuffer(cupy.cuda.alloc_pinned_memory(count), np.uint8, count)
    source[:] = np.frombuffer(np.random.default_rng(0).bytes(count), np.uint8)
    target = cupy.empty(count, np.uint8)
    return on_card("copy from pinned memory", lambda: [target.set(source) for _ in range(copies)])


def cublas_gram(X: Any) -> Entry:
    return on_card("bare X.T @ X", lambda: X.T @ X)


def cupy_qr(X: Any) -> Entry:
    return on_card('cupy.linalg.qr(mode="r")', lambda: cupy.linalg.qr(X, mode="r"))


def cupy_lstsq(design: Any, y: Any, exact: Any) -> Entry:
    cut = np.finfo(design.dtype).eps
    return Entry("cupy.linalg.lstsq", lambda: cupy.linalg.lstsq(design, y, rcond=cut)[0].get(), exact)


def torch_lstsq(design: Any, y: Any, exact: Any) -> Entry:
    """Without PyTorch for CUDA, the entry is listed and not run."""
    entry = Entry("torch.linalg.lstsq", exact=exact)
    try:
        import torch
    except ImportError:
        return entry

    def call() -> Any:
        A = torch.from_dlpack(design)  # a view, made in microseconds
        b = torch.from_dlpack(y)[:, None]
        return torch.linalg.lstsq(A, b, driver="gels").solution.cpu().numpy()

    if torch.cuda.is_available():
        torch.cuda.empty_cache()  # what it kept from the last problem
        entry.call = call
    return entry


def cuml_ols(X: Any, y: Any, exact: Any) -> Entry:
    """Without cuML, the entry is listed and not run."""
    name = "cuML LinearRegression"
    try:
        from cuml import LinearRegression
    except ImportError:
        return Entry(name)
    return _estimator(name, LinearRegression(algorithm="eig", output_type="numpy"), X, y, exact)
