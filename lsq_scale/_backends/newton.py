"""The columns of a Newton basis: column k is column k - 1 times (x - node)·scale."""

from itertools import accumulate
from operator import mul

from .._numerics.double import Double, two_sum
from .._types import Array, Floats
from .primitives import Primitives

_TEMPORARIES = 8  # arrays of a product in double-double, which together should stay in the cache


def columns(backend: Primitives, x: Array, nodes: Double, scales: Floats, exactly: bool) -> Array:
    """See `Backend.newton_columns`."""
    n = x.shape[0]
    out = backend.xp.empty((1 + exactly, len(scales), n), dtype=x.dtype, device=x.device)
    steps = list(zip(nodes.hi.tolist(), nodes.lo.tolist(), scales.tolist(), strict=True))
    rows = backend.tile_values // _TEMPORARIES
    for start in range(0, n, rows):
        span = slice(start, min(start + rows, n))
        factors = (_factor(x[span], *step, exactly) for step in steps)
        for k, term in enumerate(accumulate(factors, mul)):
            out[0, k, span] = term.hi if exactly else term
            if exactly:
                out[1, k, span] = term.lo
    return out


def _factor(x: Array, high: float, low: float, scale: float, exactly: bool) -> Array:
    """Return (x - high - low)·scale; as a `Double` if ``exactly``."""
    gap = two_sum(x, -high) if exactly else x - high
    gap = gap - low if low else gap
    return Double(gap.hi * scale, gap.lo * scale) if exactly else gap * scale
