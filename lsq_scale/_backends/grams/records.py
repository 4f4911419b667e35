"""Rows, their Gram matrices, and what elimination makes of those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ..._numerics.expansion import Expansion
from ..._types import EPS, Array, Bools, Floats, Ints

PADDING = 8
"""Each field of a record is a multiple of this long, and so of every processor's vectors."""

TILE = 64
"""The rows of a group that a kernel may sum at once, in two floats."""

MIN_PIVOT = 1e-250
"""A smaller pivot has lost its low parts to underflow."""

_ELIMINATION = 16  # the roundings of elimination, counted as so many further rows


@dataclass(frozen=True)
class Rows:
    """Rows of z = [1, x, y] in float64, on one device."""

    values: Array
    low: Array | None
    """What the exact columns lost in rounding: the true rows are ``values + low``."""
    w: Array
    """Zero for a row that is no observation. Its values may then be anything."""

    @property
    def n(self) -> int:
        return int(self.values.shape[0])

    @property
    def m(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, index: slice | Ints | Bools) -> Rows:
        """Select some rows on the host."""
        low = None if self.low is None else self.low[index]
        return Rows(values=self.values[index], low=low, w=self.w[index])

    def taken(self, index: Ints) -> Rows:
        """Copy some rows on the host, column by column, as they are stored."""
        low = None if self.low is None else self.low.T.take(index, axis=1).T
        return Rows(values=self.values.T.take(index, axis=1).T, low=low, w=self.w.take(index))

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        low = None
        if any(part.low is not None for part in parts):
            low = np.concatenate([np.zeros_like(one.values) if one.low is None else one.low for one in parts])
        values = np.concatenate([part.values for part in parts])
        return Rows(values=values, low=low, w=np.concatenate([part.w for part in parts]))

    def exactly(self) -> Expansion:
        return Expansion.of(self.values) if self.low is None else Expansion.of(self.values, self.low)

    def scaled(self, exponent: Ints) -> Rows:
        """Divide host rows by powers of two. That for the constant, which stays 1, applies to √w."""
        if not exponent.any():
            return self
        down = -exponent
        down[..., 0] = 0
        low = None if self.low is None else np.ldexp(self.low, down)
        return Rows(values=np.ldexp(self.values, down), low=low, w=np.ldexp(self.w, -2 * exponent[..., 0]))


@dataclass(frozen=True)
class Layout:
    """A record: the count of rows; four fields with a value for each column; and the parts of the sums.

    Band d of a part has the entries (i, i + d mod m). So it is the product of a row with itself turned by d
    places, which takes whole vectors, and half of the bands hold the symmetric matrix.
    """

    m: int
    """The columns, with the constant."""
    parts: int
    """The floats in each sum: 2 or 3. Running sums may have 1, if they have no decay and no `Rows.low`."""
    centred: bool
    """Whether the origin is one of the rows. Otherwise it is zero, as a model without an intercept needs."""

    @property
    def column_step(self) -> int:
        return -(-self.m // PADDING) * PADDING

    @property
    def part_step(self) -> int:
        return (self.m // 2 + 1) * self.column_step

    @property
    def width(self) -> int:
        """With room at the end, so that the fields of every record can start at a cache line."""
        return PADDING + 4 * self.column_step + self.parts * self.part_step

    def roundoff(self, count: Floats) -> Floats:
        """Return the error of sums of so many rows, and of their elimination, beside the columns' norms.

        Rounding errors are taken to have independent signs, but for those within a `TILE`. There equal terms
        pile theirs up, by a calibrated share of the square of their number.
        """
        if self.parts == 1:  # These sums are compensated.
            return np.full(1, EPS * np.sqrt(_ELIMINATION + self.m))
        piled = np.minimum(count, TILE) ** 2 / 32 if self.parts == 2 else 0.0
        return np.asarray(EPS**self.parts * np.sqrt(_ELIMINATION + count + piled**2))

    def field(self, number: int) -> slice:
        start = 1 + number * self.column_step
        return slice(start, start + self.m)

    def part(self, number: int) -> slice:
        start = 1 + 4 * self.column_step + number * self.part_step
        return slice(start, start + self.part_step)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The row and the column of each sum, padding included."""
        band, place = np.divmod(np.arange(self.part_step), self.column_step)
        return place % self.m, (place + band) % self.m

    @property
    def entry(self) -> Ints:
        """The number of the sum at each place in the whole matrix."""
        return _entries(self.m, self.column_step)

    @property
    def triangle(self) -> Ints:
        """The numbers of the sums in the upper triangle, by rows."""
        return np.asarray(self.entry[np.triu_indices(self.m)])

    @cached_property
    def origin_mask(self) -> Floats:
        """1 for the columns that have an origin."""
        mask = np.zeros(self.column_step)
        mask[1 : self.m] = self.centred
        return mask


@lru_cache(8)
def _entries(m: int, column_step: int) -> Ints:
    i, j = np.sort(np.indices((m, m)), axis=0)
    forward = (j - i) * column_step + i
    backward = (m - (j - i)) * column_step + j
    return np.asarray(np.where(j - i <= m // 2, forward, backward))


@dataclass(frozen=True)
class Grams:
    """Matrices Σ w·(z - origin)ᵀ(z - origin), one in each row of a table. That of no rows is zeros."""

    table: Array
    layout: Layout

    @staticmethod
    def empty(count: int, layout: Layout) -> Grams:
        return Grams(np.zeros((count, layout.width)), layout)

    def __len__(self) -> int:
        return int(self.table.shape[0])

    def __getitem__(self, index: slice | Ints | Bools) -> Grams:
        """Select some matrices on the host."""
        return Grams(self.table[index], self.layout)

    @property
    def count(self) -> Array:
        return self.table[:, 0]

    @property
    def origin(self) -> Expansion:
        return Expansion.of(self.table[:, self.layout.field(0)], self.table[:, self.layout.field(1)])

    @property
    def reach(self) -> Array:
        """The farthest that each column has been from an origin. It shows what a square would lose."""
        return self.table[:, self.layout.field(2)]

    @property
    def peak(self) -> Array:
        """The diagonal about earlier origins, where that was larger. Rounding errors scale with it."""
        return self.table[:, self.layout.field(3)]

    @property
    def sums(self) -> Expansion:
        return Expansion(tuple(self.table[:, self.layout.part(i)] for i in range(self.layout.parts)))

    def resized(self, parts: int) -> Grams:
        """Return a host copy with fewer parts, or with further ones of zeros."""
        resized = Grams.empty(len(self), replace(self.layout, parts=parts))
        width = self.layout.part(min(parts, self.layout.parts)).start
        resized.table[:, :width] = self.table[:, :width]
        if parts == 1 < self.layout.parts:  # The errors at the peak were those of two floats.
            resized.peak[:] *= self.layout.roundoff(self.count[:, None]) / EPS
        return resized


@dataclass(frozen=True)
class Earlier:
    """What to add to each of some matrices: its factor times the matrix at its place, unless that is -1."""

    grams: Grams
    places: Ints
    factors: Floats

    def __getitem__(self, index: Ints) -> Earlier:
        return Earlier(grams=self.grams, places=self.places[index], factors=self.factors[index])


@dataclass(frozen=True)
class Pivoting:
    """How to eliminate: the columns in their order, of which the first few are pivots."""

    order: Ints
    pivots: int
    raw_noise: Floats
    """For each column in that order: its rounding error, as a share of its norm as given."""
    size_noise: float
    """The same, as a share of its norm about the mean; or about zero, for a layout that is not centred."""
    kept_parts: int = 0
    """The parts of `Eliminated.matrix` to return."""


@dataclass(frozen=True)
class Eliminated:
    """Gram matrices G after symmetric elimination. The last axis is that of the matrices.

    Column j of the unit upper triangle V takes from column j of z all that the earlier pivots explain. So for
    a target it holds minus the coefficients, and among the pivots G⁻¹ = V·D⁻¹·Vᵀ.
    """

    matrix: Expansion
    """Shape (m + 1, m, ·). Above the diagonal V, in the rows of the pivots. On it D = VᵀGV, and below it L·D
    of G = LDLᵀ, in their columns. The last row is [1, -origin]·V, which gives the intercept."""
    inverse: Floats
    """Shape (m, ·): 1/D for a pivot, and 0 for one that was passed over, as it was not above its floor."""
    floor: Floats
    """Shape (m, ·): the D that the noise of the columns alone would give."""
    variances: Floats
    """The diagonal of G⁻¹ among the pivots, and then the same for the last row."""

    # For each column that is no pivot

    solution: Floats
    """Its column of the matrix: in the pivots' rows, and in the last."""
    remainder: Floats
    """Its D."""
    centred: Floats
    """Its sum of squares about the mean."""
    diagonal: Floats
    """Its entry of G, or the peak of that."""
    load: Floats
    """Σᵢ Vᵢⱼ² times that diagonal of column i."""

    # For each matrix

    count: Floats
    weight: Floats
    amplification: Floats
    """The sum over the pivots of that diagonal times the variance."""
    largest: Floats
    least: Floats
    """Of the columns' sizes that are not zero. A size is the larger of the origin's and the reach."""
    coarseness: Floats
    """The greatest diagonal over the square of its noise, among the pivots of x that have any noise."""
