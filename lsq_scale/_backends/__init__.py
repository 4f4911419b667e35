"""Backends: how to work on one block, for each array library."""

import functools
import os
import pkgutil
import sys

import numpy as np

from .._types import Array
from .block import Block, Key
from .coded import CodedBackend
from .matrices import CodedMatrix, SelectedRows, SideBySide
from .numpy import NumpyBackend
from .portable import Backend

__all__ = [
    "NUMPY",
    "Backend",
    "Block",
    "Key",
    "SelectedRows",
    "SideBySide",
    "backend_of",
    "has_kernels",
    "host_backend",
    "is_instance",
    "is_sparse",
    "returned_for",
]

NUMPY = NumpyBackend()

BACKENDS = {
    ("cupy", "ndarray"): f"{__name__}.cupy:CupyBackend",
    ("scipy.sparse", "sparray"): f"{__name__}.sparse:SparseBackend",
    ("scipy.sparse", "spmatrix"): f"{__name__}.sparse:SparseBackend",
}
"""By the module and the name of a type of array. A backend is imported when its first array is met."""

_ON_HOST = (np.ndarray, SideBySide)

_coded = functools.lru_cache(CodedBackend)


def is_instance(value: object, module: str, *names: str) -> bool:
    """Test for a type of another library without importing it: if it is not loaded, it made no value."""
    loaded = sys.modules.get(module)
    if loaded is not None:
        for name in names:  # A generator would take three times as long, and a fit makes dozens of tests.
            if isinstance(value, getattr(loaded, name, ())):
                return True
    return False


def is_sparse(value: object) -> bool:
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def backend_of(data: Block | Array) -> Backend:
    """Choose the backend from the type of an array, or from that of a block's X and the size of its input."""
    array = data.X if isinstance(data, Block) else data
    large = isinstance(data, Block) and data.large
    if isinstance(array, CodedMatrix):
        return _coded(_dense(array.numeric, large))
    return _dense(array, large)


def host_backend(large: bool) -> Backend:
    return _compiled() if large else NUMPY


def _dense(array: Array, large: bool) -> Backend:
    if isinstance(array, SelectedRows):
        array = array.array
    if isinstance(array, _ON_HOST):
        return host_backend(large)
    if large and is_sparse(array) and has_kernels():
        return _loaded(f"{__name__}.compiled.sparse:CompiledSparseBackend")
    for (module, name), backend in BACKENDS.items():
        if is_instance(array, module, name):
            return _loaded(backend)
    return Backend(array.__array_namespace__())


def returned_for(given: object, result: Array) -> Array:
    """Bring a result from the GPU to the host, unless the user's own array is CuPy's."""
    if is_instance(result, "cupy", "ndarray") and not is_instance(given, "cupy", "ndarray"):
        return backend_of(result).to_host(result)
    return result


def has_kernels() -> bool:
    """Tell whether this processor can run the compiled kernels. Asking loads llvmlite."""
    return _compiled() is not NUMPY


@functools.cache
def _compiled() -> Backend:
    from .compiled.backend import CompiledBackend
    from .compiled.cpu import host

    # Numba's own switch leaves its functions as Python, which the kernels cannot run as.
    can_compile = host().is_supported and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
    return CompiledBackend() if can_compile else NUMPY


@functools.cache
def _loaded(name: str) -> Backend:
    backend: Backend = pkgutil.resolve_name(name)()
    return backend
