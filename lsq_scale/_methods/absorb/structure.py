"""What the codes alone tell: the keys' connected components, the rank of the effects, and what is nested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ..._backends.links import Links
from ..._model.effects import Components, effects_rank
from ..._types import Bools, Codes

_AT_ONCE = 2**16  # rows
_AT_FIRST = 2**10  # rows, which mostly show that a key is not nested


@dataclass(frozen=True)
class Structure:
    components: Mapping[tuple[int, int], Components]
    """For each two keys that have more than one, over the levels that are kept."""
    sizes: tuple[int, ...]
    """The levels that each key keeps."""

    @staticmethod
    def of(links: Links | None, order: Sequence[int], kept: Sequence[Bools]) -> Structure:
        """``order`` lists the keys as the links have them: first that of the groups."""
        sizes = tuple(int(np.count_nonzero(each)) for each in kept)
        if links is None:
            return Structure(components={}, sizes=sizes)

        def of_pair(pair: tuple[int, int]) -> Components | None:
            a, b = sorted(pair, key=order.index)
            grouping = a == order[0]
            other = None if grouping else order.index(a) - 1
            parts = sizes[b] if grouping else sizes[a] + sizes[b]
            roots = links.components(order.index(b) - 1, other, parts)

            def roots_of(key: int) -> Codes:
                at = order.index(key)
                if at:
                    return np.asarray(roots[links.bounds[at - 1] : links.bounds[at]][kept[key]])
                return np.asarray(roots[links.codes[links.starts[:-1][kept[key]], order.index(b) - 1]])

            numbers = np.zeros(links.size, dtype=np.int32)
            numbers[roots_of(b)] = 1
            if numbers.sum() == 1:
                return None
            numbers = np.cumsum(numbers, dtype=np.int32) - 1
            earlier, later = pair
            return Components(
                earlier=earlier,
                later=later,
                of_earlier=numbers[roots_of(earlier)],
                of_later=numbers[roots_of(later)],
            )

        found = links.threads.map(of_pair, combinations(range(len(kept)), 2))
        return Structure(components={(each.earlier, each.later): each for each in found if each}, sizes=sizes)

    def count(self, a: int, b: int) -> int:
        """Return the connected components of two keys."""
        components = self.components.get((min(a, b), max(a, b)))
        return 1 if components is None else components.count

    @property
    def rank(self) -> int:
        return effects_rank(dict(enumerate(self.sizes)), self.components.values())

    def redundant(self, order: Sequence[int]) -> set[int]:
        """Return the keys that one before them spans, in an order by falling size."""
        return {b for a, b in combinations(order, 2) if self.count(a, b) == self.sizes[b]}

    @property
    def rank_is_exact(self) -> bool:
        """Whether it is that of two keys at most. A third may also depend on a combination of the others."""
        order = sorted(range(len(self.sizes)), key=lambda key: -self.sizes[key])
        return len(order) - len(self.redundant(order)) <= 2


def is_nested(inner: Codes, count: int, outer: Codes, kept: Codes) -> bool:
    """Tell whether each of so many inner levels has one outer level, among the rows where kept is not -1."""
    if np.array_equal(inner, outer):  # as where the clusters are the levels themselves
        return True
    seen = np.full(count, -1, dtype=np.int32)
    for start, end in pairwise([0, *range(_AT_FIRST, len(inner), _AT_ONCE), len(inner)]):
        rows = slice(start, end)
        levels = inner[rows].astype(np.intp)
        theirs = outer[rows]
        if kept[rows].min() < 0:
            levels = levels[kept[rows] >= 0]
            theirs = theirs[kept[rows] >= 0]
        new = np.flatnonzero(seen.take(levels) != theirs)
        if (seen[levels[new]] >= 0).any():
            return False
        seen[levels[new]] = theirs[new]
        if (seen[levels[new]] != theirs[new]).any():
            return False
    return True
