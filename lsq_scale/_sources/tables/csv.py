"""CSV files. Arrow splits the fields, and every cell is then converted under rules that we state."""

from __future__ import annotations

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..._messages import Message, ReadOption
from .base import Column, Request, locate
from .batch import Places
from .cells import MISSING, MISSING_TEXT, Cells, decimal_marks, guess_column, may_prove_other_mark, present
from .header import Header, find_header, records
from .lines import Lines, cut, open_text
from .options import ReadOptions
from .parts import SMALL_PART, DeferredBatch, Part, PendingBatch, RawBatch
from .paths import compression, file_bytes

_BATCH = 2**21  # characters
_SAMPLE = 2**17
_PACKING = 4  # about how much larger a compressed file's text is, for the progress bar
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt(ergebnis|summe)?:?", re.I)


@dataclass(frozen=True)
class CsvFile:
    path: str
    options: ReadOptions
    expected: frozenset[str]
    content: bytes | None = None
    """The bytes of a small file, so that its header, its first rows and all its rows take one read."""

    @cached_property
    def header(self) -> Header:
        return find_header(self.path, self.options, self.expected, self.content)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.header.names if name]

    @property
    def ordinary(self) -> list[str]:
        return self.names

    def column(self, name: str) -> Column | None:
        """Describe a column from its first cells that are not missing, if it has any."""
        at = self.header.names.index(name)
        if found := guess_column(self._sample[at], self.options):
            return found
        cells = (self.fields(lines, [at], blank_rows=False)[at] for lines in self.lines(_BATCH))
        return next(filter(None, (guess_column(text, self.options) for text in cells)), None)

    def whole(self, size: int) -> Part:
        return _WholeFile(file=replace(self), size=size * (_PACKING if compression(self.path) else 1))

    def parts(self, request: Request, size: int) -> list[Part]:
        return [self.whole(size)]

    def lines(self, size: int) -> Generator[Lines, None, None]:
        header = self.header
        with open_text(self.path, self.options.encoding, self.content) as stream:
            for _ in range(header.lines):
                stream.readline()
            yield from cut(stream, self.path, header.sep, self.options.escape, header.lines + 1, size)

    def batch_lines(self) -> Iterable[Lines]:
        head = self._head
        return [head] if head and head.last and len(head.data) <= _BATCH else self.lines(_BATCH)

    def fields(
        self, lines: Lines, wanted: list[int], blank_rows: bool, bare_na: bool = False
    ) -> dict[int, Any]:
        """Return the text of some columns. With ``bare_na``, NA is null unless it stands in quotes."""
        sep, width = self.header.sep, len(self.header.names)
        data = lines.without_blanks(sep, width if blank_rows else None)
        names = list(map(str, range(width)))
        try:
            # Arrow would refuse a piece with no row, so one is put in front.
            table = csv.read_csv(
                pa.py_buffer(b"0" + sep.encode() * (width - 1) + b"\n" + data),
                csv.ReadOptions(use_threads=False, block_size=len(data) + width + 2, column_names=names),
                csv.ParseOptions(
                    delimiter=sep, newlines_in_values=True, ignore_empty_lines=width > 1 or not blank_rows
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
            raise self._ragged(data, lines.first, error) from None
        return {at: table.column(names[at]).combine_chunks()[1:] for at in wanted}

    def wanted_fields(
        self, lines: Lines, wanted: list[int], blank_rows: bool, bare_na: bool
    ) -> dict[int, Any]:
        """Return `fields`, from the sample if it is these very lines."""
        if wanted and lines is self._head and not blank_rows and not bare_na:
            return {at: self._sample[at] for at in wanted}
        return self.fields(lines, wanted or [0], blank_rows, bare_na)

    def _records(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        return records(re.findall(".*\n", data.decode()), self.header.sep)

    def _ragged(self, data: bytes, first: int, error: Exception) -> ValueError:
        sep, width = self.header.sep, len(self.header.names)
        for line, fields in self._records(data):
            if len(fields) != width:
                cause = "The file may be cut short, or end with a note"
                if len(fields) > width:
                    cause = f"A value with {sep!r} in it needs quotes, and every column needs a heading"
                return ValueError(
                    Message(
                        f"Line {first + line - 1:,} of {self.path!r} has {len(fields)} "
                        f"field{'s' * (len(fields) > 1)}, but the header has {width}: "
                        f"{sep.join(fields)[:100]!r}. {cause}. Correct the line, or set ",
                        ReadOption("sep"),
                        f" if the separator is not {sep!r}.",
                    )
                )
        return ValueError(f"{self.path!r} cannot be read as CSV: {str(error)[:300]!r}")

    def where(self, lines: Lines, blank_rows: bool, row: int) -> str:
        """Say where a row of some lines is."""
        width = len(self.header.names)
        line = row + 1
        if width > 1 or not blank_rows:
            data = lines.without_blanks(self.header.sep, width if blank_rows else None)
            line = next(islice(self._records(data), row, None), (line,))[0]
        return f"at line {lines.first + line - 1:,} of {self.path!r}"

    def refuse_total(self, lines: Lines) -> None:
        """Refuse a spreadsheet's last row of totals, which would pass for an observation."""
        data = lines.without_blanks(self.header.sep, None).rstrip(b"\n")
        above, _, last = data.rpartition(b"\n")
        fields = (field.strip(' "') for field in last.decode().split(self.header.sep))
        label = next(filter(None, fields), "")
        if _TOTAL.fullmatch(label) and label.encode() not in above:
            line = lines.first + data.count(b"\n")
            raise ValueError(
                f"Line {line:,} of {self.path!r} starts with {label!r}, and looks like a row of totals. "
                "Remove it."
            )

    # What the first rows say about the spelling of cells.

    @cached_property
    def _head(self) -> Lines | None:
        with closing(self.lines(max(_SAMPLE, 200 * len(self.header.names)))) as pieces:
            head = next(pieces, None)
            if head is not None and head.last:
                next(pieces, None)  # it refuses a row that never ends
            return head

    @cached_property
    def _sample(self) -> dict[int, Any]:
        columns = list(range(len(self.header.names)))
        if self._head is None:
            return dict.fromkeys(columns, pa.array([], pa.string()))
        return self.fields(self._head, columns, blank_rows=False)

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark of a column that does not show its own."""
        commas = self.header.sep == ","
        if commas and not (self._head and b'"' in self._head.data):  # a decimal comma would need quotes
            return "."
        marks = decimal_marks(present(pa.concat_arrays(list(self._sample.values())), self.options))
        return marks.pop() if len(marks) == 1 else "." if commas else None

    @cached_property
    def _numeric_gaps(self) -> set[str]:
        """How the columns of numbers spell a missing value."""
        gaps: set[str] = set()
        for text in self._sample.values():
            values = pc.utf8_trim_whitespace(text).fill_null("")
            found = set(values.filter(pc.is_in(values, pa.array(MISSING))).unique().to_pylist())
            if found - gaps and (column := guess_column(text, self.options)) and column.kind != "text":
                gaps |= found
        return gaps

    def _quotes_text(self, at: int) -> bool:
        """Tell whether a column's text is in quotes that it does not need, as R writes it."""
        head = self._head.data if self._head else b""
        if b'"' not in head:
            return False
        values = present(self._sample[at], self.options).unique()[:20].to_pylist()
        plain = [value for value in values if self.header.sep not in value and '"' not in value]
        return bool(plain) and all(f'"{value}"'.encode() in head for value in plain)

    def readers(self, request: Request) -> tuple[dict[str, tuple[int, Cells]], bool]:
        """Return the position and the reader of each column, and whether a bare NA is missing in all."""
        positions = locate(request.uses, self.header.names, f" in {self.path!r}")
        options, readers = self.options, {}
        texts = {
            name: at
            for name, at in positions.items()
            if request.uses[name] in ("text", "category")
            and (guess_column(self._sample[at], options) or Column("text")).kind == "text"
        }
        bare_na = options.na_values is None and all(map(self._quotes_text, texts.values()))
        for name, at in positions.items():
            sample = self._sample[at]
            decimal = self._decimal
            if decimal is None or may_prove_other_mark(
                sample, decimal, self._head.data if self._head else b""
            ):
                own = decimal_marks(present(sample, options))
                decimal = min(own, key=lambda mark: mark != self._decimal) if own else self._decimal
            gaps = self._gaps(sample, request.levels.get(name), name in texts, bare_na)
            readers[name] = at, Cells(name, sample, options, str, decimal, *gaps)
        return readers, bare_na

    def _gaps(
        self, sample: Any, levels: Collection[Any] | None, text: bool, bare_na: bool
    ) -> tuple[tuple[str, ...], bool]:
        """Return what is missing in a category, and whether NA could be either a gap or North America."""
        given = self.options.na_values
        usual = MISSING_TEXT if text else MISSING
        if given is not None:
            return ("", *given) if text else (*usual, *given), False
        if levels is not None:
            return tuple(each for each in (*usual, "NA") if each not in levels), False
        if not text or (self._head and self._head.last and b"NA" not in self._head.data):
            return usual, False
        codes = pc.match_substring_regex(present(sample, self.options), "^[A-Z0-9]{1,5}$")
        if "NA" not in self._numeric_gaps:
            return usual, not (bare_na or pc.all(codes).as_py() or self._numeric_gaps)
        sep, head = re.escape(self.header.sep), self._head.data.decode() if self._head else ""
        if bare_na and re.search(f"(^|{sep})NA({sep}|$)", head, re.M):
            return usual, False
        # The file writes its gaps as NA, which could still be a level among others such as EU.
        return ((*usual, "NA"), False) if len(codes) and not pc.any(codes).as_py() else (usual, True)


@dataclass(frozen=True, kw_only=True)
class _WholeFile(Part):
    file: CsvFile
    size: float

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        content = file_bytes(self.file.path) if self.size < SMALL_PART else None
        file = replace(self.file, content=content)  # what it learns is not kept: there may be very many files
        readers, bare_na = file.readers(request)
        for lines in file.batch_lines():
            yield DeferredBatch(read=partial(_read, file, request, readers, bare_na, lines))

    def changed(self) -> ValueError:
        return ValueError(f"{self.file.path!r} changed while it was being read.")


def _read(
    file: CsvFile, request: Request, readers: Mapping[str, tuple[int, Cells]], bare_na: bool, lines: Lines
) -> RawBatch:
    fields = file.wanted_fields(lines, [at for at, _ in readers.values()], request.blank_rows, bare_na)
    if lines.last and request.fitting:
        file.refuse_total(lines)
    where = partial(file.where, lines, request.blank_rows)
    columns = {
        name: replace(cells, where=where).read(fields[at], request.uses[name])
        for name, (at, cells) in readers.items()
    }
    n = len(next(iter(fields.values())))
    return RawBatch(columns=columns, n=n, places=Places.of_file(file.path), size=len(lines.data))
