"""Full sets of sparse one-hot columns, solved from XᵀX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq


def _problem():
    rng = np.random.default_rng(0)
    sets = [np.eye(levels)[rng.integers(levels, size=400)] for levels in (3, 5, 8)]
    X = np.hstack([*sets, rng.standard_normal((400, 2))])
    return X, X @ rng.standard_normal((18, 2)) + rng.standard_normal((400, 2)), rng.uniform(0.5, 2, 400)


@pytest.mark.parametrize("intercept", [True, False])
def test_every_figure_is_that_of_qr(intercept):
    X, y, w = _problem()
    with pytest.warns(lsq.RankWarning):
        fit, dense = (lsq.ols(each, y, weights=w, intercept=intercept) for each in (sparse.csr_array(X), X))
    assert (fit.method, dense.method, fit.rank) == ("gram", "tsqr", dense.rank)
    assert np.isfinite(fit.stderr[-2:]).all()
    for name in ("coef", "intercept", "stderr", "r2"):
        assert_allclose(getattr(fit, name), getattr(dense, name), rtol=1e-11)


@pytest.mark.parametrize("targets", [1, 70])
def test_one_product_serves_beside_a_column_whose_squares_overflow(targets):
    X, _, _ = _problem()
    y = np.random.default_rng(1).standard_normal((400, targets)) + 9 * X[:, -1:]
    X[:, -2] *= 1e200
    with pytest.warns(lsq.RankWarning):
        fit, dense = (lsq.ols(each, y, refine=False) for each in (sparse.csr_array(X), X))
    assert (fit.method, fit.passes) == ("gram", 2)
    assert_allclose(fit.predict(X), dense.predict(X), rtol=0, atol=1e-12)
    assert_allclose(fit.stderr, dense.stderr, rtol=1e-11)


def test_a_further_near_dependence_takes_qr():
    X, y, _ = _problem()
    X[:, -1] = X[:, -2] + 1e-9 * X[:, -1]
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(sparse.csr_array(X), y)
    assert (fit.method, fit.rank) == ("tsqr", 15)


@pytest.mark.filterwarnings("ignore::lsq_scale.ConvergenceWarning")
def test_leaving_one_out():
    X, y, w = _problem()
    fit, dense = (
        lsq.ridge_cv(each, y, [1e-9, 1, 100], folds="loo", weights=w) for each in (sparse.csr_array(X), X)
    )
    assert_allclose(fit.cv.mse, dense.cv.mse, rtol=1e-11)
    assert_allclose(fit.cv.path, dense.cv.path, rtol=1e-10)
    assert_allclose(fit.coef, dense.coef, rtol=1e-11)
