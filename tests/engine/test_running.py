"""Progress, interruption, and fits from several threads."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import lsq_scale as lsq
from lsq_scale._sources import progress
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
