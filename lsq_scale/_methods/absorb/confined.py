"""Finding the columns that are zero outside one cluster, as the dummy of a single treated unit is.

One cluster alone determines such a column's coefficient, and cannot show its own variance. Taking the effects
out spreads the column over other clusters, which hides that; so it is noted while the columns are as given.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..._backends import Block, backend_of
from ..._reductions.by_key import as_list

_HEAD = 64  # rows


@dataclass(frozen=True)
class Support:
    """Where the columns of X are not zero, by the labels of one key. A column of zeros is in neither."""

    confined: Mapping[int, object]
    """The columns that have one label there, and that label."""
    spread: frozenset[int]
    """The columns that have several."""

    @staticmethod
    def of(block: Block, name: str) -> Support:
        """Most columns show two labels in the first few rows, and are read no further."""
        backend = backend_of(block)
        xp = backend.xp
        levels = block.keys[name].levels
        zero = block.local(np.zeros(block.p))
        # The least and the greatest code among the rows where each column is not zero.
        least = np.full(block.p, len(levels))
        greatest = np.full(block.p, -1)
        for tile in chain([block.rows(0, _HEAD)], backend.tiles(block)):
            columns = np.flatnonzero(least >= greatest)
            if not len(columns):
                break
            codes = tile.keys[name].codes
            first = int(xp.min(codes))
            if (least[columns] == first).all() and int(xp.max(codes)) == first:
                continue
            values = xp.take(backend.as_float64(tile.X), backend.from_host(columns, codes), axis=1)
            is_set = values != backend.from_host(zero[columns], codes)
            if not bool(xp.any(is_set)):
                continue
            lows = backend.to_host(xp.min(xp.where(is_set, codes[:, None], len(levels)), axis=0))
            highs = backend.to_host(xp.max(xp.where(is_set, codes[:, None], -1), axis=0))
            least[columns] = np.minimum(least[columns], lows)
            greatest[columns] = np.maximum(greatest[columns], highs)
        columns = np.flatnonzero(least == greatest)
        return Support(
            confined=dict(zip(columns.tolist(), as_list(levels[least[columns]]), strict=True)),
            spread=frozenset(np.flatnonzero(least < greatest).tolist()),
        )

    def __add__(self, other: Support) -> Support:
        differing = {j for j, label in other.confined.items() if self.confined.get(j, label) != label}
        spread = self.spread | other.spread | differing
        both = {**self.confined, **other.confined}
        return Support(confined={j: label for j, label in both.items() if j not in spread}, spread=spread)
