"""The kernels of small Gram matrices against the portable code, with bounds checks on."""

from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lsq_scale._backends.compiled.cpu import host
from lsq_scale._backends.grams.records import Earlier, Grams, Layout, Rows
from lsq_scale._methods.grouped.rows import host_arithmetic
from lsq_scale._methods.grouped.solutions import Model
from lsq_scale._types import EPS

pytestmark = [
    pytest.mark.usefixtures("kernels"),
    pytest.mark.skipif(not host().is_supported, reason="this processor has no fused multiply-add"),
]

N = 45


def rows_of(m, rng, n=N):
    values = np.asfortranarray(rng.normal(1e3, 1, (n, m)))
    values[:, 0] = 1
    low = None if m % 2 else values * rng.normal(0, 1e-17, (n, m)) * (np.arange(m) > 0)
    w = rng.uniform(0.5, 2, n) * (rng.random(n) > 0.1)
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

        observed = rows.w > 0
        origins = np.stack(totals.origin.parts, axis=1)
        tables = (rows[observed], codes[observed], origins, rng.normal(size=(3, model.m, model.m + 2)))
        assert_allclose(compiled.transformed(*tables), portable.transformed(*tables), rtol=1e-11)

        earlier = Earlier(totals, np.array([1, -1, 0, 1, 2]), np.array([1, 1, 0.3, 1, 1]))
        given = (totals[np.array([0, 1, 2, 0, 1])], model.pivoting(np.ones(p), kept_parts=parts), earlier)
        found = compiled.eliminated(*given)
        expected = portable.eliminated(*given)
    for field in fields(expected)[1:]:
        ours, theirs = getattr(found, field.name), getattr(expected, field.name)
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-24, err_msg=field.name)
    last = (found.matrix[-1] - expected.matrix[-1]).rounded
    assert np.abs(last).max() <= 1e9 * EPS**parts


@pytest.mark.parametrize("m", [1, 4, 7, 10])
@pytest.mark.parametrize("kind", ["weighted", "plain", "repeated", "spike"])
def test_totals_of_groups_that_span_several_tiles(m, kind):
    rng = np.random.default_rng(m)
    rows = rows_of(m, rng, n=700)
    if kind != "weighted":
        rows = Rows(values=np.nan_to_num(rows.values, nan=1e3), low=None, w=np.ones(rows.n))
    if kind == "repeated":
        rows.values[:, 1:] = np.where(rows.values[:, 1:] > 1001, 0.1, 1 / 3)
    if kind == "spike":
        rows.values[300, 1:] = 1e20
    codes = rng.choice([0, 2, 3], rows.n, p=[0.7, 0.01, 0.29]).astype(np.int32)
    compiled = host_arithmetic(large=True)
    found = compiled.totals(rows, codes, 5, Layout(m=m, parts=2, centred=True))
    finer = compiled.totals(rows, codes, 5, Layout(m=m, parts=3, centred=True))
    entry = found.layout.entry
    norms = np.sqrt(finer.sums.rounded[:, entry.diagonal()])
    errors = (finer.sums - found.sums).rounded[:, entry]
    allowed = found.layout.roundoff(found.count)[:, None, None] * norms[:, None] * norms[:, :, None]
    assert (np.abs(errors) <= allowed).all()
    assert_array_equal(found.count, finer.count)
    assert_array_equal(found.origin.parts, finer.origin.parts)
    assert_allclose(found.reach, finer.reach, rtol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_running_sums_of_one_float_do_not_drift(intercept):
    n = 3000
    rng = np.random.default_rng(0)
    values = np.asfortranarray(np.where(rng.random((n, 4)) < 0.9, 0.1, 1 / 3))
    values[:, 0] = 1
    values[:2, 1:] = [[1e12], [1 / 3]]  # The first is a run of its own, and must leave nothing behind.
    rows = Rows(values=values, low=None, w=np.full(n, 0.7))
    model = Model(p=2, k=1, intercept=intercept)
    compiled = host_arithmetic(large=True)
    rounded, finer = (
        compiled.running(rows, np.arange(n) < 2, Grams.empty(0, model.layout(parts)), np.full(n, -1), 1.0)
        for parts in (1, 2)
    )
    triangle = rounded.layout.triangle
    assert_allclose(rounded.sums.rounded[:, triangle], finer.sums.rounded[:, triangle], rtol=4 * EPS)

    earlier = Earlier(rounded, np.array([50, -1, 900]), np.ones(3))
    given = (rounded[np.array([100, 200, 2999])], model.pivoting(np.ones(2), kept_parts=1), earlier)
    found = compiled.eliminated(*given)
    with np.errstate(all="ignore"):
        expected = host_arithmetic(large=False).eliminated(*given)
    for field in fields(expected)[1:]:
        assert_allclose(
            getattr(found, field.name), getattr(expected, field.name), rtol=1e-10, err_msg=field.name
        )
