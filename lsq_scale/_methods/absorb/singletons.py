"""Dropping the rows that are alone in a level, until none is.

Such a row is fitted exactly by that level's effect. Its level's sums are its own values, so it can be taken
out of the other keys' sums without the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._types import Codes, Floats, Ints
from .sums import KeySums

_AT_ONCE = 2**18  # rows
_OUTWEIGHED = 1e3


@dataclass(frozen=True)
class Singletons:
    rows: Ints
    sums: Floats
    """w·[1, X - shift, y - shift] of each."""
    outweighed: bool
    """Whether they so outweighed the other rows of a level that its sums have lost digits."""


def count_rows(key: KeySums, weighted: bool) -> Ints:
    """Return the rows of each level."""
    if not weighted:
        return key.sums[:, 0].astype(np.int64)
    return _totals(key, None).astype(np.int64)


def _totals(key: KeySums, w: Floats | None) -> Floats:
    totals = np.zeros(len(key.levels))
    step = max(_AT_ONCE, len(totals))
    for start in range(0, len(key.codes), step):
        some = slice(start, start + step)
        totals += np.bincount(key.codes[some], None if w is None else w[some], len(totals))
    return totals


def drop_singletons(keys: Sequence[KeySums], counts: Sequence[Ints], w: Floats | None) -> Singletons:
    """Find the singletons, and take them out of the keys' sums and counts in place.

    Their weights in ``w`` become zero.
    """
    rows = [np.empty(0, dtype=np.int64)]
    sums = [np.empty((0, keys[0].sums.shape[1]))]
    row_totals: dict[int, Ints] = {}
    candidates = [np.flatnonzero(each == 1) for each in counts]
    while any(map(len, candidates)):
        for at, key in enumerate(keys):
            alone = np.unique(candidates[at][counts[at][candidates[at]] == 1])
            candidates[at] = alone[:0]
            if not len(alone):
                continue
            if at not in row_totals:
                row_totals[at] = _row_totals(key.codes, len(key.levels), np.concatenate(rows))
            found = row_totals[at][alone]
            own = key.sums[alone]
            if w is not None:
                own[:, 0] = w[found]
            rows.append(found)
            sums.append(own)
            for other, each in enumerate(keys):
                levels = each.codes[found]
                np.subtract.at(counts[other], levels, 1)
                np.subtract.at(each.sums, levels, own)
                each.sums[levels[counts[other][levels] == 0]] = 0.0
                if other in row_totals:
                    np.subtract.at(row_totals[other], levels, found)
                candidates[other] = np.append(candidates[other], levels[counts[other][levels] == 1])
    found = np.concatenate(rows)
    outweighed = False
    if w is not None and len(found):
        for key, own_counts in zip(keys, counts, strict=True):
            levels = key.codes[found]
            outweighed |= bool(
                ((own_counts[levels] > 0) & (w[found] > _OUTWEIGHED * key.sums[levels, 0])).any()
            )
        w[found] = 0.0
        for key in keys if outweighed else ():
            key.sums[:, 0] = _totals(key, w)
    return Singletons(rows=found, sums=np.concatenate(sums), outweighed=outweighed)


def drop_counted_singletons(keys: Sequence[KeySums], counts: Sequence[Ints], w: Floats | None) -> Singletons:
    """Do the same where the weights are frequencies. A row that stands for several is never alone."""
    singletons = drop_singletons(keys, [count_rows(key, weighted=False) for key in keys], w)
    for key, own in zip(keys, counts, strict=True):
        np.subtract.at(own, key.codes[singletons.rows], 1)
    return singletons


def _row_totals(codes: Codes, count: int, dropped: Ints) -> Ints:
    """Return the sum of the numbers of each level's rows. Once a level has one row, that is its number."""
    totals = np.zeros(count, dtype=np.int64)
    for start in range(0, len(codes), _AT_ONCE):
        some = codes[start : start + _AT_ONCE]
        np.add.at(totals, some.astype(np.intp), np.arange(start, start + len(some)))
    np.subtract.at(totals, codes[dropped], dropped)
    return totals
