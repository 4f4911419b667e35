"""Frames that come one by one: once from an iterator, and again from a list or another iterable."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import pyarrow as pa

from ..base import Column
from ..memory import MemoryTable
from ..table import Hints
from .drift import is_missing
from .errors import drawn_without_leaks, without_leaks
from .resuming import Resumed
from .table import Frames, StreamedTable

_MAX_FRAMES_AHEAD = 256
_MAX_VALUES_AHEAD = 2**24
"""In the frames that are searched for the first value of a column, which gives its type."""


class FrameIterable(StreamedTable):
    """The first frame gives the names. Any other may have further columns, and in any order."""

    @staticmethod
    def accepts(data: object) -> bool:
        if isinstance(data, list | tuple):
            return bool(data) and MemoryTable.accepts(data[0])
        if isinstance(data, pa.RecordBatchReader | bytes | io.IOBase) or hasattr(data, "shape"):
            return False
        return isinstance(data, Iterator if hasattr(data, "__arrow_c_stream__") else Iterable)

    @staticmethod
    def is_read_once(data: object) -> bool:
        return isinstance(data, Iterator)

    def __init__(self, data: Iterable[object], hints: Hints) -> None:
        self._data = data
        self.rereadable = not self.is_read_once(data)
        self.borrowed = not isinstance(data, list | tuple)
        self.may_change = self.rereadable and self.borrowed
        self._rest: Iterator[object] | None = without_leaks(data.__iter__)
        self._resumed = Resumed(owner=lambda: None) if self.rereadable else Resumed.of(data)
        first = next((frame for frame in self._ahead() if frame.n_rows), None)
        if first is None:
            raise ValueError("The data has no rows: the iterator is empty, or has been read already.")
        super().__init__(first)
        self.place = " in the first frame"

    def _ahead(self) -> Iterator[MemoryTable]:
        """Yield the first frames, and keep them for the read."""
        ahead = self._resumed.ahead
        values = 0
        position = 0
        while not values or (values < _MAX_VALUES_AHEAD and position < _MAX_FRAMES_AHEAD):
            if position == len(ahead):
                if ahead and self.borrowed:
                    ahead[-1] = pickle.loads(pickle.dumps(ahead[-1]))  # a deep copy in every library
                ahead.extend(islice(drawn_without_leaks(self._rest or iter(())), 1))
            if position == len(ahead):
                return
            frame = MemoryTable(_checked(ahead[position], position + 1), Hints())
            yield frame
            values += frame.n_rows * len(frame.names)
            position += 1

    def first_column(self, name: str) -> Column:
        for frame in self._ahead():
            if name in frame.names and not is_missing(frame.arrow(name, 0, frame.n_rows)):
                return frame.column(name)
        return super().first_column(name)

    def frames(self, names: Sequence[str], rows: int) -> Frames:
        frames = self._data if self._rest is None else self._resumed.frames(self._rest)
        self._rest = None
        for number, frame in enumerate(frames, 1):
            yield _checked(frame, number)

    def place_of(self, number: int) -> str:
        return f" in frame {number:,}"


def _checked(frame: object, number: int) -> object:
    if not MemoryTable.accepts(frame):
        advice = " Pass paths as a list." if isinstance(frame, str) or hasattr(frame, "__fspath__") else ""
        raise TypeError(
            "With a formula, an iterator must give frames of pandas, Polars or Arrow, but its item "
            f"{number:,} is a {type(frame).__name__}.{advice}"
        )
    return frame
