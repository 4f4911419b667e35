"""How the tasks run: on threads, and on a cluster of real worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from operator import add

import pytest

pytest.importorskip("distributed")

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from distributed import get_worker
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import lsq_scale as lsq
from lsq_scale._execution.dask import active_client, reduce_parts
from lsq_scale._execution.run import Run
from lsq_scale._sources.dask.source import DaskSource

ROWS = 1000


def generated(count, before=lambda index: None):
    """Return X and y from one lazy parent. ``before`` is called as each of its chunks is made."""

    def make(block_id):
        before(block_id[0])
        chunk = np.random.default_rng(block_id[0]).standard_normal((ROWS, 5)) + 10
        chunk[:, 4] += chunk[:, 0] - 2 * chunk[:, 3]
        return chunk

    name, chunks = f"make-{uuid.uuid4().hex}", ((ROWS,) * count, (5,))
    parent = da.map_blocks(make, name=name, chunks=chunks, meta=np.empty((0, 0)))
    return parent[:, :4], parent[:, 4]


def logging_to(folder):
    """Return a ``before`` that leaves a file, named by the chunk and the process, for each read."""
    return lambda index: (folder / f"{index}-{os.getpid()}-{uuid.uuid4().hex}").touch()


def logged(folder):
    return [tuple(map(int, path.name.split("-")[:2])) for path in folder.glob("*-*-*")]


def is_first(marker):
    """Return True once, to whichever process asks first."""
    try:
        marker.mkdir()
    except FileExistsError:
        return False
    return True


def bits(fit):
    return np.r_[fit.coef, fit.intercept, fit.stderr, fit.rss].tobytes()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    """The client, or None for the threaded scheduler."""
    return request.getfixturevalue("client") if request.param == "cluster" else None


@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_every_scheduler_gives_the_same_bits(client, method):
    def fit(scheduler, **options):
        with dask.config.set(scheduler=scheduler):
            return bits(lsq.ols(*generated(37), method=method, refine=False, **options))

    with ThreadPoolExecutor(3) as pool:
        others = [fit("threads", threads=1), fit("threads", threads=4), fit("sync"), fit(pool), fit(client)]
    assert others == [fit(client)] * 5


def test_workers_read_each_chunk_once_and_the_client_none(client, tmp_path):
    fit = lsq.ols(*generated(30, logging_to(tmp_path)))
    chunks, processes = zip(*logged(tmp_path), strict=True)
    assert (fit.passes, fit.device, sorted(chunks)) == (1, "cpu", list(range(30)))
    assert set(processes) <= set(client.run(os.getpid).values())
    wait_until(lambda: not client.cluster.scheduler.tasks)


def test_persisted_arrays_frames_and_numpy_on_a_cluster(client):
    X, y = dask.persist(*generated(6))
    table = dd.from_dask_array(X, columns=list("abcd")).persist()
    expected = lsq.ols(X.compute(), y.compute())
    for fit in (lsq.ols(X, y.rechunk(700)), lsq.ols(table, y.compute())):
        assert_allclose(fit.coef, expected.coef, rtol=1e-14)
    assert_allclose(fit.predict(table).compute(), expected.predict(X.compute()), rtol=0, atol=1e-14)
    Q, R = lsq.tsqr(X[:, [0, 1, 1, 2]], mode="reduced")
    assert_allclose((Q.T @ Q).compute(), np.eye(4), atol=1e-14)
    assert_allclose((Q @ R).compute(), X.compute()[:, [0, 1, 1, 2]], rtol=1e-13)


def test_a_shuffled_frame_keeps_its_rows_together(scheduler):
    X, y = dask.compute(*generated(2))
    table = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=y), 4).shuffle("a")
    assert_allclose(lsq.ols(table[list("abcd")], table.y).coef, lsq.ols(X, y).coef, rtol=1e-14)


def test_fits_inside_tasks_do_not_block_the_workers(client):
    def fit(_):
        return bits(lsq.ols(*generated(3)))

    assert [future.result(60) for future in client.map(fit, range(2))] == [fit(0)] * 2


def test_a_killed_worker_changes_no_bit(client, tmp_path):
    log, killed = logging_to(tmp_path), tmp_path / "killed"

    def die_once(index):
        log(index)
        holds_results = any("lsq-merge" in key[0] for key in list(get_worker().data))
        if holds_results and is_first(killed):
            os.kill(os.getpid(), signal.SIGKILL)

    before = set(client.run(os.getpid).values())
    fit = lsq.ols(*generated(40, die_once))
    assert killed.exists()
    assert len(logged(tmp_path)) > 40  # what died with it was read again
    assert fit.passes == 1
    assert bits(fit) == bits(lsq.ols(*generated(40)))
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_an_error_in_the_last_chunk_comes_back_as_it_is(scheduler):
    X, y = generated(9)
    X = X.copy()
    X[-1, 2] = np.nan
    with pytest.raises(ValueError, match=r"^Column 'x2' of X \(column 2\) has a missing value"):
        lsq.ols(X, y)


def test_ctrl_c_stops_the_reading(scheduler, tmp_path, request):
    # A suite that runs in the background inherits a SIGINT that is ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    log, parent = logging_to(tmp_path), os.getpid()

    def interrupt(index):
        log(index)
        if len(logged(tmp_path)) >= 5 and is_first(tmp_path / "sent"):
            os.kill(parent, signal.SIGINT)
        time.sleep(0.05)

    with pytest.raises(KeyboardInterrupt) as held:  # as a console holds the traceback
        lsq.ols(*generated(300, interrupt), threads=1)
    if scheduler is not None:
        wait_until(lambda: not scheduler.cluster.scheduler.tasks)
    assert held.traceback
    assert lsq.ols(*generated(3), threads=1).n_rows == 3 * ROWS
    assert len(logged(tmp_path)) < 100


def test_progress_is_reported_along_the_way(scheduler):
    shares = []
    run = Run(2, report=lambda done, total: shares.append(done / total if total else 0))
    source = DaskSource(*generated(40, lambda _: time.sleep(0.05)))
    assert source.reduce(lambda block: block.n, add, run) == 40 * ROWS
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert any(0 < share < 1 for share in shares)


def test_parts_are_merged_in_order(scheduler):
    assert active_client() is scheduler
    assert reduce_parts(lambda i: [i] if i % 3 else None, range(50), add, Run(2)) == [
        i for i in range(50) if i % 3
    ]
    assert reduce_parts(str, [], add, Run(2)) is None


def test_a_client_is_not_used_against_the_users_choice(client):
    with dask.config.set(scheduler="threads"):
        assert active_client() is None


def test_a_fit_on_threads_does_not_import_distributed():
    code = (
        "import sys, dask.array as da, lsq_scale as lsq; x = da.arange(9, chunks=3); lsq.ols(x, x * x);"
        "sys.exit('distributed' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_are_as_asked_and_blas_is_held(threads):
    seen, limits = set(), set()

    def look(_):
        seen.add(threading.get_ident())
        limits.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        time.sleep(0.02)

    lsq.ols(*generated(1))  # loads every BLAS
    with threadpool_limits(2):
        lsq.ols(*generated(24, look), threads=threads)
    assert (len(seen), limits) == (threads, {1})


@pytest.mark.parametrize("y_rows", [ROWS, 700, 1400])
def test_few_chunks_are_in_memory_at_once(y_rows):
    held = [0]

    def measure(_key, _result, _graph, state, _worker):
        held.append(sum(getattr(value, "nbytes", 0) for value in state["cache"].values()))

    X, _ = generated(200)
    y = da.random.default_rng(0).random((200 * ROWS, 4), chunks=(y_rows, 4))
    with Callback(posttask=measure):
        lsq.ols(X, y, threads=2)
    assert 0 < max(held) < 12 * ROWS * 5 * 8


def test_an_array_in_memory_is_sent_once_and_never_hashed(monkeypatch):
    import cloudpickle

    X, _ = generated(100)
    y, sizes = np.random.default_rng(0).random(100 * ROWS), []

    def get(graph, keys, **options):
        sizes.append(len(cloudpickle.dumps(graph)))
        return dask.get(graph, keys, **options)

    monkeypatch.setitem(dask.tokenize.normalize_token._lookup, np.ndarray, lambda _: pytest.fail("hashed"))
    with dask.config.set(scheduler=get):
        lsq.ols(X, y)
    assert y.nbytes < max(sizes) < 1.5 * y.nbytes


def test_frames_fitted_from_several_threads_leave_the_settings_alone(scheduler, request):
    interval = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1e-4)
    frame = dd.from_pandas(pd.DataFrame({"x": np.arange(40.0)}), 4)
    before = dask.config.get("optimization.tune.active", None)
    with ThreadPoolExecutor(6) as pool:
        slopes = list(pool.map(lambda slope: lsq.ols(frame, frame.x * slope).coef[0], range(1, 19)))
    assert slopes == list(range(1, 19))
    assert dask.config.get("optimization.tune.active", None) == before


def test_a_worker_that_dies_in_a_later_pass_is_no_change_of_the_data(client, tmp_path):
    log, killed = logging_to(tmp_path), tmp_path / "killed"

    def die_once(index):
        log(index)
        if len(logged(tmp_path)) > 36 and is_first(killed):
            os.kill(os.getpid(), signal.SIGKILL)

    labels = da.arange(24 * ROWS, chunks=ROWS).map_blocks(lambda i: (i % 50).astype(str), dtype=str)
    fit = lsq.ols(*generated(24, die_once), cluster=labels)
    assert killed.exists()
    assert bits(fit) == bits(lsq.ols(*generated(24), cluster=labels))
    client.wait_for_workers(2, timeout=60)
