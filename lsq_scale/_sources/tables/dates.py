"""Dates as people spell them. Arrow and pandas read ISO 8601, and strptime puts other days into that form."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, ReadOption
from ..buffers import text_array, text_scalar, with_clock

_NAMES = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH = rf"{_NAMES}[a-z]*\.?"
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
_POINTED = re.compile(r"\d\d\.\d\d\.\d\d")
_LONGEST = 80  # characters of a date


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


def read_dates(values: pa.Array, date_format: str | None, refuse: Callable[..., None]) -> pa.Array:
    """Return timestamps in UTC, with null where a value is none. ``refuse`` gets a mask, and the problem."""
    if date_format is None:
        dates = _by_arrow(values) or _of_any_spelling(values, refuse)
    else:
        dates = by_format(values, date_format)
    if not pc.any(pc.match_substring_regex(values, _OFFSET)).as_py():
        return dates
    offsets = pc.extract_regex(values, _OFFSET).flatten()[0].fill_null("Z")
    midnight = pc.binary_join_element_wise("1970-01-01T00:00", offsets, "").cast(pa.timestamp("s", "UTC"))
    return with_clock(dates, pc.subtract(dates, midnight.view(pa.duration("s"))))


def _of_any_spelling(values: pa.Array, refuse: Callable[..., None]) -> pa.Array:
    day, time = pc.extract_regex(_with_time_last(values), DATE).flatten()
    days = day.dictionary_encode()
    spelt = days.dictionary.to_pylist()
    readings = {order: text_array(_iso_day(text, order) for text in spelt) for order in ("dmy", "mdy", "ymd")}
    if any(map(_POINTED.fullmatch, spelt)) and not _is_likelier(readings["ymd"], readings["dmy"]):
        del readings["ymd"]  # with points, few write a short year first
    fewest = min(reading.null_count for reading in readings.values())
    order, *rivals = (order for order, reading in readings.items() if reading.null_count == fewest)
    for rival in rivals:
        differs = pc.not_equal(readings[order], readings[rival]).take(days.indices)
        for cell in values.filter(differs)[:1].to_pylist():
            both = f"{_format_of(cell, order)!r} and {_format_of(cell, rival)!r}"
            problem = f"which fits both {both}, as the dates around it do. Set "
            refuse(differs, problem, ReadOption("date_format"), " to one of them.")
    # Two digits from 00 to 68 are read as this century's, which would put a birth in 1965 in the future.
    is_late = pc.greater(readings[order], text_scalar(str(date.today().year + 2)))
    unclear = pc.and_not(is_late, pc.match_substring_regex(days.dictionary, r"\d{4}")).take(days.indices)
    for cell in values.filter(unclear)[:1].to_pylist():
        problem = "whose century is unclear. Write the years with four digits, or set "
        advice = f" to {_format_of(cell, order)!r} if it lies in the future."
        refuse(unclear, problem, ReadOption("date_format"), advice)
    time = pc.replace_substring_regex(time, " ?(UTC|GMT)$", "+00:00")
    time = pc.replace_substring_regex(time, r"(?i)(\d)([ap]m)", r"\1 \2")
    iso = pc.binary_join_element_wise(readings[order].take(days.indices), time, text_scalar(" "))
    iso = pc.utf8_rtrim_whitespace(iso)
    dates = _by_arrow(iso) or by_format(iso, "ISO8601")
    for clock in _CLOCKS:
        if dates.null_count > iso.null_count:
            dates = pc.coalesce(dates, by_format(iso, clock))
    return dates


def _is_likelier(reading: pa.Array, usual: pa.Array) -> bool:
    """Tell whether a reading sorts some days as the usual one does not, or brings them much closer."""
    if reading.null_count or usual.null_count:
        return False
    days, usual_days = (list(map(date.fromisoformat, each.to_pylist())) for each in (reading, usual))
    is_sorted, is_usually = (sorted(each) in (each, each[::-1]) for each in (days, usual_days))
    is_closer = 10 * (max(days) - min(days)) < max(usual_days) - min(usual_days)
    are_firsts = all(day.day == 1 for day in usual_days)  # of months or years
    return (len(days) >= 5 and is_sorted and not is_usually) or (
        is_closer and not are_firsts and max(days) <= date.today()
    )


@lru_cache(maxsize=2**17)
def _iso_day(text: str, order: str) -> str | None:
    text = re.sub(r"(?i)(?<=\d)(st|nd|rd|th)|(?<=sep)t\b", "", text)
    with suppress(ValueError):
        return datetime.strptime(text, _format_of(text, order)).date().isoformat()
    return None


def _format_of(cell: str, order: str) -> str:
    """Return the format that reads a cell in the given order. The name of a month leaves no doubt."""
    cell = re.sub(r"(?i)[ap]m$", "%p", re.sub(r"(?<=\d)[+-]\d\d:\d\d$", "%z", cell))
    cell, named = re.subn(f"(?i){_NAMES}([a-z]*)", lambda month: "%B" if month[1] else "%b", cell)
    order = ("yd" if cell[:4].isdigit() else "dy") if named else order
    order = order.replace("y", "Y") if re.search(r"\d{4}", cell.partition(":")[0]) else order
    letters = iter(order + ("I" if "%p" in cell else "H") + "MSf")
    return re.sub(r"\d+", lambda _: "%" + next(letters, ""), cell)


def _by_arrow(values: pa.Array) -> pa.Array | None:
    """Read values that are all ISO 8601, with zones or without."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            values[:1].cast(pa.timestamp("us", zone))  # a cast that fails still visits every value
            return values.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
    return None


def by_format(values: pa.Array, date_format: str) -> pa.Array:
    import pandas as pd

    values = pc.replace_substring_regex(values, r"^\D*$", "")  # pandas would read "today" under any format
    try:
        dates = pd.to_datetime(values.to_pandas(), format=date_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        problem = Message(ReadOption("date_format", article="The"), f" cannot be {date_format!r}: {error}")
        raise ValueError(problem) from error
    return pa.array(dates.dt.tz_localize(None))
