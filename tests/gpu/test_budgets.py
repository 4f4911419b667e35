"""What each call asks of the card: launches, synchronisations and bytes, which must not grow with the rows.

The stand-in for CuPy does the counting, so these tests run under the emulation only.
"""

import operator

import numpy as np
import pytest

import lsq_scale as lsq
from lsq_scale._backends import Block, backend_of
from lsq_scale._backends.cuda import gram_plans
from lsq_scale._methods.direct import SMALL

from .fake_cupy.counters import counting

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("emulated")]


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
    assert long.launches <= 4, long.kernels
    assert long.synchronisations <= 2
    assert long.downloaded <= 8 * (31 * m + m * (m + 1))  # the sampled rows, and a triangle as hi and lo
    assert long.uploaded <= 8 * (31 + m)  # which rows to sample, and the shift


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
