"""Finds rows of totals in Parquet, Feather and Stata: anywhere in a small file, and at the end of a large."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..._types import Floats
from ..buffers import as_one_array, floats_of
from .arrow import kind_of
from .base import Column, Request, Use
from .parts import Part, PendingBatch
from .sums import (
    COLUMNS,
    FOOTER_ROWS,
    OTHER,
    TOTAL,
    agree,
    are_totals,
    significant_digits,
    statistics_in_footer,
    totals_error,
    unlabelled_totals,
)

MAX_REPORT_BYTES = 2**18
_MAX_ROWS = 2**14
_TAIL = 1000  # rows
_SEARCHED = 16  # the first columns, which may hold the label; so may the last, where pandas saves an index
_ALONE = re.compile(rf"(?im)^[ *]*(grand |sub[- ])?({TOTAL})[ *:.]*$")
_AMONG = [re.compile(rf"(?im)^[ *]*({words})\b|\b({words})[ *:.]*$") for words in (TOTAL, OTHER)]


def refuse_totals(
    part: Part, path: str, names: Sequence[str], describe: Callable[[str], Column | None], request: Request
) -> None:
    """Read the text of a whole file, which a fit seldom uses, beside some of the fit's numbers."""
    numeric = _summed(request)
    texts = []
    for name in dict.fromkeys([*names[:_SEARCHED], *names[-3:]]):
        with suppress(TypeError, KeyError):  # a type of no use to a formula, or a repeated name
            column = describe(name)
            if column is not None and column.kind == "text" and name not in numeric:
                texts.append(name)
    try:
        values, labels = _read(part, numeric, texts)
    except (ValueError, TypeError):  # the fit's own read reports whatever concerns it
        return
    if not values.size:
        return
    with np.errstate(all="ignore"):
        found = _labelled_totals(values, labels)
        found = found or unlabelled_totals(np.where(np.isfinite(values), values, 0.0))
    if found:
        raise totals_error(f"Row {found[0] + 1:,} of {path!r}", "sums up other rows")


class LastPart(Part):
    """The end of a file. Only a row that towers over those before it costs a read of the ``whole``."""

    def __init__(self, part: Part, whole: Part, path: str) -> None:
        self._part = part
        self._whole = whole
        self._path = path
        self.size = part.size
        self.n_rows = part.n_rows

    def counted(self, request: Request, threads: int) -> Part:
        return LastPart(self._part.counted(request, threads), self._whole, self._path)

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        numeric = _summed(request)
        ends: list[dict[str, pa.Array]] = []
        for pending in self._part.batches(request):
            batch = pending.read()  # these formats defer nothing
            if batch.n:
                ends = [*ends[-1:], {name: batch.columns[name][-_TAIL:] for name in numeric}]
            yield batch
        if numeric and ends:
            with suppress(TypeError), np.errstate(all="ignore"):  # the fit reports a column of the wrong type
                self._refuse_total(np.hstack([_finite_values(end, numeric) for end in ends]), request)

    def _refuse_total(self, tail: Floats, request: Request) -> None:
        last = tail[:, -1]
        before = np.abs(tail[:, -_TAIL:-1]).sum(axis=1)
        if not ((np.abs(last) > before) & (before > 0)).any():
            return
        numeric = _summed(request)
        request = replace(request, uses=dict.fromkeys(numeric, "number"))
        sums = sum(
            _finite_values(each.read().columns, numeric).sum(axis=1) for each in self._whole.batches(request)
        )
        others = sums - last  # twice the total, if there are subtotals too
        if any(significant_digits(last, agree(last, each, 1e-6)) >= 5 for each in (others, others / 2)):
            raise totals_error(f"The last row of {self._path!r}", "holds the sums of other rows")


def _summed(request: Request) -> list[str]:
    return [name for name, use in request.uses.items() if use == "number"][:COLUMNS]


def _finite_values(columns: Mapping[str, pa.Array], numeric: Sequence[str]) -> Floats:
    values = np.array([_numbers(name, columns[name]) for name in numeric])
    return np.where(np.isfinite(values), values, 0.0)


def _read(part: Part, numeric: Sequence[str], texts: Sequence[str]) -> tuple[Floats, list[pa.Array]]:
    """Return the numbers and the texts by column; none, if there are many rows."""
    uses: dict[str, Use] = {**dict.fromkeys(numeric, "number"), **dict.fromkeys(texts, "text")}
    request = Request(uses=uses, batch_rows=_MAX_ROWS)
    if not numeric or (part.counted(request, threads=1).n_rows or 0) > _MAX_ROWS:
        return np.empty(0), []
    batches = [pending.read().columns for pending in part.batches(request)]
    values = np.array(
        [np.concatenate([_numbers(name, batch[name]) for batch in batches]) for name in numeric]
    )
    return values, [as_one_array(pa.chunked_array([batch[name] for batch in batches])) for name in texts]


def _numbers(name: str, column: pa.Array) -> Floats:
    if pa.types.is_dictionary(column.type) or kind_of(name, column.type, "") not in ("number", "boolean"):
        raise TypeError(name)
    return floats_of(as_one_array(column))


def _texts(column: pa.Array) -> list[str]:
    if pa.types.is_dictionary(column.type) and len(column) > len(column.dictionary):
        levels = _texts(column.dictionary)
        return ["" if code is None else levels[code] for code in column.indices.to_pylist()]
    return [text if isinstance(text, str) else "" for text in column.to_pylist()]


def _may_hold_label(column: pa.Array) -> bool:
    """Search the bytes of a column's text, which is much faster than to make strings of them."""
    stored = column.dictionary if pa.types.is_dictionary(column.type) else column
    if stored.type not in (pa.string(), pa.large_string()):
        return True
    text = bytes(stored.buffers()[2] or b"").lower()
    return any(word.encode() in text for word in f"{TOTAL}|{OTHER}".split("|"))


def _labelled_totals(values: Floats, labels: Sequence[pa.Array]) -> list[int]:
    for column in map(_texts, filter(_may_hold_label, labels)):
        distinct = set(column)
        for pattern in (_ALONE, *_AMONG):
            named = set(filter(pattern.search, distinct))
            rows = [at for at, text in enumerate(column) if text in named] if named else []
            if rows and are_totals(values, np.array(rows), alone=pattern is _ALONE):
                return rows
    footer = list(zip(*(_texts(column[-FOOTER_ROWS:]) for column in labels), strict=True))
    return statistics_in_footer(values, footer, whole=True)
