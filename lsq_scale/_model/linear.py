"""A fitted linear function, in the form that can be evaluated without cancellation."""

from dataclasses import dataclass

import numpy as np

from .._numerics.double import Double, exponent_of
from .._types import Floats


@dataclass(frozen=True)
class LinearModel:
    """ŷ - shift[p:] = [1, x - shift[:p]]·coef."""

    shift: Floats
    """Shape (p + k,): near the means of ``[X y]``, or zero in a model without an intercept."""
    coef: Double
    """Shape (1 + p, k)."""

    @property
    def p(self) -> int:
        return len(self.coef.hi) - 1

    @property
    def slopes(self) -> Floats:
        return np.asarray(self.coef.hi[1:])

    def intercept(self) -> Double:
        """Return the value at x = 0."""
        x = self.shift[: self.p, None]
        # Moving a power of two from one factor to the other keeps both away from overflow.
        balance = (exponent_of(x) - exponent_of(self.slopes)) // 2
        products = self.coef[1:].ldexp(balance) * np.ldexp(-x, -balance)
        return Double.joined(self.coef[:1], Double.of(self.shift[None, self.p :]), products).sum()
