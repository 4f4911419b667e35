"""The solution of minimum norm in the user's units, from random vectors along which the columns cancel."""

import numpy as np

from .._numerics.blas_threads import scipy_linalg
from .._numerics.lapack import invert
from .._numerics.norms import norms
from .._types import Floats
from .minimum_norm import Dependence, minimum_norm

_MAX_NOISE = 1e-3  # in an entry of the combination, past which the samples do not determine it
_CANCELLED = 1e-10  # the samples come from an iteration, and so have about this relative error at best


def sampled_dependence(samples: Floats, error: float) -> Dependence | None:
    """Return the dependence that some null vectors show, or None if they may not span the null space.

    The vectors are the rows of ``samples``, and their entries are good to within ``error``. Random vectors
    span the space almost surely if there are more of them than their rank.
    """
    R, order = scipy_linalg().qr(samples, mode="r", pivoting=True)
    d = int(np.count_nonzero(np.abs(R.diagonal()) > error))
    if d in (0, len(samples)):
        return None
    # The rows of [I, R₁⁻¹R₂] are null vectors too. Each expresses one of the first d columns by the rest.
    inverse = invert(R[:d, :d])
    noise = error * norms(inverse, 1)
    if not noise.max() < _MAX_NOISE:
        return None
    combination = -(inverse @ R[:d, d:]).T
    return Dependence(
        independent=order[d:],
        dependent=order[:d],
        combination=np.where(np.abs(combination) > noise, combination, 0.0),
    )


def shortened(b: Floats, dependence: Dependence, units: Floats) -> Floats:
    """Return the equivalent of each column of b that leaves units∘b shortest."""
    independent = dependence.independent
    dependent = dependence.dependent
    # units = mantissa·2**exponent. The mantissas move into b, which leaves units that are powers of two.
    mantissa, exponent = np.frexp(np.where(units > 0, units, 1.0))
    rows = mantissa[independent, None]
    rescaled = Dependence(
        independent=independent,
        dependent=dependent,
        combination=dependence.combination * rows / mantissa[dependent],
    )
    solutions = (b[independent] + dependence.combination @ b[dependent]) * rows
    shortest = minimum_norm(rescaled, -exponent.astype(np.int64), solutions, _CANCELLED)
    return shortest / mantissa[:, None]
