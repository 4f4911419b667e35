"""More columns than rows: the kernel against mpmath."""

import itertools
import pickle
import tracemalloc
import warnings
from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._methods.wide.rows import WideRows
from lsq_scale._numerics.double import Double
from tests.exact import conditioned, digits, parameters
from tests.optional import optional

N, P = 12, 140


@pytest.fixture
def as_large(monkeypatch):
    """Treat small data as large data is treated: refined only as far as 11 digits need, in several panels."""
    monkeypatch.setattr("lsq_scale._methods.shape.SMALL", 0)
    monkeypatch.setattr("lsq_scale._methods.wide.rows._MAX_PANEL", 50)
    monkeypatch.setattr("lsq_scale._backends.primitives.Primitives.tile_values", 64)


def exact_wide(X, y, alpha, weights=None, intercept=True, standardize=False):
    """Return the intercept and slopes, rss and the hat matrix's trace, with 120 digits."""
    with mpmath.workdps(120):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        X, y = exact(X.astype(object)), exact(y.astype(object))
        w = exact(np.ones(len(y)) if weights is None else weights)
        mean, level = w @ X / w.sum(), w @ y / w.sum()
        variance = w @ (X - mean) ** 2 / w.sum()
        scales = np.where(variance > 1e-150, variance, 1) if standardize else 1
        Z = (X - mean * intercept) * w[:, None] ** 0.5
        K = (Z / scales) @ Z.T
        penalty = alpha or K.trace() * mpmath.mpf(10) ** -70  # the minimum norm is the limit of ridge
        inverse = np.array(mpmath.inverse(mpmath.matrix(K.tolist()) + penalty * mpmath.eye(len(y))).tolist())
        a = inverse @ ((y - level * intercept) * w**0.5)
        b = Z.T @ a / scales
        trace = (K * inverse).sum() + intercept
        return np.r_[(level - mean @ b) * intercept, b].astype(float), float(penalty**2 * a @ a), float(trace)


def problem(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, P))
    y = X[:, :5].sum(axis=1) + rng.standard_normal(N) + 7
    w = None
    if kind == "weighted":
        w = 10 ** rng.uniform(-4, 4, N)
    elif kind == "uncentred":
        X += 1e7 * rng.standard_normal(P)
    elif kind == "correlated":
        X = conditioned(rng, P, N, 1e4).T
    elif kind == "ill-conditioned":
        X = conditioned(rng, P, N, 1e8).T
    elif kind == "units":
        X *= 10 ** rng.uniform(-12, 0, P)
        X[:, 3] *= 1e8 / X[:, 3].std()
    elif kind == "far-units":
        X[:, 3] *= 1e30
    elif kind == "repeated":
        X[5] = X[2]
    elif kind == "constant":
        X[:, ::7] = 0.1
    elif kind == "integers":
        X = rng.integers(0, 1000, (N, P)) + np.r_[1_700_000_000_000_000_000, np.zeros(P - 1, dtype=int)]
    return X, y, w


KINDS = [
    "plain",
    "weighted",
    "uncentred",
    "correlated",
    "ill-conditioned",
    "units",
    "far-units",
    "repeated",
    "constant",
    "integers",
]


@pytest.mark.parametrize("kind", KINDS)
def test_ridge_keeps_eleven_digits(kind, as_large):
    X, y, w = problem(kind)
    alpha = 1e-14 if kind == "ill-conditioned" else 1e-6 if kind == "correlated" else 0.5
    fit = lsq.ridge(X, y, alpha, weights=w)
    wanted, rss, trace = exact_wide(X, y, alpha, w)
    assert (fit.method == "kernel") == (kind != "far-units")
    assert digits(parameters(fit), wanted) > 11
    assert digits(fit.rss, rss) > 9
    assert fit.df_resid == pytest.approx(N - trace, abs=1e-6)
    assert kind != "constant" or not fit.coef[::7].any()


@pytest.mark.parametrize("kind", sorted({*KINDS} - {"far-units", "units"}))
def test_least_squares_has_the_minimum_norm(kind, as_large):
    X, y, w = problem(kind)
    with pytest.warns(lsq.RankWarning, match=f"rank {N - 1 - (kind == 'repeated')} for {P} columns"):
        fit = lsq.ols(X, y, weights=w)
    assert (fit.method == "kernel") == (kind != "repeated")
    assert digits(parameters(fit), exact_wide(X, y, 0, w)[0]) > 11
    assert np.isnan(fit.stderr).all()
    assert fit.df_resid == (kind == "repeated")


@pytest.mark.parametrize(("intercept", "standardize"), [(True, False), (True, True), (False, True)])
def test_every_backend(backend, intercept, standardize):
    X, y, w = problem("weighted")
    X = X * np.geomspace(1e-3, 1e3, P) + 5
    fit = lsq.ridge(
        backend.put(X),
        backend.put(y),
        2,
        weights=backend.put(w),
        intercept=intercept,
        standardize=standardize,
    )
    assert (fit.method, fit.device) == ("kernel", backend.device)
    assert digits(parameters(fit), exact_wide(X, y, 2, w, intercept, standardize)[0]) > (
        11 if standardize else 15
    )


def test_rows_that_are_no_observations_and_columns_of_any_type(backend, as_large):
    X, y, _ = problem("plain")
    X = X.astype(np.float32)
    spoilt = X.copy()
    spoilt[3, 100] = np.nan
    w = np.ones(N)
    w[7] = 0
    fit = lsq.ridge(backend.put(spoilt), backend.put(y), weights=backend.put(w), missing="drop")
    kept = np.delete(np.arange(N), [3, 7])
    assert (fit.method, fit.n_rows, fit.n_dropped, fit.rank) == ("kernel", N - 2, 1, N - 3)
    assert digits(parameters(fit), exact_wide(X[kept], y[kept], 1)[0]) > 11
    with pytest.raises(ValueError, match="column 100"):
        lsq.ridge(backend.put(spoilt), backend.put(y))


def test_a_frame_of_mixed_types_and_a_formula(as_large):
    X, y, _ = problem("plain")
    X[:, 60:70] = X[:, 60:70].round()
    frame = pd.DataFrame(X).add_prefix("x").astype({f"x{j}": int for j in range(60, 70)})
    wanted = lsq.ridge(X, y).coef
    for fit in lsq.ridge(frame, y), lsq.ridge("y ~ .", pd.concat([frame, pd.Series(y, name="y")], axis=1)):
        assert fit.method == "kernel"
        assert_allclose(fit.coef, wanted, rtol=1e-11)


def test_an_intercept_far_smaller_than_its_terms(as_large):
    X, y, _ = problem("plain")
    X = (X * 1024).round() / 1024
    slopes = lsq.ridge(X, y).coef
    origin = 1e9 * np.cos(np.arange(P))
    X += (origin - slopes * (origin @ slopes) / (slopes @ slopes)).round()
    assert digits(lsq.ridge(X, y).intercept, exact_wide(X, y, 1)[0][0]) > 11


def test_an_alpha_for_each_target():
    X, y, _ = problem("plain")
    Y = np.column_stack([y, y[::-1], y**2])
    fit = lsq.ridge(X, Y, [3, 0.1, 3])
    for t, alpha in enumerate([3, 0.1, 3]):
        alone = lsq.ridge(X, Y[:, t], alpha)
        assert_allclose(fit.predict(X)[:, t], alone.predict(X), rtol=1e-14)
        assert fit.df_resid[t] == pytest.approx(alone.df_resid)


def test_an_exact_fit_prints_saves_and_refuses_intervals():
    X, y, _ = problem("plain")
    with pytest.warns(lsq.RankWarning, match="ridge"):
        fit = pickle.loads(pickle.dumps(lsq.ols(X, y)))
    assert_allclose(fit.predict(X), y, rtol=1e-13)
    assert (fit.r2, fit.condition_number) == (1, np.inf)
    assert "no more rows than parameters" in str(fit)
    with pytest.raises(ValueError, match="more rows than parameters"):
        fit.predict(X, interval="confidence")


def test_no_limit_on_the_columns():
    rng = np.random.default_rng(1)
    X, y = rng.standard_normal((8, 25_000)), rng.standard_normal(8)
    lsq.ridge(X[:, :200], y)  # for the imports
    tracemalloc.start()
    fit = lsq.ridge(X, y, 100.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 25_000 * 50  # some vectors of length p
    U, sigma, V = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(fit.coef, V.T @ (sigma / (sigma**2 + 100) * (U.T @ (y - y.mean()))), atol=1e-15)

    X[1] = X[0]
    with pytest.warns(lsq.RankWarning, match="rank 6 for 25,000"):
        fit = lsq.ols(X, y)
    assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean()), atol=1e-15)

    X[:, 0] *= 1e30
    with pytest.raises(ValueError, match="units differ"):
        lsq.ridge(X, y)
    assert lsq.ridge(X, y, standardize=True).method == "kernel"
    with pytest.raises(ValueError, match="25,000 columns"):
        lsq.ridge(X, y, method="tsqr")


def test_memory_does_not_grow_with_the_blocks():
    rng = np.random.default_rng(2)
    X, y = rng.standard_normal((100, 5_000)), rng.standard_normal(100)
    rows = WideRows.of(open_data(X, y, {}), offsets=False)
    rows = replace(rows, blocks=[row for block in rows.blocks for row in block.split(1)])
    tracemalloc.start()
    moments = rows.moments(Double.of(np.zeros(0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rows.blocks) == 100
    assert peak < 4 * moments.resolution.nbytes


@pytest.mark.parametrize("n", [1, 4])
def test_many_columns_that_are_all_constant(n):
    y = np.arange(1.0, n + 1)
    fit = lsq.ridge(np.full((n, 20_001), 3.0), y)
    assert not fit.coef.any()
    assert fit.intercept == pytest.approx(y.mean(), rel=1e-14)


def test_only_the_targets_that_need_it_are_refined(as_large, monkeypatch):
    X, y, _ = problem("plain")
    Y = np.c_[y, y - exact_wide(X, y, 0.5)[0][0] + 1e-9, -y]  # The second has an intercept near zero.
    widths = set()
    product = WideRows.exact_product

    def counted(rows, shift, slopes):
        widths.add(slopes.hi.shape[1])
        return product(rows, shift, slopes)

    monkeypatch.setattr(WideRows, "exact_product", counted)
    fit = lsq.ridge(X, Y, 0.5)
    assert widths == {1}
    for t in range(3):
        assert_allclose(np.r_[fit.intercept[t], fit.coef[:, t]], exact_wide(X, Y[:, t], 0.5)[0], rtol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("common", [30, 3000])
def test_one_step_mends_the_rounding_of_the_kernel(common, intercept, as_large, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, P)) + common * np.outer(rng.standard_normal(N), rng.standard_normal(P))
    y = X[:, :5].sum(axis=1) + 7
    wanted = exact_wide(X, y, 0, intercept=intercept)[0]
    monkeypatch.delattr("lsq_scale._methods.wide.fit._Problem.refined")
    with warnings.catch_warnings(action="ignore"):
        fit, unrefined = (lsq.ols(X, y, intercept=intercept, refine=each) for each in ("auto", False))
    assert (fit.method, unrefined.method) == ("kernel", "tsqr")
    assert_allclose(np.r_[fit.intercept, fit.coef], wanted, rtol=1e-11)


@pytest.mark.filterwarnings("ignore:There are many solutions within the bounds")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("n", "alpha", "standardize"), [(N, 0.0, False), (100, 0.0, False), (N, 2.0, False), (100, 2.0, True)]
)
def test_positive_coefficients_are_those_of_the_general_solver(n, alpha, standardize, intercept):
    rng = np.random.default_rng(n)
    X = (rng.standard_normal((n, P)) + 0.1) * rng.uniform(0.2, 5, P)
    y = rng.standard_normal(n) + 1
    options = {"weights": rng.uniform(0.5, 2, n), "intercept": intercept, "standardize": standardize}
    fit = lsq.ridge(X, y, alpha, bounds=(0, None), **options)
    general = lsq.ridge(X, y, alpha, bounds=(0, None), method="tsqr", **options)
    assert fit.method == ("gram" if n > N and not alpha else "kernel")
    assert_allclose(parameters(fit), parameters(general), rtol=1e-11, atol=1e-14)
    assert (fit.at_bound == general.at_bound).all() and np.isnan(fit.stderr).all()
    assert_allclose([fit.rss, fit.r2], [general.rss, general.r2], rtol=1e-10, atol=1e-24)
    assert fit.df_resid == pytest.approx(general.df_resid, abs=1e-9)


def test_a_positive_exact_fit_of_few_columns_is_left_to_the_general_solver():
    X = np.random.default_rng(0).standard_normal((100, P))
    slopes = np.where(np.arange(P) < 3, 2.0, 0.0)
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        fit = lsq.ols(X, X @ slopes, bounds=(0, None))
    assert fit.method == "tsqr"
    assert_allclose(fit.coef, slopes, atol=1e-13)


@pytest.mark.parametrize(("intercept", "standardize"), [(True, False), (True, True), (False, False)])
def test_sparse_rows_are_multiplied_as_they_are(as_large, monkeypatch, intercept, standardize):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (N, P)) * (rng.random((N, P)) < 0.08)
    y = rng.standard_normal(N) + 7
    options = {"weights": rng.uniform(1, 2, N), "intercept": intercept, "standardize": standardize}
    monkeypatch.setattr("lsq_scale._methods.wide.kernel._SPARSE_COST", 0)
    monkeypatch.delattr("lsq_scale._methods.wide.kernel._of_panels")
    fit = lsq.ridge(sparse.csr_array(X), y, 0.5, **options)
    exact, rss, _ = exact_wide(X, y, 0.5, **options)
    assert_allclose(parameters(fit), exact, rtol=1e-11)
    assert fit.method == "kernel" and fit.rss == pytest.approx(rss, rel=1e-11)


def test_positive_coefficients_come_from_two_reads_of_the_same_rows():
    da = optional("dask.array")
    X, y, _ = problem("plain")
    lazy = da.from_array(X, chunks=(5, -1))
    fit = lsq.ridge(lazy, y, bounds=(0, None))
    assert fit.method == "kernel"
    assert_allclose(fit.coef, lsq.ridge(X, y, bounds=(0, None)).coef, rtol=1e-12)
    calls = itertools.count()
    changing = lazy.map_blocks(lambda rows: rows * (1 + 1e-3 * next(calls)), dtype=float)
    with pytest.raises(ValueError, match="chang"):
        lsq.ridge(changing, y, bounds=(0, None))


def test_r2_is_about_the_mean_where_repeated_rows_span_a_constant():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 200))
    X[1] = X[0]
    y = 5 + rng.standard_normal(20)
    fit = lsq.ridge(X, y, 100.0, intercept=False)
    assert fit.method == "kernel"
    assert fit.r2 == pytest.approx(1 - fit.rss / (20 * y.var()), rel=1e-12)
