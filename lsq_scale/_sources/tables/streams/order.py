"""Whether a query gives its rows in one order: by its plan, and by comparing two of its runs."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np

from ...._types import Floats
from ...changes import changed_data
from ...labels import label_hashes
from ..batch import Batch

_TOLERANCE = 2.0**-40
"""Of a sum, as a share of its terms' sizes. The sums of a parallel aggregate differ in their last bits."""
_PERIOD = 2**17 - 1  # rows, after which the weights repeat; a prime, so that no batch has that length


class Order(IntEnum):
    """What a plan says of the order of the rows. That of several steps is the largest."""

    FIXED = 0
    DOUBTFUL = 1
    """Fixed unless a sort has ties, or a step is random or unknown. A further run puts it to the test."""
    ANY = 2


def unordered(purpose: str, remedy: str) -> ValueError:
    return ValueError(
        f"{purpose} goes by the order of the rows, and this query does not fix it: after a join, a grouping "
        f"or the like, it may differ from run to run. {remedy or 'Collect the query'}, or end it with a sort "
        'by a unique key. In Polars, a join keeps the order if it has maintain_order="left".'
    )


@cache
def _weights() -> Floats:
    return np.tile(np.random.default_rng(0).uniform(-1, 1, _PERIOD), 2)


@dataclass(frozen=True)
class Fingerprint:
    """Sums of each column of some rows. A label counts by its hash, and a missing value as zero."""

    sizes: Floats
    """Σ|x|"""
    plain: Floats
    """Σx"""
    placed: Floats
    """Σh·x, for a random h at each position."""

    @staticmethod
    @np.errstate(all="ignore")
    def of(batch: Batch) -> Fingerprint:
        columns = {name: each.true_values for name, each in batch.numbers.items()}
        for name, key in batch.categories.items():
            columns.setdefault(name, np.append(label_hashes(key.levels), 0.0).take(key.codes))
        h = np.resize(_weights()[batch.offset % _PERIOD :][:_PERIOD], batch.n)
        sums = np.zeros((3, len(columns)))
        for j, (name, x) in enumerate(columns.items()):
            if name in batch.nulls:
                x = np.where(batch.nulls[name], 0.0, x)
            if not np.isfinite(x.sum()):
                x = np.where(np.isfinite(x), x, 0.0)
            sums[:, j] = np.abs(x).sum(), x.sum(), h @ x
        return Fingerprint(sizes=sums[0], plain=sums[1], placed=sums[2])

    @np.errstate(all="ignore")
    def __add__(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint(
            sizes=self.sizes + other.sizes, plain=self.plain + other.plain, placed=self.placed + other.placed
        )

    @np.errstate(all="ignore")
    def require_same_values(self, earlier: Fingerprint) -> None:
        if (np.abs(self.plain - earlier.plain) > _TOLERANCE * self.sizes).any():
            raise changed_data("its values differ")

    @np.errstate(all="ignore")
    def require_same_order(self, earlier: Fingerprint) -> None:
        if (np.abs(self.placed - earlier.placed) > _TOLERANCE * self.sizes).any():
            raise ValueError(
                "The rows came in another order at a second read, and this call goes by their positions. "
                "Collect the query, or end it with a sort by a unique key."
            )
