"""The numeric factors of an interaction, multiplied; and the exact values of arithmetic on time stamps.

Days since 1970 are rounded to a third of a microsecond, which would leave 7 digits in a span of one second.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from .._backends.exact_columns import Computed, ExactColumn, Extended
from .._sources.tables.batch import Numbers
from .._types import EPS, Array
from .nodes import Call, Constant, Factor, Node, Transformed, Variable, columns_of
from .transforms import Poly, Scale
from .values import Rows

_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
}
_SAMPLE = 32  # rows
_SHORT_POWERS = range(1, 21)
_OFFSET = 2**4  # so many times their spread from zero, floats larger than a year's number may be time stamps
_LARGER_THAN_YEARS = 2**14
_LONG_SQUARE = 2**26  # float64 rounds the square of a larger integer, such as the ticks of a clock
_NARROW = 2**12  # so many times their spread from zero, any values leave a product only 12 digits


def product_of(factors: Sequence[Numbers], plain: bool) -> Numbers | None:
    """Multiply numeric factors. A ``plain`` product has no origin."""
    if not factors:
        return None
    if len(factors) == 1 and not (plain and factors[0].origin):
        return factors[0]
    array = factors[0].true_values
    with np.errstate(all="ignore"):
        for other in factors[1:]:
            array = array * other.true_values
    product = Numbers(array=array, resolution=max(EPS, *(factor.resolution for factor in factors)))
    if not any(map(_needs_digits, factors)):
        return product
    product = replace(product, exact=reduce(_times, map(_column_of, factors)))
    return product if plain else product.recentred()


def _needs_digits(numbers: Numbers) -> bool:
    """Tell whether values are longer than float64, or by three rows are large or far from zero."""
    if numbers.exact is not None or numbers.origin:
        return True
    if not numbers.array.size:
        return False
    sample = [numbers.array.item(row) for row in (0, numbers.array.size // 2, -1)]
    size: float = max(map(abs, sample))
    if not numbers.resolution and size > _LONG_SQUARE:
        return True
    spread: float = max(sample) - min(sample)
    if size > _LARGER_THAN_YEARS:
        return _OFFSET * spread < size
    # Equal whole numbers are most likely indicators or counts.
    return _NARROW * spread < size and (spread > 0 or not size.is_integer())


def with_exact_values(factor: Factor, numbers: Numbers, rows: Rows) -> Numbers:
    """Give a factor its exact values, if it is arithmetic on a column that `_needs_digits`."""
    if factor.column is not None or numbers.exact is not None or not rows.n:
        return numbers
    columns = [rows.numbers(name) for name in columns_of(factor.node) if name in rows.batch.numbers]
    exact = _arithmetic(factor.node, rows) if any(map(_needs_digits, columns)) else None
    if exact is None:
        return numbers
    # The expression has seen decimals as floats.
    if not any(isinstance(each.exact, Extended) for each in columns) and _is_rounding_of(numbers, exact):
        return replace(numbers, exact=exact).recentred()
    extended = Numbers.extended(exact.exactly(), numbers.resolution)
    is_given = numbers.resolution <= EPS and all(isinstance(each.exact, Extended) for each in columns)
    return extended if is_given else replace(extended, resolution=numbers.resolution)


def _is_rounding_of(numbers: Numbers, exact: ExactColumn) -> bool:
    """Tell from some rows whether float64 has computed values to their last digits. A difference may not."""
    sample = np.linspace(0, numbers.array.size - 1, _SAMPLE).astype(np.int64)
    stored = numbers.array[sample]
    errors = np.abs(exact[sample].less(numbers.origin) - stored)
    return not np.fmax.reduce(errors) > 4 * EPS * np.fmax.reduce(np.abs(stored))


def _arithmetic(node: Node, rows: Rows) -> ExactColumn | None:
    """Return an expression as operations in double-double, or None if its last step is of another kind."""

    def argument(inner: Node) -> ExactColumn:
        return _arithmetic(inner, rows) or _column_of(rows.as_numbers(inner))

    if isinstance(node, Variable | Constant):
        return None
    if isinstance(node, Transformed):
        if isinstance(node.transform, Poly) and node.transform.raw:
            return _power(argument(node.arguments[0]), node.column + 1)
        if not isinstance(node.transform, Scale) or node.state is None:
            return None
        high, low, spread = map(np.array, node.state)
        centred = Computed(operator.sub, (argument(node.arguments[0]), Extended(high, low)))
        return Computed(operator.truediv, (centred, Extended(spread, np.zeros(()))))
    degree = _degree(node)
    if degree is not None:
        return _power(argument(node.arguments[0]), degree)
    if node.operation not in _ARITHMETIC:
        return None
    return Computed(_ARITHMETIC[node.operation], tuple(map(argument, node.arguments)))


def _degree(call: Call) -> int | None:
    """Return the exponent, if a call is a power that is a short product."""
    if call.operation == "square":
        return 2
    exponent = call.arguments[-1]
    if call.operation == "power" and isinstance(exponent, Constant) and exponent.value in _SHORT_POWERS:
        return int(exponent.value)
    return None


def _power(column: ExactColumn, degree: int) -> ExactColumn:
    return Computed(partial(_repeated_product, degree), (column,))


def _repeated_product(degree: int, values: Array) -> Array:
    return reduce(operator.mul, [values] * degree)


def _times(a: ExactColumn, b: ExactColumn) -> ExactColumn:
    return Computed(operator.mul, (a, b))


def _column_of(numbers: Numbers) -> ExactColumn:
    return numbers.exact or Extended(numbers.array, np.array(numbers.origin))
