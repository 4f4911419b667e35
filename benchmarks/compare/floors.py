"""The least time that the hardware allows for a fit, from its measured bandwidth and arithmetic rate."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..suite.problems import is_small
from .peers import on_card
from .race import Entry, Race, race


class Ceilings(NamedTuple):
    measurement: Race
    bytes_a_second: float
    operations_a_second: float


@functools.cache
def ceilings(xp: Any) -> Ceilings:
    """Measure the CPU's, given NumPy, or the card's, given CuPy."""
    side = 64 if is_small() else 2048 if xp is np else 8192
    source = xp.ones(64 if is_small() else 2**27 if xp is np else 2**29)
    square = xp.asarray(np.random.default_rng(0).standard_normal((side, side)))
    if xp is np:
        moves = [(Entry("read by a dot product", lambda: source @ source), source.nbytes)]
    else:
        target = xp.empty_like(source)
        moves = [
            (on_card("read by a sum", source.sum), source.nbytes),
            (on_card("copy, read plus written", lambda: xp.copyto(target, source)), 2 * source.nbytes),
        ]
    product = (Entry if xp is np else on_card)("float64 matrix product", lambda: square @ square)
    title = "The CPU's ceilings" if xp is np else "The card's ceilings"
    entries = race(title, [*(entry for entry, _ in moves), product]).entries
    bandwidth, rate = max(size / entry.seconds for entry, size in moves), 2 * side**3 / product.seconds
    title += f": {bandwidth / 1e9:,.0f} GB/s, {rate / 1e9:,.0f} GFLOP/s in float64"
    return Ceilings(Race(title, entries), bandwidth, rate)


def floor(X: Any, y: Any, xp: Any = np) -> Entry:
    """The longer of one read of the data, and the n·p² operations of a symmetric product."""
    _, bandwidth, rate = ceilings(xp)
    seconds = max((X.nbytes + y.nbytes) / bandwidth, X.shape[0] * X.shape[1] ** 2 / rate)
    return Entry("the hardware floor", times=[seconds])
