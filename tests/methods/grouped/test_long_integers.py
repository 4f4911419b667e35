"""Groups and windows of dates and 64-bit integers that lie far from each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq

GROUP = np.arange(60) % 3
STEPS = np.cumsum(np.random.default_rng(0).integers(1, 99, 60))
NOISE = np.random.default_rng(1).integers(-99, 99, 60)
FAR = 1_500_000_000_000_000_001 + GROUP * 10**17


def assert_same(far, near, unit=1.0):
    assert far.n_rows.tolist() == near.n_rows.tolist()
    assert np.isfinite(near.coef[-1]).all()
    assert_allclose(far.coef[:, -1], near.coef[:, -1] * unit, rtol=1e-11)
    assert_allclose(far.stderr[:, -1], near.stderr[:, -1] * unit, rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_arrays(dtype):
    missing = np.arange(60) == 7
    far = (np.ma.array((FAR + STEPS).astype(dtype), mask=missing), FAR + NOISE)
    near = (np.ma.array(STEPS, mask=missing), NOISE)
    for function, keywords in [(lsq.ols_by, {"cov": "HC1"}), (lsq.ols_rolling, {"window": 6})]:
        assert_same(*(function(*data, by=GROUP, missing="drop", **keywords) for data in (far, near)))


@pytest.mark.parametrize("dates", [False, True])
def test_formulas(dates):
    # A date has the rounding of a float's days for the rank, which is about a microsecond.
    steps = STEPS * 10**5 if dates else STEPS
    near = pd.DataFrame(
        {"x": steps, "y": NOISE, "g": GROUP, "c": list("uuuvvvwww" * 7)[:60], "row": range(60)}
    )
    near.loc[7, "c"] = None
    x = FAR + steps
    far = near.assign(x=x.astype("M8[ns]") if dates else x, y=FAR + NOISE)
    for function, keywords in [(lsq.ols_by, {}), (lsq.ols_rolling, {"window": 9, "min_rows": 7})]:
        fits = [function("y ~ c + x", table, by="g", where="row != 20", **keywords) for table in (far, near)]
        assert_same(*fits, unit=86_400e9 if dates else 1.0)
