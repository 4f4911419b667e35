"""The estimators keep scikit-learn's conventions, and agree with its own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import lsq_scale.sklearn as ours
from tests.optional import optional

da = optional("dask.array")
dd = optional("dask.dataframe")

ESTIMATORS = [getattr(ours, name)() for name in ours.__all__]
TIGHT = {"tol": 1e-14, "max_iter": 100_000}

each = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
any_grid = pytest.mark.filterwarnings("ignore::lsq_scale.ConvergenceWarning")


def problem(n=90):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 5)) * [1, 2, 3, 1, 1] + 2
    return X, X @ [3, -2, 1, 0, 0] + 4 + 2 * rng.standard_normal(n), rng.uniform(0.5, 3, n)


# The checks use constant, dependent and float32 columns on purpose.
@pytest.mark.filterwarnings("ignore::lsq_scale.RankWarning")
@parametrize_with_checks(ESTIMATORS)
def test_conventions(estimator, check):
    check(estimator)


@each
def test_feature_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("targets", [None, 1, 2])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 30.0}),
        ("Lasso", {"alpha": 0.4, **TIGHT}),
        ("ElasticNet", {"alpha": 0.4, "l1_ratio": 0.3, **TIGHT}),
    ],
)
def test_same_results_and_shapes(name, settings, targets, intercept):
    X, y, w = problem()
    y = y if targets is None else np.c_[y, y**2][:, :targets]
    a, b = (
        getattr(module, name)(fit_intercept=intercept, **settings).fit(X, y, w)
        for module in (ours, linear_model)
    )
    for got, wanted in ((a.coef_, b.coef_), (a.intercept_, b.intercept_), (a.predict(X), b.predict(X))):
        assert_allclose(got, wanted, rtol=1e-8, strict=True)
    assert_allclose(a.score(X, y, w), b.score(X, y, w), rtol=1e-10)


@pytest.mark.parametrize("weighted", [True, False])
def test_descent_has_the_penalty_of_an_elastic_net_without_l1(weighted):
    X, y, w = problem()
    w = w if weighted else None
    fit = ours.SGDRegressor(alpha=0.3, batch_size=8, random_state=1).fit(X, y, w)
    direct = linear_model.Ridge(0.3 * (w.sum() if weighted else len(y))).fit(X, y, w)
    assert_allclose(fit.coef_, direct.coef_, rtol=1e-8)
    assert fit.intercept_.shape == (1,)


@any_grid
@pytest.mark.parametrize("cv", [4, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3), GroupKFold(3)])
def test_ridge_validates_as_a_grid_search_does(cv):
    X, y, _ = problem()
    alphas, groups = [100.0, 3.0, 0.01], np.arange(len(y)) % 7 if isinstance(cv, GroupKFold) else None
    fit = ours.RidgeCV(alphas, cv=cv).fit(X, y, groups=groups)
    grid = GridSearchCV(linear_model.Ridge(), {"alpha": alphas}, cv=cv, scoring="neg_mean_squared_error")
    grid.fit(X, y, groups=groups)
    scores = [grid.cv_results_[f"split{i}_test_score"] for i in range(grid.n_splits_)]
    assert_allclose(fit.mse_path_, -np.transpose(scores), rtol=1e-10)
    assert_allclose([fit.alpha_, fit.best_score_], [grid.best_params_["alpha"], grid.best_score_])


@any_grid
def test_leave_one_out_gives_the_default_of_scikit_learn():
    X, y, _ = problem(30)
    a, b = ours.RidgeCV((0.1, 1.0, 10.0), cv=LeaveOneOut()).fit(X, y), linear_model.RidgeCV().fit(X, y)
    assert_allclose([a.alpha_, a.best_score_, *a.coef_], [b.alpha_, b.best_score_, *b.coef_], rtol=1e-9)


@any_grid
@pytest.mark.parametrize("intercept", [True, False])
def test_lasso_validates_as_scikit_learn_does(intercept):
    X, y, w = problem()
    a, b = (
        module.LassoCV(alphas=12, fit_intercept=intercept, **TIGHT).fit(X, y, w)
        for module in (ours, linear_model)
    )
    for name in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-8, err_msg=name)


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(3, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2),
        TimeSeriesSplit(3, gap=1),
        TimeSeriesSplit(3, max_train_size=30),
        list(KFold(3).split(np.arange(90)))[:2],
    ],
)
def test_other_splits_are_refused(cv):
    with pytest.raises(ValueError, match="hold out each row once"):
        ours.RidgeCV(cv=cv).fit(*problem())


@each
def test_every_backend(backend, estimator):
    X, y, w = problem()
    placed = [backend.put(array) for array in (X, y, w)]
    fit, host = clone(estimator).fit(*placed), clone(estimator).fit(X, y, w)
    assert_allclose(fit.coef_, host.coef_, rtol=1e-8)
    predicted = fit.predict(placed[0])
    assert type(predicted) is type(placed[0])
    assert_allclose(backend.get(predicted), host.predict(X), rtol=1e-8)
    assert_allclose(fit.score(*placed), r2_score(y, host.predict(X), sample_weight=w), rtol=1e-9)


@each
def test_a_dask_frame(estimator):
    X, y, _ = problem()
    table = pd.DataFrame(X, columns=list("abcde")).assign(y=y)
    lazy = dd.from_pandas(table, npartitions=3)
    fit, host = (clone(estimator).fit(t[list("abcde")], t["y"]) for t in (lazy, table))
    assert list(fit.feature_names_in_) == list("abcde")
    assert_allclose(fit.predict(lazy[list("abcde")]).compute(), host.predict(table[list("abcde")]), rtol=1e-8)
    assert_allclose(fit.score(lazy[list("abcde")], lazy["y"]), host.score(table[list("abcde")], y), rtol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        fit.score(lazy[list("edcba")], lazy["y"])


@pytest.mark.parametrize("labels", [[4, 3, 2, 1, 0], [7, 8, 9, 10, 11]])
def test_numbered_columns_are_matched_by_position(labels):
    X, y, _ = problem()
    a, b = (module.Ridge().fit(pd.DataFrame(X, columns=labels), y) for module in (ours, linear_model))
    assert_allclose(a.predict(pd.DataFrame(X)), b.predict(pd.DataFrame(X)), rtol=1e-10)


@pytest.mark.parametrize("name", ["coef_", "intercept_", "alpha_", "mse_path_", "n_iter_"])
def test_a_result_before_fitting(name):
    with pytest.raises(NotFittedError):
        getattr(ours.LassoCV(), name)


def test_a_sparse_score_and_a_constant_target():
    X, y, _ = problem()
    fit = ours.Ridge().fit(sparse.csr_array(X), y)
    assert_allclose(fit.score(sparse.csr_array(X), y), r2_score(y, fit.predict(X)), rtol=1e-12)
    flat = np.full(len(y), 2.0)
    assert (fit.score(X, flat), ours.Ridge().fit(X, flat).score(X, flat)) == (0.0, 1.0)


def test_nothing_is_unmasked_or_rounded():
    X, y, _ = problem()
    with pytest.raises(ValueError, match=r"'x1'.*masked\)\. Impute it"):
        ours.LinearRegression().fit(np.ma.array(X, mask=np.eye(90, 5, 1) * [0, 1, 0, 0, 0]), y)
    frame = pd.DataFrame({"t": 1_700_000_000_000_000_000 + np.arange(90), "x": X[:, 0]})
    assert_allclose(ours.LinearRegression().fit(frame, np.arange(90) + 2 * X[:, 0]).coef_, [1, 2], rtol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.SGDRegressor(penalty="l1"), "penalty must be 'l2' or None"),
        (ours.SGDRegressor(loss="huber"), "loss must be"),
        (ours.SGDRegressor(learning_rate="constant", eta0=50.0), r"learning_rate=50\.0"),
        (ours.Ridge(n_jobs=0), "n_jobs"),
        (ours.LassoCV(cv=1), "cv must be at least 2"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*problem())


def test_one_weight_for_all_rows_and_a_negative_count_of_jobs():
    X, y = [[1], [2], [3]], [2, 4, 6]
    np.testing.assert_allclose(
        ours.Ridge(4.0, n_jobs=-1).fit(X, y, sample_weight=2.0).coef_, [1.0], rtol=1e-15
    )
    assert ours.LinearRegression().fit(X, y).rank_ == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: ours.SGDRegressor().fit(X, da.from_array(X)), ValueError, "takes one target, but y has 2"),
        (lambda X: ours.Ridge().fit(da.from_array(X[:, 0]), X[:, 0]), ValueError, "must have two dimensions"),
        (
            lambda X: ours.Ridge().fit(X, X[:, 0]).score(X, X),
            ValueError,
            "y has 2 targets, but the model has 1",
        ),
        (lambda X: ours.RidgeCV().fit(X, X[:, 0], groups=X[:, 0]), ValueError, "groups needs a splitter"),
        (lambda X: ours.Ridge().fit(uncounted(X), uncounted(X), 2.0), TypeError, "a value for each row"),
        (lambda X: ours.RidgeCV(cv=KFold()).fit(uncounted(X), uncounted(X)), ValueError, "number of rows"),
        (lambda X: ours.RidgeCV(cv=KFold(10_001)).fit(X, X[:, 0]), ValueError, "the limit is 10,000"),
    ],
)
def test_refused_shapes_and_splitters(call, error, message):
    with pytest.raises(error, match=message):
        call(np.sin(np.arange(20.0)).reshape(10, 2))


def uncounted(X):
    lazy = da.from_array(X)
    return lazy[lazy[:, 0] < 2]
