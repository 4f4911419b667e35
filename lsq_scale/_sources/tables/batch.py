"""What a table yields: consecutive rows as NumPy columns and category codes."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..._backends import Key
from ..._backends.exact_columns import ExactColumn, is_far
from ..._numerics.double import Double
from ..._types import Bools, Floats, Ints
from ..values import extended_values


@dataclass(frozen=True)
class Numbers:
    """The true values are ``origin + array``, so that 64-bit integers and dates keep their last digits."""

    array: Floats
    """It may be a view of the user's data, with any stride: never write to it."""
    origin: float = 0.0
    resolution: float = 0.0
    """The eps of the column's own type, or 0 for integers."""
    exact: ExactColumn | None = None
    """The true values, where the array may have rounded them."""

    @staticmethod
    def extended(given: Double, resolution: float) -> Numbers:
        """Convert numbers in two floats, as `extended_values` does."""
        values = extended_values(given[:, None], resolution)
        return Numbers(
            array=values.array[:, 0],
            origin=0.0 if values.origin is None else float(values.origin[0]),
            resolution=float(values.resolution[0]),
            exact=values.exact.get(0),
        )

    @property
    def true_values(self) -> Floats:
        if self.exact is not None and self.origin:  # The array may have rounded those far from the origin.
            return np.asarray(self.exact.rounded() + 0.0 * self.array)  # Zero times NaN keeps a null.
        return self.array + self.origin if self.origin else self.array

    def recentred(self) -> Numbers:
        """Take the origin from these rows, if it was that of others, such as a sentinel. None may be null."""
        if self.exact is None or not self.array.size or not is_far(self.array.min(), self.array.max()):
            return self
        middle = len(self.array) // 2
        origin = float(self.exact[middle : middle + 1].rounded()[0])
        return replace(self, array=self.exact.less(origin), origin=origin)

    def __getitem__(self, rows: slice | Ints) -> Numbers:
        exact = None if self.exact is None else self.exact[rows]
        return replace(self, array=self.array[rows], exact=exact)


@dataclass(frozen=True)
class Times:
    """Dates in whole ticks since 1970, in which they compare exactly."""

    ticks: Ints
    unit: str
    zone: str | None
    """If there is one, the ticks are those of UTC. Otherwise they are what the clock showed."""


@dataclass(frozen=True)
class Beside:
    """What the user gave as arrays beside a table, with one value for each of its rows."""

    weights: Floats | None = None
    keys: Mapping[str, Key] = field(default_factory=dict)

    def rows(self, start: int, stop: int) -> Beside:
        span = slice(start, stop)
        return Beside(weights=None if self.weights is None else self.weights[span], keys=cut(self.keys, span))


def cut(keys: Mapping[str, Key], span: slice) -> dict[str, Key]:
    return {name: replace(key, codes=key.codes[span]) for name, key in keys.items()}


def _taken(keys: Mapping[str, Key], rows: Ints) -> dict[str, Key]:
    taken = {}
    for name, key in keys.items():
        codes = key.codes.take(rows)
        taken[name] = Key(codes=codes, levels=key.levels, complete=key.complete or bool(codes.min() >= 0))
    return taken


@dataclass(frozen=True)
class Places:
    """Where the rows of a batch come from, for messages."""

    phrases: tuple[str, ...] = ("",)
    """Each is " in 'file'", or nothing."""
    starts: tuple[int, ...] = (0,)
    """The first row of each."""

    @staticmethod
    def of_file(path: str) -> Places:
        return Places(phrases=(f" in {path!r}",))

    def of_row(self, row: int) -> str:
        return self.phrases[bisect_right(self.starts, row) - 1]


@dataclass(frozen=True)
class Batch:
    n: int
    offset: int
    """The position of its first row in the table. Valid once the reader knows its `n_rows`."""
    numbers: Mapping[str, Numbers]
    """They have not been scanned for NaN or infinity."""
    times: Mapping[str, Times]
    """Those of the numbers that are dates."""
    categories: Mapping[str, Key]
    """The levels are text, numbers or booleans. The batches of a part share one array of them for as long as
    their stored dictionary stays the same."""
    nulls: Mapping[str, Bools]
    """For the columns that have some, the rows that are null or have no code. A number there is arbitrary."""
    beside: Beside
    places: Places

    def rows(self, start: int, stop: int) -> Batch:
        """Return a view of some rows."""
        if start == 0 and stop >= self.n:
            return self
        span = slice(start, stop)
        return Batch(
            n=min(stop, self.n) - start,
            offset=self.offset + start,
            numbers={name: each[span] for name, each in self.numbers.items()},
            times={name: replace(each, ticks=each.ticks[span]) for name, each in self.times.items()},
            categories=cut(self.categories, span),
            nulls={name: mask[span] for name, mask in self.nulls.items()},
            beside=self.beside.rows(start, stop),
            places=replace(self.places, starts=tuple(first - start for first in self.places.starts)),
        )

    def taken(self, rows: Ints) -> Batch:
        """Return a copy of one row or more, given their positions in order."""
        nulls = {name: mask[rows] for name, mask in self.nulls.items()}
        weights = self.beside.weights
        return Batch(
            n=len(rows),
            offset=self.offset,
            numbers={name: each[rows] for name, each in self.numbers.items()},
            times={name: replace(each, ticks=each.ticks[rows]) for name, each in self.times.items()},
            categories=_taken(self.categories, rows),
            nulls={name: mask for name, mask in nulls.items() if mask.any()},
            beside=Beside(
                weights=None if weights is None else weights[rows], keys=_taken(self.beside.keys, rows)
            ),
            places=replace(self.places, starts=tuple(np.searchsorted(rows, self.places.starts).tolist())),
        )

    def split(self, rows: int) -> Iterator[Batch]:
        """Yield views of at most so many rows, all alike: a short one would not pay for a kernel."""
        rows = max(math.ceil(self.n / max(math.ceil(self.n / rows), 1)), 1)
        return (self.rows(start, start + rows) for start in range(0, self.n, rows))
