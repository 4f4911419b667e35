"""The choice between the two reductions: XᵀX is fast, and QR is stable on any data."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from .._sources.dataset import Dataset

T = TypeVar("T")


class TooFewDigits(Exception):
    """A Gram matrix cannot give the result, so the pass must be made again by QR."""


def gram_else_qr(method: str, read: Callable[[str], T], accept: Callable[[T], bool] | None = None) -> T:
    """Return ``read("gram")`` if it is good enough, and else ``read("tsqr")``.

    That is for the method "auto"; any other is passed to ``read`` and not judged. A result is not good enough
    if ``accept`` says so, or if ``read`` itself raises `TooFewDigits`.
    """
    if method != "auto":
        return read(method)
    with suppress(TooFewDigits):
        result = read("gram")
        if accept is None or accept(result):
            return result
        del result  # Its p × p matrices would otherwise be held through the second read.
    return read("tsqr")


def check_method(method: str) -> None:
    if method not in ("auto", "gram", "tsqr"):
        raise ValueError(f'method must be "auto", "gram" or "tsqr", not {method!r}.')


def method_for(data: Dataset, method: str) -> str:
    """Check a method, and turn "auto" into "tsqr" where XᵀX must fail, or QR could not follow it."""
    check_method(method)
    rows = data.source.n_rows
    tall = rows is None or rows > len(data.schema.names)
    return "tsqr" if method == "auto" and not (tall and data.source.rereadable) else method
