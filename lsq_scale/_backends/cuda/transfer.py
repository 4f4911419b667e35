"""Moving blocks between the host and a GPU. Uploads stream through pinned memory.

A lane is a stream with two pinned buffers: the host fills one while the card fetches the other. The work on
the rows follows them in the lane's stream, while other lanes go on copying. A thread keeps its lane until
that work is done, so the count of lanes bounds pinned memory and device memory alike. Where the card has
room for fewer, threads wait their turn; where it has room for none, one lane takes smaller parts.
"""

import functools
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cupy
import numpy as np

from ..._types import Array
from .. import Block, backend_of, is_instance
from ..matrices import CodedMatrix, SideBySide, stored_width
from .device import is_by_column, out_of_memory
from .memory import free_bytes

LANES = 8
"""One core copies some 10 GB/s into pinned memory, so it takes several to fill the link."""
BUFFER_BYTES = 4 * 2**20
PART_BYTES = 40 * 2**20
"""The most that a lane puts on the card at once."""
_COPIES = 6  # the memory for a part and the work on it, in float64 copies of it
_LEAST_BYTES = 8 * 2**20  # tried even on a card that looks full: another allocator may hold free memory


class _Lane:
    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._turns = [
            (cupy.cuda.alloc_pinned_memory(BUFFER_BYTES), cupy.cuda.Event(block=True, disable_timing=True))
            for _ in range(2)
        ]

    def upload(self, array: Array) -> Array:
        """Queue a copy that keeps the array's type and order. The lane's stream is the current one."""
        host = _on_host(array)
        by_column = host.ndim == 2 and is_by_column(host)
        host = host.T if by_column else host
        target = cupy.empty(host.shape, host.dtype.newbyteorder("="))
        self._send(host, target)
        return target.T if by_column else target

    def _send(self, host: Any, target: Array) -> None:
        if target.nbytes > BUFFER_BYTES:
            step = BUFFER_BYTES // (target.nbytes // len(target))
            for start in range(0, len(target), max(step, 1)):
                index = slice(start, start + step) if step else start
                self._send(host[index], target[index])
        elif target.size:
            self._turns.reverse()
            memory, fetched = self._turns[0]
            fetched.synchronize()
            staged = np.frombuffer(memory, target.dtype, target.size).reshape(target.shape)
            staged[...] = host
            target.set(staged, stream=self.stream)
            fetched.record(self.stream)


class _Lanes:
    """The lanes of one GPU, which share out the memory that was free when the first of them set out."""

    def __init__(self) -> None:
        self.busy = self._unclaimed = 0
        self._idle: list[_Lane] = []
        self._turn = threading.Condition()

    @contextmanager
    def claim(self, wanted: int) -> Iterator[tuple[_Lane, int]]:
        """Wait for a lane and so many bytes. Only a lane that works alone may be granted fewer."""
        with self._turn:
            self._turn.wait_for(lambda: not self.busy or (self.busy < LANES and wanted <= self._unclaimed))
            if not self.busy:
                if free_bytes() < LANES * wanted:
                    cupy.get_default_memory_pool().free_all_blocks()
                self._unclaimed = max(free_bytes(), _LEAST_BYTES)
            lane, granted = self._idle.pop() if self._idle else _Lane(), min(wanted, self._unclaimed)
            self.busy, self._unclaimed = self.busy + 1, self._unclaimed - granted
        try:
            yield lane, granted
        finally:
            with self._turn:
                self.busy, self._unclaimed = self.busy - 1, self._unclaimed + granted
                self._idle.append(lane)
                self._turn.notify_all()


@functools.cache
def _lanes(number: int) -> _Lanes:
    return _Lanes()


_finding_lanes = threading.Lock()  # a cache alone would let two threads each make their own


def uploaded(block: Block) -> Generator[Block, None, None]:
    """Yield the rows of a host block on the current GPU, in their own types. Close it to free its lane."""
    number = cupy.cuda.runtime.getDevice()
    with _finding_lanes:
        lanes = _lanes(number)
    row_bytes = max(sum(map(_row_bytes, _stored(block))), 1)
    rows = max(min(PART_BYTES // row_bytes, block.n), 1)
    row_room = _COPIES * 8 * (1 + stored_width(block.X) + block.k)
    try:
        with lanes.claim(rows * row_room) as (lane, granted), lane.stream:
            for part in block.split(max(granted // row_room, 1)):
                yield _moved(part, lane.upload)
            lane.stream.synchronize()
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise out_of_memory(number, error) from None


def downloaded(block: Block) -> Block:
    return _moved(block, _on_host)


def _moved(block: Block, move: Callable[[Array], Array]) -> Block:
    keys = {name: replace(key, codes=move(key.codes)) for name, key in block.keys.items()}
    arrays: dict[str, Array] = {
        name: array.moved(move(array.numeric), move) if isinstance(array, CodedMatrix) else move(array)
        for name, array in _arrays(block).items()
    }
    return replace(block, keys=keys, **arrays)


def _stored(block: Block) -> Iterator[Array]:
    """Yield all that `_moved` moves."""
    yield from (key.codes for key in block.keys.values())
    for array in _arrays(block).values():
        if isinstance(array, CodedMatrix):
            yield array.numeric
            yield from (group.codes for group in array.groups)
            yield from (group.values for group in array.groups if group.values is not None)
        else:
            yield array


def _arrays(block: Block) -> dict[str, Any]:
    return {
        name: array for name in ("X", "y", "w", "low", "kept") if (array := getattr(block, name)) is not None
    }


def _row_bytes(array: Array) -> int:
    itemsize = array.dtype.itemsize if isinstance(getattr(array, "dtype", None), np.dtype) else 8
    return itemsize * (1 if len(array.shape) == 1 else int(array.shape[1]))


def _on_host(array: Array) -> Any:
    if is_instance(array, "scipy.sparse", "sparray", "spmatrix"):
        return array.toarray()
    backend = backend_of(array)
    return backend.to_host(backend.as_float64(array) if isinstance(array, SideBySide) else array)
