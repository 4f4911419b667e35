"""A fitted linear function, in the form that can be evaluated without cancellation."""

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._double import Double, exponent_of
from .._types import Array, Floats


@dataclass(frozen=True)
class Line:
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
        balance = (exponent_of(x) - exponent_of(self.slopes)) // 2  # so that neither factor is near overflow
        products = self.coef[1:].ldexp(balance) * np.ldexp(-x, -balance)
        return Double.joined(self.coef[:1], Double.of(self.shift[None, self.p :]), products).sum()

    def predict(self, block: Block) -> Array:
        """Return ŷ, of shape (n, k), for a block without targets."""
        coef = self.coef.hi.copy()
        coef[0] += self.shift[self.p :]
        return backend_of(block.X).predict(block, block.local(self.shift[: self.p]), coef)

    def centred(self, tile: Block) -> tuple[Array, Array]:
        """Return X - shift and the residuals y - ŷ of a tile, as new arrays on its device."""
        backend = backend_of(tile.X)
        X, y = backend.shifted(tile, tile.local(self.shift))
        coef = backend.from_host(self.coef.hi, y)
        return X, y - coef[0, :] - X @ coef[1:, :]
