"""Householder QR from SciPy's LAPACK, called so that other threads keep running.

``scipy.linalg.lapack.dgeqrt`` holds the GIL, and ``dgeqrf``, which does not, is up to twice as slow on
tall blocks. ``scipy.linalg.cython_lapack`` exports the same routine as a C function, and ctypes releases
the GIL around a call.
"""

import ctypes
import functools
from typing import Any

import numpy as np

from .._types import Floats


@functools.cache
def _dgeqrt() -> Any:
    from scipy.linalg import cython_lapack

    capsule, api = cython_lapack.__pyx_capi__["dgeqrt"], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 9)(pointer(capsule, name(capsule)))


def factor_in_place(matrix: Floats, rows: int) -> Floats:
    """Return the R of the first rows of an F-ordered float64 matrix, which is overwritten."""
    height, width = matrix.shape
    size = min(rows, width)
    if size == 0:
        return np.zeros((0, width))
    panel = min(size, 8 if width <= 32 else 16 if width <= 128 else 32)
    work = np.empty((2, panel * width))
    m, n, nb, lda, info = (ctypes.byref(ctypes.c_int(v)) for v in (rows, width, panel, height, 0))
    _dgeqrt()(m, n, nb, matrix.ctypes.data, lda, work[0].ctypes.data, nb, work[1].ctypes.data, info)
    return np.triu(matrix[:size])


def triangular(*parts: Floats) -> Floats:
    """Return the R of the given matrices, stacked."""
    stacked = np.empty((sum(map(len, parts)), parts[0].shape[1]), order="F")
    return factor_in_place(np.concatenate(parts, out=stacked), len(stacked))
