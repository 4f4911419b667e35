"""Tall-skinny QR that keeps only R: Householder QR of each block, then of stacked factors.

It costs 2n·p² operations and p² memory, and is backward stable. A column of ones leads each block,
so the first row of its R holds the means, and the rest is the factor of the centred columns.
"""

import numpy as np

from .._backends import Block, backend_of
from .._model.factor import RFactor
from .._numerics.norms import norms
from .shift import FAR, InitialShift, too_large


def qr_factor_of(block: Block) -> RFactor | None:
    """Reduce a block as it stands. None if it has a value that is not finite."""
    backend, start = backend_of(block.X), InitialShift.of(block)
    if start.n == 0 or not np.isfinite(start.shift).all():
        return None
    shift = start.shift
    for last in (False, False, True):
        R = backend.r_factor(block, shift)
        if not np.isfinite(R).all() or not 0 < R[0, 0] ** 2 < np.inf:
            return None
        remainder, centred = R[0, 1:] / R[0, 0], norms(R[1:, 1:], 0)
        if last or (centred * FAR >= np.abs(R[0, 1:])).all():
            break
        shift = shift + remainder
    moments = start.moments(block, R[0, 0] ** 2, shift, remainder)
    return RFactor(moments, R[1:, 1:], np.zeros_like(shift), np.hypot(centred, R[0, 1:]))


def screened_qr_factor_of(block: Block) -> RFactor:
    """Reduce a block of finite values."""
    factor = qr_factor_of(block)
    if factor is None:
        raise too_large()
    return factor
