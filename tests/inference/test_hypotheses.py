"""Wald tests, and intervals around predictions."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import lsq_scale as lsq
from tests.inference.problems import ExactInference, close, exact_t, problem
from tests.optional import optional

da = optional("dask.array")


def limits(expected, design, interval, alpha=0.05, weights=None):
    result = expected.get_prediction(design, weights=weights)
    result.dist_args = (getattr(expected, "df_resid_inference", expected.df_resid),)
    return np.column_stack([result.predicted_mean, result.conf_int(interval == "prediction", alpha)])


@pytest.mark.parametrize("kind", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("rows", [[3], [1, 3], [0], [0, 3], [0, 1, 2, 3]])
def test_wald_agrees_with_statsmodels(kind, rows):
    case = problem(weighted=True)
    fit = lsq.ols(
        pd.DataFrame(case.X, columns=["a", "b", "c"]), case.y, weights=case.w, **case.arguments(kind)
    )
    test = fit.wald_test([["Intercept", "a", "b", "c"][j] for j in rows])
    expected = case.expected(kind).f_test(np.eye(4)[rows])
    close([test.statistic, test.pvalue, test.df], [expected.fvalue, expected.pvalue, len(rows)])


def test_wald_with_the_intercept_beside_a_far_origin():
    case = problem()
    X, terms = np.round(case.X * 1024), ["Intercept", "x0"]
    near, far = (lsq.ols(X + np.array([at, 0, 0]), case.y, cov="HC1").wald_test(terms) for at in (0, 1e14))
    close(far.statistic, near.statistic)


def test_wald_on_the_powers_of_a_polynomial():
    case = problem()
    x = np.round(case.X[:, 1] * 1024) / 1024
    case.X = x[:, None] ** [1, 2, 3]
    expected = case.expected("HC1")
    near, far = (lsq.polyfit(x + at, case.y, 3, cov="HC1") for at in (0, 1e9))
    close(near.wald_test(["x0", "x0^3"]).statistic, expected.f_test(np.eye(4)[[1, 3]]).fvalue)
    close(far.wald_test(["x0^2", "x0^3"]).statistic, expected.f_test(np.eye(4)[2:]).fvalue)
    close(far.fvalue, expected.fvalue)
    powers = np.array([[mpmath.mpf(v)] for v in x + 1e9])
    with mpmath.workdps(120):
        exact = ExactInference(powers ** [1, 2, 3], case.y, "HC1")
    close(far.wald_test(["x0", "x0^2"]).statistic, exact.wald([1, 2]))


def test_wald_for_several_targets():
    case = problem()
    Y = np.column_stack([case.y, np.sin(case.y)])
    close(lsq.ols(case.X, Y).wald_test("x1").pvalue, lsq.ols(case.X, Y).pvalues[1])


def test_tests_that_cannot_be_made():
    case = problem()
    fit, ridge = lsq.ols(case.X, case.y, cluster=case.groups % 3), lsq.ridge(case.X, case.y)
    assert np.isnan([fit.fvalue, fit.f_pvalue, ridge.fvalue]).all() and ridge.cov_type is None
    with pytest.raises(ValueError, match="With 3 clusters at most 2"):
        fit.wald_test(fit.names)
    with pytest.raises(ValueError, match=r"no coefficient or term 'x11'\. The nearest are 'x1'"):
        fit.wald_test("x11")
    for terms in ([], 1, [0, 1]):
        with pytest.raises(TypeError, match="terms must be"):
            fit.wald_test(terms)
    with pytest.raises(ValueError, match="penalised"):
        ridge.wald_test("x0")
    with pytest.warns(lsq.RankWarning), pytest.raises(ValueError, match="'x0' cannot be tested"):
        lsq.ols(case.X[:, [0, 0, 1]], case.y).wald_test(["x0", "x2"])


def test_a_covariance_that_the_clusters_make_singular_gives_no_statistic():
    case = problem()
    # Each column lies within the same two clusters, whose scores are opposite.
    X = np.column_stack([case.X[:, 0], case.X[:, 1:] * (case.groups < 2)[:, None]])
    fit = lsq.ols(X, case.y, intercept=False, cluster=case.groups)
    assert np.isnan(fit.fvalue) and fit.wald_test("x0").statistic > 0


@exact_t
@pytest.mark.parametrize("kind", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_agree_with_statsmodels(backend, kind, weighted):
    case, new = problem(weighted=weighted), problem(50, weighted, seed=1)
    fit, expected = lsq.ols(case.X, case.y, weights=case.w, **case.arguments(kind)), case.expected(kind)
    X = backend.put(new.X)
    found = fit.predict(X, interval="confidence", level=0.8)
    assert type(found) is type(X)
    close(backend.get(found), limits(expected, new.design(), "confidence", 0.2))
    found = fit.predict(X, interval="prediction", weights=backend.put(new.w))
    close(backend.get(found), limits(expected, new.design(), "prediction", weights=new.w))


@pytest.mark.parametrize("kind", ["classical", "HC1"])
def test_intervals_for_several_targets(backend, kind):
    case = problem()
    Y = np.column_stack([case.y, 1e200 * np.sin(case.y)])
    found = backend.get(lsq.ols(case.X, Y, cov=kind).predict(backend.put(case.X), "prediction"))
    assert found.shape == (240, 3, 2)
    for t in range(2):
        close(found[..., t], lsq.ols(case.X, Y[:, t], cov=kind).predict(case.X, "prediction"))


def test_intervals_stay_lazy_on_chunks_of_unknown_size():
    case = problem()
    fit, X, ran = lsq.ols(case.X, np.column_stack([case.y, -case.y])), da.from_array(case.X, (70, 3)), []
    X = X.map_blocks(lambda block: ran.append(len(block)) or block, meta=case.X[:0])
    found = fit.predict(X[X[:, 0] > 3], interval="confidence")
    assert not any(ran)
    close(found.compute(), fit.predict(case.X[case.X[:, 0] > 3], interval="confidence"))


def test_intervals_do_not_depend_on_origin_unit_or_storage():
    case = problem()
    X = np.round(case.X * 1024)
    expected = lsq.ols(X, case.y).predict(X, "prediction")
    for same in (X + 1e14, X * 1e200, X.astype(np.int64) + 2**60, scipy.sparse.csr_array(X)):
        close(lsq.ols(same, case.y).predict(same, "prediction"), expected)


def test_intervals_of_a_polynomial_far_from_zero(backend):
    case = problem()
    x = np.round(case.X[:, 1] * 1024) / 1024
    case.X = x[:, None] ** [1, 2, 3]
    found = lsq.polyfit(x + 1e9, case.y, 3).predict(backend.put(x + 1e9), "confidence")
    close(backend.get(found), limits(case.expected(), case.design(), "confidence"))


def test_a_row_that_breaks_a_dependence_gets_no_interval(backend):
    case = problem()
    X = np.column_stack([case.X, 1e4 * (case.X[:, 0] - case.X[:, 1]), np.zeros(240)])
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(X, case.y)
    X[0, 3], X[1, 4], X[2, 0] = 0.0, 1.0, np.nan
    found = backend.get(fit.predict(backend.put(X), "confidence"))
    assert np.isnan(found[:3, 1:]).all()
    close(found[3:], limits(case.expected(), case.design(), "confidence")[3:])


def test_the_weights_of_new_rows():
    case = problem(weighted=True)
    fit, X = lsq.ols(case.X, case.y, weights=case.w), case.X[:3]
    found = fit.predict(X, "prediction", weights=[2.0, 0.0, np.nan])
    close(found[0], fit.predict(X, "prediction", weights=2)[0])
    assert found[1, 1:].tolist() == [-np.inf, np.inf] and np.isnan(found[2, 1:]).all()
    with pytest.raises(ValueError, match="fitted with weights"):
        fit.predict(X, "prediction")
    with pytest.raises(ValueError, match="negative"):
        fit.predict(X, "prediction", weights=[1.0, np.nan, -1.0])
    with pytest.raises(ValueError, match="only the width"):
        fit.predict(X, weights=1.0)


def test_bad_intervals_are_refused():
    case = problem()
    fit = lsq.ols(case.X, case.y)
    assert fit.predict(case.X[:0], "confidence").shape == (0, 3)
    with pytest.raises(ValueError, match=r"interval must be .* not 'mean'"):
        fit.predict(case.X, "mean")
    with pytest.raises(ValueError, match=r"level must lie .* not 95"):
        fit.predict(case.X, "confidence", 95)
    with pytest.raises(ValueError, match="penalised"):
        lsq.ridge(case.X, case.y).predict(case.X, "confidence")


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_a_row_that_breaks_a_dependence_in_a_small_column_has_no_limits(backend, unit):
    case = problem()
    a, b = np.round(case.X[:, :2].T * 2**20) * [[1], [2.0 ** np.round(np.log2(unit))]]
    X = np.column_stack([a, b, a + b])
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(X, case.y)
    limits = backend.get(fit.predict(backend.put(np.vstack([X, X[:1] * [1, 2, 1]])), "confidence"))
    assert np.flatnonzero(np.isnan(limits[:, 1])).tolist() == [240]


def test_a_row_that_moves_a_constant_column_has_no_limits(backend):
    case = problem()
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(np.c_[case.X[:, 0], np.full(240, 0.1)], case.y)
    limits = backend.get(fit.predict(backend.put([[3, 0.1], [3, 0.2]]), "confidence"))
    assert np.isnan(limits[:, 1]).tolist() == [False, True]
