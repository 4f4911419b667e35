"""Numbers that are longer than float64 keep their digits, in every container and on every backend."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._sources.long_numbers import of_decimals
from tests.exact import digits, rational, rational_fit, repeated

N = 24
RNG = np.random.default_rng(0)
LATE = np.repeat([0, 1], N // 2)
TICKS = RNG.integers(10**9, size=N)
STAMPS = 1_600_000_000 * 10**9 + LATE * 10**17 + TICKS
"""Nanoseconds within two seconds, three years apart."""
Y = TICKS / 1e9 + LATE + 0.1 * RNG.standard_normal(N)
LARGE = 60_000  # rows, past which a fit is not refined as a matter of course

has_longdouble = pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="longdouble is float64 here")


def check(fit, expected):
    assert digits(fit.coef, expected.coef) > 12
    assert digits([*fit.stderr, fit.rss], [*expected.stderr, expected.rss]) > 11


def check_one(fits, index, expected):
    assert digits([*fits.coef[index], *fits.stderr[index]], [*expected.coef, *expected.stderr]) > 12


@pytest.fixture(params=["as it is", "sparse", pytest.param("uploaded", marks=pytest.mark.gpu)])
def given(request):
    """How to pass X, and the options."""
    convert = sparse.csr_array if request.param == "sparse" else np.asarray
    return convert, {"device": "cuda"} if request.param == "uploaded" else {}


DESIGNS = {
    "a dummy": np.c_[STAMPS, LATE],
    "a slope for each": np.c_[STAMPS * LATE, STAMPS * (1 - LATE), LATE],
}


@pytest.mark.parametrize("design", DESIGNS)
def test_clusters_of_integers(design, given):
    convert, options = given
    X = DESIGNS[design]
    expected = rational_fit(X.T, Y)
    fit = lsq.ols(convert(X), Y, **options)
    check(fit, expected)
    np.testing.assert_allclose(fit.residuals(convert(X), Y), expected.residuals, atol=1e-12, rtol=0)
    many_X, many_y = repeated(LARGE, X, Y)
    assert digits(lsq.ols(convert(many_X), many_y, **options).coef, expected.coef) > 11


def test_clusters_on_each_backend(backend):
    X = DESIGNS["a dummy"]
    expected = rational_fit(X.T, Y)
    fit = lsq.ols(backend.put(X), backend.put(Y))
    check(fit, expected)
    np.testing.assert_allclose(backend.get(fit.predict(backend.put(X))), expected.fitted, atol=1e-12, rtol=0)
    fits = lsq.ols_by(backend.put(STAMPS), backend.put(Y), by=backend.put(LATE))
    for group in (0, 1):
        check_one(fits, group, rational_fit([STAMPS[group == LATE]], Y[group == LATE]))


def test_groups_and_windows_of_sparse_integers():
    X = sparse.csr_array(STAMPS[:, None])
    expected = rational_fit([STAMPS[: N // 2]], Y[: N // 2])
    check_one(lsq.ols_by(X, Y, by=LATE), 0, expected)
    check_one(lsq.ols_rolling(X, Y, window=N // 2), N // 2 - 1, expected)


@pytest.mark.parametrize("sentinel", [0, -(2**63)])
def test_integers_among_more_sentinels(sentinel, given):
    convert, options = given
    expected = rational_fit([STAMPS[LATE == 0]], Y[LATE == 0])
    X, y = repeated(4 * LARGE, np.r_[[sentinel] * N, STAMPS[LATE == 0]], np.r_[[np.nan] * N, Y[LATE == 0]])
    fit = lsq.ols(convert(X[:, None]), y, missing="drop", **options)
    assert digits(fit.coef, expected.coef) > 11
    predicted = fit.predict(convert(X[: N + N // 2, None]))
    np.testing.assert_allclose(predicted[N:], expected.fitted, atol=1e-11, rtol=0)


def test_a_target_of_integers(given):
    convert, options = given
    X = np.c_[Y, LATE]
    check(lsq.ols(convert(X), STAMPS, **options), rational_fit(X.T, STAMPS))


def test_integers_beside_a_column_that_is_scaled():
    X = pd.DataFrame({"t": STAMPS, "late": 1e120 * LATE})
    check(lsq.ols(X, Y), rational_fit([STAMPS, X.late], Y))


@pytest.mark.parametrize("long", ["X", "y"])
def test_wide_data(long, given):
    convert, options = given
    rng = np.random.default_rng(1)
    late = LATE[::4]
    X = rng.integers(10**9, size=(len(late), 130))
    X[:, :60] += (STAMPS[0] if long == "X" else 0) + late[:, None] * (10**17 if long == "X" else 10**15)
    y = STAMPS[::4] if long == "y" else Y[::4]
    # With A the centred columns, the slopes are Aᵀ(AAᵀ + αI)⁻¹y.
    A = rational(X) - rational(X).sum(axis=0) / len(X)
    work = np.column_stack([A @ A.T + 10**18 * np.eye(len(A), dtype=int).astype(object), rational(y)])
    for j in range(len(A)):
        row = work[j] / work[j, j]
        work -= np.outer(work[:, j], row)
        work[j] = row
    expected = (A.T @ work[:, -1]).astype(float)
    fit = lsq.ridge(convert(X), y, alpha=1e18, **options)
    np.testing.assert_allclose(fit.coef, expected, rtol=0, atol=1e-13 * np.abs(expected).max())


def decimals(start, apart, places):
    return [
        Decimal(f"{start + apart * late + tick}E-{places}")
        for tick, late in zip(TICKS.tolist(), LATE.tolist(), strict=True)
    ]


COLUMNS = [
    pytest.param(np.longdouble(1e6) + TICKS / np.longdouble(1e12), id="longdouble", marks=has_longdouble),
    pytest.param(np.longdouble(1e6) * LATE + TICKS / np.longdouble(1e10), id="two", marks=has_longdouble),
    pytest.param(decimals(-(10**19), 0, 12), id="20 digits"),
    pytest.param(decimals(10**27, 0, 12), id="28 digits"),
    pytest.param(decimals(10**16, 10**17, 9), id="clusters"),
    pytest.param(decimals(10**22, 0, 0), id="past 64 bits"),
]


def as_array(column):
    return column if isinstance(column, np.ndarray) else pa.array(column)


@pytest.mark.parametrize("column", COLUMNS)
def test_long_types_as_arrays(column):
    X = np.c_[column, LATE] if isinstance(column, np.ndarray) else pa.table({"x": column, "late": LATE})
    expected = rational_fit([column, LATE], Y)
    fit = lsq.ols(X, Y)
    check(fit, expected)
    np.testing.assert_allclose(fit.predict(X), expected.fitted, atol=1e-12, rtol=0)
    check(lsq.ols(np.c_[Y, LATE], as_array(column)), rational_fit([Y, LATE], column))
    check_one(lsq.ols_by(as_array(column), Y, by=LATE), 1, rational_fit([column[N // 2 :]], Y[N // 2 :]))
    x = rational(column)
    check(lsq.polyfit(as_array(column), Y, 3), rational_fit([x, x**2, x**3], Y))


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(("term", "factor"), [("x", 1), ("center(x)", 1), ("I((x - 7) / 3)", Fraction(1, 3))])
def test_long_types_in_a_formula(column, term, factor):
    frame = pd.DataFrame({"x": column, "late": LATE, "y": Y})
    frame.loc[0, "x"] = None
    x = rational(column) * factor
    check(lsq.ols(f"y ~ {term} + late", frame), rational_fit([x[1:], LATE[1:]], Y[1:]))
    fits = lsq.ols_rolling(f"y ~ {term}", frame, window=N // 2)
    check_one(fits, -1, rational_fit([x[N // 2 :]], Y[N // 2 :]))


@has_longdouble
def test_sparse_longdouble():
    x = np.longdouble(1e6) + TICKS / np.longdouble(1e12)
    X = np.c_[x, x * LATE, LATE]
    check(lsq.ols(sparse.csr_array(X), Y), rational_fit(X.T, Y))


def test_lists_of_integers_and_floats():
    x = [float(STAMPS[0]), *STAMPS[1:].tolist()]
    expected = rational_fit([x, LATE], Y)
    rows = [[value, float(late)] for value, late in zip(x, LATE, strict=True)]
    fit = lsq.ols(rows, Y)
    check(fit, expected)
    np.testing.assert_allclose(fit.predict(rows), expected.fitted, atol=1e-12, rtol=0)
    check(lsq.ols("y ~ x + late", {"x": x, "late": LATE, "y": Y}), expected)
    check(lsq.ols(np.c_[Y, LATE], x), rational_fit([Y, LATE], x))


def test_such_lists_row_by_row():
    model = lsq.RecursiveLeastSquares()
    for stamp, x, y in zip(STAMPS[: N // 2].tolist(), Y[N // 2 :].tolist(), Y.tolist(), strict=False):
        model.update([stamp, x], y)
    assert digits(model.result().coef, rational_fit([STAMPS[: N // 2], Y[N // 2 :]], Y[: N // 2]).coef) > 11


@has_longdouble
def test_such_lists_for_an_estimator():
    estimators = pytest.importorskip("lsq_scale.sklearn")
    rows = [[stamp, float(late)] for stamp, late in zip(STAMPS.tolist(), LATE, strict=True)]
    found = estimators.LinearRegression().fit(rows, Y)
    assert digits(found.coef_, rational_fit([STAMPS, LATE], Y).coef) > 11


def test_a_decimal_equals_the_constant_that_spells_it():
    prices = [Decimal(f"{cents}E-2") for cents in (100_010, 100_011, 100_010, 100_030, 100_010, 100_010)]
    table = pa.table({"price": prices, "cost": list(map(float, prices)), "x": TICKS[:6], "y": Y[:6]})
    for where, count in ("price == 1000.1", 4), ("isin(price, [1000.1])", 4), ("price == cost", 6):
        assert lsq.ols("y ~ x", table, where=where).n_rows == count


def test_decimals_compare_by_all_their_digits():
    a = decimals(10**27, 0, 12)
    table = pa.table({"a": a, "b": a[::-1], "x": TICKS, "y": Y})
    assert lsq.ols("y ~ x", table, where="a < b").n_rows == N // 2


@pytest.mark.parametrize(
    "kind",
    [pa.decimal128(9, 2), pa.decimal128(38, 20), pa.decimal128(20, -3), pa.decimal256(76, 40)],
    ids=str,
)
def test_the_conversion_of_decimals(kind):
    rng = np.random.default_rng(0)
    texts = ["".join(map(str, rng.integers(10, size=rng.integers(1, kind.precision)))) for _ in range(200)]
    given = [Decimal(f"{'-' * (i % 2)}{text}E{-kind.scale}") for i, text in enumerate(texts)]
    found = of_decimals(pa.array(given, kind)[3:])
    exact = rational(given[3:])
    assert found.hi.tolist() == list(map(float, exact))
    assert (abs(rational(found.hi) + rational(found.lo) - exact) <= abs(exact) / 10**31).all()


def test_a_polynomial_through_clusters(given):
    convert, options = given
    x = rational(STAMPS)
    expected = rational_fit([x, x**2, x**3], Y)
    fit = lsq.polyfit(convert(STAMPS[:, None]), Y, 3, **options)
    check(fit, expected)
    np.testing.assert_allclose(fit.predict(convert(STAMPS[:, None])), expected.fitted, atol=1e-12, rtol=0)
    many_x, many_y = repeated(LARGE, STAMPS[:, None], Y)
    assert digits(lsq.polyfit(convert(many_x), many_y, 3, **options).coef, expected.coef) > 11


def test_the_polynomial_takes_long_integers():
    t = STAMPS[LATE == 0]
    x = rational(t)
    expected = rational_fit([x, x**2], Y[LATE == 0])
    polynomial = lsq.polyfit(t, Y[LATE == 0], 2).polynomial
    np.testing.assert_allclose(polynomial(t), expected.fitted, atol=1e-13, rtol=0)
    assert polynomial(int(t[0])) == pytest.approx(expected.fitted[0], abs=1e-13)
    slope = polynomial.deriv()
    assert slope(t[0] + 1) - slope(t[0]) == pytest.approx(2 * expected.coef[1], rel=1e-5, abs=0)
