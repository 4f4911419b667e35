"""The kernels that work row by row, against exact arithmetic or the portable code."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lsq_scale._backends import NUMPY, Block
from lsq_scale._backends.cuda import row_plans
from lsq_scale._backends.cuda.row_plans import COLUMNS, NORMS
from lsq_scale._backends.descent import Steps, SvrgEpoch
from lsq_scale._numerics.double import Double, two_product
from lsq_scale._types import EPS

from .problems import design, problem, upload

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("one_blas_thread")]

exact = np.vectorize(Fraction, otypes=[object])

SHAPES = [
    (900, 0, 1, "C", ("f8", "f8", None)),
    (1, 1, 1, "C", ("f8", "f8", "f8")),
    (7_001, 1, 1, "C", ("f8", "f8", "f8")),
    (20, 3, 34, "F", ("f4", "f8", None)),
    (301, 21, 2, "strided", ("f8", "f8", "f4")),
    (101, 12, 3, "C", ("f4", "f8", None)),
    (301, 21, 5, "F selected", ("f4", "f8", None)),
    (31, 300, 1, "C selected", ("f8", "f8", None)),
    (7, COLUMNS, 1, "F", ("f8", "f8", None)),
    (5, COLUMNS + 2, 2, "C selected", ("f8", "f8", "f8")),
]


def nearly_exact(n, p, k, types):
    """Return a block whose residuals are about 1e-6, with its shift and coefficients."""
    host, shift = problem(n, p, k, types)
    host.X[::3] /= 1000  # so that subtracting the shift rounds
    rng = np.random.default_rng(1)
    coef = two_product(rng.normal(size=(1 + p, k)), rng.normal(size=(1 + p, k)))
    Z = design(Block(host.X, host.y), shift)
    host.y[:] = shift[p:] + Z[:, : 1 + p] @ coef.hi + 1e-6 * rng.normal(size=(n, k))
    return host, shift, coef


@pytest.mark.parametrize(("n", "p", "k", "layout", "types"), SHAPES, ids=str)
def test_residuals_in_double_double(cupy, n, p, k, layout, types):
    host, shift, coef = nearly_exact(n, p, k, types)
    backend, block = upload(cupy, host, layout)
    Z = exact(np.c_[host.X.astype(float), host.y.astype(float)]) - exact(shift)
    A = np.c_[np.full(n, Fraction(1)), Z[:, :p]]
    r = Z[:, p:] - A @ (exact(coef.hi) + exact(coef.lo))
    wr = r if host.w is None else r * exact(host.w.astype(float))[:, None]

    found = backend.exact_residuals(block, shift, coef)
    terms = np.abs(A.astype(float)) @ np.abs(coef.hi)
    assert np.abs((exact(found.hi.get()) + exact(found.lo.get()) - r).astype(float) / terms).max() < 2.0**-102
    assert_allclose(found.hi.get(), r.astype(float), rtol=EPS)

    found, rss = backend.residual_products(block, shift, coef, 2)
    sizes = np.abs(design(host, shift)[:, : 1 + p])
    terms = sizes.T @ (sizes @ np.abs(coef.hi))
    assert np.abs((exact(found.hi) + exact(found.lo) - A.T @ wr).astype(float) / terms).max() < 2.0**-104
    assert_allclose(rss, (wr * r).sum(axis=0).astype(float), rtol=4 * EPS)


@pytest.mark.parametrize(("n", "p", "k", "layout", "types"), SHAPES, ids=str)
def test_residuals_in_float64(cupy, n, p, k, layout, types):
    host, shift = problem(n, p, k, types)
    backend, block = upload(cupy, host, layout)
    coef = np.random.default_rng(1).normal(size=(1 + p, k))
    scale = 1.0 + np.arange(k)
    Z = np.abs(design(replace(host, w=None), shift))
    terms = Z[:, : 1 + p] @ np.abs(coef) + Z[:, 1 + p :]
    r = NUMPY.exact_residuals(host, shift, Double.of(coef)).hi
    assert (np.abs(backend.residuals(block, shift, coef, scale).get() / scale - r) < 4 * EPS * terms).all()

    found, rss = backend.residual_products(block, shift, Double.of(coef), 0)
    wanted, wanted_rss = NUMPY.residual_products(host, shift, Double.of(coef), 2)
    weighted = terms if host.w is None else terms * host.w[:, None]
    assert (np.abs(found.hi - wanted.hi) < 4 * EPS * Z[:, : 1 + p].T @ weighted).all()
    assert (np.abs(rss - wanted_rss) < 4 * EPS * (weighted * terms).sum(axis=0)).all()
    assert_array_equal(backend.residual_sums(block, shift, coef)[1], found.hi[1:])


def test_long_float64_sums_go_to_more_blocks(cupy, monkeypatch):
    host, shift = problem(20_001, 1, 1, ("f8", "f8", "f8"))
    backend, block = upload(cupy, host)
    coef = Double.of(np.ones((2, 1)))
    monkeypatch.setattr(row_plans, "_CHAIN", 4)
    found = backend.residual_products(block, shift, coef, 0)[0]
    assert_allclose(found.hi, NUMPY.residual_products(host, shift, coef, 2)[0].hi, rtol=1e-13)


@pytest.mark.parametrize(
    ("layout", "p", "k"),
    [
        ("C", 0, 1),
        ("C", 3, 1),
        ("C offset", 8, 2),
        ("C padded", 150, 3),
        ("F", 3, 1),
        ("F", 150, 3),
        ("strided selected", 7, 16),
        ("C selected", 7, 17),
        ("F", 2 * COLUMNS + 1, 1),
    ],
)
def test_predict(cupy, room, layout, p, k):
    room(100_000)
    host, shift = problem(4_001 if p < 10 else 41, p, 0, ("f4", "f8", None))
    backend, block = upload(cupy, host, layout)
    coef = np.random.default_rng(1).normal(size=(k, 1 + p)).T
    assert_allclose(backend.predict(block, shift, coef).get(), design(host, shift) @ coef, atol=1e-11)


@pytest.mark.parametrize("k", [1, 17])
def test_a_large_intercept_is_rounded_once(cupy, k):
    host, shift = problem(200, 8, 0, ("f4", "f8", None))
    backend, block = upload(cupy, host)
    coef = np.random.default_rng(1).normal(size=(9, k))
    coef[0] = 2.0**52
    assert_array_equal(
        backend.predict(block, shift, coef).get(), 2.0**52 + design(host, shift)[:, 1:] @ coef[1:]
    )


@pytest.mark.parametrize(
    ("n", "p", "layout", "dtype"),
    [
        (5, 0, "C", "f8"),
        (9_001, 3, "F", "f4"),
        (1_601, 21, "strided selected", "i2"),
        (300, NORMS, "C", "f8"),
        (300, NORMS + 1, "F selected", "f4"),
    ],
)
def test_squared_norms(cupy, room, n, p, layout, dtype):
    room(100_000)
    host, shift = problem(n, p, 0, (dtype, "f8", None))
    backend, block = upload(cupy, host, layout)
    full = np.random.default_rng(1).normal(size=(1 + p, 1 + p))
    for matrix in full, np.triu(full), np.triu(full)[:, 1:], np.triu(full, -6), full[:, :1], 0 * full:
        wanted = np.sum((design(host, shift) @ matrix) ** 2, axis=1)
        found = backend.squared_norms(block, shift, matrix).get()
        assert_allclose(found, wanted, rtol=0, atol=1e-14 * wanted.max())


@pytest.mark.parametrize(
    ("n", "p", "k", "layout", "types"),
    [
        (9_001, 3, 1, "C", ("f2", "f4", "f8")),
        (700, 0, 3, "C", ("f8", "f8", None)),
        (301, 70, 0, "F selected", ("f4", "f8", None)),
        (301, 9, 5, "strided", ("f8", "f8", None)),
        (9, COLUMNS + 1, 1, "C selected", ("f8", "f8", None)),
    ],
    ids=str,
)
def test_row_faults(cupy, n, p, k, layout, types):
    host, _ = problem(n, p, k, types)
    values = np.c_[host.X, host.y]
    rng = np.random.default_rng(1)
    for fault in np.nan, np.inf, -np.inf:
        values[rng.integers(2, n, n // 4), rng.integers(p + k, size=n // 4)] = fault
    values[0] = 1.0
    values[1, [0, -1]] = np.nan, np.inf
    values[-1, max(p - 1, 0)] = np.nan
    host = replace(host, X=values[:, :p].astype(types[0]), y=values[:, p:].astype(types[1]))
    backend, block = upload(cupy, host, layout)
    found = backend.row_faults(block).get()
    assert set(found) == {0, 1, 2}
    assert_array_equal(found, NUMPY.row_faults(host), strict=True)


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize(
    ("n", "p", "k", "batch", "layout", "types"),
    [
        (7_001, 1, 1, 3_000, "C", ("f8", "f8", "f8")),
        (7, 1, 1, 1, "C", ("f8", "f8", "f8")),
        (301, 21, 2, 40, "strided", ("f8", "f8", "f4")),
        (301, 21, 5, 100, "F selected", ("f4", "f8", None)),
        (61, 300, 1, 20, "C selected", ("f8", "f8", None)),
        (9, COLUMNS + 2, 1, 2, "C selected", ("f8", "f8", None)),
    ],
    ids=str,
)
def test_svrg_epoch(cupy, n, p, k, batch, layout, types, guarded):
    host, shift = problem(n, p, 1, types)
    backend, block = upload(cupy, host, layout)
    rng = np.random.default_rng(1)
    # A guarded step is too long, so that the guard acts.
    steps = Steps(batch=batch, rate=3.0 if guarded else 0.5 / p, guarded=guarded, seed=(0,))
    plan = SvrgEpoch(
        centre=shift[:p],
        far=np.zeros(p),
        inverse=rng.uniform(0.05, 0.06, p),
        penalty=rng.uniform(0, 0.1, p),
        gradient=rng.normal(size=(p, k)),
        steps=steps,
    )
    weight = n if host.w is None else host.w.sum(dtype=float)
    found = backend.svrg_epoch(block, plan, weight)
    assert_allclose(found, NUMPY.svrg_epoch(host, plan, weight), atol=1e-12)
    assert_array_equal(found, backend.svrg_epoch(block, plan, weight))


def test_automatic_batches_are_few_and_whole_rows(cupy, monkeypatch):
    def batch(n, layout="C"):
        backend, block = upload(cupy, problem(n, 16)[0], layout)
        monkeypatch.setattr(backend, "piece_values", 800)
        return backend.batch_size(block)

    assert [batch(n) for n in (1_599, 1_600, 6_400, 64_000)] == [None, 100, 100, 1_000]
    assert batch(6_400, "F") is None
