"""Cutting the text of a CSV file between rows, so that the pieces can be parsed in parallel."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .paths import compression, unreadable

LONGEST_ROW = 2**25
_QUOTE, _NEWLINE = b'"\n'


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextIO]:
    """Open a file, compressed or not, with every kind of line end read as a newline."""
    try:
        with io.TextIOWrapper(pa.input_stream(path, compression(path)), encoding) as stream:
            yield stream
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except OSError as error:
        raise unreadable(path, error) from error


def wrong_encoding(path: str, encoding: str) -> ValueError:
    return ValueError(
        f"{path!r} is not text in the encoding {encoding}. If it is a CSV file, set the read option "
        "encoding, such as 'cp1252' or 'utf-16'."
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
        data, starts = self.data, np.r_[0, self.ends[:-1] + 1]
        filler = np.zeros(256, dtype=bool)
        filler[list(f' \t"\n{sep}'.encode())] = True
        rows = np.flatnonzero(starts < self.ends)
        for step in range(4):
            at = np.minimum(starts[rows] + step, self.ends[rows])
            rows = rows[filler[np.frombuffer(data, np.uint8)[at]]]
        blank = re.compile(rf'(?:[ \t{re.escape(sep)}]|"")*+'.encode())
        pieces, done = [], 0
        for start, stop in zip(starts[rows].tolist(), self.ends[rows].tolist(), strict=True):
            if blank.fullmatch(data, start, stop) and data.count(sep.encode(), start, stop) + 1 != spared:
                pieces.append(data[done:start])
                done = stop
        return b"".join([*pieces, data[done:]]) if pieces else data


def cut(stream: TextIO, path: str, sep: str, line: int, size: int) -> Iterator[Lines]:
    """Yield the rest of a file, whose next line has the given number, about ``size`` characters at a time."""
    rest, text = b"", stream.read(size)
    while text:
        data = rest + text.encode(errors="replace")
        text = stream.read(max(size, len(rest)))
        if not text and not data.endswith(b"\n"):
            data += b"\n"
        if quoted := b'"' in data:  # after a space, Arrow would take a quote for part of the field
            data = data.replace(f'{sep} "'.encode(), f'{sep}"'.encode()) if sep != " " else data
        codes = np.frombuffer(data, np.uint8)
        newlines = ends = np.flatnonzero(codes == _NEWLINE)
        if len(newlines) and quoted:
            quotes = _quotes(codes[: newlines[-1] + 1], sep, newlines, line, path)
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


def _quotes(codes: NDArray[np.uint8], sep: str, newlines: Any, line: int, path: str) -> NDArray[np.intp]:
    """Return the positions of the quotes that open and close fields. The text ends with a newline."""
    quotes = np.flatnonzero(codes == _QUOTE)
    edge = np.zeros(256, dtype=bool)
    edge[[ord(sep), _NEWLINE, _QUOTE]] = True
    if edge[codes[quotes[::2] - 1]].all() and edge[codes[quotes[1::2] + 1]].all():
        return quotes
    # Some stand within a field, as in 12" pipe. There they are plain characters.
    found: list[int] = []
    starts_field = (codes[quotes - 1] == ord(sep)) | (codes[quotes - 1] == _NEWLINE)
    lines = line + np.searchsorted(newlines, quotes)
    opened = 0
    for at, starts, ends, number in zip(
        *(each.tolist() for each in (quotes, starts_field, edge[codes[quotes + 1]], lines)), strict=True
    ):
        if len(found) % 2:
            if not ends and number != opened:
                raise ValueError(
                    f"A quote opens at line {opened:,} of {path!r}, and the next, at line {number:,}, "
                    "does not end "
                    "a field. The rows between would be lost: correct the stray quote."
                )
            found.append(at)
        elif starts or (found and found[-1] == at - 1):
            opened = number if starts else opened
            found.append(at)
    return np.array(found, dtype=np.intp)
