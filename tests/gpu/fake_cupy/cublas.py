"""The stand-in for CuPy's bindings of cuBLAS, which take bare addresses of column-major matrices."""

import ctypes

import numpy as np

from . import cuda
from .arrays import memory_from

CUBLAS_OP_N = 0
CUBLAS_OP_T = 1


def _batch(address, trans, rows, columns, leading, stride, count):
    """Return op(A) for each matrix A of a batch. NumPy refuses a view that passes the allocation's end."""
    if trans == CUBLAS_OP_T:
        return _batch(address, CUBLAS_OP_N, columns, rows, leading, stride, count).mT
    if leading < rows:
        raise ValueError("CUBLAS_STATUS_INVALID_VALUE")
    strides = (8 * stride, 8, 8 * leading)
    return np.ndarray((count, rows, columns), np.float64, memory_from(address), strides=strides)


def dgemmStridedBatched(
    handle,
    transa,
    transb,
    m,
    n,
    k,
    alpha,
    A,
    lda,
    strideA,
    B,
    ldb,
    strideB,
    beta,
    C,
    ldc,
    strideC,
    batchCount,
):
    if handle != cuda.NAMES["get_cublas_handle"]():
        raise ValueError("The handle is not that of the current device")
    cuda.get_current_stream()._catch_up()
    a = _batch(A, transa, m, k, lda, strideA, batchCount)
    b = _batch(B, transb, k, n, ldb, strideB, batchCount)
    c = _batch(C, CUBLAS_OP_N, m, n, ldc, strideC, batchCount)
    alpha = ctypes.c_double.from_address(alpha).value
    beta = ctypes.c_double.from_address(beta).value
    with np.errstate(all="ignore"):
        c[...] = alpha * (a @ b) + (beta * c if beta else 0)
    cuda.launched("cublas.dgemmStridedBatched")
