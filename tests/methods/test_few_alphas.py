"""Leaving one out by a Cholesky factor for each alpha, against refits and against the spectrum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._methods.cross_validation.few_alphas import FewAlphas

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

ALPHAS = np.array([0.1, 1.0, 10.0])
N = 400
P = 132


def problem(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, P)) + 1e3
    if kind.startswith("one-hot"):
        X = np.hstack([np.eye(P // 3)[rng.integers(0, P // 3, N)] for _ in range(3)])
    elif kind == "sparse":
        X = (X - 1e3) * (rng.random((N, P)) < 0.02)
    y = X @ rng.standard_normal(P) + rng.standard_normal(N) * (1e-9 if kind == "almost exact" else 1)
    if kind in ("units", "almost exact"):
        X *= 10 ** rng.uniform(-3 if kind == "units" else 3, 5, P)
    elif kind == "one-hot and far":
        X = np.column_stack([X, 1e9 + rng.standard_normal(N)])
    elif kind == "outlier":
        X[7, 0] = 1e6
    return sparse.csr_array(X) if kind.startswith(("one-hot", "sparse")) else X, y


@pytest.mark.parametrize("kind", ["plain", "units", "sparse", "one-hot", "one-hot and far"])
def test_residuals_are_those_of_refits(kind):
    X, y = problem(kind)
    w = np.linspace(0, 2, N)
    few = FewAlphas.of(open_data(X, y, {"weights": w}), "auto", False, ALPHAS)
    positions, found = few.residuals(ALPHAS)
    assert positions.tolist() == list(range(1, N))
    for i in (1, 7, N - 1):
        fits = [lsq.ridge(X, y, alpha, weights=w * (np.arange(N) != i), method="tsqr") for alpha in ALPHAS]
        assert_allclose(
            found[i - 1], [np.sqrt(w[i]) * (y[i] - fit.predict(X[[i]])) for fit in fits], rtol=1e-9
        )


@pytest.mark.parametrize("kind", ["plain", "units", "one-hot", "outlier", "almost exact"])
@pytest.mark.parametrize("standardize", [False, True])
def test_it_agrees_with_the_spectrum(kind, standardize):
    X, y = problem(kind)
    Y = np.column_stack([y, np.cos(np.arange(N) ** 2)])
    options = {"folds": "loo", "standardize": standardize, "per_target": standardize}
    fit, by_spectrum = (lsq.ridge_cv(X, Y, ALPHAS, method=method, **options) for method in ("auto", "tsqr"))
    assert_allclose(fit.cv.mse, by_spectrum.cv.mse, rtol=1e-9)
    assert_allclose(fit.cv.path, by_spectrum.cv.path, atol=1e-11 * np.abs(fit.cv.path).max())
    assert_allclose(fit.rss, by_spectrum.rss, rtol=1e-9)


@pytest.mark.parametrize("kind", ["outlier", "almost exact"])
def test_it_leaves_what_would_cancel(kind):
    assert FewAlphas.of(open_data(*problem(kind), {}), "auto", False, ALPHAS) is None


def test_every_backend(backend):
    X, y = problem("plain")
    fit = lsq.ridge_cv(backend.put(X), backend.put(y), ALPHAS, folds="loo")
    assert_allclose(fit.cv.mse, lsq.ridge_cv(X, y, ALPHAS, folds="loo", method="tsqr").cv.mse, rtol=1e-9)
