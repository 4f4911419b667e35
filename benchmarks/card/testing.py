"""The stages that run pytest."""

import os
from collections.abc import Callable, Sequence

import pytest

from ..compare.machine import cores
from ..suite.devices import cupy
from .journal import Check, Collected, Record

_MOST_WORKERS = 8
_BYTES_A_WORKER = 8 * 2**30  # the largest tests take 5 GB of the card
_MOST_DETAIL = 4000  # characters, so that a thousand failures still make a small file


class _Recorder:
    """Writes each outcome at once. pytest's own account of the failures comes only at its end."""

    def __init__(self, write: Callable[[Record], None]) -> None:
        self._write = write

    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._write(Collected(len(ids)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._write(Check(report.nodeid, "failed", report.longreprtext[-_MOST_DETAIL:]))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._write(Check(nodeid, "running"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._write(Check(report.nodeid, "failed", report.longreprtext[-_MOST_DETAIL:]))
        elif report.skipped:
            reason = getattr(report, "wasxfail", None)
            self._write(Check(report.nodeid, "skipped", report.longrepr[2] if reason is None else reason))
        elif report.when == "call":
            self._write(Check(report.nodeid, "passed"))


def _workers(emulated: bool) -> int:
    """Compiling takes most of the time, on one core for each kernel, so several processes share the card."""
    count = min(cores(), _MOST_WORKERS)
    if emulated:
        return count
    memory = cupy.cuda.runtime.getDeviceProperties(0)["totalGlobalMem"]
    return max(min(count, memory // _BYTES_A_WORKER), 1)


def run_tests(selection: Sequence[str], write: Callable[[Record], None], emulated: bool) -> int:
    """Return 0 if pytest came to its end, whatever the tests found."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the workers fill the cores
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = (
        "1"  # a warning from an image's own plugin would be an error
    )
    arguments = [
        *selection,
        *("-m", "gpu"),
        "--emulate-gpu" if emulated else "--require-gpu",
        *("-p", "xdist.plugin", "-p", "no:cacheprovider"),
        f"--numprocesses={_workers(emulated)}",
        "--dist=worksteal",  # the tests that wait behind one that hangs go to the other workers
        "--continue-on-collection-errors",
        "--tb=short",
        "--no-summary",
        "--quiet",
    ]
    status = pytest.main(arguments, plugins=[_Recorder(write)])
    return 0 if status == pytest.ExitCode.TESTS_FAILED else int(status)
