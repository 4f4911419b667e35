"""Running a planned launch through CuPy, on the current device and stream."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from ..._messages import Keyword, Message
from ..._types import Array, Floats
from ..block import Block
from ..matrices import SelectedRows
from . import plans

_SHARED_UNASKED = 48 * 1024


@contextmanager
def beside(array: Array) -> Iterator[plans.Card]:
    """Make an array's GPU the current one, and describe it."""
    number = _selection(array)[0].device.id
    try:
        with cupy.cuda.Device(number):
            yield _card(number)
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise out_of_memory(number, error) from None


def out_of_memory(number: int, error: Exception) -> MemoryError:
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


def run(launch: plans.Launch, *arguments: Any) -> None:
    """Launch a kernel. CuPy checks no types: a Python int arrives as i64, and an int needs `np.int32`."""
    kernel = _compiled(launch.kernel, cupy.cuda.runtime.getDevice(), max(launch.shared, _SHARED_UNASKED))
    kernel(launch.grid, (launch.threads,), arguments, shared_mem=launch.shared)


def strided(array: Array) -> tuple[Any, ...]:
    """Return an array and its strides in elements, as kernels take them."""
    if any(stride % array.itemsize for stride in array.strides):
        raise ValueError(
            f"A GPU array of type {array.dtype} has strides of {array.strides} bytes, so its values are not "
            "aligned, as in a packed record. A GPU cannot read them: store each field as an array of its own."
        )
    return array, *(stride // array.itemsize for stride in array.strides)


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
        y=block.y.dtype,
        w=None if block.w is None else block.w.dtype,
        by_column=by_column,
        adjacent=block.p < 2 or X.strides[1] == X.itemsize,
        alignment=alignment,
        selected=rows is not None,
    )


def parameters(block: Block, shift: Array) -> tuple[Any, ...]:
    """Return the arguments for BLOCK_PARAMETERS. The shift is on the device."""
    X, rows = _selection(block.X)
    if rows is not None and (rows.dtype != np.int32 or not rows.flags.c_contiguous or len(rows) >= 2**31):
        raise TypeError("The numbers of selected rows must be a contiguous vector of under 2³¹ int32 values.")
    numbers = 0 if rows is None else rows  # a null pointer
    w = (X, 0) if block.w is None else strided(block.w)
    return *strided(X), numbers, *strided(block.y), *w, block.n, np.int32(block.p), np.int32(block.k), shift


def floats_up(values: Floats) -> Array:
    return cupy.asarray(np.ascontiguousarray(values, dtype=np.float64))


def added(parts: Array) -> Floats:
    """Add up the rows of a matrix in a fixed order. The result is on the host, as the rows hi and lo."""
    count, entries = parts.shape
    total = cupy.empty((2, entries))
    run(plans.add_parts(entries), parts, np.int32(count), np.int32(entries), total)
    return np.asarray(total.get())


def transposed_design(block: Block, shift: Array, length: int = 0) -> Array:
    """Return Zᵀ in C order, for Z = √w·[1, X - shift, y - shift], with rows of zeros up to a length."""
    layout = layout_of(block)
    length = max(length, block.n)
    out = cupy.empty((layout.m, length))
    run(plans.design(layout, length), *parameters(block, shift), np.int32(layout.by_column), length, out)
    return out
