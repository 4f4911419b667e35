"""The links between levels, for large data. The threads share the groups in slabs of a fixed size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations, pairwise
from operator import iadd
from typing import Self, TypeVar

import numpy as np
from scipy import sparse

from ..._types import Codes, Floats, Ints
from ..links import Links, Survey, Threads
from .calling import Argument, aligned_zeros, rounded_up, run
from .cpu import host
from .variant import WAITING

T = TypeVar("T")

_SLAB_ROWS = 2**20
_MAX_SLABS = 16
_ROWS_PER_LEVEL = 16  # in a slab, so that its own table of sums costs little
_ROWS_PER_CELL = 4  # of a dense table of two keys, for it to be worth keeping
_SORTED_AT_ONCE = 2**16  # rows
_SLOTS_PER_LEVEL = 16  # in the first hash table that is tried
_NO_WEIGHTS = np.empty(0)


def _cuts(starts: Ints, parts: int) -> list[tuple[int, int]]:
    """Cut the groups into runs with about as many rows each."""
    inner = np.searchsorted(starts, starts[-1] * np.arange(1, parts) // parts).tolist()
    return list(pairwise([0, *inner, len(starts) - 1]))


class CompiledLinks(Links):
    @classmethod
    def sorted(
        cls,
        groups: Codes,
        counts: Ints,
        others: Sequence[Codes],
        bounds: Ints,
        w: Floats | None,
        threads: Threads,
    ) -> Self:
        starts = np.append(0, np.cumsum(counts))
        places = np.roll(starts, 1)  # The rows of group -1 go to the end, and are then cut off.
        codes = np.empty((len(groups), len(others)), dtype=np.int32)
        weights = _NO_WEIGHTS if w is None else np.empty(len(groups))
        moves = np.zeros(_SORTED_AT_ONCE + 64, dtype=np.int64)
        for top in range(0, len(groups), _SORTED_AT_ONCE):
            rows = slice(top, top + _SORTED_AT_ONCE)
            given = np.array([each[rows] for each in (groups, *others)], dtype=np.int32)
            given += np.array([1, *bounds[:-1]], dtype=np.int32)[:, None]
            own = _NO_WEIGHTS if w is None else w[rows]
            source = (given, given.shape[1], len(others), w is not None, own)
            run("links", "place_rows", *source, places, moves, codes, weights)
        n = starts[-1]
        return cls(starts, codes[:n], None if w is None else weights[:n], bounds, threads)

    def padded(self, columns: int) -> int:
        return rounded_up(columns, host().lanes)

    def products(self, x: Floats, means: Floats | None = None) -> Floats:
        lanes = host().lanes
        crossed = self._cross_tables

        def of_slab(groups: Argument) -> Floats:
            out = np.empty(x.shape)
            table = aligned_zeros(2 * lanes * self.size).reshape(-1, 2 * lanes)
            for left in range(0, x.shape[1], lanes):
                table[:, :lanes] = x[:, left : left + lanes]
                table[:, lanes:] = 0.0
                given: Argument = (_NO_WEIGHTS, 0, 0)
                if means is not None:
                    given = (means[:, left:], means.shape[1], min(means.shape[1] - left, lanes))
                run("links", "schur_products", groups, crossed is None, table, given, np.empty(lanes))
                out[:, left : left + lanes] = table[:, lanes:]
            return out

        total: Floats = reduce(iadd, self._each_slab(of_slab))
        for (a, b), table in (crossed or {}).items():
            left = slice(*self.bounds[a : a + 2])
            right = slice(*self.bounds[b : b + 2])
            if a == b:
                total[left] += table * x[left]
            else:
                total[left] += table @ x[right]
                total[right] += table.T @ x[left]
        return total

    @cached_property
    def _cross_tables(self) -> dict[tuple[int, int], Floats] | None:
        """DᵀWD for each two keys, with a column for a diagonal block; or None if that is not much less."""
        sizes = np.diff(self.bounds).tolist()
        pairs = list(combinations(range(len(sizes)), 2))
        if _ROWS_PER_CELL * sum(sizes[a] * sizes[b] for a, b in pairs) > len(self.codes):
            return None

        def table_of(a: int, b: int | None) -> Floats:
            width = 1 if b is None else sizes[b]
            step = max(_SLAB_ROWS // 4, 2 * sizes[a] * width)

            def of_rows(top: int) -> Floats:
                codes = self.codes[top : top + step]
                cells = (codes[:, a] - self.bounds[a]) * width
                if b is not None:
                    cells += codes[:, b] - self.bounds[b]
                w = None if self.w is None else self.w[top : top + step]
                return np.bincount(cells, w, sizes[a] * width).astype(np.float64, copy=False)

            table: Floats = reduce(iadd, self.threads.map(of_rows, range(0, len(self.codes), step)))
            return table.reshape(-1, width)

        tables = {(a, b): table_of(a, b) for a, b in pairs}
        for key in range(1, len(sizes)):
            tables[key, key] = tables[0, key].sum(axis=0)[:, None]
        tables[0, 0] = tables[0, 1].sum(axis=1, keepdims=True) if pairs else table_of(0, None)
        return tables

    def survey(self) -> Survey:
        def of_slab(groups: Argument) -> Floats:
            found = np.zeros(self.size + self.codes.shape[1])
            run("links", "survey", groups, *self._cells_room(), found[: self.size], found[self.size :])
            return found

        total = reduce(iadd, self._each_slab(of_slab))
        return Survey(diagonal=total[: self.size], pairs=total[self.size :])

    def upper_triangle(self, first: int, end: int, max_entries: int) -> sparse.csr_array | None:
        levels = int(self.bounds[end] - self.bounds[first])

        def of_slab(groups: Argument) -> sparse.csr_array | None:
            slots = 2 ** min(_SLOTS_PER_LEVEL * levels, 2 * max_entries).bit_length()
            varying = np.empty(end - first + 1, dtype=np.int32)
            waiting = (np.zeros(2 * WAITING, dtype=np.int64), np.empty(WAITING))
            while True:
                table = aligned_zeros(2 * slots).reshape(slots, 2)
                names = table.view(np.int64)
                entries = np.zeros(1, dtype=np.int64)
                hashed = (names, table, slots, self.size, slots // levels | 1, entries, *waiting)
                run("links", "upper_triangle", groups, first, end, *self._cells_room(), varying, hashed)
                if entries[0] > max_entries:
                    return None
                if 2 * entries[0] <= slots:
                    break
                slots *= 2
            used = np.flatnonzero(names[:, 0] != 0)
            places = np.divmod(names[used, 0] - 1, self.size)
            return sparse.csr_array((table[used, 1], places), shape=(self.size, self.size))

        total = sparse.csr_array((self.size, self.size))
        for part in self._each_slab(of_slab, max(len(self._slabs) // 2, 1)):
            if part is None or total.nnz > max_entries:
                return None
            total = total + part
        return total

    def sparse_products(self, matrix: sparse.csr_array, x: Floats) -> Floats:
        out = np.empty(x.shape)
        starts = matrix.indptr.astype(np.int64, copy=False)
        entries = (matrix.indices.astype(np.int32, copy=False), matrix.data)
        x = np.ascontiguousarray(x)

        def fill(cut: tuple[int, int]) -> None:
            run("links", "sparse_products", starts, *cut, *entries, x, x.shape[1], out)

        parts = min(self.threads.count, 1 + matrix.nnz * x.shape[1] // (4 * _SLAB_ROWS))
        list(self.threads.map(fill, _cuts(starts, parts)))
        return out

    def components(self, key: int, other: int | None, parts: int) -> Codes:
        parents = np.arange(self.size, dtype=np.int32)
        whole = self._groups_of((0, len(self.starts) - 1))
        run("links", "components", whole, key, -1 if other is None else other, parts, self.size, parents)
        return parents

    @cached_property
    def _slabs(self) -> list[tuple[int, int]]:
        rows = max(_SLAB_ROWS // 4, _ROWS_PER_LEVEL * self.size)
        count = min(len(self.codes) // rows, max(len(self.codes) // _SLAB_ROWS, 4), _MAX_SLABS)
        return _cuts(self.starts, 2 ** max(count.bit_length() - 1, 0))

    def _each_slab(self, work: Callable[[Argument], T], count: int | None = None) -> Iterator[T]:
        slabs = self._slabs if count is None else _cuts(self.starts, count)
        return self.threads.map(work, map(self._groups_of, slabs))

    def _groups_of(self, cut: tuple[int, int]) -> Argument:
        """Return a `kernels.links.Groups`."""
        w = _NO_WEIGHTS if self.w is None else self.w
        return (self.starts, *cut, self.codes, self.codes.shape[1], self.w is not None, w)

    def _cells_room(self) -> tuple[Floats, Codes]:
        return np.zeros(self.size), np.empty(self.size + 1, dtype=np.int32)
