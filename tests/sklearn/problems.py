import numpy as np
import pytest
from sklearn.linear_model import LassoCV

recent = pytest.mark.skipif("n_alphas" in LassoCV().get_params(), reason="scikit-learn has changed since")

TIGHT = {"tol": 1e-14, "max_iter": 100_000}


def problem(n=90):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 5)) * [1, 2, 3, 1, 1] + 2
    return X, X @ [3, -2, 1, 0, 0] + 4 + 2 * rng.standard_normal(n), rng.uniform(0.5, 3, n)


def wide(n=12):
    """Return a problem with so many columns that the kernel of the rows serves."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 2)) @ rng.standard_normal((2, 140)) + rng.standard_normal((n, 140))
    return X, X[:, 0] + rng.standard_normal(n), rng.uniform(0.5, 3, n)
