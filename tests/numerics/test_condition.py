"""The condition number is bounded for free, and worked out only when it is asked for."""

import pickle
import tracemalloc

import numpy as np
import pytest

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._methods.direct import first_solution
from lsq_scale._solvers.ols import least_squares
from tests.exact import conditioned, noisy


@pytest.fixture
def svds(monkeypatch):
    """The shapes of the matrices whose singular values were taken."""
    shapes, svd = [], np.linalg.svd
    monkeypatch.setattr(np.linalg, "svd", lambda A, **options: shapes.append(A.shape) or svd(A, **options))
    return shapes


def condition_of(X, y):
    solution = first_solution(open_data(X, y, {}), "auto", least_squares)
    return solution.system.rank.condition, solution.factor.method


def kappa(X):
    centred = X - X.mean(axis=0)
    return np.linalg.cond(centred / centred.std(axis=0))


@pytest.mark.parametrize("p", [1, 5, 60])
@pytest.mark.parametrize("condition", [1, 1e3, 1e8])
def test_the_bound_holds_and_is_within_a_factor_p(p, condition):
    rng = np.random.default_rng(p)
    X = conditioned(rng, 200, p, condition) * 10 ** rng.uniform(-5, 5, p)
    found = condition_of(X, X.sum(axis=1) + rng.random(200))[0]
    bound, exact = found.upper, kappa(X)
    assert exact * (1 - 1e-6) <= bound <= p * exact * (1 + 1e-6)
    assert found.at_most(1.01 * exact) and not found.at_most(0.99 * exact)
    assert found.value == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("function", [lsq.ols, lsq.ridge, lsq.lasso])
def test_a_fit_takes_no_svd_until_its_condition_number_is_read(function, svds):
    X, y = noisy(0, n=300, p=60)
    fit = function(X, y)
    assert svds == []
    found = [fit.condition_number, fit.condition_number]
    assert svds == [(60, 60)]
    assert found == pytest.approx([kappa(X)] * 2, rel=1e-10)


def test_a_loose_bound_does_not_call_for_qr():
    rng = np.random.default_rng(0)
    X = conditioned(rng, 400, 120, 1500)
    found, method = condition_of(X, X.sum(axis=1) + rng.random(400))
    assert found.value < 2000 < found.upper
    assert method == "gram"


def test_a_pickle_holds_the_value_and_not_the_triangle():
    X, y = noisy(0, n=300, p=100)
    pickled = pickle.dumps(lsq.ridge(X, y))
    assert len(pickled) < 8 * 100 * 100 / 4
    assert pickle.loads(pickled).condition_number == lsq.ridge(X, y).condition_number


def test_a_fit_does_not_keep_the_factor_of_its_targets():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((500, 3)), rng.standard_normal((500, 400))
    lsq.ols(X, Y)  # so that the imports are done
    tracemalloc.start()
    try:
        fit = lsq.ols(X, Y)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 8 * 400 * 400 / 4
    assert fit.condition_number == pytest.approx(kappa(X))
