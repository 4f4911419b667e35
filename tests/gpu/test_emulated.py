"""The GPU tests under the emulation, and the emulation itself: it must refuse what a GPU would punish."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from .emulator import Kernel, LaunchError

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="this needs g++")

FAULTS = """
extern __shared__ double shared[];
extern "C" __global__ void faulty(const double* from, double* to, int fault) {
  const int i = threadIdx.x;
  shared[i + (fault == 1)] = from[i + (fault == 2)];
  if (fault == 3 && i == 0) return;
  if (fault != 4) __syncthreads();
  double value = shared[63 - i];
  if (fault != 5 || i > 0) value = __shfl_xor_sync(0xffffffff, value, 1);
  if (fault == 7) atomicAdd((int*)shared, 1);
  to[i - (fault == 6)] = value;
}
"""


def python(*arguments, root):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_gpu_tests_pass_under_emulation(pytestconfig):
    if pytestconfig.getoption("--emulate-gpu") or pytestconfig.getoption("--require-gpu"):
        pytest.skip("they are running in this process")
    arguments = "-m", "pytest", "--emulate-gpu", "-m", "gpu", "-q", "-p", "no:cacheprovider", "tests/gpu"
    assert " passed" in python(*arguments, root=pytestconfig.rootpath)


def test_the_stand_in_has_only_names_of_cupy(pytestconfig):
    if pytestconfig.getoption("--emulate-gpu") or not find_spec("cupy"):
        pytest.skip("this needs the real CuPy, though no GPU")
    code = """if True:
        import cupy as real, sys
        import lsq_scale._backends.cupy, lsq_scale._backends.cuda.transfer
        from tests.gpu.fake_cupy import install
        install()
        from operator import attrgetter
        paths = "linalg ndarray RawKernel cuda cuda.runtime cuda.memory cuda.Device cuda.Stream cuda.Event"
        for get in (lambda module: module, *map(attrgetter, paths.split())):
            for name in set(dir(get(sys.modules["cupy"]))) - set(dir(get(real))):
                if not name.startswith("_"):
                    print(name)
    """
    assert python("-c", code, root=pytestconfig.rootpath).split() == []


@pytest.fixture(scope="module")
def launch():
    kernel, memory = Kernel(FAULTS, "faulty", ()), np.arange(400.0)

    def launch(fault, grid=(1,), dtype=np.int32):
        kernel(grid, (64,), [memory[:64], memory[200:264], dtype(fault)], 64 * 8)
        return memory[200:264]

    return launch


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, "past the shared memory"),
        (2, "read out of bounds"),
        (3, "barrier that only part"),
        (4, "race on shared memory"),
        (5, "only part of the warp"),
        (6, "write out of bounds"),
        (7, "race on shared memory"),
    ],
)
def test_the_emulator_finds_faults(launch, fault, message):
    with pytest.raises(LaunchError, match=message):
        launch(fault)
    np.testing.assert_array_equal(launch(0), 63 - (np.arange(64) ^ 1))


def test_the_emulator_checks_the_launch(launch):
    with pytest.raises(LaunchError, match="argument 2 is int64"):
        launch(0, dtype=np.int64)
    with pytest.raises(LaunchError, match="out of range"):
        launch(0, grid=(1, 2**16))
