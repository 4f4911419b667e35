"""The solution of minimum norm keeps its digits where the independent columns are ill-conditioned."""

import mpmath
import numpy as np
import pytest

import lsq_scale as lsq
from tests.exact import digits, exact_fit, repeated


def shortest(C, values):
    """Return the shortest b with C·b = values."""
    with mpmath.workdps(100):
        C = mpmath.matrix(C.tolist())
        return np.array([float(v) for v in C.T * mpmath.lu_solve(C * C.T, mpmath.matrix(values.tolist()))])


@pytest.mark.parametrize("intercept", [False, True])
def test_exact_combinations_of_nearly_parallel_columns(intercept, backend):
    rng = np.random.default_rng(0)
    B = 1.0 * rng.integers(2**30, size=(40, 1)) + rng.integers(-9, 9, (40, 4))
    C = np.c_[np.eye(4), [1, 1, 0, 0], [2, -3, 1, 0]] * 2.0 ** np.array([0, 2, -1, 9, 1, -2])
    y = rng.standard_normal(40)
    w = rng.random(40) + 0.5
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(backend.put(B @ C), backend.put(y), weights=backend.put(w), intercept=intercept)
    expected = exact_fit(B, y, w, intercept)
    assert digits(fit.coef, shortest(C, expected.coef)) > 13
    assert np.isnan(fit.stderr).tolist() == [True, True, True, False, True, True]
    assert digits(fit.stderr[3], expected.stderr[3] / 2**9) > 9


@pytest.mark.parametrize("method", ["auto", "tsqr"])
@pytest.mark.parametrize("p", [30, 140])
def test_wide_data_in_unlike_units_whose_rows_nearly_depend_on_each_other(p, method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12, 12)) * np.logspace(0, -9, 12) @ rng.standard_normal((12, p))
    X *= 10 ** rng.uniform(-4, 4, p)
    y = rng.standard_normal(12)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(X, y, intercept=False, method=method)
    assert digits(fit.coef, shortest(X, y)) > 11


def test_a_dependence_that_holds_only_up_to_rounding_ties_no_other_column():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 1)) + 1e-7 * rng.standard_normal((40, 4))
    y = rng.standard_normal(40)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(np.c_[X, 0.1 * X[:, 0] + 0.3 * X[:, 1]], y)
    assert np.isnan(fit.stderr).tolist() == [True, True, False, False, True]


def small_share(level, exponents):
    """Return independent columns, what combines them into six, and a y that leaves the fifth little."""
    rng = np.random.default_rng(0)
    B = 1.0 * rng.integers(level, size=(40, 1)) + rng.integers(-9, 9, (40, 4))
    C = np.c_[np.eye(4), [1, 1, 0, 0], [2, -3, 1, 0]] * 2.0 ** np.array(exponents)
    y = B @ C @ C.T @ [0.7, -0.7 + 1e-8, 0.3, 1.1]
    return B, C, y + 1e-12 * y.std() * rng.standard_normal(40)


def exact_shares(B, C, y, instruments):
    with mpmath.workdps(120):
        A, Z = (mpmath.matrix(np.c_[np.ones(len(y)), each].tolist()) for each in (B, instruments))
        values = mpmath.lu_solve(Z.T * A, Z.T * mpmath.matrix(y.tolist()))[1:, 0]
        C = mpmath.matrix(C.tolist())
        return np.array([float(v) for v in C.T * mpmath.lu_solve(C * C.T, values)])


@pytest.mark.parametrize("rows", [40, 20_000])
@pytest.mark.parametrize("exponents", [[0] * 6, [-3, 5, 0, 0, 9, -8], [-30, 20, 35, 0, 3, -12]])
@pytest.mark.parametrize("level", [1, 2**24])
def test_a_share_that_is_small_beside_the_others(level, exponents, rows):
    B, C, y = small_share(level, exponents)
    z = B[:, 3] + np.arange(40) % 5
    X, ys, zs = repeated(rows, B @ C, y, z)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(X, ys)
    assert digits(fit.coef, exact_shares(B, C, y, B)) > 11

    order = [0, 1, 2, 4, 5, 3]
    with pytest.warns(lsq.RankWarning):
        fit = lsq.iv(X[:, order[:-1]], ys, endog=X[:, 3], instruments=zs)
    assert digits(fit.coef, exact_shares(B, C, y, np.c_[B[:, :3], z])[order]) > 11


def test_a_summary_tells_of_a_small_share():
    B, C, y = small_share(1, [0] * 6)
    with pytest.warns(lsq.RankWarning), pytest.warns(lsq.AccuracyWarning, match="coefficients may have only"):
        lsq.summarize(B @ C, y).ols()
