"""The source interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from .._backends import Block
from .._execution.run import Run
from .._model.schema import Schema
from .._types import Array, Floats, Ints, Labels

T = TypeVar("T")


@dataclass(frozen=True)
class ColumnLayout:
    """Where the columns of a source's `CodedMatrix` blocks stand in its X."""

    numeric: Ints
    resolution: Floats
    """Of every column, as in `Block.resolution`."""
    columns: Callable[[int, Labels], Ints]
    """For the number of a group and some of its levels: the column of each, or -1 for none."""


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

    def explain_no_rows(self, run: Run) -> None:  # noqa: B027
        """After a pass that left no observation, raise an error with the cause, if the source can find it."""

    def count_rows(self, run: Run) -> int:
        """Return `n_rows`. A source that does not know it, and can be read again, counts its rows here."""
        assert self.n_rows is not None
        return self.n_rows
