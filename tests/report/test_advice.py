"""Following a piece of advice leads to a right result."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import lsq_scale as lsq


def test_complex_least_squares():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 2, 2)) @ [1, 1j]
    y = rng.standard_normal((30, 2)) @ [1, 1j]
    with pytest.raises(TypeError) as refusal:
        lsq.ols(X, y)
    matrix, targets = str(refusal.value).split(" fit ")[1].split(" with ")[0].split(" to ")
    coef = lsq.ols(eval(matrix), eval(targets), intercept=False).coef
    assert_allclose(coef[:2] + 1j * coef[2:], np.linalg.lstsq(X, y)[0], rtol=1e-12)


def test_errors_that_correlate_from_one_period_to_the_next():
    """Where x and the errors both correlate by ρ, the slope's variance is (1 + ρ²)/(1 - ρ²)/n."""
    n = 100_000
    x, y = scipy.signal.lfilter([1], [1, -0.8], np.random.default_rng(1).standard_normal((2, n)))
    findings = lsq.ols(x, y, diagnostics=True).diagnostics.findings
    (advice,) = (finding.meaning for finding in findings if finding.check == "Independence")
    assert 'cov="HAC"' in advice
    fit = lsq.ols(x, y, cov="HAC", lags=100)
    assert_allclose(fit.stderr, np.sqrt(1.64 / 0.36 / n), rtol=0.12)


def test_refinement_is_advised_in_a_way_that_the_call_allows():
    year = 2005 + np.arange(40) % 20
    X = np.vander(year, 5, increasing=True)[:, 1:]
    y = np.random.default_rng(0).standard_normal(40)
    with pytest.warns(lsq.AccuracyWarning, match='fit with refine="auto"'):
        lsq.ols(X, y, refine=False)
    for fit in (lambda: lsq.summarize(X, y).ridge(1e-9), lambda: lsq.ols(iter([(X, y)]))):
        with pytest.warns(lsq.AccuracyWarning, match="again: fit them as arrays, tables or files.$"):
            fit()
    assert_allclose(lsq.ridge(X, y, 1e-300).coef, lsq.ols(X, y, refine="auto").coef, rtol=1e-10)
