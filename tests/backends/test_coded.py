"""Every operation on categories as codes, against the same operation on their dummies."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from lsq_scale._backends import NUMPY, Block, backend_of
from lsq_scale._backends.descent import Steps, SvrgEpoch
from lsq_scale._backends.matrices import CodedColumns, CodedMatrix
from lsq_scale._numerics.double import two_product
from lsq_scale._reductions.coded_gram import coded_gram_of
from lsq_scale._reductions.gram import gram_of
from lsq_scale._sources.base import ColumnLayout

N = 700


def dummies(codes, width, values=1.0):
    return (codes[:, None] == np.arange(width)) * np.reshape(values, (-1, 1))


@pytest.fixture(params=["numpy", "compiled", pytest.param("cupy", marks=pytest.mark.gpu)])
def place(request):
    """Return a function that puts a host block where a backend takes it."""
    if request.param == "compiled":
        request.getfixturevalue("kernels")
        return lambda block: replace(block, large=True)
    if request.param == "numpy":
        return lambda block: block
    from cupy import asarray

    def upload(block):
        w = None if block.w is None else asarray(block.w)
        return Block(block.X.moved(asarray(block.X.numeric), asarray), asarray(block.y), w)

    return upload


@pytest.fixture(params=[(5, False), (5, True), (300, True)], ids=["plain", "weighted", "wide"])
def case(request, place):
    """A category with a baseline, a number, slopes by a second category, and another number."""
    width, weighted = request.param
    rng = np.random.default_rng(0)
    a, b = rng.integers(width + 1, size=N, dtype=np.int32), rng.integers(3, size=N, dtype=np.int32)
    numeric, slopes, y = rng.normal(5, 1, (N, 2)), rng.normal(2, 1, N), rng.normal(size=(N, 2))
    groups = (
        CodedColumns(0, width, a, np.arange(width + 1)),
        CodedColumns(width + 1, 3, b, np.arange(3), slopes),
    )
    X = np.c_[dummies(a, width), numeric[:, 0], dummies(b, 3, slopes), numeric[:, 1]]
    plain = Block(X, y, rng.uniform(0.5, 2, N) if weighted else None)
    coded = place(replace(plain, X=CodedMatrix(numeric, np.array([width, width + 4]), groups)))
    coef = two_product(*rng.normal(size=(2, 1 + plain.p, 2)))
    return backend_of(coded), coded, plain, np.c_[X, y].mean(axis=0), coef


def test_looking(case):
    backend, coded, plain, *_ = case
    assert_array_equal(backend.to_host(backend.as_float64(coded.X)), plain.X)
    rows = np.array([5, 0, N - 1])
    assert_array_equal(backend.sample(coded, rows), NUMPY.sample(plain, rows))
    assert_array_equal(backend.sample(coded.rows(3, 9), rows[:2]), NUMPY.sample(plain.rows(3, 9), rows[:2]))
    found, wanted = backend.column_ranges(coded), NUMPY.column_ranges(plain)
    assert_array_equal([found.least, found.most], [wanted.least, wanted.most])


def test_faults_show_in_numbers_and_in_values(case):
    backend, coded, *_ = case
    coded.X.numeric[3, 1], coded.X.groups[1].values[7] = np.nan, np.inf
    faults = backend.to_host(backend.row_faults(coded))
    assert (faults[3], faults[7], faults.sum()) == (1, 2, 3)


def test_gram_and_r_factor(case):
    backend, coded, plain, shift, _ = case
    wanted = NUMPY.gram(plain, shift)
    assert_allclose(backend.gram(coded, shift), wanted, atol=1e-11)
    R = backend.r_factor(coded, shift)
    assert_allclose(R.T @ R, wanted, atol=1e-10)


def test_a_nearly_constant_column_is_shifted_before_its_product(place):
    codes, values = np.zeros(N, np.int32), 1e9 + np.random.default_rng(0).normal(size=N)
    y = values[:, None] - 1e9
    X = CodedMatrix(y[:, :0], np.arange(0), (CodedColumns(0, 2, codes, np.arange(2), values),))
    block, shift = place(Block(X, y)), np.array([1e9, 0, 0])
    wanted = NUMPY.gram(Block(dummies(codes, 2, values), y), shift)
    assert_allclose(backend_of(block).gram(block, shift), wanted, rtol=1e-13)


@pytest.mark.parametrize(("slices", "unit"), [(0, 1e-14), (2, 1e-29)])
def test_residual_products(case, slices, unit):
    backend, coded, plain, shift, coef = case
    found, rss = backend.residual_products(coded, shift, coef, slices)
    wanted, wanted_rss = NUMPY.residual_products(plain, shift, coef, slices)
    assert np.abs((found - wanted).hi).max() < unit * N
    assert_allclose(rss, wanted_rss, rtol=1e-13)


def test_for_each_row(case):
    backend, coded, plain, shift, coef = case
    scale, x_shift = np.array([2.0, 0.5]), shift[: plain.p]
    found = backend.residuals(coded, shift, coef.hi, scale)
    assert_allclose(backend.to_host(found), NUMPY.residuals(plain, shift, coef.hi, scale), atol=1e-13)
    for name in ("predict", "squared_norms"):
        found = getattr(backend, name)(coded.with_targets(), x_shift, coef.hi)
        assert_allclose(
            backend.to_host(found), getattr(NUMPY, name)(plain.with_targets(), x_shift, coef.hi), atol=1e-12
        )
    r = backend.exact_residuals(coded, shift, coef)
    error = NUMPY.exact_residuals(plain, shift, coef) - backend.to_host(r.hi) - backend.to_host(r.lo)
    assert np.abs(error.hi).max() < 1e-29


def test_sums_by_code(case):
    backend, coded, plain, shift, _ = case
    codes = np.arange(N, dtype=np.int32) % 11
    found = backend.sums_by_code(coded, shift, backend.from_host(codes, coded.y), 11, False)
    assert_allclose(found.hi, NUMPY.sums_by_code(plain, shift, codes, 11, False).hi, atol=1e-12)


def test_descent(case):
    backend, coded, plain, shift, coef = case
    p = plain.p
    for name, arguments in (("column_sums", (np.ones(p + 2), 2.0)), ("residual_sums", (coef.hi,))):
        found, wanted = (
            getattr(backend, name)(coded, shift, *arguments),
            getattr(NUMPY, name)(plain, shift, *arguments),
        )
        for ours, theirs in zip(found, wanted, strict=True):
            assert_allclose(ours, theirs, atol=1e-10)
    plan = SvrgEpoch(
        shift[:p], np.zeros(p), np.ones(p), np.zeros(p), coef.hi[1:], Steps(100, 0.1, False, (0,))
    )
    if p > 100 and backend.device == "cpu":  # a sparse matrix takes its steps in rounds
        plain = replace(plain, X=csr_array(plain.X))
    assert_allclose(
        backend.svrg_epoch(coded, plan, N), backend_of(plain).svrg_epoch(plain, plan, N), atol=1e-12
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_blocks_with_their_own_levels_merge_by_label(place, weighted):
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.integers(6, size=N)), rng.integers(4, size=N)
    x, slopes, y = 1e6 + a + rng.normal(size=(N,)), rng.normal(size=N), rng.normal(size=(N, 1))
    w = rng.uniform(0.5, 2, N) if weighted else None

    def reduced(rows):
        (levels_a, codes_a), (levels_b, codes_b) = (
            np.unique(-key[rows], return_inverse=True) for key in (a, b)
        )
        first = CodedColumns(0, len(levels_a), codes_a.astype("i4"), -levels_a)
        second = CodedColumns(first.width + 1, len(levels_b), codes_b.astype("i4"), -levels_b, slopes[rows])
        X = CodedMatrix(x[rows, None], np.array([first.width]), (first, second))
        return coded_gram_of(place(Block(X, y[rows], None if w is None else w[rows])))

    total = reduce(add, map(reduced, [slice(0, 2), slice(2, 300), slice(300, 301), slice(301, N)]))
    # Level 0 of a is the baseline, and levels 4 and 5 are one.
    places = np.array([-1, 0, 1, 2, 3, 3]), np.array([5, 6, 7, 8])
    found = total.expanded(ColumnLayout(9, np.array([4]), lambda g, levels: places[g][levels]))
    wanted = gram_of(Block(np.c_[dummies(np.minimum(a, 4) - 1, 4), x, dummies(b, 4, slopes)], y, w))
    assert_allclose(found.products, wanted.products, atol=1e-11)
    assert_allclose(found.moments.mean.hi, wanted.moments.mean.hi, rtol=1e-13)
    assert (found.noise**2 >= found.products.diagonal() * (1 - 1e-15)).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_few_combinations_of_levels_are_summed_at_once(weighted, place, monkeypatch):
    monkeypatch.setattr("lsq_scale._backends.coded._ROWS_PER_CELL", 1)
    rng = np.random.default_rng(0)
    counts = (5, 2, 3)
    codes = [rng.integers(count, size=N, dtype=np.int32) for count in counts]
    groups = tuple(
        CodedColumns(1 + sum(counts[:g]), count - (g == 2), codes[g], np.arange(count))
        for g, count in enumerate(counts)
    )
    x = rng.normal(5, 1, (N, 1))
    X = np.column_stack([x, *(dummies(group.codes, group.width) for group in groups)])
    plain = Block(X, rng.normal(size=(N, 2)), rng.uniform(0.5, 2, N) if weighted else None)
    coded = place(replace(plain, X=CodedMatrix(x, np.array([0]), groups)))
    backend = backend_of(coded)
    monkeypatch.setattr(type(backend), "_totals", lambda *_: pytest.fail("a pair was counted apart"))
    shift = np.c_[X, plain.y].mean(axis=0)
    assert_allclose(backend.gram(coded, shift), NUMPY.gram(plain, shift), atol=1e-11)
