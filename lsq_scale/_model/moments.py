"""The count, weight and mean of some rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.double import Double
from .._numerics.tolerances import rank_noise
from .._types import Floats, Ints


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

    def rank_noise(self, raw: Floats, size: Floats | float) -> Floats:
        """Return the noise of the rank rule for the columns of X, from their norms as given and factored."""
        return rank_noise(raw, size, rounded=self.resolution > 0)

    def of_columns(self, mean: Double, columns: Ints | slice) -> Moments:
        """Return the moments of some columns of X, given their means and those of any targets."""
        return replace(self, mean=mean, resolution=self.resolution[columns])

    def expanded(self) -> Moments:
        """Return the moments of the rows that these stand for, if their weights are frequencies."""
        if self.weight >= 2**53:
            raise ValueError("The frequencies add up to 2⁵³ or more, which cannot be counted exactly.")
        n = round(self.weight)
        return replace(self, n=n, weight=float(n), log_weights=0.0)

    def merge(self, other: Moments) -> tuple[Moments, Floats]:
        """Return the moments of both, and the row g that their centred cross products lack: ggᵀ (Chan)."""
        # A step from the heavier mean is the shorter one, and so has the smaller rounding error.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        weight = heavy.weight + light.weight
        step = (light.mean - heavy.mean).hi
        both = Moments(
            n=self.n + other.n,
            weight=weight,
            log_weights=self.log_weights + other.log_weights,
            mean=heavy.mean + step * (light.weight / weight),
            resolution=np.maximum(self.resolution, other.resolution),
        )
        return both, step * np.sqrt(light.weight * (heavy.weight / weight))
