"""A fit on Parquet files imports neither pandas nor Dask, which take longer to load than most fits do."""

import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.samples import sample

UNWANTED = {"pandas", "dask", "distributed", "formulaic"}


def modules_after(code, folder):
    script = f"import os, sys, lsq_scale as lsq\nos.chdir(sys.argv[1])\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds columns of every type, each with nulls, as one file, as many, and in Hive folders."""
    folder = tmp_path_factory.mktemp("parquet")
    frame = sample(gaps=True)
    k = np.random.default_rng(0).integers(0, 4, len(frame))
    gaps = np.arange(len(frame)) % 50 == 7
    typed = {
        "small": pa.array(k, pa.int8(), mask=gaps),
        "long": pa.array(k * 2**40 + 2**62, mask=gaps),
        "single": pa.array(k / 2, pa.float32(), mask=gaps),
        "flag": pa.array(k > 1, mask=gaps),
        "day": pa.array(k.astype("M8[D]"), mask=gaps),
        "moment": pa.array(k, pa.timestamp("ns", "Europe/Berlin"), mask=gaps),
        "wait": pa.array(k, pa.duration("ns"), mask=gaps),
        "pause": pa.array(k, pa.duration("s"), mask=gaps),
        "price": pa.array([decimal.Decimal(int(each)) / 4 for each in k], mask=gaps),
        "site": pa.array([f"site {each}".encode() for each in k], mask=gaps),
        "grade": pa.array(pd.Categorical.from_codes(k, list("dcba"), ordered=True)),
    }
    table = pa.table({**{name: pa.array(frame[name]) for name in frame}, **typed})
    pq.write_table(table, folder / "one.parquet")
    (folder / "many").mkdir()
    for start in range(0, len(table), 3):
        pq.write_table(table[start : start + 3], folder / "many" / f"{start}.parquet")
    pq.write_to_dataset(table, folder / "hive", partition_cols=["i", "b", "day"])
    pq.write_to_dataset(table, folder / "places", partition_cols=["g"])
    return folder


def test_the_library(folder):
    code = """
for data in ("one.parquet", "many"):
    for name in "small long single flag day moment wait pause price".split():
        lsq.ols(f"y ~ x + {name}", data).predict(data)
        lsq.ols(f"y ~ x + C({name})", data, weights="w")
    lsq.ols("y ~ a*log(z) + site + I(g == 'North') + I(day > '1970-01-02')", data, cov="HC3")
    lsq.ols("y ~ I(moment > '1970-01-01 01:00')", data)
    lsq.ols("y ~ x + grade", data, cluster="g", weights=[2.0] * 240)
    lsq.ridge_cv("y ~ x + z", data, folds="i")
    lsq.lasso_cv("y ~ x + z", data)
lsq.ols("y ~ x + i + b + day", "hive")
lsq.ols("y ~ x + C(i) + C(day)", "hive")
lsq.ols("y ~ x + g", "places")
"""
    assert not UNWANTED & modules_after(code, folder)


def test_the_command_loads_no_more_of_arrow_than_its_reader(folder):
    code = """
from lsq_scale.cli import main
main(["fit", "y ~ x + a + C(i) + b + day", "one.parquet", "--save", "model.lsq"], standalone_mode=False)
"""
    loaded = modules_after(code, folder)
    assert "pyarrow.parquet" in loaded
    assert not {*UNWANTED, "fsspec", "pyarrow.compute", "pyarrow.dataset", "pyarrow.csv"} & loaded
