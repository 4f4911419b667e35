"""The lasso and the elastic net."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

import lsq_scale as lsq
from lsq_scale._solvers.lasso import active_set, start
from tests.exact import conditioned, digits, parameters, repeated
from tests.methods.oracles import exact_lasso


def sparse_problem(seed, n=60, p=8):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) + 2
    return X, 5 + X[:, :3] @ [3.0, -2.0, 1.0] + rng.standard_normal(n), rng.random(n) + 0.1


@pytest.fixture(params=["pivoted", "zero"])
def any_start(request, monkeypatch):
    if request.param == "zero":
        monkeypatch.setattr(start, "_MAX_ROUNDS", 0)


def exact_digits(fit, X, y, **options):
    """Score a fit against the exact solution. The oracle fails unless its zeros and signs are optimal."""
    return digits(parameters(fit), exact_lasso(X, y, np.sign(fit.coef), fit.alpha, fit.l1_ratio, **options))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_equals_scikit_learn(backend, l1_ratio, weighted, intercept):
    X, y, w = sparse_problem(0)
    w = w if weighted else None
    fit = lsq.lasso(
        backend.put(X), backend.put(y), 0.3, l1_ratio=l1_ratio, weights=backend.put(w), intercept=intercept
    )
    model = ElasticNet(0.3, l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-14, max_iter=10**6).fit(
        X, y, w
    )
    assert 0 < np.count_nonzero(model.coef_) < 8
    assert_allclose(parameters(fit), np.r_[model.intercept_, model.coef_], rtol=1e-9)
    assert_allclose(fit.mse, np.average((y - model.predict(X)) ** 2, weights=w), rtol=1e-10)
    assert (fit.converged, fit.alpha, fit.l1_ratio, fit.device) == (True, 0.3, l1_ratio, backend.device)
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 1e-6])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("alpha", [1.0, 1e-2, 1e-9])
def test_has_every_digit_in_mixed_units(l1_ratio, standardize, alpha, any_start):
    X, y, w = sparse_problem(1)
    X *= 10.0 ** np.array([-8, 8, 0, 4, -4, 1, -1, 7])
    options = {"weights": w, "standardize": standardize}
    assert exact_digits(lsq.lasso(X, y, alpha, l1_ratio=l1_ratio, **options), X, y, **options) > 13


@pytest.mark.parametrize("condition", [1e3, 1e7, 1e10])
@pytest.mark.parametrize("alpha", [1e-3, 1e-8, 1e-14])
def test_ill_conditioned_columns(condition, alpha):
    rng = np.random.default_rng(2)
    X = conditioned(rng, 40, 8, condition)
    y = X @ rng.standard_normal(8) + 1e-3 * rng.standard_normal(40)
    assert exact_digits(lsq.lasso(X, y, alpha), X, y) > 12


def test_large_data_is_refined_only_where_it_must_be(backend):
    X, y, _ = sparse_problem(3, n=64)
    easy = lsq.lasso(*map(backend.put, repeated(16_000, X, y)), 0.1)
    assert easy.passes == 1 and exact_digits(easy, X, y) > 11
    X[:, 7] = X[:, 0] + 1e-7 * X[:, 7]
    hard = lsq.lasso(*map(backend.put, repeated(16_000, X, y)), 1e-12)
    assert hard.passes > 2 and exact_digits(hard, X, y) > 11


@pytest.mark.parametrize("copies", [1, 2000])
def test_a_tiny_rss_keeps_its_digits(copies):
    """With orthogonal columns of ±1 and no noise, each coefficient falls short by alpha."""
    X = np.tile([[1.0, 1], [1, -1], [-1, 1], [-1, -1]], (10 * copies, 1))
    assert_allclose(lsq.lasso(X, X @ [3, -2], 1e-10).mse, 2e-20, rtol=1e-10)


def test_one_read_warns_where_it_would_refine():
    X, y, _ = sparse_problem(3)
    X[:, 7] = X[:, 0] + 1e-9 * X[:, 7]
    with pytest.warns(lsq.AccuracyWarning, match="correct digits"):
        lsq.lasso(iter([(X, y)]), alpha=1e-14)


def test_warns_where_the_last_digit_of_the_penalty_matters():
    x, e = np.tile([1.0, -1.0], 10), np.tile([1.0, 1.0, -1.0, -1.0], 5)
    with pytest.warns(lsq.AccuracyWarning, match="last digit of the penalty"):
        lsq.lasso(np.c_[x + 1e-5 * e, x - 1e-5 * e], x, 0.5, standardize=True)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
@pytest.mark.parametrize("alpha", [0.1, 1e-7])
def test_more_columns_than_rows(backend, l1_ratio, alpha):
    X, y, _ = sparse_problem(4, n=10, p=30)
    fit = lsq.lasso(backend.put(X), backend.put(y), alpha, l1_ratio=l1_ratio)
    assert exact_digits(fit, X, y) > 12


def test_a_column_replaces_those_that_it_combines(any_start):
    X, y, _ = sparse_problem(5)
    X = np.c_[X, 0.55 * X[:, 0] - 0.5 * X[:, 1] + 0.1 * X[:, 2], np.full(len(y), 0.1)]
    fit = lsq.lasso(X, y, 1e-4)
    assert fit.coef[8] != 0 and fit.coef[9] == 0 and exact_digits(fit, X, y) > 12


@pytest.mark.parametrize("rows", [7, 25, 60])
def test_duplicates_share_equally(backend, rows):
    X, y, _ = sparse_problem(6)
    X[:, 0] *= 1e8
    with pytest.warns(lsq.RankWarning, match="'x0', 'x1', 'x8', 'x9'"):
        fit = lsq.lasso(backend.put(np.c_[X, X[:, 0], -X[:, 1]], rows), backend.put(y, rows), 0.1)
    single = lsq.lasso(X, y, 0.1).coef
    assert_allclose(fit.coef, np.r_[single[:2] / 2, single[2:], single[0] / 2, -single[1] / 2], rtol=1e-12)


@pytest.mark.parametrize(
    ("means", "expected"), [([0, 1, 3, 4], [-2, -1, 1, 2]), ([0, 1, 2, 17], [-2, -1, 0, 15])]
)
def test_every_dummy_of_a_category_gets_the_shortest_solution(means, expected):
    """Any level between the middle means has the same L1 norm. The L2 norm is least nearest the mean."""
    X = np.tile(np.eye(4), (5, 1))
    with pytest.warns(lsq.RankWarning, match="many solutions"):
        fit = lsq.lasso(X, X @ means, 1e-9)
    assert_allclose(fit.coef, expected, rtol=1e-8)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_columns_whose_squares_are_out_of_range(scale, l1_ratio):
    X, y, _ = sparse_problem(7)
    X[:, 1] *= scale
    assert exact_digits(lsq.lasso(X, y, 0.1, l1_ratio=l1_ratio), X, y) > 13


def test_the_origin_of_a_column_changes_only_the_intercept(backend):
    X, y, _ = sparse_problem(8)
    X = np.round(X * 100).astype(np.int64)
    far = lsq.lasso(backend.put(X + 1_700_000_000 * 10**9), backend.put(y), 20.0)
    assert_allclose(far.coef, lsq.lasso(X, y, 20.0).coef, rtol=1e-13)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_a_huge_alpha_leaves_the_mean(backend, l1_ratio):
    X, y, _ = sparse_problem(9)
    fit = lsq.lasso(backend.put(X), backend.put(y - y.mean() + 100), 1e308, l1_ratio=l1_ratio)
    assert fit.intercept == pytest.approx(100, rel=1e-14) and np.abs(fit.coef).max() < 1e-290


def test_the_least_alpha_without_coefficients():
    for seed in range(20):
        X, y, _ = sparse_problem(seed)
        top = np.abs((X - X.mean(0)).T @ (y - y.mean())).max() / len(y)
        assert not lsq.lasso(X, y, top).coef.any()
        assert np.count_nonzero(lsq.lasso(X, y, top * (1 - 1e-12)).coef) == 1


def test_the_ends_are_ols_and_ridge():
    X, y, w = sparse_problem(10)
    assert_array_equal(lsq.lasso(X, y, 0).coef, lsq.ols(X, y).coef)
    ridge = lsq.ridge(X, y, 0.2 * w.sum(), weights=w)
    assert_allclose(lsq.lasso(X, y, 0.2, l1_ratio=0, weights=w).coef, ridge.coef, rtol=1e-13)


def test_each_target_has_its_own_zeros(backend):
    X, y, _ = sparse_problem(11)
    Y = np.c_[y, 1e3 * X[:, 5] + y, np.full(len(y), 7.0)]
    fit = lsq.lasso(backend.put(X), backend.put(Y), 0.3)
    for t in range(3):
        alone = lsq.lasso(X, Y[:, t], 0.3)
        assert_allclose(np.r_[fit.intercept[t], fit.coef[:, t]], parameters(alone), rtol=1e-13)


def test_degrees_of_freedom_count_the_columns_in_use():
    X, y, _ = sparse_problem(12)
    fit = lsq.lasso(X, y, 0.3)
    assert (fit.df_resid, fit.rank) == (len(y) - 1 - np.count_nonzero(fit.coef), 8)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
def test_from_merged_summaries(l1_ratio):
    X, y, _ = sparse_problem(13)
    summary = lsq.summarize(X[:25], y[:25]) + lsq.summarize(X[25:], y[25:])
    fit, whole = (
        summary.lasso(0.2, l1_ratio=l1_ratio, standardize=True),
        lsq.lasso(X, y, 0.2, l1_ratio=l1_ratio, standardize=True),
    )
    assert_allclose(parameters(fit), parameters(whole), rtol=1e-11)


def test_several_hundred_columns_meet_the_optimality_conditions():
    X, y, _ = sparse_problem(14, n=500, p=300)
    fit = lsq.lasso(X, y, 0.003)
    pull = X.T @ (y - fit.predict(X)) / len(y) / 0.003
    used = fit.coef != 0
    assert 200 < used.sum() < 300 and np.abs(pull[~used]).max() < 1
    assert_allclose(pull[used], np.sign(fit.coef[used]), rtol=1e-9)


@pytest.mark.parametrize("positive", [False, True])
def test_pivoting_finds_the_solution(positive):
    X, y, _ = sparse_problem(0)
    b = start.pivoted_start(X.T @ X, X.T @ y, np.full(8, 0.3 * len(y)), positive)
    model = ElasticNet(0.3, l1_ratio=1, fit_intercept=False, positive=positive, tol=1e-14, max_iter=10**6)
    assert_allclose(b, model.fit(X, y).coef_, rtol=1e-9)


def test_an_open_duality_gap_is_reported(monkeypatch):
    monkeypatch.setattr(start, "_MAX_ROUNDS", 0)
    monkeypatch.setattr(active_set, "ROUNDS_PER_COLUMN", 0)
    X, y, _ = sparse_problem(15)
    with pytest.warns(lsq.ConvergenceWarning, match="duality gap"):
        assert lsq.lasso(X, y, 0.1).converged is False


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"alpha": -1}, ValueError, "alpha"),
        ({"alpha": np.nan}, ValueError, "alpha"),
        ({"l1_ratio": 1.5}, ValueError, "l1_ratio must be a finite number from 0 to 1"),
        ({"standardize": "yes"}, TypeError, "standardize"),
        ({"tol": 1e-4}, TypeError, "tol"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        lsq.lasso([1, 2, 3], [1, 2, 4], **arguments)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("sign", [1, -1])
def test_duplicates_share_under_a_penalty_below_the_rounding_of_the_gradient(seed, sign):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, 24, 3, 1e6)
    y = np.linalg.qr(X)[0] @ [3, -4, 5] + 0.1 * rng.standard_normal(24)
    alone = lsq.lasso(X, y, 1e-12).coef
    with pytest.warns(lsq.RankWarning, match="many solutions"):
        fit = lsq.lasso(np.c_[X, sign * X[:, 0]], y, 1e-12)
    assert_allclose(fit.coef, alone[[0, 1, 2, 0]] / [2, 1, 1, 2 * sign], rtol=1e-10)
