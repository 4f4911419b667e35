"""The parameters that a penalised or iterative fit counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.exact import noisy


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
def test_each_target_of_a_lasso_has_its_own(l1_ratio):
    X, y = noisy(0, n=100, p=5)
    Y = np.column_stack([y, X[:, 1], np.sin(y) / 100])
    fit = lsq.lasso(X, Y, 0.3, l1_ratio=l1_ratio)
    assert np.count_nonzero(fit.coef, axis=0).tolist() == [5, 1, 0]
    for t in range(3):
        used = (X - X.mean(axis=0))[:, fit.coef[:, t] != 0]
        squares = np.linalg.eigvalsh(used.T @ used)
        assert_allclose(fit.df_resid[t], 99 - np.sum(squares / (squares + 30 * (1 - l1_ratio))), rtol=1e-12)
        alone = lsq.lasso(X, Y[:, t], 0.3, l1_ratio=l1_ratio)
        for name in ("adj_r2", "aic", "bic"):
            assert_allclose(getattr(fit, name)[t], getattr(alone, name), atol=1e-10, err_msg=name)


def test_equal_columns_count_once_in_a_lasso():
    X, y = noisy(1, n=100)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.lasso(X[:, [0, 0, 1, 2]], np.c_[y, X[:, 1]], 0.3)
    assert fit.df_resid.tolist() == [96, 98]


def test_descent_counts_the_rank_or_nothing():
    X, y = noisy(2, n=100)
    assert lsq.gradient_descent(X, y).df_resid == 96
    with pytest.warns(lsq.RankWarning):
        assert lsq.gradient_descent(np.c_[X, 3 * X[:, 0]], y).df_resid == 96
    penalised = lsq.gradient_descent(X, y, alpha=50.0)
    assert np.isnan([penalised.df_resid, penalised.adj_r2, penalised.aic]).all()
