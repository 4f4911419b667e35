"""Conjugate gradients for `ols` and `ridge` on large sparse data."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._methods.iterative import sparse as solver
from tests.optional import optional

pytestmark = pytest.mark.usefixtures("one_blas_thread")


@pytest.fixture(autouse=True)
def _small_problems_count_as_large(monkeypatch):
    monkeypatch.setattr(solver, "_DIRECT", 8)
    monkeypatch.setattr(solver, "_DIRECT_FOR_STDERR", 8)


@pytest.fixture(params=["scipy", "kernels"])
def products(request):
    if request.param == "kernels":
        request.getfixturevalue("kernels")


def one_hot(rng, n, *levels):
    """Each key has all its levels, in very unequal numbers."""
    codes = (np.r_[:count, (count * rng.random(n - count) ** 3).astype(int)] for count in levels)
    return np.hstack([np.eye(each.max() + 1)[rng.permutation(each)] for each in codes])


def problem(kind):
    rng = np.random.default_rng(0)
    n = 400
    X = rng.standard_normal((n, 40)) * (rng.random((n, 40)) < 0.15)
    if kind == "units":
        X *= 10.0 ** rng.integers(-9, 10, 40)
    elif kind == "out of range":
        X[:, :2] *= [1e200, 1e-200]
    elif kind == "uncentred":
        X[:, :3] = rng.standard_normal((n, 3)) + np.array([2000, 1.7e9, -1e12])
    elif kind == "ill-conditioned":
        X[:, 1:4] = X[:, :1] + X[:, 1:4] * [1e-2, 1e-3, 1e-4]
    elif kind == "one-hot":
        X = np.c_[one_hot(rng, n, 30, 2), X[:, :3], one_hot(rng, n, 7)]
    elif kind == "shuffled one-hot":
        X = rng.permutation(one_hot(rng, n, 30, 2, 7), axis=1)
    elif kind == "nested":
        towns = one_hot(rng, n, 30)
        X = np.c_[towns, towns.reshape(n, 10, 3).sum(axis=2)]
    elif kind == "dependent":
        X = np.c_[X, X[:, 0], 1024 * X[:, 1], np.zeros(n)]
    elif kind == "wide":
        X = X.T
    effects = rng.standard_normal(X.shape[1]) / np.abs(X - X[0]).max(axis=0).clip(1e-300) * X.any(axis=0)
    return X, 5 + (X - X[0]) @ effects + rng.standard_normal(len(X)), rng.random(len(X)) + 0.1


def by_svd(X, y, w, alpha, intercept, standardize=False):
    """Return the slopes, for columns of like scales that are well conditioned apart from any dependence."""
    mean = np.average(np.c_[X, y], axis=0, weights=w)
    scales = np.sqrt(np.average((X - mean[:-1]) ** 2, axis=0, weights=w)) if standardize else 1.0
    Z = (np.c_[X, y] - mean * intercept) * np.sqrt(w)[:, None]
    U, sigma, Vt = np.linalg.svd(Z[:, :-1] / scales, full_matrices=False)
    kept = sigma > 1e-10 * sigma[0]
    return (Z[:, -1] @ U)[kept] * (sigma / (sigma**2 + alpha))[kept] @ Vt[kept] / scales


def assert_same(fit, direct, X, y):
    """Hold each coefficient to 11 digits, or its effect to 1e-11 of a sixteenth of y."""
    assert fit.method == "conjugate-gradient"
    spread = np.abs(X - X[0]).max(axis=0).reshape(-1, *[1] * (y.ndim - 1))
    assert_allclose(fit.coef * spread, direct.coef * spread, rtol=1e-11, atol=1e-11 * y.std() / 16)
    assert_allclose(fit.intercept, direct.intercept, rtol=1e-11)
    assert_allclose(fit.mse, direct.mse, rtol=1e-10, atol=1e-24)
    assert_allclose(fit.r2, direct.r2, rtol=1e-10)


REGULAR = ["plain", "units", "out of range", "uncentred", "ill-conditioned"]
DEFICIENT = ["one-hot", "shuffled one-hot", "nested", "dependent", "wide"]


@pytest.mark.parametrize("kind", REGULAR + DEFICIENT)
@pytest.mark.parametrize(("alpha", "intercept", "standardize"), [(1.0, True, False), (1e-3, False, True)])
def test_ridge_has_the_digits_of_the_direct_method(products, kind, alpha, intercept, standardize):
    """On so small data the direct method refines to the last digit, which the contract's tests check."""
    X, y, w = problem(kind)
    intercept |= kind == "uncentred"
    options = {"weights": w, "intercept": intercept, "standardize": standardize}
    fit = lsq.ridge(sparse.csr_array(X), y, alpha, **options)
    assert_same(fit, lsq.ridge(X, y, alpha, method="tsqr", **options), X, y)
    assert np.isnan(fit.stderr).all() and np.isnan(fit.df_resid)


@pytest.mark.parametrize("kind", REGULAR)
def test_ols_has_the_digits_of_the_direct_method(products, kind):
    X, y, w = problem(kind)
    fit = lsq.ols(sparse.csr_array(X), y, weights=w)
    assert_same(fit, lsq.ols(X, y, weights=w), X, y)
    assert (fit.rank, fit.df_resid) == (40, 400 - 41) and np.isnan(fit.stderr).all()
    assert "No standard errors" in str(fit)


@pytest.mark.parametrize("kind", DEFICIENT)
@pytest.mark.parametrize("intercept", [True, False])
def test_ols_gives_the_solution_of_minimum_norm(products, kind, intercept):
    X, y, w = problem(kind)
    with pytest.warns(lsq.RankWarning, match="minimum norm"):
        fit = lsq.ols(sparse.csr_array(X), y, weights=w, intercept=intercept)
    with pytest.warns(lsq.RankWarning):
        direct = lsq.ols(X, y, weights=w, intercept=intercept, method="tsqr")
    assert_same(fit, direct, X, y)
    assert_allclose(fit.coef, by_svd(X, y, w, 0.0, intercept), atol=1e-11 * np.abs(fit.coef).max())
    assert fit.rank == direct.rank


@pytest.mark.parametrize("alpha", [1e-12, 1e-6, 1e6, 1e300])
@pytest.mark.parametrize("standardize", [False, True])
def test_any_penalty_beside_one_hot_columns(products, alpha, standardize):
    X, y, w = problem("one-hot")
    fit = lsq.ridge(sparse.csr_array(X), y, alpha, weights=w, standardize=standardize)
    expected = by_svd(X, y, w, alpha, True, standardize)
    assert fit.method == "conjugate-gradient"
    assert_allclose(fit.coef, expected, atol=1e-11 * np.abs(expected).max())


def test_known_sets_of_one_hot_columns_save_reads():
    X, y, _ = problem("one-hot")
    order = np.random.default_rng(0).permutation(X.shape[1])
    with pytest.warns(lsq.RankWarning):
        in_sets, apart = (lsq.ols(sparse.csr_array(each), y) for each in (X, X[:, order]))
    assert in_sets.passes < apart.passes


def test_columns_that_only_look_like_a_full_set_are_not_taken_for_one(products):
    X, y, w = problem("one-hot")
    X[:, 0] = np.roll(X[:, 0], 1)
    assert_allclose(lsq.ridge(sparse.csr_array(X), y, 0.1).coef, by_svd(X, y, w**0, 0.1, True), atol=1e-11)


def test_an_exact_fit_and_a_constant_target(products):
    X, _, _ = problem("plain")
    X = np.round(8 * X)
    slopes = np.arange(40.0) - 7
    fit = lsq.ols(sparse.csr_array(X), np.c_[3 + X @ slopes, np.full(400, 2.5)])
    assert fit.method == "conjugate-gradient" and fit.mse.max() < 1e-22
    assert_allclose(fit.coef, np.c_[slopes, 0 * slopes], atol=1e-13)
    assert_allclose(fit.intercept, [3, 2.5], rtol=1e-12)


def with_repeats(X):
    """Return CSR whose rows are in falling order, with each value in two halves."""
    X = sparse.csr_array(X[:, ::-1])
    parts = (np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr)
    return sparse.csr_array(parts, X.shape)


def with_long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


LAYOUTS = {
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "float32": lambda X: sparse.csr_matrix(X, dtype=np.float32),
    "int64": lambda X: sparse.csr_array(X.astype(np.int64)),
    "repeats": with_repeats,
    "long indices": with_long_indices,
    "dask": lambda X: optional("dask.array").from_array(X, chunks=(250, -1)).map_blocks(sparse.csr_array),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kind_of_sparse_input(products, layout):
    X, y, w = problem("plain")
    X = np.round(8 * X[:, :12])
    X[:, 0] += 2**20
    y[5] = np.nan
    w[7] = 0.0
    given = LAYOUTS[layout](X)
    before = given.data.copy() if sparse.issparse(given) else None
    fit = lsq.ridge(given, y, weights=w, missing="drop")
    assert_same(fit, lsq.ridge(X, y, weights=w, missing="drop"), X, np.nan_to_num(y))
    assert (fit.n_rows, fit.n_dropped) == (398, 1)
    if before is not None:
        assert_array_equal(given.data, before)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "'x3' of X .* missing"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_named(products, value, message):
    X, y, _ = problem("plain")
    X[9, 3] = value
    with pytest.raises(ValueError, match=message):
        lsq.ridge(sparse.csr_array(X), y)


@pytest.mark.parametrize("alpha", [0.5, np.resize([0.5, 3.0, 0.5], 11)])
def test_many_targets_and_an_alpha_for_each(kernels, alpha):
    X, y, _ = problem("one-hot")
    Y = y[:, None] + np.random.default_rng(1).standard_normal((400, 11))
    fit = lsq.ridge(sparse.csr_array(X), Y, alpha)
    assert_same(fit, lsq.ridge(X, Y, alpha), X, Y)
    assert np.isnan(fit.df_resid).all()


@pytest.mark.parametrize(
    "options", [{"method": "gram"}, {"refine": True}, {"cov": "HC1"}, {"diagnostics": True}], ids=str
)
def test_what_needs_a_factor_gets_one(options):
    X, y, _ = problem("plain")
    fit = lsq.ols(sparse.csr_array(X), y, **options)
    assert fit.method == "gram" and np.isfinite(fit.stderr).all()


@pytest.mark.parametrize("closeness", [1e-6, 1e-8, 1e-10, 1e-12])
def test_nearly_dependent_columns_get_their_digits_or_a_warning(monkeypatch, closeness):
    X, y, _ = problem("plain")
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    direct = lsq.ols(X, y)
    assert_allclose(lsq.ols(sparse.csr_array(X), y).coef, direct.coef, rtol=1e-10)
    monkeypatch.setattr(solver, "MAX_DIRECT", 0)
    monkeypatch.setattr(solver, "_EPOCHS_ALONE", 300)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        alone = lsq.ols(sparse.csr_array(X), y)
    if not any(each.category is lsq.AccuracyWarning for each in caught):
        assert_same(alone, direct, X, y)


def test_too_few_epochs_are_reported(monkeypatch):
    monkeypatch.setattr(solver, "MAX_DIRECT", 0)
    monkeypatch.setattr(solver, "_EPOCHS_ALONE", 8)
    X, y, _ = problem("plain")
    with pytest.warns(lsq.AccuracyWarning, match="only [1-6] correct digits") as caught:
        fit = lsq.ridge(sparse.csr_array(X), y, 10.0)
    claimed = int(str(caught[0].message).split("only ")[1][0])
    assert np.abs(fit.coef - lsq.ridge(X, y, 10.0).coef).max() < 10.0**-claimed


def test_memory_is_a_few_dozen_vectors_and_threads_change_no_bit():
    rng = np.random.default_rng(0)
    n = p = 30_000
    X = sparse.csr_array(
        (rng.standard_normal(10 * n), rng.integers(p, size=10 * n), 10 * np.arange(n + 1)), (n, p)
    )
    y = rng.standard_normal(n)
    first = lsq.ridge(X, y, 20.0, threads=3)
    tracemalloc.start()
    fit = lsq.ridge(X, y, 20.0, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 70 * 8 * p
    assert_array_equal(fit.coef, first.coef)
    assert_allclose(X.T @ (y - fit.predict(X)) / 20, fit.coef, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_many_dependencies_among_rare_levels_take_one_descent(monkeypatch, products, intercept):
    for slower in ("_by_probes", "_by_descent"):
        monkeypatch.setattr(f"lsq_scale._methods.iterative.dependence.{slower}", lambda *_: None)
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(150)[rng.zipf(1.5, 400) % 150] for _ in range(4)])
    X = X[:, X.any(axis=0)]
    Y = rng.standard_normal((400, 2)) + X @ rng.standard_normal((X.shape[1], 2))
    w = rng.random(400) + 0.1
    with pytest.warns(lsq.RankWarning, match="minimum norm"):
        fit = lsq.ols(sparse.csr_array(X), Y, weights=w, intercept=intercept)
    assert fit.method == "conjugate-gradient"
    assert fit.rank == np.linalg.matrix_rank(X - X.mean(axis=0) * intercept) < X.shape[1] - 8
    for t in range(2):
        assert_allclose(fit.coef[:, t], by_svd(X, Y[:, t], w, 0.0, intercept), atol=1e-12)


@pytest.mark.parametrize("split", ["shuffle", "forward"])
def test_cross_validation_of_few_alphas_iterates(monkeypatch, split):
    monkeypatch.setattr("lsq_scale._methods.cross_validation.sparse._FIT_COST", 0)
    X, y, w = problem("plain")
    y[3] = np.nan
    options = {"folds": 3, "split": split, "weights": w, "missing": "drop", "standardize": True}
    fit, direct = (lsq.ridge_cv(each, y, [1e-3, 8.0, 1e4], **options) for each in (sparse.csr_array(X), X))
    assert_same(fit, direct, X, np.nan_to_num(y))
    assert_allclose(fit.cv.mse, direct.cv.mse, rtol=1e-10)
    assert_allclose(fit.cv.path, direct.cv.path, atol=1e-12)


def test_wide_rows_of_unlike_lengths_beside_empty_columns(kernels, monkeypatch):
    """The kernel has rows and columns in an order of its own. Without epochs, it does all the work."""
    monkeypatch.setattr("lsq_scale._backends.compiled.conjugate._CACHED", 0)
    monkeypatch.delattr("lsq_scale._methods.iterative.rounds.Descent._epoch")
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 301)) * (rng.random((60, 301)) < 0.02)
    X = np.c_[X, one_hot(rng, 60, 9, 4), np.full(60, 3.0)]
    y = 5 + rng.standard_normal(60)
    w = rng.uniform(0.5, 2, 60)
    fit = lsq.ridge(sparse.csr_array(X), y, weights=w)
    assert fit.method == "conjugate-gradient" and not X.any(axis=0).all()
    assert_allclose(fit.coef, lsq.ridge(X, y, weights=w, method="tsqr").coef, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("seed", range(4))
def test_one_hot_sets_keep_the_minimum_norm_beside_a_far_column(products, seed):
    """Without an intercept, the minimum norm gives the coefficients of each set the same sum."""
    rng = np.random.default_rng(seed)
    X = np.c_[one_hot(rng, 200, 20, 4), 1e6 + rng.standard_normal(200)]
    y = X @ rng.standard_normal(25) + rng.standard_normal(200) / 1000
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(sparse.csr_array(X), y, intercept=False)
    assert fit.method == "conjugate-gradient"
    assert abs(fit.coef[:20].sum() - fit.coef[20:24].sum()) < 1e-13 * np.abs(fit.coef[:24]).sum()


@pytest.mark.parametrize("alpha", [1e-12, 1e-9, 1e-6])
def test_rss_keeps_its_digits_where_only_the_penalty_leaves_a_residual(products, alpha):
    X = problem("one-hot")[0]
    y = X @ np.cos(np.arange(X.shape[1]))
    fit = lsq.ridge(sparse.csr_array(X), y, alpha)
    assert fit.method == "conjugate-gradient"
    assert_allclose(fit.rss, lsq.ridge(X, y, alpha).rss, rtol=1e-9)
