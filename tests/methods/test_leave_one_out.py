"""Ridge's closed forms for held-out rows, against a refit without them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._methods.cross_validation.ridge import RidgeValidation
from tests.exact import conditioned, exact_fit, noisy

ALPHAS = [1e-6, 0.3, 40.0]

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


def left_out(X, y, alpha, w=None, intercept=True):
    """Return each row's residual, from a fit to the others with 150 digits."""
    residuals = []
    for i in range(len(y)):
        weights = np.ones(len(y)) if w is None else w.copy()
        weights[i] = 0
        # About the row itself, its prediction is the intercept.
        fit = exact_fit(X - X[i] * intercept, y, weights, intercept, alpha)
        residuals.append(y[i] - (fit.intercept if intercept else X[i] @ fit.coef))
    return np.array(residuals)


def problem(kind):
    rng = np.random.default_rng(0)
    X, y = noisy(0, n=14)
    w = rng.uniform(0.1, 10, 14) if kind == "weighted" else None
    if kind == "uncentred":
        X += 1e8
    elif kind == "ill-conditioned":
        X = conditioned(rng, 14, 3, 1e5)
    elif kind == "dependent":
        X = np.column_stack([X, X[:, 0], np.ones(14)])
    elif kind == "lone-level":
        X = np.column_stack([X, np.eye(14, 2)])
    elif kind == "outlier":
        X[3, 1] = 1e6
    return X, y, w


@pytest.mark.parametrize(
    "kind", ["weighted", "uncentred", "ill-conditioned", "dependent", "lone-level", "outlier"]
)
def test_each_residual(kind):
    X, y, w = problem(kind)
    validation = RidgeValidation.of(open_data(X, y, {"weights": w}), None, "auto", standardize=False)
    positions, found = validation.residuals(np.array(ALPHAS))
    wanted = np.column_stack([left_out(X, y, alpha, w) for alpha in ALPHAS])
    assert_allclose(
        found[np.argsort(positions), :, 0], wanted * (1 if w is None else w[:, None] ** 0.5), rtol=1e-9
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_every_backend(backend, intercept):
    X, y, _ = problem("lone-level")
    w = problem("weighted")[2]
    w[5] = 0
    options = {"folds": "loo", "weights": backend.put(w), "intercept": intercept}
    fit = lsq.ridge_cv(backend.put(X), backend.put(y), [0.3], **options)
    assert_allclose(fit.cv.mse, [[np.average(left_out(X, y, 0.3, w, intercept) ** 2, weights=w)]], rtol=1e-11)


def test_no_penalty_is_the_limit_of_a_small_one():
    X, y, _ = problem("lone-level")
    mse = lsq.ridge_cv(X, y, [0, 1], folds="loo").cv.mse
    assert_allclose(mse[0], np.mean(left_out(X, y, 1e-40) ** 2), rtol=1e-11)


@pytest.mark.parametrize("alphas", [ALPHAS, np.geomspace(1e-6, 40, 6)], ids=["few", "many"])
@pytest.mark.parametrize("folds", ["loo", 3, "labels"])
@pytest.mark.parametrize("kind", ["plain", "correlated", "repeated"])
def test_wide_data_agrees_with_the_factor(kind, folds, alphas):
    rng = np.random.default_rng(1)
    X = conditioned(rng, 130, 12, 1e3 if kind == "correlated" else 2).T + 50
    if kind == "repeated":
        X[4] = X[9]
    Y, w = rng.standard_normal((12, 2)), rng.uniform(0.5, 2, 12)
    w[2] = 0
    folds = np.array(list("cab" * 4)) if folds == "labels" else folds
    fit, by_factor = (lsq.ridge_cv(X, Y, alphas, folds=folds, weights=w, method=m) for m in ("auto", "tsqr"))
    assert fit.method == "kernel"
    assert (fit.passes == 1) == (kind != "repeated")
    assert_allclose(fit.cv.mse, by_factor.cv.mse, rtol=1e-8)
    assert_allclose(fit.cv.path, by_factor.cv.path, atol=1e-9 * np.abs(fit.cv.path).max())


def test_wide_data_against_refits():
    rng = np.random.default_rng(2)
    X, y = rng.standard_normal((8, 130)) + 5, rng.standard_normal(8)
    misses = [y[i] - lsq.ridge(np.delete(X, i, 0), np.delete(y, i), 30).predict(X[[i]]) for i in range(8)]
    assert_allclose(lsq.ridge_cv(X, y, [30], folds="loo").cv.mse, np.mean(np.square(misses)), rtol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
def test_each_residual_of_wide_data(intercept):
    rng = np.random.default_rng(2)
    X, y, w = rng.standard_normal((8, 130)) + 5, rng.standard_normal(8), 10 ** rng.uniform(-2, 2, 8)
    options = {"weights": w, "intercept": intercept}
    alphas = np.array([0.3, 40.0])
    validation = RidgeValidation.of(open_data(X, y, options), None, "auto", standardize=False, alphas=alphas)
    found = validation.residuals(alphas)[1]
    for i in range(8):
        others = {**options, "weights": np.delete(w, i), "method": "tsqr"}
        fits = [lsq.ridge(np.delete(X, i, 0), np.delete(y, i), alpha, **others) for alpha in alphas]
        assert_allclose(found[i], [np.sqrt(w[i]) * (y[i] - fit.predict(X[[i]])) for fit in fits], rtol=1e-10)


@pytest.mark.parametrize("shape", [(220, 300), (1500, 200)])
@pytest.mark.parametrize("folds", ["loo", 3])
def test_the_threads_change_no_bit(shape, folds):
    X, y = noisy(4, *shape)
    one, two = (lsq.ridge_cv(X, y, ALPHAS, folds=folds, threads=threads) for threads in (1, 2))
    assert np.array_equal(one.cv.mse, two.cv.mse)
    assert np.array_equal(one.cv.path, two.cv.path)


@pytest.mark.parametrize("condition", [10, 1e4, 1e7])
def test_the_path_of_many_columns(condition):
    rng = np.random.default_rng(3)
    X = conditioned(rng, 150, 50, condition)
    y = X.sum(axis=1) + rng.standard_normal(150)
    path = lsq.ridge_cv(X, y, ALPHAS, folds="loo").cv.path
    for alpha, found in zip(ALPHAS, path, strict=True):
        assert_allclose(
            found, lsq.ridge(X, y, alpha).coef, atol=1e-15 * max(condition, 1e4) * np.abs(found).max()
        )


@pytest.mark.parametrize("folds", ["loo", 4])
def test_an_alpha_for_each_target(folds, tmp_path):
    X, y = noisy(0, n=60, p=6)
    Y = np.column_stack([y, 1e6 * (np.cos(np.arange(60) ** 2) + 0.3 * X[:, 0])])
    alphas = np.geomspace(1e-3, 1e4, 8)
    lsq.ridge_cv(X, Y, alphas, folds=folds, per_target=True).save(tmp_path / "fit.lsq")
    fit = lsq.load(tmp_path / "fit.lsq")
    assert fit.alpha[0] < fit.alpha[1]
    for t in range(2):
        alone = lsq.ridge_cv(X, Y[:, t], alphas, folds=folds)
        assert fit.alpha[t] == alone.alpha
        assert_allclose(fit.coef[:, t], alone.coef, rtol=1e-13)
        assert_allclose(fit.cv.mse[..., t], alone.cv.mse, rtol=1e-11)
        assert_allclose(fit.cv.path[..., t], alone.cv.path, rtol=1e-10)
    assert "the best of 8 alphas" in str(fit)
    chosen = lsq.ridge_cv(X, Y, folds=folds, per_target=True)
    assert (chosen.cv.mse.mean(axis=1).min(axis=0) <= fit.cv.mse.mean(axis=1).min(axis=0) * 1.001).all()


def test_refusals():
    X, y = noisy(0, n=20)
    with pytest.raises(ValueError, match="for ridge alone"):
        lsq.lasso_cv(X, y, folds="loo")
    with pytest.raises(ValueError, match="takes no split"):
        lsq.ridge_cv(X, y, folds="loo", split="forward")
    with pytest.raises(ValueError, match="second read"):
        lsq.ridge_cv(iter([(X, y)]), folds="loo")
    with pytest.raises(ValueError, match="two observations"):
        lsq.ridge_cv(X[:1], y[:1], folds="loo")


@pytest.mark.parametrize("decades", [6, 9, 14])
def test_the_path_of_many_columns_in_unlike_units(decades):
    rng = np.random.default_rng(3)
    units = 10.0 ** rng.permutation(np.linspace(-decades / 2, decades / 2, 60))
    X = rng.standard_normal((150, 60)) * units
    y = X @ (1 / units) + rng.standard_normal(150)
    alphas = np.array([1e-8, 1.0, 1e8])
    path = RidgeValidation.of(open_data(X, y, {}), None, "auto", standardize=False).path(alphas)
    for slopes, alpha in zip(path, alphas, strict=True):
        assert_allclose(slopes[:, 0], lsq.ridge(X, y, alpha).coef, rtol=1e-10)
