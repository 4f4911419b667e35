"""Standard errors, tests and rss have nine correct digits at any condition number of full rank."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats

import lsq_scale as lsq
from tests.exact import conditioned, digits, exact_fit, noisy
from tests.inference.problems import KINDS, ExactInference

GROUPS = np.arange(40) % 9


def arguments(kind):
    return {"cluster": GROUPS} if kind == "cluster" else {"cov": kind}


def check(fit, exact):
    assert digits([fit.intercept_stderr, *fit.stderr], exact.stderr) >= 9
    assert digits(fit.rss, exact.rss) >= 9
    assert digits(fit.fvalue, exact.wald(list(range(1, len(exact.stderr))))) >= 9


@pytest.mark.parametrize("kind", ["classical", "HC3", "cluster"])
def test_powers_of_a_year(backend, kind):
    """κ is 7e12."""
    X = np.vander(2005 + np.arange(40) % 20, 6, increasing=True)[:, 1:]
    y = np.random.default_rng(0).standard_normal(40)
    fit = lsq.ols(backend.put(X), backend.put(y), **arguments(kind))
    check(fit, ExactInference(X, y, kind, GROUPS))


@pytest.mark.parametrize("kind", ["classical", *KINDS])
@pytest.mark.parametrize("condition", [1e4, 1e8, 1e12])
def test_weights_units_tests_and_intervals(kind, condition):
    rng = np.random.default_rng(1)
    X = conditioned(rng, 40, 4, condition)
    y = X.sum(axis=1) + 1e-3 * rng.standard_normal(40)
    X *= [1e-9, 1, 1e12, 3]
    w = rng.uniform(0.1, 10, 40)
    fit = lsq.ols(X, y, weights=w, **arguments(kind))
    exact = ExactInference(X, y, kind, GROUPS, w)
    check(fit, exact)
    assert digits(fit.wald_test(["x0", "x2", "x3"]).statistic, exact.wald([1, 3, 4])) >= 9
    value, _, upper = fit.predict(X[:5], "confidence").T
    critical = scipy.stats.t.ppf(0.975, 8 if kind == "cluster" else 35)
    assert digits(upper - value, critical * exact.at(X[:5])[1]) >= 9


@pytest.mark.parametrize("put", [np.asarray, scipy.sparse.csr_array])
def test_data_too_large_to_be_refined_in_any_case(put):
    rng = np.random.default_rng(2)
    X = conditioned(rng, 40, 3, 1e10)
    y = rng.standard_normal(40)
    fit = lsq.ols(put(np.tile(X, (1000, 1))), np.tile(y, 1000), cov="HC0")
    assert digits(fit.stderr * np.sqrt(1000), ExactInference(X, y, "HC0").stderr[1:]) >= 9


@pytest.mark.parametrize("noise", [1e-2, 1e-3, 1e-4, 1e-7, 1e-13])
def test_rss_of_a_close_fit_to_repeated_rows(noise):
    """Equal rows repeat their rounding errors."""
    X, _ = noisy(3, n=8)
    y = X @ [1, 2, 3] + noise * np.sin(np.arange(8))
    fit = lsq.ols(np.tile(X, (8000, 1)), np.tile(y, 8000))
    assert digits(fit.rss, 8000 * exact_fit(X, y).rss) >= 9


@pytest.mark.parametrize("kind", ["HC1", "HC2", "HC3"])
@pytest.mark.parametrize("wild", [1e3, 3e6])
def test_a_leverage_close_to_one(backend, kind, wild):
    X, y = noisy(4, n=40)
    X[0, 0] = wild
    check(lsq.ols(backend.put(X), backend.put(y), cov=kind), ExactInference(X, y, kind))


@pytest.mark.parametrize("wild", [2e3, 3e3, 4e3])
def test_a_wild_row_that_the_others_predict(wild):
    X, y = noisy(4, n=40)
    X[0, 0] = wild
    y[0] = lsq.ols(X[1:], y[1:]).predict(X[:1])[0] + 0.3
    check(lsq.ols(X, y, cov="HC3"), ExactInference(X, y, "HC3"))


@pytest.mark.parametrize("kind", ["HC1", "cluster"])
def test_a_wild_row_in_a_close_fit(kind):
    """The robust error of its column is some hundredths of the classical one."""
    for seed, slope in enumerate(np.geomspace(1e4, 4e4, 30)):
        X, noise = np.hsplit(np.random.default_rng(seed).standard_normal((40, 2)), 2)
        X[0] = 80 + seed
        y = slope * X[:, 0] + noise[:, 0]
        check(lsq.ols(X, y, **arguments(kind)), ExactInference(X, y, kind, GROUPS))


def test_a_well_conditioned_fit_reads_no_more():
    X, y = noisy(5, n=50_000)
    clusters = np.arange(50_000) % 50
    fits = [lsq.ols(X, y), lsq.ols(X, y, cov="HC3"), lsq.ols(X, y, cluster=clusters)]
    assert [fit.passes for fit in fits] == [1, 2, 2]


def test_a_single_read_says_what_it_leaves_of_the_standard_errors():
    rng = np.random.default_rng(6)
    X = conditioned(rng, 40, 3, 1e10)
    with pytest.warns(lsq.AccuracyWarning, match="the standard errors [2-6] "):
        lsq.ols(iter([(X, rng.standard_normal(40))]))
