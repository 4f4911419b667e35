"""The condition of ``where``. As in SQL, a comparison with a missing value is unknown, and so not true."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._backends import Key
from .._sources.buffers import text_array
from .._sources.tables.base import CODED, Request, Spelling, Use
from .._sources.tables.batch import Batch, Beside, Numbers
from .._sources.tables.choices import Choice
from .._sources.tables.decode import Decoder
from .._sources.tables.filtered import FilteredReader
from .._sources.tables.parts import RawBatch
from .._sources.tables.reader import Reader
from .._sources.tables.table import Table
from .._types import Bools, Floats
from .integers import numbers_of
from .kinds import column_uses, kind_of
from .nodes import Call, Factor, Node, Variable, columns_of, text_comparison
from .operations import COMPARISONS, LOGIC
from .syntax import IN_CONDITION
from .tokens import shown
from .values import Rows

_UNKNOWN = 0.5
"""Between false and true, so that "and" is the minimum, "or" the maximum, and "not" 1 less (Kleene)."""


def uses_with(condition: Factor | None, table: Table, uses: Mapping[str, Use]) -> dict[str, Use]:
    """Add a condition's columns to those of a model. A category that it computes with is read as numbers."""
    merged = dict(uses)
    if condition is None:
        return merged
    _refuse_dates_beside_numbers(condition.node, table)

    def stored(name: str) -> Use:
        column = table.column(name)  # Cells such as 007 may be compared with text as well as with numbers.
        return "category" if column.spelt and column.kind == "number" else column.kind

    for name, use in column_uses([], [condition], stored).items():
        if name not in merged or (merged[name] in CODED and use not in CODED):
            merged[name] = use
    if kind_of(condition, merged, IN_CONDITION) != "boolean":
        raise TypeError(f"{shown(condition.text)} {IN_CONDITION} is not true or false. Compare it: x > 0.")
    return merged


def _refuse_dates_beside_numbers(node: Node, table: Table) -> None:
    """Refuse to compare dates with numbers, in either order. All the rows would pass, or none."""
    if not isinstance(node, Call):
        return
    for argument in node.arguments:
        _refuse_dates_beside_numbers(argument, table)
    sides = [argument for argument in node.arguments if list(columns_of(argument))]
    if node.operation not in COMPARISONS or len(sides) != 1 or not isinstance(sides[0], Variable):
        return
    name = sides[0].name
    column = table.column(name)
    comparison = text_comparison(node)
    if comparison is None and column.kind == "date":  # Without its quotes, 2024-01-31 is 1992.
        raise TypeError(
            f"Column {name!r} holds dates, but is compared with a number {IN_CONDITION}. "
            "Write a date in quotes: '2024-01-31'."
        )
    if comparison is not None and column.spelt and column.kind == "number":
        from .._sources.tables.dates import SERIALS, is_date

        for text in filter(is_date, comparison.texts):
            raise TypeError(
                f"Column {name!r} holds numbers, but is compared with {text!r} {IN_CONDITION}. {SERIALS}"
            )


def keeping_codes(read: Mapping[str, Use], table: Table, model: Mapping[str, Use]) -> dict[str, Use]:
    """Keep as labels the categories that are cells of text, even if the condition computes with them.

    As numbers, the code 02134 would lose its zero, and 250.1 and 250.10 would merge.
    """
    changed = [name for name in model if model[name] == "category" and read[name] == "number"]
    codes = [name for name in changed if table.column(name).spelling]
    return {**read, **dict.fromkeys(codes, "category")}


def of_model(request: Request, columns: Collection[str]) -> Request:
    """Leave out the columns that only the condition reads. A missing value in them drops no row."""
    return replace(request, uses={name: use for name, use in request.uses.items() if name in columns})


def filtered(
    reader: Reader, condition: Factor | None, uses: Mapping[str, Use], request: Request, table: Table
) -> Reader:
    """Filter by a condition that has these ``uses`` for its columns."""
    if condition is None:
        return reader
    spellings = {name: table.column(name).spelling for name in uses if uses[name] != request.uses[name]}
    codes = {name: spelling for name, spelling in spellings.items() if spelling}
    return FilteredReader(reader, _Condition(node=condition.node, uses=uses, codes=codes), request.batch_rows)


def choices_of(condition: Factor | None) -> dict[str, Choice]:
    """Return the labels that a condition asks for or bars, by column."""
    found: dict[str, Choice] = {}
    for name, choice in _choices(condition.node, is_true=True) if condition else ():
        found[name] = found.get(name, Choice()) & choice
    return found


def _choices(node: Node, is_true: bool) -> Iterator[tuple[str, Choice]]:
    """Yield what follows where a node is true, or where it is false."""
    if not isinstance(node, Call):
        return
    if node.operation == "logical_not":
        yield from _choices(node.arguments[0], not is_true)
    elif node.operation == ("logical_and" if is_true else "logical_or"):
        for argument in node.arguments:
            yield from _choices(argument, is_true)
    elif node.operation in ("equal", "not_equal", "isin"):
        comparison = text_comparison(node)
        if comparison is not None and isinstance(comparison.subject, Variable):
            texts = frozenset(comparison.texts)
            is_among = is_true == (node.operation != "not_equal")
            yield comparison.subject.name, Choice(allowed=texts) if is_among else Choice(barred=texts)


def _numbers_of_codes(name: str, key: Key, spelling: Spelling) -> Numbers:
    """Read the levels of a category as the cells of a column of numbers."""
    from .._sources.tables.cells import Cells, decimal_marks

    labels = np.append(key.levels, 0)  # the last is for a null, whose code is -1
    if labels.dtype.kind == "i":
        return numbers_of(labels)[key.codes]
    text = text_array(map(str, labels))
    cells = Cells(
        name=name,
        sample=lambda: text,
        options=spelling.options,
        where=lambda row: IN_CONDITION,
        decimal=spelling.options.decimal or (None if decimal_marks(text) else spelling.usual_mark),
    )
    raw = RawBatch(columns={name: cells.read(text, "number")}, n=len(text))
    levels = Decoder(Request(uses={name: "number"}, batch_rows=raw.n)).decode(raw, 0, Beside())
    numbers = levels.numbers[name]
    if name in levels.nulls:
        numbers = replace(numbers, array=np.where(levels.nulls[name], np.nan, numbers.array))
    return numbers[key.codes]


@dataclass(frozen=True)
class _Condition:
    node: Node
    uses: Mapping[str, Use]
    codes: Mapping[str, Spelling]
    """The columns that come as labels, and are needed as numbers."""

    def __call__(self, batch: Batch) -> Bools:
        spelt = {
            name: _numbers_of_codes(name, batch.categories[name], spelling)
            for name, spelling in self.codes.items()
        }
        batch = replace(batch, numbers={**batch.numbers, **spelt})
        return np.broadcast_to(np.equal(self._truth(self.node, batch), 1), batch.n)

    def _truth(self, node: Node, batch: Batch) -> Floats:
        if isinstance(node, Call) and node.operation in LOGIC:
            sides = [self._truth(argument, batch) for argument in node.arguments]
            if node.operation == "logical_not":
                return 1 - sides[0]
            join = np.minimum if node.operation == "logical_and" else np.maximum
            return np.asarray(join(sides[0], sides[1]))
        nulls = [batch.nulls[name] for name in columns_of(node) if name in batch.nulls]
        if not nulls:
            truth = Rows(batch, self.uses).as_numbers(node).true_values
        else:
            present = np.flatnonzero(~np.logical_or.reduce(nulls))
            truth = np.full(batch.n, np.nan)
            truth[present] = Rows(batch, self.uses, present).as_numbers(node).true_values
        undefined = np.isnan(truth)
        for name in batch.numbers.keys() & columns_of(node):  # where() and powers can lose a NaN
            undefined = undefined | np.isnan(batch.numbers[name].array)
        return np.where(undefined, _UNKNOWN, truth) if undefined.any() else truth
