"""pandas objects pair by position, unless their indexes contradict it: on every source."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.optional import optional

dd = optional("dask.dataframe")

RNG = np.random.default_rng(0)
N = 60
X, Y = RNG.standard_normal((2, N))
W = RNG.uniform(0.5, 2, N)
LABELS = np.arange(N) % 6
DAYS = pd.date_range("2024-01-01", periods=N + 1)
DEFAULT = pd.RangeIndex(N)

REFUSED = {
    "each lost another row": (pd.RangeIndex(N + 1).drop(3), pd.RangeIndex(N + 1).drop(50)),
    "shifted dates": (DAYS[1:], DAYS[:-1]),
    "dates and later times": (DAYS[1:].as_unit("s"), DAYS[1:].as_unit("ms") + pd.Timedelta(1, "ms")),
    "shifted ranges": (pd.RangeIndex(1, N + 1), pd.RangeIndex(2, N + 2)),
    "dates and text": (DAYS[1:], pd.Index([f"row {i}" for i in range(N)])),
    "a named count is no default": (pd.RangeIndex(N, name="id"), pd.RangeIndex(1, N + 1, name="id")),
    "levels": (
        pd.MultiIndex.from_product([range(6), range(10)]),
        pd.MultiIndex.from_product([range(10), range(6)]),
    ),
    "sorted": (DAYS[1:], DAYS[:0:-1]),
    "a default index, shuffled": (DEFAULT, pd.Index(RNG.permutation(N))),
}
PAIRED = {
    "equal": (DAYS[1:], DAYS[1:].as_unit("s")),
    "equal, with repeats and NaN": (pd.Index([1, 1, np.nan] * 20), pd.Index([1, 1, np.nan] * 20)),
    "a default index first": (DEFAULT, DAYS[1:]),
    "a default index second": (pd.RangeIndex(N + 1).drop(3), DEFAULT),
    "a default index that is stored": (pd.Index(np.arange(N)), pd.RangeIndex(5, N + 5)),
}


def lazy(data, parts=3):
    """Put an object in Dask as it is. ``from_pandas`` would refuse some indexes."""
    spans = np.array_split(np.arange(N), parts)
    return dd.from_map(lambda rows: data.iloc[rows], spans, meta=data.iloc[:0])


def table(index):
    return pd.DataFrame({"x": X, "y": Y}, index)


# Each takes the index of X or the table, and that of another argument.
CALLS = {
    "y": lambda a, b: lsq.ols(pd.Series(X, a), pd.Series(Y, b), weights=W),
    "weights": lambda a, b: lsq.ols(X, pd.Series(Y, a), weights=pd.Series(W, b)),
    "cluster": lambda a, b: lsq.ols(pd.Series(X, a), Y, weights=W, cluster=pd.Series(LABELS, b)),
    "folds": lambda a, b: lsq.ols_cv(pd.Series(X, a), Y, weights=W, folds=pd.Series(LABELS, b)),
    "blocks": lambda a, b: lsq.ols(iter([(pd.Series(X, a), pd.Series(Y, b), W)])),
    "update": lambda a, b: lsq.RecursiveLeastSquares().update(pd.Series(X, a), pd.Series(Y, b), W).result(),
    "table": lambda a, b: lsq.ols("y ~ x", table(a), weights=pd.Series(W, b)),
    "dict": lambda a, b: lsq.ols("y ~ x", {"x": pd.Series(X, a), "y": pd.Series(Y, b)}, weights=W),
    "beside a dict": lambda a, b: lsq.ols("y ~ x", {"x": pd.Series(X, a), "y": Y}, weights=pd.Series(W, b)),
    "Dask": lambda a, b: lsq.ols(lazy(pd.Series(X, a)), lazy(pd.Series(Y, b)), weights=W),
    "Dask, cut apart": lambda a, b: lsq.ols(lazy(pd.Series(X, a)), lazy(pd.Series(Y, b), 7), weights=W),
    "Dask and pandas": lambda a, b: lsq.ols(lazy(pd.Series(X, a)), Y, weights=pd.Series(W, b)),
    "Dask table": lambda a, b: lsq.ols("y ~ x", lazy(table(a)), weights=lazy(pd.Series(W, b))),
    "Dask table and pandas": lambda a, b: lsq.ols("y ~ x", lazy(table(a)), weights=pd.Series(W, b)),
    "table and Dask": lambda a, b: lsq.ols("y ~ x", table(a), weights=lazy(pd.Series(W, b))),
}


@pytest.mark.parametrize("call", CALLS)
def test_indexes_that_differ_are_refused(call):
    for indexes in REFUSED.values():
        with pytest.raises(ValueError, match=r"index.*unclear which rows belong together"):
            CALLS[call](*indexes)


@pytest.mark.parametrize("call", CALLS)
def test_equal_and_default_indexes_pair_by_position(call):
    expected = lsq.ols(X, Y, weights=W).coef
    for name, indexes in PAIRED.items():
        assert_allclose(CALLS[call](*indexes).coef, expected, rtol=1e-12, err_msg=name)


def test_the_default_index_of_dask_starts_again_in_each_partition():
    x = lazy(pd.Series(X)).reset_index(drop=True)
    y = pd.Series(Y, DAYS[1:])
    expected = lsq.ols(X, Y).coef
    for first in (x, x.repartition(npartitions=1)):
        assert_allclose(lsq.ols(first, lazy(y, 2)).coef, expected, rtol=1e-12)
    assert_allclose(lsq.ols("y ~ x", table(y.index), weights=x * 0 + 1).coef, expected, rtol=1e-12)
    with pytest.raises(ValueError, match="different indexes"):
        lsq.ols(x.compute(), y)  # frames that were stacked by pandas, of which one may have lost a row


def test_a_row_lost_between_two_partitions_is_seen():
    ours, theirs = (pd.RangeIndex(N + 1).drop(row) for row in (20, 40))
    with pytest.raises(ValueError, match="X and y have different indexes"):
        lsq.ols(lazy(pd.Series(X, ours)), lazy(pd.Series(Y, theirs)))


@pytest.mark.parametrize("put", [lambda data: data, lazy], ids=["pandas", "dask"])
@pytest.mark.parametrize("formula", [False, True])
def test_weights_of_a_prediction(put, formula):
    fit = lsq.ols("y ~ x", table(None), weights=W) if formula else lsq.ols(table(None)[["x"]], Y, weights=W)

    def limits(index):
        rows = put(table(DAYS[1:]))
        return np.asarray(fit.predict(rows, "prediction", weights=put(pd.Series(W, index))))

    assert_allclose(limits(DEFAULT), fit.predict(table(None), "prediction", weights=W), rtol=1e-13)
    with pytest.raises(ValueError, match="weights have different indexes"):
        limits(DAYS[:-1])
