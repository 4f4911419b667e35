"""Arguments that no fit can take are refused with their cause."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsq_scale as lsq

X = np.random.default_rng(0).integers(-9, 10, (40, 2)).astype(float)
Y = X @ [2.0, -1.0] + np.sin(np.arange(40))
HUGE = 1.7e308 * np.array([1.0, -1.0, 1.0, -1.0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lsq.ols(X, np.empty((40, 0))), ValueError, "y has no columns"),
        (lambda: lsq.ols(X, Y, cluster=X[:, :, None]), ValueError, "labels must be one-dimensional"),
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
