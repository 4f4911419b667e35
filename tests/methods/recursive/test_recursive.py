"""A recursive fit equals the weighted fit of the same rows, however they arrive."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsq_scale as lsq
from lsq_scale import RecursiveLeastSquares
from tests.exact import exact_fit, parameters


def problem(n=200, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, X @ np.arange(1.0, p + 1) + 5 + rng.standard_normal(n)


def ages(forgetting, n):
    return forgetting ** np.arange(n - 1.0, -1.0, -1.0)


def fed(model, X, y, rows):
    for start in range(0, len(y), rows):
        model.update(X[start : start + rows], y[start : start + rows])
    return model


def test_six_houses(backend):
    areas, prices = [50, 60, 70, 80, 90, 100], [150, 180, 210, 240, 265, 290]
    by_row, by_block = RecursiveLeastSquares(), RecursiveLeastSquares()
    for area, price in zip(areas, prices, strict=True):
        by_row.update(backend.put([area]), price)
    for fit in (by_row.result(), by_block.update(backend.put(areas), backend.put(prices)).result()):
        assert_allclose([fit.coef[0], fit.intercept], [197 / 70, 80 / 7], rtol=1e-13)
        assert_allclose(fit.stderr, lsq.ols(areas, prices).stderr, rtol=1e-12)
        assert (fit.n_rows, fit.df_resid, fit.device) == (6, 4, backend.device)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("forgetting", "alpha"), [(1.0, 0.0), (0.97, 0.0), (0.97, 3.0), (0.1, 0.5)])
def test_weights_targets_forgetting_and_penalty(backend, forgetting, alpha, intercept):
    X, y = problem(400)
    Y, w = np.c_[y, y**2], np.random.default_rng(1).integers(0, 4, 400).astype(float)
    model = RecursiveLeastSquares(forgetting, alpha, intercept)
    for rows in np.split(np.arange(400), [1, 2, 40, 41, 41, 390]):
        model.update(backend.put(X[rows]), backend.put(Y[rows]), backend.put(w[rows]))
    n = np.count_nonzero(w)
    w[w > 0] *= ages(forgetting, n)
    fit, direct = model.result(), lsq.ridge(X, Y, alpha, weights=w, intercept=intercept)
    assert fit.n_rows == model.n_rows == n
    for name in ("coef", "intercept", "rss", "mse", "r2"):
        assert_allclose(getattr(fit, name), getattr(direct, name), rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("forgetting", [1.0, 0.9999])
def test_no_drift(forgetting):
    X, y = problem(1_000_000)
    X += [0, 1e3, 1.7e9]
    model = fed(RecursiveLeastSquares(forgetting), X[:-30_000], y[:-30_000], 500)
    for row, value in zip(X[-30_000:], y[-30_000:], strict=True):
        model.update(row, value)
    direct = lsq.ols(X, y, weights=ages(forgetting, len(y)))
    assert_allclose(model.result().coef, direct.coef, rtol=1e-12)


def test_a_block_far_longer_than_the_memory(backend):
    X, y = problem(30_000)
    fit = RecursiveLeastSquares(0.9).update(backend.put(X), backend.put(y)).result()
    assert_allclose(fit.coef, lsq.ols(X[-999:], y[-999:], weights=ages(0.9, 999)).coef, rtol=1e-12)
    assert fit.n_rows == 30_000


@pytest.mark.parametrize("rows", [7, 10**6])
@pytest.mark.parametrize("level", [0.0, 0.1])
class TestQuietColumn:
    @staticmethod
    def data(quiet, level):
        X, y = problem(300 + quiet)
        y[300:] += 2 * (level - X[300:, 1])
        X[300:, 1] = level
        return X, y

    @pytest.mark.parametrize("quiet", [150, 2000])
    @pytest.mark.parametrize(("alpha", "intercept"), [(0.0, True), (1e-3, True), (0.0, False)])
    def test_it_keeps_its_coefficient(self, rows, level, quiet, alpha, intercept):
        """The rows in which it varied come to weigh 1e-7 or 1e-92."""
        X, y = self.data(quiet, level)
        fit = fed(RecursiveLeastSquares(0.9, alpha, intercept), X, y, rows).result()
        exact = exact_fit(X, y, ages(0.9, len(y)), intercept, alpha)
        assert_allclose(parameters(fit), exact.parameters, rtol=1e-11)

    @pytest.mark.parametrize("quiet", [4600, 40_000])
    def test_it_is_forgotten_and_learnt_again(self, rows, level, quiet):
        X, y = self.data(quiet, level)
        model = fed(RecursiveLeastSquares(0.95), X, y, rows)
        with pytest.warns(lsq.RankWarning, match="constant, and get 0: 'x1'"):
            fit = model.result()
        rest = lsq.ols(X[:, ::2], y, weights=ages(0.95, len(y)))
        assert_allclose(fit.coef, [rest.coef[0], 0, rest.coef[1]], rtol=1e-10)
        X, y = (np.concatenate(pair) for pair in zip((X, y), problem(5, seed=1), strict=True))
        fit = model.update(X[-5:], y[-5:]).result()
        assert_allclose(fit.coef, lsq.ols(X, y, weights=ages(0.95, len(y))).coef, rtol=1e-11)


def test_columns_that_fall_quiet_in_turn_beside_a_constant_one(backend):
    X, y = problem(900, 4)
    X[:, 0] = 3.0
    X[100:, 2] = 1.0
    X[500:, 3] = 0.0
    model = RecursiveLeastSquares(0.9).update(backend.put(X), backend.put(y))
    with pytest.warns(lsq.RankWarning, match="constant, and get 0: 'x0'\\."):
        fit = model.result()
    assert_allclose(fit.coef[1:], exact_fit(X[:, 1:], y, ages(0.9, 900)).coef, rtol=1e-11)


def test_a_quiet_column_keeps_its_standard_error():
    X, y = problem(1000, 2)
    X[200:, 0] = 0.0
    fit = RecursiveLeastSquares(0.9, intercept=False).update(X, y).result()
    with mpmath.workdps(100):
        D = mpmath.matrix(X.tolist())
        A, B = (mpmath.matrix((X.T * ages(fading, 1000)).tolist()) * D for fading in (0.9, 0.81))
        variance = A**-1 * B * A**-1
        ratio = float(mpmath.sqrt(variance[0, 0] / variance[1, 1]))
    assert_allclose(fit.stderr[0] / fit.stderr[1], ratio, rtol=1e-9)


def test_a_column_of_mere_rounding_stays_constant_when_it_falls_quiet():
    X, y = problem(500, 2)
    X[:, 1] = 0.3
    X[:200:2, 1] = 0.1 + 0.2
    with pytest.warns(lsq.RankWarning, match="constant, and get 0: 'x1'"):
        assert RecursiveLeastSquares(0.9).update(X, y).result().coef[1] == 0


class TestInferenceUnderForgetting:
    @pytest.mark.parametrize("intercept", [True, False])
    def test_the_formulas(self, backend, intercept):
        X, y = problem(60)
        w, fading = np.linspace(1, 3, 60), ages(0.9, 60)
        model = RecursiveLeastSquares(0.9, intercept=intercept)
        fit = model.update(backend.put(X), backend.put(y), backend.put(w)).result()
        D = np.c_[np.ones(60), X] if intercept else X
        inverse, B = np.linalg.inv(D.T * w * fading @ D), D.T * w * fading**2 @ D
        left = fading.sum() - np.trace(inverse @ B)
        assert_allclose(fit.covariance, (fit.rss / left * inverse @ B @ inverse)[-3:, -3:], rtol=1e-10)
        assert_allclose(fit.df_resid, left * fading.sum() / (fading @ fading), rtol=1e-10)
        assert np.isnan([fit.aic, fit.bic]).all()

    def test_intervals_cover(self):
        slopes, rows = [], []
        for seed in range(300):
            X, y = problem(140, seed=seed)
            fit = RecursiveLeastSquares(0.9).update(X[:100], y[:100]).result()
            lower, upper = fit.conf_int(0.8).T
            slopes.append((lower < [1, 2, 3]) & (upper > [1, 2, 3]))
            _, lower, upper = fit.predict(X[100:], interval="prediction", level=0.8).T
            rows.append((lower < y[100:]) & (y[100:] < upper))
        assert abs(np.mean(slopes) - 0.8) < 0.04
        assert abs(np.mean(rows) - 0.8) < 0.03

    def test_it_tends_to_the_classical(self):
        X, y = problem(30)
        fit, direct = RecursiveLeastSquares(1 - 1e-12).update(X, y).result(), lsq.ols(X, y)
        for name in ("stderr", "pvalues", "df_resid", "adj_r2", "intercept_stderr"):
            assert_allclose(getattr(fit, name), getattr(direct, name), rtol=1e-7, err_msg=name)

    def test_without_degrees_of_freedom(self):
        fit = RecursiveLeastSquares(0.9).update(*problem(4)).result()
        assert fit.df_resid == 0
        assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "row",
    [
        list,
        tuple,
        np.array,
        pd.Series,
        lambda v: [v],
        lambda v: np.array([v]),
        lambda v: sparse.csr_array([v]),
    ],
)
def test_the_forms_of_a_row(row, first):
    X, y = problem(8)
    model, at = RecursiveLeastSquares(), 0 if first else 7
    for i in range(8):
        model.update(*((row(X[i].tolist()), y[i], 2) if i == at else (X[i : i + 1], y[i : i + 1])))
    assert_allclose(model.result().coef, lsq.ols(X, y, weights=1 + np.eye(8)[at]).coef, rtol=1e-12)


def test_a_row_is_copied():
    X, y = problem(50)
    model, row = RecursiveLeastSquares(), np.empty(3)
    for i in range(50):
        row[:] = X[i]
        model.update(row, y[i])
    assert_allclose(model.result().coef, lsq.ols(X, y).coef, rtol=1e-12)


@pytest.mark.parametrize("forgetting", [1.0, 0.9])
def test_rows_that_float64_cannot_take_as_they_are(forgetting):
    steps, (_, y) = np.arange(20), problem(20)
    slope = lsq.ols(steps, y, weights=ages(forgetting, 20)).coef
    for x, unit in ((steps + 1_700_000_000_000_000_000, 1.0), (steps * 1e200, 1e200)):
        fit = fed(RecursiveLeastSquares(forgetting), x, y, 1).result()
        assert_allclose(fit.coef * unit, slope, rtol=1e-11)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (([1, np.nan, 3], 1), "'x1'.*missing value"),
        (([1, 2, 3], np.inf), "y holds infinity"),
        ((np.ma.array([1, 2, 3], mask=[0, 0, 1]), 1), "'x2'.*missing value"),
        (([1, 2, 3], 1, -1), "negative"),
        (([1, 2, 3], 1, np.nan), "weights has a missing value"),
        (([1, 2], 1), "2 columns, but the model has 3"),
        (([1, 2, 3], [1, 2, 3]), "one row beside a scalar y"),
        (([[1, 2, 3]], [[1, 2]]), "2 targets"),
        ((np.ones((2, 3)), np.ones(3)), "2 rows"),
        ((np.ones((2, 3)), np.ones(2), np.ones(3)), "weights has 3"),
        ((["1", "2", "3"], 1), "text"),
        (([1j, 2, 3], 1), "complex"),
        ((np.ones((3000, 3)), np.r_[np.ones(2999), np.nan]), "missing value"),
        ((np.c_[[1.7e308, -1.7e308]] * np.ones(3), [1, 2]), "exceeds 1e308"),
        (("y ~ x", pd.DataFrame({"x": [1], "y": [1]})), "not a formula"),
    ],
)
def test_bad_input_changes_nothing(update, message):
    X, y = problem(20)
    model = fed(RecursiveLeastSquares(0.9), X, y, 5)
    before = model.result()
    with pytest.raises((TypeError, ValueError), match=message):
        model.update(*update)
    assert model.n_rows == 20
    assert_array_equal(model.result().coef, before.coef)


def test_what_is_no_observation_ages_nothing():
    model = RecursiveLeastSquares(0.5).update(np.empty((0, 3)), [])
    with pytest.raises(ValueError, match="no rows yet"):
        model.result()
    before = model.update(*problem(20)).result()
    after = model.update([1, 2, 3], 4, 0).update([1, 2, 3], np.nan, missing="drop").result()
    assert (after.n_rows, after.n_dropped, after.rss) == (20, 1, before.rss)


def test_named_columns():
    X, y = problem(20)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = RecursiveLeastSquares().update(frame.iloc[0], y[0]).update(frame[1:], y[1:])
    assert model.result().names == ["a", "b", "c"]
    with pytest.raises(ValueError, match="in that order"):
        model.update(frame[["b", "a", "c"]], y)


def test_a_model_goes_on_after_pickling_and_a_result_is_saved(tmp_path):
    X, y = problem(100)
    model = fed(RecursiveLeastSquares(0.98), X[:50], y[:50], 1)
    copy = pickle.loads(pickle.dumps(model))
    early = model.result()
    fit = fed(model, X[50:], y[50:], 1).result()
    assert early.n_rows == 50
    assert_array_equal(fed(copy, X[50:], y[50:], 1).result().coef, fit.coef)
    fit.save(tmp_path / "fit.lsq")
    assert str(lsq.load(tmp_path / "fit.lsq")) == str(fit)


@pytest.mark.parametrize(
    ("name", "value"), [("forgetting", 0), ("forgetting", 1.1), ("alpha", -1), ("intercept", 1)]
)
def test_bad_settings(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        RecursiveLeastSquares(**{name: value})
