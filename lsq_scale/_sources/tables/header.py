"""Finding the separator and the header of a CSV file, below any title; and what a row of its data is like."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import chain, islice
from typing import Literal

from ..._messages import Message, ReadOption
from .cells import MISSING
from .options import ReadOptions

LONGEST_ROW = 2**25
_LINES = 100
_NUMBER = re.compile(r"[-+−$€£(]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%$€£)]?")
_PLAIN_LINES = re.compile(r"(?:(?:-?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?|NA)?\n)*+")


@dataclass(frozen=True, kw_only=True)
class Header:
    path: str
    options: ReadOptions
    sep: str
    names: tuple[str, ...]
    lines: int
    """The lines before the first row of data."""
    below: Sequence[Sequence[str]]
    """The fields of the first rows."""
    compiled: bool = False
    """Whether kernels do what they can of the work on the rows."""

    def split(self, row: str) -> list[str]:
        """Return the fields of a row. A quote that has no partner in it is a plain character."""
        sep = re.escape(self.sep)
        enclosed = "" if self.options.quotes == "plain" else rf'"(?:[^"]++|"")*+"(?={sep})|'
        fields = re.findall(rf"({enclosed}[^{sep}]*){sep}", row.rstrip("\n") + self.sep)
        return [field.strip(' "\n') for field in fields]

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers in most of the first rows."""
        columns = ([cell for cell in cells if cell not in MISSING] for cells in zip(*self.below, strict=True))
        return [at for at, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)]

    def has_fractions(self, at: int) -> bool:
        """Tell whether the first rows of a column hold nothing but plain numbers, some with a point."""
        cells = "\n".join(row[at] for row in self.below)
        return "." in cells and _PLAIN_LINES.fullmatch(cells + "\n") is not None

    def has_words(self, at: int) -> bool:
        """Tell whether the first rows of a column hold anything but numbers, or nothing at all."""
        cells = "\n".join(row[at] for row in self.below)
        return not re.search(r"\d", cells) or re.search(r"[^\W\deENA]", cells) is not None

    def numbers_in(self, row: str) -> list[str]:
        """Return what a row holds in the `numeric` columns, but for gaps."""
        gaps = (*MISSING, *(self.options.na_values or ()))
        return [field for at, field in enumerate(self.split(row)) if field not in gaps and at in self.numeric]

    def is_like_data(self, line: str) -> bool:
        return len(self.split(line)) == len(self.names) and all(map(is_number, self.numbers_in(line)))


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def find_header(
    blocks: Iterator[bytes], path: str, options: ReadOptions, expected: Collection[str]
) -> tuple[Header, Iterator[bytes]]:
    """Take for the header the row with most of the ``expected`` names. Return the blocks below it too."""
    start = BytesIO()
    missing = options.skip_lines + _LINES
    for block in blocks:
        start.write(block)
        missing -= len(block.split(b"\n", missing)) - 1
        if not missing or start.tell() > (LONGEST_ROW if missing > _LINES - 2 else LONGEST_ROW // 8):
            break
    start.seek(0)
    first = islice(start, options.skip_lines, options.skip_lines + _LINES)
    lines = [line.decode(errors="replace").lstrip("\ufeff") for line in first] or [""]
    if "\0" in lines[0]:
        raise UnicodeError
    spaced = re.fullmatch(r'"[^"]*"( "[^"]*")+\n?', lines[0])  # as R's write.table has it
    text = "".join(lines)
    separators = options.sep or (" " if spaced else [sep for sep in ",;\t|" if sep in text or sep == ","])
    candidates = [found for sep in separators if (found := _best_row(lines, path, options, sep, expected))]
    if not candidates:
        empty = f"{path!r} is empty: it has no header. Remove it, or write it again."
        skipped = Message(f"{path!r} has no header below the lines of ", ReadOption("skip_lines"), ".")
        raise ValueError(skipped if options.skip_lines else empty)
    _, header = max(candidates, key=lambda candidate: candidate[0])
    _refuse_data_above(header, lines[: header.lines - options.skip_lines])
    start.seek(0)
    end = sum(map(len, islice(start, header.lines)))
    return header, chain(iter([start.getvalue()[end:]]), blocks)  # unlike a list, it lets go of the text


def _best_row(
    lines: list[str], path: str, options: ReadOptions, sep: str, expected: Collection[str]
) -> tuple[tuple[int, ...], Header] | None:
    """Return the merit of a separator, and the header by it."""
    quoting: Literal[0, 3] = csv.QUOTE_NONE if options.quotes == "plain" else csv.QUOTE_MINIMAL
    escape = "\\" if options.escape == "\\" else None
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ", quoting=quoting, escapechar=escape)
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # a field past the module's limit, which Arrow can still read
        rows.extend((reader.line_num, list(map(str.strip, row))) for row in reader if "".join(row).strip())
    if not rows:
        return None
    usual = Counter(len(fields) for _, fields in reversed(rows)).most_common(1)[0][0]
    spellings = {_plain(name): name for name in expected}
    merits = []
    for _, fields in rows:
        is_full = len(fields) >= usual - 1 and 2 * sum(map(bool, fields)) > usual
        merits.append((len(spellings.keys() & map(_plain, fields)), is_full))
        if merits[-1] == (len(spellings), True):  # no later row can be better
            break
    at = merits.index(max(merits))
    line, names = rows[at]
    below = [fields for _, fields in rows[at + 1 :]]
    width = Counter(map(len, below)).most_common(1)[0][0] if below else len(names)
    if not any(names[width:]) and not any(any(fields[len(names) :]) for fields in below):
        names = (names + [""] * width)[:width]  # the header or the rows end with a separator
    elif width == len(names) + 1 and _has_row_numbers(lines[line - 1 : line + 1], below):
        names = ["", *names]
    spelt = tuple(spellings.get(_plain(name), name) for name in names)
    whole = [fields for fields in below if len(fields) == len(names)]
    header = Header(
        path=path, options=options, sep=sep, names=spelt, lines=options.skip_lines + line, below=whole
    )
    return (merits[at][0], len(names) > 1, below[:1] == whole[:1], len(names)), header


def _has_row_numbers(first: list[str], rows: list[list[str]]) -> bool:
    """Tell whether rows start with their numbers, which R puts in quotes and under no heading."""
    numbers = {row[0] for row in rows if row[0].isdigit()}
    return all(line.startswith('"') for line in first) and len(numbers) == len(rows)


def _refuse_data_above(header: Header, lines: Sequence[str]) -> None:
    """Refuse rows of data among the lines of a title, or within the quotes of a heading."""
    for number, line in enumerate(lines if len(lines) > 1 else (), header.options.skip_lines + 1):
        fields = set(map(_plain, header.split(line))) - {""}
        if fields >= set(map(_plain, header.names)) - {""}:
            continue
        is_row = header.is_like_data(line) and len(fields) >= min(len(header.names), 2)
        has_numbers = sum(map(is_number, header.split(line))) > 1
        if has_numbers or (is_row and (header.numbers_in(line) or not header.numeric)):
            problem = (
                f"The header of {header.path!r} ends at line {header.lines}, below rows that look like data, "
                f"such as line {number}. Move it to the top, correct any stray quote in it, or set "
            )
            raise ValueError(Message(problem, ReadOption("skip_lines"), " to the count of lines above it."))


def _plain(name: str) -> str:
    """Remove the differences that nobody can see: of spaces, and of how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).split())
