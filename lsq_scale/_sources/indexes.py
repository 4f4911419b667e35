"""The rule for pandas indexes. Rows pair by position, which is refused where the indexes contradict it.

Two indexes that differ are refused, unless one is a default index, which labels nothing. Even so, the labels
of a default index in another order are those of the same rows, sorted or shuffled, and are refused too.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from .._backends import is_instance

_UNITS = ("s", "ms", "us", "ns")


def check_indexes(arguments: Mapping[str, object], partitioned: Collection[str] = ()) -> None:
    """Refuse pandas objects whose indexes differ. ``partitioned`` names those that were computed by Dask."""
    indexes = indexes_of(arguments)
    if not all(_are_equal(ours, theirs) for ours, theirs in combinations(indexes.values(), 2)):
        IndexComparison.of(indexes, partitioned).check()


def indexes_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        what: data.index
        for what, data in arguments.items()
        if is_instance(data, "pandas", "DataFrame", "Series")
    }


@dataclass(frozen=True)
class _Count:
    """Labels that count up, as a stretch of a default index does."""

    first: int
    last: int
    restarts: bool
    """Whether they may start again from 0, as Dask's do in each partition."""

    @staticmethod
    def of(index: Any, restarts: bool) -> _Count | None:
        """None if the index is no such stretch."""
        if index.name is not None or index.dtype.kind not in "iu" or index.hasnans:
            return None
        if is_instance(index, "pandas", "RangeIndex"):
            counts = index.step == 1 or len(index) == 1
        else:
            labels = index.to_numpy()
            counts = _follows(labels[:-1], labels[1:], restarts).all()
        return _Count(first=int(index[0]), last=int(index[-1]), restarts=restarts) if counts else None

    def then(self, other: _Count | None) -> _Count | None:
        if other is None or not _follows(self.last, other.first, self.restarts):
            return None
        return _Count(first=self.first, last=other.last, restarts=self.restarts)


def _follows(before: Any, after: Any, restarts: bool) -> Any:
    return (after == before + 1) | ((after == 0) & restarts)


@dataclass(frozen=True)
class IndexComparison:
    """What the indexes of some rows show. Those of consecutive rows add up."""

    counts: Mapping[str, _Count | None]
    differing: Mapping[tuple[str, str], int]
    """For each two that differ: the difference of their sums of hashes, which is 0 for the same labels."""

    @staticmethod
    def of(indexes: Mapping[str, Any], partitioned: Collection[str]) -> IndexComparison:
        """Compare indexes of one length, which is not zero."""
        return IndexComparison(
            counts={what: _Count.of(index, what in partitioned) for what, index in indexes.items()},
            differing={
                (ours, theirs): _hash_sum(indexes[ours]) - _hash_sum(indexes[theirs])
                for ours, theirs in combinations(indexes, 2)
                if not _are_equal(indexes[ours], indexes[theirs])
            },
        )

    def __add__(self, other: IndexComparison) -> IndexComparison:
        return IndexComparison(
            counts={
                what: count and count.then(other.counts.get(what)) for what, count in self.counts.items()
            },
            differing={
                pair: self.differing.get(pair, 0) + other.differing.get(pair, 0)
                for pair in {**self.differing, **other.differing}
            },
        )

    def check(self, whole: bool = True) -> None:
        """Apply the rule. Unless the rows are the ``whole`` input, a default index need not start at 0."""
        default = {what for what, count in self.counts.items() if count and not (whole and count.first)}
        for (ours, theirs), balance in self.differing.items():
            if balance % 2**64 == 0:
                raise ValueError(
                    f"{ours} and {theirs} have the same index in a different order, so it is unclear which "
                    "rows belong together. Sort both by the index, or pass .values to match them by position."
                )
            if not default & {ours, theirs}:
                raise ValueError(
                    f"{ours} and {theirs} have different indexes, as when each has lost other rows, so it is "
                    "unclear which rows belong together. Take both from one frame, or pass .values to match "
                    "them by position."
                )


def _are_equal(ours: Any, theirs: Any) -> bool:
    if ours.equals(theirs):
        return True
    # To pandas 2.2, the same times differ if their units do.
    has_units = hasattr(ours, "as_unit") and hasattr(theirs, "as_unit")
    if not has_units or ours.unit == theirs.unit:
        return False
    coarse, fine = sorted((ours, theirs), key=lambda index: _UNITS.index(index.unit))
    rounded = fine.as_unit(coarse.unit)
    return bool(rounded.equals(coarse) and rounded.as_unit(fine.unit).equals(fine))


def _hash_sum(index: Any) -> int:
    from pandas.util import hash_pandas_object

    return int(hash_pandas_object(index).to_numpy().sum())
