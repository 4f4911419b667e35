"""Any chunking gives NumPy's answer, from as few reads as it allows, or an error."""

from collections import Counter
from operator import add

import pytest

pytest.importorskip("dask")
pytest.importorskip("xarray")
pytest.importorskip("zarr")

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._execution.run import Run
from lsq_scale._sources.dask.source import DaskSource

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 5)) + 3
Y = X @ np.arange(5.0) + RNG.standard_normal(60)
W = RNG.uniform(0.5, 2, 60)
NAMES = list("abcde")
TABLE = pd.DataFrame(X, columns=NAMES).assign(y=Y, w=W)


def known(array, rows, columns=-1):
    return da.from_array(array, (rows, columns)[: array.ndim], name=False)


def unknown(array, rows, columns=-1):
    lazy = known(array, rows, columns)
    return lazy.map_blocks(np.copy, chunks=((np.nan,) * lazy.numblocks[0], *lazy.chunks[1:]))


def frame(table, rows):
    return dd.from_map(lambda span: table.iloc[slice(*span)], spans(rows), meta=table.iloc[:0])


def spans(rows):
    ends = np.cumsum(rows).tolist()
    return list(zip([0, *ends[:-1]], ends, strict=True))


def from_one_frame(table):
    return table[NAMES], table.y, table.w


# X, y and the weights, and the reads that it takes to match their rows.
LAYOUTS = {
    "one chunk": (lambda: (known(X, 60), known(Y, 60), known(W, 60)), 0),
    "empty chunks": (lambda: [known(a, (0, 30, 0, 0, 30, 0)) for a in (X, Y, W)], 0),
    "empty chunks apart": (lambda: (known(X, (0, 30, 0, 30, 0)), known(Y, (0, 9, 0, 51, 0)), W), 0),
    "fewer rows than columns": (lambda: (known(X, 2), known(Y, 2), known(W, 2)), 0),
    "split by column": (lambda: (known(X, 25, 2), known(Y, 25), W), 0),
    "split differently": (lambda: (known(X, 25, 3), known(Y, 7), known(W, 60)), 0),
    "y in NumPy": (lambda: (known(X, 25), Y, W), 0),
    "y in a list": (lambda: (known(X, 25), Y.tolist(), TABLE.w), 0),
    "X in NumPy": (lambda: (X, known(Y, 25), W), 0),
    "X in pandas": (lambda: (TABLE[NAMES], Y, known(W, 25)), 0),
    "X in Zarr": (lambda: (zarr.array(X, chunks=(8, 5)), known(Y, 25), W), 0),
    "X in a sparse matrix": (lambda: (sparse.coo_array(X), known(Y, 25), W), 0),
    "sparse chunks": (lambda: (known(X, 25).map_blocks(sparse.coo_matrix), known(Y, 7), W), 0),
    "sparse by column": (lambda: (known(X, 25, 2).map_blocks(sparse.csc_array), Y, W), 0),
    "a wrong meta": (
        lambda: (known(X, 25).map_blocks(sparse.csr_array, meta=np.empty((0, 0), "O")), Y, W),
        0,
    ),
    "xarray": (
        lambda: (xarray.DataArray(known(X, 25)), xarray.DataArray(Y), xarray.DataArray(known(W, 9))),
        0,
    ),
    "unknown alike": (lambda: (unknown(X, 25, 2), unknown(Y, 25), unknown(W, 25)), 0),
    "unknown beside known": (lambda: (unknown(X, 25), known(Y, 25), known(W, 25)), 0),
    "unknown columns": (lambda: (known(np.c_[X, X], 25, 4)[:, known(np.arange(10) < 5, 4)], Y, W), 0),
    "unknown, as many chunks": (
        lambda: (unknown(X, (10, 20, 30)), unknown(Y, (30, 20, 10)), known(W, 20)),
        1,
    ),
    "unknown, more chunks": (lambda: (unknown(X, 25), unknown(Y, 7), unknown(W, 60)), 1),
    "unknown beside NumPy": (lambda: (unknown(X, (5, 0, 55)), Y, W), 1),
    "one frame": (lambda: from_one_frame(frame(TABLE, (25, 0, 35))), 0),
    "frames apart": (lambda: (frame(TABLE[NAMES], (25, 35)), frame(TABLE.y, (9, 9, 42)), TABLE.w), 1),
    "frame and arrays": (lambda: (frame(TABLE[NAMES], (25, 35)), known(Y, (35, 25)), unknown(W, 30)), 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_fit_of_numpy(layout):
    make, scans = LAYOUTS[layout]
    (*data, weights), expected = make(), lsq.ols(X, Y, weights=W)
    fit = lsq.ols(*data, weights=weights)
    assert_allclose(fit.coef, expected.coef, rtol=1e-14)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-12)
    assert (fit.n_rows, fit.device, fit.passes) == (60, "cpu", expected.passes + scans)


def rows_seen(block):
    key = block.keys["row"]
    return list(
        zip(block.offset + np.arange(block.n), block.y[:, 0], block.w, key.levels[key.codes], strict=True)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_blocks_come_in_row_order_with_their_offsets(layout):
    labels = [f"row {i}" for i in range(60)]
    source = DaskSource(*LAYOUTS[layout][0](), keys={"row": known(np.array(labels), 11)})
    seen = source.reduce(rows_seen, add, Run(2, offsets=True))
    assert seen == list(zip(range(60), Y, W, labels, strict=True))
    assert source.n_rows == 60
    assert source.scans <= 1


def test_rows_are_counted_once_and_only_if_no_pass_has_done_it():
    def first_rows(source, offsets):
        return source.reduce(lambda block: [block.offset], add, Run(2, offsets))

    early, late = (DaskSource(unknown(X, 25), unknown(Y, 25)) for _ in range(2))
    assert early.n_rows is None
    assert (early.count_rows(Run(2)), first_rows(early, True), early.scans) == (60, [0, 25, 50], 1)
    first_rows(late, False)
    assert (late.count_rows(Run(2)), first_rows(late, True), late.scans) == (60, [0, 25, 50], 0)


def counted(array, reads):
    def read(chunk, block_id):
        reads[block_id] += 1
        return chunk

    return array.map_blocks(read, meta=array._meta, name=f"read-{id(reads)}")


@pytest.mark.parametrize(
    "split",
    [
        lambda A: (A[:, :5], A[:, 5]),
        lambda A: (2 * A[:, :5] + 1, np.sqrt(A[:, 5] ** 2)),
        lambda A: (A[:, :5], A[:, 5].rechunk(7)),
        lambda A: (A[A[:, 0] > 2, :5], A[A[:, 0] > 2, 5]),
        lambda A: (A, A @ np.ones(6) + Y**2),
    ],
)
@pytest.mark.parametrize("columns", [6, 4])
def test_a_common_parent_is_read_once_in_each_pass(split, columns):
    reads = Counter()
    parent = counted(known(np.c_[X, Y], 16, columns), reads)
    fit = lsq.ols(*split(parent), refine=False)
    assert fit.passes == 1
    assert list(reads.values()) == [1] * parent.npartitions


def test_columns_of_one_parquet_frame_are_read_once(tmp_path, monkeypatch):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine as Engine

    dd.from_pandas(TABLE.assign(unused=0.0, other=1.0), 10).to_parquet(tmp_path)
    reads, read = [], Engine.read_partition
    monkeypatch.setattr(Engine, "read_partition", lambda *a, **k: reads.append(a[2]) or read(*a, **k))
    table = dd.read_parquet(tmp_path)
    fit = lsq.ols(table[["a", "b"]] * 2, table.y, weights=table.w, refine=False)
    assert [set(columns) - {"__null_dask_index__"} for columns in reads] == [{"a", "b", "w", "y"}] * 10
    assert (fit.passes, list(fit.names)) == (1, ["a", "b"])
    assert_allclose(fit.coef, lsq.ols(2 * X[:, :2], Y, weights=W).coef, rtol=1e-12)
    both = table.assign(predicted=fit.predict(table)).compute()
    assert_allclose(both.predicted, fit.predict(TABLE), rtol=1e-14)


@pytest.mark.parametrize(
    "make",
    [
        lambda: (known(X, 25), known(Y[:-1], 25)),
        lambda: (known(X, 25), Y[:-1]),
        lambda: (unknown(X, 25), unknown(Y[:-1], 25)),
        lambda: (unknown(X, 25), Y[:-1]),
        lambda: (X, unknown(Y[:-1], 25)),
        lambda: (frame(TABLE[NAMES], (30, 30)), frame(TABLE.y, (20, 20, 19))),
    ],
)
def test_unequal_row_counts_are_refused(make):
    with pytest.raises(ValueError, match="X has 60 rows, but y has 59"):
        lsq.ols(*make())


@pytest.mark.parametrize("rows", [(30, 30), (20, 20, 20), None])
@pytest.mark.parametrize("order", [np.roll(np.arange(60), 30), RNG.permutation(60)])
def test_the_same_index_in_another_order_is_refused(order, rows):
    y = TABLE.y.iloc[order]
    with pytest.raises(ValueError, match="same index in a different order"):
        lsq.ols(frame(TABLE[NAMES], (30, 30)), frame(y, rows) if rows else y)


def merged():
    left, right = (dd.from_pandas(part.reset_index(), 6) for part in (TABLE[NAMES], TABLE[["y"]]))
    return left.merge(right, on="index", broadcast=False)


def test_weights_in_another_order_than_y_are_refused():
    x = np.arange(12.0)
    y, weights = (dd.from_pandas(each, 3, sort=False) for each in (pd.Series(x**2), pd.Series(x)[::-1]))
    with pytest.raises(ValueError, match="y and weights have the same index"):
        lsq.ols(x, y, weights=weights)


def test_an_iterator_of_dask_frames_is_refused():
    frame = dd.from_pandas(pd.DataFrame({"x": [1.0, 2.0]}), 1)
    with pytest.raises(TypeError, match="Block 0 holds a Dask frame"):
        lsq.ols(iter([(frame, frame.x)]))


def test_columns_of_one_merged_frame_stay_together():
    table = merged()
    renamed = table.rename(columns={"y": "target"}).target  # for which Dask would merge a second time
    persisted = table.persist()
    for data in ((table[NAMES], table.y), (table[NAMES], renamed), (persisted[NAMES].values, persisted.y)):
        assert_allclose(lsq.ols(*data).coef, lsq.ols(X, Y).coef, rtol=1e-14)


@pytest.mark.parametrize(
    "split",
    [lambda t: (t[NAMES].values, t.y.values), lambda t: (t[NAMES], t.y.compute()), lambda t: (X, t.y)],
)
def test_rows_in_no_fixed_order_are_refused(split):
    with pytest.raises(ValueError, match="X and y do not come from the same shuffle"):
        lsq.ols(*split(merged()))


def test_unrelated_indexes_are_matched_by_position():
    restarting = frame(TABLE[NAMES], (30, 30)).reset_index(drop=True)
    assert_array_equal(lsq.ols(restarting, TABLE.y).coef, lsq.ols(X, Y).coef)


def test_chunks_that_are_not_as_declared():
    def shortened(array):
        return known(array, 20).map_blocks(lambda chunk: chunk[1:], meta=array)

    kept = np.arange(60) % 20 > 0
    assert_allclose(lsq.ols(shortened(X), shortened(Y)).coef, lsq.ols(X[kept], Y[kept]).coef, rtol=1e-14)
    with pytest.raises(ValueError, match=r"X has 19 rows where 20 were expected.*compute_chunk_sizes"):
        lsq.ols(shortened(X), Y)
    with pytest.raises(ValueError, match="X has 19 rows where 20 were expected"):
        DaskSource(shortened(X)).reduce(lambda block: block.offset, max, Run(2, offsets=True))
    with pytest.raises(ValueError, match="X declares 'x0', 'x1', 'x2', 'x3', 'x4'"):
        lsq.ols(known(X, 20).map_blocks(lambda chunk: chunk[:, 1:], meta=X), Y)
    swapped = frame(TABLE[NAMES], (30, 30)).map_partitions(
        lambda part: part[NAMES[::-1]], meta=TABLE[NAMES], enforce_metadata=False
    )
    with pytest.raises(ValueError, match="A chunk of X has the columns 'e', 'd'"):
        lsq.ols(swapped, Y)


def test_data_that_changes_between_passes_is_refused():
    lengths = iter([60, 50])
    parent = da.from_delayed(dask.delayed(lambda: np.c_[X, Y][: next(lengths)])(), (np.nan, 6), float)
    with pytest.raises(ValueError, match=r"X had 60 rows, and then 50.*persist"):
        lsq.ols(parent[:, :5], parent[:, 5], refine=True)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: (da.ones((60, 2, 2)), Y), ValueError, "X must have one or two dimensions"),
        (lambda: (known(X, 25), dask.delayed(Y)), TypeError, "y must be a Dask array, frame or series"),
        (lambda: (frame(TABLE.assign(t="text"), (60,)), Y), TypeError, "Column 't' of X"),
        (lambda: (unknown(X[:0], 1), unknown(Y[:0], 1)), ValueError, "no rows"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        lsq.ols(*make())


def test_masked_chunks_are_missing():
    mask = np.arange(60) % 7 == 0
    fit = lsq.ols(known(X, 25), known(np.ma.array(Y, mask=mask), 9), missing="drop")
    assert fit.n_dropped == mask.sum()
    assert_allclose(fit.coef, lsq.ols(X[~mask], Y[~mask]).coef, rtol=1e-14)


@pytest.mark.parametrize(
    "make",
    [
        lambda: known(X, (5, 0, 55), 2),
        lambda: unknown(X, (5, 0, 55)),
        lambda: known(X, 25).map_blocks(sparse.csr_array),
        lambda: frame(TABLE[["y", *NAMES[::-1]]], (25, 0, 35)),
        lambda: xarray.DataArray(known(X, 25)),
    ],
)
def test_predictions_are_a_dask_array(make):
    fit = lsq.ols(TABLE[NAMES], Y)
    predicted = fit.predict(make())
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), fit.predict(X), rtol=1e-14)


def test_predictions_read_only_the_chunks_that_are_asked_for():
    reads = Counter()
    predicted = lsq.ols(X, Y).predict(counted(known(X, 20), reads))
    assert not reads
    predicted[25:30].compute()
    assert reads == {(1, 0): 1}


def test_more_than_two_billion_elements():
    rng, rows, repeats = np.random.default_rng(1), 2**19, 257
    chunk = rng.integers(-100, 100, (rows, 16), dtype=np.int8)
    y = chunk @ np.arange(16.0) + 100 * rng.standard_normal(rows)
    big_X, big_y = (da.concatenate([known(a, rows)] * repeats) for a in (chunk, y))
    assert big_X.size > 2**31
    fit = lsq.ols(big_X, big_y)
    assert fit.n_rows == rows * repeats
    assert_allclose(fit.coef, lsq.ols(chunk, y).coef, rtol=1e-11, atol=1e-11)


def test_chunks_side_by_side_must_have_one_length():
    ragged = da.from_array(X, chunks=(len(X), 1)).map_blocks(
        lambda chunk, block_id: chunk[block_id[1] :], meta=np.empty((0, 0))
    )
    with pytest.raises(ValueError, match="side by side in X differ in length"):
        lsq.ols(ragged, da.from_array(Y))
