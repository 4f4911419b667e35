"""What each call asks of the card: launches, synchronisations and bytes, which must not grow with the rows.

The stand-in for CuPy does the counting, so these tests run under the emulation only.
"""

import functools
import operator

import numpy as np
import pytest

import lsq_scale as lsq
from lsq_scale._backends import Block, backend_of
from lsq_scale._backends.cuda import gram_plans, row_plans
from lsq_scale._methods.direct import SMALL

from .calls import CALLS, CLUSTERS, Data
from .fake_cupy.counters import counting

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("emulated")]

BATCHES = 16


def on_card(cupy, n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return cupy.asarray(X), cupy.asarray(X.sum(axis=1) + rng.normal(size=n))


def lengths(p):
    """Return two row counts, both too large for a fit to refine by default."""
    return SMALL // p, 5 * SMALL // p


@pytest.mark.parametrize("p", [8, 16])
def test_ols(cupy, p):
    m = p + 2
    found = []
    for n in lengths(p):
        X, y = on_card(cupy, n, p)
        with counting() as counts:
            lsq.ols(X, y)
        found.append(counts)
    short, long = found
    assert long == short
    assert long.launches <= 3, long.kernels
    assert long.synchronisations <= 2
    assert long.downloaded <= 8 * (31 * m + m * (m + 1))  # the sampled rows, and a triangle as hi and lo
    assert long.uploaded <= 8 * (31 + m)  # which rows to sample, and the shift


# For each call: its launches, waits and downloaded kB with room for all the rows; and the most spans that it
# may be cut into with no room but the share of the data. The data has 16 columns.
BUDGETS = {
    "ols": (3, 2, 7, 1),
    "refined": (5, 3, 8, 1),
    "weights": (4, 3, 8, 1),
    "zero weights": (16, 8, 8, 3),
    "dropped rows": (13, 5, 12, 3),
    "y on the host": (3, 2, 7, 1),
    "int64": (4, 3, 12, 1),
    "int64 past 2^53": (11, 4, 16, 40),
    "HC0": (7, 3, 10, 4),
    "HC1": (7, 3, 10, 4),
    "HC1, nearly exact": (17, 6, 13, 4),  # the estimate is refined, and the residuals are read again
    "HC1, dropped rows": (26, 8, 14, 5),
    "HC2, weights": (15, 5, 10, 4),
    "HC3": (12, 4, 10, 4),
    "clusters": (20, 8, 14, 8),
    "clusters far apart": (40, 14, 15, 8),
    "clusters on the host": (12, 4, 14, 12),
    "diagnostics": (25, 5, 11, 8),
    "shuffled folds": (18, 7, 21, 3),
    "contiguous folds": (20, 7, 21, 3),
    "folds by label": (26, 10, 21, 9),
    "predict": (1, 0, 0, 1),
    "predict 20 targets": (3, 0, 0, 20),
    "intervals": (11, 0, 0, 8),
    "robust intervals": (21, 2, 1, 8),
    "descent, no batches": (18, 11, 12, 1),
    "descent": (25 + 4 * BATCHES, 18, 14, 2),
}


@functools.cache
def data_of(cupy, n):
    return Data(cupy, n, 16)


@pytest.fixture(scope="module", autouse=True)
def _forget_the_data():
    yield
    data_of.cache_clear()


@pytest.mark.parametrize("name", CALLS)
def test_calls(cupy, emulated, monkeypatch, room, name):
    from lsq_scale._backends.cuda import memory

    # With pieces of a few dozen rows, any work that is still cut into those would be far over budget.
    backend = backend_of(cupy.empty(0))
    monkeypatch.setattr(backend, "tile_values", 256)
    monkeypatch.setattr(backend, "piece_values", 512)
    monkeypatch.setattr("lsq_scale._backends.cupy.MAX_BATCHES", BATCHES)
    *budget, spans = BUDGETS[name]

    def spent(n):
        data = data_of(cupy, n)
        meter = emulated.device_memory
        before = meter.peak = meter.used
        with counting() as counts:
            result = CALLS[name](data)
        held = meter.peak - before - getattr(result, "nbytes", 0)
        return np.array([counts.launches, counts.synchronisations, counts.downloaded / 1000]), held, counts

    short, _, counts = spent(8_192)
    assert (short <= budget).all(), counts
    room(1, memory.SHARE)
    short = spent(8_192)[0]
    long, held, counts = spent(24_576)
    assert (long <= spans * np.array(budget)).all(), counts
    assert (long <= 1.1 * short).all(), counts  # spans are whole multiples of 32 rows
    assert held < 0.15 * data_of(cupy, 24_576).X.nbytes


def test_labels_cross_the_bus_as_codes_or_not_at_all(cupy):
    data = data_of(cupy, 8_192)
    with counting() as on_card:
        CALLS["clusters"](data)
    with counting() as on_host:
        lsq.ols(data.X, data.y, cluster=np.array([f"firm {label}" for label in data.host_labels]))
    assert on_host.uploaded - on_card.uploaded == 2 * 4 * 8_192  # in each of two passes
    assert on_card.uploaded < 1_000
    assert on_card.downloaded < 8_000 + CLUSTERS * (8 * 17 + 4)


def test_a_wide_block_takes_a_few_launches_for_each_band(cupy, monkeypatch):
    p = row_plans.COLUMNS + 1
    X, y = on_card(cupy, 12, p)
    monkeypatch.setattr(backend_of(X), "piece_values", 512)
    with counting() as counts:
        backend_of(X).residual_sums(Block(X, y[:, None]), np.zeros(p + 1), np.ones((1 + p, 1)))
    assert counts.kernels == ["residuals", "residuals", "cupy.iadd", *["residual_products", "add_parts"] * 2]


def test_spans(cupy, emulated, monkeypatch):
    from lsq_scale._backends.cuda.memory import rows_at_once

    def spans(n, row_bytes):
        return -(-n // rows_at_once(n, 8, n * row_bytes))

    assert [spans(n, 32) for n in (1, 3 * 10**6, 3 * 10**6 + 1, 10**8, 10**9)] == [1, 1, 2, 16, 16]
    assert spans(2**32, 1_000) == 3  # row numbers have 32 bits
    monkeypatch.setattr(emulated.device_memory, "limit", emulated.device_memory.used + 10**9)
    assert spans(10**9, 32) == 128


def test_wide_gram(cupy, monkeypatch):
    m = 302
    monkeypatch.setattr(gram_plans, "_WIDE_VALUES", 4 * m * (256 + m))
    X, y = on_card(cupy, 5_000, m - 2)
    with counting() as counts:
        backend_of(X).gram(Block(X, y[:, None]), np.zeros(m - 1))
    # Five tiles of three strips
    tile = ["design", *["cublas.dgemmStridedBatched"] * 3]
    assert counts.kernels == ["cupy.zeros", *tile * 5, "add_runs"]
    assert counts.synchronisations == 1
    assert counts.downloaded == 4 * m * (m + 1)


def add_to_a_row(a):
    a[0] += 1


# Each operation on a 4 × 6 matrix of float64: its launches, synchronisations, bytes down and bytes up.
OPERATIONS = {
    "views": (lambda xp, a: xp.broadcast_to(a.T[1:, None].squeeze()[0], (2, 4)), (0, 0, 0, 0)),
    "reshape in place": (lambda xp, a: xp.ascontiguousarray(xp.asarray(a.reshape(-1))), (0, 0, 0, 0)),
    "reshape by copy": (lambda xp, a: a.T.reshape(-1), (1, 0, 0, 0)),
    "empty": (lambda xp, a: (xp.empty(5), a[:0] + 1, a[:0].get(), len(a)), (0, 0, 0, 0)),
    "zeros": (lambda xp, a: xp.zeros(5), (1, 0, 0, 0)),
    "arithmetic": (lambda xp, a: np.sqrt(2 * a + a).astype("f4"), (4, 0, 0, 0)),
    "in place": (lambda xp, a: (add_to_a_row(a), xp.add(a, 1, out=a)), (2, 0, 0, 0)),
    "assignment": (lambda xp, a: operator.setitem(a, 0, a[1]), (1, 0, 0, 0)),
    "concatenate": (lambda xp, a: xp.concatenate([a, a, a]), (3, 0, 0, 0)),
    "product": (lambda xp, a: a.T @ a, (1, 0, 0, 0)),
    "strided product": (lambda xp, a: a.T @ a[:, ::2], (2, 0, 0, 0)),
    "get": (lambda xp, a: a.get(), (0, 1, 192, 0)),
    "strided get": (lambda xp, a: a[:, 0].get(), (1, 1, 32, 0)),
    "scalars": (lambda xp, a: (float(a[0, 0]), int(a.sum()), bool(a.any()), a[0, 0].item()), (2, 4, 25, 0)),
    "nonzero": (lambda xp, a: xp.nonzero(a), (3, 1, 4, 0)),
    "mask": (lambda xp, a: a[a > 3], (3, 1, 4, 0)),
    "masked assignment": (lambda xp, a: operator.setitem(a, a > 3, 0), (3, 1, 4, 0)),
    "index from the host": (lambda xp, a: a[np.array([2, 0])], (1, 0, 0, 16)),
    "upload": (lambda xp, a: (xp.asarray(np.ones(3)), a.set(np.ones((4, 6)))), (0, 0, 0, 216)),
    "stream": (lambda xp, a: xp.cuda.get_current_stream().synchronize(), (0, 1, 0, 0)),
    "event": (lambda xp, a: xp.cuda.Event().synchronize(), (0, 1, 0, 0)),
    "device": (lambda xp, a: a.device.synchronize(), (0, 1, 0, 0)),
}


@pytest.mark.parametrize(("operation", "wanted"), OPERATIONS.values(), ids=OPERATIONS)
def test_the_counters(cupy, operation, wanted):
    a = cupy.asarray(np.arange(24.0).reshape(4, 6))
    with counting() as counts:
        operation(cupy, a)
    (a + 1).get()  # too late to count
    assert (counts.launches, counts.synchronisations, counts.downloaded, counts.uploaded) == wanted
