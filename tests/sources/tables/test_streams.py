"""Queries, datasets, streams and iterators give what the collected frame gives, or say why they cannot."""

import io
import itertools
import json
import subprocess
import sys
import traceback
import weakref
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsq_scale as lsq
from lsq_scale._formula import opening
from lsq_scale._reductions import coded_qr
from lsq_scale._sources.tables import Hints, open_table
from lsq_scale._sources.tables.streams.order import Order
from tests.servers import SECRET, TOKEN
from tests.streams import READ_ONCE, REREADABLE, STREAMS, Again, as_arrow, duckdb, pl, written

pytestmark = pytest.mark.usefixtures("one_blas_thread")

N = 240


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(opening, "batch_rows", lambda columns: 100)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, N))
    c = np.where(np.arange(N) < 150, rng.choice(["b", "c"], N), rng.choice(["a", "c", "d"], N))
    table = pd.DataFrame({"x": x, "z": z, "d": z + noise, "c": c, "g": rng.integers(0, 8, N), "t": range(N)})
    table["y"] = x + table.d + (c == "b") + rng.normal(size=N)
    table["k"] = rng.integers(1, 4, N)
    table.loc[[7, 200], "x"] = np.nan
    return table


def cut(table, edges=(1, 90, 170)):
    return [table[start:stop] for start, stop in itertools.pairwise([0, *edges, len(table)])]


def figures(found):
    if isinstance(found, np.ndarray):
        return [found]
    if isinstance(found, lsq.Fits):
        return [found.coef, found.stderr, found.n_rows]
    rest = [] if found.cv is None else [found.cv.mse]
    return [found.coef, found.intercept, found.rss, found.n_rows, found.n_dropped, *rest] + (
        [] if found.alpha else [found.stderr]
    )


def assert_same(found, expected):
    assert getattr(found, "names", None) == getattr(expected, "names", None)
    for ours, theirs in zip(figures(found), figures(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-13)


WEIGHTS = np.linspace(1, 2, N)
ONE_READ = {
    "ols": lambda data, _: lsq.ols("y ~ x * c + C(g)", data),
    "no intercept": lambda data, _: lsq.ols("y ~ 0 + c + x", data, weights=WEIGHTS),
    "where": lambda data, _: lsq.ols("y ~ x + c", data, where="(c != 'b') & (t > 3)", frequency="k"),
    "lasso": lambda data, _: lsq.lasso("y ~ x + c", data, alpha=0.01),
    "summary": lambda data, _: lsq.summarize("y ~ .", data).ridge(2.0),
    "iv": lambda data, _: lsq.iv("y ~ x + c | d ~ z", data),
    "shuffled folds": lambda data, _: lsq.ridge_cv("y ~ x + c", data, [1.0], where="t > 110"),
    "labelled folds": lambda data, _: lsq.ols_cv("y ~ x + c", data, folds="g"),
    "by": lambda data, _: lsq.ols_by("y ~ x", data, by="c"),
    "rolling": lambda data, _: lsq.ols_rolling("y ~ x", data, window=20, by="c", min_rows=5),
    "predict": lambda data, fit: fit.predict(data),
    "residuals": lambda data, fit: fit.residuals(data),
}
TWO_READS = {
    "cluster": lambda data, _: lsq.ols("y ~ x + c", data, cluster="g"),
    "cluster beside": lambda data, _: lsq.ols("y ~ x", data, cluster=np.arange(N) % 9),
    "HAC": lambda data, _: lsq.ols("y ~ x", data, cov="HAC"),
    "refine": lambda data, _: lsq.ols("y ~ x", data, refine=True),
    "refine iv": lambda data, _: lsq.iv("y ~ x | d ~ z", data, refine=True),
    "effects": lambda data, _: lsq.ridge("y ~ x | g + c", data, alpha=1.0),
    "transform": lambda data, _: lsq.ols("y ~ scale(x)", data),
    "contiguous": lambda data, _: lsq.ols_cv("y ~ x", data, split="contiguous", where="t > 9"),
    "loo": lambda data, _: lsq.ridge_cv("y ~ x", data, [1.0], folds="loo"),
    "robust groups": lambda data, _: lsq.ols_by("y ~ x", data, by="c", cov="HC1"),
    "polynomial": lambda data, _: lsq.polyfit("y ~ x", data, degree=2),
}


@pytest.fixture(scope="module")
def fit(frame):
    return lsq.ols("y ~ x + c", frame)


@pytest.fixture(scope="module")
def queries(frame, tmp_path_factory):
    kinds = ("LazyFrame", "DuckDB", "dataset")
    return [REREADABLE[kind](cut(frame), tmp_path_factory.mktemp(kind)) for kind in kinds]


@pytest.mark.parametrize("call", ONE_READ | TWO_READS)
def test_a_query_gives_what_its_frame_gives(call, frame, fit, queries):
    function = (ONE_READ | TWO_READS)[call]
    expected = function(frame, fit)
    for query in queries:
        assert_same(function(query, fit), expected)


@pytest.mark.parametrize("call", ONE_READ)
def test_one_read_is_enough(call, frame, fit):
    expected = ONE_READ[call](frame, fit)
    for source in ("C stream", "pandas iterator"):
        assert_same(ONE_READ[call](READ_ONCE[source](cut(frame), None), fit), expected)


@pytest.mark.parametrize("call", [*TWO_READS, "descent"])
def test_a_stream_is_refused_untouched_where_two_reads_are_needed(call, frame):
    function = TWO_READS.get(call, lambda data, _: lsq.gradient_descent("y ~ x", data))
    for data in (iter(cut(frame)), as_arrow(cut(frame)).to_reader()):
        with pytest.raises(ValueError, match=r"second read.*only once"):
            function(data, None)
        assert sum(map(len, data)) == N


def test_groups_of_a_stream_need_their_levels_named(frame):
    frames = iter(cut(frame))
    with pytest.raises(ValueError, match=r"only once.*levels="):
        lsq.ols_by("y ~ c", frames, by="k")
    formula = "y ~ C(c, levels=['a', 'b', 'c', 'd'])"
    assert_same(lsq.ols_by(formula, frames, by="k"), lsq.ols_by(formula, frame, by="k"))


def test_late_levels_keep_their_digits(frame):
    table = frame.assign(x=frame.x + 1e9, near=frame.z + 1e-2 * np.sin(frame.t), y=frame.y * 1e-8)
    formula = "y + t ~ x + z + near + c + c:d:C(k > 1)"
    found = lsq.ols(formula, iter(cut(table.sort_values("c", ascending=False), range(7, N, 7))))
    expected = lsq.ols(formula, table, refine=True)
    assert (found.passes, found.method, found.names) == (1, "tsqr", expected.names)
    assert_allclose(found.coef[..., 0], expected.coef[..., 0], rtol=1e-10)
    assert_allclose(found.stderr[..., 0], expected.stderr[..., 0], rtol=1e-10)


def test_a_plot_reads_a_stream(frame, fit):
    plot = pytest.importorskip("lsq_scale.plot")
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ours, theirs = figure.subplots(2)
    plot.residuals(fit, iter(cut(frame)), ax=ours)
    plot.residuals(fit, frame, ax=theirs)
    assert_allclose(ours.dataLim.bounds, theirs.dataLim.bounds)


@pytest.mark.parametrize("wrap", [iter, lambda parts: (part for part in parts)])
def test_a_failed_call_costs_the_next_no_row(wrap, frame):
    frames = wrap(cut(frame))
    with pytest.raises(ValueError, match="no column 'xx' in the first frame"):
        lsq.ols("y ~ xx", frames)
    assert lsq.ols("y ~ z", frames).n_rows == N
    with pytest.raises(ValueError, match="has been read already"):
        lsq.ols("y ~ z", frames)


@pytest.mark.parametrize("source", READ_ONCE)
def test_the_rest_of_a_stream_is_not_taken_for_the_whole(source, frame):
    data = READ_ONCE[source](cut(frame), None)
    with pytest.raises(ValueError, match=r"'x' in (frame|batch) 2"):
        lsq.ols("y ~ x", data, missing="raise", threads=1)
    with pytest.raises(ValueError, match="first rows are gone"):
        lsq.ols("y ~ x", data)


def test_an_error_midway_is_raised(frame):
    def failing():
        yield frame
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        lsq.ols("y ~ x", failing())
    lazy = pl.LazyFrame({"y": range(N), "x": [*map(str, range(N - 1)), "many"]})
    with pytest.raises(pl.exceptions.InvalidOperationError):
        lsq.ols("y ~ x", lazy.cast({"x": pl.Int64}))


@pytest.mark.parametrize("call", [lsq.ols, lambda *given: lsq.ols_rolling(*given, window=5, time="y")])
def test_a_failed_fit_leaves_the_connection_free(call):
    connection = duckdb.connect()
    query = connection.sql("select -i as y, if(i = 950, 'inf'::double, i) x from range(1e6::int) t(i)")
    with pytest.raises(ValueError, match=r"infinity|back") as kept:
        call("y ~ x", query)
    assert connection.sql("select 1").fetchall() == [(1,)], kept


def test_the_error_of_an_engine_shows_no_secret(web, frame, fit):
    url = web.put("a.parquet", b"").replace("//", f"//me:{SECRET}@") + f"?Signature={TOKEN}"
    declared = pl.scan_parquet(url, schema={"x": pl.Float64, "y": pl.Float64, "c": pl.String})
    refused = r"cannot be read.*\(403, Forbidden\)"  # the words between depend on the release of Polars
    sql = f"select '{url * 3}' as u, ('a' || i)::int as x, i as y, 'a' as c from range(3) t(i)"

    def chained():
        yield frame
        raise RuntimeError("no luck") from OSError(f"/a.parquet?Signature={TOKEN}")

    for make, message in (
        (lambda: pl.scan_parquet(url), refused),
        (lambda: declared, refused),
        (lambda: iter(declared.collect_batches(lazy=True)), refused),
        (lambda: declared.select("typo"), 'unable to find column "typo"'),
        (lambda: duckdb.connect().sql(sql), "Could not convert string 'a0'"),
        (chained, "RuntimeError: no luck"),
    ):
        for call in (lambda data: lsq.ols("y ~ x", data), fit.predict):
            with pytest.raises(ValueError, match=message) as caught:
                call(make())
            shown = "".join(traceback.format_exception(caught.value))
            assert caught.value.__context__ is None
            assert SECRET not in shown
            assert TOKEN[-6:] not in shown


@pytest.mark.parametrize(
    "quoted",
    [
        "'https://me:it's-{0}@host/a.csv' (HTTP 403) key {0}",
        "https://me:{0} {0}@host/a.csv",
        "https://me:12/{0}@host/a.csv",
        "https://host/a.csv%3Fsig%3D{0}",
        "https://host/a.csv?to=me@{0}/",
        "[s3://bucket/a.csv?s3_secret_access_key={0}]",
        "a.csv?sig={0}",
    ],
)
def test_a_url_is_cut_short_however_it_is_spelt(quoted):
    def failing():
        yield from ()
        raise OSError(f"cannot open {quoted.format(SECRET)}")

    with pytest.raises(ValueError, match="OSError: cannot open") as caught:
        lsq.ols("y ~ x", failing())
    assert SECRET not in str(caught.value)


def test_an_error_of_the_user_keeps_its_type_unless_its_url_has_a_secret(frame):
    class NoPageError(Exception):
        pass

    def pages(url):
        yield frame
        raise NoPageError(f"{url} is not ready")

    try:
        raise OSError("https://mirror/sales?page=2 is down")
    except OSError:
        with pytest.raises(NoPageError):
            lsq.ols("y ~ x", pages("https://host/sales/2"))
    for url in (f"https://host/sales?{SECRET}", f"https://me:{SECRET}@host/sales"):
        with pytest.raises(ValueError, match="NoPageError: https://host/sales") as caught:
            lsq.ols("y ~ x", pages(url))
        assert SECRET not in str(caught.value)


def test_a_buffer_may_be_used_again(frame):
    table = frame.assign(x=frame.x.where(frame.t >= 60))  # so that several frames are held for its type

    def reusing(make):
        buffer = np.empty((2, 30))
        for part in cut(table, range(30, N, 30)):
            buffer[:] = part[["x", "y"]].T
            yield make({"x": buffer[0], "y": buffer[1]})

    for make in (dict, pa.record_batch, pl.DataFrame):
        assert_same(lsq.ols("y ~ x", reusing(make)), lsq.ols("y ~ x", table))
        assert_same(
            lsq.ols("x ~ y", reusing(make), where="x > -9").residuals(reusing(make)),
            lsq.ols("x ~ y", table).residuals(table),
        )


def test_few_frames_are_held_at_once(frame):
    held = weakref.WeakSet()
    most = 0

    class Frame(dict):
        __hash__ = object.__hash__

    def frames():
        nonlocal most
        for _ in range(40):
            each = Frame(y=frame.y.to_numpy(), z=frame.z.to_numpy())
            held.add(each)
            most = max(most, len(held))
            yield each

    assert lsq.ols("y ~ z", frames(), threads=2).n_rows == 40 * N
    assert most <= 3


def test_the_bits_depend_on_neither_the_cuts_nor_the_threads(frame, tmp_path):
    fits = [
        lsq.ols("y ~ x + c", REREADABLE[source](cut(frame, edges), tmp_path), refine=False, threads=threads)
        for source, edges, threads in [
            ("list of frames", [3], 1),
            ("dataset", [99, 101], 3),
            ("DuckDB", [200], 2),
        ]
    ]
    for other in fits[1:]:
        assert_array_equal(other.coef, fits[0].coef)


def test_only_the_columns_in_use_are_read(frame, tmp_path):
    lazy = pl.from_pandas(frame).lazy().with_columns(bad=pl.col("c").cast(pl.Int64))
    relation = duckdb.connect().from_df(frame).project("*, c::int as bad")
    dataset = ds.dataset(
        written([frame.assign(bad="word")], tmp_path), schema=as_arrow([frame.assign(bad=1)]).schema
    )
    for data in (lazy, relation, dataset, [frame.assign(bad=1j)]):
        assert lsq.ols("y ~ z", data).n_rows == N
        with pytest.raises(Exception, match=r"(?i)conver|pars|complex"):
            lsq.ols("y ~ bad", data)


def test_a_name_is_never_a_pattern_or_sql(frame):
    names = ['a"b', "*", "^.*$", "X", "x); drop table t; --"]
    table = frame[["y", "x"]].assign(**{name: np.sin(frame.t * (j + 1)) for j, name in enumerate(names)})
    formula = "y ~ x + " + " + ".join(f"`{name}`" for name in names[::-1])
    quoted = ", ".join(f'#{j + 1} as "{name.replace(chr(34), chr(34) * 2)}"' for j, name in enumerate(table))
    connection = duckdb.connect()
    connection.register("t", as_arrow([table]))
    for data in (pl.from_arrow(as_arrow([table])).lazy(), connection.sql(f"select {quoted} from t")):
        assert_same(lsq.ols(formula, data), lsq.ols(formula, table))


def test_a_dataset_takes_a_name_with_a_dot(frame, tmp_path):
    table = frame.rename(columns={"x": "a.b", "z": ".z"})
    assert_same(
        lsq.ols("y ~ `a.b` + `.z`", ds.dataset(written([table], tmp_path))),
        lsq.ols("y ~ `a.b` + `.z`", table),
    )


def test_declared_orders_hold(frame):
    order = ["d", "a", "c", "b"]
    table = frame.assign(c=pd.Categorical(frame.c, order, ordered=True))
    expected = lsq.ols("y ~ c", table)
    for data in (
        pl.from_pandas(frame).lazy().cast({"c": pl.Enum(order)}),
        duckdb.connect().from_df(table),
        as_arrow(cut(table)).to_reader(),
        iter(cut(table)),
    ):
        assert_same(lsq.ols("y ~ c", data), expected)


@pytest.mark.parametrize("options", [{}, {"dtype": {"c": "category"}}, {"dtype_backend": "pyarrow"}])
def test_the_chunks_of_a_csv_file_are_joined(options, frame):
    table = frame.astype({"g": "Int64", "k": "Int64"}).assign(b=pd.array(frame.z > 0, "boolean"))
    table.loc[:45, "c"] = None  # no type at first
    table.loc[120:159, ["c", "z"]] = None  # nor later
    table.loc[[170, 171], ["g", "k", "b"]] = None  # integers turn into floats, and booleans into objects
    text = table.to_csv()
    formula = "y ~ z + k + b + c + C(g)"
    with pd.read_csv(io.StringIO(text), chunksize=20, **options) as chunks:
        assert_same(lsq.ols(formula, chunks), lsq.ols(formula, pd.read_csv(io.StringIO(text), **options)))


@pytest.mark.parametrize(
    ("formula", "first", "second", "message"),
    [
        ("y ~ a", [1, 2], ["3", "n/a"], "'a' in frame 2 must hold numbers.*'n/a'"),
        ("y ~ a", ["u", "v"], [1, 2], "'a' in frame 2 must hold text"),
        ("y ~ C(a)", [1, 2], ["1", "2"], "'a' holds numbers in the first frame.*'1' in frame 2"),
        ("y ~ 1 | a", [2**60, 2**60 + 1], [2.0**60, np.nan], "lost the last digits"),
        ("y ~ a", pd.to_datetime([1, 2]), pd.to_datetime([3, 4], utc=True), "time zone in only some frames"),
        ("y ~ a", [1, 2], None, "no column 'a' in frame 2"),
    ],
)
def test_frames_that_cannot_be_joined_are_refused(formula, first, second, message):
    frames = [pd.DataFrame({"y": [1.0, 2.0]} | ({} if a is None else {"a": a})) for a in (first, second)]
    with pytest.raises((TypeError, ValueError), match=message):
        lsq.ols(formula, frames)


def test_columns_go_by_name(frame):
    first, second = cut(frame, [100])
    assert_same(
        lsq.ols("y ~ x + z", [first, second.iloc[:, ::-1].assign(more=1)]), lsq.ols("y ~ x + z", frame)
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (iter([]), "no rows"),
        (iter([(np.ones(2), np.ones(2))]), "item 1 is a tuple"),
        (iter(["a.csv"]), "paths as a list"),
        (pa.chunked_array([[1.0]]), "needs a table"),
        ([pl.LazyFrame()], "not a list of LazyFrame"),
        (io.StringIO("x,y"), "not StringIO"),
        (pa.table({"x": [1.0], "y": [1.0]})[:0].to_reader(), "no rows"),
        (pa.table({"x": [np.nan], "y": [1.0]}).to_reader(), "No rows are left"),
        (pa.table({"x": ["a"], "y": [np.nan]}).to_reader(), "No rows are left"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lsq.ols("y ~ x", data)


@pytest.mark.parametrize(
    ("length", "message"), [(N - 1, "more rows than the 239"), (N + 1, "weights has 241")]
)
def test_an_array_beside_a_stream_must_match_it(length, message, frame):
    with pytest.raises(ValueError, match=message):
        lsq.ols("y ~ x", iter(cut(frame)), weights=np.ones(length))


def test_a_series_beside_frames_is_held_to_their_index(frame):
    expected = lsq.ols("y ~ x", frame, weights="k")
    for parts in (cut(frame), [part.reset_index(drop=True) for part in cut(frame)]):
        assert_same(lsq.ols("y ~ x", iter(parts), weights=frame.k), expected)
    with pytest.raises(ValueError, match="same index in a different order"):
        lsq.ols("y ~ x", iter(cut(frame)), weights=frame.k[::-1])


def test_a_query_needs_a_formula(frame):
    for query in (pl.LazyFrame({"z": [1.0]}), duckdb.connect().from_df(frame), ds.dataset(pa.table(frame))):
        with pytest.raises(TypeError, match="only with a formula"):
            lsq.ols(query, frame.y)
        with pytest.raises(TypeError, match="only with a formula"):
            lsq.ols(frame[["z"]], frame.y).predict(query)


BY_POSITION = [
    ONE_READ["no intercept"],
    ONE_READ["predict"],
    ONE_READ["residuals"],
    ONE_READ["rolling"],
    TWO_READS["HAC"],
    TWO_READS["contiguous"],
]


@pytest.fixture(scope="module")
def unordered(frame):
    """Queries that have the frame's rows, each with its way to sort by t."""
    lazy = pl.from_pandas(frame).lazy()
    connection = duckdb.connect()
    connection.register("a", frame)
    careless = duckdb.connect(config={"preserve_insertion_order": False})
    return [
        lazy.join(lazy.select("t", other="z"), on="t"),
        lazy.group_by("t").first(),
        lazy.unique(),
        connection.sql("from a join (select t, z as other from a) using (t)"),
        connection.sql("select distinct * from a"),
        connection.sql("select *, avg(z) over (partition by g) from a"),
        careless.from_df(frame),
    ]


def test_positions_need_an_order(unordered, frame, fit):
    for query, call in itertools.product(unordered, BY_POSITION):
        with pytest.raises(ValueError, match="does not fix it"):
            call(query, fit)
    for query, call in zip(unordered, itertools.cycle(BY_POSITION)):
        assert_same(call(query.sort("t"), fit), call(frame, fit))


def test_a_join_of_polars_may_keep_its_order(frame, fit):
    lazy = pl.from_pandas(frame).lazy()
    means = lazy.group_by("g").agg(pl.col("x").mean())
    joined = lazy.drop("x").join(means, on="g", how="left", maintain_order="left")
    both = lazy.join(lazy.select("t", other="z"), on="t", how="full", maintain_order="left_right")
    for query in (joined, both):
        assert_same(fit.predict(query), fit.predict(query.collect()))
    for query in (
        lazy.drop("x").join(means, on="g", maintain_order="right"),
        lazy.drop("x").sort("t").join(means, on="g", how="full", maintain_order="left"),
        lazy.unique().join(means, on="g", maintain_order="left"),
        joined.join(lazy.select("t", other="z"), on="t"),
    ):
        with pytest.raises(ValueError, match=r'does not fix it.*maintain_order="left"'):
            fit.predict(query)


def test_a_plan_of_polars_is_judged_by_its_steps(frame, fit, monkeypatch):
    lazy = pl.from_pandas(frame).lazy()
    assert_same(fit.predict(lazy.filter(pl.col("c") != "a JOIN b")), fit.predict(frame))
    for plan, order in {
        lazy.filter(pl.col("z") > 0).with_columns(u=1).head(9).explain(optimized=False): Order.FIXED,
        lazy.unique().filter(pl.col("c") != "SORT BY t").explain(optimized=False): Order.ANY,
        "AGGREGATE\n  DF []": Order.ANY,
        "NEW STEP\n  DF []": Order.DOUBTFUL,
    }.items():
        monkeypatch.setattr(pl.LazyFrame, "explain", lambda *_, plan=plan, **__: plan)
        assert open_table(lazy, Hints()).order() is order


def test_a_release_that_could_lose_rows_is_refused(frame, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    monkeypatch.setattr(duckdb, "__version__", "1.5.0.dev1")
    for query in (pl.from_pandas(frame).lazy(), duckdb.connect().from_df(frame)):
        with pytest.raises(TypeError, match=r"or later, and this is 1\."):
            lsq.ols("y ~ z", query)


def test_a_scanner_is_read_once_in_a_call(frame):
    scanner = ds.Scanner.from_batches(pa.table(frame).to_reader())
    for call in TWO_READS.values():
        with pytest.raises(ValueError, match=r"second read.*scanner.*a dataset"):
            call(scanner, None)
    assert_same(lsq.ols("y ~ x + c", scanner), lsq.ols("y ~ x + c", frame))
    with pytest.raises(ValueError, match="and has been"):
        lsq.ols("y ~ z", scanner)


def test_many_iterators_each_get_their_first_frames_back(frame):
    iterators = [(part for part in cut(frame)) for _ in range(20)]
    for iterator in iterators:
        with pytest.raises(ValueError, match="no column"):
            lsq.ols("y ~ typo", iterator)
    assert lsq.ols("y ~ z", iterators[0]).n_rows == N


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("y ~ x + C(many)", None),
        ("y ~ 0 + C(many)", "w"),
        ("y + d ~ c + far + C(many) + x:c + C(g)", "w"),
        ("y ~ huge + C(many)", None),
        ("y ~ tiny + C(many)", "light"),
    ],
)
def test_a_category_enters_one_read_by_its_means(formula, weights, frame, monkeypatch):
    many = np.where(frame.t < 120, frame.t % 9 + 1, frame.t % 10)  # The baseline comes late.
    table = frame.assign(many=many, w=frame.k * (frame.t % 11 > 0), light=frame.k * 1e-200, far=frame.z + 1e9)
    table = table.assign(huge=many % 2 * 5e306 + frame.z * 1e306, tiny=frame.z * 1e-200)
    spy = Mock(wraps=coded_qr._means_and_deviations)
    monkeypatch.setattr(coded_qr, "_means_and_deviations", spy)
    monkeypatch.setattr(coded_qr, "_PIECE_VALUES", 1)
    assert_same(lsq.ols(formula, iter(cut(table)), weights=weights), lsq.ols(formula, table, weights=weights))
    assert spy.called


def test_a_fit_needs_no_order(unordered, frame):
    for query in unordered:
        assert_same(
            lsq.ols("y ~ x | g", query, cov="HAC", time="t"), lsq.ols("y ~ x | g", frame, cov="HAC", time="t")
        )


def test_a_random_order_is_found_out(frame, fit):
    shuffled = pl.from_pandas(frame).lazy().select(pl.struct(pl.all()).shuffle().struct.unnest())
    relation = duckdb.connect().from_df(frame).order("g, random()")  # as ties may be broken
    for query, call in itertools.product([shuffled, relation], BY_POSITION):
        with pytest.raises(ValueError, match="another order"):
            call(query, fit)


@pytest.mark.parametrize("formula", ["y ~ z", "y ~ center(z)"])
def test_a_sample_that_changes_is_found_out(formula, frame):
    options = {"cov": "HC1"} if formula == "y ~ z" else {"refine": False}
    for query in (
        duckdb.connect().from_df(frame).order("random()").limit(100),
        duckdb.connect().from_df(frame).filter("random() < 0.5"),
        Again(lambda: [frame.sample(100)]),
    ):
        with pytest.raises(ValueError, match="changed between two reads"):
            lsq.ols(formula, query, **options)


def test_no_library_is_imported_unless_it_is_given():
    script = """
import sys, numpy as np, pyarrow as pa, lsq_scale as lsq
x = pa.Array.from_buffers(pa.float64(), 9, [None, pa.py_buffer(np.arange(9.0))])
batch = pa.RecordBatch.from_arrays([x, x], ["x", "y"])
lsq.ols("y ~ x", iter([batch]))
lsq.ols("y ~ x", pa.RecordBatchReader.from_batches(batch.schema, [batch]))
print(*sorted({"polars", "duckdb", "pandas", "dask", "pyarrow.dataset"} & set(sys.modules)), "done")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr


@pytest.fixture(scope="module")
def flights(reference_data):
    formula = json.loads((reference_data / "flights_reference.json").read_text())["formula"]
    table = pd.read_parquet(reference_data / "flights.parquet")
    table = table[[name for name in table if name in formula or name == "flight"]]  # one is not in use
    return formula, cut(table, range(50_000, len(table), 50_000)), lsq.ols(formula, table, refine=True)


@pytest.mark.parametrize("source", [*STREAMS, "Arrow", "Polars", "Parquet", "CSV", "Dask"])
def test_the_flights_give_one_fit(source, flights, tmp_path, monkeypatch):
    import dask.dataframe as dd
    from pyarrow.csv import write_csv

    def csv(parts, folder):
        write_csv(as_arrow(parts), folder / "flights.csv")
        return folder / "flights.csv"

    monkeypatch.undo()
    formula, parts, expected = flights
    sources = STREAMS | {
        "Arrow": lambda parts, _: as_arrow(parts),
        "Polars": lambda parts, _: pl.from_arrow(as_arrow(parts)),
        "Parquet": written,
        "CSV": csv,
        "Dask": lambda parts, folder: dd.read_parquet(written(parts, folder)),
    }
    found = lsq.ols(formula, sources[source](parts, tmp_path))
    assert (found.names, found.passes) == (expected.names, 1)
    for ours, theirs in zip(figures(found), figures(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-10)


def test_a_polars_that_hides_errors_is_refused(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    with pytest.raises(TypeError, match="Upgrade it"):
        lsq.ols("y ~ x", pl.LazyFrame({"x": [1, 2, 3], "y": [1, 3, 4]}))
