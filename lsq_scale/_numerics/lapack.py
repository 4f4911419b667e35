"""Householder QR and the symmetric product from SciPy's LAPACK and BLAS, called so that other threads run.

The wrappers in ``scipy.linalg`` hold the GIL, apart from ``dgeqrf``, which is up to twice as slow as
``dgeqrt`` on tall blocks. ``cython_lapack`` and ``cython_blas`` export the same routines as C functions, and
ctypes releases the GIL around a call.
"""

import ctypes
import functools
import importlib
from typing import Any

import numpy as np

from .._types import Floats


@functools.cache
def _routine(library: str, routine: str, arguments: int) -> Any:
    capsule = importlib.import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[routine]
    api = ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(pointer(capsule, name(capsule)))


def factor_in_place(matrix: Floats, rows: int) -> Floats:
    """Return the R of the first rows of an F-ordered float64 matrix, which is overwritten."""
    height, width = matrix.shape
    size = min(rows, width)
    if size == 0:
        return np.zeros((0, width))
    panel = min(size, 8 if width <= 32 else 16 if width <= 128 else 32)
    work = np.empty((2, panel * width))
    m, n, nb, lda, info = (ctypes.byref(ctypes.c_int(v)) for v in (rows, width, panel, height, 0))
    dgeqrt = _routine("lapack", "dgeqrt", 9)
    dgeqrt(m, n, nb, matrix.ctypes.data, lda, work[0].ctypes.data, nb, work[1].ctypes.data, info)
    return np.triu(matrix[:size])


def triangular(*parts: Floats) -> Floats:
    """Return the R of the given matrices, stacked."""
    stacked = np.empty((sum(map(len, parts)), parts[0].shape[1]), order="F")
    return factor_in_place(np.concatenate(parts, out=stacked), len(stacked))


def add_lower_gram(total: Floats, z: Floats) -> None:
    """Add zᵀz to the lower triangle of a C-ordered matrix. Both are float64, and z is contiguous."""
    rows, width = z.shape
    # BLAS reads by columns, so it sees the transpose of whatever is C-ordered.
    transpose, stride = (b"N", width) if z.flags.c_contiguous else (b"T", rows)
    n, k, lda = (ctypes.byref(ctypes.c_int(v)) for v in (width, rows, stride))
    one = ctypes.byref(ctypes.c_double(1.0))
    _routine("blas", "dsyrk", 10)(b"U", transpose, n, k, one, z.ctypes.data, lda, one, total.ctypes.data, n)
