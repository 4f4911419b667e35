"""When the search for totals runs on Parquet, Feather and Stata, whose text a fit seldom reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from operator import add

import numpy as np
import pyarrow as pa

from ..._types import Floats
from ..buffers import as_one_array, floats_of
from .base import Request, Use
from .parts import Joined, Part, PendingBatch, RawBatch, total_rows
from .spans import Spans
from .sums import may_hold_sums, may_sum_up
from .totals import FileSearch, Stretch, may_be_labels, searched, summed
from .typed import StoredFile

MAX_REPORT_BYTES = 2**18
_MAX_REPORT_ROWS = 2**14
_FEW_ROWS = 2**12
_END = 1000  # rows


def watched(parts: Sequence[Part], file: StoredFile, is_first: bool) -> list[Part]:
    """Return the parts of a file, of which the first and the last look out for totals."""
    found = list(parts)
    for at in {0, len(parts) - 1} if parts else ():
        found[at] = _Watched(
            part=parts[at],
            file=file,
            search=FileSearch(file.file.path, "Row"),
            starts_file=at == 0,
            ends_file=at == len(parts) - 1,
            of_first_file=is_first,
            rows_before=total_rows(parts[:at]) or 0,
            size=parts[at].size,
            n_rows=parts[at].n_rows,
        )
    return found


@dataclass(frozen=True, kw_only=True)
class _Watched(Part):
    """A report is small, and is searched as it is read.

    Totals and subtotals lie below their rows or above them, so a large file that has some starts or ends with
    one, or has a value that towers over its rows. Only then is it read once more, with its text.
    """

    part: Part
    file: StoredFile
    search: FileSearch
    starts_file: bool
    ends_file: bool
    of_first_file: bool
    rows_before: int
    size: float
    n_rows: int | None

    def counted(self, request: Request, threads: int) -> Part:
        part = self.part.counted(request, threads)
        return replace(self, part=part, n_rows=part.n_rows)

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        is_small = self.file.file.size <= MAX_REPORT_BYTES and (self.n_rows or 0) <= _MAX_REPORT_ROWS
        is_report = is_small and self.starts_file and self.ends_file
        part = Joined([self.part]) if is_report else self.part
        if not summed(request) or self.search.is_done:
            return part.batches(request)
        return self._searched(part, request) if is_report else self._ends_checked(request)

    def _ends_checked(self, request: Request) -> Iterator[RawBatch]:
        first: list[RawBatch] = []
        last: list[RawBatch] = []
        n = self.rows_before
        for pending in self.part.batches(request):
            batch = pending.read()  # these formats defer nothing
            first = first or [batch]
            last = [*last[-1:], batch]
            n += batch.n
            yield batch
        heads = [_values(batch, request, slice(_END)) for batch in first if self.starts_file]
        tails = [_values(batch, request, slice(-_END, None)) for batch in last if self.ends_file]
        tail = np.hstack(tails)[:, ::-1][:, :_END] if tails else np.empty((0, 0))
        largest = self.file.largest(summed(request)) if tail.size and self.of_first_file else 0.0
        is_suspect = tail.size > 0 and (may_sum_up(tail) or may_hold_sums(largest, tail, n))
        if is_suspect or any(map(may_sum_up, heads)):
            numbers = replace(request, uses=dict.fromkeys(summed(request), "number"))
            for _ in self._searched(Joined([self.file.whole()]), numbers):
                pass

    def _searched(self, whole: Part, request: Request) -> Iterator[RawBatch]:
        """Yield the batches of a whole file, each after it has been searched."""
        texts = searched(self.file.texts)
        use: Use = "text" if (self.n_rows or 0) > _FEW_ROWS else "number"  # as codes, or as it is stored
        uses = {**dict.fromkeys(texts, use), **request.uses}
        batches = (pending.read() for pending in whole.batches(replace(request, uses=uses)))
        start = 0
        for index, (batch, following) in enumerate(pairwise(chain(batches, [None]))):
            assert batch is not None
            stretch = Stretch(
                values=_values(batch, request, slice(None)),
                labels=_labels([as_one_array(batch.columns[name]) for name in texts]),
                number_of=partial(add, start + 1),
                index=index,
                last=following is None,
            )
            self.search.add(stretch)
            start += batch.n
            yield replace(batch, columns={name: batch.columns[name] for name in request.uses})


def _labels(columns: Sequence[pa.Array]) -> list[Spans]:
    """Return the cells of some columns, unless one look at all their values shows that none is a label."""
    values = [each.dictionary if pa.types.is_dictionary(each.type) else each for each in columns]
    types = {each.type for each in values}
    joined = (pa.concat_arrays([each for each in values if each.type == dtype]) for dtype in types)
    is_suspect = any(may_be_labels(Spans.of(each)) for each in joined)
    return list(map(Spans.of, columns)) if is_suspect else []


def _values(batch: RawBatch, request: Request, rows: slice) -> Floats:
    columns = [as_one_array(batch.columns[name][rows]) for name in summed(request)]
    # The fit reports a column of the wrong type.
    return np.array([floats_of(each) if _is_numeric(each.type) else np.zeros(len(each)) for each in columns])


def _is_numeric(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_decimal(dtype))
