"""The search for totals in Parquet, Feather and Stata: for labels always, and for the rest upon a sign."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress, islice, pairwise
from operator import add

import numpy as np
import pyarrow as pa

from ..._backends import has_kernels
from ..._types import Floats
from ..buffers import as_one_array, floats_of, stored_values
from ..dataset import is_large
from .base import CODED, Request
from .labelled_totals import LABELS
from .parts import DeferredBatch, Joined, Part, PendingBatch, RawBatch, concatenated
from .runs import Scale, Start, chains, without_gaps
from .signs import (
    are_like_statistics,
    ends_like_total,
    from_outer_row,
    is_near_sum,
    is_rounded_apart,
    may_hold_sums,
    peak_of,
)
from .stretch import Labels, Stretch, summed
from .totals import FileSearch
from .typed import StoredFile, holds_text
from .words import is_free_of

MAX_REPORT_BYTES = 2**18
_MAX_REPORT_ROWS = 2**14
_END = 1000  # rows
_AROUND = 250  # rows
_SIGN = 3.0  # digits of evidence


def watched(parts: Sequence[Part], file: StoredFile, is_first: bool, is_minor: bool) -> list[Part]:
    """Return the parts of a file, which look out for totals."""
    found: list[Part] = []
    rows_before = 0
    for at, part in enumerate(parts):
        found.append(
            _Watched(
                part=part,
                file=file,
                search=FileSearch(file.file.path, "Row"),
                starts_file=at == 0,
                ends_file=at == len(parts) - 1,
                of_first_file=is_first,
                is_minor=is_minor,
                rows_before=rows_before,
                size=part.size,
                n_rows=part.n_rows,
            )
        )
        rows_before += part.n_rows or 0
    return found


@dataclass(frozen=True, kw_only=True)
class _Watched(Part):
    """A small file is searched in full. Of any other, labels and peaks are, and the rest upon a sign.

    Totals and subtotals lie below their rows or above them, so a file that has some starts or ends with one,
    or has a value that towers over its rows.
    """

    part: Part
    file: StoredFile
    search: FileSearch
    starts_file: bool
    ends_file: bool
    of_first_file: bool
    is_minor: bool
    """Whether the file is a small one among others. To search each would take longer than the fit."""
    rows_before: int
    size: float
    n_rows: int | None
    unchecked: set[int] = field(default_factory=set)
    """The batches whose labels no thread has cleared yet. A read that ends early leaves some."""

    def counted(self, request: Request, threads: int) -> Part:
        part = self.part.counted(request, threads)
        return replace(self, part=part, n_rows=part.n_rows)

    @property
    def _is_report(self) -> bool:
        is_small = self.file.file.size <= MAX_REPORT_BYTES and (self.n_rows or 0) <= _MAX_REPORT_ROWS
        return is_small and self.starts_file and self.ends_file

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        part = Joined([self.part]) if self._is_report else self.part
        if not summed(request) or (self.search.is_done and not self.unchecked):
            return part.batches(replace(request, labels="none"))
        return self._watch(part, request)

    def _watch(self, part: Part, request: Request) -> Iterator[PendingBatch]:
        if self._is_report and not self.is_minor:
            yield from self._searched(_read(part, replace(request, labels="all")), request, self.search)
        else:
            is_start = self.of_first_file and self.starts_file
            batches = _read(part, replace(request, labels="sampled") if is_start else request)
            if self.is_minor:
                batches = self._glanced(batches, request)
            elif self.starts_file or self.ends_file:
                batches = self._checked(batches, request)
            for batch, place in self._placed(batches):
                self.unchecked.add(place.index)
                yield DeferredBatch(read=partial(self._check_batch, batch, place, request), n=batch.n)
        self.search.is_done = True

    def _glanced(self, batches: Iterable[RawBatch], request: Request) -> Iterator[RawBatch]:
        seen: dict[str, list[Floats]] = {name: [np.empty(0)] for name in summed(request)[:2]}
        only = None
        for count, batch in enumerate(batches):
            only = None if count else batch
            for name, pieces in seen.items():
                pieces.append(_floats(batch.columns[name]))
            yield batch
        if ends_like_total([np.concatenate(pieces) for pieces in seen.values()]):
            if only is None:
                self._search_file(request)
            else:
                deque(self._searched([only], request, FileSearch(self.file.file.path, "Row")), maxlen=0)

    def _checked(self, batches: Iterable[RawBatch], request: Request) -> Iterator[RawBatch]:
        reach = _MAX_REPORT_ROWS if self.of_first_file else _END + 1
        first: list[RawBatch] = []
        last: deque[RawBatch] = deque()
        n = 0
        held = 0
        for batch in batches:
            first += [batch] * (n < reach)
            last.append(batch)
            n += batch.n
            held += batch.n
            while held - last[0].n >= reach:
                held -= last.popleft().n
            yield batch
        if n:
            head = tail = np.hstack([_values(each, request, slice(reach)) for each in first])[:, :reach]
            if n > reach:
                tail = np.hstack([_values(each, request, slice(-reach, None)) for each in last])[:, -reach:]
            ends = (from_outer_row(head), from_outer_row(tail[:, ::-1]))
            self._follow_signs(*ends, self.rows_before + n, request)

    @np.errstate(all="ignore")
    def _follow_signs(self, head: Floats, tail: Floats, n: int, request: Request) -> None:
        """Search the whole file if a sum may reach far, or else an end of it that gives cause.

        The ``head`` and the ``tail`` each start at their end of the part, which stops at row n of the file.
        """
        ends = list(compress((tail, head), (self.ends_file, self.starts_file)))
        length = min(_END + 1, *(rows.shape[1] for rows in ends))
        if length < 3:
            return
        is_wary = self.of_first_file  # if one file has totals, most have
        near = np.stack([rows[:, :length] for rows in ends], axis=1)
        sizes = np.abs(without_gaps(near))
        others = sizes[..., 1:].sum(axis=2)
        is_far = ((sizes[..., 0] > others) & (others > 0)).any()
        scale = Scale(ends[0])
        if self.ends_file:
            largest = self.file.largest(summed(request)) if self.of_first_file else 0.0
            is_far |= may_hold_sums(largest, sizes[:, 0], n)
        starts = [Start(at * length, 1) for at in range(len(ends))]
        evidence = chains(near.reshape(len(near), -1), starts, scale, links=3)
        signs = np.array(evidence) >= (_SIGN / 2 if is_wary else _SIGN)
        if is_wary:
            signs |= are_like_statistics(near, ends)
            signs |= list(map(is_rounded_apart, ends))  # since the mean of all rows is unknown
        if is_far:
            self._search_file(request)
        elif signs.any():
            batches = self._read_again(self.part, request)
            deque(batches if self.ends_file and signs[0] else islice(batches, 1), maxlen=0)

    def _search_file(self, request: Request) -> None:
        whole = replace(self, starts_file=True, ends_file=True, rows_before=0)
        deque(whole._read_again(self.file.whole(), request), maxlen=0)

    def _read_again(self, part: Part, request: Request) -> Iterator[RawBatch]:
        uses = {name: use for name, use in request.uses.items() if use in CODED or name in summed(request)}
        request = replace(request, uses=uses, labels="all")
        return self._searched(_read(Joined([part]), request), request, FileSearch(self.file.file.path, "Row"))

    def _searched(
        self, batches: Iterable[RawBatch], request: Request, search: FileSearch
    ) -> Iterator[RawBatch]:
        """Yield batches, each after it has been searched."""
        for batch, place in self._placed(batches):
            search.add(place.stretch(batch, self._labels(batch, request, every=True), request))
            yield _in_use(batch, request)

    def _check_batch(self, batch: RawBatch, place: _Place, request: Request) -> RawBatch:
        rows, seen = place.widened(batch)
        labels = self._labels(rows, request)
        if labels:
            self.search.check_labels(seen.stretch(rows, labels, request))
        if batch.n > _END:
            self._check_peak(batch, place, request)
        self.unchecked.discard(place.index)
        return _in_use(batch, request)

    @np.errstate(all="ignore")
    def _check_peak(self, batch: RawBatch, place: _Place, request: Request) -> None:
        """Compare the largest row with those around it, as if amid the file."""
        peaks = filter(None, (_peak(batch.columns[name]) for name in summed(request)[:2]))
        for row, multiple in dict(peaks).items():
            reach = int(min(2 * multiple, batch.n)) + _AROUND
            rows = slice(max(row - reach, 0), min(row + reach, batch.n))
            if is_near_sum(_values(batch, request, rows), row - rows.start):
                columns = {name: column[rows] for name, column in batch.columns.items()}
                near = RawBatch(columns=columns, n=rows.stop - rows.start)
                amid = replace(place, start=place.start + rows.start, index=1 + place.index, last=False)
                self.search.check(amid.stretch(near, self._labels(near, request), request))

    def _labels(self, batch: RawBatch, request: Request, every: bool = False) -> list[Labels]:
        """Return the columns of text, but for those that a glance clears unless ``every`` is wanted."""
        compiled = is_large(self.file.file.size // 8) and has_kernels()
        columns = {name: as_one_array(each) for name, each in batch.columns.items() if holds_text(each.type)}
        return [
            Labels.of(name, column, compiled)
            for name, column in columns.items()
            if every or request.only_totals or name in request.choices or not _is_free_of_labels(column)
        ]

    def _placed(self, batches: Iterable[RawBatch]) -> Iterator[tuple[RawBatch, _Place]]:
        start = self.rows_before
        first_index = 0 if self.starts_file else 1
        before = None
        for index, (batch, after) in enumerate(pairwise(chain(batches, [None])), first_index):
            assert batch is not None
            last = after is None and self.ends_file
            path = self.file.file.path
            yield batch, _Place(path=path, start=start, index=index, last=last, before=before, after=after)
            start += batch.n
            before = batch if after is not None and after.n < _END else None


@dataclass(frozen=True, kw_only=True)
class _Place:
    """Where a batch lies in its file."""

    path: str
    start: int
    index: int
    last: bool
    before: RawBatch | None
    after: RawBatch | None

    def widened(self, batch: RawBatch) -> tuple[RawBatch, _Place]:
        """Join a few rows at an end of the file to the next batch, which shows whether a label is common."""
        if batch.n < _END and self.last and self.before is not None:
            return concatenated([self.before, batch]), replace(self, start=self.start - self.before.n)
        if batch.n < _END and self.index == 0 and self.after is not None:
            return concatenated([batch, self.after]), self
        return batch, self

    def stretch(self, batch: RawBatch, labels: Sequence[Labels], request: Request) -> Stretch:
        return Stretch(
            values=_values(batch, request, slice(None)),
            labels=labels,
            number_of=partial(add, self.start + 1),
            index=self.index,
            last=self.last,
            request=request,
            path=self.path,
        )


def _read(part: Part, request: Request) -> Iterator[RawBatch]:
    return (pending.read() for pending in part.batches(request))  # these formats defer nothing


def _in_use(batch: RawBatch, request: Request) -> RawBatch:
    if len(batch.columns) == len(request.uses):
        return batch
    return replace(batch, columns={name: batch.columns[name] for name in request.uses})


def _is_free_of_labels(column: pa.Array) -> bool:
    values = column.dictionary if pa.types.is_dictionary(column.type) else column
    return all(is_free_of(buffer, LABELS) for buffer in values.buffers()[1:] if buffer)


def _values(batch: RawBatch, request: Request, rows: slice) -> Floats:
    return np.array([_floats(batch.columns[name][rows]) for name in summed(request)])


def _floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    # The fit reports a column of the wrong type.
    return floats_of(as_one_array(column)) if _is_numeric(column.type) else np.zeros(len(column))


def _peak(column: pa.Array | pa.ChunkedArray) -> tuple[int, float] | None:
    """Do as `peak_of` does, without a copy unless a null lies over the value that it finds."""
    if isinstance(column, pa.Array) and (
        pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    ):
        found = peak_of(stored_values(column))
        if found is None or column[found[0]].is_valid:
            return found
    return peak_of(_floats(column))


def _is_numeric(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_decimal(dtype))
