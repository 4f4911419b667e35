"""The solution of minimum norm keeps its digits where the independent columns are ill-conditioned."""

import mpmath
import numpy as np
import pytest

import lsq_scale as lsq
from tests.exact import digits, exact_fit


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
