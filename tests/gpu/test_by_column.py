"""The values, ranges and sums of columns, and the weights' statistics."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lsq_scale._backends import backend_of
from lsq_scale._types import EPS

from .problems import problem, upload

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("layout", ["C", "F", "strided", "C selected", "F selected"])
@pytest.mark.parametrize(("n", "p", "k"), [(1, 1, 0), (30_001, 3, 1), (500, 70, 2), (9, 0, 1)])
def test_looking(cupy, layout, n, p, k):
    host, _ = problem(n, p, k, ("f4", "f8", None))
    if p > 2:
        host.X[:, :3] = 0
        host.X[n // 2, 1] = np.nan
        host.X[-1, 2] = -np.inf
    backend, block = upload(cupy, host, layout)
    values = np.c_[host.X, host.y]
    found = backend.column_ranges(block)
    assert_array_equal([found.least, found.most], [values.min(axis=0), values.max(axis=0)])
    for columns in ([0], [0, p + k - 1]):
        assert backend.any_nonzero(block, np.array(columns)) == values[:, columns].any()
    rows = np.array([n - 1, 0, n // 2, 0])
    assert_array_equal(backend.sample(block, rows), values[rows])
    assert_array_equal(backend.as_float64(block.X).get(), host.X)
    assert_array_equal(backend.as_float64(block.X[::3, :]).get(), host.X[::3])
    for dtype in np.int32, np.int64:
        selection = backend.select(block, cupy.asarray(rows.astype(dtype)))
        assert_array_equal(backend.sample(selection, np.arange(4)), values[rows])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_subnormal_values_survive(cupy, dtype):
    host = np.arange(-3, 4).astype(dtype) * np.finfo(dtype).smallest_subnormal
    values = cupy.asarray(host)
    backend = backend_of(values)
    assert_array_equal(backend.as_float64(values).get(), host)
    found = backend.weight_stats(values)
    assert (found.least, found.most) == (host[0], host[-1])


@pytest.mark.parametrize(("n", "dtype"), [(1, "f8"), (40_001, "f8"), (3_000, "u1")])
def test_weights(cupy, n, dtype):
    host = problem(n, 0, 1, ("f8", "f8", dtype))[0].w
    w = cupy.asarray(host[::-1].copy())[::-1]
    found = backend_of(w).weight_stats(w)
    assert (found.least, found.most) == (host.min(), host.max())
    assert found.log_sum == pytest.approx(math.fsum(np.log(host.astype(float))), rel=1e-15)


@pytest.mark.parametrize("bad", [0.0, -1.0, np.inf, np.nan])
def test_a_weight_that_is_not_usable(cupy, bad):
    host = np.ones(3_000)
    host[2_222] = bad
    w = cupy.asarray(host)
    found = backend_of(w).weight_stats(w)
    assert not found.usable
    assert_array_equal([found.least, found.most], [host.min(), host.max()])


@pytest.mark.parametrize(
    ("n", "p", "k", "layout", "types"),
    [
        (1, 0, 1, "C", ("f8", "f8", None)),
        (30_001, 3, 1, "C", ("f8", "f8", None)),
        (501, 70, 2, "strided selected", ("f4", "f8", "f4")),
        (2_049, 5, 0, "F", ("f8", "f8", "f4")),
    ],
    ids=str,
)
def test_column_sums(cupy, n, p, k, layout, types):
    host, shift = problem(n, p, k, types)
    backend, block = upload(cupy, host, layout)
    scale = 1 / np.arange(1, 1 + p + k)
    top = 1.0 if host.w is None else 80.0
    v = np.ones(n) if host.w is None else host.w.astype(float) / top
    z = (np.c_[host.X, host.y] - shift) * scale
    weight, *found = backend.column_sums(block, shift, scale, top)
    assert weight == pytest.approx(math.fsum(v), rel=4 * EPS)
    for sums, terms in zip(found, (v * z.T, v * (z * z).T), strict=True):
        assert (np.abs(sums - [*map(math.fsum, terms)]) <= 4 * EPS * np.abs(terms).sum(axis=1)).all()
