"""Which rows of a batch a model uses. The others are left out while the columns are still narrow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import and_

import numpy as np

from .._backends import Key
from .._errors import listing
from .._execution.merge import merge_all
from .._execution.run import Run
from .._sources.keys import read_key
from .._sources.tables.base import Batch, Cursor, Request, Table
from .._types import Bools, Floats, Labels
from .values import Rows


@dataclass(frozen=True)
class Observed:
    rows: Rows
    w: Floats | None
    dropped: int
    """The rows that were left out for a missing value. One of weight zero is not among them."""


@dataclass(frozen=True)
class Selection:
    """The columns to read, and the rules for missing values."""

    request: Request
    weights: str | None = None
    keys: Mapping[str, str | Labels] = field(default_factory=dict)
    """For each key its column; or its levels, where its codes lie beside the table."""
    drop: bool = True

    def observe(self, batch: Batch) -> Observed:
        rows = Rows(batch, self.request.uses)
        w = batch.beside.get("weights") if self.weights is None else rows.numbers(self.weights).whole
        masks: dict[str, Bools | None] = {}
        for name, use in rows.uses.items():
            masks[f"Column {name!r}{batch.place}"] = rows.missing(name)
            if self.request.fitting and use == "number" and np.isinf(rows.numbers(name).array).any():
                raise ValueError(
                    f"Column {name!r}{batch.place} holds infinity. Remove or replace those rows."
                )
        for name in self.keys.keys() & batch.beside.keys():
            masks[f"The {name} label"] = batch.beside[name] < 0
        observed = np.ones(batch.n, dtype=bool)
        if w is not None:
            if (unusable := w[(w < 0) | (w == np.inf)]).size:
                raise ValueError(
                    f"weights holds the value {unusable[0]:g}{batch.place}. Weights must be finite, "
                    "and not negative."
                )
            masks["weights"], observed = np.isnan(w), (w != 0) | (not self.request.fitting)
        keep = observed.copy()
        for what, mask in masks.items():
            if mask is not None:
                if not self.drop and (mask & observed).any():
                    raise ValueError(
                        f'{what} has a missing value. Pass missing="drop" to leave out such rows.'
                    )
                keep &= ~mask
        if not keep.all():
            rows.kept = np.flatnonzero(keep)
        return Observed(rows, None if w is None else rows.taken(w), int(np.count_nonzero(observed)) - rows.n)

    def refuse_empty_columns(self, table: Table, run: Run) -> None:
        """Read a table of which no row is left, to name any columns that are the cause."""
        if empty := table.reduce(self._empty_in_part, and_, run):
            raise ValueError(
                f"No rows are left, since every value of {listing(sorted(empty))} is missing. "
                "Leave that out of the model."
            )

    def _empty_in_part(self, cursor: Cursor) -> set[str] | None:
        def empty(batch: Batch) -> set[str]:
            rows = Rows(batch, self.request.uses)
            return {name for name in rows.uses if (mask := rows.missing(name)) is not None and mask.all()}

        return merge_all(cursor.each(self.request, empty), and_)

    def key_of(self, name: str, rows: Rows) -> Key:
        given = self.keys[name]
        if not isinstance(given, str):
            return Key(rows.taken(rows.batch.beside[name]), given)
        found = rows.categories(given)
        entries = read_key(list(found.values) or [None], 0, len(found.values) + 1)
        return Key(entries.codes.take(found.codes), entries.levels)
