"""Columns that float64 must round keep their digits: nanoseconds over decades, and y less its effects."""

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from tests.exact import digits, exact_fit

N = 48
DAY = 86_400 * 10**9


def stamps():
    """Each row ends within 0.1 ms of its start, and is checked within a second."""
    rng = np.random.default_rng(0)
    start = rng.integers(-(10**17), 17 * 10**17, N)
    frame = pd.DataFrame({"start": start, "k": np.arange(N) % 2, "y": rng.standard_normal(N)})
    return frame.assign(end=start + rng.integers(10**5, size=N), check=start + rng.integers(10**9, size=N))


MODELS = [(["start"], "end"), (["start", "check"], "y")]


@pytest.mark.parametrize(("columns", "target"), MODELS)
def test_arrays(columns, target, backend):
    X, y = (stamps()[names].to_numpy() for names in (columns, target))
    expected = exact_fit(X, y)
    fit = lsq.ols(backend.put(X), backend.put(y))
    assert digits(fit.coef, expected.coef) > 14
    assert digits([*fit.stderr, fit.rss], [*expected.stderr, expected.rss]) > 12


@pytest.mark.parametrize(("columns", "target"), MODELS)
@pytest.mark.parametrize("terms", ["+ C(k)", "| k"])
def test_formulas_with_rows_left_out(columns, target, terms):
    frame = stamps()
    expected = exact_fit(frame[[*columns, "k"]].to_numpy()[3:], frame[target].to_numpy()[3:])
    frame["k"] = frame.k.where(frame.index >= 3)
    fit = lsq.ols(f"{target} ~ {' + '.join(columns)} {terms}", frame)
    table = fit.table().loc[columns]
    assert digits(table.coef, expected.coef[:-1]) > 12
    assert digits([*table.stderr, fit.rss], [*expected.stderr[:-1], expected.rss]) > 11


def test_dates_and_polynomials():
    frame = stamps()
    expected = exact_fit(frame.start.to_numpy(), frame.end.to_numpy())
    fit = lsq.ols("end ~ start", frame[["start", "end"]].apply(pd.to_datetime))
    assert digits([*fit.stderr, fit.rss * DAY**2], [*expected.stderr, expected.rss]) > 12
    assert digits(lsq.polyfit(frame.start.to_numpy(), frame.end.to_numpy(), 1).rss, expected.rss) > 12


def test_robust_errors():
    """Those of the slope are the same for the duration, which float64 holds."""
    frame = stamps()
    expected = lsq.ols(frame.start, frame.end - frame.start, cov="HC1")
    assert digits(lsq.ols(frame.start, frame.end, cov="HC1").stderr, expected.stderr) > 11


@pytest.mark.parametrize(("errors", "weighted"), [("classical", False), ("HC1", True), ("cluster", True)])
def test_an_almost_exact_fit_beside_fixed_effects(errors, weighted, backend):
    """y less 3·x is exact in float64, and has the same residuals."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(N), 6)
    x = 1.0 * rng.integers(2**48, size=N)
    rest = 1.0 * rng.integers(100, size=N) + firm * year
    options = {"absorb": np.c_[firm, year], "weights": rng.random(N) + 0.1 if weighted else None}
    options |= {"cluster": firm} if errors == "cluster" else {"cov": errors}
    expected = lsq.ols(x, rest, **options)
    placed = {name: each if name == "cov" else backend.put(each) for name, each in options.items()}
    fit = lsq.ols(backend.put(x), backend.put(3 * x + rest), **placed)
    assert digits([*fit.stderr, fit.rss], [*expected.stderr, expected.rss]) > 10


@pytest.mark.parametrize("fit", [lsq.polyfit, lambda x, y, degree: lsq.polyfit_cv(x, y, [degree])])
def test_the_target_of_a_parabola(fit):
    start, end = stamps()[["start", "end"]].to_numpy().T
    expected = exact_fit(np.c_[start.astype(object), start.astype(object) ** 2], end)
    found = fit(start, end, 2)
    assert (
        digits([*found.coef, *found.stderr, found.rss], [*expected.coef, *expected.stderr, expected.rss]) > 11
    )


def test_an_endogenous_column():
    """As its own instrument it gives least squares."""
    frame = stamps()
    expected = exact_fit(frame[["check", "start"]].to_numpy(), frame.y.to_numpy())
    fit = lsq.iv(frame[["check"]], frame.y, endog=frame.start, instruments=frame.start.rename("z"))
    assert digits([*fit.coef, *fit.stderr], [*expected.coef, *expected.stderr]) > 11


@pytest.mark.parametrize("centred", [False, True])
def test_one_of_several_targets(centred):
    """About zero, the integers of a frame need no origin, and are read as they are."""
    frame = stamps()[["start", "check", "end"]]
    if centred:
        frame -= np.sort(frame.start)[N // 2]
    x = frame.start.to_numpy()
    targets = frame[["check", "end"]]
    expected = exact_fit(x, frame.end.to_numpy()).rss
    assert digits(lsq.ols(x, targets).rss[1], expected) > 12
    assert digits(lsq.ols_by(x, targets, by=np.zeros(N))[0].rss[1], expected) > 12
    assert digits(lsq.ridge(x, targets, alpha=[1.0, 2.0]).rss[1], expected) > 12


def test_a_column_of_ones_before_them():
    frame = stamps()
    expected = exact_fit(frame[["start", "check"]].to_numpy(), frame.y.to_numpy())
    assert digits(lsq.lstsq("y ~ start + check", frame, rcond=0)[0], expected.parameters) > 11
