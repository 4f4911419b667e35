"""Each method with Ctrl-C, from several threads, and past its limits. `benchmarks.stress` does so at size."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import lsq_scale as lsq
from benchmarks.stress.cases import CASES, bits
from lsq_scale._execution.merge import merge_all
from lsq_scale._execution.progress import Progress
from lsq_scale._execution.threads import in_order
from lsq_scale._formula import opening
from lsq_scale._sources import dataset

SIZES = {"wide": 200, "targets": 120, "sparse": 400, "leave_one_out": 300, "bounds": 400, "rolling": 600}


@pytest.fixture(params=CASES)
def call(request, monkeypatch):
    monkeypatch.setattr(dataset, "block_values", lambda device: 2**11)
    monkeypatch.setattr(opening, "batch_rows", lambda columns: 400)
    made = CASES[request.param].make(SIZES.get(request.param, 1_000))
    return lambda: bits(made(threads=2))


def test_threads_change_no_bit(call):
    expected = call()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: call(), range(3))) == 3 * [expected]


def test_ctrl_c_stops_a_fit_and_leaves_nothing(call, monkeypatch):
    reports = []
    pressed_at = None

    def report(done, total):
        reports.append(done)
        if len(reports) == pressed_at:
            signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Progress, "stage", contextmanager(lambda self, label: (yield report)))
    expected = call()
    for pressed_at in {1, max(len(reports) - 1, 1)}:
        reports.clear()
        with pytest.raises(KeyboardInterrupt) as held:  # as a console holds the traceback
            call()
        assert len(reports) == pressed_at
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("lsq_scale")]
        del held
    pressed_at = None
    assert call() == expected


def test_ctrl_c_in_a_merge_ends_the_threads():
    def merge(a, b):
        raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt) as held:
        merge_all(in_order(abs, range(99), threads=2), merge)
    assert held.traceback
    assert threading.active_count() == before


# Python looks for a signal whenever a call into C returns.
PRESSED_EVERYWHERE = """
import sys
from lsq_scale._execution.threads import in_order

def is_interrupted_at(count):
    def press(frame, event, _):
        nonlocal count
        count -= event == "c_return"
        if not count:
            raise KeyboardInterrupt

    try:
        sys.setprofile(press)
        list(in_order(abs, range(8), threads=2))
    except (KeyboardInterrupt, RuntimeError):  # Thread.start may turn the one into the other.
        return True
    finally:
        sys.setprofile(None)
    return False

stopped = [is_interrupted_at(count) for count in range(1, 400)]
assert stopped[0] and not stopped[-1]
"""

LEFT_UNFINISHED = """
import threading, time
from lsq_scale._execution.threads import in_order

both_begun = threading.Barrier(2)

def work(item):
    both_begun.wait()
    time.sleep(0.2 * item)
    print(item)

unfinished = in_order(work, range(2), threads=2)
next(unfinished)
"""


def output_of(program):
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=120, check=True
    ).stdout


def test_ctrl_c_at_any_moment_leaves_no_lock_to_wait_for():
    assert not output_of(PRESSED_EVERYWHERE)


def test_the_exit_waits_for_work_that_has_begun():
    assert sorted(output_of(LEFT_UNFINISHED).split()) == [b"0", b"1"]


class Unreadable:
    """An array that shows its type, and fails if its rows are read."""

    def __init__(self, *shape):
        self.shape = shape

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, index):
        rows = len(range(self.shape[0])[index[0] if isinstance(index, tuple) else index])
        assert rows <= 1
        return np.ones((rows, *self.shape[1:]))


COLUMN = Unreadable(10**8)


@pytest.mark.parametrize(
    ("function", "columns", "options", "message"),
    [
        (lsq.ols, 20_001, {"bounds": (0, None)}, "at most 20,000"),
        (lsq.ols, 20_001, {"absorb": COLUMN}, "at most 20,000"),
        (lsq.iv, 19_999, {"endog": COLUMN, "instruments": COLUMN}, "at most 20,000"),
        (lsq.ridge, 20_001, {}, "at most 20,000"),
        (lsq.ridge_cv, 20_001, {"folds": "loo"}, "at most 20,000"),
        (lsq.lstsq, 20_001, {}, "at most 20,000"),
        (lsq.ols_by, 500, {"by": COLUMN}, "up to 500"),
        (lsq.ols_rolling, 500, {"window": 1000}, "up to 500"),
        (lsq.ols, 3, {"cluster": np.broadcast_to(1, (10**8, 9))}, "at most 8"),
        (lsq.ols, 3, {"cov": "HAC", "lags": 10**9 + 1}, "at most 1,000,000,000"),
        (lsq.ols, 3, {"cov": "HC3", "absorb": COLUMN}, "leverage on the fixed effects"),
        (lsq.ols, 3, {"cov": "HAC", "frequency": COLUMN}, "in their order"),
        (lsq.ols_cv, 3, {"folds": 10_001}, "the limit is 10,000"),
    ],
)
def test_a_limit_is_met_before_any_read(function, columns, options, message):
    with pytest.raises(ValueError, match=message):
        function(Unreadable(10**8, columns), COLUMN, **options)
