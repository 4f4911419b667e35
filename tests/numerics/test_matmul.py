"""Matrix products in double-double arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from lsq_scale._numerics.double import two_sum
from lsq_scale._numerics.matmul import exact_matmul

rational = np.frompyfunc(Fraction, 1, 1)


def exact(values):
    return rational(values.hi) + rational(values.lo)


@pytest.mark.parametrize("inner", [1, 7, 300, 400])
def test_a_product_has_thirty_digits_in_any_units(inner):
    rng = np.random.default_rng(inner)
    units = 10.0 ** rng.uniform(-100, 100, inner)
    a = two_sum(rng.standard_normal((3, inner)) * units, 1e-17 * rng.standard_normal((3, inner)) * units)
    b = two_sum(rng.standard_normal((inner, 2)) / units[:, None], 1e-17 / units[:, None])
    error = (exact(exact_matmul(a, b)) - exact(a) @ exact(b)).astype(float)
    assert np.abs(error).max() < 1e-29
