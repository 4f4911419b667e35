"""Fits within bounds and under equalities, against mpmath and SciPy."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import lsq_scale as lsq
from lsq_scale._solvers.bounded import active_set, ties
from lsq_scale._solvers.bounded.start import nonnegative_support
from tests.exact import conditioned, digits, parameters, repeated
from tests.solvers.bounded_oracle import exact_bounded

INF = np.inf
LOW = np.array([0, -INF, 0.1, -0.5, 0, -0.5])
HIGH = np.array([INF, 0.3, 1.0, 0.3, INF, INF])
A = np.array([[1.0, 1, 1, 1, 1, 1], [1, 0, -1, 0.3, 0, 0]])
b = np.array([1.0, 0.1])


def problem(seed, condition=10.0, n=16, origin=3.0):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, n, 6, condition) + origin
    y = X @ rng.standard_normal(6) + rng.standard_normal(n) / condition
    return X, y, rng.integers(1, 9, n) / 4


def test_the_answer_is_not_the_clipped_one():
    fit = lsq.ols([[1, 1], [1, 2], [1, 3]], [3, 2, 1], intercept=False, bounds=(0, None))
    assert (*fit.coef, *fit.at_bound) == (2, 0, False, True)
    assert fit.rss == pytest.approx(2, rel=1e-15)


@pytest.mark.parametrize("equalities", [0, 1, 2])
@pytest.mark.parametrize("condition", [1.0, 1e5, 1e10])
@pytest.mark.parametrize("seed", range(4))
def test_every_digit_in_any_units(seed, condition, equalities):
    X, y, w = problem(seed, condition)
    units = 10.0 ** np.random.default_rng(seed).integers(-40, 40, 6)
    given = {"weights": w if seed % 2 else None, "intercept": seed < 2}
    region = LOW / units, HIGH / units, A[:equalities] * units, b[:equalities]
    fit = lsq.ols(X * units, y, bounds=region[:2], constraints=region[2:], **given)
    exact = exact_bounded(X * units, y, fit.coef, *region, **given)
    assert digits(parameters(fit), exact) >= 14.5


@pytest.mark.parametrize("equalities", [0, 2])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    ("seed", "condition", "alpha"), [(0, 10.0, 2.0**-3), (1, 1e4, 2.0**-9), (2, 3.0, 2.0)]
)
def test_penalties(seed, condition, alpha, l1_ratio, equalities):
    X, y, w = problem(seed, condition)
    region = {"bounds": (LOW, HIGH), "constraints": (A[:equalities], b[:equalities])}
    total = alpha * w.sum()
    fits = [lsq.lasso(X, y, alpha, l1_ratio=l1_ratio, weights=w, **region)]
    fits.append(lsq.summarize(X, y, weights=w).lasso(alpha, l1_ratio=l1_ratio, **region))
    if not l1_ratio:
        fits += [
            lsq.ridge(X, y, total, weights=w, **region),
            lsq.summarize(X, y, weights=w).ridge(total, **region),
        ]
    penalty = {"l1": total * l1_ratio, "l2": total * (1 - l1_ratio)}
    exact = exact_bounded(X, y, fits[0].coef, LOW, HIGH, *region["constraints"], weights=w, **penalty)
    for fit in fits:
        assert digits(parameters(fit), exact) >= 11
        assert_array_equal(fit.at_bound, (exact[1:] == LOW) | (exact[1:] == HIGH))


def test_the_lasso_has_one_answer_by_either_solver():
    X, y, _ = problem(0)
    own, general = (lsq.lasso(X, y, 0.05, standardize=True, bounds=(0, high)) for high in (None, 1e9))
    assert_allclose(own.coef, general.coef, rtol=1e-13)
    assert_array_equal(own.at_bound, general.at_bound)
    assert own.at_bound.any()
    assert general.converged


@pytest.mark.parametrize(("condition", "origin", "passes"), [(3.0, 3.0, 1), (3.0, 1e9, 1), (1e7, 3.0, 2)])
def test_tall_data_has_11_digits_from_the_reads_of_a_plain_fit(condition, origin, passes):
    X, y, _ = problem(5, condition, origin=origin)
    y = y + np.sin(np.arange(len(y))) / 8
    fit = lsq.ols(*repeated(20_000, X, y), bounds=(LOW, HIGH), constraints=(A[0], 1))
    assert digits(parameters(fit), exact_bounded(X, y, fit.coef, LOW, HIGH, A[0], 1)) >= 11
    assert fit.passes == passes


@pytest.mark.parametrize("shape", [(120, 60), (30, 50)])
def test_scipy_agrees_on_many_columns_and_targets(shape):
    rng = np.random.default_rng(0)
    X = rng.random(shape)
    Y = X @ rng.standard_normal((shape[1], 2)) + 3 * rng.standard_normal((shape[0], 2))
    positive = lsq.ols(X, Y, intercept=False, bounds=(0, None))
    box = lsq.ols(X, Y, intercept=False, bounds=(-0.2, 0.3))
    for t, y in enumerate(Y.T):
        assert_allclose(positive.coef[:, t], optimize.nnls(X, y)[0], atol=1e-11)
        assert_allclose(
            box.coef[:, t], optimize.lsq_linear(X, y, (-0.2, 0.3), "bvls", tol=1e-14).x, atol=1e-11
        )
    assert_array_equal(box.df_resid, len(X) - (~box.at_bound).sum(axis=0))


@pytest.mark.parametrize("seed", range(6))
def test_the_lasso_within_bounds_on_wide_data(seed):
    X, y, _ = problem(seed, n=16)
    fit = lsq.lasso(X[:4], y[:4], 2.0**-10, bounds=(LOW, HIGH))
    assert digits(parameters(fit), exact_bounded(X[:4], y[:4], fit.coef, LOW, HIGH, l1=2.0**-8)) >= 12


@pytest.mark.parametrize(
    ("copy", "bounds", "expected"),
    [
        (1.0, (0, None), [1.5, 1.5]),
        (2.0, (0, None), [0.6, 1.2]),
        (-1.0, (0, None), [3, 0]),
        (2.0, (0, [INF, 1, INF]), [1, 1]),
        (2.0**-30, (0, [2, INF, INF]), [2, 2.0**30]),
        (2.0**30, ([1, 0, 0], None), [1, 2.0**-29]),
    ],
)
def test_dependent_columns_get_the_shortest_solution_within_the_bounds(copy, bounds, expected):
    x, z = np.array([[1.0, -1, 1, -1, 0], [1, 1, -1, -1, 0]])
    with pytest.warns(
        lsq.RankWarning, match="'x0', 'x1' depend on each other. This is the one of minimum norm"
    ):
        fit = lsq.ols(np.c_[x, copy * x, z] + 8, 3 * x - z, bounds=bounds)
    assert_allclose(fit.coef, [*expected, 0], rtol=1e-12)
    assert_allclose(
        fit.predict(np.c_[x, copy * x, z] + 8), 3 * x, atol=1e-5 * abs(np.log2(abs(copy))) + 1e-13
    )


def test_a_dependence_that_the_bounds_settle_is_not_reported():
    x, z = np.array([[1.0, -1, 1, -1, 0], [1, 1, -1, -1, 0]])
    assert_array_equal(lsq.ols(np.c_[x, x, z], z - x, bounds=(0, None)).coef, [0, 0, 1])


def test_an_exact_fit_of_wide_data_is_the_shortest():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5, 14))
    y = X @ rng.random(14)
    with pytest.warns(lsq.RankWarning, match="minimum norm"):
        coef = lsq.ols(X, y, intercept=False, bounds=(0, None)).coef
    # The limit of ridge regression, which has one solution.
    assert_allclose(coef, exact_bounded(X, y, coef, 0, INF, intercept=False, l2=1e-40)[1:], atol=1e-13)


@pytest.mark.parametrize("high", [INF, 0.6])
def test_many_tied_columns_get_the_solution_of_the_active_set_method(high, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12, 70))
    y = X @ (0.6 * rng.random(70) ** 0.1)
    coefs = []
    for name, limit in (("_MAX_ONE_BY_ONE", 0), ("_FEW", 100)):
        with monkeypatch.context() as patch, pytest.warns(lsq.RankWarning, match="minimum norm"):
            patch.setattr(ties, name, limit)
            coefs.append(lsq.ols(X, y, bounds=(0, high)).coef)
    assert_allclose(*coefs, atol=1e-12)
    monkeypatch.setattr(ties, "_MAX_ONE_BY_ONE", 0)
    monkeypatch.setattr(ties, "_MAX_NEWTON_STEPS", 0)
    with pytest.warns(lsq.RankWarning, match="one of them"):
        assert_allclose(lsq.ols(X, y, bounds=(0, high)).predict(X), y, atol=1e-12)


def test_a_constant_column_stays_nearest_to_zero():
    X = np.c_[np.arange(5.0), np.full(5, 0.1)]
    with pytest.warns(lsq.RankWarning, match="constant.*'x1'"):
        fit = lsq.ols(X, 2 * X[:, 0], bounds=([0, 1], [1, 4]))
    assert_allclose(parameters(fit), [1.9, 1, 1], rtol=1e-15)


@pytest.mark.parametrize("seed", range(12))
def test_vertices_where_more_bounds_meet_than_are_needed(seed):
    """Shares of a whole in each of two groups, and one more equality that two corners meet."""
    X, y, _ = problem(seed)
    C = np.array([[1.0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1, 0, 0, -1, 0, 0]])
    fit = lsq.ols(X, 20 * y, bounds=(0, 1), constraints=(C, [1, 1, 0]))
    assert digits(parameters(fit), exact_bounded(X, 20 * y, fit.coef, 0, 1, C, [1, 1, 0])) >= 14


@pytest.mark.parametrize("seed", range(6))
def test_equalities_in_the_users_units_across_columns_of_any_size(seed):
    X, y, _ = problem(seed)
    X *= 10.0 ** np.random.default_rng(seed).integers(-9, 9, 6)
    fit = lsq.ols(X, y, bounds=(0, None), constraints=(A, b))
    assert digits(parameters(fit), exact_bounded(X, y, fit.coef, 0, INF, A, b)) >= 13


def test_an_equality_determines_a_constant_column():
    X, y, _ = problem(0)
    fit = lsq.ols(np.c_[X[:, :2], np.full(16, 3.0)], y, constraints=["x0 + x1 + x2 = 1", "x0 = x2"])
    rest = lsq.ols(X[:, 0] - 2 * X[:, 1], y - X[:, 1])
    assert_allclose(fit.coef, [rest.coef[0], 1 - 2 * rest.coef[0], rest.coef[0]], rtol=1e-13)
    assert_allclose(fit.stderr, rest.stderr * [1, 2, 1], rtol=1e-10)


def test_bounds_that_meet_and_bounds_out_of_scale():
    X, y, _ = problem(0)
    fit = lsq.ols(X * 1e-150, y * 1e100, bounds=([2e250, 1e-300, 0, 0, 0, 0], [2e250, 2e-300, *[1e308] * 4]))
    assert fit.coef[0] == 2e250
    assert fit.coef[1] in (1e-300, 2e-300)
    with pytest.raises(ValueError, match="1e100 times the size of y"):
        lsq.ols(X, y, bounds=(1e200, None))


def test_a_search_that_does_not_end_is_reported(monkeypatch):
    monkeypatch.setattr(active_set.BoundedSet, "_free_one", lambda *_: 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = lsq.summarize(*problem(0)[:2]).lasso(0.01, bounds=(-1, 1))
    assert not fit.converged
    assert lsq.ConvergenceWarning in [each.category for each in caught]


@pytest.mark.parametrize("repeated", [False, True])
def test_block_pivoting_proposes_the_support_of_a_wide_nonnegative_fit(monkeypatch, repeated):
    """Equal columns are freed together, which leaves the work to SciPy."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((40, 55))
    A = np.tile(A / np.linalg.norm(A, axis=0), 1 + repeated)
    y = rng.standard_normal(40)
    expected = np.flatnonzero(optimize.nnls(A, y)[0])
    if not repeated:
        monkeypatch.delattr(optimize, "nnls")
    assert set(nonnegative_support(A, y) % 55) == set(expected % 55)
