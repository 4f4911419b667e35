"""The rank from the inverse, and the solution of minimum norm."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

import lsq_scale as lsq
from lsq_scale._numerics.norms import norms
from lsq_scale._solvers.minimum_norm import Dependence, minimum_norm
from lsq_scale._solvers.rank import find_rank
from tests.exact import conditioned, digits


@pytest.mark.parametrize("p", [2, 30, 70])
@pytest.mark.parametrize("least", [0.3, 0.9, 1.1, 1.9, 50])
def test_the_rank_counts_the_singular_values_above_the_noise(p, least):
    R = np.linalg.qr(conditioned(np.random.default_rng(p), 100, p, 1e6), mode="r")
    values = np.linalg.svd(R, compute_uv=False)
    noise = np.full(p, values[-1] / least)
    assert len(find_rank(R, norms(R, 0), noise).independent) == np.count_nonzero(values > noise)


def test_a_dependence_that_no_pivot_shows():
    """Each pivot is 1, but the inverse grows a thousandfold with each column, and overflows."""
    p = 120
    R = np.eye(p) - np.triu(np.full((p, p), 1e3), 1)
    assert len(find_rank(R, norms(R, 0), np.full(p, 1e-9)).dependent) == 1


@pytest.mark.parametrize(("independent", "dependent"), [(5, 2), (3, 3), (2, 6)])
@pytest.mark.parametrize("span", [0, 10, 200])
def test_minimum_norm_keeps_the_digits_of_every_coefficient(independent, dependent, span):
    p = independent + dependent
    for seed in range(10):
        rng = np.random.default_rng(seed)
        T = rng.uniform(-2, 2, (independent, dependent)) * (rng.random((independent, dependent)) < 0.7)
        exponent = rng.integers(-span, span + 1, p)
        beta = rng.uniform(1, 2, (independent, 1))
        dependence = Dependence(np.arange(independent), np.arange(independent, p), T)
        with mpmath.workdps(600):
            # In the user's units the shortest solution is Aᵀ(AAᵀ)⁻¹β, for A = [I T]·2**exponent.
            unit = mpmath.diag([mpmath.mpmathify(Fraction(2) ** int(e)) for e in exponent])
            A = mpmath.matrix(np.c_[np.eye(independent), T].tolist()) * unit
            exact = unit * A.T * mpmath.lu_solve(A * A.T, mpmath.matrix(beta.tolist()))
        found = minimum_norm(dependence, exponent, beta, 1e-13)
        assert digits(found[:, 0], [float(value) for value in exact]) >= 12, seed


def test_a_penalised_fit_gives_no_rank_that_its_gram_matrix_cannot_tell():
    x, z, y = np.random.default_rng(0).standard_normal((3, 200))
    near = np.column_stack([x, x + 1e-9 * z])
    fit = lsq.ridge(near, y, 1.0)
    assert (fit.method, fit.rank, fit.condition_number) == ("gram", None, None)
    assert "rank" not in str(fit)
    fit = lsq.ridge(near, y, 1.0, method="tsqr")
    assert fit.rank == 2
    assert fit.condition_number == pytest.approx(np.linalg.cond(near - near.mean(axis=0)), rel=1e-3)
    assert lsq.ridge(np.column_stack([x, np.full(200, 3.0)]), y, 1.0).rank == 1
