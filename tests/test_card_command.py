"""``python -m benchmarks.card``, on the emulation: on a bare GPU image, and with faults planted in it."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from benchmarks.card import process, stages, verdict
from benchmarks.card.journal import Check, End, Journal
from benchmarks.card.stages import ROOT
from benchmarks.card.verdict import Result, Status
from benchmarks.compare import gpu
from benchmarks.compare.race import Entry, Race, Verdict

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="this needs g++")

NOT_ON_GPU_IMAGES = [
    "dask",
    "distributed",
    "asv",
    "polars",
    "zarr",
    "duckdb",
    "array_api_strict",
    "moto",
    "s3fs",
]

HIDE = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {names} else PathFinder.find_spec(name, path, target)

    @classmethod
    def find_distributions(cls, *arguments, **options):
        found = PathFinder.find_distributions(*arguments, **options)
        return (package for package in found if package.name.replace("-", "_") not in {names})

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""

BREAK_THE_CARD = """
from tests.gpu.fake_cupy import cuda

def break_the_card():
    def synchronize(device):
        raise cuda.CUDARuntimeError("cudaErrorIllegalAddress")

    cuda.Device.synchronize = synchronize
"""


class Image:
    """A machine on which every Python process first runs some planted code."""

    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "output"
        dropped = ("PYTEST_", "LSQ_SCALE_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.environment["PYTHONPATH"] = os.pathsep.join([str(folder), str(ROOT)])

    def plant(self, code, stage=None):
        code = textwrap.dedent(code)
        if stage:
            condition = f"sys.orig_argv[2:4] == ['benchmarks.card.stage', {stage!r}]"
            code = f"import sys\nif {condition}:\n{textwrap.indent(code, '    ')}"
        with (self.folder / "sitecustomize.py").open("a") as file:
            print(code, file=file)

    def hide(self, *names):
        self.plant(HIDE.format(names=names))

    def start(self, *arguments):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, "-m", *arguments], cwd=ROOT, env=self.environment, **options)

    def run(self, *arguments):
        with self.start(*arguments) as running:
            lines = running.communicate()[0].splitlines()
        return running.returncode, lines

    def card(self, *arguments):
        return self.run("benchmarks.card", f"--output={self.output}", *arguments)

    def result(self, stage):
        return Result(stage, Journal(self.output / "card.jsonl").read()[stage])

    @property
    def report(self):
        return (self.output / "card.md").read_text(encoding="utf-8")


@pytest.fixture
def image(tmp_path):
    return Image(tmp_path)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_without_a_gpu_it_says_so_in_one_line(image):
    image.environment["CUDA_VISIBLE_DEVICES"] = ""
    status, (line,) = image.card()
    assert status == 2
    assert line.startswith("No GPU can be used")
    assert not image.output.exists()


def test_it_names_the_packages_that_are_missing(image):
    image.hide("array_api_compat", "rich", "dask")
    status, (line,) = image.card("--emulate")
    assert status == 2
    assert sorted(line.partition("not installed: pip install ")[2].split()) == ["array-api-compat", "rich"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["target"], "no stage 'target'"), (["--flights=none"], "no file none"), (["--seconds=0"], "between 1")],
)
def test_bad_arguments(image, arguments, message):
    status, lines = image.card(*arguments)
    assert status == 2
    assert message in lines[-1]


def test_on_a_bare_image(image):
    image.hide(*NOT_ON_GPU_IMAGES)
    image.environment["PYTEST_ADDOPTS"] = "-k 'test_host_data_streams and (dask or strided)'"
    status, lines = image.card("--emulate", "targets/robust", "flights", "kernels")
    assert status == 0, lines
    assert [line.split()[0] for line in lines[:3]] == ["kernels", "flights", "targets/robust"]
    assert lines[-1].startswith("PASSED")
    assert sorted(path.name for path in image.output.iterdir()) == ["card.jsonl", "card.log", "card.md"]
    assert sorted(check.outcome for check in image.result("kernels").checks) == ["passed", "skipped"]
    assert "this needs dask" in image.report
    assert "CuPy            on cuda" in image.report

    # The emulation gives digits, and no timing.
    robust = image.result("targets/robust")
    assert [entry.digits > 14 for _, entry in robust.entries] == [True, True]
    timings = [robust.end.seconds, robust.of(Verdict)[0].reached, *robust.entries[0][1].times]
    assert all(map(math.isnan, timings))

    assert image.run("benchmarks.compare", "--help")[0] == 0


@pytest.mark.slow
def test_a_bare_image_loses_no_gpu_test(image):
    def collected():
        status, lines = image.run("pytest", "--require-gpu", "-m", "gpu", "--collect-only", "-q")
        assert status == 0, lines
        return [line for line in lines if "::" in line]

    everything = collected()
    image.hide(*NOT_ON_GPU_IMAGES)
    assert collected() == everything


def test_a_card_is_timed(image):
    image.plant("from tests.gpu.fake_cupy import install; install()")  # unknown to the command
    status, lines = image.card("--small", "targets/robust")
    assert status == 0, lines
    robust = image.result("targets/robust")
    ols, hc1 = (entry.seconds for _, entry in robust.entries)
    assert robust.of(Verdict)[0].reached == hc1 / ols
    assert "not timed" not in image.report


@pytest.mark.slow
def test_a_wrong_answer_and_a_broken_card_lose_nothing_else(image):
    wrong = """
        import lsq_scale as lsq
        ols = lsq.ols
        lsq.ols = lambda X, y, **options: ols(X, y * (1 + 1e-9) if hasattr(y, "get") else y, **options)
    """
    image.plant(wrong, "flights")
    image.plant(wrong, "targets/robust")
    breaks = """
        import lsq_scale as lsq
        ols = lsq.ols
        def fit(X, y, **options):
            if options.get("diagnostics"):
                break_the_card()
                cuda.Device().synchronize()
            return ols(X, y, **options)
        lsq.ols = fit
    """
    image.plant(BREAK_THE_CARD + textwrap.dedent(breaks), "targets/calls")
    image.environment["PYTEST_ADDOPTS"] = "-k nothing_has_this_name"
    status, lines = image.card(
        "--emulate", "kernels", "flights", "ceilings", "targets/robust", "targets/calls"
    )
    assert status == 1
    troubles = "kernels (crashed), flights (failed), targets/robust (failed), targets/calls (crashed)."
    assert lines[-1].startswith(f"FAILED: {troubles}")
    assert "CuPy disagrees" in image.report
    assert "9.0 correct digits" in image.report
    assert "lsq.ols(diagnostics=True) failed" in image.report
    kept = [entry.name for _, entry in image.result("targets/calls").entries]
    assert kept == ["lsq.ols on CuPy", "lsq.ols with weights"]


@pytest.mark.slow
def test_a_test_that_breaks_the_card_fails_alone(image):
    plugin = """
        def pytest_runtest_call(item):
            if "auto-cuda" in item.name:
                break_the_card()
    """
    (image.folder / "planted.py").write_text(BREAK_THE_CARD + textwrap.dedent(plugin))
    image.plant("import benchmarks.card.testing as testing; testing._MOST_WORKERS = 1", "kernels")
    image.environment["PYTEST_ADDOPTS"] = "-p planted -k 'test_gpu_data and not library'"
    assert image.card("--emulate", "kernels")[0] == 1
    assert [check.outcome for check in image.result("kernels").checks] == ["failed", "passed", "passed"]


def test_a_stage_that_hangs_makes_way_for_the_next(image):
    for stage in ("flights", "ceilings"):
        image.plant("import time; time.sleep(600)", stage)
    status, lines = image.card("--emulate", "--seconds=2", "flights", "ceilings")
    assert status == 1
    assert lines[-1].startswith("FAILED: flights (out of time), ceilings (out of time).")


def test_an_interruption_keeps_the_results_and_leaves_no_process(image):
    note = image.folder / "pids"
    hangs = f"""
        import os, subprocess, time, lsq_scale as lsq
        def stuck_in_a_kernel(*arguments):
            stubborn = "trap '' TERM; echo; exec sleep 600"
            child = subprocess.Popen(stubborn, shell=True, stdout=subprocess.PIPE)
            child.stdout.readline()
            with open("{note}", "w") as file:
                print(os.getpid(), child.pid, file=file)
            time.sleep(600)
        lsq.ridge_cv = stuck_in_a_kernel
    """
    image.plant(hangs, "targets/calls")
    arguments = "--emulate", f"--output={image.output}", "targets/calls", "tests"
    with image.start("benchmarks.card", *arguments) as running:
        wait_for(lambda: running.poll() is not None or (note.exists() and note.read_text()))
        assert image.result("targets/calls").entries[-1][1].name == "lsq.ols on int64 X"
        running.send_signal(signal.SIGTERM)
        printed = running.communicate()[0]
    assert running.returncode == 1
    assert "FAILED: targets/calls (interrupted), tests (not run)." in printed
    assert "in stuck_in_a_kernel" in image.report
    wait_for(lambda: all(has_ended(int(pid)) for pid in note.read_text().split()))


@pytest.mark.filterwarnings("ignore:os.fork")  # from JAX, which other tests load and the command does not
def test_a_process_that_ends_leaves_no_child(tmp_path):
    with (tmp_path / "log").open("wb") as log:
        assert process.run(["sh", "-c", "sleep 600 & echo $!; exit 7"], 300, log) == 7
    wait_for(lambda: has_ended(int((tmp_path / "log").read_text())))


def test_half_a_line_is_dropped(tmp_path):
    journal = Journal(tmp_path / "card.jsonl")
    journal.write("tests", Check("a", "passed"))
    with journal.path.open("a") as file:
        file.write(json.dumps({"stage": "tests"})[:-3])
    journal.trim()
    journal.write("tests", End("out of time", 1.0))
    assert journal.read() == {"tests": [Check("a", "passed"), End("out of time", 1.0)]}


def test_the_stages_hold_every_race_and_fit_ten_minutes():
    assert [stage.rpartition("/")[2] for stage in ["ceilings", *stages.named("targets")]] == list(gpu.GROUPS)
    assert stages.SECONDS <= 570
    whole = stages.deadlines(list(stages.SHARES), 1000, 1000 + stages.SECONDS)
    assert whole["flights"] == 1000 + stages.SHARES["kernels"] + stages.SHARES["flights"]
    assert whole["tests"] == 1000 + stages.SECONDS
    assert stages.deadlines(["flights"], 1000, 1500) == {"flights": 1500}


def raced(ours=None, peer=None, reached=1.0):
    entries = [Entry("lsq.ols", times=[1.0], error=ours), Entry("a peer", times=[1.0], error=peer)]
    return [Race("a race", entries), Verdict("a claim", "a case", reached, "≤", 2)]


@pytest.mark.parametrize(
    ("records", "status"),
    [
        (raced(), Status.PASSED),
        (raced(reached=2.1), Status.TARGETS_NOT_MET),
        (raced(peer="CUSOLVERError", reached=math.nan), Status.TARGETS_NOT_MET),
        (raced(peer="CUBLASError")[:1], Status.FAILED),  # as in the ceilings, where no target would show it
        (raced(ours="3.0 correct digits"), Status.FAILED),
        ([Check("a", "running"), Check("a", "passed"), Check("b", "skipped")], Status.PASSED),
        ([Check("a", "passed"), Check("a", "failed")], Status.FAILED),
        ([Check("a", "skipped")], Status.FAILED),
    ],
)
def test_the_verdict(records, status):
    assert verdict.judge([Result("a stage", [*records, End("finished", 1.0)])])[0] == status
