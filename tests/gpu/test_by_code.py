"""Counting, sorting and summing by code, against exact arithmetic or the portable code."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lsq_scale._backends import NUMPY, backend_of

from .problems import design, problem, upload

pytestmark = pytest.mark.gpu

SPREADS = {
    "even": lambda rng, n, count: rng.integers(count, size=n),
    "sorted": lambda rng, n, count: np.sort(rng.integers(count, size=n)),
    "skewed": lambda rng, n, count: (count // 2 + rng.zipf(1.3, n)) % count,
    "one": lambda rng, n, count: np.full(n, count - 1),
}


def codes_of(n, count, spread):
    return SPREADS[spread](np.random.default_rng(1), n, count).astype(np.int32)


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(("n", "count"), [(1, 1), (30_001, 2), (999, 257), (9_000, 4_096), (9_000, 65_537)])
def test_counting_and_sorting(cupy, n, count, spread):
    host = codes_of(n, count, spread)
    codes = cupy.asarray(np.repeat(host, 2))[::2]
    backend = backend_of(codes)
    assert_array_equal(backend.count_codes(codes, count), NUMPY.count_codes(host, count), strict=True)
    rows, ends = backend.rows_by_code(codes, count)
    wanted_rows, wanted_ends = NUMPY.rows_by_code(host, count)
    assert_array_equal(rows.get(), wanted_rows.astype(np.int32), strict=True)
    assert_array_equal(ends, wanted_ends)


@pytest.mark.parametrize(
    ("first", "end", "count", "seed"),
    [(0, 1, 2, 0), (3, 9_001, 5, 2**64 - 1), (2**40 + 1, 2**40 + 700, 129, 2**63)],
)
def test_dealt(cupy, first, end, count, seed):
    like = cupy.empty(1)
    found = backend_of(like).dealt(like, first, end, count, seed).get()
    assert_array_equal(found, NUMPY.dealt(np.empty(1), first, end, count, seed), strict=True)


def exact_sums(terms, codes, count):
    """Return the sums, correctly rounded, and what the rounding lost."""
    hi, lo = np.zeros((2, count, terms.shape[1]))
    for code in np.unique(codes):
        for j, column in enumerate(terms[codes == code].T.tolist()):
            hi[code, j] = math.fsum(column)
            lo[code, j] = math.fsum([*column, -hi[code, j]])
    return hi, lo


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(
    ("n", "count", "p", "k", "layout", "types"),
    [
        (1, 1, 0, 0, "C", ("f8", "f8", "f8")),
        (17, 3, 2, 1, "C", ("f8", "f8", None)),
        (50_001, 2, 0, 0, "C", ("f8", "f8", "f8")),
        (3_001, 5_000, 3, 2, "F selected", ("f4", "i8", "f4")),
        (1_003, 40, 70, 0, "strided", ("f8", "f8", "f8")),
        (40, 3, 2_400, 1, "C", ("f8", "f8", None)),
    ],
    ids=str,
)
def test_sums_by_code(cupy, n, count, p, k, layout, types, spread):
    host, shift = problem(n, p, k, types)
    terms = design(replace(host, w=None), shift)
    if host.w is not None:
        host.w[::2] *= -1
        terms *= host.w[:, None]
    backend, block = upload(cupy, host, layout)
    codes = codes_of(n, count, spread)
    hi, lo = exact_sums(terms, codes, count)
    sizes = exact_sums(np.abs(terms), codes, count)[0]

    found = backend.sums_by_code(block, shift, cupy.asarray(codes), count, exactly=True)
    assert (np.abs((found.hi - hi) + (found.lo - lo)) <= 2.0**-102 * sizes).all()
    rounded = backend.sums_by_code(block, shift, cupy.asarray(codes), count, exactly=False)
    assert (np.abs(rounded.hi - hi) <= 2.0**-51 * sizes).all()
    assert not rounded.lo.any()


def test_a_large_table_is_made_some_columns_at_a_time(cupy, room):
    host, shift = problem(500, 7, 1)
    backend, block = upload(cupy, host)
    codes = cupy.asarray(codes_of(500, 1_000, "skewed"))
    whole = backend.sums_by_code(block, shift, codes, 1_000, exactly=True)
    room(40_000)
    in_slabs = backend.sums_by_code(block, shift, codes, 1_000, exactly=True)
    assert np.abs((whole - in_slabs).hi).max() < 1e-26


def test_five_million_codes(cupy):
    host, shift = problem(2_000, 0, 0, ("f8", "f8", "f8"))
    backend, block = upload(cupy, host)
    codes = codes_of(2_000, 5_000_000, "even")
    found = backend.sums_by_code(block, shift, cupy.asarray(codes), 5_000_000, exactly=False)
    assert_array_equal(found.hi[:, 0], np.bincount(codes, host.w, 5_000_000))
