"""A small table of every kind of column, and ways to look at what a formula makes of it."""

import numpy as np
import pandas as pd

from lsq_scale._api.inputs import open_data
from lsq_scale._backends import backend_of
from lsq_scale._execution.run import Run


def sample(n=240, seed=0, gaps=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n).round(4),
            "z": rng.uniform(0.5, 3000, n).round(2),
            "i": rng.choice([1, 2, 10], n),
            "a": rng.choice(["p", "q", "r"], n),
            "g": rng.choice(["North", "South", "São Paulo", "x, y"], n),
            "b": rng.random(n) < 0.5,
            "w": rng.uniform(0.5, 2, n).round(2),
        }
    )
    frame["y"] = (1 + 2 * frame.x + frame.z / 1000 + (frame.a == "q") + rng.normal(size=n)).round(3)
    if gaps:
        for step, name in ((11, "y"), (17, "x"), (29, "a")):
            frame.loc[step::step, name] = np.nan
    return frame


def matrix(formula, data, **options):
    """Return the columns of X, for every row, as a frame."""
    source = open_data(formula, data, options).source
    blocks = [
        backend_of(b).as_float64(b.X) + (0 if b.origin is None else b.origin[: b.p])
        for b in source.blocks(Run(1))
    ]
    return pd.DataFrame(np.vstack(blocks), columns=list(source.schema.names))


def assert_same_fit(fit, expected, rtol=1e-11):
    assert (fit.names, fit.n_rows, fit.n_dropped) == (expected.names, expected.n_rows, expected.n_dropped)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=rtol)
    np.testing.assert_allclose(fit.intercept, expected.intercept, rtol=rtol)
    np.testing.assert_allclose(fit.stderr, expected.stderr, rtol=rtol)
