"""A fitted linear function, in the form that can be evaluated without cancellation."""

from dataclasses import dataclass

import numpy as np

from .._numerics.double import Double, exact_sum, exponent_of, led_by, two_product, two_sum
from .._types import Floats

_IN_CACHE = 2**14  # values in each array of a long chain of operations
_MAX_FACTOR = 1e300  # for `two_product`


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
        step = max(_IN_CACHE // len(self.coef.hi), 1)
        starts = range(0, self.coef.hi.shape[1], step)
        return Double.joined(*(self._intercepts(slice(start, start + step)) for start in starts))

    def _intercepts(self, targets: slice) -> Double:
        """Return [1, -shift[:p]]·coef + shift[p:]."""
        x = led_by(1.0, -self.shift[: self.p])[:, None]
        # In this order of memory, each operation runs along the columns however few the targets are.
        coef = Double(*(np.asfortranarray(part[:, targets]) for part in (self.coef.hi, self.coef.lo)))
        if max(np.abs(x).max(), np.abs(coef.hi).max()) > _MAX_FACTOR:
            # Moving a power of two from one factor to the other keeps both away from overflow.
            balance = (exponent_of(x) - exponent_of(coef.hi)) // 2
            coef = coef.ldexp(balance)
            x = np.ldexp(x, -balance)
        products = two_product(coef.hi, x)
        low = (products.lo + coef.lo * x).sum(axis=0)
        return exact_sum(products.hi) + two_sum(self.shift[self.p :][targets], low)
