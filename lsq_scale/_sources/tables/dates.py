"""Dates as people spell them. Arrow and pandas read ISO 8601, and dateutil puts other days into that form."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, ReadOption
from ..buffers import text_array, text_scalar, with_clock

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NTH = r"\d\d?(?:st|nd|rd|th|\.)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|{_NTH}[-/ ]?{_MONTH}[-/, ]*\d\d(?:\d\d)?|{_MONTH}[- ]+{_NTH}[-, ]+\d{{4}}"
    rf"|\d{{4}}[-/]{_MONTH}[-/]\d\d?"
)
DATE = rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{_DAY})(?:[ T:,]+(?:at )?(?P<time>.*))?$"
"""What looks like a date, with or without a time."""

# C's ctime and Unix's date put the time before the year.
_CTIME = rf"(?i)^((?:[a-z]+,? )?{_MONTH} +\d\d?) (\d\d?:\d\d\S*(?: \S+)*) (\d{{4}})$"

SERIALS = "A spreadsheet saves a date as a number such as 45321, unless its cell has the format of a date."

_OFFSET = r":\d\d(?:\.\d+)?(?: [AP]M)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)"
_CLOCKS = [f"%Y-%m-%d %I:%M{seconds} %p{zone}" for seconds in ("", ":%S", ":%S.%f") for zone in ("", " %z")]
_LONGEST = 80  # characters of a date
_ORDERS = ("dmy", "mdy", "ymd")


class AmbiguousDates(ValueError):
    """Its arguments are a value that can be read in two ways, and what to say of it."""


def is_date(text: str) -> bool:
    return bool(re.match(DATE, text[:_LONGEST]) or re.match(_CTIME, text[:_LONGEST]))


def are_dates(text: pa.Array) -> bool:
    """Tell whether most cells look like dates."""
    if not any(is_date(text[row].as_py()) for row in range(0, len(text), 1 + len(text) // 20)):
        return False  # Arrow takes a millisecond to compile the pattern
    return bool(2 * pc.sum(pc.match_substring_regex(_with_time_last(text), DATE)).as_py() > len(text))


def _with_time_last(text: pa.Array) -> pa.Array:
    has_time = pc.any(pc.match_substring(text, ":")).as_py()
    return pc.replace_substring_regex(text, _CTIME, r"\1 \3 \2") if has_time else text


def read_dates(text: pa.Array, evidence: pa.Array, date_format: str | None) -> pa.Array:
    """Return timestamps in UTC, with null where a cell is none. ``evidence`` is more of the same column."""
    encoded = pa.concat_arrays([text, evidence]).dictionary_encode()
    values = encoded.dictionary
    if date_format is None:
        dates = _by_arrow(values) or _of_any_spelling(values, text)
    else:  # pandas would read "today" under any format
        dates = _by_pandas(pc.replace_substring_regex(values, r"^\D*$", ""), date_format)
    if pc.any(pc.match_substring_regex(values, _OFFSET)).as_py():
        offsets = pc.extract_regex(values, _OFFSET).flatten()[0].fill_null("Z")
        midnight = pc.binary_join_element_wise("1970-01-01T00:00", offsets, "").cast(pa.timestamp("s", "UTC"))
        dates = with_clock(dates, pc.subtract(dates, midnight.view(pa.duration("s"))))
    return dates.take(encoded.indices[: len(text)])


def _of_any_spelling(values: pa.Array, text: pa.Array) -> pa.Array:
    day, time = pc.extract_regex(_with_time_last(values), DATE).flatten()
    days = day.dictionary_encode()
    spelt = days.dictionary.to_pylist()
    readings = {order: list(map(_iso_day, spelt, repeat(order))) for order in _ORDERS}
    fewest = min(reading.count(None) for reading in readings.values())
    orders = [order for order in _ORDERS if readings[order].count(None) == fewest]
    best = readings[orders[0]]
    # Two digits from 00 to 68 are read as this century's, which would put a birth in 1965 in the future.
    future = str(date.today().year + 2)
    for at, iso in enumerate(best):
        rivals = [order for order in orders if readings[order][at] not in (iso, None)] if orders[1:] else []
        if iso and (rivals or (iso >= future and iso[:4] not in spelt[at])):
            for cell in text.filter(pc.is_in(text, values.filter(pc.equal(day, spelt[at]))))[:1].to_pylist():
                raise _ambiguous(cell, [_format_of(cell, order) for order in (orders[0], *rivals)])
    time = pc.replace_substring_regex(time, " ?(UTC|GMT)$", "+00:00")
    time = pc.replace_substring_regex(time, r"(?i)(\d)([ap]m)", r"\1 \2")
    iso_times = pc.binary_join_element_wise(text_array(best).take(days.indices), time, text_scalar(" "))
    iso_times = pc.utf8_rtrim_whitespace(iso_times)
    dates = _by_arrow(iso_times) or _by_pandas(iso_times, "ISO8601")
    for clock in _CLOCKS:
        if dates.null_count > iso_times.null_count:
            dates = pc.coalesce(dates, _by_pandas(iso_times, clock))
    return dates


@lru_cache(maxsize=2**17)
def _iso_day(text: str, order: str) -> str | None:
    """Read a day whose numbers come in the given order. The name of a month leaves no doubt."""
    from dateutil import parser

    numbers = re.findall(r"\d+", text)
    if len(numbers) < 3:
        order = "yd" if len(numbers[0]) == 4 else "dy"
    year = numbers[order.index("y")]
    if len(year) < max(2, *map(len, numbers)) or (order == "ymd" and len(year) == 2 and "." in text):
        return None
    with suppress(ValueError):
        day: date = parser.parse(text, dayfirst=order[0] == "d", yearfirst=order[0] == "y").date()
        # Where the order does not fit, dateutil tries another.
        if day.day == int(numbers[order.index("d")]) and day.year % 100 == int(year) % 100:
            full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
            return day.replace(year=full_year).isoformat()
    return None


def _ambiguous(cell: str, formats: list[str]) -> AmbiguousDates:
    problem = "whose century is unclear. Write the years with four digits, or set "
    advice = f" to {formats[0]!r} if it lies in the future."
    if len(formats) > 1:
        problem = f"which fits both {formats[0]!r} and {formats[1]!r}, as the dates around it do. Set "
        advice = " to one of them."
    return AmbiguousDates(cell, Message(problem, ReadOption("date_format"), advice))


def _format_of(cell: str, order: str) -> str:
    """Return the format that reads a cell in the given order."""
    cell = re.sub(r"(?i)[ap]m$", "%p", re.sub(f"(?i){_MONTH}", "%b", cell))
    order = order.replace("y", "Y") if re.search(r"[-/.]\d{4}", cell[:10]) else order
    letters = iter(("dy" if "%b" in cell else order) + ("I" if "%p" in cell else "H") + "MSf")
    return re.sub(
        r"(?<=\d)[+-]\d\d:\d\d$|\d+", lambda found: "%z" if ":" in found[0] else "%" + next(letters, ""), cell
    )


def _by_arrow(values: pa.Array) -> pa.Array | None:
    """Read values that are all ISO 8601, with zones or without."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            values[:1].cast(pa.timestamp("us", zone))  # a cast that fails still visits every value
            return values.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
    return None


def _by_pandas(values: pa.Array, date_format: str) -> pa.Array:
    import pandas as pd

    try:
        dates = pd.to_datetime(values.to_pandas(), format=date_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        problem = Message(ReadOption("date_format", article="The"), f" cannot be {date_format!r}: {error}")
        raise ValueError(problem) from error
    return pa.array(dates.dt.tz_localize(None))
