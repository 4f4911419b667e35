"""R² without an intercept, from the methods that never factor all the columns."""

import numpy as np
import pytest
from scipy import sparse

import lsq_scale as lsq

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def chained(kind, n=500):
    """Two keys whose levels are linked along a chain, beside five columns that are nearly the same."""
    rng = np.random.default_rng(0)
    first = rng.integers(300, size=n)
    keys = first, first + (rng.random(n) < 0.2)
    A, B = (1.0 * (key[:, None] == np.unique(key)) for key in keys)
    alike = 3 + rng.standard_normal((n, 1)) + 1e-3 * rng.standard_normal((n, 5))
    X = np.c_[A, B[:, 1:], alike]
    if kind == "shuffled":
        X = rng.permutation(X * 2.0 ** rng.integers(-2, 3, X.shape[1]), axis=1)
    elif kind == "empty row":
        X[0] = 0.0
    elif kind == "nearly constant":
        X = np.c_[X[:, 2:], 1e5 + rng.standard_normal(n)]
        X[:2, :-1] = 0.0
    return X


def spectra(kind):
    """Smooth curves, of which two are the same."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-50 * (np.linspace(0, 1, 200) - rng.random((8, 1))) ** 2)
    X = rng.random((60, 8)) @ peaks
    if kind != "low rank":
        X += 1e-7 * rng.standard_normal(X.shape)
    X[1] = X[0]
    return X


def is_centred(fit, y):
    """Tell which of the two totals R² was taken against."""
    total = fit.rss / (1 - fit.r2)
    centred = total == pytest.approx(len(y) * y.var(), rel=1e-9)
    assert centred or total == pytest.approx(y @ y, rel=1e-9)
    return centred


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kind", "spans"), [("plain", True), ("shuffled", True), ("empty row", False), ("nearly constant", False)]
)
def test_weakly_linked_one_hot_columns(kind, spans, stored):
    X = chained(kind, n=360)
    y = 5 + np.random.default_rng(1).standard_normal(len(X))
    fit = lsq.ridge(stored(X), y, 10.0, intercept=False)
    assert fit.method in ("kernel", "conjugate-gradient")
    assert is_centred(fit, y) == spans


@pytest.mark.parametrize(("kind", "spans"), [("noisy", True), ("low rank", False)])
def test_rows_that_nearly_depend_on_each_other(kind, spans, backend):
    X = spectra(kind)
    y = 5 + np.random.default_rng(1).standard_normal(len(X))
    fit = lsq.ridge(backend.put(X), backend.put(y), intercept=False)
    assert fit.method == "kernel"
    assert is_centred(fit, y) == spans


def test_a_lasso_on_working_sets():
    X = chained("shuffled", n=1500)
    y = 5 + np.random.default_rng(1).standard_normal(len(X))
    X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 5000))], format="csr")
    fit = lsq.lasso(X, y, 0.5, intercept=False)
    assert fit.method == "working-set"
    assert is_centred(fit, y)


def near_shares(n, p, rank, miss):
    """Four shares whose sum is nearly 1, beside ill-conditioned columns of some rank."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(4), n)
    shares[:, 0] += miss * rng.standard_normal(n)
    others = rng.standard_normal((n, rank)) * np.geomspace(1, 1e-4, rank) @ rng.standard_normal((rank, p))
    return np.c_[shares, others], 5 + rng.standard_normal(n)


@pytest.mark.parametrize("miss", [0.0, 1e-6, 1e-2])
def test_wide_rows_of_low_rank_that_just_miss_a_constant(miss):
    X, y = near_shares(30, 200, 10, miss)
    fit = lsq.ridge(X, y, intercept=False)
    assert fit.method == "kernel"
    assert is_centred(fit, y) == (miss == 0)


@pytest.mark.parametrize("miss", [0.0, 1e-2])
def test_a_search_that_does_not_settle(miss):
    X, y = near_shares(700, 300, 230, miss)
    fit = lsq.lasso(X, y, 0.5, intercept=False)
    assert fit.method == "working-set"
    assert is_centred(fit, y) == (miss == 0)


def long_chain(links):
    """Too many columns for QR: those of two keys that are linked along a chain, less one."""
    rng = np.random.default_rng(0)
    first = rng.integers(links, size=8 * links)
    keys = first, first + (rng.random(len(first)) < 0.3)
    A, B = (sparse.eye_array(links + 1, format="csr")[key] for key in keys)
    return sparse.hstack([A, B[:, 1:]], format="csr"), 5 + rng.standard_normal(len(first))


@pytest.mark.parametrize("miss", [0.0, 1e-4])
@pytest.mark.parametrize("shuffled", [False, True])
def test_many_columns_that_just_miss_a_constant(miss, shuffled):
    X, y = long_chain(1500)
    rng = np.random.default_rng(1)
    X = sparse.diags_array(1 + miss * rng.standard_normal(len(y))) @ X
    X = X[:, rng.permutation(X.shape[1])] if shuffled else X
    assert is_centred(lsq.ridge(X, y, 10.0, intercept=False), y) == (miss == 0)


def test_r2_is_nan_where_the_reads_run_out(monkeypatch, tmp_path):
    """Neither a one-hot set in its order nor rows with one sum need those reads."""
    monkeypatch.setattr("lsq_scale._methods.iterative.constant._MAX_READS", 101)
    X, y = long_chain(1500)
    order = np.random.default_rng(1).permutation(X.shape[1])
    shares = sparse.diags_array(1 / X.sum(axis=1)) @ X[:, order]
    assert is_centred(lsq.ridge(X, y, 10.0, intercept=False), y)
    assert is_centred(lsq.ridge(shares, y, 10.0, intercept=False), y)

    lsq.ridge(X[:, order], y, 10.0, intercept=False).save(tmp_path / "fit.lsq")
    fit = lsq.load(tmp_path / "fit.lsq")
    assert np.isnan(fit.r2)
    assert "not settled whether the columns span a constant" in " ".join(str(fit).split())
