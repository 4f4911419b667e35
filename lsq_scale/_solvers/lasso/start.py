"""A start for the active-set method on few columns, by block pivoting on XᵀX.

Each round solves for the signs that it has, drops every coefficient that comes out with the other sign, and
takes in every column whose gradient is steeper than its penalty. That may cycle, but it usually ends in a few
rounds, which together take less time than one round of the active-set method.
"""

import numpy as np

from ..._types import Floats

_MAX_ROUNDS = 12


@np.errstate(all="ignore")
def pivoted_start(H: Floats, products: Floats, l1: Floats, positive: bool) -> Floats:
    """Return the b that minimises ½bᵀHb - products·b + l1·|b|, roughly; or zeros if that is not found."""
    b = np.zeros(len(H))
    sign = np.zeros(len(H))
    for _ in range(_MAX_ROUNDS):
        descent = products - H @ b
        steep = (sign == 0) & ((descent if positive else np.abs(descent)) > l1)
        wanted = np.where(steep, np.sign(descent), sign * (sign * b > 0))
        if np.array_equal(wanted, sign):
            return b
        sign = wanted
        free = np.flatnonzero(sign)
        b = np.zeros(len(H))
        try:
            b[free] = np.linalg.solve(H[free][:, free], (products - l1 * sign)[free])
        except np.linalg.LinAlgError:
            break
    return np.zeros(len(H))
