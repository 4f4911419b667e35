"""The values of columns and factors in the rows of a batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .._backends import Key
from .._backends.exact_columns import EXACT, Durations, Extended, Integers
from .._sources.tables.base import CODED, Use
from .._sources.tables.batch import Batch, Numbers, Times
from .._sources.tables.decode import PER_DAY
from .._types import EPS, Bools, Ints
from .arithmetic import among, apply, constant, is_constant
from .integers import (
    DIVISIONS,
    Whole,
    computed,
    numbers_of,
    whole_arguments,
    whole_column,
    whole_values,
)
from .nodes import (
    Call,
    Constant,
    Factor,
    Node,
    Transformed,
    Variable,
    columns_of,
    equated_columns,
    text_comparison,
)
from .operations import COMPARISONS, KEEP_INTEGERS, LOGIC
from .tokens import shown

Scalar = TypeVar("Scalar", bound=np.generic)

_NARROW: dict[float, type[np.floating]] = {
    float(np.finfo(kind).eps): kind for kind in (np.float16, np.float32)
}
_SHOW_LAST_DIGITS = COMPARISONS | (KEEP_INTEGERS - {"multiply", "power", "square"})
"""The operations whose result can hang on the last digit of an argument. A product only rounds."""


class Rows:
    """The rows of a batch that are ``kept``, or all of them. No column is null in any."""

    def __init__(self, batch: Batch, uses: Mapping[str, Use], kept: Ints | None = None) -> None:
        self.batch = batch
        self.uses = uses
        self.kept = kept
        self.n = batch.n if kept is None else len(kept)
        self._numbers: dict[str, Numbers] = {}
        self._categories: dict[str, Key] = {}
        self._transformed: dict[Transformed, list[Numbers]] = {}

    def place(self, row: int) -> str:
        """Say for a message where a row comes from."""
        return self.batch.places.of_row(row if self.kept is None else int(self.kept[row]))

    def taken(self, array: NDArray[Scalar]) -> NDArray[Scalar]:
        # No position is out of bounds, and of NumPy's ways with one, wrapping costs least.
        return array if self.kept is None else array.take(self.kept, mode="wrap")

    def taken_key(self, key: Key) -> Key:
        return key if self.kept is None else Key(codes=self.taken(key.codes), levels=key.levels)

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            column = self.batch.numbers[name]
            if self.kept is not None:
                exact = None if column.exact is None else column.exact[self.kept]
                column = replace(column, array=self.taken(column.array), exact=exact)
            self._numbers[name] = column.recentred()
        return self._numbers[name]

    def categories(self, name: str) -> Key:
        if name not in self._categories:
            self._categories[name] = self.taken_key(self.batch.categories[name])
        return self._categories[name]

    def as_categories(self, node: Node) -> Key:
        """Evaluate an expression as a category. Where it is undefined, its value is NaN."""
        if isinstance(node, Variable):
            return self.categories(node.name)
        numbers = self.as_numbers(node)
        values = numbers.true_values
        if _is_long(node, numbers) and np.isfinite(values).all():
            with np.errstate(all="ignore"):
                whole = whole_values(node, self._whole)
            values = values if whole is None else whole
        levels, codes = np.unique(values, return_inverse=True)
        return Key(codes=codes.astype(np.int32), levels=levels)

    def finite(self, factor: Factor) -> Numbers:
        """Evaluate a factor for a fit, and refuse a row in which it is infinite or undefined."""
        numbers = self.as_numbers(factor.node)
        if factor.column is not None:  # whose rows have been screened
            return numbers
        finite = np.isfinite(numbers.array)
        if finite.all():
            return numbers
        row = int(finite.argmin())
        names = [name for name in dict.fromkeys(columns_of(factor.node)) if self.uses[name] == "number"]
        values = " and ".join(f"{name} is {self.numbers(name).true_values[row]:g}" for name in names[:4])
        raise ValueError(
            f"{shown(factor.text)} is {'undefined' if np.isnan(numbers.array[row]) else 'infinity'} "
            f"where {values or 'it is computed'}{self.place(row)}. Remove those rows, or change the term."
        )

    def _columns(self, node: Transformed) -> list[Numbers]:
        """Evaluate all the columns of a transform, once."""
        if node not in self._transformed:
            assert node.state is not None
            x = self.as_numbers(node.arguments[0])
            try:
                with np.errstate(all="ignore"):
                    arrays = node.transform.columns(x, node.state)
            except ValueError as error:
                raise ValueError(f"{node.operation}() of {shown(next(columns_of(node)))} {error}") from None
            self._transformed[node] = [
                Numbers(array=each, resolution=max(EPS, x.resolution)) for each in arrays
            ]
        return self._transformed[node]

    def as_numbers(self, node: Node) -> Numbers:
        """Evaluate an expression as numbers, in which true is 1. It has passed `kind_of`."""
        if isinstance(node, Variable):
            return self.numbers(node.name)
        if isinstance(node, Constant):
            assert not isinstance(node.value, str)
            return constant(node.value)
        if isinstance(node, Transformed):
            return self._columns(replace(node, column=0))[node.column]
        comparison = text_comparison(node)
        if comparison is not None and isinstance(comparison.subject, Variable):
            name = comparison.subject.name
            if self.uses[name] in CODED:
                return _compared(self.categories(name), comparison.texts, equal=node.operation != "not_equal")
            times = self.batch.times[name]
            if node.operation == "isin":
                moments = [_ticks(times, text) for text in comparison.texts]
                exact = [ticks for ticks, rest in moments if not rest and abs(ticks) < 2**63]
                return Numbers(array=np.isin(self.taken(times.ticks), exact).astype(np.float64))
            signs = self.taken(_signs(times, comparison.texts[0]))
            sides = (signs, 0) if node.arguments[0] is comparison.subject else (0, signs)
            return Numbers(array=getattr(np, node.operation)(*sides).astype(np.float64))
        pair = equated_columns(node)
        if pair and self.uses[pair[0]] in CODED:
            same = _same_labels(*map(self.categories, pair))
            return Numbers(array=(same if node.operation == "equal" else ~same).astype(np.float64))
        node = self._in_stored_precision(node)
        self._refuse_lost_digits(node)
        evaluated = node.arguments[:1] if node.operation == "isin" else node.arguments
        arguments = [self.as_numbers(argument) for argument in evaluated]
        if not _compares_exact_columns(node, arguments):
            arguments = list(map(_as_floats, arguments))
        with np.errstate(all="ignore"):
            whole = self._in_integers(node, arguments)
            if whole is not None:
                return whole
            if node.operation == "isin":
                return among(
                    arguments[0], [each.value for each in node.arguments[1:] if isinstance(each, Constant)]
                )
            return apply(node.operation, arguments)

    def _in_stored_precision(self, call: Call) -> Call:
        """Round the fractions that a narrow column is compared with as its values were, as NumPy does."""
        names = [each.name for each in call.arguments if isinstance(each, Variable)]
        if call.operation not in COMPARISONS or len(names) != 1:
            return call
        narrow = _NARROW.get(self.batch.numbers[names[0]].resolution)
        if narrow is None:
            return call
        with np.errstate(over="ignore"):
            arguments = [_rounded(argument, narrow) for argument in call.arguments]
        return replace(call, arguments=tuple(arguments))

    def _refuse_lost_digits(self, call: Call) -> None:
        """Refuse to look at the last digits of long integers that have come as floats."""
        numbers = [each.value for each in call.arguments if isinstance(each, Constant)]
        long = [float(value) for value in numbers if isinstance(value, int) and abs(value) >= EXACT]
        if call.operation != "remainder" and not (long and call.operation in COMPARISONS):
            return
        for name in (each.name for each in call.arguments if isinstance(each, Variable)):
            column = _as_floats(self.numbers(name))
            if not column.resolution or column.exact is not None:
                continue
            values = column.true_values
            lost = np.isin(values, long) if call.operation in COMPARISONS else np.abs(values) >= EXACT
            lost &= np.isfinite(values)
            if lost.any():
                row = int(lost.argmax())
                raise ValueError(
                    f"Column {name!r}{self.place(row)} holds {float(values[row])!r} as a float, which has "
                    "lost the last digits that the expression needs. Store it as 64-bit integers, or as text."
                )

    def _in_integers(self, call: Call, arguments: list[Numbers]) -> Numbers | None:
        """Evaluate a call exactly, if its arguments are integers of which float64 would round some."""
        if call.operation not in _SHOW_LAST_DIGITS or not self.n:
            return None
        if not any(map(_is_long, call.arguments, arguments)):
            return None
        given = whole_arguments(call, self._whole)
        whole = None if given is None else computed(call.operation, given)
        if whole is None:
            return None
        if all(map(is_constant, arguments)):
            numbers = constant(int(whole[0]))
        else:
            numbers = numbers_of(np.broadcast_to(whole, self.n))
        # Integers have no infinity and no NaN, so those rows are left to the floats.
        undefined = ~np.isfinite(sum(0.0 * each.array for each in arguments))
        if call.operation in DIVISIONS:
            undefined = undefined | (arguments[1].true_values == 0)
        if not undefined.any():
            return numbers
        rounded = np.nan if call.operation == "isin" else apply(call.operation, arguments).true_values
        return Numbers(
            array=np.where(undefined, rounded - numbers.origin, numbers.array), origin=numbers.origin
        )

    def _whole(self, node: Variable | Call) -> Whole | None:
        """Return a column or a condition as integers, or None for anything else."""
        if isinstance(node, Variable):
            return whole_column(self.numbers(node.name))
        if node.operation not in COMPARISONS | LOGIC:
            return None
        return np.atleast_1d(self.as_numbers(node).array == 1).astype(np.int64)


def _compares_exact_columns(call: Call, arguments: list[Numbers]) -> bool:
    return (
        call.operation in COMPARISONS
        and all(isinstance(argument, Variable) for argument in call.arguments)
        and all(each.exact is not None or not each.resolution for each in arguments)
    )


def _as_floats(numbers: Numbers) -> Numbers:
    """Round decimals and durations as a formula's constants are, so that the decimal 1.10 equals 1.1."""
    if isinstance(numbers.exact, Extended | Durations):
        return Numbers(array=numbers.true_values, resolution=EPS)
    return numbers


def _rounded(node: Node, narrow: type[np.floating]) -> Node:
    if not isinstance(node, Constant) or not isinstance(node.value, float):
        return node
    value = float(narrow(node.value))
    return Constant(value) if np.isfinite(value) else node


def _is_long(node: Node, numbers: Numbers) -> bool:
    """Tell whether an expression's values may be integers that float64 rounds."""
    if numbers.exact is not None:
        return isinstance(numbers.exact, Integers) and numbers.exact.per_unit == 1
    return not isinstance(node, Variable) and bool((np.abs(numbers.true_values) >= EXACT).any())


def _compared(column: Key, texts: tuple[str, ...], equal: bool) -> Numbers:
    listed = frozenset(texts)
    truths = [(value in listed) == equal for value in column.levels.tolist()]
    return Numbers(array=np.array(truths, dtype=np.float64)[column.codes])


def _same_labels(a: Key, b: Key) -> Bools:
    code_in_b = {label: code for code, label in enumerate(b.levels.tolist())}
    codes = np.array([code_in_b.get(label, -1) for label in a.levels.tolist()], dtype=np.int32)
    return np.asarray(codes[a.codes] == b.codes)


def _signs(times: Times, text: str) -> Ints:
    """Return whether each time lies before, at or after the one that a text spells in their own zone."""
    ticks, rest = _ticks(times, text)
    return np.where(times.ticks > ticks, 1, np.where(times.ticks == ticks, -bool(rest), -1))


def _ticks(times: Times, text: str) -> tuple[int, int]:
    """Return the moment that a text spells, in the ticks of some times, and the nanoseconds left over."""
    whole, _, fraction = text.partition(".")
    moment = datetime.fromisoformat(whole).replace(tzinfo=_zone(times.zone))
    seconds = (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(seconds=1)
    nanoseconds = seconds * 10**9 + int(fraction.ljust(9, "0"))
    return divmod(nanoseconds, PER_DAY["ns"] // PER_DAY[times.unit])


def _zone(name: str | None) -> tzinfo | None:
    """Return the zone that Arrow names so: by its offset, or as the time zone database does."""
    if name is None or name == "UTC":
        return UTC
    if name.startswith(("+", "-")):
        return datetime.strptime(name, "%z").tzinfo
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)
