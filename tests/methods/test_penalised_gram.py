"""Ridge on many columns from one Cholesky factor, against QR and against exact residuals."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.exact import conditioned

P = 210


def problem(kind):
    rng = np.random.default_rng(0)
    n = P + 5 if kind == "square" else 500
    X = conditioned(rng, n, P, {"correlated": 1e3, "ill-conditioned": 1e7}.get(kind, 3)) + 2
    y = X @ rng.standard_normal(P) + rng.standard_normal(n) * (1e-7 if kind == "almost exact" else 1)
    if kind == "units":
        X *= 10 ** rng.uniform(-6, 6, P)
    elif kind == "dependent":
        X[:, 0] = X[:, 1]
        X[:, 2] = 7
    elif kind == "vast":
        X[:, 0] *= 1e200
    return X, y


KINDS = ["plain", "square", "correlated", "ill-conditioned", "almost exact", "units", "dependent", "vast"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("alpha", "standardize"), [(1e-7, False), (1.0, True), (1e9, False)])
def test_it_agrees_with_qr(kind, alpha, standardize):
    X, y = problem(kind)
    options = {"weights": np.linspace(0.5, 2, len(y)), "standardize": standardize}
    fit = lsq.ridge(X, y, alpha, **options)
    by_qr = lsq.ridge(X, y, alpha, method="tsqr", **options)
    sizes = np.abs(X).max(axis=0)
    assert_allclose(fit.coef * sizes, by_qr.coef * sizes, atol=1e-11 * np.abs(by_qr.coef * sizes).max())
    assert_allclose([fit.rss, fit.df_resid], [by_qr.rss, by_qr.df_resid], rtol=1e-9)
    assert_allclose(fit.r2, by_qr.r2, rtol=1e-9, atol=1e-15)  # it is a difference from 1
    if kind in ("plain", "units"):
        assert (fit.method, fit.rank) == ("gram", P)
        assert_allclose(fit.condition_number, by_qr.condition_number, rtol=1e-9)


def test_the_normal_equations_hold_in_exact_arithmetic():
    X, y = problem("plain")
    fit = lsq.ridge(X, y, 30.0)
    exact = np.vectorize(Fraction, otypes=[object])
    r = exact(y) - exact(X) @ exact(fit.coef) - Fraction(fit.intercept)
    assert fit.passes == 1
    assert_allclose((X - X.mean(axis=0)).T @ r.astype(float), 30 * fit.coef, atol=1e-10)
    assert_allclose(fit.rss, float(r @ r), rtol=1e-11)
