"""Finding the separator and the header of a CSV file, below any title."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .lines import LONGEST_ROW, doubled_quotes, open_text, wrong_encoding
from .options import ReadOptions

_SEPARATORS = ",;\t|"
_LINES = 100


@dataclass(frozen=True)
class Header:
    sep: str
    names: tuple[str, ...]
    lines: int
    """The lines before the first row of data."""


def records(lines: Sequence[str], sep: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the fields of each row that is not an empty line, with the number of its last line."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    with suppress(csv.Error):  # a field past the module's limit, which Arrow can still read
        yield from ((reader.line_num, fields) for fields in reader if fields)


def find_header(path: str, options: ReadOptions, expected: Collection[str], content: bytes | None) -> Header:
    """Take for the header the row that has most of the ``expected`` names."""
    lines: list[str] = []
    with open_text(path, options.encoding, content) as stream:
        while len(lines) < _LINES and sum(map(len, lines)) < LONGEST_ROW // 8:
            if not (line := stream.readline(LONGEST_ROW)):
                break
            lines.append(line if lines else line.lstrip("\ufeff"))
    if any("\0" in line for line in lines[:1]):
        raise wrong_encoding(path, options.encoding)
    if options.escape == "\\":
        lines = re.findall(".*\n|.+", doubled_quotes("".join(lines)))
    spaced = bool(lines and re.fullmatch(r'"[^"]*"( "[^"]*")+\n?', lines[0]))  # as R's write.table has it
    separators = options.sep or (" " if spaced else _SEPARATORS)
    text = "".join(lines)
    best = {sep: _best_row(lines, sep, expected) for sep in separators if sep in text}
    # A separator that never occurs gives one column, which cannot beat a row with two expected names.
    if not any(each and each[0][0] > 1 for each in best.values()):
        best = {sep: best.get(sep) or _best_row(lines, sep, expected) for sep in separators}
    found = [each for each in best.values() if each]
    if not found:
        raise ValueError(f"{path!r} is empty: it has no header. Remove it, or write it again.")
    _, header, above = max(found, key=lambda each: each[0])
    if len(header.names) > 2 and above > 2:
        raise ValueError(
            f"The header of {path!r} is at line {header.lines}, below rows that look like data. "
            "Move it to the top."
        )
    return header


def _best_row(
    lines: list[str], sep: str, expected: Collection[str]
) -> tuple[tuple[int, ...], Header, int] | None:
    """Return the merit of a separator, its header, and the count of full rows above that."""
    rows = [(line, [field.strip() for field in fields]) for line, fields in records(lines, sep)]
    rows = [(line, fields) for line, fields in rows if any(fields)]
    if not rows:
        return None
    usual = Counter(len(fields) for _, fields in reversed(rows)).most_common(1)[0][0]
    spellings = {_plain(name): name for name in expected}
    hits = []
    full = []
    for _, fields in rows:
        hits.append(len(spellings.keys() & map(_plain, fields)))
        full.append(len(fields) >= usual - 1 and 2 * sum(map(bool, fields)) > usual)
        if hits[-1] == len(spellings) and full[-1]:  # no later row can be better
            break
    at = max(range(len(hits)), key=lambda i: (hits[i], full[i]))
    line, names = rows[at]
    # The header or the rows may end with a separator that the others lack.
    if below := [fields for _, fields in rows[at + 1 :]]:
        width = Counter(map(len, below)).most_common(1)[0][0]
        if not any(names[width:]) and not any(any(each[len(names) :]) for each in below):
            names = (names + [""] * width)[:width]
        elif width == len(names) + 1 and _has_row_numbers(lines[line - 1 : line + 1], below):
            names = ["", *names]
    fits = all(len(fields) == len(names) for fields in below[:1])
    above = sum(len(fields) == len(names) and all(fields) for _, fields in rows[:at])
    return (
        (hits[at], len(names) > 1, fits, len(names)),
        Header(sep, tuple(spellings.get(_plain(name), name) for name in names), line),
        above,
    )


def _has_row_numbers(first: list[str], rows: list[list[str]]) -> bool:
    """Tell whether rows start with their numbers, which R puts in quotes and under no heading."""
    numbers = {row[0] for row in rows if row[0].isdigit()}
    return all(line.startswith('"') for line in first) and len(numbers) == len(rows)


def _plain(name: str) -> str:
    """Remove the differences that nobody can see: of spaces, and of how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).split())
