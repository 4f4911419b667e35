"""The shortcuts of the error estimate never pass what the estimate itself would not."""

import numpy as np
import pytest

from lsq_scale._api.inputs import open_data
from lsq_scale._reductions.passes import reduce_to_factor
from lsq_scale._solvers.accuracy import GOAL
from lsq_scale._solvers.ridge import Ridge
from tests.exact import conditioned


@pytest.mark.parametrize("method", ["gram", "tsqr"])
@pytest.mark.parametrize("alpha", [0.0, 1e-6])
@pytest.mark.usefixtures("one_blas_thread")
def test_the_bound_lies_above_the_estimate(method, alpha):
    verdicts = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        p = int(rng.integers(1, 70))
        X = conditioned(rng, 100, p, 10 ** rng.uniform(0, 6)) + rng.uniform(0, 5)
        y = X @ (rng.standard_normal(p) * rng.integers(0, 2, p)) + 10 ** rng.uniform(-6, 0) * rng.random(100)
        solution = Ridge(alpha)(reduce_to_factor(open_data(X, y, {}), method), bool(seed % 3))
        accuracy, errors = solution.accuracy, solution.errors()
        assert (errors <= accuracy.above_factor(solution.coef, solution.rss) * (1 + 1e-9)).all()
        assert solution.has_digits == (accuracy.relative(errors, solution.coef, solution.rss) <= GOAL)
        verdicts.add(solution.has_digits)
    assert verdicts == {True, False}
