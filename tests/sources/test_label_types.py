"""A UUID, a period, a decimal or a time of day is the same label in every library, and in a saved fit."""

import datetime
import decimal
import pickle
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import lsq_scale as lsq
from tests.optional import optional
from tests.streams import duckdb, pl

dd = optional("dask.dataframe")

pytestmark = pytest.mark.usefixtures("one_blas_thread")

LONG = "12345678901234567890"
NAMES = {
    "UUID": [str(uuid.UUID(int=i)) for i in (1, 2, 2**100 + 200, 2**128 - 1)],
    "quarter": ["2019Q4", "2020Q1", "2020Q3", "2021Q1"],
    "decimal": ["-0.25", "0.1", "2.0", "10.5"],
    "long decimal": ["0.1", "2", f"{LONG}.0000000001", f"{LONG}.0000000002"],
    "long and short": ["0.5", "3", f"{LONG}", f"{int(LONG) + 1}"],
    "time": ["00:00:00", "09:30:00", "09:30:00.000001", "23:59:59.500000"],
}
"""In their order."""
PARSERS = {"UUID": uuid.UUID, "quarter": pd.Period, "time": datetime.time.fromisoformat}

ROWS = np.arange(32)
CODES = ROWS * 7 % 4
X = np.sin(ROWS)
Y = X + CODES**2 + np.cos(3 * ROWS)
KEPT = ROWS != 5
PLAIN = pd.DataFrame({"y": Y, "x": X, "g": CODES})[KEPT]


def objects(kind):
    values = [PARSERS.get(kind, decimal.Decimal)(name) for name in NAMES[kind]]
    return [values[code] if kept else None for code, kept in zip(CODES, KEPT, strict=True)]


def arrow(kind):
    if kind == "UUID":
        return pa.uuid().wrap_array(pa.array([each and each.bytes for each in objects(kind)], pa.binary(16)))
    return pa.array(pd.Series(objects(kind)))


def tables(kind, folder):
    if kind == "quarter" and pl.__version__.startswith("1."):
        pytest.skip("Polars 1 reads periods as integers")
    frame = pd.DataFrame({"y": Y, "x": X, "g": objects(kind)})
    table = pa.table({"y": Y, "x": X, "g": arrow(kind)})
    path = folder / "t.parquet"
    pq.write_table(table, path, row_group_size=10)
    frame.to_csv(folder / "t.csv", index=False)
    found = {
        "pandas": frame,
        "objects": frame.astype({"g": object}),
        "categorical": frame.astype({"g": "category"}),
        "pandas on Arrow": frame.assign(g=pd.arrays.ArrowExtensionArray(arrow(kind))),
        "dict": {"y": Y, "x": X, "g": objects(kind)},
        "Arrow": table,
        "Polars": pl.from_arrow(table),
        "Polars objects": pl.DataFrame({"y": Y, "x": X, "g": pl.Series(objects(kind), dtype=pl.Object)}),
        "LazyFrame": pl.scan_parquet(path),
        "Parquet": path,
        "frames": [frame[:3], table.slice(3)],
    }
    if kind != "quarter":  # DuckDB has no periods
        found["DuckDB"] = duckdb.connect().read_parquet(str(path))
    return found


def arrays(kind):
    series = pd.Series(objects(kind))
    return [
        objects(kind),
        np.array(objects(kind), dtype=object),
        series,
        series.astype("category"),
        pd.Series(pd.arrays.ArrowExtensionArray(arrow(kind))),
        arrow(kind),
        pl.from_arrow(pa.table({"g": arrow(kind)}))["g"],
        pl.Series(objects(kind), dtype=pl.Object),
    ]


def saved(fit, folder):
    fit.save(folder / "fit.lsq")
    assert b"PeriodText" not in pickle.dumps(fit)
    return lsq.load(folder / "fit.lsq")


def assert_rows(found, expected, source):
    assert np.isnan(found[~KEPT]).all(), source
    assert_allclose(found[KEPT], expected, rtol=1e-11, err_msg=source)


@pytest.mark.parametrize("kind", NAMES)
def test_in_a_table(kind, tmp_path):
    expected = lsq.ols("y ~ x + C(g)", PLAIN, refine=False)
    by_group = lsq.ols_by("y ~ x", PLAIN, by="g").predict(PLAIN)
    each = tables(kind, tmp_path)
    effects = saved(lsq.ols("y ~ x | g", each["Parquet"]), tmp_path)
    groups = saved(lsq.ols_by("y ~ x", each["pandas"], by="g"), tmp_path)
    levels = saved(lsq.ols("y ~ x + C(g)", each["Arrow"]), tmp_path)
    for source, table in each.items():
        fit = lsq.ols("y ~ x + C(g)", table, refine=False)
        assert fit.names == [*(f"C(g)[T.{name}]" for name in NAMES[kind][1:]), "x"], source
        assert_allclose(fit.coef, expected.coef, rtol=1e-11, err_msg=source)
    for source, table in (each | {"CSV": tmp_path / "t.csv"}).items():
        assert_rows(levels.predict(table), expected.predict(PLAIN), source)
        assert_rows(effects.predict(table), expected.predict(PLAIN), source)
        assert_rows(groups.predict(table), by_group, source)


@pytest.mark.parametrize("kind", NAMES)
def test_beside_arrays(kind, tmp_path):
    expected = lsq.ols_by("y ~ x", PLAIN, by="g")
    effects = lsq.ols("y ~ x | g", tables(kind, tmp_path)["Parquet"])
    for number, labels in enumerate(arrays(kind)):
        groups = saved(lsq.ols_by(X, Y, by=labels, missing="drop"), tmp_path)
        assert groups.keys.tolist() == effects.effects["g"].index.tolist(), number
        assert_allclose(groups[objects(kind)[1]].coef, expected[CODES[1]].coef, rtol=1e-11)
        assert_rows(groups.predict(X, by=arrow(kind)), expected.predict(PLAIN), str(number))
        assert_rows(effects.predict({"x": X}, absorb=labels), lsq.ols("y ~ x | g", PLAIN).predict(PLAIN), "")


def test_decimals_that_differ_in_their_zeros_are_one_label():
    labels = [decimal.Decimal(text) for text in ["1.10", "1.1", f"{LONG}.50", f"{LONG}.5"] * 8]
    assert lsq.ols(X, Y, cluster=labels).n_clusters == 2


def test_periods_count_their_gaps_and_have_dates(tmp_path):
    months = ROWS + ROWS // 8 * 3
    frame = pd.DataFrame({"y": Y, "x": X, "t": pd.Period("2020-01") + months})
    frame.to_parquet(tmp_path / "t.parquet")
    expected = lsq.ols(X, Y, cov="HAC", time=months, lags=2).stderr
    windows = lsq.ols_rolling(X, Y, time=frame.t.dt.start_time, window="200D").coef
    for given, time in (
        ((X, Y), frame.t),
        (("y ~ x", frame), "t"),
        (("y ~ x", tmp_path / "t.parquet"), "t"),
        (("y ~ x", dd.from_pandas(frame, 2)), "t"),
    ):
        assert_allclose(lsq.ols(*given, cov="HAC", time=time, lags=2).stderr, expected, rtol=1e-11)
        assert_allclose(lsq.ols_rolling(*given, time=time, window="200D").coef, windows, rtol=1e-11)


def test_periods_are_read_before_pandas_has_told_arrow_of_them(tmp_path):
    tables("quarter", tmp_path)["pandas"].to_feather(tmp_path / "t.feather")
    script = """
import lsq_scale as lsq, polars as pl, pyarrow.dataset as ds, pyarrow.parquet as pq
for data in (path := "t.parquet", "t.feather", pq.read_table(path), ds.dataset(path), pl.scan_parquet(path)):
    print(lsq.ols("y ~ g", data).names[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.split() == 5 * ["g[T.2020Q1]"], done.stderr


@pytest.mark.parametrize("kind", ["UUID", "quarter", "time"])
def test_such_a_label_is_text_to_a_formula(kind, tmp_path):
    table = tables(kind, tmp_path)["Parquet"]
    assert lsq.ols("y ~ x", table, where=f"g == '{NAMES[kind][0]}'").n_rows == 8
    with pytest.raises((TypeError, ValueError), match=r"'g'.*text"):
        lsq.ols("g ~ x", table)


def test_nanoseconds_of_a_time_stay_apart():
    table = pa.table({"y": Y, "g": pa.array(CODES, pa.time64("ns"))})
    assert lsq.ols("y ~ g", table).names[0] == "g[T.00:00:00.000000001]"
    assert lsq.ols(X, Y, cluster=table["g"]).n_clusters == 4
