"""`ols_rolling` against a loop over `ols`, and against exact answers."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsq_scale as lsq
from tests.exact import conditioned, digits, exact_fit
from tests.optional import optional

FIGURES = ("coef", "stderr", "intercept", "intercept_stderr", "r2")


@pytest.fixture
def short_pieces(monkeypatch):
    """Make a few rows cross the borders of chunks, and of the pieces within them."""
    monkeypatch.setattr("lsq_scale._methods.rolling.fit._CHUNK_VALUES", 0)
    monkeypatch.setattr("lsq_scale._methods.rolling.chunk._PIECE_VALUES", 1200)


@pytest.fixture
def one_float_first(monkeypatch):
    """Treat a few rows as a long series."""
    monkeypatch.setattr("lsq_scale._methods.rolling.chunk._SHORT_VALUES", 0)


def problem(n=150, p=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, X @ np.arange(1, p + 1) + 5 + rng.standard_normal(n)


def members(n, window, g=None, t=None):
    """Return the rows of each window."""
    g = np.zeros(n) if g is None else g
    for i in range(n):
        rows = np.flatnonzero(g[: i + 1] == g[i])
        if isinstance(window, str):
            yield rows[t[rows] > t[i] - pd.Timedelta(window).to_timedelta64()]
        else:
            yield rows[-(window or n) :]


def assert_equals_loop(fits, X, y, windows, least, weights=None, every=11, **options):
    fits = fits.compute()
    w = np.ones(len(y)) if weights is None else weights
    observed = np.isfinite(np.column_stack([X, y])).all(axis=1) & (w > 0)
    windows = [rows[observed[rows]] for rows in windows]
    counts = np.array(list(map(len, windows)))
    assert_array_equal(fits.n_rows, counts)
    assert_array_equal(fits.keys, np.arange(len(y)))
    assert_array_equal(np.isnan(fits.r2).reshape(len(y), -1)[:, 0], counts < least)
    for i in np.flatnonzero(counts >= max(least, X.shape[1] + 2))[::-every]:
        rows = windows[i]
        alone = lsq.ols(X[rows], y[rows], weights=w[rows], **options)
        for name in FIGURES:
            assert_allclose(getattr(fits, name)[i], getattr(alone, name), rtol=1e-10, err_msg=f"{name} {i}")


@pytest.mark.parametrize("window", [40, None, "20D"])
def test_windows_within_groups_on_every_backend(backend, short_pieces, window):
    X, y = problem()
    rng = np.random.default_rng(1)
    g = rng.choice(3, len(y), p=[0.7, 0.2, 0.1])
    t = np.datetime64("2024-01-01") + np.cumsum(rng.choice([0, 1, 30], len(y), p=[0.5, 0.48, 0.02]))
    X += 1e9 * g[:, None]
    X[[20, 64], 0] = np.nan
    w = rng.uniform(0.5, 2, len(y)) * (np.arange(len(y)) != 33)
    arrays = {"by": backend.put(g), "weights": backend.put(w), "time": t}
    fits = lsq.ols_rolling(
        backend.put(X), backend.put(y), window=window, min_rows=5, missing="drop", **arrays
    )
    assert hasattr(fits.coef, "dask") == backend.lazy
    assert (fits.compute().n_dropped, fits.compute().passes) == (2, 1)
    assert_equals_loop(fits, X, y, members(len(y), window, g, t), 5, weights=w)


@pytest.mark.parametrize("window", [4, 9, 100, 500, None])
def test_every_length_of_window(short_pieces, kernels, window):
    X, y = problem(n=260)
    Y = np.column_stack([y, np.cos(y)])
    fits = lsq.ols_rolling(X, Y, window=window, intercept=False)
    assert_equals_loop(fits, X, Y, members(len(y), window), window or 2, every=13, intercept=False)


def test_drift(backend):
    x = np.array([1e15, 1, 2, 4, 7, 3, 5, 6, 9])
    y = np.array([1e15, 2, 3, 7, 8, 1, 6, 5, 12])
    fits = lsq.ols_rolling(backend.put(x), backend.put(y), window=3).compute()
    assert fits.coef[-1, 0] == 22 / 13
    x[0] = -x[0]  # The first window was an exact fit, to 30 digits. This one has residuals.
    fits = lsq.ols_rolling(backend.put(x), backend.put(y), window=3).compute()
    for i in range(2, 9):
        exact = exact_fit(x[i - 2 : i + 1], y[i - 2 : i + 1])
        found = [fits.intercept[i], *fits.coef[i], *fits.stderr[i]]
        assert digits(found, [*exact.parameters, *exact.stderr]) > 11


@pytest.mark.parametrize("spike", [1e9, 1e300])
@pytest.mark.parametrize("is_long", [False, True])
def test_a_spike_leaves_no_trace(request, kernels, spike, is_long):
    if is_long:
        request.getfixturevalue("one_float_first")
    X, y = problem(n=900)
    clean = lsq.ols_rolling(X, y, window=250)
    X[300, 0] = spike
    if spike < 1e60:
        fits = lsq.ols_rolling(X, y, window=250)
        assert_allclose(fits.coef[400], lsq.ols(X[151:401], y[151:401]).coef, rtol=1e-11)
    else:
        with pytest.warns(lsq.AccuracyWarning, match="250 windows"):
            fits = lsq.ols_rolling(X, y, window=250)
        assert np.isnan(fits.coef[300:550]).all()
    for name in FIGURES:
        for span in slice(300), slice(550, None):
            assert_array_equal(getattr(fits, name)[span], getattr(clean, name)[span])


@pytest.mark.parametrize("window", [30, None])
def test_ill_conditioned_windows_have_their_digits(short_pieces, window):
    X = conditioned(np.random.default_rng(2), 100, 3, 1e12)
    y = problem(n=100)[1]
    fits = lsq.ols_rolling(X, y, window=window, min_rows=30)
    for i in (29, 70, 99):
        rows = slice(i - 29 if window else 0, i + 1)
        exact = exact_fit(X[rows], y[rows])
        assert (
            digits([fits.intercept[i], *fits.coef[i], *fits.stderr[i]], [*exact.parameters, *exact.stderr])
            > 11
        )


@pytest.mark.parametrize(
    ("backend", "window"), [("numpy", 25), ("compiled", 25), ("compiled", None)], indirect=["backend"]
)
@pytest.mark.parametrize("hardness", ["origin", "collinear", "tight", "outlier"])
def test_each_window_of_a_long_series_takes_the_floats_that_it_needs(
    backend, one_float_first, window, hardness
):
    X, y = problem(n=160)
    fading = np.geomspace(1e-12, 1e3, len(y)).clip(1e-9, 1)
    if hardness == "origin":
        X += [1e9, -1e6]
    elif hardness == "collinear":
        X[:, 1] = X[:, 0] + fading * X[:, 1]
    elif hardness == "tight":
        y = X @ [1, 2] + 5 + fading * np.cos(np.arange(len(y)))
    else:
        X[50] = y[75] = 1e7
    w = np.full(len(y), 0.1)
    fits = lsq.ols_rolling(backend.put(X), y, window=window, weights=w, min_rows=25)
    for i in range(24, len(y), 9):
        rows = slice(i - 24 if window else 0, i + 1)
        exact = exact_fit(X[rows], y[rows], w[rows])
        found = [fits.intercept[i], *fits.coef[i], *fits.stderr[i]]
        assert digits(found, [*exact.parameters, *exact.stderr]) > 11


@pytest.mark.parametrize("intercept", [True, False])
def test_a_long_series_has_the_same_ranks_and_constants(request, kernels, intercept):
    X, y = problem(n=120, p=3)
    X[:40, 2] = 0.1 * X[:40, 1]
    X[40:80, 2] = 0.7 - X[40:80, 1]
    short = lsq.ols_rolling(X, y, window=20, min_rows=1, intercept=intercept).table()
    request.getfixturevalue("one_float_first")
    long = lsq.ols_rolling(X, y, window=20, min_rows=1, intercept=intercept).table()
    assert short.iloc[39].isna().any()
    assert_allclose(long, short, rtol=1e-11)


def test_only_well_conditioned_groups_are_carried_in_two_floats(short_pieces, kernels):
    X, y = problem(n=300, p=3)
    g = np.arange(len(y)) % 2
    X[g == 1] = conditioned(np.random.default_rng(2), 150, 3, 1e12)
    X[-2] *= 1e9  # Its group is ill-conditioned from here on.
    fits = lsq.ols_rolling(X, y, window=None, by=g, min_rows=100)
    for i in (298, 299):
        exact = exact_fit(X[i % 2 :: 2], y[i % 2 :: 2])
        found = [fits.intercept[i], *fits.coef[i], *fits.stderr[i]]
        assert digits(found, [*exact.parameters, *exact.stderr]) > 11


def test_units_and_long_integers_do_not_matter(short_pieces):
    X, y = problem(n=100)
    X[:70, 1] = 0  # so that its unit shows only in a later chunk
    X = np.round(1000 * X)
    plain = lsq.ols_rolling(X, y, window=None)
    units = np.array([2.0**700, 2.0**-300])
    scaled = lsq.ols_rolling(X * units, y * 2.0**400, window=None, weights=np.full(100, 2.0**-600))
    shifted = lsq.ols_rolling(X.astype(np.int64) + 1_700_000_000_000_000_001, y, window=None)
    assert np.isnan(plain.coef[69]).tolist() == [False, True]
    for name in ("coef", "stderr"):
        assert_allclose(getattr(scaled, name), getattr(plain, name) * 2.0**400 / units, rtol=1e-13)
        assert_allclose(getattr(shifted, name), getattr(plain, name), rtol=1e-13)


@pytest.mark.parametrize(
    ("backend", "window"), [("numpy", 50), ("compiled", 50), ("compiled", None)], indirect=["backend"]
)
def test_forgetting_is_that_of_the_recursive_fit(backend, short_pieces, window):
    X, y = problem()
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    w = 1.0 + np.arange(len(y)) % 3
    g = np.arange(len(y)) % 5 == 0
    fits = lsq.ols_rolling(
        backend.put(X), y, window=window, forgetting=0.95, weights=w, by=g, min_rows=5
    ).compute()
    assert fits.cov_type == "forgetting"
    for i, rows in list(enumerate(members(len(y), window, g)))[31::13]:
        alone = lsq.RecursiveLeastSquares(0.95).update(X[rows], y[rows], weights=w[rows]).result()
        for name in FIGURES:
            assert_allclose(getattr(fits, name)[i], getattr(alone, name), rtol=1e-10, err_msg=name)


def test_a_missing_row_keeps_its_place_and_ages_the_others():
    x = np.array([1.0, 2, 4, np.nan, 3, 5, 6, 9])
    y = np.array([2.0, 3, 7, 8, 1, 6, 5, 12])
    with pytest.raises(ValueError, match="missing value"):
        lsq.ols_rolling(x, y, window=3)
    full = lsq.ols_rolling(x, y, window=3, missing="drop")
    assert full.n_rows.tolist() == [1, 2, 3, 2, 2, 2, 3, 3]
    assert np.flatnonzero(np.isfinite(full.coef)).tolist() == [2, 6, 7]
    assert lsq.ols_rolling(x, y, window=3, missing="drop", min_rows=2).coef[3:6, 0].tolist() == [2, 6, 2.5]
    fading = lsq.ols_rolling(x, y, window=None, missing="drop", forgetting=0.5)
    assert_allclose(
        fading.coef[-1], lsq.ols(x, y, weights=2.0 ** np.arange(8), missing="drop").coef, rtol=1e-13
    )


@pytest.fixture(scope="module")
def prices():
    X, y = problem(n=120)
    frame = pd.DataFrame({"y": y, "x": X[:, 0], "firm": np.array(["b", "a"])[np.arange(120) % 2]})
    frame["day"] = pd.to_datetime("2024-01-01") + pd.to_timedelta(np.arange(120) // 3, "D")
    frame["w"] = 1 + X[:, 1] ** 2
    frame.loc[50, "x"] = np.nan
    frame.loc[61, "firm"] = None
    frame.loc[72, "day"] = pd.NaT
    return frame


@pytest.mark.parametrize(("kind", "window"), [("dask", "14D"), ("csv", "14D"), ("parquet", 25)])
def test_windows_cross_the_borders_of_files(prices, short_pieces, tmp_path, kind, window):
    if kind == "dask":
        source = optional("dask.dataframe").from_pandas(prices, npartitions=4)
    else:
        source = tmp_path
        for i in range(6):
            getattr(prices[20 * i : 20 * i + 20], f"to_{kind}")(tmp_path / f"{i}.{kind}", index=False)
    fits = lsq.ols_rolling("y ~ x", source, window=window, by="firm", time="day", weights="w", min_rows=4)
    g = np.where(prices.day.isna(), np.nan, prices.firm.map({"a": 0, "b": 1}))
    windows = members(len(prices), window, g, prices.day.to_numpy())
    assert_equals_loop(fits, prices[["x"]].to_numpy(), prices.y.to_numpy(), windows, 4, prices.w.to_numpy())
    assert fits.compute().n_dropped == 3
    table = fits.table()
    pd.testing.assert_frame_equal(table.compute() if kind == "dask" else table, fits.compute().table())


def test_times_of_every_kind(prices):
    rows = prices.dropna()
    expected = lsq.ols_rolling("y ~ x + day", rows, window="10D", time="day").coef
    assert np.isfinite(expected[-1]).all()
    times = (
        rows.day.dt.date,
        rows.day.dt.tz_localize("Asia/Tokyo"),
        rows.day - rows.day.min(),
        rows.day.astype(str),
    )
    windows = ("240h", datetime.timedelta(10), np.timedelta64(10, "D"), "9 days 1 hour")
    for time, window in zip(times, windows, strict=True):
        assert_array_equal(lsq.ols_rolling("y ~ x + day", rows, window=window, time=time).coef, expected)
        table = rows.assign(t=time)
        assert_array_equal(lsq.ols_rolling("y ~ x + day", table, window=window, time="t").coef, expected)


def test_times_out_of_order_are_refused(backend):
    X, y = problem()
    t = np.arange(len(y))
    t[100] = 97  # the first row of a chunk of Dask's
    with pytest.raises(ValueError, match=r"row 100 \(counted from 0\) has 97, and the one before it has 99"):
        lsq.ols_rolling(backend.put(X), backend.put(y), window=None, time=backend.put(t)).compute()
    assert len(lsq.ols_rolling(X[96:102], y[96:102], window=3, time=t[96:102], by=t[:6] % 3)) == 6


def test_dask_reads_nothing_until_asked_and_then_each_chunk_once(tmp_path):
    da = optional("dask.array")
    X, y = problem()
    reads = []

    def counted(chunk):
        reads.append(len(chunk))
        return chunk

    lazy = da.from_array(X, chunks=((50, 0, 3, 97), 2)).map_blocks(counted, meta=X[:0])
    fits = lsq.ols_rolling(lazy, y, window=20)
    assert "lazy" in repr(fits)
    assert (fits.coef.shape, len(fits), reads) == ((150, 2), 150, [])
    fits.save(tmp_path / "fits.lsq")
    assert sorted(filter(None, reads)) == [3, 50, 97]
    assert_allclose(
        lsq.load(tmp_path / "fits.lsq").stderr, lsq.ols_rolling(X, y, window=20).stderr, rtol=1e-13
    )


def test_on_a_cluster(client, prices):
    frame = optional("dask.dataframe").from_pandas(prices, npartitions=3)
    fits = lsq.ols_rolling("y ~ x", frame, window=None, by="firm")
    assert_allclose(
        fits.coef.compute(), lsq.ols_rolling("y ~ x", prices, window=None, by="firm").coef, rtol=1e-12
    )
    groups = [lsq.ols_by("y ~ x", each, by="firm", cov="HC1").stderr for each in (frame, prices)]
    assert_allclose(*groups, rtol=1e-12)


def test_an_iterator_of_blocks():
    X, y = problem()
    fits = lsq.ols_rolling(((X[i : i + 7], y[i : i + 7]) for i in range(0, 150, 7)), window=20)
    again = pickle.loads(pickle.dumps(fits))
    assert_array_equal(again.table(), lsq.ols_rolling(X, y, window=20).table())
    with pytest.raises(TypeError, match="for the fits of groups"):
        fits.predict(X)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"window": 0}, ValueError, "at least 1"),
        ({"window": 1}, ValueError, "2 parameters"),
        ({"window": 2.5}, TypeError, "whole number"),
        ({"window": True}, TypeError, "whole number"),
        ({"window": "30"}, ValueError, "count of rows"),
        ({"window": "3M"}, ValueError, "fixed length"),
        ({"window": "-1D"}, ValueError, "longer than zero"),
        ({"window": "30D"}, ValueError, "needs each row's time"),
        ({"window": "30D", "time": [1, 2, 3]}, TypeError, "holds numbers"),
        ({"window": 2, "time": ["May", "June", "July"]}, ValueError, "place in time is unknown"),
        ({"window": 2, "min_rows": 3}, ValueError, "min_rows is 3"),
        ({"window": 2, "forgetting": 0}, ValueError, "above 0"),
        ({"window": 2, "forgetting": 1.5}, ValueError, "forgetting"),
        ({"window": 2, "device": "cuda"}, ValueError, "on the CPU"),
        ({"window": 2, "weights": [1, -1, 1]}, ValueError, "negative"),
    ],
)
def test_refusals(keywords, error, words):
    with pytest.raises(error, match=words):
        lsq.ols_rolling([1, 2, 4], [1, 2, 3], **keywords)
