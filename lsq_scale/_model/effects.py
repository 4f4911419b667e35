"""Fixed effects: what absorbing them leaves for a method, and what a fit keeps of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Codes, Floats, Ints, Labels


def key_of(column: str) -> str:
    """Return the name, among the keys of a block, of a column of labels that is absorbed."""
    return f"absorbed {column}"


@dataclass(frozen=True, kw_only=True, eq=False)
class KeyEffects:
    """An effect for each level of one key, which may combine several columns."""

    columns: tuple[str, ...]
    levels: tuple[Labels, ...]
    """Each column's label for each level, in sorted order."""
    values: Floats
    """A row for each level."""

    @property
    def name(self) -> str:
        return ":".join(self.columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Components:
    """The connected components of two keys. A constant can move from one key to the other within each."""

    earlier: int
    later: int
    """The positions of the keys."""
    of_earlier: Codes
    of_later: Codes
    """The component of each level, counted from 0."""

    @property
    def count(self) -> int:
        return int(self.of_later.max()) + 1


def effects_rank(sizes: Mapping[int, int], components: Iterable[Components]) -> int:
    """Return the parameters of some keys, given the levels of each by its position.

    A key adds its levels, less its most connected components with one that is counted already. In any order
    that bounds the rank from above. Taking next the key with most gives the least bound (Prim's maximum
    spanning tree), in which a key that another spans adds nothing.
    """
    counts = {frozenset((pair.earlier, pair.later)): pair.count for pair in components}
    shared = dict.fromkeys(sizes, 0)
    rank = 0
    while shared:
        key = max(shared, key=shared.__getitem__)
        rank += sizes[key] - shared.pop(key)
        shared = {other: max(most, counts.get(frozenset((key, other)), 1)) for other, most in shared.items()}
    return rank


@dataclass(frozen=True, kw_only=True, eq=False)
class FixedEffects:
    """ŷ = shift[p:] + (x - shift[:p])·slopes + the sum of the row's effects, which have k columns."""

    keys: tuple[KeyEffects, ...]
    shift: Floats
    components: tuple[Components, ...]
    """For each two keys that have more than one."""
    rank: int
    """The parameters that the effects count for."""
    rank_is_exact: bool
    """With three keys or more, it may be too high."""
    n_singletons: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Absorption:
    """The effects that were taken out of each column of ``[X y]``."""

    names: tuple[str, ...]
    """Of the columns of X."""
    effects: FixedEffects
    """Of those columns, and then of the targets: each is its shift and its effects, plus what is left."""
    norms: Floats
    """Of the columns as they were given."""
    centred_norms: Floats
    errors: Floats
    """How far, in norm, what is left of each column may be from the exact result."""
    converged: bool
    nested: Mapping[str, frozenset[int]]
    """For each other key of the data, such as a cluster: the absorbed keys whose every level lies in one of
    its own."""
    confined: Mapping[str, frozenset[int]]
    """For each such key: the columns of X that, as given, are zero outside one of its levels."""

    def positions(self, names: Sequence[str]) -> Ints:
        """Return where some columns of X stood, or -1 for one that was made afterwards."""
        if tuple(names) == self.names:  # which may hold a name twice
            return np.arange(len(names))
        known = {name: j for j, name in enumerate(self.names)}
        return np.array([known.get(name, -1) for name in names], dtype=np.int64)

    def norms_of(self, names: Sequence[str]) -> Floats:
        return np.append(self.norms, 0.0)[self.positions(names)]

    def nested_rank(self, clusters: Collection[str]) -> int:
        """Return the parameters that the correction of errors clustered by some keys does not count.

        They are those of the keys that are nested in one of them, less the constant. What several such keys
        share is in the rank once, and so comes off once.
        """
        keys = frozenset[int]().union(*(self.nested[name] for name in clusters))
        if not keys:
            return 0
        sizes = {key: len(self.effects.keys[key].values) for key in keys}
        return min(effects_rank(sizes, self.effects.components), self.effects.rank) - 1
