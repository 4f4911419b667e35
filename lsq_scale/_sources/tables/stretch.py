"""Consecutive rows of a file, as the search for totals sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from math import log10
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ..._types import Bools, Floats, Ints
from ..buffers import null_mask, stored_values
from .base import Request
from .runs import Scale
from .spans import Spans
from .sums import outer_rows, peaks

T = TypeVar("T")

VALUE_LABELS = "\0"
"""Ends the name of a batch's column with the labels of a variable, whose numbers may be in use too."""


def summed(request: Request) -> list[str]:
    """Return the columns whose numbers are looked at."""
    return [name for name, use in request.uses.items() if use == "number"][:4]


def searched(columns: Sequence[T]) -> list[T]:
    """Return the columns that may hold a label: the first, and the last, where pandas saves an index."""
    return [*columns[:16], *columns[16:][-3:]]


@dataclass(frozen=True, kw_only=True)
class Labels:
    """A column of text."""

    name: str
    values: Spans
    codes: Ints | None = None
    """The place of each row's cell among the values, unless there is a value for each row."""
    is_spelt: bool = False
    """Whether the cells are those of CSV, with their quotes and spaces."""

    @staticmethod
    def of(name: str, column: pa.Array, compiled: bool = False) -> Labels:
        name = name.removesuffix(VALUE_LABELS)
        if not pa.types.is_dictionary(column.type):
            return Labels(name=name, values=replace(Spans.of(column), compiled=compiled))
        levels = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
        nulls = null_mask(column)
        codes = stored_values(column.indices)
        if nulls is not None:
            codes = np.where(nulls, -1, codes.astype(np.int64))
        return Labels(name=name, values=Spans.of(levels), codes=codes)

    def __getitem__(self, rows: slice | Ints) -> Spans:
        return self.values[rows if self.codes is None else self.codes[rows]]

    def level(self, cell: str) -> str:
        """Return a cell as a condition sees it."""
        return cell.strip('"').strip().replace("\u00a0", " ") if self.is_spelt else cell

    def rows_of(self, values: Ints) -> Ints:
        """Return the rows that have one of some values."""
        if self.codes is None or not len(values):
            return values
        is_wanted = np.zeros(len(self.values), dtype=bool)
        is_wanted[values] = True
        return np.flatnonzero(is_wanted.take(self.codes))


@dataclass(frozen=True, kw_only=True)
class Stretch:
    values: Floats
    """A row for each column that is `summed`, with NaN for a gap."""
    labels: Sequence[Labels]
    number_of: Callable[[int], int]
    """The number by which the user finds a row."""
    index: int
    last: bool
    path: str
    request: Request

    @property
    def is_in_outer_file(self) -> bool:
        return self.path in self.request.outer_files

    @property
    def is_cut(self) -> bool:
        """Whether the file has more rows than these."""
        return self.index > 0 or not self.last

    def needs(self, digits: float) -> float:
        """Return the evidence that a row needs here. Each further stretch is one more chance to agree."""
        return digits + log10(1 + self.index)

    @cached_property
    def has_numbers(self) -> Bools:
        """The other rows, such as headings and notes, are never fitted."""
        return np.asarray(np.isfinite(self.values).any(axis=0))

    @cached_property
    def outer(self) -> list[int]:
        return outer_rows(self.values)

    @property
    def ends(self) -> list[int]:
        """Those of the `outer` rows that are the file's."""
        return list(compress(self.outer, (self.index == 0, self.last)))

    @cached_property
    def peaks(self) -> dict[int, float]:
        return {row: multiple for row, multiple in peaks(self.values).items() if row not in self.ends}

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.values)


@dataclass(frozen=True, kw_only=True)
class Finding:
    row: int
    problem: str
    """What the message says of it."""
    has_label: bool = True
