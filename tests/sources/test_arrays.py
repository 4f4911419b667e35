"""Every kind of array and frame gives the fit of the same values in NumPy, or an error with the cause."""

import decimal
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import lsq_scale as lsq
from tests.exact import digits, exact_fit, noisy, parameters
from tests.optional import optional

pl = optional("polars")


def _memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _zarr(X, folder):
    return optional("zarr").create_array(folder / "X.zarr", data=X, chunks=(len(X) // 40, 2))


def _hdf5(X, folder):
    import h5py

    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=X, chunks=(len(X) // 40, 2))


def _torch(X, folder):
    return pytest.importorskip("torch").tensor(X, requires_grad=True)


def _jax(X, folder):
    return pytest.importorskip("jax.numpy").asarray(X, dtype="float32")


KINDS = {
    "list": lambda X, _: X.tolist(),
    "big-endian": lambda X, _: X.astype(">f8"),
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "matrix": lambda X, _: X.view(np.matrix),
    "memoryview": lambda X, _: memoryview(X),
    "longdouble": lambda X, _: X.astype(np.longdouble),
    "masked": lambda X, _: np.ma.array(X, mask=False),
    "memmap": _memmap,
    "zarr": _zarr,
    "hdf5": _hdf5,
    "pandas": lambda X, _: pd.DataFrame(X),
    "pandas-mixed": lambda X, _: pd.DataFrame(X).astype({0: "Float64", 1: "float32", 2: "double[pyarrow]"}),
    "pandas-sparse": lambda X, _: pd.DataFrame(X).astype(pd.SparseDtype(float, 0.0)),
    "polars": lambda X, _: pl.DataFrame(X),
    "arrow": lambda X, _: pa.table(list(X.T), names=[f"c{j}" for j in range(X.shape[1])]),
    "csr": lambda X, _: sparse.csr_array(X),
    "csc": lambda X, _: sparse.csc_matrix(X),
    "coo": lambda X, _: sparse.coo_array(X),
    "torch": _torch,
    "jax": _jax,
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds(kind, tmp_path):
    X, y = noisy(0, n=250_000)  # more than one block
    X = np.where(X > 3, X, 0).astype(np.float32).astype(np.float64)
    expected, given = lsq.ols(X, y, refine=True), KINDS[kind](X, tmp_path)
    for method in ("gram", "tsqr"):
        fit = lsq.ols(given, y, method=method, refine=method == "tsqr")
        assert digits(parameters(fit), parameters(expected)) >= (15 if method == "tsqr" else 12)
    predicted = fit.predict(given)
    assert type(predicted) is np.ndarray
    np.testing.assert_allclose(predicted, expected.intercept + X @ expected.coef, rtol=1e-13)


@pytest.mark.parametrize("kind", ["memmap", "hdf5", "pandas", "pandas-mixed", "polars", "masked", "csc"])
@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_no_whole_copy_is_made(kind, method, tmp_path):
    X, y = noisy(0, n=400_000, p=32)
    given = KINDS[kind](X, tmp_path)
    tracemalloc.start()
    try:
        lsq.ols(given, y, method=method, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("scale", [1.0, 1e200])
def test_very_sparse_data(scale):
    rng = np.random.default_rng(0)
    X = sparse.random_array((5000, 120), density=0.01, rng=rng).toarray()
    X[:, 0] = 1.7e9 + rng.uniform(0, 10, 5000)
    y, w = X[:, 1:].sum(axis=1) + rng.standard_normal(5000), rng.uniform(0, 2, 5000)
    X[7, 3] = np.nan
    X[:, 5] *= scale
    fit, expected = (lsq.ols(A, y, weights=w, missing="drop") for A in (sparse.csr_array(X), X))
    assert (fit.method, fit.n_dropped) == ("gram", 1)
    assert digits(fit.stderr, expected.stderr) >= 12
    np.testing.assert_allclose(fit.predict(sparse.csr_array(X)), expected.predict(X), atol=1e-12)


def test_bfloat16():
    torch = pytest.importorskip("torch")
    X, y = noisy(0)
    narrow = torch.tensor(X).bfloat16()
    assert digits(lsq.ols(narrow, torch.tensor(y)).coef, exact_fit(narrow.double().numpy(), y).coef) >= 15


def test_a_lazily_negated_tensor_keeps_its_sign():
    torch = pytest.importorskip("torch")
    X, y = noisy(0)
    view = (-1j * torch.tensor(X)).conj().imag
    assert view.is_neg()
    assert digits(lsq.ols(view, y).coef, exact_fit(X, y).coef) >= 15


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "int4"])
def test_the_narrow_types_of_jax(dtype):
    X, y = noisy(0)
    narrow = pytest.importorskip("jax.numpy").asarray(X - 3).astype(dtype)
    expected = exact_fit(np.asarray(narrow).astype(float), y).coef
    for given in (narrow, np.asarray(narrow)):
        assert digits(lsq.ols(given, y).coef, expected) >= 15


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_sparse_duplicates_add_up_as_in_scipy(dtype):
    X, y = sparse.csr_array((np.ones(3, dtype), [0, 0, 0], [0, 2, 3, 3]), (3, 1)), [1.0, 2.0, 4.0]
    assert lsq.ols(X, y).coef == lsq.ols(X.toarray(), y).coef
    assert X.nnz == 3


def test_nanoseconds_in_a_sparse_matrix():
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(0, 2, 400), rng.integers(0, 10**6, 400)], rng.standard_normal(400)
    far = X + np.array([0, 1_700_000_000_000_000_001])
    fit, exact = lsq.ols(sparse.csr_array(far), y), exact_fit(X, y)
    assert digits(fit.coef, exact.coef) >= 15
    np.testing.assert_allclose(
        fit.predict(sparse.csr_array(far)), exact.intercept + X @ exact.coef, atol=1e-14
    )


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_nanoseconds_beside_floats_in_a_frame(make):
    X, y = noisy(0, p=1)
    since = np.random.default_rng(1).integers(0, 10**6, 400)
    fit = lsq.ols(make({"time": 1_700_000_000_000_000_001 + since, "x": X[:, 0]}), y)
    assert fit.names == ["time", "x"]
    assert digits(fit.coef, exact_fit(np.c_[since, X], y).coef) >= 15


def test_integers_over_their_whole_range():
    for dtype in (np.int64, np.uint64):
        limits = np.iinfo(dtype)
        x = np.array([limits.min, limits.max, limits.max // 3, 5, limits.max // 7], dtype=dtype)
        y = np.arange(5.0)
        assert digits(lsq.ols(x, y).coef, exact_fit(x, y).coef) >= 14


@pytest.mark.parametrize(
    "column",
    [
        np.ma.array([1, 2, 99, 4, 6], mask=[0, 0, 1, 0, 0]),
        np.ma.array(2**62 + np.array([1, 2, -(2**62), 4, 6]), mask=[0, 0, 1, 0, 0]),
        pd.Series([1, 2, None, 4, 6], dtype="Int64"),
        pd.Series([1, 2, None, 4, 6], dtype="Float32"),
        pd.Series([1, 2, None, 4, 6], dtype="int8[pyarrow]"),
        pl.Series([1, 2, None, 4, 6]),
        pa.array([decimal.Decimal(v) if v else None for v in (1, 2, 0, 4, 6)]),
    ],
)
def test_a_masked_or_null_value_is_missing(column):
    y = np.array([1.0, 3, 50, 4, 8])
    with pytest.raises(ValueError, match="missing value"):
        lsq.ols(column, y)
    fit = lsq.ols(column, y, missing="drop")
    assert fit.n_dropped == 1
    assert digits(fit.coef, exact_fit([1, 2, 4, 6], y[[0, 1, 3, 4]]).coef) >= 15
    assert np.isnan(fit.predict(column)).tolist() == [False, False, True, False, False]
    assert lsq.ols(y, column, missing="drop").n_dropped == 1
    assert lsq.ols(y, y**2, weights=column, missing="drop").n_dropped == 1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.array(["1", "2", "3"]), "X holds text"),
        (["1", "2", "3"], "X holds text"),
        (np.array([1, 2, 3], dtype=object), "X holds Python objects"),
        (np.arange(3).astype("datetime64[s]"), "X holds dates"),
        (pd.DataFrame({"a": [1, 2, 3], "city": list("xyz")}), "Column 'city' of X"),
        (pd.DataFrame({"code": pd.Categorical([1, 2, 3])}), "Column 'code' of X"),
        (pl.DataFrame({"city": list("xyz")}), "Column 'city' of X"),
        (sparse.csr_array(np.eye(3) * 1j), "complex"),
        (pl.Series([1, 2, 3], dtype=pl.Int128), "128-bit"),
        (np.zeros(3, dtype=[("a", float), ("b", float)]), "X holds records"),
        ({"a": [1, 2, 3]}, "not dict"),
    ],
)
def test_what_is_not_numbers_is_refused(X, message):
    with pytest.raises(TypeError, match=message):
        lsq.ols(X, [1.0, 2.0, 4.0])


@pytest.mark.parametrize(
    ("args", "options", "error", "message"),
    [
        (([1, 2, 3], [1, 2]), {}, ValueError, "X has 3 rows, but y has 2"),
        (([[1, 2], [3]], [1, 2]), {}, ValueError, "differ in length"),
        ((np.ones((2, 2, 2)), [1, 2]), {}, ValueError, "one or two dimensions"),
        ((np.ones((3, 2)),), {}, TypeError, "y is missing"),
        (([1e-200, 3e-200], [1e200, 2e200]), {}, ValueError, "coefficient exceeds 1e308"),
        (([1.7e308, -1.7e308, 0], [1, 2, 3]), {}, ValueError, "exceeds 1e308"),
        (([1, 2], [1, 2]), {"weights": [1e308, 1e308]}, ValueError, "sum of the weights"),
        (([1, 2], "y"), {}, TypeError, "need a formula"),
        (([1, 2], [1, 2]), {"weights": [1]}, ValueError, "weights has 1"),
        (([1, 2], [1, 2]), {"weights": np.ones((2, 2))}, ValueError, "one value for each row"),
        (([1, 2], [1, 2]), {"method": "svd"}, ValueError, "method must be"),
        (([1, 2], [1, 2]), {"refine": "yes"}, ValueError, "refine must be"),
        (([1, 2], [1, 2]), {"missing": "skip"}, ValueError, "missing must be"),
        (([1, 2], [1, 2]), {"device": "gpu"}, ValueError, "device must be"),
        (([1, 2], [1, 2]), {"threads": 0}, ValueError, "threads must be"),
        (([1, 2], [1, 2]), {"intercept": "no"}, TypeError, "intercept must be"),
        (([1, 2], [1, 2]), {"read_options": {}}, ValueError, "files only"),
        (([1, 2], [1, 2]), {"weight": [1, 1]}, TypeError, "unexpected keyword argument 'weight'"),
        (
            (np.broadcast_to(1.0, (10**9, 20_001)), np.broadcast_to(1.0, 10**9)),
            {},
            ValueError,
            "gradient_descent",
        ),
    ],
)
def test_bad_arguments(args, options, error, message):
    with pytest.raises(error, match=message):
        lsq.ols(*args, **options)


def test_pandas_rows_in_another_order_are_refused():
    X, y = noisy(0)
    with pytest.raises(ValueError, match="different order"):
        lsq.ols(pd.DataFrame(X), pd.Series(y).sort_values())
    with pytest.raises(ValueError, match="y and weights have the same index"):
        lsq.ols(X, pd.Series(y), weights=pd.Series(y**2).sort_values())


def test_an_unrelated_multiindex_is_matched_by_position():
    X, y = noisy(0)
    frame = pd.DataFrame(X, pd.MultiIndex.from_product([range(20), range(20)]))
    np.testing.assert_array_equal(lsq.ols(frame, pd.Series(y)).coef, lsq.ols(X, y).coef)


def test_an_iterator_is_read_once():
    X, y = noisy(0)
    w = np.linspace(0, 2, 400)

    def blocks():
        buffer = np.empty((100, 3))  # reused, as readers do
        yield X[:0], y[:0], w[:0]
        for start in range(0, 400, 100):
            buffer[:] = X[start : start + 100]
            yield buffer, y[start : start + 100], w[start : start + 100]

    fit = lsq.ols(blocks())
    assert (fit.method, fit.passes, fit.n_rows) == ("tsqr", 1, 399)
    assert digits(parameters(fit), exact_fit(X, y, w).parameters) >= 13
    with pytest.raises(ValueError, match="only once"):
        lsq.ols(blocks(), refine=True)
    with pytest.raises(ValueError, match="Block 1 has the columns"):
        lsq.ols(iter([(X, y), (X[:, :2], y)]))
    with pytest.raises(ValueError, match="no rows"):
        lsq.ols(iter([]))


@pytest.mark.parametrize("kind", ["convertible", "sparse long double"])
def test_an_array_that_has_to_be_converted(kind):
    values = np.random.default_rng(0).integers(-9, 10, (40, 3)).astype(float)

    class Convertible:
        def __array__(self, dtype=None, copy=None):
            return values[:, :2]

    given = Convertible() if kind == "convertible" else sparse.csr_array(values[:, :2].astype(np.longdouble))
    np.testing.assert_allclose(
        lsq.ols(given, values[:, 2]).coef, lsq.ols(values[:, :2], values[:, 2]).coef, rtol=1e-14
    )
