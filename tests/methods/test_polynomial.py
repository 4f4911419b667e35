"""Polynomials, and the choice of their degree."""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, TimeSeriesSplit

import lsq_scale as lsq
from lsq_scale._methods.polynomial import path
from tests.exact import digits, parameters, repeated
from tests.methods.oracles import exact_polynomial, fold_errors, splits_of
from tests.optional import optional


def curve(seed, n=50, start=2.0, width=3.0):
    rng = np.random.default_rng(seed)
    t = rng.random(n)
    return start + width * t, np.sin(5 * t) + 0.1 * rng.standard_normal(n), rng.random(n) + 0.1


@pytest.mark.parametrize("name", ["filip", "pontius", "wampler1", "wampler4", "norris", "noint1"])
def test_nist(backend, reference_data, name):
    case = json.loads((reference_data / "nist" / f"{name}.json").read_text())
    x, y = np.array(case["x"], dtype=float)[:, 0], np.array(case["y"], dtype=float)
    fit = lsq.polyfit(backend.put(x), backend.put(y), case.get("degree") or 1, intercept=case["intercept"])
    attainable = case["attainable_digits"]
    found = digits(parameters(fit)[not case["intercept"] :], case["certified"]["coef"])
    assert found >= attainable.get("polyfit", attainable["ols"]) - 0.5


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("start", "width", "degree"), [(-1, 3, 1), (2, 3, 12), (1.7e9, 60, 6)])
def test_equals_the_exact_solution(backend, start, width, degree, intercept):
    x, y, w = curve(0, start=start, width=width)
    w[:3] = 0
    fit = lsq.polyfit(backend.put(x), backend.put(y), degree, weights=backend.put(w), intercept=intercept)
    coef, covariance, fitted = exact_polynomial(x, y, degree, w, intercept)
    assert digits(parameters(fit)[not intercept :], coef) > 15
    stderr = np.r_[fit.intercept_stderr, fit.stderr][not intercept :]
    assert digits(stderr, np.sqrt(covariance.diagonal())) > 11
    assert_allclose(fit.covariance, covariance[intercept:, intercept:], rtol=1e-10)
    assert_allclose(backend.get(fit.predict(backend.put(x))), fitted, rtol=0, atol=1e-13)
    assert_allclose(fit.polynomial(x), fitted, rtol=0, atol=1e-10)
    assert_allclose(fit.rss, w @ (y - fitted) ** 2, rtol=1e-13)
    assert (fit.degree, fit.rank, fit.df_resid) == (degree, degree, 47 - degree - intercept)


def test_a_high_degree():
    x = np.cos(np.arange(200) * np.pi / 199) * 3 + 10
    fit = lsq.polyfit(x, np.sin(5 * x), 60)
    between = np.linspace(7, 13, 1001)
    assert_allclose(fit.predict(between), np.sin(5 * between), rtol=0, atol=1e-13)


_T = np.random.default_rng(0).random(60)
UNEVEN = {
    "outlier": np.r_[_T[:40], 9999.0, _T[41:]],
    "first row": np.r_[-1e9, _T[1:]],
    "clusters": _T + 1000 * (np.arange(60) > 25),
    "long tail": _T**-3,
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", UNEVEN)
def test_unevenly_spread_x(backend, kind, intercept):
    x, y = UNEVEN[kind], curve(12, n=60)[1]
    fit = lsq.polyfit(backend.put(x), backend.put(y), 10, intercept=intercept)
    coef, covariance, fitted = exact_polynomial(x, y, 10, intercept=intercept)
    assert digits(parameters(fit)[not intercept :], coef) > 14
    assert digits(fit.stderr, np.sqrt(covariance.diagonal())[intercept:]) > 11
    assert_allclose(backend.get(fit.predict(backend.put(x))), fitted, rtol=0, atol=1e-13)


def test_weights_that_leave_a_small_part_of_the_range(backend):
    x, y, _ = curve(13, n=60)
    x[::2] = 3 + 1e-4 * x[::2]
    w = np.exp(-np.abs(x - 3) * 200)
    fit = lsq.polyfit(backend.put(x), backend.put(y), 6, weights=backend.put(w))
    coef, _, fitted = exact_polynomial(x, y, 6, w)
    assert digits(parameters(fit), coef) > 14
    assert_allclose(fit.predict(x[::2]), fitted[::2], rtol=0, atol=1e-13)


def test_outliers_in_many_blocks():
    x, y = np.r_[_T[:58], 5000.0, 9999.0], curve(14, n=60)[1]
    fit = lsq.polyfit(np.repeat(x, 5000), np.repeat(y, 5000), 8)
    assert digits(parameters(fit), exact_polynomial(x, y, 8)[0]) > 11


@pytest.mark.parametrize("start", [0.0, 1e6])
def test_values_that_differ_by_rounding_are_the_same(start):
    x = start + np.array([0.3, 0.3, 1.0, 2.0])
    x[1] = np.nextafter(x[1], np.inf)
    with pytest.warns(lsq.RankWarning, match="fit of degree 2"):
        assert_allclose(lsq.polyfit(x, [1, 3, 5, 4], 3).predict(x), [2, 2, 5, 4], rtol=1e-9)


def test_a_power_series_says_where_it_loses_digits():
    x, y = UNEVEN["outlier"], curve(12, n=60)[1]
    fit = lsq.polyfit(x, y, 6)
    with pytest.warns(lsq.AccuracyWarning, match="ends of the range"):
        assert_allclose(fit.polynomial(x[:40]), fit.predict(x[:40]), rtol=0, atol=1e-12)


@pytest.mark.parametrize("step", [1, 10**9 + 1])
def test_integer_nanoseconds(backend, step):
    x, y = 1_700_000_000 * 10**9 + 77 + step * np.arange(40), curve(1, n=40)[1]
    fit = lsq.polyfit(backend.put(x), backend.put(y), 4)
    coef, _, fitted = exact_polynomial(x, y, 4)
    assert digits(parameters(fit), coef) > 15
    assert_allclose(backend.get(fit.predict(backend.put(x))), fitted, rtol=0, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32])
def test_narrow_types_are_widened_before_any_power(backend, dtype):
    x, y = np.arange(80, 120), curve(2, n=40)[1]
    fit = lsq.polyfit(backend.put(x.astype(dtype)), backend.put(y), 8)
    assert digits(parameters(fit), exact_polynomial(x, y, 8)[0]) > 15


def test_large_data_is_refined_where_plain_powers_need_it(backend):
    x, y, _ = curve(3, n=64)
    noisy = lsq.polyfit(*map(backend.put, repeated(30_000, x, y)), 5)
    assert noisy.passes == 2 and digits(parameters(noisy), exact_polynomial(x, y, 5)[0]) > 11
    x = np.arange(1000.0, 1064.0)
    exact = lsq.polyfit(*map(backend.put, repeated(30_000, x, 1 + x + x**2 + x**3 + x**4)), 4)
    assert digits(parameters(exact), np.ones(5)) > 11


@pytest.mark.parametrize("intercept", [True, False])
def test_more_degrees_than_distinct_values(backend, intercept):
    x = np.tile([1.0, 2.0, 4.0], 4)
    y = 3 * x - x**2 + np.repeat([1.0, -1.0], 6)
    with pytest.warns(lsq.RankWarning, match=rf"fit of degree {3 - intercept}: .*'x0\^5' get 0"):
        fit = lsq.polyfit(backend.put(x), backend.put(y), 5, intercept=intercept)
    assert_allclose(parameters(fit), [0, 3, -1, 0, 0, 0], atol=1e-14)
    assert_allclose(fit.predict([3.0]), [0.0], atol=1e-13)
    assert np.isnan(fit.stderr).all() and (fit.degree, fit.df_resid) == (5, 9)


def test_a_constant_x_and_degree_zero(backend):
    x, y, _ = curve(4)
    with pytest.warns(lsq.RankWarning, match="fit of degree 0"):
        constant = lsq.polyfit(backend.put(np.full(50, 0.1)), backend.put(y), 2)
    flat = lsq.polyfit(backend.put(x), backend.put(y), 0)
    assert flat.coef.shape == (0,) and not constant.coef.any()
    for fit in (constant, flat):
        assert_allclose(backend.get(fit.predict(backend.put(x))), y.mean(), rtol=1e-14)
        assert_allclose(fit.polynomial(x), y.mean(), rtol=1e-14)


def test_plain_powers_out_of_range_leave_predictions_right():
    x, y, _ = curve(5)
    with pytest.warns(lsq.AccuracyWarning, match="exceeds 1e308"):
        tiny = lsq.polyfit(x * 2.0**-700, y, 3)
    with pytest.warns(lsq.AccuracyWarning, match="1e-308"):
        huge = lsq.polyfit(x * 2.0**700, y, 3)
    assert "inf" in repr(tiny)
    expected = lsq.polyfit(x, y, 3).predict(x)
    assert_allclose([tiny.predict(x * 2.0**-700), huge.predict(x * 2.0**700)], [expected] * 2, atol=1e-14)


def test_a_formula_with_missing_values(tmp_path):
    x, y, _ = curve(6)
    table = pd.DataFrame({"speed": np.r_[x, np.nan, 1e9], "y": np.r_[y, 1.0, np.nan]})
    table.to_parquet(tmp_path / "table.parquet")
    fit = lsq.polyfit("y ~ speed", tmp_path / "table.parquet", 3)
    assert_allclose(parameters(fit), parameters(lsq.polyfit(x, y, 3)), rtol=1e-15)
    assert (fit.names, fit.n_dropped) == (["speed", "speed^2", "speed^3"], 2)
    assert "speed^3" in repr(fit) and np.isnan(fit.predict(table)[50])
    assert_allclose(fit.polynomial.convert().coef, parameters(fit), rtol=1e-12)
    fit.save(tmp_path / "fit")
    assert_array_equal(lsq.load(tmp_path / "fit").predict(table), fit.predict(table))


def test_several_targets(backend):
    x, y, w = curve(7)
    fit = lsq.polyfit(backend.put(x), backend.put(np.c_[y, w]), 3)
    for t, target in enumerate((y, w)):
        alone = lsq.polyfit(x, target, 3)
        assert_allclose([fit.coef[:, t], fit.stderr[:, t]], [alone.coef, alone.stderr], rtol=1e-13)
        assert_allclose(fit.polynomial[t](x), alone.predict(x), atol=1e-13)


@pytest.mark.parametrize("inference", [{}, {"cov": "HC3"}, {"cluster": np.arange(50) // 4}])
def test_inference_is_that_of_the_powers(backend, inference):
    x, y, _ = curve(8, start=-1.0)
    powers = x[:, None] ** [1, 2, 3]
    fit, plain = lsq.polyfit(backend.put(x), backend.put(y), 3, **inference), lsq.ols(powers, y, **inference)
    assert_allclose(fit.table(), plain.table(), rtol=1e-9)
    assert_allclose(
        fit.predict(x, interval="prediction"), plain.predict(powers, interval="prediction"), atol=1e-12
    )


@pytest.mark.parametrize(("intercept", "degrees"), [(True, [7, 0, 1, 4, 3]), (False, [7, 1, 4, 3])])
def test_every_degree_equals_its_refits(backend, intercept, degrees):
    x, y, w = curve(9, start=1e6)
    options = {"intercept": intercept, "split": "contiguous"}
    fit = lsq.polyfit_cv(backend.put(x), backend.put(y), degrees, weights=backend.put(w), **options)
    for degree, mse, coef in zip(degrees, fit.cv.mse, fit.cv.path, strict=True):

        def predictor(x, y, w, degree=degree):
            return lsq.polyfit(x, y, degree, weights=w, intercept=intercept).predict

        assert_allclose(mse, fold_errors(predictor, x, y, KFold(5).split(x), w), rtol=1e-10)
        plain = lsq.polyfit(x, y, degree, weights=w, intercept=intercept)
        assert_allclose(coef, np.pad(plain.coef, (0, 7 - degree)), rtol=1e-10)
    assert fit.degree == degrees[fit.cv.mse.mean(axis=1).argmin()]
    assert digits(parameters(fit)[not intercept :], exact_polynomial(x, y, fit.degree, w, intercept)[0]) > 15


@pytest.mark.parametrize("intercept", [True, False])
def test_the_path_keeps_the_digits_of_small_coefficients(backend, intercept):
    x, wave, w = curve(9, start=-1.0)
    Y = np.c_[x**2 + 1e-9 * wave, wave, x + 1e-12 * wave]
    degrees = [5, 1, 3]
    fit = lsq.polyfit_cv(backend.put(x), backend.put(Y), degrees, weights=backend.put(w), intercept=intercept)
    for degree, coef in zip(degrees, fit.cv.path, strict=True):
        wanted = [exact_polynomial(x, y, degree, w, intercept)[0][intercept:] for y in Y.T]
        assert_allclose(coef, np.pad(np.transpose(wanted), ((0, 5 - degree), (0, 0))), rtol=1e-11)


def test_the_path_of_long_integers_in_a_file(tmp_path):
    x = np.arange(60)
    y = 10**15 * x**2 + x**3 % 11
    pd.DataFrame({"x": x, "y": y}).to_parquet(tmp_path / "table.parquet")
    fit = lsq.polyfit_cv("y ~ x", tmp_path / "table.parquet", range(5))
    wanted = lsq.polyfit(x, x**3 % 11, 4).coef + np.array([0, 1e15, 0, 0])
    assert_allclose(fit.cv.path[4], wanted, rtol=1e-11)


@pytest.mark.parametrize(("noise", "refine", "reads"), [(1, "auto", 0), (1e-9, "auto", 1), (1e-9, False, 0)])
@pytest.mark.filterwarnings("ignore::lsq_scale.AccuracyWarning")
def test_the_path_takes_one_read_at_most(monkeypatch, noise, refine, reads):
    seen = []
    read = path.reduce_to_factor
    monkeypatch.setattr(path, "reduce_to_factor", lambda *given: seen.append(given) or read(*given))
    x, wave, _ = curve(9, start=-1.0)
    lsq.polyfit_cv(x, x**2 + noise * wave, range(8), refine=refine)
    assert len(seen) == reads


def test_labelled_folds_beside_clusters():
    x, y, _ = curve(10)
    fit = lsq.polyfit_cv(x, y, range(1, 7), folds=np.arange(50) % 3, cluster=np.arange(50) // 4)
    assert_allclose(fit.stderr, lsq.polyfit(x, y, fit.degree, cluster=np.arange(50) // 4).stderr, rtol=1e-10)


def test_of_degrees_that_fit_alike_the_lowest_wins():
    x = np.tile([1.0, 2.0, 4.0], 10)
    assert (
        lsq.polyfit_cv(x, x**2 + np.cos(np.arange(30)) / 10, range(6, 0, -1), split="contiguous").degree == 2
    )


def test_a_training_set_with_too_few_values():
    x, y = np.r_[9.0, np.tile([1.0, 2.0], 10)], curve(11, n=21)[1]
    with pytest.warns(lsq.RankWarning, match="In 1 of 3 folds"):
        mse = lsq.polyfit_cv(x, y, [1, 2], folds=3, split="contiguous").cv.mse
    assert mse[0, 0] == mse[1, 0]


def exact_fold_errors(x, y, degree, splits, intercept=True):
    with mpmath.workdps(600):
        V = np.array([[mpmath.mpf(v) ** k for k in range(1 - intercept, degree + 1)] for v in x.tolist()])
        errors = []
        for train, test in splits:
            normal = mpmath.matrix((V[train].T @ V[train]).tolist())
            coef = np.array(list(mpmath.lu_solve(normal, (V[train].T @ y[train]).tolist())))
            errors.append(float(np.mean((y[test] - V[test] @ coef) ** 2)))
    return errors


@pytest.mark.parametrize(("extreme", "intercept"), [(300.0, True), (-1e9, True), (1e6, False)])
def test_the_fold_that_holds_an_extreme_point(backend, extreme, intercept):
    x, y, _ = curve(13, n=30)
    x[7] = extreme
    labels = np.arange(30) % 3
    fit = lsq.polyfit_cv(backend.put(x), backend.put(y), [1, 3, 6], folds=labels, intercept=intercept)
    for degree, mse in zip([1, 3, 6], fit.cv.mse, strict=True):
        assert_allclose(mse, exact_fold_errors(x, y, degree, splits_of(labels), intercept), rtol=1e-9)


def test_a_fold_whose_error_overflows():
    x, y, _ = curve(14, n=90)
    x[7] = 1e12
    fit = lsq.polyfit_cv(x, y, [0, 2, 30], folds=3, split="contiguous")
    assert fit.degree == 0 and np.isinf(fit.cv.mse).tolist() == [[False] * 3] * 2 + [[True, False, False]]


def test_training_sets_that_cover_the_start_of_the_range():
    x = np.linspace(0, 1, 120)
    y = np.cos(np.arange(120) ** 2)
    mse = lsq.polyfit_cv(x, y, [1, 10], split="forward").cv.mse
    assert_allclose(mse[1], exact_fold_errors(x, y, 10, TimeSeriesSplit(5).split(x)), rtol=1e-8)


def test_air_time_levels_off(backend, reference_data):
    table = pd.read_parquet(reference_data / "flights.parquet", columns=["distance", "air_time"]).dropna()
    x, y = (backend.put(column.to_numpy(dtype=float)) for _, column in table.items())
    mse = lsq.polyfit_cv(x, y, range(1, 11)).cv.mse.mean(axis=1)
    assert mse.max() < 165 and mse[5:9] == pytest.approx(160.35, abs=0.05)
    highest = np.polynomial.Chebyshev.fit(table.distance, table.air_time, 10)
    assert 0 < mse[9] - np.mean((highest(table.distance) - table.air_time) ** 2) < 0.05


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lsq.polyfit(x, x, -1), ValueError, "degree must be at least 0"),
        (lambda x: lsq.polyfit(x, x, 2.0), TypeError, "degree must be a whole number"),
        (lambda x: lsq.polyfit(x, x, 10**9), ValueError, "degree must be at most 100"),
        (lambda x: lsq.polyfit(x, x, 0, intercept=False), ValueError, "nothing to fit"),
        (lambda x: lsq.polyfit(x, x, 1, refine="yes"), ValueError, "refine"),
        (lambda x: lsq.polyfit(np.c_[x, x], x, 2), ValueError, "one column as x, but there are 2"),
        (lambda x: lsq.polyfit(iter([(x, x)]), None, 2), ValueError, "second read"),
        (lambda x: lsq.polyfit(np.r_[x[1:], np.inf], x, 2), ValueError, "'x0' of X .* infinity"),
        (lambda x: lsq.polyfit(x * 1e300, x, 2), ValueError, "another unit"),
        (lambda x: lsq.polyfit_cv(x, x, 5), TypeError, "degrees must be a sequence"),
        (lambda x: lsq.polyfit_cv(x, x, range(10**9)), ValueError, "at most 100"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(10.0))


def test_a_polynomial_through_the_origin_skips_blocks_of_zeros():
    x = np.r_[np.zeros(8), 1.0, 2.0, 3.0, 4.0]
    fit = lsq.polyfit(optional("dask.array").from_array(x, chunks=4), 3 * x - x**2, 2, intercept=False)
    np.testing.assert_allclose(fit.coef, [3.0, -1.0], rtol=1e-14)
