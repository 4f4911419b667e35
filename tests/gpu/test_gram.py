"""ZᵀZ against exact arithmetic, on a GPU or under the emulation."""

from fractions import Fraction

import numpy as np
import pytest

from lsq_scale._backends import Block, backend_of
from lsq_scale._backends.cuda import gram_plans, plans
from lsq_scale._numerics.blas_threads import serial_blas
from lsq_scale._types import EPS

from .problems import design, error_in_eps, problem, upload

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with serial_blas():
        yield


@pytest.fixture
def plan_for(cupy, monkeypatch):
    """Return a function that makes the backend plan for a lesser card than the one at hand."""
    from lsq_scale._backends.cuda import device

    real = device._card(cupy.cuda.Device().id)

    def plan_for(capability=real.capability, multiprocessors=real.multiprocessors):
        card = real._replace(capability=min(capability, real.capability), multiprocessors=multiprocessors)
        if capability == 75:
            card = card._replace(shared_per_block=2**16, shared_per_multiprocessor=2**16)
        monkeypatch.setattr(device, "_card", lambda number: card)
        return card

    return plan_for


def assert_accurate(cupy, n, p, k, layout, types, allowed):
    host, shift = problem(n, p, k, types)
    backend, block = upload(cupy, host, layout)
    G = backend.gram(block, shift)
    assert np.array_equal(G, G.T)
    assert error_in_eps(G, design(host, shift)) < allowed
    return lambda: np.array_equal(G, backend.gram(block, shift))


def rows_for_three_turns(cupy, card, p, k, layout, types):
    """Return a length at which every block takes three steps or more, and the last step is not whole."""
    from lsq_scale._backends.cuda.device import layout_of

    _, block = upload(cupy, problem(37, p, k, types)[0], layout)
    launch = gram_plans.fused(card, layout_of(block), 10**9)
    macros = dict(launch.kernel.macros)
    rows = macros.get("ROWS") or macros["THREADS"] * macros["DEPTH"]
    neighbours = plans.ceil(macros.get("GROUPS", 1), launch.threads // 32)
    return (3 * launch.grid[0] // neighbours + 1) * rows - 3


# A case for a newer card than the one at hand runs with the plan for that one.
@pytest.mark.parametrize(
    ("capability", "p", "k", "layout", "types"),
    [
        # In registers
        (90, 0, 1, "C", ("f8", "f8", None)),
        (90, 1, 0, "C", ("i1", "f8", "?")),
        (90, 8, 1, "C", ("f4", "f4", None)),
        (90, 8, 1, "C offset", ("f4", "f4", None)),
        (90, 3, 2, "F", ("f2", "u2", "f4")),
        (90, 10, 1, "strided", ("f8", "i8", "f8")),
        (90, 1, 1, "C selected", ("f8", "f8", None)),
        (90, 6, 1, "C selected", ("f8", "f8", "f8")),
        # In tiles, with no edge
        (90, 11, 1, "C", ("f8", "f8", None)),
        (90, 15, 0, "F", ("?", "f8", "u1")),
        (90, 0, 20, "C", ("f8", "f4", None)),
        (90, 35, 9, "strided", ("i4", "f8", "f2")),
        (90, 100, 3, "F padded", ("f8", "f8", None)),
        (90, gram_plans.FUSED - 2, 1, "C padded", ("f4", "f4", "f8")),
        # With an edge: the ones alone, or with the last column of y or of X
        (90, 23, 1, "C padded", ("f8", "f8", None)),
        (90, 16, 1, "C", ("f4", "f4", None)),
        (90, 17, 0, "F offset", ("f8", "f8", "f4")),
        (90, 32, 1, "C offset", ("f8", "f8", None)),
        (90, 64, 1, "C", ("f4", "f8", "f8")),
        (90, 64, 1, "F padded", ("f4", "f4", None)),
        (90, 128, 1, "C", ("f8", "f8", None)),
        (90, 24, 1, "C selected", ("f4", "f8", "f8")),
        (90, 46, 2, "F selected", ("f8", "f8", None)),
        # Other tensor cores, and none
        (80, 22, 1, "C", ("f8", "f8", "f8")),
        (80, 64, 1, "F", ("f8", "f8", None)),
        (75, 16, 1, "F padded", ("f4", "f8", "f8")),
        (75, 100, 1, "C", ("f8", "f8", None)),
        (75, 208, 1, "F", ("f8", "f8", None)),  # room for one tile only
    ],
    ids=str,
)
def test_gram(cupy, plan_for, capability, p, k, layout, types):
    case = p, k, layout, types
    # On a large card a block would take one tile of so few rows, and never fill its second buffer.
    few = plan_for(capability, multiprocessors=3)
    repeats = assert_accurate(cupy, rows_for_three_turns(cupy, few, *case), *case, allowed=8)
    assert repeats()
    whole = plan_for(capability)
    for n in (1, 37):
        assert_accurate(cupy, n, *case, allowed=8)
    if whole != few:
        repeats = assert_accurate(cupy, rows_for_three_turns(cupy, whole, *case), *case, allowed=8)
        assert repeats()


@pytest.mark.parametrize(
    ("p", "k", "layout", "types"),
    [
        (gram_plans.FUSED - 1, 1, "C", ("f8", "f8", None)),
        (300, 40, "F", ("f4", "f8", "f4")),
        (520, 1, "C selected", ("f8", "f8", "f8")),
    ],
    ids=str,
)
def test_wide_gram(cupy, p, k, layout, types):
    for n in (1, 37, 301, 2_003):
        repeats = assert_accurate(cupy, n, p, k, layout, types, allowed=6)
    assert repeats()


def test_wide_gram_in_several_spans_and_tiles(cupy, monkeypatch):
    # Runs of 160 rows, three to a tile, and two tiles to a span. The last span has two runs.
    monkeypatch.setattr(gram_plans, "_WIDE_VALUES", 3 * 302 * (160 + 302))
    monkeypatch.setattr(plans, "rows_at_once", lambda card, operations: 1_000)
    assert gram_plans.wide(302, 2_100)[:2] == (160, 3)
    assert_accurate(cupy, 2_100, 300, 1, "C", ("f8", "f8", None), allowed=6)


@pytest.mark.parametrize(("p", "n"), [(0, 2_000_000), (11, 120_000), (16, 120_000)])
def test_gram_does_not_drift_on_equal_terms(cupy, plan_for, p, n):
    # A plain running sum of one value rounds the same way each time: here by hundreds of eps.
    plan_for(multiprocessors=3)
    X, y = (cupy.broadcast_to(cupy.asarray(np.full(width, 0.1)), (n, width)) for width in (p, 1))
    G = backend_of(X).gram(Block(X, y), np.zeros(p + 1))
    assert G[0, 0] == n
    assert np.abs(G[1:, 1:] / float(Fraction(0.1) ** 2 * n) - 1).max() < 16 * EPS
