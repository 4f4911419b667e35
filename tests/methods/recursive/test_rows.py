"""The forms in which a recursive model takes one row, and what it shows of itself."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.optional import optional

pl = optional("polars")


@pytest.mark.parametrize("kind", [pl.Series, pa.array])
def test_a_series_beside_a_scalar_is_one_row(kind):
    model = lsq.RecursiveLeastSquares(intercept=False)
    for row, y in (([1.0, 0.0], 2.0), ([1.0, 1.0], 5.0)):
        model.update(kind(row), y)
    assert_allclose(model.result().coef, [2.0, 3.0], rtol=1e-14)


def test_a_null_target_is_missing():
    model = lsq.RecursiveLeastSquares().update([1, 2, 3], [1, 2, 4]).update(4, pd.NA, missing="drop")
    assert (model.n_rows, model.result().n_dropped) == (3, 1)


def test_targets_in_another_order_are_refused():
    y = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    model = lsq.RecursiveLeastSquares().update([1, 2], y)
    with pytest.raises(ValueError, match="in another order"):
        model.update([3, 4], y[["b", "a"]])


def test_weights_that_overflow_together_are_refused():
    model = lsq.RecursiveLeastSquares().update(1.0, 1.0, 1e308)
    with pytest.raises(ValueError, match="exceeds 1e308"):
        model.update(2.0, 1.0, 1e308)
    assert model.n_rows == 1


def test_the_settings_can_be_read():
    model = lsq.RecursiveLeastSquares(0.5, 2.0, False).update(np.eye(2), [1, 2])
    assert (model.forgetting, model.alpha, model.intercept) == (0.5, 2.0, False)
    assert repr(model) == "<RecursiveLeastSquares(forgetting=0.5, alpha=2.0, intercept=False) after 2 rows>"
