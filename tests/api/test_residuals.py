"""`Fit.residuals`, and rows with a new level."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import lsq_scale as lsq


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("xzyv"))
    return table.assign(g=rng.choice(list("abc"), 60), d=table.z + rng.normal(size=60))


@pytest.mark.parametrize(
    "fitted",
    [
        lambda t: lsq.ols("y ~ x + g", t),
        lambda t: lsq.ols("y ~ x | g", t),
        lambda t: lsq.iv("y ~ x | d ~ z", t),
        lambda t: lsq.lasso("y ~ x + z", t, alpha=0.05),
        lambda t: lsq.polyfit("y ~ x", t, 3),
    ],
)
def test_residuals_are_y_less_the_prediction(table, fitted):
    table.loc[3, "x"] = np.nan
    table.loc[5, "y"] = np.nan
    fit = fitted(table)
    residuals = fit.residuals(table)
    assert np.flatnonzero(np.isnan(residuals)).tolist() == [3, 5]
    assert_allclose(residuals, table.y - fit.predict(table), atol=1e-13)
    assert np.nansum(residuals**2) == pytest.approx(fit.rss, rel=1e-12)


def test_arrays_of_each_kind(table):
    da = pytest.importorskip("dask.array")
    X = table[["x", "z"]]
    Y = table[["y", "v"]]
    fit = lsq.ols(X, Y)
    expected = Y.to_numpy() - fit.predict(X)
    assert_allclose(fit.residuals(table[["z", "x"]], table[["v", "y"]]), expected, atol=1e-13)
    assert_allclose(fit.residuals(scipy.sparse.csr_array(X), Y), expected, atol=1e-13)
    lazy = fit.residuals(da.from_array(X.to_numpy(), 25), da.from_array(Y.to_numpy(), 40))
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), expected, atol=1e-13)
    within = lsq.ols(X, table.y, absorb=table.g)
    assert np.sum(within.residuals(X, table.y, absorb=table.g) ** 2) == pytest.approx(within.rss)
    assert fit.residuals(X[:0], Y[:0]).shape == (0, 2)


def test_a_far_y_costs_no_digit():
    x = np.arange(8)
    noise = np.array([1, -1, -1, 1, 1, -1, -1, 1])
    y = 2**60 + 10**9 * x + noise
    assert_allclose(lsq.ols(x, y).residuals(x, y), noise, rtol=1e-11)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x | g"])
def test_a_new_level_is_an_error_or_nan(table, formula):
    fit = lsq.ols(formula, table, where="g != 'c'")
    for method in (fit.residuals, fit.predict):
        with pytest.raises(ValueError, match=r"'c'.*unseen"):
            method(table)
        assert (np.isnan(method(table, unseen="nan")) == (table.g == "c")).all()


def test_y_is_given_once(table):
    with pytest.raises(TypeError, match="names its y"):
        lsq.ols("y ~ x", table).residuals(table, table.y)
    with pytest.raises(TypeError, match="y is missing"):
        lsq.ols(table.x, table.y).residuals(table.x)
