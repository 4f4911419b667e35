"""The user's ``read_options``."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._errors import listing
from ..._messages import Message, ReadOption


def _is_mark(text: str) -> bool:
    return len(text) == 1 and not text.isalnum() and text not in '"\r\n\0'


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        return False
    return True


# The type of each option, the test of its value, and what a message says of both.
_RULES: dict[str, tuple[type, Callable[[Any], bool], str]] = {
    "sep": (str, lambda sep: _is_mark(sep) and sep.isascii(), "one character, such as ';' or a tab"),
    "decimal": (str, {".", ","}.__contains__, "'.' or ','"),
    "thousands": (str, _is_mark, "one character"),
    "encoding": (str, _is_encoding, "the name of one, such as 'cp1252' or 'utf-16'"),
    "na_values": (tuple, lambda texts: all(isinstance(text, str) for text in texts), "a list of texts"),
    "date_format": (str, lambda text: "%" in text, "a format such as '%d/%m/%Y'"),
    "escape": (str, {"\\", '"'}.__contains__, "a backslash or a quote"),
    "quotes": (str, {"enclose", "plain"}.__contains__, "'enclose' or 'plain'"),
    "skip_lines": (int, lambda count: count >= 0, "a count of lines"),
    "totals": (str, {"refuse", "keep"}.__contains__, "'refuse' or 'keep'"),
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read CSV files; ``totals`` applies to any file. None leaves the matter to each file."""

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    na_values: tuple[str, ...] | None = None
    date_format: str | None = None
    escape: str | None = None
    quotes: str | None = None
    skip_lines: int = 0
    totals: str = "refuse"

    @staticmethod
    def of(given: Mapping[str, object] | None) -> ReadOptions:
        if not isinstance(given, Mapping | None):
            raise TypeError(f"read_options must be a dict, not {given!r}.")
        chosen: dict[str, Any] = {key: value for key, value in (given or {}).items() if value is not None}
        gaps = chosen.get("na_values")
        if isinstance(gaps, str | list | set):
            chosen["na_values"] = (gaps,) if isinstance(gaps, str) else tuple(gaps)
        for key, value in chosen.items():
            if key not in _RULES:
                raise ValueError(f"read_options has no {key!r}. It takes {listing(list(_RULES))}.")
            kind, is_valid, wanted = _RULES[key]
            if not isinstance(value, kind) or not is_valid(value):
                error = ValueError if isinstance(value, kind) and kind is not tuple else TypeError
                raise error(Message(ReadOption(key, article="The"), f" must be {wanted}, not {value!r}."))
        thousands = chosen.get("thousands")
        if thousands in (".", ",") and chosen.setdefault("decimal", ".,".replace(thousands, "")) == thousands:
            raise ValueError(Message(ReadOption("thousands", article="The"), " cannot be the decimal mark."))
        return ReadOptions(**chosen)
