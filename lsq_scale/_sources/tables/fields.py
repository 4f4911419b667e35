"""The fields of a piece of CSV. Only their ends are found, so a column that is not in use is never copied."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, ReadOption
from ..._types import Bools, Ints
from ..buffers import bitmap, stored_values
from .cells import LEAST_ROUNDED, matches
from .header import Header, is_number
from .pieces import Piece
from .spans import Spans, among


@dataclass(frozen=True, kw_only=True)
class Fields:
    piece: Piece
    rows: Spans
    ends: Ints
    """Where each field ends, by row and column."""

    def head(self, size: int) -> Fields:
        """Return the rows within so many bytes, or 100 if those are more."""
        n = max(int(np.searchsorted(self.rows.ends, size)), 100)
        return replace(self, rows=self.rows[:n], ends=self.ends[:n])

    def line_of(self, row: int) -> int:
        lines = self.piece.lines
        return lines[row] if len(lines) == len(self.ends) else _line_at(self.piece, self.rows.starts[row])

    def spans(self, at: int) -> Spans:
        """Return the fields of a column, with their quotes."""
        starts = self.ends[:, at - 1] + 1 if at else self.rows.starts
        return replace(self.rows, starts=starts, ends=self.ends[:, at])

    def has_quotes(self, at: int) -> bool:
        return self.piece.quoted and ord('"') in self.rows.codes.take(self.spans(at).starts)

    def numbers(self, at: int, decimal: str | None) -> pa.Array | None:
        """Return a column as floats, if a kernel finds only plain numbers, empty cells and NA in it."""
        if not self.rows.compiled:
            return None
        from ..._backends.compiled.text import decimals

        cells = self.spans(at)
        found = decimals(cells.codes, cells.starts, cells.ends, decimal, self.piece.quoted, LEAST_ROUNDED)
        if found is None:
            return None
        values, valid = found
        return pa.Array.from_buffers(pa.float64(), len(values), [bitmap(valid), pa.py_buffer(values)])

    def text(self, at: int, bare_na: bool = False) -> pa.Array:
        """Return a column, with null for an empty cell. With ``bare_na``, so is NA unless it is in quotes."""
        cells = self.spans(at)
        lengths = cells.ends - cells.starts
        valid = lengths > 0
        if bare_na and 2 in lengths:
            starts = cells.starts[lengths == 2]
            valid[lengths == 2] = (cells.codes[starts] != ord("N")) | (cells.codes[starts + 1] != ord("A"))
        if not self.piece.quoted:
            return cells.text(valid)
        quoted = cells.codes.take(cells.starts) == ord('"')
        cells = replace(cells, starts=cells.starts + quoted, ends=cells.ends - quoted)
        text = cells.text(valid & (cells.starts < cells.ends))
        for mark in {'"', self.piece.header.options.escape or '"'}:
            if mark.encode() in text.buffers()[2].to_pybytes():
                text = pc.replace_substring(text, 2 * mark, mark)
        return text


def split(piece: Piece, blank_rows: bool = False) -> Fields:
    """Find the fields. A line of mere separators is left out, unless ``blank_rows`` are wanted."""
    header = piece.header
    codes = piece.codes
    ends = _ends(piece)
    width = len(header.names)
    row_ends = ends[width - 1 :: width].copy()
    counts = np.full(len(row_ends), width)
    # With as many rows as lines, there is no newline but those that are looked at.
    if len(row_ends) != len(piece.lines) or (codes.take(row_ends) != ord("\n")).any():
        last = np.flatnonzero(codes.take(ends) == ord("\n"))
        row_ends = ends[last]
        counts = np.diff(last, prepend=-1)
    rows = Spans(codes=codes, starts=np.append(0, row_ends + 1)[:-1], ends=row_ends, compiled=header.compiled)
    if len(row_ends) < len(piece.lines) and header.options.quotes is None:
        _refuse_swallowed_rows(rows, piece)
    kept = ~_are_blank(rows, header.sep) | (blank_rows & (counts == width))
    for row in np.flatnonzero(kept & (counts != width)):
        raise _ragged(header, _line_at(piece, rows.starts[row]), counts[row], *rows[row : row + 1])
    if not kept.all():
        rows = rows[kept]
        ends = ends[np.repeat(kept, counts)]
    return Fields(piece=piece, rows=rows, ends=np.asfortranarray(ends.reshape(-1, width)))


def _line_at(piece: Piece, place: int) -> int:
    return piece.lines.start + int(np.count_nonzero(piece.codes[:place] == ord("\n")))


def _ends(piece: Piece) -> Ints:
    """Return the places of the separators and newlines outside quotes."""
    header = piece.header
    if header.compiled:
        from ..._backends.compiled.text import field_ends

        ends = field_ends(piece.codes, header.sep, piece.quoted, most=len(piece.lines) * len(header.names))
        if ends is not None:
            return ends
    is_mark = (piece.codes == ord(header.sep)) | (piece.codes == ord("\n"))
    if not piece.quoted:
        return np.flatnonzero(is_mark)
    marks = np.flatnonzero(is_mark | (piece.codes == ord('"')))
    is_quote = piece.codes.take(marks) == ord('"')
    return marks.compress(~(np.logical_xor.accumulate(is_quote) | is_quote))


def _are_blank(rows: Spans, sep: str) -> Bools:
    filler = among(f' \t"\n{sep}')
    blank = filler.take(rows.codes.take(rows.starts))
    for step in (1, 2, 3) if blank.any() else ():
        blank[blank] = filler.take(rows.codes[np.minimum(rows.starts[blank] + step, rows.ends[blank])])
    if blank.any():
        mark = rf"\x{ord(sep):02x}"
        empty = r'[ \t]*(""[ \t]*)?'
        blank[blank] = stored_values(matches(rows[blank].text(), rf"^({empty}{mark})*{empty}$"))
    return blank


def _ragged(header: Header, line: int, count: int, row: str) -> ValueError:
    cause = "The file may be cut short, end with a note, or have a stray quote"
    if count > len(header.names):
        cause = f"A value with {header.sep!r} in it needs quotes, and every column needs a heading"
    problem = (
        f"Line {line:,} of {header.path!r} has {count} field{'s' if count > 1 else ''}, but the header "
        f"has {len(header.names)}: {row[:100]!r}. {cause}. Correct the line, or set "
    )
    return ValueError(Message(problem, ReadOption("sep"), f" if the separator is not {header.sep!r}."))


def _refuse_swallowed_rows(rows: Spans, piece: Piece) -> None:
    """Refuse a value in quotes whose lines are rows of data. Two stray quotes look like one such value."""
    header = piece.header
    newlines = np.flatnonzero(rows.codes == ord("\n"))
    rows = rows[np.diff(np.searchsorted(newlines, rows.ends), prepend=-1) > 1]
    rows = rows[stored_values(pc.count_substring(rows.text(), header.sep)) >= 2 * len(header.names) - 2]
    for start, row in zip(rows.starts, rows, strict=True):
        header = header if header.below else replace(header, below=[header.split(row)])
        whole = [line for line in row.split("\n") if line and header.is_like_data(line)]
        # "Dear Sir,\nthanks",3 has two lines of two fields too, but no more numbers than the row.
        own, *numbers = (list(filter(is_number, header.split(text))) for text in (row, *whole))
        if len(whole) > 1 and (not header.numeric or list(filter(None, numbers)) not in ([], [own])):
            where = f"at line {_line_at(piece, start):,} of {header.path!r}"
            problem = f"A quote opens {where}, and encloses what look like rows. Correct it, or set "
            advice = " to 'plain' if no value is in quotes, or to 'enclose' if those lines are one value."
            raise ValueError(Message(problem, ReadOption("quotes"), advice))
