"""Conjugate gradients on the rows' side of wide sparse data."""

from contextlib import nullcontext

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._backends import Block
from lsq_scale._methods.iterative import sparse as solver
from lsq_scale._methods.iterative.repeats import DistinctRows

pytestmark = pytest.mark.usefixtures("one_blas_thread", "kernels")

N = 21


@pytest.fixture(autouse=True)
def _small_problems_count_as_large(monkeypatch):
    monkeypatch.setattr(solver, "_DIRECT", 8)
    monkeypatch.setattr(solver, "_DIRECT_FOR_STDERR", 8)


@pytest.fixture
def only_the_rows_side(monkeypatch):
    monkeypatch.delattr(solver, "Descent")


def problem(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, 70)) * (rng.random((N, 70)) < 0.15)
    if kind == "long columns":
        X[:, :3] = rng.standard_normal((N, 3)) * [30, 1e3, 1e6] + [0, 2000, 1.7e9]
        X[:, 3:5] = 1e4 * np.eye(2)[rng.integers(2, size=N)]
    elif kind == "unlike rows":
        X *= 10 ** rng.uniform(-3, 3, (N, 1))
    elif kind == "close rows":
        X[1] = X[0] + X[1] / 100
    elif kind == "constant and repeated columns":
        X[:, :3] = [0.0, 3.0, 0.0]
        X[:, 3] = X[:, 4]
    return X, 1e3 + rng.standard_normal(N), 10 ** rng.uniform(-2, 2, N)


@mpmath.workdps(70)
def exact(X, y, w, alpha, intercept, scales=1.0):
    """Return the slopes, the intercept and Σw·r², from the bordered system of the rows."""
    n = len(X)
    Z = mpmath.matrix(X.tolist()) * mpmath.diag([1 / mpmath.mpf(s) for s in scales * np.ones(X.shape[1])])
    K = mpmath.zeros(n + 1)
    K[:n, :n] = Z * Z.T + mpmath.diag([alpha / mpmath.mpf(each) for each in w])
    K[n, n] = int(not intercept)
    for i in range(n):
        K[i, n] = K[n, i] = int(intercept)
    a = mpmath.lu_solve(K, [*y, 0])
    slopes = np.array(list(Z.T * a[:n, 0]), dtype=float) / scales
    return slopes, float(a[n]), float(sum((alpha * a[i]) ** 2 / w[i] for i in range(n)))


def assert_slopes(fit, slopes, X, y):
    assert fit.method == "conjugate-gradient"
    spread = X.std(axis=0)
    assert_allclose(fit.coef * spread, slopes * spread, rtol=1e-11, atol=1e-11 * y.std() / 16)
    assert np.linalg.norm(fit.coef - slopes) < 1e-11 * np.linalg.norm(slopes)


KINDS = ["plain", "long columns", "unlike rows", "close rows", "constant and repeated columns"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [True, False])
def test_ols_has_the_minimum_norm(only_the_rows_side, kind, intercept):
    X, y, w = problem(kind)
    with pytest.warns(lsq.RankWarning, match="minimum norm"):
        fit = lsq.ols(sparse.csr_array(X), y, weights=w, intercept=intercept)
    slopes, constant, _ = exact(X, y, w, 0.0, intercept)
    assert_slopes(fit, slopes, X, y)
    assert_allclose(fit.intercept, constant, rtol=1e-11)
    assert (fit.rank, fit.df_resid, fit.rss, fit.r2) == (N - intercept, 0, 0, 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("alpha", "intercept"), [(1e-9, True), (1.0, False), (1e9, True)])
def test_ridge_has_its_digits(only_the_rows_side, kind, alpha, intercept):
    X, y, w = problem(kind)
    fit = lsq.ridge(sparse.csr_array(X), y, alpha, weights=w, intercept=intercept)
    slopes, constant, rss = exact(X, y, w, alpha, intercept)
    assert_slopes(fit, slopes, X, y)
    assert_allclose([fit.intercept, fit.rss], [constant, rss], rtol=1e-10)
    assert_allclose(fit.r2, 1 - rss / (w @ (y - np.average(y, weights=w)) ** 2), rtol=1e-9, atol=1e-14)


def test_standardized_columns_and_several_targets(only_the_rows_side):
    X, y, _ = problem("long columns")
    X = X[:, X.any(axis=0)]
    fit = lsq.ridge(sparse.csr_array(X), np.c_[np.full(N, 2.5), y], 3.0, standardize=True)
    slopes = exact(X, y, np.ones(N), 3.0, True, X.std(axis=0))[0]
    assert_allclose(fit.coef, np.c_[0 * slopes, slopes], rtol=1e-10)
    assert fit.intercept[0] == 2.5


@pytest.mark.parametrize("alpha", [0.0, 1e-12, 2.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_equal_and_empty_rows_are_merged(only_the_rows_side, alpha, intercept):
    X, y, w = problem("plain")
    X[[3, 9]] = X[1]
    X[[5, 6]] = 0.0
    with pytest.warns(lsq.RankWarning) if not alpha else nullcontext():
        fit = lsq.ridge(sparse.csr_array(X), y, alpha, weights=w, intercept=intercept)
    slopes, constant, rss = exact(X, y, w, alpha or 1e-30, intercept)
    assert_slopes(fit, slopes, X, y)
    assert_allclose([fit.intercept, fit.rss], [constant, rss], rtol=1e-11)
    assert_allclose(fit.r2, 1 - rss / (w @ (y - intercept * np.average(y, weights=w)) ** 2), rtol=1e-10)
    assert fit.rank == (None if alpha else N - 4)


def test_rows_that_differ_only_below_the_rounding_of_a_product_are_kept_apart():
    X = sparse.csr_array([[1.0, 0.0], [1.0, 1e-20], [1.0, 0.0]])
    rows = DistinctRows.of(Block(X=X, y=np.array([[1.0], [5.0], [2.0]])), intercept=True)
    assert rows.w.tolist() == [2, 1] and rows.y.hi[:, 0].tolist() == [1.5, 5]


@pytest.mark.parametrize("same_target", [True, False])
def test_dependent_rows_are_left_to_the_columns_side(same_target):
    """Where y obeys the dependence, only the random right side shows it."""
    X, y, _ = problem("plain")
    X = np.round(8 * X)
    y = np.round(8 * y)
    X[2] = (X[0] + X[1]) / 2
    y[2] = (y[0] + y[1]) / 2 + (not same_target)
    with pytest.warns(lsq.RankWarning, match="minimum norm"):
        fit = lsq.ols(sparse.csr_array(X), y)
    assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()), atol=1e-11)
    assert fit.rank == N - 2
