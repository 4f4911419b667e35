"""Fits that move data between the host and a GPU, or find it on one."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lsq_scale as lsq
from lsq_scale._backends import Block, Key, backend_of
from lsq_scale._backends.matrices import CodedColumns, CodedMatrix, SideBySide
from lsq_scale._execution import devices as placement
from lsq_scale._execution.run import Run
from lsq_scale._sources.arrays import ArraySource
from tests.optional import optional

from .fake_cupy.counters import counting

da = optional("dask.array")

gpu = pytest.mark.gpu


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (12_000, 3)).astype(float)
    return X, X @ [2.0, 3.0, -1.0] + rng.normal(size=len(X))


@pytest.fixture
def transfer(cupy, monkeypatch):
    """Fresh lanes with tiny buffers, so that small data takes many blocks, parts and copies."""
    from lsq_scale._backends.cuda import transfer

    monkeypatch.setattr(placement, "BLOCK_VALUES", 2_000)
    for name, value in (
        ("LANES", 2),
        ("BUFFER_BYTES", 4_096),
        ("PART_BYTES", 30_000),
        ("_LEAST_BYTES", 2_000),
    ):
        monkeypatch.setattr(transfer, name, value)
    transfer._lanes.cache_clear()
    yield transfer
    transfer._lanes.cache_clear()


def assert_same(fit, wanted, device):
    assert (fit.device, fit.n_rows) == (device, wanted.n_rows)
    np.testing.assert_allclose(fit.coef, wanted.coef, rtol=1e-12)
    np.testing.assert_allclose(fit.stderr, wanted.stderr, rtol=1e-11)


def test_an_unknown_device_is_refused(data):
    with pytest.raises(ValueError, match=r"device must be .* not 'gpu'"):
        lsq.ols(*data, device="gpu")


def test_cuda_without_cupy(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"lsq_scale\[cuda1"):
        lsq.ols(*data, device="cuda")
    assert placement.describe_gpus()[0].startswith("none")


def test_cuda_without_a_card(cupy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = "import lsq_scale as lsq; lsq.ols([1, 2, 4], [1, 2, 3], device='cuda')"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert (
        'ValueError: device="cuda" needs a GPU, but CuPy finds no GPU' in error
        or "ImportError: This" in error
    )


@gpu
def test_gpus_are_described(cupy):
    lines = placement.describe_gpus()
    assert len(lines) == cupy.cuda.runtime.getDeviceCount()
    assert "GiB, compute capability" in lines[0]


@gpu
@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        sparse.csr_array,
        lambda X: X.astype(">f8"),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: da.from_array(X, chunks=(2_500, 3)),
    ],
    ids=["C", "F", "sparse", "big-endian", "strided", "dask"],
)
def test_host_data_streams(transfer, data, form):
    X, y = data
    weights = 1.0 + np.arange(len(X)) % 3
    fit = lsq.ols(form(X), y, weights=weights, device="cuda", threads=5)
    assert_same(fit, lsq.ols(X, y, weights=weights), "cuda")
    assert isinstance(fit.predict(X), np.ndarray)


@gpu
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(20_000, 2), (9, 5_000), (3, 40_000)])
def test_parts_keep_their_type_and_values(transfer, shape, order):
    X = np.random.default_rng(0).integers(0, 99, shape, np.int8).copy(order)
    rows = np.arange(len(X), dtype=np.int32)
    block = Block(X, X[:, :1].astype(np.float32), keys={"row": Key(rows, rows)}, offset=7)
    parts = list(placement.placed(block, "cuda"))
    assert len(parts) > 1
    assert {(part.X.dtype.name, part.y.dtype.name) for part in parts} == {("int8", "float32")}
    np.testing.assert_array_equal(np.vstack([part.X.get() for part in parts]), X)
    np.testing.assert_array_equal(np.hstack([part.keys["row"].codes.get() for part in parts]), rows)
    assert [part.offset - 7 for part in parts] == [int(part.keys["row"].codes[0]) for part in parts]


def coded_block(n, width):
    """A category, two numbers of different types, and slopes by a second category."""
    rng = np.random.default_rng(0)
    numeric = SideBySide((rng.normal(size=(n, 1)), rng.integers(9, size=(n, 1), dtype=np.int16)))
    groups = (
        CodedColumns(0, width, rng.integers(width + 1, size=n, dtype=np.int32), np.arange(width + 1)),
        CodedColumns(width + 2, 3, rng.integers(3, size=n, dtype=np.int32), np.arange(3), rng.normal(size=n)),
    )
    X = CodedMatrix(numeric, np.array([width, width + 1]), groups)
    return Block(X, rng.normal(size=(n, 1)), rng.uniform(1, 2, n), resolution=np.zeros(width + 5))


@gpu
def test_categories_go_up_and_down_as_codes(transfer):
    block = coded_block(2_000, 300)
    shift = np.linspace(0, 0.1, block.p + 1)
    G = 0.0
    back = []
    for part in placement.placed(block, "cuda"):
        assert backend_of(part).device == "cuda"
        G += backend_of(part).gram(part, shift)
        back += placement.placed(part, "cpu")
    assert [part.n for part in back] == [625, 625, 625, 125]  # a row has 48 bytes
    host = backend_of(block)
    np.testing.assert_allclose(G, host.gram(block, shift), atol=1e-10)
    assert all(part.X.groups[0].codes.dtype == np.int32 for part in back)
    dummies = np.vstack([host.as_float64(part.X) for part in back])
    np.testing.assert_array_equal(dummies, host.as_float64(block.X))


@gpu
def test_a_lane_needs_room_for_the_codes_alone(transfer, emulated, monkeypatch):
    block = coded_block(600, 5_000)
    monkeypatch.setattr(emulated.device_memory, "limit", emulated.device_memory.used + 200_000)
    with counting() as counts:
        assert [part.n for part in placement.placed(block, "cuda")] == [600]
    assert counts.uploaded == 600 * 48


@gpu
@pytest.mark.parametrize(
    "options", [{}, {"method": "tsqr"}, {"cov": "HC3"}, {"cluster": "h"}, {"diagnostics": True}], ids=str
)
def test_a_formula_with_categories_streams(transfer, data, options):
    X, y = (part[:3_000] for part in data)
    table = pd.DataFrame({"x": X[:, 0], "g": X[:, 1], "h": np.arange(len(y)) % 40, "y": y})
    table.loc[::50, "x"] = np.nan
    formula = "y ~ x * C(g)"
    assert_same(lsq.ols(formula, table, device="cuda", **options), lsq.ols(formula, table, **options), "cuda")


@gpu
def test_a_long_target_goes_up_without_pinned_memory(cupy, data, monkeypatch):
    X, y = data
    monkeypatch.setattr("lsq_scale._backends.cupy._MAX_PINNED", 1_000)
    strided = np.repeat(y.astype(">f8"), 2)[::2]
    assert_same(lsq.ols(cupy.asarray(X), strided), lsq.ols(X, y), "cuda")


@gpu
def test_memory_is_bounded_whatever_the_threads(transfer, emulated, data):
    X, y = (np.concatenate([part] * 4) for part in data)
    meters = emulated.device_memory, emulated.pinned_memory
    before = [meter.used for meter in meters]
    for meter in meters:
        meter.peak = meter.used
    assert_same(lsq.ols(X, y, device="cuda", threads=16), lsq.ols(X, y), "cuda")
    assert meters[0].peak - before[0] < 2 * transfer.LANES * transfer.PART_BYTES + 20_000 < X.nbytes / 4
    assert meters[1].peak - before[1] <= 2 * transfer.LANES * transfer.BUFFER_BYTES


@gpu
@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("options", [{}, {"method": "tsqr"}, {"cov": "HC3"}], ids=str)
def test_a_card_short_of_memory(transfer, emulated, data, monkeypatch, threads, options):
    X, y = (part[:6_000] for part in data)
    X[::100, 0] = np.nan  # the rows that are left are copied on the card
    monkeypatch.setattr(emulated.device_memory, "limit", emulated.device_memory.used + 70_000)
    fit = lsq.ols(X, y, missing="drop", device="cuda", threads=threads, **options)
    assert_same(fit, lsq.ols(X, y, missing="drop", **options), "cuda")


@gpu
@pytest.mark.parametrize("resident", [False, True])
def test_a_full_card(cupy, transfer, emulated, data, monkeypatch, resident):
    given = tuple(map(cupy.asarray, data)) if resident else data
    monkeypatch.setattr(emulated.device_memory, "limit", emulated.device_memory.used + 100)
    with pytest.raises(MemoryError, match=r'too little free memory.*device="cpu"'):
        lsq.ols(*given, device="cuda", threads=4)
    assert_same(lsq.ols(*given, device="cpu"), lsq.ols(*data), "cpu")


@gpu
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_interruption_frees_the_lanes(cupy, transfer, data, monkeypatch, error, threads):
    from lsq_scale._backends.cuda import gram

    def interrupt(*arguments):
        raise error

    stream = cupy.cuda.get_current_stream()
    with monkeypatch.context() as patch:
        patch.setattr(gram, "run", interrupt)
        with pytest.raises(error) as kept:  # as a notebook keeps the last traceback
            lsq.ols(*data, device="cuda", threads=threads)
    assert cupy.cuda.get_current_stream() == stream
    assert transfer._lanes(cupy.cuda.Device().id).busy == 0, kept
    assert_same(lsq.ols(*data, device="cuda", threads=threads), lsq.ols(*data), "cuda")


@gpu
@pytest.mark.parametrize(("device", "ran_on"), [("auto", "cuda"), ("cuda", "cuda"), ("cpu", "cpu")])
def test_gpu_data(cupy, transfer, data, device, ran_on):
    assert_same(lsq.ols(*map(cupy.asarray, data), device=device), lsq.ols(*data), ran_on)


@gpu
def test_gpu_data_of_another_library(cupy, data):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert_same(lsq.ols(*(Foreign(cupy.asarray(part)) for part in data)), lsq.ols(*data), "cuda")


@gpu
def test_a_file_and_an_iterator_stream(transfer, data, tmp_path):
    X, y = data
    wanted = lsq.ols(X, y)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_parquet(tmp_path / "data.parquet")
    assert_same(lsq.ols("y ~ a + b + c", tmp_path / "data.parquet", device="cuda"), wanted, "cuda")
    blocks = zip(np.array_split(X, 5), np.array_split(y, 5), strict=True)
    assert_same(lsq.ols(blocks, device="cuda"), wanted, "cuda")


@gpu
def test_auto_leaves_host_data_where_it_is(data):
    assert lsq.ols(*data).device == "cpu"


@gpu
def test_integers_and_column_chunks_on_another_gpu(cupy, data):
    other = cupy.cuda.runtime.getDeviceCount() - 1
    X, y = data[0].astype(np.int64), data[1]
    wanted = lsq.ols(X, y)
    with cupy.cuda.Device(other):
        on_card = cupy.asarray(X)
        lazy = da.from_array(on_card, chunks=(5_000, 2), asarray=False, name=False)
        cupy.cuda.Device().synchronize()
    for features in on_card, lazy:
        assert_same(lsq.ols(features, y), wanted, "cuda")


@gpu
def test_a_target_on_the_host_does_not_cut_up_resident_data(cupy, data, room):
    X, y = cupy.asarray(data[0]), data[1]
    room(y.nbytes // 2)
    assert [block.n for block in ArraySource(X, y).blocks(Run(1))] == [6_016, 5_984]


@gpu
@pytest.mark.parametrize("method", ["gram", "tsqr"])
def test_data_on_another_gpu_and_stream(cupy, data, method):
    other = cupy.cuda.runtime.getDeviceCount() - 1
    X, y = data
    X[5, 0] = np.nan
    wanted = lsq.ols(X, y, missing="drop")
    with cupy.cuda.Device(other):
        on_card = cupy.asarray(X), cupy.asarray(y)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            assert_same(lsq.ols(*on_card, missing="drop", method=method), wanted, "cuda")
    fit = lsq.ols(*on_card, missing="drop", method=method)
    assert_same(fit, wanted, "cuda")
    assert fit.predict(on_card[0]).device.id == other
    assert cupy.cuda.Device().id == 0
