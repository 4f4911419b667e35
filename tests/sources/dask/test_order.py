"""After a shuffle, arguments are computed together or refused: they are never paired in two orders."""

from collections import Counter

import pytest

pytest.importorskip("dask")

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import lsq_scale as lsq

RNG = np.random.default_rng(0)
N = 360
TABLE = pd.DataFrame(RNG.standard_normal((N, 4)), columns=["x", "u", "v", "id"]).assign(
    g=RNG.integers(0, 30, N), w=RNG.choice([1.0, 100.0], N), fold=RNG.integers(0, 3, N)
)
TABLE["y"] = np.where(TABLE.w > 1, 5, -5) * TABLE.x + RNG.standard_normal(N)
KEYS = pd.DataFrame({"g": range(30), "z": 0.0})
COLUMNS = ["x", "u", "v"]
FORMULA = "y ~ x + u + v"

# Each keeps every row of the table.
SHUFFLES = {
    "merge": lambda table: table.merge(dd.from_pandas(KEYS, 3), on="g", broadcast=False),
    "broadcast": lambda table: table.merge(dd.from_pandas(KEYS, 2), on="g", broadcast=True),
    "sort": lambda table: table.sort_values("g"),
    "groupby": lambda table: table.groupby("id").mean(),
}


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    """A frame that Dask partitions differently for each choice of columns."""
    folder = tmp_path_factory.mktemp("table")
    dd.from_pandas(TABLE, 6).to_parquet(folder)
    return dd.read_parquet(folder)


@pytest.fixture(params=["disk", "tasks", "p2p"])
def _method(request):
    if request.param == "p2p":
        request.getfixturevalue("client")
    with dask.config.set({"dataframe.shuffle.method": request.param}):
        yield


@pytest.mark.usefixtures("_method")
@pytest.mark.parametrize("formula", [False, True])
def test_series_beside_their_shuffled_frame_are_computed_with_it(parquet, formula):
    frame = SHUFFLES["merge"](parquet)
    data = (FORMULA, frame) if formula else (frame[COLUMNS], frame.y)
    fit = lsq.ols_cv(*data, weights=2 * frame.w, cluster=frame.g, folds=frame.fold)
    expected = lsq.ols_cv(FORMULA, TABLE, weights=2 * TABLE.w, cluster="g", folds="fold")
    assert_allclose(fit.coef, expected.coef, rtol=1e-13)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-11)
    assert_allclose(fit.cv.mse, expected.cv.mse, rtol=1e-11)
    assert fit.passes == expected.passes


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_every_kind_of_shuffle(parquet, shuffle):
    frame = SHUFFLES[shuffle](parquet)
    renamed = frame.rename(columns={"w": "weight"}).weight  # for which Dask would shuffle a second time
    fit = lsq.ols(FORMULA, frame, weights=renamed, refine=False)
    assert_allclose(fit.coef, lsq.ols(FORMULA, TABLE, weights="w").coef, rtol=1e-11)


@pytest.mark.usefixtures("_method")
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_what_was_computed_apart_is_refused(parquet, shuffle):
    frame = SHUFFLES[shuffle](parquet)
    for call in (
        lambda: lsq.ols(frame[COLUMNS].values, frame.y.values),
        lambda: lsq.ols(frame[COLUMNS], np.zeros(N)),
        lambda: lsq.ols(FORMULA, frame, weights=frame.w.values),
        lambda: lsq.ols(FORMULA, frame, cluster=np.zeros(N)),
        lambda: lsq.ols(FORMULA, TABLE.to_records(), weights=frame.w),
    ):
        with pytest.raises(ValueError, match="do not come from the same shuffle"):
            call()


@pytest.mark.usefixtures("_method")
def test_a_series_from_before_the_shuffle_is_refused(parquet):
    with pytest.raises(ValueError, match="The table and weights do not come from the same shuffle"):
        lsq.ols(FORMULA, SHUFFLES["merge"](parquet), weights=parquet.w)


@pytest.mark.usefixtures("_method")
@pytest.mark.parametrize("shuffle", ["merge", "groupby"])
def test_a_persisted_frame_has_one_order(parquet, shuffle):
    frame = SHUFFLES[shuffle](parquet).persist()
    fit = lsq.ols(frame[COLUMNS].values, frame.y.values, weights=frame.w.compute().to_numpy(), refine=False)
    assert_allclose(fit.coef, lsq.ols(FORMULA, TABLE, weights="w").coef, rtol=1e-11)
    both = frame.assign(predicted=fit.predict(frame[COLUMNS])).compute()
    assert_allclose(both.predicted, fit.predict(both[COLUMNS]), rtol=1e-13)


@pytest.mark.parametrize("formula", [False, True])
def test_predictions_in_an_order_that_nobody_can_know_are_refused(parquet, formula):
    frame = SHUFFLES["merge"](parquet)
    fit = lsq.ols(FORMULA, TABLE) if formula else lsq.ols(TABLE[COLUMNS], TABLE.y)
    with pytest.raises(ValueError, match=r"comes from a shuffle.*map_partitions\(fit.predict\)"):
        fit.predict(frame)
    predicted = frame.map_partitions(fit.predict).compute()
    assert_allclose(np.sort(predicted), np.sort(fit.predict(TABLE)), rtol=1e-13)


def test_a_shuffle_that_only_gives_a_value_to_look_up_moves_no_row():
    frame, other = (dd.from_pandas(TABLE, parts) for parts in (4, 3))
    weights = 1 / frame.g.map(other.g.value_counts(), meta=("g", "f8"))
    if not weights.compute().index.equals(TABLE.index):
        pytest.skip("this Dask shuffles the rows in Series.map")
    centred = (dd.from_pandas(TABLE.x, 1) - other.x.mean()).values
    expected = lsq.ols(TABLE.x, TABLE.y, weights=1 / TABLE.g.map(TABLE.g.value_counts())).coef
    assert_allclose(lsq.ols("y ~ x", frame, weights=weights).coef, expected, rtol=1e-13)
    assert_allclose(lsq.ols(centred, TABLE.y, weights=weights).coef, expected, rtol=1e-13)


def test_aggregates_by_one_key_are_matched_by_their_index(parquet):
    ours, theirs = parquet.groupby("g"), TABLE.groupby("g")
    fit = lsq.ols(FORMULA, ours.mean(), weights=ours.size())
    assert_allclose(fit.coef, lsq.ols(FORMULA, theirs.mean(), weights=theirs.size()).coef, rtol=1e-11)


def test_a_series_shares_the_read_of_its_frame():
    reads = Counter()

    def read(part):
        reads[part] += 1
        return TABLE[part::4]

    frame = dd.from_map(read, range(4), meta=TABLE[:0])
    fit = lsq.ols(FORMULA, frame, weights=1 / frame.w, refine=False)
    assert (fit.passes, reads) == (1, dict.fromkeys(range(4), 1))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(N - 1), "The table has 360 rows, but weights has 359"),
        (dd.from_pandas(TABLE.w[1:], 4), "The table has 360 rows, but weights has 359"),
        (da.ones((N, 2), chunks=1000), "one value for each row"),
        (da.ones((N, 2), chunks=(1000, 1)), "one value for each row"),
        (2.0, "weights is 2.0. Pass a value for each row"),
    ],
)
@pytest.mark.parametrize("table", [TABLE, dd.from_pandas(TABLE, 4)], ids=["pandas", "dask"])
def test_bad_weights_beside_a_table(table, weights, message):
    with pytest.raises(ValueError, match=message):
        lsq.ols(FORMULA, table, weights=weights)
