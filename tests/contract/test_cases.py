"""Ordinary inputs on which other least-squares tools go wrong, on every backend."""

import numpy as np
import pytest

import lsq_scale as lsq
from tests.exact import digits, exact_fit, noisy, parameters, repeated


@pytest.fixture(params=["gram", "tsqr"])
def method(request):
    return request.param


@pytest.mark.parametrize("rows", [1, 60_000])
@pytest.mark.parametrize(("scales", "slopes"), [((1e7, 1), (1, 1)), ((1e-8, 1e8), (2e8, 3e-8))])
def test_units(backend, scales, slopes, rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2)) * scales
    y = X @ slopes + rng.standard_normal(200)
    fit = lsq.ols(*map(backend.put, repeated(rows, X, y)))
    assert fit.rank == 2
    assert digits(fit.coef, exact_fit(X, y).coef) >= 11


@pytest.mark.parametrize("spread", [3600, 1])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("nanoseconds", [False, True])
def test_origin(backend, method, spread, ordered, nanoseconds):
    rng = np.random.default_rng(0)
    since = rng.uniform(0, spread, 300)
    since = np.sort(since) if ordered else since
    origin = 1_700_000_000_123_456_789 if nanoseconds else 1.7e9
    time = origin + ((since * 1e9).astype(np.int64) if nanoseconds else since)
    y = 2 * since / spread + 0.1 * rng.standard_normal(300)
    expected = exact_fit(time - origin, y)
    for refine in (False, True):
        fit = lsq.ols(backend.put(time, 25), backend.put(y, 25), method=method, refine=refine)
        assert digits(fit.coef, expected.coef) >= 13
        assert digits(fit.stderr, expected.stderr) >= 12
    predicted = backend.get(fit.predict(backend.put(time)))
    np.testing.assert_allclose(predicted, expected.intercept + expected.coef * (time - origin), atol=1e-13)


def test_integers_a_few_apart_far_from_zero(backend):
    steps = np.arange(100)
    fit = lsq.ols(backend.put(2**62 + steps), backend.put(2**61 + 3 * steps + steps % 2))
    assert digits(fit.coef, exact_fit(steps, 3 * steps + steps % 2).coef) >= 15


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(
    ("x", "target", "weight"), [(660, 0, 0), (-660, 0, 0), (660, 660, 0), (-660, -660, -400), (0, 0, 900)]
)
def test_range(backend, method, refine, x, target, weight):
    X, y = noisy(0)
    w = np.linspace(1, 2, len(y))
    plain, unit = lsq.ols(X, y, weights=w), np.ldexp(1.0, [x, 0, 0])
    X, y, w = map(backend.put, (X * unit, np.ldexp(y, target), np.ldexp(w, weight)))
    fit = lsq.ols(X, y, weights=w, method=method, refine=refine)
    assert digits(fit.coef, np.ldexp(plain.coef, target) / unit) >= 13
    assert digits(fit.stderr, np.ldexp(plain.stderr, target) / unit) >= 12
    assert digits(fit.r2, plain.r2) >= 13


def test_a_tiny_column_whose_sum_is_zero(backend):
    X, y = noisy(0)
    X[:, 0] = 0
    X[[5, 6], 0] = 1e-200, -1e-200
    assert digits(lsq.ols(backend.put(X), backend.put(y), refine=False).coef, exact_fit(X, y).coef) >= 11


def test_float32(backend):
    rng = np.random.default_rng(0)
    X = (1000 + rng.standard_normal((2_000_000, 3))).astype(np.float32)
    y = (X @ [2.0, 3.0, -1.0] + rng.standard_normal(len(X))).astype(np.float32)
    fit = lsq.ols(backend.put(X), backend.put(y))
    Z = np.c_[X - 1000.0, y - 4000.0].astype(np.float64)  # both subtractions are exact
    Z -= Z.mean(axis=0)
    assert digits(fit.coef, np.linalg.solve(Z[:, :3].T @ Z[:, :3], Z[:, :3].T @ Z[:, 3])) >= 11
    assert fit.passes == 1


@pytest.mark.parametrize(("start", "spread", "dtype"), [(1.7e9, 600, np.float32), (2000, 20, np.float16)])
def test_narrow_types(backend, start, spread, dtype):
    rng = np.random.default_rng(0)
    X = np.c_[start + rng.uniform(0, spread, 300), rng.standard_normal(300)].astype(dtype)
    y = (X[:, 0].astype(float) - start) / spread + X[:, 1] + 0.1 * rng.standard_normal(300)
    given = backend.put(X), backend.put(y)
    with pytest.warns(lsq.AccuracyWarning, match="'x0' apart"):
        fit = lsq.ols(*given)
    assert fit.rank == 2
    assert digits(parameters(fit), exact_fit(X, y).parameters) >= 14


@pytest.mark.parametrize("kind", ["int8", "uint8", "bool", "powers"])
def test_integers(backend, method, kind):
    rng = np.random.default_rng(0)
    if kind == "powers":
        X = rng.integers(1, 1200, (200, 1), dtype=np.int32) ** np.array([1, 2, 3], dtype=np.int32)
    else:
        X = (
            rng.integers(0, 2, (200, 3)).astype(bool)
            if kind == "bool"
            else rng.integers(1, 3, (200, 3), dtype=kind)
        )
    y, w = rng.integers(-128, 127, 200, dtype=np.int8), rng.integers(1, 200, 200, dtype=np.uint8)
    fit = lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w), method=method, refine=False)
    assert digits(parameters(fit), exact_fit(X.astype(float), y, w).parameters) >= 11


def _deficient(kind, rng, n=60):
    """Return X, the columns that are not identified, and whether the intercept is."""
    X = rng.standard_normal((n, 2)) + 3
    if kind == "duplicate":
        return np.c_[X, X[:, 0]], [0, 2], True
    if kind == "dummies":
        return np.c_[X, np.eye(3)[rng.permutation(n) % 3]], [2, 3, 4], False
    return np.c_[X, np.full(n, 0.1)], [2], True


@pytest.mark.parametrize("kind", ["duplicate", "dummies", "constant"])
def test_rank(backend, kind):
    for seed in range(50):
        rng = np.random.default_rng(seed)
        X, unknown, intercept_known = _deficient(kind, rng)
        y, rows = X.sum(axis=1) + rng.standard_normal(len(X)), int(rng.integers(15, 60))
        with pytest.warns(lsq.RankWarning, match=", ".join(f"'x{j}'" for j in unknown)):
            fit = lsq.ols(backend.put(X, rows), backend.put(y, rows), threads=1 + seed % 3)
        expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ (y - y.mean())
        np.testing.assert_allclose(fit.coef, expected, atol=1e-13)
        assert (fit.rank, fit.df_resid) == (X.shape[1] - 1, len(X) - X.shape[1])
        assert np.flatnonzero(np.isnan(fit.stderr)).tolist() == unknown
        assert np.isfinite(fit.intercept_stderr) == intercept_known


@pytest.mark.parametrize("rows", [1, 60_000])
def test_minimum_norm_beside_mixed_units(backend, rows):
    X, y = noisy(0, n=100)
    X *= [2.0**-30, 2.0**30, 1]
    full = exact_fit(X, y)
    a, b, c = full.coef
    X = np.c_[X, X[:, 0], 2.0**20 * X[:, 1]]
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(*map(backend.put, repeated(rows, X, y)))
    share = b / (1 + 2.0**40)
    assert digits(fit.coef, [a / 2, share, c, a / 2, 2.0**20 * share]) >= 11
    assert np.isfinite(fit.stderr).tolist() == [False, False, True, False, False]


def test_a_sum_of_columns_far_from_zero(backend):
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + rng.uniform(0, 1e5, 200), rng.uniform(0, 100, 200)
    y = length + rng.standard_normal(200)
    with pytest.warns(lsq.RankWarning, match="'x0', 'x1', 'x2'"):
        fit = lsq.ols(backend.put(np.c_[start, length, start + length]), backend.put(y))
    a, b = exact_fit(np.c_[start, length], y).coef
    np.testing.assert_allclose(fit.coef, [(2 * a - b) / 3, (2 * b - a) / 3, (a + b) / 3], rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
def test_wide(backend, intercept):
    X, y = noisy(0, n=2, p=4)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.ols(backend.put(X), backend.put(y), intercept=intercept)
    expected = np.linalg.pinv(X - intercept * X.mean(axis=0), rcond=1e-10) @ (y - intercept * y.mean())
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-12)
    assert np.isnan(fit.stderr).all()


def test_empty(backend):
    X, y = noisy(0, n=6)
    with pytest.raises(ValueError, match="no rows"):
        lsq.ols(backend.put(X[:0]), backend.put(y[:0]))
    with pytest.raises(ValueError, match="No rows are left after dropping the 6"):
        lsq.ols(backend.put(X), backend.put(y * np.nan), missing="drop")
    with pytest.raises(ValueError, match="all weights are zero"):
        lsq.ols(backend.put(X), backend.put(y), weights=backend.put(np.zeros(6)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("where", "name"), [(0, "Column 'x1' of X"), (1, "y h"), (2, "weights")])
def test_not_finite_in_the_last_block(backend, method, bad, where, name):
    arrays = [*noisy(0, n=3000), np.ones(3000)]
    arrays[where][(-1, 1)[: arrays[where].ndim]] = bad
    X, y, w = map(backend.put, arrays)
    with pytest.raises(ValueError, match=name):
        lsq.ols(X, y, weights=w, method=method)
    if np.isinf(bad):
        with pytest.raises(ValueError, match=name):
            lsq.ols(X, y, weights=w, method=method, missing="drop")


def test_missing_rows_are_dropped_and_counted(backend, method):
    X, y = noisy(0, n=90)
    w = np.linspace(1, 2, 90)
    X[:31, 1], y[40], w[89], w[0] = np.nan, np.nan, np.nan, 0.0
    kept = np.r_[31:40, 41:89]
    fit = lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w), missing="drop", method=method)
    assert (fit.n_rows, fit.n_dropped) == (57, 32)
    assert digits(parameters(fit), exact_fit(X[kept], y[kept], w[kept]).parameters) >= 15


def test_complex_numbers_are_refused(backend):
    X, y = noisy(0)
    with pytest.raises(TypeError, match="X holds complex"):
        lsq.ols(backend.put(X + 0j), backend.put(y))
    with pytest.raises(TypeError, match="y holds complex"):
        lsq.ols(backend.put(X), backend.put(y + 0j))


@pytest.mark.parametrize("refine", [False, True])
def test_zero_weights_count_nowhere(backend, method, refine):
    X, y = noisy(0)
    w = np.arange(400) % 2 * np.linspace(1, 2, 400)
    half = lsq.ols(X[1::2], y[1::2], weights=w[1::2])
    X[::2] *= 1e300 / 8
    fit = lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w), method=method, refine=refine)
    assert (fit.n_rows, fit.df_resid, fit.n_dropped) == (200, 196, 0)
    for name in ("coef", "stderr", "pvalues", "adj_r2", "aic"):
        np.testing.assert_allclose(getattr(fit, name), getattr(half, name), rtol=1e-10)


def test_a_negative_weight(backend):
    X, y = noisy(0)
    w = np.r_[np.nan, np.ones(398), -2.0]
    with pytest.raises(ValueError, match="negative value -2"):
        lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w), missing="drop")


def test_whole_weights_are_repeated_rows(backend):
    X, y = noisy(0)
    w = np.arange(400) % 4
    fit = lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w))
    assert digits(parameters(fit), parameters(lsq.ols(X.repeat(w, axis=0), y.repeat(w)))) >= 15


@pytest.mark.parametrize("layout", ["F", "strided", "reversed", "read-only"])
def test_inputs_are_kept(backend, method, layout):
    X, y = noisy(0)
    w = np.linspace(1, 2, 400)
    expected = lsq.ols(X, y, weights=w)
    if layout == "read-only":
        for array in (X, y, w):
            array.flags.writeable = False
    given = {
        "F": lambda: backend.put(np.asfortranarray(X)),
        "strided": lambda: backend.put(X.repeat(2, axis=0).repeat(2, axis=1))[::2, ::2],
        "reversed": lambda: backend.put(X[::-1].copy())[::-1, :],
        "read-only": lambda: backend.put(X),
    }[layout]()
    targets, weights = backend.put(y), backend.put(w)
    first, second = (lsq.ols(given, targets, weights=weights, method=method) for _ in range(2))
    assert first.coef.tobytes() == second.coef.tobytes()
    assert digits(first.coef, expected.coef) >= 15
    for array, original in zip((given, targets, weights), (*noisy(0), np.linspace(1, 2, 400)), strict=True):
        np.testing.assert_array_equal(backend.get(array), original)


def test_more_than_two_billion_elements():
    # Each row is a window on one series, so the matrix has 2³¹ elements and needs no memory.
    n, p = 2**27 + 5, 16
    series = np.random.default_rng(0).integers(0, 2, n + p + 1, dtype=np.int8)
    X = np.lib.stride_tricks.sliding_window_view(series, p)[:n]
    noise = series[p : n + p]
    fit = lsq.ols(X, 2 * X[:, 0] - 3 * X[:, 15] + 7 + noise)
    assert fit.n_rows == n
    np.testing.assert_allclose(parameters(fit), np.r_[7.5, 2, np.zeros(14), -3], atol=1e-3)


@pytest.mark.parametrize("alpha", [1e30, 1e300])
def test_a_huge_penalty_spares_the_intercept(backend, alpha):
    X, y = noisy(0)
    y += 100 - y.mean()
    fit = lsq.ridge(backend.put(X), backend.put(y), alpha)
    assert digits(fit.intercept, 100) >= 14
    assert digits(fit.coef, exact_fit(X, y, alpha=alpha).coef) >= 14
