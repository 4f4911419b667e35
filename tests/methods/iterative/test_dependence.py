"""On dependent columns, descent gives the solution of minimum norm, as the direct methods do."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq

batches = pytest.mark.parametrize("batch_size", [None, 64])


def problem(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return X, X @ rng.uniform(1, 2, p) + 5 + rng.standard_normal(n)


def by_svd(X, y, alpha=0.0):
    """Solve a problem with more columns than rows."""
    U, s, V = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return (y @ U[:, :-1] * s[:-1] / (s[:-1] ** 2 + alpha)) @ V[:-1]


def test_a_weak_penalty_is_resolved():
    X, y = problem(5, 30)
    X *= np.logspace(0, 2, 30)
    fit = lsq.gradient_descent(X, y, alpha=1e-12)
    assert fit.converged
    assert_allclose(fit.coef, by_svd(X, y, 1e-12), rtol=1e-8)


def test_a_penalty_too_weak_to_resolve_is_not_convergence():
    """Beside every dummy and the intercept, the rounding in a gradient outweighs this penalty."""
    level = np.random.default_rng(1).choice(3, 3000, p=[0.7, 0.2, 0.1])
    with pytest.warns(lsq.ConvergenceWarning, match="nearly dependent"):
        fit = lsq.gradient_descent(np.eye(3)[level], level + problem(3000, 1)[1], alpha=1e-14)
    assert not fit.converged


@batches
@pytest.mark.parametrize("unit", [1.0, 1e8])
def test_dummies_a_duplicate_and_a_sum(backend, batch_size, unit):
    Z, y = problem(400, 4)
    level = np.random.default_rng(1).choice(4, 400, p=[0.6, 0.25, 0.1, 0.05])
    X, y = np.c_[np.eye(4)[level], Z * [unit, 1, 1, 1], Z[:, 0] * unit, 1000 * Z[:, 1] + Z[:, 2]], y + level
    with pytest.warns(lsq.RankWarning, match=r"'x5', 'x6', 'x8', 'x9'\. .* minimum norm\. Leave"):
        fit = lsq.gradient_descent(backend.put(X), backend.put(y), batch_size=batch_size)
    with pytest.warns(lsq.RankWarning):
        direct = lsq.ols(X, y)
    assert fit.converged
    assert_allclose([fit.intercept, *fit.coef], [direct.intercept, *direct.coef], rtol=1e-8)


@pytest.mark.parametrize("shape", [(2, 4), (20, 30), (20, 200)])
def test_more_columns_than_rows(backend, shape):
    X, y = problem(*shape)
    X *= np.logspace(0, 2, shape[1])
    with pytest.warns(lsq.RankWarning, match=r"minimum norm\. Leave"):
        fit = lsq.gradient_descent(backend.put(X), backend.put(np.c_[y, -2 * y]))
    exact = by_svd(X, y)
    assert_allclose(fit.coef, np.c_[exact, -2 * exact], atol=1e-10 * np.abs(exact).max())


def test_many_dependencies_among_sparse_columns():
    Z = sparse.random_array((600, 40), density=0.1, rng=0)
    y = problem(600, 1)[1]
    with pytest.warns(lsq.RankWarning, match=r"minimum norm\. Leave"):
        fit = lsq.gradient_descent(sparse.hstack([Z, 2 * Z]), y)
    b = lsq.ols(Z, y).coef
    assert_allclose(fit.coef, np.r_[b, 2 * b] / 5, atol=1e-9)


def test_the_minimum_norm_never_costs_the_fit():
    """The shortest solution writes the small column as a difference of two large ones."""
    Z, _ = problem(50, 2)
    X, y = np.c_[Z * [1e4, 1e-4], Z @ [1e4, 1e-4]], Z @ [1, 2]
    with pytest.warns(lsq.RankWarning):
        assert_allclose(lsq.gradient_descent(X, y).predict(X), y, rtol=0, atol=1e-7)


def test_correlated_columns_converge_beside_any_dependence():
    rng = np.random.default_rng(2)
    for _ in range(40):
        Z = 0.03 * rng.standard_normal((300, 5)) + rng.standard_normal((300, 1))
        X = np.c_[Z, np.eye(4)[rng.integers(4, size=300)], 2.54 * Z[:, 0]]
        y = X @ rng.standard_normal(10) + rng.standard_normal(300)
        with pytest.warns(lsq.RankWarning):
            assert_allclose(lsq.gradient_descent(X, y).coef, lsq.ols(X, y).coef, atol=1e-8)


@pytest.mark.parametrize("put", [np.asarray, sparse.csr_array])
def test_the_minimum_norm_in_units_that_are_far_apart(put):
    X, y = problem(12, 60)
    X *= np.logspace(0, 80, 60)
    with pytest.warns(lsq.RankWarning, match="They get the solution of minimum norm"):
        fit = lsq.gradient_descent(put(X), y, intercept=False)
    with mpmath.workdps(200):
        A = mpmath.matrix(X.tolist())
        shortest = np.array(list(A.T * mpmath.lu_solve(A * A.T, y.tolist())), dtype=float)
    assert (fit.converged, fit.df_resid) == (True, 0)
    assert_allclose(fit.coef, shortest, rtol=1e-8)


def test_a_minimum_norm_that_is_out_of_reach_is_not_convergence(monkeypatch):
    monkeypatch.setattr("lsq_scale._methods.iterative.descent.MAX_DIRECT", 10)
    X, y = problem(12, 60)
    with pytest.warns(lsq.RankWarning), pytest.warns(lsq.ConvergenceWarning, match="minimum norm"):
        assert not lsq.gradient_descent(X * np.logspace(0, 80, 60), y).converged


@batches
def test_dependent_columns(backend, batch_size):
    X, y = problem(300, 4)
    wide = np.c_[X, X[:, 1], np.full(len(y), 0.1)]
    with pytest.warns(lsq.RankWarning, match="constant, and get 0: 'x5'.* each other: 'x1', 'x4'\\."):
        fit = lsq.gradient_descent(backend.put(wide), backend.put(y), batch_size=batch_size)
    b = lsq.ols(X, y).coef
    assert_allclose(fit.coef, [b[0], b[1] / 2, b[2], b[3], b[1] / 2, 0], rtol=1e-9)
    assert fit.converged


def test_the_rounding_of_a_dependent_column_is_not_fitted():
    X, y = problem(2000, 10)
    X += 1e5
    with pytest.warns(lsq.RankWarning, match="'x0', 'x1', 'x10'"):
        fit = lsq.gradient_descent(np.c_[X, X[:, 0] + X[:, 1]], y)
    assert np.abs(fit.coef).max() < 3
    assert_allclose(fit.rss, lsq.ols(X, y).rss, rtol=1e-10)
