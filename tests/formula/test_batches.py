"""What a table hands to a formula, what a formula leaves to screening, and a new kind of table."""

import sqlite3
import threading
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources import tables
from lsq_scale._sources.arrow_labels import levels_of
from lsq_scale._sources.tables.arrow import describe
from lsq_scale._sources.tables.base import Request, batch_rows
from lsq_scale._sources.tables.parts import Part, RawBatch
from lsq_scale._sources.tables.reader import PartReader
from lsq_scale._sources.tables.table import Hints, Table
from tests.optional import optional
from tests.samples import assert_same_fit, sample

pl = optional("polars")


def batches(data, uses, rows=100):
    reader = tables.open_table(data, Hints()).select(Request(uses=uses, batch_rows=rows))
    return list(reader.batches(Run(1)))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([True, None, False] * 9),
        pa.array([-128, None, 127] * 9, pa.int8()),
        pa.array([2**64 - 1, None, 2**64 - 3] * 9, pa.uint64()),
        pa.array([-(2**63), None, 2**63 - 1] * 9),
        pa.array([0.5, None, 2.0] * 9, pa.float32()),
        pa.array(["p", None, ""] * 9),
        pa.array([2**64 - 1, None, 1] * 9, pa.uint64()).dictionary_encode(),
        pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None, 3] * 5, pa.int8()), ["p", None, "q", "p"]),
    ],
    ids=lambda column: str(column.type),
)
@pytest.mark.parametrize("start", [0, 3, 11])
def test_a_category_comes_as_codes_of_distinct_levels(column, start):
    (batch,) = batches(pa.table({"c": column})[start:], {"c": "category"})
    key = batch.categories["c"]
    levels = key.levels.tolist()
    assert key.codes.dtype == np.int32
    assert len(set(levels)) == len(levels) and None not in levels
    assert [None if code == -1 else levels[code] for code in key.codes] == column[start:].to_pylist()
    np.testing.assert_array_equal(batch.nulls["c"], key.codes == -1)


@pytest.mark.parametrize("hidden", [np.inf, 2**62], ids=["float", "integer"])
def test_what_lies_under_a_null_does_not_count(hidden):
    values = np.array([1, hidden, 2, 4])
    x = pa.array(values, mask=values == hidden)
    assert np.frombuffer(x.buffers()[1], values.dtype)[1] == hidden
    fit = lsq.ols("y ~ x", pa.table({"x": x, "y": [3.0, 0.0, 5.0, 9.0]}))
    assert (fit.coef[0], fit.intercept, fit.n_dropped) == (2, 1, 1)


def test_durations_are_named_as_pandas_names_them():
    ticks = [0, 1, 1000, 10**6, 10**9, -1, 86_400 * 10**9, -(10**15) - 120_000, 3723 * 10**9 + 5]
    assert levels_of(pa.array(ticks, pa.duration("ns"))) == [str(pd.Timedelta(each)) for each in ticks]


def test_a_dictionary_is_converted_once(tmp_path):
    frame = sample(1000).astype({"a": "category"})
    pq.write_table(pa.table(sample(1000)), tmp_path / "a.parquet")
    for data in (frame, tmp_path):
        first, *others = (batch.categories["a"].levels for batch in batches(data, {"a": "category"}))
        assert len(others) == 9 and all(levels is first for levels in others)


def row_major(values):
    return pd.DataFrame(values, columns=list("abcy"), copy=False)


def by_column(values):
    return row_major(np.asfortranarray(values))


def in_polars(values):
    return pl.from_pandas(by_column(values))


def in_arrow(values):
    return pa.table(by_column(values))


@pytest.mark.parametrize("stored", [row_major, by_column, in_polars, in_arrow])
def test_float_columns_reach_the_blocks_as_long_views(stored):
    values = np.random.default_rng(0).normal(size=(700_000, 4))
    data = stored(values)
    blocks = open_data("y ~ c + a + b", data, {}).source.reduce(lambda block: [block], add, Run(2, True))
    assert sum(block.n for block in blocks) == len(values)
    assert min(block.n for block in blocks) > batch_rows(4)
    for block in blocks:
        rows = values[block.offset : block.offset + block.n]
        np.testing.assert_array_equal(np.hstack([*block.X.parts, block.y]), rows[:, [2, 0, 1, 3]])
        assert np.may_share_memory(block.X.parts[0], np.asarray(data["c"]))
        assert np.may_share_memory(block.y, np.asarray(data["y"]))
        assert len(block.X.parts) == (2 if stored is row_major else 3)


@pytest.mark.parametrize("left", ["y", "y + z"])
def test_a_rare_fault_is_left_to_screening_with_the_same_outcome(left):
    frame = sample(5000)
    frame.loc[1, "w"] = 0.0
    frame.loc[2, "w"] = np.nan
    frame.loc[[1, 3], "x"] = np.nan
    plain, computed = f"{left} ~ x + i", f"{left} ~ I(1 * x) + i"
    source = open_data(plain, frame, {"weights": "w"}).source
    assert source.reduce(lambda block: block.n, add, Run(1)) == 5000
    fit = lsq.ols(plain, frame, weights="w", cluster="g")
    expected = lsq.ols(computed, frame, weights="w", cluster="g")
    assert (fit.n_rows, fit.n_dropped) == (expected.n_rows, expected.n_dropped) == (4997, 2)
    np.testing.assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], rtol=1e-12)
    with pytest.raises(ValueError, match=r"^Column 'x' has a missing value .*\. Pass"):
        lsq.ols(plain, frame, missing="raise")
    frame.loc[4, "y"] = np.inf
    with pytest.raises(ValueError, match=r"^Column 'y' holds infinity"):
        lsq.ols(plain, frame)


def test_a_product_cannot_hide_infinity():
    frame = sample(5000)
    frame.loc[1, ["x", "z"]] = np.inf, 0.0
    with pytest.raises(ValueError, match="Column 'x' holds infinity"):
        lsq.ols("y ~ x:z", frame)


class SizedPart(Part):
    """Gives the rows from ``start`` one at a time."""

    def __init__(self, start, n_rows):
        self.start = start
        self.n_rows = self.size = n_rows

    def batches(self, request):
        for row in range(self.start, self.start + self.n_rows):
            yield RawBatch(columns={"x": np.array([float(row)])}, n=1, size=1)


def test_the_merges_and_the_progress_do_not_depend_on_the_threads():
    parts = [SizedPart(0, 2), SizedPart(2, 3), SizedPart(5, 30), SizedPart(35, 0), SizedPart(35, 4)]
    reader = PartReader(parts, Request(uses={"x": "number"}, batch_rows=1))

    def work(batch):
        assert batch.numbers["x"].array[0] == batch.offset
        return batch.offset

    trees = set()
    for threads in (1, 2, 5):
        reports = []
        run = Run(threads, report=lambda done, total, reports=reports: reports.append(done / total))
        trees.add(reader.reduce(work, lambda a, b: (a, b), run))
        assert reports == sorted(reports) and reports[-1] == 1
    assert len(trees) == 1
    assert len(reports) > 30  # the threads shared the large part, and reported each of its batches


def test_an_interrupt_stops_the_reading():
    reader = PartReader([SizedPart(0, 1000)], Request(uses={"x": "number"}, batch_rows=1))
    read = []

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reader.reduce(read.append, add, Run(2, report=interrupt))
    assert 0 < len(read) < 10
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("lsq_scale")]


class SqliteTable(Table, Part):
    """All that a new kind of table takes: here, the table "data" of a database, as its own only part."""

    size = 1.0

    @staticmethod
    def accepts(data):
        return isinstance(data, sqlite3.Connection)

    def __init__(self, data, hints):
        self.connection = data
        self.names = [column[0] for column in data.execute("SELECT * FROM data").description]

    def column(self, name):
        rows = self.connection.execute("SELECT * FROM data LIMIT 100")
        return describe(name, pa.array([row[self.names.index(name)] for row in rows]))

    def select(self, request):
        return PartReader([self], request)

    def batches(self, request):
        cursor = self.connection.execute("SELECT * FROM data")
        while rows := cursor.fetchmany(50):
            columns = dict(zip(self.names, zip(*rows, strict=True), strict=True))
            yield RawBatch(columns={name: pa.array(columns[name]) for name in request.uses}, n=len(rows))


def test_a_new_kind_of_table_is_a_class_and_one_line(monkeypatch):
    monkeypatch.setattr(tables, "KINDS", [*tables.KINDS, f"{__name__}:SqliteTable"])
    frame = sample(gaps=True)
    database = sqlite3.connect(":memory:")
    frame.to_sql("data", database, index=False)
    formula = "y ~ x*a + log(z) + C(i)"
    fit = lsq.ols(formula, database, weights=frame.w.to_numpy(), cluster="g")
    assert_same_fit(fit, lsq.ols(formula, frame, weights="w", cluster="g"))
    np.testing.assert_allclose(fit.predict(database), fit.predict(frame), rtol=1e-13)
    folds = lsq.ols_cv(formula, database, split="forward").cv.mse
    np.testing.assert_allclose(folds, lsq.ols_cv(formula, frame, split="forward").cv.mse)
    database.close()


@pytest.mark.parametrize("declared", [5, 50])
def test_a_level_is_found_however_late_and_only_if_a_row_has_it(declared):
    codes = np.arange(9000) % 2
    codes[-1] = 3
    frame = pd.DataFrame({"y": np.sin(range(9000)), "c": pd.Categorical.from_codes(codes, range(declared))})
    assert list(lsq.ols("y ~ c", frame).names) == ["c[T.1]", "c[T.3]"]
