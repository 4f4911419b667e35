"""Factorisations and triangular routines from LAPACK and BLAS.

NumPy has no triangular routines, but its general ones do the same arithmetic on a triangle: partial pivoting
exchanges no rows there, so LU leaves only the back substitution. They serve up to `NARROW` columns, where
they waste microseconds and spare a process the import of `scipy.linalg`. The shape alone decides.

The wrappers in `scipy.linalg` hold the GIL, apart from ``dgeqrf``, which is up to twice as slow as ``dgeqrt``
on tall blocks. So what runs on our threads is called through ctypes, which releases it. LAPACK reads by
columns, and therefore sees a C-ordered upper triangle as its lower transpose.
"""

import ctypes
import functools
import importlib
from collections.abc import Callable

import numpy as np

from .._types import Floats, Ints
from .blas_threads import scipy_linalg

NARROW = 48
"""Up to so many columns, NumPy's routines serve."""

_STRIP = 64
_BELOW = np.tri(_STRIP, k=-1, dtype=bool)


@functools.cache
def _routine(library: str, routine: str, arguments: int) -> Callable[..., None]:
    """Return a routine that SciPy exports for Cython. It takes a pointer for each argument."""
    module = importlib.import_module(f"{scipy_linalg().__name__}.cython_{library}")
    capsule = module.__pyx_capi__[routine]
    name_type = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_type = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_type(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = pointer_type(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(pointer)


@functools.cache
def _integer_type() -> type[ctypes.c_int] | type[ctypes.c_int64]:
    """Return the type of the integers that those routines take. Before SciPy 1.18 it is always C's int."""
    import scipy

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return ctypes.c_int64 if blas.get("cython blas ilp64") else ctypes.c_int


def _integers(*values: int) -> list[object]:
    """Return a pointer to each."""
    integer = _integer_type()
    return [ctypes.byref(integer(value)) for value in values]


def factor_in_place(matrix: Floats, rows: int) -> Floats:
    """Return the R of the first rows of an F-ordered float64 matrix, which is overwritten."""
    height, width = matrix.shape
    size = min(rows, width)
    if size == 0:
        return np.zeros((0, width))
    panel = min(size, 8 if width <= 32 else 16 if width <= 128 else 32)
    work = np.empty((2, panel * width))
    m, n, nb, lda, info = _integers(rows, width, panel, height, 0)
    dgeqrt = _routine("lapack", "dgeqrt", 9)
    dgeqrt(m, n, nb, matrix.ctypes.data, lda, work[0].ctypes.data, nb, work[1].ctypes.data, info)
    return np.triu(matrix[:size])


def triangular(*parts: Floats) -> Floats:
    """Return the R of the given matrices, stacked."""
    rows = sum(map(len, parts))
    width = parts[0].shape[1]
    stacked = np.concatenate(parts, out=np.empty((rows, width), order="F"))
    if 0 < width <= NARROW and 0 < rows <= 4 * NARROW:
        return np.asarray(np.linalg.qr(stacked, mode="r"))
    return factor_in_place(stacked, rows)


def merged_triangles(upper: Floats, row: Floats, lower: Floats) -> Floats:
    """Return the R of a square upper triangle, a row and a second triangle, which may have fewer rows.

    That takes at most 2·len(lower)·p² operations, where `triangular` takes 4p³/3 more.
    """
    width = len(upper)
    R = np.array(upper, order="F")
    below = np.concatenate([row[None], lower], out=np.empty((1 + len(lower), width), order="F"))
    panel = min(width, 32)
    work = np.empty((2, panel * width))
    m, n, trapezoid, nb, info = _integers(len(below), width, len(lower), panel, 0)
    A, B, T, scratch = (array.ctypes.data for array in (R, below, *work))
    _routine("lapack", "dtpqrt", 12)(m, n, trapezoid, nb, A, n, B, m, T, nb, scratch, info)
    return np.ascontiguousarray(R)


def triangular_of_columns(R: Floats, columns: Ints) -> Floats:
    """Return the R of some columns of an upper triangle, which are given in ascending order."""
    count = len(columns)
    if count <= NARROW or 2 * count < len(R) or columns[-1] >= len(R):
        return triangular(R[:, columns])
    # The rows of the same numbers are a triangle already, so only the others need be folded in.
    chosen = R[:, columns]
    others = np.delete(chosen, columns, axis=0)
    if not len(others):
        return chosen
    return np.asarray(scipy_linalg().lapack.dtpqrt(0, 32, chosen[columns], others)[0])


def graded_triangular(*parts: Floats) -> Floats:
    """Return the square R of matrices whose rows differ vastly in size, with the digits of the small ones.

    A reflection cancels its pivot row, and so leaves the rounding of a large row in what may be a small one.
    Rows of zeros on top serve as the pivots here, which makes this modified Gram-Schmidt (Björck and Paige).
    """
    width = parts[0].shape[1]
    return triangular(np.zeros((width, width)), *parts)


def orthogonal_factors(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the thin Q and R of an F-ordered matrix, which may be overwritten."""
    if min(matrix.shape) <= NARROW:
        return np.linalg.qr(matrix)
    Q, R = scipy_linalg().qr(matrix, overwrite_a=True, mode="economic", check_finite=False)
    return Q, np.asfortranarray(R)


def under_diagonal(diagonal: Floats, R: Floats) -> Floats:
    """Return the first p rows of the R of [diag(diagonal), 0] stacked on an upper triangle, for p entries."""
    p = len(diagonal)
    R = R[:p]
    if p <= NARROW or not len(R):
        return triangular(np.eye(p, R.shape[1]) * diagonal[:, None], R)[:p]
    # The first argument tells LAPACK that all of R is triangular, which saves two thirds of the work.
    lapack = scipy_linalg().lapack
    U, V, T, _ = lapack.dtpqrt(len(R), 32, np.diag(diagonal).T, R[:, :p], overwrite_a=True)
    if R.shape[1] == p:
        return np.asarray(U)
    zeros = np.zeros((p, R.shape[1] - p), order="F")
    return np.hstack([U, lapack.dtpmqrt(len(R), V, T, zeros, R[:, p:], trans="T", overwrite_a=True)[0]])


def _of_triangle(routine: str, matrix: Floats) -> Floats | None:
    """Apply a routine that works in place to the upper triangle of a copy. None if it fails."""
    U = np.array(matrix, dtype=np.float64, order="C")
    (n,) = _integers(len(U))
    info = _integer_type()(0)
    _routine("lapack", routine, 5)(b"L", n, U.ctypes.data, n, ctypes.byref(info))
    return None if info.value else U


def _without_lower(matrix: Floats) -> Floats:
    """Do as `numpy.triu` does, in place."""
    for start in range(0, len(matrix), _STRIP):
        strip = matrix[start : start + _STRIP]
        strip[:, :start] = 0.0
        np.copyto(strip[:, start : start + len(strip)], 0.0, where=_BELOW[: len(strip), : len(strip)])
    return matrix


def cholesky(matrix: Floats) -> Floats | None:
    """Return a new upper triangular U with UᵀU = matrix, or None if that is not positive definite."""
    if len(matrix) > NARROW:
        U = _of_triangle("dpotrf", matrix)
        return None if U is None else _without_lower(U)
    try:
        return np.asarray(np.linalg.cholesky(matrix, upper=True), np.float64)
    except np.linalg.LinAlgError:
        return None


def invert(U: Floats) -> Floats:
    """Invert an upper triangle with no zero on its diagonal, so that U·inverse is I to rounding."""
    if len(U) <= NARROW:
        return np.asarray(np.linalg.inv(U), np.float64)
    if not U.diagonal().all():
        raise np.linalg.LinAlgError("Singular matrix")
    inverse = np.array(U, dtype=np.float64, order="C")
    _invert_in_place(inverse.ctypes.data, len(U), len(U))
    return inverse


def _invert_in_place(address: int, size: int, stride: int) -> None:
    """Invert by halves, which is up to twice as fast as OpenBLAS's ``dtrtri``.

    The corner of [[A, B], [0, C]]⁻¹ is -A⁻¹·B·C⁻¹. To multiply by A⁻¹, and not solve by A, would be unstable.
    """
    if size <= _STRIP:
        n, lda, info = _integers(size, stride, 0)
        _routine("lapack", "dtrtri", 6)(b"L", b"N", n, address, lda, info)
        return
    half = size // 16 * 8
    A = address
    B = A + 8 * half
    C = B + 8 * half * stride
    m, n, lda = _integers(size - half, half, stride)
    plus, minus = (ctypes.byref(ctypes.c_double(sign)) for sign in (1.0, -1.0))
    _invert_in_place(C, size - half, stride)
    _routine("blas", "dtrmm", 11)(b"L", b"L", b"N", b"N", m, n, plus, C, lda, B, lda)
    _routine("blas", "dtrsm", 11)(b"R", b"L", b"N", b"N", m, n, minus, A, lda, B, lda)
    _invert_in_place(A, half, stride)


def back_substitute(U: Floats, values: Floats) -> Floats:
    """Return U⁻¹·values, for an upper triangle with no zero on its diagonal and a matrix of values."""
    if len(U) <= NARROW:
        return np.asarray(np.linalg.solve(U, values), np.float64)
    return np.asarray(scipy_linalg().blas.dtrsm(1.0, U.T, values, lower=True, trans_a=True))


def forward_substitute(U: Floats, values: Floats) -> Floats:
    """Return U⁻ᵀ·values, as `back_substitute` does U⁻¹·values."""
    if len(U) <= NARROW:  # In reverse order, Uᵀ is an upper triangle.
        return back_substitute(U.T[::-1, ::-1], values[::-1])[::-1]
    return np.asarray(scipy_linalg().blas.dtrsm(1.0, U.T, values, lower=True))


def substitute(U: Floats, values: Floats, transposed: bool = False) -> Floats:
    """Solve by the triangle at the top of some columns, or by its transpose. It may be empty."""
    return np.asarray(scipy_linalg().lapack.dtrtrs(U, values, trans=transposed)[0]) if len(values) else values


def times_transpose(U: Floats) -> Floats:
    """Return the whole symmetric matrix UUᵀ for an upper triangle."""
    if len(U) <= NARROW:
        return U @ U.T
    product = _of_triangle("dlauum", U)
    assert product is not None
    return mirrored(product.T)


def mirrored(lower: Floats) -> Floats:
    """Copy the lower triangle of a matrix to the upper one, in place, in strips that suit the cache."""
    for start in range(0, len(lower), _STRIP):
        stop = start + _STRIP
        corner = lower[start:stop, start:stop]
        np.copyto(corner.T, corner.copy(), where=_BELOW[: len(corner), : len(corner)])
        lower[start:stop, stop:] = lower[stop:, start:stop].T
    return lower


def add_lower_gram(total: Floats, z: Floats) -> None:
    """Add zᵀz to the lower triangle of a C-ordered matrix. Both are float64, and z is contiguous."""
    rows, width = z.shape
    transpose, stride = (b"N", width) if z.flags.c_contiguous else (b"T", rows)
    n, k, lda = _integers(width, rows, stride)
    one = ctypes.byref(ctypes.c_double(1.0))
    _routine("blas", "dsyrk", 10)(b"U", transpose, n, k, one, z.ctypes.data, lda, one, total.ctypes.data, n)
