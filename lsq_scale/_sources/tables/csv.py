"""CSV files. Every cell in use is converted under rules that we state."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa

from ..._backends import has_kernels
from ..._messages import Message, ReadOption
from ..buffers import floats_of
from ..dataset import is_large
from .base import CODED, Column, Request, Spelling, locate
from .batch import Places
from .cells import Cells, decimal_marks, guess_column, is_grouped, matches, present, some
from .fields import Fields, split
from .formats import refuse_binary
from .header import Header, find_header
from .options import ReadOptions
from .parts import DeferredBatch, Part, PendingBatch, RawBatch
from .pieces import Piece, cut, read_text
from .storage import DataFile, open_unpacked
from .stretch import Labels, Stretch, searched, summed
from .totals import FileSearch

_BATCH = 2**21  # bytes
_SAMPLE = 2**17  # bytes
_BYTES_PER_VALUE = 16  # so that kernels read the files on which they save about the time to load them
_PACKING = 4  # about how much larger a compressed file's text is


@dataclass(frozen=True)
class CsvFile:
    file: DataFile
    options: ReadOptions
    expected: frozenset[str]

    def pieces(self, size: int, compiled: bool = False) -> Generator[Piece, None, None]:
        try:
            with open_unpacked(self.file) as stream:
                blocks = filter(None, read_text(stream, self.options.encoding, size, compiled))
                header, below = find_header(blocks, self.file.path, self.options, self.expected)
                yield from cut(below, replace(header, compiled=compiled))
        except UnicodeError as error:
            refuse_binary(self.file)
            problem = f"{self.file.path!r} is not text in the encoding {self.options.encoding}. If it is a "
            advice = Message("CSV file, set ", ReadOption("encoding"), ", such as 'cp1252' or 'utf-16'.")
            raise ValueError(Message(problem, advice)) from error

    @property
    def _is_small(self) -> bool:
        return self.file.size <= 4 * _SAMPLE and self.file.remote is None

    @cached_property
    def _start(self) -> Piece:
        with closing(self.pieces(_BATCH if self._is_small else _SAMPLE)) as pieces:
            return next(pieces)

    @cached_property
    def _first(self) -> Fields:
        return split(self._start)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self._start.header.names if name]

    @property
    def ordinary(self) -> list[str]:
        return self.names

    def column(self, name: str) -> Column | None:
        """Describe a column from its first cells that are not missing, if it has any."""
        header = self._start.header
        at = header.names.index(name)
        spelling = Spelling(header.options, _usual_mark(header))
        if header.has_fractions(at) and not (self.options.na_values or self.options.date_format):
            return Column(kind="number", spelt=True, spelling=spelling)
        with closing(self.pieces(_BATCH)) as pieces:
            samples = chain([self._first.head(_SAMPLE)], map(split, pieces))
            return next(filter(None, (guess_column(each.text(at), spelling) for each in samples)), None)

    def first_rows(self, n: int) -> dict[str, list[str]]:
        header = self._start.header
        return {name: [row[at] for row in header.below[:n]] for at, name in enumerate(header.names) if name}

    def first_labels(self) -> dict[str, list[str]] | None:
        header = self._start.header
        return dict(zip(header.names, map(list, zip(*header.below[:2], strict=True)), strict=False)) or None

    def likely_rows(self) -> int | None:
        return int(self.whole().size * len(self._first.ends) / max(len(self._start.codes), 1))

    def whole(self) -> _WholeFile:
        size = self.file.size * (_PACKING if self.file.is_packed else 1)
        unread = replace(self)
        return _WholeFile(csv=unread, size=size, totals=FileSearch(self.file.path, "Line"))

    def parts(self, request: Request) -> list[Part]:
        return [replace(self.whole(), opened=[self._first] if self._is_small and self._start.last else [])]


def _usual_mark(header: Header) -> str | None:
    """Between commas, a decimal comma would need quotes."""
    return "." if header.sep == "," else None


@dataclass(frozen=True, kw_only=True)
class _WholeFile(Part):
    csv: CsvFile
    size: float
    totals: FileSearch
    opened: list[Fields] = field(default_factory=list)
    """All rows of a small file, as they were split to describe its columns. They serve the first read."""

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        first = self.opened.pop() if self.opened else None
        if first:
            self.csv.file.require_unchanged()
        compiled = is_large(int(self.size) // _BYTES_PER_VALUE) and has_kernels()
        reading = None
        for piece in [first.piece] if first else self.csv.pieces(_BATCH, compiled):
            reading = reading or _Reading(first or split(piece), request, self.totals)
            yield DeferredBatch(read=partial(self._read, reading, piece))

    def _read(self, reading: _Reading, piece: Piece) -> RawBatch:
        try:
            return reading.read(piece)
        except ValueError:
            self.csv.file.require_unchanged()  # a file that is being written looks damaged
            raise

    def changed(self) -> ValueError:
        return self.csv.file.changed()


class _Reading:
    """One read of a file, with what its first rows say about the spelling of the columns in use."""

    def __init__(self, first: Fields, request: Request, totals: FileSearch) -> None:
        self._totals = totals
        self._request = request
        self._first = first
        self._header = first.piece.header
        self._options = self._header.options
        self._head = head = first.head(_SAMPLE)
        self._positions = positions = locate(request.uses, self._header.names, f" in {self._header.path!r}")
        self._sample = cache(lambda name: head.text(positions[name]))  # with no cycle through self
        self._numeric = [name for name in positions if request.uses[name] == "number"]
        self._decimal = self._options.decimal or self._shared_decimal()

    def _shared_decimal(self) -> str | None:
        usual = _usual_mark(self._header)
        if not any(not usual or self._head.has_quotes(self._positions[name]) for name in self._numeric):
            return usual
        cells = present(pa.concat_arrays(list(map(self._sample, self._numeric))), self._options)
        marks = decimal_marks(cells)
        if len(marks) == 1 and is_grouped(cells, min(marks)):  # 1,234.5 settles all that the option does
            self._options = replace(self._options, decimal=min(marks))
        return usual if not marks else marks.pop() if len(marks) == 1 else None

    @cached_property
    def _quotes_text(self) -> bool:
        """Whether all text is in quotes, and numbers are in none. So R tells NA from the level "NA"."""
        if not self._first.piece.quoted or self._options.na_values is not None:
            return False
        numeric = self._header.numeric
        coded = {at for name, at in self._positions.items() if self._request.uses[name] in CODED}
        marks = re.escape(self._header.sep + (self._options.escape or ""))
        plain = rf'^[^"\n{marks}]*$'  # a value that needs no quotes
        shows_it = False
        for at in coded.difference(numeric):
            spelt = self._head.spans(at).text()
            if some(matches(spelt, r"^\s|\s$")) or some(matches(present(spelt, self._options), '^[^"]')):
                return False
            shows_it = shows_it or some(matches(present(self._head.text(at), self._options), plain))
        quoted = list(filter(self._head.has_quotes, numeric))
        quotes_gaps = any('"NA"' in self._head.spans(at) for at in quoted)
        return shows_it and len(quoted) < len(numeric) and not quotes_gaps

    def _na_is_missing(self, name: str) -> bool | None:
        """Tell from the first rows whether NA is a gap in a column of words, if they show it."""
        if self._quotes_text:
            return False  # those without quotes are gone
        levels = present(self._sample(name), self._options)
        has_codes = some(matches(levels, "^[A-Z]{2,5}$"))  # among such as EU, it may well be North America
        if any(some(matches(self._head.text(at), r"^\s*NA\s*$")) for at in self._header.numeric):
            return True if len(levels) and not has_codes else None
        return False if has_codes and self._sample(name).null_count else None

    def read(self, piece: Piece) -> RawBatch:
        request = self._request
        is_split = piece is self._first.piece and not request.blank_rows
        fields = self._first if is_split else split(piece, request.blank_rows)
        columns = {name: self._column(name, fields) for name in self._positions}
        seeks_totals = request.fitting and self._options.totals == "refuse" and not self._totals.is_done
        if self._numeric and seeks_totals:
            self._totals.add(self._stretch(fields, columns))
        places = Places.of_file(self._header.path)
        return RawBatch(columns=columns, n=len(fields.ends), places=places, size=len(piece.codes))

    def _column(self, name: str, fields: Fields) -> pa.Array:
        if self._request.verbatim:
            return fields.text(self._positions[name])
        use = self._request.uses[name]
        cells = Cells(
            name=name,
            sample=partial(self._sample, name),
            options=self._options,
            where=lambda row: f"at line {fields.line_of(row):,} of {self._header.path!r}",
            decimal=self._decimal,
            is_key=name in self._request.keys,
            kind=self._request.first[name].kind if name in self._request.first else None,
            levels=self._request.levels.get(name),
            na_is_missing=partial(self._na_is_missing, name),
        )
        numbers = fields.numbers(self._positions[name], self._decimal) if use == "number" else None
        if numbers is not None:
            return cells.without_codes(numbers)
        return cells.read(fields.text(self._positions[name], use not in CODED or self._quotes_text), use)

    @cached_property
    def _worded(self) -> list[int]:
        """The columns that may hold a label: also a year or an ID, which stand in front or are in use."""
        header = self._header
        numeric = {self._positions[name] for name in self._numeric}
        others = [at for at in range(len(header.names)) if at not in numeric]
        front = max(min(*numeric, 16), 3)
        keys = [at for at in others if at < front or at in self._positions.values()]
        return sorted({*keys, *searched([at for at in others if header.has_words(at)])})

    def _stretch(self, fields: Fields, columns: dict[str, pa.Array]) -> Stretch:
        names = self._header.names
        return Stretch(
            values=np.array([floats_of(columns[name]) for name in summed(self._request)]),
            labels=[Labels(name=names[at], values=fields.spans(at), is_spelt=True) for at in self._worded],
            number_of=fields.line_of,
            index=fields.piece.index,
            last=fields.piece.last,
            request=self._request,
            path=self._header.path,
        )
