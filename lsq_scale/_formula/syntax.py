"""The factors of a formula, such as ``log(x)`` or ``C(c)``, as trees of a fixed set of operations.

Python's parser gives the precedence. It sees no name or text of the user's, and nothing is compiled or run.
"""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .operations import BINARY, CONSTANTS, FUNCTIONS, UNARY

Node: TypeAlias = tuple[Any, ...]
"""("column", name), ("value", constant), or an operation's name and its arguments."""
Level: TypeAlias = str | int | float | bool

MAX_CHARACTERS = 500_000
MAX_DEPTH = 100

_WIDE = r"[^\x00-\x7f\s]"
_NAME = rf"(?:[A-Za-z_]|{_WIDE})(?:[\w.]|{_WIDE})*"
_TOKEN = re.compile(
    rf"""(?P<name>{_NAME}|`[^`]+`)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<text>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')
    |(?P<mark>\*\*|//|[<>=!]=|[-+*/%^:~()\[\],.=<>&|{{}}])
    |(?P<other>\S)""",
    re.X,
)
_TRUTH = {"True": True, "False": False}
_STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cc", "ns")


class Token(NamedTuple):
    kind: str
    text: str


@dataclass(frozen=True)
class Factor:
    text: str
    """Its canonical spelling, which parses to the same factor."""
    node: Node
    explicit: bool = False
    """Whether it is written in C()."""
    levels: tuple[Level, ...] | None = None
    baseline: Level | None = None

    @property
    def column(self) -> str | None:
        """The column that it takes as it is, if it does."""
        return str(self.node[1]) if self.node[0] == "column" else None

    @property
    def name(self) -> str:
        return self.text[1:-1] if self.text.startswith("`") else self.text


def columns_of(node: Node) -> Iterator[str]:
    if node[0] == "column":
        yield node[1]
    elif node[0] != "value":
        for argument in node[1:]:
            yield from columns_of(argument)


def column_factor(name: str) -> Factor:
    if re.fullmatch(_NAME, name) and name not in _TRUTH and name not in CONSTANTS:
        return Factor(name, ("column", name))
    return Factor(f"Q({name!r})" if "`" in name or not name else f"`{name}`", ("column", name))


def shown(text: str) -> str:
    return repr(text if len(text) <= 200 else text[:200] + "…")


def tokens_of(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"The formula has {len(text):,} characters, and the most is {MAX_CHARACTERS:,}. "
            'Write "." for all the other columns.'
        )
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind == "other":
            problem = f"an unclosed {word}" if word in "\"'`" else f"the character {word!r}"
            raise ValueError(
                f"The formula {shown(text)} has {problem} at position {match.start() + 1}. "
                "Put a column's name in backquotes if it is not a plain word: `unit price`."
            )
        if word == "{":
            tokens += [Token("name", "I"), Token("mark", "(")]
        else:
            tokens.append(Token(kind, ")" if word == "}" else word))
    return tokens


def _spelling(tokens: Sequence[Token]) -> str:
    """Space the tokens as statsmodels does in the names of terms."""
    pieces, after_operand = [], False
    for kind, text in tokens:
        if text == ",":
            text = ", "
        elif kind == "mark" and text not in "()[]=" and after_operand:
            text = f" {text} "
        elif kind != "mark" and after_operand:
            text = f" {text}"
        pieces.append(text)
        after_operand = kind != "mark" or text in (")", "]")
    return "".join(pieces)


def parse_factor(tokens: Sequence[Token]) -> Factor:
    """Parse a name, or a call."""
    if len(tokens) == 1 and tokens[0].kind == "name":
        return column_factor(tokens[0].text.strip("`"))
    return _Parser(tokens).factor()


class _Parser:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens, self.text = tokens, _spelling(tokens)

    def refuse(self, problem: str) -> ValueError:
        return ValueError(f"{shown(self.text)} in the formula {problem}")

    def factor(self) -> Factor:
        masked = " ".join(
            {"^": "**"}.get(text, text) if kind == "mark" else f"_{i}"
            for i, (kind, text) in enumerate(self.tokens)
        )
        try:
            tree = ast.parse(masked, mode="eval").body
        except SyntaxError:
            raise self.refuse("is not a valid expression.") from None
        except (RecursionError, MemoryError):
            raise self.too_deep() from None
        if not isinstance(tree, ast.Call):
            raise self.refuse("is neither a column nor a function of columns.")
        factor = self.category(tree) if self.function(tree) == "C" else Factor(self.text, self.node(tree, 0))
        if not any(True for _ in columns_of(factor.node)):
            raise self.refuse("uses no column.")
        return factor

    def too_deep(self) -> ValueError:
        return self.refuse(f"is more than {MAX_DEPTH} operations deep. Compute it as a column first.")

    def token(self, masked: str) -> Token:
        return self.tokens[int(masked[1:])]

    def function(self, call: ast.expr) -> str:
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            return self.token(call.func.id).text
        return ""

    def keywords(self, call: ast.Call, *names: str) -> dict[str, ast.expr]:
        """Match a call's arguments to their names."""
        found = dict(zip(names, call.args, strict=False))
        found.update((self.token(each.arg).text if each.arg else "", each.value) for each in call.keywords)
        if len(found) != len(call.args) + len(call.keywords) or not set(found) <= set(names):
            raise self.refuse(
                f"has arguments that {self.function(call)}() lacks: it takes {', '.join(names)}."
            )
        return found

    def category(self, call: ast.Call) -> Factor:
        given = self.keywords(call, "data", "contrast", "levels")
        if "data" not in given:
            raise self.refuse("needs a column: C(name).")
        levels = baseline = None
        if (listed := given.get("levels")) is not None:
            if not isinstance(listed, ast.List | ast.Tuple) or not listed.elts:
                raise self.refuse("needs its levels as a list: levels=['a', 'b'].")
            levels = tuple(map(self.constant, listed.elts))
            if len(set(levels)) < len(levels):
                raise self.refuse("lists a level twice.")
        contrast = given.get("contrast")
        if isinstance(contrast, ast.Call) and self.function(contrast) in ("Treatment", "contr.treatment"):
            name = "reference" if self.function(contrast) == "Treatment" else "base"
            if (reference := self.keywords(contrast, name).get(name)) is not None:
                baseline = self.constant(reference)
        elif contrast is not None and not (
            isinstance(contrast, ast.Name) and self.token(contrast.id).text == "Treatment"
        ):
            raise self.refuse("asks for a coding that there is not. Choose a baseline with Treatment('a').")
        return Factor(self.text, self.node(given["data"], 1), True, levels, baseline)

    def constant(self, tree: ast.expr) -> Level:
        node = self.node(tree, 1)
        if node[0] != "value":
            raise self.refuse("needs a plain number, or text in quotes, for each level.")
        level: Level = node[1]
        return level

    def leaf(self, token: Token) -> Node:
        kind, text = token
        if kind == "name":
            constant = {**_TRUTH, **CONSTANTS}.get(text)
            return ("column", text.strip("`")) if constant is None else ("value", constant)
        if kind == "number":
            if not math.isfinite(float(text)) or len(text) > 400:
                raise self.refuse("has a number that is too large.")
            return "value", int(text) if text.isdigit() else float(text)
        if "\\" not in text:
            return "value", text[1:-1]
        try:
            with warnings.catch_warnings(action="ignore"):
                return "value", ast.literal_eval(text)
        except (SyntaxError, ValueError):
            raise self.refuse("has a backslash that starts no valid escape.") from None

    def node(self, tree: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self.too_deep()

        def apply(operation: str, *arguments: ast.expr) -> Node:
            return operation, *(self.node(each, depth + 1) for each in arguments)

        match tree:
            case ast.Name(masked):
                return self.leaf(self.token(masked))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.node(operand, depth + 1)
            case ast.UnaryOp(op, operand) if type(op) in UNARY:
                node = apply(UNARY[type(op)], operand)
                number = node[1][0] == "value" and type(node[1][1]) in (int, float)
                return ("value", -node[1][1]) if number and node[0] == "negative" else node
            case ast.BinOp(left, op, right) if type(op) in BINARY:
                return apply(BINARY[type(op)], left, right)
            case ast.Compare(left, [op], [right]) if type(op) in BINARY:
                return apply(BINARY[type(op)], left, right)
            case ast.Compare():
                raise self.refuse("chains comparisons. Put each in parentheses: (a < x) & (x < b).")
            case ast.Call(ast.Name(), arguments, keywords):
                name = self.known_function(tree, len(arguments), bool(keywords))
                node = apply(name, *arguments)
                if name == "Q" and (node[1][0] != "value" or not isinstance(node[1][1], str)):
                    raise self.refuse("needs a column's name in quotes: Q('unit price').")
                return ("column", node[1][1]) if name == "Q" else node[1] if name == "I" else node
        raise self.refuse("is more than arithmetic, comparisons and functions of columns.")

    def known_function(self, call: ast.expr, count: int, keywords: bool) -> str:
        name = self.function(call).removeprefix("np.").removeprefix("numpy.")
        if name == "C":
            raise self.refuse("has C() inside a function. It must come outermost.")
        if name in _STATEFUL:
            raise self.refuse(
                f"uses {name}(), which depends on all the rows. Write it out with numbers, as in "
                "I((x - 50) / 10) or x + I(x ** 2), or use polyfit."
            )
        if name not in FUNCTIONS and name not in ("I", "Q"):
            raise self.refuse(f"uses {shown(name)}, and the functions are C, I, Q, {', '.join(FUNCTIONS)}.")
        needed = FUNCTIONS.get(name, 1)
        if count != needed or keywords:
            raise self.refuse(f"must give {name}() {needed} argument{'s' * (needed > 1)}, by position.")
        return name
