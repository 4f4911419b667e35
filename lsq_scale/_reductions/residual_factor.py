"""QR for rows that will not be read again, which keeps the digits of rss where y is fitted almost exactly.

Such a block is factored a second time, with its residuals in place of y: see `ResidualFactor`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._backends import Block
from .._model.factor import RFactor
from .._numerics.double import Double, led_by
from .._numerics.matmul import exact_matmul
from .._numerics.norms import norms
from .._sources.origins import beside_residuals
from .._types import EPS
from .qr import qr_factor_of
from .residual_products import exact_residuals


def with_residuals(reduce: Callable[[Block], RFactor | None], block: Block) -> RFactor | None:
    """Reduce a block by QR, and add the factor of its residuals if it needs one."""
    factor = reduce(block)
    slopes = None if factor is None else factor.close_slopes()
    if factor is None or slopes is None:
        return factor
    p = factor.p
    mean = factor.moments.mean
    level = mean.lo[p:] - mean.lo[:p] @ slopes
    r = exact_residuals(block, mean.hi, Double.of(led_by(level, slopes))).hi
    own = qr_factor_of(beside_residuals(block, r))
    if own is None:
        return factor
    offset = Double.of(mean.hi[p:]) - exact_matmul(mean.hi[None, :p], slopes)[0] + level
    moments = replace(own.moments, mean=own.moments.mean + Double.joined(Double.of(np.zeros(p)), offset))
    raw = factor.raw_norms()
    noise = own.qr_noise.copy()
    noise[p:] += EPS * (raw[p:] + norms(raw[:p, None] * slopes, 0))  # that of double-double
    return factor.with_residuals(slopes, replace(own, moments=moments, qr_noise=noise))
