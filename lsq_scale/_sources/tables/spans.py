"""Cells of text as places in a buffer, which can be looked at without a copy of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._types import Bools, Ints
from ..buffers import bitmap, null_mask


@cache
def among(characters: str) -> Bools:
    """Return a table that tells of each byte whether it is one of some characters."""
    return np.bincount(list(characters.encode()), minlength=256) > 0


@dataclass(frozen=True, kw_only=True)
class Spans:
    """Cell i is ``codes[starts[i]:ends[i]]``, in UTF-8."""

    codes: NDArray[np.uint8]
    starts: Ints
    ends: Ints
    compiled: bool = False
    """Whether kernels do the work that they can."""

    @staticmethod
    def of(column: pa.Array) -> Spans:
        text = column.cast(pa.binary()) if column.type in (pa.string_view(), pa.binary_view()) else column
        _, offsets, data = text.buffers()
        width = 8 if text.type in (pa.large_string(), pa.large_binary()) else 4
        bounds = np.frombuffer(offsets, f"i{width}", len(text) + 1, width * text.offset).astype(np.int64)
        nulls = null_mask(text)  # which may lie over any bytes
        ends = bounds[1:] if nulls is None else np.where(nulls, bounds[:-1], bounds[1:])
        return Spans(codes=np.frombuffer(data or b"", np.uint8), starts=bounds[:-1], ends=ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Ints | Bools) -> Spans:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    def __iter__(self) -> Iterator[str]:
        data = self.codes.data
        for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True):
            yield str(data[start:end], errors="replace")

    def text(self, valid: Bools | None = None) -> pa.Array:
        """Copy the cells into an array, with null for those that are not ``valid``."""
        n = len(self.starts)
        # Every second string of this array is a cell, and the others are never looked at.
        offsets = np.zeros(2 * n + 1, dtype=np.int32)
        offsets[1::2] = self.starts
        offsets[2::2] = self.ends
        both = pa.Array.from_buffers(pa.string(), 2 * n, [None, *map(pa.py_buffer, (offsets, self.codes))])
        bits = None if valid is None else bitmap(valid)
        odd = pa.py_buffer(np.arange(1, 2 * n, 2, dtype=np.int32))
        return both.take(pa.Array.from_buffers(pa.int32(), n, [bits, odd]))
