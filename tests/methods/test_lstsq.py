"""`lstsq` against NumPy's."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsq_scale as lsq
from tests.exact import conditioned, digits, exact_fit, noisy

X, y = noisy(0, n=60, p=4)


def assert_as_numpy(found, a, b, rcond=None):
    x, residuals, rank, s = np.linalg.lstsq(a, b, rcond)
    assert found[2] == rank
    assert_allclose(found[0], x, rtol=1e-9, atol=1e-13, strict=True)
    assert_allclose(found[1], residuals, rtol=1e-9, strict=True)
    assert_allclose(found[3], s, rtol=1e-11, atol=1e-14 * s.max(initial=0), strict=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (X, y),
        (X, np.column_stack([y, X[:, 0] ** 2])),
        (X[:4], y[:4]),
        (X[:3], y[:3, None]),
        (X[:, [0, 1, 1, 2]], y),
        (0 * X, y),
        (X[:0], y[:0]),
        (X[:, :0], np.c_[y, 2 * y]),
    ],
    ids=["tall", "targets", "square", "wide", "dependent", "zero", "empty", "no columns"],
)
def test_the_four_results(backend, a, b):
    assert_as_numpy(lsq.lstsq(backend.put(a), backend.put(b)), a, b)


def test_other_inputs(tmp_path):
    assert_as_numpy(lsq.lstsq(sparse.csr_array(X), y), X, y)
    assert_as_numpy(lsq.lstsq(iter([(X[:9], y[:9]), (X[9:], y[9:])])), X, y)
    assert_as_numpy(lsq.lstsq(X.T, y[:4]), X.T, y[:4])
    kind = np.arange(60) % 2
    pd.DataFrame({"y": y, "x": X[:, 0], "kind": kind}).to_parquet(tmp_path / "data.parquet")
    design = np.column_stack([np.ones(60), kind, X[:, 0]])
    assert_as_numpy(lsq.lstsq("y ~ C(kind) + x", tmp_path / "data.parquet"), design, y)
    assert_as_numpy(lsq.lstsq("y ~ x - 1", tmp_path / "data.parquet"), X[:, :1], y)


@pytest.mark.parametrize(("rcond", "rank"), [(-1, 4), (1e-5, 3), (1e-3, 2), (0.5, 1)])
def test_rcond_cuts_off_singular_values(rcond, rank):
    a = conditioned(np.random.default_rng(1), 60, 4, 1e6)
    found = lsq.lstsq(a, y, rcond)
    assert found[2] == rank
    assert_as_numpy(found, a, y, rcond)


def truncated(a, b, rank):
    with mpmath.workdps(60):
        U, s, Vt = mpmath.svd_r(mpmath.matrix(a.tolist()))
        z = U.T * mpmath.matrix(b.tolist())
        return np.array([float(sum(Vt[i, j] * z[i] / s[i] for i in range(rank))) for j in range(a.shape[1])])


@pytest.mark.parametrize("shape", ["tall", "wide", "dependent"])
@pytest.mark.parametrize("unit", [1.0, 1e-150])
def test_a_solution_that_is_cut_off_keeps_its_digits(shape, unit, backend):
    a = conditioned(np.random.default_rng(1), 12, 6, 1e13) * unit
    a = {"tall": a, "wide": a.T, "dependent": a[:, [0, 1, 2, 3, 4, 4, 0]]}[shape]
    b = y[: len(a)]
    x, _, rank, _ = lsq.lstsq(backend.put(a), backend.put(b), rcond=1e-12)
    assert rank == 5
    assert digits(x, truncated(a, b, rank)) > 14


def test_a_cut_between_close_singular_values_keeps_its_digits():
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(rng.standard_normal(shape))[0] for shape in ((12, 4), (4, 4)))
    a = U * [1, 0.1, 1e-3 + 1e-12, 1e-3 - 1e-12] @ V
    assert digits(lsq.lstsq(a, y[:12], rcond=1e-3)[0], truncated(a, y[:12], 3)) > 14


def test_a_cut_that_cannot_be_refined_is_warned_of():
    a = conditioned(np.random.default_rng(1), 60, 6, 1e13)
    with pytest.warns(lsq.AccuracyWarning, match="read the rows again"):
        lsq.lstsq(iter([(a, y)]), rcond=1e-12)
    with pytest.warns(lsq.AccuracyWarning, match="little more than rounding"):
        lsq.lstsq(np.diag([1, 0.5 + 4e-16, 0.5 - 4e-16]), y[:3], rcond=0.5)


def test_without_rcond_the_rank_is_free_of_units_and_the_digits_are_kept():
    a = conditioned(np.random.default_rng(1), 60, 4, 1e10) * [1, 1e-30, 1e12, 1]
    x, residuals, rank, _ = lsq.lstsq(a, y)
    exact = exact_fit(a, y, intercept=False)
    assert np.linalg.lstsq(a, y)[2] < rank == 4
    assert digits([*x, *residuals], [*exact.coef, exact.rss]) > 11


def test_an_rcond_that_keeps_rounding_is_warned_of():
    a = np.column_stack([X[:, :2], X[:, :2] @ [0.1, 0.7]])
    with pytest.warns(lsq.AccuracyWarning, match="only 2 are more than rounding"):
        lsq.lstsq(a, y, rcond=0)


def test_refusals():
    with pytest.raises(TypeError, match="complex"):
        lsq.lstsq(X * 1j, y)
    with pytest.raises(ValueError, match="rcond must be"):
        lsq.lstsq(X, y, np.nan)
