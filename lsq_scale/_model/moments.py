"""The count, weight and mean of some rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._numerics.double import Double
from .._types import EPS, Floats


@dataclass(frozen=True)
class Moments:
    """The count, weight and mean of some rows of ``[X y]``."""

    n: int
    """Rows of positive weight."""
    weight: float
    log_weights: float
    """Σ log w, which the likelihood needs."""
    mean: Double
    resolution: Floats
    """The eps of each X column's type in the input, or 0 for integers."""

    def rank_noise(self, raw: Floats, size: Floats) -> Floats:
        """Return the error that the rounding of the input, and of a QR factorisation, leaves in a column.

        ``raw`` holds the norms of the columns of X as given, and ``size`` their norms as factored.
        """
        return np.asarray(EPS * (4 * raw * (self.resolution > 0) + 512 * size))

    def merge(self, other: Moments) -> tuple[Moments, Floats]:
        """Return the moments of both, and the row g that their centred cross products lack: ggᵀ (Chan)."""
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        weight = heavy.weight + light.weight
        step, share = (light.mean - heavy.mean).hi, light.weight / weight
        both = Moments(
            self.n + other.n,
            weight,
            self.log_weights + other.log_weights,
            heavy.mean + step * share,
            np.maximum(self.resolution, other.resolution),
        )
        return both, step * np.sqrt(light.weight * (heavy.weight / weight))
