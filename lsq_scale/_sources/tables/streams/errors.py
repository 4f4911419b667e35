"""The errors of the libraries that give us frames. They fetch their own URLs, and quote them in full."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TypeVar

T = TypeVar("T")

_URL = re.compile(r"['\"\[(<]*([a-z][a-z0-9+-]+://)(?:[^\s/?#]*@)?([\w.-]*(?::\d+)?/[\w./=*+~-]*)", re.I)
"""Its groups leave out the login, and end before any character with which a query could begin."""
_MAY_BE_SECRET = re.compile(r"://|(\?|&|%3F|%26)[\w.-]+(=|%3D)|^LINE \d+:", re.I | re.M)
"""A URL, a query without its URL, or DuckDB's excerpt of the SQL, which may start within a signature."""
_SECRET_ITSELF = re.compile(r"://[^\n]*[@?#;=%]|(\?|&|%3F|%26)[\w.-]+(=|%3D)|^LINE \d+:", re.I | re.M)
"""The same, except for a plain URL, after which its line has no sign of a login or a query."""
_ENGINES = ("polars", "duckdb", "_duckdb", "pyarrow")
_STATUS = re.compile(r"(?:HTTP|status(?: code)?)[ :=]+([45]\d\d)\b")
_END = object()


def without_leaks(call: Callable[[], T]) -> T:
    """Make a call. An error that may hold a secret is described anew, and any other passes as it is."""
    handled = sys.exception()  # by the caller; Python chains it to every new error, ours too
    try:
        return call()
    except Exception as error:
        if not any(map(_may_hold_secret, _chain(error, handled))):
            raise
        message = _described(error)
    raise ValueError(message)  # outside the handler, or Python would chain the two


def drawn_without_leaks(items: Iterator[object]) -> Iterator[object]:
    while (item := without_leaks(lambda: next(items, _END))) is not _END:
        yield item


def _chain(error: BaseException, end: BaseException | None) -> list[BaseException]:
    """Return an error and all that a traceback would show with it, short of ``end``."""
    chain = [error]
    for each in chain:
        linked = (each.__cause__, each.__context__, *getattr(each, "exceptions", ()))
        known = (*chain, end)
        chain.extend(other for other in linked if isinstance(other, BaseException) and other not in known)
    return chain


def _may_hold_secret(error: BaseException) -> bool:
    """After a plain URL, an engine may quote a server's answer. A user's own error keeps its type."""
    may_quote = isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _ENGINES
    text = "\n".join([str(error), *getattr(error, "__notes__", ())])
    return bool((_MAY_BE_SECRET if may_quote else _SECRET_ITSELF).search(text))


def _described(error: Exception) -> str:
    """Keep the words before the first that may be secret. After it, a server's answer may quote a key."""
    text = str(error)
    secret = _MAY_BE_SECRET.search(text)
    start = text if secret is None else re.sub(r"(?<!\S)\S*\Z", "", text[: secret.start()])
    words = [f"{type(error).__name__}:", start.strip()]
    url = _URL.match(text, len(start))
    if url is not None and "@" not in text[url.end() :].partition("://")[0]:  # or a password has a slash
        words.append(url[1] + url[2])
    status = _STATUS.search(text)
    if status is not None and int(status[1]) in list(HTTPStatus):
        words.append(f"({status[1]}, {HTTPStatus(int(status[1])).phrase})")
    return (
        f"The data cannot be read. {' '.join(filter(None, words))}\nThe rest of that error is left out, as "
        "it may hold a key or a signed query. To see it, read the data with its own library."
    )
