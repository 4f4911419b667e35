"""Held-out errors of almost exact fits, against refits in mpmath."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import lsq_scale as lsq
from lsq_scale._methods.cross_validation import refits, ridge, training, whitening
from lsq_scale._solvers.lasso.problem import LassoProblem
from tests.exact import conditioned, exact_fit
from tests.methods.oracles import exact_lasso, splits_of

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")

N = 24
LABELS = np.arange(N) % 3
ALPHAS = [0.0, 1e-12, 1e-9, 1e-6, 1.0]


def exactly(values):
    return np.vectorize(mpmath.mpf, otypes=[object])(np.asarray(values, dtype=object))


def ridge_of(alpha, intercept=True):
    def fit(X, y, w):
        A = np.column_stack([np.ones(len(y)), X])[:, int(not intercept) :]
        H = (A.T * w) @ A + np.diag([0] * intercept + [alpha] * X.shape[1])
        b = mpmath.lu_solve(mpmath.matrix(H.tolist()), mpmath.matrix(((A.T * w) @ y).tolist()))
        return np.array([0] * (not intercept) + list(b))

    return fit


def lasso_of(alpha, **options):
    def fit(X, y, w):
        X, y = X.astype(float), y.astype(float)
        signs = np.sign(lsq.lasso(X, y, alpha, **options).coef)
        return exact_lasso(X, y, signs, alpha, kind=object, **options)

    return fit


def held_out(fit, X, y, splits, w=None):
    with mpmath.workdps(120):
        X, y, w = exactly(X), exactly(y), exactly(np.ones(len(y)) if w is None else w)
        errors = []
        for train, test in splits:
            b = fit(X[train], y[train], w[train])
            r = y[test] - X[test] @ b[1:] - b[0]
            errors.append(float(w[test] @ r**2 / w[test].sum()))
        return np.array(errors)


def almost_exact(noise, slopes=(1.0, -2.0, 0.0)):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, 3)) + 3
    return X, X @ slopes + noise * rng.standard_normal(N)


@pytest.mark.parametrize("noise", [1e-4, 1e-8, 1e-11, 3e-14])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("folds", [LABELS, "loo"], ids=["folds", "loo"])
def test_ridge(folds, intercept, noise):
    X, y = almost_exact(noise * (1 if intercept else 10))
    w = np.random.default_rng(1).uniform(0.5, 2, N)
    fit = lsq.ridge_cv(X, y, ALPHAS, folds=folds, weights=w, intercept=intercept)
    splits = splits_of(np.arange(N) if isinstance(folds, str) else folds)
    wanted = np.array([held_out(ridge_of(alpha, intercept), X, y, splits, w) for alpha in ALPHAS])
    if isinstance(folds, str):
        wanted = np.average(wanted, axis=1, weights=w, keepdims=True)
    assert_allclose(fit.cv.mse, wanted, rtol=1e-9)
    assert fit.alpha == ALPHAS[wanted.mean(axis=1).argmin()]


@pytest.mark.parametrize("folds", ["labels", "loo"])
def test_every_backend(backend, folds):
    X, y = almost_exact(1e-11)
    labels = LABELS if folds == "labels" else np.arange(N)
    given = backend.put(LABELS) if folds == "labels" else folds
    fit = lsq.ridge_cv(backend.put(X), backend.put(y), [1e-10], folds=given)
    assert_allclose(fit.cv.mse.mean(), held_out(ridge_of(1e-10), X, y, splits_of(labels)).mean(), rtol=1e-9)


@pytest.mark.parametrize("noise", [1e-8, 1e-12])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5, "standardize": True}])
def test_lasso(options, noise):
    X, y = almost_exact(noise)
    alphas = noise * np.array([1e-3, 0.1, 1.0, 100.0])
    fit = lsq.lasso_cv(X, y, alphas, folds=LABELS, **options)
    wanted = [held_out(lasso_of(alpha, **options), X, y, splits_of(LABELS)) for alpha in alphas]
    assert_allclose(fit.cv.mse, wanted, rtol=1e-9)


@pytest.mark.parametrize("noise", [1e-8, 1e-13])
@pytest.mark.parametrize("split", ["shuffle", "forward"])
def test_polynomials(split, noise):
    rng = np.random.default_rng(2)
    x = np.sort(rng.uniform(-1, 2, N))
    y = x**2 - x + noise * rng.standard_normal(N)
    labels = LABELS if split == "shuffle" else np.sort(LABELS)
    splits = splits_of(labels) if split == "shuffle" else [(labels < f, labels == f) for f in (1, 2)]
    fit = lsq.polyfit_cv(x, y, range(1, 6), folds=labels, split=split)
    with mpmath.workdps(120):
        powers = exactly(x)[:, None] ** np.arange(1, 6)
    wanted = np.array([held_out(ridge_of(0), powers[:, :degree], y, splits) for degree in range(1, 6)])
    assert_allclose(fit.cv.mse, wanted, rtol=1e-9)
    assert fit.degree == 1 + wanted.mean(axis=1).argmin()


@pytest.mark.parametrize("kind", ["frame", "sparse", "integers", "tiny", "huge"])
def test_least_squares(kind):
    X, y = almost_exact(1e-11)
    if kind == "integers":
        X = np.round(X * 1e12).astype(np.int64) + 1_700_000_000_000_000_000
        y = X[:, 0] - X[:, 1] + X[:, 2] + np.arange(N) ** 2 % 7
    wanted = held_out(ridge_of(0), X, y, splits_of(LABELS))
    if kind == "frame":
        fit = lsq.ols_cv(
            "y ~ a + b + c", pd.DataFrame(X, columns=list("abc")).assign(y=y, f=LABELS), folds="f"
        )
    else:
        X = (
            sparse.csr_array(X)
            if kind == "sparse"
            else X * {"tiny": 2.0**-700, "huge": 2.0**700}.get(kind, 1)
        )
        fit = lsq.ols_cv(X, y, folds=LABELS)
    assert_allclose(fit.cv.mse[0], wanted, rtol=1e-9)


def test_one_quiet_fold_among_noisy_ones():
    X, y = almost_exact(1e-11)
    labels = np.sort(LABELS)
    y[labels == 2] += np.cos(np.arange(8))
    wanted = held_out(ridge_of(0), X, y, [(labels < f, labels == f) for f in (1, 2)])
    assert_allclose(lsq.ols_cv(X, y, folds=labels, split="forward").cv.mse[0], wanted, rtol=1e-9)


@pytest.mark.parametrize("folds", [LABELS, "loo"], ids=["folds", "loo"])
def test_exact_and_almost_exact_and_noisy_targets_together(folds):
    X = np.round(almost_exact(0)[0] * 64)
    Y = (X @ [1, -2, 3])[:, None] + np.outer(np.cos(np.arange(N) ** 2), [0, 1e-9, 1])
    fit = lsq.ridge_cv(X, Y, [1e-6, 1e-3], folds=folds, per_target=True)
    splits = splits_of(np.arange(N) if isinstance(folds, str) else folds)
    wanted = [[held_out(ridge_of(alpha), X, y, splits).mean() for y in Y.T] for alpha in (1e-6, 1e-3)]
    assert_allclose(fit.cv.mse.mean(axis=1), wanted, rtol=1e-9)


@pytest.mark.parametrize("factored", [4096, 2])
def test_sparse_data_that_would_be_iterated(monkeypatch, factored):
    monkeypatch.setattr(ridge, "is_worth_iterating", lambda *_: True)
    monkeypatch.setattr(ridge, "MAX_DIRECT", factored)
    X, y = almost_exact(1e-11)
    if factored == 2:
        lsq.ridge_cv(sparse.csr_array(X), y, [1.0], folds=LABELS)
        with pytest.warns(lsq.AccuracyWarning, match="errors of the folds may have only [34] correct"):
            lsq.ridge_cv(sparse.csr_array(X), y, [1e-10], folds=LABELS)
    else:
        fit = lsq.ridge_cv(sparse.csr_array(X), y, [1e-10], folds=LABELS)
        assert_allclose(fit.cv.mse[0], held_out(ridge_of(1e-10), X, y, splits_of(LABELS)), rtol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.filterwarnings("ignore:The lasso has many solutions")
def test_a_full_set_of_dummies(l1_ratio):
    X, y = almost_exact(1e-11)
    dummies = np.eye(4)[np.arange(N) % 4]
    y += dummies @ [0, 1, 2, 5]
    fit = lsq.lasso_cv(np.column_stack([X, dummies]), y, [1e-25], l1_ratio=l1_ratio, folds=LABELS)
    wanted = held_out(ridge_of(0), np.column_stack([X, dummies[:, 1:]]), y, splits_of(LABELS))
    assert_allclose(fit.cv.mse[0], wanted, rtol=1e-9)


def test_a_lasso_that_recovers_a_signal_from_few_rows():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((N, 20))
    y = X[:, 0] - 2 * X[:, 1] + 1e-11 * rng.standard_normal(N)
    fit = lsq.lasso_cv(X, y, [3e-11, 1e-8], folds=LABELS)
    wanted = [held_out(lasso_of(alpha), X, y, splits_of(LABELS)) for alpha in (3e-11, 1e-8)]
    assert_allclose(fit.cv.mse, wanted, rtol=1e-9)


def test_any_splitter_of_scikit_learn():
    estimators = pytest.importorskip("lsq_scale.sklearn")
    X, y = almost_exact(1e-11)
    splits = [(np.arange(start, start + 12), np.arange(start + 12, start + 18)) for start in (0, 3, 6)]
    model = estimators.RidgeCV([1e-10], cv=splits).fit(X, y)
    assert_allclose(model.mse_path_[0], held_out(ridge_of(1e-10), X, y, splits), rtol=1e-9)


@pytest.mark.parametrize("split", ["shuffle", "contiguous", "forward"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_an_exact_polynomial_gets_its_own_degree(degree, split):
    for x in (np.arange(60.0), np.linspace(-1, 1, 60)):
        fit = lsq.polyfit_cv(x, x**degree - x / 3, range(7), split=split)
        assert fit.degree == degree
        assert not fit.cv.mse[degree:].any()


@pytest.mark.parametrize("validate", [lsq.ols_cv, lsq.ridge_cv, lsq.lasso_cv])
@pytest.mark.parametrize("noise", [0.0, 1e-10, 1.0])
def test_only_an_almost_exact_fit_is_read_again(monkeypatch, validate, noise):
    reads = []
    read = training.reduce_to_folds
    monkeypatch.setattr(training, "reduce_to_folds", lambda *given: reads.append(given[2]) or read(*given))
    validate(*almost_exact(noise))
    assert reads == {0.0: ["gram", "tsqr"], 1e-10: ["gram", "tsqr", "tsqr"], 1.0: ["gram"]}[noise]


@pytest.mark.parametrize("validate", [lsq.ols_cv, lsq.ridge_cv, lsq.lasso_cv])
def test_an_iterator_warns_unless_its_fit_is_exact_or_noisy(validate):
    for noise in (0.0, 1.0):
        validate(iter([almost_exact(noise)]))
    with pytest.warns(lsq.AccuracyWarning) as caught:
        validate(iter([almost_exact(1e-11)]))
    assert sum("errors of the folds may have only" in str(each.message) for each in caught) == 1


def nearly_dependent(condition, noise=0.1):
    """Return columns, and a y that needs their weakest direction."""
    rng = np.random.default_rng(4)
    X = conditioned(rng, N, 3, condition)
    return X, np.linalg.qr(X)[0] @ [3, -4, 5] + noise * rng.standard_normal(N)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("folds", [LABELS, "loo"], ids=["folds", "loo"])
@pytest.mark.parametrize(("condition", "noise"), [(1e9, 0.1), (1e12, 1e-9)])
def test_ridge_on_nearly_dependent_columns(condition, noise, folds, intercept):
    X, y = nearly_dependent(condition, noise)
    w = np.random.default_rng(1).uniform(0.5, 2, N)
    alphas = [0.0, condition**-2, 1.0]
    fit = lsq.ridge_cv(X, y, alphas, folds=folds, weights=w, intercept=intercept)
    splits = splits_of(np.arange(N) if isinstance(folds, str) else folds)
    wanted = np.array([held_out(ridge_of(alpha, intercept), X, y, splits, w) for alpha in alphas])
    if isinstance(folds, str):
        wanted = np.average(wanted, axis=1, weights=w, keepdims=True)
    assert_allclose(fit.cv.mse, wanted, rtol=1e-9)


@pytest.mark.parametrize("folds", ["labels", "loo"])
def test_nearly_dependent_and_duplicate_columns_on_every_backend(backend, folds):
    X, y = nearly_dependent(1e11)
    X = np.c_[X, 2 * X[:, 0]]
    labels = LABELS if folds == "labels" else np.arange(N)
    given = backend.put(LABELS) if folds == "labels" else folds
    fit = lsq.ridge_cv(backend.put(X), backend.put(y), [1e-10], folds=given)
    assert_allclose(fit.cv.mse.mean(), held_out(ridge_of(1e-10), X, y, splits_of(labels)).mean(), rtol=1e-12)


def test_a_lasso_on_nearly_dependent_columns():
    X, y = nearly_dependent(1e10)
    fit = lsq.lasso_cv(X, y, [1e-12], folds=LABELS)
    assert_allclose(fit.cv.mse[0], held_out(lasso_of(1e-12), X, y, splits_of(LABELS)), rtol=1e-9)


def test_a_trend_for_each_level_in_unix_time():
    rng = np.random.default_rng(5)
    t = 1_700_000_000_000_000_000 + rng.integers(10**8, size=N)
    g = np.arange(N) % 2
    y = (1 + g) * (t - t[0]) / 1e8 + 1e-6 * rng.standard_normal(N)
    fit = lsq.ols_cv("y ~ C(g) * t", {"y": y, "g": g, "t": t}, folds=LABELS)
    assert_allclose(fit.cv.mse[0], held_out(ridge_of(0), np.c_[g, t, g * t], y, splits_of(LABELS)), rtol=1e-9)


def left_out(X, y, alphas, w=None):
    errors = [held_out(ridge_of(alpha), X, y, splits_of(np.arange(len(y))), w) for alpha in alphas]
    return np.average(errors, axis=1, weights=w)


def with_lone_rows(X):
    return np.c_[X, np.arange(N) == 4, np.arange(N) == 17]


@pytest.mark.parametrize("cause", ["tiny", "dependent"])
def test_leaving_out_the_only_row_of_a_level(backend, cause):
    X, y = almost_exact(1.0) if cause == "tiny" else nearly_dependent(1e10)
    X = with_lone_rows(X * [1, 1e-7, 1] if cause == "tiny" else X)
    w = np.random.default_rng(1).uniform(0.5, 2, N)
    alphas = [1e-20, 1e-14, 1.0]
    fit = lsq.ridge_cv(backend.put(X), backend.put(y), alphas, folds="loo", weights=backend.put(w))
    assert_allclose(fit.cv.mse[:, 0], left_out(X, y, alphas, w), rtol=1e-9)


def test_rows_that_are_refitted_keep_the_scales_of_all_rows():
    X, y = nearly_dependent(1e10)
    X = with_lone_rows(X)
    fit = lsq.ridge_cv(X, y, [0.0, 1e-20, 1.0], folds="loo", standardize=True)
    with mpmath.workdps(120):
        standardized = exactly(X) / X.std(axis=0)
    assert_allclose(fit.cv.mse[:, 0], left_out(standardized, y, [1e-60, 1e-20, 1.0]), rtol=1e-9)


def test_rows_that_are_refitted_keep_their_predictions():
    estimators = pytest.importorskip("lsq_scale.sklearn")
    X, y = almost_exact(1.0)
    X = with_lone_rows(X * [1, 1e-7, 1])
    Y = np.c_[y, -y]
    model = estimators.RidgeCV([1e-14], scoring="r2", store_cv_results=True).fit(X, Y)
    with mpmath.workdps(120):
        for row in (4, 17):
            b = ridge_of(1e-14)(exactly(np.delete(X, row, 0)), exactly(np.delete(y, row)), 1)
            assert_allclose(model.cv_results_[row, :, 0], float(b[0] + X[row] @ b[1:]) * np.r_[1, -1], 1e-9)


def test_too_many_rows_to_refit_are_warned_of(monkeypatch):
    monkeypatch.setattr(refits, "_MAX_WORK", 0)
    X, y = almost_exact(1.0)
    X = np.c_[X * [1, 1e-7, 1], np.eye(N, 5)]
    lsq.ridge_cv(X, y, [1e-3, 1.0], folds="loo")
    with pytest.warns(lsq.AccuracyWarning, match="smallest alphas may have only"):
        lsq.ridge_cv(X, y, [1e-14, 1.0], folds="loo")


def test_a_few_refits_clear_the_other_rows_of_wide_data(monkeypatch):
    monkeypatch.setattr(refits, "_MAX_WORK", 0)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8, 12))
    y = rng.standard_normal(8)
    w = np.geomspace(1e-6, 1e6, 8)
    fit = lsq.ridge_cv(X, y, [1e-6], folds="loo", weights=w)
    assert_allclose(fit.cv.mse[:, 0], left_out(X, y, [1e-6], w), rtol=1e-9)


def test_leaving_out_rows_that_outweigh_the_others(monkeypatch):
    monkeypatch.delattr(refits.Refits, "residuals")
    X, y = almost_exact(1.0)
    w = np.r_[1e12, 1e12, np.ones(N - 2)]
    fit = lsq.ridge_cv(X, y, [1e-6, 1.0], folds="loo", weights=w)
    assert_allclose(fit.cv.mse[:, 0], left_out(X, y, [1e-6, 1.0], w), rtol=1e-9)


def test_leaving_out_an_outlier_of_wide_data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((7, 15))
    X[0] *= 1e4
    y = rng.standard_normal(7)
    fit = lsq.ridge_cv(X, y, np.geomspace(1e-2, 1e2, 5), folds="loo")
    assert_allclose(fit.cv.mse[::4, 0], left_out(X, y, [1e-2, 1e2]), rtol=1e-9)


def test_the_path_of_wide_data_with_long_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((9, 600))
    X[:, :2] *= 1e5
    y = rng.standard_normal(9)
    fit = lsq.ridge_cv(X, y, np.geomspace(1e-2, 1e2, 5), folds="loo")
    with mpmath.workdps(60):
        Z = exactly(X) - exactly(X).mean(axis=0)
        a = mpmath.lu_solve(mpmath.matrix((Z @ Z.T + 1e-2 * exactly(np.eye(9))).tolist()), y.tolist())
        assert_allclose(fit.cv.path[0, :2], (list(a) @ Z[:, :2]).astype(float), rtol=1e-10)


@pytest.mark.parametrize("folds", [LABELS, "loo"], ids=["folds", "loo"])
def test_the_path_of_nearly_dependent_columns(folds):
    X, y = nearly_dependent(1e12)
    alphas = [0.0, 1e-24, 1e-12, 1.0]
    fit = lsq.ridge_cv(X, y, alphas, folds=folds)
    assert_allclose(fit.cv.path, [exact_fit(X, y, alpha=alpha).coef for alpha in alphas], rtol=1e-9)


def test_the_other_paths_of_nearly_dependent_columns():
    X, y = nearly_dependent(1e12)
    assert_allclose(lsq.ols_cv(X, y, folds=LABELS).cv.path[0], exact_fit(X, y).coef, rtol=1e-11)
    alphas = [1e-14, 1e-3, 100.0]
    with mpmath.workdps(120):
        wanted = [lasso_of(alpha)(X, y, None)[1:].astype(float) for alpha in alphas]
    assert_allclose(lsq.lasso_cv(X, y, alphas, folds=LABELS).cv.path, wanted, rtol=1e-9)


def test_a_refined_lasso_keeps_the_minimum_norm_of_its_ties():
    X = nearly_dependent(1e9)[0]
    levels = np.r_[2, np.arange(1, N) % 2]
    X = np.c_[X, np.eye(3)[levels]]
    y = X @ [1, 2, 3, 1, 3, 2.2] + np.random.default_rng(0).standard_normal(N)
    fit = lsq.lasso_cv(X, y, [1e-2], folds=LABELS)
    held = LABELS == 0
    with pytest.warns(lsq.RankWarning, match="many solutions"):
        refit = lsq.lasso(X[~held], y[~held], 1e-2)
    assert_allclose(fit.cv.mse[0, 0], np.mean((y[held] - refit.predict(X[held])) ** 2), rtol=1e-9)


@pytest.mark.parametrize(("condition", "noise"), [(1e10, 0.1), (10, 1e-10)])
def test_a_duplicate_column_leaves_the_errors_of_a_lasso_as_they_are(condition, noise):
    X, y = nearly_dependent(condition, noise)
    alone = lsq.lasso_cv(X, y, [1e-12], folds=LABELS).cv
    with pytest.warns(lsq.RankWarning, match="many solutions"):
        twice = lsq.lasso_cv(np.c_[X, X[:, 0]], y, [1e-12], folds=LABELS).cv
    assert_allclose(twice.mse, alone.mse, rtol=1e-9)
    assert_allclose(twice.path[0], alone.path[0, [0, 1, 2, 0]] / [2, 1, 1, 2], rtol=1e-9)


def with_duplicate(condition, seed):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, N, 3, condition)
    return np.c_[X, X[:, 0]], np.linalg.qr(X)[0] @ [3, -4, 5] + 0.1 * rng.standard_normal(N)


@pytest.mark.filterwarnings("ignore::lsq_scale.RankWarning")
@pytest.mark.parametrize("condition", [1e5, 1e11, 1e12])
def test_refinement_does_not_trade_duplicates_back_and_forth(condition):
    for seed in range(20):
        X, y = with_duplicate(condition, seed)
        alone, twice = (lsq.lasso_cv(Z, y, [1e-12, 1e-14], folds=LABELS).cv for Z in (X[:, :3], X))
        assert_allclose(twice.mse, alone.mse, rtol=1e-9)


@pytest.mark.parametrize("folds", [LABELS, "loo"], ids=["folds", "loo"])
def test_duplicates_share_equally_on_the_path_of_ridge(folds):
    for seed in range(6):
        X, y = with_duplicate(1e10, seed)
        X = np.c_[X, X[:, 1] * 1024]
        alphas = [1e-12, 1e-3, 1e3]
        fit = lsq.ridge_cv(X, y, alphas, folds=folds)
        assert_allclose(fit.cv.path, [exact_fit(X, y, alpha=alpha).coef for alpha in alphas], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::lsq_scale.RankWarning", "ignore:The coefficients may have only")
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("condition", [10, 1e10])
def test_duplicates_share_equally_under_a_tiny_penalty(condition, l1_ratio):
    alphas = np.r_[np.geomspace(1e-10, 1e-22, 5), np.geomspace(1e-24, 1e-28, 17)]
    for seed in range(4):
        X, y = with_duplicate(condition, seed)
        path = lsq.lasso_cv(X, y, alphas, folds=LABELS, l1_ratio=l1_ratio).cv.path
        assert_allclose(path[:5, 3], path[:5, 0], rtol=1e-9)
        # About the rule for the rank, even a gradient in double-double is magnified to 1e-7.
        assert_allclose(path[5:, 3], path[5:, 0], rtol=1e-5)


def test_an_elastic_net_takes_few_steps_beside_duplicates(monkeypatch):
    steps = []
    correction = LassoProblem.correction
    monkeypatch.setattr(LassoProblem, "correction", lambda *given: steps.append(1) or correction(*given))
    alphas = np.geomspace(1, 1e-20, 10)
    lsq.lasso_cv(*with_duplicate(1e9, 0), alphas, folds=LABELS, l1_ratio=0.5)
    assert 0 < len(steps) <= 2 * len(alphas) * 4


def below_the_rank_rule():
    X, y = nearly_dependent(10)
    return np.c_[X[:, :2], X[:, 0] + 3e-14 * X[:, 2]], y


def test_ridge_fits_a_direction_below_the_rule_for_the_rank():
    X, y = below_the_rank_rule()
    alphas = [1e-22, 1e-20, 1e-10]
    fit = lsq.ridge_cv(X, y, alphas, folds=LABELS)
    assert fit.rank == 2
    assert_allclose(fit.cv.mse, [held_out(ridge_of(a), X, y, splits_of(LABELS)) for a in alphas], rtol=1e-9)
    assert_allclose(fit.cv.path, [exact_fit(X, y, alpha=alpha).coef for alpha in alphas], rtol=1e-9)


@pytest.mark.parametrize("folds", [LABELS, "loo"], ids=["folds", "loo"])
def test_an_alpha_below_the_rule_for_the_rank_warns_as_in_ridge(folds):
    X, y = below_the_rank_rule()
    with pytest.warns(lsq.RankWarning):
        refit = lsq.ridge(X, y, 1e-30)
    with pytest.warns(lsq.RankWarning) as caught:
        fit = lsq.ridge_cv(X, y, [1e-30, 1e-3], folds=folds)
    assert any("smallest alphas" in str(each.message) for each in caught)
    assert_allclose(fit.cv.path[0], refit.coef, rtol=1e-9)


def test_a_tiny_penalty_still_chooses_among_dummies():
    rng = np.random.default_rng(0)
    for _ in range(5):
        X = np.c_[rng.standard_normal((N, 2)), np.eye(4)[np.r_[0, 1, 1, rng.integers(2, 4, N - 3)]]]
        y = rng.standard_normal(N)
        tiny, small = (lsq.lasso(X, y, alpha, standardize=True).coef for alpha in (1e-14, 1e-10))
        assert_allclose(tiny, small, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The lasso has many solutions")
@pytest.mark.parametrize("alpha", [1e-16, 1e-20, 1e-28])
@pytest.mark.parametrize("options", [{}, {"standardize": True}])
def test_a_tiny_penalty_chooses_among_the_dummies_of_a_training_set(options, alpha):
    dummies = np.eye(4)[np.r_[3, np.arange(1, N) // 2 % 3]]
    for seed in range(8):
        X, y = with_duplicate(10, seed)
        X = np.c_[X[:, :3], dummies]
        y += dummies @ [1, 3, 2.2, 5]
        tiny, small = (lsq.lasso_cv(X, y, [each], folds=LABELS, **options).cv for each in (alpha, 1e-13))
        assert_allclose(tiny.mse, small.mse, rtol=1e-9)
        assert_allclose(tiny.path, small.path, atol=1e-8)


@pytest.mark.filterwarnings("ignore::lsq_scale.RankWarning", "ignore:The coefficients may have only")
@pytest.mark.parametrize("alpha", [1e-26, 1e-28])
def test_duplicates_halve_a_tiny_l2_penalty(alpha):
    def fit(X, y, w):
        A = np.column_stack([np.ones(len(y)), X[:, :3]])
        half = len(y) * mpmath.mpf(alpha) / 2
        H = mpmath.matrix((A.T @ A + half * np.diag([0, 0.5, 1, 1])).tolist())
        signs = np.r_[0, np.sign(ridge_of(0)(X[:, :3], y, w)[1:].astype(float))]
        return np.array([*mpmath.lu_solve(H, mpmath.matrix((A.T @ y - half * signs).tolist())), 0])

    for seed in range(8):
        X, y = with_duplicate(1e12, seed)
        found = lsq.lasso_cv(X, y, [alpha], folds=LABELS, l1_ratio=0.5).cv.mse[0]
        assert_allclose(found, held_out(fit, X, y, splits_of(LABELS)), rtol=1e-9)


def wide_in_mixed_units(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((8, 25)) * 10.0 ** rng.integers(-2, 3, 25)
    return X, X @ rng.standard_normal(25)


@pytest.mark.parametrize("alpha", [1e-24, 1e-30, 1e-100])
def test_a_vanishing_lasso_is_basis_pursuit(alpha):
    for seed in range(12):
        X, y = wide_in_mixed_units(seed)
        Z = X[1:] - X[0]
        parts = optimize.linprog(np.ones(50), A_eq=np.c_[Z, -Z], b_eq=y[1:] - y[0]).x
        for coef in (lsq.lasso(X, y, alpha).coef, lsq.lasso_cv(X, y, [alpha, 1], folds=2).cv.path[0]):
            assert_allclose(coef, parts[:25] - parts[25:], atol=1e-9)


def test_the_path_of_a_wide_elastic_net_under_tiny_alphas():
    alphas = [1.0, 1e-14, 1e-16]
    for seed in range(8):
        X, y = wide_in_mixed_units(seed)
        with mpmath.workdps(120):
            wanted = [lasso_of(alpha, l1_ratio=0.5)(X, y, None)[1:].astype(float) for alpha in alphas]
        assert_allclose(lsq.lasso_cv(X, y, alphas, folds=2, l1_ratio=0.5).cv.path, wanted, rtol=1e-9)


def test_an_l2_part_below_the_rule_for_the_rank_warns():
    X, y = wide_in_mixed_units(0)
    with pytest.warns(lsq.RankWarning, match="L2 part of the penalty is lost"):
        lsq.lasso(X, y, 1e-26, l1_ratio=0.5)
    with pytest.warns(lsq.RankWarning, match="L2 part of the penalty is lost"):
        lsq.lasso_cv(X, y, [1e-26, 1e-2, 1], folds=2, l1_ratio=0.5)


def wide_with_close_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((9, 12))
    X[1] = X[0] + 1e-9 * X[1]
    return X, rng.standard_normal(9)


def test_an_ill_conditioned_wide_training_set():
    X, y = wide_with_close_rows()
    fit = lsq.ridge_cv(X, y, [1e-18], folds=LABELS[:9])
    assert_allclose(fit.cv.mse[0], held_out(ridge_of(1e-18), X, y, splits_of(LABELS[:9])), rtol=1e-9)


def test_one_that_is_too_wide_to_mend_warns(monkeypatch):
    monkeypatch.setattr(whitening, "_MAX_WIDE", 10)
    with pytest.warns(lsq.AccuracyWarning, match="errors of the folds"):
        lsq.ridge_cv(*wide_with_close_rows(), [1e-18], folds=LABELS[:9])


@pytest.mark.parametrize("seed", [2, 3, 15])
def test_a_date_in_place_of_the_intercept(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((12, 16)) * (rng.random((12, 16)) < 0.3)
    y = X.sum(axis=1) + 1e6
    X[:, 0] = 1.7e9 + np.round(1e5 * rng.random(12))
    X[:, 1] += 2000
    fit = lsq.ridge_cv(X, y, [10], folds=LABELS[:12], intercept=False, method="tsqr")
    assert_allclose(fit.cv.mse[0], held_out(ridge_of(10, False), X, y, splits_of(LABELS[:12])), rtol=1e-9)


def test_a_date_in_place_of_the_intercept_under_uneven_weights():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((N, 8)) * (rng.random((N, 8)) < 0.4)
    y = X.sum(axis=1) + 1e6
    X[:, 0] = 1.7e9 + np.round(1e5 * rng.random(N))
    X[:, 1] += 2000
    w = 10 ** rng.uniform(-3, 3, N)
    fit = lsq.ridge_cv(X, y, [10], folds=LABELS, weights=w, intercept=False)
    assert_allclose(fit.cv.mse[0], held_out(ridge_of(10, False), X, y, splits_of(LABELS), w), rtol=1e-9)
