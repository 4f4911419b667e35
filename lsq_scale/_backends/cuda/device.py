"""Running a planned launch through CuPy, on the current device and stream."""

import functools
import itertools
import math
from collections.abc import Callable
from types import TracebackType
from typing import Any

import cupy
import numpy as np

from ..._messages import Keyword, Message
from ..._numerics.double import Double
from ..._types import Array, Floats
from ..block import Block
from ..matrices import SelectedRows
from . import plans

_SHARED_UNASKED = 48 * 1024
_FLOAT64 = np.dtype(np.float64)

NULL = 0
"""The argument for a null pointer."""


class beside:
    """Make an array's GPU the current one within a ``with`` block, which gets a description of it."""

    # A class and not a generator, since every operation enters one.
    __slots__ = ("_device",)

    def __init__(self, array: Array) -> None:
        self._device = _selection(array)[0].device

    def __enter__(self) -> plans.Card:
        card = _card(self._device.id)
        self._device.__enter__()
        return card

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._device.__exit__(kind, error, trace)
        if error is not None and isinstance(error, cupy.cuda.memory.OutOfMemoryError):
            raise out_of_memory(self._device.id, error) from None


def out_of_memory(number: int, error: BaseException) -> MemoryError:
    return MemoryError(
        Message(
            f"GPU {number} has too little free memory to work in. Free some, or pass ",
            Keyword("device", "cpu"),
            f". ({error})",
        )
    )


@functools.cache
def _card(number: int) -> plans.Card:
    device = cupy.cuda.Device(number)
    limits = device.attributes
    return plans.Card(
        int(device.compute_capability),
        limits["MultiProcessorCount"],
        limits["MaxSharedMemoryPerBlockOptin"],
        limits["MaxSharedMemoryPerMultiprocessor"],
    )


@functools.cache
def _compiled(kernel: plans.Kernel, number: int, shared: int) -> Any:
    """Compile for one device, as the right to more shared memory is granted on each."""
    compiled = cupy.RawKernel(kernel.source(), kernel.name, options=plans.OPTIONS)
    if shared > _SHARED_UNASKED:
        compiled.max_dynamic_shared_size_bytes = shared
    return compiled


def launcher(launch: plans.Launch) -> Callable[[tuple[Any, ...]], None]:
    """Return a function that launches a kernel on the current device, given its arguments.

    CuPy checks no types: a Python int arrives as i64, and an int needs `np.int32`.
    """
    kernel = _compiled(launch.kernel, cupy.cuda.runtime.getDevice(), max(launch.shared, _SHARED_UNASKED))
    return functools.partial(kernel, launch.grid, (launch.threads,), shared_mem=launch.shared)


def run(launch: plans.Launch, *arguments: Any) -> None:
    launcher(launch)(arguments)


def _steps(array: Array) -> tuple[int, int]:
    """Return an array's first and last strides in elements, as kernels take them."""
    size = array.itemsize
    strides = array.strides
    if strides[0] % size or strides[-1] % size:
        raise ValueError(
            f"A GPU array of type {array.dtype} has strides of {strides} bytes, so its values are not "
            "aligned, as in a packed record. A GPU cannot read them: store each field as an array of its own."
        )
    return strides[0] // size, strides[-1] // size


def is_by_column(X: Array) -> bool:
    return bool(X.shape[1] == 1 or 0 < abs(X.strides[0]) < abs(X.strides[1]))


def _selection(X: Array) -> tuple[Array, Array | None]:
    """Return the matrix that holds X, and the numbers of X's rows in it unless X is all of it."""
    return (X.array, X.rows) if isinstance(X, SelectedRows) else (X, None)


def _alignment(lines: Array) -> int:
    """Return `Layout.alignment` for the rows of a matrix."""
    between, within = lines.strides
    if within != lines.itemsize or not lines.size:
        return 0
    return math.gcd(16, lines.data.ptr, between if len(lines) > 1 else 0)


def layout_of(block: Block) -> plans.Layout:
    X, rows = _selection(block.X)
    by_column = is_by_column(X)
    alignment = _alignment(X.T if by_column else X)
    if by_column and rows is not None:
        alignment = 0  # selected rows do not touch
    return plans.Layout(
        p=block.p,
        k=block.k,
        X=X.dtype,
        y=block.y.dtype if block.k else _FLOAT64,
        w=None if block.w is None else block.w.dtype,
        by_column=by_column,
        adjacent=block.p < 2 or X.strides[1] == X.itemsize,
        alignment=alignment,
        selected=rows is not None,
    )


def parameters(block: Block, shift: Array = NULL) -> tuple[Any, ...]:
    """Return the arguments for BLOCK_PARAMETERS. The shift is on the device."""
    X, rows = _selection(block.X)
    if rows is not None and (rows.dtype != np.int32 or not rows.flags.c_contiguous or len(rows) >= 2**31):
        raise TypeError("The numbers of selected rows must be a contiguous vector of under 2³¹ int32 values.")
    n, k = block.y.shape
    numbers = NULL if rows is None else rows
    y = (block.y, *_steps(block.y)) if k else (NULL, 0, 0)
    w = (NULL, 0) if block.w is None else (block.w, _steps(block.w)[0])
    return X, *_steps(X), numbers, *y, *w, n, np.int32(block.p), np.int32(k), shift


def alone(matrix: Array, w: Array | None = None) -> Block:
    """Return a block whose X is a matrix, and which has no y."""
    return Block(matrix, cupy.empty((matrix.shape[0], 0)), w)


def unweighted(block: Block) -> Block:
    """Return X and y, for a kernel that needs no variant for the weights."""
    return block if block.w is None else Block(block.X, block.y)


def floats_up(values: Floats) -> Array:
    return cupy.asarray(np.ascontiguousarray(values, dtype=np.float64))


def all_up(*arrays: Floats) -> list[Array]:
    """Upload several arrays by one copy, and return each as a vector in C order."""
    joined = floats_up(np.concatenate([array.ravel() for array in arrays]))
    ends = itertools.accumulate(array.size for array in arrays)
    return [joined[end - array.size : end] for array, end in zip(arrays, ends, strict=True)]


def added(parts: Array) -> Double:
    """Add up the rows of a matrix in a fixed order. The result is on the host."""
    count, entries = parts.shape
    total = cupy.empty((2, entries))
    run(plans.add_parts(entries), parts, np.int32(count), np.int32(entries), total)
    found = total.get()
    return Double(found[0], found[1])


def transposed_design(block: Block, shift: Array, length: int = 0) -> Array:
    """Return Zᵀ in C order, for Z = √w·[1, X - shift, y - shift], with rows of zeros up to a length."""
    layout = layout_of(block)
    length = max(length, block.n)
    out = cupy.empty((layout.m, length))
    run(plans.design(layout, length), *parameters(block, shift), np.int32(layout.by_column), length, out)
    return out
