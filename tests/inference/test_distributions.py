"""The t and F distributions, against mpmath and SciPy."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from lsq_scale._inference.distributions import f_tail, t_critical, t_tails
from tests.inference.problems import exact_t

DFS = [1, 1.5, 2, 7, 59, 60.25, 1000, 48_555, 10**7, 10**12]


def exact_tail(statistic, df_numerator, df):
    """Sum the series of I_y(b, a) (DLMF 8.17.8), or of I_x(a, b), with digits to spare for 1 - I_y."""
    with mpmath.workdps(340):
        a, b = mpmath.mpf(df) / 2, mpmath.mpf(df_numerator) / 2
        x = 1 / (1 + mpmath.mpf(statistic) * b / a)
        front = x**a * (1 - x) ** b / mpmath.beta(a, b)
        if x < 0.5:
            return float(front / a * mpmath.hyp2f1(a + b, 1, a + 1, x))
        return float(1 - front / b * mpmath.hyp2f1(a + b, 1, b + 1, 1 - x, maxterms=10**5))


@pytest.mark.parametrize("df", DFS)
@pytest.mark.parametrize("df_numerator", [1, 2, 5, 20, 64])
def test_the_tail_of_f_has_12_digits(df_numerator, df):
    far = [1200 / df_numerator] + [1e9, 1e30] * (df < 10)
    statistics = np.array([1e-20, 1e-3, 0.3, 0.9, 1, 1.1, 1.5, 2, 2.9, 3.1, 4, 12, *far])
    expected = [exact_tail(each, df_numerator, df) for each in statistics]
    assert_allclose(f_tail(statistics, df_numerator, df), expected, rtol=1e-12)


@pytest.mark.parametrize("df", DFS)
def test_a_critical_value_has_the_tails_that_were_asked_for(df):
    for tails in (0.999, 0.5, 0.1, 0.05, 0.01, 1e-6, 2.0**-53):
        assert exact_tail(t_critical(tails, df) ** 2, 1, df) == pytest.approx(tails, rel=1e-12, abs=0)
    assert 0 <= t_critical(1.0, df) < 1e-15


def test_the_ends_of_the_range():
    t = np.array([[0.0, 1e-200, np.nan], [np.inf, -np.inf, 1e200]])
    assert_array_equal(t_tails(t, 5), [[1, 1, np.nan], [0, 0, 0]])
    assert t_tails(np.empty((0, 2)), 5).shape == (0, 2)
    for df in (0, -1, np.nan):
        assert np.isnan([t_critical(0.05, df), *t_tails(np.ones(2), df)]).all()


@exact_t
@pytest.mark.parametrize("df", [0.5, 12, 5000])
def test_few_values_and_many_agree(df):
    t = np.linspace(-9, 9, 1000)
    expected = 2 * special.stdtr(df, -np.abs(t))
    assert_allclose(t_tails(t, df), expected, rtol=1e-12)
    assert_allclose(t_tails(t[::10], df), expected[::10], rtol=1e-12)
    assert t_critical(0.05, df) == pytest.approx(special.stdtrit(df, 0.975), rel=1e-12)


def test_printing_a_fit_loads_no_more_of_scipy_than_fitting_did():
    code = """
import sys, lsq_scale
fit = lsq_scale.ols([[1, 0], [2, 1], [3, 5], [4, 4], [5, 1]], [1, 2, 4, 3, 7])
before = set(sys.modules)
assert "F = " in repr(fit)
print([name for name in set(sys.modules) - before if name.startswith("scipy")])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
