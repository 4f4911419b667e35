"""The mini-batch steps of one epoch. `_backends.descent` has the algebra."""

from typing import NamedTuple

from .pointers import Codes, Doubles, Integers, compiled
from .products import add_projections, combine
from .tiles import Tiles, read_tile
from .vectors import LANES, STEP, broadcast, fma, load, store, total


class Epoch(NamedTuple):
    """Vectors are padded with zeros to ``length`` entries. Matrices have such a row for each target."""

    p: int
    k: int
    length: int
    inverse: Doubles
    keep: Doubles
    push: Doubles
    share: float
    """The batches over the total weight."""
    rate: float
    guarded: bool
    tiny: float
    d: Doubles
    slopes: Doubles
    """d·inverse."""
    v: Doubles
    sum_of_d: Doubles


@compiled
def batch_rows(order: Integers, batches: int, n: int, rows: Codes, ends: Integers) -> None:
    """List the rows of the batches in the given order, and where each ends."""
    place = 0
    for turn in range(batches):
        row = order[turn]
        while row < n:
            rows[place] = row
            place += 1
            row += batches
        ends[turn] = place


@compiled
def _step(epoch: Epoch, t: int, counted: bool) -> None:
    """Move d for one target, from v = (X - centre)ᵀ·u over a batch, which is left as zeros."""
    start = t * epoch.length
    along = square = broadcast(0.0)
    for j in range(0, epoch.length, LANES):
        v = load(epoch.v, start + j) * load(epoch.inverse, j)
        store(epoch.v, start + j, v)
        along = fma(load(epoch.d, start + j), v, along)
        square = fma(v, v, square)
    rate = epoch.rate
    if epoch.guarded:
        rate = total(along) / (max(total(square), abs(total(along)) / rate) + epoch.tiny)
    for j in range(0, epoch.length, LANES):
        at = start + j
        d = fma(load(epoch.keep, j), load(epoch.d, at), load(epoch.push, at))
        d = fma(broadcast(-rate), load(epoch.v, at), d)
        store(epoch.d, at, d)
        store(epoch.slopes, at, d * load(epoch.inverse, j))
        store(epoch.v, at, broadcast(0.0))
        if counted:
            store(epoch.sum_of_d, at, load(epoch.sum_of_d, at) + d)


@compiled
def svrg_epoch(tiles: Tiles, epoch: Epoch, ends: Integers, batches: int, u: Doubles) -> None:
    """Take a step for each batch. A tile holds [1, X - centre] and then the weights, batch after batch."""
    stride = tiles.stride
    X = tiles.tile + stride
    w = X + epoch.p * stride if tiles.width > 1 + epoch.p else tiles.tile
    batch = 0
    for first in range(0, tiles.n, tiles.height):
        count = read_tile(tiles, first)
        start = 0
        while start < count:
            stop = min(ends[batch] - first, count)
            # The vectors that hold the batch's rows. Their other rows get u = 0.
            top = start & -LANES
            bottom = (stop + LANES - 1) & -LANES
            for t in range(epoch.k):
                base = start & -STEP
                combine(X + base, epoch.p, stride, stop - base, epoch.slopes + t * epoch.length, u + base)
                for i in range(top, bottom, LANES):
                    store(u, i, load(u, i) * (load(w, i) * broadcast(epoch.share)))
                for i in range(top, start):
                    u[i] = 0.0
                for i in range(stop, bottom):
                    u[i] = 0.0
                add_projections(X + top, epoch.p, stride, bottom - top, u + top, epoch.v + t * epoch.length)
            if first + stop == ends[batch]:
                for t in range(epoch.k):
                    _step(epoch, t, batch >= batches // 2)
                batch += 1
            start = stop
