"""The kernels' machine code: when it is compiled, what it needs, and its cache on disk."""

import os
import re
import subprocess
import sys

import pytest

from lsq_scale._backends.compiled import cache, compiler
from lsq_scale._backends.compiled.cpu import host
from lsq_scale._backends.compiled.variant import Variant

pytestmark = pytest.mark.skipif(not host().is_supported, reason="this processor has no fused multiply-add")

SORTING = Variant("by_code", "rows_by_code")

SORT = """
import sys, numpy as np
from lsq_scale._backends.compiled import calling
calling.CHECK_BOUNDS = len(sys.argv) > 1
codes, ends, rows = np.array([1, 0, 1], "i4"), np.zeros(2, "i8"), np.empty(3 - calling.CHECK_BOUNDS, "i4")
calling.run("by_code", "rows_by_code", codes, 3, 2, ends, rows)
print(*rows, "numba" in sys.modules)
"""

FIT = """
import sys, numpy as np, lsq_scale as lsq
X = np.random.default_rng(0).normal(size=(int(sys.argv[1]), 9))
fit = lsq.ols(X, X.sum(axis=1) + X[::-1, 0], weights=np.abs(X[:, 0]), cov="HC3")
print(fit.coef.round(1).sum(), "llvmlite" in sys.modules, "numba" in sys.modules)
"""


def start(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate()[0].split()


@pytest.fixture(scope="module")
def code():
    return compiler.object_code(SORTING)


@pytest.fixture
def compilations(monkeypatch, tmp_path, code):
    """Start with an empty cache, and list what is compiled."""
    found = []
    monkeypatch.setenv("LSQ_SCALE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compiler, "object_code", lambda variant: found.append(variant) or code)
    return found


def test_a_small_fit_loads_no_compiler_and_a_large_one_starts_numba_only_once():
    assert output(start(FIT, "20000")) == ["9.0", "False", "False"]
    assert output(start(FIT, "200000"))[:2] == ["9.0", "True"]
    assert output(start(FIT, "200000")) == ["9.0", "True", "False"]


def test_two_processes_fill_one_cache(tmp_path):
    both = [start(SORT, LSQ_SCALE_CACHE=str(tmp_path)) for _ in range(2)]
    assert [output(process)[:3] for process in both] == [["1", "0", "2"]] * 2
    assert len(list(tmp_path.iterdir())) == 1
    assert output(start(SORT, LSQ_SCALE_CACHE=str(tmp_path))) == ["1", "0", "2", "False"]


def test_the_bounds_checks_stop_a_kernel():
    process = start(SORT, "checked")
    assert output(process) == []
    assert process.returncode not in (0, 1)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b[:200] + bytes([b[200] ^ 1]) + b[201:], lambda b: b + b],
)
def test_a_damaged_entry_is_replaced(compilations, code, damage):
    cache._object_code(SORTING)
    (entry,) = cache.folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache._object_code(SORTING) == cache._object_code(SORTING) == code
    assert len(compilations) == 2


def test_a_folder_that_cannot_be_written_costs_only_time(compilations, code):
    cache.folder().write_text("a file, which not even root can write into")
    assert cache._object_code(SORTING) == code


def test_a_full_disk_leaves_nothing_behind(compilations, code, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", refuse)
    assert cache._object_code(SORTING) == code
    assert not list(cache.folder().iterdir())


def test_each_processor_has_its_own_entries(compilations, monkeypatch):
    cache._object_code(SORTING)
    (ours,) = cache.folder().iterdir()
    monkeypatch.setattr(cache, "host", lambda: host()._replace(features=host().features + ",+another"))
    cache._object_code(SORTING)
    (theirs,) = set(cache.folder().iterdir()) - {ours}
    theirs.write_bytes(ours.read_bytes())
    cache._object_code(SORTING)
    assert len(compilations) == 3


@pytest.mark.skipif(os.name != "posix", reason="this needs POSIX permissions")
def test_code_that_others_can_write_is_not_run(compilations):
    cache._object_code(SORTING)
    (entry,) = cache.folder().iterdir()
    entry.chmod(0o666)
    cache._object_code(SORTING)
    assert len(compilations) == 2


@pytest.mark.parametrize("variant", [Variant("gram", "gram"), Variant("readers", "read_dense", "<f2")])
def test_machine_code_calls_neither_python_nor_numba(variant):
    module = compiler.optimised_module(variant)
    needed = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    assert [name for name in needed if not name.startswith("llvm.")] == []
    assert re.search(r"<\d x double>", str(module))


def test_a_large_fit_runs_with_numba_switched_off(tmp_path):
    found = output(start(FIT, "120000", NUMBA_DISABLE_JIT="1", LSQ_SCALE_CACHE=str(tmp_path)))
    assert found == ["9.0", "True", "False"]


def test_code_from_other_settings_of_numba_is_not_loaded(compilations, monkeypatch, tmp_path):
    cache._object_code(SORTING)
    monkeypatch.setenv("NUMBA_OPT", "0")
    cache._object_code(SORTING)
    assert len(list(tmp_path.rglob("*.o"))) == 2
