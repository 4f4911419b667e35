"""From a Gram matrix to its triangular factor."""

import numpy as np

from .._model.factor import RFactor
from .._numerics.blas_threads import scipy_linalg
from .._numerics.double import exponent_of
from .._numerics.lapack import cholesky, triangular
from .._types import EPS, Floats
from .gram import Gram, units_of
from .shift import too_large


def gram_factor(gram: Gram) -> RFactor:
    """Take the Cholesky factor. A singular matrix gets one too: the solver judges what it is worth."""
    if not gram.noise.max() < np.inf or gram.moments.weight == np.inf:
        raise too_large()
    squares = gram.products.diagonal()
    R = cholesky(gram.products) if np.count_nonzero(squares) == len(squares) else None
    if R is None:
        R = _semidefinite_factor(gram.products)
    units = units_of(gram.noise)
    if np.count_nonzero(units):
        R = np.ldexp(R, units)
    return RFactor(moments=gram.moments, R=R, gram_noise=gram.noise, qr_noise=np.zeros(len(squares)))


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
