"""Leja points of one column: each is the value whose product of distances from those before it is greatest.

They are the pivots of Gaussian elimination on the rows √w·[1, x, x², …]. Each block picks its own, and a
merge picks again among the winners, so one read finds them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._backends import Block, backend_of
from ..._numerics.double import Double, two_sum
from ..._sources.dataset import Dataset
from ..._types import Array, Floats, Ints
from ..cross_validation.folds import Plan, reduce_by_fold, training_sets


@dataclass(frozen=True)
class Points:
    x: Double
    """A sum of two floats, since one cannot lie among 64-bit integers that are close together."""
    root: Floats
    """√w."""
    whole: bool
    """Whether x is of an integer type, and so was never rounded."""


def leja_points(data: Dataset, count: int) -> Points:
    """Read the data once for so many distinct values, or all if it has fewer.

    Without an intercept, 0 stands before them and is not among them.
    """
    picker = _Picker(count, data.intercept)
    return data.reduce(picker, picker.merge, "Choosing the basis")


def training_points(data: Dataset, plan: Plan, count: int) -> list[Points]:
    """Read the data once for the `leja_points` of each training set."""
    picker = _Picker(count, data.intercept)
    parts = reduce_by_fold(data, plan, picker, picker.merge, "Choosing the bases")
    return list(training_sets(parts, plan, picker.merge)[0])


@dataclass(frozen=True)
class _Picker:
    count: int
    intercept: bool

    def __call__(self, block: Block) -> Points:
        backend = backend_of(block)
        resolution = backend.resolution(block.X) if block.resolution is None else block.resolution[0]
        return reduce(self.merge, map(partial(self._of_tile, not resolution), backend.tiles(block)))

    def _of_tile(self, whole: bool, tile: Block) -> Points:
        backend, origin = backend_of(tile), 0.0 if tile.origin is None else float(tile.origin[0])
        xp, x = backend.xp, backend.as_float64(tile.X)[:, 0]
        root = xp.ones_like(x) if tile.w is None else xp.sqrt(backend.as_float64(tile.w))
        rows = self._pivots(xp, x, root, origin)
        x, root = (
            np.asarray(backend.to_host(backend.take(values, backend.from_host(rows, x))))
            for values in (x, root)
        )
        return Points(two_sum(x, origin), root, whole)

    def merge(self, a: Points, b: Points) -> Points:
        x, root = Double(np.r_[a.x.hi, b.x.hi], np.r_[a.x.lo, b.x.lo]), np.r_[a.root, b.root]
        if not len(root):
            return a
        origin = float(x.hi[np.abs(x.hi).argmin()])
        with np.errstate(all="ignore"):  # an x that is out of range is picked, and refused later
            rows = self._pivots(np, (x.hi - origin) + x.lo, root, origin)
        return Points(x[rows], root[rows], a.whole and b.whole)

    def _pivots(self, xp: Any, x: Array, root: Array, origin: float) -> Ints:
        """Return the rows to keep, where the true values are origin + x."""
        size, rows = root / xp.max(root), []
        if not self.intercept:
            size *= xp.abs(x + origin)
        while (most := float(size[(row := int(xp.argmax(size)))])) > 0:
            rows.append(row)
            if len(rows) == self.count:
                break
            size /= most
            size *= xp.abs(x - x[row])
        return np.array(rows, dtype=np.int64)
