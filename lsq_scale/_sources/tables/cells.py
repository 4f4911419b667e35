"""From the text of cells to numbers, dates, booleans and categories, with no guess where it is ambiguous."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, Part, ReadOption
from ..buffers import stored_values, text_array, text_scalar
from ..labels import INTEGER
from .base import CODED, Column, Kind, Level, Spelling, Use
from .dates import DATE, SERIALS, are_dates, by_format, read_dates
from .options import ReadOptions

_MISSING_TEXT = ("", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
"""Missing in any column. "NA" and "None" may be levels."""
MISSING = (*_MISSING_TEXT, "NA", "na", "N/a", "n.a.", "#NA", "NAN", "-nan", "NaT", "Null", "None", "none")

LEAST_ROUNDED = 2.0**53
"""From here on, not every integer is a float."""

_SPACES = " \u00a0\u202f\u2009'’"  # marks of thousands that are nothing else
_EXPONENT = r"([eE][+-]?\d+)?"
_NUMBER = rf"^[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))$"
_PLAIN = r"^[+-]?\d+\.?\d*$"
_CURRENCY = r"(USD|EUR|GBP|CHF|[A-Z]{1,2}\$)?"
_UNIT = r"[\p{Sc}\p{Zs}%)-]*|\p{Zs}\PN{1,3}|[kcm]?[gml]|ms|h|min|lbs?|mi|ft|°[CF]?"
_NUMBER_LIKE = (
    rf"^{_CURRENCY}[\p{{Sc}}\p{{Zs}}(+−'-]*[.,]?\p{{Nd}}[\p{{Nd}}.,．{_SPACES}]*{_EXPONENT}({_UNIT})$"
)
_UNCLEAR = r"^[+−-]?[1-9]\d{0,2}[.,]\d{3}$"
_SERIAL = r"^\d{5}([.,]\d+)?$"
_ERRORS = ("#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!")
_OTHER = {".": ",", ",": "."}

matches = pc.match_substring_regex
_value_set = lru_cache(maxsize=16)(text_array)


def some(mask: pa.Array) -> bool:
    return bool(pc.any(mask).as_py())


def looks_like_number(text: pa.Array) -> pa.Array:
    """Return a mask of what a person would take for a number, such as "1 234,5", "$3" or "12%"."""
    # Arrow compiles a pattern at each call, and this one takes a millisecond. A wider and a narrower one
    # mostly agree, and so settle it.
    candidates = matches(text, rf"^{_CURRENCY}[^A-Za-z\d]*[\d０-９]")
    if not some(candidates) or candidates.equals(matches(text, _PLAIN)):
        return candidates
    return matches(text, _NUMBER_LIKE)


def _cleaned(text: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, _value_set(missing)), text_scalar(None), text)


def _narrow(text: pa.Array) -> pa.Array:
    """Put numbers that were typed in full-width digits into ASCII."""
    return pc.if_else(matches(text, "^[０-９．－0-9.-]+$"), pc.utf8_normalize(text, "NFKC"), text)


def present(text: pa.Array, options: ReadOptions) -> pa.Array:
    """Return the cells that are surely not missing, trimmed."""
    return _cleaned(text, (*MISSING, *(options.na_values or ()))).drop_null()


def guess_column(sample: pa.Array, spelling: Spelling) -> Column | None:
    """Describe a column from some cells, unless all are missing.

    One number makes it numeric, so that stray text is an error and does not turn it into a category.
    """
    options = spelling.options
    spelt = partial(Column, spelt=True, spelling=spelling)
    cells = present(sample, options)
    if not len(cells):
        return None
    text = cells.unique()
    if (options.date_format and not by_format(text, options.date_format).null_count) or are_dates(cells):
        return spelt(kind="date")
    if some(looks_like_number(text)):
        return spelt(kind="number", whole=not some(matches(text, r"[^\d+-]")))
    return spelt(kind="text" if some(_not_boolean(text)) else "boolean")


def _not_boolean(text: pa.Array) -> pa.Array:
    return pc.invert(matches(text, "(?i)^(true|false)$"))


def decimal_marks(text: pa.Array) -> set[str]:
    """Return the decimal marks that some trimmed cells prove. 1.234 proves nothing: it may be 1234."""
    clear = text.filter(pc.invert(matches(text, _UNCLEAR)))
    fractions = {mark: rf"^[+−-]?[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}$" for mark in ".,"}
    return {mark for mark in ".," if some(matches(clear, fractions[mark])) or is_grouped(clear, mark)}


def is_grouped(text: pa.Array, decimal: str) -> bool:
    """Tell whether some cell proves that the other mark parts thousands, as 1,234.5 and 1,234,567 do."""
    other = f"[{_OTHER[decimal]}]"
    start = rf"^[+−-]?[1-9]\d{{0,2}}({other}\d{{2,3}})"
    return some(matches(text, rf"{start}*{other}\d{{3}}[{decimal}]\d+$|{start}+{other}\d{{3}}$"))


@dataclass(frozen=True, kw_only=True)
class Cells:
    """Reads some rows of one column."""

    name: str
    sample: Callable[[], pa.Array]
    """Gives the file's first cells, as evidence of how the column is spelt."""
    options: ReadOptions
    where: Callable[[int], str]
    """Says where a cell is, given its row."""
    decimal: str | None
    """The decimal mark, if it is given or the columns in use agree on one."""
    is_key: bool = False
    kind: Kind | None = None
    """What a category holds in the first file."""
    levels: Collection[Level] | None = None
    na_is_missing: Callable[[], bool | None] = lambda: None
    """Says whether NA among words is a gap or a level, if the file shows that."""

    def read(self, text: pa.Array, use: Use) -> pa.Array:
        if use in CODED:
            return self._categories(text, use)
        missing = (*MISSING, *(self.options.na_values or ()))
        if use in ("boolean", "date"):
            return (self._booleans if use == "boolean" else self._dates)(_cleaned(text, missing))
        numbers = self._plain_numbers(text) or self._plain_numbers(_cleaned(text, missing))
        return self.without_codes(numbers or self._numbers(_narrow(_cleaned(text, missing))))

    def without_codes(self, numbers: pa.Array) -> pa.Array:
        """Put null for the numbers that stand for a missing value."""
        for code in self.options.na_values or ():
            with suppress(ValueError):  # -999 is missing as -999.0 too
                value = float(code.replace(self.decimal or ".", "."))
                numbers = pc.if_else(pc.equal(numbers.cast(pa.float64(), safe=False), value), None, numbers)
        return numbers

    def _refuse(self, text: pa.Array, bad: pa.Array, *problem: Part) -> None:
        """Name the first of the ``bad`` cells. Of encoded text, the mask is that of its dictionary."""
        bad = bad.take(text.indices) if isinstance(text, pa.DictionaryArray) and some(bad) else bad
        if some(bad):
            row = pc.index(bad, True).as_py()
            value = text[row].as_py().strip()
            shown = repr(value if len(value) <= 60 else value[:60] + "…")
            raise ValueError(Message(f"Column {self.name!r} holds {shown} {self.where(row)}, ", *problem))

    @property
    def _known(self) -> pa.Array:
        return present(self.sample(), self.options)

    @property
    def _or_category(self) -> str:
        name = self.name if self.name.isidentifier() else f"`{self.name}`"
        return f"If the column holds categories, write C({name})."

    def _plain_numbers(self, text: pa.Array) -> pa.Array | None:
        """Read cells that need no cleaning. None if some do."""
        if self.decimal != "." and some(pc.match_substring(text, ".")):
            return None
        with suppress(pa.ArrowInvalid):
            return _cast_numbers(pc.replace_substring(text, ",", ".") if self.decimal == "," else text)
        return None

    def _numbers(self, cells: pa.Array) -> pa.Array:
        evidence = pa.concat_arrays([self._known, cells.drop_null()])
        own = {self.decimal} if self.decimal else decimal_marks(evidence)
        decimal = max(own, default=".")
        other = _OTHER[decimal]
        grouped = self.options.decimal is not None or (len(own) == 1 and is_grouped(evidence, decimal))
        if not grouped:
            unclear = pc.and_(matches(cells, _UNCLEAR), matches(cells, f"[{other}]" if own else ""))
            problem = "whose mark may part decimals or thousands. Set "
            self._refuse(cells, unclear, problem, ReadOption("decimal"), " to '.' or ','.")
        marks = re.escape(self.options.thousands or other * grouped) + _SPACES
        text = pc.replace_substring(cells, "−", "-")
        in_groups = matches(
            text, rf"^[+-]?[1-9]\d{{0,2}}([{marks}]\d{{2,3}})*[{marks}]\d{{3}}([{decimal}]\d*)?$"
        )
        text = pc.if_else(in_groups, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
        problem = f"but its decimal mark is {decimal!r}. Correct the value, or set "
        self._refuse(
            cells, matches(text, rf"^[+-]?[\d.,]*[{other}][\d.,]*\d$"), problem, ReadOption("decimal"), "."
        )
        text = pc.replace_substring(text, ",", ".")
        problem = "which is not a number. Correct it, or list it in "
        advice = f" if it stands for a missing value. {self._or_category}"
        self._refuse(cells, pc.invert(matches(text, _NUMBER)), problem, ReadOption("na_values"), advice)
        return _cast_numbers(text)

    def _booleans(self, text: pa.Array) -> pa.Array:
        problem = f"among true and false. Correct it. {self._or_category}"
        self._refuse(text, _not_boolean(text), problem)
        return matches(text, "^[tT]")

    def _dates(self, text: pa.Array) -> pa.Array:
        cells = pa.concat_arrays([text, self._known]).dictionary_encode()[: len(text)]
        dates = read_dates(cells.dictionary, self.options.date_format, partial(self._refuse, cells))
        problem = "which is not a date in the column's format. Correct it, or set "
        advice = f", such as '%d/%m/%Y'. {self._or_category}"
        self._refuse(cells, dates.is_null(), problem, ReadOption("date_format"), advice)
        return dates.take(cells.indices)

    def _categories(self, text: pa.Array, use: Use) -> pa.Array:
        cells = text.dictionary_encode()
        refuse = partial(self._refuse, cells)
        levels = pc.utf8_trim_whitespace(cells.dictionary)
        if some(pc.invert(pc.string_is_ascii(levels))):  # what looks the same is one level
            spaced = pc.replace_substring(levels, "\u00a0", " ").to_pylist()
            levels = _narrow(text_array(unicodedata.normalize("NFC", level) for level in spaced))
        if self.options.na_values or some(pc.is_in(levels, _value_set((*MISSING, *_ERRORS)))):
            levels = _cleaned(levels, self._gaps(levels, refuse))
            problem = "a spreadsheet's error. Correct it, or list it in "
            refuse(pc.is_in(levels, _value_set(_ERRORS)), problem, ReadOption("na_values"), ".")
        if use == "text" and some(are_numbers := looks_like_number(levels)):
            example = "".join(self._known[:1].to_pylist())[:60]
            refuse(are_numbers, f"a number, among text such as {example!r}. Correct it. {self._or_category}")
        if self.kind == "date" or (self.kind == "number" and _may_hold_days(levels)):  # a day may be both
            others = matches(levels, DATE if self.kind == "number" else _SERIAL)
            refuse(others, f"among {self.kind}s. {SERIALS} Save the whole column in one way.")
        if self.is_key and not some(pc.invert(matches(levels, f"^({INTEGER})$"))):
            levels = levels.cast(pa.int64())  # numbers merge much faster than text
        return pa.DictionaryArray.from_arrays(cells.indices, levels)

    def _gaps(self, levels: pa.Array, refuse: Callable[..., None]) -> tuple[str, ...]:
        """Return what is missing in a category. Among words, NA may be North America."""
        given = self.options.na_values
        known = self._known.unique()
        guessed = guess_column(known, Spelling(self.options, self.decimal))
        kind = guessed.kind if guessed else "text"
        has_words = kind == "text" or (kind == "number" and some(matches(known, "[A-Za-z]")))
        usual = _MISSING_TEXT if has_words else MISSING
        if given is not None:
            return ("", *given) if has_words else (*usual, *given, *(f"{gap}.0" for gap in given))
        if self.levels is not None:
            return tuple(gap for gap in (*usual, "NA") if gap not in self.levels)
        is_na = matches(levels, "^NA$")
        missing = self.na_is_missing() if has_words and some(is_na) else False
        if missing is None:
            problem = "which may be a level or a missing value. Set "
            advice = " to 'NA' if it is missing, or to '' if it is a level."
            refuse(is_na, problem, ReadOption("na_values"), advice)
        return (*usual, "NA") if missing else usual


def _may_hold_days(levels: pa.Array) -> bool:
    """Tell whether labels that are not all numbers are dates, or have a spreadsheet's serial among them."""
    with suppress(pa.ArrowInvalid):
        levels.cast(pa.float64())
        return False
    return are_dates(levels.drop_null()) or some(matches(levels, _SERIAL))


def _cast_numbers(text: pa.Array) -> pa.Array:
    """Parse numbers as float64, or as 64-bit integers where that would round them."""
    numbers = text.cast(pa.float64())
    if (abs(stored_values(numbers)) >= LEAST_ROUNDED).any():
        digits = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
        for dtype in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return digits.cast(dtype)
    return numbers
