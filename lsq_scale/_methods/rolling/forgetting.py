"""Standard errors under forgetting, as `recursive/fit.py` has them: σ²·A⁻¹BA⁻¹."""

import numpy as np

from ..._backends.grams.records import Grams
from ..._numerics.expansion import Expansion, summed_products
from ..._types import Floats
from ..grouped.solutions import Solutions

_PLAIN = 1e4  # the cancellation in VᵀBV up to which float64 serves
_LEAST_DF = 1e-9


def forgetting_stderr(solutions: Solutions, squared: Grams, memory: Floats) -> Floats:
    """``squared`` holds B, about the same origins, and ``memory`` is Σ λ^age over the observations."""
    model = solutions.model
    q = model.q
    pivots = model.order[:q]
    entries = squared.layout.entry[np.ix_(pivots, pivots)]
    V = solutions.triangle.rounded[:q, :q]
    M = np.einsum("iln,icn->lcn", V, np.einsum("ijn,jcn->icn", squared.sums.rounded.T[entries], V))
    delicate = np.flatnonzero(solutions.contraction > _PLAIN * solutions.roundoff)
    if len(delicate):
        B = squared[delicate].sums.each(np.transpose)[entries]
        exact_V = model.triangle_of(solutions.matrices(delicate, squared.layout.parts))
        M[..., delicate] = _congruent(B, exact_V[:q, :q]).rounded
    scales = np.sqrt(solutions.eliminated.inverse[:q])
    M *= scales * scales[:, None]
    G = solutions.functions()
    variances = np.einsum("jcn,jcn->jn", G, np.einsum("jln,lcn->jcn", G, M))
    df = memory - np.einsum("lln->n", M)
    df[(df < _LEAST_DF) | (solutions.df <= 0)] = 0.0
    return np.asarray(np.sqrt(np.maximum(variances, 0.0))[:, None] * solutions.noise_scale(df))


def _congruent(B: Expansion, V: Expansion) -> Expansion:
    """Return VᵀBV for a symmetric B."""
    product = summed_products(B[:, :, None], V[:, None])
    return summed_products(V[:, :, None], product[:, None])
