"""Seeded comparisons with exact arithmetic, and the choice of method."""

import warnings

import numpy as np
import pytest
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._backends import NUMPY, Block
from tests.exact import conditioned, digits, exact_fit, noisy, parameters, repeated


def random_problem(seed):
    """Vary the conditioning, the units, the origin, the noise, the weights and the intercept."""
    rng = np.random.default_rng(seed)
    n, p = rng.integers(20, 60), rng.integers(1, 7)
    condition, intercept = 10.0 ** rng.uniform(0, 10), bool(rng.random() < 0.8)
    X = conditioned(rng, n, p, condition)
    y = X @ rng.uniform(1, 2, p) + 10.0 ** rng.uniform(-8, 0) * rng.standard_normal(n) + 3 * intercept
    origin = rng.choice([0, 1], p) * 10.0 ** rng.uniform(0, 11 - np.log10(condition), p)
    X = (X + origin * intercept) * 10.0 ** rng.uniform(-12, 12, p)
    weights = 10.0 ** rng.uniform(-2, 2, n) * (rng.random(n) < 0.9) if rng.random() < 0.5 else None
    return X, y, weights, intercept, int(rng.integers(3, n))


@pytest.mark.parametrize("seed", range(25))
def test_small_data_has_every_digit(backend, seed):
    X, y, w, intercept, rows = random_problem(seed)
    exact = exact_fit(X, y, w, intercept)
    X, y, w = (backend.put(a, rows) for a in (X, y, w))
    fit = lsq.ols(X, y, weights=w, intercept=intercept)
    assert digits(parameters(fit), exact.parameters) >= 14.5
    assert digits(fit.rss, exact.rss) >= 13
    assert digits(fit.stderr, exact.stderr) >= min(9, 14.5 - np.log10(fit.condition_number))


@pytest.mark.parametrize("seed", range(100, 112))
def test_large_data_has_eleven_digits(backend, seed):
    X, y, w, intercept, _ = random_problem(seed)
    exact = exact_fit(X, y, w, intercept)
    X, y, w = map(backend.put, repeated(60_000, X, y, w))
    assert digits(parameters(lsq.ols(X, y, weights=w, intercept=intercept)), exact.parameters) >= 11


@pytest.mark.parametrize("seed", range(200, 215))
def test_ridge_has_every_digit(backend, seed):
    X, y, w, intercept, rows = random_problem(seed)
    alpha = 10.0 ** np.random.default_rng(seed).uniform(-6, 6)
    exact = exact_fit(X, y, w, intercept, alpha)
    X, y, w = (backend.put(a, rows) for a in (X, y, w))
    fit = lsq.ridge(X, y, alpha, weights=w, intercept=intercept)
    assert digits(parameters(fit), exact.parameters) >= 13
    assert digits(fit.rss, exact.rss) >= 11


def test_without_refinement_lost_digits_are_announced():
    warned = 0
    for seed in range(300, 400):
        X, y, w, intercept, _ = random_problem(seed)
        exact = exact_fit(X, y, w, intercept)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", lsq.AccuracyWarning)
            fit = lsq.ols(X, y, weights=w, intercept=intercept, refine=False)
        warned += bool(caught)
        assert caught or digits(parameters(fit), exact.parameters) >= 10.5, seed
    assert 20 < warned < 80


@pytest.mark.parametrize(
    ("condition", "method", "passes"), [(10, "gram", 1), (1500, "gram", 2), (1e8, "tsqr", 3)]
)
def test_auto_reads_no_more_than_it_needs(backend, condition, method, passes):
    rng = np.random.default_rng(0)
    X = conditioned(rng, 200, 6, condition) + 3
    y = X @ rng.uniform(1, 2, 6) + 0.1 * rng.standard_normal(200)
    fit = lsq.ols(*map(backend.put, repeated(40_000, X, y)))
    assert (fit.method, fit.passes, fit.device) == (method, passes, backend.device)
    assert digits(fit.coef, exact_fit(X, y).coef) >= 11
    centred = X - X.mean(axis=0)
    assert fit.condition_number == pytest.approx(np.linalg.cond(centred / centred.std(axis=0)), rel=1e-5)


def test_refine_true_gives_every_digit_of_large_data(backend):
    X, y = noisy(0, n=100)
    fit = lsq.ols(*map(backend.put, repeated(40_000, X, y)), refine=True)
    assert digits(parameters(fit), exact_fit(X, y).parameters) >= 15.5


def test_a_near_exact_fit_keeps_its_rss(backend):
    X, _ = noisy(0, n=100)
    y = X @ [1.0, 2.0, 3.0] + 1e-6 * np.random.default_rng(1).standard_normal(100)
    fit = lsq.ols(*map(backend.put, repeated(40_000, X, y)))
    assert (fit.method, fit.passes) == ("gram", 2)
    assert digits(fit.rss, 400 * exact_fit(X, y).rss) >= 9


def test_a_large_residual_beside_a_high_condition_number(backend):
    rng = np.random.default_rng(0)
    X = conditioned(rng, 50, 4, 1e9)
    noise = rng.standard_normal(50)
    Q = np.linalg.qr(np.c_[np.ones(50), X])[0]
    y = X.sum(axis=1) + noise - Q @ (Q.T @ noise)
    fit = lsq.ols(backend.put(X), backend.put(y))
    assert digits(fit.coef, exact_fit(X, y).coef) >= 11


def test_gram_refuses_what_it_cannot_solve(backend):
    rng = np.random.default_rng(0)
    X, y = conditioned(rng, 100, 4, 1e9), rng.standard_normal(100)
    for bad in (X, np.c_[y[::-1], y[::-1]]):
        with pytest.raises(ValueError, match='method="tsqr"'):
            lsq.ols(backend.put(bad), backend.put(y), method="gram")
    X = conditioned(rng, 100, 4, 1e4)
    fit = lsq.ols(backend.put(X), backend.put(y), method="gram")
    assert digits(fit.stderr, exact_fit(X, y).stderr) >= 9
    with pytest.warns(lsq.AccuracyWarning, match="standard errors"):
        lsq.ols(backend.put(X), backend.put(y), method="gram", refine=False)


@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_weights_of_extreme_spread(backend, method):
    X, y = noisy(3, n=200)
    w = np.ones(200)
    w[77] = 1e24
    fit = lsq.ols(backend.put(X), backend.put(y), weights=backend.put(w), method=method, refine=False)
    assert digits(parameters(fit), exact_fit(X, y, w).parameters) >= 11


@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_the_same_bits_for_any_thread_count(method):
    X, y = noisy(0, n=700_000)
    fits = [lsq.ols(X, y, method=method, threads=threads) for threads in (1, 2, 5)]
    assert len({parameters(fit).tobytes() + fit.stderr.tobytes() for fit in fits}) == 1


def test_many_columns():
    X, y = noisy(0, n=2500, p=1100)
    fit = lsq.ols(X, y)
    centred = X - X.mean(axis=0)
    expected, _, _, singular = np.linalg.lstsq(centred / centred.std(axis=0), y - y.mean())
    np.testing.assert_allclose(fit.coef, expected / centred.std(axis=0), rtol=1e-9)
    assert fit.condition_number == pytest.approx(singular[0] / singular[-1], rel=1e-3)


@pytest.mark.parametrize("alpha", [1e-12, 1e-9])
def test_a_tiny_penalty_on_dependent_columns(backend, alpha):
    X, y = noisy(0, n=100, p=2)
    X = np.c_[X, X[:, 0], X.sum(axis=1)]
    fit = lsq.ridge(*map(backend.put, repeated(40_000, X, y)), alpha)
    assert digits(parameters(fit), exact_fit(X, y, alpha=alpha / 400).parameters) >= 11


@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_a_residual_near_rounding_keeps_its_rss(backend, method):
    X, _ = noisy(0, n=100)
    y = X @ [1.0, 2.0, 3.0] + 5 + 1e-11 * np.random.default_rng(1).standard_normal(100)
    fit = lsq.ols(*map(backend.put, repeated(40_000, X, y)), method=method)
    assert digits(fit.rss, 400 * exact_fit(X, y).rss) >= 9


def test_one_read_keeps_a_residual_near_rounding_and_takes_an_exact_fit_in_silence():
    X, _ = noisy(0, n=40_000)
    y = X @ [1.0, 2.0, 3.0] + 1e6
    assert lsq.ols(iter([(X, y)])).r2 == 1
    assert lsq.ols(X, y).passes == 2
    X, y = X[:100], y[:100] - 1e6 + 5 + 1e-9 * np.sin(np.arange(100))
    assert digits(lsq.ols(iter([tuple(repeated(40_000, X, y))])).rss, 400 * exact_fit(X, y).rss) >= 9


def test_repeated_sparse_values_do_not_repeat_their_rounding():
    rng = np.random.default_rng(0)
    X = 0.1 * (rng.random((200, 6)) < 0.04)
    y, w = X @ np.arange(1, 7) + 0.3 + 0.1 * (rng.random(200) < 0.3), np.full(200, 0.1)
    many, *rest = repeated(200_000, X, y, w)
    fit, exact = lsq.ols(sparse.csr_array(many), rest[0], weights=rest[1]), exact_fit(X, y, w)
    assert (fit.method, fit.passes) == ("gram", 1)
    assert digits(parameters(fit), exact.parameters) >= 13
    assert digits(fit.rss, 1000 * exact.rss) >= 12


@pytest.mark.parametrize("p", [1, 2, 16])
def test_rounding_errors_of_repeated_values_do_not_pile_up(p):
    rng = np.random.default_rng(p)
    X = rng.choice([0.1, 2.3], (2**20 // (p + 2), p))
    y = 1.37 * X[:, 0] + rng.choice([-1e-2, 1e-2], len(X))
    once, refined = lsq.ols(X, y), lsq.ols(X, y, refine=True)
    assert once.passes == 1
    np.testing.assert_allclose(once.coef[0], refined.coef[0], rtol=1e-14)
    np.testing.assert_allclose(once.rss, refined.rss, rtol=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "p"), [(1, 64), (9_001, 63), (9_001, 64), (3_333, 300)])
def test_the_gram_of_uneven_tiles_is_exact_on_whole_numbers(n, p, order):
    rng = np.random.default_rng(p)
    values, root = rng.integers(-9, 9, (n, p + 2)).astype(float), rng.integers(0, 4, n)
    block = Block(np.asarray(values[:, :p], order=order), values[:, p:], root**2)
    Z = np.c_[np.ones(n), values - values[0]] * root[:, None]
    np.testing.assert_array_equal(NUMPY.gram(block, values[0]), Z.T @ Z)
