"""`ols_by` against a loop over `ols`, and against exact answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsq_scale as lsq
from tests.exact import conditioned, digits, exact_fit

FIGURES = ("coef", "stderr", "intercept", "intercept_stderr", "r2", "n_rows")
OF_A_FIT = (*FIGURES, "rss", "aic", "adj_r2", "df_resid", "pvalues", "fvalue", "covariance")


def problem(seed=0, n=240, p=3, groups=4, origin=0.0):
    rng = np.random.default_rng(seed)
    g = rng.integers(0, groups, n)
    X = rng.standard_normal((n, p))
    y = (X * rng.uniform(1, 3, (groups, p))[g]).sum(axis=1) + 5 + rng.standard_normal(n) * (1 + X[:, 0] ** 2)
    return X + origin * rng.uniform(1, 2, (groups, p))[g], y + origin * g, g


def assert_equals_loop(fits, X, y, g, fit=lsq.ols, weights=None, whole=True, **options):
    for i, key in enumerate(fits.keys):
        rows = g == key
        alone = fit(X[rows], y[rows], weights=None if weights is None else weights[rows], **options)
        for name in FIGURES:
            assert_allclose(getattr(fits, name)[i], getattr(alone, name), rtol=1e-11, err_msg=name)
        own = fits[key]
        for name in OF_A_FIT if whole else ():
            assert_allclose(getattr(own, name), getattr(alone, name), rtol=1e-10, err_msg=name)


def test_each_group_has_its_own_origin_in_one_read(backend):
    X, y, g = problem(origin=1e9, n=120, groups=3)
    w = np.random.default_rng(1).uniform(0.1, 9, len(y))
    w[::17] = 0
    fits = lsq.ols_by(backend.put(X), backend.put(y), by=backend.put(g), weights=backend.put(w))
    assert (fits.passes, fits.device, fits.keys.tolist()) == (1, backend.device, [0, 1, 2])
    assert_equals_loop(fits, X, y, g, weights=w)
    expected = [fits[key].predict(X[i : i + 1])[0] for i, key in enumerate(g[:4])]
    assert_allclose(
        backend.get(fits.predict(backend.put(X[:4]), by=backend.put(g[:4]))), expected, rtol=1e-14
    )


def test_robust_errors_on_every_backend(backend):
    X, y, g = problem(origin=1e9, n=90, groups=2)
    fits = lsq.ols_by(backend.put(X), backend.put(y), by=backend.put(g), cov="HC3")
    assert fits.passes == 2
    assert_equals_loop(fits, X, y, g, cov="HC3")


@pytest.mark.parametrize(
    ("cov", "intercept"), [("classical", False), ("HC0", True), ("HC1", False), ("HC2", True)]
)
def test_several_targets_with_weights(cov, intercept):
    X, y, g = problem(n=80, groups=2)
    Y = np.column_stack([y, np.cos(y)])
    w = 1 + np.arange(len(y)) % 3
    fits = lsq.ols_by(X, Y, by=g, cov=cov, intercept=intercept, weights=w)
    assert fits.coef.shape == (2, 3, 2)
    assert_equals_loop(fits, X, Y, g, weights=w, cov=cov, intercept=intercept)


@pytest.mark.parametrize("intercept", [True, False])
def test_alpha_is_that_of_ridge(intercept):
    X, y, g = problem(groups=3)
    g[:2] = 7  # fewer rows than columns
    X[g == 1, 2] = 4.0
    fits = lsq.ols_by(X, y, by=g, alpha=2.5, intercept=intercept)
    for i, key in enumerate(fits.keys):
        alone = lsq.ridge(X[g == key], y[g == key], alpha=2.5, intercept=intercept)
        for name in ("coef", "intercept", "r2", "stderr"):
            assert_allclose(getattr(fits, name)[i], getattr(alone, name), rtol=1e-11, atol=1e-14)
        assert_allclose([fits[key].rss, fits[key].df_resid], [alone.rss, alone.df_resid], rtol=1e-11)


def test_columns_that_span_a_constant_have_a_centred_r2():
    X, y, g = problem()
    X[:, 1] = X[:, 1] > 0
    X[:, 2] = 1 - X[:, 1]
    assert_equals_loop(lsq.ols_by(X, y, by=g, intercept=False), X, y, g, intercept=False)


@pytest.mark.parametrize(("condition", "passes"), [(1e7, 1), (1e12, 2)])
def test_an_ill_conditioned_group_has_its_digits(backend, condition, passes):
    X, y, g = problem(n=120, groups=3)
    X[g == 1] = conditioned(np.random.default_rng(2), np.count_nonzero(g == 1), 3, condition) + 0.5
    fits = lsq.ols_by(backend.put(X), backend.put(y), by=backend.put(g))
    assert fits.passes == passes
    for key in range(3):
        exact = exact_fit(X[g == key], y[g == key])
        found = [fits.intercept[key], *fits.coef[key], *fits.stderr[key], *fits[key].stderr]
        assert digits(found, [*exact.parameters, *exact.stderr, *exact.stderr]) > 11


def test_robust_errors_of_an_ill_conditioned_group_and_of_a_spike():
    X, y, g = problem(n=90, groups=3)
    X[g == 1] = conditioned(np.random.default_rng(2), np.count_nonzero(g == 1), 3, 1e9)
    X[np.argmax(g == 2), 0] = 1e5
    fits = lsq.ols_by(X, y, by=g, cov="HC3")
    for key in range(3):
        assert_allclose(fits.stderr[key], lsq.ols(X[g == key], y[g == key], cov="HC3").stderr, rtol=1e-9)


@pytest.mark.parametrize(("spike", "passes"), [(1e3, 2), (1e8, 4)])
def test_robust_errors_of_large_data_take_three_floats_where_a_row_nearly_fits_itself(request, spike, passes):
    X, y, g = problem(n=120, groups=3)
    X[np.argmax(g == 2), 0] = spike
    w = np.random.default_rng(1).uniform(0.1, 9, len(y))
    small = lsq.ols_by(X, y, by=g, weights=w, cov="HC3")
    request.getfixturevalue("kernels")
    fits = lsq.ols_by(X, y, by=g, weights=w, cov="HC3")
    assert (small.passes, fits.passes) == (2, passes)
    assert_allclose(fits.stderr, small.stderr, rtol=1e-12)
    assert_allclose(fits[2].stderr, small.stderr[2], rtol=1e-12)


@pytest.mark.parametrize("noise", [0.0, 1e-13])
def test_fits_that_are_exact_or_nearly(noise):
    rng = np.random.default_rng(3)
    X = rng.integers(-9, 9, (60, 2)).astype(float)
    y = X @ [2.0, 0.0] + 1 + noise * rng.standard_normal(60)
    fits = lsq.ols_by(X, y, by=np.arange(60) % 2)
    exact = exact_fit(X[::2], y[::2])
    assert_allclose(fits.coef[0], exact.coef, rtol=1e-11, atol=1e-40)
    assert_allclose(fits.stderr[0], exact.stderr, rtol=1e-11, atol=1e-60)


def test_a_far_first_row_of_no_weight_never_passes_for_an_exact_fit(kernels):
    X, y, _ = problem(n=40, p=1)
    w = np.ones(40)
    y[0], w[0] = 1e23, 1e-55
    with pytest.warns(lsq.AccuracyWarning, match="1 of 1 groups"):
        lsq.ols_by(X, y, by=np.zeros(40), weights=w)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_units_do_not_matter(cov):
    X, y, g = problem(groups=3)
    w = np.random.default_rng(4).uniform(1, 2, len(y))
    plain = lsq.ols_by(X, y, by=g, weights=w, cov=cov)
    x_unit = np.array([[1, 1, 1], [2.0**-700, 1, 2.0**-30], [2.0**900, 2.0**600, 1]])
    y_unit = np.array([1, 2.0**-600, 2.0**700])
    w_unit = np.array([2.0**800, 1, 2.0**-400])
    fits = lsq.ols_by(X * x_unit[g], y * y_unit[g], by=g, weights=w * w_unit[g], cov=cov)
    for name in ("coef", "stderr"):
        assert_allclose(getattr(fits, name), getattr(plain, name) * (y_unit[:, None] / x_unit), rtol=1e-13)
        assert_allclose(getattr(fits[1], name), getattr(fits, name)[1], rtol=1e-13)
    assert_allclose(fits.predict(X * x_unit[g], by=g), plain.predict(X, by=g) * y_unit[g], rtol=1e-12)


def test_long_integers_keep_their_last_digits(backend):
    X, y, g = problem(n=60, p=1, groups=2)
    small = np.round(100 * X).astype(np.int64)
    fits = lsq.ols_by(backend.put(small + 1_700_000_000_000_000_001), backend.put(y), by=backend.put(g))
    plain = lsq.ols_by(small, y, by=g)
    assert_allclose([fits.coef, fits.stderr], [plain.coef, plain.stderr], rtol=1e-13)


def test_short_or_constant_groups_are_nan_in_one_warning(backend):
    x = np.array([1.0, 2, 4, 7, 3, 5, 5, 5])
    y = np.array([2.0, 3, 7, 8, 1, 6, 5, 12])
    g = np.array([0, 0, 0, 0, 1, 2, 2, 2])
    with pytest.warns(lsq.RankWarning, match=r"In 2 of 3 groups \('1', '2'\)") as caught:
        fits = lsq.ols_by(backend.put(x), backend.put(y), by=backend.put(g))
    assert len(caught) == 1
    assert (fits.coef[0, 0], fits.passes, fits.n_rows.tolist()) == (22 / 21, 1, [4, 1, 3])
    for name in ("coef", "stderr", "intercept", "r2"):
        assert np.isnan(getattr(fits, name)[1:]).all()
    assert np.isnan(fits[1].coef).all()
    assert_allclose(fits.predict([5.0, 6.0], by=[2, 2]), [23 / 3, np.nan])


def test_only_what_a_group_does_not_determine_is_nan():
    X, y, g = problem(groups=4)
    X[g == 0, 1] = 0.0
    X[g == 1, 1] = 0.1
    X[g == 2, 2] = 0.1 * X[g == 2, 1]  # dependent but for rounding
    with pytest.warns(lsq.RankWarning, match="3 of 4 groups"):
        fits = lsq.ols_by(X, y, by=g)
    assert fits.passes == 1
    assert_array_equal(np.isnan(fits.coef), [[0, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0]])
    assert_array_equal(np.isnan(fits.intercept), [0, 1, 0, 0])
    for key, kept in enumerate([[0, 2], [0, 2], [0, 1]]):
        alone = lsq.ols(X[g == key][:, kept], y[g == key])
        assert_allclose(
            [fits.coef[key, 0], fits.stderr[key, 0]], [alone.coef[0], alone.stderr[0]], rtol=1e-11
        )
        assert_allclose(fits.r2[key], alone.r2, rtol=1e-11)


def test_a_group_with_no_row_to_spare_has_no_standard_errors():
    for cov in ("classical", "HC3"):
        fits = lsq.ols_by([1, 3, 1, 2, 4], [1, 5, 1, 3, 4], by=[0, 0, 1, 1, 1], cov=cov)
        assert (fits.coef[0, 0], fits.intercept[0], fits.r2[0]) == (2, -1, 1)
        assert_array_equal(np.isnan(fits.stderr[:, 0]), [True, False])


@pytest.mark.parametrize("cov", ["HC0", "HC3"])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_row_of_leverage_one_withholds_what_rests_on_it(request, cov, is_large):
    if is_large:
        request.getfixturevalue("kernels")
    X, y, g = problem(n=80, groups=2)
    X[g == 1, 2] = np.arange(np.count_nonzero(g == 1)) == 3
    with pytest.warns(lsq.RankWarning, match=f"1 of 2 groups .* {cov} standard errors are NaN"):
        fits = lsq.ols_by(X, y, by=g, cov=cov)
    with pytest.warns(lsq.RankWarning, match="leverage 1"):
        alone = lsq.ols(X[g == 1], y[g == 1], cov=cov)
    assert np.isnan(alone.stderr[2])
    assert_allclose([fits.stderr[1], fits[1].stderr], [alone.stderr] * 2, rtol=1e-10)


def test_groups_of_one_to_a_million_rows(kernels):
    sizes = [1, 2, 3, 10, 1000, 1_000_000]
    rng = np.random.default_rng(5)
    g = rng.permutation(np.repeat(np.arange(6), sizes))
    x = rng.standard_normal(len(g))
    y = 2 * x + rng.standard_normal(len(g))
    x += 1e9 * g
    with pytest.warns(lsq.RankWarning, match="1 of 6"):
        fits = lsq.ols_by(x, y, by=g)
    assert (fits.n_rows.tolist(), fits.passes) == (sizes, 1)
    for key in range(1, 6):
        alone = lsq.ols(x[g == key], y[g == key])
        for name in FIGURES:
            assert_allclose(getattr(fits, name)[key], getattr(alone, name), rtol=1e-10)


def test_missing_values_and_labels(backend):
    X, y, g = problem(n=90, groups=2)
    labels = np.where(np.arange(90) == 5, np.nan, g)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="has a missing value"):
        lsq.ols_by(backend.put(X), backend.put(y), by=backend.put(g))
    fits = lsq.ols_by(backend.put(X), backend.put(y), by=backend.put(labels), missing="drop")
    assert fits.n_dropped == 2
    assert_equals_loop(fits, X, y, labels, whole=False, missing="drop")


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"by": None}, TypeError, "ols makes one fit"),
        ({"by": 3}, TypeError, "a label for each row"),
        ({"by": "store"}, TypeError, "need a formula"),
        ({"by": [0, 1]}, ValueError, "must match row for row"),
        ({"by": [0, 1, "1"]}, ValueError, "one type"),
        ({"by": [0, 0, 0], "alpha": -1}, ValueError, "alpha"),
        ({"by": [0, 0, 0], "cov": "HAC"}, ValueError, "cov must be one of"),
        ({"by": [0, 0, 0], "cov": "HC1", "alpha": 1}, ValueError, "no standard errors"),
    ],
)
def test_refusals(keywords, error, words):
    with pytest.raises(error, match=words):
        lsq.ols_by([1, 2, 4], [1, 2, 3], **keywords)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="up to 500 columns"):
        lsq.ols_by(np.zeros((2, 600)), [1, 2], by=[0, 1])
