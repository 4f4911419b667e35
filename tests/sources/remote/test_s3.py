"""A real client against an S3 server on loopback."""

import json
import logging
import os
import subprocess
import sys

import pytest

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from tests.samples import assert_same_fit, sample
from tests.servers import assert_no_secret, saved, told

FRAME = sample(900)
LARGE = sample(20_000)  # of which only some ranges are fetched
FORMULA = "y ~ x + a"


def partitioned(s3):
    for level, rows in FRAME.groupby("a"):
        s3.put(f"t/a={level}/part 0.parquet", saved(rows.drop(columns="a"), "d.parquet"))
    return f"{s3.root}/t"


def test_a_bucket(s3, caplog):
    def fit(data, **options):
        caplog.clear()
        with caplog.at_level(logging.DEBUG):
            try:
                return lsq.ols(FORMULA, data, storage_options={**s3.options, **options})
            finally:  # The server runs in this process, on threads of its own.
                ours = [each for each in caplog.records if "process_request" not in each.threadName]
                assert_no_secret(*(each.getMessage() for each in ours))

    folder = partitioned(s3)
    s3.put("t/_SUCCESS", b"")
    s3.put("t", b"")
    s3.system.call_s3("put_object", Bucket=s3.root[5:], Key="t/a=p/")  # as a console marks a folder
    expected = lsq.ols(FORMULA, FRAME)
    assert_same_fit(fit(folder), expected)
    assert_same_fit(fit(f"{folder}/a=?/*.parquet"), expected)

    more = saved(sample(100, seed=1).drop(columns="a"), "d.parquet")
    url = s3.put("t/a=p/part 1.parquet", more)
    assert fit(folder).n_rows == len(FRAME) + 100  # and not what an earlier listing had
    signed = s3.system.sign(url)
    assert_same_fit(
        lsq.ols("y ~ x + a", [signed, s3.system.sign(f"{folder}/a=q/part 0.parquet")]),
        fit([url, f"{folder}/a=q"]),
    )

    given = {"storage_options": s3.options}
    source = open_data("y ~ x", url, given).source
    s3.put("t/a=p/part 1.parquet", more.replace(b"pandas", b"PANDAS"))
    with pytest.raises(ValueError, match="changed while it was being read"):
        source.reduce(lambda block: block.n, int.__add__, Run(1))

    source = open_data("y ~ x", s3.put("large.parquet", saved(LARGE, "d.parquet")), given).source
    s3.put("large.parquet", saved(LARGE, "d.parquet").replace(b"pandas", b"PANDAS"))
    with pytest.raises(ValueError, match="changed while it was being read"):
        source.reduce(lambda block: block.n, int.__add__, Run(1))

    for data, options, problem in (
        (f"{s3.root}-absent/t", {}, "no file or folder.*NoSuchBucket"),
        (url, {"anon": True}, "access is denied"),
        (url, {"endpiont": "x"}, "no storage option 'endpiont'"),
    ):
        with pytest.raises(ValueError, match=problem) as caught:
            fit(data, **options)
        assert_no_secret(told(caught.value))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["d.parquet", "d.csv", "d.csv.gz", "d.csv.zip", "d.feather", "d.dta"])
def test_every_format(name, s3, small_blocks):
    fit = lsq.ols(FORMULA, s3.put(name, saved(FRAME, name)), storage_options=s3.options)
    assert_same_fit(fit, lsq.ols(FORMULA, FRAME))


@pytest.mark.slow
def test_a_delta_table(s3):
    urls = [s3.put(f"t/k=1/{number}.parquet", saved(FRAME[number::2], "d.parquet")) for number in range(2)]
    s3.put(f"t/_delta_log/{0:020}.json", json.dumps({"add": {"path": "k=1/1.parquet"}}).encode())
    assert lsq.ols(FORMULA, urls[1], storage_options=s3.options).n_rows == len(FRAME) // 2
    for data in (s3.root, f"{s3.root}/t/k=1", urls):
        with pytest.raises(ValueError, match="Delta table"):
            lsq.ols(FORMULA, data, storage_options=s3.options)


@pytest.mark.slow
def test_the_flights(reference_data, s3):
    formula = json.loads((reference_data / "flights_reference.json").read_text())["formula"]
    path = reference_data / "flights.parquet"
    fit = lsq.ols(formula, s3.put(path.name, path.read_bytes()), storage_options=s3.options)
    assert_same_fit(fit, lsq.ols(formula, path), rtol=1e-10)


@pytest.mark.slow
def test_on_a_cluster(s3, client):
    client.run(lambda: os.environ.update(AWS_EC2_METADATA_DISABLED="true"))
    fit = lsq.ols(FORMULA, partitioned(s3), cov="HC1", storage_options=s3.options)
    assert_same_fit(fit, lsq.ols(FORMULA, FRAME, cov="HC1"))


@pytest.mark.slow
def test_the_command_finds_its_options_in_the_environment(s3):
    done = subprocess.run(
        [sys.executable, "-m", "lsq_scale", "fit", FORMULA, partitioned(s3), "--json"],
        env={**os.environ, "FSSPEC_S3": json.dumps(s3.options)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["n_rows"] == len(FRAME)
    assert_no_secret(done.stdout)
