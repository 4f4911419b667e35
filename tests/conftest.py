"""The backends over which the suite is parametrised, and the reference data."""

import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from lsq_scale._numerics.blas_threads import serial_blas
from tests.cluster import client, cluster  # noqa: F401  (fixtures)
from tests.optional import optional


@functools.cache
def _why_no_gpu():
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed"
    return None if cupy.cuda.is_available() else "no GPU was found"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        if item.config.getoption("--require-gpu"):
            pytest.fail(f"--require-gpu was given, but {reason}", pytrace=False)
        pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """After an error such as an illegal address, CUDA fails every call until the process ends."""
    result = yield
    if item.get_closest_marker("gpu") and not _why_no_gpu():
        import cupy

        try:
            cupy.cuda.Device().synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            item.session.shouldfail = f"{item.nodeid} left the GPU unusable: {error}"
            if hasattr(item.config, "workerinput"):
                print(item.session.shouldfail, file=sys.stderr, flush=True)
                os._exit(1)  # xdist fails this test, and gives the others to a new worker
    return result


@dataclass(frozen=True)
class Arrays:
    """Puts NumPy arrays on one backend, and gets results back."""

    name: str

    @property
    def lazy(self):
        return self.name.startswith("dask")

    @property
    def device(self):
        return "cuda" if self.name.endswith("cupy") else "cpu"

    def put(self, array, rows=None):
        """``rows`` is Dask's chunking of the rows; by default there are three or four chunks."""
        if array is None:
            return None
        array = np.asarray(array)
        if self.name == "strict":
            xp = optional("array_api_strict")
            if array.dtype == np.float16:
                pytest.skip("the array API has no float16")
            return xp.asarray(array, device=xp.Device("device1"))
        if self.device == "cuda":
            import cupy

            array = cupy.asarray(array)
        if self.lazy:
            da = optional("dask.array")
            chunks = (rows or max(len(array) // 3, 1), *array.shape[1:])
            return da.from_array(array, chunks=chunks, asarray=False, name=False)
        return array

    def get(self, array):
        if hasattr(array, "compute"):
            array = array.compute()
        return array.get() if hasattr(array, "get") else np.from_dlpack(array, device="cpu")


@pytest.fixture(
    params=[
        "numpy",
        "compiled",
        "strict",
        "dask",
        pytest.param("cupy", marks=pytest.mark.gpu),
        pytest.param("dask-cupy", marks=pytest.mark.gpu),
    ]
)
def backend(request):
    """Every backend. "strict" is the portable one, on a device that refuses hidden transfers."""
    if request.param == "compiled":
        request.getfixturevalue("kernels")
    return Arrays(request.param)


@pytest.fixture
def kernels(monkeypatch):
    """Send host data of any size through the compiled kernels, with their bounds checks on."""
    monkeypatch.setattr("lsq_scale._sources.dataset._LARGE", 0)
    monkeypatch.setattr("lsq_scale._backends.compiled.calling.CHECK_BOUNDS", True)


@pytest.fixture(scope="session", autouse=True)
def dask_frames_run_as_tasks():
    """The frames of the tests are small, and stand for large ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lsq_scale._sources.tables.dask._MAX_GATHERED", -1)
        yield


@pytest.fixture
def one_blas_thread():
    """BLAS's threads only slow down the small matrices of a test, above all on a busy machine."""
    with serial_blas():
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("LSQ_SCALE_REFERENCE_DATA")
    if not folder:
        pytest.skip("LSQ_SCALE_REFERENCE_DATA is not set")
    return Path(folder)
