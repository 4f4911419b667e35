"""The kernels of small Gram matrices against the portable code, with bounds checks on."""

from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lsq_scale._backends.compiled.cpu import host
from lsq_scale._backends.grams.records import Earlier, Grams, Rows
from lsq_scale._methods.grouped.rows import host_arithmetic
from lsq_scale._methods.grouped.solutions import Model
from lsq_scale._types import EPS

pytestmark = [
    pytest.mark.usefixtures("kernels"),
    pytest.mark.skipif(not host().is_supported, reason="this processor has no fused multiply-add"),
]

N = 45


def rows_of(m, rng):
    values = np.asfortranarray(rng.normal(1e3, 1, (N, m)))
    values[:, 0] = 1
    low = None if m % 2 else values * rng.normal(0, 1e-17, (N, m)) * (np.arange(m) > 0)
    w = rng.uniform(0.5, 2, N) * (rng.random(N) > 0.1)
    values[w == 0, 1:] = np.nan
    return Rows(values=values, low=low, w=w)


def assert_same(arithmetic, found, expected):
    """The origins may differ, so both are moved to one."""
    layout = expected.layout
    assert_array_equal(found.count, expected.count)
    origins = Grams(expected.table.copy(), layout)
    for part in origins.sums.parts:
        part[:] = 0
    each = np.arange(len(found))
    difference = (arithmetic.merged(found, each, origins, each).sums - expected.sums).rounded[
        :, layout.triangle
    ]
    assert np.abs(difference).max() <= 100 * EPS**layout.parts * np.abs(expected.sums.rounded).max()


@pytest.mark.parametrize("parts", [2, 3])
@pytest.mark.parametrize(("p", "k", "intercept"), [(0, 1, True), (2, 2, False), (6, 1, True), (7, 1, True)])
def test_each_operation(p, k, intercept, parts):
    rng = np.random.default_rng(p)
    model = Model(p=p, k=k, intercept=intercept)
    layout = model.layout(parts)
    rows = rows_of(model.m, rng)
    compiled = host_arithmetic(large=True)
    portable = host_arithmetic(large=False)
    assert type(compiled) is not type(portable)
    codes = rng.integers(0, 2, N).astype(np.int32)
    with np.errstate(all="ignore"):
        totals = portable.totals(rows, codes, 3, layout)
        assert_same(portable, compiled.totals(rows, codes, 3, layout), totals)

        steps = (rows[::-1], np.arange(N) % 17 == 0, totals, np.arange(N) % 3 - 1, 0.5)
        running = portable.running(*steps)
        assert_same(portable, compiled.running(*steps), running)

        merges = (running, rng.integers(-1, N, 11), totals, rng.integers(-1, 3, 11), rng.random(11))
        assert_same(portable, compiled.merged(*merges), portable.merged(*merges))

        earlier = Earlier(totals, np.array([1, -1, 0, 1, 2]), np.array([1, 1, 0.3, 1, 1]))
        given = (totals[np.array([0, 1, 2, 0, 1])], model.pivoting(np.ones(p), kept_parts=parts), earlier)
        found = compiled.eliminated(*given)
        expected = portable.eliminated(*given)
    for field in fields(expected)[1:]:
        ours, theirs = getattr(found, field.name), getattr(expected, field.name)
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-24, err_msg=field.name)
    last = (found.matrix[-1] - expected.matrix[-1]).rounded
    assert np.abs(last).max() <= 1e9 * EPS**parts
