"""Interactions with time stamps keep the digits that float64 would round off days since 1970."""

import mpmath
import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from tests.exact import digits


def ticks(n=60):
    """Trades within a twentieth of a second."""
    rng = np.random.default_rng(0)
    t = 1_700_000_000 * 10**9 + rng.integers(5 * 10**7, size=n)
    g = np.arange(n) % 3
    y = (1 + g) * (t - t[0]) / 1e7 + rng.standard_normal(n)
    return pd.DataFrame({"t": t.view("M8[ns]"), "ns": t, "g": g, "x": rng.standard_normal(n), "y": y})


def exact(frame, columns):
    """Return the coefficients and standard errors, for a function from g, x and t in days to a row."""
    with mpmath.workdps(80):
        days = [mpmath.mpf(int(each)) / (86_400 * 10**9) for each in frame.ns]
        A = mpmath.matrix(list(map(columns, frame.g.tolist(), frame.x.tolist(), days)))
        y = mpmath.matrix(frame.y.tolist())
        inverse = (A.T * A) ** -1
        coef = inverse * A.T * y
        variance = mpmath.norm(y - A * coef) ** 2 / (A.rows - A.cols)
        stderr = [mpmath.sqrt(variance * inverse[j, j]) for j in range(A.cols)]
        return np.array(list(coef), dtype=float), np.array(stderr, dtype=float)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y ~ C(g) * t", lambda g, x, t: [1, int(g == 1), int(g == 2), t, t * (g == 1), t * (g == 2)]),
        ("y ~ x * t", lambda g, x, t: [1, x, t, x * t]),
        ("y ~ C(g):t | g", lambda g, x, t: [each * (g == level) for each in (1, t) for level in range(3)]),
    ],
)
@pytest.mark.parametrize("block_values", [None, 40])
def test_an_interaction_with_time_stamps_of_a_narrow_range(formula, columns, block_values, monkeypatch):
    if block_values:
        monkeypatch.setattr("lsq_scale._sources.dataset.block_values", lambda device: block_values)
    frame = ticks()
    coef, stderr = exact(frame, columns)
    gap = frame[:2].assign(y=np.nan)
    fit = lsq.ols(formula, pd.concat([gap, frame]))
    assert (fit.n_rows, fit.n_dropped) == (60, 2)
    assert digits(fit.coef, coef[-len(fit.coef) :]) >= 11
    assert digits(fit.stderr, stderr[-len(fit.coef) :]) >= 9


def test_such_an_interaction_by_group():
    frame = ticks()
    coef, stderr = exact(frame[frame.g == 0], lambda g, x, t: [1, x, t, x * t])
    fits = lsq.ols_by("y ~ x * t", frame, by="g")
    assert digits(fits.coef[0], coef[1:]) >= 11
    assert digits(fits.stderr[0], stderr[1:]) >= 9
