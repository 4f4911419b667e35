"""The estimators keep scikit-learn's conventions, and agree with its own."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn import exceptions, linear_model
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import lsq_scale as lsq
import lsq_scale.sklearn as ours
from lsq_scale._solvers.lasso.active_set import ActiveSet
from lsq_scale._solvers.lasso.problem import LassoProblem
from tests.optional import optional
from tests.sklearn.problems import TIGHT, problem, recent

da = optional("dask.array")
dd = optional("dask.dataframe")

FEW_ALPHAS = {"LassoCV": {"alphas": 4, "cv": 3}, "ElasticNetCV": {"alphas": 3, "cv": 2}}
ESTIMATORS = [getattr(ours, name)(**FEW_ALPHAS.get(name, {})) for name in ours.__all__]

each = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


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


@recent
@pytest.mark.parametrize("name", ours.__all__)
def test_every_parameter_has_its_default_and_its_place(name):
    own, theirs = (inspect.signature(getattr(module, name)).parameters for module in (ours, linear_model))
    assert {key: (own[key].default, own[key].kind) for key in theirs} == {
        key: (each.default, each.kind) for key, each in theirs.items()
    }
    own, theirs = (inspect.signature(getattr(module, name).fit).parameters for module in (ours, linear_model))
    assert list(own) == list(theirs)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": np.array([30.0, 0.5]), "tol": 1e-14}),
        ("Lasso", {"alpha": 0.4, **TIGHT}),
        ("ElasticNet", {"alpha": 0.4, **TIGHT}),
        ("ElasticNet", {"alpha": 0.4, "l1_ratio": 0, **TIGHT}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(converge|regulari)")
def test_positive(name, settings):
    X, y, w = problem()
    Y = np.c_[y, X[:, 3] - y]
    a, b = (getattr(module, name)(positive=True, **settings).fit(X, Y, w) for module in (ours, linear_model))
    assert_allclose(a.coef_, b.coef_, atol=1e-6)  # scikit-learn's ridge stops there
    assert_array_equal(a.result_.at_bound.T, b.coef_ == 0)
    assert_allclose(clone(a).fit(sparse.csr_array(X), Y, w).coef_, a.coef_, rtol=1e-12)


@pytest.mark.parametrize("alpha", [[30.0, 0.5], np.array([2.0]), np.array(2.0), (0, 1)])
def test_an_alpha_for_each_target(alpha):
    X, y, _ = problem()
    a = ours.Ridge(alpha).fit(X, np.c_[y, y**2])
    b = linear_model.Ridge(np.ravel(alpha)).fit(X, np.c_[y, y**2])
    assert_allclose(a.coef_, b.coef_, rtol=1e-10)
    assert (a.solver_, a.n_iter_) == ("gram", 1)


@pytest.mark.filterwarnings("ignore::lsq_scale.RankWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 4), (4, 9), (6, 140), (30, "dependent")])
def test_singular_values(shape, intercept):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 3))[:, [0, 1, 2, 0]] if "dependent" in shape else rng.standard_normal(shape)
    y, w = rng.random((2, len(X)))
    a, b = (m.LinearRegression(fit_intercept=intercept).fit(X + 2, y, w) for m in (ours, linear_model))
    for each in (a, pickle.loads(pickle.dumps(a))):
        assert_allclose(each.singular_, b.singular_, rtol=1e-11, atol=1e-13, strict=True)
        assert each.rank_ == b.rank_


def test_singular_values_in_any_units():
    X = np.linalg.qr(problem()[0])[0] * [1e-30, 1, 1e40, 1e-3, 1e20]
    fit = ours.LinearRegression(fit_intercept=False).fit(X, problem()[1])
    assert_allclose(fit.singular_, [1e40, 1e20, 1, 1e-3, 1e-30], rtol=1e-13)
    assert not hasattr(ours.LinearRegression(positive=True).fit(*problem()), "singular_")


def test_the_duality_gap_is_the_one_of_the_objective(monkeypatch):
    X, y, _ = problem()
    fit = ours.Lasso(0.4).fit(X, np.c_[y, 2 * y])
    assert fit.dual_gap_.shape == (2,)
    assert (fit.dual_gap_ <= 1e-12).all()
    assert_array_equal(fit.sparse_coef_.toarray(), fit.coef_)
    # A search that never starts stays at 0, where the dual point is y times alpha over the largest gradient.
    monkeypatch.setattr(ActiveSet, "solve", lambda self, z, kinks, start, residual=0.0: start)
    monkeypatch.setattr("lsq_scale._solvers.lasso.start._MAX_ROUNDS", 0)
    with pytest.warns(exceptions.ConvergenceWarning):
        stuck = ours.Lasso(0.4).fit(X, y)
    share = 0.4 / np.abs(np.cov(X.T, y, bias=True)[-1, :-1]).max()
    assert_allclose(stuck.dual_gap_, (1 - share) ** 2 * y.var() / 2, rtol=1e-9)


def test_a_warm_start_reaches_the_solver_and_changes_nothing(monkeypatch):
    X, y, _ = problem()
    model = ours.ElasticNet(0.5, warm_start=True).fit(X, y)
    before = model.coef_
    starts = []
    solve = LassoProblem.solve
    monkeypatch.setattr(LassoProblem, "solve", lambda *given: starts.append(given[2]) or solve(*given))
    assert_allclose(
        model.set_params(alpha=0.1).fit(X, y).coef_, ours.ElasticNet(0.1).fit(X, y).coef_, rtol=1e-14
    )
    assert_array_equal(starts[0][:, 0], before)
    assert starts[1] is None
    assert model.fit(X[:, :2], y).coef_.shape == (2,)


@each
def test_float32_in_and_out(estimator):
    X, y, _ = problem()
    X = X.astype(np.float32)
    for given in (X, pd.DataFrame(X), sparse.csr_array(X), da.from_array(X)):
        fit = clone(estimator).fit(given, y)
        assert fit.coef_.dtype == fit.intercept_.dtype == fit.predict(given).dtype == np.float32
        assert_array_equal(fit.coef_, fit.result_.coef.astype(np.float32))
    assert fit.predict(X.astype(np.float64)).dtype == np.float64


def test_coefficients_can_be_set():
    X, y, _ = problem()
    fit = ours.Ridge().fit(X, y)
    fit.coef_[1:] = 0
    assert_allclose(fit.predict(X), X[:, 0] * fit.result_.coef[0] + fit.result_.intercept, rtol=1e-14)
    fit.intercept_ = 7
    assert_allclose(fit.score(X, y), r2_score(y, X[:, 0] * fit.coef_[0] + 7), rtol=1e-13)
    unfitted = ours.LinearRegression()
    unfitted.coef_, unfitted.intercept_ = [[1, 2], [3, 4]], [0, 10]
    assert_array_equal(unfitted.predict([[1, 1]]), [[3, 17]])
    with pytest.raises(ValueError, match="3 features, but coef_ has 2"):
        unfitted.predict([[1, 1, 1]])


def test_an_unchanged_model_predicts_at_any_origin():
    x = 1e15 + np.arange(9.0)[:, None]
    y = np.arange(9) / 3
    assert_allclose(ours.LinearRegression().fit(x, y).predict(x), y, atol=1e-15)


def test_warnings_have_both_categories_and_the_estimators_words():
    X, y, _ = problem()
    with pytest.warns(exceptions.ConvergenceWarning, match="max_iter=1") as caught:
        ours.SGDRegressor(max_iter=1).fit(X, y)
    assert isinstance(caught[0].message, lsq.ConvergenceWarning)
    assert caught[0].filename == __file__
    with pytest.warns(LinAlgWarning, match="depend") as caught:
        ours.LinearRegression().fit(X[:, [0, 0]], y)
    assert isinstance(caught[0].message, lsq.RankWarning)
    with pytest.warns(lsq.RankWarning) as caught:
        lsq.ols(X[:, [0, 0]], y)
    assert caught[0].category is lsq.RankWarning


@each
def test_every_backend(backend, estimator):
    X, y, w = problem()
    placed = [backend.put(array) for array in (X, y, w)]
    fit = clone(estimator).fit(*placed[:2], sample_weight=placed[2])
    host = clone(estimator).fit(X, y, sample_weight=w)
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


def test_a_fit_that_fails_leaves_no_old_results():
    X, y, _ = problem()
    fit = ours.RidgeCV().fit(X, y)
    with pytest.raises(ValueError, match="missing"):
        fit.fit(X[:, :2] * np.nan, y)
    assert not hasattr(fit, "alpha_")
    with pytest.raises(exceptions.NotFittedError):
        fit.predict(X)


def test_conjugate_gradients_count_their_reads():
    X = sparse.random_array((3000, 2500), density=1e-3, format="csr", rng=0)
    fit = ours.Ridge().fit(X, np.sin(np.arange(3000)))
    assert fit.solver_ == "conjugate-gradient"
    assert fit.n_iter_ == fit.result_.passes > 5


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
        (ours.SGDRegressor(penalty="l3"), "penalty must be one of"),
        (ours.SGDRegressor(penalty="elasticnet", l1_ratio=2), "l1_ratio must be"),
        (ours.Ridge(solver="qr"), "solver must be one of 'auto', 'svd'"),
        (ours.Ridge([1, 2]), "penalties do not correspond: 2 != 1"),
        (ours.Lasso(tol=-1), "tol must be"),
        (ours.Lasso(precompute="yes"), "precompute must be"),
        (ours.Lasso(random_state="seed"), "seed"),
        (ours.RidgeCV([1, -1]), r"alphas\[1\] == -1"),
        (ours.RidgeCV([]), "alphas is empty"),
        (ours.RidgeCV(scoring="best"), "scoring must be"),
        (ours.RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (ours.RidgeCV(cv=90, scoring="r2"), "every alpha is NaN"),
        (ours.ElasticNetCV(l1_ratio=[0, 1]), "List the alphas"),
        (ours.ElasticNetCV(l1_ratio=[0.5, 1], alphas=None), "takes one l1_ratio"),
        (ours.LassoCV(cv=[]), "no splits"),
        (ours.LassoCV(cv=[(np.arange(90), [])]), "no training rows or no test rows"),
        (ours.Ridge(n_jobs=0), "n_jobs"),
        (ours.LassoCV(cv=1), "cv must be at least 2"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*problem()[:2])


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
        (lambda X: ours.Ridge().fit(X, X[:, 0], X), ValueError, "must be 1D"),
        (lambda X: ours.SGDRegressor().fit(X, X[:, 0], X[:, 1]), ValueError, "as sample_weight="),
        (lambda X: ours.SGDRegressor("huber").fit(da.from_array(X), X[:, 0]), TypeError, "X in memory"),
        (lambda X: ours.LassoCV(cv=KFold(2)).fit(X, X[:, 0], np.arange(10) // 5), ValueError, "weight zero"),
    ],
)
def test_refused_shapes_and_splitters(call, error, message):
    with pytest.raises(error, match=message):
        call(np.sin(np.arange(20.0)).reshape(10, 2))


def uncounted(X):
    lazy = da.from_array(X)
    return lazy[lazy[:, 0] < 2]


def test_sparse_least_squares_keeps_its_standard_errors():
    rng = np.random.default_rng(0)
    X = sparse.random_array((6_000, 100), density=0.05, format="csr", rng=rng)
    y = rng.standard_normal(6_000)
    assert_allclose(
        ours.LinearRegression().fit(X, y).result_.stderr, lsq.ols(X.toarray(), y).stderr, rtol=1e-9
    )


def test_sparse_least_squares_on_many_columns_iterates():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2_000, 260), density=0.05, format="csr", rng=rng)
    y = rng.standard_normal(2_000)
    model = ours.LinearRegression().fit(X, y)
    assert model.result_.method == "conjugate-gradient"
    assert_allclose(model.coef_, lsq.ols(X, y).coef, atol=1e-11)
