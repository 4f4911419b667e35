"""Whether the columns of a model without an intercept span a constant, as a full set of dummies does.

The factor holds the centred columns and the means. X·c = 1 in every row if and only if the centred columns
cancel along c, and mean·c = 1.
"""

import math

import numpy as np

from .._numerics.norms import norm
from .._types import Floats
from .equilibrated import GRAM_RESOLUTION
from .system import TriangularSystem

_MAX_STEPS = 12  # each leaves a share κ·eps of the error, which the rule for the rank keeps below 1/100


def constant_combination(system: TriangularSystem) -> Floats | None:
    """Return the c with X·c = 1, in the user's units, if there is one to within the noise of the rank rule.

    The system is that of all columns, without an intercept or a penalty.
    """
    scaled = system.scaled
    factor = scaled.factor
    p = scaled.p
    down = -scaled.exponent[:p]
    sqrt_weight = math.sqrt(factor.moments.weight)
    # ‖1 - X·c‖ = ‖ones - A·c‖
    A = np.ldexp(np.vstack([sqrt_weight * factor.moments.mean.hi[:p], factor.R[:, :p]]), down)
    ones = np.eye(1, len(A))[0]
    noise = factor.moments.rank_noise(scaled.raw, scaled.raw) + GRAM_RESOLUTION * scaled.gram_noise[:p]

    c = np.zeros(p)
    miss = ones
    for _ in range(_MAX_STEPS):
        c += system.solve(A.T @ miss)
        before = norm(miss)
        miss = ones - A @ c
        if norm(miss) >= before / 2:
            break
    # Beside nearly dependent columns c is long and its noise great, but half of the ones is never rounding.
    if not norm(miss) <= min(norm(noise * c), 0.5):
        return None
    return np.asarray(np.ldexp(c * sqrt_weight, down))
