"""From a Gram matrix to its triangular factor."""

import numpy as np

from .._model.factor import RFactor
from .._numerics.blas_threads import scipy_linalg
from .._numerics.double import exponent_of
from .._numerics.lapack import cholesky, forward_substitute, triangular
from .._numerics.norms import unit_columns
from .._types import EPS, Floats
from .gram import Gram, units_of
from .shift import too_large


def gram_factor(gram: Gram) -> RFactor:
    """Take the Cholesky factor. A singular matrix gets one too: the solver judges what it is worth."""
    if not gram.noise.max() < np.inf or gram.moments.weight == np.inf:
        raise too_large()
    p = len(gram.products)
    R = _square_root(gram.products[:, :p])
    if p < len(gram.squares):
        R = _with_targets(R, gram.products[:, p:], gram.squares[p:])
    units = units_of(gram.noise)
    if np.count_nonzero(units):
        R = np.ldexp(R, units)
    return RFactor(moments=gram.moments, R=R, gram_noise=gram.noise, qr_noise=np.zeros(len(units)))


def _square_root(products: Floats) -> Floats:
    R = cholesky(products) if products.diagonal().all() else None
    return _semidefinite_factor(products) if R is None else R


def _with_targets(R: Floats, cross: Floats, squares: Floats) -> Floats:
    """Extend the factor of X by many targets: C with RᵀC = Xᵀy, above the norms √(yᵀy - CᵀC)."""
    if R.shape[0] == R.shape[1] and R.diagonal().all():
        C = forward_substitute(R, cross)
    else:
        columns, lengths = unit_columns(R)
        scaled = cross / np.where(lengths > 0, lengths, 1.0)[:, None]
        C = np.asarray(np.linalg.lstsq(columns.T, scaled)[0], np.float64)
    rest = np.sqrt(np.maximum(squares - np.vecdot(C.T, C.T), 0.0))
    return np.block([[R, C], [np.zeros(R.shape[1]), rest]])


def _semidefinite_factor(products: Floats) -> Floats:
    """Factor a matrix with constant or dependent columns. The factor has fewer rows than columns."""
    squares = products.diagonal()
    live = np.flatnonzero(squares > 0)
    # Pivoting compares the columns, so they are brought to about one length first.
    unit = np.ldexp(1.0, exponent_of(np.sqrt(squares[live])))
    scaled = products[live[:, None], live] / unit / unit[:, None]
    U = cholesky(scaled) if len(live) < len(squares) else None
    if U is None:
        pivoted, order, rank, _ = scipy_linalg().lapack.dpstrf(scaled, tol=EPS / 4)
        U = triangular(np.triu(pivoted[:rank])[:, np.argsort(order)])
    R = np.zeros((len(U), len(squares)))
    R[:, live] = U * unit
    return R
