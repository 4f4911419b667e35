"""Progress, interruption, fits from several threads, forks and capped memory."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import lsq_scale as lsq
from lsq_scale._execution import progress
from tests.exact import noisy


def _blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_the_bar_goes_to_standard_error_when_asked(capsys):
    lsq.ols(*noisy(0), progress=True)
    shown = capsys.readouterr()
    assert (shown.out, "100%" in shown.err) == ("", True)


def test_by_default_the_bar_needs_a_terminal_and_long_work(capsys, monkeypatch):
    X, y = noisy(0)
    for terminal, patience, expected in [(False, 0, False), (True, 1e9, False), (True, 0, True)]:
        monkeypatch.setattr("sys.stderr.isatty", lambda terminal=terminal: terminal)
        monkeypatch.setattr(progress, "_PATIENCE", patience)
        lsq.ols(X, y)
        assert ("Refining" in capsys.readouterr().err) == expected


@pytest.fixture
def interruptible():
    """A suite that runs in the background inherits a SIGINT that is ignored."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_the_reading(threads):
    class Endless:
        shape, reads = (10**10, 4), 0

        def __getitem__(self, index):
            Endless.reads += 1
            if Endless.reads == 12:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return np.ones((index[0].stop - index[0].start, 4))

    lsq.ols(*noisy(0))
    before = _blas_threads()
    with pytest.raises(KeyboardInterrupt):
        lsq.ols(Endless(), np.broadcast_to(1.0, 10**10), threads=threads)
    assert Endless.reads < 20
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("lsq_scale")]
    assert _blas_threads() == before


def test_fits_from_several_threads_at_once(backend):
    problems = [tuple(map(backend.put, noisy(seed, n=20_000 * (1 + seed)))) for seed in range(6)]
    expected = [lsq.ols(*problem).coef for problem in problems]
    before = _blas_threads()
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda problem: lsq.ols(*problem).coef, problems))
    np.testing.assert_array_equal(found, expected)
    assert _blas_threads() == before


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_an_iterator():
    X, y = noisy(0)
    drawn = []

    def endless():
        while True:
            drawn.append(None)
            if len(drawn) == 5:
                signal.raise_signal(signal.SIGINT)
            yield X, y

    before = _blas_threads()
    with pytest.raises(KeyboardInterrupt):
        lsq.ols(endless())
    assert (len(drawn), _blas_threads()) == (5, before)


def _run(script, *arguments):
    pytest.importorskip("dask")
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


_FORK = """
import os, signal
import dask.array as da, numpy as np, lsq_scale as lsq

X = np.random.default_rng(0).standard_normal((300_000, 4))
fits = lambda: [lsq.ols(A, X[:, 0] ** 3, threads=2).coef.tolist() for A in (X, da.from_array(X, 50_000))]
before = fits()
if os.fork() == 0:
    signal.alarm(60)
    print(fits() == before, flush=True)
    os._exit(0)
print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_fits_go_on_after_a_fork():
    assert _run(_FORK) == ["True", "0"]


_CAPPED = """
import re, resource, sys
import dask.array as da, numpy as np, lsq_scale as lsq

X = np.memmap(sys.argv[1], np.float64, "w+", shape=(4_000_000, 25))  # 800 MB, nearly all a hole in the file
X[::40_000] = np.random.default_rng(0).standard_normal((100, 25))
X = np.memmap(sys.argv[1], np.float64, "r", shape=X.shape)
both = X, da.from_array(X, (50_000, 25), name=False).map_blocks(np.array)
fit = lambda A: lsq.ols(A[:, 1:], A[:, 0], intercept=False, threads=2).coef
expected = fit(X[::40_000])
for A in both:
    fit(A[:2_000_000])  # so that the libraries have their buffers
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 4, resource.getrlimit(resource.RLIMIT_DATA)[1]))
print(*(np.allclose(fit(A), expected, rtol=0, atol=1e-13) for A in both))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is that of Linux")
def test_data_of_four_times_the_memory_cap(tmp_path):
    assert _run(_CAPPED, tmp_path / "X") == ["True", "True"]
