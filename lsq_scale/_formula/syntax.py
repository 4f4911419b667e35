"""Parsing a factor, such as ``log(x)`` or ``C(c)``, into a tree of a fixed set of operations.

Python's parser gives the precedence. It sees no name or text of the user's, and nothing is compiled or run.
"""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Sequence
from functools import reduce

from .._sources.tables.base import Level
from .nodes import Call, Constant, Factor, Node, Transformed, Variable, columns_of, is_basis, transforms_in
from .operations import BINARY, CONSTANTS, FUNCTIONS, UNARY
from .tokens import NAME, Token, shown, spelling, tokens_of
from .transforms import ARGUMENTS, transform_of

MAX_DEPTH = 100
IN_FORMULA = "in the formula"
IN_CONDITION = "in the where condition"

_NAMED_CONSTANTS: dict[str, Level] = {"True": True, "False": False, **CONSTANTS}
_INSTEAD = {
    "standardize": "scale(x, ddof=0)",
    "ln": "log(x)",
    **dict.fromkeys(("cr", "cc", "cs", "ns"), "bs(x, df=5)"),
    **dict.fromkeys(("i", "factor", "as.factor"), "C(x)"),
    **dict.fromkeys(
        ("isnan", "is.na", "isna", "isnull", "notna", "notnull"), "x == x, which holds where x is not missing"
    ),
}
_WORDS = ("and", "or", "not", "in")
_OPERATORS_OF_CONDITIONS = {
    **{word: Token(kind="mark", text=word) for word in _WORDS},  # In a formula these may name columns.
    # As in pandas' query, R and Stata. Python would read a & b == False as (a & b) == False.
    "&": Token(kind="mark", text="and"),
    "|": Token(kind="mark", text="or"),
}
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_FOREIGN = {
    **dict.fromkeys(("and", "or", "not"), " Write &, | and ~, with each comparison in parentheses."),
    "in": " Write isin(name, ['a', 'b']).",
    **dict.fromkeys(map(str.upper, _WORDS), " Write and, or, not and in with small letters."),
    "=": " To compare, write ==.",
}
_BASELINE_KEYWORDS = {"Treatment": "reference", "contr.treatment": "base"}


def column_factor(name: str) -> Factor:
    """Return the factor that takes a column as it is, under the plainest spelling of its name."""
    if re.fullmatch(NAME, name) and name not in _NAMED_CONSTANTS:
        text = name
    elif name and "`" not in name:
        text = f"`{name}`"
    else:
        text = f"Q({name!r})"
    return Factor(text=text, node=Variable(name))


def parse_factor(tokens: Sequence[Token]) -> Factor:
    """Parse a name, or a call."""
    if len(tokens) == 1 and tokens[0].kind == "name":
        return column_factor(tokens[0].text.strip("`"))
    return _ExpressionParser(tokens, spelling(tokens), IN_FORMULA).factor()


def parse_condition(text: str | None) -> Factor | None:
    """Parse the expression of ``where``, if there is one."""
    if text is None:
        return None
    tokens = [_OPERATORS_OF_CONDITIONS.get(token.text, token) for token in tokens_of(text)]
    return _ExpressionParser(tokens, text.strip(), IN_CONDITION).condition()


class _ExpressionParser:
    def __init__(self, tokens: Sequence[Token], text: str, place: str) -> None:
        self._tokens = tokens
        self._text = text
        self._place = place

    def condition(self) -> Factor:
        node = self._node(self._python_tree(), depth=0)
        if next(columns_of(node), None) is None:
            raise self._refusal("uses no column.")
        if any(transforms_in(node)):
            raise self._refusal("has a function that depends on all the rows. Write it out with numbers.")
        return Factor(text=self._text, node=node)

    def factor(self) -> Factor:
        tree = self._python_tree()
        if not isinstance(tree, ast.Call):
            raise self._refusal("is neither a column nor a function of columns.")
        if self._function_name(tree) == "C":
            factor = self._category(tree)
        else:
            factor = Factor(text=self._text, node=self._node(tree, depth=0))
        if next(columns_of(factor.node), None) is None:
            raise self._refusal("uses no column.")
        for node in transforms_in(factor.node):
            if is_basis(node) and (node is not factor.node or factor.explicit):
                raise self._refusal(f"has {node.operation}() inside a function. It must come outermost.")
        return factor

    def _refusal(self, problem: str) -> ValueError:
        return ValueError(f"{shown(self._text)} {self._place} {problem}")

    def _too_deep(self) -> ValueError:
        return self._refusal(f"is more than {MAX_DEPTH} operations deep. Compute it as a column first.")

    def _python_tree(self) -> ast.expr:
        """Parse the marks, with the placeholder ``_i`` for the name, number or text that is token i."""
        words = []
        for position, token in enumerate(self._tokens):
            if token.kind != "mark":
                words.append(f"_{position}")
            else:
                words.append("**" if token.text == "^" else token.text)
        try:
            return ast.parse(" ".join(words), mode="eval").body
        except SyntaxError:
            foreign = _FOREIGN.keys() - (_WORDS if self._place == IN_CONDITION else ())
            hint = next((_FOREIGN[token.text] for token in self._tokens if token.text in foreign), "")
            raise self._refusal(f"is not a valid expression.{hint}") from None
        except (RecursionError, MemoryError):
            raise self._too_deep() from None

    def _token(self, placeholder: str) -> Token:
        return self._tokens[int(placeholder.removeprefix("_"))]

    def _function_name(self, call: ast.Call) -> str:
        return self._token(call.func.id).text if isinstance(call.func, ast.Name) else ""

    def _arguments(self, call: ast.Call, *names: str) -> dict[str, ast.expr]:
        """Match a call's arguments to their names."""
        arguments = dict(zip(names, call.args, strict=False))
        for keyword in call.keywords:
            name = self._token(keyword.arg).text if keyword.arg else ""
            arguments[name] = keyword.value
        if len(arguments) != len(call.args) + len(call.keywords) or not set(arguments) <= set(names):
            raise self._refusal(
                f"has arguments that {self._function_name(call)}() lacks: it takes {', '.join(names)}."
            )
        return arguments

    def _category(self, call: ast.Call) -> Factor:
        arguments = self._arguments(call, "data", "contrast", "levels")
        if "data" not in arguments:
            raise self._refusal("needs a column: C(name).")
        levels = self._levels(arguments["levels"]) if "levels" in arguments else None
        baseline = self._baseline(arguments["contrast"]) if "contrast" in arguments else None
        node = self._node(arguments["data"], depth=1)
        return Factor(text=self._text, node=node, explicit=True, levels=levels, baseline=baseline)

    def _levels(self, listed: ast.expr) -> tuple[Level, ...]:
        if not isinstance(listed, ast.List | ast.Tuple) or not listed.elts:
            raise self._refusal("needs its levels as a list: levels=['a', 'b'].")
        levels = tuple(self._level(element) for element in listed.elts)
        if len(set(levels)) < len(levels):
            raise self._refusal("lists a level twice.")
        return levels

    def _baseline(self, contrast: ast.expr) -> Level | None:
        if isinstance(contrast, ast.Name) and self._token(contrast.id).text == "Treatment":
            return None
        if not isinstance(contrast, ast.Call) or self._function_name(contrast) not in _BASELINE_KEYWORDS:
            raise self._refusal("asks for a coding that there is not. Choose a baseline with Treatment('a').")
        keyword = _BASELINE_KEYWORDS[self._function_name(contrast)]
        arguments = self._arguments(contrast, keyword)
        return self._level(arguments[keyword]) if arguments else None

    def _level(self, tree: ast.expr) -> Level:
        node = self._node(tree, depth=1)
        if not isinstance(node, Constant):
            raise self._refusal("needs a plain number, or text in quotes, for each level.")
        return node.value

    def _node(self, tree: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._too_deep()
        match tree:
            case ast.Name(id=placeholder):
                return self._leaf(self._token(placeholder))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._node(operand, depth + 1)
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in UNARY:
                return _folded(self._call(UNARY[type(operator)], [operand], depth))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in BINARY:
                return self._call(BINARY[type(operator)], [left, right], depth)
            case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in BINARY:
                return self._call(BINARY[type(operator)], [left, right], depth)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._call("logical_not", [operand], depth)
            case ast.BoolOp(op=operator, values=values):
                operation = "logical_and" if isinstance(operator, ast.And) else "logical_or"
                return self._joined(operation, values, depth)
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as operator], comparators=[listed]):
                found = self._among(self._node(left, depth + 2), listed, "needs a list: name in ['a', 'b'].")
                is_negated = isinstance(operator, ast.NotIn)
                return Call(operation="logical_not", arguments=(found,)) if is_negated else found
            case ast.Compare(left=left, ops=[low, high], comparators=[ast.Name() as middle, right]) if (
                isinstance(low, _ORDERS) and isinstance(high, _ORDERS)
            ):
                sides = [ast.Compare(left, [low], [middle]), ast.Compare(middle, [high], [right])]
                return self._joined("logical_and", sides, depth)
            case ast.Compare():
                raise self._refusal("chains comparisons. Put each in parentheses: (a < x) & (x < b).")
            case ast.Call(func=ast.Name()):
                return self._function(tree, depth)
        raise self._refusal("is more than arithmetic, comparisons and functions of columns.")

    def _call(self, operation: str, arguments: Sequence[ast.expr], depth: int) -> Call:
        nodes = [self._node(argument, depth + 1) for argument in arguments]
        return Call(operation=operation, arguments=tuple(nodes))

    def _joined(self, operation: str, operands: Sequence[ast.expr], depth: int) -> Node:
        nodes = (self._node(operand, depth + len(operands)) for operand in operands)
        return reduce(lambda left, right: Call(operation=operation, arguments=(left, right)), nodes)

    def _function(self, tree: ast.Call, depth: int) -> Node:
        name = self._function_name(tree).removeprefix("np.").removeprefix("numpy.")
        if name == "C":
            raise self._refusal("has C() inside a function. It must come outermost.")
        if name == "isin" or name.endswith(".isin"):
            return self._membership(tree, name.removesuffix("isin").removesuffix("."), depth)
        if name in ARGUMENTS:
            return self._transformed(tree, name, depth)
        nearest = _INSTEAD.get(name) or _INSTEAD.get(name.rpartition(".")[2])
        if nearest:
            raise self._refusal(f"uses {name}(), which there is not. The nearest is {nearest}.")
        if name not in FUNCTIONS and name not in ("I", "Q"):
            known = ", ".join(["C", "I", "Q", "isin", *ARGUMENTS, *FUNCTIONS])
            raise self._refusal(f"uses {shown(name)}, and the functions are {known}.")
        needed = FUNCTIONS.get(name, 1)
        if len(tree.args) != needed or tree.keywords:
            raise self._refusal(f"must give {name}() {needed} argument{'s' * (needed > 1)}, by position.")
        call = self._call(name, tree.args, depth)
        first = call.arguments[0]
        if name == "I":
            return first
        if name == "Q":
            if not isinstance(first, Constant) or not isinstance(first.value, str):
                raise self._refusal("needs a column's name in quotes: Q('unit price').")
            return Variable(first.value)
        return call

    def _transformed(self, tree: ast.Call, name: str, depth: int) -> Transformed:
        arguments = self._arguments(tree, "x", *ARGUMENTS[name])
        subject = self._node(arguments.pop("x"), depth + 1) if "x" in arguments else None
        if subject is None or next(columns_of(subject), None) is None:
            raise self._refusal(f"must give {name}() a column.")
        options = {key: self._option(value) for key, value in arguments.items()}
        try:
            transform = transform_of(name, options)
        except ValueError as error:
            raise self._refusal(str(error)) from None
        return Transformed(operation=name, arguments=(subject,), transform=transform, text=repr(transform))

    def _option(self, tree: ast.expr) -> object:
        """Return a constant, or a tuple of them; None for anything else."""
        if isinstance(tree, ast.List | ast.Tuple):
            return tuple(map(self._option, tree.elts))
        node = self._node(tree, depth=1)
        return node.value if isinstance(node, Constant) else None

    def _membership(self, tree: ast.Call, column: str, depth: int) -> Call:
        """Parse isin(x, [...]), or x.isin([...]), whose name holds the ``column``."""
        problem = "must give isin() a column and a list: isin(name, ['a', 'b'])."
        if len(tree.args) != (1 if column else 2) or tree.keywords:
            raise self._refusal(problem)
        subject = Variable(column) if column else self._node(tree.args[0], depth + 1)
        return self._among(subject, tree.args[-1], problem)

    def _among(self, subject: Node, listed: ast.expr, problem: str) -> Call:
        if not isinstance(listed, ast.List | ast.Tuple) or not listed.elts:
            raise self._refusal(problem)
        values = [self._level(element) for element in listed.elts]
        if len({isinstance(value, str) for value in values}) > 1:
            raise self._refusal("lists both text and numbers, of which a column holds only one kind.")
        return Call(operation="isin", arguments=(subject, *map(Constant, values)))

    def _leaf(self, token: Token) -> Node:
        if token.kind == "number":
            return Constant(self._number(token.text))
        if token.kind == "text":
            return Constant(self._unquoted(token.text))
        if token.text in _NAMED_CONSTANTS:
            return Constant(_NAMED_CONSTANTS[token.text])
        return Variable(token.text.strip("`"))

    def _number(self, digits: str) -> int | float:
        if not math.isfinite(float(digits)) or len(digits) > 400:
            raise self._refusal("has a number that is too large.")
        return int(digits) if digits.isdigit() else float(digits)

    def _unquoted(self, quoted: str) -> str:
        if "\\" not in quoted:
            return quoted[1:-1]
        try:
            with warnings.catch_warnings(action="ignore"):
                return str(ast.literal_eval(quoted))
        except (SyntaxError, ValueError):
            raise self._refusal("has a backslash that starts no valid escape.") from None


def _folded(call: Call) -> Node:
    """Make a constant of a negated number, so that -1 can be a level."""
    match call:
        case Call(operation="negative", arguments=[Constant(value=int() | float() as number)]):
            return call if isinstance(number, bool) else Constant(-number)
    return call
