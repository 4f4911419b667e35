"""Groups and windows warn, as `ols` does, of columns that only the rounding of float32 sets apart."""

import numpy as np
import pytest

import lsq_scale as lsq
from tests.exact import digits, exact_fit


def table(rows):
    """In the later half of the rows, the third column is the rounded sum of the others."""
    rng = np.random.default_rng(0)
    X = (100 + rng.standard_normal((rows, 3))).astype(np.float32)
    X[rows // 2 :, 2] = X[rows // 2 :, 0] + X[rows // 2 :, 1]
    return X, rng.standard_normal(rows)


@pytest.mark.parametrize("intercept", [True, False])
def test_groups(intercept):
    X, y = table(80)
    by = np.arange(80) // 20
    with pytest.warns(lsq.AccuracyWarning, match=r"In 2 of 4 groups \('?2'?, '?3'?\).*rounding of the input"):
        fits = lsq.ols_by(X, y, by=by, intercept=intercept)
    assert digits(fits.coef[3], exact_fit(X[60:], y[60:], intercept=intercept).coef) > 11
    lsq.ols_by(X.astype(np.float64), y, by=by, intercept=intercept)
    lsq.ols_by(X, y, by=by, intercept=intercept, alpha=1.0)


@pytest.mark.parametrize("rows", [80, 4000])
def test_windows(rows):
    X, y = table(rows)
    with pytest.warns(lsq.AccuracyWarning, match=f"In {rows // 2 - 19:,} windows.*rounding of the input"):
        lsq.ols_rolling(X, y, window=20)
    lsq.ols_rolling(X[: rows // 2], y[: rows // 2], window=20)
