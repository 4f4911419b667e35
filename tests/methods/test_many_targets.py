"""Targets are right-hand sides: each is fitted as it would be alone, and no k × k matrix is formed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq
from tests.exact import conditioned, digits, exact_fit, noisy

K = 70


def problem(condition=10.0, n=150, p=4):
    rng = np.random.default_rng(0)
    X = conditioned(rng, n, p, condition) + 100
    Y = (X @ rng.standard_normal((p, K)) + rng.standard_normal((n, K))) * np.geomspace(1e-6, 1e6, K)
    return X, Y, rng.uniform(0.1, 10, n)


def check(fit, X, Y, w, least=11, alpha=0.0, intercept=True):
    for t in (0, 37, K - 1):
        wanted = exact_fit(X, Y[:, t], w, intercept, float(np.broadcast_to(alpha, K)[t]))
        assert digits(np.r_[fit.intercept[t], fit.coef[:, t]], wanted.parameters) > least
        assert digits(fit.rss[t], wanted.rss) > 9
        assert np.any(alpha) or digits(fit.stderr[:, t], wanted.stderr) > 9


@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_the_factor_alone_has_the_digits(backend, method):
    X, Y, w = problem()
    summary = lsq.summarize(backend.put(X), backend.put(Y), weights=backend.put(w), method=method)
    check(summary.ols(), X, Y, w)
    check(summary.ridge(3.0), X, Y, w, alpha=3.0)


@pytest.mark.parametrize("intercept", [True, False])
def test_ill_conditioned_columns(intercept):
    X, Y, w = problem(1e7)
    check(lsq.ols(X, Y, weights=w, intercept=intercept), X, Y, w, least=14, intercept=intercept)


@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_dependent_and_constant_columns(method):
    X, Y, w = problem()
    X = np.column_stack([X, np.full(len(X), 0.3), X[:, 0]])
    check(lsq.ridge(X, Y, 3.0, weights=w, method=method), X, Y, w, alpha=3.0)


def test_huge_and_tiny_targets():
    X, Y, w = problem()
    scale = np.where(np.arange(K) % 2, 2.0**600, 2.0**-600)
    for method in ("gram", "tsqr"):
        plain, scaled = (lsq.ols(X, each, weights=w, method=method, refine=False) for each in (Y, Y * scale))
        assert_allclose(scaled.stderr / scale, plain.stderr, rtol=1e-10)


def test_summaries_merge_and_stay_small(tmp_path):
    X, Y, w = problem()
    parts = [lsq.summarize(X[rows], Y[rows], weights=w[rows]) for rows in np.split(np.arange(150), [40, 90])]
    sum(parts).save(tmp_path / "all.lsq")
    total = lsq.load(tmp_path / "all.lsq")
    assert total._record.factor.R.shape == (5, 4 + K)
    check(total.ols(), X, Y, w)


def test_no_limit_on_the_targets():
    X, y = noisy(0, n=30)
    Y = np.outer(y, np.arange(1, 25_001))
    fit = lsq.ols(X, Y, refine=False)
    assert_allclose(fit.coef, np.outer(lsq.ols(X, y).coef, np.arange(1, 25_001)), rtol=1e-11)


def test_an_alpha_for_each_target(backend, tmp_path):
    X, Y, w = problem(1e5)
    alpha = np.resize([1e-9, 0.0, 50.0], K)
    lsq.ridge(backend.put(X), backend.put(Y), alpha, weights=backend.put(w)).save(tmp_path / "fit.lsq")
    fit = lsq.load(tmp_path / "fit.lsq")
    assert_allclose(fit.alpha, alpha)
    check(fit, X, Y, w, alpha=alpha)
    assert fit.df_resid[1] == 145 < fit.df_resid[2]
    assert np.isnan(fit.stderr).all()
    assert "alpha 0 to 50, by target" in str(fit)


def test_many_alphas_do_not_each_read_the_data():
    X, Y, w = problem(n=1_500)
    alpha = np.arange(1.0, K + 1)
    fit = lsq.ridge(X - 100, Y, alpha, weights=w)
    assert fit.passes < 5
    for t in (0, K - 1):
        assert_allclose(fit.coef[:, t], lsq.ridge(X - 100, Y[:, t], alpha[t], weights=w).coef, rtol=1e-11)


def test_an_alpha_for_each_target_prints_beside_bounds_and_sparse_data():
    X, Y, _ = problem()
    assert "At a bound" in str(lsq.ridge(X, Y[:, :2], [1, 2], bounds=(1e3, None)))
    fit = lsq.ridge(sparse.eye_array(300, format="csr"), np.vstack([Y, Y])[:, :2], [1, 2])
    assert fit.method == "conjugate-gradient"
    assert "alpha 1 to 2, by target" in str(fit)


def test_alphas_must_match_the_targets():
    X, Y, _ = problem()
    with pytest.raises(ValueError, match="2 values, for 70 in y"):
        lsq.ridge(X, Y, [1, 2])
    with pytest.raises(ValueError, match="Each of alpha"):
        lsq.ridge(X, Y[:, :2], [1, -2])
    assert lsq.ridge(X, Y[:, 0], [2]).alpha == 2.0
