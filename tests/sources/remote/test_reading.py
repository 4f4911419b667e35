"""A file behind a URL gives what it gives on the disk, for few bytes and few requests."""

import gzip
import json
import threading

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources.remote import file
from lsq_scale._sources.remote.streams import RangeStream
from lsq_scale._sources.tables import open_table, parquet
from lsq_scale._sources.tables.base import Request
from lsq_scale._sources.tables.decode import Decoder
from lsq_scale._sources.tables.table import Hints
from tests.optional import optional
from tests.samples import assert_same_fit, sample
from tests.servers import saved

FRAME = sample(1500)
FORMULA = "y ~ x + z + a"
NAMES = ["d.parquet", "d.csv", "d.csv.gz", "d.csv.zip", "d.parquet.gz", "d.feather", "d.dta", "no_ending"]


def wide(n=20_000):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 20))).add_prefix("c")


@pytest.mark.parametrize("name", NAMES)
def test_every_format_gives_the_bits_of_the_local_file(name, memory, web, small_blocks, tmp_path):
    data = saved(FRAME, name)
    (tmp_path / name).write_bytes(data)
    expected = lsq.ols(FORMULA, tmp_path / name)
    assert_same_fit(lsq.ols(FORMULA, memory.put(name, data)), expected, rtol=0)
    for web.ranges, web.framing in ((True, "length"), (False, "length"), (False, "chunks")):
        assert_same_fit(lsq.ols(FORMULA, web.put(name, data)), expected, rtol=0)


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
def test_a_large_file_of_untold_size(name, web, small_blocks, monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.remote.web._MEASURED", 2**10)
    web.ranges = False
    web.framing = "chunks"
    assert_same_fit(lsq.ols(FORMULA, web.put(name, saved(FRAME, name))), lsq.ols(FORMULA, FRAME))


def test_a_file_that_the_server_sends_packed(web):
    web.headers = {"Content-Encoding": "gzip"}
    for name in ("d.csv", "d.csv.gz", "export"):
        url = web.put(name, gzip.compress(saved(FRAME, "d.csv")))
        assert_same_fit(lsq.ols(FORMULA, url), lsq.ols(FORMULA, FRAME))


def test_every_function_passes_the_options_on(web):
    web.authorization = "Bearer t"
    url = web.put("d.parquet", saved(FRAME, "d.parquet"))
    given = {"storage_options": {"headers": {"Authorization": "Bearer t"}}}
    fit = lsq.ols(FORMULA, FRAME)
    groups = lsq.ols_by("y ~ x", FRAME, by="i")
    calls = [
        lambda data, **more: lsq.ols(FORMULA, data=data, where="x > 0", weights=FRAME.w, **more).coef,
        lambda data, **more: lsq.ols("y ~ center(x) | i", data, cluster="g", **more).stderr,
        lambda data, **more: lsq.iv("y ~ x | z ~ w", data, **more).coef,
        lambda data, **more: lsq.ridge_cv(FORMULA, data, **more).coef,
        lambda data, **more: lsq.summarize(FORMULA, data, **more).ols().coef,
        lambda data, **more: lsq.lstsq(FORMULA, data, **more)[0],
        lambda data, **more: lsq.ols_by("y ~ x", data, by="i", **more).coef,
        lambda data, **more: lsq.ols_rolling("y ~ x", data, window=50, **more).coef,
        fit.predict,
        fit.residuals,
        groups.predict,
    ]
    for call in calls:
        np.testing.assert_allclose(call(url, **given), call(FRAME), rtol=1e-9)
        with pytest.raises(ValueError, match="403"):
            call(url)


def test_the_plots_pass_the_options_on(web):
    figure = optional("matplotlib.figure").Figure()
    from lsq_scale import plot

    web.authorization = "Bearer t"
    url = web.put("d.parquet", saved(FRAME, "d.parquet"))
    options = {"headers": {"Authorization": "Bearer t"}}
    ax = plot.residuals(lsq.ols(FORMULA, FRAME), url, ax=figure.add_subplot(), storage_options=options)
    assert ax.has_data()


def test_options_where_there_is_no_url(tmp_path):
    FRAME.to_parquet(tmp_path / "d.parquet")
    for data in (FRAME, tmp_path / "d.parquet"):
        with pytest.raises(ValueError, match="storage_options applies to URLs only"):
            lsq.ols(FORMULA, data, storage_options={"anon": True})
    with pytest.raises(ValueError, match="storage_options applies to files only"):
        lsq.ols(FRAME.x, FRAME.y, storage_options={"anon": True})
    with pytest.raises(TypeError, match=r"must be a dict, not of type str\."):
        lsq.ols(FORMULA, "memory://d.parquet", storage_options="anon")


@pytest.mark.parametrize("place", ["web", "mock"], indirect=True)
@pytest.mark.parametrize(
    ("name", "options"),
    [("d.parquet", {}), ("d.parquet", {"row_group_size": 5000}), ("d.feather", {"chunksize": 5000})],
)
def test_only_the_columns_in_use_are_fetched(place, name, options):
    frame = wide()
    data = saved(frame, name, **options)
    fit = lsq.ols("c3 ~ c11", place.put(name, data))
    assert_same_fit(fit, lsq.ols("c3 ~ c11", frame))
    assert 0.08 * len(data) < place.sent / fit.passes < 0.1 * len(data) + 2**17


def test_a_parquet_file_takes_few_requests(web):
    url = web.put("d.parquet", saved(wide(), "d.parquet", row_group_size=5000))
    fit = lsq.ols("c3 ~ c4 + c5", url)
    # Its size, its footer, and the three neighbours in each row group
    assert web.requests.count("d.parquet") == 1 + 1 + 4 * fit.passes


@pytest.mark.parametrize(("name", "kinds"), [("d.parquet", {"read", "info"}), ("d.csv", {"read"})])
def test_the_first_requests_do_not_wait_for_each_other(name, kinds, mock, small_blocks):
    """The footer comes while the folder is searched for a table's log, and the rows with their header."""
    together = threading.Barrier(2, timeout=30)
    turns = {kind: iter(range(2 // len(kinds))) for kind in kinds}

    def before(kind, path):
        is_listing = kind == "info" and path.endswith(name)
        if kind in kinds and not is_listing and next(turns[kind], None) is not None:
            together.wait()

    mock.before = before
    assert lsq.ols("y ~ x", mock.put(name, saved(FRAME, name))).n_rows == len(FRAME)
    assert not together.broken


def test_a_feather_file_of_small_batches_is_not_fetched_buffer_by_buffer(web):
    frame = wide(5000)
    url = web.put("d.feather", saved(frame, "d.feather", chunksize=50))
    assert_same_fit(lsq.ols("c3 ~ c11", url), lsq.ols("c3 ~ c11", frame))
    assert web.requests.count("d.feather") < 12


def test_the_next_files_are_fetched_while_one_is_awaited(mock):
    for number in range(8):
        mock.put(f"d/{number}.parquet", saved(FRAME[number::8], "d.parquet"))
    together = threading.Barrier(7, timeout=30)
    mock.before = lambda kind, path: kind == "read" and "/0." not in path and together.wait()
    assert lsq.ols("y ~ x", f"{mock.root}/d", threads=1, read_options={"totals": "keep"}).n_rows == len(FRAME)


def test_the_columns_of_many_small_files_are_fetched_ahead(mock, small_blocks, monkeypatch, tmp_path):
    for number in range(9):
        data = saved(FRAME[number::9], "d.parquet")
        assert len(data) > file.SMALL_FILE
        mock.put(f"d/{number}.parquet", data)
        (tmp_path / f"{number}.parquet").write_bytes(data)
    assert_same_fit(lsq.ols(FORMULA, f"{mock.root}/d"), lsq.ols(FORMULA, tmp_path), rtol=0)
    source = open_data(FORMULA, f"{mock.root}/d", {"read_options": {"totals": "keep"}}).source
    monkeypatch.setattr(RangeStream, "_fetched", lambda *_, **__: pytest.fail("a request came late"))
    assert source.reduce(lambda block: block.n, int.__add__, Run(1)) == len(FRAME)


def test_a_long_row_group_is_streamed(mock, small_blocks, monkeypatch):
    """What is fetched stays within a few windows of what has been decoded."""
    monkeypatch.setattr(parquet, "_BUFFER", 2**12)
    frame = wide(200_000).iloc[:, :2]
    data = saved(frame, "d.parquet", data_page_size=2**12, use_dictionary=False)
    table = open_table(mock.put("d.parquet", data), Hints())
    reader = table.select(Request(uses={"c0": "number", "c1": "number"}, batch_rows=2000))
    rows = 0
    for batch in reader.batches(Run(1)):
        rows += batch.n
        assert mock.sent < len(data) * rows / len(frame) + 4 * file.WINDOW
    assert rows == len(frame)
    assert mock.sent < len(data) + 2**17  # nothing twice, but for the end


def test_the_flights(reference_data, web, memory):
    formula = json.loads((reference_data / "flights_reference.json").read_text())["formula"]
    path = reference_data / "flights.parquet"
    expected = lsq.ols(formula, path)
    for place in (web, memory):
        assert_same_fit(lsq.ols(formula, place.put(path.name, path.read_bytes())), expected, rtol=1e-10)


def test_workers_fetch_their_own_parts(client, web, memory, monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.tables.parts._JOINED_COUNT", 2)
    web.authorization = "Bearer t"
    options = {"headers": {"Authorization": "Bearer t"}}
    for number, rows in enumerate(np.array_split(np.arange(len(FRAME)), 6)):
        for place in (web, memory):
            place.put(f"d/{number}.parquet", saved(FRAME.iloc[rows], "d.parquet"))
    expected = lsq.ols(FORMULA, FRAME, weights="w", cov="HC1")
    predicted = expected.predict(FRAME)
    # Only this process has its memory.
    assert_same_fit(lsq.ols(FORMULA, f"{memory.root}/d", weights="w", cov="HC1"), expected)
    monkeypatch.setattr(Decoder, "decode", lambda *_: pytest.fail("rows were read in the client"))
    fit = lsq.ols(FORMULA, f"{web.root}/d", weights=FRAME.w, cov="HC1", storage_options=options)
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(fit.predict(f"{web.root}/d", storage_options=options), predicted)


@pytest.mark.parametrize("name", ["d.csv.zip", "d.dta"])
def test_a_reader_that_looks_at_the_end_first_is_still_fetched_ahead_of(
    name, mock, small_blocks, monkeypatch
):
    """A block that is asked for only when it is needed costs a round trip."""
    late = []
    fetched = RangeStream._fetched

    def noting(stream, span, keep):
        late.extend([span] * (span not in stream._pending))
        return fetched(stream, span, keep)

    data = saved(sample(8000), name)
    source = open_data("y ~ x", mock.put(name, data), {}).source
    monkeypatch.setattr(RangeStream, "_fetched", noting)
    mock.sent = 0
    assert source.reduce(lambda block: block.n, int.__add__, Run(1)) == 8000
    assert len(late) < 4 < len(data) / file.BLOCK / 4
    assert mock.sent < 1.2 * len(data)
