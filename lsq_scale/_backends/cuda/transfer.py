"""Moving blocks between the host and a GPU. Uploads stream through pinned memory.

A lane is a stream with two pinned buffers: the host fills one while the card fetches the other. The work on
the rows follows them in the lane's stream, while other lanes go on copying. A thread keeps its lane until
that work is done, so the count of lanes bounds pinned memory and device memory alike.
"""

import functools
import queue
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import cupy
import numpy as np

from ..._types import Array
from .. import Block, backend_of, is_instance
from .device import is_by_column, out_of_memory

LANES = 8
"""One core copies some 10 GB/s into pinned memory, so it takes several to fill the link."""
BUFFER_BYTES = 4 * 2**20
PART_BYTES = 40 * 2**20
"""The most that a lane puts on the card at once."""
_LEAST_BYTES = 2**16
_ROOM_BYTES = 16 * 2**20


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


@functools.cache
def _lanes(number: int) -> queue.LifoQueue[_Lane | None]:
    """Return the idle lanes of a GPU. None stands for one that has not been needed yet."""
    lanes: queue.LifoQueue[_Lane | None] = queue.LifoQueue()
    for _ in range(LANES):
        lanes.put(None)
    return lanes


def uploaded(block: Block) -> Generator[Block, None, None]:
    """Yield the rows of a host block on the current GPU, in their own types. Close it to free its lane."""
    number = cupy.cuda.runtime.getDevice()
    lanes = _lanes(number)
    lane = lanes.get()
    try:
        lane = lane or _Lane()
        with lane.stream:
            yield from _parts(lane, block)
        lane.stream.synchronize()
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise out_of_memory(number, error) from None
    finally:
        lanes.put(lane)


def _parts(lane: _Lane, block: Block) -> Iterator[Block]:
    row_bytes = max(sum(_row_bytes(array) for array in _arrays(block).values()), 1)
    start, rows = 0, max(PART_BYTES // row_bytes, 1)
    while start < block.n:
        part = block.rows(start, start + rows)
        try:
            part = replace(part, **{name: lane.upload(array) for name, array in _arrays(part).items()})
            cupy.empty(min(part.n * row_bytes, _ROOM_BYTES), np.uint8)  # is there room to work on it?
        except cupy.cuda.memory.OutOfMemoryError:
            if part.n == 1 or part.n * row_bytes <= _LEAST_BYTES:
                raise
            rows = -(-part.n // 2)
        else:
            yield part
            start += part.n


def visiting(block: Block) -> AbstractContextManager[Any]:
    """Make a block's GPU the current one, which is where CuPy puts new arrays."""
    number = block.X.device.id
    return nullcontext() if number == cupy.cuda.runtime.getDevice() else cupy.cuda.Device(number)


def downloaded(block: Block) -> Block:
    return replace(block, **{name: _on_host(array) for name, array in _arrays(block).items()})


def _arrays(block: Block) -> dict[str, Any]:
    return {name: array for name in ("X", "y", "w", "low") if (array := getattr(block, name)) is not None}


def _row_bytes(array: Array) -> int:
    itemsize = array.dtype.itemsize if isinstance(array.dtype, np.dtype) else 8
    return itemsize * (1 if array.ndim == 1 else int(array.shape[1]))


def _on_host(array: Array) -> Any:
    if is_instance(array, "scipy.sparse", "sparray", "spmatrix"):
        return array.toarray()
    return backend_of(array).to_host(array)
