"""Counts and means, and the shift that lets a block be centred without cancellation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._double import Double, two_sum
from .._types import EPS, Floats

# Spread evenly, but with no period that the data could share.
_SAMPLE = np.sort(np.arange(1, 32) * 0.6180339887498949 % 1.0)

FAR = 8.0
"""A shift is too far from the mean when it leaves a column this many times longer than centring would."""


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


@dataclass(frozen=True)
class Start:
    """What is known of a block before its values are read."""

    n: int
    log_weights: float
    shift: Floats
    """The median of a few observations. Being one of the values, it leaves a constant column exactly zero,
    whole numbers whole, and a column of mostly zeros as it is."""

    @staticmethod
    def of(block: Block) -> Start:
        backend = backend_of(block.X)
        rows, n, log_weights = (_SAMPLE * block.n).astype(np.int64), block.n, 0.0
        if block.w is not None:
            n, log_weights, heaviest = backend.weigh(block.w)
            rows = np.append(rows[backend.to_host(backend.take(block.w, rows)) > 0], heaviest)
        sample = np.sort(backend.sample(block, rows), axis=0)
        return Start(n, log_weights, sample[len(sample) // 2])

    def moments(self, block: Block, weight: float, shift: Floats, remainder: Floats) -> Moments:
        mean = two_sum(shift, remainder)
        resolution = block.resolution
        if resolution is None:
            resolution = np.full(block.p, backend_of(block.X).resolution(block.X))
        weight = float(self.n) if block.w is None else weight
        return Moments(
            self.n,
            weight,
            self.log_weights,
            mean if block.origin is None else mean + block.origin,
            resolution,
        )


def too_large() -> ValueError:
    return ValueError("The norm of a column, or the sum of the weights, exceeds 1e308. Use a larger unit.")
