"""Arrays of uncommon kinds, and the limits that few inputs reach."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._backends import NUMPY, Block
from tests.optional import optional

da = optional("dask.array")
pl = optional("polars")

X = np.random.default_rng(0).integers(-9, 10, (40, 2)).astype(float)
Y = X @ [2.0, -1.0] + np.sin(np.arange(40))
GROUPS = np.arange(40) % 8
HUGE = 1.7e308 * np.array([1.0, -1.0, 1.0, -1.0])


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return X


@pytest.mark.parametrize("given", [Convertible(), sparse.csr_array(X.astype(np.longdouble))])
def test_uncommon_arrays(given):
    assert_allclose(lsq.ols(given, Y).coef, lsq.ols(X, Y).coef, rtol=1e-14)


@pytest.mark.parametrize(
    "labels",
    [pl.Series([None, *GROUPS[1:].tolist()]), np.ma.array(GROUPS, mask=np.arange(40) == 0)],
    ids=["polars", "masked"],
)
def test_a_missing_label_drops_its_row(labels):
    fit = lsq.ols(X, Y, cluster=labels, missing="drop")
    assert fit.n_dropped == 1
    assert_allclose(fit.stderr, lsq.ols(X[1:], Y[1:], cluster=GROUPS[1:]).stderr, rtol=1e-12)


def test_one_long_block_is_factored_in_stages():
    rows = np.random.default_rng(1).standard_normal((2**16, 2))
    block = Block(np.tile(rows[:, :1], (23, 1)), np.tile(rows[:, 1:], (23, 1)))
    R = NUMPY.r_factor(block, np.zeros(2))
    assert block.n > 64 * NUMPY.tile_values // 3
    assert_allclose(R.T @ R, NUMPY.gram(block, np.zeros(2)), rtol=1e-10)


def test_chunks_side_by_side_must_have_one_length():
    ragged = da.from_array(X, chunks=(40, 1)).map_blocks(
        lambda chunk, block_id: chunk[block_id[1] :], meta=np.empty((0, 0))
    )
    with pytest.raises(ValueError, match="side by side in X differ in length"):
        lsq.ols(ragged, da.from_array(Y))


def test_a_polynomial_through_the_origin_skips_blocks_of_zeros():
    x = np.r_[np.zeros(8), 1.0, 2.0, 3.0, 4.0]
    fit = lsq.polyfit(da.from_array(x, chunks=4), 3 * x - x**2, 2, intercept=False)
    assert_allclose(fit.coef, [3.0, -1.0], rtol=1e-14)


def test_residuals_that_do_not_vary_have_no_shape():
    x = np.arange(-5.0, 6.0)
    found = lsq.ols(x, 2 * x + 1, intercept=False, diagnostics=True).diagnostics
    assert np.isnan([found.skewness, found.kurtosis, found.jarque_bera.pvalue]).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lsq.ols(X, np.empty((40, 0))), ValueError, "y has no columns"),
        (lambda: lsq.ols(X, Y, cluster=X), ValueError, "labels must be one-dimensional"),
        (lambda: lsq.ols(iter([X])), TypeError, "its item 0 is a ndarray"),
        (lambda: lsq.ols(X, Y).predict(iter([X])), TypeError, "not as an iterator"),
        (
            lambda: lsq.ols(pa.table({"a": ["p", "q"]}), [1, 2]),
            TypeError,
            "'a' of X holds values that are not",
        ),
        (lambda: lsq.ols(pa.table({"a": pa.nulls(2)}), [1, 2]), ValueError, "'a' of X has a missing value"),
        (lambda: lsq.summarize(X[:, [0, 0]], Y, method="gram"), ValueError, "XᵀX cannot solve"),
        (lambda: lsq.summarize(X, Y) + 1, TypeError, "unsupported operand"),
        (lambda: lsq.gradient_descent(HUGE, Y[:4]), ValueError, "norm of a column.*exceeds 1e308"),
        (lambda: lsq.gradient_descent(X * 1e-200, Y * 1e200), ValueError, "coefficient exceeds 1e308"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_summaries_with_different_baselines_do_not_merge():
    a, b = (pd.DataFrame({"y": [1.0, 2, 3, 5], "c": [first, "z"] * 2}) for first in "ab")
    with pytest.raises(ValueError, match="categories with different levels"):
        lsq.summarize("y ~ c", a) + lsq.summarize("y ~ c", b)
