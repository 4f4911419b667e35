"""The backend for small NumPy data."""

import numpy as np
from numpy.testing import assert_allclose

from lsq_scale._backends import NUMPY, Block


def test_one_long_block_is_factored_in_stages():
    rows = np.random.default_rng(1).standard_normal((2**16, 2))
    block = Block(np.tile(rows[:, :1], (23, 1)), np.tile(rows[:, 1:], (23, 1)))
    R = NUMPY.r_factor(block, np.zeros(2))
    assert block.n > 64 * NUMPY.tile_values // 3
    assert_allclose(R.T @ R, NUMPY.gram(block, np.zeros(2)), rtol=1e-10)
