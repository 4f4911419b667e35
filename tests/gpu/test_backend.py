"""The QR kernel against exact arithmetic, and what all operations of the CuPy backend have in common."""

import numpy as np
import pytest

from lsq_scale._backends import NUMPY, Block, SelectedRows, backend_of
from lsq_scale._backends.cuda import plans
from lsq_scale._numerics.blas_threads import serial_blas
from lsq_scale._numerics.double import Double
from lsq_scale._numerics.norms import norms
from lsq_scale._types import EPS

from .problems import design, error_in_eps, problem, products, upload

pytestmark = pytest.mark.gpu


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
    by_code = backend.sums_by_code(block, shift, cupy.arange(40, dtype=np.int32), 40, exactly=False)
    np.testing.assert_array_equal(by_code.hi, Z)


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
