"""Gradient descent reaches the direct answer, or says that it has not."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._backends import NUMPY, Block, backend_of
from lsq_scale._backends.descent import Steps, SvrgEpoch
from tests.optional import optional

da = optional("dask.array")
callbacks = optional("dask.callbacks")

batches = pytest.mark.parametrize("batch_size", [None, 64])


def problem(n=600, p=6, rho=0.8, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) @ np.linalg.cholesky(rho ** np.abs(np.arange(p) - np.c_[:p])).T
    return X, X @ rng.uniform(1, 2, p) + 5 + noise * rng.standard_normal(n)


def agrees(backend, X, y, weights=None, alpha=0.0, intercept=True, rtol=1e-8, **own):
    shared = {"alpha": alpha, "intercept": intercept}
    fit = lsq.gradient_descent(backend.put(X), backend.put(y), weights=backend.put(weights), **shared, **own)
    direct = lsq.ridge(X, y, weights=weights, **shared)
    assert fit.converged
    assert fit.n_rows == direct.n_rows
    for name in ("coef", "intercept", "rss"):
        assert_allclose(getattr(fit, name), getattr(direct, name), rtol=rtol, err_msg=name)
    assert_allclose(1 - fit.r2, 1 - direct.r2, rtol=rtol)  # an R² of zero has no leading digits
    return fit


@pytest.mark.parametrize("batch_size", ["auto", None, 2, 1])
def test_six_houses(backend, batch_size):
    areas, prices = backend.put([50, 60, 70, 80, 90, 100]), backend.put([150, 180, 210, 240, 265, 290])
    fit = lsq.gradient_descent(areas, prices, batch_size=batch_size)
    assert_allclose([fit.coef[0], fit.intercept], [197 / 70, 80 / 7], rtol=1e-13)
    assert (fit.converged, fit.method, fit.device, fit.rank) == (True, "descent", backend.device, None)


def test_sorted_rows_with_mixed_scales(backend):
    X, y = problem(3000, 9)
    order = np.argsort(y)
    agrees(backend, (X * np.logspace(-3, 5, 9) + 1e4)[order], y[order])


@pytest.mark.parametrize(("p", "rho"), [(20, 0.9), (150, 0.99)])
def test_batches_of_256_on_correlated_columns(p, rho):
    X, y = problem(10_000, p, rho)
    order = np.argsort(y)
    fit = lsq.gradient_descent(X[order], y[order], batch_size=256, max_epochs=60)
    assert_allclose(fit.rss, lsq.ols(X, y).rss, rtol=1e-12)
    assert fit.passes < lsq.gradient_descent(X, y, batch_size=None).passes


@batches
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 40.0])
def test_weights_penalty_and_targets(backend, batch_size, intercept, alpha):
    X, y = problem(300, 4)
    w = np.random.default_rng(1).integers(0, 4, len(y))
    fit = agrees(
        backend, X * [1, 10, 0.1, 1] + 3, np.c_[y, 1e5 * y**2], w, alpha, intercept, batch_size=batch_size
    )
    assert fit.history.shape[1:] == (2,)
    assert_allclose(fit.history[-1] * w.sum(), fit.rss + alpha * (fit.coef**2).sum(axis=0), rtol=1e-12)


@batches
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "w_unit"),
    [(1e200, 1, 1), (1e-200, 1, 1e-150), (1e200, 1e200, 1), (1, 1e-100, 1e200)],
)
def test_extreme_units(backend, batch_size, x_unit, y_unit, w_unit):
    X, y = problem(200, 3)
    w = np.linspace(1, 2, len(y))
    scaled = [backend.put(array) for array in (X * x_unit, y * y_unit, w * w_unit)]
    fit, plain = (
        lsq.gradient_descent(*scaled[:2], weights=scaled[2], batch_size=batch_size),
        lsq.ols(X, y, weights=w),
    )
    assert_allclose(fit.coef * (x_unit / y_unit), plain.coef, rtol=1e-9)
    assert_allclose(fit.r2, plain.r2, rtol=1e-12)


@batches
@pytest.mark.parametrize("kind", ["seconds", "nanoseconds", "float32"])
def test_columns_far_from_zero(backend, batch_size, kind):
    X, y = problem(300, 2)
    X = {
        "seconds": X + 1.7e9,
        "nanoseconds": (X * 1e6).astype(np.int64) + 1_700_000_000_000_000_000,
        "float32": (X + 1e4).astype(np.float32),
    }[kind]
    agrees(backend, X, y, batch_size=batch_size)


@pytest.mark.parametrize("batch_size", [1, 32])
def test_heavy_tails_and_extreme_weights(batch_size):
    rng = np.random.default_rng(2)
    X, y = problem(800, 30)
    X *= rng.standard_cauchy((len(y), 1))
    w = np.exp(rng.normal(0, 5, len(y)))
    fit = lsq.gradient_descent(X, y, weights=w, batch_size=batch_size)
    assert_allclose(fit.coef, lsq.ols(X, y, weights=w).coef, rtol=1e-7)
    assert (np.diff(fit.history) <= 0).all()


def test_a_huge_penalty_leaves_the_mean(backend):
    X, y = problem()
    fit = agrees(backend, X, y - y.mean() + 100, alpha=1e30, rtol=1e-8, max_epochs=5)
    assert_allclose(fit.intercept, 100, rtol=1e-14)


def walk_on(X, rate, guarded, batch=8, penalty=0.0):
    """Return where the steps lead, and the exact solution of Hd = g."""
    dense = X.toarray() if sparse.issparse(X) else X
    n, p = dense.shape
    Z, g = (dense - dense.mean(axis=0)) / dense.std(axis=0), np.cos(np.arange(2.0 * p)).reshape(p, 2)
    penalties = penalty * np.linspace(0, 1, p)
    steps = Steps(batch, rate, guarded, (0,))
    plan = SvrgEpoch(dense.mean(axis=0), np.zeros(p), 1 / dense.std(axis=0), penalties, g, steps)
    d = backend_of(X).svrg_epoch(Block(X, np.empty((n, 0))), plan, n)
    return d, np.linalg.solve(Z.T @ Z / n + np.diag(penalties), g)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
class TestSteps:
    @pytest.mark.parametrize("guarded", [True, False])
    def test_they_solve_the_system_by_themselves(self, kind, guarded):
        X = sparse.random_array((8000, 40), density=0.1, rng=0).toarray()
        d, exact = walk_on(kind(X), 0.02, guarded, batch=4, penalty=0.5)
        assert np.linalg.norm(d - exact) < 0.15 * np.linalg.norm(exact)

    def test_the_guard_bounds_them_at_any_rate(self, kind):
        X = np.random.default_rng(0).standard_cauchy((400, 5))
        assert np.abs(walk_on(kind(X), 10.0, guarded=False)[0]).max() > 1e6
        assert np.abs(walk_on(kind(X), 10.0, guarded=True)[0]).max() < 50 * 10.0


def test_batches_never_visit_the_host(backend, monkeypatch):
    if backend.name not in ("strict", "cupy"):
        pytest.skip("the data is on the host, or lazy")
    X, y = map(backend.put, problem(256, 3))
    kind, trips = type(backend_of(X)), []
    for owner, name in (
        (kind, "to_host"),
        (kind, "from_host"),
        (type(X), "__float__"),
        (type(X), "__bool__"),
    ):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, method=method, **k: trips.append(1) or method(*a, **k))
    passes = lsq.gradient_descent(X, y, batch_size=1).passes
    assert 0 < len(trips) < 20 * passes < 256


def test_dask_has_no_task_for_a_batch():
    X, y = problem(2000, 3)
    lazy, tasks = (da.from_array(X, chunks=(1000, 3)), da.from_array(y, chunks=1000)), []
    with callbacks.Callback(pretask=lambda *_: tasks.append(1)):
        fit = lsq.gradient_descent(*lazy, batch_size=2)
    assert 0 < len(tasks) <= 12 * fit.passes


@pytest.mark.parametrize(("shape", "wanted"), [((20_000, 64), 256), ((200, 64), None), ((10**6, 2), None)])
def test_the_automatic_batch(shape, wanted):
    assert NUMPY.batch_size(Block(np.broadcast_to(0.0, shape), np.empty((shape[0], 0)))) == wanted


class TestRate:
    @pytest.mark.parametrize("batch_size", [None, 1, 16])
    @pytest.mark.parametrize("rate", [3.0, 1e6, 1e300])
    def test_divergence_is_an_error(self, backend, batch_size, rate):
        X, y = map(backend.put, problem(60, 3))
        with pytest.raises(ValueError, match="diverged") as caught:
            lsq.gradient_descent(X, y, learning_rate=rate, batch_size=batch_size)
        assert f"learning_rate={rate!r}" in str(caught.value)

    @pytest.mark.parametrize("max_epochs", [1, 500])
    def test_slow_divergence_too(self, max_epochs):
        with pytest.raises(ValueError, match=r"learning_rate=2\.001"):
            lsq.gradient_descent(*problem(p=1), learning_rate=2.001, max_epochs=max_epochs)

    def test_it_is_used_as_given(self):
        X, y = problem()
        with pytest.warns(lsq.ConvergenceWarning, match="max_epochs=3"):
            fit = lsq.gradient_descent(X, y, learning_rate=0.1, batch_size=None, max_epochs=3)
        Z, b, losses = (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(6), []
        for _ in range(3):
            b += 0.1 * Z.T @ (y - y.mean() - Z @ b) / len(y)
            losses.append(np.mean((y - y.mean() - Z @ b) ** 2))
        assert_allclose(fit.coef, b / X.std(axis=0), rtol=1e-12)
        assert_allclose(fit.history, losses, rtol=1e-12)
        assert fit.converged is False

    @pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
    @pytest.mark.parametrize("batch_size", [None, 8])
    def test_a_stable_one_reaches_the_answer(self, kind, batch_size):
        X, y = problem(rho=0.3)
        rate = 0.1 if batch_size else 0.5
        fit = lsq.gradient_descent(kind(X), y, learning_rate=rate, batch_size=batch_size, alpha=1e-3)
        assert_allclose(fit.coef, lsq.ridge(X, y, 1e-3).coef, rtol=1e-9)

    def test_slow_progress_is_not_convergence(self):
        with pytest.warns(lsq.ConvergenceWarning):
            assert not lsq.gradient_descent(*problem(), learning_rate=1e-14, max_epochs=20).converged


@batches
@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-8, 1e-10, 1e-11])
def test_converged_means_right(batch_size, noise, gap):
    """Two columns differ by so little that the gradient hardly shows it."""
    X, y = problem(400, 12, noise=noise)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    y = X @ np.arange(1.0, 13.0) if noise == 0 else y
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = lsq.gradient_descent(X, y, batch_size=batch_size)
    assert [w.category for w in caught] == [lsq.ConvergenceWarning] * (not fit.converged)
    assert fit.converged or gap < 1e-6
    if fit.converged:
        exact = lsq.ols(X, y).coef
        assert np.linalg.norm(fit.coef - exact) < 3e-6 * np.linalg.norm(exact)


def test_a_loose_tolerance_still_meets_a_weak_direction():
    X, _ = problem(400, 40, rho=0.0)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    assert_allclose(lsq.gradient_descent(X, X[:, 1], tol=1e-3).coef, np.eye(40)[1], atol=1e-3)


def test_nothing_to_explain():
    X, y = problem(20, 2)
    flat = lsq.gradient_descent(X, np.full(20, 0.1))
    assert (flat.coef.tolist(), flat.intercept, flat.rss, flat.converged) == ([0, 0], 0.1, 0, True)
    bare = lsq.gradient_descent(X[:, :0], y)
    assert_allclose([bare.intercept, *bare.history], [y.mean(), y.var()])


@batches
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
def test_sparse(batch_size, layout):
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 80), density=0.03, rng=0).toarray()
    X[:, 0], X[:, 1], X[::7] = 1e9 + rng.standard_normal(3000), 0, 0
    y, w = X[:, 1:] @ rng.uniform(1, 2, 79) + rng.standard_normal(3000), rng.uniform(1, 2, 3000)
    w[::7] = 1e-30
    given = layout(X)
    fit = lsq.gradient_descent(given, y, weights=w, alpha=2.0, batch_size=batch_size)
    assert_allclose(fit.coef, lsq.ridge(X, y, 2.0, weights=w).coef, atol=1e-8)
    assert_array_equal(given.toarray(), X)


@pytest.mark.parametrize("batch_size", ["auto", 2000])
def test_a_very_wide_sparse_problem_takes_little_memory(batch_size):
    n = 50_000
    X = sparse.random_array((n, n), density=5 / n, format="csr", rng=0)
    y = np.random.default_rng(0).standard_normal(n)
    tracemalloc.start()
    try:
        fit = lsq.gradient_descent(X, y, alpha=20.0, batch_size=batch_size)
        residuals, text = y - fit.predict(X), str(fit)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    assert len(text) < 10_000
    assert_allclose(X.T @ residuals, 20.0 * fit.coef, atol=1e-8)


def test_more_columns_than_direct_methods_take():
    X = np.random.default_rng(0).standard_normal((12, 25_000))
    y, Z = X[:, 0], X - X.mean(axis=0)
    dual = Z.T @ np.linalg.solve(Z @ Z.T + 100 * np.eye(12), y - y.mean())
    assert_allclose(lsq.gradient_descent(X, y, alpha=100.0).coef, dual, atol=1e-11)


@pytest.mark.parametrize("shape", [(70_000, 32), (4200, 1100)])
def test_the_seed_alone_decides_the_bits(shape):
    X, y = problem(*shape, rho=0.5)

    def coef(seed, threads):
        with pytest.warns(lsq.ConvergenceWarning):
            return lsq.gradient_descent(X, y, batch_size=512, max_epochs=1, seed=seed, threads=threads).coef

    assert_array_equal(coef(1, 1), coef(1, 3))
    assert (coef(1, 1) != coef(2, 1)).any()


def test_missing_rows(backend):
    X, y = problem(200, 3)
    X[5, 1] = y[-1] = np.nan
    with pytest.raises(ValueError, match="missing value"):
        lsq.gradient_descent(backend.put(X), backend.put(y))
    fit = lsq.gradient_descent(backend.put(X), backend.put(y), missing="drop", batch_size=16)
    assert (fit.n_rows, fit.n_dropped) == (198, 2)
    assert_allclose(fit.coef, lsq.ols(X, y, missing="drop").coef, rtol=1e-9)


def test_a_formula_and_a_file(tmp_path):
    X, y = problem(200, 2)
    table = pd.DataFrame({"y": y, "a": X[:, 0], "c": np.where(X[:, 1] > 0, "up", "down")})
    table.to_parquet(tmp_path / "rows.parquet")
    fit, direct = (
        lsq.gradient_descent("y ~ a + C(c)", tmp_path / "rows.parquet"),
        lsq.ols("y ~ a + C(c)", table),
    )
    assert fit.names == direct.names
    assert_allclose(fit.predict(table), direct.predict(table), atol=1e-9)


def test_the_history_is_read_only_and_is_saved(tmp_path):
    fit = lsq.gradient_descent(*problem())
    assert not fit.history.flags.writeable
    assert_allclose(fit.history[-1], fit.mse)
    assert np.isnan(fit.stderr).all()
    fit.save(tmp_path / "fit.lsq")
    for copy in (lsq.load(tmp_path / "fit.lsq"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(copy.history, fit.history)


def test_an_iterator_is_refused():
    with pytest.raises(ValueError, match="iterator can be read only once"):
        lsq.gradient_descent(iter([problem()]))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("batch_size", value) for value in (0, 2.5, "all")],
        *[("learning_rate", value) for value in (0, -1, np.nan, "fast")],
        *[("alpha", -1), ("max_epochs", 0), ("tol", -1), ("seed", -1)],
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        lsq.gradient_descent(*problem(), **{name: value})
