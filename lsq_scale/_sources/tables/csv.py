"""CSV files. Arrow splits the fields, and every cell is then converted under rules that we state."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..._messages import Message, ReadOption
from ..buffers import as_one_array
from .base import CODED, Column, Request, locate
from .batch import Places
from .cells import Cells, decimal_marks, guess_column, matches, present, some
from .formats import refuse_binary
from .header import Header, find_header
from .lines import Lines, cut, refuse_swallowed_rows
from .options import ReadOptions
from .parts import DeferredBatch, Part, PendingBatch, RawBatch
from .storage import DataFile, open_unpacked
from .totals import Totals

_BATCH = 2**21  # characters
_SAMPLE = 2**17  # bytes, or 100 rows if those are more
_PACKING = 4  # about how much larger a compressed file's text is, for the progress bar


def _fields(header: Header, lines: Lines, wanted: Sequence[int], bare_na: bool = False) -> list[pa.Array]:
    """Return the text of some columns. With ``bare_na``, NA is null unless it stands in quotes."""
    if not len(lines.numbers) or not wanted:
        return [pa.nulls(0, pa.string()) for _ in wanted]
    names = list(map(str, range(len(header.names))))
    # Arrow would drop a byte-order mark, and refuse a single empty line, at the start.
    data = b"0" + header.sep.encode() * (len(names) - 1) + b"\n" + lines.data
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=header.sep,
                quote_char=header.options.quotes != "plain" and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types={names[at]: pa.string() for at in wanted},
                include_columns=[names[at] for at in wanted],
                null_values=["", "NA"] if bare_na else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not bare_na,
            ),
        )
    except pa.ArrowInvalid as error:
        raise _ragged(header, lines, error) from None
    return [as_one_array(column)[1:] for column in table.columns]


def _ragged(header: Header, lines: Lines, error: Exception) -> ValueError:
    for number, row in zip(lines.numbers, lines.rows.to_pylist(), strict=True):
        count = len(header.split(row))
        if count != len(header.names):
            cause = "The file may be cut short, end with a note, or have a stray quote"
            if count > len(header.names):
                cause = f"A value with {header.sep!r} in it needs quotes, and every column needs a heading"
            problem = (
                f"Line {number:,} of {header.path!r} has {count} field{'s' * (count > 1)}, but the header "
                f"has {len(header.names)}: {row[:-1][:100]!r}. {cause}. Correct the line, or set "
            )
            return ValueError(
                Message(problem, ReadOption("sep"), f" if the separator is not {header.sep!r}.")
            )
    return ValueError(f"{header.path!r} cannot be read as CSV, maybe for a stray quote: {str(error)[:300]!r}")


@dataclass(frozen=True)
class CsvFile:
    file: DataFile
    options: ReadOptions
    expected: frozenset[str]

    def pieces(self) -> Generator[tuple[Header, Lines | None], None, None]:
        """Yield the rows in pieces, each with the header; or the header alone."""
        try:
            with open_unpacked(self.file, self.options.encoding) as stream:
                header, text = find_header(stream, self.file.path, self.options, self.expected)
                pieces = cut(text, stream, header, _BATCH)
                yield header, next(pieces, None)
                yield from ((header, lines) for lines in pieces)
        except UnicodeError as error:
            refuse_binary(self.file)
            problem = (
                f"{self.file.path!r} is not text in the encoding {self.options.encoding}. If it is a CSV "
            )
            advice = Message("file, set ", ReadOption("encoding"), ", such as 'cp1252' or 'utf-16'.")
            raise ValueError(Message(problem, advice)) from error

    @cached_property
    def _start(self) -> tuple[Header, Lines | None]:
        with closing(self.pieces()) as pieces:
            return next(pieces)

    @cached_property
    def _sample(self) -> list[pa.Array]:
        header, lines = self._start
        return _fields(header, _first_rows(header, lines), range(len(header.names))) if lines else []

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self._start[0].names if name]

    @property
    def ordinary(self) -> list[str]:
        return self.names

    def column(self, name: str) -> Column | None:
        """Describe a column from its first cells that are not missing, if it has any."""
        at = self._start[0].names.index(name)
        if self._sample and (found := guess_column(self._sample[at], self.options)):
            return found
        with closing(self.pieces()) as pieces:
            cells = (_fields(h, lines.without_blanks(h, False), [at])[0] for h, lines in pieces if lines)
            return next(filter(None, (guess_column(text, self.options) for text in cells)), None)

    def whole(self) -> Part:
        packed = self.file.compression or self.file.member
        copy = CsvFile(self.file, self.options, self.expected)  # without what this one has read
        return _WholeFile(csv=copy, size=self.file.size * (_PACKING if packed else 1))

    def parts(self, request: Request) -> list[Part]:
        return [self.whole()]


def _first_rows(header: Header, lines: Lines) -> Lines:
    first = (lines.bounds[1:] <= _SAMPLE) | (np.arange(len(lines.numbers)) < 100)
    return lines.only(first).without_blanks(header, spare_whole=False)


@dataclass(frozen=True, kw_only=True)
class _WholeFile(Part):
    csv: CsvFile
    size: float

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        reading = None
        for header, lines in self.csv.pieces():
            positions = locate(request.uses, header.names, f" in {header.path!r}")
            if lines is not None:
                reading = reading or _Reading(header, _first_rows(header, lines), positions, request)
                yield DeferredBatch(read=partial(self._read, reading, lines))

    def _read(self, reading: _Reading, lines: Lines) -> RawBatch:
        try:
            return reading.read(lines)
        except ValueError:
            self.csv.file.require_unchanged()  # a file that is being written looks damaged
            raise

    def changed(self) -> ValueError:
        return self.csv.file.changed()


class _Reading:
    """One read of a file, with what its first rows say about the spelling of the columns in use."""

    def __init__(self, header: Header, first: Lines, positions: dict[str, int], request: Request) -> None:
        self._header = header
        self._first = first
        self._positions = positions
        self._request = request
        self._sample = dict(zip(positions, _fields(header, first, list(positions.values())), strict=True))
        self._numeric = [name for name in positions if request.uses[name] == "number"]
        self._decimal = header.options.decimal or self._shared_decimal()
        self._totals = Totals(header) if request.fitting and header.options.totals == "refuse" else None

    def _shared_decimal(self) -> str | None:
        usual = "." if self._header.sep == "," else None
        if not self._numeric or (usual and b'"' not in self._first.data):  # a decimal comma would need quotes
            return usual
        cells = pa.concat_arrays([self._sample[name] for name in self._numeric])
        marks = decimal_marks(present(cells, self._header.options))
        return usual if not marks else marks.pop() if len(marks) == 1 else None

    @cached_property
    def _quotes_text(self) -> bool:
        """Whether the words in use are in quotes that they do not need. So R tells NA from the level "NA"."""
        header = self._header
        coded = [name for name, use in self._request.uses.items() if use in CODED]
        worded = [self._sample[name] for name in coded if self._positions[name] not in header.numeric]
        values = [
            value for cells in worded for value in present(cells, header.options).unique()[:20].to_pylist()
        ]
        plain = [
            f'"{value}"'.encode() for value in values if not re.search(f'["\n{re.escape(header.sep)}]', value)
        ]
        bare_number = rf"(?m)(^|{re.escape(header.sep)})(NA|-?\d[\d.]*)({re.escape(header.sep)}|$)"
        data = self._first.data
        return bool(plain and all(value in data for value in plain) and re.search(bare_number.encode(), data))

    def _na_is_missing(self, name: str) -> bool | None:
        """Tell from the first rows whether NA is a gap in a column of words, if they show it."""
        if self._quotes_text:
            return False  # those without quotes are gone
        levels = present(self._sample[name], self._header.options)
        has_codes = some(matches(levels, "^[A-Z]{2,5}$"))  # among such as EU, it may well be North America
        numbers = _fields(self._header, self._first, self._header.numeric)
        if any(some(matches(cells, r"^\s*NA\s*$")) for cells in numbers):
            return True if len(levels) and not has_codes else None
        return False if has_codes and self._sample[name].null_count else None

    def read(self, lines: Lines) -> RawBatch:
        header = self._header
        request = self._request
        size = len(lines.data)
        refuse_swallowed_rows(lines, header)
        lines = lines.without_blanks(header, spare_whole=request.blank_rows)
        fields = list(self._sample.values())
        may_differ = b'"' in lines.data and (lines is not self._first or b"NA" in lines.data)
        bare_na = (
            may_differ and not request.verbatim and header.options.na_values is None and self._quotes_text
        )
        if bare_na or lines is not self._first:
            fields = _fields(header, lines, list(self._positions.values()), bare_na)
        columns = {}
        for name, text in zip(self._positions, fields, strict=True):
            cells = Cells(
                name=name,
                sample=self._sample[name],
                options=header.options,
                where=lambda row: f"at line {lines.numbers[row]:,} of {header.path!r}",
                decimal=self._decimal,
                is_key=name in request.keys,
                levels=request.levels.get(name),
                na_is_missing=partial(self._na_is_missing, name),
            )
            columns[name] = text if request.verbatim else cells.read(text, request.uses[name])
        if self._totals is not None and self._numeric:
            self._totals.check(lines, [columns[name] for name in self._numeric])
        return RawBatch(columns=columns, n=len(lines.numbers), places=Places.of_file(header.path), size=size)
