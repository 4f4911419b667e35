"""From a Gram matrix to its triangular factor."""

import numpy as np
import scipy

from .._model.factor import RFactor
from .._numerics.double import exponent_of
from .._numerics.lapack import triangular
from .._types import EPS
from .gram import Gram, units_of
from .shift import too_large


def gram_factor(gram: Gram) -> RFactor:
    """Take the Cholesky factor. A singular matrix gets one too: the solver judges what it is worth."""
    if not np.isfinite(gram.noise).all() or gram.moments.weight == np.inf:
        raise too_large()
    squares = gram.products.diagonal()
    live = np.flatnonzero(squares > 0)
    exponent = exponent_of(np.sqrt(squares[live]))
    scale = np.ldexp(1.0, -exponent)
    scaled = gram.products[live[:, None], live] * scale * scale[:, None]
    try:
        U = np.linalg.cholesky(scaled, upper=True)
    except np.linalg.LinAlgError:
        U, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=EPS / 4)
        U = triangular(np.triu(U[:rank])[:, np.argsort(order)])
    R = np.zeros((len(U), len(squares)))
    R[:, live] = np.ldexp(U, exponent + units_of(gram.noise)[live])
    return RFactor(gram.moments, R, gram.noise, np.zeros(len(squares)))
