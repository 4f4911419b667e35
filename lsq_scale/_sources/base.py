"""The source interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .._backends import Block
from .._execution.run import Run
from .._model.schema import Schema
from .._types import Array, Ints, Labels

T = TypeVar("T")


@dataclass(frozen=True)
class ColumnLayout:
    """Where the columns of the `CodedMatrix` blocks of a source's last pass stand in its X."""

    width: int
    numeric: Ints
    columns: Callable[[int, Labels], Ints]
    """For the number of a group and some of its levels: the column of each, or -1 for none."""


class Source(ABC):
    """Rows that can be visited block by block, in parallel."""

    schema: Schema
    n_rows: int | None = None
    """The rows in the input, missing ones included, where that is known without a read."""
    likely_rows: int | None = None
    """Until the rows are counted: those before a filter, or an estimate. It serves to judge the work."""
    rereadable: bool = True
    may_change: bool = False
    """Whether each read computes the rows afresh, or finds them where another process could write."""
    levels_pending: bool = False
    """Whether the levels of its categories are unknown until the end of a pass. Meanwhile `schema` names the
    numeric columns alone, and each block has a column for every level that its own rows have."""

    @property
    def scans(self) -> int:
        """The reads that the source has made for itself: for category levels, or to count rows."""
        return 0

    @property
    def stored_width(self) -> int:
        """The numbers and codes that a block holds for each row."""
        return len(self.schema.names) + len(self.schema.targets)

    @property
    def key_columns(self) -> Mapping[str, str]:
        """For the keys that come from a table: their columns. Two keys may have the same."""
        return {}

    @property
    def in_memory(self) -> bool:
        """Whether X is an array on the host, so that a further read costs next to nothing."""
        return False

    @property
    def is_sparse(self) -> bool:
        """Whether X is a sparse matrix, or its chunks are."""
        return False

    def for_products(self) -> Source:
        """Return the same rows for many passes that are linear in X.

        A sparse X then comes in views, whose entries may be unsorted or repeated. That takes one copy of a
        matrix that is not stored by rows.
        """
        return self

    @property
    def is_coded(self) -> bool:
        """Whether the X of its blocks is a `CodedMatrix`."""
        return False

    def column_layout(self) -> ColumnLayout:
        raise NotImplementedError("Only a source that is coded has one.")

    def find_levels(self, run: Run) -> None:
        """Read the data for its pending levels alone."""
        raise NotImplementedError("Only a source whose levels are pending can.")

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

    def blocks(self, run: Run) -> Iterator[Block]:
        """Yield the blocks in order, on the calling thread. Each is valid until the next is drawn."""
        raise TypeError("This needs the rows one after another, which this kind of data cannot give.")

    def lazily(self, work: Callable[[Block], object], run: Run) -> Array | None:
        """For lazy data: a Dask array whose chunks are each the list of ``work`` of its blocks. Else None."""
        return None

    def require_order(self, purpose: str) -> None:  # noqa: B027
        """Refuse a query whose rows may come in another order at each run."""

    def explain_no_rows(self, run: Run) -> None:  # noqa: B027
        """After a pass that left no observation, raise an error with the cause, if the source can find it."""

    def count_rows(self, run: Run) -> int:
        """Return `n_rows`. A source that does not know it, and can be read again, counts its rows here."""
        assert self.n_rows is not None
        return self.n_rows
