"""Tall-skinny QR."""

from typing import Literal, overload

from .._backends import returned_for
from .._methods.tsqr import q_and_r, r_alone
from .._types import Array, Floats
from .arguments import Data, Device
from .inputs import open_matrix

Missing = Literal["raise", "drop"]


@overload
def tsqr(
    X: Data,
    /,
    mode: Literal["r"] = ...,
    *,
    missing: Missing = ...,
    device: Device = ...,
    threads: int | None = ...,
    progress: bool | None = ...,
) -> Floats: ...


@overload
def tsqr(
    X: Data,
    /,
    mode: Literal["reduced"],
    *,
    device: Device = ...,
    threads: int | None = ...,
    progress: bool | None = ...,
) -> tuple[Array, Floats]: ...


def tsqr(
    X: Data,
    /,
    mode: Literal["r", "reduced"] = "r",
    *,
    missing: Missing = "raise",
    device: Device = "auto",
    threads: int | None = None,
    progress: bool | None = None,
) -> Floats | tuple[Array, Floats]:
    """Factor X = QR, with orthonormal columns in Q, by Householder QR of blocks and of their stacked factors.

    QR equals X to a few eps of each column's norm, and QᵀQ equals I to a few eps, whatever the condition
    and the rank of X. R alone takes one read and memory for a few p × p matrices. Q takes a second read
    and, beside Q itself, a p × p matrix for each block of up to 64 MB.

    Parameters
    ----------
    X
        An array or frame of shape (n, p), of any kind that `ols` takes. For R alone, also an iterator of
        blocks of rows.
    mode : {"r", "reduced"}, default "r"
        Whether to return R alone, or Q and R.
    missing : {"raise", "drop"}, default "raise"
        What to do with a row that holds NaN or null. Rows can be dropped for R alone.
    device : {"auto", "cpu", "cuda"}, default "auto"
        Where to compute. "auto" computes where the data is.
    threads : int, optional
        CPU threads; by default all that the process may use.
    progress : bool, optional
        Show a bar on standard error; by default only on a terminal or in a notebook, after two seconds.

    Returns
    -------
    Q : array of shape (n, min(n, p))
        Only with ``mode="reduced"``. Float64: CuPy for CuPy, NumPy for other data in memory, and a lazy
        Dask array for Dask, which reads X again when it is computed.
    R : numpy.ndarray of shape (min(n, p), p)
        Upper triangular, with a non-negative diagonal.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> X = [[3, 1], [4, 3], [0, 2]]
    >>> lsq.tsqr(X).round(4)
    array([[5.    , 3.    ],
           [0.    , 2.2361]])
    >>> Q, R = lsq.tsqr(X, mode="reduced")
    >>> print(abs(Q @ R - X).max() < 1e-14)
    True
    """
    if mode not in ("r", "reduced"):
        raise ValueError(f'mode must be "r" or "reduced", not {mode!r}.')
    if mode == "reduced" and missing == "drop":
        raise ValueError(
            'mode="reduced" cannot drop rows, since Q has one for each row of X. Remove them from X first.'
        )
    data = open_matrix(X, {"missing": missing, "device": device, "threads": threads, "progress": progress})
    with data.blas_limited():
        if mode == "r":
            return r_alone(data)
        Q, R = q_and_r(data)
    return returned_for(X, Q), R
