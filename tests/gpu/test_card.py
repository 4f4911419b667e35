"""What only a real GPU can show."""

import numpy as np
import pytest

import lsq_scale as lsq

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("real_card")]

SLOPES = np.arange(1.0, 9.0)


def planted(cupy, n, p=8):
    """Whole numbers, so that y is exact in float32."""
    rng = cupy.random.default_rng(0)
    X, y = cupy.empty((n, p), np.int8), cupy.empty(n, np.float32)
    for start in range(0, n, 2**20):
        rows = rng.integers(0, 100, X[start : start + 2**20].shape, dtype=np.int32)
        X[start : start + 2**20] = rows
        y[start : start + 2**20] = 5 + rows[:, :8] @ cupy.asarray(SLOPES)
    return X, y


@pytest.mark.parametrize("method", ["gram", "tsqr"])
@pytest.mark.parametrize("p", [8, 64])
def test_more_than_2_31_values_in_256_mb(cupy, p, method):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    if cupy.cuda.Device().mem_info[0] < 5 * 2**30:
        pytest.skip("this needs 5 GB")
    X, y = planted(cupy, 2**31 // p + 1_001, p)
    pool.free_all_blocks()
    before = pool.total_bytes()
    fit = lsq.ols(X, y, method=method)
    assert pool.total_bytes() - before < 256e6
    np.testing.assert_allclose(fit.coef, np.r_[SLOPES, np.zeros(p - 8)], atol=1e-11)


def test_host_data_larger_than_the_free_memory(cupy):
    X, y = (part.get().astype(np.float64) for part in planted(cupy, 8_000_000))
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    limit = pool.get_limit()
    pool.set_limit(size=pool.total_bytes() + 24 * 2**20)
    try:
        fit = lsq.ols(X, y, device="cuda", threads=1)
    finally:
        pool.set_limit(size=limit)
    assert fit.device == "cuda"
    np.testing.assert_allclose(fit.coef, SLOPES, rtol=1e-11)


def test_streaming_at_full_size_gives_the_same_bits(cupy):
    X, y = (part.get().astype(np.float64) for part in planted(cupy, 8_000_000))
    y += np.random.default_rng(0).normal(size=len(y))
    fits = [lsq.ols(X, y, device="cuda", threads=threads) for threads in (1, 16, 16)]
    np.testing.assert_allclose(fits[0].coef, lsq.ols(X, y).coef, rtol=1e-11)
    assert all(np.array_equal(fit.coef, fits[0].coef) for fit in fits)


def test_torch_tensors(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    X, y = (torch.from_dlpack(part).float() for part in planted(cupy, 100_000))
    fit = lsq.ols(X.requires_grad_(), y)
    assert fit.device == "cuda"
    np.testing.assert_allclose(fit.coef, SLOPES, rtol=1e-11)


def test_jax_arrays(cupy):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    fit = lsq.ols(*(jax.numpy.asarray(part.get()) for part in planted(cupy, 100_000)))
    assert fit.device == "cuda"
    np.testing.assert_allclose(fit.coef, SLOPES, rtol=1e-11)
