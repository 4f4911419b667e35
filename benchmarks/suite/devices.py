"""Placing data on a backend, and measuring a call there."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    # Importing does not start CUDA, so the processes that ASV forks afterwards can each start their own.
    import cupy
except ImportError:
    cupy = None


def has_gpu() -> bool:
    return cupy is not None and bool(cupy.cuda.is_available())


def synchronize() -> None:
    cupy.cuda.Device().synchronize()


def chunked(array: np.ndarray, rows: int) -> Any:
    """Return a Dask array of views. `dask.array.from_array` would copy, and so double the peak memory."""
    import dask.array as da  # here, so that the GPU's races run without it

    sizes, *others = da.core.normalize_chunks((rows, *array.shape[1:]), array.shape)

    def view(block_id: tuple[int, ...]) -> np.ndarray:
        return array[block_id[0] * rows :][:rows]

    name = f"rows-{id(array)}-{rows}"
    return da.map_blocks(view, name=name, chunks=(sizes, *others), meta=array[:0]).persist(scheduler="sync")


def extra_memory(call: Callable[[], Any], *, gpu: bool = False) -> int:
    """Return the most bytes that a call holds at once beyond its input, after a first call to warm up.

    On the host those are the allocations of Python and NumPy. On a GPU it is what CuPy's pool has to claim.
    """
    call()
    if gpu:
        pool = cupy.get_default_memory_pool()
        pool.free_all_blocks()
        before = pool.total_bytes()
        call()
        return int(pool.total_bytes() - before)
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def parameters(fit: Any) -> np.ndarray:
    """Return the intercept and slopes of one of our fits, in the order of the exact answers."""
    return np.append(fit.intercept, fit.coef)
