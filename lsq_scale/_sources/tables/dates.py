"""Dates as people spell them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._messages import Message, ReadOption
from .buffers import text_scalar

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
DATE = rf"^({_DAY})([ T,].*)?$"
"""What looks like a date, with or without a time."""

_YEAR_FIRST = r"^\d{4}[-/.]\d"
_DAYS = (
    *(
        f"{a}{mark}{b}{mark}{y}"
        for mark in "/-"
        for a, b in (("%d", "%m"), ("%m", "%d"))
        for y in ("%Y", "%y")
    ),
    *(
        "%d.%m.%Y",
        "%d.%m.%y",
        "%m.%d.%Y",
        "%Y/%m/%d",
        "%Y-%m-%d",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%d %b %Y",
        "%d %B %Y",
    ),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%y/%m/%d", "%y-%m-%d"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


class AmbiguousDates(ValueError):
    """A ``value`` can be read in two ways."""

    def __init__(self, value: str, problem: str) -> None:
        super().__init__(problem)
        self.value = value


def read_dates(text: Any, evidence: Any, date_format: str | None) -> Any:
    """Return timestamps in UTC, with null where a cell is none. ``evidence`` is more of the same column."""
    encoded = pa.concat_arrays([text, evidence]).dictionary_encode()
    values, codes = encoded.dictionary, encoded.indices[: len(text)]
    if date_format is not None:
        return _parsed(values, date_format).take(codes)
    values = pc.if_else(pc.match_substring_regex(values, DATE), values, text_scalar(None))
    known = values.drop_null()
    readings = {}
    if not len(known) or pc.match_substring_regex(known[:1], _YEAR_FIRST)[0].as_py():
        iso = pc.replace_substring_regex(values, " UTC$", "Z")
        readings["ISO8601"] = _parsed(iso, "ISO8601")
    if not readings or readings["ISO8601"].null_count > values.null_count:
        readings.update((each, _parsed(values, each)) for each in _formats(known[0].as_py()))
    if not readings:
        return pa.nulls(len(text), pa.timestamp("s"))
    fewest = min(dates.null_count for dates in readings.values())
    best, *rivals = (each for each, dates in readings.items() if dates.null_count == fewest)
    dates = readings[best].take(codes)
    for rival in rivals:
        differs = pc.not_equal(dates, readings[rival].take(codes))
        if pc.any(differs).as_py():
            raise AmbiguousDates(
                text.filter(differs)[0].as_py(),
                Message(
                    f"which fits both {best!r} and {rival!r}, as the dates around it do. Set ",
                    ReadOption("date_format"),
                    " to one of them.",
                ),
            )
    # %y reads 00 to 68 as this century's, which would put a birth in 1965 in the future.
    if "%y" in best and pc.any(late := pc.greater(pc.year(dates), datetime.now().year + 1)).as_py():
        raise AmbiguousDates(
            text.filter(late)[0].as_py(),
            Message(
                "whose century is unclear. Write the years with four digits, or set ",
                ReadOption("date_format"),
                f" to {best!r} if it lies in the future.",
            ),
        )
    return dates


def _formats(value: str) -> list[str]:
    found = []
    for day, time in product(_DAYS, _TIMES if ":" in value else _TIMES[:1]):
        try:
            datetime.strptime(value, day + time)
        except ValueError:
            continue
        found.append(day + time)
    return found


def _parsed(values: Any, date_format: str) -> Any:
    if date_format == "ISO8601":
        with suppress(pa.ArrowInvalid):  # plain days, as in Hive folders, need no pandas
            return values.cast(pa.date32()).cast(pa.timestamp("us"))
    import pandas as pd

    try:
        dates = pd.to_datetime(
            values.to_numpy(zero_copy_only=False), format=date_format, utc=True, errors="coerce"
        )
    except (ValueError, re.error) as error:
        raise ValueError(
            Message(ReadOption("date_format", article="The"), f" cannot be {date_format!r}: {error}")
        ) from error
    return pa.array(dates.tz_localize(None))
