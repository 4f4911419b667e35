"""Each kernel against the portable code, with bounds checks on, at every remainder of width and length."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from lsq_scale._backends import Backend, Block, SelectedRows, SideBySide, backend_of
from lsq_scale._backends.compiled.cpu import host
from lsq_scale._backends.compiled.lasso import coordinate_descent
from lsq_scale._backends.descent import Steps, SvrgEpoch
from lsq_scale._numerics.blas_threads import serial_blas
from lsq_scale._numerics.double import Double, two_product
from lsq_scale._numerics.matmul import exact_matmul
from lsq_scale._types import EPS

pytestmark = [
    pytest.mark.usefixtures("kernels"),
    pytest.mark.skipif(not host().is_supported, reason="this processor has no fused multiply-add"),
]

PORTABLE = Backend(np)

# Bands have 4 columns and patches up to 6. A step has up to 32 rows, and a tile up to 512.
WIDTHS = [*range(27), 65]
LENGTHS = [*range(1, 35), 511, 512, 513, 1055]
SHAPES = [(37, p) for p in WIDTHS] + [(n, 5) for n in LENGTHS] + [(1300, p) for p in (0, 1, 18, 131)]

LAYOUTS = {
    "C": lambda a: a,
    "F": np.asfortranarray,
    "backwards": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "far rows": lambda a: np.repeat(a, 3, axis=0)[::3],
    "far columns": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "selected": lambda a: SelectedRows(np.roll(a, 3, axis=0), np.roll(np.arange(len(a), dtype="i4"), -3)),
    "side by side": lambda a: SideBySide((a[:, :1].copy(), np.asfortranarray(a[:, 1:3]), a[:, 3:].copy())),
}


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with serial_blas():
        yield


def problems(k=1):
    """Yield a block for the kernels, the same for the portable code, and a shift."""
    rng = np.random.default_rng(0)
    for turn, (n, p) in enumerate(SHAPES):
        X, y = rng.normal(3, 1, (n, p)), rng.normal(3, 1, (n, k))
        for layout in LAYOUTS.values():
            plain = Block(X, y, rng.uniform(0.5, 2, n) if (turn := turn + 1) % 2 else None)
            yield replace(plain, X=layout(X), large=True), plain, rng.normal(3, 0.1, p + k)


def kernel():
    return backend_of(Block(np.empty((0, 0)), np.empty((0, 0)), large=True))


def assert_close(found, wanted, size=None):
    assert np.shape(found) == np.shape(wanted)
    size = np.abs(wanted).max(initial=0.0) if size is None else size
    assert np.abs(found - wanted).max(initial=0.0) <= 64 * EPS * size


def test_large_host_blocks_get_the_kernels():
    assert type(kernel()).__name__ == "CompiledBackend"


@pytest.mark.parametrize("k", [0, 1, 3])
def test_gram(k):
    for block, plain, shift in problems(k):
        assert_close(kernel().gram(block, shift), PORTABLE.gram(plain, shift))


def test_r_factor():
    for block, plain, shift in problems():
        R = kernel().r_factor(block, shift)
        assert R.shape == PORTABLE.r_factor(plain, shift).shape
        assert not np.tril(R, -1).any()
        assert_close(R.T @ R, PORTABLE.gram(plain, shift))


@pytest.mark.parametrize("scale", [1.0, 1e120, 1e200, 1e-120, 1e-200])
def test_r_factor_of_awkward_columns(scale):
    X = np.random.default_rng(0).uniform(20, 80, (40_000, 9))
    X[:, 1], X[:, 2], X[:, 4] = X[:, 0], 0, 0.1
    X[:, 3] *= scale
    X[:, 5] = X[:, 6] + 1e-11 * X[:, 5]
    X[100:, 7] *= 1e-160  # the squares of whole tiles are subnormal
    R = kernel().r_factor(Block(X, X[:, :0]), np.zeros(9))[:, 1:]
    R[:, 3], X[:, 3] = R[:, 3] / scale, X[:, 3] / scale
    assert not R[:, 2].any()
    np.testing.assert_allclose(R.T @ R, X.T @ X, rtol=1e-13)
    # Squaring would hide these: a duplicate, and a pair that differs in the twelfth digit.
    assert np.linalg.norm(R[:, 0] - R[:, 1]) < 16 * EPS * np.linalg.norm(R[:, 0])
    assert np.linalg.norm(R[:, 5] - R[:, 6]) == pytest.approx(np.linalg.norm(X[:, 5] - X[:, 6]), rel=1e-4)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f4", ">i2", ">f8"]
)
def test_every_type_is_read_exactly(dtype):
    kind = np.dtype(dtype)
    if kind.kind == "f":
        limits = np.finfo(kind)
        extremes = [limits.max, limits.min, limits.smallest_subnormal, 0.1]
    else:
        extremes = [0, 1] if kind.kind == "b" else [np.iinfo(kind).max, np.iinfo(kind).min, 1]
    X = np.random.default_rng(0).choice(np.array(extremes, dtype=kind), (45, 5)).astype(kind)
    record = np.zeros(45, [("flag", "u1"), ("X", kind, 5)])
    record["X"] = X
    for matrix in (record["X"], *(layout(X) for layout in LAYOUTS.values())):
        read = kernel().predict(Block(matrix, np.empty((45, 0))), np.zeros(5), np.eye(6, 5, -1))
        np.testing.assert_array_equal(read, X.astype(float))


@pytest.mark.parametrize("p", [1, 11])
def test_long_sums_do_not_drift(p):
    # A plain running sum of one value rounds the same way each time: here by thousands of eps.
    n = 2_000_000
    block = Block(np.broadcast_to(0.1, (n, p)), np.broadcast_to(0.1, (n, 1)))
    G = kernel().gram(block, np.zeros(p + 1))
    assert G[0, 0] == n
    assert np.abs(G[1:, 1:] / float(Fraction(0.1) ** 2 * n) - 1).max() < 16 * EPS
    sums = kernel().sums_by_code(block, np.zeros(p + 1), np.zeros(n, "i4"), 1, exactly=True)
    assert (sums.hi[0, 1:] == float(Fraction(0.1) * n)).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 9_000, -1])
def test_a_value_that_is_not_finite_shows_despite_a_zero_weight(bad, row):
    X, w = np.ones((20_001, 7)), np.ones(20_001)
    X[row, 4], w[row] = bad, 0
    block = Block(X, X[:, :0], w)
    with np.errstate(invalid="ignore"):
        assert np.flatnonzero(~np.isfinite(kernel().gram(block, np.zeros(7)).diagonal())).tolist() == [5]
        assert not np.isfinite(kernel().r_factor(block, np.zeros(7))).all()


def coefficients(block, k):
    rng = np.random.default_rng(block.p)
    return two_product(rng.normal(size=(1 + block.p, k)), rng.normal(size=(1 + block.p, k)))


@pytest.mark.parametrize("k", [1, 3])
def test_predictions_and_residuals(k):
    for block, plain, shift in problems(k):
        coef, scale, p = coefficients(block, k).hi, np.arange(1.0, 1 + k), block.p
        assert_close(
            kernel().predict(block.with_targets(), shift[:p], coef),
            PORTABLE.predict(plain.with_targets(), shift[:p], coef),
            size=1 + p,
        )
        found, wanted = (
            kernel().residuals(block, shift, coef, scale),
            PORTABLE.residuals(plain, shift, coef, scale),
        )
        assert_close(found, wanted, size=k * (1 + p))


@pytest.mark.parametrize("k", [1, 2])
def test_exact_residuals(k):
    for block, plain, shift in problems(k):
        coef = coefficients(block, k)
        error = kernel().exact_residuals(block, shift, coef) - PORTABLE.exact_residuals(plain, shift, coef)
        assert np.abs(error.hi).max() < 2.0**-99 * (1 + block.p)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize(("slices", "unit"), [(0, 64 * EPS), (2, 2.0**-99)])
def test_residual_products(k, slices, unit):
    for block, plain, shift in problems(k):
        coef = coefficients(block, k)
        found, rss = kernel().residual_products(block, shift, coef, slices)
        wanted, wanted_rss = PORTABLE.residual_products(plain, shift, coef, slices)
        assert np.abs((found - wanted).hi).max() < unit * block.n * (1 + block.p)
        assert_close(rss, wanted_rss, size=wanted_rss.max() + block.p)


@pytest.mark.parametrize(("count", "low"), [(1, 1), (6, 0)])
def test_rounded_images_keep_the_digits_of_terms_that_cancel(count, low):
    for block, plain, shift in problems(0):
        if block.p < 2 or block.X.shape[0] in range(4, 30):
            continue
        # The last column is nearly the first, and each direction has a vast multiple of their difference.
        X = plain.X.copy()
        X[:, -1] = X[:, 0] + 2.0**-40 * X[:, -1]
        shift[-1] = shift[0]
        coef = coefficients(block, count)
        coef = Double(coef.hi, coef.lo * low)
        difference = np.zeros_like(coef.hi)
        difference[[1, -1]] = [[-(2.0**40)], [2.0**40]]
        coef = coef + difference if low else Double.of(coef.hi + difference)

        found, defect = kernel().images(replace(block, X=X), shift, coef, 2, rounded=True)
        wanted, _ = PORTABLE.images(replace(plain, X=X), shift, coef, 2, rounded=False)
        size = block.n * (16 + block.p)
        assert_close(found.hi, wanted.hi, size=size)
        assert_close((exact_matmul(coef.T, found) + defect).hi, exact_matmul(coef.T, wanted).hi, size=size)


@pytest.mark.parametrize("shape", [np.triu, np.tril, lambda M: M[:, :2], lambda M: M[:, :0]])
def test_squared_norms(shape):
    for block, plain, shift in problems(0):
        matrix = shape(coefficients(block, 1 + block.p).hi)
        assert_close(
            kernel().squared_norms(block, shift, matrix), PORTABLE.squared_norms(plain, shift, matrix)
        )


def test_ranges_and_faults():
    for block, plain, _ in problems():
        y = plain.y.copy()
        y[::5], y[1::7], y[-1] = np.nan, -np.inf, np.inf
        for targets in (plain.y, y, np.where(np.isnan(y), 1.0, y)):
            ours, theirs = replace(block, y=targets), replace(plain, y=targets)
            found, wanted = kernel().column_ranges(ours), PORTABLE.column_ranges(theirs)
            np.testing.assert_array_equal([found.least, found.most], [wanted.least, wanted.most])
            np.testing.assert_array_equal(kernel().row_faults(ours), PORTABLE.row_faults(theirs))


@pytest.mark.parametrize(("n", "p", "k"), [(3, 256, 1), (8, 257, 0), (13, 263, 3)])
def test_long_rows(n, p, k):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (2 * n, p + 5))[::-2, 2 : 2 + p]
    plain = Block(X, rng.integers(9, size=(n, k)), rng.uniform(0.5, 2, n) if n > 3 else None)
    block = replace(plain, large=True)
    shift, coef = rng.normal(3, 0.1, p + k), rng.normal(size=(1 + p, k))
    sums = zip(
        kernel().residual_sums(block, shift, coef), PORTABLE.residual_sums(plain, shift, coef), strict=True
    )
    for found, wanted in sums:
        assert_close(found, wanted, size=max(p, np.abs(wanted).max(initial=0.0)))
    X[1, 7] = np.nan
    found, wanted = kernel().column_ranges(block), PORTABLE.column_ranges(plain)
    np.testing.assert_array_equal([found.least, found.most], [wanted.least, wanted.most])


def test_infinity_counts_before_nan_in_either_order():
    X = np.array([[np.nan, np.inf], [-np.inf, np.nan], [1e308, 1e308], [0, np.nan]])
    assert kernel().row_faults(Block(X, X[:, :0])).tolist() == [2, 2, 0, 1]


@pytest.mark.parametrize("last", [1.0, 1e300, 5e-324, 0.0, -1.0, np.inf, np.nan])
def test_weight_stats(last):
    for n in [*LENGTHS, 100_000]:
        w = np.exp(np.random.default_rng(n).normal(0, 30, n))
        w[-1] = last
        with np.errstate(all="ignore"):
            found, wanted = kernel().weight_stats(w), PORTABLE.weight_stats(w)
        np.testing.assert_array_equal([found.least, found.most], [wanted.least, wanted.most])
        if wanted.usable:
            assert_close(found.log_sum, wanted.log_sum, size=np.abs(np.log(w)).sum())
    assert kernel().weight_stats(np.ones(1000)).log_sum == 0


@pytest.mark.parametrize("exactly", [False, True])
@pytest.mark.parametrize("count", [1, 7, 9000])
def test_by_code(exactly, count):
    for block, plain, shift in (*problems(), *problems(0)):
        if count > 7 and block.p not in (0, 5, 18):
            continue
        codes = np.random.default_rng(0).integers(count, size=block.n, dtype=np.int32)
        if plain.w is not None:
            block, plain = replace(block, w=plain.w - 1), replace(plain, w=plain.w - 1)
        found = kernel().sums_by_code(block, shift, codes, count, exactly)
        wanted = PORTABLE.sums_by_code(plain, shift, codes, count, exactly)
        assert np.abs((found - wanted).hi).max() < (2.0**-96 if exactly else 8 * EPS) * block.n
        for ours, theirs in zip(
            kernel().rows_by_code(codes, count), PORTABLE.rows_by_code(codes, count), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)


def test_column_sums():
    for block, plain, shift in problems():
        scale = np.linspace(0.5, 1, len(shift))
        found, wanted = (
            kernel().column_sums(block, shift, scale, 2.0),
            PORTABLE.column_sums(plain, shift, scale, 2.0),
        )
        assert_close(np.hstack(found), np.hstack(wanted), size=block.n)


@pytest.mark.parametrize(("batch", "k", "guarded"), [(1, 1, True), (7, 2, False), (100, 1, True)])
def test_svrg_epoch(batch, k, guarded):
    for block, plain, shift in problems():
        if block.n > 600 * batch or not block.p:
            continue
        p, rng = block.p, np.random.default_rng(1)
        steps = Steps(batch=batch, rate=0.1 / p, guarded=guarded, seed=(0,))
        plan = SvrgEpoch(
            shift[:p], shift[:p], rng.uniform(0.5, 1, p), rng.random(p), rng.normal(size=(p, k)), steps
        )
        found, wanted = kernel().svrg_epoch(block, plan, block.n), PORTABLE.svrg_epoch(plain, plan, block.n)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-12 * np.abs(wanted).max())


def test_a_sum_of_products_keeps_its_low_part():
    # Each product is below an ulp of the first, so float64 alone would lose all but that.
    X = np.full((1000, 1), 2.0**-70)
    X[0] = 1.0
    found, _ = kernel().residual_products(Block(X, np.ones((1000, 1))), np.zeros(2), Double.of([[0], [0]]), 2)
    assert (found.hi[1, 0], found.lo[1, 0]) == (1.0, 999 * 2.0**-70)


@pytest.mark.parametrize(("p", "count"), [(1, 1), (2, 3), (7, 8), (21, 19)])
def test_coordinate_descent_meets_the_optimality_conditions(p, count):
    rng = np.random.default_rng(p)
    A = rng.standard_normal((3 * p, p)) + rng.standard_normal((3 * p, 1))
    H = A.T @ A
    products = A.T @ rng.standard_normal((3 * p, count))
    right, ridge = rng.random((2, p, count))
    left = np.where(rng.random((p, count)) < 0.3, -np.inf, -right)
    b = np.zeros((p, count))
    coordinate_descent(H, products, left, right, ridge, b, 1e-15, 5000)
    descent = products - H @ b - ridge * b
    np.testing.assert_allclose(descent[b != 0], np.where(b > 0, right, left)[b != 0], atol=1e-11)
    assert ((left <= descent) & (descent <= right))[b == 0].all()


@pytest.mark.parametrize("exactly", [False, True])
@pytest.mark.parametrize("degree", [0, 1, 5])
def test_newton_columns(exactly, degree):
    rng = np.random.default_rng(degree)
    nodes = Double(rng.normal(size=degree), 1e-17 * rng.normal(size=degree))
    scales = 2.0 ** rng.integers(-3, 3, degree)
    for n in LENGTHS:
        x = rng.normal(size=2 * n)[::2]
        found = kernel().newton_columns(x, nodes, scales, exactly)
        wanted = PORTABLE.newton_columns(x, nodes, scales, exactly)
        assert found.shape == wanted.shape
        errors = np.abs((found - wanted).sum(axis=0))
        assert (errors <= 16 * EPS**2 * exactly * np.abs(wanted[0])).all()
