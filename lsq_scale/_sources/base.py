"""The source interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .._backends import Block
from .._types import Array

T = TypeVar("T")

BLOCK_VALUES = 2**20
"""The values in a host block: enough to hide the cost of a merge, few enough to stop promptly."""


@dataclass(frozen=True)
class Schema:
    """What is known of the columns before any pass."""

    names: tuple[str, ...]
    targets: tuple[str, ...]
    named: bool = False
    """Whether the user gave ``names``, or they are x0, x1, …"""
    vector: bool = True
    """Whether y is one-dimensional, so that results have no axis for the target."""
    encoding: Mapping[str, Any] | None = None
    """For a formula: all that is needed to compute the same columns from another table, as JSON values."""


def _silent(done: float, total: float | None) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Run:
    """How to carry out one pass."""

    threads: int
    offsets: bool = False
    """Whether `Block.offset` must be right. A source may have to count its rows for that."""
    block_values: int = BLOCK_VALUES
    """The size to aim at, where the source cuts host data into blocks."""
    report: Callable[[float, float | None], None] = _silent
    """Takes the work done and the total, if that is known, in any one unit."""


class Source(ABC):
    """Rows that can be visited block by block, in parallel."""

    schema: Schema
    n_rows: int | None = None
    """The rows in the input, missing ones included, where that is known without a read."""
    rereadable: bool = True
    scans: int = 0
    """Reads that the source has made for itself: for category levels, or to count rows."""

    @abstractmethod
    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        """Apply ``work`` to every block that has rows, and merge the results in row order.

        Both functions are pure and can be pickled, and may run more than once. ``merge`` is associative,
        and the tree of merges is the same in every pass. None stands for no result, and is never merged.
        """

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        """Apply ``work``, which gives float64 of shape (n, width), to every block, and stack the results.

        The whole is of the input's kind: on the GPU for GPU data, lazy for lazy data, else NumPy.
        """
        raise TypeError("This needs X as an array or a table, not as an iterator of blocks.")

    def count_rows(self, run: Run) -> int:
        """Return `n_rows`. A source that does not know it, and can be read again, counts its rows here."""
        assert self.n_rows is not None
        return self.n_rows


def merge_all(values: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Merge in order as a balanced tree, so that rounding errors and memory grow with the logarithm."""
    stack: list[tuple[int, T]] = []
    for value in values:
        if value is None:
            continue
        height = 0
        while stack and stack[-1][0] == height:
            value, height = merge(stack.pop()[1], value), height + 1
        stack.append((height, value))
    total = None
    for _, value in reversed(stack):
        total = value if total is None else merge(value, total)
    return total
