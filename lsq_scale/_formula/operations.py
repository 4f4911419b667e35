"""All that a formula can compute. Each operation is NumPy's function of that name."""

import ast
import math

_OF_ONE = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign"),
    *("floor", "ceil", "round", "sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh"),
)
FUNCTIONS = {**dict.fromkeys(_OF_ONE, 1), "power": 2, "minimum": 2, "maximum": 2, "clip": 3, "where": 3}
"""The number of arguments of each."""

CONSTANTS = {"np.pi": math.pi, "np.e": math.e}

UNARY: dict[type, str] = {ast.USub: "negative", ast.Invert: "logical_not"}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
BINARY: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    **_COMPARISONS,
}
COMPARISONS = frozenset({*_COMPARISONS.values(), "isin"})
"""The arguments of "isin" are its subject, and then each constant of its list."""
KEEP_INTEGERS = frozenset(
    {"add", "subtract", "multiply", "floor_divide", "remainder", "power", "negative", "square", "abs", "sign"}
    | {"floor", "ceil", "round", "minimum", "maximum", "clip", "where"}
)
"""Of integers they make integers, which shows in the names of levels: C(year // 10)[T.199]."""
LOGIC = frozenset({"logical_and", "logical_or", "logical_not"})
