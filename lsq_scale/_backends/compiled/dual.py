"""The calls of the kernels for conjugate gradients on the rows' side."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.double import Double, two_sum
from ..._types import Array, Floats
from .calling import aligned_zeros, rounded_up, run, words_of
from .cpu import host
from .sparse import rows_argument


@dataclass(frozen=True, kw_only=True)
class System:
    """As in `kernels.dual.System`."""

    scale: Floats
    penalty: Floats
    Q: Floats
    """Its columns, as rows."""
    cut: Floats
    kept: Floats


class DualSearch:
    """A search for the u with M·u = miss."""

    def __init__(self, transposed: Array, factors: Floats, system: System, miss: Floats) -> None:
        rank, n = system.Q.shape
        size = rounded_up(n, host().lanes)
        vectors = aligned_zeros((5 + rank) * size).reshape(-1, size)
        scale, penalty, step, gradient, direction = vectors[:5]
        scale[:n] = system.scale
        penalty[:n] = system.penalty
        gradient[:n] = miss
        vectors[5:, :n] = system.Q
        self.u = step[:n]
        self.miss = gradient[:n]
        """As the steps have updated it."""
        self._numbers = np.array([np.inf, 0.0, 0.0, 0.0])
        self._arguments = (
            rows_argument(transposed),
            factors,
            (size, scale, penalty, rank, vectors[5:], system.cut, system.kept),
            (step, gradient, direction, self._numbers),
            aligned_zeros(3 * size + rank),
        )
        self._words = tuple(words_of(self._arguments))
        """They hold only addresses, so `_arguments` keeps the arrays alive."""

    def advance(self, goal: float, most: int) -> tuple[int, float]:
        """Step until the miss is within a goal. Return the count, and the trace of M⁻¹ on the directions."""
        self._numbers[1:] = 0.0
        run("dual", "steps", self._words, float(goal) ** 2, most)
        return int(self._numbers[3]), float(self._numbers[2])


def exact_products(transposed: Array, factors: Floats, a: Double) -> tuple[Floats, Double]:
    """Return b = factors∘Xᵀa and Xb, from double-double arithmetic."""
    table = np.zeros((len(a.hi), 4))
    table[:, 0] = -a.hi
    table[:, 1] = -a.lo
    b = np.zeros(len(factors))
    target = (np.zeros(1), 0, factors, 1)
    run("sparse", "exact_sums", rows_argument(transposed), target, np.zeros(3), table, np.zeros(4), b, 1)
    return b, two_sum(table[:, 2], table[:, 3])
