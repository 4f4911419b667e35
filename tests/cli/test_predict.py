"""``lsq-scale predict``."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import lsq_scale as lsq
from lsq_scale._sources.tables import parts
from lsq_scale.cli import _predictions as predictions
from tests.optional import optional

pl = optional("polars")

PREDICT = ("predict", "model.lsq", "data.parquet")


@pytest.fixture
def fit(table):
    fit = lsq.ols("y ~ a + b + C(c)", table)
    fit.save("model.lsq")
    return fit


def read(path):
    return (pq.read_table if path.endswith(".parquet") else csv.read_csv)(path).to_pandas()


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_one_prediction_for_each_row_in_order(shell, table, fit, monkeypatch, output):
    monkeypatch.setattr(predictions, "_VALUES", 5)
    os.mkdir("parts")
    for i, start in enumerate(range(0, 200, 8)):  # part10 comes after part9
        table[start : start + 8].drop(columns="y").to_csv(f"parts/part{i}.csv", index=False)
    result = shell("predict", "model.lsq", "parts", "-o", output)
    assert (result.stdout, result.stderr) == (
        "",
        "Wrote 200 rows (4 empty, for a missing input).\n",
    )
    c = dict(zip(fit.names, fit.coef, strict=True))
    levels = table.c.map({"x": 0.0, "y": c["C(c)[T.y]"], "z": c["C(c)[T.z]"]})
    expected = fit.intercept + c["a"] * table.a + c["b"] * table.b + levels
    np.testing.assert_allclose(read(output).prediction, expected, rtol=0, atol=1e-13)


def test_an_empty_value_is_a_row_to_every_reader(shell, table, fit):
    shell(*PREDICT, "-o", "out.csv")
    shell(*PREDICT, "-o", "out.parquet")
    expected = [None if np.isnan(value) else value for value in fit.predict("data.parquet")]
    assert expected[7:9] == [None, None]
    assert csv.read_csv("out.csv")["prediction"].to_pylist() == expected
    assert pd.read_csv("out.csv").prediction.isna().tolist() == table.a.isna().tolist()
    assert pl.read_csv("out.csv", null_values="")["prediction"].to_list() == expected
    assert pq.read_table("out.parquet")["prediction"].to_pylist() == expected
    for flags in ([], ["-o", "-"]):
        assert shell(*PREDICT, *flags).stdout == Path("out.csv").read_text()


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_no_rows_give_a_header(shell, table, fit, output):
    table[:0].to_parquet("data.parquet")
    shell(*PREDICT, "-o", output)
    assert read(output).to_dict("list") == {"prediction": []}


def test_intervals(shell, table, fit):
    shell(*PREDICT, "-o", "out.csv", "--interval", "confidence", "--level", "0.5")
    assert list(read("out.csv")) == ["prediction", "lower", "upper"]
    np.testing.assert_array_equal(read("out.csv"), fit.predict(table, "confidence", 0.5))


def test_intervals_of_a_weighted_model_with_two_targets(shell, table):
    table = table.rename(columns={"b": 'b,"2"'})
    table.to_parquet("data.parquet")
    fit = lsq.ols('y + `b,"2"` ~ a', table, weights="w")
    fit.save("model.lsq")
    assert "Pass --weights" in shell.error(*PREDICT, "--interval", "prediction")
    shell(*PREDICT, "-o", "out.csv", "--interval", "prediction", "--weights", "w")
    expected = fit.predict(table, "prediction", weights="w")
    np.testing.assert_array_equal(read("out.csv")['lower_b,"2"'], expected[:, 1, 1])
    np.testing.assert_array_equal(read("out.csv")["upper_y"], expected[:, 2, 0])


@pytest.mark.parametrize(
    "make",
    [
        lambda t: lsq.ols(t[["w", "a b"]], t.y),
        lambda t: lsq.polyfit(t[["w"]], t.y, 3),
        lambda t: lsq.polyfit("y ~ w", t, 3),
        lambda t: lsq.ols("y ~ 1", t),
    ],
)
def test_models_that_were_fitted_in_python(shell, table, make):
    table = table.rename(columns={"b": "a b"})
    table.to_parquet("data.parquet")
    make(table).save("model.lsq")
    shell(*PREDICT, "-o", "out.parquet")
    np.testing.assert_allclose(read("out.parquet").prediction, make(table).predict(table), rtol=1e-13)


def test_rows_are_written_before_all_are_read(shell, table, fit, monkeypatch):
    monkeypatch.setattr(predictions, "_VALUES", 100)
    monkeypatch.setattr(parts, "SMALL_PART", 0)  # small files would be one batch
    table.assign(c="new").to_parquet("later.parquet")
    result = shell(*PREDICT, "later.parquet", code=1)
    assert len(result.stdout.splitlines()) == 201
    assert "'new'" in result.stderr


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(("stop", "code"), [(None, 1), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_run_that_fails_or_is_stopped_leaves_the_old_file(
    shell, table, fit, monkeypatch, output, stop, code
):
    def failing(arrays):
        yield next(arrays)
        if stop is None:
            raise MemoryError
        signal.raise_signal(stop)

    monkeypatch.setattr(predictions, "_joined", failing)
    Path(output).write_text("old")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert len(shell.error(*PREDICT, "-o", output, code=code).splitlines()) <= 1
    finally:
        signal.signal(signal.SIGINT, previous)
    assert Path(output).read_text() == "old"
    assert set(os.listdir()) == {"data.parquet", "model.lsq", output}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o data.parquet", "is an input"),
        ("-o model.lsq", "is an input"),
        ("-o out.xlsx", "must end in .csv or .parquet"),
        ("-o absent/out.csv", "cannot be written"),
        ("--level 0.9", "--level needs --interval"),
        ("--interval confidence --weights w", "--weights needs --interval prediction"),
    ],
)
def test_refused_flags(shell, fit, flags, cause):
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert cause in shell.error(*PREDICT, *flags.split(), code=2)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_files_that_do_not_serve(shell, table):
    assert "model.lsq: No such file" in shell.error(*PREDICT)
    assert "data.parquet is not a Fit" in shell.error("predict", "data.parquet", "model.lsq")
    assert "The model comes first" in shell.error("predict", ".", "model.lsq", code=2)
    lsq.summarize("y ~ a", table).save("model.lsq")
    assert "is a Summary" in shell.error(*PREDICT)
    lsq.ridge("y ~ other", table.assign(other=table.b)).save("model.lsq")
    assert "no column 'other'" in shell.error(*PREDICT)
    assert "without --penalty" in shell.error(*PREDICT, "--interval", "confidence")


@pytest.mark.parametrize("name", ["a\rb", "a\nb", "a;b;c;d", "a\tb", "a|b", "a#b", 'a "b', "b ", "größe"])
def test_headings_are_quoted_where_a_reader_could_split_them(shell, table, name):
    table = table.dropna()
    table.to_parquet("data.parquet")
    lsq.ols(table[["a"]], table[["y", "b"]].rename(columns={"b": name})).save("model.lsq")
    shell(*PREDICT, "-o", "out.csv")
    expected = ["prediction_y", f"prediction_{name}"]
    assert list(pd.read_csv("out.csv", comment="#")) == csv.read_csv("out.csv").column_names == expected
    assert Path("out.csv").read_bytes().startswith(b'prediction_y,"') == (name != "größe")
