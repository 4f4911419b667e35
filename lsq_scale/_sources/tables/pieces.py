"""Cutting the text of a CSV file between rows, so that the pieces can be parsed in parallel."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ..._messages import Message, ReadOption
from .header import LONGEST_ROW, Header
from .spans import among


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Whole rows, each with its newline. If they are ``quoted``, each quote bounds a field or is doubled."""

    header: Header
    codes: NDArray[np.uint8]
    quoted: bool
    lines: range
    index: int
    last: bool


def read_text(stream: IO[bytes], encoding: str, size: int, compiled: bool) -> Iterator[bytes]:
    """Yield blocks of UTF-8 with LF for CR LF and CR. To do so, a TextIOWrapper takes longer than a fit."""
    decoder = codecs.getincrementaldecoder(encoding)()
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    previous = b""
    while block := stream.read(size):
        if not is_utf8:
            block = decoder.decode(block).encode(errors="replace")
        elif not (block.isascii() and previous.isascii()):
            decoder.decode(block)  # only to check it
        is_amid_line_end = previous == b"\r"
        previous = block[-1:] or previous
        block = block.removeprefix(b"\n") if is_amid_line_end else block
        if compiled and b"\r" in block:
            from ..._backends.compiled.text import without_returns

            block = without_returns(block)
        elif b"\r" in block:
            block = block.replace(b"\r\n", b"\n")
        yield block.replace(b"\r", b"\n")
    decoder.decode(b"", final=True)


def cut(blocks: Iterator[bytes], header: Header) -> Iterator[Piece]:
    """Yield the rows in the text below a header, in at least one piece. Only the first block may be empty."""
    rest = b""
    line = header.lines + 1
    index = 0
    block = next(blocks, b"")
    last = False
    while not last:
        more = islice(blocks, len(rest) // max(len(block), 1))  # a long row is not searched for each block
        data = b"".join([rest, block, *more])
        block = next(blocks, b"")
        last = not block
        if last and data and not data.endswith(b"\n"):
            data += b"\n"
        stop = data.rfind(b"\n") + 1
        newlines, quotes, stray = _count_marks(np.frombuffer(data, np.uint8, stop), header)
        quoted = quotes > 0 and header.options.quotes != "plain"
        if quoted and (stray or (header.options.escape == "\\" and b"\\" in data)):
            data = _regular(data[:stop], header, line) + data[stop:]
            stop = data.rfind(b"\n") + 1
            quotes = data.count(b'"', 0, stop)
        while quoted and quotes % 2:  # the last newline lies within a value
            start = data.rfind(b"\n", 0, data.rfind(b'"', 0, stop)) + 1
            quotes -= data.count(b'"', start, stop)
            newlines -= data.count(b"\n", start, stop)
            stop = start
        lines = range(line, line + newlines)
        line = lines.stop
        rest = data[stop:]
        if len(rest) > LONGEST_ROW or (rest and last):
            _refuse_backslash(rest, header, line)
            raise _stray_quote(f"The row at line {line:,} of {header.path!r} never ends: it is cut short")
        if stop or last:
            codes = np.frombuffer(data, np.uint8, stop)
            yield Piece(header=header, codes=codes, quoted=quoted, lines=lines, index=index, last=last)
            index += 1


def _count_marks(codes: NDArray[np.uint8], header: Header) -> Sequence[int]:
    """Count the newlines, the quotes, and the quotes that neither bound a field nor are doubled."""
    if header.compiled:
        from ..._backends.compiled.text import count_marks

        return count_marks(codes, header.sep)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes[np.append(quotes[::2] - 1, quotes[1::2] + 1)]
    return int(np.count_nonzero(codes == ord("\n"))), len(quotes), (~among(f'"\n{header.sep}')[outside]).sum()


def _regular(data: bytes, header: Header, line: int) -> bytes:
    """Rewrite some lines so that each quote bounds a field or is doubled. The last value may be open.

    If a backslash escapes, plain ones stay doubled, so that a second rewriting changes nothing.
    """
    sep = re.escape(header.sep)
    escape = r"\\" if header.options.escape == "\\" else ""
    padding = "" if header.sep == " " else " *+"
    usual = rf'(?:"[^"{escape}]*+"[{sep}\n]|[^"{escape}]*[{sep}\n])*+'
    inside = r'[^"\\]++|""|\\.' if escape else r'[^"]++|""'
    # Only a quote that starts a field encloses anything, and not that of 12" pipe.
    unusual = rf'(?:{padding}"((?:{inside})*+)("?))?([^{sep}\n]*+)([{sep}\n]?)'

    def rewritten(found: re.Match[bytes]) -> bytes:
        before, enclosed, closing, bare, end = found.groups(b"")
        if closing and bare:
            _refuse_backslash(data, header, line)
            if b"\n" in enclosed:
                opens, closes = (line + data.count(b"\n", 0, at) for at in found.span(2))
                where = f"at line {opens:,} of {header.path!r}, and the next, at line {closes:,},"
                raise _stray_quote(f"A quote opens {where} does not end a field: one within is not doubled")
        if escape:
            enclosed = rb"\\".join([part.replace(rb"\"", b'""') for part in enclosed.split(rb"\\")])
            bare = bare.replace(b"\\", b"\\\\")
        if not (enclosed or closing or bare):
            return before
        return before + b'"' + enclosed + bare.replace(b'"', b'""') + (b'"' if end else b"") + end

    return re.sub(rf"(?s)({usual}){unusual}".encode(), rewritten, data)


def _refuse_backslash(data: bytes, header: Header, line: int) -> None:
    """Name the likely cause of quotes that do not pair up."""
    if header.options.escape is None and b'\\"' in data:
        line += data.count(b"\n", 0, data.index(b'\\"'))
        problem = f"Line {line:,} of {header.path!r} has a backslash before a quote, and the quotes do not "
        advice = " to a backslash if that escapes a quote within a value, as in Spark, or else to a quote."
        raise ValueError(Message(problem, "pair up. Set ", ReadOption("escape"), advice))


def _stray_quote(problem: str) -> ValueError:
    advice = Message("Correct it, or set ", ReadOption("quotes"), " to 'plain' if no value is in quotes.")
    return ValueError(Message(f"{problem}, or a stray quote swallows the rows after it. ", advice))
