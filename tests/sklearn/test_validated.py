"""The estimators that choose their own penalty choose as scikit-learn's do."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

import lsq_scale as lsq
import lsq_scale.sklearn as ours
from lsq_scale.sklearn import _splits
from tests.sklearn.problems import TIGHT, problem, recent, wide

ALPHAS = [3.0, 100.0, 0.01]
BOOTSTRAP = [
    (np.random.default_rng(i).integers(0, 90, 90), np.arange(i, 90, 2).repeat(1 + i)) for i in range(2)
]
SPLITTERS = [
    4,
    KFold(3, shuffle=True, random_state=0),
    TimeSeriesSplit(3),
    TimeSeriesSplit(2, gap=1, max_train_size=30),
    ShuffleSplit(2, random_state=0),
    RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    BOOTSTRAP,
    [(np.arange(90) < 60, np.arange(90) >= 50)],
]


def both(name, **settings):
    return [getattr(module, name)(**settings) for module in (ours, linear_model)]


def assert_same(a, b, names, rtol=1e-9):
    for name in names.split():
        assert_allclose(getattr(a, name), getattr(b, name), rtol=rtol, atol=1e-13, err_msg=name, strict=True)


def by_size(estimator, X, y):
    return -np.abs(estimator.coef_).sum() - np.abs(y - estimator.predict(X)).mean()


@pytest.mark.parametrize("cv", SPLITTERS)
def test_ridge_with_any_splitter(cv):
    X, y, w = problem()
    fit = ours.RidgeCV(ALPHAS, cv=cv, scoring="neg_mean_squared_error").fit(X, y, w)
    errors = np.zeros_like(fit.mse_path_)
    for f, (train, test) in enumerate(sklearn.model_selection.check_cv(cv).split(X)):
        for c, alpha in enumerate(fit.alphas_):
            model = linear_model.Ridge(alpha).fit(X[train], y[train], w[train])
            errors[c, f] = np.average((y[test] - model.predict(X[test])) ** 2, weights=w[test])
    assert_allclose(fit.mse_path_, errors, rtol=1e-10)
    assert_allclose(
        [fit.alpha_, fit.best_score_], [fit.alphas_[errors.mean(1).argmin()], -errors.mean(1).min()]
    )
    assert_allclose(fit.coef_, linear_model.Ridge(fit.alpha_).fit(X, y, w).coef_, rtol=1e-10)


@pytest.mark.parametrize("data", [problem, wide])
@pytest.mark.parametrize("cv", [2, ShuffleSplit(2, test_size=4, random_state=0)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", by_size])
def test_ridge_with_any_scoring(scoring, cv, data):
    X, y, _ = data()
    X, Y = pd.DataFrame(X).add_prefix("x"), np.c_[y, y**2]
    a, b = (model.fit(X, Y) for model in both("RidgeCV", alphas=ALPHAS, cv=cv, scoring=scoring))
    assert_same(a, b, "alpha_ best_score_ coef_ intercept_")


@pytest.mark.parametrize("data", [problem, wide])
@pytest.mark.parametrize("scoring", [None, "explained_variance"])
def test_scores_are_weighted(scoring, data):
    X, y, w = data()
    fit = ours.RidgeCV([3.0], cv=2, scoring=scoring).fit(X, y, w)
    scorer = sklearn.metrics.get_scorer(scoring or "r2")
    scores = [
        scorer(linear_model.Ridge(3.0).fit(X[a], y[a], w[a]), X[b], y[b], sample_weight=w[b])
        for a, b in KFold(2).split(X)
    ]
    assert_allclose(fit.best_score_, np.mean(scores), rtol=1e-10)


def test_a_scorer_without_weights_is_named():
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        ours.RidgeCV(cv=2, scoring="neg_max_error").fit(*problem())


@pytest.mark.parametrize("data", [problem, wide])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(("targets", "per_target"), [(None, False), (1, False), (2, False), (2, True)])
def test_leaving_one_out(targets, per_target, scoring, data):
    X, y, w = data()
    y = y if targets is None else np.c_[y, np.sin(y)][:, :targets]
    settings = {
        "alphas": ALPHAS,
        "scoring": scoring,
        "alpha_per_target": per_target,
        "store_cv_results": True,
    }
    a, b = (model.fit(X, y, w) for model in both("RidgeCV", **settings))
    assert_same(a, b, "alpha_ best_score_ cv_results_ coef_ intercept_", rtol=1e-6)


def test_a_row_of_weight_zero_has_the_prediction_of_the_whole_fit():
    X, y, w = problem()
    w[[3, 7]] = 0
    fit = ours.RidgeCV(ALPHAS, scoring="r2", store_cv_results=True).fit(X, y, w)
    for row in (3, 8):
        others = w * (np.arange(90) != row)
        wanted = [linear_model.Ridge(alpha).fit(X, y, others).predict(X[[row]])[0] for alpha in ALPHAS]
        assert_allclose(fit.cv_results_[row], wanted, rtol=1e-11)


def test_folds_of_one_row_are_scored_by_the_squared_error():
    X, y, _ = problem(20)
    assert_same(
        ours.RidgeCV(cv=LeaveOneOut()).fit(X, y), linear_model.RidgeCV().fit(X, y), "alpha_ best_score_"
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"fit_intercept": False, "positive": True}),
        ("LassoCV", {"alphas": [0.1, 1, 0.01], "cv": BOOTSTRAP}),
        ("ElasticNetCV", {"cv": TimeSeriesSplit(3), "eps": 0.1}),
        pytest.param(
            "ElasticNetCV",
            {"l1_ratio": [0.2, 1, 0.9], "cv": ShuffleSplit(2, random_state=0), "positive": True},
            marks=recent,
        ),
        ("ElasticNetCV", {"l1_ratio": (0.2, 0.9), "alphas": [0.1, 1]}),
    ],
)
def test_the_lasso_validates_as_scikit_learn_does(name, settings):
    a, b = (model.fit(*problem()) for model in both(name, **{"alphas": 6, **TIGHT, **settings}))
    assert_same(a, b, "alphas_ mse_path_ alpha_ coef_ intercept_", rtol=1e-8)
    assert getattr(a, "l1_ratio_", None) == getattr(b, "l1_ratio_", None)


def test_all_candidates_share_one_read():
    X, y, _ = problem(20_000)
    assert ours.ElasticNetCV(l1_ratio=[0.5, 1], alphas=3).fit(X, y).result_.passes == 1
    assert ours.RidgeCV(cv=KFold(3, shuffle=True)).fit(X, y).result_.passes == 1
    assert ours.RidgeCV(cv=ShuffleSplit(2)).fit(X, y).result_.passes == 5
    assert ours.RidgeCV().fit(X, y).result_.passes == 2


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
def test_more_splits_than_memory_holds(name, monkeypatch):
    X, y, w = problem()
    at_once = getattr(ours, name)(alphas=ALPHAS, cv=5).fit(X, y, w)
    monkeypatch.setattr(_splits, "max_folds", lambda data: 2)
    assert_same(getattr(ours, name)(alphas=ALPHAS, cv=5).fit(X, y, w), at_once, "mse_path_ alpha_ coef_")


def test_the_automatic_grid_is_the_librarys():
    X, y, _ = problem()
    ridge = ours.RidgeCV(None, cv=5, scoring="neg_mean_squared_error").fit(X, y)
    assert ridge.alpha_ == lsq.ridge_cv(X, y, split="contiguous").alpha
    assert ours.RidgeCV(None).fit(X, y).alpha_ == lsq.ridge_cv(X, y, folds="loo").alpha
    assert ours.LassoCV(alphas=None).fit(X, y).alpha_ == lsq.lasso_cv(X, y, split="contiguous").alpha


@pytest.mark.parametrize("settings", [{"cv": ShuffleSplit(2, random_state=0)}, {"store_cv_results": True}])
def test_a_scorer_on_every_backend(backend, settings):
    model = ours.RidgeCV(ALPHAS, scoring="neg_mean_absolute_error", **settings)
    host = sklearn.clone(model).fit(*problem())
    assert_same(model.fit(*map(backend.put, problem())), host, "alpha_ best_score_ coef_")


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV", "ElasticNetCV"])
def test_groups_are_routed_to_the_splitter(name):
    X, y, _ = problem()
    groups = np.arange(90) % 7
    a, b = both(name, alphas=ALPHAS, cv=GroupKFold(3), **({} if name == "RidgeCV" else TIGHT))
    direct = sklearn.clone(a).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        for model in (a, b):
            make_pipeline(model).fit(X, y, groups=groups)
        scores = [
            cross_validate(model, X, y, cv=2, params={"groups": groups})["test_score"] for model in (a, b)
        ]
        with pytest.raises(TypeError, match="not routed"):
            getattr(ours, name)(cv=3).fit(X, y, groups=groups)
    assert_same(
        a, b, "alpha_ coef_" + " best_score_" * (name == "RidgeCV") + " mse_path_" * (name != "RidgeCV")
    )
    assert_same(a, direct, "mse_path_")
    assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize("cv", [None, 3])
def test_metadata_is_routed_to_the_scorer(cv):
    X, y, w = problem()
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        scorer.set_score_request(sample_weight="importance")
        fit = ours.RidgeCV(ALPHAS, cv=cv, scoring=scorer).fit(X, y, importance=w)
        if cv is None:
            theirs = linear_model.RidgeCV(ALPHAS, scoring=scorer).fit(X, y, importance=w)
        else:
            theirs = GridSearchCV(linear_model.Ridge(), {"alpha": ALPHAS}, cv=cv, scoring=scorer)
            theirs.fit(X, y, importance=w)
        weighted = ours.RidgeCV(ALPHAS, cv=cv).fit(X, y, sample_weight=w)
    assert_same(fit, theirs, "best_score_")
    assert_same(weighted, ours.RidgeCV(ALPHAS, cv=cv).fit(X, y, w), "best_score_")
