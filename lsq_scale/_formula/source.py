"""A formula and a table as a source: the table yields batches, and the formula turns each into blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import and_
from typing import TypeVar

import numpy as np

from .._backends import Block
from .._errors import listing
from .._execution.merge import merge_all
from .._execution.run import Run
from .._model.schema import Schema
from .._sources.base import ColumnLayout, Source
from .._sources.tables.batch import Batch
from .._sources.tables.reader import Reader, stacked
from .._types import Array, Floats, Ints, Labels
from .matrix import Builder
from .observed import Selection

T = TypeVar("T")


class FormulaSource(Source):
    """`reduce` visits the observations, and other rows only where screening can tell them from the blocks.

    `map` and `blocks` give every row, with NaN for those that are no observation.
    """

    def __init__(self, reader: Reader, builder: Builder, schema: Schema) -> None:
        self._reader = reader
        self._level_scans = 0
        self.intercept = builder.design.intercept
        self.n_rows = reader.n_rows
        self.likely_rows = reader.likely_rows
        self.rereadable = reader.rereadable
        self._builder = builder
        self.schema = schema

    @property
    def scans(self) -> int:
        return self._level_scans + self._reader.scans

    @property
    def stored_width(self) -> int:
        return self._builder.stored_width

    @property
    def is_coded(self) -> bool:
        return any(group.is_coded for group in self._builder.design.groups)

    @property
    def key_columns(self) -> Mapping[str, str]:
        return self._builder.selection.keys

    @property
    def spelt_keys(self) -> set[str]:
        """The keys whose labels come as cells of no declared type."""
        selection = self._builder.selection
        return {key for key, column in selection.keys.items() if column in selection.spelt}

    def column_layout(self) -> ColumnLayout:
        groups = self._builder.design.groups
        starts = np.cumsum([0, *(group.width for group in groups)])[:-1]
        coded = [(start, group.width) for start, group in zip(starts, groups, strict=True) if group.is_coded]

        def columns(number: int, levels: Labels) -> Ints:
            start, width = coded[number]
            return np.where(levels < width, start + levels, -1)

        return ColumnLayout(len(self.schema.names), starts[[not group.is_coded for group in groups]], columns)

    def require_order(self, purpose: str) -> None:
        self._reader.require_order(purpose)

    def count_rows(self, run: Run) -> int:
        self.n_rows = self._reader.count_rows(run)
        return self.n_rows

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        if run.offsets and not self._reader.sequential:
            self.count_rows(run)
        return self._reader.reduce(
            partial(_reduce_batch, self._builder, run.block_values, work, merge), merge, run
        )

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        self.require_order("An array with a result for each row")
        return self._reader.map(partial(_map_batch, self._builder, run.block_values, work, width), width, run)

    def blocks(self, run: Run) -> Iterator[Block]:
        """Yield the blocks in order, on the calling thread and in flat memory."""
        for batch in self._reader.batches(run):
            yield from self._builder.whole_blocks(batch, run.block_values)

    def lazily(self, work: Callable[[Block], object], run: Run) -> Array | None:
        return self._reader.lazily(partial(_of_blocks, self._builder, run.block_values, work), run)

    def explain_no_rows(self, run: Run) -> None:
        if self._builder.selection.request.fitting:
            refuse_empty_columns(self._reader, self._builder.selection, run)


def refuse_empty_columns(reader: Reader, selection: Selection, run: Run) -> None:
    """Read a table of which no row is left, to name any columns that are the cause."""
    empty = reader.reduce(selection.empty_columns, and_, run) if reader.rereadable else None
    if empty:
        raise ValueError(
            f"No rows are left, since every value of {listing(sorted(empty))} is missing. "
            "Leave that out of the model."
        )


def _reduce_batch(
    builder: Builder,
    block_values: int,
    work: Callable[[Block], T | None],
    merge: Callable[[T, T], T],
    batch: Batch,
) -> T | None:
    try:
        return merge_all(map(work, builder.blocks(batch, block_values)), merge)
    except ValueError as error:
        if not builder.leaves_screening:
            raise
        refusal = error
    # Screening knows a value by its place in X. If one is at fault, this names its column and file instead.
    for _ in builder.selection.observations(batch):
        pass
    raise refusal


def _of_blocks(builder: Builder, block_values: int, work: Callable[[Block], T], batch: Batch) -> list[T]:
    return list(map(work, builder.whole_blocks(batch, block_values)))


def _map_batch(
    builder: Builder, block_values: int, work: Callable[[Block], Floats], width: int, batch: Batch
) -> Floats:
    return stacked(_of_blocks(builder, block_values, work, batch), width)
