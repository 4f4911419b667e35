"""Points in the plane, counted on a grid that needs no range beforehand.

A cell's width is a power of two, and its edges are multiples of that. So two grids always nest, a merge is
exact, and the result does not depend on how the rows were cut. No point is lost: one that is alone in its
cell keeps its exact place.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.double import exponent_of
from .._types import EPS, Floats, Ints

FEW = 3_000
"""So many points are kept as they are."""


@dataclass(frozen=True)
class Cloud:
    size: tuple[int, int]
    """The most cells along each axis. The points span at least half as many."""
    least: Floats
    most: Floats
    cells: Ints
    """Shape (2, m): the lower corner of each cell that holds a point, in cell widths. Sorted by x, then y."""
    counts: Floats
    sums: Floats
    """Shape (2, m)."""
    points: Floats | None
    """Shape (2, n), while they are few."""

    @staticmethod
    def of(points: Floats, size: tuple[int, int]) -> Cloud:
        least, most = points.min(axis=1), points.max(axis=1)
        if not np.isfinite(most - least).all():
            raise ValueError("The values to plot exceed 1e308. Use a larger unit.")
        cells = np.floor(np.ldexp(points, -_exponent(least, most, size)[:, None])).astype(np.int64)
        return Cloud(size, least, most, *_totals(cells, None, points), _if_few(points))

    def __add__(self, other: Cloud) -> Cloud:
        least, most = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        exponent = _exponent(least, most, self.size)
        cells = np.hstack([part.cells >> (exponent - part.exponent)[:, None] for part in (self, other)])
        totals = _totals(cells, np.r_[self.counts, other.counts], np.hstack([self.sums, other.sums]))
        if self.points is None or other.points is None:
            return Cloud(self.size, least, most, *totals, None)
        return Cloud(self.size, least, most, *totals, _if_few(np.hstack([self.points, other.points])))

    @property
    def exponent(self) -> Ints:
        """That of the cells' width and height."""
        return _exponent(self.least, self.most, self.size)

    @property
    def centres(self) -> Floats:
        """The mean of each cell's points."""
        return self.sums / self.counts


def _exponent(least: Floats, most: Floats, size: tuple[int, int]) -> Ints:
    finest = np.maximum(2 * EPS * np.maximum(most, -least), np.finfo(float).tiny)
    return exponent_of(np.maximum(most / size - least / size, finest))


def _if_few(points: Floats) -> Floats | None:
    return points if points.shape[1] <= FEW else None


def _totals(cells: Ints, counts: Floats | None, sums: Floats) -> tuple[Ints, Floats, Floats]:
    """Add up the entries that share a cell."""
    corner = cells.min(axis=1, keepdims=True)
    column, row = cells - corner
    height = row.max() + 1
    flat = column * height + row
    totals = np.bincount(flat, counts).astype(np.float64)
    used = np.flatnonzero(totals)
    sums = np.stack([np.bincount(flat, axis)[used] for axis in sums])
    return corner + np.stack(np.divmod(used, height)), totals[used], sums
