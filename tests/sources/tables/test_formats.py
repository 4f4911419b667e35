"""Packed files, Feather and Stata; files that are something else; and files that change."""

import gzip
import io
import lzma
import os
import zipfile
from operator import add, attrgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources.tables import stata
from tests.samples import assert_same_fit, matrix, sample

FRAME = sample(gaps=True).drop(columns="b").assign(t=pd.date_range("2020-01-05", periods=240))
FORMULA = "y ~ x + z + C(i) + a + t"


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def as_csv(frame):
    return frame.to_csv(index=False).encode()


def as_feather(frame, new=pa.ipc.new_file):
    table = pa.table(frame)
    stream = io.BytesIO()
    with new(stream, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table, max_chunksize=70)
    return stream.getvalue()


def as_stata(frame, version=118):
    stream = io.BytesIO()
    frame.to_stata(stream, version=version, convert_dates={"t": "td"} if "t" in frame else None)
    return stream.getvalue()


def packed_by_arrow(codec):
    def pack(frame):
        sink = pa.BufferOutputStream()
        with pa.CompressedOutputStream(sink, codec) as stream:
            stream.write(as_csv(frame))
        return sink.getvalue().to_pybytes()

    return pack


WRITERS = {
    "csv.xz": lambda frame: lzma.compress(as_csv(frame)),
    "CSV.GZ": packed_by_arrow("gzip"),
    "csv.bz2": packed_by_arrow("bz2"),
    "csv.zst": packed_by_arrow("zstd"),
    "csv.zstd": packed_by_arrow("zstd"),
    "csv.lz4": packed_by_arrow("lz4"),
    "csv.zip": lambda frame: zipped({"a.csv": as_csv(frame)}),
    "zip": lambda frame: zipped({"README.md": "", "__MACOSX/d/._a.csv": "", "d/a[1].csv": as_csv(frame)}),
    "parquet.zip": lambda frame: zipped({"a.parquet": frame.to_parquet()}),
    "parquet.snappy": pd.DataFrame.to_parquet,
    "parquet.gzip": lambda frame: frame.to_parquet(compression="gzip"),
    "parquet.gz": lambda frame: gzip.compress(frame.to_parquet()),
    "feather": as_feather,
    "arrow": lambda frame: as_feather(frame, pa.ipc.new_stream),
    "dta": as_stata,
    "114.dta": lambda frame: as_stata(frame, 114),
    "dta.gz": lambda frame: gzip.compress(as_stata(frame)),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_container_gives_the_fit_of_its_rows(ending, write, tmp_path, monkeypatch):
    monkeypatch.setattr(stata, "_READ_VALUES", 500)
    write(WRITERS[ending](FRAME[:150]), f"1.{ending}")
    write(WRITERS[ending](FRAME[150:].iloc[:, ::-1]), f"2.{ending}")
    write(WRITERS[ending](FRAME[:0]), f"0.{ending}")
    fit = lsq.ols(FORMULA, tmp_path, weights=FRAME.w.to_numpy(), cluster="g")
    assert_same_fit(fit, lsq.ols(FORMULA, FRAME, weights="w", cluster="g"), rtol=1e-9)
    np.testing.assert_allclose(fit.predict(tmp_path), fit.predict(FRAME), rtol=1e-12)


def test_rows_that_were_appended_are_read_or_refused(write):
    first = lzma.compress(as_csv(FRAME[:100]))
    second = lzma.compress(FRAME[100:].to_csv(index=False, header=False).encode())
    assert_same_fit(lsq.ols(FORMULA, write(first + second, "a.csv.xz")), lsq.ols(FORMULA, FRAME))
    for name, content in (
        ("bad.csv.xz", first + second[:20] + bytes(9) + second[29:]),
        ("bad.csv.xz", first + bytes(4) + second),
        ("bad.arrow", WRITERS["arrow"](FRAME[:100]) + WRITERS["arrow"](FRAME[100:])),
    ):
        with pytest.raises(ValueError, match=f"{name}' cannot be read, or is damaged"):
            lsq.ols(FORMULA, write(content, name))


@pytest.mark.parametrize("ending", WRITERS)
def test_a_container_that_is_cut_short_is_named(ending, write):
    whole = WRITERS[ending](FRAME)
    for length in (len(whole) // 2, 30):
        with pytest.raises(ValueError, match=rf"bad\.{ending}' cannot be read, or is damaged"):
            lsq.ols(FORMULA, write(whole[:length], f"bad.{ending}"))


@pytest.mark.parametrize("ending", ["feather", "dta"])
def test_declared_levels_and_a_saved_index(ending, write):
    frame = sample()[["y", "x", "a"]].astype({"a": pd.CategoricalDtype(["r", "q", "p"], ordered=True)})
    path = write(WRITERS[ending](frame.iloc[::-1].set_axis(np.arange(240) ** 2)), f"a.{ending}")
    fit = lsq.ols("y ~ .", path)
    assert fit.names == ["a[T.q]", "a[T.p]", "x"]
    assert_same_fit(fit, lsq.ols("y ~ .", frame))


def test_a_stata_variable_with_a_few_labels_is_a_number(tmp_path):
    frame = pd.DataFrame({"age": [20, 35, 89, 20], "union": [0, 1, 1, 0], "y": [1.0, 2, 4, 3]})
    labels = {"age": {89: "89 or older"}, "union": {0: "no", 1: "yes"}}
    frame.to_stata(tmp_path / "a.dta", value_labels=labels)
    columns = matrix("y ~ union + age", tmp_path)
    assert columns.to_dict("list") == {"union[T.yes]": [0, 1, 1, 0], "age": [20, 35, 89, 20]}
    assert lsq.ols("union ~ age", tmp_path).coef == pytest.approx(lsq.ols("union ~ age", frame).coef)
    fit = lsq.ols("y ~ C(age)", tmp_path)
    assert fit.names == ["C(age)[T.35]", "C(age)[T.89]"]
    np.testing.assert_allclose(fit.predict(tmp_path), [2, 2, 4, 2])


def test_a_stata_variable_is_no_category_for_its_first_values(tmp_path, monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.tables.stata._SAMPLE_ROWS", 2)
    frame = pd.DataFrame({"age": [-1, -1, -1, 20, 35], "y": [1.0, 2, 4, 3, 5]})
    frame.to_stata(tmp_path / "a.dta", value_labels={"age": {-1: "not asked"}})
    assert matrix("y ~ age", tmp_path).age.tolist() == frame.age.tolist()


def test_a_stata_variable_is_no_category_for_its_first_file(tmp_path):
    frame = pd.DataFrame({"age": [-1, -1, -1, 20, 35], "y": [1.0, 2, 4, 3, 5]})
    for name, rows in (("a.dta", frame[:3]), ("b.dta", frame[3:])):
        rows.to_stata(tmp_path / name, value_labels={"age": {-1: "not asked"}})
    with pytest.raises(ValueError, match=r"only labelled values in the first file, but others in .*b\.dta"):
        lsq.ols("y ~ age", tmp_path)
    assert matrix("y ~ I(age + 0)", tmp_path)["I(age + 0)"].tolist() == frame.age.tolist()
    assert len(lsq.ols("y ~ C(age + 0)", tmp_path).names) == 2
    assert lsq.ols("y ~ 1", tmp_path, cluster="age").n_clusters == 3


def test_stata_codes_that_share_a_label_stay_apart(tmp_path):
    frame = pd.DataFrame({"county": [1, 2, 3] * 2, "y": [1.0, 2, 4, 3, 5, 9]})
    frame.to_stata(tmp_path / "a.dta", value_labels={"county": {1: "Adams", 2: "Clay", 3: "Clay"}})
    assert lsq.ols("y ~ county", tmp_path).names == ["county[T.Clay (2)]", "county[T.Clay (3)]"]
    found, expected = (lsq.ols("y ~ 1", data, cluster="county") for data in (tmp_path, frame))
    assert found.intercept_stderr == pytest.approx(expected.intercept_stderr)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", zipped({"xl/workbook.xml": ""}), "workbook of Excel.*Save the sheet as CSV"),
        ("a.XLS", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook of Excel"),
        ("a.csv", zipped({"xl/workbook.xml": ""}), "workbook of Excel"),
        ("a.zip", zipped({"a.xlsx": ""}), "workbook of Excel"),
        ("a.csv", gzip.compress(b"y,x\n"), r"not text, but a \.gz file"),
        ("a.zip", zipped({"train.csv": "", "test.csv": ""}), "several files: 'test.csv', 'train.csv'"),
        ("a.zip", zipped({"README.md": ""}), "holds no data"),
        ("a.tar.gz", gzip.compress(b"a.csv\0"), "neither Parquet, CSV, Feather nor Stata"),
        ("a.feather", b"FEA1\0\0\0\0FEA1", "version 1 of Feather"),
    ],
    ids=range(9),
)
def test_a_file_that_is_something_else_is_named_as_that(name, content, message, write):
    with pytest.raises(ValueError, match=message):
        lsq.ols("y ~ x", write(content, name))


@pytest.mark.parametrize("ending", ["csv", "csv.zip", "parquet.snappy", "feather", "dta"])
@pytest.mark.parametrize("change", ["time", "size", "removal"])
def test_a_file_that_changes_between_two_reads(change, ending, write):
    writer = WRITERS.get(ending, as_csv)
    path = write(writer(FRAME), f"a.{ending}")
    source = open_data("z ~ w", path, {}).source
    assert source.reduce(attrgetter("n"), add, Run(1)) == len(FRAME)
    before = path.stat().st_mtime_ns
    path.write_bytes(writer(FRAME if change == "time" else FRAME[:100]))
    os.utime(path, ns=(before, before + 10**6 * (change == "time")))
    if change == "removal":
        path.unlink()
    with pytest.raises(
        ValueError, match=rf"a\.{ending}' {'cannot be read' if change == 'removal' else 'changed'}"
    ):
        source.reduce(attrgetter("n"), add, Run(1))


def test_a_file_that_grows_during_its_only_read(write, small_batches):
    path = write(as_csv(FRAME))

    def append_once(block):
        if path.stat().st_size == len(as_csv(FRAME)):
            with path.open("ab") as stream:
                stream.write(b"1,2")
        return block.n

    with pytest.raises(ValueError, match="changed while it was being read"):
        open_data("z ~ w", path, {}).source.reduce(append_once, add, Run(1))
