"""The portable residual products, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from lsq_scale._backends import Block, backend_of
from lsq_scale._numerics.double import two_product
from lsq_scale._solvers.accuracy import PASS_ROUNDOFF
from tests.optional import optional

rational = np.vectorize(Fraction, otypes=[object])


def columns(rng, n):
    """Return columns on which subtracting the shift rounds or cancels, and those shifts."""
    noise = rng.standard_normal((6, n))
    pairs = [
        (noise[0] * 10.0 ** rng.uniform(-9, 0, n), 0.1),
        (1.7e9 + noise[1], 1.7e9 + 0.3),
        (1e-40 * (3 + noise[2]), 3e-40),
        (noise[3], 1e6 + 0.1),
        (np.full(n, 1e-30), 1e-30),
        (1e-320 * np.round(noise[5]), 0.0),
    ]
    return np.column_stack([x for x, _ in pairs]), np.array([shift for _, shift in pairs])


@pytest.mark.parametrize("library", ["numpy", "array_api_strict"])
@pytest.mark.parametrize("slices", [1, 2])
@pytest.mark.parametrize(("n", "k", "weighted"), [(1, 1, False), (300, 2, True), (700, 1, False)])
def test_products_are_as_precise_as_the_error_estimate_assumes(library, slices, n, k, weighted, monkeypatch):
    monkeypatch.setattr("lsq_scale._backends.exact._ROWS", 512)
    xp = optional(library)
    rng = np.random.default_rng(n)
    X, shift = columns(rng, n)
    A = np.c_[np.full(n, Fraction(1)), rational(X) - rational(shift)]
    size = np.abs(A).astype(float)
    units = np.array([1, 1, 1, 1e40, 1e-6, 1e30, 1])[:, None]
    coef = two_product(rng.standard_normal((7, k)) * units, rng.standard_normal((7, k)))
    y = 5 + A.astype(float) @ coef.hi + 1e-7 * rng.standard_normal((n, k))
    w = rng.uniform(0.5, 2, n) if weighted else np.ones(n)

    block = Block(xp.asarray(X), xp.asarray(y), xp.asarray(w) if weighted else None)
    products, rss = backend_of(block).residual_products(block, np.r_[shift, np.full(k, 5.0)], coef, slices)

    r = rational(y) - 5 - A @ (rational(coef.hi) + rational(coef.lo))
    wr = r * rational(w)[:, None]
    error = np.abs(rational(products.hi) + rational(products.lo) - A.T @ wr).astype(float)
    assert (error <= PASS_ROUNDOFF[slices] * size.T @ (size @ np.abs(coef.hi)) + 1e-320).all()
    np.testing.assert_allclose(rss, (wr * r).sum(axis=0).astype(float), rtol=1e-14)
