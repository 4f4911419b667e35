"""On a cluster the workers read their own files."""

import os
from operator import add, attrgetter

import pytest

pytest.importorskip("distributed")

import dask
import dask.dataframe as dd
import numpy as np
from dask.callbacks import Callback

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources.tables import parts
from lsq_scale._sources.tables.decode import Decoder
from tests.cluster import die_once
from tests.samples import assert_same_fit, sample

FRAME = sample(2400, gaps=True)
FORMULA = "y ~ x*a + C(i)"


@pytest.fixture(autouse=True)
def two_files_to_a_task(monkeypatch):
    monkeypatch.setattr(parts, "_JOINED_COUNT", 2)


def write_parts(folder, kind):
    folder.mkdir()
    for part in range(24):
        getattr(FRAME[100 * part : 100 * part + 100], f"to_{kind}")(folder / f"{part}.{kind}", index=False)
    return folder


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_workers_read_the_rows(kind, client, tmp_path, monkeypatch):
    expected = lsq.ols_cv(FORMULA, FRAME, weights="w", split="forward")
    predicted = expected.predict(FRAME)
    monkeypatch.chdir(tmp_path)  # the workers stay where they are
    monkeypatch.setattr(Decoder, "decode", lambda *_: pytest.fail("rows were read in the client"))
    write_parts(tmp_path / "data", kind)
    fit = lsq.ols_cv(FORMULA, "data", weights=FRAME.w, split="forward")
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(fit.cv.mse, expected.cv.mse)
    np.testing.assert_allclose(fit.predict("data"), predicted)
    with pytest.raises(ValueError, match=r"'x' in .* has a missing value"):
        lsq.ols("z ~ x", "data", missing="raise")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_workers_notice_a_file_that_has_changed(kind, client, tmp_path):
    folder = write_parts(tmp_path / "data", kind)
    source = open_data("y ~ x", folder, {}).source
    assert source.reduce(attrgetter("n"), add, Run(1)) > 0
    os.utime(folder / f"17.{kind}", (0, 0))
    with pytest.raises(ValueError, match=rf"17\.{kind}' changed while it was being read"):
        source.reduce(attrgetter("n"), add, Run(1))


def test_workers_unpack_files(client, tmp_path):
    for part, name in enumerate(("0.csv.gz", "1.csv.xz", "2.csv.zip")):
        FRAME[800 * part : 800 * part + 800].to_csv(tmp_path / name, index=False)
    assert_same_fit(lsq.ols(FORMULA, tmp_path, cluster="g"), lsq.ols(FORMULA, FRAME, cluster="g"))


def test_a_dask_frame_of_files(client, tmp_path):
    frame = dd.read_parquet(write_parts(tmp_path / "data", "parquet"))
    fit = lsq.ols(FORMULA, frame[frame.z > 100], weights="w")
    assert_same_fit(fit, lsq.ols(FORMULA, FRAME[FRAME.z > 100], weights="w"))
    np.testing.assert_allclose(fit.predict(frame).compute(), fit.predict(FRAME))


@pytest.mark.parametrize("stage", [0, 1], ids=["levels", "fit"])
def test_a_killed_worker_changes_no_bit(stage, client, tmp_path):
    folder, killed = write_parts(tmp_path / "data", "parquet"), tmp_path / "killed"

    expected, before = lsq.ols(FORMULA, folder), set(client.run(os.getpid).values())
    client.register_plugin(die_once(stage, killed), name="die-once")
    try:
        fit = lsq.ols(FORMULA, folder)
        client.wait_for_workers(2, timeout=60)
    finally:
        client.unregister_worker_plugin("die-once")
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert (fit.names, fit.n_rows, fit.n_dropped) == (expected.names, expected.n_rows, expected.n_dropped)
    assert (fit.coef.tobytes(), fit.stderr.tobytes()) == (expected.coef.tobytes(), expected.stderr.tobytes())


def test_a_small_frame_in_this_process_takes_no_task(monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.tables.dask._MAX_GATHERED", 4 * len(FRAME))
    frame = dd.from_pandas(FRAME, 5)
    for data, formula, has_tasks in (
        (frame, FORMULA, False),
        (frame.persist(scheduler="sync"), FORMULA, False),
        (frame, f"{FORMULA} + z", True),
        (frame.map_partitions(lambda part: part), FORMULA, True),
    ):
        tasks = []
        with dask.config.set(scheduler="sync"), Callback(pretask=lambda key, *_, ran=tasks: ran.append(key)):
            fit = lsq.ols(formula, data, cov="HC1")
        assert_same_fit(fit, lsq.ols(formula, FRAME, cov="HC1"))
        assert bool(tasks) == has_tasks
    for call in (fit.predict, lambda data: lsq.ols_rolling("y ~ x", data, window=9, where="x > 0").coef):
        np.testing.assert_allclose(call(frame).compute(scheduler="sync"), call(FRAME), rtol=1e-9)
