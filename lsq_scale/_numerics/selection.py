"""Exact order statistics of a stream, in flat memory.

The bits of a float, read as an integer, keep its order. A read counts the values by as many leading bits as
fit in a table. The next counts only those that share their leading bits with a wanted one, by further bits.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Bools, Floats, Ints

_MAX_BINS = 2**16
_MAGNITUDE = np.int64(2**63 - 1)


def _in_order(bits: Ints) -> Ints:
    """Reverse the negative floats, whose bits grow with their size. This is its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _codes(values: Floats) -> Ints:
    return _in_order((values + 0.0).view(np.int64))  # −0.0 + 0.0 is 0.0


@dataclass(frozen=True)
class Bins:
    """Runs of floats, each of which has the same bits but for the last ``shift``."""

    prefixes: Ints
    """In order."""
    shift: int

    def hold(self, values: Floats) -> Bools:
        prefixes = _codes(values) >> self.shift
        nearest = self.prefixes.take(np.searchsorted(self.prefixes, prefixes), mode="clip")
        return np.asarray(nearest == prefixes)

    def values(self) -> Floats:
        """Return the float of each bin, once there is no shift."""
        return _in_order(self.prefixes).view(np.float64)


@dataclass(frozen=True)
class Histogram:
    """Its shift is the least at which the bins fit, and so does not depend on how its parts were merged."""

    bins: Bins
    counts: Ints

    @staticmethod
    def of(values: Floats, counts: Floats | None) -> Histogram:
        codes = _codes(values)
        if counts is None:
            return _coarsened(np.sort(codes), np.ones(len(codes), dtype=np.int64), shift=0)
        order = np.argsort(codes)
        return _coarsened(codes[order], counts[order].astype(np.int64), shift=0)

    def __add__(self, other: Histogram) -> Histogram:
        shift = max(self.bins.shift, other.bins.shift)
        prefixes = np.concatenate([each.prefixes >> (shift - each.shift) for each in (self.bins, other.bins)])
        order = np.argsort(prefixes, kind="stable")  # which merges the two runs
        return _coarsened(prefixes[order], np.concatenate([self.counts, other.counts])[order], shift)

    def locate(self, ranks: Ints) -> tuple[Bins, Ints, Ints]:
        """Return the bins that hold some ranks, the bin of each, and its rank among those bins alone."""
        ends = np.cumsum(self.counts)
        found = np.searchsorted(ends, ranks, side="right")
        chosen, places = np.unique(found, return_inverse=True)
        among = ranks - ends[found] + np.cumsum(self.counts[chosen])[places]
        return Bins(prefixes=self.bins.prefixes[chosen], shift=self.bins.shift), places, among


def _coarsened(prefixes: Ints, counts: Ints, shift: int) -> Histogram:
    """Join the equal ones among sorted prefixes, after dropping as many bits as leave few enough."""
    differences = (prefixes[1:] ^ prefixes[:-1]).view(np.uint64)
    more = 0
    if len(prefixes) > _MAX_BINS:
        more = int(np.partition(differences, -_MAX_BINS)[-_MAX_BINS]).bit_length()
    starts = np.flatnonzero(np.append(True, differences >> np.uint64(more) != 0)[: len(prefixes)])
    bins = Bins(prefixes=prefixes[starts] >> more, shift=shift + more)
    return Histogram(bins=bins, counts=np.add.reduceat(counts, starts))
