"""Integer arithmetic without rounding, for expressions in which float64 would lose a digit that matters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._backends.exact_columns import Integers, is_long
from .._sources.tables.batch import Numbers
from .._types import EPS
from .nodes import Call, Constant, Node, Variable
from .operations import KEEP_INTEGERS

Whole: TypeAlias = NDArray[Any]
"""Of int64 or uint64 where one of those holds the values, and else of Python's integers."""

_GROW = frozenset({"add", "subtract", "multiply", "floor_divide", "power", "negative", "square", "abs"})
DIVISIONS = frozenset({"floor_divide", "remainder"})
_MARGIN = 1 + 1e-9  # for the rounding of a result's estimate in floats


def whole_values(node: Node, leaf: Callable[[Variable | Call], Whole | None]) -> Whole | None:
    """Evaluate an expression, or return None if it is not one of integers.

    ``leaf`` does the same for a column, and for any other operation. Where a divisor is 0, the result is
    arbitrary.
    """
    if isinstance(node, Constant):
        whole = not isinstance(node.value, str) and node.value == int(node.value)
        return np.array([int(node.value)], dtype=object) if whole else None
    if isinstance(node, Variable) or node.operation not in KEEP_INTEGERS:
        return leaf(node)
    arguments = whole_arguments(node, leaf)
    return None if arguments is None else computed(node.operation, arguments)


def whole_arguments(call: Call, leaf: Callable[[Variable | Call], Whole | None]) -> list[Whole] | None:
    arguments = []
    for argument in call.arguments:
        values = whole_values(argument, leaf)
        if values is None:
            return None
        arguments.append(values)
    return arguments


def computed(operation: str, arguments: list[Whole]) -> Whole | None:
    """Apply an operation or a comparison. None if that leaves the integers, or the range of floats."""
    if operation in ("floor", "ceil", "round"):
        return arguments[0]
    if operation in DIVISIONS:
        arguments = [arguments[0], arguments[1] + (arguments[1] == 0)]
    if operation == "power" and arguments[1].min() < 0:
        return None
    if operation == "isin":
        subject, *listed = in_one_type(arguments)
        return np.isin(subject, np.concatenate(listed))
    function = getattr(np, operation)
    reach = []
    if operation in _GROW:
        rough = np.true_divide if operation == "floor_divide" else function
        floats = [each.astype(np.float64) for each in arguments]
        estimate = rough(*floats)
        if not np.isfinite(estimate).all():
            return None
        # A difference of unsigned integers that is estimated as 0 may be negative.
        slack = 2**13 if operation in ("add", "subtract") else 0
        reach = [int(estimate.min()) * _MARGIN - slack, int(estimate.max()) * _MARGIN + slack]
    return np.asarray(function(*in_one_type(arguments, reach)))


def in_one_type(arrays: Sequence[Whole], others: Sequence[float] = ()) -> list[Whole]:
    """Convert arrays to the first type that holds them, and some other numbers."""
    ends = [*others, *(int(end) for each in arrays for end in (each.min(), each.max()))]
    types = [kind for kind in (np.int64, np.uint64) if np.iinfo(kind).min <= min(ends)]
    kind = next((kind for kind in types if max(ends) <= np.iinfo(kind).max), object)
    return [each.astype(kind, copy=False) for each in arrays]


def whole_column(column: Numbers) -> Whole | None:
    """Go by the values, since CSV cells and a frame's integers with gaps come as floats. NaN becomes 0."""
    if isinstance(column.exact, Integers):
        return column.exact.ticks if column.exact.per_unit == 1 else None
    values = np.nan_to_num(column.true_values)
    whole = values.astype(np.int64)
    return whole if np.array_equal(whole, values) and values.max() < 2**63 else None


def numbers_of(whole: Whole) -> Numbers:
    (whole,) = in_one_type([whole])
    if not is_long(whole):
        return Numbers(array=whole.astype(np.float64))
    if whole.dtype != object:
        return Numbers(array=whole.astype(np.float64), exact=Integers(whole)).recentred()
    origin = float(min(whole, key=abs))
    return Numbers(array=(whole - int(origin)).astype(np.float64), origin=origin, resolution=EPS)
