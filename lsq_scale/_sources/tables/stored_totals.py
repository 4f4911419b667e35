"""When the search for totals runs on Parquet, Feather and Stata, whose text a fit seldom reads."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, islice, pairwise
from operator import add

import numpy as np
import pyarrow as pa

from ..._types import Bools, Floats
from ..buffers import as_one_array, floats_of
from .base import Request, Use
from .parts import Joined, Part, PendingBatch, RawBatch, total_rows
from .runs import Scale, Start, chains, last_digit, without_gaps
from .spans import Spans
from .sums import outer_rows, tally
from .totals import FileSearch, Stretch, may_be_labels, searched, summed
from .typed import StoredFile

MAX_REPORT_BYTES = 2**18
_MAX_REPORT_ROWS = 2**14
_FEW_ROWS = 2**12
_END = 1000  # rows
_SIGN = 3.0  # digits of evidence
_GLANCE = 9  # rows


def watched(parts: Sequence[Part], file: StoredFile, is_first: bool, is_minor: bool) -> list[Part]:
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
            is_minor=is_minor,
            rows_before=total_rows(parts[:at]) or 0,
            size=parts[at].size,
            n_rows=parts[at].n_rows,
        )
    return found


@dataclass(frozen=True, kw_only=True)
class _Watched(Part):
    """A file of few rows is searched as it is read. Of any other, the numbers say whether to read its text.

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

    def counted(self, request: Request, threads: int) -> Part:
        part = self.part.counted(request, threads)
        return replace(self, part=part, n_rows=part.n_rows)

    @property
    def _is_report(self) -> bool:
        is_small = self.file.file.size <= MAX_REPORT_BYTES and (self.n_rows or 0) <= _MAX_REPORT_ROWS
        return is_small and self.starts_file and self.ends_file

    def batches(self, request: Request) -> Iterator[PendingBatch]:
        part = Joined([self.part]) if self._is_report and not self.is_minor else self.part
        if not summed(request) or self.search.is_done:
            return part.batches(request)
        if self.is_minor:
            return self._glanced(request)
        if self._is_report:
            return self._searched(part, request, self.search)
        return self._checked(part, request)

    def _glanced(self, request: Request) -> Iterator[RawBatch]:
        seen: dict[str, list[Floats]] = {name: [np.empty(0)] for name in summed(request)[:2]}
        for pending in self.part.batches(request):
            batch = pending.read()
            for name, pieces in seen.items():
                pieces.append(_floats(batch.columns[name]))
            yield batch
        if _ends_like_total([np.concatenate(pieces) for pieces in seen.values()]):
            self._search_file(request)
        self.search.is_done = True

    def _checked(self, part: Part, request: Request) -> Iterator[RawBatch]:
        first: list[RawBatch] = []
        last: list[RawBatch] = []
        n = self.rows_before
        for pending in part.batches(request):
            batch = pending.read()  # these formats defer nothing
            first = first or [batch]
            last = [*last[-1:], batch]
            n += batch.n
            yield batch
        if first:
            reach = _MAX_REPORT_ROWS if self.of_first_file else _END + 1
            head = tail = _values(first[0], request, slice(reach))
            if n > head.shape[1]:
                tail = np.hstack([_values(each, request, slice(-reach, None)) for each in last])[:, -reach:]
            self._follow_signs(_from_outer_row(head), _from_outer_row(tail[:, ::-1]), n, request)
        self.search.is_done = True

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
            is_far |= _may_hold_sums(largest, sizes[:, 0], n)
        starts = [Start(at * length, 1) for at in range(len(ends))]
        evidence = chains(near.reshape(len(near), -1), starts, scale, links=3)
        signs = np.array(evidence) >= (_SIGN / 2 if is_wary else _SIGN)
        if is_wary:
            signs |= _are_like_statistics(near, ends)
            signs |= list(map(_is_rounded_apart, ends))  # since the mean of all rows is unknown
        if is_far:
            self._search_file(request)
        elif signs.any():
            batches = self._read_again(self.part, request)
            deque(batches if self.ends_file and signs[0] else islice(batches, 1), maxlen=0)

    def _search_file(self, request: Request) -> None:
        whole = replace(self, starts_file=True, ends_file=True, rows_before=0)
        deque(whole._read_again(self.file.whole(), request), maxlen=0)

    def _read_again(self, part: Part, request: Request) -> Iterator[RawBatch]:
        numbers = replace(request, uses=dict.fromkeys(summed(request), "number"))
        return self._searched(Joined([part]), numbers, FileSearch(self.file.file.path, "Row"))

    def _searched(self, part: Part, request: Request, search: FileSearch) -> Iterator[RawBatch]:
        """Yield the batches of a part, each after it has been searched."""
        texts = searched(self.file.texts)
        use: Use = "text" if (self.n_rows or 0) > _FEW_ROWS else "number"  # as codes, or as it is stored
        uses = {**dict.fromkeys(texts, use), **request.uses}
        batches = (pending.read() for pending in part.batches(replace(request, uses=uses)))
        start = self.rows_before
        first_index = 0 if self.starts_file else 1
        for index, (batch, following) in enumerate(pairwise(chain(batches, [None])), first_index):
            assert batch is not None
            stretch = Stretch(
                values=_values(batch, request, slice(None)),
                labels=_labels([as_one_array(batch.columns[name]) for name in texts]),
                number_of=partial(add, start + 1),
                index=index,
                last=following is None and self.ends_file,
            )
            search.add(stretch)
            start += batch.n
            yield replace(batch, columns={name: batch.columns[name] for name in request.uses})


def _from_outer_row(rows: Floats) -> Floats:
    return rows[:, min(outer_rows(rows), default=rows.shape[1]) :]


def _ends_like_total(columns: Sequence[Floats]) -> bool:
    """Tell whether the first or last row looks like a sum in one column, or like the mean in all."""
    columns = [column[np.isfinite(column)] for column in columns]
    columns = [column for column in columns if len(column) > 3]
    means = [column.sum() / len(column) for column in columns]
    for step in (1, -1) if columns else ():
        ends = [column[::step][:_GLANCE].tolist() for column in columns]
        if any(map(_towers, ends)) or all(map(_is_near, ends, means)):
            return True
    return False


def _is_near(values: Sequence[float], mean: float) -> bool:
    """Tell whether the first value is much closer to the mean than the next few are to each other."""
    return abs(values[0] - mean) <= 0.005 * (max(values) - min(values))


def _towers(values: Sequence[float]) -> bool:
    """Tell whether the first value is as large as the next few together."""
    return abs(values[0]) >= 0.99 * sum(map(abs, values[1:])) > 0


def _may_hold_sums(largest: Floats | float, sizes: Floats, n: int) -> bool:
    """Tell whether most columns have a value as large as a twentieth of n rows with such sizes."""
    place = 9 * sizes.shape[1] // 10
    usual = np.partition(sizes, place, axis=1)[:, place]
    towers = (np.maximum(largest, sizes.max(axis=1)) > max(n / 20, 20) * usual) & (usual > 0)
    return bool(2 * towers.sum() > len(towers))


def _are_like_statistics(near: Floats, wider: Sequence[Floats]) -> Bools:
    """Tell of each end whether its row resembles a mean, a median or a maximum, or stands far apart.

    ``near`` is columns × ends × rows, from that row on. The ``wider`` rows give one more mean.
    """
    mean = np.array([each.sum(axis=1) / each.shape[1] for each in wider]).T
    if not np.isfinite(mean).all():
        mean = np.array([sums / counts for counts, sums, *_ in map(tally, wider)]).T
        near = np.where(np.isfinite(near), near, mean[..., None])
    rows = near[..., 0]
    ordered = np.sort(near[..., 1:])
    k = ordered.shape[2]
    low, median, high = (ordered[..., sixths * k // 6] for sixths in (1, 3, 5))
    local = ordered.sum(axis=2) / k
    spread = (high - low) / 2 + np.abs(local - median)
    offsets = np.abs([rows - local, rows - mean, rows - median])
    is_central = (offsets <= 0.1 * spread).all(axis=1).any(axis=0)
    is_large = (np.abs(rows) > 5 * np.abs(mean) + 2 * spread) | (rows == ordered[..., -1])
    is_mean_of_trend = (offsets[0] > 2 * (ordered[..., -1] - ordered[..., 0])).any(axis=0)
    return np.asarray(is_central | is_large.all(axis=0) | is_mean_of_trend)


def _is_rounded_apart(rows: Floats) -> bool:
    """Tell whether the first row has many more decimals than the next few in some column, or many fewer."""
    for first, *others in rows[:, :6].tolist():
        places = [last_digit(value) for value in others]
        if last_digit(first) < min(places) / 500 < np.inf or 1e6 * max(places) < last_digit(first) < 1:
            return True
    return False


def _labels(columns: Sequence[pa.Array]) -> list[Spans]:
    """Return the cells of some columns, unless one look at all their values shows that none is a label."""
    values = [each.dictionary if pa.types.is_dictionary(each.type) else each for each in columns]
    types = {each.type for each in values}
    joined = (pa.concat_arrays([each for each in values if each.type == dtype]) for dtype in types)
    is_suspect = any(may_be_labels(Spans.of(each)) for each in joined)
    return list(map(Spans.of, columns)) if is_suspect else []


def _values(batch: RawBatch, request: Request, rows: slice) -> Floats:
    return np.array([_floats(batch.columns[name][rows]) for name in summed(request)])


def _floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    # The fit reports a column of the wrong type.
    return floats_of(as_one_array(column)) if _is_numeric(column.type) else np.zeros(len(column))


def _is_numeric(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_decimal(dtype))
