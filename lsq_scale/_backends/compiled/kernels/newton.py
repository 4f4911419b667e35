"""The columns of a Newton basis. `_backends.newton` describes them."""

from .expansions import load_wide, plus, times
from .pointers import Doubles, compiled
from .vectors import LANES, broadcast, load, store, store_each, two_sum, zeros

_ROWS = 512  # whose last column stays in the cache


@compiled
def newton_columns(
    x: Doubles, n: int, degree: int, nodes: Doubles, scales: Doubles, exactly: bool, out: Doubles
) -> None:
    """Fill an array of shape (1 + exactly, degree, n), for n in whole vectors. ``nodes`` is (2, degree)."""
    lows = degree * n
    for first in range(0, n, _ROWS):
        for k in range(degree):
            high = broadcast(-nodes[k])
            low = broadcast(-nodes[degree + k])
            scale = broadcast(scales[k])
            column = out + k * n
            before = out + (k - 1) * n
            for i in range(first, min(first + _ROWS, n), LANES):
                if exactly:
                    gap = plus(two_sum(load(x, i), high), (low,))
                    term = (gap[0] * scale, gap[1] * scale)
                    if k:
                        term = times(load_wide(before + i, lows, zeros(2)), term)
                    store_each(column + i, lows, term)
                else:
                    factor = (load(x, i) + high + low) * scale
                    store(column, i, load(before, i) * factor if k else factor)
