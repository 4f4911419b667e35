"""Cutting the text of a CSV file between rows, so that the pieces can be parsed in parallel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._messages import Message, ReadOption
from ..._types import Ints
from .header import Header
from .spans import among
from .text import LONGEST_ROW, Text


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Whole rows in UTF-8, each with its newline."""

    data: bytes
    quoted: bool
    """Whether quotes enclose any text."""
    irregular: Ints | None
    """The places of the quotes that open and close text in turn.

    None if all stand at the very ends of their fields, and those within are doubled.
    """
    lines: range
    index: int
    last: bool
    compiled: bool
    """Whether kernels do the work that they can."""

    def line_at(self, place: int) -> int:
        return self.lines.start + _newlines(self.data, place)


def _newlines(data: bytes, stop: int) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, stop) == ord("\n")))


def cut(start: str, stream: Text, header: Header, size: int, compiled: bool) -> Iterator[Piece]:
    """Yield the rows below the header, in some text and the rest of its stream, about ``size`` at a time."""
    rest = b""
    line = header.lines + 1
    index = 0
    text = start.encode(errors="surrogateescape") + stream.read(size)
    while text:
        data = rest + text
        text = stream.read(max(size, len(rest)))
        last = not text
        if last and not data.endswith(b"\n"):
            data += b"\n"
        stop = data.rfind(b"\n") + 1
        newlines, quoted = _regular_marks(data[:stop], header) if compiled else (None, False)
        irregular = None
        if newlines is None:
            quotes, regular = _quotes(data[:stop], header, line, last)
            while len(quotes) % 2:  # the last newline lies within a value
                stop = data.rfind(b"\n", 0, quotes[-1]) + 1
                quotes = quotes[: np.searchsorted(quotes, stop)]
            newlines = _newlines(data, stop)
            quoted = len(quotes) > 0
            irregular = None if regular else quotes
        lines = range(line, line + newlines)
        line = lines.stop
        rest = data[stop:]
        if len(rest) > LONGEST_ROW or (rest and last):
            raise _stray_quote(
                f"The row at line {line:,} of {header.path!r} never ends: the file is cut short"
            )
        if stop:
            yield Piece(
                data=data[:stop],
                quoted=quoted,
                irregular=irregular,
                lines=lines,
                index=index,
                last=last,
                compiled=compiled,
            )
            index += 1


def _regular_marks(data: bytes, header: Header) -> tuple[int | None, bool]:
    """Count the lines in one sweep, unless their quotes are irregular or open; and tell if they have any."""
    from ..._backends.compiled.text import count_marks

    newlines, quotes, stray = count_marks(np.frombuffer(data, np.uint8), header.sep)
    quoted = quotes > 0 and header.options.quotes != "plain"
    is_irregular = stray or quotes % 2 or (quoted and header.options.escape == "\\" and b"\\" in data)
    return None if quoted and is_irregular else newlines, quoted


def _quotes(data: bytes, header: Header, line: int, last: bool) -> tuple[Ints, bool]:
    """Return the places of the quotes that open and close text in turn, and whether they are regular."""
    if header.options.quotes == "plain" or b'"' not in data:
        return np.arange(0), True
    codes = np.frombuffer(data, np.uint8)
    edge = among(f'"\n{header.sep}')
    escape = header.options.escape
    quotes = np.flatnonzero(codes == ord('"'))
    at_edges = edge.take(codes[quotes[::2] - 1]).all() and edge.take(codes[quotes[1::2] + 1]).all()
    if at_edges and not (last and len(quotes) % 2) and not (escape == "\\" and b"\\" in data):
        return quotes, True
    # Only a quote that starts a field encloses anything, and not that of 12" pipe.
    inside = r'[^"\\]++|\\.' if escape == "\\" else r'[^"]++|""'
    padding = "" if header.sep == " " else " *+"
    quoted = rf'(?s)(?<![^{re.escape(header.sep)}\n]){padding}("(?:{inside})*+"?)'
    spans = np.array([field.span(1) for field in re.finditer(quoted.encode(), data)], np.int64).reshape(-1, 2)
    is_open = spans[:, 1] == len(data)
    loose = spans[~is_open & ~edge[codes.take(spans[:, 1], mode="clip")]]
    if escape is None and b'\\"' in data and (len(loose) or (last and is_open.any())):
        line += data.count(b"\n", 0, data.index(b'\\"'))
        problem = f"Line {line:,} of {header.path!r} has a backslash before a quote, and the quotes do not "
        advice = " to a backslash if that escapes a quote within a value, as in Spark, or else to a quote."
        raise ValueError(Message(problem, "pair up. Set ", ReadOption("escape"), advice))
    lines = line + np.searchsorted(np.flatnonzero(codes == ord("\n")), loose)
    for opens, closes in lines[lines[:, 0] < lines[:, 1]]:
        problem = f"A quote opens at line {opens:,} of {header.path!r}, and the next, at line {closes:,}"
        raise _stray_quote(f"{problem}, does not end a field: a quote within it is not doubled")
    spans[:, 1] -= 1
    return spans.ravel()[: spans.size - is_open.sum()], False


def _stray_quote(problem: str) -> ValueError:
    advice = Message("Correct it, or set ", ReadOption("quotes"), " to 'plain' if no value is in quotes.")
    return ValueError(Message(f"{problem}, or a stray quote swallows the rows after it. ", advice))
