"""Points in the plane, counted on a grid that needs no range beforehand.

A cell's width is a power of two, and its edges are multiples of that. So two grids always nest, a merge is
exact, and the result does not depend on how the rows were cut. No point is lost: one that is alone in its
cell keeps its exact place.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.double import exponent_of
from .._types import EPS, Floats, Ints

MAX_POINTS = 3_000
"""So many points are kept as they are."""


@dataclass(frozen=True, kw_only=True)
class Cloud:
    grid: tuple[int, int]
    """The most cells along each axis. The points span at least half as many."""
    lower: Floats
    upper: Floats
    """The corners of the box around the points."""
    cells: Ints
    """Shape (2, m): the lower corner of each cell that holds a point, in cell widths. Sorted by x, then y."""
    counts: Floats
    sums: Floats
    """Shape (2, m): the sum of each cell's points."""
    points: Floats | None
    """Shape (2, n), while they are few."""

    @staticmethod
    def of(points: Floats, grid: tuple[int, int]) -> Cloud:
        lower = points.min(axis=1)
        upper = points.max(axis=1)
        if not np.isfinite(upper - lower).all():
            raise ValueError("The values to plot exceed 1e308. Use a larger unit.")
        exponent = _exponent(lower, upper, grid)
        point_cells = np.floor(np.ldexp(points, -exponent[:, None])).astype(np.int64)
        cells, counts, sums = _totals(point_cells, None, points)
        few = points if points.shape[1] <= MAX_POINTS else None
        return Cloud(grid=grid, lower=lower, upper=upper, cells=cells, counts=counts, sums=sums, points=few)

    def __add__(self, other: Cloud) -> Cloud:
        lower = np.minimum(self.lower, other.lower)
        upper = np.maximum(self.upper, other.upper)
        exponent = _exponent(lower, upper, self.grid)
        coarser = [part.cells >> (exponent - part.exponent)[:, None] for part in (self, other)]
        cells, counts, sums = _totals(
            np.hstack(coarser), np.r_[self.counts, other.counts], np.hstack([self.sums, other.sums])
        )
        few = None
        if self.points is not None and other.points is not None and counts.sum() <= MAX_POINTS:
            few = np.hstack([self.points, other.points])
        return replace(self, lower=lower, upper=upper, cells=cells, counts=counts, sums=sums, points=few)

    @property
    def exponent(self) -> Ints:
        """The base-2 logarithms of the cells' width and height."""
        return _exponent(self.lower, self.upper, self.grid)

    @property
    def centres(self) -> Floats:
        """The mean of each cell's points."""
        return self.sums / self.counts


def _exponent(lower: Floats, upper: Floats, grid: tuple[int, int]) -> Ints:
    # A cell is no narrower than the spacing of the floats, so that its number fits an integer.
    finest = np.maximum(2 * EPS * np.maximum(upper, -lower), np.finfo(float).tiny)
    return exponent_of(np.maximum(upper / grid - lower / grid, finest))


def _totals(cells: Ints, counts: Floats | None, sums: Floats) -> tuple[Ints, Floats, Floats]:
    """Add up the counts and the sums of the entries that share a cell."""
    corner = cells.min(axis=1, keepdims=True)
    column, row = cells - corner
    height = row.max() + 1
    flat = column * height + row
    totals = np.bincount(flat, counts).astype(np.float64)
    used = np.flatnonzero(totals)
    sums = np.stack([np.bincount(flat, axis)[used] for axis in sums])
    return corner + np.stack(np.divmod(used, height)), totals[used], sums
