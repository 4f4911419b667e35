"""Cutting the text of a CSV file between rows, so that the pieces can be parsed in parallel."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._messages import Message, ReadOption
from .paths import compression, unreadable

LONGEST_ROW = 2**25
_QUOTE, _NEWLINE = b'"\n'
_ESCAPE = re.compile(r'\\([\\"])')
_ESCAPED_FIELD = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.S)


@contextmanager
def open_text(path: str, encoding: str, content: bytes | None = None) -> Iterator[TextIO]:
    """Open a file, compressed or not, with every kind of line end read as a newline.

    ``content`` is its bytes, if they are at hand.
    """
    source = path if content is None else pa.py_buffer(content)
    try:
        with io.TextIOWrapper(pa.input_stream(source, compression(path)), encoding) as stream:
            yield stream
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except OSError as error:
        raise unreadable(path, error) from error


def wrong_encoding(path: str, encoding: str) -> ValueError:
    return ValueError(
        Message(
            f"{path!r} is not text in the encoding {encoding}. If it is a CSV file, set ",
            ReadOption("encoding"),
            ", such as 'cp1252' or 'utf-16'.",
        )
    )


@dataclass(frozen=True)
class Lines:
    """Whole rows in UTF-8, each with its newline."""

    data: bytes
    first: int
    """The number of the first line in the file."""
    ends: NDArray[np.intp]
    """The positions of the newlines that end rows."""
    last: bool

    def without_blanks(self, sep: str, spared: int | None) -> bytes:
        """Empty the rows that hold only separators and spaces, unless they have ``spared`` fields."""
        data = self.data
        starts = np.concatenate([[0], self.ends[:-1] + 1])
        filler = np.zeros(256, dtype=bool)
        filler[list(f' \t"\n{sep}'.encode())] = True
        rows = np.flatnonzero(starts < self.ends)
        for step in range(4):
            at = np.minimum(starts[rows] + step, self.ends[rows])
            rows = rows[filler[np.frombuffer(data, np.uint8)[at]]]
            if not len(rows):
                return data
        blank = re.compile(rf'(?:[ \t{re.escape(sep)}]|"")*+'.encode())
        pieces, done = [], 0
        for start, stop in zip(starts[rows].tolist(), self.ends[rows].tolist(), strict=True):
            if blank.fullmatch(data, start, stop) and data.count(sep.encode(), start, stop) + 1 != spared:
                pieces.append(data[done:start])
                done = stop
        return b"".join([*pieces, data[done:]]) if pieces else data


def doubled_quotes(text: str) -> str:
    """Rewrite the backslash escapes within quotes in the usual way, in which a quote is written twice."""

    def rewrite(field: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda escape: '""' if escape[1] == '"' else "\\", field[0])

    return _ESCAPED_FIELD.sub(rewrite, text) if "\\" in text else text


def _read(stream: TextIO, size: int, escape: str | None) -> str:
    """Read about ``size`` characters. Escapes can be rewritten only in text that ends outside quotes."""
    if escape != "\\":
        return stream.read(size)
    pieces, quotes, room = [], 0, size + LONGEST_ROW
    piece = stream.read(size) + stream.readline(LONGEST_ROW)
    while piece:
        pieces.append(piece)
        quotes, room = quotes + _ESCAPE.sub("", piece).count('"'), room - len(piece)
        piece = stream.readline(LONGEST_ROW) if quotes % 2 and room > 0 else ""
    return doubled_quotes("".join(pieces))


def _unpadded(data: bytes, sep: str) -> bytes:
    """Remove the spaces before an opening quote, after which Arrow would take it for part of the field."""
    if sep == " " or f'{sep} "'.encode() not in data:
        return data
    return re.sub(rf'(?<![^{re.escape(sep)}\n]) *+("(?:[^"]++|"")*+"?)'.encode(), rb"\1", data)


def cut(stream: TextIO, path: str, sep: str, escape: str | None, line: int, size: int) -> Iterator[Lines]:
    """Yield the rest of a file, whose next line has the given number, about ``size`` characters at a time."""
    rest, text = b"", _read(stream, size, escape)
    while text:
        data = rest + text.encode(errors="replace")
        text = _read(stream, max(size, len(rest)), escape)
        if not text and not data.endswith(b"\n"):
            data += b"\n"
        if quoted := b'"' in data:
            data = _unpadded(data, sep)
        codes = np.frombuffer(data, np.uint8)
        newlines = ends = np.flatnonzero(codes == _NEWLINE)
        if len(newlines) and quoted:
            quotes = np.flatnonzero(codes[: newlines[-1]] == _QUOTE)
            regular = _at_edges(codes[: newlines[-1] + 1], quotes, sep)
            if escape is None and (not regular or (len(quotes) % 2 and not text)):
                _refuse_backslashes(data, line, path)
            if not regular:
                quotes = _enclosing(codes[: newlines[-1] + 1], quotes, sep, line, path)
            ends = newlines[np.searchsorted(quotes, newlines) % 2 == 0]
        stop = int(ends[-1]) + 1 if len(ends) else 0
        if stop:
            yield Lines(data[:stop], line, ends, not text)
        rest, line = data[stop:], line + int(np.searchsorted(newlines, stop))
        if len(rest) > LONGEST_ROW or (rest and not text):
            raise ValueError(
                f"The row at line {line:,} of {path!r} never ends: a quote is not closed, "
                "or the file is cut short."
            )


def _edges(sep: str) -> NDArray[np.bool_]:
    """Return, for each byte, whether it may stand outside a field's quote."""
    edge = np.zeros(256, dtype=bool)
    edge[[ord(sep), _NEWLINE, _QUOTE]] = True
    return edge


def _at_edges(codes: NDArray[np.uint8], quotes: NDArray[np.intp], sep: str) -> bool:
    """Tell whether the quotes open and close fields in turn. The text ends with a newline."""
    edge = _edges(sep)
    return bool(edge[codes[quotes[::2] - 1]].all() and edge[codes[quotes[1::2] + 1]].all())


def _refuse_backslashes(data: bytes, line: int, path: str) -> None:
    if (at := data.find(b'\\"')) >= 0:
        line += data.count(b"\n", 0, at)
        raise ValueError(
            Message(
                f"Line {line:,} of {path!r} has a backslash before a quote, and the quotes do not pair up. "
                "Set ",
                ReadOption("escape"),
                " to a backslash if that is how the file writes a quote within a value, as Spark does, or "
                "else to a quote.",
            )
        )


def _enclosing(
    codes: NDArray[np.uint8], quotes: NDArray[np.intp], sep: str, line: int, path: str
) -> NDArray[np.intp]:
    """Return the quotes that open and close fields. Others, as in 12" pipe, are plain characters."""
    found: list[int] = []
    edge = _edges(sep)
    starts_field = (codes[quotes - 1] == ord(sep)) | (codes[quotes - 1] == _NEWLINE)
    lines = line + np.searchsorted(np.flatnonzero(codes == _NEWLINE), quotes)
    opened = 0
    for at, starts, ends, number in zip(
        *(each.tolist() for each in (quotes, starts_field, edge[codes[quotes + 1]], lines)), strict=True
    ):
        if len(found) % 2:
            if not ends and number != opened:
                raise ValueError(
                    f"A quote opens at line {opened:,} of {path!r}, and the next, at line {number:,}, "
                    "does not end a field. The rows between would be lost: correct the stray quote."
                )
            found.append(at)
        elif starts or (found and found[-1] == at - 1):
            opened = number if starts else opened
            found.append(at)
    return np.array(found, dtype=np.intp)
