"""Calling a kernel: its arguments as words, and a block as tiles."""

import struct
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from ..._types import Array, Codes, Floats, Ints
from ..block import Block
from ..matrices import SelectedRows, parts_of
from .cache import machine_code
from .cpu import host
from .variant import Variant

CHECK_BOUNDS = False
"""Whether to run kernels that check every access, as the tests do."""

Argument: TypeAlias = "Array | Tiles | int | float | tuple[Argument, ...]"

_STEP = 32  # rows; a multiple of `kernels.vectors.STEP` on every processor
_RUN = 128  # terms that a lane adds up one after another
_SPARE = 8  # columns of zeros on each side of a tile, over which a band or a vector may hang
_LINE = 64  # bytes


def words_of(value: Argument) -> list[int]:
    """Lay out an argument: an array as its address and its bounds, a float as its bits, a tuple in order."""
    words: list[int] = []
    for each in value if isinstance(value, tuple) else (value,):
        if type(each) is int:
            words.append(each)
        elif isinstance(each, np.ndarray):
            words.append(each.ctypes.data)
            words += np.lib.array_utils.byte_bounds(each) if CHECK_BOUNDS else (0, 0)
        elif isinstance(each, tuple):
            words += words_of(each)
        elif isinstance(each, Tiles):
            words += each.words
        elif isinstance(each, float):
            words += struct.unpack("q", struct.pack("d", each))
        else:
            words.append(int(each))
    return words


def run(module: str, function: str, *arguments: Argument) -> None:
    """Run a kernel. Nothing checks the arguments against its parameters."""
    words = words_of(arguments)
    machine_code(Variant(module, function, checked=CHECK_BOUNDS)).run(struct.pack(f"{len(words)}q", *words))


def pointers_to(arrays: Sequence[Codes]) -> Ints:
    """Return the words of some arrays, for `kernels.pointers.codes_at`. The caller keeps them alive."""
    assert all(array.dtype == np.int32 and array.flags.c_contiguous for array in arrays)
    return np.array(words_of(tuple(arrays)), dtype=np.int64)


def doubles(values: Array) -> Floats:
    return np.ascontiguousarray(values, dtype=np.float64)


def aligned_zeros(count: int) -> Floats:
    """Return zeros that start at a cache line, so that no vector straddles two."""
    raw = np.zeros(count + _LINE // 8)
    start = -raw.ctypes.data % _LINE // 8
    return raw[start : start + count]


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def columns_of(block: Block) -> list[Array]:
    """Return the parts of ``[X y]``, for `Tiles`."""
    return [*parts_of(block.X), block.y]


def columns_and_weights(block: Block) -> list[Array]:
    return columns_of(block) if block.w is None else [*columns_of(block), block.w[:, None]]


class Tiles:
    """The memory behind a `kernels.tiles.Tiles`: the rows of s·[1, parts - shift].

    Parameters
    ----------
    shift
        Columns past its end are not shifted.
    w, scale
        s is the square root of the weights, or the weights themselves, or 1 without any.
    values
        How many a tile should hold.
    short
        Whether to take few rows at a time. Where there is little arithmetic, that keeps the memory busy.
    reader
        The function in `kernels.readers` that the kernel expects.
    """

    def __init__(
        self,
        parts: Sequence[Array],
        shift: Floats | None = None,
        w: Array | None = None,
        scale: Literal["sqrt", "plain"] = "sqrt",
        values: int = 2**15,
        short: bool = False,
        reader: str = "read_dense",
    ) -> None:
        self.n = parts[0].shape[0]
        self.width = 1 + sum(part.shape[1] for part in parts)
        most_rows = _RUN * min(host().lanes, 4)
        if short:  # Each column that lies apart needs a longer run for that.
            most_rows = 2 * _RUN if _is_by_columns(parts[0]) else _RUN
        self.height = min(rounded_up(values // self.width + 1, _STEP), most_rows)
        self.stride = self.height + _LINE // 8  # so that the columns do not share their sets of the cache

        self._parts = [_readable(part) for part in ([] if w is None else [w[:, None]]) + list(parts)]
        described = [_described(part, reader) for part in self._parts if part.shape[1]]
        self._table = np.array(described, dtype=np.int64)
        self._shift = np.zeros(self.width)
        if shift is not None:
            self._shift[1 : 1 + len(shift)] = shift
        self._tile = aligned_zeros((self.width + 2 * _SPARE) * self.stride)
        tile = words_of(self._tile)
        tile[0] += 8 * _SPARE * self.stride
        head = (self._table, len(described), w is not None, scale == "sqrt", self._shift)
        self.words = [*words_of(head), self.n, self.width, self.height, *tile, self.stride]

    def columns(self, count: int) -> Floats:
        """Return room for so many further columns."""
        return aligned_zeros(count * self.stride)


def _is_by_columns(part: Array) -> bool:
    return isinstance(part, np.ndarray) and part.strides[0] == part.itemsize


def _readable(part: Array) -> Array:
    if isinstance(part, SelectedRows):
        return SelectedRows(part.array, np.ascontiguousarray(part.rows, dtype=np.int32))
    return part


def _described(part: Array, reader: str) -> list[int]:
    """Return the words of a part, in the order of `kernels.tiles`."""
    selected = isinstance(part, SelectedRows)
    array = part.array if selected else part
    variant = Variant(module="readers", function=reader, dtype=array.dtype.str, checked=CHECK_BOUNDS)
    entry = machine_code(variant).address
    rows = words_of(part.rows) if selected else [0, 0, 0]
    down, across = array.strides
    columns = array.shape[1]
    # Runs of memory that the rows go through in order, and that hold little else.
    streams = 0
    if not selected and 0 < down <= 2 * columns * array.itemsize:
        streams = columns if down < across else 1
    return [entry, *words_of(array), *rows, selected, down, across, columns, streams]
