"""Each operation of the CuPy backend against exact arithmetic, on a GPU or under the emulation."""

from fractions import Fraction

import numpy as np
import pytest

from lsq_scale._backends import NUMPY, Block, SelectedRows, backend_of
from lsq_scale._backends.cuda import plans
from lsq_scale._numerics.blas_threads import serial_blas
from lsq_scale._numerics.double import Double, two_product
from lsq_scale._numerics.norms import norms
from lsq_scale._types import EPS

from .problems import design, error_in_eps, problem, products, upload

pytestmark = pytest.mark.gpu

LAYOUTS = ["C", "F", "strided"]


def assert_is_factor(R, Z):
    assert R.shape == (min(Z.shape), Z.shape[1])
    assert not np.tril(R, -1).any()
    unit = np.frexp(norms(Z, 0))[1]
    R, Z = np.ldexp(R, -unit), np.ldexp(Z, -unit)
    allowed = 16
    if Z.shape[1] > plans.HOUSEHOLDER:  # a library's work, which is held to the standard of LAPACK
        allowed = max(allowed, 2 * error_in_eps(products(np.linalg.qr(Z, mode="r")), Z))
    assert error_in_eps(products(R), Z) < allowed


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with serial_blas():
        yield


@pytest.mark.parametrize(
    ("p", "k", "types"),
    [(10, 1, ("f8", "i8", "f8")), (22, 1, ("f8", "f8", "f8")), (300, 40, ("f4", "f8", "f4"))],
    ids=str,
)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_shows_despite_a_zero_weight(cupy, p, k, types, bad):
    host, shift = problem(400, p, k, types)
    host.X[-1, 4], host.w[-1] = bad, 0
    backend, block = upload(cupy, host, "strided")
    assert np.flatnonzero(~np.isfinite(backend.gram(block, shift).diagonal())).tolist() == [5]
    assert not np.isfinite(backend.r_factor(block, shift)).all()


@pytest.mark.parametrize(
    ("n", "p", "k", "layout", "types"),
    [
        (5_000, 0, 1, "C", ("f8", "f8", None)),
        (3, 6, 1, "C", ("f8", "f8", None)),
        (8, 6, 1, "C", ("f8", "f8", None)),
        (20_011, 6, 0, "C", ("f8", "f8", None)),
        (4_001, 16, 3, "strided", ("f8", "i8", "f8")),
        (2_001, 64, 1, "F", ("f4", "f8", "f4")),
        (300, plans.HOUSEHOLDER - 2, 1, "C", ("f8", "f8", None)),
        (100, 300, 1, "C", ("f8", "f8", None)),
        (3, 6, 1, "F selected", ("f8", "f8", None)),
        (4_001, 16, 3, "strided selected", ("f4", "f8", "f8")),
        (100, 300, 1, "C selected", ("f8", "f8", None)),
    ],
    ids=str,
)
def test_r_factor(cupy, n, p, k, layout, types):
    host, shift = problem(n, p, k, types)
    backend, block = upload(cupy, host, layout)
    R = backend.r_factor(block, shift)
    assert_is_factor(R, design(host, shift))
    assert np.array_equal(R, backend.r_factor(block, shift))


@pytest.mark.parametrize("p", [12, 300])
@pytest.mark.parametrize("scale", [1.0, 1e200, 1e-200])
def test_r_factor_of_awkward_columns(cupy, p, scale):
    host, _ = problem(1_500, p)
    X = host.X
    X[:, 1], X[:, 2], X[:, 4] = X[:, 0], 0, 0.1
    X[:, 3] *= scale
    X[:, 5] = X[:, 6] + 1e-11 * X[:, 5]
    X[100:, 7] *= 1e-160  # the squares of whole tiles are subnormal
    X[:, 8] /= scale
    backend, block = upload(cupy, host)
    R, Z = backend.r_factor(block, np.zeros(p + 1)), design(host, 0)
    assert_is_factor(R, Z)
    assert not R[:, 3].any()
    # Squaring would hide these: a duplicate, and a pair that differs in the twelfth digit.
    assert np.linalg.norm(R[:, 1] - R[:, 2]) < 16 * EPS * np.linalg.norm(R[:, 1])
    assert np.linalg.norm(R[:, 6] - R[:, 7]) == pytest.approx(np.linalg.norm(Z[:, 6] - Z[:, 7]), rel=1e-4)


def exact_residual_products(host, shift, coef):
    exact = np.vectorize(Fraction, otypes=[object])
    Z = exact(np.c_[host.X.astype(float), host.y.astype(float)]) - exact(shift)
    A = np.c_[np.full(host.n, Fraction(1)), Z[:, : host.p]]
    r = Z[:, host.p :] - A @ (exact(coef.hi) + exact(coef.lo))
    wr = r if host.w is None else r * exact(host.w.astype(float))[:, None]
    return A.T @ wr, (wr * r).sum(axis=0).astype(float), exact


@pytest.mark.parametrize(
    ("n", "p", "k", "layout", "types"),
    [
        (900, 0, 1, "C", ("f8", "f8", None)),
        (7_001, 1, 1, "C", ("f8", "f8", "f8")),
        (20, 3, plans.TARGETS + 2, "F", ("f4", "f8", None)),
        (301, 21, 2, "strided", ("f8", "f8", "f4")),
        (31, 300, 1, "C", ("f8", "f8", None)),
        (7, plans.RESIDUALS, 1, "F", ("f8", "f8", None)),
        (5, plans.RESIDUALS + 1, 1, "C", ("f8", "f8", None)),
        (2_001, 1, 1, "C selected", ("f8", "f8", "f8")),
        (301, 21, 2, "F selected", ("f4", "f8", None)),
        (31, 300, 1, "C selected", ("f8", "f8", None)),
    ],
    ids=str,
)
def test_residual_products(cupy, n, p, k, layout, types):
    host, shift = problem(n, p, k, types)
    host.X[::3] /= 1000  # so that subtracting the shift rounds
    rng = np.random.default_rng(1)
    coef = two_product(rng.normal(size=(1 + p, k)), rng.normal(size=(1 + p, k)))
    Z = design(Block(host.X, host.y), shift)
    host.y[:] = shift[p:] + Z[:, : 1 + p] @ coef.hi + 1e-6 * rng.normal(size=(n, k))
    backend, block = upload(cupy, host, layout)
    found, rss = backend.residual_products(block, shift, coef, 2)

    wanted, wanted_rss, exact = exact_residual_products(host, shift, coef)
    A = np.abs(design(host, shift)[:, : 1 + p])
    terms = A.T @ (A @ np.abs(coef.hi))
    assert np.abs((exact(found.hi) + exact(found.lo) - wanted).astype(float) / terms).max() < 2.0**-104
    np.testing.assert_allclose(rss, wanted_rss, rtol=4 * EPS)


@pytest.mark.parametrize("layout", ["C", "C selected"])
@pytest.mark.parametrize("p", [22, 300])
def test_long_blocks_are_cut_into_launches(cupy, monkeypatch, p, layout):
    from lsq_scale._backends.cuda import qr

    monkeypatch.setattr(plans, "rows_at_once", lambda card, operations: 50)
    monkeypatch.setattr(qr, "_TILE_VALUES", 30_000)
    monkeypatch.setattr(qr, "_CHAIN", 2)
    host, shift = problem(1_003, p, 1, ("f8", "f8", "f8" if p == 22 else None))
    backend, block = upload(cupy, host, layout)
    assert error_in_eps(backend.gram(block, shift), design(host, shift)) < 8
    assert_is_factor(backend.r_factor(block, shift), design(host, shift))
    coef = Double.of(np.ones((1 + p, 1)))
    (found, rss), (wanted, wanted_rss) = (
        b.residual_products(rows, shift, coef, 2) for b, rows in ((backend, block), (NUMPY, host))
    )
    np.testing.assert_allclose(found.hi, wanted.hi, rtol=EPS)
    np.testing.assert_allclose(rss, wanted_rss, rtol=8 * EPS)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p", "k"), [(1, 1, 0), (30_001, 3, 1), (500, 70, 2), (9, 0, 1)])
def test_looking(cupy, layout, n, p, k):
    host, _ = problem(n, p, k, ("f4", "f8", None))
    if p > 2:
        host.X[:, 0], host.X[n // 2, 1], host.X[-1, 2] = 0, np.nan, -np.inf
    backend, block = upload(cupy, host, layout)
    values, found = np.c_[host.X, host.y], backend.column_ranges(block)
    np.testing.assert_array_equal([found.least, found.most], [values.min(axis=0), values.max(axis=0)])
    for columns in ([0], [0, p + k - 1]):
        assert backend.any_nonzero(block, np.array(columns)) == values[:, columns].any()
    rows = np.array([n - 1, 0, n // 2, 0])
    np.testing.assert_array_equal(backend.sample(block, rows), values[rows])
    np.testing.assert_array_equal(backend.as_float64(block.X).get(), host.X)
    np.testing.assert_array_equal(backend.row_faults(block).get() != 0, ~np.isfinite(values).all(axis=1))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_subnormal_values_survive(cupy, dtype):
    host = np.arange(-3, 4).astype(dtype) * np.finfo(dtype).smallest_subnormal
    values = cupy.asarray(host)
    backend = backend_of(values)
    np.testing.assert_array_equal(backend.as_float64(values).get(), host)
    found = backend.weight_stats(values)
    assert (found.least, found.most) == (host[0], host[-1])


@pytest.mark.parametrize(("n", "dtype"), [(1, "f8"), (40_001, "f8"), (3_000, "?")])
def test_weights(cupy, n, dtype):
    host = problem(n, 0, 1, ("f8", "f8", dtype))[0].w
    host[1::3] = 0
    w = cupy.asarray(host[::-1].copy())[::-1]
    backend, positive = backend_of(w), host[host > 0].astype(float)
    found = backend.weight_stats(w)
    assert (found.least, found.most) == (host.min(), host.max())
    assert found.log_sum == pytest.approx(np.log(positive).sum(), rel=1e-15)


@pytest.mark.parametrize(
    ("layout", "p", "k"),
    [
        *(
            (layout, p, k)
            for layout in LAYOUTS
            for p, k in [(0, 1), (3, 1), (150, 3), (7, plans.PREDICTED + 1)]
        ),
        *((f"{layout} selected", p, k) for layout in LAYOUTS for p, k in [(3, 1), (150, 3)]),
    ],
)
def test_predict(cupy, layout, p, k):
    host, shift = problem(4_001 if p < 10 else 201, p, 0, ("f4", "f8", None))
    backend, block = upload(cupy, host, layout)
    coef = np.random.default_rng(1).normal(size=(k, 1 + p)).T
    np.testing.assert_allclose(
        backend.predict(block, shift, coef).get(), design(host, shift) @ coef, atol=1e-11
    )


@pytest.mark.parametrize("p", [1, 15])
def test_offsets_past_32_bits(cupy, p):
    # Few of these 5 GB are touched, so under the emulation they take no memory.
    host, shift = problem(40, p, 0, ("i1", "f8", None))
    try:
        X = cupy.zeros((40, 2**27), np.int8)[:, :p]
    except MemoryError:
        pytest.skip("this needs 5 GB")
    X[...] = cupy.asarray(host.X)
    backend, block, Z = backend_of(X), Block(X, cupy.empty((40, 0))), design(host, shift)
    assert error_in_eps(backend.gram(block, shift), Z) < 8
    assert_is_factor(backend.r_factor(block, shift), Z)
    np.testing.assert_array_equal(backend.column_ranges(block).most, host.X.max(axis=0))
    np.testing.assert_array_equal(backend.sample(block, np.arange(40)), host.X)
    np.testing.assert_allclose(backend.predict(block, shift, np.ones((1 + p, 1))).get()[:, 0], Z.sum(axis=1))


def test_selected_offsets_past_32_bits(cupy):
    host, shift = problem(2, 15, 0, ("i1", "f8", None))
    try:
        X = cupy.zeros((40, 2**27), np.int8)[:, :15]
    except MemoryError:
        pytest.skip("this needs 5 GB")
    X[38:] = cupy.asarray(host.X)
    block = Block(SelectedRows(X, cupy.arange(38, 40, dtype=np.int32)), cupy.empty((2, 0)))
    assert error_in_eps(backend_of(X).gram(block, shift), design(host, shift)) < 8


def test_row_numbers_of_another_type_are_refused(cupy):
    X = cupy.ones((4, 2))
    for rows in cupy.arange(2), cupy.arange(4, dtype=np.int32)[::2]:
        with pytest.raises(TypeError, match="contiguous vector"):
            backend_of(X).gram(Block(SelectedRows(X, rows), X[:2]), np.zeros(4))


def test_packed_records_are_refused(cupy, emulated):
    X = cupy.ndarray(np.ones((5, 1), [("x", "f8"), ("flag", "i4")])["x"])
    with pytest.raises(ValueError, match="not aligned"):
        backend_of(X).gram(Block(X, X), np.zeros(2))


def test_the_namespace_follows_the_standard(cupy):
    X = cupy.asarray(np.eye(3, 2))
    xp = backend_of(X).xp
    ones = xp.ones((3, 1), dtype=xp.float64, device=X.device)
    R = xp.linalg.qr(xp.concat([X, ones], axis=1)).R
    np.testing.assert_allclose(xp.vecdot(R, R, axis=0).get(), [1, 1, 3])
