"""The table interface: parts that are read chunk by chunk, on threads or on workers."""

from __future__ import annotations

import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from operator import add
from typing import Any, Literal, TypeAlias, TypeVar

from numpy.typing import NDArray

from ..._errors import listing
from ..._execution.dask import active_client, reduce_parts
from ..._execution.merge import merge_all
from ..._execution.run import BLOCK_VALUES, Run
from ..._execution.threads import in_order
from ..._types import Array

T = TypeVar("T")

Kind: TypeAlias = Literal["number", "boolean", "text", "date", "duration"]
Use: TypeAlias = Kind | Literal["category"]
"""What a column must hold. A "category" may hold anything, and a CSV gives it as it is spelt."""
CODED: tuple[Use, ...] = ("text", "category")
"""The uses that need a column as codes, and never as numbers."""
Level: TypeAlias = str | int | float | bool

_SMALL_PART = 2**28  # bytes; Ctrl-C waits for a part that has a thread to itself


@dataclass(frozen=True)
class Column:
    """What a column's type, or its first values, say about it."""

    kind: Kind
    whole: bool = False
    """Whether its numbers are integers."""
    order: tuple[Any, ...] | None = None
    """The levels in their declared order, if it is declared categorical."""
    spelt: bool = False
    """Whether it is stored as text of no declared type."""
    codes: bool = False
    """Whether its numbers look like codes: some have leading zeros, or stand among words."""


@dataclass(frozen=True)
class Request:
    """What to read."""

    uses: Mapping[str, Use]
    levels: Mapping[str, Collection[Any]] = field(default_factory=dict)
    """The levels of columns, where they are known: they settle whether "NA" is one."""
    blank_rows: bool = False
    """Whether a CSV line of nothing but separators is a row."""
    fitting: bool = True
    """Whether the rows are for a fit, and not for predictions."""

    @property
    def rows(self) -> int:
        """The rows to read at once."""
        return max(min(BLOCK_VALUES // max(len(self.uses), 1), 2**16), 2**10)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows."""

    columns: Mapping[str, Any]
    """Arrow arrays."""
    n: int
    offset: int
    place: str = ""
    """For messages: " in 'file'", or nothing."""
    size: float = 0.0
    """Its share of `Part.size`."""
    beside: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Its rows of the arrays that go with the table."""


class Part(ABC):
    """A file, or a range of rows. One that names its data can be pickled."""

    n_rows: int | None
    size: float
    """About its bytes."""
    columnar: bool = True
    """Whether reading fewer columns costs less in proportion."""

    @abstractmethod
    def chunks(self, request: Request) -> Iterator[Callable[[], Batch]]:
        """Yield in order, for each chunk, a function that finishes reading it on any thread."""

    def counted(self, lengths: tuple[int, ...]) -> Part:
        """Return the part with knowledge of the rows in each chunk."""
        return self


def _unreported(size: float) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Cursor:
    """A part, and its place in the table."""

    part: Part
    offset: int = 0
    beside: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    threads: int = 1
    advance: Callable[[float], None] = _unreported

    def each(self, request: Request, work: Callable[[Batch], T]) -> Iterator[T]:
        """Yield ``work`` of every batch that has rows, in order."""

        def finish(chunk: Callable[[], Batch]) -> tuple[float, list[T]]:
            batch = chunk()
            rows = slice(batch.offset, batch.offset + batch.n)
            beside = {name: array[rows] for name, array in self.beside.items()}
            batch = replace(batch, offset=self.offset + batch.offset, beside=beside)
            return batch.size, [work(batch)] if batch.n else []

        for size, results in in_order(finish, self.part.chunks(request), self.threads):
            self.advance(size)
            yield from results


class Table(ABC):
    """Named columns. `select` comes before any read."""

    names: Sequence[str]
    """Every column, repeated names included."""
    place: str = ""
    n_rows: int | None = None
    beside: Mapping[str, NDArray[Any]] = {}
    """Arrays with one value for each row, which need `count_rows` first."""

    @property
    def ordinary(self) -> Sequence[str]:
        """The columns that hold variables, and not a saved index."""
        return self.names

    @abstractmethod
    def column(self, name: str) -> Column:
        """Describe a column."""

    def require(self, wanted: Collection[str]) -> None:
        """Refuse names that are not those of exactly one column."""
        locate(wanted, self.names, self.place)

    @abstractmethod
    def select(self, request: Request) -> None:
        """Fix the columns, and with them the way in which the rows are cut."""

    @abstractmethod
    def count_rows(self, run: Run) -> int:
        """Read the table to set `n_rows`, and to make every `Batch.offset` right."""

    @abstractmethod
    def cursors(self, run: Run) -> Iterator[Cursor]:
        """Yield the parts in order, to be read in this process."""

    @abstractmethod
    def reduce(self, visit: Callable[[Cursor], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        """Visit every part, and merge the results in order."""

    def lazy_map(self, visit: Callable[[Cursor], Array], width: int) -> Array | None:
        """Return the stacked results as a lazy array, if the table is lazy."""
        return None

    def _places(self, lengths: Sequence[int]) -> Iterator[tuple[int, dict[str, NDArray[Any]]]]:
        """Yield the offset of each part, and its rows of the arrays."""
        for start, n in zip(accumulate(lengths, initial=0), lengths, strict=False):
            yield start, {name: array[start : start + n] for name, array in self.beside.items()}


class PartedTable(Table):
    """A table that is a list of parts."""

    parts: list[Part]
    request: Request
    portable = False
    """Whether the workers of a cluster can read the parts for themselves."""

    def count_rows(self, run: Run) -> int:
        found = self.reduce(partial(_chunk_lengths, replace(self.request, uses={})), add, run) or ()
        self.parts = [part.counted(lengths) for part, lengths in zip(self.parts, found, strict=True)]
        self.n_rows = sum(map(sum, found))
        return self.n_rows

    def _plain_cursors(self) -> list[Cursor]:
        places = self._places([part.n_rows or 0 for part in self.parts])
        return [Cursor(part, *place) for part, place in zip(self.parts, places, strict=True)]

    def _meter(self, run: Run) -> Callable[[float], None]:
        done, total = 0.0, sum(part.size for part in self.parts)

        def advance(size: float) -> None:
            nonlocal done
            done = min(done + size, total)
            run.report(done, total)

        return advance

    def cursors(self, run: Run) -> Iterator[Cursor]:
        advance = self._meter(run)
        return (replace(each, threads=run.threads, advance=advance) for each in self._plain_cursors())

    def reduce(self, visit: Callable[[Cursor], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        if self.portable and active_client() is not None:
            return reduce_parts(visit, self._plain_cursors(), merge, run)
        # Threads take a part each, or share the chunks of one. The tree of merges is the same.
        sizes = [part.size for part in self.parts]
        if max(sizes, default=0) > min(_SMALL_PART, sum(sizes) / min(run.threads, 8)):
            return merge_all(map(visit, self.cursors(run)), merge)

        def results() -> Iterator[T | None]:
            advance = self._meter(run)
            for size, result in zip(sizes, in_order(visit, self._plain_cursors(), run.threads), strict=True):
                advance(size)
                yield result

        return merge_all(results(), merge)


def _chunk_lengths(request: Request, cursor: Cursor) -> tuple[tuple[int, ...]]:
    return (tuple(in_order(lambda chunk: chunk().n, cursor.part.chunks(request), cursor.threads)),)


def locate(wanted: Collection[str], names: Sequence[str], place: str) -> dict[str, int]:
    """Return the position of each wanted column among the names."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    for name in wanted:
        if name not in positions:
            raise ValueError(f"There is no column {name!r}{place}. {_suggestion(name, names)}")
        if len(positions[name]) > 1:
            raise ValueError(f"{len(positions[name])} columns{place} are named {name!r}. Rename all but one.")
    return {name: positions[name][0] for name in wanted}


def _suggestion(name: str, names: Sequence[str]) -> str:
    folded = {other.casefold()[:100]: other[:100] for other in names}
    if near := difflib.get_close_matches(name.casefold()[:100], folded):
        return f"Did you mean {' or '.join(repr(folded[each]) for each in near)}?"
    return f"The columns are {listing([other[:100] for other in names], 30)}." if names else "It has none."
