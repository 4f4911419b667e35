"""From a formula, or a fit's record of one, and the user's data to a source."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from .._execution.run import Run
from .._model.effects import key_of
from .._model.schema import Schema
from .._sources.changes import is_stored, read_only_once
from .._sources.tables import is_read_once, open_table
from .._sources.tables.base import CODED, Level, Request, Use, batch_rows
from .._sources.tables.beside import check_sized
from .._sources.tables.reader import Reader
from .._sources.tables.table import Hints, Table
from .._types import Array
from .coding import Levels, outlines_of
from .condition import choices_of, filtered, keeping_codes, of_model, uses_with
from .design import Design
from .effects import effects_of
from .grammar import Formula, parse_formula, refusal
from .instruments import with_instruments
from .kinds import column_uses, is_categorical, kind_of
from .learning import learnt, purpose_of_learning
from .levels import given_levels
from .matrix import Builder, OpenBuilder
from .nodes import Factor, columns_of
from .observed import Selection
from .open_source import OpenFormulaSource
from .source import FormulaSource
from .syntax import column_factor, parse_condition
from .terms import expand, factors_of


def open_formula(
    text: str,
    data: object,
    run: Run,
    *,
    weights: str | Array | None,
    keys: Mapping[str, str | Array],
    intercept: bool,
    drop: bool,
    read_options: Mapping[str, object] | None,
    storage_options: Mapping[str, object] | None = None,
    instrumented: bool = False,
    frequency: bool = False,
    where: str | None = None,
) -> FormulaSource:
    """Open the data of a fit. If it is ``instrumented``, X has the instruments too."""
    formula = parse_formula(text)
    if any(key_of(column) not in keys for columns in effects_of(formula) for column in columns):
        raise refusal(text, 'has fixed effects after its "|", which this function does not take.')
    if formula.instrumented is not None and not instrumented:
        raise refusal(text, "has instruments, which this function does not take. Use iv.")
    # The effects hold a constant, so a category drops its baseline whatever the formula says.
    absorbs = any(name.startswith(key_of("")) for name in keys)
    if data is None:
        raise TypeError("The data is missing. Pass a table or a path after the formula.")
    if is_read_once(data):
        purpose = "Absorbing effects" if absorbs else purpose_of_learning(formula.factors)
        if purpose is not None:
            raise read_only_once(purpose)
    weight_name = _name(weights)
    key_columns = {name: labels for name, labels in keys.items() if isinstance(labels, str)}
    roles = [name for name in (weight_name, *key_columns.values()) if name is not None]
    condition = parse_condition(where)
    table = _table_with(
        [*formula.columns, *roles, *_columns([condition] if condition else [])],
        data,
        read_options,
        storage_options,
        run.threads,
    )

    taken = {*roles, *_columns(formula.responses)}
    others = [name for name in table.ordinary if name not in taken]
    right = with_instruments(formula, others) if instrumented else expand(formula, others)
    factors = factors_of(right.terms)
    table.require(_columns(factors))
    uses = _uses(table, formula, factors, weight_name, key_columns.values())
    categorical = [factor for factor in factors if is_categorical(factor, uses)]
    levels = _given_levels(categorical, uses)

    arrays = _given_by_row(weights, keys)
    needed = uses_with(condition, table, uses)
    read = keeping_codes(needed, table, uses)
    # Cells have no type, so dates and booleans that the condition reads are labelled by their values.
    uses |= {name: read[name] for name in uses if read[name] != uses[name] and table.column(name).spelt}
    request = _request(read, categorical, levels, key_columns.values())
    compared = [name for name in _columns([condition] if condition else []) if needed[name] in CODED]
    only_keys = frozenset(key_columns.values()).difference(_columns(factors), compared)
    # Rows that are matched by position must be those that another reader would count.
    request = replace(request, blank_rows=bool(arrays), keys=only_keys, choices=choices_of(condition))
    reader = filtered(_reader(table, request, data, arrays, run), condition, needed, request, table)
    spelt = frozenset(
        name for name in key_columns.values() if table.column(name).spelt and uses[name] in CODED
    )
    selection = Selection(
        request=of_model(request, uses),
        weights=weight_name,
        keys=key_columns,
        spelt=spelt,
        drop=drop,
        frequency=frequency,
    )
    design = Design(
        responses=formula.responses,
        terms=right.terms,
        intercept=absorbs or (intercept and right.intercept),
        # How a table stores a category is no part of the model.
        uses={name: "category" if uses[name] == "text" else uses[name] for name in _columns(factors)},
        levels=levels,
    )
    design = learnt(design, reader, selection, run)
    unknown = tuple(factor for factor in categorical if factor.text not in levels)
    if unknown:
        outlines = outlines_of(design.terms, design.intercept, {factor.text for factor in categorical})
        builder = OpenBuilder(design, selection, tuple(outlines), unknown)
        source: FormulaSource = OpenFormulaSource(reader, builder, table)
    else:
        source = FormulaSource(reader, Builder(design, selection), design.schema())
    source.may_change = table.may_change or is_stored(data) or is_stored(reader.beside.weights)
    return source


def open_encoded(
    schema: Schema,
    data: object,
    run: Run,
    *,
    weights: str | Array | None,
    read_options: Mapping[str, object] | None,
    storage_options: Mapping[str, object] | None = None,
    responses: bool = False,
    keys: Mapping[str, str | Array] | None = None,
    refuse_unseen: bool = True,
    where: str | None = None,
) -> FormulaSource:
    """Open new rows for a model that was fitted with a formula. With ``responses`` they bring their y."""
    design = Design.restore(schema)
    if responses:
        design = design.with_responses(parse_formula((schema.encoding or {})["formula"]).responses)
    else:
        schema = replace(schema, targets=())
    weight_name = _name(weights)
    uses = dict(design.uses)
    if weight_name is not None:
        uses[weight_name] = "number"
    key_columns = {name: labels for name, labels in (keys or {}).items() if isinstance(labels, str)}
    only_keys = frozenset(key_columns.values()).difference(uses)
    condition = parse_condition(where)
    others = _columns([*design.responses, *([condition] if condition else [])])
    table = _table_with([*uses, *others, *only_keys], data, read_options, storage_options, run.threads)
    uses = column_uses(design.responses, [], lambda name: table.column(name).kind) | uses
    categorical = [factor for factor in factors_of(design.terms) if factor.text in design.levels]
    uses |= {name: _use_of_key(table, name) for name in sorted(only_keys)}
    needed = uses_with(condition, table, uses)
    request = _request(keeping_codes(needed, table, uses), categorical, design.levels, key_columns.values())
    request = replace(request, blank_rows=True, fitting=False, keys=only_keys)
    reader = filtered(
        _reader(table, request, data, _given_by_row(weights, keys or {}), run),
        condition,
        needed,
        request,
        table,
    )
    selection = Selection(request=of_model(request, uses), weights=weight_name, keys=key_columns)
    builder = Builder(design=design, selection=selection, refuse_unseen=refuse_unseen)
    return FormulaSource(reader, builder, schema)


def _name(given: str | Array | None) -> str | None:
    return given if isinstance(given, str) else None


def _columns(factors: Sequence[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in columns_of(factor.node)))


def _table_with(
    columns: Sequence[str],
    data: object,
    read_options: Mapping[str, object] | None,
    storage_options: Mapping[str, object] | None,
    threads: int,
) -> Table:
    hints = Hints(
        read_options=read_options, storage_options=storage_options, expected=columns, threads=threads
    )
    table = open_table(data, hints)
    table.require(columns)
    return table


def _uses(
    table: Table, formula: Formula, factors: Sequence[Factor], weights: str | None, keys: Iterable[str]
) -> dict[str, Use]:
    """Settle what each column must hold, those of the weights and the keys included."""

    def stored(name: str) -> Use:
        column = table.column(name)
        return column.kind if column.order is None else "category"

    numeric = list(formula.responses)
    if weights is not None:
        numeric.append(column_factor(weights))
    uses = column_uses(numeric, factors, stored)
    for response in formula.responses:
        kind_of(response, uses)
    for factor in factors:
        name = factor.column
        if name and not factor.explicit and uses[name] == "number" and stored(name) == "category":
            raise ValueError(
                f"Column {name!r} is declared categorical, but the model also computes with it. "
                "Put it in C() where its levels are meant, or convert it to numbers."
            )
    for name in keys:
        uses.setdefault(name, _use_of_key(table, name))
    return uses


def _use_of_key(table: Table, name: str) -> Use:
    column = table.column(name)  # cells that are dates must be read as such, to put folds in order
    return "date" if column.spelt and column.kind == "date" else "category"


def _given_levels(categorical: Sequence[Factor], uses: Mapping[str, Use]) -> dict[str, tuple[Level, ...]]:
    levels = {factor.text: given_levels(factor, uses) for factor in categorical}
    return {text: given for text, given in levels.items() if given is not None}


def _request(
    uses: Mapping[str, Use], categorical: Sequence[Factor], levels: Levels, keys: Iterable[str]
) -> Request:
    coded = set(keys)
    dates = {name for name in coded if uses[name] in ("date", "duration")}
    known = {}
    for factor in categorical:
        if factor.column is not None:
            coded.add(factor.column)
            dates.discard(factor.column)
            if factor.text in levels:
                known[factor.column] = levels[factor.text]
    return Request(
        uses=uses,
        batch_rows=batch_rows(len(uses)),
        also_coded=frozenset(coded),
        dates=frozenset(dates),
        levels=known,
    )


def _given_by_row(weights: str | Array | None, keys: Mapping[str, str | Array]) -> dict[str, Array]:
    given = {"weights": weights, **keys}
    return {what: each for what, each in given.items() if not isinstance(each, str | None)}


def _reader(table: Table, request: Request, data: object, arrays: Mapping[str, Array], run: Run) -> Reader:
    """Fix the columns, and put arrays of weights and labels beside them."""
    check_sized(arrays)
    return table.select_beside(request, arrays, data, run) if arrays else table.select(request)
