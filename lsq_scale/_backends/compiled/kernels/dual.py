"""Conjugate gradients on the rows' side. The notation is that of `_methods/iterative/dual.py`.

Each array over the rows is padded with zeros to whole vectors.
"""

from typing import NamedTuple

from .conjugate import Search, sweep
from .pointers import Doubles, compiled, inlined
from .sparse import Rows
from .vectors import LANES, broadcast, fma, load, store, total


class System(NamedTuple):
    """M is F·(S·K·S + diag(penalty))·F + Q·diag(kept)·Qᵀ, with S = diag(scale) and F = I - Q·diag(cut)·Qᵀ."""

    n: int
    scale: Doubles
    penalty: Doubles
    rank: int
    Q: Doubles
    """Its columns, one after another."""
    cut: Doubles
    kept: Doubles


@inlined
def _dot(n: int, u: Doubles, v: Doubles) -> float:
    sums = broadcast(0.0)
    for i in range(0, n, LANES):
        sums = fma(load(u, i), load(v, i), sums)
    summed: float = total(sums)
    return summed


@inlined
def _add(n: int, factor: float, u: Doubles, v: Doubles) -> None:
    for i in range(0, n, LANES):
        store(v, i, fma(broadcast(factor), load(u, i), load(v, i)))


@compiled
def steps(
    columns: Rows, factors: Doubles, system: System, search: Search, work: Doubles, goal: float, most: int
) -> None:
    """Do as `conjugate.steps` does, for K = Σ factor·xxᵀ over the columns. ``work`` has 3n + rank places."""
    n = system.n
    shrunk = work
    a = work + n
    image = work + 2 * n
    along = work + 3 * n
    numbers = search.numbers
    for _ in range(most):
        square = _dot(n, search.gradient, search.gradient)
        if not square > goal:
            return
        kept = broadcast(square / numbers[0])
        numbers[0] = square
        for i in range(0, n, LANES):
            d = fma(kept, load(search.direction, i), load(search.gradient, i))
            store(search.direction, i, d)
            store(shrunk, i, d)
        for k in range(system.rank):
            along[k] = _dot(n, system.Q + k * n, shrunk)
            _add(n, -system.cut[k] * along[k], system.Q + k * n, shrunk)
        for i in range(0, n, LANES):
            store(a, i, load(system.scale, i) * load(shrunk, i))
            store(image, i, broadcast(0.0))
        sweep(columns, factors, 1, 0.0, a, image)
        for i in range(0, n, LANES):
            penalised = load(system.penalty, i) * load(shrunk, i)
            store(image, i, fma(load(system.scale, i), load(image, i), penalised))
        for k in range(system.rank):
            cut = system.cut[k] * _dot(n, system.Q + k * n, image)
            _add(n, system.kept[k] * along[k] - cut, system.Q + k * n, image)

        curvature = _dot(n, search.direction, image)
        numbers[2] += _dot(n, search.direction, search.direction) / abs(curvature)
        numbers[3] += 1.0
        _add(n, square / curvature, search.direction, search.step)
        _add(n, -square / curvature, image, search.gradient)
