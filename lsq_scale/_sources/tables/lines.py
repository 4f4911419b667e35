"""Cutting the text of a CSV file between rows, so that the pieces can be parsed in parallel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, ReadOption
from ..._types import Bools, Ints
from ..buffers import mask_array, stored_values
from .header import LONGEST_ROW, Header


@dataclass(frozen=True, kw_only=True)
class Lines:
    """Whole rows in UTF-8, each with its newline."""

    data: bytes
    bounds: Ints
    """Where each row starts, and where the last ends."""
    numbers: Ints
    """The line of the file at which each row starts."""
    tall: Bools
    """Which rows take several lines."""
    index: int
    last: bool

    @property
    def rows(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.bounds), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.numbers), buffers)

    def only(self, kept: Bools) -> Lines:
        if kept.all():
            return self
        bounds = np.concatenate([[0], np.diff(self.bounds)[kept].cumsum()])
        data = self.rows.filter(mask_array(kept)).buffers()[2][: bounds[-1]].to_pybytes()
        return replace(self, data=data, bounds=bounds, numbers=self.numbers[kept], tall=self.tall[kept])

    def without_blanks(self, header: Header, spare_whole: bool) -> Lines:
        """Leave out the rows of mere separators and spaces, or only those that lack some fields."""
        filler = _among(f' \t"\n{header.sep}')
        codes = np.frombuffer(self.data, np.uint8)
        rows = np.flatnonzero(filler[codes[self.bounds[:-1]]])
        for step in (1, 2, 3):
            rows = rows[filler[codes[np.minimum(self.bounds[rows] + step, self.bounds[rows + 1] - 1)]]]
        if not len(rows):
            return self
        blank = stored_values(pc.match_substring_regex(self.rows, rf'^([ \t\x{ord(header.sep):02x}]|"")*\n$'))
        if spare_whole:
            blank &= stored_values(pc.count_substring(self.rows, header.sep)) != len(header.names) - 1
        return self.only(~blank)


def cut(text: str, stream: IO[str], header: Header, size: int) -> Iterator[Lines]:
    """Yield the rows below the header, in some text and the rest of its stream, about ``size`` at a time."""
    rest = b""
    line = header.lines + 1
    index = 0
    text += stream.read(size)
    while text:
        data = rest + text.encode(errors="replace")
        text = stream.read(max(size, len(rest)))
        last = not text
        if last and not data.endswith(b"\n"):
            data += b"\n"
        newlines = _newlines(data)
        ends, regular = _row_ends(data, newlines, header, line, last)
        stop = newlines[ends[-1]] + 1 if len(ends) else 0
        rest = data[stop:]
        data = data[:stop]
        if not regular:
            data = header.with_regular_quotes(data)
            newlines = _newlines(data)
        heights = np.diff(ends, prepend=-1)
        numbers = line + ends + 1 - heights
        line += int(heights.sum())
        if len(rest) > LONGEST_ROW or (rest and last):
            raise _stray_quote(
                f"The row at line {line:,} of {header.path!r} never ends: the file is cut short"
            )
        if stop:
            bounds = np.concatenate([[0], newlines[ends] + 1])
            yield Lines(data=data, bounds=bounds, numbers=numbers, tall=heights > 1, index=index, last=last)
            index += 1


def _newlines(data: bytes) -> Ints:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))


def _row_ends(data: bytes, newlines: Ints, header: Header, line: int, last: bool) -> tuple[Ints, bool]:
    """Return which of the newlines end rows, and whether Arrow can take the quotes as they are."""
    if header.options.quotes == "plain" or b'"' not in data or not len(newlines):
        return np.arange(len(newlines)), True
    codes = np.frombuffer(data, np.uint8, newlines[-1] + 1)
    quotes = np.flatnonzero(codes == ord('"'))
    edge = _among(f'"\n{header.sep}')
    escape = header.options.escape
    # In most files the quotes open and close fields in turn.
    regular = bool(edge[codes[quotes[::2] - 1]].all() and edge[codes[quotes[1::2] + 1]].all())
    regular = regular and not (last and len(quotes) % 2) and not (escape == "\\" and b"\\" in data)
    if not regular:  # a quote within a bare field, as in 12" pipe, encloses nothing
        fields = header.quoted.finditer(data, 0, len(codes))
        quotes = np.array([at for field in fields for at in field.span(1)], dtype=np.int64)
        is_open = quotes[1::2] == len(codes)
        is_loose = ~is_open & ~edge[codes.take(quotes[1::2], mode="clip")]
        if escape is None and b'\\"' in data and (is_loose.any() or (last and is_open.any())):
            line += data.count(b"\n", 0, data.index(b'\\"'))
            problem = (
                f"Line {line:,} of {header.path!r} has a backslash before a quote, and the quotes do not "
            )
            advice = (
                " to a backslash if that escapes a quote within a value, as in Spark, or else to a quote."
            )
            raise ValueError(Message(problem, "pair up. Set ", ReadOption("escape"), advice))
        for start, stop in line + np.searchsorted(newlines, quotes.reshape(-1, 2)[is_loose]):
            if start < stop:
                problem = (
                    f"A quote opens at line {start:,} of {header.path!r}, and the next, at line {stop:,}"
                )
                raise _stray_quote(f"{problem}, does not end a field: a quote within it is not doubled")
    return np.flatnonzero(np.searchsorted(quotes, newlines, side="right") % 2 == 0), regular


def _among(characters: str) -> Bools:
    return np.bincount(list(characters.encode()), minlength=256) > 0


def _stray_quote(problem: str) -> ValueError:
    advice = Message("Correct it, or set ", ReadOption("quotes"), " to 'plain' if no value is in quotes.")
    return ValueError(Message(f"{problem}, or a stray quote swallows the rows after it. ", advice))


def refuse_swallowed_rows(lines: Lines, header: Header) -> None:
    """Refuse a value in quotes whose lines are rows of data. Two stray quotes look like one such value."""
    if header.options.quotes is not None or not lines.tall.any():
        return
    lines = lines.only(lines.tall)
    lines = lines.only(stored_values(pc.count_substring(lines.rows, header.sep)) >= 2 * len(header.names) - 2)
    for number, row in zip(lines.numbers, lines.rows.to_pylist(), strict=True):
        header = header if header.below else replace(header, below=[header.split(row)])
        whole = [line for line in row.split("\n") if line and header.is_like_data(line)]
        numbers = list(filter(None, map(header.numbers_in, whole)))
        if len(whole) > 1 and (not header.numeric or numbers not in ([], [header.numbers_in(row)])):
            problem = (
                f"A quote opens at line {number:,} of {header.path!r}, and encloses what look like rows. "
            )
            advice = " to 'plain' if no value is in quotes, or to 'enclose' if those lines are one value."
            raise ValueError(Message(problem, "Correct it, or set ", ReadOption("quotes"), advice))
