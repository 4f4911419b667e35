"""Folds, their errors, and the search for alpha."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit

import lsq_scale as lsq
from lsq_scale._backends import Block
from lsq_scale._methods.cross_validation.folds import _shuffled
from tests.exact import conditioned, digits, exact_fit, parameters
from tests.methods.oracles import fold_errors, splits_of
from tests.optional import optional

da = optional("dask.array")

any_edge = pytest.mark.filterwarnings("ignore:The best alpha:lsq_scale.ConvergenceWarning")


def problem(seed, n=83, p=5):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) + 2) * np.arange(1, p + 1)
    return X, 5 + X[:, :2] @ [1.0, -0.5] + rng.standard_normal(n), rng.random(n) + 0.1


def refit(model, standardize=False):
    def predictor(X, y, w):
        centred = X - np.average(X, axis=0, weights=w)
        scale = np.sqrt(np.average(centred**2, axis=0, weights=w)) if standardize else 1.0
        model.fit(X / scale, y, sample_weight=w)
        return lambda new: model.predict(new / scale)

    return predictor


def ours(function, *args, **options):
    return lambda X, y, w: function(X, y, *args, weights=w, **options).predict


LEAST_SQUARES = refit(LinearRegression(tol=0))


@pytest.mark.parametrize("split", ["contiguous", "forward", "labels"])
@pytest.mark.parametrize("weighted", [False, True])
def test_fold_errors_equal_refits(backend, split, weighted):
    X, y, w = problem(0)
    w, labels = w * (np.arange(83) % 5 > 0) if weighted else None, np.arange(83) ** 2 % 7
    how, splits = {
        "contiguous": ({"folds": 5, "split": split}, KFold(5).split(X)),
        "forward": ({"folds": 4, "split": split}, TimeSeriesSplit(4).split(X)),
        "labels": ({"folds": backend.put(labels)}, splits_of(labels)),
    }[split]
    fit = lsq.ols_cv(backend.put(X), backend.put(y), weights=backend.put(w), **how)
    assert_allclose(fit.cv.mse, [fold_errors(LEAST_SQUARES, X, y, splits, w)], rtol=1e-11)
    plain = lsq.ols(X, y, weights=w)
    assert_allclose(np.r_[parameters(fit), fit.stderr], np.r_[parameters(plain), plain.stderr], rtol=1e-12)
    assert_array_equal(fit.cv.path, [fit.coef])


@any_edge
@pytest.mark.parametrize("l1_ratio", [None, 1.0, 0.5])
@pytest.mark.parametrize(("standardize", "intercept"), [(False, True), (True, True), (False, False)])
def test_penalised_fold_errors_equal_scikit_learn(backend, l1_ratio, standardize, intercept):
    X, y, w = problem(1)
    alphas, options = [0.1, 3.0, 0.01, 0.5], {"standardize": standardize, "intercept": intercept}
    cv, plain = (lsq.lasso_cv, lsq.lasso) if l1_ratio else (lsq.ridge_cv, lsq.ridge)
    options |= {"l1_ratio": l1_ratio} if l1_ratio else {}
    fit = cv(backend.put(X), backend.put(y), alphas, split="contiguous", weights=backend.put(w), **options)
    for alpha, mse, coef in zip(alphas, fit.cv.mse, fit.cv.path, strict=True):
        model = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6) if l1_ratio else Ridge(alpha)
        predictor = refit(model.set_params(fit_intercept=intercept), standardize)
        assert_allclose(mse, fold_errors(predictor, X, y, KFold(5).split(X), w), rtol=1e-10)
        assert_allclose(coef, plain(X, y, alpha, weights=w, **options).coef, rtol=1e-10)
    assert_array_equal(fit.cv.candidates, alphas)
    assert fit.alpha == alphas[fit.cv.mse.mean(axis=1).argmin()]
    assert_allclose(parameters(fit), parameters(plain(X, y, fit.alpha, weights=w, **options)), rtol=1e-13)


def awkward(kind):
    X, y, _ = problem(2, n=40, p=60 if kind == "wide" else 5)
    if kind == "units":
        X *= [1e-8, 1e8, 1, 1e-4, 1e4]
    if kind == "range":
        X *= [1e200, 1, 1e-100, 1, 1]
    if kind == "dependent":
        X = np.c_[X, 3 * X[:, 0] + X[:, 1], np.full(40, 0.1)]
    if kind == "far":
        X += 1e7
    if kind == "targets":
        y = np.c_[y, X[:, 3] - y]
    return X, y


@any_edge
@pytest.mark.parametrize("kind", ["units", "range", "dependent", "wide", "far", "targets"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [None, 0.0, 0.7, 1.0])
def test_paths_equal_the_plain_functions_on_awkward_columns(kind, standardize, l1_ratio):
    X, y = awkward(kind)
    cv, plain = (lsq.ridge_cv, lsq.ridge) if l1_ratio is None else (lsq.lasso_cv, lsq.lasso)
    options = {"standardize": standardize} | ({} if l1_ratio is None else {"l1_ratio": l1_ratio})
    fit = cv(X, y, [1e6, 0.3, 1e-4], folds=2, split="contiguous", **options)
    for alpha, mse, coef in zip(fit.cv.candidates, fit.cv.mse, fit.cv.path, strict=True):
        assert_allclose(mse, fold_errors(ours(plain, alpha, **options), X, y, KFold(2).split(X)), rtol=1e-9)
        assert_allclose(coef, plain(X, y, alpha, **options).coef, rtol=1e-9)


def test_fold_errors_do_not_cancel(backend):
    """The residual is a billionth of y, and one fold lies a million deviations from the others."""
    X, _, _ = problem(3, n=60, p=2)
    X[:20] += 1e6
    y = X @ [2.0, -1.0] + 1e-3 * np.cos(np.arange(60) ** 2)
    fit = lsq.ols_cv(backend.put(X), backend.put(y), folds=3, split="contiguous")
    expected = fold_errors(ours(lsq.ols), X, y, KFold(3).split(X))
    assert fit.method == "tsqr"
    assert_allclose(fit.cv.mse[0], expected, rtol=1e-5)


def test_the_refit_has_every_digit():
    rng = np.random.default_rng(4)
    X = conditioned(rng, 60, 5, 1e8)
    y = X.sum(axis=1) + 1e-3 * rng.standard_normal(60)
    assert digits(parameters(lsq.ols_cv(X, y)), exact_fit(X, y).parameters) > 14
    fit = lsq.ridge_cv(X, y, [1e-12])
    assert digits(parameters(fit), exact_fit(X, y, alpha=1e-12).parameters) > 14


def shuffled(n, count, key=12345):
    return _shuffled(count, key, Block(np.empty((n, 1)), np.empty((n, 1)))).codes


def test_shuffled_folds_are_balanced_and_follow_no_period():
    for n, count in [(5, 5), (7, 5), (23, 4), (1000, 3)]:
        assert np.ptp(np.bincount(shuffled(n, count), minlength=count)) <= 1
    folds = shuffled(60_000, 5)
    for period in (2, 5, 10, 25):
        table = scipy.stats.contingency.crosstab(folds, np.arange(60_000) % period).count
        assert np.abs(table / table.mean() - 1).max() < 0.2


@pytest.mark.parametrize("rows", [1, 10, 83])
def test_shuffled_folds_do_not_depend_on_the_blocks(backend, rows):
    X, y, _ = problem(5, n=41)
    y[[0, 17]] = np.nan
    expected = lsq.ols_cv(X, y, missing="drop", seed=3)
    fit = lsq.ols_cv(backend.put(X, rows), backend.put(y, rows), missing="drop", seed=3)
    assert_allclose(fit.cv.mse, expected.cv.mse, rtol=1e-11)
    assert fit.n_dropped == 2
    assert not np.allclose(lsq.ols_cv(X, y, missing="drop", seed=4).cv.mse, expected.cv.mse)


def test_many_blocks_take_one_read_whatever_the_threads():
    X, y, _ = problem(6, n=400_000, p=4)
    one, two = (lsq.ridge_cv(X, y, threads=threads) for threads in (1, 2))
    assert_array_equal(one.cv.mse, two.cv.mse)
    assert (one.passes, one.method, lsq.lasso_cv(X, y).passes) == (1, "gram", 1)
    labels = np.minimum(np.arange(len(y)) % 10, 2)
    expected = fold_errors(ours(lsq.ols), X, y, splits_of(labels))
    assert_allclose(lsq.ols_cv(X, y, folds=labels).cv.mse[0], expected, rtol=1e-11)


@pytest.mark.parametrize("split", ["shuffle", "contiguous", "forward"])
def test_every_kind_of_input_has_the_same_folds(split, tmp_path):
    X, y, _ = problem(7, p=2)
    expected = lsq.ols_cv(X, y, split=split).cv.mse
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    for i, part in enumerate((table[:30], table[30:])):
        part.to_parquet(tmp_path / f"{i}.parquet", row_group_size=13)
        part.to_csv(tmp_path / f"{i}.csv", index=False)
    both = da.from_array(np.c_[X, y], chunks=(20, 3))
    both = both[both[:, 0] < np.inf]  # of unknown chunk sizes
    tables = [table, str(tmp_path / "*.parquet"), str(tmp_path / "*.csv")]
    for data in [
        (both[:, :2], both[:, 2]),
        (scipy.sparse.csr_array(X), y),
        *(("y ~ a + b", t) for t in tables),
    ]:
        assert_allclose(lsq.ols_cv(*data, split=split).cv.mse, expected, rtol=1e-11)


def test_an_iterator_can_be_shuffled_but_not_counted():
    X, y, _ = problem(8)
    blocks = [(X[i : i + 12], y[i : i + 12]) for i in range(0, 83, 12)]
    for function in (lsq.ols_cv, lsq.ridge_cv, lsq.lasso_cv):
        fit = function(iter(blocks))
        assert_allclose(fit.cv.mse[0], function(X, y).cv.mse[0], rtol=1e-10)
        assert fit.passes == 1
    with pytest.raises(ValueError, match=r"contiguous.*second read"):
        lsq.ols_cv(iter(blocks), split="contiguous")
    with pytest.raises(ValueError, match=r"refine=True.*second read"):
        lsq.ols_cv(iter(blocks), refine=True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda codes: np.array(["a", "b", "c"])[codes],
        lambda codes: [("1", 2.5, 7)[code] for code in codes],
        lambda codes: pd.Series(pd.Categorical.from_codes(codes, ["a", "b", "c"])),
        lambda codes: np.datetime64("2024-01-01") + codes.astype("m8[D]"),
        lambda codes: codes + 2**62,
    ],
)
def test_labels_of_any_type(convert):
    X, y, _ = problem(9)
    codes = (2 - np.arange(83)) % 3
    assert_array_equal(lsq.ols_cv(X, y, folds=convert(codes)).cv.mse, lsq.ols_cv(X, y, folds=codes).cv.mse)


def test_dates_are_the_same_labels_in_a_block_where_one_is_missing():
    X, y, _ = problem(9, n=300_000, p=4)
    days = np.arange(len(y), dtype=np.int32) % 3
    dates = pa.array(days, pa.date32(), mask=np.arange(len(y)) == 0)
    fit = lsq.ols_cv(X, y, folds=dates, missing="drop")
    assert_allclose(fit.cv.mse, lsq.ols_cv(X[1:], y[1:], folds=days[1:]).cv.mse, rtol=1e-11)


def test_a_column_of_periods_trains_on_the_past():
    X, y, _ = problem(10, p=2)
    year = 2020 + np.arange(83) % 4
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "y": y, "year": np.where(np.arange(83) < 3, np.nan, year)}
    )
    fit = lsq.ols_cv("y ~ a + b", table, folds="year", split="forward")
    splits = [(table.year < held, table.year == held) for held in (2021, 2022, 2023)]
    assert_allclose(fit.cv.mse[0], fold_errors(LEAST_SQUARES, X, y, splits), rtol=1e-11)
    assert fit.n_dropped == 3


def test_leave_one_out():
    X, y, _ = problem(11, n=20, p=2)
    Q = np.linalg.qr(np.c_[np.ones(20), X])[0]
    press = ((y - Q @ (Q.T @ y)) / (1 - (Q**2).sum(axis=1))) ** 2
    assert_allclose(np.sort(lsq.ols_cv(X, y, folds=20).cv.mse[0]), np.sort(press), rtol=1e-9)


@pytest.mark.parametrize("level", [0, 2])
def test_a_training_set_that_lacks_a_level(backend, level):
    X, y, _ = problem(12, n=60, p=2)
    levels = np.where(np.arange(60) < 4, level, (level + 1 + np.arange(60) % 2) % 3)
    X = np.c_[X, levels == 1, levels == 2]
    with pytest.warns(lsq.RankWarning, match="In 1 of 3 folds"):
        fit = lsq.ols_cv(backend.put(X), backend.put(y), folds=3, split="contiguous")
    expected = fold_errors(refit(LinearRegression(tol=1e-10)), X, y, KFold(3).split(X))
    assert_allclose(fit.cv.mse[0], expected, rtol=1e-10)


@pytest.mark.parametrize("folds", [4, np.arange(83) % 3])
@pytest.mark.parametrize("inference", [{"cov": "HC3", "diagnostics": True}, {"cluster": np.arange(83) // 5}])
def test_the_refit_takes_the_arguments_of_ols(folds, inference):
    X, y, _ = problem(13)
    fit, plain = lsq.ols_cv(X, y, folds=folds, **inference), lsq.ols(X, y, **inference)
    assert_allclose(fit.stderr, plain.stderr, rtol=1e-11)
    assert (fit.diagnostics is None) == (plain.diagnostics is None)
    assert_array_equal(fit.cv.mse, lsq.ols_cv(X, y, folds=folds).cv.mse)


@pytest.mark.parametrize("function", [lsq.ridge_cv, lsq.lasso_cv])
@pytest.mark.parametrize("kind", ["little noise", "small unit", "only noise"])
def test_the_automatic_grid_reaches_the_best_alpha(backend, function, kind):
    X, y, _ = problem(14, n=60, p=8)
    noise = np.cos(np.arange(60) ** 2)
    if kind == "small unit":
        X[:, 1] *= 1e-9
    else:
        y = noise if kind == "only noise" else X[:, :2] @ [1.0, -0.5] + 1e-6 * noise
    fit = function(backend.put(X), backend.put(y))
    everywhere = function(X, y, np.r_[0, np.geomspace(1e-22, 1e22, 176)] if kind != "only noise" else [1e30])
    assert fit.cv.mse.mean(axis=1).min() <= 1.01 * everywhere.cv.mse.mean(axis=1).min()
    assert (np.diff(fit.cv.candidates) < 0).all()
    if function is lsq.lasso_cv:
        assert not fit.cv.path[0].any()


@pytest.mark.parametrize("function", [lsq.ridge_cv, lsq.lasso_cv])
def test_a_given_grid_warns_at_its_edge(backend, function):
    X, y, _ = problem(15)
    with pytest.warns(lsq.ConvergenceWarning, match="best alpha, 0.5, is the smallest"):
        function(backend.put(X), backend.put(X[:, 0] + 1e-6 * y), [0.5, 1, 2])
    with pytest.warns(lsq.ConvergenceWarning, match="is the largest"):
        function(X, np.cos(np.arange(83) ** 2), [1e-6, 1e-5])
    assert function(X, X[:, 0] + 1e-9 * y, [0, 1, 2]).alpha == 0


@pytest.mark.parametrize("function", [lsq.ridge_cv, lsq.lasso_cv])
def test_nothing_to_learn(function):
    X, y, _ = problem(16)
    for fit, mean in [(function(X, np.full(83, 4.0)), 4.0), (function(np.ones((83, 2)), y), y.mean())]:
        assert not fit.coef.any() and fit.intercept == pytest.approx(mean, rel=1e-14)


@pytest.mark.filterwarnings("ignore::lsq_scale.ConvergenceWarning")
def test_with_more_columns_than_rows_the_grid_reaches_the_end_of_the_path():
    """The error has a first minimum, and a lower one where the fit nearly interpolates."""
    rng = np.random.default_rng(14)
    X = (0.3 * rng.standard_normal((12, 20)) + rng.standard_normal((12, 1))) * np.logspace(-1, 1, 20)
    y = X[:, ::4] @ rng.standard_normal(5) + rng.standard_normal(12)
    automatic = lsq.lasso_cv(X, y, folds=4).cv
    beyond = lsq.lasso_cv(X, y, automatic.candidates[-1] * np.logspace(0, -3, 7), folds=4).cv
    assert automatic.mse.mean(axis=1).min() < 1.01 * beyond.mse.mean(axis=1).min()


def test_the_grid_starts_where_no_training_set_has_a_coefficient():
    X, y = np.random.default_rng(0).standard_normal((2, 20))
    automatic, none = lsq.lasso_cv(X, y).cv, lsq.lasso_cv(X, y, [1e9]).cv
    assert_allclose(automatic.mse[0], none.mse[0], rtol=1e-13)


def test_the_unit_of_y_does_not_change_the_choice():
    X, y, _ = problem(17)
    for scale in (1e200, 1e-200):
        assert lsq.ridge_cv(X, y * scale).alpha == pytest.approx(lsq.ridge_cv(X, y).alpha, rel=1e-9)


def test_results_are_read_only_and_survive_saving(tmp_path):
    X, y, _ = problem(18)
    fit = lsq.lasso_cv(X, np.c_[y, -y], l1_ratio=0.5, folds=3)
    fit.save(tmp_path / "fit")
    count, loaded = len(fit.cv.candidates), lsq.load(tmp_path / "fit")
    assert (fit.cv.path.shape, fit.cv.mse.shape) == ((count, 5, 2), (count, 3))
    assert_array_equal(loaded.cv.path, fit.cv.path)
    with pytest.raises(ValueError, match="read-only"):
        fit.cv.mse[0] = 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"folds": 1}, ValueError, "folds must be at least 2"),
        ({"folds": 2.5}, TypeError, "folds must be a whole number"),
        ({"folds": KFold(3)}, TypeError, "a fold label for each row, not KFold"),
        ({"folds": 84}, ValueError, "too many for 83 rows"),
        ({"folds": 83, "split": "forward"}, ValueError, "too many for 83 rows"),
        ({"folds": 10**12}, ValueError, "the limit is 10,000"),
        ({"folds": [0, 1]}, ValueError, "83 rows"),
        ({"folds": np.zeros(83)}, ValueError, "two or more"),
        ({"folds": np.r_[np.nan, np.arange(82) % 2]}, ValueError, "missing value"),
        ({"folds": [0.5, "a"] * 41 + [0.5], "split": "forward"}, TypeError, "can be sorted"),
        ({"weights": np.arange(83) > 20, "split": "contiguous"}, ValueError, "a fold has no observation"),
        ({"split": "random"}, ValueError, "split must be"),
        ({"seed": -1}, ValueError, "seed"),
        ({"alphas": 0.1}, TypeError, "alphas must be a sequence"),
        ({"alphas": []}, ValueError, "alphas is empty"),
        ({"alphas": [1, -1]}, ValueError, "Each of alphas"),
        ({"method": "svd"}, ValueError, "method must be"),
    ],
)
def test_bad_arguments(arguments, error, message):
    X, y, _ = problem(19)
    with pytest.raises(error, match=message):
        lsq.ridge_cv(X, y, **arguments)


def test_a_label_for_each_of_many_rows_is_refused():
    x = np.arange(50_000.0)
    with pytest.raises(ValueError, match="the limit is 10,000"):
        lsq.ols_cv(x, x, folds=x)


def test_gram_is_refused_where_it_cannot_solve_a_training_set():
    X, y = awkward("dependent")
    with pytest.raises(ValueError, match='method="tsqr"'):
        lsq.ridge_cv(X, y, method="gram")
