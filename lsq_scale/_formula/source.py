"""A formula and a table as a source of numeric blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np

from .._backends import Block, is_instance
from .._execution.merge import merge_all
from .._execution.run import Run
from .._model.schema import Schema
from .._sources.arrays import ArraySource
from .._sources.base import Source
from .._sources.tables import open_table
from .._sources.tables.base import Batch, Cursor, Level, Request, Table, Use
from .._types import Array, Labels
from .design import Design
from .grammar import Formula, parse_formula
from .kinds import column_uses, is_categorical, kind_of
from .levels import find_levels, given_levels
from .matrix import Builder
from .nodes import Factor, columns_of
from .observed import Selection
from .syntax import column_factor, parse_factor
from .terms import expand, factors_of
from .tokens import tokens_of

T = TypeVar("T")


class FormulaSource(Source):
    """`reduce` visits the observations alone. `map` and `blocks` give every row, with NaN for the others."""

    def __init__(
        self, table: Table, design: Design, selection: Selection, schema: Schema, scans: int
    ) -> None:
        self._table, self._builder, self._request = table, Builder(design, selection), selection.request
        self.schema, self.intercept, self.n_rows, self.scans = schema, design.intercept, table.n_rows, scans

    def count_rows(self, run: Run) -> int:
        if self.n_rows is None:
            self.n_rows = self._table.count_rows(run)
            self.scans += 1
        return self.n_rows

    def reduce(self, work: Callable[[Block], T | None], merge: Callable[[T, T], T], run: Run) -> T | None:
        if run.offsets:
            self.count_rows(run)
        visit = partial(_reduce_part, self._builder, work, merge, run.block_values)
        result, n = self._table.reduce(visit, partial(_merge_counted, merge), run) or (None, None)
        if n == 0 and self._request.fitting:
            self._builder.selection.refuse_empty_columns(self._table, run)
        return result

    def map(self, work: Callable[[Block], Array], width: int, run: Run) -> Array:
        visit = partial(_map_part, self._builder, work, width, run.block_values)
        lazy = self._table.lazy_map(visit, width)
        if lazy is not None:
            return lazy
        parts = self._table.reduce(partial(_listed, visit), add, run) or [np.empty((0, width))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def blocks(self, run: Run) -> Iterator[Block]:
        """Yield the blocks in order, on the calling thread and in flat memory."""
        done = 0
        for cursor in self._table.cursors(run):
            for batch in cursor.each(self._request, lambda batch: batch):
                yield from self._builder.whole_blocks(replace(batch, offset=done), run.block_values)
                done += batch.n


def _reduce_part(
    builder: Builder, work: Callable[[Block], T | None], merge: Callable[[T, T], T], size: int, cursor: Cursor
) -> tuple[T | None, int] | None:
    """Return a part's result, and the count of its observations."""
    # glibc gives freed memory back unless it has seen a block half as large freed (see mallopt). Without this
    # one, which is never touched, the pages of every batch are mapped afresh, at half the cost of the pass.
    np.empty(24 * 2**20, dtype=np.uint8)

    counted = partial(_merge_counted, merge)

    def reduce_batch(batch: Batch) -> tuple[T | None, int] | None:
        blocks = builder.blocks(batch, size)
        return merge_all(((work(block), block.n) for block in blocks if block.n or block.dropped), counted)

    return merge_all(cursor.each(builder.selection.request, reduce_batch), counted)


def _merge_counted(
    merge: Callable[[T, T], T], a: tuple[T | None, int], b: tuple[T | None, int]
) -> tuple[T | None, int]:
    return merge_all((a[0], b[0]), merge), a[1] + b[1]


def _map_part(
    builder: Builder, work: Callable[[Block], Array], width: int, size: int, cursor: Cursor
) -> Array:
    results = cursor.each(
        builder.selection.request, lambda batch: [*map(work, builder.whole_blocks(batch, size))]
    )
    return np.concatenate([np.empty((0, width)), *(array for arrays in results for array in arrays)])


def _listed(visit: Callable[[Cursor], Array], cursor: Cursor) -> list[Array]:
    return [visit(cursor)]


def open_formula(
    text: str,
    data: Any,
    run: Run,
    *,
    weights: Any,
    keys: Mapping[str, Any],
    intercept: bool,
    drop: bool,
    read_options: Mapping[str, Any] | None,
) -> FormulaSource:
    """Open the data of a fit, reading it once if there are levels to find."""
    formula = parse_formula(text)
    if data is None:
        raise TypeError("The data is missing. Pass a table or a path after the formula.")
    weight_name = weights if isinstance(weights, str) else None
    key_columns = {name: labels for name, labels in keys.items() if isinstance(labels, str)}
    roles = [name for name in (weight_name, *key_columns.values()) if name is not None]
    table = open_table(data, read_options, [*formula.columns, *roles], run.threads)
    table.require([*formula.columns, *roles])
    taken = {*roles, *(name for factor in formula.responses for name in columns_of(factor.node))}
    right = expand(formula, [name for name in table.ordinary if name not in taken])
    factors = factors_of(right.terms)
    needed = {name: None for factor in factors for name in columns_of(factor.node)}
    table.require(needed)

    uses = _uses(table, formula, factors, weight_name, list(key_columns.values()))
    categorical = [factor for factor in factors if is_categorical(factor, uses)]
    levels = {each.text: given for each in categorical if (given := given_levels(each, uses)) is not None}
    arrays = _arrays(weights, keys)
    # Rows that are matched by position must be those that another reader would count.
    request = Request(uses, _column_levels(categorical, levels), blank_rows=bool(arrays))
    scans, key_levels = _select(table, request, data, arrays, run)
    selection = Selection(request, weight_name, {**key_columns, **key_levels}, drop)
    if unknown := [factor for factor in categorical if factor.text not in levels]:
        levels.update(find_levels(unknown, table, selection, run))
        scans += 1
    # How a table stores a category is no part of the model.
    recorded = {name: "category" if uses[name] == "text" else uses[name] for name in needed}
    design = Design(formula.responses, right.terms, intercept and right.intercept, recorded, levels)
    return FormulaSource(table, design, selection, design.schema(), scans)


def _uses(
    table: Table, formula: Formula, factors: list[Factor], weights: str | None, keys: list[str]
) -> dict[str, Use]:
    """Settle what each column must hold, those of the weights and the labels included."""

    def kind(name: str) -> Use:
        column = table.column(name)
        return column.kind if column.order is None else "category"

    numeric = [*formula.responses, *([] if weights is None else [column_factor(weights)])]
    uses = column_uses(numeric, factors, kind)
    for factor in formula.responses:
        kind_of(factor, uses)
    for name in (each.column for each in factors if each.column and not each.explicit):
        if uses[name] == "number" and kind(name) == "category":
            raise ValueError(
                f"Column {name!r} is declared categorical, but the model also computes with it. "
                "Put it in C() where its levels are meant, or convert it to numbers."
            )
    for labels in set(keys) - set(uses):
        column = table.column(labels)
        typed = column.spelt and column.kind != "text" and not column.codes
        uses[labels] = column.kind if typed else "category"
    return uses


def open_encoded(
    schema: Schema, data: Any, run: Run, *, weights: Any, read_options: Mapping[str, Any] | None
) -> FormulaSource:
    """Open new rows for a model that was fitted with a formula."""
    design = Design.restore(schema)
    weight_name = weights if isinstance(weights, str) else None
    uses: dict[str, Use] = {**design.uses, **({} if weight_name is None else {weight_name: "number"})}
    table = open_table(data, read_options, uses, run.threads)
    table.require(uses)
    request = Request(
        uses, _column_levels(factors_of(design.terms), design.levels), blank_rows=True, fitting=False
    )
    scans, _ = _select(table, request, data, _arrays(weights, {}), run)
    return FormulaSource(table, design, Selection(request, weight_name), replace(schema, targets=()), scans)


def with_responses(schema: Schema, data: Any, read_options: Mapping[str, Any] | None) -> Schema:
    """Append a formula's responses to its terms, so that any table gives them beside the fit's columns."""
    design = Design.restore(schema)
    formula = parse_formula((schema.encoding or {})["formula"])
    table = open_table(data, read_options, formula.columns, 1)
    table.require(formula.columns)
    uses = {**column_uses(formula.responses, [], lambda name: table.column(name).kind), **design.uses}
    terms = [
        (parse_factor(tokens_of(f"I(1 * {each.text})")) if is_categorical(each, uses) else each,)
        for each in formula.responses
    ]
    return replace(design, terms=(*design.terms, *terms), uses=uses).schema()


def _column_levels(
    factors: list[Factor], levels: Mapping[str, tuple[Level, ...]]
) -> dict[str, tuple[Level, ...]]:
    return {each.column: levels[each.text] for each in factors if each.column and each.text in levels}


def _arrays(weights: Any, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the two that are given row by row."""
    given = {"weights": weights, **keys}
    return {what: each for what, each in given.items() if not isinstance(each, str | None)}


def _select(
    table: Table, request: Request, data: Any, arrays: dict[str, Any], run: Run
) -> tuple[int, dict[str, Labels]]:
    """Fix the columns, and put arrays of weights and labels beside them. Return the reads that this took."""
    table.select(request)
    if not arrays:
        return 0, {}
    scans = int(table.n_rows is None)
    n = table.count_rows(run) if table.n_rows is None else table.n_rows
    arrays = {
        what: each.compute() if hasattr(each, "__dask_graph__") else each for what, each in arrays.items()
    }
    for what, given in arrays.items():
        sized = isinstance(given, Sized) and getattr(given, "shape", None) != ()
        if not sized or len(given) != n:
            found = f"has {len(given):,}" if sized else f"is {given!r}"
            raise ValueError(
                f"The table has {n:,} rows, but {what} {found}. Pass a value for each, or a column's name."
            )
    rows = data[[]] if is_instance(data, "pandas", "DataFrame") else np.empty((n, 0))
    keys = {name: labels for name, labels in arrays.items() if name != "weights"}
    levels = {}
    for block in ArraySource(rows, None, arrays.get("weights"), keys).blocks(Run(1, block_values=2**62)):
        table.beside = {name: key.codes for name, key in block.keys.items()}
        levels = {name: key.levels for name, key in block.keys.items()}
        if block.w is not None:
            table.beside = {**table.beside, "weights": block.w.astype(np.float64)}
    return scans, levels
