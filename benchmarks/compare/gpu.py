"""The races on a GPU, each with its targets. The data is on the card, and is 4 GB or more."""

from typing import Any

import numpy as np

import lsq_scale as lsq

from ..suite import exact
from ..suite.devices import cupy, extra_memory
from ..suite.problems import Problem, is_small
from . import floors, peers
from .peers import ours
from .race import Entry, Findings, Race, Verdict, faster, no_slower, race


def _problem(columns: int, dtype: str = "float64", kappa: float = 1.0, size: float = 5.12e9) -> Problem:
    rows = max(2000, 4 * columns) if is_small() else int(size / columns / np.dtype(dtype).itemsize)
    return Problem(rows, columns, dtype, kappa, distinct=32_749)


def _widths(*columns: int) -> tuple[int, ...]:
    return columns[:1] if is_small() else columns


def _on_card(problem: Problem) -> tuple[Any, Any, Any]:
    cupy.get_default_memory_pool().free_all_blocks()
    return *problem.arrays(cupy), exact.ridge(problem.gram())


def _tall(problem: Problem) -> Findings:
    X, y, answer = _on_card(problem)
    design = peers.with_ones(X, cupy)
    entries = [
        floor := floors.floor(X, y, cupy),
        ols := ours("lsq.ols on CuPy", lsq.ols, X, y, answer),
        normal := peers.normal_equations(X, y, answer, cupy),
        peers.cuml_ols(X, y, answer),
        cupy_lstsq := peers.cupy_lstsq(design, y, answer),
        torch_lstsq := peers.torch_lstsq(design, y, answer),
    ]
    yield race(f"{problem}, on the card", entries)
    yield no_slower(problem, ols, floor, 1.5 if problem.columns <= 64 else 2)
    yield faster(problem, ols, normal, 2)
    yield faster(problem, ols, cupy_lstsq, 20)
    yield faster(problem, ols, torch_lstsq, 20)


def tall() -> Findings:
    """ols up to 128 columns, against the card's measured floor and every peer."""
    yield floors.ceilings(cupy).measurement
    for dtype in ("float64", "float32"):
        for columns in _widths(16, 64, 128):
            yield from _tall(_problem(columns, dtype))


def wide() -> Findings:
    """ols on 256 and 1,024 columns, against cuBLAS."""
    for problem in map(_problem, _widths(256, 1024)):
        X, y, answer = _on_card(problem)
        ols, bare = ours("lsq.ols on CuPy", lsq.ols, X, y, answer), peers.cublas_gram(X)
        yield race(f"{problem}, on the card", [bare, ols])
        yield no_slower(problem, ols, bare, 1.3)


def qr() -> Findings:
    """TSQR, and the default at κ = 1e8, against CuPy's QR."""
    for problem in map(_problem, _widths(16, 64, 128)):
        X, y, answer = _on_card(problem)
        entries = [
            ours('lsq.ols(method="tsqr") on CuPy', lsq.ols, X, y, answer, method="tsqr"),
            ours("lsq.ols on CuPy at κ = 1e8", lsq.ols, *_on_card(_problem(problem.columns, kappa=1e8))),
        ]
        peer = peers.cupy_qr(X)
        yield race(f"{problem}, QR on the card", [*entries, peer])
        yield from (faster(problem, entry, peer, 3) for entry in entries)


def billion() -> Findings:
    """A billion rows of float32. It takes 36 GB of the card, and its time target is for an H100."""
    problem = _problem(8, "float32", size=32e9)
    title, name = f"{problem}, on the card", "lsq.ols on CuPy"
    try:
        X, y, answer = _on_card(problem)
    except cupy.cuda.memory.OutOfMemoryError:
        ols, memory = Entry(name), np.nan
        yield Race(f"{title}, which is too small for it", [ols])
    else:
        ols = ours(name, lsq.ols, X, y, answer)
        memory = ols.memory = extra_memory(ols.call, gpu=True)
        yield race(title, [floors.floor(X, y, cupy), ols])
    yield Verdict(f"{name}: time", str(problem), 1e3 * ols.seconds, "<", 30, " ms")
    yield Verdict(f"{name}: extra memory", str(problem), memory / 1e6, "<", 256, " MB")


def host() -> Findings:
    """Host data with device="cuda", against a copy of the same bytes from pinned memory."""
    problem = _problem(64)
    X, y = problem.arrays()
    size, answer = X.size + y.size, exact.ridge(problem.gram())
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * size), np.float64, size)
    copy = peers.pinned_copy(pinned, cupy.empty(size))
    sent, kept = (ours(f'lsq.ols(device="{on}")', lsq.ols, X, y, answer, device=on) for on in ("cuda", "cpu"))
    yield race(f"{problem}, on the host", [copy, sent, kept])
    share = 100 * copy.seconds / sent.seconds
    yield Verdict(f"{sent.name}: share of the pinned copy rate", str(problem), share, "≥", 70, "%")
