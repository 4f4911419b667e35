"""Interactions with time stamps keep the digits that float64 would round off days since 1970."""

import mpmath
import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from tests.exact import digits, rational, rational_fit


def ticks(n=60):
    """Trades within a twentieth of a second."""
    rng = np.random.default_rng(0)
    t = 1_700_000_000 * 10**9 + rng.integers(5 * 10**7, size=n)
    g = np.arange(n) % 3
    y = (1 + g) * (t - t[0]) / 1e7 + rng.standard_normal(n)
    return pd.DataFrame({"t": t.view("M8[ns]"), "ns": t, "g": g, "x": rng.standard_normal(n), "y": y})


def exact(frame, columns):
    """Return the coefficients and standard errors, for a function from g, x and t in days to a row."""
    with mpmath.workdps(80):
        days = [mpmath.mpf(int(each)) / (86_400 * 10**9) for each in frame.ns]
        A = mpmath.matrix(list(map(columns, frame.g.tolist(), frame.x.tolist(), days)))
        y = mpmath.matrix(frame.y.tolist())
        inverse = (A.T * A) ** -1
        coef = inverse * A.T * y
        variance = mpmath.norm(y - A * coef) ** 2 / (A.rows - A.cols)
        stderr = [mpmath.sqrt(variance * inverse[j, j]) for j in range(A.cols)]
        return np.array(list(coef), dtype=float), np.array(stderr, dtype=float)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y ~ C(g) * t", lambda g, x, t: [1, int(g == 1), int(g == 2), t, t * (g == 1), t * (g == 2)]),
        ("y ~ x * t", lambda g, x, t: [1, x, t, x * t]),
        ("y ~ C(g):t | g", lambda g, x, t: [each * (g == level) for each in (1, t) for level in range(3)]),
    ],
)
@pytest.mark.parametrize("block_values", [None, 40])
def test_an_interaction_with_time_stamps_of_a_narrow_range(formula, columns, block_values, monkeypatch):
    if block_values:
        monkeypatch.setattr("lsq_scale._sources.dataset.block_values", lambda device: block_values)
    frame = ticks()
    coef, stderr = exact(frame, columns)
    gap = frame[:2].assign(y=np.nan)
    fit = lsq.ols(formula, pd.concat([gap, frame]))
    assert (fit.n_rows, fit.n_dropped) == (60, 2)
    assert digits(fit.coef, coef[-len(fit.coef) :]) >= 11
    assert digits(fit.stderr, stderr[-len(fit.coef) :]) >= 9


def test_such_an_interaction_by_group():
    frame = ticks()
    coef, stderr = exact(frame[frame.g == 0], lambda g, x, t: [1, x, t, x * t])
    fits = lsq.ols_by("y ~ x * t", frame, by="g")
    assert digits(fits.coef[0], coef[1:]) >= 11
    assert digits(fits.stderr[0], stderr[1:]) >= 9


SESSION = np.repeat([0, 1], 15)


def sessions(kind):
    """Return two seconds that lie three years apart, and the true values of t."""
    frame = ticks(len(SESSION)).assign(g=np.arange(len(SESSION)) % 2, session=SESSION)
    ns = frame.ns.to_numpy() - SESSION * 10**17
    t = {"dates": ns.view("M8[ns]"), "integers": ns, "floats": ns / 1e9, "durations": ns.view("m8[ns]")}[kind]
    return frame.assign(t=t), rational(ns) / (86_400 * 10**9) if t.dtype.kind in "mM" else rational(t)


def close(found, expected):
    return digits([*found[0], *found[1]], [*expected.coef, *expected.stderr]) > 12


KINDS = ["dates", "integers", "floats", "durations"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("term", "column"), [("C(g)", "g"), ("x", "x")])
def test_groups_and_windows_far_from_the_other_rows(kind, term, column):
    frame, t = sessions(kind)
    z = rational(frame[column])
    formula = f"y ~ {term} * t"
    groups = lsq.ols_by(formula, frame, by="session")
    windows = lsq.ols_rolling(formula, pd.concat([frame[:1].assign(y=np.nan), frame]), window=15)
    for session in (0, 1):
        rows = session == SESSION
        expected = rational_fit([z[rows], t[rows], (z * t)[rows]], frame.y[rows])
        assert close((groups.coef[session], groups.stderr[session]), expected)
        assert close((windows.coef[15 * session + 15], windows.stderr[15 * session + 15]), expected)
        np.testing.assert_allclose(groups.predict(frame)[rows], expected.fitted, atol=1e-11, rtol=0)


@pytest.mark.parametrize("options", [{"alpha": 1e-30}, {"intercept": False}, {}])
@pytest.mark.parametrize("unit", [1.0, 1e90])
def test_predictions_of_groups_whose_terms_cancel(options, unit, backend):
    """The first group has ordinary columns. Those of the others are nearly the same."""
    rng = np.random.default_rng(0)
    by = np.repeat([0, 1, 2], 10)
    a, b, y = rng.standard_normal((3, 30))
    X = unit * np.c_[a, np.where(by > 0, a + 1e-8 * b, b), np.ones(30)]
    X = X if "intercept" in options else X[:, :2]
    fits = lsq.ols_by(X, y, by=by, **options)
    expected = np.concatenate([rational_fit(X[by == g, :2].T, y[by == g]).fitted for g in range(3)])
    labels = np.where(np.arange(30) == 29, 7, by)
    expected[29] = np.nan
    found = backend.get(fits.predict(backend.put(X), by=backend.put(labels), unseen="nan"))
    np.testing.assert_allclose(found, expected, atol=1e-11, rtol=0)


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("term", ["C(session)", "session"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_slope_for_each_short_session(kind, term, device):
    frame, t = sessions(kind)
    expected = rational_fit([SESSION, t, SESSION * t], frame.y)
    fit = lsq.ols(f"y ~ {term} * t", frame, device=device)
    assert close((fit.coef, fit.stderr), expected)
    np.testing.assert_allclose(fit.residuals(frame), expected.residuals, atol=1e-11, rtol=0)
    many = frame.iloc[np.tile(np.arange(len(frame)), 1000)]
    assert digits(lsq.ols(f"y ~ {term} * t", many, device=device).coef, expected.coef) > 11


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("center(t)", lambda t: t),
        ("I(-t / 3 + 5)", lambda t: -t / 3),
        ("I(t ** 2)", lambda t: t**2),
        ("poly(t, 1, raw=True)", lambda t: t),
        ("I(square(t) * (1 + 0 * abs(x)))", lambda t: t**2),
    ],
)
def test_arithmetic_on_time_stamps_in_windows(kind, term, values):
    frame, t = sessions(kind)
    fits = lsq.ols_rolling(f"y ~ {term}", frame, window=15)
    for end in (15, 30):
        rows = slice(end - 15, end)
        expected = rational_fit([values(t)[rows]], frame.y[rows])
        assert close((fits.coef[end - 1], fits.stderr[end - 1]), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_product_of_time_stamps_in_one_read(kind):
    frame, t = sessions(kind)
    frame = frame[:15].assign(u=frame.t[15:].to_numpy())
    fit = lsq.ols("y ~ t:u", frame.iloc[np.tile(np.arange(15), 4000)])
    assert fit.passes == 1
    assert digits(fit.coef, rational_fit([t[:15] * t[15:]], frame.y).coef) > 11


@pytest.mark.parametrize("square", ["I(t ** 2)", "I((t / 64 - 26562500) ** 2 * 4096 + 3400000000 * t)"])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_parabola_in_unix_time(square, dtype):
    """Within twenty minutes, float64 rounds t² by a hundredth of what sets it apart from t."""
    rng = np.random.default_rng(0)
    t = 1_700_000_000 + rng.integers(1200, size=30)
    frame = pd.DataFrame({"t": t.astype(dtype), "y": rng.standard_normal(30)})
    fit = lsq.ols(f"y ~ t + {square}", frame)
    assert close((fit.coef, fit.stderr), rational_fit([t, t**2], frame.y))


def test_a_difference_that_magnifies_rounding():
    frame, t = sessions("floats")
    frame = frame[:15]
    fit = lsq.ols("y ~ I(t / 3600 - 472222)", frame)
    assert close((fit.coef, fit.stderr), rational_fit([t[:15] / 3600], frame.y))


def test_a_duration_equals_the_days_that_spell_it():
    frame = ticks().assign(wait=lambda rows: pd.to_timedelta(144 * (1 + rows.g), "min"))
    assert lsq.ols("y ~ x", frame, where="wait == 0.1").n_rows == 20


def test_windows_of_a_clock_that_starts_at_zero():
    frame = ticks(30)
    t = (frame.ns - frame.ns.min()).to_numpy() + SESSION * 10**14
    z = rational(frame.x)
    fits = lsq.ols_rolling("y ~ x * t", frame.assign(t=t), window=15)
    expected = rational_fit([z[15:], t[15:], (z * rational(t))[15:]], frame.y[15:])
    assert close((fits.coef[-1], fits.stderr[-1]), expected)
