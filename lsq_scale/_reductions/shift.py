"""The shift that lets a block be centred without cancellation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._model.moments import Moments
from .._numerics.double import two_sum
from .._types import Floats

# Spread evenly, but with no period that the data could share.
_SAMPLE = np.sort(np.arange(1, 32) * 0.6180339887498949 % 1.0)

FAR = 8.0
"""A shift is too far from the mean when it leaves a column this many times longer than centring would."""


@dataclass(frozen=True)
class InitialShift:
    """What is known of a block before its values are read."""

    n: int
    log_weights: float
    shift: Floats
    """The median of a few observations. Being one of the values, it leaves a constant column exactly zero,
    whole numbers whole, and a column of mostly zeros as it is."""

    @staticmethod
    def of(block: Block) -> InitialShift:
        backend = backend_of(block.X)
        rows, n, log_weights = (_SAMPLE * block.n).astype(np.int64), block.n, 0.0
        if block.w is not None:
            n, log_weights, heaviest = backend.weigh(block.w)
            rows = np.append(rows[backend.to_host(backend.take(block.w, rows)) > 0], heaviest)
        sample = np.sort(backend.sample(block, rows), axis=0)
        return InitialShift(n, log_weights, sample[len(sample) // 2])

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
