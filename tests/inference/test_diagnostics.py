"""The diagnostics, and the words that go with them."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

import lsq_scale as lsq
from tests.inference.problems import LARGE, Problem, close, problem
from tests.optional import optional

da = optional("dask.array")


def figures(found):
    tests = (found.breusch_pagan, found.jarque_bera, found.reset)
    values = [value for test in tests for value in (test.statistic, test.pvalue + 1e-100)]
    return np.array([found.durbin_watson, found.skewness, found.kurtosis, *values])


def check(found, case, intercept=True):
    result = case.expected(intercept=intercept)
    w, design, e = result.model.weights, case.design(intercept), result.wresid
    augmented = np.column_stack([design, result.fittedvalues**2, result.fittedvalues**3])
    reset = sm.WLS(case.y, augmented, w).fit().f_test(np.eye(augmented.shape[1])[-2:])
    *normality, skewness, kurtosis = jarque_bera(e)
    tests = (het_breuschpagan(e, case.design())[:2], normality, (reset.fvalue, reset.pvalue))
    values = [value for statistic, pvalue in tests for value in (statistic, pvalue + 1e-100)]
    close(figures(found), [durbin_watson(e), skewness, kurtosis, *values], 1e-8)
    columns = range(intercept, design.shape[1])
    close(
        found.vif,
        [1 / (1 - sm.WLS(design[:, j], np.delete(design, j, 1), w).fit().rsquared) for j in columns],
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "intercept"), [(240, True), (240, False), (LARGE, True), (LARGE, False)])
def test_agree_with_statsmodels(backend, n, intercept, weighted):
    case = problem(n, weighted)
    X, y, w = map(backend.put, (case.X, case.y, case.w))
    check(lsq.ols(X, y, weights=w, intercept=intercept, diagnostics=True).diagnostics, case, intercept)


def test_the_unweighted_figures_are_those_of_the_usual_calls():
    case = problem()
    found = lsq.ols(case.X, case.y, diagnostics=True).diagnostics
    reset = linear_reset(sm.OLS(case.y, case.design()).fit(), power=3, use_f=True)
    close([found.reset.statistic, found.reset.pvalue], [reset.statistic, reset.pvalue])
    close(found.vif, [variance_inflation_factor(case.design(), j) for j in (1, 2, 3)])
    assert lsq.ols(case.X, case.y).diagnostics is None


@pytest.mark.parametrize("rows", [(1, 1, 238), (120, 0, 1, 119), 30])
def test_any_chunking_with_rows_dropped_at_the_borders(rows):
    case = problem(weighted=True)
    case.y[[0, 119, 120]], case.w[30:60] = np.nan, 0.0
    fit = lsq.ols(da.from_array(case.X, (rows, 3)), case.y, weights=case.w, missing="drop", diagnostics=True)
    keep = (case.w > 0) & ~np.isnan(case.y)
    check(fit.diagnostics, Problem(case.X[keep], case.y[keep], case.w[keep], None))


def test_they_share_the_pass_of_the_robust_errors():
    case = problem(300_000)
    fit = lsq.ols(case.X, case.y, cov="HC3", diagnostics=True)
    assert fit.passes == 2
    check(fit.diagnostics, case)


@pytest.mark.parametrize("n", [240, LARGE])
def test_several_targets_one_of_them_exact(n):
    case = problem(n, weighted=True)
    Y = np.column_stack([case.y, case.X[:, 0], np.sin(case.y)])
    found = lsq.ols(case.X, Y, weights=case.w, diagnostics=True).diagnostics
    for t in (0, 2):
        alone = lsq.ols(case.X, Y[:, t], weights=case.w, diagnostics=True).diagnostics
        close(figures(found)[:, t], figures(alone), 1e-8)
    assert np.isnan(figures(found)[:, 1]).all()
    assert [each.meaning for each in found.findings if each.target == 1] == [
        "The fit is exact: there is nothing to check."
    ]
    assert not found.vif.flags.writeable and not found.reset.pvalue.flags.writeable


@pytest.mark.parametrize("n", [240, LARGE])
def test_dependent_columns_add_no_degrees_of_freedom(n):
    case = problem(n)
    with pytest.warns(lsq.RankWarning):
        found = lsq.ols(np.column_stack([case.X, -case.X[:, 0]]), case.y, diagnostics=True).diagnostics
    plain = lsq.ols(case.X, case.y, diagnostics=True).diagnostics
    close(figures(found), figures(plain), 1e-8)
    close(found.vif, [np.inf, *plain.vif[1:], np.inf])
    assert "undetermined" in found.findings[0].meaning


@pytest.mark.parametrize("n", [240, LARGE])
def test_a_model_of_group_means_has_no_curve_to_test(n):
    case = problem(n)
    dummies = np.eye(4)[case.groups % 4]
    coded = lsq.ols(dummies[:, 1:], case.y, diagnostics=True).diagnostics
    means = lsq.ols(dummies, case.y + 1000, intercept=False, diagnostics=True).diagnostics
    for found in (coded, means):
        assert np.isnan(found.reset.statistic) and found.breusch_pagan.df == 3
        assert found.findings[1].figures == "not tested"
    close(means.breusch_pagan.statistic, coded.breusch_pagan.statistic)


def test_a_polynomial_is_checked_as_its_powers():
    case = problem(weighted=True)
    case.X = case.X[:, 1:2] ** [1, 2]
    fit = lsq.polyfit(case.X[:, 0], case.y, 2, weights=case.w, cov="HC3", diagnostics=True)
    check(fit.diagnostics, case)
    close(fit.stderr, case.expected("HC3").bse[1:])


def concerns(X, y, **options):
    found = lsq.ols(X, y, diagnostics=True, **options).diagnostics.findings
    return {each.check: each.meaning for each in found if each.concern}


def test_each_fault_is_found_and_no_other():
    x, z, e, more = np.random.default_rng(0).standard_normal((4, 5000))
    X = np.column_stack([x, z])
    assert not concerns(X, x + e)
    assert list(concerns(np.column_stack([x, x + z / 10]), x + e)) == ["Collinearity"]
    assert list(concerns(X, x + 0.15 * x**2 + e)) == ["Linearity"]
    assert list(concerns(X, x + e + np.roll(e, 1))) == ["Independence"]
    assert "heavy-tailed" in concerns(X, x + e * more)["Normality"]
    assert "skewed" in concerns(X, x + e + more**2 / 2)["Normality"]
    unequal = x + e * np.exp(z / 5)
    assert 'cov="HC1"' in concerns(X, unequal)["Equal variance"]
    assert "allow for that" in concerns(X, unequal, cov="HC1")["Equal variance"]


def test_advice_follows_the_size_of_the_effect():
    x, e = np.random.default_rng(0).standard_normal((2, 400_000))
    y = x + 0.01 * x**2 + (e + 0.02 * np.roll(e, 1) + 0.01 * e**2) * (1 + 0.01 * x)
    found = lsq.ols(x, y, diagnostics=True).diagnostics
    assert max(found.reset.pvalue, found.breusch_pagan.pvalue, found.jarque_bera.pvalue) < 1e-6
    assert found.breusch_pagan.effect == pytest.approx(0.02, abs=0.005)
    assert all("too small to matter" in each.meaning and not each.concern for each in found.findings[1:])
    few = lsq.ols(x[:12], e[:12], diagnostics=True).diagnostics.findings
    assert not any(each.concern for each in few) and any("too few to tell" in each.meaning for each in few)


def test_residuals_that_do_not_vary_have_no_shape():
    x = np.arange(-5.0, 6.0)
    found = lsq.ols(x, 2 * x + 1, intercept=False, diagnostics=True).diagnostics
    assert np.isnan([found.skewness, found.kurtosis, found.jarque_bera.pvalue]).all()
