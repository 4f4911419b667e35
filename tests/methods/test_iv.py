"""Two-stage least squares."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

import lsq_scale as lsq
from tests.inference.problems import close
from tests.inference.sandwiches import bartlett, same, sandwich
from tests.optional import optional

FORMULA = "y ~ x0 + x1 | d0 + d1 ~ z0 + z1 + z2"


@dataclass
class Case:
    X: np.ndarray
    D: np.ndarray
    Z: np.ndarray
    y: np.ndarray
    w: np.ndarray | None = None

    def fit(self, put=lambda array: array, **keywords):
        arrays = {"endog": put(self.D), "instruments": put(self.Z), "weights": put(self.w)}
        return lsq.iv(put(self.X), put(self.y), **arrays, **keywords)

    def table(self, **more):
        parts = {"x": self.X, "d": self.D, "z": self.Z}
        columns = {f"{name}{j}": each for name, part in parts.items() for j, each in enumerate(part.T)}
        return pd.DataFrame({"y": self.y, **columns, **more})


def case_of(n=200, weighted=False, strength=1.0, seed=0):
    """Errors of unequal size that move both endogenous columns."""
    rng = np.random.default_rng(seed)
    X, Z = np.hsplit(rng.standard_normal((n, 5)) + rng.standard_normal((n, 1)) + 2, [2])
    u = rng.standard_normal(n) * (1 + np.abs(X[:, 0]))
    D = strength * Z @ [[1, 0.2], [0.5, -1], [0, 1]] + X + u[:, None] * [0.5, -0.3] + rng.normal(size=(n, 2))
    y = 3 + X @ [1, -2] + D @ [0.5, 1.5] + u
    return Case(X, D, Z, y, rng.uniform(0.2, 5, n) if weighted else None)


class Textbook:
    """Both stages in turn, in float64. The intercept is first."""

    def __init__(self, case, intercept=True):
        n = len(case.y)
        self.w = np.ones(n) if case.w is None else case.w
        X = np.column_stack([np.ones(n), case.X]) if intercept else case.X
        self.case = case
        self.A = np.column_stack([X, case.D])
        self.W = np.column_stack([X, case.Z])
        self.fitted = self.W @ self.solve(self.W, self.A)
        self.coef = self.solve(self.fitted, case.y)
        self.r = case.y - self.A @ self.coef
        self.sargan = n * self.w @ (self.W @ self.solve(self.W, self.r)) ** 2 / (self.w @ self.r**2)

    def solve(self, A, y):
        return np.linalg.lstsq((A.T * self.w**0.5).T, (y.T * self.w**0.5).T)[0]

    def covariance(self, kernel=None, groups=None, A=None, r=None):
        A, r = (self.fitted, self.r) if A is None else (A, r)
        if kernel is not None:
            return sandwich(A, r, self.w, kernel, groups)
        return np.linalg.inv(A.T * self.w @ A) * (self.w @ r**2) / (len(r) - A.shape[1])

    def first_stage(self, kernel=None, groups=None):
        m = self.case.Z.shape[1]
        for d in self.case.D.T:
            coef = self.solve(self.W, d)
            V = self.covariance(kernel, groups, self.W, d - self.W @ coef)
            yield coef[-m:] @ np.linalg.solve(V[-m:, -m:], coef[-m:]) / m


def exact(case, robust=False):
    """Return the coefficients, their standard errors and Sargan's statistic, from 100 digits."""
    with mpmath.workdps(100):
        A, W = (mpmath.matrix(np.c_[np.ones(len(part)), case.X, part].tolist()) for part in (case.D, case.Z))
        y = mpmath.matrix(case.y.tolist())
        inverse = mpmath.inverse(W.T * W)
        fitted = W * (inverse * (W.T * A))
        bread = mpmath.inverse(fitted.T * fitted)
        coef = bread * (fitted.T * y)
        r = y - A * coef
        rss = mpmath.fdot(r, r)
        variances = [bread[j, j] * rss / (A.rows - A.cols) for j in range(A.cols)]
        if robust:
            P = bread * fitted.T
            variances = [sum((P[j, i] * r[i]) ** 2 for i in range(A.rows)) for j in range(A.cols)]
        sargan = A.rows * (r.T * W * inverse * (W.T * r))[0] / rss
        return np.array(list(map(float, coef))), np.array(list(map(float, variances))) ** 0.5, float(sargan)


def parameters(fit):
    return np.r_[fit.intercept, fit.coef]


def statistics(fit):
    return [test.statistic for test in fit.first_stage.values()]


def test_a_small_example_is_exact(backend):
    x, y, z = np.array([[1, 2, 4, 7, 3, 5, 6, 9], [2, 3, 7, 8, 1, 6, 5, 12], [0, 1, 1, 2, 0, 2, 1, 3]])
    fit = lsq.iv(None, backend.put(y), endog=backend.put(x), instruments=backend.put(z))
    assert (fit.coef[0], fit.names, fit.sargan) == (96 / 67, ["d0"], None)
    assert round(fit.covariance[0, 0], 7) == 0.0975132
    test = fit.first_stage["d0"]
    close(
        [test.statistic, test.df, test.pvalue], [13467 / 748, 1, scipy.stats.f.sf(13467 / 748, 1, 6)], 1e-13
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_both_stages_agree_with_the_textbook(backend, intercept):
    case = case_of(weighted=True)
    fit = case.fit(backend.put, intercept=intercept, cov="HC1", refine=False)
    book = Textbook(case, intercept)
    close(fit.coef, book.coef[-4:], 1e-11)
    close(fit.covariance, book.covariance(np.eye(200), 200)[-4:, -4:])
    close(statistics(fit), list(book.first_stage(np.eye(200), 200)))
    close([fit.rss, fit.sargan.statistic, fit.sargan.df], [book.w @ book.r**2, book.sargan, 1])
    close(fit.sargan.pvalue, scipy.stats.chi2.sf(book.sargan, 1))
    close(backend.get(fit.predict(backend.put(np.c_[case.X, case.D]))), case.y - book.r)
    assert (fit.names, fit.rank, fit.df_resid) == (["x0", "x1", "d0", "d1"], 4, 196 - intercept)


ROWS = np.arange(200)
FIRM, YEAR = np.divmod(ROWS, 10)


@pytest.mark.parametrize(
    ("keywords", "kernel", "groups"),
    [
        ({}, None, None),
        ({"cluster": "firm"}, same(FIRM), 20),
        ({"cluster": ["firm", "day"]}, same(FIRM) | same(ROWS % 47), 20),
        ({"cov": "HAC"}, bartlett(ROWS, 3), 200),
        ({"cov": "HAC", "time": "year", "unit": "firm"}, bartlett(YEAR, 1) * same(FIRM), 10),
        ({"cov": "DK", "time": "day", "lags": 4}, bartlett(ROWS % 47, 4), 47),
    ],
)
def test_every_covariance_from_files(tmp_path, keywords, kernel, groups):
    case = case_of(weighted=True)
    table = case.table(w=case.w, firm=FIRM, year=YEAR, day=ROWS % 47)
    table[:75].to_parquet(tmp_path / "a.parquet")
    pd.concat([table[:3].assign(z1=np.nan), table[75:]]).to_parquet(tmp_path / "b.parquet", index=False)
    fit = lsq.iv(FORMULA, tmp_path, weights="w", **keywords)
    book = Textbook(case)
    V = book.covariance(kernel, groups)
    close(np.r_[fit.intercept_stderr, fit.stderr], V.diagonal() ** 0.5)
    close(statistics(fit), list(book.first_stage(kernel, groups)))
    close(
        fit.wald_test("d0 = d1").statistic,
        (book.coef[3] - book.coef[4]) ** 2 / (V[3, 3] + V[4, 4] - 2 * V[3, 4]),
    )
    limits = fit.predict(table[["d1", "d0", "x1", "x0"]], "confidence")
    critical = scipy.stats.t.isf(0.025, 195 if groups is None else groups - 1)
    close(limits[:, 2] - limits[:, 0], critical * (book.A @ V * book.A).sum(axis=1) ** 0.5)
    assert fit.n_dropped == 3


@pytest.mark.parametrize("power", [1, 2])
def test_leverages_are_those_of_the_second_stage(power):
    case = case_of()
    book = Textbook(case)
    P = np.linalg.pinv(book.fitted)
    gaps = 1 - (book.fitted * P.T).sum(axis=1)
    close(case.fit(cov=f"HC{1 + power}").stderr, (P**2 @ (book.r**2 / gaps**power))[1:] ** 0.5)


def test_large_data_takes_one_read_and_one_for_each_robust_stage():
    case = case_of(30_000)
    book = Textbook(case)
    fit = case.fit()
    assert (fit.method, fit.passes, case.fit(cov="HC1").passes) == ("gram", 1, 3)
    close(parameters(fit), parameters(case.fit(refine=True, method="tsqr")), 1e-11)
    close([*fit.stderr, fit.sargan.statistic], [*book.covariance().diagonal()[1:] ** 0.5, book.sargan])


def _hard(kind):
    case = case_of(40)
    if kind == "far":
        case.X += 1e12
        case.D[:, 0] += 1e9
        case.Z -= 1e10
    elif kind == "collinear instruments":
        case.Z[:, 1] = case.Z[:, 0] + 1e-11 * case.Z[:, 1]
    elif kind == "collinear regressors":
        case.D[:, 1] = case.X[:, 0] + 1e-10 * case.D[:, 1]
    elif kind == "weak":
        W = np.c_[np.ones(40), case.X, case.Z]
        case.D -= (1 - 1e-8) * W @ np.linalg.lstsq(W, case.D)[0]
    elif kind == "nearly exact":
        case.y = case.X @ [1, -2] + case.D @ [0.5, 1.5] + 1e-11 * case.y
    elif kind == "perfect":
        case.Z[:, 0] = case.D[:, 0]
    return case


@pytest.mark.parametrize(
    "kind", ["far", "collinear instruments", "collinear regressors", "weak", "nearly exact", "perfect"]
)
def test_hard_problems_keep_their_digits(kind):
    case = _hard(kind)
    coef, stderr, sargan = exact(case, robust=True)
    fit = case.fit(cov="HC0")
    close(parameters(fit), coef, 1e-14)
    close([*fit.stderr, fit.sargan.statistic], [*stderr[1:], sargan])
    close(case.fit().stderr, exact(case)[1][1:])


def test_a_standard_error_that_rests_on_small_residuals():
    """Two sets of rows share no column, and the errors of one are a millionth of the other's."""
    case = case_of(40)
    quiet = ROWS[:40, None] < 15
    d, z = np.where(quiet, 0.0, case.D[:, :1]), np.where(quiet, 0.0, case.Z[:, :2])
    y = np.where(quiet[:, 0], 1 + 3 * case.X[:, 0] + 1e-6 * case.y, case.y)
    case = Case(np.c_[case.X[:, :1] * quiet, quiet], d, z, y)
    fit = case.fit(cov="HC0", refine=False, method="tsqr")
    close(fit.stderr, exact(case, robust=True)[1][1:])
    assert fit.passes > 3


def test_without_refinement_lost_digits_are_named():
    with pytest.warns(lsq.AccuracyWarning, match=r"The coefficients may have only .* number .*e\+11"):
        _hard("collinear instruments").fit(refine=False)


def test_units_and_long_integers_change_nothing():
    case = case_of()
    case.D = np.round(case.D * 1024)
    fit = case.fit(cluster=FIRM)
    moved = Case(case.X * 1e-250, case.D.astype(np.int64) + 2**60, case.Z * 1e250, case.y).fit(cluster=FIRM)
    unit = np.array([1e250, 1e250, 1, 1])
    close(moved.coef, fit.coef * unit, 1e-13)
    close([*moved.stderr, *statistics(moved)], [*fit.stderr * unit, *statistics(fit)])


def test_several_targets():
    case = case_of()
    Y = np.column_stack([case.y, 1e100 * np.sin(case.y)])
    fit = Case(case.X, case.D, case.Z, Y).fit(cov="HC1")
    for t in range(2):
        alone = Case(case.X, case.D, case.Z, Y[:, t]).fit(cov="HC1")
        close([*fit.coef[:, t], *fit.stderr[:, t]], [*alone.coef, *alone.stderr])
        close([fit.sargan.statistic[t], *statistics(fit)], [alone.sargan.statistic, *statistics(alone)])


def test_parts_of_different_kinds():
    case = case_of()
    table = case.table().rename(columns={"d0": "price", "z0": "cost"})
    expected = case.fit()
    frames = [table[["x0", "x1"]], table[["price", "d1"]], table[["cost", "z1", "z2"]]]
    lazy = optional("dask.dataframe").from_pandas(table, npartitions=3)
    for X, D, Z in [
        (scipy.sparse.csr_array(case.X), case.D, frames[2]),
        (case.X.tolist(), case.D, optional("dask.array").from_array(case.Z, (70, 2))),
        [lazy[list(frame)] for frame in frames],
        frames,
    ]:
        fit = lsq.iv(X, case.y, endog=D, instruments=Z)
        close([*fit.coef, *fit.stderr], [*expected.coef, *expected.stderr], 1e-12)
    assert list(fit.first_stage) == ["price", "d1"]
    close(fit.predict(table), expected.predict(np.c_[case.X, case.D]))
    with pytest.raises(ValueError, match="X and instruments have the same index in a different order"):
        lsq.iv(frames[0], case.y, endog=case.D, instruments=frames[2][::-1])


def test_categories_and_interactions_in_every_part():
    case = case_of()
    g = np.array(["a", "b", "c"])[ROWS % 3]
    judge = np.digitize(case.Z[:, 0], [0.5, 1.5, 2.5, 3.5])
    table = case.table(g=g, judge=judge, treated=np.where(case.D[:, 0] > 5, "yes", "no"))
    fit = lsq.iv("y ~ x0 + g | treated + d1:x0 ~ C(judge) + z1:x0 + x0", table, cov="HC1")
    X = np.c_[g == "b", g == "c", case.X[:, 0]]
    D = np.c_[case.D[:, 0] > 5, case.D[:, 1] * case.X[:, 0]]
    Z = np.c_[judge[:, None] == np.arange(1, 5), case.Z[:, 1] * case.X[:, 0]]
    expected = Case(X, D, Z, case.y).fit(cov="HC1")
    assert fit.names == ["g[T.b]", "g[T.c]", "treated[T.yes]", "x0", "d1:x0"]
    close(np.c_[fit.coef, fit.stderr], np.c_[expected.coef, expected.stderr][[0, 1, 3, 2, 4]])
    close(statistics(fit), statistics(expected))
    close(fit.predict(table.drop(columns=["judge", "z1"])), expected.predict(np.c_[X, D]))
    close(fit.wald_test("g").statistic, expected.wald_test(["x0", "x1"]).statistic)


def test_a_dot_stands_for_the_columns_that_are_not_named():
    case = case_of()
    close(lsq.iv("y ~ . | d0 + d1 ~ z0 + z1 + z2", case.table()).coef, case.fit().coef, 1e-14)


def test_dependent_columns_are_named_and_change_nothing_else():
    case = case_of()
    expected = case.fit(cov="HC1")
    spare = np.c_[case.X[:, 0] * 2, case.Z, np.ones(200)]
    with pytest.warns(lsq.RankWarning, match="left out: 'z0', 'z4'"):
        fit = Case(case.X, case.D, spare, case.y).fit(cov="HC1")
    close([*fit.stderr, *statistics(fit)], [*expected.stderr, *statistics(expected)])
    assert (fit.sargan.df, fit.first_stage["d0"].df) == (1, 3)
    X = case.X[:, [0, 1, 1]]
    with pytest.warns(lsq.RankWarning, match="rank 4 for 5 columns.*'x1', 'x2'"):
        fit = Case(X, case.D, case.Z, case.y).fit(cov="HC1")
    close(fit.coef, expected.coef[[0, 1, 1, 2, 3]] * [1, 0.5, 0.5, 1, 1])
    close([*fit.stderr[[0, 3, 4]], *statistics(fit)], [*expected.stderr[[0, 2, 3]], *statistics(expected)])
    close(fit.predict(np.c_[X, case.D], "confidence"), expected.predict(np.c_[case.X, case.D], "confidence"))
    with pytest.warns(lsq.RankWarning, match="constant, and get 0: 'd0'"):
        assert np.isnan(Case(None, np.ones(200), case.Z, case.y).fit().stderr).all()


def test_a_first_stage_that_fits_exactly_is_named():
    with pytest.warns(lsq.RankWarning, match="the result is that of least squares"):
        case_of(6).fit()


@pytest.mark.parametrize("n", [200, 30_000])
def test_too_few_instruments(n):
    case = case_of(n)
    W = np.c_[np.ones(n), case.X, case.D]
    useless = case.Z[:, :2] - W @ np.linalg.lstsq(W, case.Z[:, :2])[0]
    for Z, message in [
        (case.Z[:, 0], r"too few instruments: 1 \('z0'\) for 2 endogenous \('d0', 'd1'\)"),
        (np.c_[case.Z[:, 0], case.X[:, 1]], "too few instruments for 'd0', 'd1': 'z1' can be left out"),
        (useless, "too few instruments for 'd0', 'd1': given the other regressors"),
    ]:
        with pytest.raises(ValueError, match=message):
            Case(case.X, case.D, Z, case.y).fit()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x0", "has no instruments"),
        ("y ~ x0 + d0 | d0 ~ z0", "'d0' as endogenous, and also"),
        ("y ~ x0 | d0 ~ d0 + z0", "'d0' as endogenous, and also"),
        ("y ~ x0 | d0 ~ x0", "too few instruments: 0 for 1"),
        ("y ~ x0 | d0 ~ z0 + .", 'without a "."'),
        ("y ~ 0 | C(d0 > 3) ~ C(z0 > 2)", "baselines"),
    ],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        lsq.iv(formula, case_of().table())


def test_bad_arguments_are_refused():
    case = case_of()
    table = case.table()
    for call, error, message in [
        (lambda: lsq.iv(case.X, case.y, endog=case.D), TypeError, "instruments must be an array"),
        (lambda: lsq.iv("y ~ x0", table, endog="d0"), TypeError, "stand in it"),
        (lambda: lsq.ols(FORMULA, table), ValueError, "Use iv"),
        (lambda: Case(case.X, case.D[1:], case.Z, case.y).fit(), ValueError, "200 rows, but endog has 199"),
        (lambda: Case(table[["x0"]], table.d0, table[["x0", "z0"]], case.y).fit(), ValueError, "named 'x0'"),
        (lambda: Case(case.X, case.D, case.Z * [1, np.nan, 1], case.y).fit(), ValueError, "'z1' .* missing"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_printed_fit_judges_its_instruments():
    text = " ".join(lsq.iv(FORMULA, case_of(strength=0.1).table()).text().split())
    assert text.startswith("Two-stage least squares: y on 4 columns")
    assert "Instruments for d0, d1: z0, z1, z2 First stage of d0: F = " in text
    assert "on 3 and 194 degrees of freedom" in text and "WEAK" in text and "Sargan = " in text
    assert "WEAK" not in case_of().fit().text()
