"""From the text of cells to numbers, dates, booleans and categories, with no guess where it is ambiguous."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, ReadOption
from .base import Column, Use
from .buffers import text_array, text_scalar
from .dates import DATE, AmbiguousDates, read_dates
from .options import ReadOptions

MISSING_TEXT = ("", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
"""Missing in any column. "NA" and "None" may be levels."""
MISSING = (*MISSING_TEXT, "NA", "na", "N/a", "n.a.", "#NA", "NAN", "-nan", "NaT", "Null", "None", "none")

_SPACES = " \u00a0\u202f\u2009'’"  # marks of thousands that are nothing else
_EXPONENT = r"([eE][+-]?\d+)?"
_NUMBER = rf"^[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))$"
_DIGITS = rf"[.,]?\d[\d.,{_SPACES}]*{_EXPONENT}"
_CURRENCY = r"(USD|EUR|GBP|CHF|[A-Z]{1,2}\$)?"
_BEFORE = _CURRENCY + r"[\p{Sc}\p{Zs}(+−'-]*"
_AFTER = r"[\p{Sc}\p{Zs}%)-]*|\p{Zs}\PN{1,3}|[kcm]?[gml]|ms|h|min|lbs?|mi|ft|°[CF]?"
_NUMBER_LIKE = f"^{_BEFORE}{_DIGITS}({_AFTER})$"
_STARTS_LIKE_NUMBER = rf"^{_CURRENCY}[^A-Za-z\d]*\d"
_PLAIN = r"^[+-]?\d+\.?\d*$"
_NULL = text_scalar(None)
_UNCLEAR = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_OTHER = {".": ",", ",": "."}


def _matches(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, pattern)


def _any(mask: Any) -> bool:
    return bool(pc.any(mask).as_py())


def _first(mask: Any) -> int:
    return int(pc.index(mask, True).as_py())


def looks_like_number(text: Any) -> Any:
    """Return a mask of what a person would take for a number, such as "1 234,5", "$3" or "12%"."""
    # Arrow compiles a pattern at each call, and this one takes a millisecond. A wider and a narrower one
    # mostly agree, and so settle it.
    candidates = _matches(text, _STARTS_LIKE_NUMBER)
    if not _any(candidates) or candidates.equals(_matches(text, _PLAIN)):
        return candidates
    return _matches(text, _NUMBER_LIKE)


_value_set = lru_cache(maxsize=16)(text_array)


def _cleaned(text: Any, missing: tuple[str, ...]) -> Any:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, _value_set(missing)), _NULL, text)


def present(text: Any, options: ReadOptions) -> Any:
    """Return the cells that are surely not missing, trimmed."""
    return _cleaned(text, (*MISSING, *(options.na_values or ()))).drop_null()


def guess_column(sample: Any, options: ReadOptions) -> Column | None:
    """Describe a column from some cells, unless all are missing.

    One number makes it numeric, so that stray text is an error and does not turn it into a category.
    """
    text = present(sample, options)
    if not len(text):
        return None
    if 2 * pc.sum(_matches(text, DATE)).as_py() > len(text) or _has_format(text, options.date_format):
        return Column("date", spelt=True)
    if _any(numeric := looks_like_number(text)):
        codes = _any(pc.invert(numeric)) or _any(_matches(text, r"^0\d"))
        return Column("number", not _any(_matches(text, r"[^\d+-]")), spelt=True, codes=codes)
    if not _any(pc.invert(_matches(text, "(?i)^(true|false)$"))):
        return Column("boolean", spelt=True)
    return Column("text", spelt=True)


def _has_format(text: Any, date_format: str | None) -> bool:
    return date_format is not None and not read_dates(text, text[:0], date_format).null_count


def decimal_marks(text: Any) -> set[str]:
    """Return the decimal marks that some trimmed cells prove. 1.234 proves nothing: it may be 1234."""
    clear = text.filter(pc.invert(_matches(text, _UNCLEAR)))
    return {
        mark
        for mark in ".,"
        if _any(_matches(clear, rf"^[+-]?[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}$")) or _is_grouped(clear, mark)
    }


def may_prove_other_mark(text: Any, decimal: str, rows: bytes) -> bool:
    """Tell from bytes alone whether `decimal_marks` could find another mark in some cells of the ``rows``."""
    groups = rf"[{decimal}]\d{{3}}[{decimal}]"
    return _has_byte(text, _OTHER[decimal].encode()) or re.search(groups.encode(), rows) is not None


def _is_grouped(text: Any, decimal: str) -> bool:
    """Tell whether some cell proves that the other mark parts thousands, as 1,234.5 and 1,234,567 do."""
    group = rf"[{_OTHER[decimal]}]\d{{3}}"
    return _any(_matches(text, rf"^[+-]?[1-9]\d{{0,2}}{group}(({group})*[{decimal}]\d+|({group})+)$"))


@dataclass(frozen=True)
class Cells:
    """Reads one column of one file."""

    name: str
    sample: Any
    """The first cells, as evidence of how the column is spelt."""
    options: ReadOptions
    where: Callable[[int], str]
    """Says where a cell is, given its row."""
    decimal: str | None = None
    """The decimal mark that the sample proves or, failing that, the rest of the file suggests."""
    gaps: tuple[str, ...] = ("",)
    """What stands for a missing value, where the column is read as a category."""
    unclear_na: bool = False
    """Whether "NA" could be either a level or a missing value."""

    def read(self, text: Any, use: Use) -> Any:
        if use in ("text", "category"):
            return self._categories(text, use)
        missing = (*MISSING, *(self.options.na_values or ()))
        if use in ("boolean", "date"):
            return (self._booleans if use == "boolean" else self._dates)(_cleaned(text, missing))
        numbers = self._plain_numbers(text)
        if numbers is None:
            numbers = self._numbers(_cleaned(text, missing))
        for code in self.options.na_values or ():
            with suppress(ValueError):  # -999 is missing as -999.0 too
                value = float(code.replace(self.options.decimal or self.decimal or ".", "."))
                numbers = pc.if_else(pc.equal(numbers.cast(pa.float64(), safe=False), value), None, numbers)
        return numbers

    def _refuse(self, text: Any, bad: Any, problem: str) -> None:
        if _any(bad):
            row = _first(bad)
            value = text[row].as_py()
            shown = repr(value if len(value) <= 60 else value[:60] + "…")
            raise ValueError(Message(f"Column {self.name!r} holds {shown} {self.where(row)}, ", problem))

    def _as_category(self) -> str:
        return f"C({self.name if self.name.isidentifier() else f'`{self.name}`'})"

    def _plain_numbers(self, text: Any) -> Any:
        """Read cells that need no cleaning. None if some do."""
        decimal = self.options.decimal or self.decimal
        if decimal != "." and _has_byte(text, b"."):
            return None
        if decimal == "," and _has_byte(text, b","):
            text = pc.replace_substring(text, ",", ".")
        try:
            return _cast_numbers(text)
        except pa.ArrowInvalid:
            return None

    def _marks(self, text: Any) -> tuple[str | None, bool]:
        """Return the decimal mark, if it is known, and whether the other mark is known to part thousands."""
        if self.options.decimal is not None:
            return self.options.decimal, True
        evidence = present(self.sample, self.options)
        proven = decimal_marks(evidence) or decimal_marks(text.drop_null())
        decimal = self.decimal if len(proven) != 1 else proven.pop()
        return decimal, decimal is not None and (_is_grouped(evidence, decimal) or _is_grouped(text, decimal))

    def _numbers(self, cells: Any) -> Any:
        text = pc.replace_substring(cells, "−", "-")
        decimal, grouped = self._marks(text)
        unclear = _matches(text, _UNCLEAR)
        if decimal is not None:
            unclear = pc.and_(unclear, pc.match_substring(text, _OTHER[decimal]))
        if not grouped:
            self._refuse(
                cells,
                unclear,
                Message(
                    "whose mark may part decimals or thousands. Set ",
                    ReadOption("decimal"),
                    " to '.' or ','.",
                ),
            )
        decimal = decimal or "."
        marks = re.escape(self.options.thousands or _OTHER[decimal] * grouped) + _SPACES
        in_groups = _matches(
            text, rf"^[+-]?[1-9]\d{{0,2}}([{marks}]\d{{2,3}})*[{marks}]\d{{3}}([{decimal}]\d*)?$"
        )
        text = pc.if_else(in_groups, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
        self._refuse(
            cells,
            pc.and_(pc.match_substring(text, _OTHER[decimal]), _matches(text, r"^[+-]?[\d.,]*\d$")),
            Message(
                f"but its decimal mark is {decimal!r}. Correct the value, or set ", ReadOption("decimal"), "."
            ),
        )
        text = pc.replace_substring(text, ",", ".")
        self._refuse(
            cells,
            pc.invert(_matches(text, _NUMBER)),
            Message(
                "which is not a number. Correct it, or list it in ",
                ReadOption("na_values"),
                " if it stands for a missing value. If the column holds categories, write "
                f"{self._as_category()}.",
            ),
        )
        return _cast_numbers(text)

    def _booleans(self, text: Any) -> Any:
        lower = pc.utf8_lower(text)
        truth = pc.equal(lower, text_scalar("true"))
        self._refuse(
            text,
            pc.invert(pc.or_(truth, pc.equal(lower, text_scalar("false")))),
            f"among true and false. Correct it, or write {self._as_category()} to make it a level.",
        )
        return truth

    def _dates(self, text: Any) -> Any:
        try:
            dates = read_dates(text, present(self.sample, self.options), self.options.date_format)
        except AmbiguousDates as error:
            self._refuse(text, pc.equal(text, error.value), Message(error))
            raise
        self._refuse(
            text,
            pc.and_(dates.is_null(), text.is_valid()),
            Message(
                "which is not a date in the column's format. Correct it, or set ",
                ReadOption("date_format"),
                f", such as '%d/%m/%Y'. If the column holds categories, write {self._as_category()}.",
            ),
        )
        return dates

    def _categories(self, text: Any, use: Use) -> Any:
        encoded = text.dictionary_encode()
        levels = _cleaned(encoded.dictionary, self.gaps)
        if _any(pc.invert(pc.string_is_ascii(levels))):  # what looks the same is one level
            spaced = pc.replace_substring(levels, "\u00a0", " ").to_pylist()
            levels = text_array(level and unicodedata.normalize("NFC", level) for level in spaced)

        def refuse(bad: Any, problem: str) -> None:
            if _any(bad):
                self._refuse(levels.take(encoded.indices), bad.take(encoded.indices), problem)

        if self.unclear_na:
            refuse(
                pc.equal(levels, "NA"),
                Message(
                    "which may be a level or a missing value. Set ",
                    ReadOption("na_values"),
                    " to 'NA' if it is missing, or to '' if it is a level.",
                ),
            )
        if use == "text" and _any(looks_like_number(levels)):
            example = next(iter(present(self.sample, self.options)[:1].to_pylist()), "")
            refuse(
                looks_like_number(levels),
                f"a number, among text such as {example[:60]!r}. Correct "
                f"the stray values, or write {self._as_category()} if the column holds categories.",
            )
        elif (self.options.decimal or self.decimal) == ",":
            levels = pc.replace_substring_regex(levels, r"^([+-]?\d+),(\d+)$", r"\1.\2")
        return pa.DictionaryArray.from_arrays(encoded.indices, levels)


def _has_byte(text: Any, mark: bytes) -> bool:
    data = text.buffers()[2]
    return data is not None and mark in data.to_pybytes()


def _cast_numbers(text: Any) -> Any:
    """Parse numbers as float64, or as 64-bit integers where that would round them."""
    numbers = text.cast(pa.float64())
    least, most = (bound.as_py() for bound in pc.min_max(numbers).values())
    if least is not None and max(-least, most) >= 2**53:
        digits = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
        for dtype in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return digits.cast(dtype)
    return numbers
