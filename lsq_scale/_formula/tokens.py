"""The words and marks of a formula's text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

MAX_CHARACTERS = 500_000

_NOT_ASCII = r"[^\x00-\x7f\s]"
NAME = rf"(?:[A-Za-z_]|{_NOT_ASCII})(?:[\w.]|{_NOT_ASCII})*"
"""A name that needs no backquotes."""

_TOKEN = re.compile(
    rf"""(?P<name>{NAME}|`[^`]+`)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<text>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')
    |(?P<mark>\*\*|//|[<>=!]=|[-+*/%^:~()\[\],.=<>&|{{}}])
    |(?P<other>\S)""",
    re.X,
)

TokenKind: TypeAlias = Literal["name", "number", "text", "mark"]


@dataclass(frozen=True)
class Token:
    kind: TokenKind
    text: str


def shown(text: str) -> str:
    """Quote some of a text for a message."""
    return repr(text if len(text) <= 200 else text[:200] + "…")


def tokens_of(text: str) -> list[Token]:
    """Split a text into tokens. Braces come out as the call of I() that they stand for."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"The formula has {len(text):,} characters, and the most is {MAX_CHARACTERS:,}. "
            'Write "." for all the other columns.'
        )
    tokens = []
    for match in _TOKEN.finditer(text):
        word = match.group()
        if match.lastgroup == "other":
            problem = f"an unclosed {word}" if word in "\"'`" else f"the character {word!r}"
            raise ValueError(
                f"The formula {shown(text)} has {problem} at position {match.start() + 1}. "
                "Put a column's name in backquotes if it is not a plain word: `unit price`."
            )
        if word == "{":
            tokens.append(Token(kind="name", text="I"))
            tokens.append(Token(kind="mark", text="("))
        elif word == "}":
            tokens.append(Token(kind="mark", text=")"))
        else:
            tokens.append(Token(kind=cast(TokenKind, match.lastgroup), text=word))
    return tokens


def spelling(tokens: Sequence[Token]) -> str:
    """Space the tokens as statsmodels does in the names of terms."""
    words = []
    after_operand = False
    for token in tokens:
        is_mark = token.kind == "mark"
        if token.text == ",":
            words.append(", ")
        elif after_operand and not is_mark:
            words.append(f" {token.text}")
        elif after_operand and token.text not in ("(", ")", "[", "]", "="):
            words.append(f" {token.text} ")
        else:
            words.append(token.text)
        after_operand = not is_mark or token.text in (")", "]")
    return "".join(words)
