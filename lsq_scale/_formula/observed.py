"""Which rows of a batch a model uses. The others are left out while the columns are still narrow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from .._backends import Key
from .._backends.exact_columns import Extended
from .._sources.labels import with_one_spelling
from .._sources.screening import (
    check_frequencies,
    check_weights,
    infinite_value,
    kept_rows,
    missing_value,
)
from .._sources.tables.base import Request
from .._sources.tables.batch import Batch
from .._types import Bools, Floats
from .values import Rows

_SAMPLE_ROWS = 48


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
    keys: Mapping[str, str] = field(default_factory=dict)
    """The column of each key that does not lie beside the table."""
    spelt: frozenset[str] = frozenset()
    """Those of these columns that come as cells of no declared type."""
    drop: bool = True
    frequency: bool = False
    """Whether each weight is the number of equal rows that its row stands for."""

    def observations(self, batch: Batch) -> Iterator[Observed]:
        """Yield the observations of a batch, from so few rows at a time that they can be copied."""
        return map(self.observe, batch.split(self.request.batch_rows))

    def observe(self, batch: Batch) -> Observed:
        """Screen every row of a batch."""
        missing = {name: self._missing(batch, name) for name in self.request.uses}
        w = self.weights_of(batch)
        if self.frequency:
            check_frequencies(w, self.drop, batch.places.of_row)
        elif w is not None:
            _refuse_unusable_weights(w, batch)
        # A row of weight zero is no observation, whatever else it lacks.
        weighed = w != 0 if w is not None and self.request.fitting else None
        missing_beside = {
            f"The {name} label": key.codes < 0 for name, key in batch.beside.keys.items() if not key.complete
        }
        if w is not None:
            missing_beside["weights"] = np.isnan(w)
        if not self.drop:
            _refuse_missing(missing, missing_beside, weighed, batch)

        gaps = [mask for mask in (*missing.values(), *missing_beside.values()) if mask is not None]
        kept, dropped = kept_rows(gaps, weighed, w if self.frequency else None)
        rows = Rows(batch, self.request.uses, kept)
        return Observed(rows=rows, w=None if w is None else rows.taken(w), dropped=dropped)

    def empty_columns(self, batch: Batch) -> set[str]:
        """Return the columns in which every value of a batch is missing."""
        masks = {name: self._missing(batch, name) for name in self.request.uses}
        return {name for name, mask in masks.items() if mask is not None and mask.all()}

    def keys_of(self, rows: Rows) -> dict[str, Key]:
        keys = {name: rows.categories(column) for name, column in self.keys.items()}
        keys.update({name: with_one_spelling(keys[name]) for name in keys if self.keys[name] in self.spelt})
        keys.update({name: rows.taken_key(key) for name, key in rows.batch.beside.keys.items()})
        return keys

    def weights_of(self, batch: Batch) -> Floats | None:
        """Return the weights, with NaN for a missing one."""
        if self.weights is None:
            return batch.beside.weights
        w = batch.numbers[self.weights].true_values
        nulls = batch.nulls.get(self.weights)
        return w if nulls is None else np.where(nulls, np.nan, w)

    def _missing(self, batch: Batch, name: str) -> Bools | None:
        """Return the rows in which a column is null or NaN, if there may be some. Refuse infinity."""
        nulls = batch.nulls.get(name)
        column = batch.numbers.get(name)
        if column is None or not (column.resolution or isinstance(column.exact, Extended)):
            return nulls  # of codes or integers
        finite = np.isfinite(column.array)
        if finite.all():
            return nulls
        missing = np.isnan(column.array)
        if nulls is not None:
            missing |= nulls
        usable = finite | missing
        if self.request.fitting and not usable.all():
            place = batch.places.of_row(int(usable.argmin()))
            raise infinite_value(f"Column {name!r}{place}")
        return missing


def seems_complete(batch: Batch) -> bool:
    """Tell whether a batch has no null, and no NaN among a few of its rows."""
    step = max(batch.n // _SAMPLE_ROWS, 1)
    return not batch.nulls and not np.isnan([each.array[::step] for each in batch.numbers.values()]).any()


def _refuse_unusable_weights(w: Floats, batch: Batch) -> None:
    unusable = (w < 0) | (w == np.inf)
    if unusable.any():
        row = int(unusable.argmax())
        check_weights(w[row], w[row], batch.places.of_row(row))


def _refuse_missing(
    columns: Mapping[str, Bools | None], beside: Mapping[str, Bools], weighed: Bools | None, batch: Batch
) -> None:
    def first_row(mask: Bools | None) -> int | None:
        if mask is None:
            return None
        rows = np.flatnonzero(mask if weighed is None else mask & weighed)
        return int(rows[0]) if len(rows) else None

    for name, mask in columns.items():
        row = first_row(mask)
        if row is not None:
            raise missing_value(f"Column {name!r}{batch.places.of_row(row)}")
    for subject, mask in beside.items():
        if first_row(mask) is not None:
            raise missing_value(subject)
