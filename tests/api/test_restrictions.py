"""``bounds`` and ``constraints``: the forms that they take, and what a fit under them says."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import lsq_scale as lsq
from tests.exact import conditioned, digits, noisy

X, y = noisy(0, 60)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, g=np.tile(["u", "v", "w"], 20))


@pytest.mark.parametrize(
    "high",
    [
        [None, 1.5, None],
        np.array([np.inf, 1.5, 9]),
        {"b": 1.5},
        pd.Series({"c": 9, "b": 1.5}),
        pd.Series([9, 1.5, 9]),
    ],
)
def test_forms_of_a_bound(high):
    fit = lsq.ols("y ~ a + b + c", TABLE, bounds=(None, high))
    rest = lsq.ols(X[:, [0, 2]], y - 1.5 * X[:, 1])
    assert_allclose([fit.intercept, *fit.coef], [rest.intercept, rest.coef[0], 1.5, rest.coef[1]], rtol=1e-14)
    assert_array_equal(fit.at_bound, [False, True, False])
    assert (fit.df_resid, fit.rank) == (57, 3)


@pytest.mark.parametrize(
    "constraints",
    [
        "a + 2*b = 4",
        ["`a`/2 - 1 == 1 - b", "2*a + b*4 = 8"],
        ([1, 2, 0], 4),
        (np.array([[1, 2, 0], [0, 0, 0]]), [4, 0]),
        ({"b": 2, "a": 1}, 4),
        (pd.DataFrame({"b": [2], "a": [1]}), [4]),
    ],
)
def test_forms_of_a_constraint(constraints):
    fit = lsq.ols("y ~ a + b + c", TABLE, constraints=constraints)
    rest = lsq.ols(np.c_[X[:, 1] - 2 * X[:, 0], X[:, 2]], y - 4 * X[:, 0])
    assert_allclose(fit.coef, [4 - 2 * rest.coef[0], *rest.coef], rtol=1e-13)
    assert fit.df_resid == 57


def test_levels_are_named_with_no_further_read():
    plain = lsq.ols("y ~ a + g", TABLE)
    fit = lsq.ols("y ~ a + g", TABLE, constraints=" = ".join(name for name in plain.names if name != "a"))
    merged = lsq.ols("y ~ a + I(g != 'u')", TABLE)
    assert_allclose(fit.predict(TABLE), merged.predict(TABLE), rtol=1e-13)
    assert fit.passes == plain.passes


def test_every_backend(backend):
    region = {"bounds": (0, 2.5), "constraints": "x0 + x1 + x2 = 6"}
    fit = lsq.ols(backend.put(X), backend.put(np.c_[y, -y]), **region)
    assert_allclose(fit.coef, np.c_[lsq.ols(X, y, **region).coef, lsq.ols(X, -y, **region).coef], rtol=1e-13)


def test_an_iterator_and_a_summary():
    wanted = lsq.ols(X, y, bounds=(1.5, 2.5)).coef
    assert_allclose(
        lsq.ols(iter([(X[:9], y[:9]), (X[9:], y[9:])]), bounds=(1.5, 2.5)).coef, wanted, rtol=1e-12
    )
    assert_allclose(lsq.summarize(X, y).ols(bounds=(1.5, 2.5)).coef, wanted, rtol=1e-12)


def test_bounds_that_hold_nothing_change_nothing():
    assert lsq.ols(X, y, bounds=(0, 9), cov="HC1").text() == lsq.ols(X, y, cov="HC1").text()


def test_no_standard_error_beside_a_bound():
    fit = lsq.ols(X, y, bounds=(None, 2.5))
    assert np.isnan([*fit.stderr, fit.intercept_stderr, fit.fvalue]).all()
    assert "At a bound: 'x2'\nNo standard errors" in fit.text()
    with pytest.raises(ValueError, match="at a bound"):
        fit.predict(X, interval="confidence")
    with pytest.warns(
        lsq.RankWarning, match='cov="HC1" gives nothing, since the fit has a coefficient at a bound'
    ):
        assert np.isnan(lsq.ols(X, y, bounds=(None, 2.5), cov="HC1").stderr).all()


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "cluster"])
def test_standard_errors_under_constraints_are_those_of_the_smaller_model(cov):
    w, groups = 1 + np.arange(60) % 3, np.arange(60) // 5
    given = {"cluster": groups} if cov == "cluster" else {"cov": cov}
    fit = lsq.ols(X, y, weights=w, constraints=["x0 + x1 = 3", "x2 = 3"], bounds=(0, None), **given)
    Z = sm.add_constant(X[:, 0] - X[:, 1])
    known = X[:, 1:] @ [3, 3]
    theirs = sm.WLS(y - known, Z, w).fit(
        cov_type={"classical": "nonrobust"}.get(cov, cov),
        cov_kwds={"groups": groups} if cov == "cluster" else None,
        use_t=True,
    )
    assert_allclose([fit.intercept_stderr, *fit.stderr], [*theirs.bse, theirs.bse[1], np.nan], rtol=1e-10)
    assert_allclose([fit.pvalues[0], fit.wald_test("x0").pvalue], theirs.pvalues[1], rtol=1e-8)
    limits = fit.predict(X, interval="confidence")
    critical = np.diff(theirs.conf_int())[0] / 2 / theirs.bse[0]
    assert_allclose(limits[:, 2] - limits[:, 0], critical * theirs.get_prediction(Z).se_mean, rtol=1e-9)
    assert np.isnan(fit.fvalue)
    assert "Under 2 constraints" in fit.text()
    for hypothesis in (["x0", "x1"], "x0 + x1 = 3", "x2"):
        with pytest.raises(ValueError, match="already settle"):
            fit.wald_test(hypothesis)


def test_with_fixed_effects(tmp_path):
    for fit, region in ((lsq.ols, {"constraints": "a + b = 3"}), (lsq.ridge, {"bounds": (None, {"c": 2.5})})):
        absorbed = fit("y ~ a + b + c | g", TABLE, **region)
        centred = TABLE.drop(columns="g") - TABLE.groupby("g").transform("mean")
        wanted = fit("y ~ a + b + c", centred, **region)
        assert_allclose(absorbed.coef, wanted.coef, rtol=1e-12)
        assert_allclose(absorbed.df_resid, wanted.df_resid - 2)
        assert_allclose(absorbed.stderr, wanted.stderr * np.sqrt(wanted.df_resid / absorbed.df_resid))
        absorbed.save(tmp_path / "fit.lsq")
        assert_array_equal(lsq.load(tmp_path / "fit.lsq").at_bound, wanted.at_bound)
        assert_allclose(y - absorbed.predict(TABLE), centred["y"] - wanted.predict(centred), atol=1e-12)


def test_newey_west_under_a_constraint():
    fit = lsq.ols(X, y, constraints="x0 = x1", cov="HAC", lags=2)
    merged = lsq.ols(np.c_[X[:, 0] + X[:, 1], X[:, 2]], y, cov="HAC", lags=2)
    assert_allclose(fit.stderr[1:], merged.stderr, rtol=1e-10)


def test_an_alpha_for_each_target():
    fit = lsq.ridge(X, np.c_[y, y, -y], [500.0, 0.0, 9.0], bounds=(None, 2.5))
    alone = [lsq.ridge(X, *each, bounds=(None, 2.5)) for each in ((y, 500.0), (y, 0.0), (-y, 9.0))]
    assert_allclose(fit.coef.T, [each.coef for each in alone], rtol=1e-14)
    assert_allclose(fit.df_resid, [each.df_resid for each in alone], rtol=1e-12)
    assert np.argwhere(fit.at_bound).tolist() == [[2, 1]]


def test_a_constraint_identifies_a_full_set_of_dummies():
    dummies = pd.get_dummies(TABLE["g"], dtype=float)
    fit = lsq.ols(dummies, y, constraints="u + v + w = 0")
    means = TABLE.groupby("g")["y"].mean()
    assert_allclose([fit.intercept, *fit.coef], [means.mean(), *(means - means.mean())], rtol=1e-12)
    assert_allclose(fit.stderr, np.sqrt(fit.rss / 57 * (2 / 3) / 20), rtol=1e-12)


def test_constraints_that_fix_everything():
    fit = lsq.ols(X, y, constraints=(np.eye(3), [1, 2, 3]), intercept=False)
    assert (*fit.coef, fit.df_resid) == (1, 2, 3, 60)
    assert "x2" in fit.text()


@pytest.mark.parametrize("condition", [1e3, 1e8, 1e12])
@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_standard_errors_of_nearly_dependent_columns(condition, cov):
    """With b = Z·c for a Z of whole numbers, the model is that of the columns A·Z."""
    rng = np.random.default_rng(0)
    A = conditioned(rng, 30, 5, condition)
    b = rng.standard_normal(30)
    fit = lsq.ols(A, b, constraints="x0 = 3*x1 + 7*x2", cov=cov)
    with mpmath.workdps(80):
        Z = mpmath.matrix(np.insert(np.eye(5), 1, [0, 3, 7, 0, 0], axis=0).tolist())
        D = mpmath.matrix(np.c_[np.ones(30), A].tolist()) * Z
        H = mpmath.inverse(D.T * D) * D.T
        r = mpmath.matrix(b.tolist()) - D * (H * mpmath.matrix(b.tolist()))
        noise = mpmath.diag(list(r)) if cov == "HC0" else mpmath.norm(r) / 5
        L = Z * H * noise
        expected = [float(mpmath.norm(L[j, :])) for j in range(1, 6)]
    assert digits(fit.stderr, expected) > 9
    assert np.isfinite(fit.wald_test("x3 = x4").statistic)


@pytest.mark.parametrize("high", [2.5, None])
def test_saving(high, tmp_path):
    fit = lsq.ols(X, y, bounds=(None, high), constraints="x0 + x1 = 3")
    fit.save(tmp_path / "fit.lsq")
    again = lsq.load(tmp_path / "fit.lsq")
    assert again.text() == fit.text()
    assert_array_equal(again.at_bound, [False, False, high is not None])


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"bounds": (1, [2, 0, 2])}, ValueError, "no value for 'x1': from 1 to 0"),
        ({"bounds": (np.inf, None)}, ValueError, "no value"),
        ({"bounds": [(0, 1), (0, 1)]}, TypeError, "not a pair for each coefficient"),
        ({"bounds": 0}, TypeError, r"must be \(low, high\)"),
        ({"bounds": ([0, 0, 0, 0], None)}, ValueError, "The intercept is not among them"),
        ({"bounds": (np.nan, None)}, ValueError, "holds NaN"),
        ({"bounds": ("low", None)}, TypeError, "real numbers"),
        ({"bounds": ({"z": 0}, None)}, ValueError, "names 'z', but"),
        (
            {"constraints": ["x0 = 1", "x2 = 1", "2*x0 = 3"]},
            ValueError,
            r"these constraints: 'x0 = 1', '2\*x0 = 3'",
        ),
        (
            {"constraints": "x0 + x1 = -1", "bounds": (0, 1)},
            ValueError,
            "the bounds of 'x0', 'x1': 'x0 . x1 = -1'",
        ),
        ({"constraints": ([0, 0, 0], 1)}, ValueError, "row 0 of A"),
        ({"constraints": ([1, 1], 1)}, ValueError, "each of the 3 coefficients"),
        ({"constraints": ([1, 1, np.nan], 1)}, ValueError, "NaN or infinity"),
        ({"constraints": 1}, TypeError, r"must be \(A, b\)"),
        ({"constraints": "x0 >= 0"}, ValueError, "is an inequality"),
        ({"constraints": "Intercept = 0"}, ValueError, "always free"),
        ({"constraints": "x0 = 0", "diagnostics": True}, ValueError, "Leave out one"),
    ],
)
def test_refusals(given, error, message):
    with pytest.raises(error, match=message):
        lsq.ols(X, y, **given)
