"""From the frames of a stream, however long, to batches of one length."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...._types import Floats
from ...buffers import floats_of
from ..base import Request
from ..parts import RawBatch, concatenated

_MAX_PIECES = 2**12  # in one batch; each takes some hundred bytes a column


class _Gathered:
    """The pieces of one batch. Those that are ``borrowed`` are copied, and floats straight to their place."""

    def __init__(self, first: RawBatch, request: Request, borrowed: bool) -> None:
        self.room = request.batch_rows
        self._borrowed = borrowed
        self._types = [column.type for column in first.columns.values()]
        self._pieces: list[RawBatch] = []
        self._n = 0
        self._floats: dict[str, Floats] = {
            name: np.empty(self.room)
            for name, column in first.columns.items()
            if borrowed and request.is_plain(name) and pa.types.is_float64(column.type)
        }

    def fits(self, piece: RawBatch) -> bool:
        types = [column.type for column in piece.columns.values()]
        return types == self._types and len(self._pieces) < _MAX_PIECES

    def add(self, piece: RawBatch, start: int) -> int:
        """Take as many of a piece's rows from ``start`` on as there is room for. Return where they stop."""
        n = min(piece.n - start, self.room)
        others = {}
        for name, column in piece.columns.items():
            rows = column.slice(start, n)
            if name in self._floats:
                self._floats[name][self._n : self._n + n] = floats_of(rows)
            else:
                others[name] = pa.concat_arrays([rows]) if self._borrowed else rows
        self._pieces.append(RawBatch(columns=others, n=n, places=piece.places))
        self._n += n
        self.room -= n
        return start + n

    def batch(self) -> RawBatch:
        joined = concatenated(self._pieces)
        floats = {name: column[: self._n] for name, column in self._floats.items()}
        return replace(joined, columns={**joined.columns, **floats})


def in_equal_batches(pieces: Iterable[RawBatch], request: Request, borrowed: bool) -> Iterator[RawBatch]:
    """Cut and join pieces by their count of rows. A batch ends early where a column's type changes."""
    waiting = None
    for piece in pieces:
        if waiting is not None and not waiting.fits(piece):
            yield waiting.batch()
            waiting = None
        start = 0
        while start < piece.n:
            waiting = waiting or _Gathered(piece, request, borrowed)
            start = waiting.add(piece, start)
            if not waiting.room:
                yield waiting.batch()
                waiting = None
    if waiting is not None:
        yield waiting.batch()
